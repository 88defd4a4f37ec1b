"""A program: the steps that a tape comes to, and how they run on either device."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import Any, TypeAlias

from minigrad.autograd.primitives import kernels_for
from minigrad.autograd.storage import Storage
from minigrad.autograd.tree import flatten
from minigrad.autograd.variable import Variable, wrap
from minigrad.backend.devices import CPU, Array, address, as_device, namespace
from minigrad.backend.dtypes import uint8
from minigrad.backend.kernels import Buffer, Fusable, Kernel, Map, Number, View
from minigrad.backend.layouts import bytes_of, runs, view_of
from minigrad.backend.quiet import quietly
from minigrad.compiler.passes.grouping import Group, Step, group, reads_of, writes_of
from minigrad.compiler.passes.inlining import Inlining
from minigrad.compiler.tape import Call, Operation, Pause, Place, views_read

Memory: TypeAlias = dict[Buffer, Place]


def programs_of(
    operations: Sequence[Operation], outside: Collection[Buffer], results: Collection[Buffer]
) -> list[Program]:
    """One program, or with a Pause, one for what comes before it and one for the rest."""
    kept = {*outside, *results}
    on_gpu = any(x.on_gpu for x in kept)
    steps = group(Inlining(operations, kept, recomputes(on_gpu)), outside, kept)
    pause = next((n for n, step in enumerate(steps) if isinstance(step, Pause)), None)
    if pause is None:
        return [Program(steps, kept)]
    backward = Program(steps[pause + 1 :], kept)
    return [Program(steps[:pause], kept | backward.used), backward]


def recomputes(on_gpu: bool) -> bool:
    """A GPU has arithmetic to spare. NumPy would make a pass over memory for each step."""
    return on_gpu


class Program:
    """Every Buffer that is not `kept` is freed after the last step that uses it."""

    def __init__(self, steps: Sequence[Step], kept: Collection[Buffer]) -> None:
        self.steps = steps
        self.written = {x for step in steps for x in writes_of(step) - _unstored(step)}
        self.used = self.written.union(*map(reads_of, steps))
        self.on_gpu = any(x.on_gpu for x in self.used)
        self.kept = self.used.intersection(kept)
        last = {x: n for n, step in enumerate(steps) for x in reads_of(step) | writes_of(step)}
        self.freed: list[list[Buffer]] = [[] for _ in steps]
        for buffer in last.keys() - self.kept:
            self.freed[last[buffer]].append(buffer)

    def run(self, memory: Memory, numbers: Sequence[Any]) -> None:
        """`memory` has the places of the inputs, and gets those of the results."""
        for step, freed in zip(self.steps, self.freed, strict=True):
            quietly(self.run_step, step, memory, numbers)
            for buffer in freed:
                memory.pop(buffer, None)

    def run_step(self, step: Step, memory: Memory, numbers: Sequence[Any]) -> None:
        if isinstance(step, Call):
            _call(step, memory)
        elif isinstance(step, Group) and step in self.launches:
            launch = self.launches[step]
            places = {x: place_of(x, memory) for x in launch.buffers}
            launch.run({x: address(own) + start for x, (own, start) in places.items()}, numbers)
        elif isinstance(step, Group):
            _interpret(step.kernel, memory, numbers)

    @cached_property
    def launches(self) -> dict[Group, Any]:
        """The GPU's kernels, compiled side by side."""
        groups = [
            x for x in self.steps if isinstance(x, Group) and next(iter(x.stores)).buffer.on_gpu
        ]
        if not groups:
            return {}
        return dict(
            zip(groups, kernels_for(True).launches([x.kernel for x in groups]), strict=True)
        )

    @cached_property
    def peak_bytes(self) -> int:
        """The most memory that the Buffers which are not kept take at once."""
        alive, total, peak = set(self.kept), 0, 0
        for step, freed in zip(self.steps, self.freed, strict=True):
            new = writes_of(step) - _unstored(step) - alive
            alive |= new
            peak = max(peak, total := total + sum(x.size for x in new))
            total -= sum(x.size for x in freed if x in alive)
        return peak


