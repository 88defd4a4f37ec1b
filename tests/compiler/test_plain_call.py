"""Whatever a compiled function reads, draws, rebinds or does, the result is the plain call's."""

import copy
import dataclasses
import functools
import gc
import itertools
import random
import time
import weakref
from collections import OrderedDict, UserDict
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim
from programs import replays

WEIGHT = 1.0
SETTINGS = {"temperature": 1.0}


class Options:
    scale = 1.0

    @property
    def doubled(self):
        return 2 * self.scale


class Slotted:
    __slots__ = ("scale",)


def _scaled(x):
    return x * WEIGHT


def reads():
    """Each is a function that reads a Python value, and one that changes it."""
    options, slotted, numbers, tags, cell = Options(), Slotted(), [1.0], {"a"}, 1.0
    slotted.scale, name, nested = 1.0, "scale", SimpleNamespace(parts=[{"of": Options()}])
    tensors = SimpleNamespace(scale=None)

    def set_cell(value):
        nonlocal cell
        cell = value

    def with_default(x, scale=1.0):
        return x * scale

    set_weight = functools.partial(globals().__setitem__, "WEIGHT")
    on = functools.partial(functools.partial, setattr)
    return {
        "global": (lambda x: x * WEIGHT, set_weight),
        "global of a callee": (lambda x: _scaled(x), set_weight),
        "item": (lambda x: x / SETTINGS["temperature"], lambda v: SETTINGS.update(temperature=v)),
        "cell": (lambda x: x * cell, set_cell),
        "list": (lambda x: x * sum(numbers), numbers.append),
        "set": (lambda x: x * len(tags), tags.add),
        "attribute": (lambda x: x * options.scale, on(options, "scale")),
        "class attribute": (lambda x: x * options.scale, on(Options, "scale")),
        "property": (lambda x: x * options.doubled, on(options, "scale")),
        "slot": (lambda x: x * slotted.scale, on(slotted, "scale")),
        "getattr": (lambda x: x * getattr(slotted, name), on(slotted, "scale")),
        "absent": (lambda x: x * getattr(options, "gain", 1), on(options, "gain")),
        "nested": (lambda x: x * nested.parts[0]["of"].scale, on(nested.parts[0]["of"], "scale")),
        "default": (with_default, lambda v: setattr(with_default, "__defaults__", (v,))),
        "Variable": (
            lambda x: x * tensors.scale.to(x),
            lambda v: setattr(tensors, "scale", mg.tensor(v, device=tensors.device)),
        ),
    }, tensors


@pytest.mark.parametrize("name", reads()[0])
def test_a_value_that_changes_is_seen_and_one_that_stays_is_replayed(name, device, monkeypatch):
    monkeypatch.setattr(Options, "scale", 1.0)
    cases, tensors = reads()
    tensors.device = device
    function, change = cases[name]
    compiled, x = mg.compile(function), mg.full((3,), 4.0, device=device)
    for value in (1.0, 2.0, 8.0):
        change(value)
        assert [compiled(x).tolist() for _ in range(3)] == [function(x).tolist()] * 3
    assert replays(compiled)[0] == 6, mg.compile_report(compiled)


class Singleton(type):
    def __call__(cls):
        return cls.instance


class Restorable:
    def __setstate__(self, state):
        self.values = list(state.values())


