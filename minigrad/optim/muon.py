"""Muon (Jordan and others, 2024)."""

import math

import minigrad.functional as F
from minigrad.autograd.variable import Variable
from minigrad.backend.dtypes import bfloat16
from minigrad.functional.arguments import Shape
from minigrad.optim.optimizer import Group, ParamsT, check_at_least_zero
from minigrad.optim.per_parameter import PerParameterOptimizer, Settings, State, advance_mean


class Muon(PerParameterOptimizer):
    """SGD with momentum, where each step's singular values are all brought close to 1.

    It is for the matrices of hidden layers. Give the other parameters to another optimizer.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        defaults: Group = {"lr": lr, "weight_decay": weight_decay, "momentum": momentum}
        defaults |= {"nesterov": nesterov, "ns_coefficients": ns_coefficients, "eps": eps}
        super().__init__(params, {**defaults, "ns_steps": ns_steps, "adjust_lr_fn": adjust_lr_fn})

    def _check_group(self, group: Group) -> None:
        super()._check_group(group)
        if group["adjust_lr_fn"] not in (None, "original", "match_rms_adamw"):
            raise ValueError("Muon: adjust_lr_fn must be None, 'original' or 'match_rms_adamw'")
        for x in group["params"]:
            if x.ndim != 2:
                raise ValueError(f"Muon: it updates only matrices, and not shape {x.shape}")

    def _named_numbers(self, group: Group) -> dict[str, float]:
        check_at_least_zero("Muon", momentum=group["momentum"])
        return super()._named_numbers(group) | {"momentum": group["momentum"]}

    def _switches(self, group: Group) -> tuple[object, ...]:
        names = "nesterov", "ns_steps", "adjust_lr_fn"
        return *(group[name] for name in names), *group["ns_coefficients"]

    def _state_shapes(self, x: Variable) -> dict[str, Shape]:
        return {"momentum_buffer": x.shape}

    def _updated(self, x: Variable, grad: Variable, state: State, settings: Settings) -> Variable:
        (rows, columns), lr, momentum = x.shape, settings["lr"], settings["momentum"]
        mean = advance_mean(state, "momentum_buffer", grad, 1 - momentum)
        ahead = grad + momentum * (mean - grad) if settings["nesterov"] else mean
        direction = _orthogonalized(ahead, settings)
        if settings["adjust_lr_fn"] == "match_rms_adamw":
            size = lr * (0.2 * math.sqrt(max(rows, columns)))
        else:
            size = lr * math.sqrt(max(1, rows / columns))
        return x * (1 - lr * settings["weight_decay"]) - size * direction.to(x.dtype)


def _orthogonalized(matrix: Variable, settings: Settings) -> Variable:
    """Newton-Schulz steps in bfloat16. Each takes a singular value s to a s + b s^3 + c s^5."""
    if matrix.size(0) > matrix.size(1):  # The Gram matrix of the shorter side is the smaller.
        return _orthogonalized(matrix.T, settings).T
    (a, b, c), x = settings["ns_coefficients"], matrix.to(bfloat16)
    x = x / F.maximum(x.norm(), settings["eps"])
    for _ in range(settings["ns_steps"]):
        gram = x @ x.T
        x = F.addmm(x, F.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
