"""The profiler, `Module.compile`, `func` and other things that a training script touches."""

import copy
import json

import pytest
from numpy.testing import assert_allclose

import minigrad as mg
from minigrad import nn, profiler


def test_a_profile_has_the_operations_of_its_active_steps_inside_their_blocks(tmp_path, device):
    x, ends = mg.ones(2, 3, device=device, requires_grad=True), []
    step = mg.compile(profiler.record_function("block")(lambda: x.exp().sum().backward()))
    write = profiler.tensorboard_trace_handler(tmp_path)
    with profiler.profile(
        schedule=profiler.schedule(wait=1, warmup=1, active=2, repeat=2, skip_first=1),
        on_trace_ready=lambda own: (ends.append(own.step_num), write(own)),
        record_shapes=True,
    ) as profile:
        for _ in range(13):
            x.grad = None
            step()
            profile.step()
    assert ends == [5, 9]
    assert " 0 replay(s)" not in mg.compile_report(step)
    sums = {event.key: event for event in profile.key_averages(group_by_input_shape=True)}
    assert [sums[key].count for key in ("block", "Exp", "Exp backward")] == [2, 2, 2]
    assert sums["Exp"].input_shapes == [[2, 3]]
    assert (sums["Exp"].device_time_total > 0) == x.is_cuda
    assert_allclose(sum(x.self_cpu_time_total for x in sums.values()), sums["block"].cpu_time_total)
    table = profile.key_averages().table(sort_by="cpu_time_total", row_limit=1)
    assert [line.split()[0] for line in table.splitlines()] == ["name", "block"]
    traces = [json.loads(path.read_text())["traceEvents"] for path in tmp_path.iterdir()]
    assert [len(trace) for trace in traces] == [len(profile.events())] * 2
    with pytest.raises(NotImplementedError, match="with_flops"):
        profiler.profile(with_flops=True)


def test_the_older_profiler_can_be_switched_off():
    with mg.autograd.profiler.profile() as on, mg.autograd.profiler.profile(False) as off:
        mg.ones(1).exp()
    assert ([event.name for event in on.events()], off) == (["Exp"], None)


def test_a_module_compiles_itself_and_a_copy_uses_its_own_weights(device):
    model, x = nn.Sequential(nn.Linear(2, 2), nn.Tanh()).to(device), mg.ones(2, device=device)
    plain = copy.deepcopy(model)
    assert model.compile(mode="default") is None
    for _ in range(3):
        for own in (model, plain):
            own(x).sum().backward()
    assert model[0].weight.grad.equal(plain[0].weight.grad)
    assert "Sequential: 2 replay(s)" in mg.compile_report(model)
    outer = mg.compile(lambda: model(x).detach())
    assert all(outer().equal(plain(x)) for _ in range(3))
    assert "2 replay(s)" in mg.compile_report(outer)
    other = copy.deepcopy(model)
    nn.init.zeros_(other[0].weight)
    assert other(x).equal(other[0].bias.tanh())


def pair(x, y):
    return {"a": (x * y["k"]).sin(), "b": x.sum() * y["k"]}


def stacked(T, x, y):
    layers = [T.nn.Linear(2, 1) for _ in range(2)]
    for layer, row in zip(layers, (x, y["k"]), strict=True):
        layer.load_state_dict({"weight": row[None], "bias": row[:1]})
    return T.func.stack_module_state(layers)


