"""The base of the optimizers that are a formula for one parameter at a time."""

from collections.abc import Mapping
from functools import partial
from typing import Any, TypeAlias

from minigrad.autograd.variable import Variable
from minigrad.backend.dtypes import DType, float64, int64, widened
from minigrad.functional.arguments import Shape
from minigrad.functional.casting import widen
from minigrad.optim.fused import Controls, FusedOptimizer, commit
from minigrad.optim.optimizer import Group, check_at_least_zero, check_betas, check_state_shape

State: TypeAlias = dict[str, Variable]
# A group's settings. Those that `_named_numbers` lists are 0-d float64 Variables.
Settings: TypeAlias = dict[str, Any]

# The pieces of state that are single numbers, with the types that hold them exactly enough.
COUNTERS = {"step": int64, "mu_product": float64}


class PerParameterOptimizer(FusedOptimizer):
    """Write `_updated`. The state of a 16-bit parameter is float32, and so is its arithmetic."""

    def _state_shapes(self, x: Variable) -> dict[str, Shape]:
        """The Variables in a parameter's state. One named "step" counts its updates."""
        raise NotImplementedError

    def _first_value(self, name: str, group: Group) -> float:
        return 0

    def _named_numbers(self, group: Group) -> dict[str, float]:
        """The settings that may change between replays, checked. List others in `_switches`."""
        names = [name for name in ("lr", "weight_decay", "eps") if name in group]
        numbers: dict[str, float] = {name: float(group[name]) for name in names}
        check_at_least_zero(type(self).__name__, **numbers)
        if "betas" in group:
            check_betas(type(self).__name__, group["betas"])
            numbers["beta1"], numbers["beta2"] = group["betas"]
        return numbers

    def _updated(self, x: Variable, grad: Variable, state: State, settings: Settings) -> Variable:
        """The parameter's next value. It edits no Variable, and puts the next ones in `state`."""
        raise NotImplementedError

    def _numbers(self, group: Group) -> tuple[float, ...]:
        return tuple(self._named_numbers(group).values())

    def _switches(self, group: Group) -> tuple[object, ...]:
        return (bool(group.get("decoupled_weight_decay")),)

    def _update(self, group: Group, params: list[Variable], controls: Controls) -> None:
        settings = group | dict(zip(self._named_numbers(group), controls.settings, strict=True))
        for x in filter(Variable.numel, params):
            assert x.grad is not None
            grad = widen(x.grad) if controls.scale is None else widen(x.grad) * controls.scale
            old = self._state(x, group)
            new = old | ({"step": old["step"] + 1} if "step" in old else {})
            commit(x, self._updated(widen(x), grad, new, settings), controls.skip)
            for name, piece in old.items():
                commit(piece, new[name], controls.skip)

    def _state(self, x: Variable, group: Group) -> State:
        def fresh(name: str, shape: Shape, like: Variable) -> Variable:
            return like.new_full(shape, self._first_value(name, group), dtype=_dtype_of(name, like))

        shapes = self._state_shapes(x).items()
        return {name: self._state_of(x, name, partial(fresh, name, s)) for name, s in shapes}

    def _loaded_state(self, x: Variable, saved: Mapping[str, Any]) -> dict[str, Any]:
        state = super()._loaded_state(x, saved)
        for name, shape in self._state_shapes(x).items():
            if name in state:
                value = float(saved[name]) if name in COUNTERS else state[name]
                state[name] = Variable(value, dtype=_dtype_of(name, x), device=x.device)
                check_state_shape(name, state[name], shape)
        return state


def _dtype_of(name: str, x: Variable) -> DType:
    return COUNTERS.get(name, widened(x.dtype))


def advance_mean(state: State, name: str, latest: Variable, rate: Variable) -> Variable:
    """Move a running mean towards `latest` by this share of the way, and return it."""
    state[name] = state[name] + rate * (latest - state[name])
    return state[name]


def with_weight_decay(x: Variable, grad: Variable, settings: Settings) -> tuple[Variable, Variable]:
    """x and its gradient, where weight decay adds to the gradient, or if decoupled, shrinks x."""
    if settings.get("decoupled_weight_decay"):
        return x * (1 - settings["lr"] * settings["weight_decay"]), grad
    return x, grad + settings["weight_decay"] * x
