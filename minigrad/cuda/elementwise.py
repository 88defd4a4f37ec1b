"""Launch the generated kernel of one eager elementwise operation.

The host's time counts here, and the number of rows of data may be new at each call. So a kernel is
found by what the operands' layouts have in common, and takes the number of elements as an argument.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from minigrad.backend.devices import Array
from minigrad.backend.dtypes import DType
from minigrad.backend.layouts import Ints, contiguous_strides, inverse, result_layout
from minigrad.backend.symbols import Expression
from minigrad.cuda.codegen import eager
from minigrad.cuda.codegen.threads import FLAT_BLOCK, MANY, flat_pack
from minigrad.cuda.launching import empty, generated_program, is_contiguous, is_usual, packed_sizes


def compute(expression: Expression, inputs: Sequence[Any], outputs: Sequence[Array]) -> None:
    if count := outputs[0].size:
        values = [*inputs, *outputs]
        if flat := _if_flat(values):
            _flat(expression, flat_pack(count), *flat[2][: len(inputs)]).run(values, count)
        else:
            _kernel(expression, *_layouts(values)).run(values, count)


def evaluate(expression: Expression, inputs: list[Any]) -> tuple[list[Array], int | None]:
    """`compute` into new arrays.

    Also says which of the arrays has given them an order other than the contiguous one, if any.
    """
    outputs = []
    if flat := _if_flat(inputs):
        shape, count, dtypes = flat
        for y in expression.outputs:
            outputs.append(empty(shape, y.dtype))
        _flat(expression, flat_pack(count), *dtypes).run(inputs + outputs, count)
        return outputs, None
    kernel, stored, axes, source = _chosen(expression, _layouts(inputs))
    for y in expression.outputs:
        outputs.append(empty(stored, y.dtype).transpose(axes) if axes else empty(stored, y.dtype))
    if kernel:
        kernel.run(inputs + outputs, outputs[0].size)
    return outputs, source


class _Kernel:
    """For operands of given layouts, or with fewer rows. The outputs' layouts come last."""

    __slots__ = ("_last", "_numbers", "_pointers", "_program", "_sizes", "_span", "_writer")

    def __init__(self, expression: Expression, *layouts: Any) -> None:
        (writer, self._pointers, _, self._numbers), threads, sizes = eager.elementwise(
            expression, layouts
        )
        self._writer, self._program = writer, generated_program(writer.text)
        self._sizes, self._span = sizes[1:], FLAT_BLOCK[0] * threads.pack
        self._last: tuple[int, Ints, Any] = 0, (), None

    def run(self, values: list[Any], count: int) -> None:
        """`values` are the inputs, and then the outputs, which have `count` elements."""
        known, grid, sizes = self._last
        if count != known:
            grid = (-(-count // self._span),)
            sizes = packed_sizes(self._writer.index, count, *self._sizes) if self._sizes else count
            self._last = count, grid, sizes
        arguments = [sizes]
        for n in self._pointers:
            arguments.append(values[n])
        for n, kind in self._numbers:
            arguments.append(kind(values[n]))
        self._program.start(self._writer.name, grid, FLAT_BLOCK, arguments)


_kernel = lru_cache(maxsize=2**15)(_Kernel)


def _if_flat(values: Sequence[Any]) -> tuple[Ints, int, list[DType | None]] | None:
    """The shape, size and dtypes, if all arrays are contiguous, aligned and of one shape."""
    dtypes: list[DType | None] = []
    shape, count = None, 0
    for x in values:
        if type(x) is not empty:
            dtypes.append(None)
            continue
        if shape is None:
            shape, count = x.shape, x.size
        elif x.shape != shape:
            return None
        if x.data.ptr % 16 or not is_contiguous(x):
            return None
        dtypes.append(x.dtype)
    return (shape, count, dtypes) if shape and 1 < count < 2**30 else None


@lru_cache(maxsize=2**12)
def _flat(expression: Expression, pack: int, *inputs: DType | None) -> _Kernel:
    shape = (MANY + pack,)  # one that leads to this pack
    dtypes = *inputs, *[y.dtype for y in expression.outputs]
    return _Kernel(
        expression, *[None if x is None else (shape, (x.itemsize,), x, True) for x in dtypes]
    )


def _layouts(values: Sequence[Any]) -> list[Any]:
    layouts: list[Any] = []
    for x in values:
        is_array = type(x) is empty
        layouts.append((x.shape, x.strides, x.dtype, x.data.ptr % 16 == 0) if is_array else None)
    return layouts


class _Evaluation(NamedTuple):
    kernel: _Kernel | None
    stored: Ints  # the outputs' shape in memory
    axes: Ints  # how those axes are turned, if they are
    source: int | None


def _chosen(expression: Expression, layouts: list[Any]) -> _Evaluation:
    """An unusual number of rows takes the kernel of a larger one, where that is safe.

    Both leave the same remainder of 8, so they have the same packs. A kernel is not given the size
    of its outermost axis.
    """
    shape = (layouts[0] or next(filter(None, layouts)))[0]
    if shape and not is_usual(rows := shape[0]):
        larger, similar = (1 << rows.bit_length()) + rows % 8, []
        for x in layouts:
            if x and len(x[0]) >= len(shape):
                if len(x[0]) > len(shape) or x[0][0] not in (1, rows):
                    return _evaluation(expression, *layouts)
                x = ((larger, *x[0][1:]), *x[1:]) if x[0][0] == rows else x
            similar.append(x)
        if (found := _similar(expression, *similar)) is not None:
            return _Evaluation(found.kernel, (rows, *found.stored[1:]), *found[2:])
    return _evaluation(expression, *layouts)


@lru_cache(maxsize=2**13)
def _similar(expression: Expression, *layouts: Any) -> _Evaluation | None:
    """None unless the operands broadcast, and the rows lie outermost in the result."""
    try:
        order = result_layout(*[x[:2] for x in layouts if x])[1]
    except ValueError:
        return None
    return None if order and order[0] != 0 else _evaluation(expression, *layouts)


@lru_cache(maxsize=2**15)
def _evaluation(expression: Expression, *layouts: Any) -> _Evaluation:
    shape, order, source = result_layout(*[x[:2] for x in layouts if x])
    stored, axes = (tuple(shape[a] for a in order), inverse(order)) if order else (shape, ())
    outputs = []
    for y in expression.outputs:
        strides = contiguous_strides(stored, y.dtype.itemsize)
        outputs.append((shape, tuple(strides[a] for a in axes) or strides, y.dtype, True))
    kernel = None if 0 in shape else _Kernel(expression, *layouts, *outputs)
    return _Evaluation(kernel, stored, axes, source)
