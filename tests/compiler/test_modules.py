"""`model = mg.compile(model)`: the same Module, in the same graph, with the same bits."""

import copy
import gc
import weakref
from functools import partial

import pytest

import minigrad as mg
import minigrad.functional as F
from minigrad import nn, optim
from programs import bits, replays


class Reverse(mg.Function):
    @staticmethod
    def forward(ctx, x, owner):
        ctx.owner = owner
        return x * 1

    @staticmethod
    def backward(ctx, dy):
        return dy * ctx.owner.slope, None


class Part(nn.Module):
    """Uses its input and one weight several times, draws, and keeps running statistics."""

    def __init__(self):
        super().__init__()
        self.tied, self.norm, self.slope = nn.Linear(8, 8), nn.BatchNorm1d(8), -0.5

    def forward(self, x):
        h = F.dropout(self.norm(self.tied(x)), 0.2, self.training).tanh()
        return self.tied(h * x) + x.sin(), h


def once(part, h):
    return (h + part(h)[0]).square().sum()


def twice(part, h):
    return (part(part(h)[0])[0] * h).sum() + part.tied.weight.square().sum()


def retained(part, h):
    y = part(h)[0]
    y.sin().sum().backward(retain_graph=True)
    return y.square().sum()


def penalised(part, h):
    y = part(h)[0]
    (slope,) = mg.grad(y.square().sum(), h, create_graph=True)
    return slope.square().sum() + y.sum()


def edited(part, h):
    return part(h)[0].relu_().square().sum()


def checkpointed(part, h):
    return nn.utils.checkpoint(part, h)[0].square().sum()


def other_output(part, h):
    return part(h)[1].square().sum()


def history(device, wrap, losses):
    mg.manual_seed(0)
    first, part = nn.Linear(8, 8).to(device), wrap(Part().to(device))
    optimizer, seen = optim.SGD([*first.parameters(), *part.parameters()], 0.001), []
    for loss_of in losses:
        optimizer.zero_grad()
        loss = loss_of(part, first(mg.randn(16, 8, device=device)))
        loss.backward()
        nn.utils.clip_grad_norm_([*first.parameters(), *part.parameters()], 10.0)
        optimizer.step()
        seen.append([bits(x) for x in (loss, first.weight.grad, *part.state_dict().values())])
    return seen, part


@pytest.mark.parametrize("loss_of", [once, twice, retained, edited, other_output])
def test_a_compiled_part_replays_with_the_gradients_of_the_plain_one(loss_of, device):
    actual, part = history(device, mg.compile, [loss_of] * 5)
    assert actual == history(device, lambda x: x, [loss_of] * 5)[0]
    assert replays(part)[0] >= 4
    assert "The backward pass has" in mg.compile_report(part)


@pytest.mark.parametrize("loss_of", [penalised, checkpointed, other_output, retained, twice])
@pytest.mark.parametrize("before", [0, 3])
def test_another_kind_of_backward_pass_may_come_at_any_time(loss_of, before, device):
    losses = [once] * before + [loss_of] * 5 + [once] * 2
    assert history(device, mg.compile, losses)[0] == history(device, lambda x: x, losses)[0]


def test_gradients_accumulate_over_several_batches(device):
    def gradients(wrap):
        mg.manual_seed(0)
        part, seen = wrap(Part().to(device)), []
        for _ in range(3):
            part.zero_grad()
            for _ in range(3):
                once(part, mg.randn(16, 8, device=device)).backward()
            seen.append([bits(x.grad) for x in part.parameters()])
        return seen

    assert gradients(mg.compile) == gradients(lambda x: x)


