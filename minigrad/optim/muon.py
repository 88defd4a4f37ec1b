"""Muon (Jordan and others, 2024)."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import minigrad.functional as F
from minigrad.autograd.variable import Variable
from minigrad.backend.dtypes import bfloat16
from minigrad.functional.casting import widen
from minigrad.optim.fused import Controls, FusedOptimizer, commit
from minigrad.optim.optimizer import Group, ParamsT, check_at_least_zero

COEFFICIENTS = 3.4445, -4.775, 2.0315
# These settings are read from the device, so they may change between replays of a compiled step.
NUMBERS = "lr", "weight_decay", "momentum", "eps"


class Muon(FusedOptimizer):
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
        ns_coefficients: tuple[float, float, float] = COEFFICIENTS,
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

    def _numbers(self, group: Group) -> tuple[float, ...]:
        numbers = {name: float(group[name]) for name in NUMBERS}
        check_at_least_zero("Muon", **numbers)
        return tuple(numbers.values())

    def _switches(self, group: Group) -> tuple[object, ...]:
        names = "nesterov", "ns_steps", "adjust_lr_fn"
        return *(group[name] for name in names), *group["ns_coefficients"]

    def _update(self, group: Group, params: list[Variable], controls: Controls) -> None:
        settings = group | dict(zip(NUMBERS, controls.settings, strict=True))
        muon_update({x: self._state_of(x, "momentum_buffer") for x in params}, settings, controls)


def muon_update(
    means: Mapping[Variable, Variable], settings: Mapping[str, Any], controls: Controls
) -> None:
    """Update each matrix and its running mean. Those of one shape share their products."""
    by_shape = defaultdict(list)
    for x in filter(Variable.numel, means):
        by_shape[x.shape].append(x)
    lr = settings["lr"]
    for (rows, columns), alike in by_shape.items():
        if settings["adjust_lr_fn"] == "match_rms_adamw":
            size = lr * (0.2 * math.sqrt(max(rows, columns)))
        else:
            size = lr * math.sqrt(max(1, rows / columns))
        steps = F.stack([_momentum_step(x, means[x], settings, controls) for x in alike])
        for x, step in zip(alike, _orthogonalized(steps, settings), strict=True):
            shrunk = widen(x) * (1 - lr * settings["weight_decay"])
            commit(x, shrunk - size * step.to(shrunk.dtype), controls.skip)


def _momentum_step(
    x: Variable, stored: Variable, settings: Mapping[str, Any], controls: Controls
) -> Variable:
    """Bring the running mean of x's gradient up to date, and return the direction that it gives."""
    assert x.grad is not None
    grad = widen(x.grad) if controls.scale is None else widen(x.grad) * controls.scale
    mean = stored + (1 - settings["momentum"]) * (grad - stored)
    commit(stored, mean, controls.skip)
    ahead = grad + settings["momentum"] * (mean - grad) if settings["nesterov"] else mean
    return ahead.to(bfloat16)


def _orthogonalized(x: Variable, settings: Mapping[str, Any]) -> Variable:
    """Newton-Schulz steps on (B, M, N). Each takes a singular value s to a s + b s^3 + c s^5."""
    if x.size(1) > x.size(2):  # The Gram matrix of the shorter side is the smaller.
        return _orthogonalized(x.mT, settings).mT
    a, b, c = settings["ns_coefficients"]
    x = x / F.maximum(x.norm(dim=(1, 2), keepdim=True), settings["eps"])
    for _ in range(settings["ns_steps"]):
        gram = x @ x.mT
        x = F.baddbmm(x, F.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
