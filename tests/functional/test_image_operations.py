"""Convolution, pooling, batch norm and resizing at their edges, and their Modules."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import minigrad as mg
import minigrad.functional as F
from minigrad import nn
from minigrad.functional.images import im2col


def signal(values, device):
    return mg.tensor([[values]], dtype=mg.float32, device=device, requires_grad=True)


def values(x):
    return x.numpy().ravel().tolist()


def test_padding_never_wins_and_no_window_starts_in_it(device):
    y = F.max_pool1d(signal([-1, -2, -3, -4, -5], device), 2, 2, 1, ceil_mode=True)
    assert values(y) == [-1, -2, -4]
    _, places = F.max_pool1d(signal([-np.inf] * 3, device), 2, 2, 1, return_indices=True)
    assert values(places) == [0, 1]


def test_a_tie_in_max_pooling_has_one_winner(device):
    x = signal([[1, 3], [3, 3]], device)
    F.max_pool2d(x, 2).sum().backward()
    assert values(x.grad) == [0, 1, 0, 0]


@pytest.mark.parametrize("odd", [np.nan, np.inf])
@pytest.mark.parametrize("pool", [F.max_pool1d, F.avg_pool1d])
def test_nan_and_infinity_stay_in_their_own_window(pool, odd, device):
    y = pool(signal([0, 2, 2, 4, odd], device), 2, 2, 1)
    assert_array_equal(values(y), [0, 2, odd])


def test_linear_resizing_to_and_from_one_value(device):
    x = signal([1, 2, 6], device)
    assert values(F.interpolate(x, 1, mode="linear", align_corners=True)) == [1]
    assert values(F.interpolate(x, 1, mode="linear")) == [2]
    for corners in (True, False):
        x = signal([7], device)
        y = F.interpolate(x, 3, mode="linear", align_corners=corners)
        y.sum().backward()
        assert (values(y), values(x.grad)) == ([7, 7, 7], [3])


def test_every_small_window_is_pytorchs(torch):
    for size, kernel, stride, padding, ceil in itertools.product(
        range(1, 7), range(1, 5), range(1, 4), range(3), (False, True)
    ):
        x, window = mg.randn(1, 1, size), (kernel, stride, padding)
        for name, rest in [
            *[("max_pool1d", (dilation, ceil)) for dilation in (1, 2)],
            *[("avg_pool1d", (ceil, counted)) for counted in (False, True)],
        ]:
            try:
                expected = getattr(torch, name)(torch.tensor(x.numpy()), *window, *rest).numpy()
            except RuntimeError:
                expected = np.array([])
            if expected.size and np.isfinite(expected).all():
                assert_allclose(getattr(F, name)(x, *window, *rest), expected, atol=1e-6)
            else:
                with pytest.raises(ValueError, match=name):
                    getattr(F, name)(x, *window, *rest)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "linear", "area"])
def test_every_small_resize_is_pytorchs(mode, torch):
    targets = [{"size": n} for n in range(1, 24)] + [{"scale_factor": f} for f in (1.1, 1.5, 2.3)]
    for size, target in itertools.product(range(1, 15), targets):
        x = mg.randn(1, 1, size)
        expected = torch.nn.functional.interpolate(torch.tensor(x.numpy()), **target, mode=mode)
        actual = F.interpolate(x, **target, mode=mode)
        assert_allclose(actual, expected, atol=1e-5, err_msg=f"{size} {target}")


def test_an_image_too_large_to_index_is_refused():
    with pytest.raises(ValueError, match="pixels or more"):
        F.max_pool2d(mg.ones(1).expand(1, 1, 2**16, 2**15), 2)


def test_same_padding_puts_an_odd_margin_at_the_end(device):
    x = signal([1, 2, 3], device)
    y = F.conv1d(x, signal([1, 10], device), padding="same")
    y.sum().backward()
    assert (values(y), values(x.grad)) == ([21, 32, 3], [1, 11, 11])


def test_a_batch_unfolded_in_parts_gives_the_same(monkeypatch):
    inputs = mg.randn(5, 4, 6, 6, requires_grad=True), mg.randn(6, 2, 3, 3, requires_grad=True)

    def results():
        y = F.conv2d(*inputs, groups=2)
        return y, *mg.grad(y.square().mean(), inputs)

    whole = results()
    monkeypatch.setattr(im2col, "PATCH_ELEMENTS", 1200)
    for actual, expected in zip(results(), whole, strict=True):
        assert_allclose(actual, expected, atol=1e-5)


def test_autocast_keeps_the_weights_gradient_in_float32(device):
    layer, x = nn.Conv2d(8, 8, 3).to(device), mg.randn(4, 8, 6, 6, device=device)
    expected = mg.grad(layer(x).sum(), [layer.weight, layer.bias])
    with mg.autocast(mg.bfloat16):
        y = layer(x)
    assert y.dtype == mg.bfloat16
    for actual, exact in zip(mg.grad(y.sum(), [layer.weight, layer.bias]), expected, strict=True):
        assert actual.dtype == mg.float32
        assert_allclose(actual, exact, atol=0.01 * np.abs(exact.numpy()).max())


@mg.autocast(mg.bfloat16)
def test_activations_and_gradients_stay_channels_last(device):
    x = nn.Conv2d(3, 8, 1).to(device)(
        mg.randn(8, 3, 64, 64, device=device)
    )  # large enough to matter
    y = F.interpolate(F.max_pool2d(F.relu(nn.BatchNorm2d(8).to(device)(x) + x), 2), size=4)
    (dx,) = mg.grad(y.square().sum(), x)
    assert all(a.permute(0, 2, 3, 1).is_contiguous() for a in (x, y, dx))


def test_a_result_can_be_edited_in_place(device):
    def block(x, weight):
        y = F.batch_norm(F.conv1d(x, weight), None, None, training=True)
        y += x
        return y

    inputs = [mg.randn(2, 2, n, dtype=mg.float64, device=device).requires_grad_() for n in (3, 1)]
    assert mg.gradcheck(block, inputs)


@pytest.mark.parametrize("repeats", [1, 50_000])
def test_batch_norm_of_large_values(repeats, device):
    x = np.tile(np.arange(40000, 40004, dtype=np.float32)[:, None], (repeats, 2))
    y = F.batch_norm(mg.tensor(x, device=device), None, None, training=True)
    assert_allclose(y[:4, 0], [-1.342, -0.447, 0.447, 1.342], atol=0.002)


def test_a_refused_or_empty_batch_leaves_the_running_statistics_alone(device):
    layer = nn.BatchNorm1d(3).to(device)
    with pytest.raises(ValueError, match="more than one value"):
        layer(mg.ones(1, 3, device=device))
    assert layer.num_batches_tracked.item() == 0
    layer(mg.ones(0, 3, device=device))
    assert (values(layer.running_mean), values(layer.running_var)) == ([0, 0, 0], [1, 1, 1])


def test_backward_uses_the_running_statistics_that_forward_saw(device):
    layer, x = nn.BatchNorm1d(1, eps=0).to(device), signal([1, 9], device)
    y = layer.eval()(x)
    layer.train()(x)
    y.sum().backward()
    assert_allclose(values(x.grad), [1, 1], atol=1e-6)


def test_the_fused_relu_keeps_nan(device):
    x = signal([np.nan, -1, 2], device)
    y = F.batch_norm_relu(x, x.new_zeros(1), x.new_ones(1), eps=0)
    assert_allclose(values(y), [np.nan, 0, 2], atol=1e-6)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_channel_dropout_drops_whole_channels(rank, device):
    layer, x = getattr(nn, f"Dropout{rank}d")(0.75), mg.ones(40, 50, *[2] * rank, device=device)
    y = layer(x).flatten(2).numpy()
    assert (y == y[..., :1]).all() and set(y.ravel()) == {0, 4}
    assert y.mean() == pytest.approx(1, abs=0.15)
    assert layer.eval()(x) is x


LAYERS = [
    *[(f"Conv{n}d", (4, 6, 3), {"padding": 1, "groups": 2, "stride": 2}) for n in (1, 2, 3)],
    *[(f"ConvTranspose{n}d", (4, 6, 3, 2, 1, 1, 2), {}) for n in (1, 2, 3)],
    ("Conv1d", (4, 2, 2), {"padding": "same", "padding_mode": "circular", "bias": False}),
    ("Conv2d", (4, 2, 3), {"padding": (1, 2), "padding_mode": "reflect"}),
    *[(f"BatchNorm{n}d", (4, 0.01, 0.3), {}) for n in (1, 2, 3)],
    ("BatchNorm2d", (4,), {"momentum": None, "affine": False}),
    ("BatchNorm2d", (4,), {"track_running_stats": False}),
    *[(f"MaxPool{n}d", (2, None, 0, 1, False, True), {}) for n in (1, 2, 3)],
    *[(f"AvgPool{n}d", (3, 2, 1, False, False), {}) for n in (1, 2, 3)],
    *[(f"Adaptive{kind}Pool{n}d", (2,), {}) for kind in ("Max", "Avg") for n in (1, 2, 3)],
    ("Upsample", (), {"scale_factor": 2, "mode": "bilinear", "align_corners": True}),
]


@pytest.mark.parametrize(("name", "args", "options"), LAYERS, ids=[row[0] for row in LAYERS])
def test_layers_are_pytorchs(name, args, options, device, torch):
    theirs, ours = (getattr(layers, name)(*args, **options) for layers in (torch.nn, nn))
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.to(device).load_state_dict({key: x.numpy() for key, x in theirs.state_dict().items()})
    forward = mg.compile(ours)
    for training in (True, True, True, False):
        x = mg.randn(3, 4, *[5] * (2 if name == "Upsample" else int(name[-2]))) + 1
        ours.train(training)
        expected = theirs.train(training)(torch.tensor(x.numpy())).detach()
        assert_allclose(forward(x.to(device)), expected, atol=1e-5)
    for key, x in ours.state_dict().items():
        assert_allclose(x, theirs.state_dict()[key], atol=1e-5, err_msg=key)
    assert repr(ours).startswith(name)


def test_a_transposed_convolution_takes_an_output_size():
    layer, x = nn.ConvTranspose2d(1, 2, 3, stride=2, padding=1), mg.randn(1, 1, 4, 4)
    assert layer(x, output_size=(8, 7)).shape == (1, 2, 8, 7)
    assert layer(x, output_size=(1, 2, 7, 8)).shape == (1, 2, 7, 8)
    with pytest.raises(ValueError, match=r"from \(7, 7\) to \(8, 8\)"):
        layer(x, output_size=(9, 8))


@pytest.mark.parametrize(
    ("error", "words", "attempt"),
    [
        (ValueError, "into 2 groups", lambda: nn.Conv2d(3, 4, 1, groups=2)),
        (ValueError, "kernel_size", lambda: nn.Conv2d(1, 1, (1, 2, 3))),
        (ValueError, "padding_mode", lambda: nn.Conv1d(1, 1, 1, padding_mode="mirror")),
        (NotImplementedError, "mode", lambda: nn.ConvTranspose1d(1, 1, 1, padding_mode="reflect")),
        (ValueError, "3 or 4 axes", lambda: nn.InstanceNorm2d(3)(mg.ones(2, 3))),
        (ValueError, "4 axes", lambda: nn.BatchNorm2d(3)(mg.ones(2, 3))),
        (ValueError, "3 channels", lambda: nn.BatchNorm1d(3)(mg.ones(2, 4))),
    ],
)
def test_layers_refuse_bad_arguments(error, words, attempt):
    with pytest.raises(error, match=words):
        attempt()


@pytest.mark.parametrize("size", [(5, 7), (20, 9)])
@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_bytes_are_resized_to_within_one_level_of_pytorch(mode, size, device, torch):
    pixels = np.random.default_rng(0).integers(256, size=(2, 3, 11, 16), dtype=np.uint8)
    options = {"size": size, "mode": mode, "antialias": mode != "nearest"}
    expected = torch.nn.functional.interpolate(torch.tensor(pixels), **options).numpy()
    actual = F.interpolate(mg.tensor(pixels, device=device), **options).cpu().numpy()
    assert actual.dtype == np.uint8
    assert abs(actual.astype(int) - expected).max() <= (mode != "nearest")
