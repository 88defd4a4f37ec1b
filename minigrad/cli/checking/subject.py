"""What the checks look at, a config's task and model on one device, and how a check ends."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

import minigrad.functional as F
from minigrad import nn
from minigrad.autograd import Variable
from minigrad.backend.devices import Device
from minigrad.data.errors import InputError
from minigrad.functional.complex_pairs import parts_of
from minigrad.training.components import build_model
from minigrad.training.config.schema import Config
from minigrad.training.task import Task


class Failed(Exception):
    """The model is at fault. The message is the cause."""


class Skipped(Exception):
    """The check cannot be made. The message is the reason."""


@dataclass(frozen=True)
class Subject:
    config: Config
    task: Task
    device: Device

    def model(self, seed: int = 0) -> nn.Module:
        """A new model in training mode. A seed gives the same parameters on every device.

        They are near the initial ones, but none is 0 or 1, where a wrong term could vanish.
        """
        F.manual_seed(self.config.seed)
        model = build_model(self.config.model, self.device, **self.task.model_arguments)
        random = np.random.default_rng(seed)
        for parameter in model.parameters():
            values, noise = parameter.numpy(), random.random(parameter.shape, np.float32) - 0.5
            parameter.array = np.where(values == 0, 0.2 * noise, values * (1 + noise))
        return model

    def batches(self, count: int) -> list[Any]:
        """The first training batches: `count` of them, if an epoch has that many."""
        epoch = self.task.training_batches(np.random.default_rng(self.config.seed), 0)
        batches = [batch() if callable(batch) else batch for batch, _ in islice(epoch, count)]
        if not batches:
            raise InputError("the task gave no training batch.")
        return batches

    def loss(self, model: nn.Module, batch: Any) -> Variable:
        return self.task.loss(model, batch, self.config.training.label_smoothing)


@contextmanager
def repeatably(model: nn.Module) -> Iterator[None]:
    """Each such block draws the same random numbers, and leaves the buffers as it found them."""
    F.manual_seed(0)
    before = [x.array.copy() for x in parts_of(model.buffers())]
    yield
    for x, array in zip(parts_of(model.buffers()), before, strict=False):
        x.array = array


def gradients_of(model: nn.Module, loss: Variable) -> dict[str, np.ndarray[Any, Any]]:
    """Each trained parameter's gradient on the host. It is zero if backward does not reach it."""
    if not np.isfinite(loss.item()):
        raise Failed(f"the loss is {loss.item()}")
    model.zero_grad()
    loss.backward()
    gradients = {
        name: np.zeros(x.shape, x.dtype) if x.grad is None else x.grad.numpy()
        for name, x in model.named_parameters()
        if x.requires_grad
    }
    for name, gradient in reversed(gradients.items()):
        if not np.isfinite(gradient).all():
            raise Failed(f"the gradient of {name} is not finite")
    return gradients
