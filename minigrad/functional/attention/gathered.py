"""Attention to keys that are named by their rows, so that a decoder's cache never has to move."""

import math

import numpy as np

from minigrad.autograd.modes import mode
from minigrad.autograd.replaceable import on_arrays, replaceable
from minigrad.autograd.variable import Variable
from minigrad.backend.devices import Array
from minigrad.backend.dtypes import widened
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

NAME = "gathered_attention"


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
    check_integers(NAME, "rows", rows)
    check_variables(NAME, query, key, rows)
    if key.ndim and len(key):
        check_range(rows, 0, len(key), -1, f"{NAME}: row")
    return attend_in_range(query, key, value, rows, bias, scale)


def attend_in_range(
    q: Variable,
    k: Variable,
    v: Variable,
    rows: Variable,
    bias: Variable | None,
    scale: float | None,
) -> Variable:
    """`gathered_attention`, for rows that are known to be in range."""
    q, k, v = checked_operands(NAME, q, k, v, 0.0)
    alike = q.ndim == 3 and k.shape == v.shape and q.shape[1:] == k.shape[1:]
    if not alike or rows.ndim != 2 or len(rows) != len(q):
        raise ArgumentError(
            f"{NAME}: shapes {q.shape}, {k.shape}, {v.shape} and {rows.shape} do not fit together"
        )
    if len(k) == 0 and rows.numel():
        raise ArgumentError(f"{NAME}: there must be at least one key")
    if bias is not None:
        check_variables(NAME, q, bias)
        check_floats(NAME, bias)
        if not broadcasts_to(bias.shape, scores := (*q.shape[:2], rows.shape[1])):
            raise ArgumentError(f"{NAME}: a bias of shape {bias.shape} does not fit {scores}")
        bias = bias if bias.ndim == 3 else bias[(None,) * (3 - bias.ndim)]
    return attend(q, k, v, rows, bias, scale_for(q) if scale is None else float(scale))


@replaceable(edits="keys values")
def store_pair(keys: Variable, values: Variable, rows: Variable, k: Variable, v: Variable) -> None:
    """keys[rows] = k and values[rows] = v, outside the graph. No row may be named twice."""
    keys.array[rows.array], values.array[rows.array] = k.array, v.array


@replaceable
def attend(
    q: Variable, k: Variable, v: Variable, rows: Variable, bias: Variable | None, scale: float
) -> Variable:
    if not (q.is_cuda or mode.grad_enabled) and rows.numel():
        return _attend_in_numpy(q, k, v, rows, bias, scale)
    seen = rows >= 0
    if rows.numel():  # Padding repeats a key of the query's own, as another's might be NaN.
        rows = where(seen, rows, rows.amax(1, keepdim=True).clamp(min=0))
    K, V = (take_rows(x, rows).transpose(1, 2) for x in (k, v))  # (R, H, T, W)
    mask = seen.unsqueeze(1) if bias is None else where(seen.unsqueeze(1), bias, -math.inf)
    y = scaled_dot_product_attention(q.unsqueeze(2), K, V, mask.unsqueeze(2), scale=scale)
    return where(seen.any(1)[:, None, None], y.squeeze(2), 0)


@on_arrays
def _attend_in_numpy(
    q: Array, k: Array, v: Array, rows: Array, bias: Array | None, scale: float
) -> Array:
    """The same in a few calls. For one sentence, the formula's time is nearly all Python's."""
    seen, real = rows >= 0, widened(q.dtype)
    rows = np.where(seen, rows, rows.max(1, keepdims=True))
    K, V = (x[rows].astype(real, copy=False).swapaxes(1, 2) for x in (k, v))  # (R, H, T, W)
    with np.errstate(all="ignore"):
        scores = (K @ q.astype(real, copy=False)[..., None])[..., 0] * scale
        scores = np.where(seen[:, None], scores if bias is None else scores + bias, -np.inf)
        top = scores.max(2, keepdims=True)
        weights = np.exp(scores - top).astype(real, copy=False)
        y = (weights[:, :, None] @ V)[:, :, 0] / weights.sum(2, keepdims=True)
    return np.where(top == -np.inf, 0, y).astype(q.dtype, copy=False)
