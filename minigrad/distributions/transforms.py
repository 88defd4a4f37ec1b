"""Invertible functions, and the distributions of their results."""

import math
from collections.abc import Iterator, Sequence
from typing import Self

import minigrad.functional as F
from minigrad.autograd.modes import no_grad
from minigrad.autograd.variable import Variable
from minigrad.distributions import constraints
from minigrad.distributions.constraints import Constraint
from minigrad.distributions.continuous import Normal
from minigrad.distributions.distribution import Distribution
from minigrad.distributions.utils import (
    precision,
    smallest,
    sum_rightmost,
)
from minigrad.functional.elementwise.promotion import Operand


class Transform:
    """A subclass defines `_call`, `_inverse` and `log_abs_det_jacobian`.

    With a `cache_size` of 1, the inverse of the last result is exactly its argument.
    """

    domain: Constraint = constraints.real
    codomain: Constraint = constraints.real
    sign: Operand = 1  # -1 where the function falls

    def __init__(self, cache_size: int = 0) -> None:
        self._cache_size = cache_size
        self._last: tuple[Variable, Variable] | None = None

    def __call__(self, x: Variable) -> Variable:
        y = self._call(x)
        if self._cache_size:
            self._last = x, y
        return y

    @property
    def inv(self) -> "Transform":
        return _Inverse(self)

    def log_abs_det_jacobian(self, x: Variable, y: Variable) -> Variable:
        """log |dy/dx|, for each event."""
        raise NotImplementedError(f"{type(self).__name__} has no log_abs_det_jacobian")

    def _call(self, x: Variable) -> Variable:
        raise NotImplementedError(f"{type(self).__name__} has no _call")

    def _inverse(self, y: Variable) -> Variable:
        raise NotImplementedError(f"{type(self).__name__} has no _inverse")


class _Inverse(Transform):
    def __init__(self, forward: Transform) -> None:
        super().__init__()
        self._forward, self.sign = forward, forward.sign
        self.domain, self.codomain = forward.codomain, forward.domain

    def log_abs_det_jacobian(self, x: Variable, y: Variable) -> Variable:
        return -self._forward.log_abs_det_jacobian(y, x)

    def _call(self, x: Variable) -> Variable:
        last = self._forward._last
        return last[0] if last is not None and last[1] is x else self._forward._inverse(x)

    def _inverse(self, y: Variable) -> Variable:
        return self._forward(y)


