"""x[index], and a copy of x with new values at an index.

An index is applied in two steps, as in PyTorch: its integers, slices and Nones make a view, and its
arrays then pick elements from that view.
"""

import math
import operator
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from minigrad.autograd.function import Context, Function
from minigrad.autograd.modes import mode, on_host, using
from minigrad.autograd.primitives import assign, copied
from minigrad.autograd.replaceable import on_arrays, replaceable, shortcut
from minigrad.autograd.variable import Variable, wrap
from minigrad.backend.devices import Array, is_array, namespace
from minigrad.backend.dtypes import bool_, int32, int64, uint8
from minigrad.backend.errors import ArgumentError, ArgumentTypeError
from minigrad.backend.layouts import repeats
from minigrad.backend.symbols import Expression, Symbol
from minigrad.functional.arguments import Shape, axis_of, check_integers, check_variables
from minigrad.functional.casting import cast
from minigrad.functional.creation import arange
from minigrad.functional.elementwise.arithmetic import where
from minigrad.functional.elementwise.pointwise import evaluate
from minigrad.functional.indexing.embedding import (
    AddRows,
    check_range,
    gradient_of_rows,
    take_rows,
    take_rows_forward,
)
from minigrad.functional.shape.views import reshaped

__all__ = ["gather", "index_select", "narrow", "select", "take", "take_along_dim"]

ALL = slice(None)


class Slice(Function):
    @staticmethod
    def forward(ctx: Context, x: Variable, basic: tuple[Any, ...]) -> Variable:
        ctx.basic, ctx.shape = basic, x.shape
        return wrap(x.raw_array[basic], x.raw_storage)

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Variable, None]:
        if all(item is None or item is ... or item == ALL for item in ctx.basic):
            return reshaped(dy, ctx.shape), None
        return Unslice.apply(dy, ctx.basic, ctx.shape), None


class Unslice(Function):
    """Zeros of `shape`, with x at the index."""

    @staticmethod
    def forward(ctx: Context, x: Variable, basic: tuple[Any, ...], shape: Shape) -> Variable:
        ctx.basic = basic
        y = x.new_zeros(shape)
        assign(wrap(y.raw_array[basic], y.raw_storage), x)
        return y

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Variable, None, None]:
        return Slice.apply(dy, ctx.basic), None, None


class Pick(Function):
    """x[picks], where each pick is a whole axis or a Variable of integers."""

    @staticmethod
    def forward(ctx: Context, x: Variable, *picks: slice | Variable) -> Variable:
        ctx.save_for_backward(*picks)
        ctx.shape = x.shape
        return _pick(x, picks)

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Variable | None, ...]:
        picks = ctx.saved_tensors
        places = _pick(numbering(ctx.shape, dy), picks).flatten()
        dx = AddRows.apply(dy.flatten(), places, math.prod(ctx.shape))
        return dx.reshape(ctx.shape), *[None] * len(picks)


class LookUp(Function):
    """The rows of a contiguous x that one or two arrays of one shape name, in `shape`."""

    @staticmethod
    def forward(
        ctx: Context, x: Variable, first: Variable, second: Variable | None, shape: Shape
    ) -> Variable:
        y, rows = look_up(x, first, second, shape)
        ctx.save_for_backward(rows)
        ctx.shape, ctx.axes = x.raw_array.shape, 1 if second is None else 2
        return y

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Any, ...]:
        (rows,), shape = ctx.saved_tensors, ctx.shape
        dy = reshaped(dy, (len(rows), math.prod(shape[ctx.axes :])))
        return gradient_of_rows(dy, rows, math.prod(shape[: ctx.axes]), shape), None, None, None


@shortcut
def look_up(
    x: Variable, first: Variable, second: Variable | None, shape: Shape
) -> tuple[Variable, Variable]:
    """Also the number of each row, in new memory: the caller may edit the index before backward."""
    picks, sizes = ([first] if second is None else [first, second]), x.shape
    for pick, size in zip(picks, sizes, strict=False):
        check_range(pick, -size, size, None, "index")
    rows = copied(first) if second is None else evaluate(_row_numbers(2), [*picks, *sizes[:2]])[0]
    x = reshaped(x, (math.prod(sizes[: len(picks)]), *sizes[len(picks) :]))
    rows = reshaped(rows, (rows.numel(),))
    return reshaped(take_rows_forward(x, rows), shape), rows


