"""The table of GPU routines that stand in for formulas, and a record of which of the two ran."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

Routine = TypeVar("Routine", bound=Callable[..., Any])


class Declined(Exception):
    """Raised by a routine, before it does any work, to leave these arguments to the formula."""


class Unneeded(Declined):
    """A reason for running the formula that nobody needs a warning of. A shortcut gives none."""


class Call(NamedTuple):
    """One call of a replaceable formula on the GPU."""

    formula: str
    declined: str | None  # why the formula ran; None if the routine did


formulas: dict[str, Callable[..., Any]] = {}
routines: dict[str, Callable[..., Any]] = {}
observers: list[list[Call]] = []


def name_of(formula: Callable[..., Any]) -> str:
    """The key of both tables. Ours go by their bare names, so that their files can move."""
    if formula.__module__.startswith("minigrad."):
        return formula.__qualname__
    return f"{formula.__module__}.{formula.__qualname__}"


def add_formula(formula: Callable[..., Any]) -> str:
    """Enter a formula in the table, and return its name there."""
    name = name_of(formula)
    if formulas.get(name, formula).__module__ != formula.__module__:
        raise ValueError(f"{formulas[name].__module__} has a replaceable {name} already")
    formulas[name] = formula
    return name


def replaces(formula: Callable[..., Any] | str) -> Callable[[Routine], Routine]:
    """Register a GPU routine with a replaceable formula's signature, on arrays for Variables."""
    name = formula if isinstance(formula, str) else name_of(formula)
    if name not in formulas:
        raise ValueError(
            f"replaces: no formula called {name} is marked @replaceable, "
            "so this routine would never run"
        )

    def register(routine: Routine) -> Routine:
        routines[name] = routine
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
