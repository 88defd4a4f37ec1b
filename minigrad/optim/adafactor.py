"""Adafactor (Shazeer and Stern, 2018)."""

import numpy as np

import minigrad.functional as F
from minigrad.autograd.variable import Variable
from minigrad.functional.arguments import Shape
from minigrad.optim.optimizer import Group, ParamsT, check_at_least_zero, with_options
from minigrad.optim.per_parameter import PerParameterOptimizer, Settings, State, advance_mean


class Adafactor(PerParameterOptimizer):
    """Steps along grad / sqrt(v), in proportion to the parameter's own root mean square.

    For a matrix, the running mean v of the gradient's square is kept only for whole rows and whole
    columns. `eps` holds the least sqrt(v) and the least size that a parameter counts as having,
    and `d` is the greatest root mean square of grad / sqrt(v).
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        defaults = {"lr": lr, "beta2_decay": beta2_decay, "eps": eps, "d": d}
        super().__init__(params, with_options({**defaults, "weight_decay": weight_decay}, maximize))

    def _named_numbers(self, group: Group) -> dict[str, float]:
        (floor, least_size), beta2_decay, d = group["eps"], group["beta2_decay"], group["d"]
        if beta2_decay > 0 or d < 1:
            raise ValueError("Adafactor: needs beta2_decay <= 0 and d >= 1")
        numbers = {name: float(group[name]) for name in ("lr", "weight_decay")}
        check_at_least_zero("Adafactor", **numbers, eps=min(floor or 0, least_size))
        numbers |= {"floor": floor or 0, "least_size": least_size}
        return numbers | {"beta2_decay": beta2_decay, "d": d}

    def _switches(self, group: Group) -> tuple[object, ...]:
        return (group["eps"][0] is None,)

    def _state_shapes(self, x: Variable) -> dict[str, Shape]:
        if x.ndim < 2:
            return {"step": (), "variance": x.shape}
        *batch, rows, columns = x.shape
        return {"step": (), "row_var": (*batch, rows, 1), "col_var": (*batch, 1, columns)}

    def _updated(self, x: Variable, grad: Variable, state: State, settings: Settings) -> Variable:
        lr, step = settings["lr"], state["step"].double()
        floor = float(np.finfo(x.dtype).eps) if settings["eps"][0] is None else settings["floor"]
        square, rate = grad * grad, step ** settings["beta2_decay"]
        if x.ndim < 2:
            v = advance_mean(state, "variance", square, rate)
        else:
            rows = advance_mean(state, "row_var", square.mean(-1, keepdim=True), rate)
            columns = advance_mean(state, "col_var", square.mean(-2, keepdim=True), rate)
            v = rows * columns / F.maximum(rows.mean(-2, keepdim=True), floor)
        direction = grad * F.maximum(v, floor**2).rsqrt()
        size = F.minimum(lr, step.rsqrt()) * F.maximum(_root_mean_square(x), settings["least_size"])
        size = size / (_root_mean_square(direction) / settings["d"]).clamp(min=1)
        return x * (1 - lr * settings["weight_decay"]) - size * direction


def _root_mean_square(x: Variable) -> Variable:
    return x.square().mean().sqrt()
