"""One kind of call, recorded: when it may be replayed, and how."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from minigrad.autograd.engine import nodes_since
from minigrad.autograd.function import edge_of
from minigrad.autograd.storage import Storage, clock
from minigrad.autograd.variable import Variable, wrap
from minigrad.backend.devices import address
from minigrad.backend.kernels import Buffer, View
from minigrad.backend.layouts import allocation_of
from minigrad.compiler.arguments import Arguments
from minigrad.compiler.backward import Backward, spent
from minigrad.compiler.graphs import Player, Workspace
from minigrad.compiler.inputs import Inputs
from minigrad.compiler.nodes import attach_spent
from minigrad.compiler.passes.epilogues import with_epilogues
from minigrad.compiler.passes.signs import with_signs
from minigrad.compiler.passes.simplifying import simplify, without_dead
from minigrad.compiler.program import Memory, Program, array_of, bytes_at, programs_of, variable_of
from minigrad.compiler.recorder import Recorder
from minigrad.compiler.results import Result, Unrepeatable
from minigrad.compiler.tape import Place, views_read, written_by
from minigrad.functional.mirrors import Layout


class Recording:
    """Made from a call that has just run under a Recorder. Raises Unrepeatable if it is no use."""

    def __init__(
        self,
        function: Callable[..., Any],
        recorder: Recorder,
        arguments: Arguments,
        result: Any,
        workspace: Workspace,
    ) -> None:
        self.function, self.workspace, self.replays = function, workspace, 0
        tape, reach = recorder.tape, recorder.reach
        self.snapshot, self._before, self._after = reach.snapshot, recorder.before, recorder.after
        self._result = Result(result, reach.objects, arguments.containers)
        outputs, self._result.variables = self._result.variables, []
        self._reached, self._objects = set(reach.variables), reach.objects
        self._named_arguments = self._named(arguments)
        grads = self._note_grads(recorder, arguments)
        given = [*arguments.variables, *[x for x in grads.values() if x is not None]]
        owners = {id(allocation_of(x.raw_array)) for x in given}
        named = {
            tape.view(x).buffer for x in reach.variables if id(allocation_of(x.raw_array)) in owners
        }
        self._inputs, self._argument_count = Inputs(tape, given, named), len(arguments.variables)
        self._grads_read = {x: grad is not None for x, grad in grads.items()}
        self._grads_replaced = [x for x in self._new_grads if x not in grads]
        self._grads_left = {
            x: grad for x, grad in self._new_grads.items() if grad is not None or x in grads
        }
        self.state: Memory = {
            x: at for x, at in tape.outside.items() if x not in self._inputs.buffers
        }
        self._note_outputs(recorder, arguments, outputs)
        self._note_edits(recorder, given)
        self.results = [
            x.buffer for x in (*self._outputs, *self._new_grads.values()) if isinstance(x, View)
        ]
        self.operations, self.numbers = tape.operations, tape.numbers
        self.outside: set[Buffer] = set(tape.outside)
        self._leaves: list[int] = []
        self.backward = self._graph_behind(recorder, arguments, outputs)
        self._check_memory(tape.outside)
        # The Variables that this very call returns.
        self.first_result = result
        if self.backward:
            twins = [
                y if isinstance(x, int) else wrap(y.raw_array, y.raw_storage)
                for x, y in zip(self._outputs, outputs, strict=True)
            ]
            self.backward.attach_first(twins, arguments)
            for number in self._spent:
                attach_spent(twins[number])
            self._restore_views(twins)
            self.first_result = self._result.around(twins)

    def bind(self, arguments: Arguments) -> tuple[list[Variable], Memory] | None:
        """The inputs and their places, if a replay would do what the call would."""
        if self._named(arguments) != self._named_arguments:
            return None
        grads = [x.raw_grad for x in self._grads_read]
        if [grad is not None for grad in grads] != list(self._grads_read.values()):
            return None
        given = [*arguments.variables, *[grad for grad in grads if grad is not None]]
        memory = self._inputs.places(given)
        if memory is None or not self.snapshot.holds():
            return None
        return (given, memory) if not self.backward or self.backward.snapshot.holds() else None

    def replay(self, arguments: Arguments, given: list[Variable], inputs: Memory) -> Any:
        for action in self._before.values():
            action()
        for x in self._grads_replaced:
            x.raw_grad = None  # so that the last replay's memory is free again
        before = self.backward.state_before() if self.backward else None
        try:
            memory, lent = self.player.play(inputs)
        finally:
            now = next(clock)
            for storage in self.edited_state:
                storage.version = now
            for n in self._edited_inputs:
                given[n].raw_storage.version = now
        self.replays += 1
        storages: dict[Buffer, Storage] = {}
        for x, grad in self._grads_left.items():
            x.raw_grad = variable_of(grad, memory, storages) if isinstance(grad, View) else grad
        # A result may be kept for long, so it is copied out, and does not hold on to the Block.
        copied = {x.buffer for x in self._outputs if isinstance(x, View)} - storages.keys()
        own = memory | {
            x: Place(bytes_at(x, memory[x]).copy()) for x in copied if lent and x in memory
        }
        outputs = [
            given[x] if isinstance(x, int) else variable_of(x, own, storages) for x in self._outputs
        ]
        self._restore_links(outputs)
        if self.backward:
            self.backward.attach(self, outputs, arguments, memory, before)
        self._restore_views(outputs)
        for action in self._after.values():
            action()
        return self._result.around(outputs)

    def variables_of(self, result: Any, arguments: Arguments) -> list[Variable]:
        """Those in a plain call's result, in the order of this recording's outputs."""
        return Result(result, self._result.kept, arguments.containers).variables

    @cached_property
    def programs(self) -> list[Program]:
        results = [*self.results, *(self.backward.results if self.backward else ())]
        kept = {*self.outside, *results}
        operations = with_signs(with_epilogues(vars(self).pop("operations"), self.numbers, kept))
        return programs_of(simplify(operations, kept), self.outside, results)

    @cached_property
    def player(self) -> Player:
        program, copied = self.programs[0], self._inputs.views(self._argument_count)
        results = [
            x for x in dict.fromkeys([*self.results, *program.kept]) if x not in self.outside
        ]
        return Player(program, self.numbers, self.state, copied, results, self.workspace, self.role)

    @property
    def role(self) -> tuple[int, str]:
        """Recordings of one function share their Blocks."""
        return id(self.function), "forward"

    def _named(self, arguments: Arguments) -> dict[int, int]:
        """The arguments that the call can also reach by name, and so can tell from any other."""
        given = [*map(id, arguments.variables), *arguments.containers]
        return {n: x for n, x in enumerate(given) if x in self._objects}

    def _note_grads(self, recorder: Recorder, arguments: Arguments) -> dict[Variable, Any]:
        """Note the gradients that the call set, and return those that it found and read.

        A Variable that it cannot reach by name is taken for its own, as `x.detach()` is, if that
        lies in memory which is accounted for.
        """
        reached, tape = recorder.reach.objects, recorder.tape
        touched = recorder.grads_read.keys() | recorder.grads_set.keys()
        if any(x in touched and id(x) not in reached for x in arguments.variables):
            raise Unrepeatable("it uses the `grad` of an argument")
        known = {tape.view(x).buffer for x in arguments.variables}
        known |= {tape.view(x).buffer for x in self._reached if tape.has_met(x)}
        if any(
            not tape.allocation(x) and not (tape.has_met(x) and tape.view(x).buffer in known)
            for x in touched - self._reached
        ):
            raise Unrepeatable("it uses the `grad` of a Variable that it does not reach by name")
        found = {x: grad for x, grad in recorder.grads_read.items() if id(x) in reached}
        self._new_grads: dict[Variable, View | Variable | None] = {}
        for x in recorder.grads_set:
            grad = x.raw_grad
            if id(x) not in reached or (grad is not None and grad is found.get(x)):
                continue
            if grad is not None and (
                grad.requires_grad or not (tape.allocation(grad) or id(grad) in reached)
            ):
                raise Unrepeatable("it sets a `grad` that has a graph, or that it did not compute")
            self._new_grads[x] = (
                tape.view(grad) if grad is not None and tape.allocation(grad) else grad
            )
        return found

    def _note_outputs(
        self, recorder: Recorder, arguments: Arguments, outputs: list[Variable]
    ) -> None:
        """An output is a View of new memory, or an argument by its number."""
        numbers = {x: n for n, x in enumerate(arguments.variables)}
        if any(y not in numbers and not recorder.tape.allocation(y) for y in outputs):
            raise Unrepeatable("it returns a view of an argument or of its state")
        for y in outputs:
            if y not in numbers:
                _check_is_bare(y)
        self._outputs = [numbers[y] if y in numbers else recorder.tape.view(y) for y in outputs]
        storages = {y.raw_storage for y in outputs}
        if len({*map(_original, storages)}) < len(storages):
            raise Unrepeatable("it returns an image, and also a reshaped view of it")
        places = {y: n for n, y in enumerate(outputs)}
        self._bases = {
            n: places[y.view_of[0]]
            for y, n in places.items()
            if y.view_of and y.view_of[0] in places and y not in numbers
        }
        self._layouts = {
            n: y.raw_storage.layout.axes
            for y, n in places.items()
            if y.raw_storage.layout and y not in numbers
        }
        self._spent = [n for y, n in places.items() if y.requires_grad and y not in numbers]

    def _note_edits(self, recorder: Recorder, given: list[Variable]) -> None:
        def was_edited(x: Variable) -> bool:
            return x.raw_storage.version > recorder.began

        edited = [x.raw_storage for x in recorder.reach.variables if was_edited(x)]
        self.edited_state = dict.fromkeys(edited)
        self._edited_inputs = [n for n, x in enumerate(given) if was_edited(x)]
        if any(given[n].raw_storage.layout or given[n].requires_grad for n in self._edited_inputs):
            raise Unrepeatable("it edits an argument that is in a graph, or is an image's view")
        self.edited = {x for op in recorder.tape.operations for x in written_by(op)}
        self.edited &= recorder.tape.outside.keys()
        self._inputs.set_against(self.state, self.edited)

    def _graph_behind(
        self, recorder: Recorder, arguments: Arguments, outputs: list[Variable]
    ) -> Backward | None:
        """What a later backward pass needs, unless the call's own has used the graph up."""
        live = [n for n in self._spent if not spent(nodes_since(recorder.began, [outputs[n]]))]
        self._spent = [n for n in self._spent if n not in live]
        if all(outputs[n].is_leaf for n in live):
            self._leaves = live
            return None
        if self._new_grads or self._edited_inputs or any(outputs[n].is_leaf for n in live):
            raise Unrepeatable("it returns a graph, and also sets gradients or edits an argument")
        views = [recorder.tape.view(outputs[n]) for n in live if n not in self._bases]
        if any(_overlap(a, b) for a, b in combinations(views, 2) if a.buffer is b.buffer):
            raise Unrepeatable("it returns views that overlap, and have a graph")
        return Backward(self, recorder, arguments, outputs, live)

    def _restore_links(self, outputs: list[Variable]) -> None:
        for number, axes in self._layouts.items():
            outputs[number].raw_storage.layout = layout = Layout()
            layout.axes = axes
        for number in self._leaves:
            outputs[number].requires_grad_()
        for number in self._spent:
            attach_spent(outputs[number])

    def _restore_views(self, outputs: list[Variable]) -> None:
        for view, base in self._bases.items():
            outputs[view].view_of = outputs[base], outputs[base].grad_fn

    def _check_memory(self, outside: Memory) -> None:
        operations = without_dead(self.operations, {*outside, *self.results})
        self.size = len(operations)
        if len({x.on_gpu for op in operations for x in _buffers(op)}) > 1:
            raise Unrepeatable("it works on both the CPU and the GPU")
        spans = sorted(
            ((x.on_gpu, address(at.memory), x) for x, at in outside.items()),
            key=lambda span: span[:2],
        )
        for (_, start, a), (_, following, b) in pairwise(spans):
            if start + a.size > following and a.on_gpu == b.on_gpu and {a, b} & self.edited:
                raise Unrepeatable("it edits memory that two libraries' arrays share")


