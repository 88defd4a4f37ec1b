"""Fill Variables in place with initial values."""

import math

import minigrad.functional as F
from minigrad.autograd.variable import Variable

__all__ = [
    "constant_",
    "normal_",
    "ones_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]


def constant_(tensor: Variable, val: float) -> Variable:
    tensor.detach().fill_(val)
    return tensor


def zeros_(tensor: Variable) -> Variable:
    return constant_(tensor, 0)


def ones_(tensor: Variable) -> Variable:
    return constant_(tensor, 1)


def uniform_(tensor: Variable, a: float = 0.0, b: float = 1.0) -> Variable:
    tensor.data = F.rand(tensor.shape, device=tensor.device) * (b - a) + a
    return tensor


def normal_(tensor: Variable, mean: float = 0.0, std: float = 1.0) -> Variable:
    tensor.data = F.randn(tensor.shape, device=tensor.device) * std + mean
    return tensor


def xavier_uniform_(tensor: Variable, gain: float = 1.0) -> Variable:
    bound = gain * math.sqrt(6 / sum(_fans(tensor)))
    return uniform_(tensor, -bound, bound)


def xavier_normal_(tensor: Variable, gain: float = 1.0) -> Variable:
    return normal_(tensor, std=gain * math.sqrt(2 / sum(_fans(tensor))))


def _fans(weight: Variable) -> tuple[int, int]:
    """How many inputs feed each output, and how many outputs each input feeds."""
    if weight.ndim < 2:
        raise ValueError(f"a weight needs two or more dimensions, but has shape {weight.shape}")
    outputs, inputs, *window = weight.shape
    return inputs * math.prod(window), outputs * math.prod(window)
