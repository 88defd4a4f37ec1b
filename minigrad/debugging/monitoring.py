"""What the monitors share."""

from collections.abc import Sequence
from typing import Any

from minigrad.autograd import Context, Variable
from minigrad.autograd.modes import using
from minigrad.autograd.monitor import Run
from minigrad.autograd.tree import flatten


def unmonitored(run: Run, args: Sequence[Any]) -> Any:
    with using(monitor=None):
        return run(*args)


def variables_in(values: Any) -> list[Variable]:
    flatten(values, leaves := list[Any]())
    return [x for x in leaves if isinstance(x, Variable)]


def node_of(results: Any) -> Context | None:
    """The node that an operation has added to the graph."""
    return next((y._node for y in variables_in(results) if y._node is not None), None)
