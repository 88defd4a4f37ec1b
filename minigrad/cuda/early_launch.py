"""Launch a graph's kernel while the one before is still finishing, which hides the gap between.

CUDA calls this a programmatic dependent launch. The kernel holds itself back with `take_turn`, of
common.cuh. CuPy cannot ask for it, so the arguments are laid out here as CuPy would lay them out.
"""

import ctypes
import math
import re
import struct
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from typing import Any

import cupy
import numpy as np
from cuda.bindings import driver

from minigrad.backend.layouts import Ints

# Launches on these streams are early. On a side stream, they would only take up room.
streams: set[int] = set()


def can_launch_early(text: str, capability: int) -> bool:
    """The compiler may move a load of data that it takes for read-only ahead of `take_turn`."""
    reads_ahead = re.search("__restrict__|__ldg", text)
    return capability >= 90 and cupy.cuda.runtime.driverGetVersion() >= 12030 and not reads_ahead


def would_crowd(grid: Ints, block: Ints, multiprocessors: int) -> bool:
    """A few large blocks would all go to the first multiprocessors that come free."""
    return 1 < math.prod(grid) < multiprocessors and math.prod(block) >= 512


def launch_early(
    function: int, grid: Ints, block: Ints, args: Sequence[Any], shared: int, stream: int
) -> None:
    config = driver.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = (*grid, 1, 1)[:3]
    config.blockDimX, config.blockDimY, config.blockDimZ = (*block, 1, 1)[:3]
    config.sharedMemBytes, config.hStream = shared, driver.CUstream(stream)
    config.attrs, config.numAttrs = [_attribute()], 1
    values = list(map(_bytes, args))
    memory = ctypes.create_string_buffer(b"".join(values))
    starts = accumulate(map(len, values), initial=ctypes.addressof(memory))
    pointers = (ctypes.c_void_p * (len(values) + 1))(*starts)
    kernel = driver.CUfunction(function)
    (status,) = driver.cuLaunchKernelEx(config, kernel, ctypes.addressof(pointers), 0)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"cuLaunchKernelEx failed: {status.name}")


def _bytes(x: Any) -> bytes:
    """A narrower parameter takes the first bytes of an integer."""
    if isinstance(x, np.ndarray | np.generic):
        return x.tobytes()
    if isinstance(x, float):
        return struct.pack("d", x)
    return struct.pack("q", x.data.ptr if isinstance(x, cupy.ndarray) else x or 0)


@cache
def _attribute() -> Any:
    attribute = driver.CUlaunchAttribute()
    attribute.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
    attribute.value.programmaticStreamSerializationAllowed = 1
    return attribute
