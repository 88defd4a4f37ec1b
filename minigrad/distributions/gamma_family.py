"""The distributions that are drawn through gamma variates."""

# ruff: noqa: RUF012  (`arg_constraints` is a dict of the class, as in PyTorch)

import math
from collections.abc import Sequence

import minigrad.functional as F
from minigrad.autograd.function import Context, Function, once_differentiable
from minigrad.autograd.variable import Variable
from minigrad.distributions import constraints
from minigrad.distributions.distribution import Distribution
from minigrad.distributions.utils import (
    broadcast_all,
    normal_noise,
    precision,
    smallest,
    uniform_noise,
)
from minigrad.functional.arguments import Shape
from minigrad.functional.elementwise.promotion import Operand

TRIALS = 10  # Each succeeds 19 times in 20, so fewer than one draw in 10**13 has none that does.
STEP = 1 / 6  # of the integral in a draw's gradient


def log_gamma_noise(concentration: Variable, shape: Shape) -> Variable:
    """Logarithms of draws at a rate of 1, in float64."""
    a = concentration.double().expand(shape)
    return AtItsQuantile.apply(a, _log_draws(a.detach()))


def _log_draws(a: Variable) -> Variable:
    """By Marsaglia and Tsang's method (2000)."""
    shape = a.shape
    d = F.where(a < 1, a + 1, a) - 1 / 3
    x, u = normal_noise((TRIALS, *shape), a), uniform_noise((TRIALS, *shape), a)
    v = ((1 + x / (9 * d).sqrt()) ** 3).clamp(smallest(a))
    accepted = u.log() < x * x / 2 + d * (1 - v + v.log())
    first = v.gather(0, accepted.int().argmax(0, keepdim=True)).squeeze(0)
    # Below 1, it is a draw for a + 1 times a power of a uniform number.
    return (d * first).log() + F.where(a < 1, uniform_noise(shape, a).log() / a, 0)


class AtItsQuantile(Function):
    """y, the logarithm of a draw, as the function of `a` that keeps the same share below it."""

    @staticmethod
    def forward(ctx: Context, a: Variable, y: Variable) -> Variable:
        ctx.save_for_backward(a, y)
        return y.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Context, dy: Variable) -> tuple[Variable, None]:
        return dy * _quantile_slope(*ctx.saved_tensors), None


def _quantile_slope(a: Variable, y: Variable) -> Variable:
    """dy/da: the integral from y to either infinity of (z - digamma(a)) q(z) / q(y).

    q(z) is the density of y, which is proportional to exp(a z - exp(z)). The integral goes away
    from its peak, by the trapezoid rule in t, where z lies exp(t - exp(-t)) / decay from y.
    """
    x = y.exp()
    rises, decay = x > a.clamp(1), (x - a).abs() + a.sqrt()
    signed_decay = F.where(rises, decay, -F.minimum(decay, a))
    t = F.arange(-3.25, 4.5, STEP, dtype=a.dtype, device=a.device).view(-1, *[1] * a.ndim)
    gap = (t - (-t).exp()).exp() / signed_decay
    density = (a * gap - x * gap.expm1()).exp()
    return ((y + gap - a.digamma()) * density * gap * (1 + (-t).exp())).sum(0) * STEP


