"""A schedule that follows a metric."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, SupportsFloat

from minigrad.autograd.modes import refuse_in_compile
from minigrad.optim.optimizer import Optimizer
from minigrad.optim.scheduler import each_group

PROGRESS = "best", "num_bad_epochs", "cooldown_counter", "last_epoch"


class ReduceLROnPlateau:
    """Multiply the rate by `factor` once more than `patience` steps have brought no improvement."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        if mode not in ("min", "max") or threshold_mode not in ("rel", "abs"):
            raise ValueError(
                "ReduceLROnPlateau: mode is 'min' or 'max', and threshold_mode 'rel' or 'abs'"
            )
        if not 0 <= factor < 1:
            raise ValueError(f"ReduceLROnPlateau: factor must be in [0, 1), not {factor}")
        self.optimizer, self.mode, self.factor, self.patience = optimizer, mode, factor, patience
        self.threshold, self.threshold_mode, self.cooldown = threshold, threshold_mode, cooldown
        self.min_lrs, self.eps = each_group(optimizer, "min_lr", min_lr), eps
        self.best = math.inf if mode == "min" else -math.inf
        self.num_bad_epochs = self.cooldown_counter = self.last_epoch = 0

    def step(self, metrics: SupportsFloat) -> None:
        refuse_in_compile("a scheduler's step", "Call it after the compiled function.")
        self.last_epoch += 1
        self.num_bad_epochs += 1
        if self._improves(value := float(metrics)):
            self.best, self.num_bad_epochs = value, 0
        if self.cooldown_counter:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            for group, least in zip(self.optimizer.param_groups, self.min_lrs, strict=True):
                lower = max(group["lr"] * self.factor, least)
                if group["lr"] - lower > self.eps:
                    group["lr"] = lower

    def _improves(self, value: float) -> bool:
        gain = self.best - value if self.mode == "min" else value - self.best
        relative = self.threshold_mode == "rel" and math.isfinite(self.best)
        return gain > self.threshold * (abs(self.best) if relative else 1)

    def get_last_lr(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def state_dict(self) -> dict[str, Any]:
        """How far the schedule has come. The rates are in the optimizer's own state."""
        return {name: getattr(self, name) for name in PROGRESS}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        vars(self).update({name: state_dict[name] for name in PROGRESS})
