"""Losses with ignored labels, impossible classes and close rows."""

from math import inf, nan

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigrad as mg
import minigrad.functional as F
from minigrad.functional.losses import linear_cross_entropy


@pytest.mark.parametrize("loss", [F.nll_loss, F.cross_entropy])
def test_weighted_losses_with_every_label_ignored(leaf, device, loss):
    x, labels = leaf([[1, 2]]), mg.tensor([-100], device=device)
    y = loss(x, labels, x.new_ones(2))
    assert y.isnan().item()
    assert mg.grad(y, x)[0].tolist() == [[0, 0]]


def test_a_target_that_only_broadcasts_warns():
    with pytest.warns(UserWarning, match=r"shape \(3, 1\) and the target \(3,\)"):
        F.mse_loss(mg.ones(3, 1), mg.ones(3))


def test_the_fused_loss_rounds_its_bias_as_a_linear_layer_does(device):
    x, weight = mg.randn(50, 8, device=device), mg.randn(20, 8, device=device)
    bias, labels = 10 * mg.randn(20, device=device), mg.randint(0, 20, (50,), device=device)
    with mg.autocast():
        fused = F.linear_cross_entropy(x, weight, labels, linear_bias=bias)
        assert fused.item() == F.cross_entropy(F.linear(x, weight, bias), labels).item()


@pytest.mark.parametrize("fused", [False, True])
def test_cross_entropy_with_every_label_ignored(leaf, device, fused):
    x, w, labels = leaf([[1, 2]]), leaf([[1, 0], [0, 1]]), mg.tensor([-100], device=device)
    for reduction, expected in [("sum", 0), ("mean", nan)]:
        if fused:
            loss = F.linear_cross_entropy(x, w, labels, reduction=reduction)
        else:
            loss = F.cross_entropy(F.linear(x, w), labels, reduction=reduction)
        assert_allclose(loss.item(), expected)
        assert not any(dx.any() for dx in mg.grad(loss, [x, w]))


@pytest.mark.parametrize("target", [[1], [[0.0, 1.0, 0.0]]])
def test_cross_entropy_with_an_impossible_class(leaf, device, target):
    logits = leaf([[-inf, 0, 0]])
    loss = F.cross_entropy(logits, mg.tensor(target, device=device))
    loss.backward()
    assert_allclose(loss.item(), 0.6931, atol=1e-4)
    assert_allclose(logits.grad.numpy(), [[0, -0.5, 0.5]], atol=1e-6)


def test_linear_cross_entropy_in_blocks_equals_the_whole(monkeypatch):
    x, w, b = (mg.randn(*s, dtype=mg.float64, requires_grad=True) for s in [(7, 3), (5, 3), (5,)])
    labels = mg.tensor([0, 4, -100, 2, 2, 1, 3])
    monkeypatch.setattr(linear_cross_entropy, "LOGITS_AT_ONCE", 10)
    blocks = F.linear_cross_entropy(x, w, labels, linear_bias=b)
    whole = F.cross_entropy(F.linear(x, w, b), labels)
    for ours, theirs in zip(*[(y, *mg.grad(y, [x, w, b])) for y in (blocks, whole)], strict=True):
        assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-14)


@pytest.mark.parametrize("smoothing", [0.0, 0.2])
@pytest.mark.parametrize("trained", [[0], [1], [0, 1]])
def test_linear_cross_entropy_from_exponentials_equals_the_whole(smoothing, trained, monkeypatch):
    x, w = operands = [mg.randn(rows, 3, dtype=mg.float64) for rows in (7, 5)]
    leaves = [operands[n].requires_grad_() for n in trained]
    labels = mg.tensor([0, 4, -100, 2, 2, 1, 3])
    monkeypatch.setattr(linear_cross_entropy, "LOGITS_AT_ONCE", 10)
    monkeypatch.setattr(linear_cross_entropy, "_has_kernel", lambda *given: True)
    blocks = F.linear_cross_entropy(x, w, labels, label_smoothing=smoothing)
    whole = F.cross_entropy(F.linear(x, w), labels, label_smoothing=smoothing)
    for ours, theirs in zip(*[(y, *mg.grad(y, leaves)) for y in (blocks, whole)], strict=True):
        assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-14)
    with mg.no_grad():
        assert F.linear_cross_entropy(x, w, labels, label_smoothing=smoothing) == blocks


@pytest.mark.parametrize("rows", [3, 30])
def test_cdist_of_close_rows_far_from_the_origin(rows, leaf):
    x = leaf([[1000, 1000 + i / 8] for i in range(rows)])
    distances = mg.cdist(x, x)
    distances[0].sum().backward()
    assert_allclose(distances[0].numpy(), np.arange(rows) / 8, atol=1e-6)
    assert_allclose(x.grad.numpy(), [[0, 1 - rows]] + [[0, 1]] * (rows - 1), atol=1e-4)
