"""Sums, extremes and statistics along axes. 16-bit floats are summed in float32."""

import builtins
import math
from functools import lru_cache
from typing import Any, NamedTuple

from minigrad.autograd.function import Context, Function, needs_no_node
from minigrad.autograd.primitives import copied, filled, reduce
from minigrad.autograd.replaceable import on_arrays
from minigrad.autograd.variable import Variable, wrap
from minigrad.backend.devices import Array
from minigrad.backend.dtypes import FLOATS, DType, bool_, int64, widened
from minigrad.backend.errors import ArgumentError
from minigrad.backend.layouts import inverse, memory_order, repeats
from minigrad.functional.arguments import Dims, Shape, axes_of, axis_of, check_floats
from minigrad.functional.casting import cast, widen
from minigrad.functional.elementwise.arithmetic import maximum, minimum, where
from minigrad.functional.indexing.subscripts import gathered
from minigrad.functional.shape.views import expand, reshaped, squeeze

__all__ = [
    "all",
    "amax",
    "amin",
    "aminmax",
    "any",
    "argmax",
    "argmin",
    "dist",
    "max",
    "mean",
    "min",
    "norm",
    "renorm",
    "sum",
]


class Ranked(NamedTuple):
    values: Variable
    indices: Variable


class Bounds(NamedTuple):
    min: Variable
    max: Variable


def reduced(function: str, x: Variable, axes: Shape) -> Variable:
    """The "sum", "max" or "min" along axes, which are kept.

    It is int64, float32 or float64. The terms are taken in the order in which they lie in memory.
    """
    array = x.raw_array
    dtype = widened(array.dtype) if array.dtype in FLOATS else int64
    order: Shape
    sizes: Shape
    if len(axes) == 1 and array.flags.c_contiguous:  # which needs no look at the strides
        shape, order = array.shape, ()
        before, after = shape[: axes[0]], shape[axes[0] + 1 :]
        kept = stored = (*before, 1, *after)
        sizes = math.prod(before), shape[axes[0]], math.prod(after)
    else:
        kept, order, sizes, stored = _arrangement(array.shape, array.strides, axes)
    if array.size == 0:
        return filled(kept, 0, dtype, x.device)
    if kept == array.shape:
        return copied(x, dtype)
    x = wrap(array.transpose(order), x.raw_storage) if order else x
    y = reduce(function, x if x.raw_array.flags.c_contiguous else copied(x), sizes, stored, dtype)
    return wrap(y.raw_array.transpose(inverse(order)), y.raw_storage) if order else y


class Arrangement(NamedTuple):
    kept: Shape  # the result's shape
    order: Shape  # of the axes, with the reduced ones together; empty if that is their own order
    sizes: Shape  # (outer, n, inner)
    stored: Shape  # the result's shape in that order


@lru_cache(maxsize=4096)
def _arrangement(shape: Shape, strides: Shape, axes: Shape) -> Arrangement:
    kept, own = tuple(1 if a in axes else n for a, n in enumerate(shape)), tuple(range(len(shape)))
    if kept == shape or 0 in shape:
        return Arrangement(kept, (), (), kept)
    order = own if repeats(shape, strides) else memory_order(shape, strides)
    last = builtins.max(n for n, axis in enumerate(order) if axis in axes and shape[axis] > 1)
    before = [axis for axis in order[:last] if axis not in axes]
    groups = before, [axis for axis in order[: last + 1] if axis in axes], order[last + 1 :]
    sizes = tuple(math.prod(shape[axis] for axis in group) for group in groups)
    order = tuple(axis for group in groups for axis in group)
    return Arrangement(kept, () if order == own else order, sizes, tuple(kept[a] for a in order))


def _summed(x: Variable, axes: Shape) -> Variable:
    return cast(reduced("sum", x, axes), x.dtype if x.dtype in FLOATS else int64)


