"""Put Variables together along an axis, and take them apart."""

import itertools
from collections.abc import Sequence
from functools import reduce
from typing import Any

from minigrad.autograd.function import Context, Function
from minigrad.autograd.modes import mode
from minigrad.autograd.primitives import allocate, compute
from minigrad.autograd.variable import Variable, wrap
from minigrad.backend.devices import Array, address
from minigrad.backend.dtypes import promote
from minigrad.backend.errors import ArgumentError
from minigrad.backend.layouts import allocation_of, memory_order, strided
from minigrad.backend.symbols import conversion
from minigrad.functional.arguments import axis_of, check_variables
from minigrad.functional.casting import cast
from minigrad.functional.mirrors import inherit_layout
from minigrad.functional.shape.views import atleast_3d, reshaped, unsqueeze

__all__ = [
    "cat",
    "chunk",
    "column_stack",
    "concat",
    "dstack",
    "hsplit",
    "hstack",
    "split",
    "split_with_sizes",
    "stack",
    "tensor_split",
    "unbind",
    "vsplit",
    "vstack",
]


class Cat(Function):
    @staticmethod
    def forward(ctx: Context, axis: int, *pieces: Variable) -> Variable:
        ctx.axis, ctx.sizes = axis, [x.shape[axis] for x in pieces]
        first = pieces[0]
        shape = (*first.shape[:axis], sum(ctx.sizes), *first.shape[axis + 1 :])
        orders = {memory_order(x.shape, x.raw_array.strides) for x in pieces}
        channels_last = (0, *range(2, len(shape)), 1)
        order = channels_last if len(shape) > 3 and orders == {channels_last} else ()
        y = allocate(shape, first.dtype, first.raw_array, order)
        for place, x in zip(_cut(y, ctx.sizes, axis), pieces, strict=True):
            compute(conversion(x.dtype, y.dtype), [x], [wrap(place, y.raw_storage)])
        if order:
            inherit_layout(y, first)
        return y

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Variable | None, ...]:
        return None, *Split.apply(dy, ctx.sizes, ctx.axis)


class Split(Function):
    @staticmethod
    def forward(ctx: Context, x: Variable, sizes: list[int], axis: int) -> tuple[Variable, ...]:
        ctx.axis = axis
        return tuple([wrap(piece, x.raw_storage) for piece in _cut(x, sizes, axis)])

    @staticmethod
    def backward(ctx: Context, *dys: Variable) -> tuple[Variable, None, None]:
        side_by_side = len(dys) > 1 and len({id(allocation_of(dy.raw_array)) for dy in dys}) == 1
        whole = _joined(dys, ctx.axis) if side_by_side and not mode.grad_enabled else None
        return Cat.apply(ctx.axis, *dys) if whole is None else whole, None, None


def _cut(x: Variable, sizes: list[int], axis: int) -> list[Array]:
    before = (slice(None),) * axis
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    array = x.raw_array
    return [array[*before, begin:end] for begin, end in bounds]


def _joined(pieces: Sequence[Variable], axis: int) -> Variable | None:
    """The pieces as one view, if a kernel has written them side by side, as attention's does."""
    first = pieces[0].raw_array
    start = address(first)
    for x in pieces:
        if (address(x.raw_array), x.raw_array.strides) != (start, first.strides) or 1 in x.shape:
            return None
        start += x.shape[axis] * first.strides[axis]
    shape = (*first.shape[:axis], sum(x.shape[axis] for x in pieces), *first.shape[axis + 1 :])
    return wrap(strided(first, shape, first.strides), pieces[0].raw_storage.alias())


def cat(tensors: Sequence[Variable], dim: int = 0) -> Variable:
    _check_pieces("cat", tensors)
    dtype = reduce(promote, [x.dtype for x in tensors])
    # As in PyTorch, an empty vector joins any shape, so that a loop can start from one.
    tensors = [x for x in tensors if x.shape != (0,)] or tensors
    shapes = [x.shape for x in tensors]
    axis = axis_of("cat", dim, len(shapes[0]))
    if () in shapes or len({(len(s), s[:axis], s[axis + 1 :]) for s in shapes}) > 1:
        raise ArgumentError(f"cat: shapes {shapes} must have dim {dim}, and differ in no other")
    return Cat.apply(axis, *[cast(x, dtype) for x in tensors])


concat = cat


def hstack(tensors: Sequence[Variable]) -> Variable:
    """Join along the second axis, or along the only one."""
    _check_pieces("hstack", tensors)
    return cat([x.reshape(x.shape or 1) for x in tensors], int(tensors[0].ndim > 1))


def vstack(tensors: Sequence[Variable]) -> Variable:
    """Join along the first axis. A vector counts as one row."""
    _check_pieces("vstack", tensors)
    return cat([x if x.ndim > 1 else x.reshape(1, x.numel()) for x in tensors])


