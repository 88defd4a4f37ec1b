"""The one-cycle schedule of Smith and Topin (2018)."""

import math
from collections.abc import Sequence

from minigrad.functional.arguments import check_probability, refuse
from minigrad.optim.optimizer import Optimizer
from minigrad.optim.scheduler import LRScheduler, each_group


class OneCycleLR(LRScheduler):
    """Rise from max_lr / div_factor to `max_lr`, then fall to the start over `final_div_factor`.

    The momentum, or Adam's first beta, falls and rises meanwhile. After the cycle both stay put.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        refuse("OneCycleLR", three_phase=three_phase)
        check_probability("OneCycleLR", "pct_start", pct_start)
        steps = (epochs or 0) * (steps_per_epoch or 0) if total_steps is None else total_steps
        if steps < 1:
            raise ValueError(
                "OneCycleLR: needs positive total_steps, or epochs and steps_per_epoch"
            )
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(f"OneCycleLR: {anneal_strategy!r} is neither 'cos' nor 'linear'")
        self._peak, self._end = pct_start * steps - 1, steps - 1
        self._linear, self._cycle_momentum = anneal_strategy == "linear", cycle_momentum
        peaks = each_group(optimizer, "max_lr", max_lr)
        self._rates = [(lr / div_factor, lr, lr / div_factor / final_div_factor) for lr in peaks]
        lows = each_group(optimizer, "base_momentum", base_momentum)
        highs = each_group(optimizer, "max_momentum", max_momentum)
        self._momenta = list(zip(highs, lows, highs, strict=True))
        super().__init__(optimizer, last_epoch)

    def _along(self, first: float, middle: float, last: float) -> float:
        """The present value of what passes through these at the start, the peak and the end."""
        done = min(self.last_epoch, self._end)
        if done < self._peak:
            other, distance = first, 1 - done / self._peak
        else:
            other, distance = last, (done - self._peak) / (self._end - self._peak or 1)
        share = distance if self._linear else (1 - math.cos(math.pi * distance)) / 2
        return middle + (other - middle) * share

    def get_lr(self) -> list[float]:
        return [self._along(*rates) for rates in self._rates]

    def _apply(self) -> None:
        super()._apply()
        if self._cycle_momentum:
            for group, momenta in zip(self.optimizer.param_groups, self._momenta, strict=True):
                if "betas" in group:
                    group["betas"] = self._along(*momenta), group["betas"][1]
                else:
                    group["momentum"] = self._along(*momenta)