class Index(NamedTuple):
    basic: tuple[Any, ...]
    picks: tuple[slice | Variable, ...]  # for the axes of the view; empty if there are no arrays


def getitem(x: Variable, index: Any) -> Variable:
    if (y := _looked_up(x, index if type(index) is tuple else (index,))) is not None:
        return y
    basic, picks = parse(x, index)
    if not picks or any(item is not ALL for item in basic[:-1]):
        x = Slice.apply(x, basic)
    if len(picks) == 1 and isinstance(picks[0], Variable) and mode.grad_enabled and x.requires_grad:
        picks = (copied(picks[0]),)  # The caller may edit the index before the backward pass.
    return picked(x, picks) if picks else x


def _looked_up(x: Variable, items: tuple[Any, ...]) -> Variable | None:
    """`x[i]` and `x[i, j]`, with any Nones after those arrays. They need no parsing."""
    array = x.raw_array
    if not (items and _is_positions(items[0], array) and array.flags.c_contiguous and array.size):
        return None
    first, second, shape = items[0], None, items[0].raw_array.shape
    if len(items) > 1 and _is_positions(items[1], array) and items[1].raw_array.shape == shape:
        second = items[1]
    axes = 1 if second is None else 2
    for item in items[axes:]:
        if item is not None:
            return None
        shape += (1,)
    return LookUp.apply(x, first, second, shape + array.shape[axes:]) if axes <= x.ndim else None


def _is_positions(item: Any, array: Array) -> bool:
    own = item.raw_array if type(item) is Variable else None
    return own is not None and type(own) is type(array) and own.dtype == int64 and own.ndim > 0


def picked(x: Variable, picks: Sequence[Any]) -> Variable:
    """x[picks], for picks that are in range. If they are all arrays, they name rows of x."""
    count, (shape, strides) = len(picks), (x.shape, x.raw_array.strides)
    if slice in map(type, picks) or (count > 1 and repeats(shape[:count], strides[:count])):
        return Pick.apply(x, *picks)
    if count == 1:
        return take_rows(x, picks[0])
    try:
        (rows,) = evaluate(_row_numbers(count), [*picks, *shape[:count]])
    except ValueError:
        shapes = " and ".join(str(pick.shape) for pick in picks)
        raise IndexError(f"indices of shapes {shapes} do not broadcast together") from None
    return take_rows(reshaped(x, (math.prod(shape[:count]), *shape[count:])), rows)


@cache
def _row_numbers(count: int) -> Expression:
    """From an index for each of `count` axes, and their sizes, to one index for them all."""
    inputs, row = [Symbol(int64) for _ in range(2 * count)], None
    for pick, size in zip(inputs[:count], inputs[count:], strict=True):
        from_end = Symbol.of("less", [pick, 0], int64)
        place = Symbol.of("where", [from_end, Symbol.of("add", [pick, size], int64), pick], int64)
        before = row and Symbol.of("multiply", [row, size], int64)
        row = Symbol.of("add", [before, place], int64) if before else place
    return Expression(inputs, [row])  # type: ignore[list-item]


def with_values(x: Variable, index: Index, value: Variable) -> Variable:
    """A copy of x after `x[index] = value`."""
    if index.picks:
        places = _pick(Slice.apply(numbering(x.shape, x), index.basic), index.picks)
        return with_places(x, places, value)
    shape = x.raw_array[index.basic].shape
    chosen = Unslice.apply(x.new_ones((), dtype=bool_), index.basic, x.shape)
    return where(chosen, Unslice.apply(fitted(value, shape), index.basic, x.shape), x)


def with_places(x: Variable, places: Variable, value: Variable) -> Variable:
    """A copy of x with `value` at flat places. The last of several writes to a place wins."""
    value = fitted(value, places.shape).flatten()
    if places.numel() == 0:
        return x + value.sum().to(x.dtype)
    if places.numel() >= 2**31:
        raise ArgumentError("an assignment through an index array takes fewer than 2**31 values")
    return Put.apply(x, reshaped(places, (places.numel(),)), cast(value, x.dtype))


class Put(Function):
    """A copy of x with y.flat[places[i]] = values[i]. Only a write that lasts has a gradient."""

    @staticmethod
    def forward(ctx: Context, x: Variable, places: Variable, values: Variable) -> Variable:
        y = copied(x)
        ctx.save_for_backward(places, put_values(y, cast(places, int64), values))
        return y

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Variable | None, ...]:
        places, lasted = ctx.saved_tensors
        needs_x, _, needs_values = ctx.needs_input_grad
        dx = Put.apply(dy, places, dy.new_zeros(places.shape)) if needs_x else None
        return dx, None, where(lasted, take_rows(dy.flatten(), places), 0) if needs_values else None


