"""Elementwise operations on huge, tiny and missing values, and on operands of every sign."""

from math import inf, nan
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import minigrad as mg
import minigrad.functional as F


def test_nan_passes_through_every_activation_and_bound(leaf):
    names = "relu relu6 leaky_relu elu selu celu gelu silu mish softplus softsign logsigmoid"
    x, zero = leaf([nan]), leaf([0])
    results = [getattr(F, name)(x) for name in f"{names} hardtanh hardswish sign round".split()]
    results += [F.threshold(x, 0, 1), mg.maximum(0, x), mg.minimum(zero, x), zero.clip(max=x)]
    assert mg.cat(results).isnan().all()


def test_float_division_is_numpys_for_every_sign_and_zero_divisors(device):
    values = np.array([-inf, -1e30, -7, -1, -0.1, 0, 0.1, 1, 3, 7, 1e30, inf, nan])
    for dtype in (np.float32, np.float64):
        a, b = values.astype(dtype)[:, None], values.astype(dtype)
        x, y = mg.tensor(a, device=device), mg.tensor(b, device=device)
        with np.errstate(all="ignore"):
            assert_array_equal((x % y).numpy(), a % b)
            assert_array_equal(x.fmod(y).numpy(), np.fmod(a, b))
            assert_array_equal((x // y).numpy(), a // b)


def test_integer_division_is_exact(device):
    a, b = [-(2**62) - 1, -7, 0, 7, 2**62 + 1], [-3, -1, 2]
    x, y = mg.tensor(a, device=device)[:, None], mg.tensor(b, device=device)
    assert (x // y).tolist() == [[m // n for n in b] for m in a]
    assert (x % y).tolist() == [[m % n for n in b] for m in a]
    assert x.fmod(2).flatten().tolist() == [-1, -1, 0, 1, 1]
    assert x.div(y, rounding_mode="trunc")[1].tolist() == [2, 7, -3]


def test_subtraction_keeps_its_order_and_type(leaf, device):
    x, small = leaf([1, 4], mg.float16), mg.tensor([1, 200], dtype=mg.uint8, device=device)
    for y in (3 - x, mg.sub(3, x), mg.rsub(x, 3), np.float64(3) - x):
        assert (y.tolist(), y.dtype) == ([2, -1], mg.float16)
        assert mg.grad(y.sum(), x)[0].tolist() == [-1, -1]
    assert (2 - small).tolist() == [1, 58]
    assert (small - 0.5).tolist() == [0.5, 199.5]


def test_a_slope_too_steep_for_16_bits_still_gives_its_gradient(leaf):
    x = leaf([2**-20], mg.float16)
    (x.log() * 2**-10).backward()
    assert x.grad.item() == 2**10


def test_closeness(leaf):
    x = leaf([1, inf, nan])
    assert x.isclose(leaf([1 + 1e-6, inf, nan])).tolist() == [True, True, False]
    assert x.allclose(x, equal_nan=True)
    assert not mg.allclose(leaf([1]), leaf([inf]))
    assert [x[:2].equal(x[:2]), x.equal(x), x[:1].equal(x[0])] == [True, False, False]


@pytest.mark.gpu
def test_each_activation_is_one_kernel_each_way(monkeypatch):
    x = mg.randn(64, device="cuda", requires_grad=True)
    witness = Mock()
    monkeypatch.setattr("minigrad.cuda.launching.report", witness)
    monkeypatch.setattr("minigrad.cuda.launching.witnesses", [witness])
    names = "gelu silu mish softplus logsigmoid elu leaky_relu hardswish hardtanh softsign"
    for name in names.split():
        witness.reset_mock()
        y = getattr(F, name)(x)
        mg.grad(y, x, x.detach())
        assert (repr(y.grad_fn), witness.call_count) == ("<Fused>", 2)


def test_relu_and_maximum_keep_nan(leaf):
    x = leaf([nan, -1, 2])
    for y in (F.relu(x), mg.maximum(x, 0), x.clamp(0)):
        assert_allclose(y.numpy(), [nan, 0, 2])


def test_type_promotion(leaf, device):
    x, n = leaf([1, 2]), mg.tensor([1, 2], device=device)
    for y in (x * np.float64(2), np.float64(2) * x, x * n, x / n.sum(), n / 2, x * x.double()[0]):
        assert y.dtype == mg.float32
    assert (x.bfloat16() * 2.0).dtype == mg.where(n > 1, x.bfloat16(), 0).dtype == mg.bfloat16
    (x * x.double()).sum().backward()
    assert x.grad.dtype == mg.float32


@pytest.mark.parametrize("operation", [F.floor_divide, F.remainder, F.fmod, F.xlogy, F.copysign])
def test_a_single_number_on_the_cpu_joins_any_device(operation, device):
    x = mg.tensor([7.0, -3.0], device=device)
    assert operation(x, mg.tensor(2.0)).tolist() == operation(x, 2.0).tolist()
