"""Stochastic gradient descent."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import minigrad.functional as F
from minigrad.autograd.variable import Variable
from minigrad.backend.dtypes import widened
from minigrad.functional.arguments import refuse
from minigrad.functional.casting import widen
from minigrad.optim.optimizer import Controls, Group, Optimizer, check_at_least_zero, commit


class SGD(Optimizer):
    """buffer = momentum buffer + grad + weight_decay x, and then x -= lr buffer."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
    ) -> None:
        defaults = {"lr": lr, "momentum": momentum, "dampening": dampening}
        super().__init__(params, {**defaults, "weight_decay": weight_decay, "nesterov": nesterov})

    def _numbers(self, group: Group) -> tuple[float, ...]:
        refuse("SGD", dampening=group["dampening"], maximize=group.get("maximize"))
        if group["nesterov"] and not group["momentum"]:
            raise ValueError("SGD: nesterov needs a momentum")
        numbers = {name: float(group[name]) for name in ("lr", "momentum", "weight_decay")}
        check_at_least_zero("SGD", **numbers)
        return tuple(numbers.values())

    def _switches(self, group: Group) -> tuple[bool, ...]:
        return bool(group["momentum"]), bool(group["nesterov"])

    def _update(self, group: Group, params: list[Variable], controls: Controls) -> None:
        dtype = widened(params[0].dtype)
        lr, momentum, decay = controls.settings.to(dtype)
        for x in params:
            assert x.grad is not None
            step = widen(x.grad) if controls.scale is None else widen(x.grad) * controls.scale
            step = step + decay * widen(x)
            if group["momentum"]:
                buffer = self._state_of(x, "momentum_buffer", partial(F.zeros_like, x, dtype=dtype))
                velocity = momentum * buffer + step
                commit(buffer, velocity, controls.skip)
                step = step + momentum * velocity if group["nesterov"] else velocity
            commit(x, x - lr * step, controls.skip)
