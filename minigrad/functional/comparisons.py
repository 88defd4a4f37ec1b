"""Operations that give booleans, and so have no gradient."""

from minigrad.autograd.variable import Variable
from minigrad.functional.pointwise import Operand, pointwise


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


def bitwise_and(input: Variable, other: Operand) -> Variable:
    return pointwise("bitwise_and", "bitwise_and", input, other)


def bitwise_or(input: Variable, other: Operand) -> Variable:
    return pointwise("bitwise_or", "bitwise_or", input, other)


def bitwise_not(input: Variable) -> Variable:
    return pointwise("bitwise_not", "invert", input)