def indirect_reads():
    """Each is a function that reads an attribute `gain` in a roundabout way, and its owner."""
    options, parameter, module = Options(), nn.Parameter(mg.ones(())), ModuleType("flags")
    unlimited, limited = functools.cache(Options), functools.lru_cache(Options)
    deep, pair = {"a": {"b": [{"c": options}]}}, SimpleNamespace(left=options, path="left.gain")
    defaults, start = type("Defaults", (), {}), "ga"  # No string in sight is the whole name.
    holder = type("Holder", (), {"options": property(lambda _: options)})()
    single, inheriting = Singleton("Single", (), {"instance": options}), defaults()
    wrapper, compiled = mg.no_grad(lambda: 0), mg.compile(lambda: 0)

    by_name = deep["a"]["b"][0]

    def get():
        return options

    def on_lines():
        return getattr(
            pair.left,
            start + "in",
        )

    def gain_of(owner):
        return lambda: getattr(owner, "gain", 1.0), owner

    restorable, record = Restorable(), dataclasses.make_dataclass("Record", ["gain"])(1.0)
    restorable.gain = 1.0
    copy.copy(restorable)  # The first copy adds an attribute to the class, which is a change.
    options.gain = unlimited().gain = limited().gain = defaults.gain = 1.0
    return {
        "cache": (lambda: unlimited().gain, unlimited()),
        "lru_cache": (lambda: limited().gain, limited()),
        "getattr of a cache": (lambda: getattr(limited(), start + "in"), limited()),
        "getattr of a call": (lambda: getattr(get(), start + "in"), options),
        "getattr of a property": (lambda: getattr(holder.options, start + "in"), options),
        "getattr of a deep item": (lambda: getattr(deep["a"]["b"][0]["c"], start + "in"), options),
        "getattr of getattr": (
            lambda: getattr(getattr(pair, "LEFT".lower()), start + "in"),
            options,
        ),
        "getattr of a method": (lambda: getattr(vars(pair).get("left"), start + "in"), options),
        "getattr of a look-up": (lambda: getattr(by_name.get("c"), start + "in"), options),
        "getattr on several lines": (on_lines, options),
        "getattr along a path": (
            lambda: functools.reduce(getattr, pair.path.split("."), pair),
            options,
        ),
        "getattr from the class": (lambda: getattr(inheriting, start + "in"), defaults),
        "copy": (lambda: copy.copy(restorable).values[0], restorable),
        "asdict": (lambda: dataclasses.asdict(record)["gain"], record),
        "metaclass": (lambda: single().gain, options),
        "Parameter": gain_of(parameter),
        "module": gain_of(module),
        "function": gain_of(get),
        "cached function": gain_of(limited),
        "no_grad function": gain_of(wrapper),
        "compiled function": gain_of(compiled),
    }


@pytest.mark.parametrize("name", indirect_reads())
def test_an_attribute_is_watched_however_it_is_found(name):
    read, owner = indirect_reads()[name]
    compiled = mg.compile(lambda x: x * read())
    for gain in (1.0, 2.0, 8.0):
        assert [compiled(mg.ones(())).item() for _ in range(3)] == [gain] * 3
        owner.gain = 2.0 if gain == 1 else 8.0
    assert replays(compiled)[0] == 6, mg.compile_report(compiled)


def test_numpys_limits_of_a_dtype_do_not_stop_replays():
    floor = mg.compile(lambda x: x.clamp(min=float(np.finfo(x.dtype).eps)))
    assert [floor(mg.zeros(())).item() for _ in range(3)] == [2**-23] * 3
    assert replays(floor)[0] == 2


def test_a_cache_that_is_cleared_and_filled_again_is_seen():
    source = [1.0]
    cached = functools.lru_cache(lambda: source[0])
    compiled = mg.compile(lambda x: x * cached())
    for source[0] in (1.0, 2.0):
        cached.cache_clear()
        assert [cached(), *[compiled(mg.ones(())).item() for _ in range(3)]] == source * 4


def test_setattr_on_the_result_of_a_call_happens_each_time():
    options, start = Options(), "cou"
    options.count = 0

    def get():
        return options

    @mg.compile
    def count(x):
        setattr(get(), start + "nt", getattr(get(), start + "nt") + 1)
        return x * 2

    for _ in range(5):
        count(mg.ones(1))
    assert options.count == 5


def test_the_id_of_an_argument_is_its_own():
    a, b = mg.ones(()), mg.ones(())
    scales = {id(a): 1.0, id(b): 2.0}
    scaled = mg.compile(lambda x: x * scales[id(x)])
    assert [scaled(x).item() for x in (a, a, b, a, b)] == [1, 1, 2, 1, 2]


@pytest.mark.parametrize("rates", [[0.5], [0.5, 0.125], [0.125, 0.5]])
def test_a_setting_that_is_changed_and_restored_inside_a_step_counts(rates, device):
    weight = nn.Parameter(mg.zeros((), device=device))
    optimizer = optim.SGD([weight], lr=0.125)

    @mg.compile
    def step():
        weight.grad = -mg.ones_like(weight)
        for optimizer.param_groups[0]["lr"] in rates:
            optimizer.step()
        optimizer.param_groups[0]["lr"] = 0.125

    for _ in range(6):
        step()
    assert weight.item() == 6 * sum(rates)


@pytest.mark.parametrize("indices", [[9, 2, 2, 2], [2, 2, 2, 9, 2]])
def test_an_error_that_the_function_catches_is_caught_when_it_happens(indices):
    table = mg.arange(4.0)

    @mg.compile
    def look_up(index):
        try:
            with mg.no_grad():
                return table[index]
        except KeyError:
            return None
        except IndexError:
            return mg.zeros(1)

    assert [look_up(mg.tensor([n])).item() for n in indices] == [n % 9 for n in indices]


