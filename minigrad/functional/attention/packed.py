"""Attention over packed sequences. The formula pads groups of them; the kernels pad nothing."""

import math
from typing import Any, NamedTuple

import numpy as np

from minigrad.autograd.function import Context, Function
from minigrad.autograd.modes import mode, using
from minigrad.autograd.replaceable import replaceable
from minigrad.autograd.variable import Variable, wrap
from minigrad.backend.devices import Array, namespace
from minigrad.backend.errors import ArgumentError, ArgumentTypeError
from minigrad.functional.arguments import (
    check_floats,
    check_probability,
    check_shape,
    check_variables,
)
from minigrad.functional.casting import cast, lower, widen
from minigrad.functional.elementwise.arithmetic import where
from minigrad.functional.indexing.embedding import take_rows
from minigrad.functional.indexing.subscripts import Unslice
from minigrad.functional.normalization.softmax import softmax_backward
from minigrad.functional.products.matmul import band_sums
from minigrad.functional.random.dropout import draw_bits, survivor_scale, unpack
from minigrad.functional.sequences.lengths import Mask, Sequences
from minigrad.functional.shape.cat_split import cat

# Finite, so that a query with no key has finite weights. Its values are padding, and so zero.
HIDDEN = -1e30


class Settings(NamedTuple):
    mask: Mask
    scale: float
    bits: Variable | None  # dropout's, for (head, query row, key position)
    survivor_scale: float
    equal_lengths: bool  # known without looking: every sequence has its side's max_length


class Group(NamedTuple):
    """Some of the sequences, padded to one length. Padding names the row after the last."""

    query_rows: Variable  # (B, T)
    key_rows: Variable  # (B, S)
    allowed: Variable  # broadcasts to (B, H, T, S)


class Block(NamedTuple):
    """A group's part of the forward pass."""

    query_rows: Variable
    key_rows: Variable
    Q: Variable  # (B, H, T, W)
    K: Variable  # (B, H, S, W)
    V: Variable
    weights: Variable  # (B, H, T, S)
    factor: Variable | None  # dropout's
    dropped: Variable


class Kept:
    """The formula's Blocks. Their shapes follow the lengths, so `mg.compile` must not see them."""

    def __init__(self, blocks: list[Block]) -> None:
        self.blocks = blocks


class PackedAttention(Function):
    """k and v may have fewer heads than q. Each then serves a group of its neighbouring heads."""

    @staticmethod
    def forward(
        ctx: Context, q: Variable, k: Variable, v: Variable, bias: Variable | None, how: Settings
    ) -> Variable:
        with using(autocast=None):
            y, kept = attention_forward(q, k, v, bias, how)
        ctx.save_for_backward(q, k, v, bias, how, y, kept)
        return y

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Variable | None, ...]:
        q, k, v, bias, how, y, kept = ctx.saved_tensors
        with_dbias = ctx.needs_input_grad[3]
        dq, dk, dv, dbias = attention_backward(dy, q, k, v, bias, how, y, kept, with_dbias, ())
        if dk.shape != k.shape:  # They have a head for each of the queries'.
            dk, dv = (x.unflatten(1, (k.shape[1], -1)).sum(2) for x in (dk, dv))
        return dq, dk, dv, dbias, None


@replaceable
def attention_forward(
    q: Variable, k: Variable, v: Variable, bias: Variable | None, how: Settings
) -> tuple[Variable, Any]:
    """The output, and what backward need not work out again. The kernels keep statistics."""
    blocks = _blocks(q, k, v, bias, how)
    return _pack([b.dropped @ b.V for b in blocks], [b.query_rows for b in blocks], q), Kept(blocks)


