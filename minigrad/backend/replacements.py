"""The table of GPU routines that stand in for formulas, and a record of which of the two ran."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

Routine = TypeVar("Routine", bound=Callable[..., Any])


class Declined(Exception):
    """Raised by a routine, before it does any work, to leave these arguments to the formula."""


class Call(NamedTuple):
    """One call of a replaceable formula on the GPU."""

    formula: str
    declined: str | None  # why the formula ran; None if the routine did


routines: dict[str, Callable[..., Any]] = {}
observers: list[list[Call]] = []


def name_of(formula: Callable[..., Any]) -> str:
    """The table's key: "norm.layer_norm_forward" for ours, the full dotted name for a user's."""
    module = formula.__module__.removeprefix("minigrad.").removeprefix("functional.")
    return f"{module}.{formula.__qualname__}"


def replaces(formula: Callable[..., Any] | str) -> Callable[[Routine], Routine]:
    """Register a GPU routine with a replaceable formula's signature, on arrays for Variables."""

    def register(routine: Routine) -> Routine:
        routines[formula if isinstance(formula, str) else name_of(formula)] = routine
        return routine

    return register


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Declined(reason)


@contextmanager
def observe() -> Iterator[list[Call]]:
    """Collect the calls made inside the block."""
    observers.append([])
    try:
        yield observers[-1]
    finally:
        observers.pop()
