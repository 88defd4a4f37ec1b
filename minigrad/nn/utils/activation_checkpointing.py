"""Activation checkpointing: drop what a function saved for backward, and compute it again then.

The function's graph stays as it is. Only each node's saved values give way to a stand-in.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any, TypeVar

from minigrad.autograd.engine import nodes_since
from minigrad.autograd.function import Context, edge_of
from minigrad.autograd.modes import mode, using
from minigrad.autograd.primitives import copied
from minigrad.autograd.storage import clock
from minigrad.autograd.tree import variables_in
from minigrad.autograd.variable import Variable
from minigrad.backend.devices import Device
from minigrad.functional.arguments import refuse
from minigrad.functional.random.generator import streams

Result = TypeVar("Result")


def checkpoint(
    function: Callable[..., Result],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    determinism_check: str = "default",
    debug: bool = False,
    **kwargs: Any,
) -> Result:
    """`function(*args, **kwargs)`, which runs again in backward instead of keeping activations.

    The second run draws the same random numbers, so the gradients are the same bit for bit.
    Side effects, such as a batch norm's running statistics, happen twice. As gradients reach all
    that the function uses, either value of `use_reentrant` gives this one behaviour.
    The two runs are always compared, whatever `determinism_check` and `debug` say.
    """
    refuse("checkpoint", preserve_rng_state=not preserve_rng_state)
    if not mode.grad_enabled:
        return function(*args, **kwargs)
    used = variables_in((args, kwargs))
    for x in used:  # A view of an edited base takes its new node now, outside the segment.
        edge_of(x)
    # Both runs must make the same nodes, and a replay would stand for many with one.
    call = partial(using(replays=False).call, function, *args, **kwargs)
    segment, began = Segment(call), next(clock)
    result = segment.run()
    nodes = nodes_since(began, variables_in(result))
    for number, node in enumerate(nodes):
        used += [
            edge.target for edge in node.node_edges if edge and isinstance(edge.target, Variable)
        ]
        if node.node_saved:
            used += [] if isinstance(node.node_saved, StandIn) else variables_in(node.node_saved)
            node.node_saved = StandIn(segment, number, len(node.node_saved))
            node.node_saved_at = math.inf  # the segment looks out for edits
    segment.outline = _outline(nodes)
    segment.inputs = {x: x.raw_storage.version for x in used if x.raw_storage.born < began}
    return result


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]], segments: int, input: Any, **options: Any
) -> Any:
    """Call the functions in turn, in that many segments. All but the last are checkpointed."""

    def run(part: list[Callable[[Any], Any]], x: Any) -> Any:
        return reduce(lambda x, function: function(x), part, x)

    functions = list(functions)
    size = len(functions) // segments
    for number in range(segments - 1):
        input = checkpoint(run, functions[number * size : (number + 1) * size], input, **options)
    return run(functions[(segments - 1) * size :], input)


class Segment:
    """A checkpointed call, with all that it takes to repeat it exactly."""

    outline: list[Any]
    inputs: dict[Variable, int]  # with the versions that the call saw

    def __init__(self, call: Callable[[], Any]) -> None:
        self._call, self._modes = call, mode.as_it_is()
        self._random: dict[Any, Variable] = {}
        self._saved: list[tuple[Any, ...]] | None = None

    def run(self) -> Any:
        """The first run. It notes where each stream of random numbers stood before."""
        # The copies stay on their devices, so that each replay of a compiled call takes them anew.
        self._random = {owner: copied(state) for owner, state in streams().items()}
        on_cpu, result = _cpu_states(), self._call()
        for owner, state in streams().items():
            if isinstance(owner, Device) and owner not in self._random:  # its very first draws
                self._random[owner] = copied(state)
                self._random[owner][1:] = 0
        # To rewind a CPU stream for nothing would keep a step on the GPU from being replayed.
        for owner, pair in _cpu_states().items():
            if on_cpu.get(owner) == pair:
                del self._random[owner]
        return result

    def saved_by(self, number: int) -> tuple[Any, ...]:
        for x, version in self.inputs.items():
            if x.raw_storage.version != version:
                raise RuntimeError(
                    f"checkpoint: a Variable of shape {x.shape} that the function used was "
                    "changed in place. Edit a clone(), or make the edit after backward."
                )
        if self._saved is None:
            began = next(clock)
            with _rewound(self._random):
                nodes = nodes_since(began, variables_in(self._modes.call(self._call)))
            if _outline(nodes) != self.outline:
                raise RuntimeError("checkpoint: the function ran other operations the second time")
            self._saved = [node.saved_tensors for node in nodes]
        return self._saved[number]


class StandIn(Sequence[Any]):
    """One node's saved values. The segment's are freed once backward has passed all its nodes."""

    def __init__(self, segment: Segment, number: int, length: int) -> None:
        self._segment, self._number, self._length = segment, number, length

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        return self._segment.saved_by(self._number)[index]


def _outline(nodes: list[Context]) -> list[Any]:
    return [(node.node_name, node.node_outputs) for node in nodes]


def _cpu_states() -> dict[Any, list[int]]:
    if mode.trace is not None:
        mode.trace.flush()
    return {owner: x.raw_array.tolist() for owner, x in streams().items() if not x.is_cuda}


@contextmanager
def _rewound(then: dict[Any, Variable]) -> Iterator[None]:
    live = {owner: state for owner, state in streams().items() if owner in then}
    now = {owner: copied(state) for owner, state in live.items()}
    for owner, state in live.items():
        state.array = then[owner]
    try:
        yield
    finally:
        for owner, state in live.items():
            state.array = now[owner]
