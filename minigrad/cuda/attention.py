"""Packed attention, whose gradients land side by side if their inputs lay that way."""

import itertools
import weakref
from collections.abc import Sequence
from typing import Any

import cupy

from minigrad.backend.devices import Array
from minigrad.backend.dtypes import HALVES, float32, int32
from minigrad.backend.replacements import replaces, require
from minigrad.cuda import long_attention
from minigrad.cuda.launching import (
    Program,
    as_matrix,
    by_value,
    ceil_div,
    compute_capability,
    dense,
    program,
    with_dense_rows,
)

WARPS = 2

_shared_gradients: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()


@replaces("packed.attention_forward")
def attention_forward(
    q: Array, k: Array, v: Array, bias: Array | None, how: Any
) -> tuple[Array, Array]:
    kernels, bias = _kernels(q, k, bias, how), dense(bias, float32)
    if problem := long_attention.problem_for(q, bias, how):
        return long_attention.forward(problem, q, k, v)
    y, notes = cupy.empty(q.shape, q.dtype), cupy.empty((len(q), 4 * q.shape[1]), float32)
    arrays = *map(_readable, (q, k, v)), y, notes
    _launch(kernels, "attention_forward", _blocks(q), bias, how, *arrays)
    return y, notes


@replaces("packed.attention_backward")
def attention_backward(
    dy: Array,
    q: Array,
    k: Array,
    v: Array,
    bias: Array | None,
    how: Any,
    y: Array,
    notes: Any,
    with_dbias: bool,
) -> tuple[Array, ...]:
    kernels, bias = _kernels(q, k, bias, how), dense(bias, float32)
    require(not with_dbias, "the kernels give no gradient for the bias")
    require(isinstance(notes, cupy.ndarray), "the formula ran the forward pass")
    if problem := long_attention.problem_for(q, bias, how):
        return *long_attention.backward(problem, q, k, v, y, dy, notes), None
    dq, dk, dv = _gradients_for(q, k, v)
    arrays = *map(_readable, (q, k, v, y, dy)), notes, dq, dk, dv
    _launch(kernels, "attention_backward", 2 * max(_blocks(q), _blocks(k)), bias, how, *arrays)
    return dq, dk, dv, None


def _kernels(q: Array, k: Array, bias: Array | None, how: Any) -> Program:
    width = q.shape[2]
    require(q.dtype in HALVES, "tensor cores take bfloat16 or float16")
    require(compute_capability() >= 80, "the kernels need compute capability 8.0")
    require(0 < width <= 128 and width % 4 == 0, "a head's width must be 4, 8, ... 128")
    require(max(len(q), len(k)) * q.shape[1] < 2**31 - 64, "there are too many rows")
    switches = {
        "CAUSAL": how.mask.causal,
        "DROPOUT": how.bits is not None,
        "BIAS": bias is not None,
    }
    return program("attention", T=q.dtype, WIDTH=width, WARPS=WARPS, **switches)


def _blocks(x: Array) -> int:
    """Enough for a warp to each window and head."""
    return ceil_div(ceil_div(len(x), 16) * x.shape[1], WARPS)


def _launch(
    kernels: Program, name: str, blocks: int, bias: Array | None, how: Any, *arrays: Array
) -> None:
    """A 3-d array goes as a Matrix."""
    heads = arrays[0].shape[1]
    queries, keys = how.mask.queries, how.mask.keys
    sides = [[dense(x, int32) for x in (s.offsets, s.index, s.positions)] for s in (queries, keys)]
    problem = by_value(
        "15q2d",
        *(*map(_pointer, sides[0]), len(queries.index), queries.max_length),
        *(*map(_pointer, sides[1]), len(keys.index), keys.max_length),
        *(_pointer(how.bits), _pointer(bias), len(queries.offsets) - 1, heads),
        ceil_div(keys.max_length, 32),
        how.scale,
        how.survivor_scale,
    )
    arguments = [as_matrix(x) if x.ndim == 3 else x for x in arrays]
    kernels.launch(name, blocks, 32 * WARPS, problem, *arguments)


def _pointer(x: Array | None) -> int:
    return 0 if x is None else x.data.ptr


def _readable(x: Array) -> Array:
    return with_dense_rows(x, 16 if x.shape[2] % 32 == 0 else 8)


def _gradients_for(*inputs: Array) -> list[Array]:
    """Empty gradients. Inputs that were cut from one matrix get theirs in one matrix."""
    runs = [[inputs[0]]]
    for before, x in itertools.pairwise(inputs):
        row_bytes = x.shape[1] * x.shape[2] * x.itemsize
        if x.shape == before.shape and x.data.ptr == before.data.ptr + row_bytes:
            runs[-1].append(x)
        else:
            runs.append([x])
    gradients = []
    for run in runs:
        rows, heads, width = run[0].shape
        whole = cupy.empty((rows, len(run), heads, width), run[0].dtype)
        if len(run) > 1 and rows > 1:
            _shared_gradients[whole.data.ptr] = whole
        gradients += [whole[:, n] for n in range(len(run))]
    return gradients


@replaces("joining.split_backward")
def split_backward(dys: Sequence[Array], axis: int) -> Array:
    whole = _shared_gradients.get(dys[0].data.ptr)
    if whole is not None and axis == 1 and sum(dy.size for dy in dys) == whole.size:
        shape = len(dys[0]), sum(dy.shape[1] for dy in dys), *dys[0].shape[2:]
        joined, start = whole.reshape(shape), 0
        for dy in dys:
            if _layout(dy) != _layout(joined[:, start : start + dy.shape[1]]):
                break
            start += dy.shape[1]
        else:
            return joined
    return cupy.concatenate(dys, axis)


def _layout(x: Array) -> tuple[object, ...]:
    return x.data.ptr, x.shape, [s for s, n in zip(x.strides, x.shape, strict=True) if n > 1]
