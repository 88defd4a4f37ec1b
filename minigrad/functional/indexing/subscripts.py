"""x[index].

An index is applied in two steps, as in PyTorch: its integers, slices and Nones make a view, and its
arrays then pick elements from that view.
"""

import math
import operator
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from minigrad.autograd.function import Addend, Context, Function
from minigrad.autograd.modes import mode, on_host, using
from minigrad.autograd.primitives import assign, copied
from minigrad.autograd.replaceable import on_arrays, replaceable, shortcut
from minigrad.autograd.variable import Variable, wrap
from minigrad.backend.devices import Array, is_array, namespace
from minigrad.backend.dtypes import bool_, int64, uint8
from minigrad.backend.errors import ArgumentError, ArgumentTypeError
from minigrad.backend.layouts import repeats
from minigrad.backend.symbols import Expression, Symbol
from minigrad.functional.arguments import Shape, axis_of, check_integers, check_variables
from minigrad.functional.casting import cast
from minigrad.functional.creation import arange
from minigrad.functional.elementwise.arithmetic import where
from minigrad.functional.elementwise.pointwise import evaluate
from minigrad.functional.indexing.embedding import (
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
    def backward(ctx: Context, dy: Variable) -> tuple[Any, ...]:
        picks, shape = ctx.saved_tensors, ctx.shape
        rows = _pick(numbering(shape[: len(picks)], dy), picks).flatten()
        return _slope(dy, rows, shape, len(picks)), *[None] * len(picks)


class LookUp(Function):
    """x[first] or x[first, second] in `shape`, for a contiguous x. Two arrays have one shape."""

    @staticmethod
    def forward(
        ctx: Context, x: Variable, first: Variable, second: Variable | int | None, shape: Shape
    ) -> Variable:
        y, rows = look_up(x, first, second, shape)
        ctx.save_for_backward(rows)
        ctx.shape, ctx.axes = x.raw_array.shape, 1 if second is None else 2
        return y

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Any, ...]:
        return _slope(dy, ctx.saved_tensors[0], ctx.shape, ctx.axes), None, None, None


def _slope(dy: Variable, rows: Variable, shape: Shape, axes: int) -> Variable | Addend:
    """The gradient of a Variable of `shape`, from that of some rows of its first `axes`."""
    dy = reshaped(dy, (len(rows.raw_array), math.prod(shape[axes:])))
    return gradient_of_rows(dy, rows, math.prod(shape[:axes]), shape)


@shortcut
def look_up(
    x: Variable, first: Variable, second: Variable | int | None, shape: Shape
) -> tuple[Variable, Variable]:
    """Also the number of each row, in new memory: the caller may edit the index before backward."""
    picks, sizes = ([first] if second is None else [first, second]), x.shape
    for pick, size in zip(picks, sizes, strict=False):
        if isinstance(pick, Variable):
            check_range(pick, -size, size, None, "index")
    rows = copied(first) if second is None else row_numbers(picks, sizes)
    x = reshaped(x, (math.prod(sizes[: len(picks)]), *sizes[len(picks) :]))
    rows = reshaped(rows, (rows.numel(),))
    return reshaped(take_rows_forward(x, rows), shape), rows


class Index(NamedTuple):
    basic: tuple[Any, ...]  # It ends with `...`, which stands for all whole axes at the end.
    picks: tuple[slice | Variable, ...]  # for the axes of the view; empty if there are no arrays

    def needs_view(self) -> bool:
        return any(item is not ALL for item in self.basic[:-1])


def getitem(x: Variable, index: Any) -> Variable:
    items = index if type(index) is tuple else (index,)
    if _is_mask(index, x.raw_array):
        items = index = by_axis(true_places(index))
    if (y := _looked_up(x, items)) is not None:
        return y
    basic, picks = parsed = parse(x, index)
    if not picks or parsed.needs_view():
        x = Slice.apply(x, basic)
    if len(picks) == 1 and isinstance(picks[0], Variable) and mode.grad_enabled and x.requires_grad:
        picks = (copied(picks[0]),)  # The caller may edit the index before the backward pass.
    return picked(x, picks) if picks else x


def _looked_up(x: Variable, items: tuple[Any, ...]) -> Variable | None:
    """`x[i]`, `x[i, j]` and `x[i, 3]`, with any Nones before and after. They need no parsing."""
    array = x.raw_array
    shape: Shape = ()
    while items and items[0] is None:
        items, shape = items[1:], (*shape, 1)
    if not (items and _is_positions(items[0], array) and array.flags.c_contiguous and array.size):
        return None
    first, second, sizes, own = items[0], None, array.shape, items[0].raw_array.shape
    if len(items) > 1 and len(sizes) > 1:
        is_number = type(item := items[1]) is int and -sizes[1] <= item < sizes[1]
        if is_number or (_is_positions(item, array) and item.raw_array.shape == own):
            second = item
    axes, shape = 1 if second is None else 2, shape + own
    for item in items[axes:]:
        if item is not None:
            return None
        shape += (1,)
    return LookUp.apply(x, first, second, shape + sizes[axes:]) if sizes else None


def _is_mask(index: Any, array: Array) -> bool:
    """Whether it is one for the array's first axis, or its first two."""
    own = index.raw_array if type(index) is Variable else None
    if own is None or own.dtype != bool_ or type(own) is not type(array):
        return False
    return 0 < own.ndim <= 2 and own.shape == array.shape[: own.ndim]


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
    rows = row_numbers(picks, shape)
    return take_rows(reshaped(x, (math.prod(shape[:count]), *shape[count:])), rows)


def row_numbers(picks: Sequence[Any], shape: Shape) -> Variable:
    """From an index for each of the first axes of a shape, to one index for them all."""
    try:
        return evaluate(_row_numbers(len(picks)), [*picks, *shape[: len(picks)]])[0]
    except ValueError:
        shapes = " and ".join(str(pick.shape) for pick in picks)
        raise IndexError(f"indices of shapes {shapes} do not broadcast together") from None


@cache
def _row_numbers(count: int) -> Expression:
    """Its inputs are the indices, and then their axes' sizes."""
    inputs, row = [Symbol(int64) for _ in range(2 * count)], None
    for pick, size in zip(inputs[:count], inputs[count:], strict=True):
        from_end = Symbol.of("less", [pick, 0], int64)
        place = Symbol.of("where", [from_end, Symbol.of("add", [pick, size], int64), pick], int64)
        before = row and Symbol.of("multiply", [row, size], int64)
        row = Symbol.of("add", [before, place], int64) if before else place
    return Expression(inputs, [row])  # type: ignore[list-item]


@on_arrays
def _pick(x: Array, picks: tuple[Any, ...]) -> Array:
    return x[picks]


def gather(input: Variable, dim: int, index: Variable) -> Variable:
    """y[i, j] = input[i, index[i, j]] for dim 1, and likewise for any dim and rank."""
    return gathered(input, checked_dim("gather", input, dim, index), index)


def checked_dim(name: str, x: Variable, dim: int, index: Variable) -> int:
    """Raise unless the index names places in x as `gather`'s does. Returns the axis."""
    check_variables(name, x, index)
    check_integers(name, "index", index)
    axis, shape, sizes = axis_of(name, dim, x.ndim), x.shape or (1,), index.shape or (1,)
    if len(sizes) != len(shape) or any(n > shape[a] for a, n in enumerate(sizes) if a != axis):
        raise ArgumentError(f"{name}: index of shape {index.shape} does not fit in {x.shape}")
    check_range(index, 0, shape[axis], None, f"{name}: index")
    return axis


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
    if axis == 0:
        return take_rows(input, reshaped(index, (index.numel(),)))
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
        if basic[-1] == ALL:
            basic.pop()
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
