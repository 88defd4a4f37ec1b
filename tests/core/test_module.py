import copy

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(5, 3)
        self.body = nn.Sequential(nn.Linear(3, 3), nn.ReLU(), nn.Dropout(0.5), nn.LayerNorm(3))
        self.output = nn.Linear(3, 5, bias=False)
        self.output.weight = self.embed.weight
        self.register_buffer("seen", mg.zeros((), dtype=mg.int64))
        self.register_buffer("scratch", mg.zeros(2), persistent=False)

    def forward(self, ids):
        return self.output(self.body(self.embed(ids)))


def test_names_are_pytorchs():
    model, body = Tied(), ["body.0.weight", "body.0.bias", "body.3.weight", "body.3.bias"]
    assert [name for name, _ in model.named_parameters()] == ["embed.weight", *body]
    assert [name for name, _ in model.named_buffers()] == ["seen", "scratch"]
    assert list(model.state_dict()) == ["seen", "embed.weight", *body, "output.weight"]


def test_tied_weights_stay_one_parameter_through_loading_moving_and_training(device):
    model = Tied()
    model.load_state_dict({name: x.numpy().copy() for name, x in Tied().state_dict().items()})
    model.to(device, mg.float64)
    assert model.output.weight is model.embed.weight
    assert (model.seen.dtype, model.scratch.dtype) == (mg.int64, mg.float64)
    model(mg.tensor([1, 2], device=device)).sin().sum().backward()
    expected = (model.embed.weight - 0.1 * model.embed.weight.grad).numpy()
    optim.SGD(model.parameters(), 0.1).step()
    np.testing.assert_allclose(model.output.weight.numpy(), expected)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"output.weight": np.zeros((5, 3))}, "embed.weight and output.weight are tied"),
        ({"body.3.bias": np.zeros(4)}, r"body.3.bias has shape \(3,\), not \(4,\)"),
        ({"typo": np.zeros(1)}, r"unexpected \['typo'\]"),
    ],
)
def test_a_bad_state_dict_is_named_and_changes_nothing(change, words):
    model = Tied()
    before = model.embed.weight.tolist()
    with pytest.raises(ValueError, match=words):
        model.load_state_dict({**Tied().state_dict(), **change})
    assert model.embed.weight.tolist() == before


def test_eval_switches_dropout_off_everywhere():
    model, ids = Tied(), mg.arange(5)
    assert model(ids).tolist() != model(ids).tolist()
    assert model.eval()(ids).tolist() == model(ids).tolist()


def test_a_deep_copy_is_independent_and_still_tied():
    model = Tied()
    twin = copy.deepcopy(model)
    nn.init.zeros_(twin.embed.weight)
    assert not twin.output.weight.any()
    assert model.output.weight.all()


def test_a_parameter_cannot_be_replaced_by_a_plain_variable():
    with pytest.raises(TypeError, match="would not be trained"):
        nn.Linear(2, 2).weight = mg.zeros(2, 2)


def test_autocast_lowers_products_and_keeps_weights_and_gradients_float32(device):
    model, ids = Tied().to(device), mg.arange(5, device=device)
    with mg.autocast(mg.bfloat16):
        logits = model(ids)
        loss = nn.functional.cross_entropy(logits, ids)
    loss.backward()
    assert (logits.dtype, loss.dtype) == (mg.bfloat16, mg.float32)
    assert {x.dtype for p in model.parameters() for x in (p, p.grad)} == {mg.float32}
