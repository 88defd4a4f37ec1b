"""The optimizers without kernels of their own, and subclasses that were written for PyTorch."""

import copy
import importlib
import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigrad as mg
from minigrad import nn, optim

SETTINGS = [
    ("Adadelta", {}),
    ("Adadelta", {"lr": 0.5, "rho": 0.5, "eps": 1e-2, "weight_decay": 0.1, "maximize": True}),
    ("Adagrad", {}),
    ("Adagrad", {"lr_decay": 0.1, "weight_decay": 0.1, "initial_accumulator_value": 0.5}),
    ("Adamax", {"lr": 0.1, "betas": (0.8, 0.7), "eps": 1e-2, "weight_decay": 0.1}),
    ("RAdam", {"lr": 0.1, "eps": 1e-2, "weight_decay": 0.1}),
    ("RAdam", {"betas": (0.8, 0.9), "weight_decay": 0.1, "decoupled_weight_decay": True}),
    ("NAdam", {"lr": 0.1, "weight_decay": 0.1, "foreach": True}),
    ("NAdam", {"momentum_decay": 0.5, "weight_decay": 0.1, "decoupled_weight_decay": True}),
    ("Adafactor", {}),
    ("Adafactor", {"lr": 0.5, "eps": (0.3, 1.5), "d": 1.1, "weight_decay": 0.1, "maximize": True}),
    ("Adam", {"lr": 0.1, "amsgrad": True}),
    ("SGD", {"lr": 0.1}),
]
SHAPES = [(), (4,), (3, 5), (2, 3, 4)]


def parameters(library, shapes=SHAPES, dtype="float64", device="cpu"):
    rng, options = np.random.default_rng(0), {"dtype": getattr(library, dtype), "device": device}
    return [library.nn.Parameter(library.tensor(rng.normal(size=s), **options)) for s in shapes]


def train(optimizer, steps):
    """Take the steps with these numbers, and return all the weights."""
    params = [x for group in optimizer.param_groups for x in group["params"]]
    for step in steps:
        rng = np.random.default_rng(step + 1)
        for x in params:
            x.grad = x.detach().new_tensor(rng.normal(size=x.shape))
        if step == 2:
            params[1].grad = None
        optimizer.step()
    return np.concatenate([x.detach().cpu().double().numpy().ravel() for x in params])


def reloaded(state):
    mg.save(state, file := io.BytesIO())
    return mg.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize(("name", "settings"), SETTINGS)
def test_updates_follow_pytorch_and_resume_from_either_state(name, settings, device, torch):
    ours = getattr(optim, name)(params := parameters(mg, device=device), **settings)
    theirs = getattr(torch.optim, name)(parameters(torch), **settings)
    for start, source in (0, "ours"), (4, "theirs"), (8, "ours"):
        steps = range(start, start + 4)
        # PyTorch keeps NAdam's product of momenta in float32.
        assert_allclose(
            train(ours, steps), train(theirs, steps), 0, 1e-7 if name == "NAdam" else 1e-12
        )
        assert set(ours.state[params[2]]) == set(theirs.state_dict()["state"].get(2, ()))
        state = reloaded(ours.state_dict()) if source == "ours" else theirs.state_dict()
        ours = getattr(optim, name)(params, lr=9)
        ours.load_state_dict(state)


@pytest.mark.parametrize(("name", "settings"), SETTINGS)
def test_compiled_steps_and_copies_take_the_same_steps(name, settings, device):
    optimizer = getattr(optim, name)(parameters(mg, device=device), **settings)
    train(optimizer, range(2))
    twin = pickle.loads(pickle.dumps(optimizer))

    def step(optimizer):
        optimizer.zero_grad()
        sum(x.sin().sum() for x in optimizer.param_groups[0]["params"]).backward()
        optimizer.step()

    compiled = mg.compile(lambda: step(twin))
    for _ in range(6):
        step(optimizer), compiled()
    assert train(twin, []).tobytes() == train(optimizer, []).tobytes()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", [*dict(SETTINGS), "Muon"])
