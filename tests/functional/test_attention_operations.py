"""Attention with masked keys, spare rows and missing values."""

from math import inf, nan

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import minigrad as mg
import minigrad.functional as F


def test_gathered_attention_keeps_a_nan_from_those_who_do_not_list_it(device):
    q, kv = mg.ones(3, 1, 4, device=device), mg.ones(2, 1, 4, device=device)
    kv[0] = float("nan")
    y = F.gathered_attention(q, kv, kv, mg.tensor([[0, 1], [-1, 1], [-1, -1]], device=device))
    np.testing.assert_array_equal(y[:, 0, 0].numpy(), [np.nan, 1, 0])


def test_a_query_with_every_key_masked_gives_zeros(leaf, device):
    q, k, v = (leaf(np.arange(4).reshape(2, 2)) for _ in range(3))
    allowed = mg.tensor([[True, False], [False, False]], device=device)
    for mask in (allowed, mg.where(allowed, 0.0, -inf)):
        y = F.scaled_dot_product_attention(q, k, v, mask)
        assert y.tolist() == [[0, 1], [0, 0]]
        assert all(dx.isfinite().all() for dx in mg.grad(y.sum(), [q, k, v]))


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)), max_size=6), st.booleans())
def test_packed_attention_equals_padded_whatever_the_spare_rows_hold(lengths, causal):
    sides = [mg.Sequences.from_lengths([n[i] for n in lengths], capacity=241) for i in (0, 1, 1)]
    mask, packed, padded = mg.Mask(sides[0], sides[1], causal), [], []
    for side in sides:
        x = mg.randn(241, 2, 3, dtype=mg.float64)
        x[side.count.item() :] = nan
        real = mg.arange(side.max_length) < side.lengths[:, None]
        rows = side.offsets[:-1, None] + mg.arange(side.max_length)
        packed.append(x.requires_grad_())
        padded.append(mg.where(real[..., None, None], x[rows * real], 0).transpose(1, 2))
    ours = F.packed_attention(*packed, mask).sin().sum()
    theirs = F.scaled_dot_product_attention(*padded, mask.dense()[:, None]).sin().sum()
    for a, b in zip(*[(y, *mg.grad(y, packed)) for y in (ours, theirs)], strict=True):
        assert_allclose(a.numpy(), b.numpy(), atol=1e-12, equal_nan=False)


@pytest.mark.parametrize("bias", [None, [[0.5, -float("inf")], [-float("inf")] * 2]])
def test_gathered_attention_gives_the_same_without_gradients(device, bias):
    q, k, v = mg.randn(3, 3, 2, 4, device=device)
    k[2] = v[2] = float("nan")
    rows = mg.tensor([[0, 1], [-1, 1], [-1, -1]], device=device)
    bias = bias and mg.tensor(bias, device=device)
    expected = F.gathered_attention(q.clone().requires_grad_(), k, v, rows, bias=bias)
    with mg.no_grad():
        found = F.gathered_attention(q, k, v, rows, bias=bias)
    assert mg.allclose(found, expected, atol=1e-6)
