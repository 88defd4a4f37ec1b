"""The same elements under another shape. The result shares its input's memory where it can."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from minigrad.autograd.function import Context, Function, ViewFunction
from minigrad.autograd.primitives import copied
from minigrad.autograd.variable import Variable, wrap
from minigrad.backend.devices import namespace
from minigrad.backend.dtypes import DType, supported
from minigrad.backend.errors import ArgumentError
from minigrad.backend.layouts import can_view, inverse
from minigrad.functional.arguments import (
    Dims,
    Shape,
    axes_of,
    axis_of,
    check_variables,
    shape_of,
)
from minigrad.functional.casting import contiguous_copy
from minigrad.functional.elementwise.promotion import check_broadcast
from minigrad.functional.mirrors import Mirror, pytorch_strides

__all__ = [
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "broadcast_shapes",
    "broadcast_tensors",
    "broadcast_to",
    "flatten",
    "movedim",
    "permute",
    "ravel",
    "reshape",
    "squeeze",
    "swapaxes",
    "t",
    "transpose",
    "unflatten",
    "unsqueeze",
]


class Reshape(ViewFunction):
    @staticmethod
    def view(x: Variable, shape: Shape) -> Variable:
        array = x.raw_array
        if not (array.flags.c_contiguous or can_view(array.shape, array.strides, shape)):
            x = copied(x)
        return wrap(x.raw_array.reshape(shape), x.raw_storage)

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Variable, None]:
        return Reshape.apply(dy, ctx.shape), None


class Permute(ViewFunction):
    @staticmethod
    def view(x: Variable, axes: Shape) -> Variable:
        return wrap(x.raw_array.transpose(axes), x.raw_storage)

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Variable, None]:
        return Permute.apply(dy, inverse(ctx.how)), None


class Expand(Function):
    @staticmethod
    def forward(ctx: Context, x: Variable, shape: Shape) -> Variable:
        return wrap(namespace(x.raw_array).broadcast_to(x.raw_array, shape), x.raw_storage)

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Variable, None]:
        return dy, None  # the engine undoes broadcasting


def reshape(input: Variable, *sizes: Any, shape: Any = ()) -> Variable:
    """One size may be -1, for whatever is left."""
    return _as_in_pytorch(input, _resolved("reshape", shape_of(sizes or [shape]), input.numel()))


def reshaped(x: Variable, shape: Shape) -> Variable:
    """`reshape` for our own use: the shape is known to fit, and nobody edits the result."""
    return x if shape == x.raw_array.shape else Reshape.apply(x, shape)


def _as_in_pytorch(x: Variable, shape: Shape) -> Variable:
    """x in a shape that fits. It shares its edits with x exactly where PyTorch's would."""
    if x.raw_storage.layout is None:
        return Reshape.apply(x, shape)
    if not can_view(x.shape, pytorch_strides(x), shape):
        return reshaped(contiguous_copy(x), shape)
    return _sharing_edits(x, shape)


def _sharing_edits(x: Variable, shape: Shape) -> Variable:
    y = Reshape.apply(x, shape)
    if y.raw_storage is not x.raw_storage:
        Mirror(x, y)
    return y


def view(input: Variable, *shape: Any, size: Any = (), dtype: DType | None = None) -> Variable:
    """`reshape`, whose result shares its edits with the input even if the strides force a copy.

    Given a dtype, it reads the same bits as that type, outside the graph.
    """
    if shape and isinstance(shape[0], np.dtype):
        dtype = shape[0]
    if dtype is not None:
        return _reinterpreted(input, supported(dtype))
    return _sharing_edits(input, _resolved("reshape", shape_of(shape or [size]), input.numel()))


def _reinterpreted(x: Variable, dtype: DType) -> Variable:
    if x.raw_storage.layout is not None:
        raise ArgumentError("view: channels-last memory cannot be read as another type")
    # Taking `array` keeps the compiler from fusing across two types of the same memory.
    return wrap(x.array.view(dtype), x.raw_storage)


def flatten(input: Variable, start_dim: int = 0, end_dim: int = -1) -> Variable:
    shape = input.shape
    start, end = axis_of("flatten", start_dim, len(shape)), axis_of("flatten", end_dim, len(shape))
    if start > end:
        raise ArgumentError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim}")
    if shape and start == end:
        return input
    joined = math.prod(shape[start : end + 1])
    return _as_in_pytorch(input, (*shape[:start], joined, *shape[end + 1 :]))


def ravel(input: Variable) -> Variable:
    return flatten(input.contiguous())


def unflatten(input: Variable, dim: int, sizes: Sequence[int]) -> Variable:
    shape = input.shape
    axis = axis_of("unflatten", dim, len(shape))
    sizes = _resolved("unflatten", tuple(sizes), shape[axis])
    return Reshape.apply(input, shape[:axis] + shape_of(sizes) + shape[axis + 1 :])


def unsqueeze(input: Variable, dim: int) -> Variable:
    shape = input.shape
    axis = axis_of("unsqueeze", dim, len(shape) + 1)
    return Reshape.apply(input, (*shape[:axis], 1, *shape[axis:]))


