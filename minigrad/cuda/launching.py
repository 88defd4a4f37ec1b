"""What every launcher needs: compiled kernels, and their arguments."""

import math
import os
import struct
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Any

import cupy
import numpy as np

from minigrad.backend.devices import Array, compute_capability, report, witnesses
from minigrad.backend.dtypes import DType, int32
from minigrad.backend.layouts import Ints
from minigrad.cuda.codegen.source import specialised
from minigrad.cuda.early_launch import can_launch_early, launch_early, streams, would_crowd
from minigrad.cuda.libraries.nvrtc import compiled_file

THREADS = 256
BLOCK = (THREADS,)

Extent = int | Ints
Arguments = Sequence[Any]
Struct = np.void | int  # the bytes of an argument that is passed by value

empty = cupy.ndarray  # `cupy.empty` less its Python wrapper, which an eager step would feel
is_contiguous = attrgetter("_c_contiguous")  # CuPy's `flags` takes ten times as long

# While a graph is captured: the addresses of the current step's inputs that no later step reads.
spent: set[int] = set()


def in_place_of(x: Array) -> Array:
    """For a kernel that may write its result over the dense x: x if it is spent, or a new array."""
    return x if x.data.ptr in spent else empty(x.shape, x.dtype)


class Program:
    """The kernels of one text, which is compiled when they are first needed."""

    def __init__(self, text: str, *options: str) -> None:
        self._arguments: tuple[Any, ...] = text, compute_capability(), *options
        self._module: Any = None
        self._kernels: dict[str, Any] = {}
        self._is_early = can_launch_early(text, compute_capability())

    @staticmethod
    def load_all(programs: Iterable["Program"]) -> None:
        """Compile side by side, on all cores."""
        waiting = [program for program in dict.fromkeys(programs) if not program.is_loaded]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(Program._compile, waiting))

    @property
    def is_loaded(self) -> bool:
        return self._module is not None

    def _compile(self) -> Path:
        return compiled_file(*self._arguments)

    def _load(self, name: str, shared: int) -> Any:
        self._module = self._module or cupy.RawModule(path=str(self._compile()))
        kernel = self._module.get_function(name)
        if shared:
            kernel.max_dynamic_shared_size_bytes = shared
        return self._kernels.setdefault(name, kernel.kernel)

    def launch(self, name: str, grid: Extent, block: Extent, *args: Any, shared: int = 0) -> None:
        """None is passed as a null pointer. An empty grid launches nothing.

        `shared` is the size of the kernel's `extern __shared__` array, and the same at each launch.
        """
        grid = grid if isinstance(grid, tuple) else (grid,)
        block = block if isinstance(block, tuple) else (block,)
        if 0 not in grid:
            self.start(name, grid, block, args, shared)

    def start(self, name: str, grid: Ints, block: Ints, args: Arguments, shared: int = 0) -> None:
        """`launch` with less for the host to do, for a grid that is not empty."""
        if witnesses:
            report("launch")
        kernel = self._kernels.get(name) or self._load(name, shared)
        is_early = streams and self._is_early and not would_crowd(grid, block, multiprocessors())
        if is_early and (stream := cupy.cuda.get_current_stream().ptr) in streams:
            launch_early(kernel.ptr, grid, block, args, shared, stream)
        else:
            kernel(grid, block, args, shared)

    def each(self, name: str, count: int, *args: Any) -> None:
        """Launch at least `count` threads in a line."""
        if count:
            self.start(name, (-(-count // THREADS),), BLOCK, args)


@cache
def program(file: str, **constants: DType | int) -> Program:
    return Program(specialised(file, **constants))


@cache
def generated_program(text: str) -> Program:
    return Program(text, "--fmad=false")


def packed_sizes(index: DType, *sizes: int) -> Struct:
    """A generated kernel's `Sizes`."""
    return by_value(f"{len(sizes)}{'i' if index == int32 else 'q'}", *sizes)


def pointer(x: Array | None) -> int:
    return 0 if x is None else x.data.ptr


def as_matrix(x: Array) -> Struct:
    """A kernel's `Matrix`: where x starts, and the elements from one row to the next."""
    return by_value("2q", x.data.ptr, x.strides[0] // x.itemsize)


def by_value(layout: str, *fields: float | bytes) -> Struct:
    """A kernel's struct argument, laid out as `struct.pack` does it."""
    packed = struct.pack(layout, *fields)
    if len(packed) <= 8:  # CuPy takes less time over an int, which has the same bytes.
        return int.from_bytes(packed, "little", signed=True)
    return np.void(packed)


def pack_size(length: int) -> int:
    """How many neighbours a thread can move at once in dense rows of this length."""
    return math.gcd(length, 8)


def pack_for(x: Array, width: int) -> int:
    """How many neighbours, of at most 16 bytes, a thread can move at once in x's dense rows."""
    return math.gcd(width, 16 // x.itemsize) if x.data.ptr % 16 == 0 else 1


def is_usual(rows: int) -> bool:
    """Such numbers of rows get a plan or a kernel of their own. Others may follow the data."""
    return rows < 64 or rows % 64 == 0


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


@cache
def multiprocessors() -> int:
    return cupy.cuda.Device().attributes["MultiProcessorCount"]
