"""Adagrad (Duchi, Hazan and Singer, 2011)."""

from minigrad.autograd.variable import Variable
from minigrad.functional.arguments import Shape
from minigrad.optim.optimizer import Group, ParamsT, check_at_least_zero, with_options
from minigrad.optim.per_parameter import (
    PerParameterOptimizer,
    Settings,
    State,
    with_weight_decay,
)


class Adagrad(PerParameterOptimizer):
    """Steps of lr grad / (sqrt(s) + eps), for the sum s of all the gradients' squares so far."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        defaults = {"lr": lr, "lr_decay": lr_decay, "weight_decay": weight_decay, "eps": eps}
        defaults["initial_accumulator_value"] = initial_accumulator_value
        check_at_least_zero("Adagrad", **defaults)
        super().__init__(params, with_options(defaults, maximize, differentiable))

    def _named_numbers(self, group: Group) -> dict[str, float]:
        return super()._named_numbers(group) | {"lr_decay": group["lr_decay"]}

    def _state_shapes(self, x: Variable) -> dict[str, Shape]:
        return {"step": (), "sum": x.shape}

    def _first_value(self, name: str, group: Group) -> float:
        return group["initial_accumulator_value"] if name == "sum" else 0

    def _updated(self, x: Variable, grad: Variable, state: State, settings: Settings) -> Variable:
        x, grad = with_weight_decay(x, grad, settings)
        total = state["sum"] = state["sum"] + grad * grad
        lr = settings["lr"] / (1 + (state["step"] - 1) * settings["lr_decay"])
        return x - lr * grad / (total.sqrt() + settings["eps"])