def test_it_is_the_same_module_under_the_same_keys(device):
    plain = Part().to(device)
    model = nn.ModuleDict({"body": mg.compile(plain)})
    assert isinstance(model.body, Part)
    assert list(model.state_dict()) == [f"body.{key}" for key in plain.state_dict()]
    x = mg.randn(16, 8, device=device)
    with mg.no_grad():
        for training in (True, False, True, False):
            model.train(training)
            assert plain.training is training
            first, _, last = (model.body(x)[0] for _ in range(3))
            assert first.equal(last) is not training
        assert replays(model.body)[0] == 10
        assert "Its Python runs" not in mg.compile_report(model.body)
        twin = copy.deepcopy(model)
        twin.body.tied.weight.zero_()
        assert not twin.body(x)[0].equal(model.body(x)[0])


def test_an_edit_before_backward_raises_and_a_second_pass_does_too(device):
    part = mg.compile(Part().to(device))
    for _ in range(3):
        (loss := once(part, mg.randn(4, 8, device=device))).backward()
    y = part(mg.randn(4, 8, device=device))[0]
    with mg.no_grad():
        part.tied.weight.add_(1)
    with pytest.raises(RuntimeError, match="changed in place"):
        y.sum().backward()
    with pytest.raises(RuntimeError, match="has freed"):
        loss.backward()


def test_python_in_the_backward_pass_is_followed_too(device):
    part, seen = Part().to(device), []
    reverse = mg.compile(lambda x: Reverse.apply(x, part) * 2)
    hooked = mg.compile(lambda x: (y := x * 2).register_hook(seen.append) and y * 3)
    for slope in (1.0, 1.0, 1.0, 3.0, 3.0):
        part.slope, x = slope, mg.ones(2, device=device, requires_grad=True)
        (reverse(x) + hooked(x)).sum().backward()
        assert x.grad.tolist() == [2 * slope + 6] * 2
    assert [dy.tolist() for dy in seen] == [[3, 3]] * 5
    assert replays(reverse)[0] == 3


class Routed(nn.Module):
    def __init__(self):
        super().__init__()
        self.before, self.after = Part(), Part()

    def forward(self, x):
        x = self.before(x)[0]
        return self.after(x * 2 if x.mean() > 0 else x)[0]


def test_a_read_by_the_host_slows_only_the_module_that_makes_it(device):
    def gradients(wrap):
        mg.manual_seed(0)
        model, seen = wrap(Routed().to(device)), []
        for _ in range(9):
            model.zero_grad()
            model(mg.randn(16, 8, device=device)).square().sum().backward()
            seen.append([bits(x.grad) for x in model.parameters()])
        return seen, model

    (expected, _), (actual, model) = gradients(lambda x: x), gradients(mg.compile)
    assert actual == expected
    report = mg.compile_report(model)
    assert "because the host reads a Variable's values" in report
    assert "test_modules.py, line" in report
    assert report.count("Part: 4 replay(s) of 1 recording(s)") == 2


def test_a_dropped_module_is_freed_without_the_collector(device):
    gc.disable()
    try:
        part = mg.compile(Part().to(device))
        for _ in range(3):
            once(part, mg.randn(4, 8, device=device)).backward()
        remains = weakref.ref(part._compiled)
        del part
        assert remains() is None
    finally:
        gc.enable()


@pytest.mark.gpu
def test_a_dropped_function_gives_its_memory_back():
    from minigrad.cuda.memory import filled_bytes

    gc.collect()
    before, weight = filled_bytes(), nn.Parameter(mg.ones(2048, 2048, device="cuda"))
    step = mg.compile(lambda x: (x @ weight @ weight).sum().backward())
    for _ in range(4):
        weight.grad = None
        step(mg.ones(16384, 2048, device="cuda"))
    assert filled_bytes() > before + 2**27
    step = weight.grad = None
    gc.collect()
    assert filled_bytes() == before


