"""`__torch_function__`, through which a subclass of Tensor sees and changes its operations.

The core knows nothing of it. The methods that ask for it belong to the class Tensor, so a plain
Variable has none. The functions of `mg` and `F` begin to ask once a subclass has an instance.
"""

import inspect
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, update_wrapper, wraps
from typing import Any

from minigrad.autograd.modes import on_host
from minigrad.autograd.variable import Variable

NAMESPACES = "minigrad", "minigrad.functional", "minigrad.linalg", "minigrad.special"
OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
OTHER_SPECIAL_METHODS = "eq ne lt le gt ge neg abs invert getitem setitem"


class _Thread(threading.local):
    disabled = False


_thread = _Thread()


@contextmanager
def disabled() -> Iterator[None]:
    """Inside, a subclass is treated as a plain Variable."""
    outer, _thread.disabled = _thread.disabled, True
    try:
        yield
    finally:
        _thread.disabled = outer


def overriding(values: Iterable[Any]) -> list[Any]:
    """One value of each class that has a `__torch_function__`, subclasses first."""
    found: dict[type, Any] = {}
    for value in () if _thread.disabled else values:
        for x in value if type(value) in (list, tuple) else (value,):
            if type(x) is not Variable and hasattr(type(x), "__torch_function__"):
                found.setdefault(type(x), x)
    return sorted(found.values(), key=lambda x: -len(type(x).__mro__)) if found else []


def handle_torch_function(
    public_api: Any, relevant_args: Iterable[Any], /, *args: Any, **kwargs: Any
) -> Any:
    on_host("a subclass's __torch_function__ is called")
    found = overriding(relevant_args)
    types = tuple(map(type, found))
    for x in found:
        if (result := x.__torch_function__(public_api, types, args, kwargs)) is not NotImplemented:
            return result
    raise TypeError(f"{public_api.__name__}: no __torch_function__ of {types} implements it")


def keep_subclass(cls: type, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    """Tensor's own `__torch_function__`: results have the class of the operands."""
    if not all(issubclass(cls, kind) for kind in types):
        return NotImplemented
    with disabled():
        return _converted(func(*args, **kwargs or {}), cls)


def _converted(result: Any, cls: type) -> Any:
    if isinstance(result, Variable):
        return result if isinstance(result, cls) else as_subclass(result, cls)
    if type(result) in (list, tuple) or hasattr(result, "_fields"):
        return getattr(result, "_make", type(result))([_converted(x, cls) for x in result])
    return result


def as_subclass(x: Variable, cls: type) -> Any:
    """The same memory and place in the graph, as an instance of `cls`."""
    with disabled():
        y = x[...] if x.requires_grad else x.detach()
    if cls != Variable:  # which Tensor equals
        y.__class__ = cls
        make_functions_ask()
    return y


class _AskingFunction:
    """It equals the plain function, which a subclass may have listed before it was wrapped."""

    def __init__(self, plain: Callable[..., Any]) -> None:
        update_wrapper(self, plain)
        self._plain = plain

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if found := overriding((*args, *kwargs.values())):
            return handle_torch_function(self, found, *args, **kwargs)
        return self._plain(*args, **kwargs)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._plain

    def __hash__(self) -> int:
        return hash(self._plain)


@cache
def make_functions_ask() -> None:
    operations = vars(sys.modules["minigrad.functional"])
    for module in map(sys.modules.__getitem__, NAMESPACES):
        names = operations["__all__"] if module.__name__ == "minigrad" else module.__all__
        for name in set(names) - {"is_tensor"}:
            if inspect.isfunction(plain := vars(module).get(name)):
                setattr(module, name, _AskingFunction(plain))


def asking_method(name: str, plain: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(plain)
    def method(*args: Any, **kwargs: Any) -> Any:
        if found := overriding((*args, *kwargs.values())):
            return handle_torch_function(method, found, *args, **kwargs)
        return plain(*args, **kwargs)

    method.__name__ = name
    return method


def make_methods_ask(tensor: type) -> None:
    special = [f"{side}{name}" for name in OPERATORS.split() for side in ("", "r", "i")]
    asking = {f"__{name}__" for name in special + OTHER_SPECIAL_METHODS.split()}
    for name, member in vars(Variable).items():
        if inspect.isfunction(member) and (name in asking or not name.startswith("_")):
            type.__setattr__(tensor, name, asking_method(name, member))
        elif name in ("T", "mT", "data"):
            type.__setattr__(tensor, name, member.getter(asking_method("__get__", member.fget)))
    type.__setattr__(tensor, "as_subclass", as_subclass)


def _has_torch_function(*values: Any) -> bool:
    return bool(overriding(values))


NAMES: dict[str, dict[str, Any]] = {
    "_C": {"DisableTorchFunction": disabled, "DisableTorchFunctionSubclass": disabled},
    "overrides": {
        "handle_torch_function": handle_torch_function,
        "has_torch_function": lambda values: _has_torch_function(*values),
        "has_torch_function_unary": _has_torch_function,
        "has_torch_function_variadic": _has_torch_function,
        "is_tensor_like": lambda x: isinstance(x, Variable) or _has_torch_function(x),
    },
}
