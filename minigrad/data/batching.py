"""Which sentences share a batch, and the shape of the buffer that holds them."""

from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

from minigrad.autograd import Variable
from minigrad.functional import Sequences, Tokens

Integers: TypeAlias = np.ndarray[Any, np.dtype[np.integer[Any]]]


class Batcher(Protocol):
    def plan(self, random: np.random.Generator) -> list[Integers]:
        """One epoch: the rows of each batch, in an order that depends on `random` alone."""

    def lay_out(self, ids: Integers, rows: Integers, side: int, fill: int) -> Tokens:
        """One side of a batch, from the `ids` of its sentences joined end to end."""


@dataclass
class PackedBatcher:
    """Sentences end to end, at most `batch_tokens` tokens on each side.

    With `one_shape`, every batch has the same buffers, so one CUDA graph serves them all.
    """

    lengths: Integers  # (examples, sides)
    batch_tokens: int
    group_by_length: bool
    one_shape: bool

    def __post_init__(self) -> None:
        self.max_length = int(self.lengths.max())
        self.capacity = max(self.batch_tokens, self.max_length)
        # Room for the shortest sentences if they come together; if not, for a quarter more than
        # the average batch holds. Attention without its kernel pads to this many.
        usual = self.lengths.max(1).min() if self.group_by_length else self.lengths.mean(0).max()
        room = self.capacity / usual * (1 if self.group_by_length else 1.25)
        self.max_sequences = min(int(room) + 8, len(self.lengths))

    def plan(self, random: np.random.Generator) -> list[Integers]:
        order = random.permutation(len(self.lengths))
        if self.group_by_length:
            order = order[self.lengths[order].max(1).argsort(kind="stable")]
        totals = np.pad(self.lengths[order].T.cumsum(1), [(0, 0), (1, 0)])
        batches: list[Integers] = []
        start = 0
        while start < len(order):
            ends = [side.searchsorted(side[start] + self.capacity, "right") - 1 for side in totals]
            end = min(*ends, start + self.max_sequences)
            batches.append(order[start:end])
            start = end
        return _shuffled(batches, random) if self.group_by_length else batches

    def lay_out(self, ids: Integers, rows: Integers, side: int, fill: int) -> Tokens:
        lengths = self.lengths[rows, side]
        capacity, max_sequences, max_length = (
            (self.capacity, self.max_sequences, self.max_length)
            if self.one_shape
            else (len(ids), len(rows), int(lengths.max()))
        )
        buffer = np.full(capacity, fill, np.int64)
        buffer[: len(ids)] = ids
        sequences = Sequences.from_lengths(
            lengths, capacity=capacity, max_sequences=max_sequences, max_length=max_length
        )
        return Tokens(Variable(buffer), sequences)


@dataclass
class PaddedBatcher:
    """A sentence a row, padded to a power of two, at most `batch_tokens` cells on each side."""

    lengths: Integers  # (examples, sides)
    batch_tokens: int

    def __post_init__(self) -> None:
        self.widths = 2 ** np.ceil(np.log2(self.lengths.max(1).clip(min=8))).astype(int)
        widths, counts = np.unique(self.widths, return_counts=True)
        heights = (self.batch_tokens // widths).clip(1, counts)
        self.heights = dict(zip(widths.tolist(), heights.tolist(), strict=True))

    def plan(self, random: np.random.Generator) -> list[Integers]:
        batches: list[Integers] = []
        for width, height in self.heights.items():
            rows = random.permutation(np.flatnonzero(self.widths == width))
            batches += np.array_split(rows, -(-len(rows) // height))
        return _shuffled(batches, random)

    def lay_out(self, ids: Integers, rows: Integers, side: int, fill: int) -> Tokens:
        width = int(self.widths[rows[0]])
        arrays = np.split(ids, self.lengths[rows, side].cumsum()[:-1])
        return Tokens.padded(arrays, max_sequences=self.heights[width], max_length=width, fill=fill)


def _shuffled(batches: list[Integers], random: np.random.Generator) -> list[Integers]:
    return [batches[index] for index in random.permutation(len(batches))]
