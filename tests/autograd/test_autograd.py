import gc
import threading
import weakref

import numpy as np
import pytest

import minigrad as mg
import minigrad.functional as F


def leaf(values, dtype=None):
    return mg.tensor(values, dtype=dtype, requires_grad=True)


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def test_gradients_add_up_over_backward_passes():
    x = leaf([1.0, 2.0])
    for _ in range(2):
        (x * x).sum().backward()
    assert x.grad.tolist() == [4, 8]


def test_gradients_share_memory_with_nothing():
    a, b, c, upstream = leaf([1.0]), leaf([2.0]), leaf([3.0]), mg.ones(1)
    (a + b).backward(upstream)
    c.sum().backward()
    a.grad *= 5
    c.grad *= 2
    assert [x.item() for x in (a.grad, b.grad, c.grad, upstream)] == [5, 1, 2, 1]


def test_grad_leaves_the_attributes_alone_and_names_an_unused_input():
    x, unused = leaf(3.0), leaf(1.0)
    (dx,) = mg.grad(x**3, x, create_graph=True)
    assert (dx.item(), mg.grad(dx, x)[0].item(), x.grad) == (27, 18, None)
    with pytest.raises(RuntimeError, match="input 1"):
        mg.grad(x * 2, [x, unused])


def test_a_second_pass_needs_retain_graph():
    y = leaf(1.0).exp()
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        y.backward()


def test_no_grad_is_for_one_thread():
    x, seen = leaf(1.0), []
    with mg.no_grad():
        thread = threading.Thread(target=lambda: seen.append((x * 2).requires_grad))
        thread.start()
        thread.join()
        seen.append((x * 2).requires_grad)
    assert seen == [True, False]


def test_a_deep_chain_needs_no_recursion():
    y = x = leaf(0.0)
    for _ in range(100_000):
        y = y + 1
    y.backward()
    del y
    assert x.grad.item() == 1


def test_a_node_runs_once_however_many_paths_reach_it():
    y = x = leaf(1.0)
    for _ in range(50):
        y = y + y
    y.backward()
    assert x.grad.item() == 2**50


def test_a_result_is_freed_without_the_collector(no_collector):
    y = leaf([1.0]).tanh()
    y.backward()
    remains = weakref.ref(y.array)
    del y
    assert remains() is None


def test_backward_frees_saved_values_while_the_result_lives(no_collector):
    hidden = leaf([1.0]) * 2
    remains, y = weakref.ref(hidden.array), hidden.sin()
    del hidden
    assert remains() is not None
    y.backward()
    assert remains() is None


def test_adding_in_place_leaves_nothing_behind(no_collector):
    a = leaf([1.0]) * 1
    a += a
    remains = weakref.ref(a.array)
    del a
    assert remains() is None


def test_create_graph_does_not_leak_the_leaf():
    x = leaf([1.0])
    x.tanh().backward(create_graph=True)
    remains = weakref.ref(x)
    del x
    gc.collect()
    assert remains() is None


@pytest.mark.parametrize(
    "edit",
    [
        lambda h: h.add_(1),
        lambda h: h[:1].zero_(),
        lambda h: h.detach().view(1, 2).mul_(2),
        lambda h: h.__setitem__(0, 5),
        lambda h: setattr(h, "array", np.zeros(2)),
    ],
)
def test_editing_a_saved_value_raises(edit):
    h = leaf([1.0, 2.0]) * 1
    y = h * h
    edit(h)
    with pytest.raises(RuntimeError, match="changed in place"):
        y.sum().backward()


def test_a_leaf_is_edited_only_under_no_grad():
    x = leaf([1.0, 2.0])
    for target in (x, x[:1]):
        with pytest.raises(RuntimeError, match="leaf"):
            target += 1
    with mg.no_grad():
        x += 1
    assert x.tolist() == [2, 3]


def through_a_view_of_a_constant(x):
    base = mg.zeros(3)
    view = base[:2]
    base += x
    view.zero_()
    return base.sum()


def from_a_view_taken_before(x):
    base = x * 1
    view = base[0]
    base *= 3
    return view


def through_a_view_of_a_view(x):
    y = F.linear(x.view(1, 3, 1), mg.ones(2, 1))
    y[:, 0] *= 5
    y[0, mg.tensor(1)].zero_()
    return y.sum()


@pytest.mark.parametrize(
    ("function", "gradient"),
    [
        (through_a_view_of_a_constant, [0, 0, 1]),
        (from_a_view_taken_before, [3, 0, 0]),
        (through_a_view_of_a_view, [10, 0, 2]),
    ],
)
def test_views_follow_edits_of_their_memory(function, gradient):
    x = leaf([1.0, 2.0, 3.0])
    function(x).backward()
    assert x.grad.tolist() == gradient


def test_a_view_that_had_to_copy_still_shares_its_edits():
    x = mg.arange(4).view(2, 2)
    y = x.T.view(4)
    y[1] = 7
    x[0, 1] = 9
    assert (x.tolist(), y.tolist()) == ([[0, 9], [7, 3]], [0, 7, 9, 3])