@replaceable
def attention_backward(
    dy: Variable,
    q: Variable,
    k: Variable,
    v: Variable,
    bias: Variable | None,
    how: Settings,
    y: Variable,
    kept: Any,
    with_dbias: bool,
    summed: tuple[int, ...],
) -> tuple[Any, ...]:
    """The gradients of q, k, v and the bias, and then the `band_sums` of those that are `summed`.

    A routine may put several gradients side by side. The first one's sums then cover them all.
    """
    usable = isinstance(kept, Kept) and not mode.grad_enabled  # they are outside the graph
    blocks: list[Block] = kept.blocks if usable else _blocks(q, k, v, bias, how)
    queries, keys = [b.query_rows for b in blocks], [b.key_rows for b in blocks]
    dqs, dks, dvs, dbias = [], [], [], None
    for b, dY in zip(blocks, _pad(dy, queries), strict=True):
        dweights = dY @ b.V.mT if b.factor is None else (dY @ b.V.mT) * b.factor
        dscores = softmax_backward(b.weights, dweights, False)
        if bias is not None and with_dbias:
            part = Unslice.apply(dscores.sum(0), _corner(*dscores.shape[2:]), bias.shape)
            dbias = part if dbias is None else dbias + part
        dscores = dscores * how.scale
        dqs.append(dscores @ b.K)
        dks.append(dscores.mT @ b.Q)
        dvs.append(b.dropped.mT @ dY)
    gradients = _pack(dqs, queries, q), _pack(dks, keys, k), _pack(dvs, keys, v)
    return *gradients, dbias, *[band_sums(gradients[n].flatten(1)) for n in summed]