def test_a_step_replays_whole_as_its_rate_changes_and_can_be_skipped(name, dtype, device):
    def history(prepare, skips):
        params = parameters(mg, [(3, 5), (4, 2)] if name == "Muon" else SHAPES, dtype, device)
        optimizer = getattr(optim, name)(params, weight_decay=0.1)

        def step(skip):
            optimizer.zero_grad()
            sum(x.sin().sum() for x in params).backward()
            optimizer.step(scale=mg.where(skip, float("nan"), 0.5), skip=skip)

        step = prepare(step)
        for number in range(8):
            optimizer.param_groups[0]["lr"] = 0.1 / (number + 1)
            for skip in [True, False] if number in skips else [False]:
                step(mg.tensor(skip, device=device))
        return train(optimizer, []).tobytes(), step

    weights, compiled = history(mg.compile, skips=(0, 4))
    assert weights == history(lambda step: step, skips=())[0]
    assert "9 replay(s) of 1 recording(s)" in mg.compile_report(compiled)


def test_state_is_float32_for_halves_and_is_checked_on_loading():
    optimizer = optim.Adamax(params := parameters(mg, dtype="bfloat16"))
    train(optimizer, range(2))
    optimizer.load_state_dict(optimizer.state_dict())
    assert (params[1].dtype, optimizer.state[params[1]]["exp_avg"].dtype) == (mg.bfloat16, mg.float)
    other = optim.Adamax(params[::-1], lr=5)
    with pytest.raises(ValueError, match="exp_avg has shape"):
        other.load_state_dict(optimizer.state_dict())
    assert (other.param_groups[0]["lr"], other.state) == (5, {})


@pytest.mark.parametrize(
    "settings", [{}, {"nesterov": False, "adjust_lr_fn": "match_rms_adamw", "ns_steps": 3}]
)
def test_muon_follows_pytorch_as_closely_as_bfloat16_allows(settings, device, torch):
    def change(library, device):
        params = parameters(library, [(4, 9), (12, 5)], "float32", device)
        optimizer = library.optim.Muon(params, 0.1, **settings)
        return train(optimizer, []) - train(optimizer, range(4))

    ours, theirs = change(mg, device), change(torch, "cpu")
    assert np.linalg.norm(ours - theirs) < 0.03 * np.linalg.norm(theirs)
    with pytest.raises(ValueError, match="only matrices"):
        optim.Muon(nn.Linear(2, 2).parameters())


@pytest.mark.parametrize(
    "settings",
    [
        {"lr": 0.3, "max_iter": 4, "history_size": 3},
        {"line_search_fn": "strong_wolfe", "max_iter": 6},
        {"line_search_fn": "strong_wolfe", "lr": 30, "max_iter": 5, "max_eval": 40},
        {"line_search_fn": "strong_wolfe", "lr": 1e-3, "max_iter": 5, "max_eval": 12},
    ],
)
def test_lbfgs_takes_pytorchs_steps_down_rosenbrocks_valley(settings, device, torch):
    def losses(library, device):
        x, y, _ = params = parameters(library, [(3,), (3,), ()], device=device)
        seen, state = [], None

        def closure():
            optimizer.zero_grad()
            loss = ((1 - x) ** 2 + 10 * (y - x * x) ** 2).sum()
            loss.backward()
            seen.append(loss.item())
            return loss

        for _ in range(3):
            optimizer = library.optim.LBFGS(params, **settings)
            optimizer.load_state_dict(state or optimizer.state_dict())
            seen.append(optimizer.step(closure).item())
            state = optimizer.state_dict()
        return seen

    assert_allclose(losses(mg, device), losses(torch, "cpu"), 1e-6)


def lookahead(library):
    """An optimizer in the style of those on PyPI, with its own step, state and __setstate__."""
    base = importlib.import_module(f"{library.__name__}.optim.optimizer")

    class Lookahead(base.Optimizer):
        def __init__(self, params, lr=base.required):
            super().__init__(params, {"lr": lr})

        def __setstate__(self, state):
            super().__setstate__(state)
            for group in self.param_groups:
                group.setdefault("restored", True)

        def step(self, closure=None):
            self.state["calls"] = self.state.get("calls", 0) + 1
            for group in self.param_groups:
                for p in (p for p in group["params"] if p.grad is not None):
                    state = self.state[p]
                    if len(state) == 0:
                        state.update(step=0, slow=[p.data.clone()], last=library.zeros(()))
                    state["step"] += 1
                    p.data.add_(p.grad.data, alpha=-group["lr"])
                    if state["step"] % 2 == 0:
                        p.data = state["slow"][0].lerp_(p.data, 0.5).clone()

    return Lookahead


