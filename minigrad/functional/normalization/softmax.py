"""Softmax and its logarithm."""

import warnings

from minigrad.autograd.function import Context, Function
from minigrad.autograd.replaceable import replaceable
from minigrad.autograd.variable import Variable
from minigrad.backend.dtypes import DType
from minigrad.functional.arguments import axis_of, check_floats
from minigrad.functional.casting import cast, widen


class Softmax(Function):
    """y = exp(x) / sum(exp(x)) over the last axis, or with `log`, its logarithm."""

    @staticmethod
    def forward(ctx: Context, x: Variable, log: bool) -> Variable:
        y = softmax_forward(x, log)
        ctx.save_for_backward(y)
        ctx.log = log
        return y

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Variable, None]:
        (y,) = ctx.saved_tensors
        return softmax_backward(y, dy, ctx.log), None


@replaceable
def softmax_forward(x: Variable, log: bool) -> Variable:
    shifted = widen(x) - x.amax(-1, keepdim=True)
    powers = shifted.exp()
    total = powers.sum(-1, keepdim=True)
    return cast(shifted - total.log() if log else powers / total, x.dtype)


@replaceable
def softmax_backward(y: Variable, dy: Variable, log: bool) -> Variable:
    dtype, y, dy = y.dtype, widen(y), widen(dy)
    if log:
        return cast(dy - y.exp() * dy.sum(-1, keepdim=True), dtype)
    return cast(y * (dy - (dy * y).sum(-1, keepdim=True)), dtype)


def softmax(input: Variable, dim: int | None = None, dtype: DType | None = None) -> Variable:
    return _along("softmax", input, dim, dtype, log=False)


def log_softmax(input: Variable, dim: int | None = None, dtype: DType | None = None) -> Variable:
    return _along("log_softmax", input, dim, dtype, log=True)


def _along(name: str, x: Variable, dim: int | None, dtype: DType | None, log: bool) -> Variable:
    x = x if dtype is None else cast(x, dtype)
    check_floats(name, x)
    if dim is None:
        dim = 0 if x.ndim in (0, 1, 3) else 1
        warnings.warn(f"{name}: no dim is given, so it takes {dim}, as PyTorch does", stacklevel=4)
    axis = axis_of(name, dim, x.ndim)
    if x.numel() == 0:
        return x.clone()
    if axis >= x.ndim - 1:
        return Softmax.apply(x, log)
    return Softmax.apply(x.transpose(axis, -1), log).transpose(axis, -1)
