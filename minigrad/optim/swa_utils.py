"""Averages of a model's weights over training: equal (Izmailov and others, 2018), or fading."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from functools import partial
from typing import Any, TypeAlias

import minigrad.functional as F
from minigrad.autograd.modes import no_grad
from minigrad.autograd.variable import Variable
from minigrad.backend.devices import DeviceLike
from minigrad.backend.dtypes import int64
from minigrad.functional.arguments import check_probability
from minigrad.functional.complex_pairs import parts_of
from minigrad.nn.modules.batchnorm import _BatchNorm
from minigrad.nn.modules.module import Module
from minigrad.optim.optimizer import Optimizer
from minigrad.optim.schedules.base import LRScheduler, each_group, rates_of

__all__ = [
    "SWALR",
    "AveragedModel",
    "get_ema_avg_fn",
    "get_ema_multi_avg_fn",
    "get_swa_avg_fn",
    "get_swa_multi_avg_fn",
    "update_bn",
]

# Each takes the average so far, the latest value, and the count of values in the average.
Average: TypeAlias = Callable[[Variable, Variable, Any], Variable]  # returns the next average
MultiAverage: TypeAlias = Callable[[list[Variable], list[Variable], Any], None]  # edits in place


def _equal_mean(average: Variable, latest: Variable, count: Any) -> Variable:
    return average + (latest - average) / (count + 1)


def _fading_mean(decay: float, average: Variable, latest: Variable, count: Any) -> Variable:
    return average + (latest - average) * (1 - decay)


@no_grad()
def _for_each(mean: Average, averages: list[Variable], latest: list[Variable], count: Any) -> None:
    for average, x in zip(averages, latest, strict=True):
        average.copy_(mean(average, x, count))


def _is_ours(function: Any) -> bool:
    """Whether it is a mean from this file, and not a user's function."""
    if isinstance(function, partial):
        return _is_ours(function.args[0] if function.func is _for_each else function.func)
    return function in (_equal_mean, _fading_mean)


def get_swa_avg_fn() -> Average:
    return _equal_mean


def get_ema_avg_fn(decay: float = 0.999) -> Average:
    check_probability("get_ema_avg_fn", "decay", decay)
    return partial(_fading_mean, decay)


def get_swa_multi_avg_fn() -> MultiAverage:
    return partial(_for_each, get_swa_avg_fn())


def get_ema_multi_avg_fn(decay: float = 0.999) -> MultiAverage:
    return partial(_for_each, get_ema_avg_fn(decay))


class AveragedModel(Module):
    """A copy of `model`, whose weights are the average of those given to `update_parameters`.

    Buffers are copied from the latest model, or with `use_buffers`, averaged too.
    """

    n_averaged: Variable

    def __init__(
        self,
        model: Module,
        device: DeviceLike = None,
        avg_fn: Average | None = None,
        multi_avg_fn: MultiAverage | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn is not None and multi_avg_fn is not None:
            raise ValueError("AveragedModel: give avg_fn or multi_avg_fn, but not both")
        self.module = deepcopy(model).to(device)
        device = next((x.device for x in self.module.parameters()), device)
        self.register_buffer("n_averaged", F.zeros((), dtype=int64, device=device))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    @no_grad()
    def update_parameters(self, model: Module) -> None:
        weights: list[tuple[Variable, Variable]]
        weights = list(zip(self.module.parameters(), model.parameters(), strict=True))
        buffers = list(zip(parts_of(self.module.buffers()), parts_of(model.buffers()), strict=True))
        averaged, copied = ([*weights, *buffers], []) if self.use_buffers else (weights, buffers)
        update = self.multi_avg_fn or partial(_for_each, self.avg_fn or _equal_mean)
        is_first = self.n_averaged == 0
        if _is_ours(update):
            # Our means of two equal values are that value, so the host need not read the count.
            for own, x in averaged:
                own.copy_(F.where(is_first.to(own.device), x.to(own), own))
        elif is_first:
            averaged, copied = [], [*weights, *buffers]
        alike = defaultdict(list)
        for own, x in averaged:
            alike[own.device, own.dtype].append((own.detach(), x.detach().to(own.device)))
        for (device, _), pairs in alike.items():
            update([own for own, _ in pairs], [x for _, x in pairs], self.n_averaged.to(device))
        for own, x in copied:
            own.copy_(x)
        self.n_averaged.add_(1)


@no_grad()
def update_bn(loader: Iterable[Any], model: Module, device: DeviceLike = None) -> None:
    """Set each batch norm's statistics to their means over the batches, or their first items."""
    momenta = {m: m.momentum for m in model.modules() if isinstance(m, _BatchNorm)}
    if not momenta:
        return
    was_training = model.training
    try:
        for norm in momenta:
            norm.reset_running_stats()
            norm.momentum = None
        model.train()
        for batch in loader:
            input = batch[0] if isinstance(batch, list | tuple) else batch
            model(input if device is None else input.to(device))
    finally:
        for norm, momentum in momenta.items():
            norm.momentum = momentum
        model.train(was_training)


class SWALR(LRScheduler):
    """Go from the rate as it stands to `swa_lr` in `anneal_epochs` steps, and stay there."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | Sequence[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        if anneal_strategy not in ("cos", "linear") or anneal_epochs < 0:
            raise ValueError(
                "SWALR: needs anneal_strategy 'cos' or 'linear', and anneal_epochs >= 0"
            )
        targets = each_group(optimizer, "swa_lr", swa_lr)
        for group, target in zip(optimizer.param_groups, targets, strict=True):
            group["swa_lr"] = target
        self.anneal_epochs, self._anneal_strategy = anneal_epochs, anneal_strategy
        super().__init__(optimizer, last_epoch)

    def _left(self, steps: int) -> float:
        """The share of the way that is left after so many steps."""
        done = min(max(steps, 0) / self.anneal_epochs, 1) if self.anneal_epochs else 1
        return 1 - done if self._anneal_strategy == "linear" else (1 + math.cos(math.pi * done)) / 2

    def get_lr(self) -> list[float]:
        now, before = self._left(self._step_count - 1), self._left(self._step_count - 2)
        kept = now / before if before else 0
        pairs = zip(self.optimizer.param_groups, rates_of(self.optimizer), strict=True)
        return [group["swa_lr"] + (rate - group["swa_lr"]) * kept for group, rate in pairs]
