"""The base of the optimizers whose whole update can be decided on the device."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from itertools import chain, filterfalse
from typing import Any, NamedTuple, Self

import numpy as np

from minigrad.autograd.modes import enable_grad, mode, no_grad, using
from minigrad.autograd.storage import clock
from minigrad.autograd.variable import Variable
from minigrad.backend.devices import Device
from minigrad.backend.dtypes import float32, float64, int64, widened
from minigrad.functional.creation import tensor
from minigrad.optim.optimizer import Group, Optimizer, check_state_shape

PIECES = (
    "step",
    "momentum_buffer",
    "exp_avg",
    "exp_avg_sq",
    "max_exp_avg_sq",
    "square_avg",
    "grad_avg",
)


class Controls(NamedTuple):
    """The values that may change between replays of an update, so all are on the device."""

    settings: Variable  # float64: what the optimizer's `_numbers` returns
    scale: Variable | None  # multiplies every gradient
    skip: Variable | None  # if true, nothing changes


def _zeros(x: Variable) -> Variable:
    """How most state starts: zeros of x's shape, in float32 for 16-bit floats."""
    return x.new_zeros(x.shape, dtype=widened(x.dtype))


class FusedOptimizer(Optimizer):
    """Its settings and step counts live on the device, and one call updates many parameters."""

    _born: int  # the clock's reading
    _uploaded: dict[tuple[int, Device], tuple[tuple[float, ...], Variable]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        """A copy comes through here too, and so does a subclass that skips our `__init__`."""
        self = super().__new__(cls)
        self._born, self._uploaded = next(clock), {}
        return self

    def _numbers(self, group: Group) -> tuple[float, ...]:
        """The group's settings, checked."""
        raise NotImplementedError

    def _switches(self, group: Group) -> tuple[object, ...]:
        """The group's settings that choose which kernels run."""
        return ()

    def _update(self, group: Group, params: list[Variable], controls: Controls) -> None:
        raise NotImplementedError

    def _check_group(self, group: Group) -> None:
        self._numbers(group)

    @no_grad()
    def step(
        self,
        closure: Callable[[], Any] | None = None,
        *,
        scale: Variable | None = None,
        skip: Variable | None = None,
    ) -> Any:
        """Update each parameter that has a gradient.

        The gradients count as multiplied by `scale`, and if `skip` is true nothing changes. Both
        are 0-d Variables, so that a compiled step can decide them without the host.
        """
        loss = None if closure is None else enable_grad()(closure)()
        if any(x is not None and (not isinstance(x, Variable) or x.ndim) for x in (scale, skip)):
            raise TypeError("step: scale and skip must be 0-d Variables")
        self._update_all(scale, skip)
        return loss

    @using(watched=False)  # The settings reach a replay through the device, so they may change.
    def _update_all(self, scale: Variable | None, skip: Variable | None) -> None:
        if mode.trace is not None:
            older = partial(self._structure_before, next(clock))
            mode.trace.expect_at_end(older, "it changes an optimizer's state")
        for number, group in enumerate(self.param_groups):
            alike = defaultdict(list)
            for x in group["params"]:
                if x.grad is not None:
                    alike[x.is_cuda, x.dtype].append(x)
            for params in alike.values():
                settings = self._upload(number, params[0].device)
                factor = scale
                if group.get("maximize"):
                    factor = params[0].new_full((), -1, dtype=float32) if scale is None else -scale
                self._update(group, params, Controls(settings, factor, skip))
        if mode.trace is not None:
            mode.trace.watch(self, self._structure)
            mode.trace.around_replay(self, self._upload_all)
            # A replay uploads the settings once, as they are between calls.
            mode.trace.expect_at_end(self._settings_now, "it changes an optimizer's settings")

    def _upload(self, number: int, device: Device) -> Variable:
        """A group's settings on the device, at an address that does not change."""
        numbers = self._numbers(self.param_groups[number])
        old, settings = self._uploaded.get((number, device), ((), None))
        if settings is None or numbers != old:
            if mode.trace is not None:
                mode.trace.flush()  # Work that was put off needs the old settings.
            settings = using(trace=None).call(_holding, numbers, settings, device)
        self._uploaded[number, device] = numbers, settings
        return settings

    def _upload_all(self) -> None:
        for place in self._uploaded:
            self._upload(*place)

    def _settings_now(self) -> tuple[object, ...]:
        values = [x for group in self.param_groups for x in group.values()]
        return tuple(tuple(x) if isinstance(x, list) else x for x in values)

    def _structure(self) -> tuple[object, ...]:
        groups = self.param_groups
        params = [x for group in groups for x in group["params"]]
        switches = [x for g in groups for x in (bool(g.get("maximize")), *self._switches(g))]
        return *params, *switches, *chain.from_iterable(map(dict.values, self.state.values()))

    def _structure_before(self, time: int) -> tuple[object, ...]:
        """Without the state that `_made` has made since then."""

        def is_made(x: object) -> bool:
            storage = x.raw_storage if isinstance(x, Variable) else None
            return storage is not None and storage.born > time and storage.allocation is None

        return tuple(filterfalse(is_made, self._structure()))

    def _state_of(
        self, x: Variable, name: str, fresh: Callable[[Variable], Variable] = _zeros
    ) -> Variable:
        """A piece of x's state, for editing. It starts as `fresh(x)`, on x's device."""
        state = self.state[x]
        if (piece := state.get(name)) is None:
            piece = state[name] = self._made(partial(fresh, x), x.is_cuda)
        elif type(piece.raw_array) is not type(x.raw_array):  # x has moved
            piece = state[name] = piece.to(x.device)
        return piece

    def _made(self, fresh: Callable[[], Variable], on_gpu: bool) -> Variable:
        """It is made outside the trace, so that a recording of the first step serves the next."""
        is_recorded = mode.trace is not None and mode.trace.accepts_state(self._born)
        if not on_gpu:
            return using(trace=None).call(fresh)
        from minigrad.cuda import memory  # loads CuPy

        if is_recorded and not any(self.state.values()):
            memory.empty_cache()  # A replay will not need what the backward pass has freed.
        with memory.lasting():
            return using(trace=None).call(fresh)

    def _loaded_state(self, x: Variable, saved: Mapping[str, Any]) -> dict[str, Any]:
        state = super()._loaded_state(x, saved)
        for name in PIECES:  # A subclass may keep other things beside them.
            if state.get(name) is not None:
                dtype, shape = (int64, ()) if name == "step" else (widened(x.dtype), x.shape)
                state[name] = Variable(state[name], dtype=dtype, device=x.device)
                check_state_shape(name, state[name], shape)
        return state

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {name: x for name, x in state.items() if name not in ("_born", "_uploaded")}


def _holding(numbers: tuple[float, ...], settings: Variable | None, device: Device) -> Variable:
    if settings is None:
        return tensor(numbers, dtype=float64, device=device)
    settings.array = np.array(numbers, float64)
    return settings


def commit(x: Variable, value: Variable, skip: Variable | None) -> None:
    x.array = value if skip is None else value.masked_fill(skip, x)
