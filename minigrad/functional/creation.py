"""New Variables: from data, filled with a value, or counting."""

import math
from typing import Any

from minigrad.autograd.variable import Variable
from minigrad.backend import dtypes
from minigrad.backend.devices import DeviceLike, as_device, namespace
from minigrad.backend.dtypes import DType
from minigrad.functional.arguments import shape_of


def tensor(
    data: Any, *, dtype: DType | None = None, device: DeviceLike = None, requires_grad: bool = False
) -> Variable:
    """A Variable that holds a copy of `data`."""
    return Variable(Variable(data, dtype=dtype, device=device).data.copy(), requires_grad)


def full(
    size: Any,
    fill_value: float,
    *,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Variable:
    dtype = dtypes.of_number(fill_value) if dtype is None else dtype
    array = namespace(as_device(device)).full(shape_of([size]), fill_value, dtype)
    return Variable(array, requires_grad)


def zeros(*size: Any, **options: Any) -> Variable:
    """Takes the keywords of `full`, as do `ones` and the `_like` forms."""
    return full(shape_of(size), 0.0, **options)


def ones(*size: Any, **options: Any) -> Variable:
    return full(shape_of(size), 1.0, **options)


def full_like(input: Variable, fill_value: float, **options: Any) -> Variable:
    return new_full(input, input.shape, fill_value, **options)


def zeros_like(input: Variable, **options: Any) -> Variable:
    return full_like(input, 0, **options)


def ones_like(input: Variable, **options: Any) -> Variable:
    return full_like(input, 1, **options)


def new_full(input: Variable, size: Any, fill_value: float, **options: Any) -> Variable:
    return full(size, fill_value, **like(input, options))


def new_zeros(input: Variable, *size: Any, **options: Any) -> Variable:
    return new_full(input, shape_of(size), 0, **options)


def new_ones(input: Variable, *size: Any, **options: Any) -> Variable:
    return new_full(input, shape_of(size), 1, **options)


def like(x: Variable, options: dict[str, Any]) -> dict[str, Any]:
    """The options, with x's dtype and device for those that they leave open."""
    given = {name: value for name, value in options.items() if value is not None}
    return {"dtype": x.dtype, "device": x.device, **given}


def arange(
    start: float,
    end: float | None = None,
    step: float = 1,
    *,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Variable:
    """start, start + step, ... up to but without `end`. `arange(n)` counts from 0."""
    if end is None:
        start, end = 0, start
    if step == 0 or (end - start) * step < 0:
        raise ValueError(f"arange: steps of {step} never get from {start} to {end}")
    values = namespace(as_device(device)).arange(math.ceil((end - start) / step))
    if (start, step) != (0, 1):
        values = start + step * values
    if dtype is None:
        dtype = dtypes.of_number(start + end + step)
    return Variable(values, requires_grad, dtype=dtype)
