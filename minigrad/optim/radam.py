"""Rectified Adam (Liu and others, 2020)."""

import minigrad.functional as F
from minigrad.autograd.variable import Variable
from minigrad.functional.arguments import Shape
from minigrad.optim.optimizer import ParamsT, with_options
from minigrad.optim.per_parameter import (
    PerParameterOptimizer,
    Settings,
    State,
    advance_mean,
    with_weight_decay,
)


class RAdam(PerParameterOptimizer):
    """Adam with a warm-up of its own: its steps are small while v rests on few gradients.

    The first few steps do not use v at all.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        defaults["decoupled_weight_decay"] = decoupled_weight_decay
        super().__init__(params, with_options(defaults, maximize, differentiable))

    def _state_shapes(self, x: Variable) -> dict[str, Shape]:
        return {"step": (), "exp_avg": x.shape, "exp_avg_sq": x.shape}

    def _updated(self, x: Variable, grad: Variable, state: State, settings: Settings) -> Variable:
        x, grad = with_weight_decay(x, grad, settings)
        beta1, beta2, step = settings["beta1"], settings["beta2"], state["step"]
        m = advance_mean(state, "exp_avg", grad, 1 - beta1)
        v = advance_mean(state, "exp_avg_sq", grad * grad, 1 - beta2)
        size, filled = settings["lr"] / (1 - beta1**step), 1 - beta2**step
        # How many gradients v is in effect a mean of: in the end, and now.
        limit = 2 / (1 - beta2) - 1
        count = limit - 2 * step * beta2**step / filled
        trust = (count - 4) * (count - 2) * limit / ((limit - 4) * (limit - 2) * count)
        rectified = (trust * filled).sqrt() * m / (v.sqrt() + settings["eps"])
        return x - size * F.where(count > 5, rectified, m)
