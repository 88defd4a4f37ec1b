"""All work on arrays passes through here, so that `mg.compile` sees it.

There are three kinds: `compute` for elementwise formulas and copies, `reduce` for sums and
extremes, and a `Primitive` for everything else. The first two can be fused, and have one kernel
generator on the GPU. Taking a view does no work on an array, so it does not pass through here.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from minigrad.autograd.modes import mode
from minigrad.autograd.variable import Variable, wrap
from minigrad.backend import host
from minigrad.backend.devices import Array, Device, namespace
from minigrad.backend.dtypes import DType, widened
from minigrad.backend.layouts import Ints, inverse
from minigrad.backend.symbols import Expression, conversion


class Primitive(NamedTuple):
    """A function of Variables that the compiler calls as it is, without looking inside."""

    name: str
    run: Callable[..., Any]
    edits: Sequence[int] | None  # the places of the arguments that it changes; None if unknown


def allocate(shape: Ints, dtype: DType, place: Array | Device, order: Ints = ()) -> Variable:
    """A Variable with no values yet, on the device of `place`.

    `order` lists its axes as they lie in memory, outermost first. The default is contiguous.
    """
    make = namespace(place).ndarray
    if order:
        x = wrap(make([shape[axis] for axis in order], dtype).transpose(inverse(order)))
    else:
        x = wrap(make(shape, dtype))
    if mode.trace is not None:
        mode.trace.allocated(x)
    return x


def compute(expression: Expression, inputs: Sequence[Any], outputs: list[Variable]) -> None:
    """Fill the outputs, which have one shape and layout. The inputs broadcast, or are numbers."""
    if mode.trace is not None:
        mode.trace.compute(expression, inputs, outputs)
    else:
        compute_now(expression, inputs, outputs)


def compute_now(expression: Expression, inputs: Sequence[Any], outputs: list[Variable]) -> None:
    arrays = [x.raw_array if isinstance(x, Variable) else x for x in inputs]
    results = [y.raw_array for y in outputs]
    kernels_for(not isinstance(results[0], ndarray)).compute(expression, arrays, results)


def reduce(function: str, x: Variable, sizes: Ints, shape: Ints, dtype: DType) -> Variable:
    """The "sum", "max" or "min" of the contiguous x, in `shape`.

    x is taken to have the `sizes` (outer, n, inner), of which the middle one is reduced.
    """
    array = x.raw_array
    y = allocate(shape, dtype, array)
    if mode.trace is None:
        kernels_for(not isinstance(array, ndarray)).reduce(function, array, y.raw_array, sizes)
    else:
        terms = wrap(array.reshape(sizes), x.raw_storage)
        mode.trace.reduce(function, terms, wrap(y.raw_array.reshape(sizes[::2]), y.raw_storage))
    return y


def reduce_now(function: str, x: Variable, y: Variable) -> None:
    kernels_for(x.is_cuda).reduce(function, x.raw_array, y.raw_array, x.raw_array.shape)


def assign(target: Variable, source: Variable) -> None:
    """Copy values in place. The source broadcasts, and shares no memory with the target."""
    target.raw_storage.count_edit()
    compute(conversion(source.raw_array.dtype, target.raw_array.dtype), [source], [target])


def copied(x: Variable, dtype: DType | None = None) -> Variable:
    """A contiguous copy of x that is not part of the graph."""
    array = x.raw_array
    y = allocate(array.shape, array.dtype if dtype is None else dtype, array)
    compute(conversion(array.dtype, y.raw_array.dtype), [x], [y])
    return y


def filled(shape: Ints, value: float, dtype: DType, device: Device) -> Variable:
    y = allocate(shape, dtype, device)
    compute(conversion(widened(dtype), dtype), [np.asarray(value, widened(dtype)).item()], [y])
    return y


@cache
def kernels_for(on_gpu: bool) -> Any:
    """The module whose `compute` and `reduce` do the work on this device's arrays."""
    if not on_gpu:
        return host
    from minigrad.cuda import generated  # loads CuPy

    return generated
