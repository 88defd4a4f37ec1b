"""Each distribution has PyTorch's numbers and gradients, and its draws follow it."""

import importlib

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigrad as mg
from minigrad import distributions as D

# Each takes the package, and two parameters of shape (2, 3): any numbers, and positive ones.
CASES = {
    "Normal": lambda D, x, s: D.Normal(x, s[0]),
    "LogNormal": lambda D, x, s: D.LogNormal(x, s / 4),
    "HalfNormal": lambda D, x, s: D.HalfNormal(s),
    "Uniform": lambda D, x, s: D.Uniform(x, x + s),
    "Exponential": lambda D, x, s: D.Exponential(s),
    "Laplace": lambda D, x, s: D.Laplace(x, s),
    "Gumbel": lambda D, x, s: D.Gumbel(x, 2),
    "Cauchy": lambda D, x, s: D.Cauchy(x, s),
    "Binomial": lambda D, x, s: D.Binomial(6, logits=x),
    "Multinomial": lambda D, x, s: D.Multinomial(5, s),
    "Gamma": lambda D, x, s: D.Gamma(s, x.exp()),
    "Beta": lambda D, x, s: D.Beta(s, 0.75),
    "Dirichlet": lambda D, x, s: D.Dirichlet(s),
    "StudentT": lambda D, x, s: D.StudentT(s + 8, x, s),
    "Bernoulli": lambda D, x, s: D.Bernoulli(logits=x),
    "Bernoulli probs": lambda D, x, s: D.Bernoulli(s / 3),
    "Categorical": lambda D, x, s: D.Categorical(logits=x),
    "Categorical probs": lambda D, x, s: D.Categorical(s),
    "OneHotCategorical": lambda D, x, s: D.OneHotCategorical(s),
    "RelaxedBernoulli": lambda D, x, s: D.RelaxedBernoulli(s[0, 0] + 1, logits=x),
    "RelaxedOneHotCategorical": lambda D, x, s: D.RelaxedOneHotCategorical(s[0, 0], logits=x),
    "Poisson": lambda D, x, s: D.Poisson(s),
    "NegativeBinomial": lambda D, x, s: D.NegativeBinomial(s + 2, logits=x / 4),
    "MultivariateNormal": lambda D, x, s: D.MultivariateNormal(x, x.T @ x + s[0].diag()),
    "by precision": lambda D, x, s: D.MultivariateNormal(x[0], None, x.T @ x + s.diag_embed()),
    "by a factor": lambda D, x, s: D.MultivariateNormal(x, scale_tril=(s.T @ s).tril()),
    "Independent": lambda D, x, s: D.Independent(D.Normal(x, s), 1),
    "mixture": lambda D, x, s: D.MixtureSameFamily(D.Categorical(s), D.Normal(x, s)),
    "mixture of vectors": lambda D, x, s: D.MixtureSameFamily(
        D.Categorical(s[:, 0]), D.Independent(D.Normal(x, s), 1)
    ),
    "squashed": lambda D, x, s: D.TransformedDistribution(D.Normal(x, s / 2), D.TanhTransform()),
    "falling": lambda D, x, s: D.TransformedDistribution(
        D.Normal(x[0], 1), [D.AffineTransform(x, -s), D.SigmoidTransform()]
    ),
    "composed": lambda D, x, s: D.TransformedDistribution(
        D.Normal(x, 1), D.ComposeTransform([D.AffineTransform(1, s, 1), D.SigmoidTransform()])
    ),
    "affine events": lambda D, x, s: D.TransformedDistribution(
        D.Normal(x, 1), D.AffineTransform(1, s, event_dim=1)
    ),
}
WITH_KL = "Normal Exponential Laplace Gamma Beta Dirichlet Bernoulli Categorical OneHotCategorical"
each_case = pytest.mark.parametrize("name", CASES)


def parameters(library, seed=0, device="cpu"):
    rng = np.random.default_rng(seed)
    arrays = rng.normal(size=(2, 3)), rng.uniform(0.5, 2, (2, 3))
    return [library.tensor(x, device=device, requires_grad=True) for x in arrays]


