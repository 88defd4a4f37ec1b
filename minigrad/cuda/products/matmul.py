"""Matrix products through cuBLASLt, which unlike CuPy's `@` can be captured in a graph."""

import math
from functools import lru_cache

import cupy

from minigrad.backend.devices import Array
from minigrad.backend.dtypes import FLOATS, DType, widened
from minigrad.backend.layouts import Ints, contiguous_strides, runs
from minigrad.backend.replacements import replaces, require
from minigrad.cuda.copies import convert, dense
from minigrad.cuda.launching import empty, pack_size, program
from minigrad.cuda.libraries.cublaslt import Layout, Plan

Form = tuple[DType, Ints, Ints, int]  # dtype, shape, strides, and the offset from a multiple of 16


@replaces("product_forward")
def product(a: Array, b: Array, dtype: DType, addend: Array | None, relu: bool) -> Array:
    require(a.dtype in FLOATS, "cuBLASLt multiplies floats")
    y = empty((*a.shape[:-1], b.shape[-1]), dtype)
    if addend is not None:
        addend = dense(addend) if addend.dtype == dtype else convert(addend, dtype)
    if y.size == 0 or a.size == 0:
        y[...] = 0 if addend is None else addend
        return cupy.maximum(y, y.dtype.type(0), out=y) if relu else y
    bias, matrix = (addend, None) if addend is not None and addend.ndim == 1 else (None, addend)
    chosen = _plan(_form(a), _form(b), dtype, bias is not None, relu)
    if chosen is None:  # The strides of one do not suit.
        a, b = (x if _layout(*_form(x)) else convert(x, x.dtype) for x in (a, b))
        return product(a, b, dtype, addend, relu)
    require(chosen.exists, "cuBLASLt has no algorithm for these types and sizes")
    chosen.run(b, a, matrix, bias, y)
    if relu:
        _restore_nans(a, b, bias, y)
    return y


@lru_cache(maxsize=2**14)
def _plan(a: Form, b: Form, dtype: DType, bias: bool, relu: bool) -> Plan | None:
    """Read in columns, every matrix is its transpose, and y^T = b^T a^T."""
    shape = *a[1][:-1], b[1][-1]
    y = dtype, shape, contiguous_strides(shape, dtype.itemsize), 0
    left, right, result = _layout(*b), _layout(*a), _layout(*y)
    return Plan(left, right, result, bias, relu) if left and right and result else None


def _restore_nans(a: Array, b: Array, bias: Array | None, y: Array) -> None:
    """cuBLASLt's ReLU turns NaN into 0, which would hide that a run has diverged."""
    (rows, terms), columns = a.shape, b.shape[1]
    kernels = program(
        "products/relu_nans",
        T=a.dtype,
        Y=y.dtype,
        Real=widened(a.dtype),
        PACK=min(pack_size(terms), 16 // a.itemsize),
    )
    kernels.each(
        "restore_nans", 32 * (rows + columns), dense(a), dense(b.T), bias, y, rows, columns, terms
    )


def _form(x: Array) -> Form:
    return x.dtype, x.shape, x.strides, x.data.ptr % 16


@lru_cache(maxsize=4096)
def _layout(dtype: DType, shape: Ints, strides: Ints, offset: int) -> Layout | None:
    """The layout that stands for an array's transpose, or None if its strides do not suit."""
    batches = runs(shape[:-2], strides[:-2]) or ((1, 0),)
    if len(batches) > 1:
        return None
    ((batch, step),), (rows, columns) = batches, shape[-2:]
    batch_stride, down, right = (stride // dtype.itemsize for stride in (step, *strides[-2:]))
    if (right == 1 or columns == 1) and (down >= columns or rows == 1) and batch_stride >= 0:
        stored, transposed = (columns, rows, down if rows > 1 else columns), False
    elif (down == 1 or rows == 1) and right >= rows and batch_stride >= 0:
        stored, transposed = (rows, columns, right), True
    else:
        return None
    alignment = math.gcd(16, offset, stored[2] * dtype.itemsize, batch_stride * dtype.itemsize)
    return Layout(dtype, *stored, batch, batch_stride, transposed, alignment)
