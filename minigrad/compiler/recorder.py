"""Run a call as eager code does, and write down what it reads and does."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from minigrad.autograd import threads
from minigrad.autograd.function import Context
from minigrad.autograd.modes import mode, using
from minigrad.autograd.primitives import Primitive, compute_now, reduce_now
from minigrad.autograd.storage import clock
from minigrad.autograd.trace import Probe, Trace
from minigrad.autograd.tree import variables_in
from minigrad.autograd.variable import Variable, wrap
from minigrad.backend.devices import Device, transfer
from minigrad.backend.kernels import Buffer, Number
from minigrad.backend.symbols import Expression
from minigrad.compiler.guards import purity
from minigrad.compiler.guards.reach import Reach
from minigrad.compiler.guards.snapshot import Snapshot
from minigrad.compiler.guards.watcher import Watcher
from minigrad.compiler.rematerialisation import Rematerialisation
from minigrad.compiler.tape import Tape, edited_by, views_read, written_by

unseen = using(trace=None, call_module=None, watched=False)


class _Tape(Tape):
    """Its numbers never change, so equal ones can be one, which lets repeated work be found."""

    def __init__(self) -> None:
        super().__init__()
        self._slots: dict[str, Number] = {}

    def number(self, value: Any) -> Number:
        return self._slots.get(repr(value)) or self._slots.setdefault(
            repr(value), super().number(value)
        )


class Recorder(Trace):
    """Once `reach` has an obstacle, nothing more is written down."""

    def __init__(self) -> None:
        self.began = next(clock)
        self.tape: Tape = _Tape()
        self.reach = Reach()
        self.grads_read: dict[Variable, Variable | None] = {}  # with what they were at the start
        self.grads_set: dict[Variable, None] = {}
        self.ran_backward = False
        self.before: dict[object, Callable[[], None]] = {}
        self.after: dict[object, Callable[[], None]] = {}
        self.interrupted: dict[int, tuple[Any, str]] = {}  # each Module that was running, and why
        self._modules: list[Any] = []
        self._saved = Rematerialisation(self.tape, unseen.call)
        threads.flush_when_joined(self)
        self._watcher = Watcher(self.reach)
        self._watched: set[object] = set()
        self._constants: set[Buffer] = set()  # They follow from Python's numbers alone.
        self._touched: set[Buffer] = set()
        self._expected: dict[str, Snapshot] = {}  # by the reason to give if one does not hold

    def run(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        recording = using(trace=self, call_module=self._call_module, compiling=True, watched=True)
        try:
            result = recording.call(self._watcher.call, function, *args, **kwargs)
        finally:
            self.flush()
        for reason, snapshot in self._expected.items():
            if not self.reach.obstacle and not snapshot.holds():
                self.reach.obstacle = reason
        return result

    def lines_watched(self) -> int:
        return len(self._watcher.done)

    def allocated(self, x: Variable) -> None:
        if self.is_recording():
            self.tape.allocated(x)

    def compute(self, expression: Expression, inputs: Sequence[Any], outputs: list[Any]) -> None:
        self._before_edit(outputs)
        self._attempt(compute_now, expression, inputs, outputs)
        # Whoever holds a raw array may change it unseen.
        exposed = any(x.raw_storage.exposed for x in inputs if isinstance(x, Variable))
        self._write(self.tape.add_maps, expression, inputs, outputs, is_repeatable=not exposed)

    def reduce(self, function: str, x: Variable, y: Variable) -> None:
        self._attempt(reduce_now, function, x, y)
        self._write(self.tape.add_reduce, function, x, y)

    def call(self, primitive: Primitive, args: tuple[Any, ...]) -> Any:
        # On the GPU, an error in the values is raised only when the host next reads something.
        if self._watcher.is_catching() and not any(x.is_cuda for x in variables_in(args)):
            self.interrupt("it would catch an operation's error")
        self._before_edit(edited_by(primitive, args))
        result = self._attempt(primitive.run, *args)
        in_this_mode = primitive._replace(run=partial(mode.as_it_is().call, primitive.run))
        self._write(self.tape.add_call, in_this_mode, args, result)
        return result

    def move(self, x: Variable, device: Device) -> Variable:
        if not self._is_constant(x):
            self.interrupt("values are copied between the CPU and the GPU")
        self.constant(y := wrap(transfer(x.raw_array, device)))
        return y

    def constant(self, x: Variable) -> None:
        if self.is_recording():
            values = x.raw_array.copy(order="K")
            primitive = Primitive("constant", lambda: wrap(values.copy(order="K")), ())
            self._write(self.tape.add_call, primitive, (), x)

    def read(self, x: Variable) -> None:
        if not self._is_constant(x):
            self.interrupt("the host reads a Variable's values")

    def flush(self) -> None:
        self._saved.restore_all()

    def interrupt(self, reason: str) -> None:
        self.flush()
        new = [x for x in self._modules if id(x) not in self.interrupted]
        if new or not self.reach.obstacle:
            frame: Any = inspect.currentframe()
            while frame.f_back and purity.is_core(frame.f_globals.get("__name__")):
                frame = frame.f_back
            reason = f"{reason} ({frame.f_code.co_filename}, line {frame.f_lineno})"
            self.reach.obstacle = self.reach.obstacle or reason
            self.interrupted |= {id(x): (x, reason) for x in new}

    def _call_module(self, module: Any, args: Any, kwargs: Any) -> Any:
        self._modules.append(module)
        try:
            return module.call_uncompiled(args, kwargs)
        finally:
            self._modules.pop()

    def reading_grad(self, x: Variable) -> None:
        if x.raw_storage.born < self.began and x not in self.grads_set:
            self.grads_read.setdefault(x, x.raw_grad)

    def setting_grad(self, x: Variable) -> None:
        if x.raw_storage.born < self.began:
            self.grads_set[x] = None

    def joined(self, node: Context) -> None:
        # A checkpoint lets go of all its values, and another thread's edits would go unseen.
        with self._saved.lock:
            if mode.replays and self.is_recording() and threads.is_alone():
                self._saved.lighten(node)

    def starting_backward(self, oldest: float) -> None:
        self.ran_backward = True
        if oldest < self.began:
            self.interrupt("its backward pass goes into a graph from before the call")

    def is_recording(self) -> bool:
        return not self.reach.obstacle

    def accepts_state(self, born: float) -> bool:
        if born > self.began:
            self.interrupt("it makes an optimizer")
        return self.is_recording()

    def watch(self, owner: object, probe: Probe) -> None:
        if (key := (id(owner), probe.__name__)) not in self._watched:
            self._watched.add(key)
            found = self.reach.snapshot.add_probe(probe)
            self.reach.add(*[x for x in found if isinstance(x, Variable)])

    def expect_at_end(self, probe: Probe, reason: str) -> None:
        self._expected.setdefault(reason, Snapshot()).add_probe(probe)

    def around_replay(self, key: object, action: Callable[[], None], after: bool = False) -> None:
        (self.after if after else self.before).setdefault(key, action)

    def _attempt(self, work: Callable[..., Any], *args: Any) -> Any:
        """An error tells the host something of the values, and the function may catch it.

        The work may load a library or compile a kernel, which is no part of the call.
        """
        try:
            return unseen.call(work, *args)
        except Exception as error:
            self.interrupt(f"an operation raises {type(error).__name__}")
            raise

    def _before_edit(self, variables: Iterable[Variable]) -> None:
        if self.reach.obstacle:
            self.flush()
        else:
            self._saved.before_edit(variables)

    def _is_constant(self, x: Variable) -> bool:
        made = self.tape.allocation(x)
        return made is not None and made.buffer in self._constants

    def _write(self, add: Callable[..., Any], *args: Any, is_repeatable: bool = True) -> None:
        if self.reach.obstacle:
            return
        first = len(self.tape.operations)
        add(*args)
        for op in self.tape.operations[first:]:
            written = written_by(op)
            new = [x for x in written if x not in self._touched and x not in self.tape.outside]
            self._saved.note(op, is_repeatable and bool(new))
            # A part of a Buffer that is not constant stays so when a constant is written beside it.
            if all(x.buffer in self._constants for x in views_read(op)):
                self._constants.update(new)
            else:
                self._constants.difference_update(written)
            self._touched.update(written)
