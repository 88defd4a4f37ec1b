"""Adamax (Kingma and Ba, 2015)."""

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


class Adamax(PerParameterOptimizer):
    """Adam, where a fading maximum of the gradient's size takes the place of sqrt(v)."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, with_options(defaults, maximize, differentiable))

    def _state_shapes(self, x: Variable) -> dict[str, Shape]:
        return {"step": (), "exp_avg": x.shape, "exp_inf": x.shape}

    def _updated(self, x: Variable, grad: Variable, state: State, settings: Settings) -> Variable:
        x, grad = with_weight_decay(x, grad, settings)
        beta1, beta2, eps = settings["beta1"], settings["beta2"], settings["eps"]
        m = advance_mean(state, "exp_avg", grad, 1 - beta1)
        peak = state["exp_inf"] = F.maximum(beta2 * state["exp_inf"], grad.abs() + eps)
        return x - settings["lr"] / (1 - beta1 ** state["step"]) * m / peak
