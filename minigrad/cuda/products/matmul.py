"""Matrix products through cuBLASLt, which unlike CuPy's `@` can be captured in a graph."""

import math
from functools import lru_cache
from typing import Any

import cupy

from minigrad.backend.devices import Array
from minigrad.backend.dtypes import FLOATS, DType, widened
from minigrad.backend.layouts import Ints, contiguous_strides, runs
from minigrad.backend.replacements import replaces, require
from minigrad.cuda.copies import convert, dense
from minigrad.cuda.launching import empty, is_usual, pack_size, pointer, program
from minigrad.cuda.libraries.cublaslt import Layout, Plan
from minigrad.cuda.products.feed_forward import hidden_forward, suits_hidden_forward


@replaces("product_forward")
def product(a: Array, b: Array, dtype: DType, addend: Array | None, relu: bool) -> Array:
    shape = (*a.shape[:-1], b.shape[-1])
    require(a.dtype in FLOATS, "cuBLASLt multiplies floats")
    if addend is not None:
        addend = dense(addend, dtype)
    if 0 in shape or a.size == 0:
        y = empty(shape, dtype)
        y[...] = 0 if addend is None else addend
        return cupy.maximum(y, y.dtype.type(0), out=y) if relu else y
    bias, matrix = (addend, None) if addend is not None and addend.ndim == 1 else (None, addend)
    is_layer = relu and matrix is None and a.ndim == 2 and a.dtype == dtype
    if is_layer and suits_hidden_forward(shape[0], len(b), shape[1], dtype):
        return hidden_forward(a, b.T, bias)
    plan, count = _chosen(a, b, dtype, bias is not None, relu)
    if plan is None:  # The strides of one do not suit.
        a, b = (x if _suits(x) else convert(x, x.dtype) for x in (a, b))
        return product(a, b, dtype, addend, relu)
    y = empty(shape, dtype)
    addresses = b.data.ptr, a.data.ptr, pointer(matrix), pointer(bias), y.data.ptr
    if not plan.run(*addresses, count):
        plan = _plan(a.shape, b.shape, *_forms(a, b), dtype, bias is not None, relu)
        require(plan and plan.run(*addresses, 0), "cuBLASLt has no algorithm for these sizes")
    if relu:
        _restore_nans(a, b, bias, y)
    return y


@lru_cache(maxsize=2**13)
def rounded_rows(rows: int) -> tuple[int, int]:
    """The rows to plan for, and the count to give that plan. Unusual numbers share a plan."""
    if is_usual(rows):
        return rows, 0
    return -rows % max(32, 1 << (rows.bit_length() - 4)) + rows, rows


def _chosen(a: Array, b: Array, dtype: DType, bias: bool, relu: bool) -> tuple[Plan | None, int]:
    """The plan, and the count to give it.

    The rows of data are those of a as it is stored: the terms of the sums, if it is transposed.
    """
    left, right, rest = a.shape, b.shape, (*_forms(a, b), dtype, bias, relu)
    if len(left) == 2:
        transposed = a.strides[0] < a.strides[1]
        rows, count = rounded_rows(left[transposed])
        if count:
            if transposed:
                plan = _plan((left[0], rows), (rows, right[1]), *rest)
                fits = plan and plan.transposes == (False, True)
            else:
                plan = _plan((rows, left[1]), right, *rest)
                fits = plan and not plan.transposes[1]
            if fits:
                return plan, count
    return _plan(left, right, *rest), 0


def _forms(a: Array, b: Array) -> tuple[Any, ...]:
    return a.dtype, a.strides, a.data.ptr % 16, b.dtype, b.strides, b.data.ptr % 16


@lru_cache(maxsize=2**13)
def dense_plan(sizes: Ints, transposes: str, dtype: DType, result: DType, bias: bool) -> Any:
    """The plan that `product` takes for (m, k) @ (k, n), if both are dense and aligned.

    `transposes` has a "T" for each that is stored transposed, and otherwise an "N".
    """
    (m, k, n), size = sizes, dtype.itemsize
    left = (size, m * size) if transposes[0] == "T" else (k * size, size)
    right = (size, k * size) if transposes[1] == "T" else (n * size, size)
    return _plan((m, k), (k, n), dtype, left, 0, dtype, right, 0, result, bias, False)


@lru_cache(maxsize=2**13)
def _plan(a_shape: Ints, b_shape: Ints, *rest: Any) -> Plan | None:
    """Read in columns, every matrix is its transpose, and y^T = b^T a^T."""
    shape, (dtype, bias, relu) = (*a_shape[:-1], b_shape[-1]), rest[6:]
    a, b = _layout(a_shape, *rest[:3]), _layout(b_shape, *rest[3:6])
    y = _layout(shape, dtype, contiguous_strides(shape, dtype.itemsize), 0)
    return Plan(b, a, y, bias, relu) if a and b and y else None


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


def _suits(x: Array) -> bool:
    return _layout(x.shape, x.dtype, x.strides, x.data.ptr % 16) is not None


def _layout(shape: Ints, dtype: DType, strides: Ints, offset: int) -> Layout | None:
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
