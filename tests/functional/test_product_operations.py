"""Products and linear systems."""

import pytest
from numpy.testing import assert_allclose

import minigrad as mg


def test_least_squares_of_deficient_rank_gives_the_smallest_solution(leaf):
    fit = mg.linalg.lstsq(leaf([[1, 1], [1, 1], [0, 0]]), leaf([2, 2, 3]))
    assert_allclose(fit.solution.numpy(), [1, 1], rtol=1e-5)
    assert_allclose([fit.rank.item(), fit.residuals.item()], [1, 9], rtol=1e-5)
    assert_allclose(fit.singular_values.numpy(), [2, 0], atol=1e-6)


def test_singular_and_eigenvalues_have_gradients_where_they_repeat(leaf):
    for values in (mg.linalg.svdvals, mg.linalg.eigvalsh):
        a = leaf([[2, 0], [0, 2]])
        assert_allclose(mg.grad(values(a).sum(), a)[0].numpy(), [[1, 0], [0, 1]], atol=1e-6)


@pytest.mark.parametrize("dtype", [mg.bfloat16, mg.float32])
def test_a_linear_layer_takes_any_number_of_rows(dtype, device):
    for rows in (63, 65, 100, 1001, 2047, 2049):
        parts = [mg.randint(-1, 2, shape) for shape in [(rows, 72), (136, 72), (136,), (rows, 136)]]
        x, weight, bias, dy = (part.to(device, mg.float32).requires_grad_() for part in parts)
        with mg.autocast(mg.bfloat16, dtype == mg.bfloat16):
            y = mg.functional.linear(x, weight, bias)
        y.backward(dy.detach().to(dtype))
        a, b, c, d = (part.numpy() for part in parts)
        for found, expected in [(y, a @ b.T + c), (x.grad, d @ b), (weight.grad, d.T @ a)]:
            assert found.tolist() == expected.tolist()
