"""A plan for one shape of matrix product in cuBLASLt, which thinks in columns.

A plan chooses among the library's suggestions by a rule, never by timing, so its bits repeat.
"""

import ctypes
import threading
import weakref
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import cupy
import numpy as np
from nvmath import CudaDataType
from nvmath.bindings import cublas
from nvmath.bindings import cublasLt as lt

from minigrad.backend import dtypes
from minigrad.backend.devices import Array, report, witnesses
from minigrad.backend.dtypes import DType
from minigrad.cuda.launching import compute_capability

WORKSPACE_BYTES = 32 * 2**20
SUGGESTIONS = 8
BIAS = lt.MatmulDescAttribute.BIAS_POINTER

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


class Algorithm:
    """The library's best way to run d = relu(a b + c + bias), where c is laid out as d."""

    def __init__(self, a: Layout, b: Layout, d: Layout, bias: bool, relu: bool) -> None:
        real = dtypes.widened(a.dtype)
        # Not the "FAST_TF32" type: float32 products keep all their digits.
        kinds = cublas.ComputeType
        compute = kinds.COMPUTE_64F if real == dtypes.float64 else kinds.COMPUTE_32F
        self._numbers = np.array([0, 1], real)
        self.zero, self.one = (self._numbers.ctypes.data + n * real.itemsize for n in (0, 1))
        self.operation = lt.matmul_desc_create(compute, DATA_TYPES[real])
        weakref.finalize(self, lt.matmul_desc_destroy, self.operation).atexit = False
        for attribute, value in [
            (lt.MatmulDescAttribute.TRANSA, a.transposed),
            (lt.MatmulDescAttribute.TRANSB, b.transposed),
            (lt.MatmulDescAttribute.EPILOGUE, EPILOGUES[bias, relu]),
        ]:
            _set(lt.matmul_desc_set_attribute, self.operation, attribute, np.int32(value))
        self._results = lt.MatmulHeuristicResult(SUGGESTIONS)
        suggestions = [self._results[n] for n in range(self._suggest(a, b, d))]
        self.exists = bool(suggestions)
        if suggestions:
            preferred = (x for tile in _better_tiles(a, d) for x in suggestions if _tile(x) == tile)
            chosen = next(preferred, suggestions[0])
            self.address = chosen.ptr  # a result starts with its algorithm
            self.workspace_bytes = int(chosen.workspace_size)

    def workspace_for(self, layouts: Sequence[int]) -> int | None:
        """The bytes that it needs for matrices of other sizes, or None if it cannot run them."""
        result = (ctypes.c_uint64 * 12)()  # An algorithm takes eight words, and the bytes follow.
        try:
            places = self.address, ctypes.addressof(result)
            lt.matmul_algo_check(_handle(), self.operation, *layouts, *places)
        except lt.cuBLASLtError:
            return None
        return max(result[8], self.workspace_bytes)

    def _suggest(self, a: Layout, b: Layout, d: Layout) -> int:
        """Fill in the results, best first, and return their number."""
        preference, wish = lt.matmul_preference_create(), lt.MatmulPreferenceAttribute
        found, matrices = np.zeros(1, np.int32), Matrices(a, b, d)
        try:
            for attribute, value in [
                (wish.MAX_WORKSPACE_BYTES, np.uint64(WORKSPACE_BYTES)),
                # The other schemes for a split sum round its parts to the output's type.
                (wish.REDUCTION_SCHEME_MASK, np.uint32(lt.ReductionScheme.COMPUTE_TYPE)),
                (wish.MIN_ALIGNMENT_A_BYTES, np.uint32(a.alignment)),
                (wish.MIN_ALIGNMENT_B_BYTES, np.uint32(b.alignment)),
                (wish.MIN_ALIGNMENT_C_BYTES, np.uint32(d.alignment)),
                (wish.MIN_ALIGNMENT_D_BYTES, np.uint32(d.alignment)),
            ]:
                _set(lt.matmul_preference_set_attribute, preference, attribute, value)
            problem = self.operation, *matrices.layouts, preference
            results = SUGGESTIONS, self._results.ptr, found.ctypes.data
            lt.matmul_algo_get_heuristic(_handle(), *problem, *results)
        except lt.cuBLASLtError as error:
            if error.status != cublas.Status.NOT_SUPPORTED:
                raise
        finally:
            lt.matmul_preference_destroy(preference)
        return int(found[0])


class Matrices:
    """`layouts` are the library's own descriptions of a, b, c and d."""

    def __init__(self, a: Layout, b: Layout, d: Layout) -> None:
        self._destroy = lt.matrix_layout_destroy  # The module may be gone at the process's end.
        self.layouts = _describe(a), _describe(b), (result := _describe(d)), result

    def __del__(self) -> None:
        for layout in getattr(self, "layouts", ())[:3]:
            self._destroy(layout)


class Plan:
    """A product of one shape.

    To ask for an algorithm takes the host far longer than to launch it, and the number of rows of
    data may be new at each call. So an odd number takes the algorithm of a rounder one.
    """

    def __init__(self, a: Layout, b: Layout, d: Layout, bias: bool, relu: bool) -> None:
        self._matrices, size = Matrices(a, b, d), None
        if similar := _rounded(a, b, d):
            chosen = _algorithm(*similar, bias, relu)
            size = chosen.workspace_for(self._matrices.layouts) if chosen.exists else None
        if size is None:
            chosen = _algorithm(a, b, d, bias, relu)
            size = chosen.workspace_bytes if chosen.exists else 0
        self.exists, self._algorithm, self._workspace_bytes = chosen.exists, chosen, size

    def run(self, a: Array, b: Array, c: Array | None, bias: Array | None, d: Array) -> None:
        chosen, (a_layout, b_layout, _, d_layout) = self._algorithm, self._matrices.layouts
        beta, c = (chosen.zero, d) if c is None else (chosen.one, c)
        size, stream = self._workspace_bytes, cupy.cuda.get_current_stream().ptr
        workspace = cupy.cuda.alloc(size)  # Products may run side by side.
        if witnesses:
            report("launch")
        with _launching:
            if bias is not None:
                place = ctypes.c_void_p(bias.data.ptr)
                lt.matmul_desc_set_attribute(chosen.operation, BIAS, ctypes.addressof(place), 8)
            lt.matmul(
                _handle(), chosen.operation, chosen.one, a.data.ptr, a_layout, b.data.ptr, b_layout,
                beta, c.data.ptr, d_layout, d.data.ptr, d_layout,
                chosen.address, workspace.ptr, size, stream,
            )  # fmt: skip


_algorithm = lru_cache(maxsize=2**13)(Algorithm)
_launching = threading.Lock()  # Threads share an operation, which holds the address of the bias.


def _rounded(a: Layout, b: Layout, d: Layout) -> tuple[Layout, Layout, Layout] | None:
    """The same product with a few more rows of data, which are b's columns, if theirs is odd."""
    count = b.columns
    if count < 64 or count % 32 == 0 or d.batch > 1 or (a.transposed and b.transposed):
        return None
    step = max(32, 1 << (count.bit_length() - 4))
    count = -(-count // step) * step
    if b.transposed:
        return _with_columns(a, count), _with_columns(b, count), d
    return a, _with_columns(b, count), _with_columns(d, count)


def _with_columns(x: Layout, count: int) -> Layout:
    return Layout(x.dtype, x.rows, count, *x[3:])


def _better_tiles(a: Layout, d: Layout) -> tuple[int, ...]:
    """On Hopper, these beat the first suggestion by up to a tenth for two kinds of product."""
    if compute_capability() != 90 or a.dtype not in dtypes.HALVES or d.batch > 1:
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