class Gamma(Distribution):
    arg_constraints = {"concentration": constraints.positive, "rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True

    def __init__(
        self, concentration: Operand, rate: Operand, validate_args: bool | None = None
    ) -> None:
        self.concentration, self.rate = broadcast_all(concentration, rate)
        super().__init__(self.concentration.shape, (), validate_args)

    @property
    def mean(self) -> Variable:
        return self.concentration / self.rate

    @property
    def mode(self) -> Variable:
        return ((self.concentration - 1) / self.rate).clamp(0)

    @property
    def variance(self) -> Variable:
        return self.concentration / self.rate**2

    def rsample(self, sample_shape: Sequence[int] = ()) -> Variable:
        x = log_gamma_noise(self.concentration, self._extended_shape(sample_shape)).exp()
        return (x / self.rate).to(self.rate.dtype).clamp(smallest(self.rate))

    def log_prob(self, value: Variable) -> Variable:
        self._validate_sample(value)
        a = self.concentration
        return F.xlogy(a, self.rate) + F.xlogy(a - 1, value) - self.rate * value - a.lgamma()

    def entropy(self) -> Variable:
        a = self.concentration
        return a - self.rate.log() + a.lgamma() + (1 - a) * a.digamma()


class Dirichlet(Distribution):
    """Shares that add up to 1 along the last axis."""

    arg_constraints = {"concentration": constraints.independent(constraints.positive, 1)}
    support = constraints.simplex
    has_rsample = True

    def __init__(self, concentration: Variable, validate_args: bool | None = None) -> None:
        if concentration.ndim == 0:
            raise ValueError("Dirichlet: concentration needs an axis for the shares")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)

    @property
    def mean(self) -> Variable:
        return self.concentration / self.concentration.sum(-1, keepdim=True)

    @property
    def mode(self) -> Variable:
        """If every concentration is below 1, each corner is a peak, and this is the first."""
        a = self.concentration
        corner = F.arange(a.shape[-1], device=a.device) == 0
        weights = F.where((a < 1).all(-1, keepdim=True), corner.to(a.dtype), (a - 1).clamp(0))
        return weights / weights.sum(-1, keepdim=True)

    @property
    def variance(self) -> Variable:
        return self.mean * (1 - self.mean) / (self.concentration.sum(-1, keepdim=True) + 1)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Variable:
        a = self.concentration
        shares = log_gamma_noise(a, self._extended_shape(sample_shape)).softmax(-1)
        return shares.to(a.dtype).clamp(smallest(a), 1 - precision(a) / 2)

    def log_prob(self, value: Variable) -> Variable:
        self._validate_sample(value)
        return F.xlogy(self.concentration - 1, value).sum(-1) - log_beta(self.concentration)

    def entropy(self) -> Variable:
        a = self.concentration
        return log_beta(a) - ((a - 1) * expected_logs(a)).sum(-1)


class Beta(Distribution):
    """The first share of a `Dirichlet` of two."""

    arg_constraints = {
        "concentration1": constraints.positive,
        "concentration0": constraints.positive,
    }
    support = constraints.unit_interval
    has_rsample = True

    def __init__(
        self, concentration1: Operand, concentration0: Operand, validate_args: bool | None = None
    ) -> None:
        self.concentration1, self.concentration0 = broadcast_all(concentration1, concentration0)
        super().__init__(self.concentration1.shape, (), validate_args)

    @property
    def mean(self) -> Variable:
        return self.as_dirichlet().mean[..., 0]

    @property
    def mode(self) -> Variable:
        return self.as_dirichlet().mode[..., 0]

    @property
    def variance(self) -> Variable:
        return self.as_dirichlet().variance[..., 0]

    def rsample(self, sample_shape: Sequence[int] = ()) -> Variable:
        return self.as_dirichlet().rsample(sample_shape)[..., 0]

    def log_prob(self, value: Variable) -> Variable:
        self._validate_sample(value)
        return self.as_dirichlet().log_prob(F.stack([value, 1 - value], -1))

    def entropy(self) -> Variable:
        return self.as_dirichlet().entropy()

    def as_dirichlet(self) -> Dirichlet:
        return Dirichlet(F.stack([self.concentration1, self.concentration0], -1), False)


class StudentT(Distribution):
    arg_constraints = {
        "df": constraints.positive,
        "loc": constraints.real,
        "scale": constraints.positive,
    }
    support = constraints.real
    has_rsample = True

    def __init__(
        self,
        df: Operand,
        loc: Operand = 0.0,
        scale: Operand = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        self.df, self.loc, self.scale = broadcast_all(df, loc, scale)
        super().__init__(self.df.shape, (), validate_args)

    @property
    def mean(self) -> Variable:
        return F.where(self.df > 1, self.loc, math.nan)

    @property
    def mode(self) -> Variable:
        return self.loc

    @property
    def variance(self) -> Variable:
        finite = self.scale**2 * self.df / F.where(self.df > 2, self.df - 2, 1)
        return F.where(self.df > 2, finite, F.where(self.df > 1, math.inf, math.nan))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Variable:
        shape = self._extended_shape(sample_shape)
        spread = (self.df / 2 / log_gamma_noise(self.df / 2, shape).exp()).sqrt()
        return self.loc + self.scale * normal_noise(shape, self.loc) * spread.to(self.loc.dtype)

    def log_prob(self, value: Variable) -> Variable:
        self._validate_sample(value)
        z, half = (value - self.loc) / self.scale, (self.df + 1) / 2
        peak = half.lgamma() - (self.df / 2).lgamma() - (math.pi * self.df).log() / 2
        return peak - self.scale.log() - half * (z * z / self.df).log1p()


def log_beta(a: Variable) -> Variable:
    """The logarithm of the beta function of the numbers along the last axis."""
    return a.lgamma().sum(-1) - a.sum(-1).lgamma()


def expected_logs(a: Variable) -> Variable:
    """The mean logarithm of each share of a Dirichlet."""
    return a.digamma() - a.sum(-1, keepdim=True).digamma()
