"""A plan for one shape of matrix product in cuBLASLt, which thinks in columns.

A plan chooses among the library's suggestions by a rule, never by timing, so its bits repeat.
"""

import ctypes
import threading
import weakref
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import cupy
import numpy as np
from nvmath import CudaDataType
from nvmath.bindings import cublas
from nvmath.bindings import cublasLt as lt

from minigrad.backend import dtypes
from minigrad.backend.devices import compute_capability, report, witnesses
from minigrad.backend.dtypes import DType

WORKSPACE_BYTES = 32 * 2**20
# A workspace this small counts tiles. It takes a launch to clear, so it is quicker to do without.
COUNTER_BYTES = 4096
SUGGESTIONS = 8
BIAS, COLUMNS = int(lt.MatmulDescAttribute.BIAS_POINTER), int(lt.MatrixLayoutAttribute.COLS)
REFUSALS = cublas.Status.NOT_SUPPORTED, cublas.Status.INVALID_VALUE

DATA_TYPES = {
    dtypes.float64: CudaDataType.CUDA_R_64F,
    dtypes.float32: CudaDataType.CUDA_R_32F,
    dtypes.float16: CudaDataType.CUDA_R_16F,
    dtypes.bfloat16: CudaDataType.CUDA_R_16BF,
}
EPILOGUES = {  # by (bias, relu)
    (False, False): lt.Epilogue.DEFAULT,
    (True, False): lt.Epilogue.BIAS,
    (False, True): lt.Epilogue.RELU,
    (True, True): lt.Epilogue.RELU_BIAS,
}

# Threads share a plan's descriptions, and the word through which a value is put into one.
_launching = threading.Lock()
_word = ctypes.c_uint64()
_WORD = ctypes.addressof(_word)


class Layout(NamedTuple):
    """A batch of matrices, each stored column after column."""

    dtype: DType
    rows: int
    columns: int
    leading: int  # elements from one column to the next
    batch: int
    batch_stride: int
    transposed: bool  # the product takes the transpose of what is stored
    alignment: int  # in bytes


class Plan:
    """The library's best way to run d = relu(a b + c + bias), where c is laid out as d.

    To ask for it takes the host far longer than a launch, and the number of rows of data may be new
    at each call. So a plan also serves a lower `count` of those, which are the columns of b.
    """

    def __init__(self, a: Layout, b: Layout, d: Layout, bias: bool, relu: bool) -> None:
        real = dtypes.widened(a.dtype)
        # Not the "FAST_TF32" type: float32 products keep all their digits.
        kinds = cublas.ComputeType
        compute = kinds.COMPUTE_64F if real == dtypes.float64 else kinds.COMPUTE_32F
        self._numbers = np.array([0, 1], real)
        self._zero, self._one = (self._numbers.ctypes.data + n * real.itemsize for n in (0, 1))
        self._operation = lt.matmul_desc_create(compute, DATA_TYPES[real])
        self._layouts = _describe(a), _describe(b), (result := _describe(d)), result
        weakref.finalize(self, _destroy, self._operation, self._layouts[:3]).atexit = False
        for attribute, value in [
            (lt.MatmulDescAttribute.TRANSA, a.transposed),
            (lt.MatmulDescAttribute.TRANSB, b.transposed),
            (lt.MatmulDescAttribute.EPILOGUE, EPILOGUES[bias, relu]),
        ]:
            _set(lt.matmul_desc_set_attribute, self._operation, attribute, np.int32(value))
        self.transposes = a.transposed, b.transposed
        self._counted = self._layouts[:2] if b.transposed else self._layouts[1:3]
        self._planned = self._count = b.columns
        self._results = lt.MatmulHeuristicResult(SUGGESTIONS)
        found = self._suggest(a, b, d, WORKSPACE_BYTES)
        if found and _is_tuned(a, d) and 0 < self._results[0].workspace_size <= COUNTER_BYTES:
            found = self._suggest(a, b, d, 0) or self._suggest(a, b, d, WORKSPACE_BYTES)
        suggestions = [self._results[n] for n in range(found)]
        self.exists = bool(suggestions)
        if suggestions:
            preferred = (x for tile in _better_tiles(a, d) for x in suggestions if _tile(x) == tile)
            chosen = next(preferred, suggestions[0])
            self._algorithm = chosen.ptr  # a result starts with its algorithm
            self._workspace_bytes = int(chosen.workspace_size)

    def run(self, a: int, b: int, c: int, bias: int, d: int, count: int) -> bool:
        """On addresses, where 0 stands for none. A `count` of 0 stands for the planned one.

        Returns False, with nothing launched, if the library has no algorithm for that count.
        """
        if not self.exists:
            return False
        a_layout, b_layout, _, d_layout = self._layouts
        size = self._workspace_bytes
        workspace = cupy.cuda.alloc(size) if size else None  # Products may run side by side.
        with _launching:
            if (count := count or self._planned) != self._count:
                self._count, _word.value = 0, count  # A Ctrl-C may leave the layouts unequal.
                for layout in self._counted:
                    lt.matrix_layout_set_attribute(layout, COLUMNS, _WORD, 8)
                self._count = count
            if bias:
                _word.value = bias
                lt.matmul_desc_set_attribute(self._operation, BIAS, _WORD, 8)
            try:
                lt.matmul(
                    _handle(), self._operation, self._one, a, a_layout, b, b_layout,
                    self._one if c else self._zero, c or d, d_layout, d, d_layout, self._algorithm,
                    workspace.ptr if workspace else 0, size, cupy.cuda.get_current_stream().ptr,
                )  # fmt: skip
            except lt.cuBLASLtError as error:
                if count == self._planned or error.status not in REFUSALS:
                    raise
                return False
        if witnesses:
            report("launch")
        return True

    def _suggest(self, a: Layout, b: Layout, d: Layout, workspace_bytes: int) -> int:
        """Fill in the results, best first, and return their number."""
        preference, wish = lt.matmul_preference_create(), lt.MatmulPreferenceAttribute
        found = np.zeros(1, np.int32)
        try:
            for attribute, value in [
                (wish.MAX_WORKSPACE_BYTES, np.uint64(workspace_bytes)),
                # The other schemes for a split sum round its parts to the output's type.
                (wish.REDUCTION_SCHEME_MASK, np.uint32(lt.ReductionScheme.COMPUTE_TYPE)),
                (wish.MIN_ALIGNMENT_A_BYTES, np.uint32(a.alignment)),
                (wish.MIN_ALIGNMENT_B_BYTES, np.uint32(b.alignment)),
                (wish.MIN_ALIGNMENT_C_BYTES, np.uint32(d.alignment)),
                (wish.MIN_ALIGNMENT_D_BYTES, np.uint32(d.alignment)),
            ]:
                _set(lt.matmul_preference_set_attribute, preference, attribute, value)
            problem = self._operation, *self._layouts, preference
            results = SUGGESTIONS, self._results.ptr, found.ctypes.data
            lt.matmul_algo_get_heuristic(_handle(), *problem, *results)
        except lt.cuBLASLtError as error:
            if error.status != cublas.Status.NOT_SUPPORTED:
                raise
        finally:
            lt.matmul_preference_destroy(preference)
        return int(found[0])


