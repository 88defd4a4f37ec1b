"""Probability distributions to draw from and to score with. They are formulas of `functional`.

This package may import `functional` and the layers below that.
"""

import sys

from minigrad.distributions import (
    constraints,
    continuous,
    discrete,
    gamma_family,
    multivariate,
    transforms,
)
from minigrad.distributions.continuous import (
    Cauchy,
    Exponential,
    Gumbel,
    HalfNormal,
    Laplace,
    Normal,
    Uniform,
)
from minigrad.distributions.discrete import (
    Bernoulli,
    Binomial,
    Categorical,
    Multinomial,
    NegativeBinomial,
    OneHotCategorical,
    OneHotCategoricalStraightThrough,
    Poisson,
    RelaxedBernoulli,
    RelaxedOneHotCategorical,
)
from minigrad.distributions.distribution import Distribution
from minigrad.distributions.gamma_family import Beta, Dirichlet, Gamma, StudentT
from minigrad.distributions.kl import kl_divergence, register_kl
from minigrad.distributions.multivariate import Independent, MixtureSameFamily, MultivariateNormal
from minigrad.distributions.transforms import (
    AffineTransform,
    ComposeTransform,
    ExpTransform,
    LogNormal,
    SigmoidTransform,
    TanhTransform,
    Transform,
    TransformedDistribution,
)

__all__ = [
    "AffineTransform",
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Cauchy",
    "ComposeTransform",
    "Dirichlet",
    "Distribution",
    "ExpTransform",
    "Exponential",
    "Gamma",
    "Gumbel",
    "HalfNormal",
    "Independent",
    "Laplace",
    "LogNormal",
    "MixtureSameFamily",
    "Multinomial",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "OneHotCategorical",
    "OneHotCategoricalStraightThrough",
    "Poisson",
    "RelaxedBernoulli",
    "RelaxedOneHotCategorical",
    "SigmoidTransform",
    "StudentT",
    "TanhTransform",
    "Transform",
    "TransformedDistribution",
    "Uniform",
    "constraints",
    "kl_divergence",
    "register_kl",
]

# PyTorch has a module for each distribution, and programs import from those too.
for _module, _paths in {
    continuous: "cauchy exponential gumbel half_normal laplace normal uniform",
    discrete: "bernoulli binomial categorical multinomial negative_binomial one_hot_categorical "
    "poisson relaxed_bernoulli relaxed_categorical",
    gamma_family: "beta dirichlet gamma studentT",
    multivariate: "independent mixture_same_family multivariate_normal",
    transforms: "log_normal transformed_distribution",
}.items():
    for _path in _paths.split():
        globals()[_path] = sys.modules[f"{__name__}.{_path}"] = _module
