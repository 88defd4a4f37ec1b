"""A compiled training step never goes stale."""

import gc
import re
from pathlib import Path

import pytest

import minigrad as mg
import minigrad.functional as F
from minigrad import nn, optim
from minigrad.compiler.passes import epilogues
from programs import replays


class Trainer:
    def __init__(self, device, wrap, kind=optim.AdamW):
        mg.manual_seed(0)
        layers = nn.Linear(4, 8), nn.ReLU(), nn.Dropout(0.2), nn.Linear(8, 1)
        self.model, self.device = nn.Sequential(*layers).to(device), device
        self.optimizer = kind(self.model.parameters(), 0.1)
        self.step = wrap(self._step)

    def _step(self, x):
        self.optimizer.zero_grad()
        loss = self.model(x).square().mean()
        loss.backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.optimizer.step()
        return loss

    def run(self, steps, rows=5):
        return [self.step(mg.randn(rows, 4, device=self.device)).item() for _ in range(steps)]

    def weights(self):
        return [x.tolist() for x in self.model.parameters()]


def reload_optimizer(t):
    t.optimizer.load_state_dict(t.optimizer.state_dict())


CHANGES = {
    "settings": lambda t: t.optimizer.param_groups[0].update(lr=0.3, weight_decay=0.5),
    "seed": lambda t: mg.manual_seed(7),
    "eval": lambda t: t.model.eval(),
    "dropout rate": lambda t: setattr(t.model[2], "p", 0.6),
    "freezing": lambda t: t.model[0].requires_grad_(False),
    "new layer": lambda t: t.model.append(nn.ReLU()),
    "new parameter": lambda t: setattr(t.model[0], "bias", nn.Parameter(t.model[0].bias * 0)),
    "weights loaded": lambda t: t.model[3].load_state_dict(nn.Linear(8, 1).state_dict()),
    "moved and back": lambda t: t.model.double().float(),
    "optimizer loaded": reload_optimizer,
    "another shape": lambda t: t.run(3, rows=2),
    "gradients dropped": lambda t: t.model.zero_grad(),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize("before", [1, 4])
def test_compiled_steps_equal_ordinary_ones_across_a_change(device, change, before):
    def history(wrap):
        trainer = Trainer(device, wrap)
        losses = trainer.run(before)
        change(trainer)
        return losses, trainer.run(4), trainer.weights()

    assert history(mg.compile) == history(lambda step: step)


@pytest.mark.parametrize("kind", [optim.Adam, optim.SGD])
def test_a_changing_rate_is_read_at_each_replay(device, kind):
    weights = []
    for wrap in (lambda step: step, mg.compile):
        trainer = Trainer(device, wrap, kind)
        scheduler = optim.lr_scheduler.InverseSqrtLR(trainer.optimizer, 3)
        for _ in range(10):
            trainer.run(1)
            scheduler.step()
        weights.append(trainer.weights())
    assert weights[0] == weights[1]
    assert replays(trainer.step)[0] == 9


def test_gradients_accumulate_across_replays(device):
    w = nn.Parameter(mg.ones(2, device=device))
    accumulate = mg.compile(lambda x: (w * x).sum().backward())
    for _ in range(4):
        w.grad = None
        for n in (1, 2, 4):
            accumulate(mg.full_like(w, n))
        assert w.grad.tolist() == [7, 7]


def test_a_module_that_is_read_but_never_called_may_change(device):
    layer = nn.Linear(1, 1, bias=False).to(device)
    read = mg.compile(lambda: layer.weight.sum())
    for value in (1.0, 2.0):
        layer.weight = nn.Parameter(mg.full_like(layer.weight, value))
        assert [read().item() for _ in range(3)] == [value] * 3


def test_each_replay_draws_a_new_mask(device):
    drop, x = mg.compile(F.dropout), mg.ones(64, device=device)
    assert len({tuple(drop(x).tolist()) for _ in range(5)}) == 5


def test_python_numbers_may_change(device):
    add, x = mg.compile(lambda x, i: x + i), mg.zeros((), device=device)
    for i in [0, 1, 2, 3, 4] * 3:
        x = add(x, i)
    assert x.item() == 30


def test_results_are_copies(device):
    f = mg.compile(lambda x: {"y": x + 1})
    results = [f(mg.full((), n, device=device))["y"] for n in range(5)]
    assert [y.item() for y in results] == [1, 2, 3, 4, 5]


def test_a_replayed_update_still_counts_as_an_edit(device):
    trainer = Trainer(device, mg.compile)
    trainer.run(3)
    loss = trainer.model[0].weight.square().sum()
    trainer.run(1)
    with pytest.raises(RuntimeError, match="changed in place"):
        loss.backward()


def test_a_recording_outlasts_a_validation(device):
    model = nn.Linear(2, 2).to(device)
    forward = mg.no_grad()(mg.compile(lambda x: model(x)))
    for _ in range(4):
        forward(mg.ones(2, device=device))
        model.eval().train()
    assert replays(forward)[0] == 3


def test_the_profile_lists_the_kernels_and_what_was_not_fused(device):
    trainer = Trainer(device, mg.compile)
    trainer.run(4)
    with mg.profile() as profile:
        trainer.run(1)
    assert "mg.compile of Trainer._step: 3 replay(s)" in profile.table()
    assert "x fused: " in profile.table()
    assert "not fused, as it has a kernel of its own: product_forward" in profile.table()


@pytest.mark.parametrize("keeps_logits", [False, True])
def test_logits_are_overwritten_only_if_nothing_needs_them(keeps_logits, device):
    weight = mg.randn(40_000, 8, device=device, requires_grad=True)
    x, labels = mg.randn(64, 8, device=device), mg.randint(40_000, (64,), device=device)

    def step():
        logits = x @ weight.T
        (gradient,) = mg.grad(mg.functional.cross_entropy(logits, labels), weight)
        return gradient, logits.detach().amax(1) if keeps_logits else gradient[0] + 0

    compiled = mg.compile(step)
    for _ in range(3):
        assert all(map(mg.equal, compiled(), step()))
    assert "2 replay(s)" in mg.compile_report(compiled)


@pytest.mark.parametrize("also_reads", ["nothing", "before", "after", "edits"])
def test_a_relu_joins_the_products_beside_it(also_reads, device, monkeypatch):
    if device == "cpu":  # where the formulas stand in for the kernels
        monkeypatch.setattr(epilogues, "_pays", lambda *given: True)
    widen, narrow = nn.Linear(64, 512).to(device), nn.Linear(512, 64).to(device)
    x = mg.randn(4, 256, 64, device=device)

    def step():
        with mg.autocast(mg.bfloat16):
            before = widen(x)
            after = (before.mul_(2) if also_reads == "edits" else before).relu()
            y = narrow(after).float().square().sum()
        y = y + {"before": before, "after": after}.get(also_reads, y).float().sum()
        return mg.grad(y, [*widen.parameters(), *narrow.parameters()])

    compiled = mg.compile(step)
    for _ in range(3):
        assert all(map(mg.equal, compiled(), step()))
    report = mg.compile_report(compiled) + "\n"
    assert ("product with ReLU\n" in report) == (also_reads in ("nothing", "after"))
    if device == "cpu" or mg.cuda.get_device_capability()[0] == 9:
        assert ("ReLU's gradient" in report) == (also_reads != "after")


@pytest.mark.gpu
@pytest.mark.parametrize(("rows", "width"), [(16384, 128), (8208, 264)])
def test_the_product_with_a_relus_gradient_sums_it_for_the_bias(rows, width):
    layers = nn.Linear(width, 4 * width), nn.ReLU(), nn.Linear(4 * width, width)
    model, x = nn.Sequential(*layers).cuda(), mg.randn(rows, width, device="cuda")

    def step(dtype=mg.bfloat16):
        with mg.autocast(dtype, enabled=dtype is not None):
            return mg.grad(model(x).float().square().sum(), list(model.parameters()))

    compiled = mg.compile(step)
    for _ in range(3):
        assert all(map(mg.equal, compiled(), step()))
    assert (step()[1] - (exact := step(None)[1])).norm() < 0.01 * exact.norm()
    if mg.cuda.get_device_capability()[0] == 9:
        assert "ReLU's gradient and its sums" in mg.compile_report(compiled)
        assert "ReLU and its signs" in mg.compile_report(compiled)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [mg.bfloat16, mg.float16])
