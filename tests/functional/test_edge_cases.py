"""Inputs on which frameworks have gone wrong, with the right results, across all subjects."""

from math import inf, log, nan

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigrad as mg
import minigrad.functional as F

HUGE = [-1e30, -200, 200, 1e30]
LIKE_RELU = [0, 0, 200, 1e30], [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("function", "inputs", "values", "gradient"),
    [
        (F.softplus, HUGE, *LIKE_RELU),
        (lambda x: F.softplus(x, threshold=inf), HUGE, *LIKE_RELU),
        (F.gelu, HUGE, *LIKE_RELU),
        (lambda x: F.gelu(x, "tanh"), HUGE, *LIKE_RELU),
        (F.silu, HUGE, *LIKE_RELU),
        (F.mish, HUGE, *LIKE_RELU),
        (F.hardswish, HUGE, *LIKE_RELU),
        (F.elu, HUGE, [-1, -1, 200, 1e30], [0, 0, 1, 1]),
        (F.logsigmoid, HUGE, [-1e30, -200, 0, 0], [1, 1, 0, 0]),
        (F.sigmoid, HUGE, [0, 0, 1, 1], [0, 0, 0, 0]),
        (F.erf, HUGE, [-1, -1, 1, 1], [0, 0, 0, 0]),
        (F.softplus, [-inf, -50, inf], [0, 1.92875e-22, inf], [0, 1.92875e-22, 1]),
        (F.gelu, [-10], [-7.61985e-23], [-7.61840e-22]),
        (F.log1p, [1e-20], [1e-20], [1]),
        (F.expm1, [1e-20, -30], [1e-20, -1], [1, 9.35762e-14]),
        (lambda x: x.floor() * inf, [1.5], [inf], [0]),
        (lambda x: x.logsumexp(0), [1e4, 1e4, -inf], 1e4 + log(2), [0.5, 0.5, 0]),
        (lambda x: x.logsumexp(0), [-inf, -inf], -inf, [0, 0]),
        (lambda x: mg.logaddexp(x[0], x[1]), [1e4, -inf], 1e4, [1, 0]),
        (lambda x: x.var(), [40000, 40001, 40002], 1, [-1, 0, 1]),
        (lambda x: x.std(), [2, 2], 0, [0, 0]),
        (lambda x: x.prod(), [1e30, 1e30, 0, 1e-30], 0, [0, 0, 1e30, 0]),
        (lambda x: F.normalize(x, dim=0, eps=0.5), [0, 0], [0, 0], [2, 2]),
        (lambda x: x.lerp(x.new_ones(1), 1.0), [1e30], [1], [0]),
        (lambda x: x.tril(-1), [[nan, inf], [2, nan]], [[0, 0], [2, 0]], [[0, 0], [1, 0]]),
        (lambda x: x.diag(), [inf, 1], [[inf, 0], [0, 1]], [1, 1]),
        (
            lambda x: x.addmm(x.new_ones(1, 2), x.new_ones(2, 1) + x[0].nansum(), beta=0),
            [[nan]],
            [[2]],
            [[0]],
        ),
        (lambda x: mg.mulsum(x[0], x[1], skip_nan=True), [[nan, 2], [inf, 3]], 6, [[0, 3], [0, 2]]),
        (lambda x: x.nanmean(), [nan, 1, 3], 2, [0, 0.5, 0.5]),
        (lambda x: x.sort().values[:2], [nan, inf, -inf], [-inf, inf], [0, 1, 1]),
        (lambda x: x.median(), [1, nan, 2], nan, [0, 1, 0]),
        (lambda x: F.huber_loss(x, x.new_zeros(1)), [1e30], 1e30, [1]),
        (lambda x: F.kl_div(x, x.new_tensor([0, 1]), reduction="sum"), [-inf, -2], 2, [0, -1]),
        (lambda x: F.binary_cross_entropy(x, x.new_ones(2)), [0, 1], 50, [-5e11, 0]),
        (
            lambda x: F.binary_cross_entropy_with_logits(x, x.new_ones(4)),
            HUGE,
            2.5e29,
            [-0.25, -0.25, 0, 0],
        ),
    ],
)
def test_values_and_gradients(leaf, function, inputs, values, gradient):
    x = leaf(inputs)
    y = function(x)
    y.sum().backward()
    assert_allclose(y.numpy(), values, rtol=1e-4, atol=1e-37)
    assert_allclose(x.grad.numpy(), gradient, rtol=1e-4, atol=1e-37)


