"""Keywords that PyTorch's operations have in common, and that ours get from a wrapper."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from minigrad.autograd.modes import mode
from minigrad.autograd.variable import Variable, describe
from minigrad.backend.dtypes import kind
from minigrad.backend.errors import ArgumentError, ArgumentTypeError
from minigrad.functional.arguments import refuse
from minigrad.functional.creation import full
from minigrad.functional.inplace import copy_

SYNONYMS = {"axis": "dim", "keepdims": "keepdim"}
ARITHMETIC = "add sub subtract mul multiply div divide true_divide floor_divide"
# They say how memory is laid out or allocated, which changes no value. There is only one layout.
IGNORED = "layout", "memory_format", "pin_memory"


def with_synonyms(operation: Callable[..., Any]) -> Callable[..., Any]:
    """The operation, which also answers to NumPy's `axis` and `keepdims`."""

    @wraps(operation)
    def call(*args: Any, **options: Any) -> Any:
        return operation(*args, **(options and _translated(operation.__name__, options)))

    return call


def with_out(operation: Callable[..., Any]) -> Callable[..., Any]:
    """`with_synonyms`, and the results are copied to `out`, which may be one of the inputs."""

    @wraps(operation)
    def call(*args: Any, out: Any = None, **options: Any) -> Any:
        result = operation(*args, **(options and _translated(operation.__name__, options)))
        if out is None:
            return result
        results, targets = (x if isinstance(x, tuple | list) else [x] for x in (result, out))
        if len(results) != len(targets):
            raise ArgumentError(f"{operation.__name__}: out must hold {len(results)} Variable(s)")
        for y, target in zip(results, targets, strict=True):
            if isinstance(target, Variable) and isinstance(y, Variable) and not target.numel():
                target.data = target.new_zeros(y.shape)  # as in PyTorch, it grows to fit
            _check_target(operation.__name__, y, target)
        for y, target in zip(results, targets, strict=True):
            copy_(target, y)
        return type(result)(*out) if hasattr(result, "_fields") else out

    return call


def with_two_numbers(operation: Callable[..., Any]) -> Callable[..., Any]:
    """The arithmetic, which also takes two numbers and gives a 0-d Variable."""

    @wraps(operation)
    def call(input: Any, other: Any, **options: Any) -> Any:
        if isinstance(input, int | float) and isinstance(other, int | float):
            input = full((), input)
        return operation(input, other, **options)

    return call


def _translated(name: str, options: dict[str, Any]) -> dict[str, Any]:
    for synonym, keyword in SYNONYMS.items():
        if synonym in options and keyword not in options:
            options[keyword] = options.pop(synonym)
    if not options.keys().isdisjoint(IGNORED):
        refuse(name, layout=str(options.get("layout")) not in ("None", "strided"))
        return {key: value for key, value in options.items() if key not in IGNORED}
    return options


def _check_target(name: str, y: object, out: object) -> None:
    if not isinstance(y, Variable) or not isinstance(out, Variable):
        raise ArgumentTypeError(
            f"{name}: cannot write a {type(y).__name__} to a {type(out).__name__}"
        )
    if mode.grad_enabled and (y.requires_grad or out.requires_grad):
        raise RuntimeError(
            f"{name}: out= records no graph, but a Variable here requires a gradient. "
            "Drop the argument, or use mg.no_grad()."
        )
    if (y.shape, y.device) != (out.shape, out.device) or kind(y.dtype) > kind(out.dtype):
        raise ArgumentError(f"{name}: the result is a {describe(y)}, but out is a {describe(out)}")
