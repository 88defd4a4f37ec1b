import numpy as np
import pytest
from safetensors.numpy import save_file

import minigrad as mg
import minigrad.functional as F
from minigrad import models
from minigrad.models import resnet
from minigrad.models.resnet import ResNet
from minigrad.models.unet import UNet


def torch_resnet(torch, weights, images):
    """timm's ResNet in evaluation, from its weights alone."""
    functional, w = torch.nn.functional, {key: torch.tensor(x) for key, x in weights.items()}

    def layer(x, conv, norm, stride=1):
        kernel = w[f"{conv}.weight"]
        vectors = [w[f"{norm}.{key}"] for key in ("running_mean", "running_var", "weight", "bias")]
        x = functional.conv2d(x, kernel, None, stride, kernel.shape[-1] // 2)
        return functional.batch_norm(x, *vectors)

    x = functional.max_pool2d(layer(torch.tensor(images), "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in sorted({key[:8] for key in w if key.startswith("layer")}):
        stride = 2 if block.endswith(".0") and block != "layer1.0" else 1
        strides = (1, stride, 1) if f"{block}.conv3.weight" in w else (stride, 1)
        y = x
        for n, step in enumerate(strides, start=1):
            y = layer(y if n == 1 else y.relu(), f"{block}.conv{n}", f"{block}.bn{n}", step)
        if f"{block}.downsample.0.weight" in w:
            x = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = (x + y).relu()
    return functional.linear(x.mean((2, 3)), w["fc.weight"], w["fc.bias"]).numpy()


def save_random_resnet(folder, **options):
    model, rng = ResNet(3, 7, blocks=(2, 1), widths=(4, 8), **options), np.random.default_rng(0)
    weights = {key: x.numpy().copy() for key, x in model.state_dict().items()}
    for x in weights.values():
        if x.ndim == 1:
            x += rng.uniform(-0.5, 0.5, x.shape)
    save_file(weights, folder / "model.safetensors")
    return weights


@pytest.mark.parametrize("bottleneck", [False, True])
def test_pretrained_logits_are_pytorchs(bottleneck, tmp_path, device, torch):
    weights, images = save_random_resnet(tmp_path, bottleneck=bottleneck), mg.randn(2, 3, 21, 30)
    logits = resnet.from_pretrained(tmp_path).to(device)(images.to(device))
    np.testing.assert_allclose(logits, torch_resnet(torch, weights, images.numpy()), atol=1e-4)


def test_fine_tuning_replaces_only_the_last_layer(tmp_path):
    weights = save_random_resnet(tmp_path, small_images=True)
    model = resnet.from_pretrained(tmp_path, classes=2)
    assert model(mg.randn(1, 3, 8, 8)).shape == (1, 2)
    for key, x in model.state_dict().items():
        assert key.startswith("fc.") or np.array_equal(x, weights[key])


def test_other_weights_are_refused(tmp_path):
    save_file({"weight": np.ones(2)}, tmp_path / "model.safetensors")
    with pytest.raises(ValueError, match="does not hold a ResNet"):
        resnet.from_pretrained(tmp_path)
    with pytest.raises(FileNotFoundError, match="is not a folder with"):
        resnet.from_pretrained(tmp_path / "model.safetensors")
    (tmp_path / "model.safetensors").write_text("version https://git-lfs")
    with pytest.raises(ValueError, match="cannot read"):
        resnet.from_pretrained(tmp_path)


def test_the_package_loads_a_model_on_demand():
    assert models.__getattr__("resnet") is resnet
    assert not hasattr(models, "vgg")


def test_the_default_resnet_has_the_published_size():
    assert sum(x.numel() for x in ResNet(3, 1000).parameters()) == 11_689_512


@pytest.mark.parametrize("upsampling", ["conv_transpose", "bilinear"])
@pytest.mark.parametrize("size", [(8, 8), (7, 10), (1, 3)])
def test_unet_keeps_any_size(size, upsampling):
    model = UNet(2, 3, widths=(2, 4, 4), upsampling=upsampling)
    y = model(mg.randn(2, 2, *size))
    y.square().sum().backward()
    assert y.shape == (2, 3, *size)
    assert all(x.grad is not None for x in model.parameters())


@pytest.mark.parametrize("name", ["resnet", "unet"])
def test_learns_a_batch(name, device):
    images = mg.randn(8, 1, 6, 6).to(device)
    if name == "resnet":
        model = ResNet(1, 4, blocks=(1, 1), widths=(8, 8), small_images=True).to(device)
        loss_of, target = F.cross_entropy, mg.tensor([0, 1, 2, 3] * 2, device=device)
    else:
        model = UNet(1, 1, widths=(8, 8)).to(device)
        loss_of, target = (lambda y, target: (y - target).square().mean()), images
    optimizer = mg.optim.Adam(model.parameters(), lr=0.02)

    @mg.compile
    def step():
        optimizer.zero_grad()
        loss = loss_of(model(images), target)
        loss.backward()
        optimizer.step()
        return loss

    losses = [step().item() for _ in range(30)]
    assert losses[-1] < 0.1 * losses[0]


def test_bad_settings_are_refused():
    with pytest.raises(ValueError, match="every stage"):
        ResNet(1, 2, blocks=(1, 1))
    with pytest.raises(ValueError, match="upsampling must be"):
        UNet(1, 1, upsampling="nearest")
