"""Adadelta (Zeiler, 2012)."""

from minigrad.autograd.variable import Variable
from minigrad.functional.arguments import Shape, check_probability
from minigrad.optim.optimizer import Group, ParamsT, with_options
from minigrad.optim.per_parameter import (
    PerParameterOptimizer,
    Settings,
    State,
    advance_mean,
    with_weight_decay,
)


class Adadelta(PerParameterOptimizer):
    """Steps of lr grad sqrt(u + eps) / sqrt(v + eps).

    v is a running mean of the gradient's square, and u of the square of the steps without lr.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = {"lr": lr, "rho": rho, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, with_options(defaults, maximize, differentiable))

    def _named_numbers(self, group: Group) -> dict[str, float]:
        check_probability("Adadelta", "rho", group["rho"])
        return super()._named_numbers(group) | {"rho": group["rho"]}

    def _state_shapes(self, x: Variable) -> dict[str, Shape]:
        return {"step": (), "square_avg": x.shape, "acc_delta": x.shape}

    def _updated(self, x: Variable, grad: Variable, state: State, settings: Settings) -> Variable:
        x, grad = with_weight_decay(x, grad, settings)
        rate, eps = 1 - settings["rho"], settings["eps"]
        u, v = state["acc_delta"], advance_mean(state, "square_avg", grad * grad, rate)
        delta = grad * (u + eps).sqrt() / (v + eps).sqrt()
        advance_mean(state, "acc_delta", delta * delta, rate)
        return x - settings["lr"] * delta
