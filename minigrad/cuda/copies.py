"""Arrays laid out as kernels expect them."""

from minigrad.backend.devices import Array
from minigrad.backend.dtypes import DType
from minigrad.backend.symbols import conversion
from minigrad.cuda.elementwise import compute
from minigrad.cuda.launching import empty, is_contiguous


def convert(x: Array, dtype: DType) -> Array:
    """A contiguous copy in `dtype`."""
    y = empty(x.shape, dtype)
    compute(conversion(x.dtype, dtype), [x], [y])
    return y


def dense(x: Array | None, dtype: DType | None = None) -> Array:
    """x, or a copy if it is not contiguous, aligned to 16 bytes and of `dtype`."""
    if x is None:
        return None
    if dtype is not None and x.dtype != dtype:
        return convert(x, dtype)
    return x if is_contiguous(x) and x.data.ptr % 16 == 0 else convert(x, x.dtype)


def listed(index: Array) -> Array:
    """`dense`, for an array that is read one element at a time and so need not be aligned."""
    return index if is_contiguous(index) else convert(index, index.dtype)


def with_dense_rows(x: Array, alignment: int) -> Array:
    """x (rows, heads, width), or a copy unless each row is dense and aligned."""
    row, head, element = x.strides
    in_line = element == x.itemsize and (head == x.shape[2] * element or x.shape[1] == 1)
    return x if in_line and (row | x.data.ptr) % alignment == 0 else convert(x, x.dtype)
