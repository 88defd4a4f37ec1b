"""Order values along an axis. Equal values keep their order, and NaN counts as the largest."""

from minigrad.autograd.replaceable import replaceable
from minigrad.autograd.variable import Variable, wrap
from minigrad.backend.devices import namespace
from minigrad.functional.arguments import axis_of
from minigrad.functional.casting import widen
from minigrad.functional.indexing import gather
from minigrad.functional.reductions import Ranked
from minigrad.functional.views import as_rows


def topk(
    input: Variable, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Ranked:
    """The k largest or smallest values and their places. They always come sorted."""
    axis = axis_of("topk", dim, input.ndim)
    x = input.detach().transpose(axis, -1) if input.ndim else input.detach().reshape(1)
    if not 0 <= k <= x.shape[-1]:
        raise ValueError(f"topk: cannot take {k} of {x.shape[-1]} values")
    places = top_places(as_rows(x), k, largest).reshape(*x.shape[:-1], k)
    places = places.transpose(axis, -1) if input.ndim else places.squeeze()
    return Ranked(gather(input, axis, places), places)


@replaceable
def top_places(x: Variable, k: int, largest: bool) -> Variable:
    """(rows, k) places in each row of x, best first."""
    values = widen(x).data
    xp = namespace(values)
    if not largest:
        return wrap(xp.argsort(values, axis=1, kind="stable")[:, :k].copy())
    # Sorting the mirror image and reading it backwards keeps equal values in order.
    mirrored = xp.argsort(values[:, ::-1], axis=1, kind="stable")[:, ::-1]
    return wrap(x.shape[1] - 1 - mirrored[:, :k])
