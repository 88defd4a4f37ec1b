"""Which Variables see an edit, and what hooks and views see of the graph, as in PyTorch."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import minigrad as mg


def shifts_in_place(t, w):
    whole = t.arange(4).char()
    part = whole[2:]
    part <<= 3
    part >>= 1
    return whole.tolist()


def a_tensor_of_an_array(t, w):
    same, other = np.ones(2, np.float32), np.ones(2)
    for array in same, other:
        t.Tensor(array).add_(1)
        t.FloatTensor(array).add_(2)
    return same, other


def a_retained_gradient_after_a_later_hook(t, w):
    y = w * 1
    y.retain_grad()
    y.register_hook(lambda dy: dy * 2)
    y.sum().backward()
    return [*y.grad.tolist(), y.retains_grad, w.retains_grad]


def one_function_as_two_hooks(t, w):
    def double(dy):
        return dy * 2

    w.register_hook(double)
    with w.register_hook(double):
        w.sum().backward()
    w.sum().backward()
    return w.grad.tolist()


def older_views_of_a_buffer_that_joins_the_graph(t, w):
    buffer, seen = t.zeros(2, 2), []
    a, b = buffer[0], buffer[1]
    buffer += w
    flags = [a.requires_grad, a.is_leaf]
    layer = t.nn.Tanh()
    layer.register_full_backward_hook(lambda module, dx, dy: seen.extend(dx[0].tolist()))
    y = layer(a) + t.utils.checkpoint.checkpoint(t.square, b, use_reentrant=False)
    y.sum().backward()
    return np.round([*flags, *seen, *w.grad.tolist()], 5)


@pytest.mark.parametrize(
    "program",
    [
        shifts_in_place,
        a_tensor_of_an_array,
        a_retained_gradient_after_a_later_hook,
        one_function_as_two_hooks,
        older_views_of_a_buffer_that_joins_the_graph,
    ],
)
def test_a_program_gives_pytorchs_values(program, torch):
    pytest.importorskip("torch.utils.checkpoint")
    expected = program(torch, torch.tensor([1.0, -2], requires_grad=True))
    for call in [program, *[mg.compile(program)] * 2]:
        assert_array_equal(call(mg, mg.tensor([1.0, -2], requires_grad=True)), expected)
