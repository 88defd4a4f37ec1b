import json
import math
import sys
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import save_file

import minigrad as mg
import minigrad.functional as F
from minigrad import optim
from minigrad.models.gpt import GPT, from_pretrained

CONFIG = {"vocab_size": 11, "n_positions": 8, "n_embd": 16, "n_head": 2, "n_layer": 2}
IDS = np.random.default_rng(0).integers(11, size=(3, 12))


def save_gpt2(folder, prefix="", **settings):
    """Random weights in Hugging Face's layout."""
    shapes = {
        "wte.weight": (11, 16),
        "wpe.weight": (8, 16),
        "ln_f.weight": (16,),
        "ln_f.bias": (16,),
    }
    block = {"ln_1": (16,), "attn.c_attn": (16, 48), "attn.c_proj": (16, 16)}
    block |= {"ln_2": (16,), "mlp.c_fc": (16, 64), "mlp.c_proj": (64, 16)}
    for n in range(2):
        for name, shape in block.items():
            shapes |= {f"h.{n}.{name}.weight": shape, f"h.{n}.{name}.bias": shape[-1:]}
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(0, 0.4, shape).astype(np.float32) for name, shape in shapes.items()}
    save_file({prefix + name: x for name, x in weights.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(CONFIG | settings))
    return weights


def gpt2_in_pytorch(torch, w, ids):
    functional = torch.nn.functional

    def norm(x, name):
        return functional.layer_norm(x, (16,), w[f"{name}.weight"], w[f"{name}.bias"])

    def affine(x, name):
        return x @ w[f"{name}.weight"] + w[f"{name}.bias"]

    x = w["wte.weight"][ids] + w["wpe.weight"][: ids.shape[1]]
    for h in "h.0", "h.1":
        parts = affine(norm(x, f"{h}.ln_1"), f"{h}.attn.c_attn").unflatten(-1, (3, 2, 8))
        y = functional.scaled_dot_product_attention(*parts.permute(2, 0, 3, 1, 4), is_causal=True)
        x = x + affine(y.transpose(1, 2).flatten(2), f"{h}.attn.c_proj")
        hidden = functional.gelu(affine(norm(x, f"{h}.ln_2"), f"{h}.mlp.c_fc"), approximate="tanh")
        x = x + affine(hidden, f"{h}.mlp.c_proj")
    return norm(x, "ln_f") @ w["wte.weight"].T


@pytest.mark.parametrize("prefix", ["", "transformer."])
def test_pretrained_logits_loss_and_gradient_are_pytorchs(prefix, tmp_path, device, torch):
    w = {k: torch.tensor(x, requires_grad=True) for k, x in save_gpt2(tmp_path, prefix).items()}
    expected = gpt2_in_pytorch(torch, w, torch.tensor(IDS[:, :7]))
    their_loss = torch.nn.functional.cross_entropy(expected.mT, torch.tensor(IDS[:, 1:8]))
    their_loss.backward()
    model, ids = from_pretrained(tmp_path).to(device), mg.tensor(IDS, device=device)
    assert_allclose(model(ids[:, :7]), expected.detach(), atol=2e-5)
    loss = model.loss(ids[:, :7], ids[:, 1:8])
    loss.backward()
    assert loss.item() == pytest.approx(their_loss.item(), 1e-5)
    assert_allclose(model.token_embedding.grad, w["wte.weight"].grad, atol=1e-5)


def test_what_is_not_a_gpt2_is_refused(tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError, match=r"has no config\.json"):
        from_pretrained(tmp_path)
    save_gpt2(tmp_path, activation_function="relu")
    with pytest.raises(ValueError, match="activation_function is 'relu'"):
        from_pretrained(tmp_path)
    save_gpt2(tmp_path, n_layer=3)
    with pytest.raises(ValueError, match=r"has no 'h\.2"):
        from_pretrained(tmp_path)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(FileNotFoundError, match="hub extra"):
        from_pretrained("distilbert/distilgpt2")


def test_a_mistyped_folder_is_not_blamed_on_the_network_alone(monkeypatch):
    hub = Mock(hf_hub_download=Mock(side_effect=OSError("no connection")))
    monkeypatch.setitem(sys.modules, "huggingface_hub", hub)
    with pytest.raises(FileNotFoundError, match=r"runs/typo is not a folder, .*: no connection"):
        from_pretrained("runs/typo")


@pytest.mark.parametrize("pieces", [[1] * 12, [3, 2, 1, 4, 2], [10, 2]])
def test_decoding_gives_the_logits_of_the_last_window(pieces, tmp_path, device):
    save_gpt2(tmp_path)
    model, ids = from_pretrained(tmp_path).to(device), mg.tensor(IDS, device=device)
    decoding = model.start_decoding()
    for piece, end in zip(ids.split(pieces, 1), np.cumsum(pieces), strict=True):
        assert_allclose(decoding.step(piece), model(ids[:, :end][:, -8:])[:, -1], atol=2e-5)
    with pytest.raises(ValueError, match="12 tokens do not fit in a context of 8"):
        model(ids)


def test_a_new_model_guesses_evenly_and_can_do_without_biases():
    model, ids = GPT(11, width=16, heads=2, layers=2, bias=False), mg.tensor(IDS)
    assert not [name for name in model.state_dict() if "bias" in name]
    loss = F.cross_entropy(model(ids[:, :-1]).mT, ids[:, 1:])
    assert loss.item() == pytest.approx(math.log(11), abs=0.05)


def test_compiled_training_learns_and_equals_eager_training(device):
    def losses(prepare):
        mg.manual_seed(0)
        model = GPT(11, context=11, width=32, heads=2, layers=1, dropout=0.1).to(device)
        optimizer, ids = optim.AdamW(model.parameters(), 0.02), mg.tensor(IDS, device=device)

        @prepare
        def step(ids, labels):
            optimizer.zero_grad()
            with mg.autocast():
                loss = model.loss(ids, labels)
            loss.backward()
            optimizer.step()
            return loss

        return [step(ids[:, :-1], ids[:, 1:]).item() for _ in range(30)]

    compiled = losses(mg.compile)
    assert compiled[-1] < compiled[0] / 2
    assert_array_equal(compiled, losses(lambda step: step))
