"""Parameters in a common shape, and probabilities as logits and back."""

from collections.abc import Sequence
from functools import cached_property

import ml_dtypes

import minigrad.functional as F
from minigrad.autograd.variable import Variable
from minigrad.backend.devices import DeviceLike
from minigrad.backend.dtypes import FLOATS, DType

_LIMITS = {dtype: ml_dtypes.finfo(dtype) for dtype in FLOATS}  # type: ignore[no-untyped-call]
_PRECISION = {dtype: float(limits.eps) for dtype, limits in _LIMITS.items()}
_SMALLEST = {dtype: float(limits.tiny) for dtype, limits in _LIMITS.items()}


def broadcast_all(*values: float | Variable) -> tuple[Variable, ...]:
    """Variables of one shape. A number becomes a float like the first Variable."""
    first = next((x for x in values if isinstance(x, Variable)), None)
    like = F.zeros(()) if first is None else first if first.is_floating_point() else first.float()
    return F.broadcast_tensors(
        *[x if isinstance(x, Variable) else like.new_full((), x) for x in values]
    )


def precision(x: Variable) -> float:
    """The step from 1 to the next number of x's type."""
    return _PRECISION[x.dtype]


def smallest(x: Variable) -> float:
    """The smallest normal number of x's type."""
    return _SMALLEST[x.dtype]


def clamp_probs(probs: Variable) -> Variable:
    """Probabilities kept away from 0 and 1, so that their logarithms are finite."""
    return probs.clamp(precision(probs), 1 - precision(probs))


def probs_to_logits(probs: Variable, is_binary: bool = False) -> Variable:
    return clamp_probs(probs).logit() if is_binary else clamp_probs(probs).log()


def logits_to_probs(logits: Variable, is_binary: bool = False) -> Variable:
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def sum_rightmost(x: Variable, count: int) -> Variable:
    return x.sum(tuple(range(-count, 0))) if count else x


def normal_noise(shape: Sequence[int], like: Variable) -> Variable:
    return F.randn(shape, dtype=like.dtype, device=like.device)


def uniform_noise(shape: Sequence[int], like: Variable) -> Variable:
    """Uniform between 0 and 1, and never either of them."""
    return F.rand(shape, dtype=like.dtype, device=like.device).clamp(precision(like) / 4)


# What a distribution that was written for PyTorch imports from here.

lazy_property = cached_property
_sum_rightmost = sum_rightmost


def _standard_normal(shape: Sequence[int], dtype: DType, device: DeviceLike) -> Variable:
    return F.randn(shape, dtype=dtype, device=device)
