"""The CPU's elementwise formulas and reductions, in NumPy."""

import importlib
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from minigrad.backend.devices import Array
from minigrad.backend.dtypes import FLOATS, float64
from minigrad.backend.layouts import Ints
from minigrad.backend.meta import NO_VALUES, MetaArray
from minigrad.backend.quiet import is_quiet, quietly
from minigrad.backend.symbols import Expression, Symbol

LONG = 2**14  # terms, beyond which adding one after another loses float32's last three digits


def compute(expression: Expression, inputs: Sequence[Any], outputs: Sequence[Array]) -> None:
    if not is_quiet():
        return quietly(compute, expression, inputs, outputs)
    if type(outputs[0]) is MetaArray:
        return None
    if MetaArray in map(type, inputs):
        raise RuntimeError(NO_VALUES)
    values = {
        symbol: x if isinstance(x, np.ndarray) else symbol.dtype.type(x)
        for symbol, x in zip(expression.inputs, inputs, strict=True)
    }
    places = dict(zip(expression.outputs, outputs, strict=True))
    for step in expression.steps:
        operands = [values[x] if isinstance(x, Symbol) else x for x in step.operands]
        function, place = array_function(np, step.function), places.get(step)
        if function is None:
            values[step] = operands[0].astype(step.dtype) if place is None else operands[0]
        elif isinstance(function, np.ufunc) and place is not None:
            values[step] = function(*operands, out=place, casting="unsafe")
        else:
            values[step] = function(*operands).astype(step.dtype, copy=False)
        if place is not None and values[step] is not place:
            place[...] = values[step]
            values[step] = place
    for symbol, place in zip(expression.outputs, outputs, strict=True):
        if values[symbol] is not place:
            place[...] = values[symbol]
    return None


def reduce(function: str, x: Array, y: Array, sizes: Ints) -> None:
    if not is_quiet():
        return quietly(reduce, function, x, y, sizes)
    x, y = x.reshape(sizes), y.reshape(sizes[::2])
    x = x.astype(y.dtype, copy=False) if x.dtype in FLOATS or function != "sum" else x
    if function != "sum":
        getattr(x, function)(1, out=y)
    elif x.shape[1] > LONG and x.shape[2] > 1 and x.dtype in FLOATS:
        # NumPy adds in pairs along the last axis, but one after another along the others.
        y[...] = x.sum(1, dtype=float64)
    else:
        x.sum(1, y.dtype, out=y)
    return None


@cache
def array_function(xp: Any, name: str) -> Callable[..., Any] | None:
    """NumPy's, CuPy's or SciPy's function of that name. A change of type has none."""
    if name == "astype":
        return None
    if hasattr(xp, name):
        return getattr(xp, name)
    special = importlib.import_module("scipy.special" if xp is np else "cupyx.scipy.special")
    return getattr(special, name)