@pytest.mark.parametrize(("rows", "hidden", "bias"), [(4100, 1160, True), (300, 17_000, False)])
def test_a_relus_signs_reach_a_later_backward_pass(rows, hidden, bias, dtype):
    model = nn.Sequential(nn.Linear(64, hidden, bias), nn.ReLU(), nn.Linear(hidden, 72)).cuda()
    compiled, xs = mg.compile(model), mg.randn(2, rows, 64, device="cuda")
    xs[0, 7, 3] = float("nan")

    def gradients(forward):
        inputs = [x.detach().requires_grad_() for x in xs]
        with mg.autocast(dtype):
            results = [forward(x) for x in inputs]
        return mg.stack(
            mg.grad(sum(y.float().nan_to_num().square().sum() + y.sum() for y in results), inputs)
        )

    for _ in range(4):
        assert gradients(compiled).numpy().tobytes() == gradients(model).numpy().tobytes()
    if mg.cuda.get_device_capability()[0] == 9:
        assert "ReLU and its signs" in mg.compile_report(compiled)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("parts", "length", "width"),
    [(3, 32, 64), (2, 48, 64), (3, 32, 12), (3, 32, 128), (3, 512, 64)],
)
def test_attention_sums_its_gradients_for_the_bias(parts, length, width):
    """At the greatest length, cuDNN is the attention."""
    layer = nn.Linear(384, parts * 384).cuda()
    x = mg.randn(12288 // length, length, 384, device="cuda")

    def step():
        with mg.autocast(mg.bfloat16):
            sides = [x] * (3 - parts) + list(layer(x).chunk(parts, 2))
            q, k, v = (side.unflatten(2, (-1, width)).transpose(1, 2) for side in sides)
            y = mg.functional.scaled_dot_product_attention(q, k, v)
        return mg.grad(y.float().square().sum(), list(layer.parameters()))

    compiled = mg.compile(step)
    for _ in range(3):
        assert all(map(mg.equal, compiled(), step()))
    assert "attention_backward and its sums" in mg.compile_report(compiled)


def test_shapes_that_follow_the_data_are_recorded_only_once_they_return(device):
    double = mg.compile(lambda x: x + x)
    for length in range(1, 41):
        assert double(mg.ones(length, device=device)).tolist() == [2] * length
    assert "0 replay(s) of 8 recording(s)" in mg.compile_report(double)
    for _ in range(12):
        double(mg.ones(40, device=device))
    assert replays(double)[0] == (3 if device == "cpu" else 11)


def test_the_garbage_collectors_settings_outlast_a_call():
    before, fails = gc.get_threshold(), mg.compile(lambda x: 1 / x.item())
    for _ in range(6):
        fails(mg.ones(1))
    with pytest.raises(ZeroDivisionError):
        fails(mg.zeros(1))
    assert gc.get_threshold() == before


def test_every_call_counts_as_compiled_however_it_runs():
    asks = mg.compile(lambda x: x + mg.compiler.is_compiling())
    assert {asks(mg.zeros(length))[0].item() for length in range(1, 20)} == {1}
    reads = mg.compile(
        lambda x: [(x + n).item() for n in range(500)] + [mg.compiler.is_compiling()]
    )
    assert all(reads(mg.ones(1))[-1] for _ in range(20))


def test_a_module_compiled_in_place_is_replayed_while_its_caller_waits_for_shapes():
    (layer := nn.Linear(4, 4)).compile()
    outer = mg.compile(mg.no_grad(lambda x: layer(x.sum(0))))
    for rows in range(1, 21):
        outer(mg.ones(rows, 4))
    assert replays(layer._compiled_call_impl)[0] == 11


@pytest.mark.parametrize("repeats", [1, 3])
def test_a_module_whose_shapes_drift_is_left_alone_and_its_sibling_replayed(repeats, device):
    expert, sibling = (
        nn.Sequential(*[x for _ in range(4) for x in (nn.Linear(4, 4), nn.Tanh())]).to(device)
        for _ in range(2)
    )

    def step(x, chosen):
        (expert(x[chosen]).sum() + sibling(x).sum()).backward()

    compiled, x = mg.compile(step), mg.ones(40, 4, device=device)
    for count in range(1, 31):
        compiled(x, mg.arange(40, device=device) <= count // repeats)
    report = mg.compile_report(compiled)
    assert "Its Python runs, because the shapes of its arguments keep changing" in report
    assert re.search(r"Sequential: 2\d replay", report), report


@pytest.mark.parametrize("fuses", [False, True])
def test_work_is_put_off_only_while_it_fuses(fuses):
    @mg.compile
    def reads(x):
        return [((x + n).tanh().sin() if fuses else x + n).tolist() for n in range(500)]

    counts = []
    for _ in range(12):
        reads(mg.ones(1))
        counts.append(replays(reads)[1])
    assert counts[-1] - counts[-2] == (500 if fuses else 0)


@pytest.mark.gpu
def test_a_large_upload_arrives_whole_behind_the_work_on_its_memory(monkeypatch):
    from minigrad.backend import uploads

    monkeypatch.setattr(uploads, "PIECE", 2**23)
    x, busy, sums = mg.zeros(5 * 2**20 + 3), mg.randn(4096, 4096, device="cuda"), []
    for value in range(8):
        there = x.fill_(value).cuda()
        x.fill_(-1)
        busy @ busy
        sums.append((there == value).sum())
        del there
    assert [total.item() for total in sums] == [len(x)] * 8
    assert not uploads._pending


def test_the_loading_of_a_kernel_is_no_part_of_a_call(monkeypatch):
    from minigrad.backend import host

    def loading_first(*args, compute=host.compute):
        Path(__file__).exists()
        compute(*args)

    monkeypatch.setattr(host, "compute", loading_first)
    compiled = mg.compile(lambda x: x * 2 + 1)
    assert [compiled(mg.ones(1)).item() for _ in range(3)] == [3] * 3
    assert replays(compiled)[0] == 2
