"""Rows by index: looking them up, and summing them in a fixed order."""

import math
from functools import cache

from minigrad.backend.devices import Array
from minigrad.backend.dtypes import FLOATS, DType, int64, widened
from minigrad.backend.layouts import Ints
from minigrad.backend.replacements import replaces, require
from minigrad.cuda.copies import convert, dense, listed
from minigrad.cuda.indexing.faults import check_range, out_of_range
from minigrad.cuda.launching import THREADS, Program, ceil_div, empty, pack_for, program

# As in embedding.cu.
PIECE, FEW = 32, 4096
REPLACE, ADD, ROUND_AND_ADD = range(3)


@cache
def _kernels(dtype: DType, index: DType, pack: int) -> Program:
    return program("indexing/embedding", T=dtype, Real=widened(dtype), Index=index, PACK=pack)


@replaces("take_rows_forward")
def take_rows(x: Array, index: Array) -> Array:
    y = empty((len(index), *x.shape[1:]), x.dtype)
    width = math.prod(x.shape[1:])
    pack = pack_for(y, width)
    arguments = dense(x), listed(index), y, len(index), len(x), width // pack
    _kernels(x.dtype, index.dtype, pack).each("take_rows", y.size // pack, *arguments)
    return y


@replaces("look_up")
def look_up(x: Array, first: Array, second: Array | int | None, shape: Ints) -> tuple[Array, Array]:
    count, (outer, inner) = first.size, (len(x), 1) if second is None else x.shape[:2]
    y, rows, width = empty(shape, x.dtype), empty((count,), int64), x.size // (outer * inner)
    pack = pack_for(y, width)
    seconds = (listed(second), 0) if isinstance(second, empty) else (None, second or 0)
    arguments = dense(x), listed(first), *seconds, y, rows, count, outer, inner, width // pack
    _kernels(x.dtype, int64, pack).each(
        "look_up", count * width // pack, *arguments, *out_of_range("index")
    )
    return y, rows


@replaces("add_rows_forward")
def add_rows(x: Array, index: Array, rows: int, start: Array | None) -> Array:
    _require_summable(x, rows)
    if start is None:
        y = empty((rows, *x.shape[1:]), x.dtype)
        y.data.memset_async(0, y.nbytes)
    else:
        y = convert(start, x.dtype)
    _add(y, index, x, REPLACE if start is None else ADD, None)
    return y


@replaces("add_rows_into")
def add_rows_into(x: Array, index: Array, values: Array, what: str | None) -> None:
    _require_summable(values, len(x))
    _add(x, index, values, ADD if what else ROUND_AND_ADD, what)


def _require_summable(x: Array, rows: int) -> None:
    require(x.dtype in FLOATS, "the values must be floats")
    if max(len(x), rows) >= 2**31 - THREADS:  # the formula's atomics would not repeat
        raise ValueError("the gradient of an index on the GPU takes fewer than 2**31 rows")


def _add(y: Array, index: Array, x: Array, way: int, what: str | None) -> None:
    """Sum the rows of x into the contiguous y. With `what` to name it, the index is checked."""
    (count, *others), rows, index = x.shape, len(y), listed(index)
    width, x = math.prod(others), dense(x)
    pack = pack_for(y, width)
    kernels, packs = _kernels(x.dtype, index.dtype, pack), width // pack
    if x.size and rows and count <= FEW:
        across = min(1 << (packs - 1).bit_length(), THREADS)
        arguments = x, index, y, rows, packs, way, *(out_of_range(what) if what else (0, 0))
        kernels.start("sum_few", (count,), (across, THREADS // across), arguments)
        return
    if what:
        check_range(index, 0, rows, None, what)
    keys, length = empty(count, int64), THREADS
    kernels.each("sort_runs", 32 * count, index, keys, count, rows, length)
    while length < count:
        kernels.each("merge_runs", count, keys, merged := empty(count, int64), count, length)
        keys, length = merged, 4 * length
    pieces = empty((ceil_div(count, PIECE), width), widened(x.dtype))
    kernels.each("sum_pieces", pieces.size // pack, x, keys, pieces, count, packs)
    kernels.each("sum_runs", count * packs, x, keys, pieces, y, count, rows, packs, way)
