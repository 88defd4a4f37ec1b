"""What learning-rate schedules share."""

from collections.abc import Mapping
from typing import Any

from minigrad.autograd.modes import refuse_in_compile
from minigrad.optim.optimizer import Optimizer


class LRScheduler:
    """The base class. Write `get_lr`, from `base_lrs` and `last_epoch`, the count of steps."""

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer, self.last_epoch = optimizer, last_epoch
        self.base_lrs: list[Any] = [
            g.setdefault("initial_lr", g["lr"]) for g in optimizer.param_groups
        ]
        self.step()

    def get_lr(self) -> list[float]:
        """Each group's rate."""
        raise NotImplementedError(f"{type(self).__name__} needs a method get_lr")

    def step(self) -> None:
        refuse_in_compile("a scheduler's step", "Call it after the compiled function.")
        self.last_epoch += 1
        self._apply()

    def _apply(self) -> None:
        for group, lr in zip(self.optimizer.param_groups, self.get_lr(), strict=True):
            group["lr"] = lr

    def get_last_lr(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def state_dict(self) -> dict[str, Any]:
        """How far the schedule has come. Its arguments are not saved."""
        return {"last_epoch": self.last_epoch, "base_lrs": list(self.base_lrs)}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self.last_epoch, self.base_lrs = state_dict["last_epoch"], list(state_dict["base_lrs"])
        self._apply()


def each_group(optimizer: Optimizer, name: str, setting: Any) -> list[Any]:
    """A value for each parameter group, from a list of them or from one for all."""
    count = len(optimizer.param_groups)
    values = list(setting) if isinstance(setting, list | tuple) else [setting] * count
    if len(values) != count:
        raise ValueError(f"{name} has {len(values)} values for {count} parameter group(s)")
    return values
