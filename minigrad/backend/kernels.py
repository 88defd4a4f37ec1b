"""A description of fusable work, from which the GPU's kernels are written.

Every operation counts through its elements with one flat index. An Access turns that index into
a place in a Buffer. An operation that is inlined into its reader is computed at that place
instead of being loaded from it, so a load is named by a Path: the Accesses that lead to it.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from minigrad.backend.devices import compute_capability
from minigrad.backend.dtypes import HALVES, DType
from minigrad.backend.layouts import Ints, memory_order, runs
from minigrad.backend.symbols import Expression

WIDEST_ROW = 8192  # A row this long fits in the registers of one block of threads.
BAND = 16  # rows, whose columns one warp of a product or of attention can sum as it stores them
MOST_TERMS = 2048  # In longer sums, cuBLASLt's lead over our products outweighs a pass over memory.
FEWEST_IN_BANDS = 2**23  # values of a matrix, for a kernel to sum its bands on the way


@dataclass(eq=False, slots=True)
class Buffer:
    """A piece of memory. Which piece is decided at each run."""

    size: int
    on_gpu: bool
    aligned: bool = True  # whether its address is a multiple of 16


class View(NamedTuple):
    """An array in a Buffer. The offset and strides are in bytes."""

    buffer: Buffer
    offset: int
    shape: Ints
    strides: Ints
    dtype: DType


@dataclass(frozen=True, slots=True)
class Number:
    """A Python number, by its place in a list that is given at each run."""

    slot: int


class Access(NamedTuple):
    """From a flat index to a place, in elements. The runs are (size, stride), outermost first."""

    offset: int
    runs: tuple[tuple[int, int], ...]


Path: TypeAlias = tuple[Access, ...]


@dataclass(eq=False, slots=True)
class Map:
    """output = expression(inputs). The flat index follows the output through memory."""

    output: View
    inputs: tuple[View | Number, ...]
    expression: Expression

    @property
    def count(self) -> int:
        return math.prod(self.output.shape)

    def path_to(self, x: View) -> Path:
        return path_between(self.output.shape, self.output.strides, *x[1:])


@dataclass(eq=False, slots=True)
class Reduce:
    """The "sum", "max" or "min" of a contiguous (outer, n, inner), along its middle axis."""

    output: View
    inputs: tuple[View]
    function: str

    @property
    def count(self) -> int:
        return math.prod(self.inputs[0].shape)

    def path_to(self, x: View) -> Path:
        _, _, shape, strides, _ = self.inputs[0]
        if x is self.output:  # Each of the n terms has the same place in the result.
            outer, inner = x.strides
            return path_between(shape, strides, x.offset, shape, (outer, 0, inner), x.dtype)
        return path_between(shape, strides, *x[1:])


Fusable: TypeAlias = Map | Reduce


@dataclass(eq=False)
class Kernel:
    """Operations that run as one. Each has `count` elements, or one for each row of a reduction."""

    members: list[Fusable]
    count: int
    reduction: Ints | None = None  # (outer, n, inner), the same for all members that reduce
    inlined: Mapping[Buffer, Map] = field(default_factory=dict)
    unstored: set[Buffer] = field(default_factory=set)  # results that only members read

    @staticmethod
    def of(op: Fusable) -> Kernel:
        return Kernel([op], op.count, op.inputs[0].shape if isinstance(op, Reduce) else None)

    def path_to(self, op: Fusable) -> Path:
        """From the kernel's index to a member's own."""
        return () if op.count == self.count else row_path(self.reduction or ())


def is_by_rows(reduction: Ints | None) -> bool:
    """Whether a kernel holds whole rows, so that it can go on to use what it has reduced."""
    return reduction is not None and reduction[2] == 1 and reduction[1] <= WIDEST_ROW


def can_tile(rows: int, terms: int, columns: int, dtype: DType) -> bool:
    """Whether our own product, that of cuda/products/tiled.cuh, can run on the process's GPU."""
    fits = 0 < rows < 2**30 and all(0 < n < 2**23 and n % 8 == 0 for n in (terms, columns))
    return fits and dtype in HALVES and compute_capability() == 90


def is_summed_by_bands(rows: int, inputs: int, outputs: int, dtype: DType) -> bool:
    """Whether a linear layer on the GPU takes its bias's gradient over each BAND first.

    That is for a large layer that widens, as one before a ReLU or attention does. The kernel that
    makes the terms can then do this step.
    """
    widens = 2 * inputs <= outputs <= 8 * inputs
    return widens and rows % BAND == 0 and rows * outputs >= FEWEST_IN_BANDS and dtype in HALVES


def row_path(reduction: Ints) -> Path:
    """From an element to the number of its row."""
    return (Access(0, runs(reduction[:2], (1, 0))),)


@lru_cache(maxsize=2**14)
def path_between(
    space: Ints, layout: Ints, offset: int, shape: Ints, strides: Ints, dtype: DType
) -> Path:
    """From the index of an array with shape `space` and strides `layout`, to another's elements."""
    size = dtype.itemsize
    steps = [step // size if n > 1 else 0 for n, step in zip(shape, strides, strict=True)]
    steps = [0] * (len(space) - len(shape)) + steps
    order = memory_order(space, layout)
    access = Access(offset // size, runs([space[a] for a in order], [steps[a] for a in order]))
    same_place = access.offset == 0 and [step for _, step in access.runs] in ([], [1])
    return () if same_place else (access,)
