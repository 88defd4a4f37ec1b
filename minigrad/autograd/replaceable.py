"""Let a GPU routine stand in for a formula."""

import inspect
import warnings
from collections.abc import Callable, Iterable
from functools import cache, partial, wraps
from typing import Any, TypeVar, cast, overload

from numpy import generic, ndarray

from minigrad.autograd.modes import mode
from minigrad.autograd.primitives import Primitive
from minigrad.autograd.trace import Trace
from minigrad.autograd.tree import flatten, is_container, map_leaves, rebuilt, variables_in
from minigrad.autograd.variable import Variable, describe, wrap
from minigrad.backend import replacements
from minigrad.backend.devices import is_array
from minigrad.backend.quiet import is_quiet
from minigrad.backend.replacements import Call, Declined, Unneeded

Formula = TypeVar("Formula", bound=Callable[..., Any])


class SlowPathWarning(UserWarning):
    """An operation on the GPU ran as its general formula, and not as its kernel."""


@overload
def replaceable(formula: Formula, /) -> Formula: ...
@overload
def replaceable(*, edits: str) -> Callable[[Formula], Formula]: ...
def replaceable(formula: Any = None, /, *, edits: str | None = None) -> Any:
    """Mark a formula that a routine registered with `replaces` may compute on the GPU.

    Arguments are positional, and the first is a Variable or a list of them. The routine runs
    unless it declines, or a graph of the formula is being recorded for a second derivative.
    `edits` names the arguments that are changed in place, with spaces between them.
    """
    if formula is None:
        return partial(replaceable, edits=edits)
    name = replacements.add_formula(formula)
    ran, is_ours = Call(name, None), formula.__module__.startswith("minigrad.")

    @wraps(formula)
    def dispatch(*args: Any) -> Any:
        if mode.monitor and not is_quiet():
            return mode.monitor.operation(formula.__name__, dispatch, args)
        if mode.trace is not None:
            if mode.grad_enabled and any(x._requires_grad for x in variables_in(args)):
                return formula(*args)
            if is_ours:
                return mode.trace.call(primitive, args)
            if name in replacements.routines and mode.kernels_enabled and _is_on_gpu(args):
                return _call_routine_of_user(mode.trace, primitive, name, args)
            count_edits(primitive, args)
            return formula(*args)  # It may read anything, so the compiler must see inside it.
        if edits:
            count_edits(primitive, args)
        first = args[0] if isinstance(args[0], Variable) else args[0][0]
        if isinstance(first.raw_array, ndarray) or not mode.kernels_enabled:
            return formula(*args)
        try:
            if (routine := _routines().get(name)) is None:
                raise Unneeded("no routine is registered")
            result = routine(*_arrays(args))
        except Unneeded as reason:
            _report(Call(name, str(reason)))
        except Declined as reason:
            report_fallback(name, str(reason))
        else:
            if replacements.observers:
                _report(ran)
            if type(result) is type(first.raw_array):
                return wrap(result)
            if type(result) is tuple:
                return tuple(_variables(result))
            return None if result is None else _variables([result])[0]
        return formula(*args)

    primitive = _primitive(formula, dispatch, edits)
    return dispatch


def shortcut(formula: Formula) -> Formula:
    """`replaceable`, for a routine that gives the formula's very bits and only spares the host.

    `mg.compile` records the formula, whose steps it can fuse. No Variable may be nested in an
    argument, and the result is a sequence of Variables and Nones.
    """
    name = replacements.add_formula(formula)

    @wraps(formula)
    def choose(*args: Any) -> Any:
        on_cpu = isinstance(args[0].raw_array, ndarray)
        if on_cpu or mode.trace or mode.grad_enabled or not mode.kernels_enabled:
            return formula(*args)
        arrays = [x.raw_array if isinstance(x, Variable) else x for x in args]
        try:
            results = _routines()[name](*arrays)
        except Declined:
            pass  # The formula has routines too, which will say if they decline.
        else:
            if replacements.observers:
                _report(Call(name, None))
            return [y if y is None else wrap(y) for y in results]
        return formula(*args)

    return cast(Formula, choose)


