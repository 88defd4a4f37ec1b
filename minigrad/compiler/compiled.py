"""Choose how each call of a compiled function runs: replayed, recorded, or with its Python."""

from __future__ import annotations

import gc
import threading
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import ref

from minigrad.autograd.engine import listeners
from minigrad.autograd.modes import mode, on_host, using
from minigrad.autograd.variable import graph_state
from minigrad.compiler.arguments import Arguments
from minigrad.compiler.deferral import CREDIT, Deferral, Programs
from minigrad.compiler.graphs import Workspace
from minigrad.compiler.program import describe
from minigrad.compiler.recorder import Recorder, unseen
from minigrad.compiler.recording import Recording
from minigrad.compiler.results import Unrepeatable

MOST_KEYS = 256  # kinds of arguments with recordings. They share their memory on the GPU.
MOST_VARIANTS = 4  # for each of those, such as one for training and one for evaluation
FEWEST_OPERATIONS = 12  # for a Module inside a compiled call to be worth its own replay
PATIENCE = 4  # calls that wait for the recorded one's backward pass, before another is recorded
IDLE_CALLS = 32  # A Module inside that is not used for so many calls is let go.
MOST_SHAPES = 11  # in the last 16 calls of a Module inside. With more, it is left to run plainly.
SMALL, MOST_SHAPES_IF_SMALL = 48, 3  # With fewer operations, a replay wins back very little.
YOUNG_OBJECTS = 20_000  # before the garbage collector looks at them, while a call's Python runs


class Budget:
    """Allows a few tries at once, and then one now and again, unless they turn out to pay."""

    def __init__(self, tries: int) -> None:
        self._most, self._left = tries, float(tries)

    def allows(self) -> bool:
        self.earn(1 / 256)
        return self._left >= 1

    def spend(self) -> None:
        self._left -= 1

    def use_up(self) -> None:
        self._left = 0

    def earn(self, amount: float = 1 / 8) -> None:
        self._left = min(self._left + amount, self._most)


class Shapes:
    """Says when arguments of some shapes have come often enough to be worth a recording.

    The first few are recorded at once. Later ones may follow the data, and never return.
    """

    def __init__(self, at_once: int, returns: int, memory: int) -> None:
        self._at_once, self._returns, self._first = at_once, returns, set[int]()
        self._lately: deque[int] = deque(maxlen=memory)

    def are_due(self, arguments: Arguments) -> bool:
        key = hash(arguments.layouts)
        if len(self._first) < self._at_once:
            self._first.add(key)
        self._lately.append(key)
        # On the CPU, it takes about ten replays to win back the time of a recording.
        returns = self._returns if arguments.on_gpu else 9
        return key in self._first or self._lately.count(key) > returns

    def count(self) -> int:
        """How many different ones have come lately."""
        return len(set(self._lately))


@dataclass
class Part:
    """A Module inside a compiled function. Once it is compiled, this keeps it alive."""

    module: ref[Any]
    last_call: int  # the number of the function's last call that used it
    compiled: Compiled | None = None


