"""R-Drop and the optimizer called muon: their arithmetic, and runs that use them."""

import numpy as np
import pytest

import minigrad as mg
import minigrad.functional as F
from minigrad import nn
from minigrad.data import InputError
from minigrad.functional.losses.r_drop import r_drop_loss
from minigrad.runs import find_task, load_config, train
from minigrad.training.components import build_optimizer, choose_device
from minigrad.training.learner import Learner
from minigrad.training.muon import MuonWithAdamW
from runs_compared import metrics, weights

ALL = ["training.r_drop=3", "optimizer.name=muon", "training.steps=12"]


def test_r_drop_is_the_mean_cross_entropy_and_the_divergence_both_ways(device):
    a, b = (mg.randn(2, 3, 5, dtype=mg.float64, device=device, requires_grad=True) for _ in "ab")
    labels = mg.tensor([[0, 4, -100], [2, -100, 1]], device=device)

    def loss(a, b):
        return r_drop_loss(a, b, labels, 3.0, label_smoothing=0.1)

    p, q = (x[labels >= 0].log_softmax(1) for x in (a, b))
    options = {"reduction": "sum", "label_smoothing": 0.1}
    both = sum(F.cross_entropy(x, labels[labels >= 0], **options) for x in (p, q))
    divergence = (p.exp() * (p - q) + q.exp() * (q - p)).sum()
    assert loss(a, b).item() == pytest.approx((both + 3 * divergence / 2).item() / 2)
    assert mg.autograd.gradcheck(loss, (a, b)) and mg.autograd.gradgradcheck(loss, (a, b))


def test_r_drop_adds_to_the_training_loss_only_what_dropout_changes(config):
    def first_line(*settings):
        output = f"output=run{len(list(config.parent.iterdir()))}"
        return metrics(train(config, ["training.steps=1", "optimizer.lr=0", output, *settings]))[0]

    assert first_line("model.dropout=0", "training.r_drop=5") == pytest.approx(
        first_line("model.dropout=0")
    )
    light, heavy = first_line("training.r_drop=1"), first_line("training.r_drop=9")
    assert heavy["loss"] > light["loss"] and heavy["valid_loss"] == light["valid_loss"]


def test_r_drop_keeps_a_loss_of_the_users(config):
    (config.parent / "mine.py").write_text(
        "from minigrad.models.transformer import Transformer\n"
        "class Same(Transformer): pass\n"
        "class Own(Transformer):\n"
        "    def loss(self, *given): return super().loss(*given) + 100 * given[1].sequences.count\n"
    )

    def first_loss(name, weight):
        settings = (
            f"model.name=mine.py:{name}",
            f"output={name}{weight}",
            f"training.r_drop={weight}",
        )
        return metrics(train(config, [*settings, "training.steps=1"]))[0]["loss"]

    added = [first_loss(name, 9) - first_loss(name, 1) for name in ("Same", "Own")]
    assert added[0] > 0.1 and added[1] == pytest.approx(added[0], abs=1e-3)
    assert first_loss("Own", 3) > 100 > first_loss("Same", 3)


@pytest.mark.parametrize("shape", [(6, 6), (4, 12), (12, 4)])
def test_muon_takes_the_steps_of_the_two_optimizers_that_it_joins(shape, device):
    start = [mg.randn(*size, device=device) for size in (shape, shape, shape)]
    ours, theirs = ([nn.Parameter(x.clone()) for x in start] for _ in range(2))
    settings = {"lr": 0.1, "weight_decay": 0.1}
    joined = MuonWithAdamW([{"params": ours[:2], "hidden": True}, {"params": ours[2:]}], **settings)
    muon = mg.optim.Muon(theirs[:2], adjust_lr_fn="match_rms_adamw", **settings)
    adamw = mg.optim.AdamW(theirs[2:], **settings)
    for _ in range(3):
        for x, y in zip(ours, theirs, strict=True):
            x.grad, y.grad = (grad := mg.randn_like(x)) * 4, grad
        joined.step(skip=mg.tensor(True, device=device))
        joined.step(scale=mg.tensor(0.25, device=device))
        muon.step()
        adamw.step()
    for x, y, before in zip(ours, theirs, start, strict=True):  # Muon rounds to bfloat16.
        assert (x - y).norm() < 0.05 * (y - before).norm()


def test_muon_is_for_linear_layers_that_are_no_embedding(config):
    model = nn.Sequential(nn.Embedding(4, 4), nn.Linear(4, 4), nn.Linear(4, 4, bias=False))
    model[2].weight = model[0].weight
    settings = load_config(config, [*ALL, "optimizer.decayed=matrices"])
    groups = build_optimizer(settings, model).param_groups
    assert [([*map(id, g["params"])], g["hidden"], g["weight_decay"]) for g in groups] == [
        ([id(model[1].weight)], True, 0.01),
        ([id(model[0].weight)], False, 0.01),
        ([id(model[1].bias)], False, 0.0),
    ]


@pytest.mark.parametrize("setting", ["optimizer.momentum=1", "training.r_drop=-1"])
def test_a_value_out_of_range_is_refused(config, setting):
    with pytest.raises(InputError, match=setting[setting.index(".") + 1 : setting.index("=")]):
        train(config, [*ALL, setting])


def test_a_stopped_run_ends_as_an_unbroken_eager_one(config, stop_at, device):
    settings = [*ALL, f"device={device}"]
    whole = train(config, [*settings, "output=whole", "training.compile=false"])
    stop_at(5, config, settings)
    resumed = train(config, settings)
    assert weights(resumed) == weights(whole) and metrics(resumed) == metrics(whole)


def test_the_step_is_replayed(config, device):
    settings, place = load_config(config, ALL), choose_device(device)
    task = find_task(settings.task)(settings, place, None)
    batch = next(task.training_batches(np.random.default_rng(0), 0))
    task.training_batches = lambda random, skip: [batch]
    learner = Learner(settings, task, place)
    learner.start()
    for _ in range(6):
        learner.step()
    assert "5 replay(s) of 1 recording(s)" in mg.compile_report(learner._updater._whole)
