"""The same elements under another shape. The result shares its input's memory where it can."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.autograd.function import Context, Function
from minigrad.autograd.variable import Variable, wrap
from minigrad.backend.devices import namespace
from minigrad.functional.arguments import (
    Dims,
    Shape,
    axes_of,
    axis_of,
    check_variables,
    refuse,
    shape_of,
)
from minigrad.functional.pointwise import check_broadcast

__all__ = [
    "broadcast_tensors",
    "broadcast_to",
    "flatten",
    "movedim",
    "permute",
    "reshape",
    "squeeze",
    "swapaxes",
    "t",
    "transpose",
    "unflatten",
    "unsqueeze",
]


class Reshape(Function):
    @staticmethod
    def forward(ctx: Context, x: Variable, shape: Shape) -> Variable:
        ctx.shape = x.shape
        y = x.data.reshape(shape)
        shared = x.is_contiguous() or namespace(y).may_share_memory(y, x.data)
        return wrap(y, x._storage if shared else None)

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Variable, None]:
        return Reshape.apply(dy, ctx.shape), None


class Permute(Function):
    @staticmethod
    def forward(ctx: Context, x: Variable, axes: Shape) -> Variable:
        ctx.axes = axes
        return wrap(x.data.transpose(axes), x._storage)

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Variable, None]:
        return Permute.apply(dy, tuple(map(ctx.axes.index, range(dy.ndim)))), None


class Expand(Function):
    @staticmethod
    def forward(ctx: Context, x: Variable, shape: Shape) -> Variable:
        return wrap(namespace(x.data).broadcast_to(x.data, shape), x._storage)

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Variable, None]:
        return dy, None  # the engine undoes broadcasting


def reshape(input: Variable, *sizes: Any, shape: Any = ()) -> Variable:
    """One size may be -1, for whatever is left."""
    shape = _resolved("reshape", shape_of(sizes or [shape]), input.numel())
    return input if shape == input.shape else Reshape.apply(input, shape)


def view(input: Variable, *shape: Any) -> Variable:
    """`reshape`. Where the strides force a copy, as after a convolution, that cannot be edited."""
    refuse("view", dtype=any(isinstance(size, np.dtype) for size in shape))
    y = reshape(input, *shape)
    if y._storage is not input._storage and y.numel():
        y._storage.refusal = "view() had to copy it. Use reshape() or clone()."
    return y


def flatten(input: Variable, start_dim: int = 0, end_dim: int = -1) -> Variable:
    start, end = axis_of("flatten", start_dim, input.ndim), axis_of("flatten", end_dim, input.ndim)
    if start > end:
        raise ValueError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim}")
    shape = input.shape
    if shape and start == end:
        return input
    return reshape(input, *shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :])


def unflatten(input: Variable, dim: int, sizes: Sequence[int]) -> Variable:
    axis, shape = axis_of("unflatten", dim, input.ndim), input.shape
    sizes = _resolved("unflatten", tuple(sizes), shape[axis])
    return reshape(input, *shape[:axis], *sizes, *shape[axis + 1 :])


def unsqueeze(input: Variable, dim: int) -> Variable:
    axis = axis_of("unsqueeze", dim, input.ndim + 1)
    return reshape(input, *input.shape[:axis], 1, *input.shape[axis:])


def squeeze(input: Variable, dim: Dims = None) -> Variable:
    axes = axes_of("squeeze", dim, input.ndim)
    return reshape(input, [n for axis, n in enumerate(input.shape) if n != 1 or axis not in axes])


def as_rows(x: Variable, trailing: int = 1) -> Variable:
    """A matrix whose rows are the last `trailing` axes of x."""
    split = x.ndim - trailing
    if split == trailing == 1:
        return x
    return reshape(x, math.prod(x.shape[:split]), math.prod(x.shape[split:]))


def permute(input: Variable, *order: Any, dims: Sequence[int] = ()) -> Variable:
    axes = tuple(axis_of("permute", dim, input.ndim) for dim in shape_of(order or [dims]))
    if sorted(axes) != list(range(input.ndim)):
        raise ValueError(f"permute: {axes} is not an order of the axes of shape {input.shape}")
    return Permute.apply(input, axes)


def transpose(input: Variable, dim0: int, dim1: int) -> Variable:
    a, b = axis_of("transpose", dim0, input.ndim), axis_of("transpose", dim1, input.ndim)
    if a == b:
        return input
    axes = list(range(input.ndim))
    axes[a], axes[b] = b, a
    return Permute.apply(input, tuple(axes))


swapaxes = transpose


def t(input: Variable) -> Variable:
    """The transpose of a matrix. A vector stays as it is."""
    if input.ndim > 2:
        raise ValueError(f"t: shape {input.shape} has more than two axes. Use transpose().")
    return transpose(input, 0, -1)


def movedim(
    input: Variable, source: int | Sequence[int], destination: int | Sequence[int]
) -> Variable:
    """Move axes to new places, and keep the others in their order."""
    old, new = (
        [axis_of("movedim", dim, input.ndim) for dim in shape_of([dims])]
        for dims in (source, destination)
    )
    if not len(old) == len(set(old)) == len(new) == len(set(new)):
        raise ValueError(f"movedim: {source} and {destination} must pair different axes")
    axes = [axis for axis in range(input.ndim) if axis not in old]
    for place, axis in sorted(zip(new, old, strict=True)):
        axes.insert(place, axis)
    return permute(input, axes) if input.ndim else input


def expand(input: Variable, *size: Any) -> Variable:
    """Repeat axes of size 1, and add new ones in front, without a copy. -1 keeps a size."""
    sizes = shape_of(size)
    new = len(sizes) - input.ndim
    old = (1,) * new + input.shape
    if new >= 0:
        shape = tuple(old[i] if n == -1 and i >= new else n for i, n in enumerate(sizes))
        if all(n >= 0 and was in (1, n) for was, n in zip(old, shape, strict=True)):
            # NumPy makes a broadcast read-only, even one that repeats nothing.
            return reshape(input, shape) if shape == old else Expand.apply(input, shape)
    raise ValueError(f"expand: cannot expand shape {input.shape} to {sizes}")


def broadcast_to(input: Variable, size: Sequence[int]) -> Variable:
    return expand(input, size)


def broadcast_tensors(*tensors: Variable) -> tuple[Variable, ...]:
    check_variables("broadcast_tensors", *tensors)
    check_broadcast("broadcast_tensors", *tensors)
    shape = np.broadcast_shapes(*[x.shape for x in tensors])
    return tuple(expand(x, shape) for x in tensors)


def _resolved(name: str, sizes: Shape, count: int) -> Shape:
    shape = sizes
    if sizes.count(-1) == 1 and (known := -math.prod(sizes)) > 0:
        shape = tuple(count // known if n == -1 else n for n in sizes)
    if math.prod(shape) != count or min(shape, default=0) < 0:
        raise ValueError(f"{name}: cannot arrange {count} elements as {sizes}")
    return shape
