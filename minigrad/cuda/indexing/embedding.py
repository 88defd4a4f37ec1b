"""Embedding lookups, their gradient, and the range check that does not stall the GPU."""

import math
from functools import cache

import cupy
import cupyx
import numpy as np

from minigrad.backend import devices
from minigrad.backend.devices import Array
from minigrad.backend.dtypes import FLOATS, DType, float32, int64, uint8, widened
from minigrad.backend.replacements import replaces, require
from minigrad.cuda.copies import convert, dense
from minigrad.cuda.launching import THREADS, Program, ceil_div, empty, program

PIECE = 32  # as in embedding.cu
FEW_KEYS = 4096  # So many are sorted by one launch, which compares each with all.

_faults: dict[tuple[type[Exception], str], int] = {}  # (kind, message) -> its number, from 1


@cache
def _kernels(dtype: DType, index: DType, pack: int) -> Program:
    return program("indexing/embedding", T=dtype, Real=widened(dtype), Index=index, PACK=pack)


def _listed(index: Array) -> Array:
    """`dense`, for an array that is read one element at a time and so need not be aligned."""
    return index if index.flags.c_contiguous else dense(index)


@replaces("take_rows_forward")
def take_rows(x: Array, index: Array) -> Array:
    y = empty((len(index), *x.shape[1:]), x.dtype)
    width = math.prod(x.shape[1:])
    pack = math.gcd(width, 16 // x.itemsize)
    arguments = dense(x), _listed(index), y, len(index), len(x), width // pack
    _kernels(x.dtype, index.dtype, pack).each("take_rows", y.size // pack, *arguments)
    return y


@replaces("put_rows")
def put_rows(x: Array, index: Array, values: Array) -> None:
    width = math.prod(x.shape[1:])
    pack = math.gcd(width, 16 // x.itemsize) if x.data.ptr % 16 == 0 else 1
    arguments = x, _listed(index), dense(values), len(index), len(x), width // pack
    _kernels(x.dtype, index.dtype, pack).launch("put_rows", len(index), 128, *arguments)


@replaces("add_rows_forward")
def add_rows(x: Array, index: Array, rows: int, start: Array | None) -> Array:
    count, width = len(index), math.prod(x.shape[1:])
    require(x.dtype in FLOATS, "the values must be floats")
    if max(count, rows) >= 2**31 - THREADS:  # the formula's atomics would not repeat
        raise ValueError("the gradient of an index on the GPU takes fewer than 2**31 rows")
    pack = math.gcd(width, 16 // x.itemsize)
    kernels = _kernels(x.dtype, index.dtype, pack)
    keys, length = empty(count, int64), count if count <= FEW_KEYS else THREADS
    kernels.each("sort_runs", 32 * count, _listed(index), keys, count, rows, length)
    while length < count:
        kernels.each("merge_runs", count, keys, merged := empty(count, int64), count, length)
        keys, length = merged, 4 * length
    x, packs = dense(x), width // pack
    pieces = empty((ceil_div(count, PIECE), width), widened(x.dtype))
    kernels.each("sum_pieces", pieces.size // pack, x, keys, pieces, count, packs)
    y = cupy.zeros((rows, *x.shape[1:]), x.dtype) if start is None else convert(start, x.dtype)
    adding = int(start is not None)
    kernels.each("sum_runs", x.size // pack, x, keys, pieces, y, count, rows, packs, adding)
    return y


@replaces("check_range")
def check_range(index: Array, low: int, high: int, ignored: int | None, what: str) -> None:
    if high == 0 and index.size:
        raise IndexError(f"{what} is out of range for size 0")
    message = f"{what} {{}} is out of range for size {high}"
    _watch(index, low, high, ignored, IndexError, message)


@replaces("check_all")
def check_all(sound: Array, complaint: str, kind: type[Exception]) -> None:
    _watch(sound.view(uint8), 1, 2, None, kind, complaint)


def _watch(
    index: Array, low: int, high: int, ignored: int | None, kind: type[Exception], message: str
) -> None:
    number = _faults.setdefault((kind, message), len(_faults) + 1)
    numbers = index.size, low, high, low if ignored is None else int(ignored), number
    arguments = _listed(index), *numbers, _fault_address()
    _kernels(float32, index.dtype, 4).each("check_range", index.size, *arguments)


@cache
def _fault() -> Array:
    """Host memory that kernels can write to."""
    devices.after_waiting.append(_raise_fault)
    return cupyx.zeros_pinned(2, np.int64)


@cache
def _fault_address() -> int:
    return _fault().ctypes.data


def _raise_fault() -> None:
    number, value = _fault().tolist()
    if number:
        cupy.cuda.runtime.deviceSynchronize()
        _fault()[:] = 0
        kind, message = list(_faults)[number - 1]
        raise kind(
            f"{message.replace('{}', str(value))}. The GPU met it some time after the host last "
            "read a value, and what it has computed since is wrong."
        )
