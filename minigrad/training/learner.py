"""A model in training: its optimizer, schedule and place in the data, and one step forward."""

import logging
from collections.abc import Collection, Iterator
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

import minigrad.functional as F
from minigrad import debugging
from minigrad.autograd import Variable
from minigrad.backend import random
from minigrad.backend.devices import Device
from minigrad.data.errors import InputError
from minigrad.distributed.ranks import gather, world
from minigrad.training import components
from minigrad.training.config.schema import Config
from minigrad.training.environment import describe_environment, warn_of_changes
from minigrad.training.progress import Progress
from minigrad.training.step import LossScale, Updater
from minigrad.training.storage.checkpoints import Checkpoints
from minigrad.training.storage.model_state import check_storable
from minigrad.training.task import Task

log = logging.getLogger(__name__)


class Learner:
    """Everything that a checkpoint holds. Call `start` before the first `step`."""

    def __init__(self, config: Config, task: Task, device: Device) -> None:
        self.config, self.task, self.device = config, task, device
        F.manual_seed(config.seed)
        self.model = components.build_model(config.model, device, **task.model_arguments)
        check_storable(self.model)
        self.optimizer = components.build_optimizer(config, self.model)
        self.schedule = components.build_schedule(config, self.optimizer)
        self.progress = Progress()
        # The loss, gradient norm and number of labels of each step that `read_losses` has not seen.
        self._unread: list[tuple[Variable, Variable, int]] = []

    def restore(self, checkpoints: Checkpoints) -> None:
        self.progress = Progress(**checkpoints.restore(self.model, self.optimizer))
        step, steps = self.progress.step, self.config.training.steps
        if step > steps:
            run = checkpoints.folder.parent
            raise InputError(f"training.steps is {steps}, but {run} is at step {step}.")
        self.schedule.load_state_dict({**self.schedule.state_dict(), "last_epoch": step})
        log.info(f"Resuming after step {step}.")

    def save(self, checkpoints: Checkpoints, keep: Collection[int | None]) -> None:
        """Every rank calls this, and rank 0 writes. The checkpoints of the steps in `keep` stay."""
        self.read_losses()
        progress = self.progress
        states = gather(random.read_state(self.device), "a save")
        progress.random_state, *progress.other_random_states = states
        progress.loss_scale = self._loss_scale.state() if self._loss_scale else []
        if world.rank == 0:
            checkpoints.save(progress.step, self.model, self.optimizer, asdict(progress), keep)

    def start(self) -> None:
        config, settings, progress = self.config, self.config.training, self.progress
        environment = describe_environment(self.device)
        warn_of_changes(progress.environment, environment)
        progress.environment = environment
        self._set_random_state()

        # Validation ends by putting every layer in training mode. If a layer started in another
        # mode, that change would make the step compile a second time.
        self.model.train()
        scaled = config.precision == "float16"
        self._loss_scale = LossScale(self.device, *progress.loss_scale) if scaled else None
        self._batches = self._endless_batches()
        self._updater = Updater(
            self.model,
            partial(self.task.training_loss, self.model),
            self.optimizer,
            components.arithmetic(config.precision, self.device),
            settings.clip_norm,
            settings.compile,
            self._loss_scale,
        )

    def stop(self) -> None:
        """Let go of the compiled step, which holds the memory of its activations."""
        del self._updater, self._batches

    def step(self) -> int:
        """Make one update, and return the number of labels that it learnt from."""
        settings = self.config.training
        self._rate = self.optimizer.param_groups[0]["lr"]
        try:
            # Every rank lists the same batches, and takes its own from that list. Each batch is
            # weighted by its share of the labels, so the update is that of a single large batch.
            group = list(islice(self._batches, settings.accumulate or world.size))
            total: int = sum(labels for _, labels in group)
            own = [(batch, n / max(total, 1)) for batch, n in group[world.rank :: world.size]]
            with debugging.detect_anomaly() if settings.detect_anomaly else nullcontext():
                loss, self._norm = self._updater.update(own)
        except FloatingPointError as error:
            raise InputError(f"step {self.progress.step + 1}: {error}".rstrip()) from None
        except MemoryError:
            raise InputError(_advice_on_memory(self.config, self.device)) from None
        self._unread.append((loss, self._norm, total))
        self.schedule.step()
        self.progress.step += 1
        return total

    def figures(self) -> dict[str, Any]:
        """The mean loss since the last call, and the latest step's rate and gradient norm."""
        self.read_losses()
        figures = self.progress.close_interval()
        figures |= {"lr": self._rate, "gradient_norm": self._norm.item()}
        if self._loss_scale:
            figures["loss_scale"] = self._loss_scale.factor.item()
        return figures

    def read_losses(self) -> None:
        """Reading a loss makes the host wait for the GPU, so it is done only to log or to save."""
        shares = gather([loss.item() for loss, _, _ in self._unread], "the sum of losses")
        updates = [
            (sum(losses), norm.item(), labels)
            for (_, norm, labels), *losses in zip(self._unread, *shares, strict=True)
        ]
        self._unread.clear()
        # A short run must not end as a success after skipping most of its steps.
        settings = self.config.training
        self.progress.count(updates, min(settings.skip_limit, settings.steps // 2 + 1))

    def _set_random_state(self) -> None:
        """Restore this rank's random state. If none was saved, ranks after 0 get new seeds."""
        progress = self.progress
        states = [progress.random_state, *progress.other_random_states] if progress.step else []
        if world.rank < len(states):
            random.write_state(self.device, states[world.rank])
        elif world.rank:
            seeds = np.random.default_rng([self.config.seed, world.rank, progress.step])
            random.write_state(self.device, [int(seeds.integers(2**63)), 0])

    def _endless_batches(self) -> Iterator[tuple[Any, int]]:
        """One epoch after another. An update may take batches from both sides of an epoch's end."""
        progress = self.progress
        while True:
            order = np.random.default_rng([self.config.seed, progress.epoch])
            for batch in self.task.training_batches(order, skip=progress.batch):
                progress.batch += 1
                yield batch
            if not progress.batch:
                raise InputError(f"the task gave no training batch in epoch {progress.epoch}.")
            progress.epoch, progress.batch = progress.epoch + 1, 0


def _advice_on_memory(config: Config, device: Device) -> str:
    problem = f"a batch does not fit in the memory of {device}."
    batches = config.training.accumulate or world.size
    for key in ("batch_tokens", "batch_size"):
        size = getattr(getattr(config, "data", None), key, 1)
        if size > 1:
            parts = next((n for n in range(2, 8) if size % n == 0), 2)
            return (
                f"{problem} For the same update from smaller batches, start the run with "
                f"data.{key}={size // parts} training.accumulate={batches * parts}"
            )
    return f"{problem} Halve the batches and set training.accumulate={2 * batches}."
