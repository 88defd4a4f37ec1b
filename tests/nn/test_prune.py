"""Pruning gives PyTorch's masks, state and training steps."""

import importlib

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigrad as mg
from minigrad.nn.utils import prune

RECIPES = """
p.l1_unstructured(a, "weight", 0.3), p.l1_unstructured(a, "weight", 0.5), p.identity(b, "bias")
p.l1_unstructured(a, "weight", 5, -a.weight.detach().exp()), p.remove(a, "weight")
p.ln_structured(a, "weight", 1, 2, 0), p.ln_structured(a, "weight", 0.5, 1, 0)
p.l1_unstructured(b, "weight", 3), p.ln_structured(b, "weight", 0.5, float("inf"), -1)
p.custom_from_mask(a, "bias", a.bias > 0), p.global_unstructured(both, p.L1Unstructured, amount=9)
[p.global_unstructured(both, p.L1Unstructured, amount=0.3) for _ in range(2)]
""".strip().splitlines()


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_pruned_model_trains_as_pytorchs_does(recipe, torch):
    def trained(t, compile=lambda model: model):
        rng = np.random.default_rng(0)
        a, b = model = t.nn.Sequential(t.nn.Linear(3, 5), t.nn.Linear(5, 4))
        for x in model.parameters():
            x.data = t.tensor(rng.normal(size=x.shape))
        p = importlib.import_module(f"{t.__name__}.nn.utils.prune")
        eval(recipe, {"p": p, "a": a, "b": b, "both": [(a, "weight"), (b, "weight")]})
        optimizer, call = t.optim.SGD(model.parameters(), 0.01), compile(model)
        for x in rng.normal(size=(3, 2, 3)):
            call(t.tensor(x)).sin().sum().backward()
            optimizer.step()
        return p.is_pruned(model), {name: x.numpy() for name, x in model.state_dict().items()}

    is_pruned, theirs = trained(torch)
    for answer, ours in trained(mg), trained(mg, mg.compile):
        assert (answer, list(ours)) == (is_pruned, list(theirs))
        for name, x in ours.items():
            assert_allclose(x, theirs[name], 1e-9, strict=True)


def test_random_pruning_takes_the_amount_of_what_remains(device):
    layer = prune.random_structured(mg.nn.Linear(4, 6, device=device), "weight", 2, 0)
    assert sorted(layer.weight_mask.sum(1).tolist()) == [0, 0, 4, 4, 4, 4]
    assert prune.random_unstructured(layer, "weight", 0.25).weight.count_nonzero() == 12
    with pytest.raises(ValueError, match="from 0 to 6"):
        prune.l1_unstructured(layer, "bias", 7)
    assert "bias" in layer.state_dict()
