"""Batch norm over (rows, channels), with the residual sum and the ReLU that may follow it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from minigrad.backend.devices import Array
from minigrad.backend.dtypes import DType, uint8, widened
from minigrad.backend.layouts import Ints
from minigrad.backend.replacements import replaces, require
from minigrad.cuda.copies import dense
from minigrad.cuda.launching import (
    THREADS,
    Struct,
    by_value,
    ceil_div,
    empty,
    multiprocessors,
    pack_size,
    pointer,
    program,
)

BLOCKS = 2  # for each multiprocessor
LEAST_ROWS = 4  # for each thread, to repay reading its channels' constants
MOST_LANES = 32


class Passes:
    """The kernels for an x of this shape, and the grid in which they go over it."""

    def __init__(self, shape: Ints, dtype: DType, add: bool = False, relu: bool = False) -> None:
        self.rows, self.channels = shape
        self.real = widened(dtype)
        self.pack = min(pack_size(self.channels), 16 // dtype.itemsize)
        packs = max(self.channels // self.pack, 1)
        lanes = min(2 ** (packs - 1).bit_length(), MOST_LANES)
        across, depth = ceil_div(packs, lanes), THREADS // lanes
        most = max(BLOCKS * multiprocessors() // across, 1)
        self.slices = min(ceil_div(self.rows, LEAST_ROWS * depth), most)
        self._launch = (across, self.slices), (lanes, depth)
        self._kernels = program(
            "normalization/batch_norm",
            T=dtype,
            Real=self.real,
            PACK=self.pack,
            LANES=lanes,
            ADD=add,
            RELU=relu,
        )

    def over_rows(self, kernel: str, *args: Any) -> None:
        self._kernels.launch(kernel, *self._launch, *args, self.rows, self.channels)

    def reduce(self, name: str, inputs: Sequence[Any], *settings: Any) -> tuple[Array, Array]:
        """Two numbers for each channel, by the kernels sum_`name` and finish_`name`."""
        partials = empty((2, self.channels, self.slices), self.real)
        results = empty(self.channels, self.real), empty(self.channels, self.real)
        self.over_rows(f"sum_{name}", *inputs, partials)
        arguments = partials, *results, *settings, self.channels, self.slices
        self._kernels.each(f"finish_{name}", 32 * self.channels, *arguments)
        return results


passes_for = lru_cache(maxsize=1024)(Passes)


def _channels(vectors: Sequence[Array | None], eps: float) -> Struct:
    """The kernels' Channels. The vectors must live until they have been launched."""
    return by_value("4Qd", *map(pointer, vectors), eps)


@replaces("batch_statistics")
def batch_statistics(
    x: Array, running: Sequence[Array] | None, momentum: float
) -> tuple[Array, Array]:
    passes = passes_for(x.shape, x.dtype)
    updated = [dense(vector, passes.real) for vector in running or (None, None)]
    statistics = passes.reduce("statistics", [dense(x)], *updated, float(momentum), len(x))
    for vector, copy in zip(running or (), updated, strict=False):
        if copy is not vector:
            vector[...] = copy
    return statistics


@replaces("batch_norm_forward")
def batch_norm_forward(
    x: Array,
    weight: Array | None,
    bias: Array | None,
    residual: Array | None,
    statistics: Sequence[Array],
    eps: float,
    relu: bool,
) -> tuple[Array, Array | None]:
    passes = passes_for(x.shape, x.dtype, residual is not None, relu)
    y = empty(x.shape, x.dtype)
    gates = empty(x.size // passes.pack, uint8) if relu else None
    vectors = [dense(v, passes.real) for v in (*statistics, weight, bias)]
    channels = _channels(vectors, eps)
    passes.over_rows("batch_norm_forward", dense(x), dense(residual), channels, y, gates)
    return y, gates


@replaces("batch_norm_backward")
def batch_norm_backward(
    dy: Array,
    x: Array,
    weight: Array | None,
    y: Array | None,
    gates: Array | None,
    statistics: Sequence[Array],
    eps: float,
    training: bool,
    needs_residual: bool,
) -> tuple[Array | None, ...]:
    require(y is None or gates is not None, "the forward pass ran without its kernel")
    passes = passes_for(x.shape, x.dtype, needs_residual, y is not None)
    vectors = [dense(v, passes.real) for v in (*statistics, weight, None)]
    inputs = dense(dy), dense(x), gates, _channels(vectors, eps)
    dweight, dbias = passes.reduce("gradients", inputs)
    dx = empty(x.shape, x.dtype)
    dresidual = empty(x.shape, x.dtype) if needs_residual else None
    passes.over_rows("batch_norm_backward", *inputs, dweight, dbias, dx, dresidual, bool(training))
    return dx, dweight, dbias, dresidual