def _blocks(
    q: Variable, k: Variable, v: Variable, bias: Variable | None, how: Settings
) -> list[Block]:
    if k.shape[1] != q.shape[1]:
        k, v = (x.repeat_interleave(q.shape[1] // k.shape[1], 1) for x in (k, v))
    groups = _groups(how.mask)
    queries, keys = [g.query_rows for g in groups], [g.key_rows for g in groups]
    padded = _pad(q, queries), _pad(k, keys), _pad(v, keys), _dropout_factors(q, how, groups)
    blocks = []
    for group, Q, K, V, factor in zip(groups, *padded, strict=True):
        scores = (Q @ K.mT) * how.scale
        if bias is not None:
            scores = scores + bias[..., *_corner(*scores.shape[2:])].to(scores.dtype)
        if bias is not None and bias.ndim == 4:  # a dense mask, which may hide any key
            allowed = group.allowed & (scores != -math.inf)
            weights = where(allowed, where(allowed, scores, HIDDEN).softmax(-1), 0)
        else:
            weights = where(group.allowed, scores, HIDDEN).softmax(-1)
        dropped = weights if factor is None else weights * factor
        blocks.append(Block(group.query_rows, group.key_rows, Q, K, V, weights, factor, dropped))
    return blocks


def _corner(queries: int, keys: int) -> tuple[slice, ...]:
    return slice(None), slice(queries), slice(keys)


def _groups(mask: Mask) -> list[Group]:
    sides = mask.queries, mask.keys
    if mask.keys.offsets.is_cuda:  # the host does not know the lengths, only their bounds
        return [_group(mask, slice(None), *[side.max_length for side in sides])]
    lengths = [np.diff(side.offsets.array) for side in sides]
    # Within a group, lengths differ by less than half; short sequences all go together.
    sizes = np.ceil(np.log(np.maximum(np.maximum(*lengths), 12) / 12) / np.log(1.5))
    sizes[lengths[0] == 0] = -1
    members = [
        np.flatnonzero(sizes == size) for size in np.unique(sizes[sizes >= 0]).tolist() or [0]
    ]
    return [_group(mask, m, *[int(n[m].max(initial=0)) for n in lengths]) for m in members]


def _group(mask: Mask, members: Array | slice, queries: int, keys: int) -> Group:
    xp = namespace(mask.keys.offsets.array)

    def rows(side: Sequences, length: int) -> Array:
        begin, end = side.offsets.array[:-1][members], side.offsets.array[1:][members]
        rows = begin[:, None] + xp.arange(length)
        return xp.where(rows < end[:, None], rows, side.capacity)

    query_rows, key_rows = rows(mask.queries, queries), rows(mask.keys, keys)
    allowed = (key_rows < mask.keys.capacity)[:, None, None]
    if mask.causal:
        allowed = allowed & (xp.arange(keys) <= xp.arange(queries)[:, None])
    return Group(wrap(query_rows), wrap(key_rows), wrap(allowed))


def _pad(x: Variable, groups_rows: list[Variable]) -> list[Variable]:
    """(N, H, W) -> (B, H, length, W) for each group, with zeros for padding."""
    x = cat([widen(x), x.new_zeros(1, *x.shape[1:])])
    return [take_rows(x, rows).transpose(1, 2) for rows in groups_rows]


def _pack(padded: list[Variable], groups_rows: list[Variable], like: Variable) -> Variable:
    """The inverse of `_pad`, with zeros in the spare rows."""
    pieces = [x.transpose(1, 2).flatten(0, 1) for x in padded]
    values = cat([*pieces, pieces[0].new_zeros(1, *pieces[0].shape[1:])])
    rows = cat([rows.flatten() for rows in groups_rows]).array
    xp = namespace(rows)
    origin = xp.full(len(like) + 1, len(rows))
    origin[rows] = xp.arange(len(rows))
    return cast(take_rows(values, wrap(origin[:-1])), like.dtype)


def _dropout_factors(q: Variable, how: Settings, groups: list[Group]) -> list[Variable | None]:
    if how.bits is None:
        return [None] * len(groups)
    flags = unpack(how.bits, _dropout_shape(q, how.mask)).transpose(0, 1)
    kept = _pad(flags, [g.query_rows for g in groups])
    scale = widen(q.new_zeros(())) + how.survivor_scale
    return [x[..., : g.key_rows.shape[1]] * scale for x, g in zip(kept, groups, strict=True)]


def _dropout_shape(q: Variable, mask: Mask) -> tuple[int, int, int]:
    return q.shape[1], q.shape[0], -(-mask.keys.max_length // 32) * 32


def packed_attention(
    query: Variable,
    key: Variable,
    value: Variable,
    mask: Mask,
    dropout_p: float = 0.0,
    *,
    scale: float | None = None,
    bias: Variable | None = None,
) -> Variable:
    """Attention within each packed sequence: (N, H, W), (M, H, W), (M, H, W) -> (N, H, W).

    `bias` (H, longest query, longest key) is added to the scores by head and by the positions in
    the sequence, and must be finite. Spare rows may hold anything. Their outputs and gradients are
    zero, as is the output of a query that has no key.
    """
    name = "packed_attention"
    q, k, v = checked_operands(name, query, key, value, dropout_p)
    check_variables(name, q, mask.queries.offsets, mask.keys.offsets)
    rows = mask.queries.capacity, mask.keys.capacity
    if q.ndim != 3 or len(q) != rows[0] or not k.shape == v.shape == (rows[1], *q.shape[1:]):
        raise ArgumentError(
            f"{name}: this mask needs a query ({rows[0]}, H, W) and a key and value "
            f"({rows[1]}, H, W), but got {q.shape}, {k.shape} and {v.shape}"
        )
    check_floats(name, q, bias)
    check_shape(name, "bias", bias, (q.shape[1], mask.queries.max_length, mask.keys.max_length))
    return PackedAttention.apply(q, k, v, bias, settings_for(q, mask, dropout_p, scale))


def settings_for(
    q: Variable, mask: Mask, dropout_p: float, scale: float | None, equal_lengths: bool = False
) -> Settings:
    bits = draw_bits(math.prod(_dropout_shape(q, mask)), dropout_p, q.device)
    scale = scale_for(q) if scale is None else float(scale)
    return Settings(mask, scale, bits, survivor_scale(dropout_p), equal_lengths)


def checked_operands(
    name: str, q: Variable, k: Variable, v: Variable, dropout_p: float
) -> tuple[Variable, Variable, Variable]:
    check_floats(name, q, k, v)
    check_probability(name, "dropout_p", dropout_p)
    q, k, v = lower(q), lower(k), lower(v)
    if not q.dtype == k.dtype == v.dtype:
        raise ArgumentTypeError(
            f"{name}: query, key and value are {q.dtype}, {k.dtype} and {v.dtype}"
        )
    return q, k, v


def scale_for(q: Variable) -> float:
    return max(q.shape[-1], 1) ** -0.5
