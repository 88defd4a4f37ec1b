"""Sums down the columns of a matrix: the gradients of biases."""

import cupy

from minigrad.backend.devices import Array
from minigrad.backend.dtypes import widened
from minigrad.backend.replacements import replaces
from minigrad.cuda.launching import ceil_div, dense, multiprocessors, pack_size, program

DEPTH = 16  # as in columns.cu
FEW_ROWS = 1024  # not worth a second launch


@replaces("products.bias_backward")
def sum_columns(dy: Array, y: Array | None = None, dz: Array | None = None) -> Array:
    rows, columns = dy.shape
    pack = 1 if rows <= FEW_ROWS else pack_size(columns)
    across = ceil_div(columns, 32 * pack)
    slices = 1
    if rows > FEW_ROWS and columns:
        slices = min(ceil_div(2 * multiprocessors(), across), rows // (4 * DEPTH), FEW_ROWS)
    sums = cupy.empty((slices, columns), widened(dy.dtype))
    kernels = program("columns", T=dy.dtype, Real=sums.dtype, PACK=pack)
    arguments = dense(dy), dense(y), dz, sums, rows, columns
    kernels.launch("sum_columns", (across, slices), (32, DEPTH), *arguments)
    return sums[0] if slices == 1 else sum_columns(sums)


@replaces("products.relu_bias_backward")
def relu_bias_backward(dy: Array, y: Array) -> tuple[Array, Array]:
    dz = cupy.empty(dy.shape, dy.dtype)
    return dz, sum_columns(dy, y, dz)
