"""Statistics along axes that are built from sums and products."""

import math
from typing import Any

from minigrad.autograd.variable import Variable
from minigrad.backend.dtypes import DType, float32, float64, int64, widened
from minigrad.backend.errors import ArgumentError
from minigrad.functional.arguments import Dims, axes_of, check_floats, check_variables
from minigrad.functional.casting import cast, widen
from minigrad.functional.elementwise.arithmetic import where
from minigrad.functional.elementwise.promotion import check_broadcast, result_type
from minigrad.functional.reductions.sums_extremes import count_along, guarded_power
from minigrad.functional.shape.cat_split import cat
from minigrad.functional.shape.views import as_rows, atleast_2d, movedim

__all__ = [
    "corrcoef",
    "count_nonzero",
    "cov",
    "logsumexp",
    "mulsum",
    "nanmean",
    "nansum",
    "prod",
    "std",
    "std_mean",
    "var",
    "var_mean",
]


def var(
    input: Variable,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Variable:
    """sum((x - mean)^2) / (n - correction). The correction is 1, or 0 if not `unbiased`."""
    return cast(_variance("var", input, dim, unbiased, keepdim, correction), input.dtype)


def std(
    input: Variable,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Variable:
    """The root of `var`. The gradient is 0 where all the values are equal."""
    variance = _variance("std", input, dim, unbiased, keepdim, correction)
    return cast(guarded_power(variance, 0.5), input.dtype)


def var_mean(
    input: Variable, dim: Dims = None, *args: Any, **options: Any
) -> tuple[Variable, Variable]:
    """`var`, whose arguments it takes, and the mean."""
    return _with_mean(var(input, dim, *args, **options), input, dim)


def std_mean(
    input: Variable, dim: Dims = None, *args: Any, **options: Any
) -> tuple[Variable, Variable]:
    """`std`, whose arguments it takes, and the mean."""
    return _with_mean(std(input, dim, *args, **options), input, dim)


def _with_mean(spread: Variable, x: Variable, dim: Dims) -> tuple[Variable, Variable]:
    return spread, x.mean(None if isinstance(dim, bool) else dim).reshape(spread.shape)


def _variance(
    name: str,
    x: Variable,
    dim: Dims,
    unbiased: bool | None,
    keepdim: bool,
    correction: float | None,
) -> Variable:
    check_floats(name, x)
    if isinstance(dim, bool):  # PyTorch also has var(input, unbiased)
        dim, unbiased = None, dim
    if correction is None:
        correction = 1 if unbiased is None else int(unbiased)
    elif unbiased is not None:
        raise ArgumentError(f"{name}: give unbiased or correction, not both")
    axes, x = axes_of(name, dim, x.ndim), widen(x)
    squares = (x - x.mean(axes, keepdim=True)).square().sum(axes, keepdim)
    return squares / max(count_along(x, axes) - correction, 0)


def logsumexp(input: Variable, dim: Dims, keepdim: bool = False) -> Variable:
    """log(sum(exp(x))), without overflow. Where all are -inf, so is it, with a gradient of 0."""
    axes = axes_of("logsumexp", dim, input.ndim)
    dtype = input.dtype if input.is_floating_point() else float32
    x = cast(input, widened(dtype))
    peak = x.detach().amax(axes, True) if count_along(x, axes) else x.new_zeros(())
    peak = where(peak.isfinite(), peak, 0)
    total = (x - peak).exp().sum(axes, keepdim=True)
    y = where(total == 0, -math.inf, where(total == 0, 1, total).log() + peak)
    return cast(y if keepdim else y.squeeze(axes), dtype)


def prod(
    input: Variable, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Variable:
    """The product, taken in pairs, so that its derivatives are right at zeros too."""
    axes = axes_of("prod", dim, input.ndim)
    x, dtype = accumulating(input, dtype)
    rows = as_rows(movedim(x, axes, range(-len(axes), 0)), len(axes))
    padding = 2 ** max(rows.shape[1] - 1, 0).bit_length() - rows.shape[1]
    rows = cat([rows, rows.new_ones(len(rows), padding)], 1)
    while rows.shape[1] > 1:
        left, right = rows.chunk(2, 1)
        rows = left * right
    y = rows.reshape([1 if axis in axes else n for axis, n in enumerate(x.shape)])
    return cast(y if keepdim else y.squeeze(axes), dtype)


def accumulating(x: Variable, dtype: DType | None) -> tuple[Variable, DType]:
    """x in 64 bits, for a long chain of sums or products, and the type of the result."""
    if dtype is None:
        dtype = x.dtype if x.is_floating_point() else int64
    x = cast(x, dtype)
    return cast(x, float64 if x.is_floating_point() else int64), dtype


def mulsum(
    input: Variable,
    other: Variable,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    skip_nan: bool = False,
) -> Variable:
    """sum(input * other) along `dim`. With `skip_nan`, a pair that holds a NaN adds nothing."""
    check_variables("mulsum", input, other)
    check_broadcast("mulsum", input, other)
    axes = axes_of("mulsum", dim, max(input.ndim, other.ndim))
    a, b = widen(input), widen(other)
    if skip_nan:
        skipped = a.isnan() | b.isnan()
        a, b = where(skipped, 0, a), where(skipped, 0, b)
    y = (a * b).sum(axes, keepdim)
    return cast(y, result_type(input, other)) if y.is_floating_point() else y


def nansum(
    input: Variable, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Variable:
    axes = axes_of("nansum", dim, input.ndim)
    return where(input.isnan(), 0, input).sum(axes, keepdim, dtype=dtype)


def nanmean(input: Variable, dim: Dims = None, keepdim: bool = False) -> Variable:
    check_floats("nanmean", input)
    axes = axes_of("nanmean", dim, input.ndim)
    count = (~input.isnan()).sum(axes, keepdim)
    return cast(nansum(widen(input), axes, keepdim) / count, input.dtype)


def count_nonzero(input: Variable, dim: Dims = None) -> Variable:
    return (input != 0).sum(axes_of("count_nonzero", dim, input.ndim))


def cov(input: Variable, *, correction: int = 1) -> Variable:
    """The covariance of each pair of rows: (N, observations) -> (N, N). One row gives a number."""
    check_floats("cov", input)
    if input.ndim > 2:
        raise ArgumentError(f"cov: expected a matrix, but got shape {input.shape}")
    x = atleast_2d(widen(input))
    x = x - x.mean(1, keepdim=True)
    return cast(x @ x.T / max(x.shape[1] - correction, 0), input.dtype).squeeze()


def corrcoef(input: Variable) -> Variable:
    """`cov` of rows that are scaled to a variance of 1."""
    check_floats("corrcoef", input)
    x = widen(input)
    y = cov(x / x.std(-1, keepdim=True))
    return cast(y + (y.clamp(-1, 1) - y).detach(), input.dtype)  # only rounding can pass 1
