"""Which sentences share a batch, and the shape of the buffer that holds them."""

from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

from minigrad.autograd import Variable
from minigrad.functional import Sequences

Integers: TypeAlias = np.ndarray[Any, np.dtype[np.integer[Any]]]


class Batcher(Protocol):
    def plan(self, random: np.random.Generator) -> list[Integers]:
        """One epoch: the rows of each batch, in an order that depends on `random` alone."""

    def sequences(self, rows: Integers, side: int) -> Sequences:
        """Where the sentences lie on one side of a batch."""

    def lay_out(self, ids: Integers, sequences: Sequences, fill: int) -> Variable:
        """The buffer for `ids`, which are those sentences joined end to end."""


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

    def sequences(self, rows: Integers, side: int) -> Sequences:
        if not self.one_shape:
            return Sequences.from_lengths(self.lengths[rows, side])
        return Sequences.from_lengths(
            self.lengths[rows, side],
            capacity=self.capacity,
            max_sequences=self.max_sequences,
            max_length=self.max_length,
        )

    def lay_out(self, ids: Integers, sequences: Sequences, fill: int) -> Variable:
        buffer = np.full(sequences.capacity, fill, np.int64)
        buffer[: len(ids)] = ids
        return Variable(buffer)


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

    def sequences(self, rows: Integers, side: int) -> Sequences:
        width = int(self.widths[rows[0]])
        height = self.heights[width]
        return Sequences.from_lengths(
            self.lengths[rows, side],
            capacity=height * width,
            max_sequences=height,
            max_length=width,
        )

    def lay_out(self, ids: Integers, sequences: Sequences, fill: int) -> Variable:
        buffer = np.full((sequences.max_sequences, sequences.max_length), fill, np.int64)
        buffer[sequences.index.data[: len(ids)], sequences.positions.data[: len(ids)]] = ids
        return Variable(buffer)


def _shuffled(batches: list[Integers], random: np.random.Generator) -> list[Integers]:
    return [batches[index] for index in random.permutation(len(batches))]
