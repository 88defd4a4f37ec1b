"""Look rows up by index, and its transpose: sum rows by index, in a fixed order."""

import math
from dataclasses import dataclass
from typing import Any

from minigrad.autograd.function import Addend, Context, Function, needs_no_node
from minigrad.autograd.modes import mode
from minigrad.autograd.replaceable import replaceable
from minigrad.autograd.variable import Variable, wrap
from minigrad.backend.devices import namespace
from minigrad.backend.dtypes import int64
from minigrad.backend.errors import ArgumentError
from minigrad.functional.arguments import Shape, check_integers, check_variables, refuse
from minigrad.functional.casting import cast, widen
from minigrad.functional.elementwise.arithmetic import where
from minigrad.functional.shape.views import reshaped


class TakeRows(Function):
    """y[i] = x[index[i]], for a 1-d index, which may count from the end."""

    @staticmethod
    def forward(ctx: Context, x: Variable, index: Variable) -> Variable:
        ctx.save_for_backward(index)
        ctx.shape = x.raw_array.shape
        return take_rows_forward(x, index)

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Variable | Addend, None]:
        return gradient_of_rows(dy, ctx.saved_tensors[0], ctx.shape[0], ctx.shape), None


@dataclass(slots=True)
class _Rows(Addend):
    """Many lookups in one table cost what their rows do, and not each a pass over the table."""

    values: Variable
    index: Variable
    count: int
    shape: Shape

    def dense(self) -> Variable:
        if needs_no_node():
            return reshaped(add_rows_forward(self.values, self.index, self.count, None), self.shape)
        return reshaped(AddRows.apply(self.values, self.index, self.count), self.shape)

    def added_to(self, total: Variable | None, in_place: bool) -> Variable:
        """The bits are those of `total + dense()`, which has no negative zeros."""
        if total is None:
            return self.dense()
        if not total.is_contiguous():
            return total + self.dense()
        total = total if in_place else total + 0
        rows = reshaped(total, (self.count, *self.values.raw_array.shape[1:]))
        add_rows_into(rows, self.index, self.values, None)
        return total


def gradient_of_rows(dy: Variable, index: Variable, count: int, shape: Shape) -> Variable | Addend:
    """The gradient of `count` rows, in `shape`, from that of the rows which the index names."""
    rows = _Rows(dy, index, count, shape)
    return rows.dense() if mode.grad_enabled or mode.monitor else rows


class AddRows(Function):
    """y[j] = the sum of the x[i] with index[i] = j, for each j below `count`."""

    @staticmethod
    def forward(ctx: Context, x: Variable, index: Variable, count: int) -> Variable:
        ctx.save_for_backward(index)
        return add_rows_forward(x, index, count, None)

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Variable, None, None]:
        return TakeRows.apply(dy, *ctx.saved_tensors), None, None


class AddRowsTo(Function):
    """y = start + AddRows(x, index), which is rounded only once."""

    @staticmethod
    def forward(ctx: Context, start: Variable, x: Variable, index: Variable) -> Variable:
        ctx.save_for_backward(index)
        return add_rows_forward(x, index, len(start), start)

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Variable, Variable | None, None]:
        take = take_rows_forward if needs_no_node() else TakeRows.apply
        return dy, take(dy, *ctx.saved_tensors) if ctx.needs_input_grad[1] else None, None


class AddRowsInto(AddRowsTo):
    """`index_add` in the memory of `start`, at a cost that does not grow with its size."""

    @staticmethod
    def forward(ctx: Context, start: Variable, x: Variable, index: Variable) -> Variable:
        ctx.save_for_backward(index)
        add_rows_into(start, index, x, "index_add: index")
        return start


class DivideGradient(Function):
    """A copy of x, whose gradient is divided on its way back."""

    @staticmethod
    def forward(ctx: Context, x: Variable, divisor: Variable) -> Variable:
        ctx.save_for_backward(divisor)
        return x.clone()

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Variable, None]:
        return widen(dy) / ctx.saved_tensors[0], None


