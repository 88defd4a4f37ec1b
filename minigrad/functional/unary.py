"""Elementwise functions of one Variable, each with its derivative beside it."""

from collections.abc import Callable
from typing import Any

from minigrad.autograd.function import Context, Function
from minigrad.autograd.variable import Variable
from minigrad.functional.arguments import refuse
from minigrad.functional.arithmetic import maximum, where
from minigrad.functional.casting import cast, widen
from minigrad.functional.pointwise import pointwise


class Neg(Function):
    @staticmethod
    def forward(ctx: Context, x: Variable) -> Variable:
        return pointwise("neg", "negative", x)

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> Variable:
        return -dy


class Abs(Function):
    @staticmethod
    def forward(ctx: Context, x: Variable) -> Variable:
        ctx.save_for_backward(x)
        return pointwise("abs", "absolute", x)

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> Variable:
        (x,) = ctx.saved_tensors
        return dy * pointwise("abs", "sign", x)


class Relu(Function):
    @staticmethod
    def forward(ctx: Context, x: Variable) -> Variable:
        y = maximum(x, 0)
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> Variable:
        (y,) = ctx.saved_tensors
        return where(y <= 0, 0, dy)


class Sigmoid(Function):
    """y = 1 / (1 + exp(-x)), which is 0 and not NaN where the exponential overflows."""

    @staticmethod
    def forward(ctx: Context, x: Variable) -> Variable:
        y = 1 / (1 + exp(-widen(x)))
        y = cast(y, x.dtype) if x.is_floating_point() else y
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> Variable:
        (y,) = ctx.saved_tensors
        return dy * y * (1 - y)


def _smooth(name: str, slope: Callable[[Any], Any], of: str) -> Callable[..., Variable]:
    """The array function `name` as a Function. Its slope is written in terms `of` "x" or "y"."""

    def forward(ctx: Context, x: Variable) -> Variable:
        y = pointwise(name, name, x, floats=True)
        ctx.save_for_backward(x if of == "x" else y)
        return y

    def backward(ctx: Context, dy: Variable) -> Variable:
        return dy * slope(*ctx.saved_tensors)

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function: type[Function] = type(name.capitalize(), (Function,), methods)

    def operation(input: Variable) -> Variable:
        return function.apply(input)

    operation.__name__ = operation.__qualname__ = name
    return operation


exp = _smooth("exp", lambda y: y, of="y")
log = _smooth("log", lambda x: 1 / x, of="x")
sqrt = _smooth("sqrt", lambda y: 0.5 / y, of="y")
sin = _smooth("sin", lambda x: x.cos(), of="x")
cos = _smooth("cos", lambda x: -x.sin(), of="x")
tanh = _smooth("tanh", lambda y: 1 - y * y, of="y")


def neg(input: Variable) -> Variable:
    return Neg.apply(input)


def abs(input: Variable) -> Variable:
    return Abs.apply(input)


def square(input: Variable) -> Variable:
    return input * input


def rsqrt(input: Variable) -> Variable:
    return 1 / sqrt(input)


def relu(input: Variable, inplace: bool = False) -> Variable:
    refuse("relu", inplace=inplace)
    return Relu.apply(input)


def sigmoid(input: Variable) -> Variable:
    return Sigmoid.apply(input)
