"""Write or add values at an index. Sums have a fixed order, and the last of several writes wins."""

import math
from collections.abc import Sequence

from minigrad.autograd.variable import Variable
from minigrad.backend.dtypes import FLOATS, int64, widened
from minigrad.backend.errors import ArgumentError, ArgumentTypeError
from minigrad.backend.layouts import allocation_of
from minigrad.functional.arguments import (
    Shape,
    axis_of,
    check_integers,
    check_values,
    check_variables,
    refuse,
)
from minigrad.functional.casting import cast
from minigrad.functional.creation import arange
from minigrad.functional.elementwise.arithmetic import check_booleans, where
from minigrad.functional.elementwise.promotion import Operand
from minigrad.functional.indexing.assignment import as_writes, rows_named, with_places
from minigrad.functional.indexing.embedding import (
    AddRows,
    AddRowsInto,
    AddRowsTo,
    check_range,
    take_rows,
)
from minigrad.functional.indexing.subscripts import checked_dim, numbering, parse
from minigrad.functional.shape.views import broadcast_tensors, reshaped

__all__ = [
    "index_add",
    "index_copy",
    "index_fill",
    "index_put",
    "masked_scatter",
    "scatter",
    "scatter_add",
]


def scatter(
    input: Variable,
    dim: int,
    index: Variable,
    src: Operand | None = None,
    *,
    value: float | None = None,
    reduce: str | None = None,
) -> Variable:
    """A copy with y[i, index[i, j]] = src[i, j] for dim 1, or with one number at those places.

    With `reduce="add"` it is `scatter_add`.
    """
    refuse("scatter", reduce=reduce not in (None, "add"))
    given = [x for x in (src, value) if x is not None]
    if len(given) != 1:
        raise ArgumentTypeError("scatter: give either src or value")
    places = flat_places("scatter", input, dim, index)
    values = covered_part("scatter", input, index, given[0])
    return _accumulated(input, places, values) if reduce else with_places(input, places, values)


def scatter_add(input: Variable, dim: int, index: Variable, src: Variable) -> Variable:
    """A copy with y[i, index[i, j]] += src[i, j] for dim 1, and likewise for any dim and rank."""
    places = flat_places("scatter_add", input, dim, index).reshape(index.shape)
    return _accumulated(input, places, covered_part("scatter_add", input, index, src))


def index_add(
    input: Variable, dim: int, index: Variable, source: Variable, *, alpha: float = 1
) -> Variable:
    """A copy with y[:, index[j]] += alpha * source[:, j] for dim 1."""
    if input.ndim == 0:
        return index_add(input.flatten(), dim, index, source.flatten(), alpha=alpha).squeeze(0)
    axis = _checked_axis("index_add", input, dim, index, source)
    if axis == 0:
        return _added(input, index.flatten(), source, alpha)
    y = _added(input.transpose(0, axis), index.flatten(), source.transpose(0, axis), alpha)
    return y.transpose(0, axis)


def index_add_here(
    input: Variable, dim: int, index: Variable, source: Variable, *, alpha: float = 1
) -> Variable:
    """`index_add` for an edit in place. It writes into the input itself where it can."""
    check_variables("index_add", input, source)
    array = input.raw_array
    simple = type(alpha) is int and alpha == 1 and dim == 0 and array.dtype in FLOATS
    if simple and array.ndim and array.flags.c_contiguous and input.view_of is None:
        apart = allocation_of(array) is not allocation_of(source.raw_array)
        if apart and input.raw_storage.layout is None:
            _axis_for("index_add", input, 0, index, source)
            return AddRowsInto.apply(input, source, reshaped(index, (len(source),)))
    return index_add(input, dim, index, source, alpha=alpha)


def index_copy(input: Variable, dim: int, index: Variable, source: Variable) -> Variable:
    """A copy with y[:, index[j]] = source[:, j] for dim 1."""
    if input.ndim == 0:
        return index_copy(input.flatten(), dim, index, source.flatten()).squeeze(0)
    axis = _checked_axis("index_copy", input, dim, index, source)
    return scatter(input, axis, _spread(input, axis, index), source)


def index_fill(input: Variable, dim: int, index: Variable, value: Operand) -> Variable:
    """A copy with y[:, index[j]] = value for dim 1. The index may count from the end."""
    if input.ndim == 0:
        return index_fill(input.flatten(), dim, index, value).squeeze(0)
    axis = _checked_axis("index_fill", input, dim, index, None)
    return scatter(input, axis, _spread(input, axis, index % (input.shape[axis] or 1)), value)


def index_put(
    input: Variable, indices: Sequence[Variable], values: Variable, accumulate: bool = False
) -> Variable:
    """A copy with y[*indices] = values, or with `accumulate`, y[*indices] += values."""
    _check_alike("index_put", input, values)
    places, row = rows_named(input, parse(input, tuple(indices)))
    return (_accumulated if accumulate else with_places)(input, places, values, row)


