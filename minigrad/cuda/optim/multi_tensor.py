"""The tables of addresses that let one launch work on many tensors. See multi_tensor.cuh."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple

from minigrad.backend.devices import Array
from minigrad.backend.dtypes import DType, widened
from minigrad.backend.replacements import require
from minigrad.cuda.launching import Program, Struct, by_value, ceil_div, is_contiguous, program

TENSORS = 64  # a launch's arguments must fit in 4 KB
ARRAYS, CHUNK = 5, 8192

_dtype = attrgetter("dtype")


class Launch(NamedTuple):
    table: Struct
    tensors: int
    blocks: int


def kernels_for(file: str, tensors: Sequence[Array], *others: Array) -> Program:
    dtype = tensors[0].dtype
    require(are_all(dtype, tensors), "the tensors must have one dtype")
    require(all(map(is_contiguous, (*tensors, *others))), "all must be contiguous")
    return program(file, T=dtype, Real=widened(dtype), TENSORS=TENSORS, CHUNK=CHUNK)


def are_all(dtype: DType, tensors: Sequence[Array]) -> bool:
    return set(map(_dtype, tensors)) <= {dtype}


def launches_for(*columns: Sequence[Array]) -> Iterator[Launch]:
    """Column n fills the tables' array n, with null pointers if it is empty."""
    for start in range(0, len(columns[0]), TENSORS):
        sizes = [x.size for x in columns[0][start : start + TENSORS]]
        *firsts, blocks = accumulate([ceil_div(size, CHUNK) for size in sizes], initial=0)
        addresses = [[x.data.ptr for x in column[start : start + TENSORS]] for column in columns]
        fields = firsts + [2**62] * (TENSORS - len(sizes))
        for row in (sizes, *addresses, *[[]] * (ARRAYS - len(columns))):
            fields += row + [0] * (TENSORS - len(row))
        yield Launch(by_value(f"{len(fields)}q", *fields), len(sizes), blocks)
