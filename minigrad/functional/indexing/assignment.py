"""x[index] = value, as a copy of x or in place. The last of several writes to a place wins.

Writes go a row at a time, where a row is the axes after those that the index names.
"""

import math

from minigrad.autograd.function import Context, Function
from minigrad.autograd.primitives import copied
from minigrad.autograd.replaceable import replaceable
from minigrad.autograd.variable import Variable, wrap
from minigrad.backend.devices import namespace
from minigrad.backend.dtypes import bool_, int32, int64
from minigrad.backend.errors import ArgumentError
from minigrad.functional.arguments import Shape
from minigrad.functional.casting import cast
from minigrad.functional.elementwise.arithmetic import where
from minigrad.functional.indexing.embedding import take_rows
from minigrad.functional.indexing.subscripts import (
    Index,
    Slice,
    Unslice,
    numbering,
    picked,
    row_numbers,
)
from minigrad.functional.shape.views import reshaped


def with_values(x: Variable, index: Index, value: Variable) -> Variable:
    """A copy of x after `x[index] = value`."""
    if index.picks:
        places, row = rows_named(x, index)
        return with_places(x, places, value, row)
    shape = x.raw_array[index.basic].shape
    chosen = Unslice.apply(x.new_ones((), dtype=bool_), index.basic, x.shape)
    return where(chosen, Unslice.apply(fitted(value, shape), index.basic, x.shape), x)


def with_places(x: Variable, places: Variable, value: Variable, row: Shape = ()) -> Variable:
    """A copy of x with `value` in the rows of these numbers, which by default are flat places."""
    places, values = as_writes(places, value, row)
    if values.numel() == 0:
        return x + values.sum().to(x.dtype)
    return Put.apply(x, places, cast(values, x.dtype))


def write_rows(x: Variable, index: Index, value: Variable) -> None:
    """In the memory of a contiguous x, and outside the graph. The value may be a view of x."""
    places, row = rows_named(x, index)
    places, values = as_writes(places, value.detach(), row)
    if values.numel():
        put_values(x, places, copied(values))


def rows_named(x: Variable, index: Index) -> tuple[Variable, Shape]:
    """The numbers of the rows that make up x[index], and the shape of a row."""
    basic, picks = index
    axes, shape = sum(item is not None for item in basic[:-1]), x.raw_array.shape
    if picks and not index.needs_view() and slice not in map(type, picks):
        return row_numbers(picks, shape), shape[axes:]
    numbers = Slice.apply(numbering(shape[:axes], x), basic)
    return picked(numbers, picks) if picks else numbers, shape[axes:]


def as_writes(places: Variable, value: Variable, row: Shape) -> tuple[Variable, Variable]:
    """A vector of the places, and a matrix with the values for each."""
    values, count = fitted(value, (*places.shape, *row)), places.numel()
    if count >= 2**31:
        raise ArgumentError("an assignment through an index array takes fewer than 2**31 places")
    return reshaped(cast(places, int64), (count,)), reshaped(values, (count, math.prod(row)))


def fitted(value: Variable, shape: Shape) -> Variable:
    """An assigned value in the shape of its destination."""
    if value.raw_array.shape == shape:
        return value
    while value.ndim > len(shape) and len(value) == 1:
        value = value.squeeze(0)
    try:
        return value.expand(shape)
    except ValueError:
        raise ArgumentError(f"cannot assign shape {value.shape} to shape {shape}") from None


class Put(Function):
    """A copy of x after `put_values`. Only a write that lasts has a gradient."""

    @staticmethod
    def forward(ctx: Context, x: Variable, places: Variable, values: Variable) -> Variable:
        y, ctx.shape = copied(x), values.raw_array.shape
        ctx.save_for_backward(places, put_values(y, places, values))
        return y

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Variable | None, ...]:
        (places, lasted), width = ctx.saved_tensors, ctx.shape[1]
        needs_x, _, needs_values = ctx.needs_input_grad
        dx = Put.apply(dy, places, dy.new_zeros(ctx.shape)) if needs_x else None
        if not needs_values:
            return dx, None, None
        rows = reshaped(dy, (dy.numel() // width, width))
        return dx, None, where(lasted, take_rows(rows, places), 0)


@replaceable(edits="x")
def put_values(x: Variable, places: Variable, values: Variable) -> Variable:
    """x[places[i]] = values[i], for a contiguous x that is taken to have rows as long as those.

    Returns a column that says of each write whether it was the last to its place.
    """
    xp, named, rows = namespace(x.array), places.array, x.array.reshape(-1, values.shape[1])
    order, writers = xp.arange(len(named), dtype=int32), xp.empty(len(rows), int32)
    writers[named] = -1
    xp.maximum.at(writers, named, order)
    rows[named] = values.array[writers[named]]
    return wrap((writers[named] == order)[:, None])
