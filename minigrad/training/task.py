"""What the trainer asks of a task: its settings, data, loss and final scores."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np

from minigrad import nn
from minigrad.autograd import Variable
from minigrad.backend.devices import Device
from minigrad.training.config import Config


class Task(Protocol):
    """A batch is whatever `loss` takes, on the device, and comes with its number of labels."""

    config_type: ClassVar[type[Config]]
    model_argument_names: ClassVar[tuple[str, ...]]  # those that the task gives, not the user

    model_arguments: dict[str, Any]
    digests: dict[str, str]  # of the data that a resumed run must not change, by config key
    files: dict[str, bytes]  # what it learnt from the data, by file name in the run's folder

    def __init__(self, config: Any, device: Device, resumed: Path | None) -> None:
        """Read the data. A resumed run's folder has the `files` already."""

    def training_batches(self, random: np.random.Generator, skip: int) -> Iterator[tuple[Any, int]]:
        """An epoch that depends on `random` alone, less its first `skip` batches."""

    def validation_batches(self) -> Iterator[tuple[Any, int]]: ...

    @staticmethod
    def loss(model: Any, batch: Any, label_smoothing: float) -> Variable:
        """The mean over the batch's labels."""

    def report(self, model: nn.Module) -> dict[str, Any]:
        """Print the final model's scores, and return them."""

    @staticmethod
    def load(config: Any, folder: Path, device: Device) -> Any:
        """What `load_run` returns, with a `model` that awaits its weights."""
