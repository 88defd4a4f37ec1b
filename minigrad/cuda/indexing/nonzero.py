"""`nonzero` and boolean indices, in two launches and one read by the host."""

import math
import threading
from functools import cache, lru_cache

import cupy
import cupyx

from minigrad.backend.devices import Array, report, waited
from minigrad.backend.dtypes import int64
from minigrad.backend.layouts import Ints
from minigrad.backend.replacements import replaces
from minigrad.cuda.copies import listed
from minigrad.cuda.launching import (
    BLOCK,
    THREADS,
    Program,
    Struct,
    by_value,
    ceil_div,
    empty,
    program,
)

MOST_BLOCKS = 1024  # Each block adds up the counts of those before it.


@replaces("find_places")
def find_places(flags: Array) -> Array:
    size, rank = flags.size, flags.ndim
    if size == 0:
        return empty((rank, 0), int64)
    flags, (kernels, span, blocks, shape) = listed(flags), _plan(flags.shape)
    counts, (told, address) = empty((blocks,), int64), _counts_on_host(threading.get_ident())
    kernels.start("count_flags", (blocks,), BLOCK, (flags, counts, address, size, span))
    report("transfer")
    cupy.cuda.get_current_stream().synchronize()
    waited()
    places = empty((rank, total := sum(told[:blocks].tolist())), int64)
    arguments = flags, counts, places, shape, size, span, total
    kernels.start("write_places", (blocks,), BLOCK, arguments)
    return places


@lru_cache(maxsize=256)
def _plan(shape: Ints) -> tuple[Program, int, int, Struct]:
    """The kernels, the flags for each block, the blocks, and the kernel's `Shape`."""
    size = math.prod(shape)
    span = THREADS * ceil_div(size, THREADS * MOST_BLOCKS)
    kernels = program("indexing/nonzero", RANK=len(shape))
    return kernels, span, ceil_div(size, span), by_value(f"{len(shape)}q", *shape)


@cache
def _counts_on_host(thread: int) -> tuple[Array, int]:
    """Memory that a kernel can write, which is quicker than a copy; and its address."""
    counts = cupyx.zeros_pinned(MOST_BLOCKS, int64)
    return counts, counts.ctypes.data
