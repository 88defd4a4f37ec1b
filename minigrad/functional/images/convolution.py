"""Convolution and its transpose. Each is the other's gradient, so every derivative exists."""

from collections.abc import Callable
from functools import lru_cache

from minigrad.autograd.function import Context, Function
from minigrad.autograd.modes import mode
from minigrad.autograd.variable import Variable
from minigrad.backend.dtypes import DType
from minigrad.backend.errors import ArgumentError, ArgumentTypeError
from minigrad.functional.arguments import Shape, check_floats, check_shape
from minigrad.functional.casting import Convert, autocast_dtype, cast, dense
from minigrad.functional.images.im2col import (
    Geometry,
    convolve,
    convolve_transposed,
    weight_gradient,
)
from minigrad.functional.images.layout import (
    Sizes,
    arranged_like,
    as_batch,
    channels_last,
    named,
    per_axis,
)
from minigrad.functional.products.matmul import bias_backward
from minigrad.functional.shape.views import as_rows

Optional = Variable | None


class Convolution(Function):
    """The weight is lowered to x's dtype in here, so that its gradient keeps the weight's own."""

    @staticmethod
    def forward(
        ctx: Context,
        x: Variable,
        weight: Variable,
        bias: Optional,
        geometry: Geometry,
        transposed: bool,
    ) -> Variable:
        lowered = _dense_in(weight, x.dtype)
        ctx.save_for_backward(x, weight, lowered)
        ctx.geometry, ctx.transposed = geometry, transposed
        y = (convolve_transposed if transposed else convolve)(x, lowered, geometry)
        return y if bias is None else y + cast(bias, y.dtype)

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Optional, ...]:
        x, weight, lowered = ctx.saved_tensors
        needs_x, needs_weight, needs_bias, *_ = ctx.needs_input_grad
        if mode.grad_enabled:  # the saved copy is outside the graph
            lowered = weight
        dy = dense(dy)
        dx = dweight = None
        if needs_weight:
            pair = (dy, x) if ctx.transposed else (x, dy)
            dweight = WeightGradient.apply(*pair, ctx.geometry, weight.dtype)
        if needs_x:
            dx = Convolution.apply(dy, lowered, None, ctx.geometry, not ctx.transposed)
        return dx, dweight, bias_backward(as_rows(dy)) if needs_bias else None, None, None


class WeightGradient(Function):
    @staticmethod
    def forward(
        ctx: Context, x: Variable, dy: Variable, geometry: Geometry, dtype: DType
    ) -> Variable:
        ctx.save_for_backward(x, dy)
        ctx.geometry = geometry
        return weight_gradient(x, dy, geometry, dtype)

    @staticmethod
    def backward(ctx: Context, ddweight: Variable) -> tuple[Optional, ...]:
        x, dy = ctx.saved_tensors
        needs_x, needs_dy, *_ = ctx.needs_input_grad
        dx = Convolution.apply(dy, ddweight, None, ctx.geometry, True) if needs_x else None
        ddy = Convolution.apply(x, ddweight, None, ctx.geometry, False) if needs_dy else None
        return dx, ddy, None, None


def _dense_in(x: Variable, dtype: DType) -> Variable:
    return dense(x) if x.dtype == dtype else Convert.apply(x, dtype, False)


def _conv(name: str, rank: int) -> Callable[..., Variable]:
    @named(name)
    def conv(
        input: Variable,
        weight: Variable,
        bias: Optional = None,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
    ) -> Variable:
        """Slide a weight (K, C / groups, *kernel) over the input: (N, C, *size) -> (N, K, *count).

        count = (size + 2 padding - dilation (kernel - 1) - 1) // stride + 1. The padding may also
        be "valid", for none, or "same", for count = size.
        """
        x = as_batch(name, input, rank)
        _check_parameters(name, x, weight, bias, groups, transposed=False)
        size = x.shape[1:-1]
        stride = per_axis(name, "stride", stride, rank)
        dilation = per_axis(name, "dilation", dilation, rank)
        if not isinstance(padding, str):
            padding = per_axis(name, "padding", padding, rank, least=0)
        geometry = _geometry(name, size, weight.shape[2:], stride, padding, dilation, groups)
        y = Convolution.apply(
            _dense_in(x, autocast_dtype(x)), channels_last(weight), bias, geometry, False
        )
        if padding == "same" and geometry.counts != size:  # an odd margin belongs at the end only
            y = y[:, *[slice(-n, None) for n in size]]
        return arranged_like(input, y)

    return conv