@pytest.fixture
def exact_torch(torch):
    """PyTorch computes a constant of `Multinomial.entropy` in its default dtype."""
    torch.set_default_dtype(torch.float64)
    yield torch
    torch.set_default_dtype(torch.float32)


def assert_same(measure, torch, device):
    """The values of `measure(library, package, x, s)`, and their gradients."""
    results = []
    for library, package, place in [(mg, D, device), (torch, torch.distributions, "cpu")]:
        x, s = parameters(library, device=place)
        y = measure(library, package, x, s)
        (y.sin().sum() + x.sum() + s.sum()).backward()
        results.append([z.detach().cpu().numpy() for z in (y, x.grad, s.grad)])
    for ours, theirs in zip(*results, strict=True):
        assert_allclose(ours, theirs, 1e-8, 1e-10, strict=True)


@each_case
def test_numbers_and_gradients_are_pytorchs(name, exact_torch, device):
    torch = exact_torch
    ours = CASES[name](D, *parameters(mg, device=device))
    theirs = CASES[name](torch.distributions, *parameters(torch))
    assert (ours.batch_shape, ours.event_shape) == (theirs.batch_shape, theirs.event_shape)
    values = ours.sample((4,)).numpy()
    assert values.dtype == theirs.sample().numpy().dtype
    compared = []
    for member in ["log_prob", "cdf", "icdf", "entropy", "mean", "mode", "variance", "stddev"]:
        given = {"log_prob": [values], "cdf": [values], "icdf": [np.array(0.3)]}.get(member, [])

        def measure(library, package, x, s, member=member, given=given):
            y = getattr(CASES[name](package, x, s), member)
            return y(*[library.tensor(v, device=x.device) for v in given]) if callable(y) else y

        try:
            measure(mg, D, *parameters(mg, device=device))
        except NotImplementedError:
            continue
        assert_same(measure, torch, device)
        compared.append(member)
    assert "log_prob" in compared


@each_case
def test_draws_are_spread_as_pytorchs_are(name, torch, device):
    torch.manual_seed(0)
    ours = CASES[name](D, *parameters(mg, device=device)).sample((4000,)).numpy()
    theirs = CASES[name](torch.distributions, *parameters(torch)).sample((4000,)).numpy()
    assert ours.shape == theirs.shape
    marks = np.quantile(theirs, [0.05, 0.3, 0.5, 0.7, 0.95], axis=0)[:, None]
    assert_allclose((ours <= marks).mean(1), (theirs <= marks).mean(1), atol=0.045)


@pytest.mark.parametrize("name", [*WITH_KL.split(), "MultivariateNormal", "Independent"])
def test_divergences_are_pytorchs(name, torch, device):
    def divergence(library, package, x, s):
        return package.kl_divergence(CASES[name](package, x, s), CASES[name](package, s - 1, s * s))

    assert_same(divergence, torch, device)


@pytest.mark.parametrize("name", ["Normal", "Beta", "Categorical", "by a factor", "squashed"])
def test_a_step_that_draws_is_replayed(name, device):
    def step(x, s):
        distribution = CASES[name](D, x, s)
        return distribution.log_prob(distribution.sample())

    arguments = [x.detach() for x in parameters(mg, device=device)]
    results = []
    for function in (step, compiled := mg.compile(step)):
        mg.manual_seed(0)
        results.append([function(*arguments).tolist() for _ in range(3)])
    assert results[0] == results[1]
    assert "2 replay(s)" in mg.compile_report(compiled)


@pytest.mark.parametrize(
    "name", ["Laplace", "Categorical", "by a factor", "Independent", "falling"]
)
def test_an_expanded_batch_draws_afresh(name):
    distribution = CASES[name](D, *parameters(mg))
    expanded = distribution.expand((20, *distribution.batch_shape))
    draws = expanded.sample()
    assert len(draws.unique(dim=0)) > 2
    assert expanded.log_prob(draws).allclose(distribution.log_prob(draws))


def test_a_subclass_expands_as_it_would_in_pytorch():
    class Tagged(D.Normal):
        def expand(self, batch_shape, _instance=None):
            new = self._get_checked_instance(Tagged, _instance)
            new.tag = "expanded"
            return super().expand(batch_shape, _instance=new)

    expanded = Tagged(0, 1).expand((2, 3))
    assert (expanded.tag, expanded.batch_shape.numel()) == ("expanded", 6)


