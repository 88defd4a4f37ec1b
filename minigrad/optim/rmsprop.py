"""RMSprop."""

from minigrad.autograd.variable import Variable
from minigrad.backend.dtypes import widened
from minigrad.functional.arguments import check_probability
from minigrad.functional.casting import widen
from minigrad.optim.fused import Controls, FusedOptimizer, commit
from minigrad.optim.optimizer import Group, ParamsT, check_at_least_zero, with_options


class RMSprop(FusedOptimizer):
    """Steps of lr grad / (sqrt(v) + eps), for a running mean v of the gradient's square.

    With `centered`, v is the gradient's running variance. Weight decay is added to the gradient.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = {"lr": lr, "alpha": alpha, "eps": eps, "weight_decay": weight_decay}
        defaults |= {"momentum": momentum, "centered": centered}
        super().__init__(params, with_options(defaults, maximize, differentiable))

    def _numbers(self, group: Group) -> tuple[float, ...]:
        check_probability("RMSprop", "alpha", group["alpha"])
        numbers = {name: float(group[name]) for name in ("lr", "eps", "weight_decay", "momentum")}
        check_at_least_zero("RMSprop", **numbers)
        return *numbers.values(), 1 - group["alpha"]

    def _switches(self, group: Group) -> tuple[bool, ...]:
        return bool(group["momentum"]), bool(group["centered"])

    def _update(self, group: Group, params: list[Variable], controls: Controls) -> None:
        lr, eps, decay, momentum, rate = controls.settings.to(widened(params[0].dtype))

        def advance(x: Variable, name: str, kept: Variable, added: Variable) -> Variable:
            old = self._state_of(x, name)
            commit(old, new := kept * old + added, controls.skip)
            return new

        kept = 1 - rate
        for x in params:
            assert x.grad is not None
            g = widen(x.grad) if controls.scale is None else widen(x.grad) * controls.scale
            g = g + decay * widen(x)
            spread = advance(x, "square_avg", kept, rate * g * g)
            if group["centered"]:
                mean = advance(x, "grad_avg", kept, rate * g)
                # For a steady gradient, rounding can take the difference below zero.
                spread = (spread - mean * mean).clamp(min=0)
            step = g / (spread.sqrt() + eps)
            if group["momentum"]:
                step = advance(x, "momentum_buffer", momentum, step)
            commit(x, x - lr * step, controls.skip)