def _check_is_bare(y: Variable) -> None:
    """A replay gives a result its values and its place in the graph, and nothing else."""
    if type(y) is not Variable or vars(y):
        raise Unrepeatable("it returns a new Variable that has a subclass, or attributes")
    if y.view_of and y.view_of[0].grad_fn is not y.view_of[1]:  # Its next use gives it its node.
        raise Unrepeatable("it returns a view whose base has been edited since, in the graph")
    edge = edge_of(y)
    hooks = edge and (edge.target.raw_hooks or {}).get(edge.output)
    if hooks or y.raw_grad is not None:
        raise Unrepeatable("it returns a new Variable that has a `grad` or a hook")


def _original(storage: Storage) -> Storage:
    """The Storage that this one is a mirror of, or else itself."""
    while storage.layout and storage.layout.mirror:
        storage = storage.layout.mirror.source.raw_storage
    return storage


def _overlap(a: View, b: View) -> bool:
    memory = {a.buffer: Place(np.empty(a.buffer.size, np.uint8))}  # which is never touched
    return np.may_share_memory(array_of(a, memory), array_of(b, memory), max_work=10_000)  # type: ignore[arg-type]


def _buffers(op: Any) -> list[Buffer]:
    return [x for x in (*[x.buffer for x in views_read(op)], *written_by(op)) if x.size]
