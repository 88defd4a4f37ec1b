"""Comparisons, logic and bits. None has a gradient."""

from minigrad.autograd.variable import Variable
from minigrad.backend.dtypes import bool_, uint8
from minigrad.functional.arguments import check_variables
from minigrad.functional.casting import cast, widen
from minigrad.functional.elementwise.pointwise import pointwise
from minigrad.functional.elementwise.promotion import Operand, check_broadcast

__all__ = [
    "allclose",
    "bitwise_and",
    "bitwise_left_shift",
    "bitwise_not",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "eq",
    "equal",
    "ge",
    "gt",
    "isclose",
    "isfinite",
    "isinf",
    "isnan",
    "isneginf",
    "isposinf",
    "le",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "lt",
    "ne",
    "signbit",
]


def eq(input: Variable, other: Operand) -> Variable:
    return pointwise("eq", "equal", input, other)


def ne(input: Variable, other: Operand) -> Variable:
    return pointwise("ne", "not_equal", input, other)


def lt(input: Variable, other: Operand) -> Variable:
    return pointwise("lt", "less", input, other)


def le(input: Variable, other: Operand) -> Variable:
    return pointwise("le", "less_equal", input, other)


def gt(input: Variable, other: Operand) -> Variable:
    return pointwise("gt", "greater", input, other)


def ge(input: Variable, other: Operand) -> Variable:
    return pointwise("ge", "greater_equal", input, other)


def isnan(input: Variable) -> Variable:
    return pointwise("isnan", "isnan", input)


def isfinite(input: Variable) -> Variable:
    return pointwise("isfinite", "isfinite", input)


def isinf(input: Variable) -> Variable:
    return pointwise("isinf", "isinf", input)


def isposinf(input: Variable) -> Variable:
    return isinf(input) & (input > 0)


def isneginf(input: Variable) -> Variable:
    return isinf(input) & (input < 0)


def signbit(input: Variable) -> Variable:
    """Whether each element is negative, as -0.0 is."""
    x = input.detach()
    return (x < 0) | (1 / x < 0)


def isclose(
    input: Variable,
    other: Variable,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = False,
) -> Variable:
    """|input - other| <= atol + rtol |other|. An infinity is close only to itself."""
    check_variables("isclose", input, other)
    check_broadcast("isclose", input, other)
    a, b = (widen(x.detach()) if x.is_floating_point() else x.double() for x in (input, other))
    close = (a == b) | (((a - b).abs() <= atol + rtol * b.abs()) & isfinite(a - b))
    return close | (isnan(a) & isnan(b)) if equal_nan else close


def allclose(
    input: Variable,
    other: Variable,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = False,
) -> bool:
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


def equal(input: Variable, other: Variable) -> bool:
    """Whether the shapes and all the values are the same."""
    check_variables("equal", input, other)
    return input.shape == other.shape and bool(eq(input, other).all())


def logical_and(input: Variable, other: Variable) -> Variable:
    return _logical("logical_and", "logical_and", input, other)


def logical_or(input: Variable, other: Variable) -> Variable:
    return _logical("logical_or", "logical_or", input, other)


def logical_xor(input: Variable, other: Variable) -> Variable:
    return _logical("logical_xor", "not_equal", input, other)


def logical_not(input: Variable) -> Variable:
    return _logical("logical_not", "logical_not", input)


def _logical(name: str, function: str, *operands: Variable) -> Variable:
    check_variables(name, *operands)
    return pointwise(name, function, *[cast(x, bool_) for x in operands])


def bitwise_and(input: Variable, other: Operand) -> Variable:
    if type(other) is int and -256 <= other < 0 and input.dtype == uint8:
        other += 256  # A mask such as ~3 is negative, and has these low bits.
    return pointwise("bitwise_and", "bitwise_and", input, other)


def bitwise_or(input: Variable, other: Operand) -> Variable:
    return pointwise("bitwise_or", "bitwise_or", input, other)


def bitwise_not(input: Variable) -> Variable:
    return pointwise("bitwise_not", "invert", input)


def bitwise_xor(input: Variable, other: Operand) -> Variable:
    return pointwise("bitwise_xor", "bitwise_xor", input, other)


def bitwise_left_shift(input: Operand, other: Operand) -> Variable:
    return pointwise("bitwise_left_shift", "left_shift", input, other)


def bitwise_right_shift(input: Operand, other: Operand) -> Variable:
    return pointwise("bitwise_right_shift", "right_shift", input, other)
