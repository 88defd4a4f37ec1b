"""What the trainer asks of a task: its settings, data, loss and final scores."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np

from minigrad import nn
from minigrad.autograd import Variable
from minigrad.backend.devices import Device
from minigrad.training.components import build_model
from minigrad.training.config.schema import Config


class Task(ABC):
    """A batch is whatever `loss` takes, on the device, and comes with its number of labels."""

    config_type: ClassVar[type[Config]] = Config
    # The arguments of the model that the task supplies, and that a config may therefore not set.
    model_argument_names: ClassVar[tuple[str, ...]] = ()
    unit: ClassVar[str] = "examples"  # The log counts labels by this name: "examples_per_second".

    def __init__(self, config: Any, device: Device, resumed: Path | None) -> None:
        """A subclass reads its data here. A resumed run's folder has the `files` already."""
        self.config, self.device = config, device
        self.model_arguments: dict[str, Any] = {}
        # Checksums of the data, by config key. A run refuses to resume if one has changed.
        self.digests: dict[str, str] = {}
        # Files to keep in the run's folder, by name, such as a vocabulary learnt from the data.
        self.files: dict[str, bytes] = {}

    @staticmethod
    def choose_settings(config: Any) -> dict[str, Any]:
        """Values, by "section.key", for those keys that the config leaves open."""
        return {}

    @abstractmethod
    def training_batches(self, random: np.random.Generator, skip: int) -> Iterator[tuple[Any, int]]:
        """Yield one epoch of (batch, number of labels), leaving out the first `skip` batches.

        The batches and their order may depend on `random` alone, so that a run can resume. In place
        of a batch, yield a function that makes it, and only the rank that needs it will call that.
        """

    def validation_batches(self) -> Iterator[tuple[Any, int]]:
        return iter(())

    @abstractmethod
    def loss(self, model: Any, batch: Any, label_smoothing: float) -> Variable:
        """The mean over the batch's labels."""

    def training_loss(self, model: Any, batch: Any) -> Variable:
        """What training minimises. Override it to add terms that validation should leave out."""
        return self.loss(model, batch, label_smoothing=self.config.training.label_smoothing)

    def mean_loss(self, model: Any, batches: Iterable[tuple[Any, int]]) -> float | None:
        """The unsmoothed loss over all the batches' labels, or None if there are none."""
        losses = [(self.loss(model, batch, 0.0), labels) for batch, labels in batches]
        total = sum(loss.item() * labels for loss, labels in losses)
        return total / sum(labels for _, labels in losses) if losses else None

    def validation_bleu(self, model: nn.Module) -> float:
        """The BLEU on the validation data, which ranks checkpoints if `best_by` is `bleu`."""
        raise NotImplementedError

    def has_bleu(self) -> bool:
        return type(self).validation_bleu is not Task.validation_bleu

    def validation_score(self, model: nn.Module) -> float | None:
        """The score that chooses the final model: higher is better. With None, the loss does."""
        return self.validation_bleu(model) if self.has_bleu() else None

    def report(self, model: nn.Module) -> dict[str, Any]:
        """Print the final model's scores, and return them."""
        return {}

    @staticmethod
    def load(config: Any, folder: Path, device: Device) -> Any:
        """Build what `load_run` returns. The caller then loads the weights into its `model`."""
        return SimpleNamespace(model=build_model(config.model, device))