@pytest.mark.parametrize(
    ("function", "values", "gradient"),
    [
        (lambda x: x**0, [0, 1], [0, 0]),
        (lambda x: x**2, [-3, 0], [-6, 0]),
        (lambda x: x.square(), [-3, 0], [-6, 0]),
        (lambda b: mg.tensor([0.0, 2.0]).to(b) ** b, [1, 1], [0, 1.3863]),
        (lambda a: a ** mg.zeros_like(a), [0, 1], [0, 0]),
        (lambda x: x.norm(), [0, 0], [0, 0]),
        (lambda x: x.norm() ** 2, [0, 0], [0, 0]),
        (lambda x: x.sqrt(), [0], [inf]),
        (lambda x: x[[0, 0, 2]], [1, 2, 3], [2, 0, 1]),
        (lambda x: x[[2, -1]], [1, 2, 3], [0, 0, 2]),
        (lambda x: x.max(), [3, 3, 1], [0.5, 0.5, 0]),
        (lambda x: x.amax(0), [3, 3, 1], [0.5, 0.5, 0]),
        (lambda x: x.max(dim=0).values, [3, 3, 1], [1, 0, 0]),
        (lambda x: mg.maximum(x[0], x[1]), [3, 3], [0.5, 0.5]),
        (lambda x: x.clamp(0, 1), [-1, 0, 1, 2], [0, 1, 1, 0]),
        (lambda x: x.sigmoid() + x.tanh(), [-90, 90], [0, 0]),
        (lambda w: w.new_ones(5, 1, 2, 3) @ w, np.ones((3, 4)), np.full((3, 4), 10)),
        (lambda a: a @ mg.tensor([5.0, 6.0]).to(a), [[1, 2], [3, 4]], [[5, 6], [5, 6]]),
        (lambda v: mg.tensor([[1.0, 2], [3, 4]]).to(v) @ v, [5, 6], [4, 6]),
        (lambda w: F.embedding(w.new_zeros(2).long(), w, padding_idx=-2), [[1], [2]], [[0], [0]]),
    ],
)
def test_gradient_of_the_sum(leaf, function, values, gradient):
    x = leaf(values)
    function(x).sum().backward()
    assert_allclose(x.grad.numpy(), gradient, atol=1e-4)


def test_mixed_devices_are_named(device):
    if device == "cuda":
        for operation in (F.add, F.matmul, F.linear):
            with pytest.raises(ValueError, match=r"on cpu and a .* on cuda:0"):
                operation(mg.ones(2, 2), mg.ones(2, 2, device=device))
    with pytest.raises(ValueError, match="unknown device 'gpu'"):
        mg.ones(2, device="gpu")


def test_new_variables(device):
    assert mg.arange(1, 2, 0.25, device=device).tolist() == [1, 1.25, 1.5, 1.75]
    assert [mg.arange(3).dtype, mg.full((), 1).dtype, mg.zeros(2).dtype] == [int, int, mg.float32]
    assert mg.ones_like(mg.zeros(2, dtype=mg.int32, device=device)).tolist() == [1, 1]
    array = np.zeros(2)
    assert mg.Variable(array).array is array
    assert not np.shares_memory(mg.tensor(array).array, array)


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        ([[1.0], [2]], mg.float32),
        ([np.float32(1), 2.0], mg.float32),
        ([np.int64(1), 2.0], mg.float32),
        ([[1.0], [np.float64(2)]], mg.float64),
        ([np.ones(2)], mg.float64),
        ([mg.ones(2, dtype=mg.float64)], mg.float64),
    ],
)
def test_a_list_is_float64_if_a_part_of_it_is(data, dtype):
    assert mg.tensor(data).dtype == dtype


def test_an_edit_that_takes_its_own_target_keeps_the_old_values_for_backward():
    x, alpha = mg.ones(3), mg.tensor(2.0, requires_grad=True)
    x.add_(x, alpha=alpha).sum().backward()
    assert alpha.grad.item() == 3


@pytest.mark.parametrize("start_needs_gradient", [False, True])
@pytest.mark.parametrize(
    "write",
    [
        lambda y, view: y.add_(view),
        lambda y, view: y.copy_(view),
        lambda y, view: y.__setitem__(slice(None), view),
        lambda y, view: y.__setitem__([0, 1], view),
    ],
)
def test_an_edit_passes_its_gradient_to_a_view_of_a_buffer_filled_since(
    write, start_needs_gradient
):
    source, buffer = mg.ones(3, requires_grad=True), mg.zeros(3)
    view, y = buffer[1:], mg.zeros(2, requires_grad=start_needs_gradient).clone()
    buffer.copy_(source)
    write(y, view)
    y.sum().backward()
    assert source.grad.tolist() == [0, 1, 1]