def test_other_handlers_do_not_stop_replays():
    table = mg.arange(4.0)

    @mg.compile
    def look_up(index):
        try:
            with mg.no_grad():
                return table[index]
        except TypeError:
            raise ValueError("not an index") from None
        finally:
            table.add_(1)

    assert [look_up(mg.tensor([0])).item() for _ in range(4)] == [0, 1, 2, 3]
    assert replays(look_up)[0] == 3


@pytest.mark.parametrize("is_new", [True, False])
def test_another_thread_sees_the_values_of_what_it_is_handed(is_new, device):
    total = mg.zeros((), device=device)

    @mg.compile
    def advance(x):
        y = x * 3
        total.add_(1)
        with ThreadPoolExecutor(1) if is_new else nullcontext(lasting) as pool:
            return pool.submit(lambda: (y + total).item()).result()

    with ThreadPoolExecutor(1) as lasting:
        results = [advance(mg.full_like(total, n)) for n in range(8)]
    assert results == [4 * n + 1 for n in range(8)]


def test_the_formula_of_a_users_replaceable_is_followed(device):
    total = mg.zeros((), device=device)
    plus_total = mg.replaceable(lambda x: x + total)
    largest = mg.replaceable(lambda x: x.max().item())

    @mg.compile
    def advance(x):
        total.add_(1)
        y = plus_total(x)
        total.mul_(2)
        return y

    scaled = mg.compile(lambda x: x / largest(x))
    assert [advance(mg.zeros_like(total)).item() for _ in range(4)] == [1, 3, 7, 15]
    assert replays(advance)[0] == 3
    assert [scaled(mg.full_like(total, n)).item() for n in (1, 2, 4, 8)] == [1] * 4


@pytest.mark.gpu
def test_a_number_from_a_users_routine_is_not_frozen():
    @mg.replaceable
    def largest(x):
        return x.max().item()

    mg.cuda.replaces(largest)(lambda x: float(x.max()))
    scaled = mg.compile(lambda x: x / largest(x))
    assert [scaled(mg.full((2,), n, device="cuda"))[0].item() for n in (1.0, 2.0, 4.0)] == [1] * 3


def test_an_array_taken_through_data_is_up_to_date():
    total = mg.zeros(1)
    array = total.data.numpy()
    add = mg.compile(lambda x: (total.add_(x), float(array[0]))[1])
    assert [add(mg.ones(1)) for _ in range(8)] == list(range(1, 9))


def effects(device):
    """Each function changes `state`, or draws from it."""
    state = SimpleNamespace(
        log=[], count=0, hidden=mg.zeros(3, device=device), array=np.zeros(1), table={},
        numbers=itertools.count(), weight=nn.Parameter(mg.ones(3, device=device)),
    )  # fmt: skip
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002
    generator = np.random.default_rng(0)

    def counts(x):
        state.count += 1
        return x * 2 + (100 if state.count % 4 == 0 else 0)

    def rebinds(x):
        state.hidden = (state.hidden + x).tanh()
        return state.hidden * 2

    def rebinds_data(x):
        state.weight.data = state.weight.data * 0.5 + x
        return state.weight.detach() * 2

    def edits_an_array(x):
        state.array[0] += 1
        return x * 2 + float(state.array[0])

    def reseeds(x):
        mg.manual_seed(int(x[0].item()) % 2)
        return mg.rand_like(x) * 2 + x

    return state, {
        "append": lambda x: state.log.append(x * 2 + 1),
        "counter": counts,
        "rebinding": rebinds,
        "data": rebinds_data,
        "array": edits_an_array,
        "item": lambda x: state.table.__setitem__(len(state.table), x * 2 + 1),
        "iterator": lambda x: x * 2 + next(state.numbers),
        "random": lambda x: x * 2 + (random.random() < 0.5),
        "numpy's random": lambda x: x * 2 + np.random.rand(),  # noqa: NPY002
        "numpy's generator": lambda x: x * 2 + generator.random(),
        "item()": lambda x: x * 2 + x.sum().item(),
        "if": lambda x: x * 2 + 1 if x[0] % 3 == 0 else x * 3 - 1,
        "boolean index": lambda x: x[x > 4] * 2 + 1,
        "0-d index": lambda x: x[x.argmax()] * 2 + 1,
        "seed": reseeds,
        "raw array": lambda x: mg.Variable((x * 2 + 1).array[::-1]),
    }


def plain(value):
    return value.tolist() if hasattr(value, "tolist") else value


