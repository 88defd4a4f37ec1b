"""What the current thread does with an operation: record it, lower its precision, trace it."""

import threading
from collections.abc import Callable
from contextlib import ContextDecorator
from typing import Any, Self, TypeVar, overload

from minigrad.autograd.monitor import Monitor
from minigrad.autograd.trace import Trace
from minigrad.backend.dtypes import HALVES, DType, bfloat16

Decorated = TypeVar("Decorated", bound=Callable[..., Any])


class Mode(threading.local):
    grad_enabled: bool = True
    autocast: DType | None = None
    trace: Trace | None = None
    monitor: Monitor | None = None
    kernels_enabled: bool = True


mode = Mode()


class using(ContextDecorator):
    """Set fields of `mode` inside a `with` block or a decorated function."""

    def __init__(self, **settings: Any) -> None:
        self._settings = settings
        self._outer: list[dict[str, Any]] = []

    def __enter__(self) -> None:
        self._outer.append({name: getattr(mode, name) for name in self._settings})
        vars(mode).update(self._settings)

    def __exit__(self, *exception: object) -> None:
        vars(mode).update(self._outer.pop())

    def _recreate_cm(self) -> Self:
        # A decorated function may run on several threads at once, so each call gets its own.
        return type(self)(**self._settings)


class _Switched(using):
    """Takes effect when it is made, unless it goes on to decorate a function."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        super().__enter__()

    def __enter__(self) -> None:
        pass

    def __call__(self, function: Decorated) -> Decorated:
        self.__exit__()
        return using(**self._settings)(function)


@overload
def no_grad() -> using: ...
@overload
def no_grad(function: Decorated) -> Decorated: ...
def no_grad(function: Any = None) -> Any:
    """Record no graph, in a `with` block or a decorated function."""
    return using(grad_enabled=False) if function is None else no_grad()(function)


def inference_mode(mode: bool = True) -> using:
    """The same as `no_grad`."""
    return no_grad() if mode else using()


def enable_grad() -> using:
    """Record the graph again inside `no_grad`."""
    return using(grad_enabled=True)


def set_grad_enabled(mode: bool) -> using:
    """Record the graph or not: from now on, or until the end of a `with` block."""
    return _Switched(grad_enabled=bool(mode))


def is_grad_enabled() -> bool:
    return mode.grad_enabled


def autocast(dtype: DType = bfloat16, enabled: bool = True) -> using:
    """Run matrix products and attention in a 16-bit `dtype`, while weights stay float32.

    Layer norms return `dtype`, and losses float32. Sums inside every operation are float32.
    """
    if dtype not in HALVES:
        raise ValueError(f"autocast: dtype must be mg.bfloat16 or mg.float16, not {dtype!r}")
    return using(autocast=dtype if enabled else None)


def get_autocast_dtype() -> DType | None:
    """The dtype of the `autocast` block that this is in, or None outside one."""
    return mode.autocast


def refuse_in_compile(action: str, advice: str) -> None:
    """Raise inside `mg.compile` for host work that a replay would skip."""
    if mode.trace is not None:
        raise RuntimeError(f"mg.compile cannot capture {action}. {advice}")


def watch(owner: object, probe: Callable[[], tuple[object, ...]]) -> None:
    """Inside `mg.compile`, allow a replay only while `probe` returns the objects it does now."""
    if mode.trace is not None:
        mode.trace.watch(id(owner), probe)
