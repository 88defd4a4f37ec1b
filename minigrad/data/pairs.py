"""Tokenised sentence pairs, and the batches that an encoder-decoder learns from."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from minigrad.autograd import Variable
from minigrad.backend.devices import Device
from minigrad.data.batching import Batcher, Integers
from minigrad.data.tokenizers import BOS, EOS, PAD
from minigrad.functional import Tokens

IGNORED = -100  # the label of a cell that holds no token


@dataclass(frozen=True)
class PairBatch:
    source: Tokens  # a b c EOS
    target: Tokens  # BOS x y
    labels: Variable  # x y EOS

    def to(self, device: Device) -> "PairBatch":
        return PairBatch(self.source.to(device), self.target.to(device), self.labels.to(device))


class Sentences:
    """Many sentences in one array, each between BOS and EOS."""

    def __init__(self, sentences: Sequence[Sequence[int]]) -> None:
        self._ids = np.fromiter(chain.from_iterable((BOS, *s, EOS) for s in sentences), np.int32)
        self.lengths = np.array([len(s) + 1 for s in sentences])  # with one of the two marks
        self._starts = (self.lengths + 1).cumsum() - (self.lengths + 1)

    def gather(self, rows: Integers) -> tuple[Integers, Integers]:
        """These sentences end to end, twice: each after BOS, and each before EOS."""
        lengths = self.lengths[rows]
        shifts = self._starts[rows] - (lengths.cumsum() - lengths)
        cells = np.arange(lengths.sum()) + shifts.repeat(lengths)
        return self._ids[cells], self._ids[cells + 1]


class Pairs:
    def __init__(self, sources: Sequence[Sequence[int]], targets: Sequence[Sequence[int]]) -> None:
        self._sources, self._targets = Sentences(sources), Sentences(targets)
        self.lengths = np.stack([self._sources.lengths, self._targets.lengths], 1)

    def batch(self, rows: Integers, batcher: Batcher) -> tuple[PairBatch, int]:
        """These pairs as a batch on the CPU, and its number of labels."""
        _, source = self._sources.gather(rows)
        target, labels = self._targets.gather(rows)
        sources, targets = batcher.sequences(rows, 0), batcher.sequences(rows, 1)
        batch = PairBatch(
            Tokens(batcher.lay_out(source, sources, PAD), sources),
            Tokens(batcher.lay_out(target, targets, PAD), targets),
            batcher.lay_out(labels, targets, IGNORED),
        )
        return batch, len(labels)
