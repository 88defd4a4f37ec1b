"""Launch generated kernels: a compiled step's, and an eager reduction's, a group of one."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from minigrad.backend.devices import Array
from minigrad.backend.dtypes import DType, float32
from minigrad.backend.kernels import BAND, Buffer, Kernel, Reduce
from minigrad.backend.layouts import Ints
from minigrad.cuda.codegen import eager
from minigrad.cuda.codegen.threads import Threads, threads_for
from minigrad.cuda.codegen.writer import Writer
from minigrad.cuda.elementwise import compute, evaluate
from minigrad.cuda.launching import Program, empty, generated_program, multiprocessors, packed_sizes

__all__ = ["compute", "evaluate", "launches", "reduce"]  # what `kernels_for` offers


class SizedKernel:
    """A written kernel, with the threads and the sizes for one shape."""

    __slots__ = ("_name", "_sizes", "_threads", "program", "slices")

    def __init__(self, written: Writer, threads: Threads, sizes: Sequence[int]) -> None:
        self.program, self._name = generated_program(written.text), written.name
        self._threads, self._sizes = threads, packed_sizes(written.index, *sizes)
        self.slices = threads.grid[1]

    def start(self, *args: Any) -> None:
        """Given its pointers, and then its numbers."""
        threads = self._threads
        self.program.start(self._name, threads.grid, threads.block, (self._sizes, *args))


class Launch:
    """A Kernel, ready to run on any memory."""

    def __init__(self, kernel: Kernel) -> None:
        threads = threads_for(kernel.count, kernel.reduction, multiprocessors())
        written = Writer(kernel, threads)
        self._kernel = SizedKernel(written, threads, written.sizes)
        self.program = self._kernel.program
        self.buffers = [buffer for buffer, _ in written.pointers]
        self._numbers, is_sliced = eager.numbers_of(written), self._kernel.slices > 1
        self._sliced = [op for op in kernel.members if is_sliced and isinstance(op, Reduce)]

    def run(self, addresses: Mapping[Buffer, int], numbers: Sequence[Any]) -> None:
        """Each slice of a long sum gives a result of its own, and a second launch joins them."""
        slices = {
            op.output.buffer: empty((outer, self._kernel.slices, inner), op.output.dtype)
            for op in self._sliced
            for outer, inner in [op.output.shape]
        }
        pointers = [slices[x].data.ptr if x in slices else addresses[x] for x in self.buffers]
        self._kernel.start(*pointers, *[kind(numbers[slot]) for slot, kind in self._numbers])
        for op in self._sliced:
            y, parts = op.output, slices[op.output.buffer]
            reduce_to(op.function, parts, parts.shape, addresses[y.buffer], y.dtype)


def launches(kernels: Sequence[Kernel]) -> list[Launch]:
    made = [Launch(kernel) for kernel in kernels]
    Program.load_all(launch.program for launch in made)
    return made


def reduce(function: str, x: Array, y: Array, sizes: Ints) -> None:
    reduce_to(function, x, sizes, y.data.ptr, y.dtype)


def band_sums(x: Array, rows: int, columns: int) -> Array:
    """The column sums of each BAND of rows, for the dense matrix that starts where x does."""
    sums = empty((rows // BAND, columns), float32)
    reduce("sum", x, sums, (rows // BAND, BAND, columns))
    return sums


def reduce_to(function: str, x: Array, shape: Ints, address: int, dtype: DType) -> None:
    """Reduce the contiguous x, taken as `shape`, into memory at the address."""
    first = x.data.ptr
    kernel = _reduction(function, shape, x.dtype, first % 16 == 0, dtype)
    if kernel.slices == 1:
        kernel.start(first, address)
    else:
        slices = empty(shape := (shape[0], kernel.slices, shape[2]), dtype)
        kernel.start(first, slices)
        reduce_to(function, slices, shape, address, dtype)


@lru_cache(maxsize=2**13)
def _reduction(
    function: str, shape: Ints, source: DType, aligned: bool, target: DType
) -> SizedKernel:
    """The kernel takes its input, and then its output."""
    written, threads = eager.reduction(function, shape, source, aligned, target, multiprocessors())
    return SizedKernel(written, threads, threads.sizes)
