"""Order values along an axis. Equal values keep their order, and NaN counts as the largest."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.autograd.replaceable import on_arrays, replaceable
from minigrad.autograd.variable import Variable
from minigrad.backend.devices import Array, namespace
from minigrad.backend.dtypes import int64
from minigrad.backend.errors import ArgumentError
from minigrad.functional.arguments import axes_of, axis_of, check_floats, check_values
from minigrad.functional.casting import cast, widen
from minigrad.functional.creation import arange
from minigrad.functional.elementwise.arithmetic import where
from minigrad.functional.indexing.embedding import take_rows
from minigrad.functional.indexing.subscripts import gather, gathered
from minigrad.functional.reductions.sums_extremes import Ranked, picked
from minigrad.functional.shape.views import as_rows

__all__ = ["argsort", "kthvalue", "median", "mode", "quantile", "sort", "topk"]

PARTS = 16  # of a long row, for each value that is wanted of it


def topk(
    input: Variable, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Ranked:
    """The k largest or smallest values and their places. They always come sorted."""
    length = (input.shape or (1,))[axis_of("topk", dim, input.ndim)]
    if not 0 <= k <= length:
        raise ArgumentError(f"topk: cannot take {k} of {length} values")
    places = _along("topk", input, dim, lambda rows: top_places(rows, k, largest))
    return Ranked(gathered(input, dim, places), places)


def sort(input: Variable, dim: int = -1, descending: bool = False, stable: bool = False) -> Ranked:
    """The values in order, and their places. The order is always stable."""
    places = _along("sort", input, dim, lambda rows: _order(rows, descending))
    return Ranked(gathered(input, dim, places), places)


def argsort(
    input: Variable, dim: int = -1, descending: bool = False, stable: bool = False
) -> Variable:
    return _along("argsort", input, dim, lambda rows: _order(rows, descending))


def median(input: Variable, dim: int | None = None, keepdim: bool = False) -> Any:
    """The lower of the middle values, or NaN if there is one; with `dim`, also its place."""
    if dim is None:
        return median(input.flatten(), 0).values
    if (input.shape or (1,))[axis_of("median", dim, input.ndim)] == 0:
        raise ArgumentError(f"median: shape {input.shape} has no elements to choose from")
    return picked(input, _along("median", input, dim, _middle), dim, keepdim)


def kthvalue(input: Variable, k: int, dim: int = -1, keepdim: bool = False) -> Ranked:
    """The k-th smallest value, counting from 1, and its place."""
    length = (input.shape or (1,))[axis_of("kthvalue", dim, input.ndim)]
    if not 1 <= k <= length:
        raise ArgumentError(f"kthvalue: there is no value number {k} among {length}")
    places = _along("kthvalue", input, dim, lambda rows: _order(rows, False)[:, k - 1 : k])
    return picked(input, places, dim, keepdim)


def mode(input: Variable, dim: int = -1, keepdim: bool = False) -> Ranked:
    """The smallest of the commonest values, and its last place."""
    if (input.shape or (1,))[axis_of("mode", dim, input.ndim)] == 0:
        raise ArgumentError(f"mode: shape {input.shape} has no elements to choose from")
    return picked(input, _along("mode", input, dim, _commonest), dim, keepdim)


def quantile(
    input: Variable,
    q: float | Variable,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Variable:
    """The value with a share q of the others below it. A vector of shares adds a first axis.

    Between two values it is "linear", their "midpoint", or the "lower", "higher" or "nearest" one.
    """
    check_floats("quantile", input)
    if interpolation not in ("linear", "midpoint", "lower", "higher", "nearest"):
        raise ArgumentError(f"quantile: there is no interpolation {interpolation!r}")
    axes = axes_of("quantile", dim, input.ndim)
    rows = sort(as_rows(widen(input).movedim(axes, range(-len(axes), 0)), len(axes))).values.T
    shares = cast(q, rows.dtype) if isinstance(q, Variable) else rows.new_full((), q)
    if len(rows) == 0 or shares.ndim > 1:
        raise ArgumentError(
            f"quantile: shape {input.shape} has no quantiles of shape {shares.shape}"
        )
    check_values("quantile: q must be between 0 and 1", (shares >= 0) & (shares <= 1))
    ranks = shares.nan_to_num().clamp(0, 1) * (len(rows) - 1)
    if rounding := {"lower": ranks.floor, "higher": ranks.ceil, "nearest": ranks.round}.get(
        interpolation
    ):
        ranks = rounding()
    below, above = (take_rows(rows, cast(x, int64)) for x in (ranks.floor(), ranks.ceil()))
    y = below.lerp(above, 0.5 if interpolation == "midpoint" else ranks.frac().unsqueeze(-1))
    y = where(rows[-1].isnan(), rows[-1], y)
    shape = [1 if a in axes else n for a, n in enumerate(input.shape) if keepdim or a not in axes]
    return cast(y, input.dtype).reshape([*shares.shape, *shape])


def _along(name: str, x: Variable, dim: int, choose: Callable[[Variable], Variable]) -> Variable:
    """The places that `choose` finds in each row of a matrix, along any axis of x."""
    axis = axis_of(name, dim, x.ndim)
    if x.ndim == 0:
        return choose(x.detach().reshape(1, 1)).squeeze()
    x = x.detach().transpose(axis, -1)
    places = choose(as_rows(x))
    return places.reshape(*x.shape[:-1], places.shape[1]).transpose(axis, -1)


@replaceable
def top_places(x: Variable, k: int, largest: bool) -> Variable:
    """(rows, k) places in each row of x, best first."""
    if not x.is_cuda and len(x) and 0 < PARTS * k < x.shape[1] and x.is_floating_point():
        return _few_of_many(widen(x), k, largest)
    return _order(x, largest)[:, :k].contiguous()


@on_arrays
def _few_of_many(x: Array, k: int, largest: bool) -> Array:
    """Sort only the values that may be among their row's best k.

    A row is dealt into parts. Its k-th best value is at least as good as the k-th best of theirs.
    """
    parts = x[:, : x.shape[1] - x.shape[1] % (PARTS * k)].reshape(len(x), -1, PARTS * k)
    if largest:
        is_out = x < np.partition(parts.max(1), -k)[:, -k, None]
    else:
        is_out = x > np.partition(parts.min(1), k - 1)[:, k - 1, None]
    if np.count_nonzero(is_out) < x.size // 2:  # Most values tie.
        return _order_of(x, largest)[:, :k].copy()
    rows, columns = np.divmod(np.flatnonzero(~is_out), x.shape[1])
    order = _order_of(x[None, rows, columns], largest)[0]
    order = order[np.argsort(rows[order], kind="stable")]
    return columns[order[np.searchsorted(rows, np.arange(len(x)))[:, None] + np.arange(k)]]


@replaceable
def likeliest(
    logits: Variable, allowed: Variable, banned: Variable, k: int
) -> tuple[Variable, Variable, Variable]:
    """The k largest values (R, k) in each row of `allowed`, their places, and logsumexp(logits).

    Both matrices are (R, V), and they may be one. A value counts as -inf if it is NaN, or if its
    column is `banned` (V,).
    """
    logits, allowed = widen(logits), widen(allowed)
    best, places = topk(where(banned | allowed.isnan(), -math.inf, allowed), k)
    top = logits.amax(1, keepdim=True)
    return best, places, (logits - top).exp().sum(1, keepdim=True).log() + top


def _order(x: Variable, descending: bool) -> Variable:
    return _argsort(widen(x), descending) if x.numel() else x.new_zeros(x.shape, dtype=int64)


def _order_of(values: Array, descending: bool) -> Array:
    xp = namespace(values)
    if not descending:
        return xp.argsort(values, axis=1, kind="stable")
    # Sorting the mirror image and reading it backwards keeps equal values in order.
    return values.shape[1] - 1 - xp.argsort(values[:, ::-1], axis=1, kind="stable")[:, ::-1]


_argsort = on_arrays(_order_of)


def _middle(x: Variable) -> Variable:
    order = _order(x, descending=False)
    return where(x.isnan().any(1), order[:, -1], order[:, (x.shape[1] - 1) // 2]).unsqueeze(1)


def _commonest(x: Variable) -> Variable:
    values, order = sort(x)
    places = arange(x.shape[1], device=x.device)
    run_starts = where(values != values.roll(1, 1), places, 0).cummax(1).values
    return gather(order, 1, (places - run_starts).argmax(1, keepdim=True))
