"""Launch generated kernels: a compiled step's, and an eager operation's, a group of one."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache, partial
from typing import Any, TypeAlias

from minigrad.backend.devices import Array
from minigrad.backend.dtypes import DType, int32
from minigrad.backend.kernels import Buffer, Kernel, Reduce
from minigrad.backend.layouts import Ints, contiguous_strides, inverse, result_layout
from minigrad.backend.symbols import Expression
from minigrad.cuda.codegen import eager
from minigrad.cuda.codegen.threads import Threads, threads_for
from minigrad.cuda.codegen.writer import Writer
from minigrad.cuda.launching import Program, by_value, empty, multiprocessors

Start: TypeAlias = Callable[..., None]  # launches a kernel, given its pointers and its numbers


class Launch:
    """A Kernel, ready to run on any memory."""

    def __init__(self, kernel: Kernel) -> None:
        threads = threads_for(kernel.count, kernel.reduction, multiprocessors())
        written = Writer(kernel, threads)
        self.program, self._start = _program(written.text), _start(written, threads, written.sizes)
        self.buffers = [buffer for buffer, _ in written.pointers]
        self._numbers, self._slices = eager.numbers_of(written), threads.grid[1]
        self._sliced = [op for op in kernel.members if self._slices > 1 and isinstance(op, Reduce)]

    def run(self, addresses: Mapping[Buffer, int], numbers: Sequence[Any]) -> None:
        """Each slice of a long sum gives a result of its own, and a second launch joins them."""
        slices = {
            op.output.buffer: empty((outer, self._slices, inner), op.output.dtype)
            for op in self._sliced
            for outer, inner in [op.output.shape]
        }
        pointers = [slices[x].data.ptr if x in slices else addresses[x] for x in self.buffers]
        self._start(*pointers, *[kind(numbers[slot]) for slot, kind in self._numbers])
        for op in self._sliced:
            y = op.output
            _reduce_to(op.function, slices[y.buffer], addresses[y.buffer], y.dtype)


def launches(kernels: Sequence[Kernel]) -> list[Launch]:
    made = [Launch(kernel) for kernel in kernels]
    Program.load_all(launch.program for launch in made)
    return made


def compute(expression: Expression, inputs: Sequence[Any], outputs: Sequence[Array]) -> None:
    if outputs[0].size:
        values = [*inputs, *outputs]
        _elementwise(expression, *_layouts(values)).run(values)


def evaluate(expression: Expression, inputs: list[Any]) -> tuple[list[Array], int | None]:
    """`compute` into new arrays, with one look into a cache for their layout and the kernel.

    Also says which of the arrays has given them an order other than the contiguous one, if any.
    """
    kernel, stored, dtypes, axes, source = _evaluation(expression, *_layouts(inputs))
    outputs = []
    for dtype in dtypes:
        outputs.append(empty(stored, dtype).transpose(axes) if axes else empty(stored, dtype))
    if kernel:
        kernel.run(inputs + outputs)
    return outputs, source


def _layouts(values: Sequence[Any]) -> list[Any]:
    layouts: list[Any] = []
    for x in values:
        is_array = type(x) is empty
        layouts.append((x.shape, x.strides, x.dtype, x.data.ptr % 16 == 0) if is_array else None)
    return layouts


class _Elementwise:
    """The kernel of an eager operation, for operands of given layouts."""

    __slots__ = ("_numbers", "_pointers", "_start")

    def __init__(self, expression: Expression, *layouts: Any) -> None:
        written, threads, sizes = eager.elementwise(expression, layouts)
        self._start, self._pointers = _start(written.writer, threads, sizes), written.pointers
        self._numbers = written.numbers

    def run(self, values: list[Any]) -> None:
        """`values` are the inputs, and then the outputs."""
        given = [kind(values[n]) for n, kind in self._numbers] if self._numbers else ()
        self._start(*map(values.__getitem__, self._pointers), *given)


_elementwise = lru_cache(maxsize=2**15)(_Elementwise)


@lru_cache(maxsize=2**15)
def _evaluation(expression: Expression, *layouts: Any) -> tuple[Any, ...]:
    """The kernel, the outputs' shape in memory, their dtypes, and how their axes are turned."""
    shape, order, source = result_layout(*[x[:2] for x in layouts if x])
    stored, axes = (tuple(shape[a] for a in order), inverse(order)) if order else (shape, ())
    dtypes, outputs = [y.dtype for y in expression.outputs], []
    for dtype in dtypes:
        strides = contiguous_strides(stored, dtype.itemsize)
        outputs.append((shape, tuple(strides[a] for a in axes) or strides, dtype, True))
    kernel = None if 0 in shape else _Elementwise(expression, *layouts, *outputs)
    return kernel, stored, dtypes, axes, source


def reduce(function: str, x: Array, y: Array) -> None:
    _reduce_to(function, x, y.data.ptr, y.dtype)


def _reduce_to(function: str, x: Array, address: int, dtype: DType) -> None:
    first, shape = x.data.ptr, x.shape
    start, count = _reduction(function, shape, x.dtype, first % 16 == 0, dtype)
    if count == 1:
        start(first, address)
    else:
        slices = empty((shape[0], count, shape[2]), dtype)
        start(first, slices.data.ptr)
        _reduce_to(function, slices, address, dtype)


@lru_cache(maxsize=2**13)
def _reduction(
    function: str, shape: Ints, source: DType, aligned: bool, target: DType
) -> tuple[Start, int]:
    """The kernel, which takes its input and then its output, and the number of its slices."""
    written, threads = eager.reduction(function, shape, source, aligned, target, multiprocessors())
    return _start(written, threads, threads.sizes), threads.grid[1]


def _start(written: Writer, threads: Threads, sizes: Sequence[int]) -> Start:
    packed = by_value(f"{len(sizes)}{'i' if written.index == int32 else 'q'}", *sizes)
    return partial(_program(written.text).start, written.name, threads.grid, threads.block, packed)


@cache
def _program(text: str) -> Program:
    return Program(text, "--fmad=false")