@replaceable
def take_rows_forward(x: Variable, index: Variable) -> Variable:
    return wrap(x.array.take(index.array, axis=0))


@replaceable
def add_rows_forward(x: Variable, index: Variable, count: int, start: Variable | None) -> Variable:
    values, width = widen(x).array, math.prod(x.shape[1:])
    xp = namespace(values)
    total = xp.zeros(count * width, values.dtype)
    places = cast(index, int64).array[:, None] * width + xp.arange(width)
    xp.add.at(total, places.ravel(), values.ravel())  # NumPy's is only quick in one dimension
    y = wrap(total.reshape(count, *x.shape[1:]))
    return cast(y if start is None else y + start, x.dtype)


@replaceable(edits="x")
def add_rows_into(x: Variable, index: Variable, values: Variable, what: str | None) -> None:
    """x[index[i]] += values[i], for a contiguous x that shares no memory with the values.

    A user's index is checked, and `what` names it. Without that, the values are a gradient: those
    of a row are summed and rounded before they are added to it.
    """
    if what:
        check_range(index, 0, len(x), None, what)
    named: Any = ...
    if x.numel() > 64 * len(index) + 2**15:  # Only then does it pay to sort out the named rows.
        from_start = cast(index, int64).array % len(x)
        named, places = namespace(from_start).unique(from_start, return_inverse=True)
        index = wrap(places)
    start = wrap(x.array[named])
    sums = add_rows_forward(values, index, len(start), start if what else None)
    x.array[named] = (sums if what else start + sums).array


def take_rows(x: Variable, index: Variable) -> Variable:
    """x[index] for an index of any shape that is known to be in range."""
    y = TakeRows.apply(x, reshaped(index, (index.numel(),)))
    return reshaped(y, (*index.shape, *x.shape[1:]))


@replaceable  # the GPU does not wait for the answer: it raises at the next read by the host
def check_range(index: Variable, low: int, high: int, ignored: int | None, what: str) -> None:
    """Raise unless low <= index < high, wherever it is not `ignored`."""
    values = index.array
    outside = (values < low) | (values >= high)
    if ignored is not None:
        outside &= values != ignored
    if outside.any():
        raise IndexError(f"{what} {values[outside][0]} is out of range for size {high}")


def embedding(
    input: Variable,
    weight: Variable,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Variable:
    """The rows of `weight` (V, D) that `input` names. Row `padding_idx` gets no gradient.

    With `max_norm`, the named rows that are longer than that are first shortened, in place.
    `scale_grad_by_freq` divides each row's gradient by how often the row is named.
    """
    refuse("embedding", sparse=sparse)
    check_variables("embedding", input, weight)
    check_integers("embedding", "ids", input)
    if weight.ndim != 2:
        raise ArgumentError(f"embedding: weight must be a matrix, but has shape {weight.shape}")
    count = len(weight)
    check_range(input, 0, count, None, "embedding: id")
    if max_norm is not None:
        lengths = widen(weight.detach()).norm(norm_type, 1)
        too_long = (lengths > max_norm) & (_uses(input, count) > 0)
        weight.detach().mul_(where(too_long, max_norm / (lengths + 1e-7), 1).unsqueeze(1))
    y = take_rows(weight, input)
    if scale_grad_by_freq:
        y = DivideGradient.apply(y, take_rows(_uses(input, count), input).unsqueeze(-1))
    if padding_idx is None:
        return y
    if not -count <= padding_idx < count:
        raise IndexError(f"embedding: padding_idx {padding_idx} is out of range for size {count}")
    return where((input == padding_idx % count).unsqueeze(-1), y.detach(), y)


def _uses(ids: Variable, count: int) -> Variable:
    """How often each of `count` rows is named."""
    return AddRows.apply(ids.new_ones(ids.numel(), dtype=int64), ids.flatten(), count)
