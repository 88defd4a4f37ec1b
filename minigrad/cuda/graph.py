"""Record the kernels that a function launches, and launch them again as one."""

import gc
from collections.abc import Callable

import cupy


class Graph:
    """Calls `function` once, during which no kernel runs."""

    def __init__(self, function: Callable[[], None]) -> None:
        cupy.get_default_memory_pool().free_all_blocks()
        # The graph keeps using what it allocated and freed, so nothing else may be given that.
        self._pool = cupy.cuda.MemoryPool()
        collecting = gc.isenabled()
        gc.disable()  # collecting another graph would free memory, which a capture forbids
        stream = cupy.cuda.Stream(non_blocking=True)
        try:
            with stream, cupy.cuda.using_allocator(self._pool.malloc):
                stream.begin_capture()
                try:
                    function()
                finally:
                    self._graph = stream.end_capture()
        finally:
            if collecting:
                gc.enable()

    def launch(self) -> None:
        self._graph.launch(cupy.cuda.get_current_stream())
