"""Distributions of one real number, whose draws are simple functions of noise."""

# ruff: noqa: RUF012  (`arg_constraints` is a dict of the class, as in PyTorch)

import math
from collections.abc import Sequence

import numpy as np

import minigrad.functional as F
from minigrad.autograd.variable import Variable
from minigrad.distributions import constraints
from minigrad.distributions.constraints import Constraint
from minigrad.distributions.distribution import Distribution
from minigrad.distributions.utils import (
    broadcast_all,
    normal_noise,
    uniform_noise,
)
from minigrad.functional.elementwise.promotion import Operand

LOG_ROOT_TAU = math.log(2 * math.pi) / 2


class _LocationScale(Distribution):
    """loc + scale x, for an x whose density peaks at 0."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    has_rsample = True

    def __init__(self, loc: Operand, scale: Operand, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, (), validate_args)

    @property
    def mode(self) -> Variable:
        return self.loc


class Normal(_LocationScale):
    @property
    def mean(self) -> Variable:
        return self.loc

    @property
    def variance(self) -> Variable:
        return self.scale**2

    @property
    def stddev(self) -> Variable:
        return self.scale

    def rsample(self, sample_shape: Sequence[int] = ()) -> Variable:
        return self.loc + normal_noise(self._extended_shape(sample_shape), self.loc) * self.scale

    def log_prob(self, value: Variable) -> Variable:
        self._validate_sample(value)
        return -(((value - self.loc) / self.scale) ** 2) / 2 - self.scale.log() - LOG_ROOT_TAU

    def cdf(self, value: Variable) -> Variable:
        self._validate_sample(value)
        return ((self.loc - value) / self.scale / math.sqrt(2)).erfc() / 2

    def icdf(self, value: Variable) -> Variable:
        return self.loc + self.scale * math.sqrt(2) * (2 * value - 1).erfinv()

    def entropy(self) -> Variable:
        return self.scale.log() + (0.5 + LOG_ROOT_TAU)


class HalfNormal(Distribution):
    """The absolute value of a normal number whose mean is 0."""

    arg_constraints = {"scale": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True

    def __init__(self, scale: Operand, validate_args: bool | None = None) -> None:
        (self.scale,) = broadcast_all(scale)
        super().__init__(self.scale.shape, (), validate_args)

    @property
    def mean(self) -> Variable:
        return self.scale * math.sqrt(2 / math.pi)

    @property
    def mode(self) -> Variable:
        return F.zeros_like(self.scale)

    @property
    def variance(self) -> Variable:
        return self.scale**2 * (1 - 2 / math.pi)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Variable:
        return normal_noise(self._extended_shape(sample_shape), self.scale).abs() * self.scale

    def log_prob(self, value: Variable) -> Variable:
        self._validate_sample(value)
        inside = -((value / self.scale) ** 2) / 2 - (self.scale / 2).log() - LOG_ROOT_TAU
        return F.where(value >= 0, inside, -math.inf)

    def cdf(self, value: Variable) -> Variable:
        self._validate_sample(value)
        return (value / self.scale / math.sqrt(2)).erf()

    def icdf(self, value: Variable) -> Variable:
        return self.scale * math.sqrt(2) * value.erfinv()

    def entropy(self) -> Variable:
        return (self.scale / 2).log() + (0.5 + LOG_ROOT_TAU)


class Cauchy(_LocationScale):
    def rsample(self, sample_shape: Sequence[int] = ()) -> Variable:
        return self.icdf(uniform_noise(self._extended_shape(sample_shape), self.loc))

    def log_prob(self, value: Variable) -> Variable:
        self._validate_sample(value)
        return -(((value - self.loc) / self.scale) ** 2).log1p() - (math.pi * self.scale).log()

    def cdf(self, value: Variable) -> Variable:
        self._validate_sample(value)
        return ((value - self.loc) / self.scale).atan() / math.pi + 0.5

    def icdf(self, value: Variable) -> Variable:
        return self.loc + self.scale * (math.pi * (value - 0.5)).tan()

    def entropy(self) -> Variable:
        return (4 * math.pi * self.scale).log()


class Uniform(Distribution):
    """From `low` up to but without `high`."""

    arg_constraints = {"low": constraints.real, "high": constraints.real}
    has_rsample = True

    def __init__(self, low: Operand, high: Operand, validate_args: bool | None = None) -> None:
        self.low, self.high = broadcast_all(low, high)
        super().__init__(self.low.shape, (), validate_args)
        self._check("high - low", self.high - self.low, constraints.positive)

    @property
    def support(self) -> Constraint | None:
        return constraints.interval(self.low, self.high)

    @property
    def mean(self) -> Variable:
        return (self.low + self.high) / 2

    @property
    def variance(self) -> Variable:
        return (self.high - self.low) ** 2 / 12

    def rsample(self, sample_shape: Sequence[int] = ()) -> Variable:
        return self.icdf(uniform_noise(self._extended_shape(sample_shape), self.low))

    def log_prob(self, value: Variable) -> Variable:
        self._validate_sample(value)
        return F.where((value >= self.low) & (value < self.high), -self.entropy(), -math.inf)

    def cdf(self, value: Variable) -> Variable:
        self._validate_sample(value)
        return ((value - self.low) / (self.high - self.low)).clamp(0, 1)

    def icdf(self, value: Variable) -> Variable:
        return self.low + value * (self.high - self.low)

    def entropy(self) -> Variable:
        return (self.high - self.low).log()


class Exponential(Distribution):
    arg_constraints = {"rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True

    def __init__(self, rate: Operand, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast_all(rate)
        super().__init__(self.rate.shape, (), validate_args)

    @property
    def mean(self) -> Variable:
        return 1 / self.rate

    @property
    def mode(self) -> Variable:
        return F.zeros_like(self.rate)

    @property
    def variance(self) -> Variable:
        return self.rate**-2

    def rsample(self, sample_shape: Sequence[int] = ()) -> Variable:
        return self.icdf(uniform_noise(self._extended_shape(sample_shape), self.rate))

    def log_prob(self, value: Variable) -> Variable:
        self._validate_sample(value)
        return self.rate.log() - self.rate * value

    def cdf(self, value: Variable) -> Variable:
        self._validate_sample(value)
        return -(-self.rate * value).expm1()

    def icdf(self, value: Variable) -> Variable:
        return -(-value).log1p() / self.rate

    def entropy(self) -> Variable:
        return 1 - self.rate.log()


class Laplace(_LocationScale):
    @property
    def mean(self) -> Variable:
        return self.loc

    @property
    def variance(self) -> Variable:
        return 2 * self.scale**2

    def rsample(self, sample_shape: Sequence[int] = ()) -> Variable:
        return self.icdf(uniform_noise(self._extended_shape(sample_shape), self.loc))

    def log_prob(self, value: Variable) -> Variable:
        self._validate_sample(value)
        return -(value - self.loc).abs() / self.scale - (2 * self.scale).log()

    def cdf(self, value: Variable) -> Variable:
        self._validate_sample(value)
        z = (value - self.loc) / self.scale
        return 0.5 - z.sign() * (-z.abs()).expm1() / 2

    def icdf(self, value: Variable) -> Variable:
        tail = (2 * value.minimum(1 - value)).log()
        return self.loc + self.scale * F.where(value < 0.5, tail, -tail)

    def entropy(self) -> Variable:
        return 1 + (2 * self.scale).log()


class Gumbel(_LocationScale):
    @property
    def mean(self) -> Variable:
        return self.loc + self.scale * np.euler_gamma

    @property
    def variance(self) -> Variable:
        return (math.pi * self.scale) ** 2 / 6

    def rsample(self, sample_shape: Sequence[int] = ()) -> Variable:
        return self.icdf(uniform_noise(self._extended_shape(sample_shape), self.loc))

    def log_prob(self, value: Variable) -> Variable:
        self._validate_sample(value)
        z = (self.loc - value) / self.scale
        return z - z.exp() - self.scale.log()

    def cdf(self, value: Variable) -> Variable:
        self._validate_sample(value)
        return (-((self.loc - value) / self.scale).exp()).exp()

    def icdf(self, value: Variable) -> Variable:
        return self.loc - self.scale * (-value.log()).log()

    def entropy(self) -> Variable:
        return self.scale.log() + (1 + np.euler_gamma)
