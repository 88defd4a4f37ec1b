"""Views, copies and joins."""

import numpy as np
import pytest

import minigrad as mg
import minigrad.functional as F


def test_a_view_in_another_type_shares_the_bits(device):
    def negated(x):
        y = x * 2
        y.view(mg.int32).bitwise_xor_(-(2**31))
        return y + 1

    x, compiled = mg.ones(2, device=device), mg.compile(negated)
    assert [compiled(x * n).tolist() for n in (1, 2, 3)] == [[-1, -1], [-3, -3], [-5, -5]]
    assert x.view(dtype=mg.int16).tolist() == [0, 0x3F80] * 2


def test_diagonals_and_narrowed_parts_are_views(device):
    x = mg.zeros(3, 3, dtype=mg.bfloat16, device=device).fill_diagonal_(1)
    x.diagonal(1).add_(2)
    x.narrow(0, 2, 1).select(1, 0).fill_(3)
    assert x.tolist() == [[1, 2, 0], [0, 1, 2], [3, 0, 1]]


def test_copies_share_no_memory_even_where_nothing_changes():
    x = mg.ones(1, 1)
    copies = x.flip(0), x.roll(0, 0), x.repeat(1, 1), x.repeat_interleave(1), F.pad(x, (0, 0))
    for y in (*copies, x.cumsum(0), x.cumprod(0), x.prod(), x.diag(), x.sort().values):
        assert not np.shares_memory(x.array, y.array)


def test_a_change_of_shape_in_place_is_seen_by_autograd(leaf):
    x = leaf([1, 2])
    with pytest.raises(RuntimeError, match="leaf"):
        x.unsqueeze_(0)
    saved = x.exp().unsqueeze_(0)
    with pytest.raises(RuntimeError, match="changed in place"):
        saved.sum().backward()
    base = x * 1
    row = base[:]
    base.mul_(3)
    row.unsqueeze_(1).sum().backward()
    assert (row.shape, x.grad.tolist()) == ((2, 1), [3, 3])


@pytest.mark.parametrize("offset", [-1, 0, 2, 9])
def test_indices_of_triangles(offset, device):
    for name in ["tril_indices", "triu_indices"]:
        expected = getattr(np, name)(3, offset, 4)
        assert np.array_equal(getattr(mg, name)(3, 4, offset, device=device).numpy(), expected)


def test_broadcast_shapes():
    assert mg.broadcast_shapes((2, 1), 3, ()) == (2, 3)


def test_as_strided_refuses_memory_that_pytorch_would_lay_out_otherwise():
    y = F.conv2d(mg.randn(1, 2, 2, 2), mg.ones(2, 2, 1, 1))
    with pytest.raises(ValueError, match="contiguous"):
        y.as_strided((2,), (1,))
    assert y.contiguous().as_strided((2,), (1,)).equal(y[0, 0, 0])


@pytest.mark.parametrize(
    "same",
    [
        lambda x: x.view(-1),
        lambda x: x.reshape(3),
        lambda x: x.view_as(x),
        lambda x: x.expand(size=(3,)),
        lambda x: x.squeeze(),
        lambda x: x.t(),
        lambda x: x.transpose(0, 0),
        lambda x: x.unflatten(0, (3,)),
    ],
)
def test_a_view_of_the_same_shape_has_its_own_hooks(same):
    x = mg.ones(3, requires_grad=True)
    view = same(h := x * 1)
    view.register_hook(lambda gradient: 10 * gradient)
    (view + h).sum().backward()
    assert x.grad.tolist() == [11] * 3
    assert view.data_ptr() == h.data_ptr()
