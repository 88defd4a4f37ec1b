"""What some places in Python's objects held, in a form that is quick to check."""

from collections.abc import Callable, Collection, Iterator
from itertools import chain, repeat
from operator import is_
from typing import Any

from minigrad.autograd.trace import Probe
from minigrad.autograd.variable import graph_state, keep_their_state

MISSING = object()
Getter = Callable[[Any, Any, Any], Any]  # (owner, key, default), as `getattr` and `dict.get`


class Snapshot:
    """The checks run as a few loops in C, whatever the number of places."""

    def __init__(self) -> None:
        self._entries: dict[Getter, tuple[list[Any], list[Any], list[Any]]] = {}
        self._variables: list[tuple[Any, ...]] = []
        self._collections: list[Collection[Any]] = []
        self._items: list[Any] = []  # those of all collections, end to end
        self._lengths: list[int] = []
        self._empty: list[Collection[Any]] = []  # These are many, and quicker to check apart.
        self._probes: list[tuple[Probe, tuple[object, ...]]] = []

    def add_entry(self, get: Getter, owner: Any, key: Any) -> Any:
        """Remember, and return, one attribute or one item of a namespace."""
        owners, keys, values = self._entries.setdefault(get, ([], [], []))
        owners.append(owner)
        keys.append(key)
        values.append(get(owner, key, MISSING))
        return values[-1]

    def add_variable(self, x: Any) -> None:
        """Remember its array, and its place in the graph."""
        self._variables.append((x, x.raw_array, *graph_state(x)))

    def add_collection(self, collection: Collection[Any]) -> None:
        if not len(collection):
            self._empty.append(collection)
            return
        self._collections.append(collection)
        self._items.extend(collection)
        self._lengths.append(len(collection))

    def add_probe(self, probe: Probe) -> tuple[object, ...]:
        self._probes.append((probe, found := probe()))
        return found

    def holds(self) -> bool:
        return next(self.changes(), None) is None

    def changes(self) -> Iterator[str]:
        """What is no longer as it was, in words."""
        for get, (owners, keys, values) in self._entries.items():
            if not all(map(is_, map(get, owners, keys, repeat(MISSING)), values)):
                for owner, key, value in zip(owners, keys, values, strict=True):
                    if not _same(get(owner, key, MISSING), value):
                        yield "a closure's variable" if key == "cell_contents" else f"`{key}`"
        if not keep_their_state(self._variables):
            yield "a Variable's array, graph or hooks"
        resized = any(map(len, self._empty)) or list(map(len, self._collections)) != self._lengths
        if resized or not _all_same(self._collections, self._items):
            yield "a list, a dict or an object's set of attributes"
        for probe, found in self._probes:
            if len(now := probe()) != len(found) or not (
                all(map(is_, now, found)) or _all_same([now], found)
            ):
                yield "an optimizer's state or a cache"


def _all_same(collections: list[Any], items: Collection[Any]) -> bool:
    return all(map(is_, chain.from_iterable(collections), items)) or all(
        map(_same, chain.from_iterable(collections), items)
    )


def _same(a: Any, b: Any) -> bool:
    """Equal numbers, text and tuples of those are the same, though they are other objects."""
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is tuple:
        return len(a) == len(b) and all(map(_same, a, b))
    return isinstance(a, int | float | str) and repr(a) == repr(b)
