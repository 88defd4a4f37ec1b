"""Short elementwise formulas of several operands, each one kernel on the GPU."""

import math

import ml_dtypes

from minigrad.autograd.function import Context, Function
from minigrad.autograd.variable import Variable
from minigrad.backend.errors import ArgumentTypeError
from minigrad.functional.arguments import check_floats, check_variables
from minigrad.functional.casting import cast, clone, widen
from minigrad.functional.elementwise.activations import log1p_exp
from minigrad.functional.elementwise.arithmetic import where
from minigrad.functional.elementwise.comparisons import signbit
from minigrad.functional.elementwise.fuse import fuse
from minigrad.functional.elementwise.pointwise import brought_together, pointwise
from minigrad.functional.elementwise.promotion import Operand, check_broadcast, result_type

__all__ = [
    "addcdiv",
    "addcmul",
    "atan2",
    "copysign",
    "deg2rad",
    "fmax",
    "fmin",
    "heaviside",
    "hypot",
    "lerp",
    "logaddexp",
    "logit",
    "nan_to_num",
    "rad2deg",
    "sinc",
    "xlogy",
]


@fuse
def _addcmul(x: Variable, a: Variable, b: Variable, value: float) -> Variable:
    return x + value * a * b


def addcmul(input: Variable, tensor1: Variable, tensor2: Variable, *, value: float = 1) -> Variable:
    """input + value * tensor1 * tensor2."""
    _check("addcmul", input, tensor1, tensor2)
    return _addcmul(input, tensor1, tensor2, value)


@fuse
def _addcdiv(x: Variable, a: Variable, b: Variable, value: float) -> Variable:
    return x + value * a / b


def addcdiv(input: Variable, tensor1: Variable, tensor2: Variable, *, value: float = 1) -> Variable:
    """input + value * tensor1 / tensor2."""
    _check("addcdiv", input, tensor1, tensor2)
    return _addcdiv(input, tensor1, tensor2, value)


@fuse
def _lerp(a: Variable, b: Variable, weight: Variable) -> Variable:
    # Starting from the nearer end gives that end exactly at a weight of 0 or 1.
    return where(weight < 0.5, a + weight * (b - a), b - (1 - weight) * (b - a))


@fuse
def _lerp_from(near: Variable, far: Variable, weight: float) -> Variable:
    return near + weight * (far - near)


def lerp(input: Variable, end: Variable, weight: Operand) -> Variable:
    """input + weight * (end - input)."""
    check_floats("lerp", input, end)
    if isinstance(weight, Variable):
        input, end, weight = _variables("lerp", input, end, weight)
        return _lerp(input, end, weight)
    _check("lerp", input, end)
    return _lerp_from(input, end, weight) if weight < 0.5 else _lerp_from(end, input, 1 - weight)


@fuse
def _logaddexp(a: Variable, b: Variable) -> Variable:
    high, low = where(a > b, a, b), where(a > b, b, a)
    return high + log1p_exp(where(high.isinf() & (high == low), 0, low - high))


def logaddexp(input: Variable, other: Variable) -> Variable:
    """log(exp(input) + exp(other)), without overflow."""
    check_floats("logaddexp", input, other)
    _check("logaddexp", input, other)
    return _logaddexp(input, other)


@fuse
def _xlogy(x: Variable, y: Variable) -> Variable:
    return x * where((x == 0) & ((y <= 0) | y.isinf()), 1, y).log()


def xlogy(input: Operand, other: Operand) -> Variable:
    """input * log(other), and 0 where `input` is 0."""
    return _xlogy(*_variables("xlogy", input, other))


@fuse
def _logit(p: Variable) -> Variable:
    return p.log() - (-p).log1p()


def logit(input: Variable, eps: float | None = None) -> Variable:
    """log(p / (1 - p)), the inverse of `sigmoid`, with p kept `eps` away from 0 and 1."""
    check_floats("logit", input)
    return _logit(input) if eps is None else _logit_within(input, float(eps))


