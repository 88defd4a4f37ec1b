"""Matrix products through cuBLASLt, which unlike CuPy's `@` can be captured in a graph."""

import math

import cupy

from minigrad.backend.devices import Array
from minigrad.backend.dtypes import FLOATS, DType
from minigrad.backend.replacements import replaces, require
from minigrad.cuda.convert import convert
from minigrad.cuda.cublaslt import Layout, plan
from minigrad.cuda.launching import dense


@replaces("products.product_forward")
def product(a: Array, b: Array, dtype: DType, addend: Array | None, relu: bool) -> Array:
    require(a.dtype in FLOATS, "cuBLASLt multiplies floats")
    y = cupy.empty((*a.shape[:-1], b.shape[-1]), dtype)
    if addend is not None:
        addend = dense(addend) if addend.dtype == dtype else convert(addend, dtype)
    if y.size == 0 or a.size == 0:
        y[...] = 0 if addend is None else addend
        return cupy.maximum(y, y.dtype.type(0), out=y) if relu else y
    bias, matrix = (addend, None) if addend is not None and addend.ndim == 1 else (None, addend)
    # Read in columns, every matrix is its transpose, and y^T = b^T a^T.
    (b, b_layout), (a, a_layout), (_, y_layout) = map(_in_columns, (b, a, y))
    chosen = plan(b_layout, a_layout, y_layout, bias is not None, relu)
    require(chosen.exists, "cuBLASLt has no algorithm for these types and sizes")
    chosen.run(b, a, matrix, bias, y)
    return y


def _in_columns(x: Array) -> tuple[Array, Layout]:
    """x or, if its strides do not suit, a copy; and the layout that stands for its transpose."""
    rows, columns = x.shape[-2:]
    batch, batch_stride = math.prod(x.shape[:-2]), 0
    if x.ndim > 2:
        x = x.reshape(batch, rows, columns)
        batch_stride = x.strides[0] // x.itemsize if batch > 1 else 0
    down, right = (stride // x.itemsize for stride in x.strides[-2:])
    if (right == 1 or columns == 1) and (down >= columns or rows == 1) and batch_stride >= 0:
        stored, transposed = (columns, rows, down if rows > 1 else columns), False
    elif (down == 1 or rows == 1) and right >= rows and batch_stride >= 0:
        stored, transposed = (rows, columns, right), True
    else:
        return _in_columns(x.copy(order="C"))
    alignment = math.gcd(256, x.data.ptr, stored[2] * x.itemsize, batch_stride * x.itemsize)
    return x, Layout(x.dtype, *stored, batch, batch_stride, transposed, alignment)
