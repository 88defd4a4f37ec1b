"""Distributions of flags, classes and counts, and the relaxed forms that have gradients."""

# ruff: noqa: RUF012  (`arg_constraints` is a dict of the class, as in PyTorch)

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import minigrad.functional as F
from minigrad.autograd.modes import no_grad
from minigrad.autograd.variable import Variable
from minigrad.distributions import constraints
from minigrad.distributions.constraints import Constraint
from minigrad.distributions.distribution import Distribution
from minigrad.distributions.gamma_family import Gamma
from minigrad.distributions.utils import (
    broadcast_all,
    logits_to_probs,
    precision,
    probs_to_logits,
    smallest,
    uniform_noise,
)
from minigrad.functional.elementwise.promotion import Operand


class _Binary(Distribution):
    """It is given either `probs` or `logits`, and has both."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}

    def __init__(
        self,
        probs: Operand | None = None,
        logits: Operand | None = None,
        validate_args: bool | None = None,
    ) -> None:
        (given,) = broadcast_all(_either(self, probs, logits))
        self.probs = logits_to_probs(given, is_binary=True) if probs is None else given
        self.logits = probs_to_logits(given, is_binary=True) if logits is None else given
        super().__init__(given.shape, (), validate_args)


class _Classes(Distribution):
    """It is given either `probs` or `logits` along a last axis, and has both, normalized."""

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    _draws_vectors = True

    def __init__(
        self,
        probs: Variable | None = None,
        logits: Variable | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = _either(self, probs, logits)
        if given.ndim == 0:
            raise ValueError(f"{type(self).__name__}: the parameter needs an axis for the classes")
        if probs is None:
            self.logits = given - given.logsumexp(-1, keepdim=True)
            self.probs = logits_to_probs(self.logits)
        else:
            self.probs = given / given.sum(-1, keepdim=True)
            self.logits = probs_to_logits(self.probs)
        event_shape = given.shape[-1:] if self._draws_vectors else ()
        super().__init__(given.shape[:-1], event_shape, validate_args)

    def _classes(self, sample_shape: Sequence[int]) -> Variable:
        rows = self.probs.reshape(math.prod(self.batch_shape), self.probs.shape[-1])
        draws = F.multinomial(rows, max(math.prod(sample_shape), 1), replacement=True)
        return draws.T[: math.prod(sample_shape)].reshape((*sample_shape, *self.batch_shape))

    def _log_prob_of(self, classes: Variable) -> Variable:
        places, logits = F.broadcast_tensors(classes.long().unsqueeze(-1), self.logits)
        return logits.gather(-1, places[..., :1]).squeeze(-1)

    def _entropy(self) -> Variable:
        return -(self.probs * F.where(self.logits == -math.inf, 0, self.logits)).sum(-1)


def _either(owner: Distribution, probs: Any, logits: Any) -> Any:
    if (probs is None) == (logits is None):
        raise ValueError(f"{type(owner).__name__}: give either probs or logits")
    return logits if probs is None else probs


class Bernoulli(_Binary):
    support = constraints.boolean

    @property
    def mean(self) -> Variable:
        return self.probs

    @property
    def mode(self) -> Variable:
        rounded = (self.probs > 0.5).to(self.probs.dtype)
        return F.where(self.probs == 0.5, math.nan, rounded)

    @property
    def variance(self) -> Variable:
        return self.probs * (1 - self.probs)

    @no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Variable:
        return F.bernoulli(self.probs.expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Variable) -> Variable:
        self._validate_sample(value)
        return self._mean_log_prob(value)

    def entropy(self) -> Variable:
        return -self._mean_log_prob(self.probs)

    def _mean_log_prob(self, ones: Variable) -> Variable:
        """Of draws, of which this share is 1."""
        return ones * F.logsigmoid(self.logits) + (1 - ones) * F.logsigmoid(-self.logits)


class Categorical(_Classes):
    """The number of a class."""

    _draws_vectors = False

    @property
    def support(self) -> Constraint | None:
        return constraints.integer_interval(0, self.probs.shape[-1] - 1)

    @property
    def mode(self) -> Variable:
        return self.probs.argmax(-1)

    @no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Variable:
        return self._classes(sample_shape)

    def log_prob(self, value: Variable) -> Variable:
        self._validate_sample(value)
        return self._log_prob_of(value)

    def entropy(self) -> Variable:
        return self._entropy()


class OneHotCategorical(_Classes):
    support = constraints.one_hot

    @property
    def mean(self) -> Variable:
        return self.probs

    @property
    def mode(self) -> Variable:
        return F.one_hot(self.probs.argmax(-1), *self.event_shape).to(self.probs.dtype)

    @property
    def variance(self) -> Variable:
        return self.probs * (1 - self.probs)

    @no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Variable:
        return F.one_hot(self._classes(sample_shape), *self.event_shape).to(self.probs.dtype)

    def log_prob(self, value: Variable) -> Variable:
        self._validate_sample(value)
        return self._log_prob_of(value.argmax(-1))

    def entropy(self) -> Variable:
        return self._entropy()


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """Its `rsample` gives one-hot draws that have the gradient of `probs`."""

    has_rsample = True

    def rsample(self, sample_shape: Sequence[int] = ()) -> Variable:
        return self.sample(sample_shape) + (self.probs - self.probs.detach())


class Multinomial(_Classes):
    """How often each class comes in `total_count` draws. `log_prob` takes any smaller total too."""

    def __init__(
        self,
        total_count: int = 1,
        probs: Variable | None = None,
        logits: Variable | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError("Multinomial: total_count must be one int for the batch")
        self.total_count = total_count
        super().__init__(probs, logits, validate_args)

    @property
    def support(self) -> Constraint | None:
        return constraints.multinomial(self.total_count)

    @property
    def mean(self) -> Variable:
        return self.total_count * self.probs

    @property
    def variance(self) -> Variable:
        return self.mean * (1 - self.probs)

    @no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Variable:
        classes = self._classes((self.total_count, *sample_shape)).movedim(0, -1)
        counts = classes.new_zeros(self._extended_shape(sample_shape))
        return counts.scatter_add(-1, classes, F.ones_like(classes)).to(self.probs.dtype)

    def log_prob(self, value: Variable) -> Variable:
        self._validate_sample(value)
        orders = (value.sum(-1) + 1).lgamma() - (value + 1).lgamma().sum(-1)
        never = (value == 0) & (self.logits == -math.inf)
        return orders + (value * F.where(never, 0, self.logits)).sum(-1)

    def entropy(self) -> Variable:
        """The mean of -log_prob, in which each class's count is binomial."""
        n, probs = self.total_count, self.probs
        counts = F.arange(n + 1, dtype=probs.dtype, device=probs.device)
        chances = Binomial(n, probs[..., None], validate_args=False).log_prob(counts).exp()
        orders = math.lgamma(n + 1) - (chances * (counts + 1).lgamma()).sum((-2, -1))
        return -orders - n * (probs * F.where(probs == 0, 0, self.logits)).sum(-1)