class Sum(Function):
    @staticmethod
    def forward(ctx: Context, x: Variable, axes: Shape) -> Variable:
        ctx.shape = x.raw_array.shape
        return _summed(x, axes)

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Variable, None]:
        return expand(dy, ctx.shape), None


class Peak(Function):
    """The "max" or "min" along axes. Ties share the gradient equally."""

    @staticmethod
    def forward(ctx: Context, x: Variable, axes: Shape, which: str) -> Variable:
        y = cast(reduced(which, x, axes), x.dtype)
        ctx.save_for_backward(x, y)
        ctx.axes = axes
        return y

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Variable, None, None]:
        x, y = ctx.saved_tensors
        winners = (x == y) | x.isnan()
        return where(winners, dy / Sum.apply(winners, ctx.axes), 0), None, None


def sum(
    input: Variable, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Variable:
    axes = axes_of("sum", dim, input.ndim)
    y = _kept(Sum.apply(input if dtype is None else cast(input, dtype), axes), axes, keepdim)
    return y if dtype is None else cast(y, dtype)


def sum_to_size(input: Variable, *size: Any) -> Variable:
    """Sum over the axes that broadcasting from `size` would repeat."""
    shape = tuple(size[0]) if len(size) == 1 and not isinstance(size[0], int) else size
    own = input.raw_array.shape
    padded = (1,) * (len(own) - len(shape)) + shape
    axes = [axis for axis, n in enumerate(own) if padded[axis] != n]
    if len(shape) > len(own) or {padded[axis] for axis in axes} - {1}:
        raise ArgumentError(f"sum_to_size: shape {shape} does not broadcast to {input.shape}")
    if not axes:
        return input.reshape(shape)
    return reshaped((_summed if needs_no_node() else Sum.apply)(input, tuple(axes)), shape)


def mean(
    input: Variable, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Variable:
    x = input if dtype is None else cast(input, dtype)
    check_floats("mean", x)
    axes = axes_of("mean", dim, x.ndim)
    return cast(_kept(Sum.apply(widen(x), axes), axes, keepdim) / count_along(x, axes), x.dtype)


def norm(
    input: Variable,
    p: float | str | None = 2,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Variable:
    """(sum |x|^p)^(1/p). The gradient at a zero element is 0."""
    input = input if dtype is None else cast(input, dtype)
    check_floats("norm", input)
    axes = axes_of("norm", dim, input.ndim)
    if isinstance(p, str) and p != "fro":
        raise ArgumentError(
            f"norm: p cannot be {p!r}. linalg.matrix_norm has the norms of matrices."
        )
    x, p = widen(input).abs(), 2 if p is None or p == "fro" else float(p)
    if math.isinf(p):
        y = (amax if p > 0 else amin)(x, axes, keepdim)
    elif p == 0:
        y = sum(where(x.isnan(), 1, x.sign()), axes, keepdim)  # a count that stays in the graph
    else:
        y = guarded_power(sum(guarded_power(x, p), axes, keepdim), 1 / p)
    return cast(y, input.dtype)


def renorm(input: Variable, p: float, dim: int, maxnorm: float) -> Variable:
    """Each slice along `dim`, scaled down if its norm is above `maxnorm`."""
    check_floats("renorm", input)
    if input.ndim < 2 or p <= 0 or maxnorm < 0:
        raise ArgumentError("renorm: needs at least 2 axes, p > 0 and maxnorm >= 0")
    x, kept = widen(input), axes_of("renorm", dim, input.ndim)
    sizes = norm(x, p, [axis for axis in range(x.ndim) if axis not in kept], keepdim=True)
    return cast(x * where(sizes > maxnorm, maxnorm / (sizes + 1e-7), 1), input.dtype)


def dist(input: Variable, other: Variable, p: float = 2) -> Variable:
    """norm(input - other, p)."""
    return norm(input - other, p)


def guarded_power(x: Variable, p: float) -> Variable:
    """x ** p, with a gradient of 0 at 0 where the true slope is infinite."""
    if p >= 1:
        return x**p
    zero = x == 0
    return where(zero, 0 if p > 0 else math.inf, where(zero, 1, x) ** p)


def amax(input: Variable, dim: Dims = None, keepdim: bool = False) -> Variable:
    axes = _filled_axes("amax", input, dim)
    return _kept(Peak.apply(input, axes, "max"), axes, keepdim)


def amin(input: Variable, dim: Dims = None, keepdim: bool = False) -> Variable:
    axes = _filled_axes("amin", input, dim)
    return _kept(Peak.apply(input, axes, "min"), axes, keepdim)


def aminmax(input: Variable, *, dim: int | None = None, keepdim: bool = False) -> Bounds:
    return Bounds(amin(input, dim, keepdim), amax(input, dim, keepdim))


def argmax(input: Variable, dim: int | None = None, keepdim: bool = False) -> Variable:
    """The place of the largest value; the first, among equals."""
    return _place("argmax", input, dim, keepdim)


def argmin(input: Variable, dim: int | None = None, keepdim: bool = False) -> Variable:
    return _place("argmin", input, dim, keepdim)


def max(input: Variable, dim: int | Variable | None = None, keepdim: bool = False) -> Any:
    """The largest value; with `dim`, values and indices; with a Variable, `maximum`."""
    if isinstance(dim, Variable):
        return maximum(input, dim)
    return amax(input) if dim is None else picked(input, argmax(input, dim, True), dim, keepdim)


def min(input: Variable, dim: int | Variable | None = None, keepdim: bool = False) -> Any:
    if isinstance(dim, Variable):
        return minimum(input, dim)
    return amin(input) if dim is None else picked(input, argmin(input, dim, True), dim, keepdim)


def any(input: Variable, dim: Dims = None, keepdim: bool = False) -> Variable:
    axes = _logical_axes("any", input, dim)
    return _kept(reduced("sum", cast(input, bool_), axes) != 0, axes, keepdim or not axes)


def all(input: Variable, dim: Dims = None, keepdim: bool = False) -> Variable:
    axes = _logical_axes("all", input, dim)
    return _kept(reduced("sum", ~cast(input, bool_), axes) == 0, axes, keepdim or not axes)


def _logical_axes(name: str, x: Variable, dim: Dims) -> Shape:
    """To `any` and `all` alone, an empty list means no axis, as in PyTorch."""
    return () if isinstance(dim, tuple | list) and not dim else axes_of(name, dim, x.ndim)


def _place(name: str, x: Variable, dim: int | None, keepdim: bool) -> Variable:
    _filled_axes(name, x, dim)
    axis = None if dim is None or x.ndim == 0 else axis_of(name, dim, x.ndim)
    return _arg_extreme(widen(x.detach()), name, axis, keepdim)


@on_arrays
def _arg_extreme(x: Array, name: str, axis: int | None, keepdim: bool) -> Array:
    return getattr(x, name)(axis, keepdims=keepdim)


def picked(x: Variable, places: Variable, dim: int, keepdim: bool) -> Ranked:
    values = gathered(x, dim, places)
    return Ranked(values, places) if keepdim else Ranked(squeeze(values, dim), squeeze(places, dim))


def _kept(y: Variable, axes: Shape, keepdim: bool) -> Variable:
    sizes = enumerate(y.raw_array.shape)
    return y if keepdim else reshaped(y, tuple([n for axis, n in sizes if axis not in axes]))


def count_along(x: Variable, axes: Shape) -> int:
    return math.prod(x.shape[axis] for axis in axes)


def _filled_axes(name: str, x: Variable, dim: Dims) -> Shape:
    axes = axes_of(name, dim, x.ndim)
    if count_along(x, axes) == 0:
        raise ArgumentError(f"{name}: shape {x.shape} has no elements to choose from")
    return axes
