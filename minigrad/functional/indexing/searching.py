"""Find elements. Where the result's shape depends on the values, the host has to read them."""

import math
from collections.abc import Sequence
from typing import Any

from minigrad.autograd.variable import Variable, wrap
from minigrad.backend.dtypes import bool_, int32, int64, uint8
from minigrad.backend.errors import ArgumentError, ArgumentTypeError
from minigrad.functional.arguments import (
    check_integers,
    check_shape,
    check_variables,
    shape_of,
)
from minigrad.functional.casting import cast
from minigrad.functional.creation import arange
from minigrad.functional.elementwise import arithmetic
from minigrad.functional.elementwise.promotion import Operand, result_type
from minigrad.functional.indexing.embedding import take_rows
from minigrad.functional.indexing.subscripts import by_axis, true_places
from minigrad.functional.shape.views import broadcast_tensors, reshaped

__all__ = [
    "argwhere",
    "bucketize",
    "isin",
    "masked_select",
    "nonzero",
    "searchsorted",
    "unravel_index",
    "where",
]


def nonzero(input: Variable, *, as_tuple: bool = False) -> Any:
    """The places of the elements that are not 0: (count, ndim), or a Variable for each axis."""
    places = true_places(reshaped(cast(input, bool_), input.shape or (1,)))
    if as_tuple:
        return by_axis(places)
    return wrap(places.raw_array[: input.ndim].T, places.raw_storage)


def argwhere(input: Variable) -> Variable:
    return nonzero(input)


def unravel_index(indices: Variable, shape: int | Sequence[int]) -> tuple[Variable, ...]:
    """The coordinates, along each axis of a shape, of flat places."""
    check_integers("unravel_index", "indices", indices)
    sizes = shape_of([shape])
    return tuple(indices // math.prod(sizes[axis + 1 :]) % n for axis, n in enumerate(sizes))


def where(condition: Variable, input: Operand | None = None, other: Operand | None = None) -> Any:
    """`input` where the condition is true, and `other` elsewhere. With neither, `nonzero`."""
    if input is None and other is None:
        return nonzero(condition, as_tuple=True)
    if input is None or other is None:
        raise ArgumentTypeError("where: give both input and other, or neither")
    if isinstance(condition, Variable) and condition.dtype == uint8:  # as older programs' masks are
        condition = cast(condition, bool_)
    return arithmetic.where(condition, input, other)


def masked_select(input: Variable, mask: Variable) -> Variable:
    arithmetic.check_booleans("masked_select", mask)
    input, mask = broadcast_tensors(input, mask)
    return input[mask]


def isin(
    elements: Operand, test_elements: Operand, *, assume_unique: bool = False, invert: bool = False
) -> Variable:
    """Whether each element is among `test_elements`. `assume_unique` changes nothing."""
    if not isinstance(elements, Variable):
        if not isinstance(test_elements, Variable):
            raise ArgumentTypeError("isin: at least one argument must be a Variable")
        return (test_elements == elements).any() ^ invert
    if not isinstance(test_elements, Variable):
        found = elements == test_elements
    elif test_elements.numel() == 0:
        found = elements.new_zeros(elements.shape, dtype=bool_)
    else:
        rows = test_elements.detach().flatten().sort().values
        found = take_rows(rows, searchsorted(rows, elements).clamp(max=len(rows) - 1)) == elements
    return ~found if invert else found


def searchsorted(
    sorted_sequence: Variable,
    input: Operand,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Variable | None = None,
) -> Variable:
    """How many of a sorted row's elements lie below each value, or with `right`, not above it.

    Shapes: (S,) and any, or (..., S) and (..., N) with the same leading sizes. `sorter` is
    the `argsort` of rows that are not in order.
    """
    if side not in (None, "right", None if right else "left"):
        raise ArgumentError(f"searchsorted: side={side!r} does not go with right={right}")
    right = right or side == "right"
    if not isinstance(input, Variable):
        input = sorted_sequence.new_full((), input, dtype=result_type(sorted_sequence, input))
    check_variables("searchsorted", sorted_sequence, input)
    rows, leading = sorted_sequence.detach(), sorted_sequence.shape[:-1]
    if rows.ndim == 0 or (leading and leading != input.shape[:-1]):
        raise ArgumentError(f"searchsorted: cannot look shape {input.shape} up in {rows.shape}")
    if sorter is not None:
        check_shape("searchsorted", "sorter", sorter, rows.shape)
        rows = rows.gather(-1, sorter)
    length, flat, dtype = rows.shape[-1], rows.flatten(), int32 if out_int32 else int64
    found = input.new_zeros(input.shape, dtype=int64)
    if rows.numel() == 0:
        return cast(found, dtype)
    firsts = arange(0, len(flat), length, device=rows.device).reshape(leading and (*leading, 1))
    for bit in reversed(range(length.bit_length())):
        tried = arithmetic.minimum(found + 2**bit, length)
        probe = take_rows(flat, firsts + (tried - 1))
        beyond = (probe > input if right else probe >= input) | (probe != probe)  # NaN sorts last
        found = arithmetic.where(beyond, found, tried)
    return cast(found, dtype)


def bucketize(
    input: Operand, boundaries: Variable, *, out_int32: bool = False, right: bool = False
) -> Variable:
    """`searchsorted`, with its arguments the other way round."""
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)
