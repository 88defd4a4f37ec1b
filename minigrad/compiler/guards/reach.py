"""Follow the names that a call uses through the objects that are older than the call.

The bytecode says that a line reads some `.weight`, but not whose. So each name counts for every
object that has been reached. That may watch too much, and never too little.
"""

import abc
import copyreg
import functools
import random
import threading
import typing
from collections import OrderedDict, defaultdict, deque, namedtuple
from contextlib import _GeneratorContextManager
from contextvars import ContextVar
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any
from weakref import ReferenceType

from minigrad.autograd.storage import clock
from minigrad.autograd.variable import Variable
from minigrad.compiler.guards import purity
from minigrad.compiler.guards.objects import CACHED, attribute, contents_of_cache, slots_of
from minigrad.compiler.guards.snapshot import MISSING, Getter, Snapshot

MOST_OBJECTS = 200_000  # To check more would take longer than the Python that a replay skips.

_ABC_REGISTRY = type(vars(abc.ABC)["_abc_impl"])
_FIELD = type(vars(namedtuple("Pair", "first"))["first"])
# Classes in C whose whole state is their items and their `__dict__`.
_TRANSPARENT = {
    *(object, tuple, list, set, frozenset, deque, dict, OrderedDict, defaultdict),
    *(SimpleNamespace, typing.Generic, MappingProxyType),
}
# The attributes that hold all the state of some other classes in C.
_PARTS: dict[type, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    slice: ("start", "stop", "step"),
    _FIELD: (),
}