@pytest.mark.parametrize("name", effects("cpu")[1])
def test_effects_happen_and_the_work_is_still_fused(name, device):
    def history(wrap):
        state, functions = effects(device)
        run = wrap(functions[name])
        seen = [plain(run(mg.arange(n, n + 3.0, device=device))) for n in range(12)]
        kept = *state.log, *state.table.values(), state.count, state.hidden, state.weight
        return (seen, list(map(plain, kept))), run

    (expected, _), (actual, compiled) = history(lambda f: f), history(mg.compile)
    assert actual == expected
    assert replays(compiled)[1] > 0
    assert "x fused: " in mg.compile_report(compiled)


def test_the_clock_is_read_and_text_is_printed_at_each_call(capsys):
    timed = mg.compile(lambda x: x + time.perf_counter_ns() % 2**20)
    assert len({timed(mg.tensor(0)).item() for _ in range(8)}) > 4
    speaks = mg.compile(lambda x: print("called") or x + 1)
    for _ in range(5):
        speaks(mg.ones(1))
    assert capsys.readouterr().out == "called\n" * 5
    assert "it calls print" in mg.compile_report(speaks)


def test_a_branch_that_is_not_taken_does_not_stop_replays(device):
    verbose = False

    @mg.compile
    def step(x):
        if verbose:
            print(x.sum().item())
        return x * 2

    assert [step(mg.ones(1, device=device)).item() for _ in range(3)] == [2] * 3
    assert replays(step)[0] == 2


def test_an_edit_of_an_argument_reaches_the_caller(device):
    count = mg.compile(lambda x, state: state.update(total=state["total"] + x))
    advance = mg.compile(lambda x: x[:2].mul_(2).sum() * 1)
    state, rows = {"total": mg.zeros((), device=device)}, mg.ones(5, 4, device=device)
    for row in rows:
        count(advance(row), state)
    assert rows.tolist() == [[2, 2, 1, 1]] * 5
    assert state["total"].item() == 20
    assert replays(advance)[0] == 4


def test_arguments_may_share_memory_with_the_state_and_with_each_other(device):
    def history(wrap):
        state, other = mg.zeros(4, device=device), mg.zeros(4, device=device)

        def advance(x, y):
            state.add_(1)
            x.add_(2)
            return x * 10 + y

        run, third = wrap(advance), mg.zeros(4, device=device)
        pairs = [(other, third)] * 3 + [(state, third), (other, state), (other, other[:])] * 3
        return [run(*pair).tolist() for pair in pairs], state.tolist(), other.tolist()

    assert history(mg.compile) == history(lambda f: f)


class Batch:
    def __init__(self, **fields):
        vars(self).update(fields)


@dataclasses.dataclass(slots=True)
class SlottedBatch:
    x: mg.Variable
    scale: int


