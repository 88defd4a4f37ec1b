"""`scatter_reduce`: the sum, mean or extreme of the values that land on each place."""

from minigrad.autograd.variable import Variable
from minigrad.backend.dtypes import float32, int64
from minigrad.functional.casting import cast, widen
from minigrad.functional.creation import arange
from minigrad.functional.elementwise.arithmetic import where
from minigrad.functional.indexing.assignment import with_places
from minigrad.functional.indexing.embedding import AddRows, take_rows
from minigrad.functional.indexing.scatter import covered_part, flat_places
from minigrad.functional.indexing.sorting import argsort
from minigrad.functional.shape.cat_split import cat

__all__ = ["scatter_reduce"]


def scatter_reduce(
    input: Variable,
    dim: int,
    index: Variable,
    src: Variable,
    reduce: str,
    *,
    include_self: bool = True,
) -> Variable:
    """`scatter_add`, with "sum", "mean", "amax" or "amin". Tied extremes share the gradient.

    Without `include_self`, the input's value counts only at places that receive no other.
    """
    name = "scatter_reduce"
    if reduce not in ("sum", "mean", "amax", "amin"):
        error = NotImplementedError if reduce == "prod" else ValueError
        raise error(f"{name}: reduce must be 'sum', 'mean', 'amax' or 'amin', not {reduce!r}")
    places = flat_places(name, input, dim, index).flatten()
    x = (widen(input) if input.is_floating_point() else cast(input, int64)).flatten()
    values = cast(covered_part(name, input, index, src), x.dtype).expand(index.shape).flatten()
    if include_self:
        places, values = cat([arange(len(x), device=x.device), places]), cat([x, values])
    counts = AddRows.apply(places.new_ones(len(places), dtype=float32), places, len(x))
    if reduce in ("amax", "amin"):
        y = _extremes(x, places, values, reduce == "amax")
    else:
        y = AddRows.apply(values, places, len(x))
    if reduce == "mean":
        y = y / counts.clamp(1) if y.is_floating_point() else y // counts.clamp(1).long()
    return cast(where(counts > 0, y, x), input.dtype).reshape(input.shape)


def _extremes(x: Variable, places: Variable, values: Variable, largest: bool) -> Variable:
    """Of values written in order, the last at each place wins. NaN sorts last."""
    plain = values.detach()
    order = argsort(plain if largest else -plain if plain.is_floating_point() else ~plain)
    peaks = with_places(x.detach(), take_rows(places, order), take_rows(plain, order))
    if not values.requires_grad:
        return peaks
    won = (plain == take_rows(peaks, places)) & plain.isfinite()
    ties = AddRows.apply(cast(won, float32), places, len(x)).clamp(1)
    zeros = where(won, values - plain, 0)  # with the gradient of the winners
    return peaks + AddRows.apply(zeros, places, len(x)) / ties