def masked_scatter(input: Variable, mask: Variable, source: Variable) -> Variable:
    """A copy with the first elements of `source`, in order, where the mask is true."""
    name = "masked_scatter"
    check_booleans(name, mask)
    _check_alike(name, input, source)
    input, mask = broadcast_tensors(input, mask)
    count = source.numel()
    check_values(
        f"{name}: the mask is true at over {count} places, the size of source", mask.sum() <= count
    )
    if count == 0:
        return input + cast(source.sum(), input.dtype)
    ranks = mask.flatten().cumsum(0).reshape(mask.shape) - 1
    # The other places read too. They are spread out, so that the gradient has no long sum of zeros.
    places = where(mask, ranks, numbering(mask.shape, mask)) % count
    return where(mask, take_rows(source.flatten(), places), input)


def one_hot(input: Variable, num_classes: int = -1) -> Variable:
    """(...) labels -> (..., V) integers. Without `num_classes`, the host reads the top label."""
    check_integers("one_hot", "labels", input)
    if num_classes == -1:
        num_classes = int(input.amax()) + 1
    check_range(input, 0, num_classes, None, "one_hot: label")
    return cast(input.unsqueeze(-1) == arange(num_classes, device=input.device), int64)


def _accumulated(x: Variable, places: Variable, values: Variable, row: Shape = ()) -> Variable:
    """`with_places`, where the values are added."""
    places, values = as_writes(places, values, row)
    rows = reshaped(x, (math.prod(x.shape[: x.ndim - len(row)]), values.shape[1]))
    return reshaped(_added(rows, places, values, 1), x.shape)


def _added(x: Variable, index: Variable, rows: Variable, alpha: float) -> Variable:
    if x.is_floating_point() and rows.dtype == x.dtype and type(alpha) is int and alpha == 1:
        return AddRowsTo.apply(x, rows, index)
    rows = cast(rows, widened(x.dtype) if x.is_floating_point() else int64)
    return cast(x.add(AddRows.apply(rows, index, len(x)), alpha=alpha), x.dtype)


def flat_places(name: str, x: Variable, dim: int, index: Variable) -> Variable:
    """For each element of the index, the flat place in x that it names."""
    axis = checked_dim(name, x, dim, index)
    shape, sizes = x.shape or (1,), index.shape or (1,)
    places = cast(index, int64) * math.prod(shape[axis + 1 :])
    others = [a for a in range(len(shape)) if a != axis]
    for a in others:
        counting = arange(sizes[a], device=x.device) * math.prod(shape[a + 1 :])
        places = places + counting.reshape(sizes[a], *[1] * (len(sizes) - a - 1))
    return places


def covered_part(name: str, x: Variable, index: Variable, src: Operand) -> Variable:
    """The part of `src` that the index covers."""
    if not isinstance(src, Variable):
        return x.new_full((), src)
    _check_alike(name, x, src)
    if src.ndim == 0:
        return src
    if src.ndim != index.ndim or any(map(int.__gt__, index.shape, src.shape)):
        raise ArgumentError(f"{name}: src of shape {src.shape} does not cover index {index.shape}")
    return src[tuple(map(slice, index.shape))]


def _checked_axis(
    name: str, x: Variable, dim: int, index: Variable, source: Variable | None
) -> int:
    axis = _axis_for(name, x, dim, index, source)
    length = x.raw_array.shape[axis]
    check_range(index, -length if source is None else 0, length, None, f"{name}: index")
    return axis


def _axis_for(name: str, x: Variable, dim: int, index: Variable, source: Variable | None) -> int:
    """With a check of all but the index's values."""
    check_variables(name, x, index)
    check_integers(name, "index", index)
    if index.ndim > 1:
        raise ArgumentError(f"{name}: cannot index shape {x.shape} by shape {index.shape}")
    axis, sizes = axis_of(name, dim, x.ndim), x.raw_array.shape
    if source is not None:
        _check_alike(name, x, source)
        if source.raw_array.shape != (shape := (*sizes[:axis], index.numel(), *sizes[axis + 1 :])):
            raise ArgumentError(f"{name}: source has shape {source.shape}, but must have {shape}")
    return axis


def _spread(x: Variable, axis: int, index: Variable) -> Variable:
    """An index of slices as an index of their elements."""
    after = x.shape[axis + 1 :]
    index = index.reshape(index.numel(), *[1] * len(after))
    return index.expand(*x.shape[:axis], -1, *after)


def _check_alike(name: str, x: Variable, source: Variable) -> None:
    check_variables(name, x, source)
    if source.dtype != x.dtype:
        raise ArgumentTypeError(
            f"{name}: cannot put {source.dtype} into {x.dtype}. Convert it with to()."
        )
