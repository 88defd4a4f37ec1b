"""The keyword `out`, which every operation that is also an `mg.*` name gets from here."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from minigrad.autograd.modes import mode
from minigrad.autograd.variable import Variable, describe
from minigrad.backend.dtypes import kind
from minigrad.functional.inplace import copy_


def with_out(operation: Callable[..., Any]) -> Callable[..., Any]:
    """The operation, which with `out` copies its results there. `out` may be one of its inputs."""

    @wraps(operation)
    def call(*args: Any, out: Any = None, **options: Any) -> Any:
        result = operation(*args, **options)
        if out is None:
            return result
        results, targets = (x if isinstance(x, tuple | list) else [x] for x in (result, out))
        if len(results) != len(targets):
            raise ValueError(f"{operation.__name__}: out must hold {len(results)} Variable(s)")
        for y, target in zip(results, targets, strict=True):
            _check_target(operation.__name__, y, target)
        for y, target in zip(results, targets, strict=True):
            copy_(target, y)
        return type(result)(*out) if hasattr(result, "_fields") else out

    return call


def _check_target(name: str, y: object, out: object) -> None:
    if not isinstance(y, Variable) or not isinstance(out, Variable):
        raise TypeError(f"{name}: cannot write a {type(y).__name__} to a {type(out).__name__}")
    if mode.grad_enabled and (y.requires_grad or out.requires_grad):
        raise RuntimeError(
            f"{name}: out= records no graph, but a Variable here requires a gradient. "
            "Drop the argument, or use mg.no_grad()."
        )
    if (y.shape, y.device) != (out.shape, out.device) or kind(y.dtype) > kind(out.dtype):
        raise ValueError(f"{name}: the result is a {describe(y)}, but out is a {describe(out)}")
