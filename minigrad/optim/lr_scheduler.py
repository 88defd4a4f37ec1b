"""Learning-rate schedules. Call `scheduler.step()` after each update, outside `mg.compile`."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from minigrad.autograd.modes import refuse_in_compile
from minigrad.optim.optimizer import Optimizer

__all__ = ["CosineLR", "InverseSqrtLR", "LambdaLR"]


class LambdaLR:
    """Each group's rate is its first rate times `lr_lambda(n)`, after n calls of `step`."""

    def __init__(
        self, optimizer: Optimizer, lr_lambda: Callable[[int], float], last_epoch: int = -1
    ) -> None:
        self.optimizer, self._factor, self.last_epoch = optimizer, lr_lambda, last_epoch
        self.base_lrs: list[Any] = [
            g.setdefault("initial_lr", g["lr"]) for g in optimizer.param_groups
        ]
        self.step()

    def step(self) -> None:
        refuse_in_compile("a scheduler's step", "Call it after the compiled function.")
        self.last_epoch += 1
        self._set_rates()

    def _set_rates(self) -> None:
        for group, lr in zip(self.optimizer.param_groups, self.base_lrs, strict=True):
            group["lr"] = lr * self._factor(self.last_epoch)

    def get_last_lr(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def state_dict(self) -> dict[str, Any]:
        return {"last_epoch": self.last_epoch, "base_lrs": list(self.base_lrs)}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self.last_epoch, self.base_lrs = state_dict["last_epoch"], list(state_dict["base_lrs"])
        self._set_rates()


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
