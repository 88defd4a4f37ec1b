"""Checks that many operations make on their arguments. Each error names the operation."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

from minigrad.autograd.replaceable import replaceable
from minigrad.autograd.variable import Variable, describe
from minigrad.backend.devices import META
from minigrad.backend.dtypes import FLOATS, INTEGERS
from minigrad.backend.errors import ArgumentError, ArgumentTypeError

Dims: TypeAlias = int | Sequence[int] | None
Shape: TypeAlias = tuple[int, ...]


def axis_of(name: str, dim: int, ndim: int) -> int:
    """`dim` counted from the front. A 0-d Variable answers to 0 and -1."""
    rank = ndim or 1
    if not -rank <= (axis := operator.index(dim)) < rank:
        raise IndexError(f"{name}: dim {dim} is out of range for {ndim} dimension(s)")
    return axis % rank


def axes_of(name: str, dim: Dims, ndim: int) -> Shape:
    """The axes that `dim` lists, in rising order; all of them for None or an empty list."""
    if type(dim) is int and ndim:  # the commonest, and quicker so
        return (axis_of(name, dim, ndim),)
    dims = dim if isinstance(dim, (tuple, Sequence)) else () if dim is None else (dim,)
    axes = sorted(axis_of(name, d, ndim) for d in dims)
    if len(set(axes)) < len(axes):
        raise ArgumentError(f"{name}: dim {dim} names an axis twice")
    return tuple(axes) if axes and ndim else tuple(range(ndim))


def shape_of(sizes: Sequence[Any]) -> Shape:
    """The sizes of `f(2, 3)` and of `f((2, 3))` alike."""
    if len(sizes) == 1 and isinstance(sizes[0], (tuple, Sequence)):
        sizes = sizes[0]
    return tuple(map(operator.index, sizes))


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(size in (1, wanted) for size, wanted in pairs)


def check_variables(name: str, *operands: object) -> None:
    """Every operand that is not None is a Variable, and all share a device."""
    first = None
    for x in operands:
        if not isinstance(x, Variable):
            if x is not None:
                raise ArgumentTypeError(f"{name}: expected a Variable, but got {type(x).__name__}")
        elif first is None:
            first = x
        elif type(x.raw_array) is not type(first.raw_array) and x.device != first.device:
            raise ArgumentError(
                f"{name}: got a {describe(first)} and a {describe(x)}. Move one with to()."
            )


def check_floats(name: str, *operands: Variable | None) -> None:
    check_variables(name, *operands)
    for x in operands:
        if x is not None and x.raw_array.dtype not in FLOATS:
            raise ArgumentTypeError(f"{name}: expected floats, but got a {describe(x)}")


def check_integers(name: str, role: str, x: Variable) -> None:
    check_variables(name, x)
    if x.dtype not in INTEGERS:
        raise ArgumentTypeError(f"{name}: {role} must be integers, but got a {describe(x)}")


def check_shape(name: str, role: str, x: Variable | None, shape: Shape) -> None:
    if x is not None and x.raw_array.shape != shape:
        raise ArgumentError(f"{name}: {role} has shape {x.shape}, but must have shape {shape}")


def check_probability(name: str, role: str, p: float) -> None:
    if not 0 <= p <= 1:
        raise ArgumentError(f"{name}: {role} must be between 0 and 1, not {p}")


def check_values(
    complaint: str, sound: Variable | bool, kind: type[Exception] = ArgumentError
) -> None:
    """Raise unless all is sound."""
    if isinstance(sound, Variable):
        check_all(sound.all(), complaint, kind)
    elif not sound:
        raise kind(complaint)


@replaceable  # the GPU does not wait for the answer: it raises at the next read by the host
def check_all(sound: Variable, complaint: str, kind: type[Exception]) -> None:
    if sound.device is not META and not sound:
        raise kind(complaint)


def refuse(name: str, **given: object) -> None:
    """Raise for each of PyTorch's options that is in use here but not implemented."""
    for option, in_use in given.items():
        if in_use:
            raise NotImplementedError(f"{name}: the argument {option} is not supported")
