"""Functions, gradients and hooks in PyTorch's further forms: plain, compiled and in PyTorch."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import minigrad as mg


def with_setup_context(t, model):
    class Power(t.autograd.Function):
        @staticmethod
        def forward(x, n=3, factor=1.0):
            return factor * x**n

        @staticmethod
        def setup_context(ctx, inputs, output):
            x, ctx.n, _ = inputs
            ctx.save_for_backward(x, output)

        @staticmethod
        def backward(ctx, dy):
            x, y = ctx.saved_tensors
            return dy * ctx.n * y / x, None, None

    def step(x):
        y = Power.apply(model(x)) + Power.apply(model(x), factor=0.5) + Power.forward(x, 2).sum()
        (first,) = t.autograd.grad(y.sum(), model[0].weight, create_graph=True)
        return t.autograd.grad(first.sum(), model[0].weight)[0]

    return step


def with_a_gradient_for_a_default(t, model):
    class Reverse(t.autograd.Function):
        @staticmethod
        def forward(ctx, x, factor=2):
            ctx.factor = factor
            return x.view_as(x)

        @staticmethod
        def backward(ctx, dy):
            return -ctx.factor * dy, None

    return lambda x: t.autograd.grad(Reverse.apply(model(x)).sum(), model[0].weight)[0]


def with_batched_and_unused(t, model):
    def step(x):
        wanted = model[0].weight, model[2].bias
        rows = t.stack([x, x * x, -x])
        dw, db = t.autograd.grad(
            model[0](x).sin(),
            wanted,
            rows,
            None,
            True,
            is_grads_batched=True,
            materialize_grads=True,
        )
        return t.cat(
            [dw.flatten(), db, t.autograd.grad(dw.square().sum(), wanted[0])[0][0]]
        ).detach()

    return step


def with_updates_in_backward(t, model):
    optimizers = {p: t.optim.SGD([p], 0.1, 0.9) for p in model.parameters()}

    def update(p):
        optimizers[p].step()
        optimizers[p].zero_grad()

    for p in optimizers:
        p.register_post_accumulate_grad_hook(update)

    def step(x):
        loss = (model(x) * model(x * 2)).mean()
        loss.backward()
        assert model[0].weight.grad is None
        return loss.detach()

    return step


def results(t, make, compile=lambda step: step):
    rng = np.random.default_rng(0)
    model = t.nn.Sequential(t.nn.Linear(3, 3), t.nn.Tanh(), t.nn.Linear(3, 3)).double()
    model.load_state_dict(
        {name: t.tensor(rng.normal(size=x.shape)) for name, x in model.state_dict().items()}
    )
    step = compile(make(t, model))
    return step, [step(t.tensor(x)).numpy() for x in rng.normal(size=(5, 2, 3))]


@pytest.mark.parametrize(
    "make",
    [
        with_setup_context,
        with_a_gradient_for_a_default,
        with_batched_and_unused,
        with_updates_in_backward,
    ],
)
def test_a_step_agrees_with_pytorch_and_replays(make, torch):
    _, plain = results(mg, make)
    assert_allclose(plain, results(torch, make)[1], 1e-9, strict=True)
    step, compiled = results(mg, make, mg.compile)
    assert_array_equal(compiled, plain)
    assert ": 0 replay" not in mg.compile_report(step)


def test_hooks_on_accumulated_gradients_have_one_order_and_can_come_and_go():
    layer, x, seen = mg.nn.Linear(2, 2), mg.ones(1, 2, requires_grad=True), []
    leaves, compiled = (x, *layer.parameters()), mg.compile(layer)
    for _ in range(3):
        compiled(x).sum().backward()
    handles = [p.register_post_accumulate_grad_hook(lambda p: seen.append(id(p))) for p in leaves]
    for call in layer, compiled, compiled:
        call(x).sum().backward()
    mg.grad(layer(x).sum(), x)
    for handle in handles:
        handle.remove()
    compiled(x).sum().backward()
    assert seen == [id(x), id(layer.bias), id(layer.weight)] * 3
    with pytest.raises(RuntimeError, match="for a leaf"):
        (x * 2).register_post_accumulate_grad_hook(print)


def test_a_walk_of_the_graph_finds_the_leaves():
    def leaves(node):
        own = {node.variable} if hasattr(node, "variable") else set()
        return own.union(*[leaves(x) for x, _ in node.next_functions if x is not None])

    layer, x = mg.nn.Linear(2, 2), mg.ones(1, 2)
    for call in [layer, *[mg.compile(layer)] * 3]:
        y = call(x).exp()
        assert leaves(y.grad_fn) == {layer.weight, layer.bias}
        y.sum().backward()
    (a, _), (b, _) = (layer.bias * layer.bias).grad_fn.next_functions
    assert a is b
    assert a.name() == "torch::autograd::AccumulateGrad"
    name, w = mg.compile(lambda y: y.grad_fn.name()), layer.weight
    assert [name(y) for y in (w.exp(), w.exp(), w.sin())] == ["ExpBackward"] * 2 + ["SinBackward"]


def test_global_hooks_run_first_and_a_replay_follows_them(torch):
    def outputs(t, compile):
        everywhere, x = t.nn.modules.module, t.ones(2, requires_grad=True)
        model = t.nn.Sequential(t.nn.ReLU(), t.nn.Identity())
        model[0].register_forward_hook(lambda module, args, y: y + 5)
        call, found = compile(model), []

        def run():
            for _ in range(3):
                y = call(x)
                found.append((y.tolist(), t.autograd.grad(y.sum(), x)[0].tolist()))

        run()
        with everywhere.register_module_forward_hook(lambda module, args, y: y * 2):
            run()
            with everywhere.register_module_forward_pre_hook(lambda module, args: args[0] + 1):
                run()
            run()
        run()
        with everywhere.register_module_full_backward_hook(lambda module, dx, dy: (dx[0] * 3,)):
            run()
        return found

    assert outputs(mg, mg.compile) == outputs(mg, lambda x: x) == outputs(torch, lambda x: x)
    assert mg.nn.Module.call_uncompiled.__name__ == "call_uncompiled"


def test_memory_cannot_be_shared_between_processes():
    with pytest.raises(NotImplementedError, match="each gets a copy"):
        mg.nn.Linear(1, 1).share_memory()
