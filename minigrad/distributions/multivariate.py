"""Distributions of several numbers at once, and mixtures."""

# ruff: noqa: RUF012  (`arg_constraints` is a dict of the class, as in PyTorch)

from collections.abc import Sequence
from typing import Self

import minigrad.functional as F
from minigrad.autograd.modes import no_grad
from minigrad.autograd.variable import Variable
from minigrad.distributions import constraints
from minigrad.distributions.constraints import Constraint
from minigrad.distributions.continuous import LOG_ROOT_TAU
from minigrad.distributions.discrete import Categorical
from minigrad.distributions.distribution import Distribution
from minigrad.distributions.utils import (
    normal_noise,
    sum_rightmost,
)
from minigrad.functional import linalg


class MultivariateNormal(Distribution):
    """It is given one of three matrices. The host factors it, unless that is `scale_tril`."""

    arg_constraints = {"loc": constraints.real_vector, "scale_tril": constraints.lower_cholesky}
    support = constraints.real_vector
    has_rsample = True

    def __init__(
        self,
        loc: Variable,
        covariance_matrix: Variable | None = None,
        precision_matrix: Variable | None = None,
        scale_tril: Variable | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = [x for x in (covariance_matrix, precision_matrix, scale_tril) if x is not None]
        if len(given) != 1 or loc.ndim == 0 or given[0].shape[-2:] != loc.shape[-1:] * 2:
            raise ValueError("MultivariateNormal: needs loc (..., N), and one matrix (..., N, N)")
        if scale_tril is None:
            scale_tril = linalg.cholesky(
                given[0] if precision_matrix is None else linalg.inv(given[0])
            )
        batch_shape = F.broadcast_shapes(loc.shape[:-1], scale_tril.shape[:-2])
        self.loc = loc.expand(*batch_shape, -1)
        self.scale_tril = scale_tril.expand(*batch_shape, -1, -1)
        super().__init__(batch_shape, loc.shape[-1:], validate_args)

    @property
    def covariance_matrix(self) -> Variable:
        return self.scale_tril @ self.scale_tril.mT

    @property
    def precision_matrix(self) -> Variable:
        return linalg.inv(self.covariance_matrix)

    @property
    def mean(self) -> Variable:
        return self.loc

    @property
    def mode(self) -> Variable:
        return self.loc

    @property
    def variance(self) -> Variable:
        return self.scale_tril.square().sum(-1)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Variable:
        noise = normal_noise(self._extended_shape(sample_shape), self.loc)
        return self.loc + (self.scale_tril * noise.unsqueeze(-2)).sum(-1)

    def log_prob(self, value: Variable) -> Variable:
        self._validate_sample(value)
        z = self.whitened((value - self.loc).unsqueeze(-1))
        return -z.square().sum((-2, -1)) / 2 - self._log_volume()

    def entropy(self) -> Variable:
        return self._log_volume() + self.event_shape[0] / 2

    def _log_volume(self) -> Variable:
        spreads = self.scale_tril.diagonal(0, -2, -1)
        return spreads.log().sum(-1) + self.event_shape[0] * LOG_ROOT_TAU

    def whitened(self, columns: Variable) -> Variable:
        """Offsets from `loc`, as the standard normal noise that would give them."""
        return linalg.solve_triangular(self.scale_tril, columns, upper=False)


class Independent(Distribution):
    """A distribution whose last batch axes count as one event."""

    def __init__(
        self,
        base_distribution: Distribution,
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None:
        batch, count = base_distribution.batch_shape, reinterpreted_batch_ndims
        if not 0 <= count <= len(batch):
            raise ValueError(f"Independent: a batch of shape {batch} has no {count} axes")
        self.base_dist, self.reinterpreted_batch_ndims = base_distribution, count
        self.has_rsample = base_distribution.has_rsample
        kept = len(batch) - count
        super().__init__(batch[:kept], batch[kept:] + base_distribution.event_shape, validate_args)

    @property
    def support(self) -> Constraint | None:
        support = self.base_dist.support
        return support and constraints.independent(support, self.reinterpreted_batch_ndims)

    @property
    def mean(self) -> Variable:
        return self.base_dist.mean

    @property
    def mode(self) -> Variable:
        return self.base_dist.mode

    @property
    def variance(self) -> Variable:
        return self.base_dist.variance

    @no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Variable:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Variable:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Variable) -> Variable:
        return sum_rightmost(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Variable:
        return sum_rightmost(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        other = self._get_checked_instance(type(self), _instance)
        count = self.reinterpreted_batch_ndims
        other.base_dist = self.base_dist.expand((*batch_shape, *self.event_shape[:count]))
        other._batch_shape = tuple(batch_shape)
        return other


class MixtureSameFamily(Distribution):
    """A draw from one of the components along the last batch axis, which a Categorical chooses."""

    def __init__(
        self,
        mixture_distribution: Categorical,
        component_distribution: Distribution,
        validate_args: bool | None = None,
    ) -> None:
        weights, batch = mixture_distribution.probs.shape, component_distribution.batch_shape
        if weights[-1:] != batch[-1:]:
            raise ValueError(f"MixtureSameFamily: weights {weights} do not fit components {batch}")
        self.mixture_distribution = mixture_distribution
        self.component_distribution = component_distribution
        self._axis = -1 - len(component_distribution.event_shape)  # of the components, in a draw
        super().__init__(batch[:-1], component_distribution.event_shape, validate_args)

    @property
    def mean(self) -> Variable:
        return self._weighted(self.component_distribution.mean)

    @property
    def variance(self) -> Variable:
        parts = self.component_distribution
        offsets = parts.mean - self.mean.unsqueeze(self._axis)
        return self._weighted(parts.variance + offsets**2)

    @no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Variable:
        choices = self.mixture_distribution.expand(self.batch_shape).sample(sample_shape)
        choices = choices.reshape(choices.shape + (1,) * -self._axis)
        draws = self.component_distribution.sample(sample_shape)
        return draws.take_along_dim(choices, self._axis).squeeze(self._axis)

    def log_prob(self, value: Variable) -> Variable:
        self._validate_sample(value)
        parts = self.component_distribution.log_prob(value.unsqueeze(self._axis))
        return (parts + self.mixture_distribution.logits).logsumexp(-1)

    def _weighted(self, x: Variable) -> Variable:
        weights = self.mixture_distribution.probs
        return (weights.reshape(weights.shape + (1,) * len(self.event_shape)) * x).sum(self._axis)
