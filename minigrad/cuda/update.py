"""Gradient clipping and Adam, over all parameters in a few launches."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import cupy
import numpy as np

from minigrad.backend.devices import Array
from minigrad.backend.dtypes import bool_, int64, widened
from minigrad.backend.replacements import replaces, require
from minigrad.cuda.launching import THREADS, Program, ceil_div, dense, program

TENSORS = 64  # a launch's arguments must fit in 4 KB
CHUNK = 8192
TABLE = np.dtype(
    [("first_block", int64, TENSORS), ("size", int64, TENSORS), ("arrays", int64, (5, TENSORS))]
)


class Launch(NamedTuple):
    table: np.ndarray[Any, Any]
    tensors: int
    blocks: int


def _kernels(tensors: Sequence[Array], *others: Array) -> Program:
    dtype = tensors[0].dtype
    require(all(x.dtype == dtype for x in tensors), "the tensors must have one dtype")
    require(all(x.flags.c_contiguous for x in (*tensors, *others)), "all must be contiguous")
    return program("update", T=dtype, Real=widened(dtype), TENSORS=TENSORS, CHUNK=CHUNK)


def _launches(*columns: Sequence[Array]) -> Iterator[Launch]:
    for start in range(0, len(columns[0]), TENSORS):
        sizes = [x.size for x in columns[0][start : start + TENSORS]]
        edges = np.cumsum([0] + [ceil_div(size, CHUNK) for size in sizes])
        table, count = np.zeros(1, TABLE), len(sizes)
        table["first_block"] = 2**62
        table["first_block"][0, :count] = edges[:-1]
        table["size"][0, :count] = sizes
        for n, column in enumerate(columns):
            table["arrays"][0, n, :count] = [x.data.ptr for x in column[start : start + TENSORS]]
        yield Launch(table, count, int(edges[-1]))


@replaces("nn.utils.sum_of_squares")
def sum_of_squares(tensors: Sequence[Array]) -> Array:
    kernels, launches = _kernels(tensors), list(_launches(tensors))
    sums = cupy.empty(sum(launch.blocks for launch in launches), widened(tensors[0].dtype))
    done = 0
    for table, _, blocks in launches:
        kernels.launch("sum_squares", blocks, THREADS, table, sums[done:])
        done += blocks
    return sums.sum()


@replaces("nn.utils.scale_all")
def scale_all(tensors: Sequence[Array], factor: Array) -> None:
    kernels, factor = _kernels(tensors), dense(factor, widened(tensors[0].dtype))
    for table, _, blocks in _launches(tensors):
        kernels.launch("scale_all", blocks, THREADS, table, factor)


@replaces("optim.adam.adam_update")
def adam_update(
    params: Sequence[Array],
    grads: Sequence[Array],
    moments: Sequence[Any],
    controls: Any,
    decoupled: bool,
) -> None:
    steps, means, squares = zip(*moments, strict=True)
    kernels, real = _kernels(params, *grads, *means, *squares), widened(params[0].dtype)
    require(all(x.dtype == real for x in means + squares), f"the means must be {real}")
    require(all(x.dtype == int64 for x in steps), "the step counts must be int64")
    scale, skip = dense(controls.scale, real), dense(controls.skip, bool_)
    for table, tensors, blocks in _launches(params, grads, steps, means, squares):
        kernels.launch("count_steps", 1, tensors, table, skip)
        kernels.launch("adam", blocks, THREADS, table, controls.settings, scale, skip, decoupled)
