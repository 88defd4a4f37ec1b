"""Learning-rate schedules. Call `scheduler.step()` after each update, outside `mg.compile`.

A schedule's rates are a function of the first rates and of the count of steps, so two schedules on
one optimizer do not multiply. `SequentialLR` runs one after another.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence

from minigrad.optim.one_cycle import OneCycleLR
from minigrad.optim.optimizer import Optimizer
from minigrad.optim.plateau import ReduceLROnPlateau
from minigrad.optim.scheduler import LRScheduler, each_group

__all__ = [
    "CosineAnnealingLR",
    "CosineLR",
    "ExponentialLR",
    "InverseSqrtLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "OneCycleLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]

Factor = Callable[[int], float]


class LambdaLR(LRScheduler):
    """Each group's rate is its first rate times `lr_lambda(n)`, after n calls of `step`."""

    def __init__(
        self, optimizer: Optimizer, lr_lambda: Factor | Sequence[Factor], last_epoch: int = -1
    ) -> None:
        self._factors = each_group(optimizer, "lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [lr * f(self.last_epoch) for lr, f in zip(self.base_lrs, self._factors, strict=True)]


class StepLR(LambdaLR):
    """Multiply the rate by `gamma` once in every `step_size` steps."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        if step_size < 1:
            raise ValueError(f"StepLR: step_size must be at least 1, not {step_size}")
        super().__init__(optimizer, lambda done: gamma ** (done // step_size), last_epoch)


class MultiStepLR(LambdaLR):
    """Multiply the rate by `gamma` at each milestone."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        rising = sorted(milestones)
        super().__init__(optimizer, lambda done: gamma ** bisect_right(rising, done), last_epoch)


class ExponentialLR(StepLR):
    """Multiply the rate by `gamma` at every step."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        super().__init__(optimizer, 1, gamma, last_epoch)


class LinearLR(LambdaLR):
    """Go in a line from `start_factor` of the rate to `end_factor` of it, and stay there."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not (0 <= start_factor <= 1 and 0 <= end_factor <= 1 and total_iters > 0):
            raise ValueError("LinearLR: the factors must be in [0, 1], and total_iters at least 1")

        def factor(done: int) -> float:
            return start_factor + (end_factor - start_factor) * min(done / total_iters, 1)

        super().__init__(optimizer, factor, last_epoch)


class CosineAnnealingLR(LRScheduler):
    """Follow a cosine, which reaches `eta_min` at step `T_max` and then rises again."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        if T_max < 1:
            raise ValueError(f"CosineAnnealingLR: T_max must be at least 1, not {T_max}")
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        height = (1 + math.cos(math.pi * self.last_epoch / self.T_max)) / 2
        return [self.eta_min + (lr - self.eta_min) * height for lr in self.base_lrs]


class SequentialLR(LRScheduler):
    """Change to the next schedule, from its beginning, at each milestone."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        if len(schedulers) != len(milestones) + 1 or list(milestones) != sorted(milestones):
            raise ValueError("SequentialLR: needs a rising milestone between each two schedulers")
        if not all(isinstance(s, LRScheduler) and s.optimizer is optimizer for s in schedulers):
            raise ValueError("SequentialLR: each scheduler must be an LRScheduler of its optimizer")
        self._schedulers, self._beginnings = list(schedulers), [0, *milestones]
        super().__init__(optimizer, last_epoch)

    def _apply(self) -> None:
        number = bisect_right(self._beginnings, self.last_epoch) - 1
        current = self._schedulers[number]
        current.last_epoch = self.last_epoch - self._beginnings[number]
        current._apply()


class InverseSqrtLR(LambdaLR):
    """Rise in a line to the full rate at update `warmup_steps`, then fall as 1 / sqrt(update)."""

    def __init__(self, optimizer: Optimizer, warmup_steps: int, last_epoch: int = -1) -> None:
        if warmup_steps < 0:
            raise ValueError(f"InverseSqrtLR: warmup_steps is negative: {warmup_steps}")

        def factor(done: int) -> float:
            progress = (done + 1) / max(warmup_steps, 1)
            return min(progress, progress**-0.5)

        super().__init__(optimizer, factor, last_epoch)


class CosineLR(LambdaLR):
    """Rise in a line to the full rate, then fall along half a cosine to `min_factor` of it."""

    def __init__(
        self,
        optimizer: Optimizer,
        warmup_steps: int,
        total_steps: int,
        min_factor: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        if min(warmup_steps, total_steps, min_factor) < 0:
            raise ValueError(
                "CosineLR: warmup_steps, total_steps and min_factor cannot be negative"
            )

        def factor(done: int) -> float:
            if done < warmup_steps:
                return (done + 1) / warmup_steps
            progress = min((done - warmup_steps) / max(total_steps - warmup_steps, 1), 1)
            return min_factor + (1 - min_factor) * (1 + math.cos(math.pi * progress)) / 2

        super().__init__(optimizer, factor, last_epoch)