def squeeze(input: Variable, dim: Dims = None) -> Variable:
    """Drop the axes of size 1 among those that `dim` lists; without `dim`, all of them."""
    axes = () if isinstance(dim, Sequence) and not dim else axes_of("squeeze", dim, input.ndim)
    return reshape(input, [n for axis, n in enumerate(input.shape) if n != 1 or axis not in axes])


def atleast_1d(*tensors: Any) -> Any:
    return _each_with_axes("atleast_1d", tensors, lambda shape: shape or (1,))


def atleast_2d(*tensors: Any) -> Any:
    """A vector becomes one row."""
    return _each_with_axes("atleast_2d", tensors, lambda shape: (1,) * (2 - len(shape)) + shape)


def atleast_3d(*tensors: Any) -> Any:
    """(N,) becomes (1, N, 1), and (M, N) becomes (M, N, 1)."""
    return _each_with_axes(
        "atleast_3d", tensors, lambda shape: shape if len(shape) > 2 else (1, 1, *shape, 1)[-3:]
    )


def _each_with_axes(name: str, given: Sequence[Any], longer: Callable[[Shape], Shape]) -> Any:
    """One result for one Variable, and a tuple for several or for a list."""
    tensors = given[0] if len(given) == 1 and isinstance(given[0], Sequence) else given
    check_variables(name, *tensors)
    results = tuple(
        x if longer(x.shape) == x.shape else reshape(x, longer(x.shape)) for x in tensors
    )
    return results[0] if tensors is given and len(given) == 1 else results


def as_rows(x: Variable, trailing: int = 1) -> Variable:
    """A matrix whose rows are the last `trailing` axes of x."""
    shape = x.raw_array.shape
    split = len(shape) - trailing
    if split == trailing == 1:
        return x
    return Reshape.apply(x, (math.prod(shape[:split]), math.prod(shape[split:])))


def in_rows(x: Variable) -> Variable:
    """x if `as_rows` is sure to give a view of it, and otherwise `as_rows` of it.

    A Function that takes this, and makes the matrix itself, spares the graph two nodes.
    """
    return x if x.raw_array.flags.c_contiguous else as_rows(x)


def permute(input: Variable, *order: Any, dims: Sequence[int] = ()) -> Variable:
    axes = tuple(axis_of("permute", dim, input.ndim) for dim in shape_of(order or [dims]))
    if sorted(axes) != list(range(input.ndim)):
        raise ArgumentError(f"permute: {axes} is not an order of the axes of shape {input.shape}")
    return Permute.apply(input, axes)


def transpose(input: Variable, dim0: int, dim1: int) -> Variable:
    return Permute.apply(input, _swapped(input.ndim, operator.index(dim0), operator.index(dim1)))


@cache
def _swapped(rank: int, dim0: int, dim1: int) -> Shape:
    a, b = axis_of("transpose", dim0, rank), axis_of("transpose", dim1, rank)
    return tuple({a: b, b: a}.get(axis, axis) for axis in range(rank))


swapaxes = transpose


def t(input: Variable) -> Variable:
    """The transpose of a matrix. A vector stays as it is."""
    if input.ndim > 2:
        raise ArgumentError(f"t: shape {input.shape} has more than two axes. Use transpose().")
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
        raise ArgumentError(f"movedim: {source} and {destination} must pair different axes")
    axes = [axis for axis in range(input.ndim) if axis not in old]
    for place, axis in sorted(zip(new, old, strict=True)):
        axes.insert(place, axis)
    return permute(input, axes) if input.ndim else input


def expand(input: Variable, *given: Any, size: Sequence[int] = ()) -> Variable:
    """Repeat axes of size 1, and add new ones in front, without a copy. -1 keeps a size."""
    sizes = shape_of(given or [size])
    new = len(sizes) - input.ndim
    old = (1,) * new + input.shape
    if new >= 0:
        shape = tuple(old[i] if n == -1 and i >= new else n for i, n in enumerate(sizes))
        if all(n >= 0 and was in (1, n) for was, n in zip(old, shape, strict=True)):
            # NumPy makes a broadcast read-only, even one that repeats nothing.
            return reshape(input, shape) if shape == old else Expand.apply(input, shape)
    raise ArgumentError(f"expand: cannot expand shape {input.shape} to {sizes}")


def broadcast_to(input: Variable, size: Sequence[int]) -> Variable:
    return expand(input, size)


def broadcast_tensors(*tensors: Variable) -> tuple[Variable, ...]:
    check_variables("broadcast_tensors", *tensors)
    check_broadcast("broadcast_tensors", *tensors)
    shape = np.broadcast_shapes(*[x.shape for x in tensors])
    return tuple(x if x.shape == shape else expand(x, shape) for x in tensors)


def broadcast_shapes(*shapes: int | Sequence[int]) -> Shape:
    return np.broadcast_shapes(*shapes)


def _resolved(name: str, sizes: Shape, count: int) -> Shape:
    shape = sizes
    if sizes.count(-1) == 1 and (known := -math.prod(sizes)) > 0:
        axis = sizes.index(-1)
        shape = (*sizes[:axis], count // known, *sizes[axis + 1 :])
    if math.prod(shape) != count or (shape and min(shape) < 0):
        raise ArgumentError(f"{name}: cannot arrange {count} elements as {sizes}")
    return shape
