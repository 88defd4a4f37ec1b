"""Running totals and extremes along an axis, and differences. Sums and products use 64 bits."""

from collections.abc import Callable, Sequence

from minigrad.autograd.function import Context, Function
from minigrad.autograd.replaceable import on_arrays
from minigrad.autograd.variable import Variable
from minigrad.backend.devices import Array
from minigrad.backend.dtypes import DType, bool_
from minigrad.backend.errors import ArgumentError
from minigrad.functional.arguments import axis_of, check_floats, refuse
from minigrad.functional.casting import cast, contiguous_copy, widen
from minigrad.functional.creation import arange, is_tensor
from minigrad.functional.elementwise.arithmetic import maximum, minimum, mul, where
from minigrad.functional.elementwise.compound import logaddexp
from minigrad.functional.elementwise.promotion import Operand, result_type
from minigrad.functional.reductions.statistics import accumulating
from minigrad.functional.reductions.sums_extremes import Ranked, picked
from minigrad.functional.shape.cat_split import cat
from minigrad.functional.shape.rearranging import flip

__all__ = ["cummax", "cummin", "cumprod", "cumsum", "diff", "gradient", "logcumsumexp", "trapezoid"]

Combination = Callable[[Variable, Variable], Variable]


class Cumsum(Function):
    @staticmethod
    def forward(ctx: Context, x: Variable, axis: int) -> Variable:
        ctx.axis = axis
        return _cumsum(x, axis)

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Variable, None]:
        return flip(Cumsum.apply(flip(dy, ctx.axis), ctx.axis), ctx.axis), None


@on_arrays
def _cumsum(x: Array, axis: int) -> Array:
    return x.cumsum(axis)  # Given an axis, CuPy adds in a fixed order. Without one it does not.


def cumsum(input: Variable, dim: int, *, dtype: DType | None = None) -> Variable:
    axis = axis_of("cumsum", dim, input.ndim)
    if input.numel() >= 2**31:  # CuPy's would be wrong without a word
        raise ArgumentError(f"cumsum: shape {input.shape} has 2**31 elements or more")
    x, dtype = accumulating(input, dtype)
    return cast(Cumsum.apply(x, axis) if x.numel() > 1 else contiguous_copy(x), dtype)


def cumprod(input: Variable, dim: int, *, dtype: DType | None = None) -> Variable:
    """Built from products alone, so that its derivatives are right at zeros too."""
    axis = axis_of("cumprod", dim, input.ndim)
    x, dtype = accumulating(input, dtype)
    return cast(_scanned(mul, x, axis), dtype)


def logcumsumexp(input: Variable, dim: int) -> Variable:
    """log(cumsum(exp(x))), without overflow."""
    check_floats("logcumsumexp", input)
    axis = axis_of("logcumsumexp", dim, input.ndim)
    return cast(_scanned(logaddexp, widen(input), axis), input.dtype)


def cummax(input: Variable, dim: int) -> Ranked:
    """The largest value so far, and its last place. From a NaN on, it is NaN."""
    return _records("cummax", maximum, input, dim)


def cummin(input: Variable, dim: int) -> Ranked:
    return _records("cummin", minimum, input, dim)


def _records(name: str, better: Combination, x: Variable, dim: int) -> Ranked:
    axis, values = axis_of(name, dim, x.ndim), x.detach()
    is_record = (values == _scanned(better, values, axis)) | (values != values)
    places = arange((x.shape or (1,))[axis], device=x.device)
    places = places.reshape([n if a == axis else 1 for a, n in enumerate(x.shape)])
    return picked(x, _scanned(maximum, where(is_record, places, 0), axis), dim, keepdim=True)


def _scanned(combine: Combination, x: Variable, axis: int) -> Variable:
    """Each element combined with all those before it, in log2(length) steps."""
    x = contiguous_copy(x).transpose(0, axis)
    reach = 1  # each element combines this many, up to itself
    while x.ndim and reach < len(x):
        x = cat([x[:reach], combine(x[reach:], x[:-reach])])
        reach *= 2
    return x.transpose(0, axis)


def diff(
    input: Variable,
    n: int = 1,
    dim: int = -1,
    prepend: Variable | None = None,
    append: Variable | None = None,
) -> Variable:
    """y[i] = x[i + 1] - x[i] along `dim`, taken n times."""
    if input.ndim == 0 or n < 0:
        raise ArgumentError(f"diff: cannot take {n} differences of shape {input.shape}")
    axis = axis_of("diff", dim, input.ndim)
    pieces = (prepend, input, append) if n else (input,)
    x = cat([x for x in pieces if x is not None], axis).transpose(0, axis)
    for _ in range(n):
        x = x[1:] != x[:-1] if x.dtype == bool_ else x[1:] - x[:-1]
    return x.transpose(0, axis)


def gradient(
    input: Variable,
    *,
    spacing: float | Sequence[float] = 1,
    dim: int | Sequence[int] | None = None,
    edge_order: int = 1,
) -> tuple[Variable, ...]:
    """Slopes along each axis, between each value's neighbours. At an end, to its one neighbour."""
    dims = range(input.ndim) if dim is None else dim if isinstance(dim, Sequence) else [dim]
    steps = spacing if isinstance(spacing, Sequence) else [spacing] * len(dims)
    refuse("gradient", edge_order=edge_order != 1, spacing=any(map(is_tensor, steps)))
    if len(steps) != len(dims) or any(input.size(axis) < 2 for axis in dims):
        raise ArgumentError("gradient: each axis needs one spacing, and at least 2 values")

    def slopes(axis: int, step: float) -> Variable:
        x = widen(input).transpose(0, axis)
        y = cat([x[1:2] - x[:1], (x[2:] - x[:-2]) / 2, x[-1:] - x[-2:-1]]) / step
        return cast(y.transpose(0, axis), result_type(input, 1.0))

    return tuple(map(slopes, dims, steps))


def trapezoid(y: Variable, x: Variable | None = None, *, dx: float = 1, dim: int = -1) -> Variable:
    """The area under straight lines between the values, which lie at `x` or else `dx` apart."""
    axis = axis_of("trapezoid", dim, y.ndim)
    heights = widen(y).movedim(axis, -1)
    widths: Operand = dx
    if x is not None:
        widths = diff(widen(x if x.ndim == 1 else x.movedim(axis - y.ndim, -1)))
    area = ((heights[..., 1:] + heights[..., :-1]) / 2 * widths).sum(-1)
    return cast(area, result_type(y, 1.0 if x is None else x, 1.0))
