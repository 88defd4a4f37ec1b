"""Rounding, and division with a remainder.

Float remainders are built on `fmod`, which is exact, so the CPU and the GPU agree to the bit.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from minigrad.autograd.function import Context, Function
from minigrad.autograd.variable import Variable
from minigrad.backend.dtypes import FLOATS, widened
from minigrad.backend.errors import ArgumentError, ArgumentTypeError
from minigrad.functional.arguments import check_values, check_variables
from minigrad.functional.casting import cast, clone, widen
from minigrad.functional.elementwise.arithmetic import true_divide, where
from minigrad.functional.elementwise.pointwise import brought_together, pointwise
from minigrad.functional.elementwise.promotion import Operand, check_broadcast, result_type

__all__ = [
    "ceil",
    "div",
    "floor",
    "floor_divide",
    "fmod",
    "frac",
    "remainder",
    "round",
    "sign",
    "trunc",
]

Division = Callable[[Variable, Variable], Variable]


class Step(Function):
    """An array function that is constant between its jumps."""

    @staticmethod
    def forward(ctx: Context, x: Variable, name: str, function: str) -> Variable:
        return pointwise(name, function, x)

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Variable, None, None]:
        return where(dy == 0, dy.detach(), 0), None, None  # zeros, even where dy is not finite


class Constant(Function):
    """y, as a function of the other arguments whose gradients are 0."""

    @staticmethod
    def forward(ctx: Context, y: Variable, a: Variable, b: Variable) -> Variable:
        return clone(y)

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[None, Variable, Variable]:
        zeros = where(dy == 0, dy.detach(), 0)
        return None, zeros, zeros


class Fmod(Function):
    @staticmethod
    def forward(ctx: Context, a: Variable, b: Variable) -> Variable:
        ctx.save_for_backward(a, b)
        return pointwise("fmod", "fmod", a, b)

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Variable, Variable | None]:
        return dy, -dy * _truncated(*ctx.saved_tensors) if ctx.needs_input_grad[1] else None


def floor(input: Variable) -> Variable:
    return _whole("floor", "floor", input)


def ceil(input: Variable) -> Variable:
    return _whole("ceil", "ceil", input)


def trunc(input: Variable) -> Variable:
    return _whole("trunc", "trunc", input)


def round(input: Variable, *, decimals: int = 0) -> Variable:
    """Halves go to the even neighbour."""
    if decimals == 0:
        return _whole("round", "rint", input)
    scale, x = 10.0 ** abs(decimals), widen(input)
    return cast(round(x * scale) / scale if decimals > 0 else round(x / scale) * scale, input.dtype)


def frac(input: Variable) -> Variable:
    return input - trunc(input)


def sign(input: Variable) -> Variable:
    """-1, 0 or 1. NaN stays NaN."""
    return Step.apply(input, "sign", "sign")


def div(input: Operand, other: Operand, *, rounding_mode: str | None = None) -> Variable:
    """The quotient: exact, or rounded down ("floor") or towards zero ("trunc")."""
    if rounding_mode is None:
        return true_divide(input, other)
    if rounding_mode not in ("floor", "trunc"):
        raise ArgumentError(f"div: rounding_mode must be 'floor' or 'trunc', not {rounding_mode!r}")
    return _divide("div", partial(_rounded, rounding_mode == "floor"), input, other)


def floor_divide(input: Operand, other: Operand) -> Variable:
    return _divide("floor_divide", _floored, input, other)


def remainder(input: Operand, other: Operand) -> Variable:
    """What `floor_divide` leaves. It has the sign of `other`."""
    return _divide("remainder", _remainder, input, other)


def fmod(input: Operand, other: Operand) -> Variable:
    """What a quotient rounded towards zero leaves. It has the sign of `input`."""
    return _divide("fmod", _fmod, input, other)


def _whole(name: str, function: str, x: Variable) -> Variable:
    check_variables(name, x)
    return Step.apply(x, name, function) if x.is_floating_point() else clone(x)


@np.errstate(all="ignore")
def _divide(name: str, division: Division, a: Operand, b: Operand) -> Variable:
    """The division of two operands, as Variables of the type to calculate in."""
    a, b = brought_together([x.item() if isinstance(x, np.generic) else x for x in (a, b)])
    variables = [x for x in (a, b) if not isinstance(x, int | float)]
    if not variables:
        raise ArgumentTypeError(f"{name}: at least one argument must be a Variable")
    check_variables(name, *variables)
    check_broadcast(name, *variables)
    dtype = result_type(a, b)
    if dtype not in FLOATS:
        check_values(f"{name}: cannot divide integers by zero", b != 0, ZeroDivisionError)
    wide = widened(dtype)
    dividend, divisor = (
        cast(x, wide) if isinstance(x, Variable) else variables[0].new_full((), x, dtype=wide)
        for x in (a, b)
    )
    return cast(division(dividend, divisor), dtype)


def _rounded(down: bool, a: Variable, b: Variable) -> Variable:
    """As in PyTorch, it stays in the graph with a gradient of 0."""
    if not a.is_floating_point():
        return (_floored if down else _truncated)(a, b)
    return Constant.apply(_floored(a, b) if down else trunc(a.detach() / b.detach()), a, b)


def _opposed(rest: Variable, x: Variable) -> Variable:
    return (rest != 0) & ((rest < 0) != (x < 0))


def _remainder(a: Variable, b: Variable) -> Variable:
    if not a.is_floating_point():
        return pointwise("remainder", "remainder", a, b)
    rest = _fmod(a, b)
    return where(_opposed(rest, b), rest + b, rest)


def _fmod(a: Variable, b: Variable) -> Variable:
    if a.is_floating_point():
        return Fmod.apply(a, b)
    rest = _remainder(a, b)  # CuPy's fmod would pass 64-bit integers through floats
    return where(_opposed(rest, a), rest - b, rest)


def _truncated(a: Variable, b: Variable) -> Variable:
    if not a.is_floating_point():
        return _floored(a - _fmod(a, b), b)
    # Not trunc(a / b): 1 / 0.1 rounds up to 10, though only 9 whole steps fit.
    a, b = a.detach(), b.detach()
    return where(b == 0, a / b, round((a - _fmod(a, b)) / b))


def _floored(a: Variable, b: Variable) -> Variable:
    if not a.is_floating_point():
        return pointwise("floor_divide", "floor_divide", a, b)
    return _truncated(a, b) - cast(_opposed(_fmod(a, b), b), a.dtype)