@replaceable(edits="x")
def put_values(x: Variable, places: Variable, values: Variable) -> Variable:
    """Write into a contiguous x, and say of each write whether it was the last to its place."""
    xp, flat = namespace(x.array), places.array
    order, writers = xp.arange(len(flat), dtype=int32), xp.full(x.numel(), -1, int32)
    xp.maximum.at(writers, flat, order)
    x.array.reshape(-1)[flat] = values.array[writers[flat]]
    return wrap(writers[flat] == order)


@on_arrays
def _pick(x: Array, picks: tuple[Any, ...]) -> Array:
    return x[picks]


def fitted(value: Variable, shape: Shape) -> Variable:
    """An assigned value in the shape of its destination."""
    while value.ndim > len(shape) and len(value) == 1:
        value = value.squeeze(0)
    try:
        return value.expand(shape)
    except ValueError:
        raise ArgumentError(f"cannot assign shape {value.shape} to shape {shape}") from None


def gather(input: Variable, dim: int, index: Variable) -> Variable:
    """y[i, j] = input[i, index[i, j]] for dim 1, and likewise for any dim and rank."""
    check_variables("gather", input, index)
    check_integers("gather", "index", index)
    axis = axis_of("gather", dim, input.ndim)
    if input.ndim == 0 and index.ndim <= 1:
        return gather(input.reshape(1), 0, index.flatten()).reshape(index.shape)
    others = [a for a in range(input.ndim) if a != axis]
    if index.ndim != input.ndim or any(index.shape[a] > input.shape[a] for a in others):
        raise ArgumentError(f"gather: index of shape {index.shape} does not fit in {input.shape}")
    check_range(index, 0, input.shape[axis], None, "gather: index")
    return gathered(input, axis, index)


def gathered(x: Variable, dim: int, index: Variable) -> Variable:
    """`gather` for an index that is known to fit."""
    if x.ndim == 0:
        return gathered(x.reshape(1), 0, index.flatten()).reshape(index.shape)
    picks, shape = [cast(index, int64)] * x.ndim, index.raw_array.shape
    for axis, size in enumerate(shape):
        if axis != dim % x.ndim:
            counting = arange(size, device=index.device)
            picks[axis] = reshaped(counting, (size, *[1] * (x.ndim - axis - 1)))
    return picked(x, picks)


def index_select(input: Variable, dim: int, index: Variable) -> Variable:
    check_variables("index_select", input, index)
    check_integers("index_select", "index", index)
    if input.ndim == 0 and index.numel() == 1:
        return index_select(input.reshape(1), dim, index).reshape(())
    if index.ndim > 1 or input.ndim == 0:
        raise ArgumentError(
            f"index_select: cannot index shape {input.shape} by shape {index.shape}"
        )
    axis = axis_of("index_select", dim, input.ndim)
    check_range(index, 0, input.shape[axis], None, "index_select: index")
    return take_rows(input.transpose(0, axis), index.flatten()).transpose(0, axis)


def take_along_dim(input: Variable, indices: Variable, dim: int | None = None) -> Variable:
    """`gather`, with the other axes broadcast. Without `dim`, both are flattened."""
    if dim is None:
        input, indices, dim = input.flatten(), indices.flatten(), 0
    check_integers("take_along_dim", "indices", indices)
    axis = axis_of("take_along_dim", dim, input.ndim)
    if indices.ndim != input.ndim:
        raise ArgumentError(f"take_along_dim: cannot index {input.shape} by shape {indices.shape}")
    pairs = enumerate(zip(input.shape, indices.shape, strict=True))
    sizes = [-1 if a == axis else m if n == 1 else n for a, (n, m) in pairs]
    indices = where(indices < 0, cast(indices, int64) + input.shape[axis], indices)
    return gather(input.expand(sizes), axis, indices.expand(sizes))


def take(input: Variable, index: Variable) -> Variable:
    """The elements at flat places."""
    check_variables("take", input, index)
    check_integers("take", "index", index)
    return getitem(input.flatten(), index)


