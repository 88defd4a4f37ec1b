"""Put each operation right after those that it depends on.

An optimizer that uses the `_foreach_` operations does one step for every parameter, and then the
next. In this order, all steps for one parameter are neighbours, and so can share a kernel.
"""

from collections import defaultdict
from collections.abc import Sequence

from minigrad.backend.kernels import Buffer
from minigrad.compiler.tape import Operation, views_read, written_by


def in_chains(operations: Sequence[Operation]) -> list[Operation]:
    """For a tape of fusable work alone, whose only effects are on Buffers."""
    needs = _dependencies(operations)
    needed = set[int]().union(*needs)
    stack = [n for n in reversed(range(len(operations))) if n not in needed]
    placed: dict[int, None] = {}
    while stack:
        if waiting := needs[stack[-1]].difference(placed):
            stack += sorted(waiting, reverse=True)
        else:
            placed[stack.pop()] = None
    return [operations[n] for n in placed]


def _dependencies(operations: Sequence[Operation]) -> list[set[int]]:
    """For each operation, the places of those that must come before it."""
    writer: dict[Buffer, int] = {}
    readers: dict[Buffer, set[int]] = defaultdict(set)
    needs = []
    for place, op in enumerate(operations):
        reads, writes = [x.buffer for x in views_read(op)], written_by(op)
        earlier = {writer[x] for x in reads + writes if x in writer}
        needs.append(earlier.union(*[readers.pop(x, ()) for x in writes]))
        writer.update(dict.fromkeys(writes, place))
        for x in reads:
            readers[x].add(place)
    return needs
