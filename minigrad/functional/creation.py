"""New Variables: from data, filled with a value, or counting."""

import math
from typing import Any

from minigrad.autograd.primitives import copied, filled
from minigrad.autograd.replaceable import on_arrays
from minigrad.autograd.variable import Variable
from minigrad.backend import dtypes
from minigrad.backend.defaults import defaults
from minigrad.backend.devices import Array, DeviceLike, as_device, namespace
from minigrad.backend.dtypes import DType, supported
from minigrad.backend.errors import ArgumentError
from minigrad.functional.arguments import shape_of

__all__ = [
    "arange",
    "as_tensor",
    "empty",
    "empty_like",
    "eye",
    "full",
    "full_like",
    "is_floating_point",
    "is_tensor",
    "linspace",
    "numel",
    "ones",
    "ones_like",
    "tensor",
    "zeros",
    "zeros_like",
]


def tensor(
    data: Any, *, dtype: DType | None = None, device: DeviceLike = None, requires_grad: bool = False
) -> Variable:
    """A Variable that holds a copy of `data`."""
    return copied(as_tensor(data, dtype, device).detach()).requires_grad_(requires_grad)


def as_tensor(data: Any, dtype: DType | None = None, device: DeviceLike = None) -> Variable:
    """`data` as a Variable, copied only if it must be. A Variable stays in the graph."""
    if isinstance(data, Variable):
        return data.to(device=device, dtype=dtype)
    first = data
    while isinstance(first, list | tuple) and first:
        first = first[0]
    if isinstance(first, Variable):
        data = _with_numbers(data)
    return Variable(data, dtype=dtype, device=defaults.device if device is None else device)


def _with_numbers(data: Any) -> Any:
    """In a list, a Variable of one element counts as a number, whatever its shape."""
    if isinstance(data, list | tuple):
        return [_with_numbers(x) for x in data]
    return data.reshape(()) if isinstance(data, Variable) and data.numel() == 1 else data


def numel(input: Variable) -> int:
    return input.numel()


def is_floating_point(input: Variable) -> bool:
    return input.is_floating_point()


def is_tensor(obj: object) -> bool:
    return isinstance(obj, Variable)


def full(
    size: Any,
    fill_value: float,
    *,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Variable:
    fill_value = _number(fill_value)
    dtype = dtypes.of_number(fill_value) if dtype is None else dtype
    y = filled(shape_of([size]), fill_value, supported(dtype), as_device(device))
    return y.requires_grad_(requires_grad)


def zeros(*sizes: Any, size: Any = (), **options: Any) -> Variable:
    """Takes the keywords of `full`, as do `ones` and the `_like` forms."""
    return full(shape_of(sizes or [size]), 0.0, **options)


def ones(*sizes: Any, size: Any = (), **options: Any) -> Variable:
    return full(shape_of(sizes or [size]), 1.0, **options)


def empty(*size: Any, **options: Any) -> Variable:
    """Zeros, so that no result can depend on what the memory held."""
    return zeros(*size, **options)


def full_like(input: Variable, fill_value: float, **options: Any) -> Variable:
    return new_full(input, input.shape, fill_value, **options)


def zeros_like(input: Variable, **options: Any) -> Variable:
    return full_like(input, 0, **options)


def ones_like(input: Variable, **options: Any) -> Variable:
    return full_like(input, 1, **options)


def empty_like(input: Variable, **options: Any) -> Variable:
    return zeros_like(input, **options)


def new_tensor(input: Variable, data: Any, **options: Any) -> Variable:
    return tensor(data, **like(input, options))


def new_full(input: Variable, size: Any, fill_value: float, **options: Any) -> Variable:
    return full(size, fill_value, **like(input, options))


def new_zeros(input: Variable, *sizes: Any, size: Any = (), **options: Any) -> Variable:
    return new_full(input, shape_of(sizes or [size]), 0, **options)


def new_ones(input: Variable, *sizes: Any, size: Any = (), **options: Any) -> Variable:
    return new_full(input, shape_of(sizes or [size]), 1, **options)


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
    start, end, step = map(_number, (start, end, step))
    if step == 0 or (end - start) * step < 0:
        raise ArgumentError(f"arange: steps of {step} never get from {start} to {end}")
    values = _counting(math.ceil((end - start) / step), namespace(as_device(device)))
    if (start, step) != (0, 1):
        whole = isinstance(start + step, int)
        values = start + step * (values if whole else values.double())
    if dtype is None:
        dtype = dtypes.of_number(start + end + step)
    return Variable(values, requires_grad, dtype=dtype)


@on_arrays
def _counting(count: int, xp: Any) -> Array:
    return xp.arange(count)


def linspace(
    start: float,
    end: float,
    steps: int,
    *,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Variable:
    """Evenly spaced values, of which the first is `start` and the last is `end`."""
    if steps < 0:
        raise ArgumentError(f"linspace: steps must not be negative, but is {steps}")
    start, end = _number(start), _number(end)
    places = _counting(steps, namespace(as_device(device)))
    values = places.double() * float(end - start) / max(steps - 1, 1) + start
    values = values.masked_fill(places == max(steps - 1, 1), end)
    return Variable(values, requires_grad, dtype=defaults.dtype if dtype is None else dtype)


def eye(
    n: int,
    m: int | None = None,
    *,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Variable:
    """An (n, m) matrix with ones on its diagonal."""
    m = n if m is None else m
    if min(n, m) < 0:
        raise ArgumentError(f"eye: cannot make a matrix of shape {n, m}")
    same = arange(n, device=device).unsqueeze(1) == arange(m, device=device)
    return Variable(same, requires_grad, dtype=defaults.dtype if dtype is None else dtype)


def _number(value: Any) -> float:
    """A Python number, also for a NumPy scalar or a Variable that holds one."""
    return value if isinstance(value, int | float) else value.item()