@lru_cache(maxsize=1024)
def _geometry(
    name: str,
    size: Shape,
    kernel: Shape,
    stride: Shape,
    padding: Shape | str,
    dilation: Shape,
    groups: int,
) -> Geometry:
    reach = reach_of(kernel, dilation)
    margins = margins_of(name, padding, reach, stride)
    axes = zip(size, margins, reach, stride, strict=True)
    count = tuple((n + 2 * p - r - 1) // s + 1 for n, p, r, s in axes)
    if min(count) < 1:
        raise ArgumentError(
            f"{name}: a kernel of size {kernel} with dilation {dilation} does not fit an "
            f"input of size {size} with padding {margins}"
        )
    return Geometry(size, count, kernel, stride, margins, dilation, groups)


def _conv_transpose(name: str, rank: int) -> Callable[..., Variable]:
    @named(name)
    def conv_transpose(
        input: Variable,
        weight: Variable,
        bias: Optional = None,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        dilation: Sizes = 1,
    ) -> Variable:
        """A convolution's transpose: (N, K, *count) -> (N, C, *size).

        The weight is (K, C / groups, *kernel), and
        size = (count - 1) stride - 2 padding + dilation (kernel - 1) + output_padding + 1.
        """
        x = as_batch(name, input, rank)
        _check_parameters(name, x, weight, bias, groups, transposed=True)
        count, kernel = x.shape[1:-1], weight.shape[2:]
        stride = per_axis(name, "stride", stride, rank)
        dilation = per_axis(name, "dilation", dilation, rank)
        padding = per_axis(name, "padding", padding, rank, least=0)
        extra = per_axis(name, "output_padding", output_padding, rank, least=0)
        if any(e >= max(s, d) for e, s, d in zip(extra, stride, dilation, strict=True)):
            raise ArgumentError(
                f"{name}: output_padding {extra} must be less than the stride or the dilation"
            )
        least = transposed_size(count, kernel, stride, padding, dilation)
        size = tuple(n + e for n, e in zip(least, extra, strict=True))
        if min(size) < 1:
            raise ArgumentError(f"{name}: padding {padding} leaves an output of size {size}")
        geometry = Geometry(size, count, kernel, stride, padding, dilation, groups)
        y = Convolution.apply(
            _dense_in(x, autocast_dtype(x)), channels_last(weight), bias, geometry, True
        )
        return arranged_like(input, y)

    return conv_transpose


conv1d = _conv("conv1d", 1)
conv2d = _conv("conv2d", 2)
conv3d = _conv("conv3d", 3)
conv_transpose1d = _conv_transpose("conv_transpose1d", 1)
conv_transpose2d = _conv_transpose("conv_transpose2d", 2)
conv_transpose3d = _conv_transpose("conv_transpose3d", 3)


def transposed_size(
    count: Shape, kernel: Shape, stride: Shape, padding: Shape, dilation: Shape
) -> Shape:
    """The size of a transposed convolution's output, before any output padding."""
    axes = zip(count, stride, padding, reach_of(kernel, dilation), strict=True)
    return tuple((n - 1) * s - 2 * p + r + 1 for n, s, p, r in axes)


def reach_of(kernel: Shape, dilation: Shape) -> Shape:
    """How far a window's last tap is from its first."""
    return tuple(d * (k - 1) for k, d in zip(kernel, dilation, strict=True))


def margins_of(name: str, padding: Sizes | str, reach: Shape, stride: Shape) -> Shape:
    """The zeros at each end of each axis. For "same" it is the larger of the two ends'."""
    if not isinstance(padding, str):
        return per_axis(name, "padding", padding, len(reach), least=0)
    if padding == "valid":
        return (0,) * len(reach)
    if padding != "same":
        raise ArgumentError(f"{name}: padding must be integers, 'same' or 'valid', not {padding!r}")
    if max(stride) > 1:
        raise ArgumentError(f"{name}: padding='same' needs a stride of 1, not {stride}")
    return tuple((r + 1) // 2 for r in reach)


def _check_parameters(
    name: str, x: Variable, weight: Variable, bias: Optional, groups: int, transposed: bool
) -> None:
    check_floats(name, x, weight, bias)
    if weight.ndim != x.ndim or 0 in weight.shape:
        raise ArgumentError(
            f"{name}: weight must have {x.ndim} axes, none empty, but has shape {weight.shape}"
        )
    if groups < 1 or len(weight) % groups:
        raise ArgumentError(f"{name}: cannot split a weight {weight.shape} into {groups} groups")
    inputs, outputs = weight.shape[1] * groups, len(weight)
    if transposed:
        inputs, outputs = outputs, inputs
    if x.shape[-1] != inputs:
        raise ArgumentError(
            f"{name}: the input has {x.shape[-1]} channels, but a weight {weight.shape} in "
            f"{groups} group(s) takes {inputs}. Check in_channels, or the layer that produced "
            "the input."
        )
    check_shape(name, "bias", bias, (outputs,))
    for parameter in (weight, bias):
        if parameter is not None and autocast_dtype(parameter) != autocast_dtype(x):
            raise ArgumentTypeError(
                f"{name}: the input is {x.dtype}, but a parameter is {parameter.dtype}. "
                "Convert one with to(), or use mg.autocast."
            )