CALLS = {
    "grad": lambda T, x, y: T.func.grad_and_value(lambda z: (z * y["k"]).sin().sum())(x),
    "grad, of what it closes over": lambda T, x, y: T.func.grad(lambda z: z @ y["k"])(y["k"]),
    "one input twice": lambda T, x, y: T.autograd.functional.jacobian(
        T.mul, (y["k"], y["k"]), create_graph=y["k"].requires_grad
    ),
    "vjp": lambda T, x, y: T.func.vjp(lambda z: z * z * y["k"], x)[1](x),
    "jacrev": lambda T, x, y: T.func.jacrev(pair, (0, 1))(x, y),
    "jacfwd": lambda T, x, y: T.func.jacfwd(lambda *a: (pair(*a), x * 2), 1, True)(x, y),
    "hessian": lambda T, x, y: T.func.hessian(lambda *a: pair(*a)["a"].sum())(x, y),
    "jvp": lambda T, x, y: T.func.jvp(pair, (x, y), (x + 1, y)),
    "stack_module_state": stacked,
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("tracked", [False, True])
def test_func_gives_pytorchs_results_with_a_graph_only_if_it_is_wanted(name, tracked, torch):
    found = []
    for T in (mg, torch):
        result = CALLS[name](
            T, T.tensor([1.0, 2]), {"k": T.tensor([0.5, 3], requires_grad=tracked)}
        )
        found.append(torch.utils._pytree.tree_leaves(result))
    assert len({any(x.requires_grad for x in own) for own in found}) == 1
    for ours, theirs in zip(*found, strict=True):
        assert_allclose(ours.numpy(), theirs.detach().numpy(), 1e-5, 1e-6, strict=True)


def test_a_scan_combines_in_order():
    def then(left, right):
        return left[0] * right[0], right[0] * left[1] + right[1]

    scan = mg._higher_order_ops.associative_scan.associative_scan
    xs = mg.tensor([[2, 3, 4]]), mg.tensor([[1, 1, 1]])
    assert [y.tolist() for y in scan(then, xs, 1)] == [[[2, 6, 24]], [[1, 4, 17]]]
    assert scan(then, xs, -1, reverse=True)[1].tolist() == [[9, 4, 1]]


def test_the_version_is_ordered_by_its_numbers():
    assert "2.9" < mg.__version__ <= "2.13"
    assert (1, 13, 1) <= mg.__version__ < (10,)


@pytest.mark.parametrize(
    "code",
    [
        "T.tensor([T.ones(1), T.zeros(1, 1)])",
        "T.FloatTensor([[T.ones(1, requires_grad=False).long()] * 2])",
        "T.div(7, 2, rounding_mode='trunc')",
        "T.div(7, 2)",
        "T.add(1, 2.5, alpha=2)",
        "T.floor_divide(-7, 2)",
        "T.clamp_(T.arange(4.0), max=2).real",
        "T.conv1d(T.ones(1, 1, 4), T.ones(1, 1, 2), None, 2, 1)",
        "T.tensor([[len(x) for x in w] for w in T.nn.LSTM(1, 3, 2, proj_size=2).all_weights])",
        "T.nn.AlphaDropout(0.2)(T.ones(200)).unique()",
    ],
)
def test_further_spellings_give_pytorchs_values(code, torch):
    ours, theirs = (eval(code, {"T": library}).numpy() for library in (mg, torch))
    assert_allclose(ours, theirs, 1e-6, strict=True)


@pytest.mark.parametrize("shape", [(9, 7), (2, 4, 8)])
def test_low_rank_decompositions_are_exact_for_a_low_rank(shape, torch, device):
    a = mg.randn(*shape[:-1], 3).double() @ mg.randn(3, shape[-1]).double()
    for name, matrix in ("svd_lowrank", a), ("pca_lowrank", a - a.mean(-2, keepdim=True)):
        u, s, v = (x.cpu() for x in getattr(mg, name)(a.to(device), 3))
        theirs = getattr(torch, name)(torch.tensor(a.numpy()), 3)
        assert [u.shape, s.shape, v.shape] == [x.shape for x in theirs]
        assert s.allclose(mg.tensor(theirs[1]))
        assert (u * s[..., None, :] @ v.mT).allclose(matrix)


def test_cudnn_has_a_version_only_with_a_gpu():
    assert bool(mg.backends.cudnn.version()) == mg.cuda.is_available()
