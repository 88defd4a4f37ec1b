"""Layers that take the size of their input from their first call."""

import copy

import pytest

import minigrad as mg
from minigrad import nn, optim


def network(library):
    layers = library.LazyConv2d(4, 3, groups=2), library.LazyBatchNorm2d()
    layers += library.LazyConvTranspose2d(3, 2), library.Flatten(), library.LazyLinear(5)
    return library.Sequential(*layers)


def shapes(model):
    return {name: tuple(x.shape) for name, x in model.state_dict().items()}


@pytest.mark.parametrize("prepare", [lambda model: model, mg.compile])
def test_the_first_call_makes_ordinary_layers_that_an_earlier_optimizer_trains(
    prepare, device, torch
):
    model, theirs = copy.deepcopy(network(nn)).double().to(device), network(torch.nn)
    optimizer, x = optim.SGD(model.parameters(), 0.01), mg.randn(2, 6, 5, 5).double().to(device)
    with pytest.raises(ValueError, match="first call"):
        model[0].weight.numel()
    call, losses = prepare(model), []
    for _ in range(4):
        optimizer.zero_grad()
        losses.append(call(x).square().mean())
        losses[-1].backward()
        optimizer.step()
    theirs(torch.randn(2, 6, 5, 5))
    assert losses[3] < losses[2] < losses[1] < losses[0]
    assert shapes(model) == shapes(theirs)
    assert [type(m).__name__ for m in model] == [type(m).__name__ for m in theirs]
    assert (model[0].in_channels, model[1].num_features, model[4].in_features) == (6, 4, 48)


def test_a_state_gives_them_their_shapes_and_values():
    source, loaded, x = network(nn), network(nn), mg.randn(2, 6, 5, 5)
    loaded.load_state_dict(source.state_dict())
    assert loaded[0].has_uninitialized_params()
    source(x)
    loaded.load_state_dict(source.state_dict())
    assert loaded.eval()(x).equal(source.eval()(x))