class RelaxedBernoulli(_Binary):
    """sigmoid((logits + logistic noise) / temperature)."""

    support = constraints.unit_interval
    has_rsample = True

    def __init__(
        self,
        temperature: Operand,
        probs: Operand | None = None,
        logits: Operand | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(probs, logits, validate_args)
        self.temperature = temperature

    def rsample(self, sample_shape: Sequence[int] = ()) -> Variable:
        noise = uniform_noise(self._extended_shape(sample_shape), self.logits).logit()
        y = ((self.logits + noise) / self.temperature).sigmoid()
        return y.clamp(smallest(y), 1 - precision(y))

    def log_prob(self, value: Variable) -> Variable:
        self._validate_sample(value)
        y = value.clamp(smallest(value), 1 - precision(value))
        noise = y.logit() * self.temperature - self.logits
        slope = self.temperature / (y * (1 - y))
        return F.logsigmoid(noise) + F.logsigmoid(-noise) + slope.log()


class RelaxedOneHotCategorical(_Classes):
    """softmax((logits + Gumbel noise) / temperature)."""

    support = constraints.simplex
    has_rsample = True

    def __init__(
        self,
        temperature: Operand,
        probs: Variable | None = None,
        logits: Variable | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(probs, logits, validate_args)
        self.temperature = temperature

    def rsample(self, sample_shape: Sequence[int] = ()) -> Variable:
        noise = -(-uniform_noise(self._extended_shape(sample_shape), self.logits).log()).log()
        return ((self.logits + noise) / self.temperature).softmax(-1)

    def log_prob(self, value: Variable) -> Variable:
        self._validate_sample(value)
        (count,), logs = self.event_shape, value.log()
        scale = math.lgamma(count) + (count - 1) * (self.temperature + logs.new_zeros(())).log()
        return scale + ((self.logits - self.temperature * logs).log_softmax(-1) - logs).sum(-1)


def _host_generator() -> np.random.Generator:
    return np.random.default_rng(F.randint(2**62, ()).item())


class Poisson(Distribution):
    """Its draws are made on the host."""

    arg_constraints = {"rate": constraints.nonnegative}
    support = constraints.nonnegative_integer

    def __init__(self, rate: Operand, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast_all(rate)
        super().__init__(self.rate.shape, (), validate_args)

    @property
    def mean(self) -> Variable:
        return self.rate

    @property
    def mode(self) -> Variable:
        return self.rate.floor()

    @property
    def variance(self) -> Variable:
        return self.rate

    @no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Variable:
        rate = self.rate.double().numpy()
        counts = _host_generator().poisson(rate, self._extended_shape(sample_shape))
        return Variable(counts, dtype=self.rate.dtype, device=self.rate.device)

    def log_prob(self, value: Variable) -> Variable:
        self._validate_sample(value)
        return F.xlogy(value, self.rate) - self.rate - (value + 1).lgamma()


class _Trials(_Binary):
    """A number of successes, in trials that `total_count` brings to an end."""

    arg_constraints = {
        "probs": constraints.unit_interval,
        "logits": constraints.real,
        "total_count": constraints.nonnegative,
    }
    support = constraints.nonnegative_integer

    def __init__(
        self,
        total_count: Operand = 1,
        probs: Operand | None = None,
        logits: Operand | None = None,
        validate_args: bool | None = None,
    ) -> None:
        count, given = broadcast_all(total_count, _either(self, probs, logits))
        self.total_count = count.to(given.dtype)
        super().__init__(
            None if probs is None else given, None if logits is None else given, validate_args
        )


class Binomial(_Trials):
    """The number of successes in `total_count` trials. Its draws are made on the host."""

    @property
    def mean(self) -> Variable:
        return self.total_count * self.probs

    @property
    def variance(self) -> Variable:
        return self.mean * (1 - self.probs)

    @no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Variable:
        n, p = self.total_count.long().numpy(), self.probs.double().numpy()
        counts = _host_generator().binomial(n, p, self._extended_shape(sample_shape))
        return Variable(counts, dtype=self.probs.dtype, device=self.probs.device)

    def log_prob(self, value: Variable) -> Variable:
        self._validate_sample(value)
        n, failures = self.total_count, self.total_count - value
        self._check("total_count - value", failures, constraints.nonnegative)
        orders = (n + 1).lgamma() - (value + 1).lgamma() - (failures + 1).lgamma()
        return orders + value * F.logsigmoid(self.logits) + failures * F.logsigmoid(-self.logits)


class NegativeBinomial(_Trials):
    """The number of successes before `total_count` failures."""

    @property
    def mean(self) -> Variable:
        return self.total_count * self.logits.exp()

    @property
    def variance(self) -> Variable:
        return self.mean / (-self.logits).sigmoid()

    @no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Variable:
        rates = Gamma(self.total_count, (-self.logits).exp(), False).sample(sample_shape)
        return Poisson(rates, False).sample()

    def log_prob(self, value: Variable) -> Variable:
        self._validate_sample(value)
        n = self.total_count
        orders = (n + value).lgamma() - (value + 1).lgamma() - n.lgamma()
        chance = n * F.logsigmoid(-self.logits) + value * F.logsigmoid(self.logits)
        return chance + F.where(n + value == 0, 0, orders)