def test_a_leaf_frozen_after_forward_gets_no_gradient():
    x = leaf(1.0)
    y = x * 2
    x.requires_grad_(False)
    y.backward()
    assert x.grad is None


class Cube(mg.Function):
    @staticmethod
    def forward(ctx, x, slope):
        ctx.save_for_backward(x)
        ctx.slope = slope
        return x**3

    @staticmethod
    def backward(ctx, dy):
        return ctx.slope * ctx.saved_tensors[0] ** 2 * dy, None


class OnceCube(Cube):
    backward = staticmethod(mg.once_differentiable(Cube.backward))


@pytest.mark.gradcheck
def test_gradcheck_passes_a_right_gradient_and_names_the_worst_element_of_a_wrong_one():
    x = leaf([0.0, 2.0, 0.0], mg.float64)
    assert mg.gradcheck(Cube.apply, [x, 3])
    assert mg.gradgradcheck(Cube.apply, [x, 3])
    with pytest.raises(mg.GradcheckError, match=r"input 0 is wrong, worst at element \(1,\)"):
        mg.gradcheck(Cube.apply, [x, 2.9])
    with pytest.raises(TypeError, match="float64"):
        mg.gradcheck(F.exp, leaf([1.0]))


def test_once_differentiable_refuses_a_second_derivative():
    x = leaf(2.0)
    (dx,) = mg.grad(OnceCube.apply(x, 3), x, create_graph=True)
    assert dx.item() == 12
    with pytest.raises(RuntimeError, match="no second derivative"):
        (dx + x).backward()


def test_the_public_helper_catches_wrong_values_and_gradients():
    from minigrad.testing import check_operation

    x = np.array([0.5, -1.0])
    check_operation(Cube.apply, x, 3, reference=lambda x, _: x**3)
    with pytest.raises(AssertionError, match="the reference"):
        check_operation(Cube.apply, x, 3, reference=lambda x, _: x**2)
    with pytest.raises(mg.GradcheckError):
        check_operation(Cube.apply, x, 2)


def test_hooks_see_the_whole_gradient_and_may_replace_it():
    x, seen = leaf(3.0), []
    h = x * 2
    h.retain_grad()
    h.register_hook(lambda g: g * 10)
    x.register_hook(lambda g: seen.append(g.item()))
    x.register_hook(lambda g: g * 0).remove()
    (h + h).backward()
    assert (h.grad.item(), seen, x.grad.item()) == (20, [40], 40)


def test_what_a_hook_keeps_stays_as_it_was():
    x, seen = leaf(1.0), []
    x.register_hook(seen.append)
    for _ in range(2):
        (x * 2).backward()
    assert [g.item() for g in seen] == [2, 2]


def test_retain_grad_follows_an_edit_and_counts_once():
    h = leaf(1.0) * 1
    h.retain_grad()
    h.mul_(2)
    (h * h).backward(inputs=[h])
    assert h.grad.item() == 4


def test_only_edits_after_saving_count():
    x, scale = leaf([1.0, 2.0]), mg.ones(2)
    scale *= 3
    (x * scale).sum().backward()
    assert x.grad.tolist() == [3, 3]


def test_a_function_never_hands_back_a_variable_that_has_a_graph():
    x = leaf([1.0, 2.0])

    class Run(mg.Function):
        @staticmethod
        def forward(ctx, make):
            with mg.enable_grad():
                return make()

    with mg.no_grad():
        old, new = Run.apply(lambda: x), Run.apply(lambda: x * 2)
    assert x.requires_grad
    assert not old.requires_grad
    assert not new.requires_grad


@pytest.mark.parametrize(("materialize", "unused"), [(True, [0, 0]), (False, None)])
def test_backward_gets_a_gradient_for_each_output(materialize, unused):
    seen = []

    class Several(mg.Function):
        @staticmethod
        def forward(ctx, x):
            constant = x * 4
            ctx.mark_non_differentiable(constant)
            ctx.set_materialize_grads(materialize)
            return x * 2, "label", x * 3, constant

        @staticmethod
        def backward(ctx, *gradients):
            seen.extend(dy if dy is None else dy.tolist() for dy in gradients)
            return gradients[2] * 3

    x = leaf([1.0, 2.0])
    _, _, used, constant = Several.apply(x)
    assert not constant.requires_grad
    assert [g.tolist() for g in mg.grad(used.sum(), [used, x])] == [[1, 1], [3, 3]]
    assert seen == [unused, None, [1, 1], unused]


def test_numpy_is_silenced_only_while_an_operation_runs():
    x = mg.zeros(2, requires_grad=True)
    with np.errstate(all="raise"):
        (1 / x).sum().backward()
        with pytest.raises(ValueError, match="do not broadcast"):
            x + mg.zeros(3)
        assert set(np.geterr().values()) == {"raise"}
    assert x.grad.tolist() == [-np.inf, -np.inf]