def dstack(tensors: Sequence[Variable]) -> Variable:
    """Join along the third axis, after `atleast_3d`."""
    _check_pieces("dstack", tensors)
    return cat([atleast_3d(x) for x in tensors], 2)


def column_stack(tensors: Sequence[Variable]) -> Variable:
    """Join along the second axis. A vector counts as one column."""
    _check_pieces("column_stack", tensors)
    return cat([x if x.ndim > 1 else x.reshape(x.numel(), 1) for x in tensors], 1)


def stack(tensors: Sequence[Variable], dim: int = 0) -> Variable:
    _check_pieces("stack", tensors)
    if len({x.shape for x in tensors}) > 1:
        raise ArgumentError(f"stack: shapes {[x.shape for x in tensors]} must be equal")
    axis = axis_of("stack", dim, tensors[0].ndim + 1)
    return cat([unsqueeze(x, axis) for x in tensors], axis)


def split(
    tensor: Variable, split_size_or_sections: int | Sequence[int], dim: int = 0
) -> tuple[Variable, ...]:
    """Views of the listed sizes, or of one size with a shorter last piece."""
    axis, length = _axis_and_length("split", tensor, dim)
    sizes: Any = split_size_or_sections
    if not isinstance(sizes, Sequence):
        starts = range(0, length, sizes) if sizes > 0 else ()
        sizes = [min(sizes, length - start) for start in starts] or [min(sizes, 0)]
    if sum(sizes) != length or min(sizes, default=0) < 0:
        raise ArgumentError(f"split: cannot split a length of {length} by {split_size_or_sections}")
    return Split.apply(tensor, list(sizes), axis)


def split_with_sizes(
    input: Variable, split_sizes: Sequence[int], dim: int = 0
) -> tuple[Variable, ...]:
    return split(input, list(split_sizes), dim)


def tensor_split(
    input: Variable, indices: int | Sequence[int] | Variable, dim: int = 0
) -> tuple[Variable, ...]:
    """Views between the listed places, or so many views whose sizes differ by 1 at most."""
    axis, length = _axis_and_length("tensor_split", input, dim)
    cuts: Any = indices
    cuts = cuts.tolist() if isinstance(cuts, Variable) else cuts
    if isinstance(cuts, Sequence):
        bounds = itertools.pairwise([0, *cuts, length])
        return tuple(input[*[slice(None)] * axis, begin:end] for begin, end in bounds)
    if cuts < 1:
        raise ArgumentError(f"tensor_split: sections must be at least 1, not {cuts}")
    size, longer = divmod(length, cuts)
    return split(input, [size + 1] * longer + [size] * (cuts - longer), axis)


def hsplit(input: Variable, indices: int | Sequence[int]) -> tuple[Variable, ...]:
    """`tensor_split` of the columns, or of a vector. A number of sections must divide them."""
    return _evenly("hsplit", input, indices, min(input.ndim - 1, 1))


def vsplit(input: Variable, indices: int | Sequence[int]) -> tuple[Variable, ...]:
    return _evenly("vsplit", input, indices, 0)


def _evenly(name: str, x: Variable, indices: int | Sequence[int], dim: int) -> tuple[Variable, ...]:
    axis, length = _axis_and_length(name, x, dim)
    if isinstance(indices, int) and (indices < 1 or length % indices):
        raise ArgumentError(f"{name}: a length of {length} has no {indices} equal sections")
    return tensor_split(x, indices, axis)


def chunk(input: Variable, chunks: int, dim: int = 0) -> tuple[Variable, ...]:
    """At most `chunks` views of one size, but for a shorter last one."""
    axis, length = _axis_and_length("chunk", input, dim)
    if chunks < 1:
        raise ArgumentError(f"chunk: chunks must be at least 1, not {chunks}")
    if length % chunks == 0:
        return Split.apply(input, [length // chunks] * chunks, axis)
    return split(input, -(-length // chunks), axis)


def unbind(input: Variable, dim: int = 0) -> tuple[Variable, ...]:
    axis, length = _axis_and_length("unbind", input, dim)
    shape = input.shape[:axis] + input.shape[axis + 1 :]
    return tuple([reshaped(x, shape) for x in Split.apply(input, [1] * length, axis)])


def _check_pieces(name: str, pieces: Sequence[Variable]) -> None:
    if isinstance(pieces, Variable) or len(pieces) == 0:
        raise ArgumentError(f"{name}: expected a list of at least one Variable")
    check_variables(name, *pieces)


def _axis_and_length(name: str, x: Variable, dim: int) -> tuple[int, int]:
    if x.ndim == 0:
        raise ArgumentError(f"{name}: a 0-d Variable has no axis to cut")
    axis = axis_of(name, dim, x.ndim)
    return axis, x.shape[axis]
