"""Stochastic gradient descent."""

from collections.abc import Sequence
from typing import Any

import minigrad.functional as F
from minigrad.autograd.replaceable import replaceable
from minigrad.autograd.variable import Variable
from minigrad.backend.dtypes import int64, widened
from minigrad.functional.casting import widen
from minigrad.optim.fused import Controls, FusedOptimizer, commit
from minigrad.optim.optimizer import Group, ParamsT, check_at_least_zero, with_options


class SGD(FusedOptimizer):
    """buffer = momentum buffer + (1 - dampening) (grad + weight_decay x), then x -= lr buffer.

    A parameter's first step is not dampened.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        defaults = {"lr": lr, "momentum": momentum, "dampening": dampening}
        defaults |= {"weight_decay": weight_decay, "nesterov": nesterov}
        super().__init__(params, with_options(defaults, maximize, differentiable))

    def _numbers(self, group: Group) -> tuple[float, ...]:
        if group["nesterov"] and (group["dampening"] or not group["momentum"]):
            raise ValueError("SGD: nesterov needs a momentum, and no dampening")
        names = "lr", "momentum", "dampening", "weight_decay"
        numbers = {name: float(group[name]) for name in names}
        check_at_least_zero("SGD", **numbers)
        return tuple(numbers.values())

    def _switches(self, group: Group) -> tuple[bool, ...]:
        return bool(group["momentum"]), bool(group["dampening"]), bool(group["nesterov"])

    def _update(self, group: Group, params: list[Variable], controls: Controls) -> None:
        momentum, dampening, nesterov = self._switches(group)
        steps = [self._steps(x) for x in params if momentum and dampening]
        buffers = [self._state_of(x, "momentum_buffer") for x in params if momentum]
        sgd_update(params, [x.grad for x in params], steps, buffers, controls, nesterov)

    def _steps(self, x: Variable) -> Variable:
        """Only the device knows whether the first step was skipped, so it counts them."""
        begun = self.state[x].get("momentum_buffer") is not None
        return self._state_of(x, "step", lambda like: like.new_full((), begun, dtype=int64))


@replaceable(edits="params steps buffers")
def sgd_update(
    params: Sequence[Variable],
    grads: Sequence[Any],
    steps: Sequence[Variable],
    buffers: Sequence[Variable],
    controls: Controls,
    nesterov: bool,
) -> None:
    """`buffers` is empty without momentum, and `steps` without dampening."""
    lr, momentum, dampening, decay = controls.settings.to(widened(params[0].dtype))
    for n, (x, grad) in enumerate(zip(params, grads, strict=True)):
        g = widen(grad) if controls.scale is None else widen(grad) * controls.scale
        g = g + decay * widen(x)
        if steps:
            g = F.where(steps[n] == 0, g, (1 - dampening) * g)
            commit(steps[n], steps[n] + 1, controls.skip)
        if buffers:
            velocity = momentum * buffers[n] + g
            commit(buffers[n], velocity, controls.skip)
            g = g + momentum * velocity if nesterov else velocity
        commit(x, x - lr * g, controls.skip)
