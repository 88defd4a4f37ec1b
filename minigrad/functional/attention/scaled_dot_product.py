"""Attention over padded batches, with dense masks."""

import math
from functools import lru_cache

from minigrad.autograd.function import Context, ViewFunction
from minigrad.autograd.modes import using
from minigrad.autograd.variable import Variable
from minigrad.backend.devices import Device
from minigrad.backend.dtypes import HALVES, bool_, float32, widened
from minigrad.backend.errors import ArgumentError
from minigrad.functional.arguments import broadcasts_to, check_floats, check_variables
from minigrad.functional.attention.packed import (
    PackedAttention,
    checked_operands,
    scale_for,
    settings_for,
)
from minigrad.functional.casting import cast, dense, widen
from minigrad.functional.creation import arange
from minigrad.functional.elementwise.arithmetic import where
from minigrad.functional.elementwise.promotion import check_broadcast
from minigrad.functional.products.matmul import batched_product
from minigrad.functional.random.dropout import dropout
from minigrad.functional.sequences.lengths import Mask, Sequences
from minigrad.functional.shape.views import Permute, Reshape


def scaled_dot_product_attention(
    query: Variable,
    key: Variable,
    value: Variable,
    attn_mask: Variable | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Variable:
    """dropout(softmax(scale Q K^T + mask)) V: (..., T, W), (..., S, W), (..., S, U) -> (..., T, U).

    A boolean mask is true for "attend", and a float one is added. A query with no key gives zeros.
    With `enable_gqa`, keys and values may have fewer heads than queries.
    """
    name = "scaled_dot_product_attention"
    q, k, v = checked_operands(name, query, key, value, dropout_p)
    check_variables(name, q, attn_mask)
    if enable_gqa:
        _check_groups(name, q, k, v)
    if min(q.ndim, k.ndim, v.ndim) < 2 or q.shape[-1] != k.shape[-1] or k.size(-2) != v.size(-2):
        raise ArgumentError(
            f"{name}: shapes {q.shape}, {k.shape} and {v.shape} do not fit together"
        )
    if _suits_the_kernels(q, k, v, attn_mask, enable_gqa):
        return _as_packed(q, k, v, attn_mask, is_causal, dropout_p, scale)
    if enable_gqa:
        k, v = (x.repeat_interleave(q.size(-3) // x.size(-3), -3) for x in (k, v))
    with using(autocast=None):
        scores = _scores(q, k) * (scale_for(q) if scale is None else scale)
        if is_causal:
            rows, columns = (arange(n, device=q.device) for n in scores.shape[-2:])
            scores = where(columns <= rows.unsqueeze(1), scores, -math.inf)
        if attn_mask is None or scores.numel() == 0:
            weights = scores.softmax(-1)
        else:
            weights = _masked_softmax(name, scores, attn_mask)
        return dropout(cast(weights, v.dtype), dropout_p) @ v


def _check_groups(name: str, q: Variable, *others: Variable) -> None:
    for x in others:
        if min(x.ndim, q.ndim) < 3 or x.size(-3) == 0 or q.size(-3) % x.size(-3):
            raise ArgumentError(
                f"{name}: the heads of shape {x.shape} do not divide those of {q.shape}"
            )


def _scores(q: Variable, k: Variable) -> Variable:
    """Q K^T, which is not rounded to 16 bits on its way to the softmax."""
    if q.shape[:-2] == k.shape[:-2]:
        return batched_product(q, k.mT, widened(q.dtype))
    return widen(q) @ widen(k).mT


def _masked_softmax(name: str, scores: Variable, mask: Variable) -> Variable:
    check_broadcast(name, scores, mask)
    if mask.dtype == bool_:
        scores = where(mask, scores, -math.inf)
    else:
        check_floats(name, mask)
        scores = scores + mask
    blind = scores.detach().amax(-1, keepdim=True) == -math.inf
    return where(blind, 0, where(blind, 0, scores).softmax(-1))


def _suits_the_kernels(
    q: Variable, k: Variable, v: Variable, mask: Variable | None, grouped: bool
) -> bool:
    leading = 1 if grouped else 2
    alike = q.ndim == k.ndim == 4 and k.shape == v.shape and q.shape[:leading] == k.shape[:leading]
    if not (alike and q.is_cuda and q.dtype in HALVES and q.numel() * k.numel() > 0):
        return False
    if mask is None:
        return True
    usable = (mask.dtype == bool_ or mask.is_floating_point()) and not mask.requires_grad
    fits = broadcasts_to(mask.shape, (*q.shape[:3], k.shape[2]))
    return usable and fits and q.shape[3] <= 128 and q.shape[3] % 4 == 0


def _as_packed(
    q: Variable,
    k: Variable,
    v: Variable,
    mask: Variable | None,
    causal: bool,
    dropout_p: float,
    scale: float | None,
) -> Variable:
    """A batch (B, H, T, W) is B packed sequences of one length, and a mask is their bias."""
    batch, heads, length, _ = q.shape
    bias = None if mask is None else _as_bias(mask, k.shape[2]).expand(batch, heads, length, -1)
    queries, keys = (_of_equal_length(batch, x.shape[2], x.device) for x in (q, k))
    q, k, v = (AsPacked.apply(x, None) for x in (q, k, v))
    how = settings_for(q, Mask(queries, keys, causal), dropout_p, scale, equal_lengths=True)
    return AsBatch.apply(PackedAttention.apply(q, k, v, bias, how), batch)


class AsPacked(ViewFunction):
    """(B, H, T, W) -> (B T, H, W)."""

    @staticmethod
    def view(x: Variable, how: None) -> Variable:
        batch, heads, length, width = x.raw_array.shape
        return Reshape.view(Permute.view(x, (0, 2, 1, 3)), (batch * length, heads, width))

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Variable, None]:
        return AsBatch.apply(dy, ctx.shape[0]), None


class AsBatch(ViewFunction):
    """(B T, H, W) -> (B, H, T, W)."""

    @staticmethod
    def view(x: Variable, batch: int) -> Variable:
        rows, heads, width = x.raw_array.shape
        return Permute.view(Reshape.view(x, (batch, rows // batch, heads, width)), (0, 2, 1, 3))

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Variable, None]:
        return AsPacked.apply(dy, None), None


def _as_bias(mask: Variable, keys: int) -> Variable:
    """What to add to the scores, as float32 with a value for each key."""
    mask = mask.expand(*mask.shape[:-1], keys)
    if mask.dtype == bool_:
        return dense(where(mask, mask.new_zeros((), dtype=float32), -math.inf))
    # The softmax is the same for any shift of a row, and large numbers would swallow the scores.
    top = mask.float().amax(-1, keepdim=True)
    return dense(mask.float() - where(top.isfinite(), top, 0))


@lru_cache(maxsize=512)
@using(trace=None)  # They are made once, and are then constants of a compiled call.
def _of_equal_length(count: int, length: int, device: Device) -> Sequences:
    return Sequences.of_equal_length(count, length, device)
