"""Weights and optimizer state on disk: one file for each saved step."""

import logging
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from minigrad import nn, optim
from minigrad.autograd import Variable
from minigrad.data.errors import InputError
from minigrad.training.files import Arrays, read_arrays, write_arrays

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checkpoints:
    """The arrays are called model/NAME and optimizer/INDEX/NAME. The notes are the trainer's."""

    folder: Path

    def path(self, step: int) -> Path:
        return self.folder / f"step-{step:08d}.safetensors"

    def steps(self) -> list[int]:
        names = (re.fullmatch(r"step-(\d{8,})\.safetensors", p.name) for p in self.folder.glob("*"))
        return sorted(int(name[1]) for name in names if name)

    def save(self, step: int, model: nn.Module, optimizer: optim.Optimizer, notes: Any) -> None:
        arrays = {f"model/{name}": value.numpy() for name, value in model.state_dict().items()}
        for index, state in optimizer.state_dict()["state"].items():
            arrays |= {f"optimizer/{index}/{name}": value.numpy() for name, value in state.items()}
        self.folder.mkdir(exist_ok=True)
        write_arrays(self.path(step), arrays, notes)

    def restore(self, model: nn.Module, optimizer: optim.Optimizer) -> Any:
        """Load the newest sound checkpoint, and return its notes."""
        for step in reversed(self.steps()):
            try:
                arrays, notes = read_arrays(self.path(step))
            except InputError as error:
                log.warning(f"Passing over a checkpoint: {error}")
                continue
            load_weights(model, _under("model/", arrays), self.path(step))
            state: dict[int, dict[str, Variable]] = {}
            for key, array in _under("optimizer/", arrays).items():
                index, name = key.split("/")
                state.setdefault(int(index), {})[name] = Variable(array)
            optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
            return notes
        raise InputError(f"no checkpoint in {self.folder} is sound. Choose another output.")

    def prune(self, newest: int, keep: Collection[int]) -> None:
        """Leave those in `keep`, the one just saved, and the one before in case it is damaged."""
        for step in [step for step in self.steps() if step <= newest][:-2]:
            if step not in keep:
                self.path(step).unlink()
        for partial in self.folder.glob("*.partial"):
            partial.unlink()

    def average(self, steps: list[int]) -> Arrays:
        """The mean of these checkpoints' weights. Integer buffers come from the last."""
        totals: dict[str, Any] = {}
        for step in steps:
            weights = _under("model/", read_arrays(self.path(step))[0])
            for name, array in weights.items():
                totals[name] = totals.get(name, 0) + array.astype(np.float64)
        return {
            name: last
            if last.dtype.kind in "biu"
            else (totals[name] / len(steps)).astype(last.dtype)
            for name, last in weights.items()
        }


def load_weights(model: nn.Module, weights: Arrays, origin: Path) -> None:
    try:
        model.load_state_dict({name: Variable(np.asarray(a)) for name, a in weights.items()})
    except (RuntimeError, ValueError) as error:
        raise InputError(f"{origin} does not fit the model: {error}") from None


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {key.removeprefix(prefix): a for key, a in arrays.items() if key.startswith(prefix)}
