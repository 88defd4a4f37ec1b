"""Attention to keys that are named by their rows, so that a decoder's cache never has to move."""

import math

from minigrad.autograd.replaceable import replaceable
from minigrad.autograd.variable import Variable
from minigrad.backend.errors import ArgumentError
from minigrad.functional.arguments import (
    broadcasts_to,
    check_floats,
    check_integers,
    check_variables,
)
from minigrad.functional.attention.packed import checked_operands, scale_for
from minigrad.functional.attention.scaled_dot_product import scaled_dot_product_attention
from minigrad.functional.elementwise.arithmetic import where
from minigrad.functional.indexing.embedding import check_range, take_rows


def gathered_attention(
    query: Variable,
    key: Variable,
    value: Variable,
    rows: Variable,
    *,
    bias: Variable | None = None,
    scale: float | None = None,
) -> Variable:
    """Query r attends to the keys `rows[r]`: (R, H, W), (N, H, W), (N, H, W), (R, T) -> (R, H, W).

    A row of -1 names no key, and a query with none gives zeros. `bias` broadcasts to (R, H, T), and
    is added to the scores. The GPU's kernel is for decoding: where a gradient is needed, the
    formula copies each query's keys and values.
    """
    name = "gathered_attention"
    q, k, v = checked_operands(name, query, key, value, 0.0)
    check_integers(name, "rows", rows)
    check_variables(name, q, rows, bias)
    alike = q.ndim == 3 and k.shape == v.shape and q.shape[1:] == k.shape[1:]
    if not alike or rows.ndim != 2 or len(rows) != len(q):
        raise ArgumentError(
            f"{name}: shapes {q.shape}, {k.shape}, {v.shape} and {rows.shape} do not fit together"
        )
    if len(k) == 0 and rows.numel():
        raise ArgumentError(f"{name}: there must be at least one key")
    if bias is not None:
        check_floats(name, bias)
        if not broadcasts_to(bias.shape, scores := (*q.shape[:2], rows.shape[1])):
            raise ArgumentError(f"{name}: a bias of shape {bias.shape} does not fit {scores}")
        bias = bias[(None,) * (3 - bias.ndim)]
    check_range(rows, 0, len(k), -1, f"{name}: row")
    return attend(q, k, v, rows, bias, scale_for(q) if scale is None else float(scale))


@replaceable
def attend(
    q: Variable, k: Variable, v: Variable, rows: Variable, bias: Variable | None, scale: float
) -> Variable:
    seen = rows >= 0
    if rows.numel():  # Padding repeats a key of the query's own, as another's might be NaN.
        rows = where(seen, rows, rows.amax(1, keepdim=True).clamp(min=0))
    K, V = (take_rows(x, rows).transpose(1, 2) for x in (k, v))  # (R, H, T, W)
    mask = seen.unsqueeze(1) if bias is None else where(seen.unsqueeze(1), bias, -math.inf)
    y = scaled_dot_product_attention(q.unsqueeze(2), K, V, mask.unsqueeze(2), scale=scale)
    return where(seen.any(1)[:, None, None], y.squeeze(2), 0)
