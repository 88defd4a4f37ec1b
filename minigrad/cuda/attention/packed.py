"""Packed attention, whose gradients land side by side if their inputs lay that way."""

import itertools
from typing import Any

import cupy

from minigrad.backend.devices import Array, compute_capability
from minigrad.backend.dtypes import HALVES, float32, int32
from minigrad.backend.kernels import BAND
from minigrad.backend.replacements import replaces, require
from minigrad.cuda.attention import cudnn_attention
from minigrad.cuda.copies import dense, with_dense_rows
from minigrad.cuda.generated import band_sums
from minigrad.cuda.launching import (
    Program,
    Struct,
    as_matrix,
    by_value,
    ceil_div,
    empty,
    pointer,
    program,
)

OWNED = 64  # rows, as in windows.cuh


@replaces("attention_forward")
def attention_forward(
    q: Array, k: Array, v: Array, bias: Array | None, how: Any
) -> tuple[Array, Array]:
    kernels, bias = _kernels(q, k, bias, how), _readable_bias(bias)
    q, k, v = map(_readable, (q, k, v))
    if by_cudnn := cudnn_attention.problem_for(q, k, v, bias, how):
        return cudnn_attention.forward(by_cudnn, q, k, v)
    y, notes = empty(q.shape, q.dtype), empty((q.shape[1], 4 * len(q)), float32)
    problem, _held = _problem(q, bias, how)
    arguments, lines = (problem, *map(as_matrix, (q, k, v, y)), notes), OWNED + 2 * _stage(q)
    kernels.launch("attention_forward", _blocks(q), 128, *arguments, shared=lines * _pitch(q))
    return y, notes


@replaces("attention_backward")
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
    summed: tuple[int, ...],
) -> tuple[Array, ...]:
    kernels, bias = _kernels(q, k, bias, how), _readable_bias(bias)
    require(not with_dbias, "the kernels give no gradient for the bias")
    require(isinstance(notes, cupy.ndarray), "the formula ran the forward pass")
    q, k, v, y, dy = map(_readable, (q, k, v, y, dy))
    by_cudnn = cudnn_attention.problem_for(q, k, v, bias, how)
    if by_cudnn or k.shape[1] == q.shape[1]:
        gradients = _gradients_for(q, k, v)
    else:
        gradients = [empty((len(x), *q.shape[1:]), q.dtype) for x in (q, k, v)]
    firsts = [gradients[n] for n in summed]
    widths = [x.strides[0] // x.itemsize for x in firsts]
    if by_cudnn:
        cudnn_attention.backward(by_cudnn, [q, k, v, y, dy, *gradients], notes)
        return *gradients, None, *map(band_sums, firsts, map(len, firsts), widths)
    sums = [empty((len(x) // BAND, n), float32) for x, n in zip(firsts, widths, strict=True)]
    problem, _held = _problem(q, bias, how)
    outputs = [_as_gradient(x, firsts, sums) for x in gradients]
    arguments = problem, *map(as_matrix, (q, k, v, y, dy)), notes, *outputs
    blocks, lines = 2 * max(map(_blocks, gradients)), 2 * OWNED + 3 * _stage(q)
    kernels.launch("attention_backward", blocks, 128, *arguments, shared=lines * _pitch(q))
    return *gradients, None, *sums


def _kernels(q: Array, k: Array, bias: Array | None, how: Any) -> Program:
    width = q.shape[2]
    require(q.dtype in HALVES, "tensor cores take bfloat16 or float16")
    require(compute_capability() >= 80, "the kernels need compute capability 8.0")
    require(0 < width <= 128 and width % 4 == 0, "a head's width must be 4, 8, ... 128")
    require(max(len(q), len(k)) * q.shape[1] < 2**31 - 64, "there are too many rows")
    group = q.shape[1] // k.shape[1] if k.shape[1] else 1
    switches = {"DROPOUT": how.bits is not None, "BIAS": bias is not None, "GROUP": group}
    return program(
        "attention/packed", T=q.dtype, WIDTH=width, PITCH=_pitch(q), STAGE=_stage(q), **switches
    )


def _blocks(x: Array) -> int:
    return ceil_div(len(x), OWNED) * x.shape[1]


def _pitch(q: Array) -> int:
    return max(32, 2 << (q.shape[2] - 1).bit_length())


def _stage(q: Array) -> int:
    """Three blocks of narrow heads fit in Hopper's shared memory, and one of wide heads in any."""
    return 128 if q.shape[2] <= 64 else 64


def _problem(q: Array, bias: Array | None, how: Any) -> tuple[Struct, object]:
    """A kernel's `Problem`, and the arrays that must be held until it is launched."""
    queries, keys = how.mask.queries, how.mask.keys
    sides = [[dense(x, int32) for x in (s.offsets, s.index, s.positions)] for s in (queries, keys)]
    problem = by_value(
        "19q2d",
        *(*map(pointer, sides[0]), len(queries.index), queries.max_length),
        *(*map(pointer, sides[1]), len(keys.index), keys.max_length),
        *(pointer(how.bits), pointer(bias), len(queries.offsets) - 1, q.shape[1]),
        ceil_div(keys.max_length, 32),
        bool(how.mask.causal),
        *([0] * 3 if bias is None else [step // 4 for step in (0, *bias.strides)[-4:-1]]),
        how.scale,
        how.survivor_scale,
    )
    return problem, sides


def _as_gradient(x: Array, firsts: list[Array], sums: list[Array]) -> Struct:
    """A kernel's `Gradient`. It is summed if it lies in the rows of one of the `firsts`."""
    bands = 0
    for first, own in zip(firsts, sums, strict=True):
        if 0 <= (offset := x.data.ptr - first.data.ptr) < first.strides[0]:
            bands = own.data.ptr + offset // x.itemsize * own.itemsize
    return by_value("3q", x.data.ptr, x.strides[0] // x.itemsize, bands)


def _readable_bias(bias: Array | None) -> Array | None:
    """float32, with the keys side by side. The other axes may have any strides."""
    suits = bias is None or (bias.dtype == float32 and bias.strides[-1] == 4)
    return bias if suits else dense(bias, float32)


def _readable(x: Array) -> Array:
    return with_dense_rows(x, 16 if x.shape[2] % 8 == 0 else 8)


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
        whole = empty((rows, len(run), heads, width), run[0].dtype)
        gradients += [whole[:, n] for n in range(len(run))]
    return gradients
