"""What a function did besides launching kernels: what `mg.compile` needs to replay it safely."""

import itertools
import operator
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING

from minigrad.backend.devices import Device

if TYPE_CHECKING:
    from minigrad.autograd.branches import Branches
    from minigrad.autograd.variable import Storage

Probe = Callable[[], tuple[object, ...]]

clock = itertools.count()  # orders the births of storages, graph nodes and traces


class Attributes:
    """A method can read a Module's attributes unseen, so changing any of them ends all traces."""

    generation = object()


class Trace:
    """The Python state that one call relied on, and the host work that each replay must redo."""

    def __init__(self) -> None:
        self.began = next(clock)
        self.branches: Branches | None = None  # while a graph is being recorded
        self.devices: set[Device] = set()
        self.before_replay: dict[Hashable, Callable[[], None]] = {}
        self.after_replay: dict[Hashable, Callable[[], None]] = {}
        self.edited: set[Storage] = set()  # of those that are older than the call
        self.guards: dict[Hashable, Probe] = {}
        self._found: list[object] = []  # what the probes returned, end to end
        self._counts: list[int] = []
        self.watch(Attributes, lambda: (Attributes.generation,))

    def watch(self, key: Hashable, probe: Probe) -> None:
        """Remember what `probe` returns, unless the call has already read or set this state."""
        if key not in self.guards and key not in self.after_replay:
            self.guards[key], found = probe, probe()
            self._found += found
            self._counts.append(len(found))

    def holds(self) -> bool:
        """Whether every probe still returns the very objects that it did."""
        now = [probe() for probe in self.guards.values()]
        alike = all(map(operator.is_, itertools.chain.from_iterable(now), self._found))
        return alike and list(map(len, now)) == self._counts
