"""Variable, Function and the backward pass."""

from minigrad.autograd.checks import GradcheckError, gradcheck, gradgradcheck
from minigrad.autograd.engine import backward, grad
from minigrad.autograd.function import Context, Function, once_differentiable
from minigrad.autograd.variable import Variable

__all__ = [
    "Context",
    "Function",
    "GradcheckError",
    "Variable",
    "backward",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "once_differentiable",
]
