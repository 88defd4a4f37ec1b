"""Trace: the interface through which `mg.compile` sees all work. `compiler` implements it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from minigrad.autograd.function import Context
    from minigrad.autograd.primitives import Primitive
    from minigrad.autograd.variable import Variable
    from minigrad.backend.devices import Device
    from minigrad.backend.symbols import Expression

Probe: TypeAlias = Callable[[], tuple[object, ...]]


class Trace:
    """While `mode.trace` holds a Trace, all work on arrays goes to it, to be done now or later."""

    def allocated(self, x: Variable) -> None:
        """x is new, and has no values yet."""

    def compute(self, expression: Expression, inputs: Sequence[Any], outputs: list[Any]) -> None:
        raise NotImplementedError

    def reduce(self, function: str, x: Variable, y: Variable) -> None:
        raise NotImplementedError

    def call(self, primitive: Primitive, args: tuple[Any, ...]) -> Any:
        raise NotImplementedError

    def move(self, x: Variable, device: Device) -> Variable:
        """A copy of x on the device."""
        raise NotImplementedError

    def read(self, x: Variable) -> None:
        """The host is about to read x's values."""

    def interrupt(self, reason: str) -> None:
        """The host is about to do what a replay would skip, so all work until now must be done."""

    def flush(self) -> None:
        """Do all work that has been put off, and make again all values that were let go."""

    def constant(self, x: Variable) -> None:
        """x has just been made from Python's numbers."""

    def reading_grad(self, x: Variable) -> None: ...

    def setting_grad(self, x: Variable) -> None: ...

    def joined(self, node: Context) -> None:
        """A node has joined the graph, with the values that it has saved."""

    def starting_backward(self, oldest: float) -> None:
        """A backward pass will visit nodes as far back as this reading of the clock."""

    def is_recording(self) -> bool:
        """Whether the work is being written down for a replay."""
        return False

    def accepts_state(self, born: float) -> bool:
        """Whether a replay may follow, though an owner so old makes state outside the trace."""
        return False

    def watch(self, owner: object, probe: Probe) -> None:
        """Allow a replay only while `probe` returns the very objects that it does now."""

    def expect_at_end(self, probe: Probe, reason: str) -> None:
        """Allow no replay, for this reason, unless the call ends with `probe` as it is now."""

    def around_replay(self, key: object, action: Callable[[], None], after: bool = False) -> None:
        """Run `action` on the host before each replay, or after it. Each key has one action."""
