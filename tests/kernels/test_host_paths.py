"""Eager code's shortcuts on the GPU, at numbers of rows that share a kernel or a plan."""

import numpy as np
import pytest

import minigrad as mg
import minigrad.functional as F

pytestmark = pytest.mark.gpu

ROWS = [1, 2, 65, 67, 75, 100, 127, 2001, 2009, 2047, 2048, 1990, 2080]


def pair(*shape):
    """Small whole numbers, whose sums are exact in any order, on the CPU and on the GPU."""
    x = mg.randint(-3, 4, shape).float()
    return x.requires_grad_(), x.detach().cuda().requires_grad_()


def assert_same(function, *pairs):
    seen = []
    for inputs in zip(*pairs, strict=True):
        y = function(*inputs)
        slope = (mg.arange(y.numel(), device=y.device) % 3).reshape(y.shape).to(y.dtype)
        seen.append([x.detach().float().numpy() for x in (y, *mg.grad(y, inputs, slope))])
    for expected, actual in zip(*seen, strict=True):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("width", [1, 3, 520])
def test_elementwise_operations(width):
    for rows in ROWS:
        x = pair(rows, width)
        for shape in (rows, width), (rows, 1), (1, width), (width,), (), (2, rows, 1):
            assert_same(mg.mul, x, other := pair(*shape))
            assert_same(mg.sub, other, x)
        assert_same(lambda a, b: a.T * b + 2, pair(width, rows), x)
        assert_same(lambda a, b: b * a.T, pair(width, rows), x)
        assert_same(lambda a, b: a[:, ::2] * b, pair(rows, 2 * width), x)
        assert_same(
            lambda a, b: a.permute(0, 2, 1) * b[..., None], pair(rows, 4, width), pair(rows, 1)
        )


def test_rows_that_do_not_broadcast_are_refused():
    for rows in (131, 67, 129):
        with pytest.raises(ValueError, match="broadcast"):
            mg.ones(75, 4, device="cuda") * mg.ones(rows, 1, device="cuda")


@pytest.mark.parametrize("dtype", [mg.float32, mg.bfloat16])
def test_products(dtype):
    def product(a, b):
        return a.to(dtype) @ b.to(dtype)

    for rows in ROWS:
        for terms, columns in (16, 24), (1, 5), (7, 1):
            assert_same(product, pair(rows, terms), pair(terms, columns))
            assert_same(lambda a, b: product(a.T, b.T), pair(terms, rows), pair(columns, terms))
            assert_same(lambda a, b: product(a.T, b), pair(rows, terms), pair(rows, columns))


@pytest.mark.parametrize("dtype", [None, mg.bfloat16, mg.float16])
@pytest.mark.parametrize(
    "shape", [(2001, 64), (2080, 64), (3, 75, 64), (64,), (1, 64), (2, 64), (0, 64), (96, 5)]
)
@pytest.mark.parametrize("outputs", [1, 7, 264])
def test_a_linear_layer_gives_the_bits_of_its_formula(dtype, shape, outputs):
    sizes = shape, (outputs, shape[-1]), (outputs,)
    x, weight, bias = (mg.randn(size, device="cuda").requires_grad_() for size in sizes)
    slope = mg.randn(*shape[:-1], outputs, device="cuda", dtype=dtype)
    slope[..., 1:2] = -0.0  # A sum of one term must keep its sign.

    def both_ways():
        with mg.autocast(dtype, enabled=dtype is not None):
            y, z = F.linear(x, weight, bias), F.linear_relu(x, weight.T.contiguous().T)
            relu = F.linear_relu(x, weight, bias)
        return y, z, relu, *mg.grad(y, [x, weight, bias], slope), *mg.grad(z.sum(), [x, weight])

    for eager, recorded in zip(both_ways(), mg.compile(both_ways)(), strict=True):
        assert eager.shape == recorded.shape
        assert eager.numpy().tobytes() == recorded.numpy().tobytes()


def test_a_count_that_a_rounder_plan_refuses_gets_a_plan_of_its_own(monkeypatch):
    from minigrad.cuda.libraries.cublaslt import Plan

    run = Plan.run
    monkeypatch.setattr(Plan, "run", lambda plan, *args: not args[-1] and run(plan, *args))
    assert_same(F.linear, pair(2001, 16), pair(24, 16), pair(24))


def test_a_weight_that_is_rebound_before_backward_counts_as_on_the_cpu():
    def rebinds(x, weight):
        y = F.linear(x, weight)
        weight.data = weight.data * 2
        return y

    assert_same(rebinds, pair(5, 8), pair(3, 8))


@pytest.mark.parametrize("width", [1, 3, 64])
def test_rows_by_index(width):
    for count in (0, 5, 2001, 9000):
        i, j = mg.randint(-50, 50, (2, count)), mg.randint(-3, 3, (2, count))

        def added(start, values, i=i):
            return (start * 1).index_add_(0, i[0].abs().to(start.device), values)

        assert_same(lambda x, i=i: x[i.to(x.device)], pair(50, width))
        assert_same(
            lambda x, i=i, j=j: x[i.to(x.device).T, j.to(x.device).T, None], pair(50, 3, width)
        )
        assert_same(added, pair(51, width), pair(count, width))


@pytest.mark.parametrize(("first", "second", "size"), [(4, 0, 4), (0, -9, 8)])
def test_an_index_out_of_range_is_reported(first, second, size):
    x = mg.ones(4, 8, device="cuda", requires_grad=True)
    x[mg.tensor([1, first], device="cuda"), mg.tensor([1, second], device="cuda")].sum().backward()
    with pytest.raises(IndexError, match=f"index {first + second} is out of range for size {size}"):
        mg.cuda.synchronize()
    assert x.grad.sum().item() == 1
