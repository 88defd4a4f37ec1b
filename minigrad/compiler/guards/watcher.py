"""Follow the lines that a call runs, as a debugger does, and watch what each is about to use."""

import gc
import inspect
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType, ModuleType
from typing import Any

from minigrad.autograd.modes import mode
from minigrad.compiler.guards import purity
from minigrad.compiler.guards.bytecode import Line, lines_of
from minigrad.compiler.guards.reach import Reach
from minigrad.compiler.guards.reflection import watch_reflection


class Watcher:
    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self.done: set[tuple[int, int | None]] = set()
        self._codes: dict[int, tuple[CodeType, dict[int | None, Line]]] = {}
        self._inner: set[CodeType] = set()  # of functions that the call may have made itself
        self._has_met_try = False

    def call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        outer, collecting = sys.gettrace(), gc.isenabled()
        try:
            gc.disable()  # The collector runs other people's finalizers and callbacks.
            sys.settrace(self._enter)
            return function(*args, **kwargs)
        finally:
            if sys.gettrace() != self._enter:
                self._reach.obstacle = "a debugger has taken over"
            else:
                sys.settrace(outer)
            self._reach.check_generators()
            if collecting:
                gc.enable()

    def is_catching(self) -> bool:
        """Whether the user's code would catch the error of an operation that runs now."""
        return self._has_met_try and any(
            line.catches and purity.is_foreign(frame.f_globals.get("__name__"))
            for frame, line in self._callers(inspect.currentframe())
        )

    def _callers(self, frame: FrameType | None) -> Iterator[tuple[FrameType, Line]]:
        """The followed frames that have led to this one, nearest first, each with its line."""
        while frame and (frame := frame.f_back) and frame.f_code is not Watcher.call.__code__:
            if known := self._codes.get(id(frame.f_code)):
                yield frame, known[1].get(frame.f_lineno) or Line()

    def _enter(self, frame: FrameType, event: str, argument: Any) -> Any:
        module = frame.f_globals.get("__name__")
        if purity.is_core(module) or not mode.watched or self._reach.obstacle:
            return None
        # The standard library is followed only where followed code calls it, and in the wrappers
        # that its decorators have put around the user's functions.
        code = frame.f_code
        asked = (frame.f_back and frame.f_back.f_trace) or self._reach.has_closure_with(code)
        if purity.is_array_library(module) or (not asked and purity.is_standard(module)):
            return None
        if id(code) not in self._codes:
            self._codes[id(code)] = code, lines_of(code, code.co_filename)
            self._inner.update(x for x in code.co_consts if isinstance(x, CodeType))
            known = self._reach.add_code(code) or code in self._inner
            if not known and set(code.co_freevars) - {"__class__"}:
                self._reach.obstacle = f"the closure of {code.co_qualname} is out of reach"
        return self._step

    def _step(self, frame: FrameType, event: str, argument: Any) -> Any:
        if not mode.watched or self._reach.obstacle:
            return self._step
        if event == "return" and not isinstance(argument, purity.INERT):
            self._watch_result(frame, argument)
        if event != "line":
            return self._step
        code, number = frame.f_code, frame.f_lineno
        if (line := self._codes[id(code)][1].get(number)) is not None:
            self._reach.place = f" ({code.co_filename}, line {number})"
            if (id(code), number) not in self.done:
                self.done.add((id(code), number))
                self._watch_line(frame, line)
            self._watch_identities(frame, line)
            if line.reflection:
                named = map(frame.f_globals.get, line.reflection.globals)
                watch_reflection(self._reach, line.reflection, [*frame.f_locals.values(), *named])
            if self._reach.obstacle:
                self._reach.obstacle += self._reach.place
        return self._step

    def _watch_identities(self, frame: FrameType, line: Line) -> None:
        """A function or a Module that the snapshot holds has the same `id` at every replay."""
        for name in line.identifies if purity.is_foreign(frame.f_globals.get("__name__")) else ():
            value = None if name is None or name in line.stores else frame.f_locals.get(name)
            if not callable(value) or id(value) not in self._reach.objects:
                self._reach.obstacle = "it calls id"

    def _watch_line(self, frame: FrameType, line: Line) -> None:
        reach = self._reach
        self._has_met_try |= line.catches
        for name, *attributes in line.globals:
            value = reach.entry(dict.get, frame.f_globals, name)
            if name not in frame.f_globals:
                value = frame.f_builtins.get(name)
            # A replay's arguments are other objects. Our own code and Python's use `id` only to
            # tell whether they have met an object before.
            if value is id and name != "id" and purity.is_foreign(frame.f_globals.get("__name__")):
                reach.obstacle = "it calls id"
            # Of a module, only the attribute that is named here counts.
            while isinstance(value, ModuleType) and attributes and attributes[0] in vars(value):
                value = reach.entry(dict.get, vars(value), attributes.pop(0))
            reach.add(value)
        for name in line.imports:
            parts = name.split(".")
            modules = [sys.modules.get(".".join(parts[: n + 1])) for n in range(len(parts))]
            if None in modules:
                reach.obstacle = f"it imports {name or 'a module'}"
            reach.add(*modules)
        reach.add_names(line.attributes)

    def _watch_result(self, frame: FrameType, result: Any) -> None:
        """What a function or a property returns may be the object of its caller's `getattr`."""
        _, line = next(self._callers(frame), (None, None))
        if line and line.reflection:
            watch_reflection(self._reach, line.reflection, [result])
