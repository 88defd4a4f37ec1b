"""Adam (Kingma and Ba, 2015)."""

from collections.abc import Sequence
from typing import Any

import minigrad.functional as F
from minigrad.autograd.replaceable import replaceable
from minigrad.autograd.variable import Variable, wrap
from minigrad.backend.dtypes import float64, int64, widened
from minigrad.functional.casting import widen
from minigrad.optim.fused import Controls, FusedOptimizer, commit
from minigrad.optim.optimizer import Group, ParamsT, check_at_least_zero, check_betas, with_options


class Adam(FusedOptimizer):
    """Steps of lr m / (sqrt(v) + eps), for running means m of the gradient and v of its square.

    Weight decay is added to the gradient. The means of 16-bit parameters are float32. With
    `amsgrad`, the largest v so far takes the place of v.
    """

    _decoupled = False

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        defaults |= {"amsgrad": amsgrad, "decoupled_weight_decay": decoupled_weight_decay}
        super().__init__(params, with_options(defaults, maximize, differentiable))

    def _numbers(self, group: Group) -> tuple[float, ...]:
        name, betas = type(self).__name__, group["betas"]
        check_betas(name, betas)
        numbers = {setting: float(group[setting]) for setting in ("lr", "eps", "weight_decay")}
        check_at_least_zero(name, **numbers)
        return *numbers.values(), *betas

    def _switches(self, group: Group) -> tuple[bool, ...]:
        return self._decoupled or bool(group.get("decoupled_weight_decay")), bool(group["amsgrad"])

    def _update(self, group: Group, params: list[Variable], controls: Controls) -> None:
        decoupled, amsgrad = self._switches(group)
        steps = [self._state_of(x, "step", _no_steps) for x in params]
        means = [self._state_of(x, "exp_avg") for x in params]
        squares = [self._state_of(x, "exp_avg_sq") for x in params]
        if not amsgrad:
            grads = [x.grad for x in params]
            adam_update(params, grads, steps, means, squares, controls, decoupled)
            return
        peaks = [self._state_of(x, "max_exp_avg_sq") for x in params]
        for x, *state in zip(params, steps, means, squares, peaks, strict=True):
            _amsgrad_update(x, state, controls, decoupled)


def _no_steps(x: Variable) -> Variable:
    return x.new_zeros((), dtype=int64)


@replaceable(edits="params steps means squares")
def adam_update(
    params: Sequence[Variable],
    grads: Sequence[Any],
    steps: Sequence[Variable],
    means: Sequence[Variable],
    squares: Sequence[Variable],
    controls: Controls,
    decoupled: bool,
) -> None:
    # On arrays, as Variables would take longer than the arithmetic for a small parameter.
    lr, eps, decay, beta1, beta2 = controls.settings.array
    dtype = widened(params[0].dtype)
    shrink, penalty = (1 - lr * decay, 0 * decay) if decoupled else (1 + 0 * decay, decay)
    constants = eps, shrink, penalty, 1 - beta1, 1 - beta2
    eps, shrink, penalty, rate1, rate2 = (number.astype(dtype) for number in constants)
    scale = 1 if controls.scale is None else controls.scale.array.astype(dtype)
    for param, grad, *old in zip(params, grads, steps, means, squares, strict=True):
        step, m, v = (piece.array for piece in old)
        x, step = widen(param).array, step + 1
        g = widen(grad).array * scale + penalty * x
        m = m + rate1 * (g - m)
        v = v + rate2 * (g * g - v)
        # The means start at zero, and these make up for it.
        size = (lr / (1 - beta1 ** step.astype(float64))).astype(dtype)
        boost = (1 / (1 - beta2 ** step.astype(float64))).astype(dtype)
        x = x * shrink - size * m / ((v * boost) ** 0.5 + eps)
        for target, value in zip((param, *old), (x, step, m, v), strict=True):
            commit(target, wrap(value), controls.skip)


def _amsgrad_update(
    param: Variable, state: list[Variable], controls: Controls, decoupled: bool
) -> None:
    assert param.grad is not None
    lr, eps, decay, beta1, beta2 = controls.settings
    (step, m, v, largest), x, g = state, widen(param), widen(param.grad)
    dtype = x.dtype
    g = g if controls.scale is None else g * controls.scale.to(dtype)
    if decoupled:
        x = x * (1 - lr * decay).to(dtype)
    else:
        g = g + decay.to(dtype) * x
    step = step + 1
    m, v = m + (1 - beta1).to(dtype) * (g - m), v + (1 - beta2).to(dtype) * (g * g - v)
    peak = F.maximum(largest, v)
    size, boost = (lr / (1 - beta1**step)).to(dtype), (1 / (1 - beta2**step)).to(dtype)
    x = x - size * m / ((peak * boost).sqrt() + eps.to(dtype))
    for target, value in zip((param, *state), (x, step, m, v, peak), strict=True):
        commit(target, value, controls.skip)