@pytest.mark.parametrize("kind", [Batch, SlottedBatch, SimpleNamespace, UserDict, OrderedDict])
def test_a_batch_of_any_class_is_replayed_and_not_kept(kind, device):
    @mg.compile
    def scaled(batch):
        return (
            batch["x"] * batch["scale"]
            if kind in (UserDict, OrderedDict)
            else batch.x * batch.scale
        )

    given = []
    for n in range(8):
        batch = kind(x=mg.full((), n, device=device), scale=n // 4 + 1)
        assert scaled(batch).item() == n * (n // 4 + 1)
        given.append(weakref.ref(batch["x"] if kind in (UserDict, OrderedDict) else batch.x))
    assert replays(scaled)[0] == 6, mg.compile_report(scaled)
    gc.collect()
    assert [x() is None for x in given[:-1]] == [True] * 7


def test_a_batch_that_the_function_also_knows_is_told_from_others():
    special, other = Batch(x=mg.ones(())), Batch(x=mg.ones(()))
    scales = {special: 2.0}
    scaled = mg.compile(lambda batch: batch.x * scales.get(batch, 1.0))
    batches = other, other, special, special, other
    assert [scaled(batch).item() for batch in batches] == [1, 1, 2, 2, 1]


def test_an_object_that_holds_the_state_is_no_batch():
    weight = mg.zeros((), requires_grad=True)
    model = Batch(weight=weight)
    optimizer = optim.SGD([weight], lr=1.0)

    @mg.compile
    def step(model, optimizer):
        optimizer.zero_grad()
        (-model.weight).backward()
        optimizer.step()

    for optimizer.param_groups[0]["lr"] in range(1, 7):
        step(model, optimizer)
    assert weight.item() == 21
    assert replays(step)[0] >= 4


def test_the_attributes_of_an_argument_count():
    scaled, x = mg.compile(lambda x: x * getattr(x, "gain", 1)), mg.ones(())
    assert [scaled(x).item() for _ in range(3)] == [1] * 3
    x.gain = 2
    assert scaled(x).item() == 2


def test_constants_are_made_anew_for_each_call(device):
    @mg.compile
    def shifted(x):
        total = mg.tensor([1.0, 2.0], device=x.device)
        total += x[[2, 0]] + mg.arange(2).to(x.device) * mg.tensor(3).item()
        return total

    x = mg.tensor([10.0, 0.0, 20.0], device=device)
    assert [shifted(x).tolist() for _ in range(4)] == [[21, 15]] * 4
    assert replays(shifted)[0] == 3, mg.compile_report(shifted)


@dataclasses.dataclass
class Output(OrderedDict):
    logits: mg.Variable = None


def test_results_keep_their_classes_and_their_shared_memory(device):
    @mg.compile
    def run(x):
        y = x + 1
        return Output(y), SimpleNamespace(first=y[:1], given=x, size=len(x))

    copy.copy(Output())  # The first copy adds an attribute to the class, which is a change.
    inputs = [mg.full((2,), float(n), device=device) for n in range(4)]
    for x, (output, extra) in zip(inputs, list(map(run, inputs)), strict=True):
        assert type(output) is Output
        assert (extra.given is x, extra.size) == (True, 2)
        extra.first.add_(10)
        assert output.logits.tolist() == [x[0].item() + 11, x[0].item() + 1]
    assert replays(run)[0] == 3


def test_gradients_that_are_kept_stay_as_they_were(device):
    weight, kept = nn.Parameter(mg.ones(2, device=device)), []

    @mg.compile
    def step(x):
        weight.grad = None
        (weight * x).sum().backward()

    for n in range(14):
        step(mg.full_like(weight, n))
        kept.append(weight.grad)
    assert [grad.tolist() for grad in kept] == [[n, n] for n in range(14)]
    assert replays(step)[0] == 13


def test_a_value_out_of_range_raises_at_a_replay_too(device):
    draw = mg.compile(mg.bernoulli)
    for _ in range(3):
        assert draw(mg.ones(2, device=device)).tolist() == [1, 1]
    with pytest.raises(ValueError, match="between 0 and 1"):
        draw(mg.full((2,), 2.0, device=device)).tolist()


def test_an_error_in_a_replay_keeps_the_earlier_edits_and_prevents_the_later():
    table, before, after = mg.ones(4, 2), mg.zeros(2), mg.zeros(2)

    @mg.compile
    def step(x, ids):
        before.add_(x)
        rows = table[ids]
        after.add_(x)
        return rows

    for _ in range(3):
        step(mg.ones(2), mg.tensor([1]))
    with pytest.raises(IndexError):
        step(mg.ones(2), mg.tensor([4]))
    assert (before.tolist(), after.tolist(), replays(step)[0]) == ([4, 4], [3, 3], 2)


class Foreign(optim.Optimizer):
    """Adam, as people write it for PyTorch."""

    def __init__(self, params):
        super().__init__(params, {"lr": 0.1})

    @mg.no_grad()
    def step(self):
        for group in self.param_groups:
            for x in group["params"]:
                state = self.state[x]
                if not state:
                    state.update(step=0, m=mg.zeros_like(x), v=mg.zeros_like(x))
                state["step"] += 1
                state["m"].mul_(0.9).add_(x.grad, alpha=0.1)
                state["v"].mul_(0.99).addcmul_(x.grad, x.grad, value=0.01)
                rate = group["lr"] * (1 - 0.99 ** state["step"]) ** 0.5
                x.data.addcdiv_(state["m"], state["v"].sqrt().add_(1e-8), value=-rate)


def test_a_foreign_optimizer_and_a_scheduler_work_inside_a_step(device):
    def history(wrap):
        mg.manual_seed(0)
        layers = [x for _ in range(4) for x in (nn.Linear(8, 8), nn.LayerNorm(8), nn.SiLU())]
        model = nn.Sequential(*layers).to(device)
        optimizer = Foreign(model.parameters())
        scheduler = optim.lr_scheduler.ExponentialLR(optimizer, 0.9)

        @wrap
        def step(x):
            optimizer.zero_grad()
            model(x).square().mean().backward()
            optimizer.step()
            scheduler.step()

        for _ in range(9):
            step(mg.randn(4, 8, device=device))
        return [x.tolist() for x in model.parameters()], step

    (expected, _), (actual, step) = history(lambda f: f), history(mg.compile)
    assert actual == expected
    assert "Sequential: 4 replay(s)" in mg.compile_report(step)
    assert "Deferred work was replayed" in mg.compile_report(step)