class Compiled:
    """`parent` is the compiled function inside which this one is a Module, if any."""

    def __init__(
        self, function: Callable[..., Any], name: str, parent: Compiled | None = None
    ) -> None:
        self.function, self.name, self.obstacle = function, name, ""
        self._is_part = parent is not None
        self.workspace: Workspace = parent.workspace if parent else Workspace()
        self._recordings: OrderedDict[Hashable, list[Recording]] = OrderedDict()
        # The shapes that a part is given may follow the data, as an expert's do, and never return.
        self._failures, self._total = Budget(3), Budget(4 if parent else 2 * MOST_KEYS)
        self._by_layout: dict[Hashable, Budget] = {}
        self._shapes = Shapes(1, 3, 16) if parent else Shapes(8, 1, 8 * MOST_KEYS)
        self.deferred = Programs()
        self.parts: dict[int, Part] = {}
        self._calls, self._waits, self._patience = 0, 0, PATIENCE
        self._is_small = False
        self._running = threading.Lock()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if mode.monitor:  # It must see every operation.
            mode.monitor.compiled(self.report)
        plain = mode.monitor or not mode.replays or isinstance(mode.trace, Recorder)
        if plain or not self._running.acquire(blocking=False):  # recursion, or a second thread
            return self.function(*args, **kwargs)
        try:
            return self._call(args, kwargs)
        finally:
            self._running.release()

    def recordings(self) -> Iterator[Recording]:
        return (recording for variants in self._recordings.values() for recording in variants)

    def report(self) -> str:
        """How the calls have run, the kernels, and what was not fused and why."""
        lines = self.described(f"mg.compile of {self.name}")
        parts = [x.compiled for x in list(self.parts.values())]
        alike = Counter(tuple(x.described(x.name)) for x in parts if x and x.is_of_note())
        for (title, *rest), count in alike.items():
            lines += [f"{title}, for each of {count} such Modules" if count > 1 else title, *rest]
        return "\n".join(lines)

    def give_up(self, reason: str) -> None:
        """Record no call for a long while."""
        self.obstacle = reason
        self._failures.use_up()

    def is_resting(self) -> bool:
        """Whether a call can be neither replayed nor recorded. Each question shortens the rest."""
        return not self._recordings and not self._failures.allows()

    def is_of_note(self) -> bool:
        return bool(self.obstacle or self._recordings)

    def described(self, title: str) -> list[str]:
        recordings = list(self.recordings())
        replays = sum(x.replays for x in recordings)
        lines = [f"{title}: {replays} replay(s) of {len(recordings)} recording(s)"]
        if self.obstacle:
            lines.append(f"  Its Python runs, because {self.obstacle}.")
        elif self._waits and any(x.backward and x.backward.is_awaited() for x in recordings):
            lines.append("  Its Python runs, because it waits for its first backward pass.")
        used = max(recordings, key=lambda x: x.replays, default=None)
        programs = used.programs if used and used.replays else []
        for name, program in zip(("call", "backward pass"), programs, strict=False):
            lines += [f"  The {name} has {len(program.steps)} steps:", *describe(program.steps)]
        if steps := [x for found in self.deferred.known.values() if found for x in found[0].steps]:
            lines += [
                f"  Deferred work was replayed {self.deferred.replays} time(s):",
                *describe(steps),
            ]
        return lines

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self.is_resting():
            return self._defer(args, kwargs)
        arguments, stale = Arguments(args, kwargs), None
        for recording in list(self._recordings.get(arguments.key, ())):
            backward = recording.backward
            if backward and backward.obstacle:
                self._recordings[arguments.key].remove(recording)
                self._fail(backward.obstacle)
            elif bound := recording.bind(arguments):
                if backward and backward.is_awaited():
                    self._waits += 1
                    if self._waits <= self._patience:
                        return self._defer(args, kwargs)
                    # That pass may never come. Or it follows a long loop, so wait longer next time.
                    self._recordings[arguments.key].remove(recording)
                    self._patience *= 8
                    break
                self._recordings.move_to_end(arguments.key)
                self._failures.earn()
                self._budget(arguments).earn()
                self._total.earn(1 / 16 if self._is_part else 1 / 8)
                on_host("a compiled call is replayed")
                try:
                    return unseen.call(recording.replay, arguments, *bound)
                except BaseException:
                    if not recording.replays:  # Its program may be half built.
                        self._recordings[arguments.key].remove(recording)
                    raise
            else:
                stale = recording
        if stale:
            self.obstacle = f"{next(stale.snapshot.changes(), 'an input')} has changed"
        if not self._shapes.are_due(arguments):
            return self._wait_for_shapes(arguments)
        if self._failures.allows() & self._total.allows() & self._budget(arguments).allows():
            return self._record(arguments)
        return self._defer(args, kwargs)

    def _wait_for_shapes(self, arguments: Arguments) -> Any:
        if not self._is_part:
            self.workspace.sleep(arguments.size_on_gpu)
        elif self._has_too_many_shapes():
            self._recordings.clear()
            self._shapes = Shapes(0, 3, 16)
            self.give_up("the shapes of its arguments keep changing")
        return using(compiling=True).call(self._run_function, arguments)

    def _has_too_many_shapes(self) -> bool:
        if self._is_small:
            return self._shapes.count() > MOST_SHAPES_IF_SMALL
        has_paid = any(x.replays > 8 for x in self.recordings())
        return self._shapes.count() > MOST_SHAPES and not has_paid

    def _record(self, arguments: Arguments) -> Any:
        on_host("a compiled call is recorded")
        self.workspace.sleep(0 if self._is_part else arguments.size_on_gpu)
        self._total.spend()
        self._budget(arguments).spend()
        recorder, modes = Recorder(), mode.key()
        recorder.reach.add(self.function, *arguments.objects)
        recorder.reach.snapshot.add_probe(lambda: tuple(map(id, listeners)))
        flags = list(map(graph_state, arguments.variables))
        result = recorder.run(self._run_function, arguments)
        try:
            if recorder.reach.obstacle:
                raise Unrepeatable(recorder.reach.obstacle)
            for change in recorder.reach.snapshot.changes():
                raise Unrepeatable(f"it changes {change}")
            after = Arguments(arguments.args, arguments.kwargs)
            same = list(map(id, after.variables)) == list(map(id, arguments.variables))
            if (
                not same
                or after.key != arguments.key
                or mode.key() != modes
                or flags != list(map(graph_state, after.variables))
            ):
                raise Unrepeatable("it changes its arguments, or the mode")
            recording = unseen.call(
                Recording, self.function, recorder, arguments, result, self.workspace
            )
        except Unrepeatable as reason:
            self._fail(str(reason))
            if not self._is_part and not self._failures.allows():
                self._spare_tries(recorder)
            return result
        if self._is_part and recording.size * (2 if recording.backward else 1) < FEWEST_OPERATIONS:
            self._failures = Budget(0)
            return result
        self._is_small = recording.size < SMALL
        variants = self._recordings.setdefault(arguments.key, [])
        variants[:] = [recording, *variants][:MOST_VARIANTS]
        if len(self._recordings) > MOST_KEYS:
            self._recordings.popitem(last=False)
        self.obstacle, self._waits = "", 0
        return vars(recording).pop("first_result")

    def _run_function(self, arguments: Arguments) -> Any:
        return self.function(*arguments.args, **arguments.kwargs)

    def _fail(self, reason: str) -> None:
        self.obstacle = reason
        self._failures.spend()

    def _spare_tries(self, recorder: Recorder) -> None:
        """The Modules in which this call was interrupted need not each find that out again."""
        for module, reason in recorder.interrupted.values():
            if module is not self.function:
                self._compiled_part(module).give_up(reason)

    def _budget(self, arguments: Arguments) -> Budget:
        if arguments.layouts not in self._by_layout:
            if len(self._by_layout) == 4 * MOST_KEYS:
                self._by_layout.clear()
            self._by_layout[arguments.layouts] = Budget(8)
        return self._by_layout[arguments.layouts]

    def _defer(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if mode.trace is not None or self._is_part:
            return self.function(*args, **kwargs)
        self._calls += 1
        if self._calls % IDLE_CALLS == 0:
            self._drop_idle_parts()
        self.deferred.credit += 1 / 8  # so that it is tried again now and then
        # Where little fuses or shapes seldom repeat, to put work off only costs time.
        deferral = Deferral(self.deferred) if self.deferred.credit > -CREDIT else None
        inside = using(trace=deferral, call_module=self._call_module, compiling=True)
        try:
            with _seldom_collecting():
                return inside.call(self.function, *args, **kwargs)
        finally:
            if deferral:
                deferral.flush()

    def _call_module(self, module: Any, args: Any, kwargs: Any) -> Any:
        """A Module is compiled once it has outlasted a call, so a passing one costs nothing."""
        if module is not self.function:
            part = self._part(module)
            if part.compiled or part.last_call != self._calls:
                part.last_call = self._calls
                if not (compiled := part.compiled or self._compiled_part(module)).is_resting():
                    return compiled(*args, **kwargs)
        return module.call_uncompiled(args, kwargs)

    def _part(self, module: Any) -> Part:
        part = self.parts.get(id(module))
        if part is None or part.module() is not module:
            known = ref(module, partial(_forget, ref(self), id(module)))
            part = self.parts[id(module)] = Part(known, self._calls)
        return part

    def _compiled_part(self, module: Any) -> Compiled:
        part = self._part(module)
        part.compiled = part.compiled or Compiled(
            partial(_run, module), type(module).__name__, self
        )
        return part.compiled

    def _drop_idle_parts(self) -> None:
        """Those that are still in use elsewhere are compiled again at their next call."""
        for part in list(self.parts.values()):
            if part.last_call < self._calls - IDLE_CALLS:
                part.compiled = None


@contextmanager
def _seldom_collecting() -> Iterator[None]:
    """A step's graph is many objects and no garbage, which Python would search again and again."""
    usual = gc.get_threshold()[0]
    try:
        if 0 < usual < YOUNG_OBJECTS:
            gc.set_threshold(YOUNG_OBJECTS)
        yield
    finally:
        if usual < gc.get_threshold()[0] == YOUNG_OBJECTS:
            gc.set_threshold(usual)


def _run(module: Any, /, *args: Any, **kwargs: Any) -> Any:
    return module.call_uncompiled(args, kwargs)


def _forget(owner: ref[Compiled], key: int, dead: object) -> None:
    if (compiled := owner()) is not None:
        compiled.parts.pop(key, None)