def _destroy(operation: int, layouts: Sequence[int]) -> None:
    lt.matmul_desc_destroy(operation)
    for layout in layouts:
        lt.matrix_layout_destroy(layout)


def _is_tuned(a: Layout, d: Layout) -> bool:
    """Our preferences have been measured only for single 16-bit products on Hopper."""
    return compute_capability() == 90 and a.dtype in dtypes.HALVES and d.batch == 1


def _better_tiles(a: Layout, d: Layout) -> tuple[int, ...]:
    """These beat the first suggestion by up to a tenth for two kinds of product."""
    if not _is_tuned(a, d):
        return ()
    terms, sums = a.rows if a.transposed else a.columns, d.rows * d.columns
    if terms <= 512 and sums >= 2**24:  # a layer that widens
        return lt.MatmulTile.TILE_128x128, lt.MatmulTile.TILE_176x128
    if terms >= 8192 and 2**18 <= sums <= 2**20:  # a weight's gradient, whose sums are then split
        return lt.MatmulTile.TILE_128x128, lt.MatmulTile.TILE_128x64
    return ()


def _tile(result: Any) -> int:
    tile, written = np.zeros(1, np.int32), np.zeros(1, np.uint64)
    places = tile.ctypes.data, tile.nbytes, written.ctypes.data
    lt.matmul_algo_config_get_attribute(result.ptr, lt.MatmulAlgoConfigAttribute.TILE_ID, *places)
    return int(tile[0])


def _describe(x: Layout) -> int:
    layout = lt.matrix_layout_create(DATA_TYPES[x.dtype], x.rows, x.columns, x.leading)
    if x.batch > 1:
        for attribute, value in [
            (lt.MatrixLayoutAttribute.BATCH_COUNT, np.int32(x.batch)),
            (lt.MatrixLayoutAttribute.STRIDED_BATCH_OFFSET, np.int64(x.batch_stride)),
        ]:
            _set(lt.matrix_layout_set_attribute, layout, attribute, value)
    return layout


def _set(setter: Any, descriptor: int, attribute: int, value: Any) -> None:
    buffer = np.array(value)
    setter(descriptor, attribute, buffer.ctypes.data, buffer.nbytes)


@cache
def _handle() -> int:
    return lt.create()
