"""A linear layer in eager code: the formula's products and sums, with less for the host to do."""

from functools import cache

from minigrad.backend.devices import Array
from minigrad.backend.dtypes import DType, float32, widened
from minigrad.backend.kernels import is_summed_by_bands
from minigrad.backend.replacements import Unneeded, replaces
from minigrad.cuda.copies import dense, listed
from minigrad.cuda.generated import band_sums, reduce
from minigrad.cuda.launching import Program, empty, is_contiguous, pointer, program
from minigrad.cuda.products.matmul import dense_plan, product, rounded_rows


@replaces("linear_forward")
def linear_forward(x: Array, weight: Array, bias: Array | None, relu: bool) -> tuple[Array, Array]:
    (rows, inputs, outputs), dtype = _sizes(x, weight), x.dtype
    weight, bias = _lowered(weight, bias, dtype)
    shape, (planned, count) = (*x.shape[:-1], outputs), rounded_rows(rows)
    if relu:
        return product(x.reshape(rows, inputs), weight.T, dtype, bias, True).reshape(shape), weight
    y = empty(shape, dtype)
    plan = dense_plan((planned, inputs, outputs), "NT", dtype, dtype, bias is not None)
    if not plan.run(weight.data.ptr, x.data.ptr, 0, pointer(bias), y.data.ptr, count):
        raise Unneeded
    return y, weight


@replaces("linear_backward")
def linear_backward(
    dy: Array, x: Array, lowered: Array, needs: tuple[bool, ...], weight_dtype: DType
) -> tuple[Array | None, ...]:
    rows, inputs, outputs = sizes = _sizes(x, lowered)
    dtype, slopes = dy.dtype, dy.data.ptr
    # The layer's input or weight may have been rebound since the forward pass.
    fits = dy.size == rows * outputs and x.shape[-1] == inputs and x.dtype == lowered.dtype == dtype
    if not (fits and rows > 1 and is_contiguous(dy) and slopes % 16 == 0):
        raise Unneeded
    (planned, count), dx, dweight, dbias = rounded_rows(rows), None, None, None
    if needs[2]:
        terms = band_sums(dy, rows, outputs) if is_summed_by_bands(*sizes, dtype) else dy
        dbias = empty((outputs,), widened(dtype))
        reduce("sum", terms, dbias, (1, terms.size // outputs, outputs))
    if needs[1]:
        dweight = empty((outputs, inputs), weight_dtype)
        plan = dense_plan((outputs, planned, inputs), "TN", dtype, weight_dtype, False)
        if not plan.run(x.data.ptr, slopes, 0, 0, dweight.data.ptr, count):
            raise Unneeded
    if needs[0]:
        dx = empty(x.shape, dtype)
        plan = dense_plan((planned, outputs, inputs), "NN", dtype, dtype, False)
        if not plan.run(lowered.data.ptr, slopes, 0, 0, dx.data.ptr, count):
            raise Unneeded
    return dx, dweight, dbias


def _sizes(x: Array, weight: Array) -> tuple[int, int, int]:
    """The rows, inputs and outputs. Both must be dense and aligned, and the weight no vector."""
    (outputs, inputs), size = weight.shape, x.size
    is_dense = type(x) is type(weight) is empty and is_contiguous(x) and is_contiguous(weight)
    if is_dense and size and min(outputs, inputs) > 1 and (x.data.ptr | weight.data.ptr) % 16 == 0:
        return size // inputs, inputs, outputs
    raise Unneeded


def _lowered(weight: Array, bias: Array | None, dtype: DType) -> tuple[Array, Array | None]:
    """Both in `dtype`. One launch serves both, if they are as layers make them."""
    outputs, inputs = shape = weight.shape
    if bias is None or inputs % 8 or not weight.dtype == bias.dtype == float32 != dtype:
        return dense(weight, dtype), dense(bias, dtype)
    lowered, shift, count = empty(shape, dtype), empty((outputs,), dtype), outputs * inputs
    arguments = weight, listed(bias), lowered, shift, count, outputs
    _kernels(dtype).each("lower_both", count // 8, *arguments)
    return lowered, shift


@cache
def _kernels(dtype: DType) -> Program:
    return program("products/lowering", T=dtype)
