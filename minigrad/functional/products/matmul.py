"""Matrix products. Under autocast they multiply 16-bit operands and sum in float32."""

import numpy as np

from minigrad.autograd.function import Context, Function
from minigrad.autograd.modes import mode
from minigrad.autograd.replaceable import replaceable, shortcut
from minigrad.autograd.variable import Variable, wrap
from minigrad.backend.dtypes import HALVES, DType
from minigrad.backend.errors import ArgumentError, ArgumentTypeError
from minigrad.backend.kernels import BAND, is_summed_by_bands
from minigrad.backend.layouts import runs
from minigrad.functional.arguments import check_floats, check_shape, check_variables
from minigrad.functional.casting import autocast_dtype, cast, dense, lower, widen
from minigrad.functional.elementwise.arithmetic import maximum
from minigrad.functional.elementwise.unary import relu_backward
from minigrad.functional.reductions.sums_extremes import reduced
from minigrad.functional.shape.cat_split import cat
from minigrad.functional.shape.views import as_rows, in_rows, reshaped


@replaceable
def product_forward(
    a: Variable, b: Variable, dtype: DType, addend: Variable | None, relu: bool
) -> Variable:
    """a @ b + addend in `dtype`, for (..., M, K) and (..., K, N) with the same leading sizes."""
    y = widen(a).array @ widen(b).array
    if addend is not None:
        y += widen(addend).array
    return cast(maximum(wrap(y), 0) if relu else wrap(y), dtype)


class Product(Function):
    @staticmethod
    def forward(ctx: Context, a: Variable, b: Variable, dtype: DType) -> Variable:
        needs_a, needs_b, _ = ctx.needs_input_grad
        ctx.save_for_backward(a if needs_b else None, b if needs_a else None)
        ctx.dtype = a.dtype
        return product_forward(a, b, dtype, None, False)

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Variable | None, Variable | None, None]:
        a, b = ctx.saved_tensors
        dy = _in_one_batch(cast(dy, ctx.dtype))
        da = None if b is None else product(dy, b.mT, ctx.dtype)
        db = None if a is None else product(a.mT, dy, ctx.dtype)
        return da, db, None


def product(a: Variable, b: Variable, dtype: DType) -> Variable:
    """For a backward pass, which needs a Function only if its own graph is being recorded."""
    if mode.grad_enabled:
        return Product.apply(a, b, dtype)
    return product_forward(a, b, dtype, None, False)


class Linear(Function):
    """y = x W^T + bias along the last axis of x, and then ReLU if asked.

    The weight is lowered to x's dtype in here, so that its gradient is never rounded to 16 bits.
    """

    @staticmethod
    def forward(
        ctx: Context, x: Variable, weight: Variable, bias: Variable | None, relu: bool
    ) -> Variable:
        y, lowered = linear_forward(x, weight, bias, relu)
        if weight.dtype == x.dtype:
            lowered = weight  # itself, so that backward sees an assignment to its `data`
        ctx.save_for_backward(x, weight, lowered, y if relu else None)
        return y

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Variable | None, ...]:
        x, weight, lowered, y = ctx.saved_tensors
        if mode.grad_enabled:  # the saved copy is outside the graph
            lowered = cast(weight, x.dtype)
        if y is not None:
            dy = relu_backward(as_rows(dy), as_rows(y))
        return *linear_backward(dy, x, lowered, ctx.needs_input_grad, weight.dtype), None


@shortcut
def linear_forward(
    x: Variable, weight: Variable, bias: Variable | None, relu: bool
) -> tuple[Variable, Variable]:
    """The result, and the weight in x's dtype."""
    lowered, bias = lowered_parameters(weight, bias, x.dtype)
    y = product_forward(as_rows(x), lowered.mT, x.dtype, bias, relu)
    return reshaped(y, (*x.raw_array.shape[:-1], len(weight))), lowered


@shortcut
def linear_backward(
    dy: Variable, x: Variable, lowered: Variable, needs: tuple[bool, ...], weight_dtype: DType
) -> tuple[Variable | None, ...]:
    """The gradients of x, the weight and the bias, as far as `needs` asks for them."""
    dy, (outputs, inputs) = as_rows(dy), lowered.raw_array.shape
    banded = dy.is_cuda and is_summed_by_bands(len(dy), inputs, outputs, dy.dtype)
    dbias = bias_backward(band_sums(dy) if banded else dy) if needs[2] else None
    dweight = product(dy.mT, as_rows(x), weight_dtype) if needs[1] else None
    dx = reshaped(product(dy, lowered, x.dtype), x.raw_array.shape) if needs[0] else None
    return dx, dweight, dbias


def lowered_parameters(
    weight: Variable, bias: Variable | None, dtype: DType
) -> tuple[Variable, Variable | None]:
    return cast(weight, dtype), None if bias is None else cast(bias, dtype)


def bias_backward(dy: Variable) -> Variable:
    """The sums of the columns, which are not rounded to 16 bits."""
    if mode.grad_enabled:
        return widen(dy).sum(0)
    return reshaped(reduced("sum", dy, (0,)), dy.raw_array.shape[1:])


