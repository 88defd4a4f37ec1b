"""Elementwise functions of one Variable, each with its derivative beside it."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from minigrad.autograd.function import Context, Function
from minigrad.autograd.modes import mode
from minigrad.autograd.variable import Variable, wrap
from minigrad.backend.dtypes import DType, bool_, widened
from minigrad.backend.errors import ArgumentTypeError
from minigrad.backend.symbols import Expression, Symbol
from minigrad.functional.casting import cast, widen
from minigrad.functional.elementwise.arithmetic import where
from minigrad.functional.elementwise.pointwise import evaluate, plain_arrays, pointwise
from minigrad.functional.inplace import edit_unsaved

__all__ = [
    "abs",
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "cos",
    "cosh",
    "erf",
    "erfc",
    "erfinv",
    "exp",
    "exp2",
    "expm1",
    "log",
    "log1p",
    "log2",
    "log10",
    "neg",
    "reciprocal",
    "relu",
    "relu_",
    "rsqrt",
    "sigmoid",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "tan",
    "tanh",
]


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
        y = pointwise("relu", "maximum", x, 0)
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> Variable:
        return relu_backward(dy, *ctx.saved_tensors)


def relu_backward(dy: Variable, y: Variable) -> Variable:
    if mode.grad_enabled or dy.dtype != y.dtype or type(y.raw_array) is Symbol:
        return where(y <= 0, 0, dy)
    if mode.trace is None and (arrays := plain_arrays((y, dy), 0)):
        return wrap(np.where(arrays[0] <= 0, 0, arrays[1]))
    return evaluate(relu_mask(y.dtype), [y, dy])[0]


@cache
def relu_mask(dtype: DType) -> Expression:
    """where(y <= 0, 0, dy) as one kernel."""
    wide, inputs = widened(dtype), [Symbol(dtype), Symbol(dtype)]
    y, dy = (x.astype(wide) for x in inputs)
    shut = Symbol.of("less_equal", [y, wide.type(0)], wide)
    return Expression(inputs, [Symbol.of("where", [shut, wide.type(0), dy], wide).astype(dtype)])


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


def _smooth(
    name: str, slope: Callable[[Any], Any], of: str, numpy: str = ""
) -> Callable[..., Variable]:
    """An array function as an operation. Its slope is written in terms `of` "x" or "y"."""

    def forward(ctx: Context, x: Variable) -> Variable:
        y = pointwise(name, numpy or name, x, floats=True)
        ctx.save_for_backward(x if of == "x" else y)
        return y

    def backward(ctx: Context, dy: Variable) -> Variable:
        (saved,) = ctx.saved_tensors
        return dy * slope(widen(saved))  # a slope can be too steep for 16 bits where dx is not

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function: type[Function] = type(name.capitalize(), (Function,), methods)

    def operation(input: Variable) -> Variable:
        return function.apply(input)

    operation.__name__ = operation.__qualname__ = name
    return operation


exp = _smooth("exp", lambda y: y, of="y")
exp2 = _smooth("exp2", lambda y: math.log(2) * y, of="y")
expm1 = _smooth("expm1", lambda x: x.exp(), of="x")
log = _smooth("log", lambda x: 1 / x, of="x")
log2 = _smooth("log2", lambda x: math.log2(math.e) / x, of="x")
log10 = _smooth("log10", lambda x: math.log10(math.e) / x, of="x")
log1p = _smooth("log1p", lambda x: 1 / (1 + x), of="x")
sqrt = _smooth("sqrt", lambda y: 0.5 / y, of="y")
sin = _smooth("sin", lambda x: x.cos(), of="x")
cos = _smooth("cos", lambda x: -x.sin(), of="x")
tan = _smooth("tan", lambda y: 1 + y * y, of="y")
asin = _smooth("asin", lambda x: ((1 - x) * (1 + x)).rsqrt(), of="x", numpy="arcsin")
acos = _smooth("acos", lambda x: -((1 - x) * (1 + x)).rsqrt(), of="x", numpy="arccos")
atan = _smooth("atan", lambda x: 1 / (1 + x * x), of="x", numpy="arctan")
sinh = _smooth("sinh", lambda x: x.cosh(), of="x")
cosh = _smooth("cosh", lambda x: x.sinh(), of="x")
tanh = _smooth("tanh", lambda y: 1 - y * y, of="y")
asinh = _smooth("asinh", lambda x: (x * x + 1).rsqrt(), of="x", numpy="arcsinh")
acosh = _smooth("acosh", lambda x: ((x - 1) * (x + 1)).rsqrt(), of="x", numpy="arccosh")
atanh = _smooth("atanh", lambda x: 1 / ((1 - x) * (1 + x)), of="x", numpy="arctanh")
erf = _smooth("erf", lambda x: 2 / math.sqrt(math.pi) * (-x * x).exp(), of="x")
erfc = _smooth("erfc", lambda x: -2 / math.sqrt(math.pi) * (-x * x).exp(), of="x")
erfinv = _smooth("erfinv", lambda y: math.sqrt(math.pi) / 2 * (y * y).exp(), of="y")


def neg(input: Variable) -> Variable:
    if isinstance(input, Variable) and input.dtype == bool_:
        raise ArgumentTypeError("neg: cannot negate booleans. Use ~, or convert them with to().")
    return Neg.apply(input)


def abs(input: Variable) -> Variable:
    return Abs.apply(input)


def square(input: Variable) -> Variable:
    return input * input


def reciprocal(input: Variable) -> Variable:
    return 1 / input


def rsqrt(input: Variable) -> Variable:
    return 1 / sqrt(input)


def relu(input: Variable, inplace: bool = False) -> Variable:
    return edit_unsaved(input, Relu.apply) if inplace else Relu.apply(input)


def relu_(input: Variable) -> Variable:
    return relu(input, inplace=True)


def sigmoid(input: Variable) -> Variable:
    return Sigmoid.apply(input)
