"""How an array's elements lie in memory. Strides are in bytes unless a name says otherwise."""

import math
import sys
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from operator import mul
from typing import Any, TypeAlias

import numpy as np
from numpy import ndarray

from minigrad.backend.devices import Array, address, namespace
from minigrad.backend.dtypes import DType, uint8

Ints: TypeAlias = tuple[int, ...]


@lru_cache(maxsize=4096)
def memory_order(shape: Ints, strides: Ints) -> Ints:
    """The axes from the longest stride to the shortest. Axes of size 1 keep their places."""
    long = [axis for axis, size in enumerate(shape) if size > 1]
    ordered = iter(sorted(long, key=lambda axis: -abs(strides[axis])))
    return tuple(next(ordered) if size > 1 else axis for axis, size in enumerate(shape))


@lru_cache(maxsize=4096)
def inverse(order: Ints) -> Ints:
    return tuple(map(order.index, range(len(order))))


def runs(shape: Sequence[int], strides: Sequence[int]) -> tuple[tuple[int, int], ...]:
    """The (size, stride) of each axis, with neighbours merged where one stride serves both."""
    merged: list[tuple[int, int]] = []
    for size, stride in zip(shape, strides, strict=True):
        if size == 1:
            continue
        if merged and merged[-1][1] == size * stride:
            size *= merged.pop()[0]
        merged.append((size, stride))
    return tuple(merged)


@lru_cache(maxsize=4096)
def can_view(shape: Ints, strides: Ints, new_shape: Ints) -> bool:
    """Whether strides alone can give these elements, in their order, the new shape."""
    ends = accumulate((size for size, _ in runs(shape, strides)), mul)
    return 0 in shape or set(ends) <= set(accumulate(new_shape, mul))


@lru_cache(maxsize=4096)
def contiguous_strides(shape: Ints, itemsize: int) -> Ints:
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def repeats(shape: Ints, strides: Ints) -> bool:
    """Whether some elements are one place in memory, as after `expand`."""
    return 0 in strides and any(n > 1 and not step for n, step in zip(shape, strides, strict=True))


@lru_cache(maxsize=2**13)
def result_layout(*operands: tuple[Ints, Ints]) -> tuple[Ints, Ints, int | None]:
    """An elementwise result's shape, for operands of these shapes and strides.

    Unless it is contiguous, also the order of its axes in memory, and the operand that has it.
    """
    shape, *others = {own for own, _ in operands}
    shape = np.broadcast_shapes(shape, *others) if others else shape
    for place, (own, strides) in enumerate(operands):
        if own == shape and not repeats(shape, strides):
            order = memory_order(shape, strides)
            return (shape, (), None) if order == tuple(range(len(shape))) else (shape, order, place)
    return shape, (), None


def extent(shape: Ints, strides: Ints, itemsize: int) -> tuple[int, int]:
    """Where the lowest element begins and the highest ends, counted from the first element."""
    if 0 in shape:
        return 0, 0
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    return sum(n for n in reaches if n < 0), sum(n for n in reaches if n > 0) + itemsize


def allocation_of(array: Array) -> Any:
    """The object that owns the array's memory. All views of that memory give the same one."""
    if not isinstance(array, ndarray):
        return array.data.mem
    base: Any = array
    while (base := getattr(base, "base", None)) is not None:
        array = base if isinstance(base, ndarray) else array
    return array


def bytes_of(array: Array) -> Array:
    """All of the allocation that the array lies in, as a vector of bytes."""
    owner = allocation_of(array)
    if not isinstance(array, ndarray):
        xp = namespace(array)
        size = owner.size or address(array) - owner.ptr + _extent_of(array)[1]  # 0 if foreign
        return xp.ndarray(size, uint8, xp.cuda.MemoryPointer(owner, 0))
    if owner.flags.c_contiguous:
        return owner.reshape(-1).view(uint8)
    low, high = _extent_of(owner)
    lowest = owner[tuple(slice(-1, None) if step < 0 else slice(1) for step in owner.strides)]
    return np.lib.stride_tricks.as_strided(lowest.reshape(1).view(uint8), (high - low,), (1,))


def view_of(memory: Array, offset: int, shape: Ints, strides: Ints, dtype: DType) -> Array:
    """An array on a vector of bytes, whose first element is `offset` bytes in."""
    if 0 in shape:
        return namespace(memory).empty(shape, dtype)
    if isinstance(memory, ndarray):
        return ndarray.__new__(type(memory), shape, dtype, memory, offset, strides)
    return type(memory)(shape, dtype, memory.data + offset, strides)


def strided(array: Array, shape: Ints, strides: Ints) -> Array:
    """A view that begins at the array's first element, and may reach all of its allocation."""
    memory = bytes_of(array)
    return view_of(memory, address(array) - address(memory), shape, strides, array.dtype)


def is_only_view(array: Array) -> bool:
    """Whether this array alone holds its memory in CuPy's pool, for one that `strided` has made."""
    is_pooled = type(array.data.mem) is namespace(array).cuda.memory.PooledMemory
    return is_pooled and sys.getrefcount(array.data.mem) == 2  # The argument is the second.


def _extent_of(array: Array) -> tuple[int, int]:
    return extent(array.shape, array.strides, array.itemsize)
