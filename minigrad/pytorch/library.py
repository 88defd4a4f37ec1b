"""`library` and `ops`: operations that a program writes in Python and calls by name."""

import inspect
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, NoReturn

from minigrad.autograd import Context, Function
from minigrad.pytorch import stand_ins
from minigrad.pytorch.markers import nothing, registers, unchanged

_OPERATIONS: dict[str, "CustomOperation"] = {}  # by names such as "mine::square"


class CustomOperation:
    """A Function whose three parts are registered one by one."""

    def __init__(self, name: str, forward: Callable[..., Any]) -> None:
        self.name, self.forward, self.default = name, forward, self
        self.backward: Callable[..., Any] | None = None
        self.setup_context: Callable[..., Any] | None = None
        _OPERATIONS[name] = self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        bound = inspect.signature(self.forward).bind(*args, **kwargs)
        bound.apply_defaults()
        return _Call.apply(*bound.args, bound.kwargs, self)

    def register_autograd(self, backward: Any, *, setup_context: Any = None) -> None:
        self.backward, self.setup_context = backward, setup_context

    register_fake = staticmethod(unchanged)


class _Call(Function):
    @staticmethod
    def forward(ctx: Context, *args: Any) -> Any:
        inputs, (keywords, ctx.operation) = args[:-2], args[-2:]
        output = ctx.operation.forward(*inputs, **keywords)
        if ctx.operation.setup_context is not None and any(ctx.needs_input_grad):
            ctx.operation.setup_context(ctx, inputs, output)
        return output

    @staticmethod
    def backward(ctx: Context, *gradients: Any) -> Any:
        if ctx.operation.backward is None:
            raise RuntimeError(f"{ctx.operation.name} has no derivative; use register_autograd")
        found = ctx.operation.backward(ctx, *gradients)
        return *(found if isinstance(found, tuple) else [found]), None, None


def custom_op(name: str, fn: Any = None, /, **for_compilers: Any) -> Any:
    if fn is None:
        return partial(custom_op, name)
    return CustomOperation(name, fn)


def register_autograd(op: Any, backward: Any, /, *, setup_context: Any = None) -> None:
    _OPERATIONS.get(op, op).register_autograd(backward, setup_context=setup_context)


def _namespace(name: str) -> SimpleNamespace:
    prefix = f"{name}::"
    found = {x.removeprefix(prefix): op for x, op in _OPERATIONS.items() if x.startswith(prefix)}
    if not found:
        return stand_ins.looked_up("minigrad.ops", name)
    return SimpleNamespace(**found)


def load_library(path: str) -> NoReturn:
    raise OSError(f"{path} is compiled for PyTorch, so minigrad cannot load it")


class Library:
    """Takes kernels for operations in C++. None of those can be called here."""

    __init__ = define = impl = nothing


NAMES: dict[str, dict[str, Any]] = {
    "library": {
        "Library": Library,
        "custom_op": custom_op,
        "impl": registers,
        "register_autograd": register_autograd,
        "register_fake": registers,
    },
    "ops": {"__getattr__": _namespace, "load_library": load_library},
    "_C": {
        "DispatchKey": SimpleNamespace(AutocastCPU=1, AutocastCUDA=2, AutocastXPU=4),
        "DispatchKeySet": int,
    },
}
