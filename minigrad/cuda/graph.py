"""Record the kernels that a function launches, and launch them again as one."""

import gc
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any

import cupy

from minigrad.backend.devices import Array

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


class Scratch:
    """Memory and streams for graphs that never run at the same time."""

    def __init__(self) -> None:
        _usual_pool().free_all_blocks()
        # A graph keeps using what it allocated and freed, so only other graphs may be given that.
        # A pool gives back its free blocks when memory runs out, so the blocks are also held here.
        blocks: list[Any] = []
        self.pool = cupy.cuda.MemoryPool(partial(_borrow, cupy.cuda.get_current_stream(), blocks))
        self.stream = cupy.cuda.Stream(non_blocking=True)
        self.branches = [Branch() for _ in range(BRANCHES)]
        weakref.finalize(self, _give_back, self.pool, blocks).atexit = False


_usual_pool = cupy.get_default_memory_pool


def _borrow(stream: Any, blocks: list[Any], size: int) -> Any:
    """From the usual pool, so that the gaps which eager code has left between arrays are filled."""
    with stream:
        blocks.append(_usual_pool().malloc(size))
    return blocks[-1]


def _give_back(pool: Any, blocks: list[Any]) -> None:
    pool.free_all_blocks()
    blocks.clear()
    _usual_pool().free_all_blocks()


class Block:
    """Memory for a graph's inputs and results, which can be lent out."""

    def __init__(self, size: int) -> None:
        if size > 2**26:
            _usual_pool().free_all_blocks()
        self.size, self.memory = size, cupy.ndarray(size, "uint8", _usual_pool().malloc(size))
        self.address = self.memory.data.ptr
        self._loan: Callable[[], object] = lambda: None

    def is_free(self) -> bool:
        return self._loan() is None

    def lend(self) -> Array:
        """The memory. The Block is free again once no array uses what this returns."""
        loan = _Loan(self.memory)
        self._loan = weakref.ref(loan)
        lent = cupy.cuda.UnownedMemory(self.address, self.size, loan, self.memory.device.id)
        return cupy.ndarray(self.size, "uint8", cupy.cuda.MemoryPointer(lent, 0))


@dataclass
class _Loan:
    memory: Array


def offering(places: list[Array]) -> AbstractContextManager[object]:
    """Inside this, the first allocation of the size of one of these vectors of bytes gets it."""
    usual = cupy.cuda.get_allocator()

    def allocate(size: int) -> Any:
        found = next((n for n, place in enumerate(places) if place.size == size), None)
        return usual(size) if found is None else places.pop(found).data

    return cupy.cuda.using_allocator(allocate)


class Graph:
    """Calls `function` once, during which no kernel runs. It may use the branches it is given."""

    def __init__(self, function: Callable[[list[Branch]], None], scratch: Scratch) -> None:
        self._scratch = scratch
        collecting = gc.isenabled()
        gc.disable()  # collecting another graph would free memory, which a capture forbids
        try:
            with scratch.stream, cupy.cuda.using_allocator(scratch.pool.malloc):
                scratch.stream.begin_capture()
                try:
                    for branch in scratch.branches:
                        branch.fork()
                    function(scratch.branches)
                finally:
                    self._graph = _end_capture(scratch.stream, scratch.branches)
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
