"""The GPU memory that the process holds: CuPy's pool, and the Regions of compiled graphs."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any
from weakref import WeakSet

import cupy

from minigrad.backend import uploads

regions: WeakSet[Any] = WeakSet()
_peak = 0


def filled_bytes() -> int:
    return sum(region.filled for region in regions)


def allocated_bytes() -> int:
    return cupy.get_default_memory_pool().used_bytes() + filled_bytes()


def reserved_bytes() -> int:
    return cupy.get_default_memory_pool().total_bytes() + filled_bytes()


def peak_bytes() -> int:
    """The most that has been reserved. Whatever gives memory back calls this first."""
    global _peak
    _peak = max(_peak, reserved_bytes())
    return _peak


def reset_peak() -> None:
    global _peak
    empty_cache()
    _peak = 0


def empty_cache() -> None:
    peak_bytes()
    uploads.release()
    cupy.get_default_memory_pool().free_all_blocks()


def lasting() -> AbstractContextManager[object]:
    """Inside this, no array is cut from a cached block, which it would keep from being freed."""
    return cupy.cuda.using_allocator(_allocate_apart)


def _allocate_apart(size: int) -> Any:
    with _unused_stream():  # CuPy's pool keeps each stream's memory apart.
        return cupy.get_default_memory_pool().malloc(size)


@cache
def _unused_stream() -> Any:
    return cupy.cuda.Stream(non_blocking=True)
