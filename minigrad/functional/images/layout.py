"""Callers see (N, C, *size), as in PyTorch. The Functions here work on (N, *size, C).

Only views lie between the two, so activations stay channels-last from one layer to the next.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

from minigrad.autograd.variable import Variable
from minigrad.backend.errors import ArgumentError, ArgumentTypeError
from minigrad.functional.arguments import Shape, check_floats
from minigrad.functional.mirrors import mark_contiguous_in_pytorch, pytorch_strides
from minigrad.functional.shape.views import Permute, squeeze, unsqueeze

Sizes: TypeAlias = int | Sequence[int]
Operation = TypeVar("Operation", bound=Callable[..., object])


def channels_last(x: Variable) -> Variable:
    return Permute.apply(x, (0, *range(2, x.ndim), 1))


def as_batch(name: str, input: Variable, rank: int) -> Variable:
    """(N, C, *size) or one (C, *size), with `rank` sizes, as (N, *size, C)."""
    check_floats(name, input)
    if input.ndim - rank not in (1, 2) or 0 in input.shape[-rank:]:
        raise ArgumentError(
            f"{name}: the input must have shape (N, C, *size) or (C, *size), where size is "
            f"{rank} positive number(s), but has shape {input.shape}"
        )
    if math.prod(input.shape[-rank:]) >= 2**31:  # places within an image are 32-bit
        raise ArgumentError(f"{name}: an image of shape {input.shape} has 2^31 pixels or more")
    return channels_last(input if input.ndim == rank + 2 else unsqueeze(input, 0))


def arranged_like(input: Variable, y: Variable) -> Variable:
    """A fresh result (N, *size, C) in the caller's order of axes."""
    y = Permute.apply(y, (0, y.ndim - 1, *range(1, y.ndim - 1)))
    y = y if y.ndim == input.ndim else squeeze(y, 0)
    y.view_of = None  # nobody else holds its base, so `y += residual` is safe
    y.raw_storage.layout = None
    # PyTorch's own result is channels-last only for images that are so there.
    if input.ndim < 4 or input.shape[1] == 1 or pytorch_strides(input)[1] != input.dtype.itemsize:
        mark_contiguous_in_pytorch(y)
    return y


def per_axis(name: str, role: str, sizes: Sizes, rank: int, least: int = 1) -> Shape:
    """One integer for each of `rank` axes, from one for all or one for each."""
    try:
        given = sizes if isinstance(sizes, (tuple, Sequence)) else [sizes]
        listed = tuple(map(operator.index, given))
    except TypeError:
        raise ArgumentTypeError(f"{name}: {role} must be integers, not {sizes!r}") from None
    if len(listed) not in (1, rank) or min(listed) < least:
        raise ArgumentError(
            f"{name}: {role} must be one integer or {rank}, each at least {least}, not {sizes}"
        )
    return listed * (rank // len(listed))


def named(name: str) -> Callable[[Operation], Operation]:
    """Name one of the operations that differ only in their number of axes."""

    def rename(operation: Operation) -> Operation:
        operation.__name__ = operation.__qualname__ = name
        return operation

    return rename