def test_rsample_has_gradients_and_sample_has_none():
    x, s = parameters(mg)
    normal = D.Normal(x, s)
    y = normal.rsample()
    assert mg.grad(y.sum(), s)[0].allclose((y - x) / s)
    assert not normal.sample().requires_grad


@pytest.mark.parametrize("concentration", [0.02, 0.5, 1, 3, 40, 1e4])
def test_a_gamma_draw_moves_as_its_quantile_does(concentration, device):
    special = pytest.importorskip("scipy.special")
    a = mg.full((200,), concentration, dtype=mg.float64, device=device, requires_grad=True)
    x = D.Gamma(a, 1).rsample()
    shares, step = special.gammainc(concentration, x.numpy()), concentration * 1e-6
    below, above = (special.gammaincinv(concentration + h, shares) for h in (-step, step))
    assert_allclose(mg.grad(x.sum(), a)[0].numpy(), (above - below) / (2 * step), 1e-5)


@pytest.mark.parametrize("name", ["Gamma", "Beta", "Dirichlet", "StudentT"])
def test_the_gradients_of_draws_average_to_that_of_their_moment(name, device):
    def gradients(x, s):
        draws = CASES[name](D, x, s).rsample((2000,))
        return mg.grad(draws.square().mean(0).sum(), s)[0]

    x, s = parameters(mg, device=device)
    distribution = CASES[name](D, x, s)
    (exact,) = mg.grad((distribution.variance + distribution.mean**2).sum(), s)
    assert_allclose(gradients(x, s).numpy(), exact.numpy(), 0.15, 0.01)


def test_a_step_that_differentiates_a_gamma_draw_is_replayed(device):
    def step(s):
        s = s.clone().requires_grad_()
        return mg.grad(D.Beta(s, 2).rsample().sum(), s)[0]

    results, s = [], mg.tensor([0.5, 3.0], device=device)
    for function in (step, compiled := mg.compile(step)):
        mg.manual_seed(0)
        results.append([function(s).tolist() for _ in range(3)])
    assert results[0] == results[1]
    assert "2 replay(s)" in mg.compile_report(compiled)


def test_a_straight_through_draw_has_the_gradient_of_its_probabilities():
    x, s = parameters(mg)
    y = D.OneHotCategoricalStraightThrough(logits=x).rsample()
    assert y.sort().values.tolist() == [[0, 0, 1]] * 2
    assert mg.grad(y, x, s)[0].allclose(mg.grad(x.softmax(-1), x, s)[0])


def test_a_masked_class_is_never_drawn_and_harms_no_gradient():
    logits = mg.tensor([0, -mg.inf, 0], requires_grad=True)
    choice = D.Categorical(logits=logits)
    assert (choice.sample((200,)) != 1).all()
    total = choice.entropy() + D.kl_divergence(choice, D.Categorical(mg.ones(3)))
    assert_allclose(total.item(), np.log(3), 1e-6)
    assert mg.grad(total, logits)[0].isfinite().all()


def test_a_cached_transform_scores_draws_that_have_saturated():
    squashed = D.TransformedDistribution(D.Normal(30, 1), D.TanhTransform(cache_size=1))
    assert squashed.log_prob(squashed.rsample()).isfinite()


def test_bad_parameters_and_values_are_named():
    for words, attempt in {
        "Normal: scale must be above 0": lambda: D.Normal(0, -1),
        "either probs or logits": D.Bernoulli,
        "from 0 to 1": lambda: D.Categorical(mg.ones(2)).log_prob(mg.tensor(2)),
        "must end in": lambda: D.Dirichlet(mg.ones(2)).log_prob(mg.ones(1)),
    }.items():
        with pytest.raises(ValueError, match=words):
            attempt()
    assert D.Normal(0, -1, validate_args=False).scale.item() == -1


def test_pytorchs_modules_can_be_imported():
    assert importlib.import_module("minigrad.distributions.normal").Normal is D.Normal
    assert D.categorical.Categorical is D.Categorical