@fuse
def _logit_within(p: Variable, eps: float) -> Variable:
    return _logit(p.clamp(eps, 1 - eps))


@fuse
def _replaced(x: Variable, nan: float, high: float, low: float) -> Variable:
    return where(x.isnan(), nan, where(x == math.inf, high, where(x == -math.inf, low, x)))


def nan_to_num(
    input: Variable, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Variable:
    """Replace NaN and the infinities: by default, with 0 and the type's largest numbers."""
    if not input.is_floating_point():
        return clone(input)
    largest = float(ml_dtypes.finfo(input.dtype).max)  # type: ignore[no-untyped-call]
    high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
    return _replaced(input, float(nan), float(high), float(low))


class Atan2(Function):
    @staticmethod
    def forward(ctx: Context, y: Variable, x: Variable) -> Variable:
        ctx.save_for_backward(y, x)
        return pointwise("atan2", "arctan2", y, x, floats=True)

    @staticmethod
    def backward(ctx: Context, dangle: Variable) -> tuple[Variable, Variable]:
        y, x = ctx.saved_tensors
        return _turning(dangle, x, y), _turning(dangle, -y, x)


@fuse
def _turning(dangle: Variable, a: Variable, b: Variable) -> Variable:
    squared = a * a + b * b
    return dangle * a / where(squared == 0, 1, squared)


def atan2(input: Variable, other: Variable) -> Variable:
    """The angle of the point with y = input and x = other, from -pi to pi."""
    _check("atan2", input, other)
    return Atan2.apply(input, other)


def hypot(input: Variable, other: Variable) -> Variable:
    """sqrt(input^2 + other^2), without overflow."""
    check_floats("hypot", input, other)
    _check("hypot", input, other)
    a, b = widen(input), widen(other)
    scale = a.detach().abs().maximum(b.detach().abs())
    scale = where(scale.isfinite() & (scale > 0), scale, 1)
    return cast(scale * ((a / scale) ** 2 + (b / scale) ** 2).sqrt(), result_type(input, other))


def copysign(input: Variable, other: Operand) -> Variable:
    """The size of `input` with the sign of `other`."""
    a, b = _variables("copysign", input, other)
    return cast(where(signbit(a) == signbit(b), a, -1.0 * a), result_type(a, b, 1.0))


def fmax(input: Variable, other: Variable) -> Variable:
    """`maximum`, where a NaN loses to any number. `input` wins a tie."""
    _check("fmax", input, other)
    return where((input >= other) | other.isnan(), input, other)


def fmin(input: Variable, other: Variable) -> Variable:
    _check("fmin", input, other)
    return where((input <= other) | other.isnan(), input, other)


def heaviside(input: Variable, values: Variable) -> Variable:
    """0 below 0, 1 above it, and `values` at 0."""
    _check("heaviside", input, values)
    return where(input == 0, values, cast(input > 0, input.dtype))


@fuse
def _sinc(x: Variable) -> Variable:
    angle, zero = math.pi * x, x == 0
    return where(zero, 1 - angle * angle / 6, angle.sin() / where(zero, 1, angle))


def sinc(input: Variable) -> Variable:
    """sin(pi x) / (pi x), and 1 at 0."""
    return _sinc(cast(input, result_type(input, 1.0)))


def deg2rad(input: Variable) -> Variable:
    return input * (math.pi / 180)


def rad2deg(input: Variable) -> Variable:
    return input * (180 / math.pi)


def _variables(name: str, *operands: Operand) -> list[Variable]:
    """The operands, with a 0-d Variable for a number."""
    operands = tuple(brought_together(operands))
    given = [x for x in operands if not isinstance(x, int | float)]
    if not given:
        raise ArgumentTypeError(f"{name}: at least one argument must be a Variable")
    _check(name, *given)
    dtype = result_type(*operands)
    return [
        x if isinstance(x, Variable) else given[0].new_full((), x, dtype=dtype) for x in operands
    ]


def _check(name: str, *operands: Variable) -> None:
    check_variables(name, *operands)
    check_broadcast(name, *operands)
