"""Replay a program on the GPU as one CUDA graph.

A graph works at fixed addresses. What it is given and what it returns lie in a Block, which is
lent out with the results and serves again once nobody holds them. All else is scratch, which the
graphs of one compiled function share.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from typing import Any
from weakref import WeakSet

from minigrad.autograd.primitives import kernels_for
from minigrad.backend.devices import address, assign
from minigrad.backend.dtypes import uint8
from minigrad.backend.kernels import Buffer, View
from minigrad.backend.layouts import extent, repeats
from minigrad.backend.symbols import conversion
from minigrad.compiler.passes.grouping import Step, reads_of, writes_of
from minigrad.compiler.passes.streams import Lane, lanes_for
from minigrad.compiler.program import Memory, Program, array_of, bytes_at
from minigrad.compiler.tape import Call, Place

BLOCKS = 8  # for each role: so many calls' results may be alive, before calls go without a graph
GRAPHS = 8  # for each program


class Workspace:
    """The GPU memory of one compiled function."""

    def __init__(self) -> None:
        self._scratch: Any = None
        self._scratch_bytes = 0
        self._blocks: dict[Any, list[Any]] = {}
        self.players: WeakSet[Player] = WeakSet()

    def scratch(self, size: int) -> Any:
        """A larger program starts a new pool, whose pieces are then large enough for all."""
        from minigrad.cuda.graph import Scratch

        if self._scratch is None or size > 1.05 * self._scratch_bytes:
            for player in self.players:
                player.graphs.clear()
            self._scratch = None  # first, so that both never exist at once
            self._scratch, self._scratch_bytes = Scratch(size), size
        return self._scratch

    def block(self, role: Any, size: int) -> Any:
        """A Block of at least this size that is not lent out, or None."""
        from minigrad.cuda.graph import Block

        blocks = self._blocks.setdefault(role, [])
        free = next((n for n, block in enumerate(blocks) if block.is_free()), len(blocks))
        if free == BLOCKS:
            return None
        if free == len(blocks) or blocks[free].capacity < size:
            del blocks[free : free + 1]  # first, so that both never exist at once
            blocks.insert(free, Block(size))
        blocks[free].wake(size)
        return blocks[free]

    def sleep(self) -> None:
        """Leave the memory that is not lent out to eager code, until a graph next needs it."""
        for memory in (self._scratch, *[x for blocks in self._blocks.values() for x in blocks]):
            if memory is not None:
                memory.sleep()


class Player:
    """Runs a program, as a graph where it can.

    `copied` lists the views of each input that is copied into the Block. The program's other
    inputs stay where they are, and it has a graph for each of the few places where they have been.
    """

    def __init__(
        self,
        program: Program,
        numbers: Sequence[Any],
        state: Memory,
        copied: Mapping[Buffer, Sequence[View]],
        results: Collection[Buffer],
        workspace: Workspace,
        role: Any,
    ) -> None:
        self.program, self._numbers, self._workspace, self._role = program, numbers, workspace, role
        self._state = {x: place for x, place in state.items() if x in program.used}
        self._copied = {
            x: views for x, views in copied.items() if x in program.used or x in results
        }
        self._results = [
            x for x in results if x in program.written and x not in state and x not in copied
        ]
        self._starts, self._size = _laid_out(self._copied, self._results)
        for buffer in self._copied.keys() - program.written:
            self._copied[buffer] = _joined(self._copied[buffer])
        self._elsewhere = list(program.kept - self._state.keys() - self._starts.keys())
        self.graphs: dict[Any, Any] = {}
        self._missed: deque[Any] = deque(maxlen=GRAPHS)
        workspace.players.add(self)

    def play(self, inputs: Memory) -> tuple[Memory, bool]:
        """The places of the inputs and results, and whether those lie in a Block."""
        block = self._workspace.block(self._role, self._size) if self.program.on_gpu else None
        if block is None or (graph := self._graph(block, inputs)) is None:
            memory = self._state | inputs
            self.program.run(memory, self._numbers)
            return memory, False
        lent = self._places(block.lend(self._size))
        for views in self._copied.values():
            _copy(views, inputs, lent)
        graph.launch()
        for buffer in self.program.written.intersection(self._copied):
            _copy(self._copied[buffer], lent, inputs)
        return inputs | lent, True

    def _graph(self, block: Any, inputs: Memory) -> Any:
        from minigrad.cuda.graph import Graph

        places = [inputs[x] for x in self._elsewhere if x in inputs]
        key = block.address, *[address(memory) + start for memory, start in places]
        if key not in self.graphs:
            if len(self.graphs) == GRAPHS:
                if key not in self._missed:
                    self._missed.append(key)
                    return None
                del self.graphs[next(iter(self.graphs))]
            scratch = self._workspace.scratch(self.program.peak_bytes)
            homes = self._places(block.memory)
            capture = _Capture(self.program, self._numbers, self._state, inputs | homes)
            self.program.launches  # noqa: B018  (compiles them before the capture)
            self.graphs[key] = Graph(capture.run, scratch)
        return self.graphs[key]

    def _places(self, memory: Any) -> Memory:
        return {x: Place(memory, start) for x, start in self._starts.items()}


def _laid_out(
    copied: Mapping[Buffer, Sequence[View]], results: Sequence[Buffer]
) -> tuple[dict[Buffer, int], int]:
    """Where each Buffer starts in a Block, and the Block's size. Of an input, only what is used."""
    spans = dict.fromkeys(copied, (0, 0)) | {x: (0, x.size) for x in results}
    for buffer, views in copied.items():
        low, high = _span(views)
        spans[buffer] = low // 256 * 256, high
    starts, size = {}, 0
    for buffer, (low, high) in spans.items():
        starts[buffer] = size - low
        size += -(-(high - low) // 256) * 256
    return starts, max(size, 256)


def _joined(views: Sequence[View]) -> Sequence[View]:
    """Views that nearly fill their span, as the parts of one upload do, are copied in one go."""
    low, high = _span(views)
    used = sum(math.prod(x.shape) * x.dtype.itemsize for x in views)
    if len(views) == 1 or high - low > 2 * used:
        return views
    return [View(views[0].buffer, low, (high - low,), (1,), uint8)]


def _span(views: Sequence[View]) -> tuple[int, int]:
    ends = [x.offset + end for x in views for end in extent(*x[2:4], x.dtype.itemsize)]
    return min(ends), max(ends)


def _copy(views: Sequence[View], source: Memory, target: Memory) -> None:
    for view in views:
        if repeats(view.shape, view.strides):
            sizes = zip(view.shape, view.strides, strict=True)
            view = view._replace(shape=tuple(n if step else 1 for n, step in sizes))
        x, y = array_of(view, source), array_of(view, target)
        if x.flags.c_contiguous:
            assign(y, x)
        else:
            kernels_for(True).compute(conversion(x.dtype, x.dtype), [x], [y])


class _Capture:
    """Gives a program's steps to the streams of a graph that is being recorded."""

    def __init__(
        self, program: Program, numbers: Sequence[Any], state: Memory, given: Memory
    ) -> None:
        self._program, self._numbers, self._state = program, numbers, state
        self._memory = state | given
        self._busy: deque[tuple[Any, Step, Memory]] = deque()

    def run(self, branches: Sequence[Any]) -> None:
        program, (early, *others), ahead = self._program, branches, []
        idle, lanes = deque(others), lanes_for(program.steps, self._state)
        for step, lane, freed in zip(program.steps, lanes, program.freed, strict=True):
            while self._must_wait(step) or (lane is Lane.ASIDE and not idle):
                idle.append(self._busy.popleft()[0])
                idle[-1].join()
            if lane is Lane.MAIN:
                self._step_in_turn(step, freed)
            elif lane is Lane.AHEAD:
                early.run(self._step, step)
                early.join()
                ahead.append(self._held(step))  # The branch is ahead of the readers of this memory.
            else:
                (branch := idle.popleft()).fork()
                branch.run(self._step, step)
                self._busy.append((branch, step, self._held(step)))
            for buffer in freed:
                self._memory.pop(buffer, None)

    def _step_in_turn(self, step: Step, freed: Collection[Buffer]) -> None:
        """A routine may write its result over an input that nothing else will read."""
        from minigrad.cuda.launching import spent

        inputs = [x.buffer for x in step.inputs] if isinstance(step, Call) else []
        busy = {x for _, _, held in self._busy for x in held}
        last = [x for x in freed if inputs.count(x) == 1 and x.size and x not in busy]
        addresses = {address(bytes_at(x, self._memory[x])) for x in last if x in self._memory}
        spent.update(addresses)
        try:
            self._step(step)
        finally:
            spent.difference_update(addresses)

    def _must_wait(self, step: Step) -> bool:
        reads, writes = reads_of(step), writes_of(step)
        return any(
            writes_of(other) & (reads | writes) or reads_of(other) & writes
            for _, other, _ in self._busy
        )

    def _held(self, step: Step) -> Memory:
        """The step's memory, which nothing else may be given while the step may be running."""
        used = reads_of(step) | writes_of(step)
        return {x: place for x in used if (place := self._memory.get(x))}

    def _step(self, step: Step) -> None:
        """A routine allocates its own results, so it is offered their places in the Block."""
        from minigrad.cuda.graph import offering

        results = list(step.results.values()) if isinstance(step, Call) else []
        arrays = [y.buffer for y in results if y.dtype is not None]
        homes = {x: self._memory[x] for x in arrays if x in self._memory}
        offered = [bytes_at(x, place) for x, place in homes.items()]
        with offering(offered if len(arrays) == len(results) else []):  # An object may hide memory.
            self._program.run_step(step, self._memory, self._numbers)
        owners = {address(bytes_at(x, place)): x for x, place in homes.items() if x.size}
        for buffer in arrays:  # One that took another's place moves out before that one moves in.
            values = bytes_at(buffer, self._memory[buffer])
            if owners.get(address(values), buffer) is not buffer:
                self._memory[buffer] = Place(values.copy())
        for buffer, place in homes.items():
            home, values = bytes_at(buffer, place), bytes_at(buffer, self._memory[buffer])
            if address(values) != address(home):
                assign(home, values)
        self._memory.update(homes)