class ComposeTransform(Transform):
    """Its parts, one after another."""

    def __init__(self, parts: Sequence[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = list(parts)
        if self.parts:
            rank = max(part.domain.event_dim for part in self.parts)
            first, last = self.parts[0].domain, self.parts[-1].codomain
            self.domain = constraints.independent(first, rank - first.event_dim)
            self.codomain = constraints.independent(last, rank - last.event_dim)
        for part in self.parts:
            self.sign = self.sign * part.sign

    def log_abs_det_jacobian(self, x: Variable, y: Variable) -> Variable:
        total = sum_rightmost(F.zeros_like(x), self.domain.event_dim)
        for place, part in enumerate(self.parts, 1):
            after = y if place == len(self.parts) else part(x)
            slopes = part.log_abs_det_jacobian(x, after)
            total = total + sum_rightmost(slopes, self.domain.event_dim - part.domain.event_dim)
            x = after
        return total

    def _call(self, x: Variable) -> Variable:
        for part in self.parts:
            x = part(x)
        return x

    def _inverse(self, y: Variable) -> Variable:
        for part in reversed(self.parts):
            y = part.inv(y)
        return y


class AffineTransform(Transform):
    """y = loc + scale x."""

    def __init__(
        self, loc: Operand, scale: Operand, event_dim: int = 0, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.loc, self.scale = loc, scale
        self.sign = scale.sign() if isinstance(scale, Variable) else math.copysign(1, scale)
        self.domain = self.codomain = constraints.independent(constraints.real, event_dim)

    def log_abs_det_jacobian(self, x: Variable, y: Variable) -> Variable:
        return sum_rightmost((F.zeros_like(y) + self.scale).abs().log(), self.domain.event_dim)

    def _call(self, x: Variable) -> Variable:
        return self.loc + self.scale * x

    def _inverse(self, y: Variable) -> Variable:
        return (y - self.loc) / self.scale


class ExpTransform(Transform):
    codomain = constraints.positive

    def log_abs_det_jacobian(self, x: Variable, y: Variable) -> Variable:
        return x

    def _call(self, x: Variable) -> Variable:
        return x.exp()

    def _inverse(self, y: Variable) -> Variable:
        return y.log()


class SigmoidTransform(Transform):
    codomain = constraints.unit_interval

    def log_abs_det_jacobian(self, x: Variable, y: Variable) -> Variable:
        return F.logsigmoid(x) + F.logsigmoid(-x)

    def _call(self, x: Variable) -> Variable:
        return x.sigmoid().clamp(smallest(x), 1 - precision(x))

    def _inverse(self, y: Variable) -> Variable:
        return y.clamp(smallest(y), 1 - precision(y)).logit()


class TanhTransform(Transform):
    codomain = constraints.interval(-1, 1)

    def log_abs_det_jacobian(self, x: Variable, y: Variable) -> Variable:
        return math.log(4) + F.logsigmoid(2 * x) + F.logsigmoid(-2 * x)

    def _call(self, x: Variable) -> Variable:
        return x.tanh()

    def _inverse(self, y: Variable) -> Variable:
        return y.atanh()


def _parameter_shapes(transforms: Sequence[Transform]) -> Iterator[Sequence[int]]:
    for t in transforms:
        if isinstance(t, ComposeTransform):
            yield from _parameter_shapes(t.parts)
        elif isinstance(t, AffineTransform):
            yield from (x.shape for x in (t.loc, t.scale) if isinstance(x, Variable))


class TransformedDistribution(Distribution):
    """A distribution's draws, passed in order through transforms that keep their shape."""

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | Sequence[Transform],
        validate_args: bool | None = None,
    ) -> None:
        self.transforms = [transforms] if isinstance(transforms, Transform) else list(transforms)
        base, base_rank = base_distribution, len(base_distribution.event_shape)
        # Parameters larger than the draws widen the batch, so that each gets its own noise.
        shapes = _parameter_shapes(self.transforms)
        shape = F.broadcast_shapes(base.batch_shape + base.event_shape, *shapes)
        base_batch = shape[: len(shape) - base_rank]
        self.base_dist = base if base_batch == base.batch_shape else base.expand(base_batch)
        self.has_rsample = base.has_rsample
        kept = len(shape) - max([base_rank, *[t.codomain.event_dim for t in self.transforms]])
        super().__init__(shape[:kept], shape[kept:], validate_args)

    @property
    def support(self) -> Constraint | None:
        if not self.transforms:
            return self.base_dist.support
        last = self.transforms[-1].codomain
        return constraints.independent(last, len(self.event_shape) - last.event_dim)

    @no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Variable:
        return self._transformed(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Variable:
        return self._transformed(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Variable) -> Variable:
        self._validate_sample(value)
        rank, y, stretch = len(self.event_shape), value, value.new_zeros(())
        for transform in reversed(self.transforms):
            x = transform.inv(y)
            slopes = transform.log_abs_det_jacobian(x, y)
            y, stretch = x, stretch + sum_rightmost(slopes, rank - transform.domain.event_dim)
        extra = rank - len(self.base_dist.event_shape)
        return sum_rightmost(self.base_dist.log_prob(y), extra) - stretch

    def cdf(self, value: Variable) -> Variable:
        self._validate_sample(value)
        for transform in reversed(self.transforms):
            value = transform.inv(value)
        return self._oriented(self.base_dist.cdf(value))

    def icdf(self, value: Variable) -> Variable:
        return self._transformed(self.base_dist.icdf(self._oriented(value)))

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        other = self._get_checked_instance(type(self), _instance)
        extra = self.base_dist.batch_shape[len(self.batch_shape) :]
        other.base_dist = self.base_dist.expand((*batch_shape, *extra))
        other._batch_shape = tuple(batch_shape)
        return other

    def _transformed(self, x: Variable) -> Variable:
        for transform in self.transforms:
            x = transform(x)
        return x

    def _oriented(self, share: Variable) -> Variable:
        """1 - share where the transforms together reverse the order."""
        if self.event_shape:
            raise self._lacks("cdf or icdf for events of several numbers")
        sign: Operand = 1
        for transform in self.transforms:
            sign = sign * transform.sign
        return sign * share + (1 - sign) / 2


class LogNormal(TransformedDistribution):
    """The exponential of a normal number."""

    def __init__(self, loc: Operand, scale: Operand, validate_args: bool | None = None) -> None:
        super().__init__(Normal(loc, scale, validate_args), ExpTransform(), validate_args)

    @property
    def mean(self) -> Variable:
        return (self.loc + self.scale**2 / 2).exp()

    @property
    def mode(self) -> Variable:
        return (self.loc - self.scale**2).exp()

    @property
    def variance(self) -> Variable:
        return (self.scale**2).expm1() * self.mean**2

    def entropy(self) -> Variable:
        return self.base_dist.entropy() + self.loc

    @property
    def loc(self) -> Variable:
        return self.base_dist.mean

    @property
    def scale(self) -> Variable:
        return self.base_dist.stddev