def narrow(input: Variable, dim: int, start: int, length: int) -> Variable:
    """A view of `length` slices along an axis, from `start` on."""
    axis = axis_of("narrow", dim, input.ndim)
    size = input.shape[axis] if input.ndim else -1
    first = start + size if start < 0 else start
    if not 0 <= first <= first + length <= size:
        raise IndexError(f"narrow: dim {dim} of {input.shape} has no {length} from {start} on")
    return Slice.apply(input, (*[ALL] * axis, slice(first, first + length)))


def select(input: Variable, dim: int, index: int) -> Variable:
    """A view of one slice, without its axis."""
    axis = axis_of("select", dim, input.ndim)
    if input.ndim == 0 or not -input.shape[axis] <= index < input.shape[axis]:
        raise IndexError(f"select: dim {dim} of shape {input.shape} has no index {index}")
    return Slice.apply(input, (*[ALL] * axis, operator.index(index), ...))


def numbering(shape: Shape, like: Variable) -> Variable:
    """Each element's flat place, on the device of `like`."""
    return arange(math.prod(shape), device=like.device).reshape(shape)


def true_places(flags: Variable) -> Variable:
    """(ndim, count): where the flags are true. The host waits to learn the count."""
    on_host("the host reads a Variable's values")
    return find_places(flags) if mode.trace is None else using(trace=None).call(find_places, flags)


def by_axis(places: Variable) -> tuple[Variable, ...]:
    """`unbind` for the result of `true_places`, which has no graph."""
    array = places.raw_array
    return tuple([wrap(array[axis], places.raw_storage) for axis in range(len(array))])


@replaceable
def find_places(flags: Variable) -> Variable:
    return wrap(namespace(flags.array).stack(flags.array.nonzero()))


def parse(x: Variable, index: Any) -> Index:
    items = [_item(x, item) for item in (index if _is_one_for_each_axis(index) else (index,))]
    spare = x.ndim - sum(map(_axes_used, items))
    if spare < 0 or sum(item is ... for item in items) > 1:
        raise IndexError(f"too many indices for a Variable of shape {x.shape}")
    basic: list[Any] = []
    picks: list[slice | Variable] = []
    axis = 0
    for item in items:
        used = spare if item is ... else _axes_used(item)
        if isinstance(item, Variable):
            basic += [ALL] * used or [None]
            picks += _picks(item, x.shape[axis : axis + used])
        elif item is ...:
            basic += [ALL] * used
            picks += [ALL] * used
        else:
            basic.append(item)
            picks += [] if isinstance(item, int) else [ALL]
        axis += used
    while picks and picks[-1] is ALL:
        picks.pop()
    return Index((*basic, ...), tuple(picks))  # with `...`, NumPy never returns a scalar


def _is_one_for_each_axis(index: Any) -> bool:
    """As in PyTorch, a short list counts as a tuple, unless it holds only numbers."""
    if not isinstance(index, list) or len(index) >= 32:
        return isinstance(index, tuple)
    return not all(isinstance(item, int | np.generic) for item in index)


def _item(x: Variable, item: Any) -> Any:
    if item is None or item is ...:
        return item
    if isinstance(item, slice):
        bounds = item.start, item.stop, item.step
        return slice(*[n.item() if isinstance(n, Variable) else n for n in bounds])
    if isinstance(item, list | tuple | range | bool) or is_array(item):
        item = item.copy() if is_array(item) else item  # Backward would not notice an edit to it.
        item = Variable(item, dtype=int64 if np.size(item) == 0 else None)
    if not isinstance(item, Variable):
        return operator.index(item)
    if item.dtype != bool_:
        check_integers("index", "an index", item)
        if item.dtype == uint8:
            raise ArgumentTypeError(
                "index: uint8 could mean a mask or positions. Use bool() or long()."
            )
        if item.ndim == 0:
            return item.item()
    return item if type(item.raw_array) is type(x.raw_array) else item.to(x.device)


def _axes_used(item: Any) -> int:
    if item is None or item is ...:
        return 0
    return item.ndim if isinstance(item, Variable) and item.dtype == bool_ else 1


def _picks(item: Variable, sizes: Shape) -> list[Variable]:
    if item.dtype != bool_:
        check_range(item, -sizes[0], sizes[0], None, "index")
        return [cast(item, int64)]
    if item.shape != sizes:
        raise IndexError(f"a mask of shape {item.shape} cannot index axes of shape {sizes}")
    return list(by_axis(true_places(item.reshape(sizes or 1))))