@pytest.mark.gpu
@pytest.mark.parametrize("whole", [False, True])
def test_graphs_leave_their_memory_to_a_recording_and_then_run_again(whole):
    from minigrad.cuda.memory import filled_bytes

    gc.collect()
    before = filled_bytes()
    model = nn.Sequential(nn.Linear(64, 4096), nn.Tanh(), nn.Linear(4096, 64)).to("cuda")

    def gradients(forward, x):
        return mg.grad(forward(x).square().sum(), list(model.parameters()))

    plain = partial(gradients, model)
    compiled = mg.compile(plain) if whole else partial(gradients, mg.compile(model))
    held = []
    for rows in (8192, 8192, 8192, 8000, 8192, 8000, 9000, 9000, 8192):
        x = mg.randn(rows, 64, device="cuda")
        assert all(map(mg.equal, compiled(x), plain(x)))
        held.append(filled_bytes() - before)
    assert max(held[3], held[6]) + 2**26 < min(held[2], held[4], held[8])


def test_a_backward_pass_reads_its_own_call_when_the_number_of_waiting_calls_varies(device):
    weight = nn.Parameter(mg.randn(8, 8, device=device))

    def forward(x):  # The backward pass needs neither the argument nor the result.
        return ((x.exp() @ weight).tanh() @ weight).sum()

    compiled = mg.compile(forward)
    for waiting in (1, 1, 2, 1, 3, 2, 1):
        batches = [mg.randn(4, 8, device=device) for _ in range(waiting)]
        actual, expected = (mg.grad(sum(map(f, batches)), weight)[0] for f in (compiled, forward))
        assert mg.equal(actual, expected)
    assert replays(compiled)[0] == 10


def test_the_first_step_of_an_optimizer_is_a_recording_for_the_next(device):
    def history(wrap):
        mg.manual_seed(0)
        model = nn.Linear(4, 4).to(device)
        optimizer = optim.AdamW(model.parameters())

        def step(x):
            optimizer.zero_grad()
            model(x).square().sum().backward()
            optimizer.step()

        step = wrap(step)
        for _ in range(3):
            step(mg.randn(2, 4, device=device))
        return model.weight, step

    actual, compiled = history(mg.compile)
    assert mg.equal(actual, history(lambda step: step)[0])
    assert replays(compiled)[0] == 2


def test_an_optimizer_that_a_call_makes_starts_anew_each_time(device):
    def fitted(x):
        weight = mg.zeros(3, device=device, requires_grad=True)
        optimizer = optim.Adam([weight], lr=0.1)
        for _ in range(2):
            optimizer.zero_grad()
            (weight - x).square().sum().backward()
            optimizer.step()
        return weight.detach() + 0

    compiled = mg.compile(fitted)
    for x in mg.randn(5, 3, device=device):
        assert mg.equal(compiled(x), fitted(x))


def test_state_that_a_subclass_keeps_by_itself_is_not_mistaken_for_ours():
    class Counting(optim.SGD):
        def _update(self, group, params, controls):
            super()._update(group, params, controls)
            state = self.state[params[0]]
            state["calls"] = state.get("calls", 0) + 1

    weight = nn.Parameter(mg.ones(2))
    optimizer = Counting([weight], momentum=0.9)

    @mg.compile
    def step():
        optimizer.zero_grad()
        weight.sum().backward()
        optimizer.step()

    for _ in range(5):
        step()
    assert optimizer.state[weight]["calls"] == 5


def test_more_calls_may_wait_for_their_backward_pass_than_there_are_blocks(device):
    sequences = mg.Sequences.from_lengths([3, 5]).to(device)
    weight = nn.Parameter(mg.randn(8, 2, 4, device=device))

    def forward(x):
        return F.packed_attention(*[x * weight] * 3, mg.Mask(sequences, sequences)).square().sum()

    compiled = mg.compile(forward)
    for waiting in (1, 1, 10, 10, 1, 9, 10):
        batches = [mg.randn(8, 2, 4, device=device) for _ in range(waiting)]
        actual, expected = (mg.grad(sum(map(f, batches)), weight)[0] for f in (compiled, forward))
        assert mg.equal(actual, expected)
