"""Put operations whose results are stored into one kernel, where they share their elements.

An operation moves back to an earlier kernel. Its threads then read what they have just computed
themselves, or what they have loaded already, and never what another thread writes.
"""

import math
from collections import defaultdict
from collections.abc import Collection
from typing import TypeAlias

from minigrad.backend.kernels import Access, Buffer, Fusable, Kernel, Map, Reduce, is_by_rows
from minigrad.compiler.passes.inlining import Inlining, Load
from minigrad.compiler.tape import Call, Pause, fills, views_read, written_by

REACH = 16  # steps. To move further back would keep the result alive for too long.
MOST_ARRAYS, MOST_STEPS = 24, 256  # so that a kernel fits its arguments and its registers


class Group:
    """A kernel that is being put together."""

    def __init__(self, op: Fusable, inlining: Inlining) -> None:
        self.kernel, self._costs = Kernel.of(op), inlining.costs
        self.kernel.inlined, self.kernel.members = inlining.inlined, []
        self.loads: set[Load] = set()
        self.stores: set[Load] = set()
        self._steps = 0
        self._unfinished: set[Buffer] = set()  # Sums of columns are complete only after the kernel.
        self.add(op)

    def add(self, op: Fusable) -> None:
        if isinstance(op, Reduce):
            self.kernel.reduction = op.inputs[0].shape
            if not is_by_rows(self.kernel.reduction):
                self._unfinished.add(op.output.buffer)
        loads, store = self._traffic(op)
        self.loads |= loads - self.stores
        self.stores.add(store)
        self.kernel.members.append(op)
        self._steps += self._costs[op].steps

    def takes(self, op: Fusable, is_new: bool) -> bool:
        """`is_new` says that no other operation has written the Buffer of this one's result."""
        if not self._fits(op, is_new) or self._steps + self._costs[op].steps > MOST_STEPS:
            return False
        loads, store = self._traffic(op)
        if len(self.loads | self.stores | loads) >= MOST_ARRAYS:
            return False
        if self._unfinished & {x.buffer for x in (*loads, store)}:
            return False
        pairs = [(a, b) for a in self.stores for b in (*loads, store)]
        pairs += [(a, store) for a in self.loads]
        return all(
            a == b or _apart(a, b, self.kernel.count) for a, b in pairs if a.buffer is b.buffer
        )

    def _fits(self, op: Fusable, is_new: bool) -> bool:
        count, reduction = self.kernel.count, self.kernel.reduction
        if isinstance(op, Reduce):
            return op.count == count and reduction in (None, op.inputs[0].shape)
        by_row = reduction is not None and is_by_rows(reduction) and op.count == reduction[0]
        return op.count == count or (by_row and is_new and fills(op.output))

    def _traffic(self, op: Fusable) -> tuple[set[Load], Load]:
        path, y = self.kernel.path_to(op), op.output
        loads = {x._replace(path=path + x.path) for x in self._costs[op].loads}
        return loads, Load(y.buffer, y.dtype, path + op.path_to(y))


def _apart(a: Load, b: Load, count: int) -> bool:
    """Whether two slices of one shape surely share no element, as the halves of a `cat` do."""
    if a.dtype != b.dtype or max(len(a.path), len(b.path)) > 1:
        return False
    (first,), (second,) = (x.path or (Access(0, ((count, 1),)),) for x in (a, b))
    if first.runs != second.runs or not first.runs or any(step <= 0 for _, step in first.runs):
        return False
    distance = abs(first.offset - second.offset)
    *outer, (size, step) = first.runs
    if distance > sum((n - 1) * stride for n, stride in first.runs):
        return True
    pitch = math.gcd(*[stride for _, stride in outer])  # Each row of either begins at a multiple.
    return bool(outer) and step == 1 and size <= distance % pitch <= pitch - size


Step: TypeAlias = Group | Call | Pause


def group(inlining: Inlining, outside: Collection[Buffer], kept: Collection[Buffer]) -> list[Step]:
    steps: list[Step] = []
    last_write: dict[Buffer, int] = {}
    last_read: dict[Buffer, int] = {}
    paused = called = 0
    for op in inlining.remaining:
        fusable, writes = isinstance(op, Map | Reduce), written_by(op)
        reads = [x.buffer for x in (inlining.costs[op].loads if fusable else views_read(op))]
        earliest = max(
            [paused, len(steps) - REACH]
            + [last_write.get(buffer, 0) for buffer in reads + writes]
            + [last_read.get(buffer, 0) for buffer in writes]
        )
        place = len(steps)
        if isinstance(op, Fusable):
            if writes[0] in outside and not writes[0].on_gpu:
                earliest = max(earliest, called)  # An error there must prevent this edit.
            is_new = writes[0] not in last_write and writes[0] not in outside
            sharing = {used.get(x, -1) for x in reads + writes for used in (last_write, last_read)}
            for candidate in sorted(n for n in sharing if n >= earliest):
                if isinstance(found := steps[candidate], Group) and found.takes(op, is_new):
                    found.add(op)
                    place = candidate
                    break
            else:
                steps.append(Group(op, inlining))
        else:
            steps.append(op)
            paused = place if isinstance(op, Pause) else paused
            called = place
        last_write.update(dict.fromkeys(writes, place))
        last_read.update({buffer: max(place, last_read.get(buffer, 0)) for buffer in reads})
    _drop_stores(steps, kept)
    return steps


def reads_of(step: Step) -> set[Buffer]:
    return {x.buffer for x in (step.loads if isinstance(step, Group) else step.inputs)}


def writes_of(step: Step) -> set[Buffer]:
    return {x.buffer for x in step.stores} if isinstance(step, Group) else set(written_by(step))


def _drop_stores(steps: list[Step], kept: Collection[Buffer]) -> None:
    """A result that is read only within its own kernel stays in registers."""
    last_read = defaultdict(int, {x: n for n, step in enumerate(steps) for x in reads_of(step)})
    for place, step in enumerate(steps):
        if isinstance(step, Group):
            unread = {x for x in writes_of(step) if x not in kept and last_read[x] <= place}
            step.kernel.unstored = unread - reads_of(step)
