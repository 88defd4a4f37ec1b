"""Tokenised sentence pairs, and the batches that an encoder-decoder learns from."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from minigrad.autograd import Variable
from minigrad.backend.devices import Device
from minigrad.data.batching import Batcher, Integers
from minigrad.data.tokenizers import OWN_MARKS, PAD, Marks
from minigrad.functional import Tokens
from minigrad.functional.sequences.lengths import moved_together

IGNORED = -100  # the label of a cell that holds no token


@dataclass(frozen=True)
class PairBatch:
    source: Tokens  # a b c EOS
    target: Tokens  # BOS x y
    labels: Variable  # x y EOS

    def to(self, device: Device) -> "PairBatch":
        return moved_together(self, device)


def pack(
    sources: Sequence[Sequence[int]], targets: Sequence[Sequence[int]], marks: Marks = OWN_MARKS
) -> tuple[Integers, Integers]:
    """Every pair in one array, as BOS a b c EOS BOS x y EOS; and the lengths, (pairs, 2).

    A length counts one of the two marks.
    """
    sentences = list(chain.from_iterable(zip(sources, targets, strict=True)))
    ids = np.fromiter(
        chain.from_iterable((marks.start, *s, marks.end) for s in sentences), np.int32
    )
    return ids, np.fromiter(map(len, sentences), np.int32).reshape(-1, 2) + 1


class Pairs:
    def __init__(self, sources: Sequence[Sequence[int]], targets: Sequence[Sequence[int]]) -> None:
        self._hold(*pack(sources, targets))

    @classmethod
    def from_packed(cls, ids: Integers, lengths: Integers) -> Self:
        """`ids` is read only as batches need it, so it may be memory-mapped."""
        pairs = cls([], [])
        pairs._hold(ids, lengths)
        return pairs

    def batch(self, rows: Integers, batcher: Batcher) -> tuple[PairBatch, int]:
        """These pairs as a batch on the CPU, and its number of labels."""
        source = self._ids[1:].take(self._cells(rows, 0))
        cells = self._cells(rows, 1)
        target, labels = self._ids.take(cells), self._ids[1:].take(cells)
        sources, targets = batcher.sequences(rows, 0), batcher.sequences(rows, 1)
        batch = PairBatch(
            Tokens(batcher.lay_out(source, sources, PAD), sources),
            Tokens(batcher.lay_out(target, targets, PAD), targets),
            batcher.lay_out(labels, targets, IGNORED),
        )
        return batch, len(labels)

    def _hold(self, ids: Integers, lengths: Integers) -> None:
        self._ids, self.lengths = ids, lengths
        self._starts = (lengths + 1).cumsum().reshape(-1, 2)
        self._starts -= lengths + 1

    def _cells(self, rows: Integers, side: int) -> Integers:
        """Where one side's sentences are in `ids`, end to end, each with BOS and without EOS."""
        lengths = self.lengths[rows, side]
        ends = lengths.cumsum()
        shifts = (self._starts[rows, side] - ends + lengths).repeat(lengths)
        return np.arange(len(shifts)) + shifts