class Reach:
    """`obstacle` says why the snapshot does not cover all that the call depends on, if so."""

    def __init__(self) -> None:
        self.snapshot = Snapshot()
        self.objects: dict[int, Any] = {}
        self.variables: list[Variable] = []
        self.obstacle = ""
        self.place = ""  # the line that is being followed
        self._generators: list[tuple[random.Random, Any, str]] = []
        self._names: set[str] = set()
        self._unread: dict[str, list[tuple[Getter, Any]]] = defaultdict(list)
        self._attributes: dict[int, list[tuple[Getter, Any, str]]] = {}
        self._watched: dict[tuple[int, str], Any] = {}
        self._running: set[CodeType] = set()
        self._functions: dict[CodeType, list[FunctionType]] = defaultdict(list)
        self._queue: deque[Any] = deque()

    def add(self, *values: Any) -> None:
        """Watch these objects, and all that the names so far lead to from them."""
        self._queue.extend(values)
        while self._queue and not self.obstacle:
            value = self._queue.popleft()
            if id(value) not in self.objects and not isinstance(value, purity.INERT):
                self.objects[id(value)] = value
                self._visit(value)
            if len(self.objects) + len(self._queue) > MOST_OBJECTS:
                self.obstacle = f"it may read more than {MOST_OBJECTS:,} Python objects"

    def add_names(self, names: set[str]) -> None:
        for name in names - self._names:
            self._names.add(name)
            self.add(*[self.entry(get, owner, name) for get, owner in self._unread.pop(name, ())])

    def add_all_attributes(self, value: Any) -> None:
        """Of a class, only its data counts here. A method is watched when its code runs."""
        unread = self._attributes.pop(id(value), [])
        if isinstance(value, type):
            unread = [x for x in unread if _is_data(x[2], vars(value).get(x[2]))]
        self.add(*[self.entry(*found) for found in unread])

    def add_code(self, code: CodeType) -> bool:
        """Watch the closures and defaults of this code's functions. Says whether any is known."""
        self.add_names({code.co_name})
        if code not in self._running:
            self._running.add(code)
            for function in self._functions[code]:
                self._visit_closure(function)
            self.add()
        return bool(self._functions[code])

    def has_closure_with(self, code: CodeType) -> bool:
        """Whether a closure that runs this code has been reached."""
        return bool(code.co_freevars and self._functions.get(code))

    def check_generators(self) -> None:
        """After the call: `p > 0 and random() < p` names Python's generator, but may not use it."""
        for generator, state, place in self._generators:
            if generator.getstate() != state or self._names & {"seed", "getstate", "setstate"}:
                self.obstacle = self.obstacle or f"it uses a Random, whose state is hidden{place}"

    def entry(self, get: Getter, owner: Any, key: str) -> Any:
        """Watch one attribute or global, and return the value that it had when first watched."""
        if (id(owner), key) not in self._watched:
            self._watched[id(owner), key] = self.snapshot.add_entry(get, owner, key)
        value = self._watched[id(owner), key]
        return None if value is MISSING else value

    def _visit(self, value: Any) -> None:
        kind = type(value)
        if value is clock:  # Its readings only put things in order.
            return
        if value is copyreg.dispatch_table:  # Every library enters its own classes here.
            return
        if kind in _PARTS:
            self._queue.extend(getattr(value, name) for name in _PARTS[kind])
        elif kind is FunctionType:
            self._visit_function(value)
        elif kind is BuiltinFunctionType:
            self._visit_builtin(value)
        elif kind is CACHED:
            self._visit_cache(value)
        elif kind is random.Random:
            self._generators.append((value, value.getstate(), self.place))
        elif kind is _ABC_REGISTRY:
            self.snapshot.add_probe(lambda: (abc.get_cache_token(),))
        elif isinstance(value, property):  # a subclass
            self._queue.extend([kind, *[getattr(value, name) for name in _PARTS[property]]])
            self._visit_namespace(value)
        elif kind is ContextVar:
            self._queue.append(self.entry(_current, value, "a context variable"))
        elif isinstance(value, threading.local):
            self._visit_namespace(value, self.entry(getattr, value, "__dict__"))
            self._queue.append(kind)
        elif isinstance(value, ReferenceType):
            self._queue.append(value())
        elif isinstance(value, ModuleType):
            names = [name for name in vars(value) if not name.startswith("__")]
            self.snapshot.add_collection(vars(value).keys())
            self._visit_attributes(value, dict.get, vars(value), names)
        elif isinstance(value, type):
            self._visit_class(value)
        else:
            self._visit_instance(value)

    def _visit_cache(self, function: Any) -> None:
        self.snapshot.add_probe(lambda: (function.cache_info().misses,))
        self._queue.append(function.__wrapped__)
        self._visit_namespace(function)
        if not purity.is_ours(function.__module__):  # What we cache never changes.
            table, results = contents_of_cache(function)
            self.snapshot.add_collection(table.values())
            self._queue.extend(results)

    def _visit_function(self, function: FunctionType) -> None:
        module = function.__globals__.get("__name__")
        self._visit_namespace(function)
        if purity.is_core(module):
            self._queue.append(getattr(function, "__wrapped__", None))
        elif purity.is_array_library(module):
            self.obstacle = f"it calls {module}.{function.__name__}"
        else:
            self._functions[function.__code__].append(function)
            if function.__code__ in self._running:
                self._visit_closure(function)

    def _visit_closure(self, function: FunctionType) -> None:
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            self._queue.append(self.entry(getattr, function, name))
        for cell in function.__closure__ or ():
            self._queue.append(self.entry(_contents, cell, "cell_contents"))

    def _visit_builtin(self, function: Any) -> None:
        if not isinstance(function.__self__, ModuleType | None):
            self._queue.append(function.__self__)
        elif not purity.is_pure(function):
            self.obstacle = f"it calls {function.__name__}"

    def _visit_class(self, kind: type) -> None:
        if purity.is_core(kind.__module__) or kind in purity.PURE_CLASSES:
            return
        if purity.is_written_in_c(kind):
            if not purity.is_pure(kind):
                self.obstacle = f"it uses {kind.__module__}.{kind.__name__}, whose state is hidden"
            return
        namespace = vars(kind)
        self.snapshot.add_collection(namespace.keys())
        self._visit_attributes(kind, MappingProxyType.get, namespace, list(namespace))
        # Python calls methods such as `__call__` with no name in the bytecode.
        special = [
            x for x in namespace if x.startswith("__") and type(namespace[x]) is FunctionType
        ]
        self._queue.extend(self.entry(MappingProxyType.get, namespace, name) for name in special)
        self._queue.extend((*kind.__bases__, type(kind)))

    def _visit_instance(self, value: Any) -> None:
        kind: type = type(value)
        if any(purity.is_written_in_c(x) and x not in _TRANSPARENT for x in kind.__mro__):
            self.obstacle = f"it uses a {kind.__name__}, whose state is hidden"
            return
        self._queue.append(kind)
        if isinstance(value, Variable):
            self._visit_variable(value)
            return
        if kind.__module__.startswith("minigrad.compiler."):  # a compiled Module's own state
            return
        self._visit_items(value)
        if not purity.is_written_in_c(kind) or kind is SimpleNamespace:
            self.entry(getattr, value, "__class__")
            self._visit_namespace(value)
            self._visit_attributes(value, attribute, value, slots_of(kind))
            self._queue.append(attribute(value, "_orig_mod", None))
        if purity.is_core(kind.__module__):  # Its methods are not followed, so they may read any.
            self._queue.extend(self.entry(*x) for x in self._attributes.pop(id(value), ()))

    def _visit_variable(self, x: Variable) -> None:
        self.variables.append(x)
        self.snapshot.add_variable(x)
        self._queue.append(x.raw_hooks)
        self._visit_namespace(x)

    def _visit_items(self, value: Any) -> None:
        if isinstance(value, tuple | frozenset):
            self._queue.extend(value)
            return
        parts: list[Any] = [value] if isinstance(value, list | set | deque) else []
        if isinstance(value, MappingProxyType | OrderedDict):
            parts = [value.keys(), value.values()]
        elif isinstance(value, dict):
            parts = [dict.keys(value), dict.values(value)]
        for part in parts:
            self.snapshot.add_collection(part)
            self._queue.extend(part)

    def _visit_namespace(self, value: Any, namespace: Any = None) -> None:
        if namespace is not None or (namespace := attribute(value, "__dict__", None)) is not None:
            if namespace or not isinstance(value, Variable | FunctionType):
                self.entry(getattr, value, "__dict__")
            self.snapshot.add_collection(namespace.keys())
            self._visit_attributes(value, dict.get, namespace, _names_in(value, namespace))

    def _visit_attributes(self, value: Any, get: Getter, owner: Any, names: list[str]) -> None:
        for name in names:
            if name in self._names:
                self._queue.append(self.entry(get, owner, name))
            else:
                self._unread[name].append((get, owner))
                self._attributes.setdefault(id(value), []).append((get, owner, name))


def _names_in(value: Any, namespace: Any) -> list[str]:
    """As a decorator, a `contextmanager` makes new generators and never starts its own.

    To start that one deletes `args`, which the snapshot sees.
    """
    unstarted = type(value) is _GeneratorContextManager and "args" in namespace
    return [name for name in namespace if not (unstarted and name == "gen")]


def _is_data(name: str, member: Any) -> bool:
    """Whether a member of a class is a value that its author put there."""
    is_method = isinstance(member, FunctionType | property | classmethod)
    return not (is_method or name.startswith(("__", "_abc_")))


def _current(variable: Any, name: str, default: Any) -> Any:
    return variable.get(default)


def _contents(cell: Any, name: str, default: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # the variable has no value yet
        return default