def _is_on_gpu(args: tuple[Any, ...]) -> bool:
    return any(x.is_cuda for x in variables_in(args[0]))


def _call_routine_of_user(trace: Trace, primitive: Primitive, name: str, args: Any) -> Any:
    """A replay may repeat the call only if the routine ran, and returned nothing but arrays."""
    with replacements.observe() as calls:
        result = trace.call(primitive, args)
    flatten(result, leaves := list[Any]())
    if Call(name, None) not in calls:
        trace.interrupt(f"the routine of {name} declines its arguments")
    elif not all(isinstance(x, Variable | None) for x in leaves):
        trace.interrupt(f"the routine of {name} returns a Python value")
    return result


def on_arrays(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let a function of NumPy or CuPy arrays take and return Variables. It has no gradient.

    It must change no argument and read no value on the host, so that `mg.compile` can replay it.
    """

    @wraps(function)
    def call(*args: Any) -> Any:
        if mode.trace is not None:
            return mode.trace.call(primitive, args)
        result = function(
            *map_leaves(lambda x: x.raw_array if isinstance(x, Variable) else x, args)
        )
        return wrap(result) if isinstance(result, generic) else _variables([result])[0]

    primitive = _primitive(function, call, None)
    return call


def count_edits(primitive: Primitive, args: tuple[Any, ...]) -> None:
    for place in primitive.edits or ():
        for x in variables_in(args[place]):
            x.raw_storage.count_edit()


def _primitive(
    function: Callable[..., Any], run: Callable[..., Any], edits: str | None
) -> Primitive:
    """Describe a function to the compiler, with the arguments that it changes in place.

    minigrad's own functions change only those named in `edits`. A user's function without `edits`
    is assumed to change any of them.
    """
    name = function.__name__.lstrip("_")
    if edits is None and not function.__module__.startswith("minigrad."):
        return Primitive(name, run, None)
    parameters = list(inspect.signature(function).parameters)
    return Primitive(name, run, [parameters.index(word) for word in (edits or "").split()])


def report_fallback(name: str, reason: str) -> None:
    _report(Call(name, reason))
    _warn_once(f"{name} runs without its fast GPU kernel: {reason}")


@cache
def _warn_once(message: str) -> None:
    warnings.warn(message, SlowPathWarning, stacklevel=4)


@cache
def _routines() -> dict[str, Callable[..., Any]]:
    import minigrad.cuda.routines  # noqa: F401  (fills the table, and loads the GPU libraries)

    return replacements.routines


_PLAIN = {type(None), bool, int, float, str}
_all_plain = _PLAIN.issuperset  # A shape need not be rebuilt.


def _arrays(values: Iterable[Any]) -> list[Any]:
    """The values with an array for each Variable, at any depth."""
    arrays = []
    for x in values:
        if isinstance(x, Variable):
            if isinstance(x.raw_array, ndarray):
                raise ValueError(
                    f"an operation on the GPU was given a {describe(x)}; move it with to()"
                )
            if x._requires_grad and mode.grad_enabled:
                raise Unneeded("its graph is being recorded")
            x = x.raw_array
        elif (kind := type(x)) is tuple:
            x = x if _all_plain(map(type, x)) else tuple(_arrays(x))
        elif kind not in _PLAIN and is_container(x.__class__):
            x = rebuilt(x, _arrays)
        arrays.append(x)
    return arrays


def _variables(values: Iterable[Any]) -> list[Any]:
    """The inverse of `_arrays`."""
    results = []
    for y in values:
        if type(y) is tuple:
            y = tuple(_variables(y))
        elif y is None:
            pass
        elif is_array(y):
            y = wrap(y)
        elif is_container(y.__class__):
            y = rebuilt(y, _variables)
        results.append(y)
    return results


def _report(call: Call) -> None:
    for calls in replacements.observers:
        calls.append(call)
