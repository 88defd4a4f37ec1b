"""The training loop: steps, with logging, validation and checkpoints between them."""

import logging
import math
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np

import minigrad.functional as F
from minigrad import jit
from minigrad.autograd import Variable
from minigrad.autograd.modes import no_grad
from minigrad.backend import random
from minigrad.backend.devices import Device
from minigrad.data.errors import InputError
from minigrad.training import components
from minigrad.training.checkpoints import load_weights
from minigrad.training.config import Config
from minigrad.training.files import write_arrays
from minigrad.training.folder import RunFolder
from minigrad.training.metrics import Metrics
from minigrad.training.step import make_step
from minigrad.training.task import Task

log = logging.getLogger(__name__)


@dataclass
class Progress:
    """All that a checkpoint holds besides weights and optimizer state."""

    step: int = 0
    epoch: int = 1
    batch: int = 0  # how many of this epoch's are done
    loss_sum: float = 0.0  # over the labels since the last line of metrics
    labels: int = 0
    random_state: list[int] = field(default_factory=list)
    best_step: int | None = None  # with training.keep_best, that of the lowest validation loss
    best_loss: float | None = None


class Trainer:
    def __init__(self, config: Config, task: Task, device: Device, folder: RunFolder) -> None:
        self.config, self.task, self.device, self.folder = config, task, device, folder
        if config.training.keep_best and next(task.validation_batches(), None) is None:
            raise InputError("training.keep_best needs validation data.")
        F.manual_seed(config.seed)
        self.model = components.build_model(config.model, device, **task.model_arguments)
        self.optimizer = components.build_optimizer(config, self.model)
        self.schedule = components.build_schedule(config, self.optimizer)
        self.arithmetic = components.arithmetic(config.precision, device)
        self.progress = Progress()
        self._unread: list[tuple[Variable, int]] = []  # losses still on the device, and weights

    def restore(self) -> None:
        self.progress = Progress(**self.folder.checkpoints.restore(self.model, self.optimizer))
        step, steps = self.progress.step, self.config.training.steps
        if step > steps:
            raise InputError(
                f"training.steps is {steps}, but {self.folder.path} is at step {step}."
            )
        self.schedule.load_state_dict({**self.schedule.state_dict(), "last_epoch": step})
        random.write_state(self.device, self.progress.random_state)
        log.info(f"Resuming after step {step}.")

    def run(self) -> None:
        settings, progress = self.config.training, self.progress
        loss_of = partial(self.task.loss, self.model, label_smoothing=settings.label_smoothing)
        step = make_step(loss_of, self.optimizer, self.arithmetic, settings.clip_norm)
        step = jit.compile(step) if settings.compile else step
        batches, averaged = self._batches(), set(settings.averaged_steps)
        metrics = Metrics(self.folder.metrics, progress.step, settings.steps, self.task.unit)
        began, labels_timed = time.perf_counter(), 0
        with metrics.bar:
            while progress.step < settings.steps:
                batch, labels = next(batches)
                rate = self.optimizer.param_groups[0]["lr"]
                loss, norm = step(batch() if callable(batch) else batch)
                self.schedule.step()
                self._unread.append((loss, labels))
                progress.step += 1
                labels_timed += labels
                metrics.bar.update()

                if self._is_due(settings.log_every) or self._is_due(settings.validate_every):
                    record = self._close_interval() | {"lr": rate, "gradient_norm": norm.item()}
                    speed = labels_timed / (time.perf_counter() - began)
                    record[f"{self.task.unit}_per_second"] = round(speed)
                    if self._is_due(settings.validate_every):
                        record |= self._validate()
                    metrics.write(record)
                    began, labels_timed = time.perf_counter(), 0
                kept = averaged | {progress.best_step or 0}
                if self._is_due(settings.checkpoint_every) or progress.step in kept:
                    self._save(norm, kept)

    def export(self) -> None:
        """Write the final weights, and put them in the model."""
        checkpoints, wanted = self.folder.checkpoints, self.config.training.averaged_steps
        if self.config.training.keep_best and self.progress.best_step:
            wanted = [self.progress.best_step]
            log.info(f"Keeping step {wanted[0]}, which has the lowest validation loss.")
        steps = sorted(set(wanted) & set(checkpoints.steps()))
        if len(wanted) > 1:
            log.info(f"Averaging the checkpoints of steps {', '.join(map(str, steps))}.")
        weights = checkpoints.average(steps)
        write_arrays(self.folder.weights, weights)
        load_weights(self.model, weights, self.folder.weights)

    def _is_due(self, every: int) -> bool:
        return self.progress.step % every == 0 or self.progress.step == self.config.training.steps

    def _batches(self) -> Iterator[tuple[Any, int]]:
        progress = self.progress
        while True:
            order = np.random.default_rng([self.config.seed, progress.epoch])
            for batch in self.task.training_batches(order, skip=progress.batch):
                progress.batch += 1
                yield batch
            if not progress.batch:
                raise InputError(f"the task gave no training batch in epoch {progress.epoch}.")
            progress.epoch, progress.batch = progress.epoch + 1, 0

    def _read_losses(self) -> None:
        """Wait for the device, which the loop does only to log or to save."""
        for loss, labels in self._unread:
            self.progress.loss_sum += loss.item() * labels
            self.progress.labels += labels
        self._unread.clear()
        self._require_finite(self.progress.loss_sum, "loss")

    def _require_finite(self, value: float, name: str) -> None:
        if not math.isfinite(value):
            raise InputError(
                f"training diverged: the {name} is {value} by step {self.progress.step}. "
                "Lower optimizer.lr or raise schedule.warmup_steps."
            )

    def _close_interval(self) -> dict[str, Any]:
        self._read_losses()
        progress = self.progress
        loss = progress.loss_sum / progress.labels
        progress.loss_sum, progress.labels = 0.0, 0
        return {"step": progress.step, "epoch": progress.epoch, "loss": loss}

    def _validate(self) -> dict[str, float]:
        self.model.eval()
        with no_grad(), self.arithmetic:
            loss = self.task.mean_loss(self.model, self.task.validation_batches())
        self.model.train()
        if loss is None:
            return {}
        progress = self.progress
        lowest = math.inf if progress.best_loss is None else progress.best_loss
        if self.config.training.keep_best and loss < lowest:
            progress.best_step, progress.best_loss = progress.step, loss
        return {"valid_loss": loss}

    def _save(self, norm: Variable, keep: set[int]) -> None:
        self._read_losses()
        self._require_finite(norm.item(), "gradient norm")  # The last update is in no loss yet.
        progress, checkpoints = self.progress, self.folder.checkpoints
        progress.random_state = random.read_state(self.device)
        checkpoints.save(progress.step, self.model, self.optimizer, asdict(progress))
        checkpoints.prune(progress.step, keep)