def describe(steps: Sequence[Step]) -> list[str]:
    """A line for each kind of step, with its count."""
    kinds = Counter(_described(step) for step in steps)
    return [f"{count:8} x {kind}" for kind, count in sorted(kinds.items())]


def place_of(buffer: Buffer, memory: Memory) -> Place:
    """Memory is allocated when it is first needed."""
    if buffer not in memory:
        xp = namespace(as_device("cuda") if buffer.on_gpu else CPU)
        memory[buffer] = Place(xp.ndarray(buffer.size, uint8))
    return memory[buffer]


def array_of(x: View, memory: Memory) -> Array:
    own, start = place_of(x.buffer, memory)
    return view_of(own, start + x.offset, x.shape, x.strides, x.dtype)


def bytes_at(buffer: Buffer, place: Place) -> Array:
    return place.memory[place.start : place.start + buffer.size]


def variable_of(x: View, memory: Memory, storages: dict[Buffer, Storage]) -> Variable:
    """Variables in one Buffer share their Storage."""
    if x.buffer not in storages:
        storages[x.buffer] = Storage()
    return wrap(array_of(x, memory), storages[x.buffer])


def run_alone(op: Fusable, memory: Memory, numbers: Sequence[Any]) -> None:
    """One operation, exactly as eager code runs it."""
    inputs = [numbers[x.slot] if isinstance(x, Number) else array_of(x, memory) for x in op.inputs]
    kernels, output = kernels_for(op.output.buffer.on_gpu), array_of(op.output, memory)
    if isinstance(op, Map):
        kernels.compute(op.expression, inputs, [output])
    else:
        kernels.reduce(op.function, inputs[0], output, inputs[0].shape)


def _interpret(kernel: Kernel, memory: Memory, numbers: Sequence[Any]) -> None:
    """The CPU runs a kernel's operations one after another."""
    operations = operations_in(kernel)
    last = {x.buffer: op for op in operations for x in views_read(op) if x.buffer in kernel.inlined}
    for op in operations:
        run_alone(op, memory, numbers)
        for x in views_read(op):
            if last.get(x.buffer) is op:
                memory.pop(x.buffer, None)


def operations_in(kernel: Kernel) -> list[Fusable]:
    """The members, each after what is inlined into it."""
    found: dict[Fusable, None] = {}
    for op in kernel.members:
        _collect(op, kernel.inlined.get, found)
    return list(found)


def _collect(op: Fusable, maker_of: Callable[[Buffer], Map | None], found: dict[Any, None]) -> None:
    for x in views_read(op):
        if (maker := maker_of(x.buffer)) is not None and maker not in found:
            _collect(maker, maker_of, found)
    found[op] = None


def _call(call: Call, memory: Memory) -> None:
    values = (
        memory[x.buffer].memory if x.dtype is None else wrap(array_of(x, memory))
        for x in call.inputs
    )
    flatten(call.primitive.run(*call.arguments(values)), results := list[Any]())
    for place, view in call.results.items():
        if view.dtype is None:
            memory[view.buffer] = Place(results[place])
            continue
        array = results[place].raw_array
        if array.shape != view.shape:
            raise RuntimeError(
                f"{call.primitive.name} gave shape {array.shape}, and {view.shape} for the same "
                "shapes before. A replaceable formula's shapes must not depend on the values."
            )
        if array.strides != view.strides and runs(array.shape, array.strides) != runs(*view[2:4]):
            memory.pop(view.buffer, None)
            array_of(view, memory)[...] = array
        else:
            own = bytes_of(array)
            memory[view.buffer] = Place(own, address(array) - address(own) - view.offset)


def _unstored(step: Step) -> set[Buffer]:
    return step.kernel.unstored if isinstance(step, Group) else set()


def _described(step: Step) -> str:
    if isinstance(step, Call):
        return f"not fused, as it has a kernel of its own: {step.primitive.name}"
    assert isinstance(step, Group)
    names = [
        op.expression.name if isinstance(op, Map) else op.function
        for op in operations_in(step.kernel)
    ]
    if len(names) == 1:
        return f"not fused, as no neighbour shares its elements: {names[0]}"
    return f"fused: {' '.join(names)}"