def band_sums(dy: Variable) -> Variable:
    """The sums of the columns of each BAND of rows. A graph or other strides leave dy as it is."""
    if mode.grad_enabled or not dy.is_contiguous():
        return dy
    bands, columns = len(dy) // BAND, dy.shape[1]
    return reshaped(reduced("sum", reshaped(dy, (bands, BAND, columns)), (1,)), (bands, columns))


def matmul(input: Variable, other: Variable) -> Variable:
    """The product over the last two axes. Leading axes broadcast, and a vector loses its axis."""
    if getattr(input, "is_sparse", False):
        return input @ other
    check_variables("matmul", input, other)
    a, b = lower(input), lower(other)
    if a.dtype != b.dtype:
        raise ArgumentTypeError(
            f"matmul: cannot multiply {a.dtype} by {b.dtype}. Convert one with to()."
        )
    mismatch = f"matmul: cannot multiply shape {a.shape} by shape {b.shape}"
    if a.ndim == 0 or b.ndim == 0 or a.shape[-1] != b.shape[max(b.ndim - 2, 0)]:
        raise ArgumentError(mismatch)
    if b.ndim == 1:
        return matmul(a, b.unsqueeze(1)).squeeze(-1)
    if b.ndim == 2:
        return Product.apply(as_rows(a), b, a.dtype).reshape(*a.shape[:-1], b.shape[1])
    if a.ndim == 1:
        return matmul(a.unsqueeze(0), b).squeeze(-2)
    try:
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    except ValueError:
        raise ArgumentError(mismatch) from None
    return batched_product(a.expand(*batch, -1, -1), b.expand(*batch, -1, -1), a.dtype)


def batched_product(a: Variable, b: Variable, dtype: DType) -> Variable:
    return Product.apply(_in_one_batch(a), _in_one_batch(b), dtype)


def _in_one_batch(x: Variable) -> Variable:
    """cuBLASLt has one stride for a batch. A copy made here fuses, and serves backward too."""
    shape, strides = x.shape, x.raw_array.strides
    if not x.is_cuda or len(runs(shape[:-2], strides[:-2])) < 2:
        return x
    return dense(x.mT).mT if strides[-2] < strides[-1] else dense(x)


def linear(input: Variable, weight: Variable, bias: Variable | None = None) -> Variable:
    """input W^T + bias: (..., in) -> (..., out), for a weight (out, in)."""
    return _linear("linear", input, weight, bias, relu=False)


def linear_relu(input: Variable, weight: Variable, bias: Variable | None = None) -> Variable:
    """relu(linear(input, weight, bias)), with no pass over memory for the ReLU."""
    return _linear("linear_relu", input, weight, bias, relu=True)


def _linear(
    name: str, x: Variable, weight: Variable, bias: Variable | None, relu: bool
) -> Variable:
    rows = in_rows(cast(x, check_linear(name, x, weight, bias)))
    if needs_padding(rows, weight):
        y, outputs = Linear.apply(*padded_operands(as_rows(rows), weight, bias), relu), len(weight)
        y = dense(y.split([outputs, y.shape[1] - outputs], 1)[0]) if outputs % 8 else y
    else:
        y = Linear.apply(rows, weight, bias, relu)
    return y if y.ndim == x.ndim else reshaped(y, (*x.raw_array.shape[:-1], len(weight)))


def needs_padding(x: Variable, weight: Variable) -> bool:
    """Tensor cores are several times slower on rows that are no multiple of 8 long."""
    outputs, inputs = weight.raw_array.shape
    uneven = bool(outputs % 8 or inputs % 8) and min(outputs, inputs) >= 32
    return uneven and x.is_cuda and x.dtype in HALVES and x.numel() * outputs >= 2**26


def padded_operands(
    x: Variable, weight: Variable, bias: Variable | None
) -> tuple[Variable, Variable, Variable | None]:
    return _padded(x, 1), _padded(_padded(weight, 1), 0), None if bias is None else _padded(bias, 0)


def _padded(x: Variable, axis: int) -> Variable:
    """With zeros after the end of the axis, up to a multiple of 8."""
    shape = list(x.shape)
    shape[axis] = -shape[axis] % 8
    return cat([x, x.new_zeros(shape)], axis) if shape[axis] else x


def check_linear(
    name: str, x: Variable, weight: Variable, bias: Variable | None, features: int | None = None
) -> DType:
    """Returns the dtype of the product. With `features`, the input is x brought to that width."""
    check_floats(name, x, weight, bias)
    shape, sizes = x.raw_array.shape, weight.raw_array.shape
    shape = shape if features is None else (*shape[:-1], features)
    if len(sizes) != 2:
        raise ArgumentError(f"{name}: weight must be a matrix, but has shape {sizes}")
    if not shape or shape[-1] != sizes[1]:
        raise ArgumentError(
            f"{name}: the input has shape {shape}, but the weight takes {sizes[1]} "
            "features. Check in_features, or the layer that produced the input."
        )
    check_shape(name, "bias", bias, sizes[:1])
    dtype = autocast_dtype(x)
    for parameter in (weight,) if bias is None or bias.dtype == weight.dtype else (weight, bias):
        if autocast_dtype(parameter) != dtype:
            raise ArgumentTypeError(
                f"{name}: the input is {x.dtype}, but a parameter is {parameter.dtype}. "
                "Convert one with to(), or use mg.autocast."
            )
    return dtype
