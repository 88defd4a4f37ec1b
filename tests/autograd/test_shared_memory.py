"""Which Variables share their memory: views, `data` and copies, each as in PyTorch."""

import copy
import multiprocessing.reduction
import pickle

import numpy as np
import pytest

import minigrad as mg
import minigrad.functional as F
from minigrad import nn

RESULTS = {
    "convolution": lambda F, x, w: F.conv2d(x, w),
    "then elementwise": lambda F, x, w: (F.conv2d(x, w) * 2).clone(),
    "pooling": lambda F, x, w: F.avg_pool2d(F.conv2d(x, w), 1) + 0,
    "resizing": lambda F, x, w: F.interpolate(x * w.sum(), scale_factor=2),
    "signal": lambda F, x, w: F.conv1d(x[:, :, 0], w[:, :, 0]),
    "channels-last": lambda F, x, w: F.conv2d(
        x.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2), w
    ),
}
VIEWS = {
    "flatten": lambda y: y.flatten(1),
    "reshape": lambda y: y.reshape(-1),
    "contiguous": lambda y: y.contiguous(),
    "of a slice": lambda y: y[1].reshape(-1)[2:],
    "pixels": lambda y: y.flatten(2),
    "channels last": lambda y: y.movedim(1, -1).reshape(-1, y.shape[1]),
    "channels last, contiguous": lambda y: y.movedim(1, -1).contiguous(),
    "unfold": lambda y: y.unfold(-1, 1, 2),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("result", RESULTS.values(), ids=RESULTS)
def test_edits_reach_the_base_and_its_views_where_pytorchs_do(result, view, device, torch):
    rng = np.random.default_rng(0)
    images, filters = rng.normal(size=(2, 3, 4, 5)), rng.normal(size=(3, 3, 1, 1))

    def edited(library, functions, device):
        x, w = (library.tensor(a, device=device, requires_grad=True) for a in (images, filters))
        y = result(functions, x, w)
        part = view(y)
        part[0] *= 3
        y[1] += 1
        (y.sin().sum() + part.square().sum()).backward()
        return [a.detach().cpu().numpy() for a in (y, part, x.grad, w.grad)]

    pairs = zip(edited(mg, F, device), edited(torch, torch.nn.functional, "cpu"), strict=True)
    for actual, expected in pairs:
        np.testing.assert_allclose(actual, expected, atol=1e-9)


def test_data_is_a_variable_outside_the_graph_and_assigning_to_it_rebinds(device):
    weight = nn.Parameter(mg.tensor([[1.0, 5.0]], device=device))
    backup, new = weight.data, mg.zeros(3, dtype=mg.float64, device=device)
    assert (backup.requires_grad, backup.max(1)[1].tolist()) == (False, [1])
    weight.data = new
    weight.data -= 1
    assert (new.tolist(), weight.dtype, weight.requires_grad) == ([-1] * 3, mg.float64, True)
    weight.data = backup
    assert weight.tolist() == [[1, 5]]
    with pytest.raises(TypeError, match=r"x\.array"):
        weight.data = np.zeros(2)


def test_a_deep_copy_keeps_views_on_their_base(device):
    base = mg.arange(6.0, device=device).view(2, 3)
    whole, row, turned = copy.deepcopy([base, base[1], base.T])
    row += 10
    assert whole.tolist() == turned.T.tolist() == [[0, 1, 2], [13, 14, 15]]
    assert base[1].tolist() == [3, 4, 5]


def test_a_shallow_copy_shares_memory_and_any_variable_can_be_sent():
    x = mg.ones(2, requires_grad=True) * 2
    copy.copy(x).detach().add_(1)
    sender = multiprocessing.reduction.ForkingPickler
    received = sender.loads(sender.dumps(x))
    assert (received.tolist(), received.is_leaf) == ([3, 3], True)


def test_copies_keep_the_order_of_the_axes_in_memory(device):
    x = mg.ones(2, 4, 5, 3, device=device).permute(0, 3, 1, 2)
    assert x.clone().stride() == x.double().stride() == x.stride()
    assert mg.cat([x, x], 1).stride(1) == 1


def test_an_empty_out_grows_to_fit(device):
    out = mg.empty(0, device=device)
    mg.add(mg.ones(2, device=device), 1, out=out)
    assert out.tolist() == [2, 2]


def test_rounded_division_is_pytorchs(device):
    x = mg.tensor([1.0, -7.0], device=device, requires_grad=True)
    (y := mg.div(x, 0.1, rounding_mode="trunc")).sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([10, -70], [0, 0])
    with pytest.raises(ZeroDivisionError):
        (x.long() // mg.tensor([1, 0], device=device)).tolist()


def test_subnormal_numbers_are_not_zero(device):
    x = mg.tensor([1e-40], device=device)
    assert x.log().item() == pytest.approx(-92.1034)
    assert (x + x).sum().item() == pytest.approx(2e-40, rel=1e-4, abs=0)


def test_the_last_write_to_a_row_wins(device):
    x = mg.zeros(3, 2, device=device)
    x[mg.tensor([0, -1, 0], device=device)] = mg.arange(6.0, device=device).view(3, 2)
    assert x.tolist() == [[4, 5], [0, 0], [2, 3]]


WRITES = {
    "item": lambda a: a.__setitem__(0, 7),
    "view": lambda a: a[:1].T.fill(7),
    "operator": lambda a: a.__imul__(2),
    "out": lambda a: np.clip(a, -0.1, 0.1, out=a),
    "copyto": lambda a: np.copyto(a, 7),
    "at": lambda a: np.add.at(a, [0, 0], 7),
    "variable": lambda a: mg.from_numpy(a).add_(7),
}


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("through", [0, 1])
def test_a_write_by_numpy_reaches_an_image_and_its_flat_view(write, through):
    image = mg.functional.conv2d(mg.randn(2, 3, 4, 4), mg.randn(5, 3, 1, 1))
    pair = image, image.flatten(1)
    WRITES[write](expected := np.array(pair[through].tolist(), np.float32))
    WRITES[write](array := pair[through].numpy())
    assert [x.flatten().tolist() for x in pair] == [expected.flatten().tolist()] * 2
    assert type(array + 1) is type(pickle.loads(pickle.dumps(array))) is np.ndarray


def test_assigning_to_a_flat_views_array_reaches_the_image():
    image = mg.functional.conv2d(mg.randn(2, 3, 4, 4), mg.randn(5, 3, 1, 1))
    flat = image.flatten(1)
    flat.array = np.ones(flat.shape)
    flat.array *= 3
    assert (image == 3).all()


@pytest.mark.parametrize("overwrite", [mg.Variable.zero_, lambda y: y.copy_(mg.ones(2))])
def test_an_overwritten_result_stays_in_the_graph(overwrite):
    x = mg.ones(2, requires_grad=True)
    overwrite(x * 2).sum().backward()
    assert x.grad.tolist() == [0, 0]
