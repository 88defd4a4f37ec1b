"""Lay a graph's inputs and results out in its Block."""

from collections.abc import Collection, Mapping, Sequence

from minigrad.backend.kernels import Buffer, View
from minigrad.backend.layouts import extent
from minigrad.compiler.passes.grouping import Group, Step, reads_of, writes_of
from minigrad.compiler.passes.streams import Lane

ALIGNMENT = 256


class Placing:
    """`starts` says where each Buffer is. Of an input, the Block has only what is used.

    Gradients are written late, so until then their places can hold the forward pass's values, which
    `guests` lists. That needs the steps to run one after another.
    """

    def __init__(
        self,
        inputs: Mapping[Buffer, Sequence[View]],
        results: Collection[Buffer],
        steps: Sequence[Step],
        lanes: Sequence[Lane],
        kept: Collection[Buffer],
    ) -> None:
        self.starts: dict[Buffer, int] = {}
        self.guests: dict[Buffer, int] = {}
        self.size = 0
        for buffer, views in inputs.items():
            low, high = span(views)
            self._append(buffer, low // ALIGNMENT * ALIGNMENT, high)
        born = {x: n for n, step in reversed(list(enumerate(steps))) for x in writes_of(step)}
        due = {x: -1 if lanes[born[x]] is Lane.AHEAD else born[x] for x in results}
        latest_first = sorted(results, key=lambda x: -due[x])
        for buffer in latest_first:
            self._append(buffer, 0, buffer.size)
        self.size = max(self.size, ALIGNMENT)
        if results and Lane.ASIDE not in lanes:
            self._invite(steps, born, kept, [(self.starts[x], due[x]) for x in latest_first])

    def _append(self, buffer: Buffer, low: int, high: int) -> None:
        self.starts[buffer] = self.size - low
        self.size += _rounded(high - low)

    def _invite(
        self,
        steps: Sequence[Step],
        born: Mapping[Buffer, int],
        kept: Collection[Buffer],
        hosts: list[tuple[int, int]],
    ) -> None:
        """`born` has each Buffer's first write, and `hosts` each result's start and that step.

        The guests that stay longest get the places of the results that are written last.
        """
        last_use = {x: n for n, step in enumerate(steps) for x in reads_of(step) | writes_of(step)}
        candidates = [
            x
            for x, n in born.items()
            if isinstance(step := steps[n], Group)
            and x not in kept
            and x not in step.kernel.unstored
        ]
        turn = max(hosts[-1][1], 0)  # Most values are alive when the first result is written.
        place, free = hosts[0][0], 0
        for buffer in sorted(candidates, key=lambda x: -last_use[x]):
            if born[buffer] >= turn or last_use[buffer] < turn:
                continue
            while free < len(hosts) and hosts[free][1] > last_use[buffer]:
                free += 1
            if place + buffer.size <= (hosts[free][0] if free < len(hosts) else self.size):
                self.guests[buffer] = place
                place += _rounded(buffer.size)


def span(views: Sequence[View]) -> tuple[int, int]:
    """The bytes of their Buffer at which the views begin and end."""
    ends = [x.offset + end for x in views for end in extent(*x[2:4], x.dtype.itemsize)]
    return min(ends), max(ends)


def _rounded(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT
