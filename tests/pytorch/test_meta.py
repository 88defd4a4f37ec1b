"""The device "meta", on which libraries build a model before they load its weights."""

import copy

import pytest

import minigrad as mg
import minigrad.functional as F
from minigrad import nn

# Each is evaluated on the CPU and on "meta", with x as (2, 3) floats.
EXPRESSIONS = """
x + 1, 2**x, x > 0, x.half(), x.sum(), x.mean(1), x.norm(), x.max(1), x.argmax(), x.cumsum(0)
x[0], x[0, 0], x[:, [0, 2]], x.T.reshape(-1), x.expand(4, 2, 3), x.repeat(2, 2), x.flip(0)
x @ x.T, mg.cat([x, x]), mg.stack([x, x]), x.tril(), x.softmax(1), x.sort(), mg.outer(x[0], x[1])
mg.arange(0, 8, 2) / 3, mg.linspace(0, 1, 5), mg.eye(3), mg.tensor([1.5]), mg.full((2,), 3)
mg.rand(2), mg.randn(2), mg.randint(5, (2,)), mg.randperm(4), F.dropout(x), x.clone().bernoulli_()
x.clone().normal_(), x.clone().uniform_(), x.clone().zero_(), x.new_ones(2), copy.deepcopy(x)
nn.init.trunc_normal_(x), nn.init.orthogonal_(x), nn.init.eye_(x), x.clone().erfinv_(), x.roll(1)
nn.Linear(3, 4)(x), nn.LayerNorm(3)(x), nn.Embedding(5, 2, padding_idx=0)(x.long())
nn.Conv2d(1, 2, 1)(x[None, None]), nn.BatchNorm1d(3)(x), nn.LSTM(3, 2)(x), F.max_pool1d(x, 2)
nn.TransformerEncoderLayer(3, 1, 4)(x), nn.utils.parametrizations.weight_norm(nn.Linear(3, 1))(x)
mg.grad(nn.Linear(3, 4)(x.requires_grad_()).sum(), x)
""".strip().splitlines()


def evaluated(expression, x):
    return eval(expression, {"mg": mg, "nn": nn, "F": F, "copy": copy, "x": x})


def described(value):
    if isinstance(value, tuple):
        return [item for part in value for item in described(part)]
    return [(value.shape, value.dtype, value.device.type)]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_results_have_the_shapes_that_they_have_on_the_cpu(expression):
    expected = described(evaluated(expression, mg.zeros(2, 3)))
    with mg.device("meta"):
        found = described(evaluated(expression, mg.zeros(2, 3)))
    assert found == [(shape, dtype, "meta") for shape, dtype, _ in expected]


def test_a_model_of_four_terabytes_takes_no_memory_and_no_random_numbers():
    state = mg.get_rng_state()
    layer = nn.Linear(10**6, 10**6, device="meta").half()
    assert (layer.weight.is_meta, layer.weight.numel()) == (True, 10**12)
    assert "size=(1000000,), dtype=float16, device='meta'" in repr(layer.bias)
    assert mg.equal(state, mg.get_rng_state())


@pytest.mark.parametrize(
    "use",
    [
        "x.sum().item()",
        "x.numpy()",
        "x.cpu()",
        "mg.ones(2, 2).copy_(x)",
        "mg.ones(2, 2).add_(x).tolist()",
        "(mg.ones(2, 2) * x).tolist()",
        "mg.cat([mg.ones(2, 2), x]).tolist()",
        "F.linear(mg.ones(2, 2), x).tolist()",
        "F.embedding(mg.tensor([0]), x).tolist()",
        "F.conv1d(mg.ones(1, 2, 3), x[..., None]).tolist()",
        "F.layer_norm(mg.ones(2, 2), (2,), x[0]).tolist()",
        "nn.Linear(2, 2, bias=False).load_state_dict({'weight': x})",
    ],
)
def test_nothing_gets_values_out_of_it(use):
    with pytest.raises((RuntimeError, ValueError), match="meta"):
        evaluated(use, mg.ones(2, 2, device="meta"))


def test_the_older_constructor_keeps_its_values_as_in_pytorch():
    with mg.device("meta"):
        assert mg.Tensor([1, 2]).tolist() == [1, 2]


def test_a_module_gets_values_by_assignment_or_from_to_empty(device):
    source, x = nn.Linear(2, 3).to(device), mg.ones(2, device=device)
    assigned, emptied = (copy.deepcopy(source).to("meta") for _ in range(2))
    with pytest.raises(RuntimeError, match="assign=True"):
        assigned.load_state_dict(source.state_dict())
    assigned.load_state_dict(source.state_dict(), assign=True)
    emptied.to_empty(device=device).load_state_dict(source.state_dict())
    assert assigned(x).tolist() == emptied(x).tolist() == source(x).tolist()
