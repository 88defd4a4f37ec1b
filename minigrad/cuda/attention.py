"""Packed attention, whose gradients land side by side if their inputs lay that way."""

import itertools
import struct
import weakref
from collections.abc import Sequence
from typing import Any

import cupy
import numpy as np

from minigrad.backend.devices import Array
from minigrad.backend.dtypes import HALVES, float32
from minigrad.backend.replacements import replaces, require
from minigrad.cuda.launching import Program, ceil_div, compute_capability, dense, program

WARPS = 4

_shared_gradients: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()


@replaces("packed.attention_forward")
def attention_forward(q: Array, k: Array, v: Array, how: Any) -> tuple[Array, Array]:
    kernels = _kernels(q, k, how)
    y, log_sums = cupy.empty(q.shape, q.dtype), cupy.empty(q.shape[:2], float32)
    _launch(kernels, "attention_forward", q, how, *map(_readable, (q, k, v)), y, log_sums)
    return y, log_sums


@replaces("packed.attention_backward")
def attention_backward(
    dy: Array, q: Array, k: Array, v: Array, how: Any, y: Array, log_sums: Array | None
) -> tuple[Array, ...]:
    kernels = _kernels(q, k, how)
    require(log_sums is not None, "the formula ran the forward pass")
    dq, dk, dv = _gradients_for(q, k, v)
    q, k, v, dy = map(_readable, (q, k, v, dy))
    notes = cupy.empty((len(q), 4 * q.shape[1]), float32)
    _launch(kernels, "attention_backward_queries", q, how, q, k, v, y, dy, log_sums, notes, dq)
    _launch(kernels, "attention_backward_keys", k, how, q, k, v, dy, notes, dk, dv)
    return dq, dk, dv


def _kernels(q: Array, k: Array, how: Any) -> Program:
    width = q.shape[2]
    require(q.dtype in HALVES, "tensor cores take bfloat16 or float16")
    require(compute_capability() >= 80, "the kernels need compute capability 8.0")
    require(0 < width <= 128 and width % 4 == 0, "a head's width must be 4, 8, ... 128")
    require(max(len(q), len(k)) * q.shape[1] < 2**31 - 64, "there are too many rows")
    dropout = how.bits is not None
    return program("attention", T=q.dtype, WIDTH=width, CAUSAL=how.mask.causal, DROPOUT=dropout)


def _launch(kernels: Program, name: str, windowed: Array, how: Any, *arrays: Array) -> None:
    """Launch a warp for each window and head of `windowed`. A 3-d array goes as a Matrix."""
    rows, heads, _ = windowed.shape
    sides = [(dense(s.offsets), dense(s.index)) for s in (how.mask.queries, how.mask.keys)]
    problem = _struct(
        "10q2d",
        *[n for offsets, index in sides for n in (offsets.data.ptr, index.data.ptr, len(index))],
        0 if how.bits is None else how.bits.data.ptr,
        len(sides[0][0]) - 1,
        heads,
        ceil_div(how.mask.keys.max_length, 32),
        how.scale,
        how.survivor_scale,
    )
    arguments = [
        _struct("2q", x.data.ptr, x.strides[0] // x.itemsize) if x.ndim == 3 else x for x in arrays
    ]
    blocks = ceil_div(ceil_div(rows, 16) * heads, WARPS)
    kernels.launch(name, blocks, 32 * WARPS, problem, *arguments)


def _struct(layout: str, *fields: float) -> np.ndarray[Any, Any]:
    """CuPy passes a NumPy array of one element by value."""
    packed = struct.pack(layout, *fields)
    return np.frombuffer(packed, f"V{len(packed)}")


def _readable(x: Array) -> Array:
    """x, or a copy unless each row is dense and aligned."""
    row, head, element = x.strides
    alignment = 16 if x.shape[2] % 32 == 0 else 8
    in_line = element == x.itemsize and (head == x.shape[2] * element or x.shape[1] == 1)
    return x if in_line and (row | x.data.ptr) % alignment == 0 else x.copy(order="C")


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