def test_a_subclass_written_for_pytorch_trains_reloads_and_copies(torch):
    def history(library):
        kind, named = lookahead(library), list(zip("abcd", parameters(library), strict=True))
        with pytest.raises(ValueError, match="lr"):
            kind(named)
        first = kind([group := {"params": named, "lr": 0.1}])
        group["lr"] = 0.2
        train(first, range(3))
        second = kind(named, 5)
        second.load_state_dict(first.state_dict())
        twin = copy.deepcopy(second)
        weights = train(twin, range(3, 6))
        return weights, twin.state["calls"], twin.state_dict()["param_groups"]

    ours, theirs = history(mg), history(torch)
    assert_allclose(ours[0], theirs[0], 1e-12)
    assert ours[1:] == theirs[1:]


def test_hooks_run_as_in_pytorch_and_a_copy_has_none(torch):
    def history(library):
        optimizer, seen = library.optim.SGD(parameters(library)), []
        optimizer.register_step_pre_hook(lambda o, args, kwargs: (args, {"closure": lambda: 7}))
        handle = optimizer.register_step_post_hook(lambda o, a, k: seen.append((a == (o,), *k)))
        optimizer.register_state_dict_pre_hook(lambda o: seen.append("saving"))
        optimizer.register_state_dict_post_hook(lambda o, state: {**state, "extra": 1})
        optimizer.register_load_state_dict_pre_hook(lambda o, s: seen.append(s.pop("extra")))
        optimizer.register_load_state_dict_post_hook(lambda o: seen.append("loaded"))
        seen += [optimizer.step(), pickle.loads(pickle.dumps(optimizer)).step()]
        handle.remove()
        optimizer.load_state_dict(optimizer.state_dict())
        return [optimizer.step(), *seen]

    assert history(mg) == history(torch)


@pytest.mark.parametrize(
    "options",
    [
        lambda swa: {},
        lambda swa: {"multi_avg_fn": swa.get_ema_multi_avg_fn(0.7), "use_buffers": True},
        lambda swa: {"avg_fn": swa.get_ema_avg_fn(0.7)},
        lambda swa: {"multi_avg_fn": swa.get_swa_multi_avg_fn()},
    ],
)
@pytest.mark.parametrize(("epochs", "strategy"), [(3, "cos"), (2, "linear"), (0, "cos")])
def test_weight_averaging_follows_pytorch(options, epochs, strategy, device, torch):
    def history(library, device):
        swa, layers = library.optim.swa_utils, library.nn
        model = layers.Sequential(layers.PReLU(2), layers.BatchNorm1d(2)).double().to(device)
        batches = [x.detach() for x in parameters(library, [(5, 2)] * 3, device=device)]
        optimizer = library.optim.SGD(model.parameters(), 0.5)
        averaged = swa.AveragedModel(model, **options(swa))
        schedule = swa.SWALR(optimizer, 0.1, epochs, strategy)
        for step in range(5):
            model(batches[step % 3])
            train(optimizer, [step])
            schedule.step()
            averaged.update_parameters(model)
        states = [copy.deepcopy(averaged.state_dict())]
        swa.update_bn([(x, None) for x in batches], averaged.eval())
        assert (averaged.training, averaged.module[1].momentum) == (False, 0.1)
        return [(k, x.tolist()) for s in (*states, averaged.state_dict()) for k, x in s.items()]

    for ours, theirs in zip(history(mg, device), history(torch, "cpu"), strict=True):
        assert ours[0] == theirs[0]
        assert_allclose(ours[1], theirs[1], 1e-6)


@pytest.mark.parametrize(
    "options", [{}, {"multi_avg_fn": optim.swa_utils.get_ema_multi_avg_fn(0.7)}]
)
def test_weight_averaging_replays_whole(options, device):
    model = nn.Linear(2, 2).to(device)
    plain, replayed = (optim.swa_utils.AveragedModel(model, **options) for _ in range(2))
    update = mg.compile(lambda: replayed.update_parameters(model))
    for _ in range(4):
        nn.init.normal_(model.weight)
        plain.update_parameters(model), update()
    assert plain.module.weight.tolist() == replayed.module.weight.tolist()
    assert "3 replay(s)" in mg.compile_report(update)
