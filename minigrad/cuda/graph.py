"""Record the kernels that a function launches, and launch them again as one."""

import gc
from collections.abc import Callable
from typing import Any

import cupy

BRANCHES = 4


class Branch:
    """A stream beside the current one. CuPy's pools keep each stream's memory apart."""

    def __init__(self) -> None:
        self.stream = cupy.cuda.Stream(non_blocking=True)

    def fork(self) -> None:
        """What runs here from now on comes after all that the current stream has been given."""
        _follow(self.stream, cupy.cuda.get_current_stream())

    def run(self, function: Callable[..., Any], *args: Any) -> Any:
        with self.stream:
            return function(*args)

    def join(self) -> None:
        """What the current stream is given from now on comes after all that has run here."""
        _follow(cupy.cuda.get_current_stream(), self.stream)


class Graph:
    """Calls `function` once, during which no kernel runs. It may use the branches it is given."""

    def __init__(self, function: Callable[[list[Branch]], None]) -> None:
        cupy.get_default_memory_pool().free_all_blocks()
        # The graph keeps using what it allocated and freed, so nothing else may be given that.
        self._pool = cupy.cuda.MemoryPool()
        collecting = gc.isenabled()
        gc.disable()  # collecting another graph would free memory, which a capture forbids
        stream = cupy.cuda.Stream(non_blocking=True)
        branches = [Branch() for _ in range(BRANCHES)]
        try:
            with stream, cupy.cuda.using_allocator(self._pool.malloc):
                stream.begin_capture()
                try:
                    for branch in branches:
                        branch.fork()
                    function(branches)
                finally:
                    self._graph = _end_capture(stream, branches)
        finally:
            if collecting:
                gc.enable()

    def launch(self) -> None:
        self._graph.launch(cupy.cuda.get_current_stream())


def _end_capture(stream: cupy.cuda.Stream, branches: list[Branch]) -> cupy.cuda.Graph:
    try:
        for branch in branches:
            branch.join()
    finally:  # A capture that has failed must end too.
        graph = stream.end_capture()
    return graph


def _follow(later: cupy.cuda.Stream, earlier: cupy.cuda.Stream) -> None:
    """Make one stream wait for all that another has been given so far."""
    event = cupy.cuda.Event(disable_timing=True)
    event.record(earlier)
    later.wait_event(event)
