"""Launch a kernel that is built on the product of tiled.cuh."""

import ctypes
import math
from functools import lru_cache
from typing import Any

from cuda.bindings import driver

from minigrad.backend.devices import Array
from minigrad.cuda.copies import dense
from minigrad.cuda.launching import by_value, ceil_div, multiprocessors, program

TILE, STAGES = 128, 5
SHARED_BYTES = (STAGES + 1) * 2**15 + 1024  # the size of `Shared`


def pairs_of_tiles(rows: int, columns: int) -> tuple[int, int]:
    """How many there are down a result, and across it."""
    return ceil_div(rows, TILE), ceil_div(columns, 2 * TILE)


def launch_tiled(file: str, name: str, a: Array, b: Array, columns: int, *args: Any) -> None:
    """The kernel knows whether b is transposed. It takes its Factors, and then the arguments."""
    (rows, terms), a, b = a.shape, dense(a), dense(b)
    maps = [_tensor_map(x.data.ptr, *x.shape) for x in (a, b)]
    factors = by_value("128s128s3i52x", *maps, rows, terms, columns)
    pairs = min(math.prod(pairs_of_tiles(rows, columns)), multiprocessors() // 2)
    kernels = program(file, T=a.dtype, STAGES=STAGES)
    kernels.launch(name, 2 * pairs, 384, factors, *args, shared=SHARED_BYTES)


@lru_cache(maxsize=256)
def _tensor_map(address: int, rows: int, columns: int) -> bytes:
    """For a dense matrix of 16-bit values that is fetched in the Boxes of hopper.cuh."""
    status, encoded = driver.cuTensorMapEncodeTiled(
        driver.CUtensorMapDataType.CU_TENSOR_MAP_DATA_TYPE_UINT16,
        2,
        address,
        [driver.cuuint64_t(columns), driver.cuuint64_t(rows)],
        [driver.cuuint64_t(2 * columns)],  # bytes from row to row
        [driver.cuuint32_t(64)] * 2,  # a box's sides
        [driver.cuuint32_t(1)] * 2,  # steps between its elements
        driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        driver.CUtensorMapSwizzle.CU_TENSOR_MAP_SWIZZLE_128B,
        driver.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        driver.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    )
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"cuTensorMapEncodeTiled failed for ({rows}, {columns}): {status.name}")
    return ctypes.string_at(encoded.getPtr(), 128)
