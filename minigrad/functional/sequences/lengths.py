"""Batches of sequences, whose lengths are data, and the attention masks that follow from them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from minigrad.autograd.tree import map_leaves, variables_in
from minigrad.autograd.variable import Variable, moved, wrap
from minigrad.backend.devices import CPU, Array, DeviceLike, as_device
from minigrad.backend.dtypes import int32
from minigrad.backend.errors import ArgumentError
from minigrad.backend.layouts import view_of
from minigrad.functional.creation import arange


@dataclass(frozen=True, eq=False)
class Sequences:
    """Where each sequence lies in a buffer of rows that holds them end to end.

    Every shape is a bound that the caller chose, not a property of the batch, so one compiled step
    serves all batches. Spare sequences are empty, and spare rows come last. `from_lengths` checks
    the bounds; whoever fills in the fields directly must keep every length within `max_length`.
    """

    offsets: Variable  # (max_sequences + 1,): sequence b has rows offsets[b] to offsets[b + 1]
    index: Variable  # (capacity,): each row's sequence; max_sequences for a spare row
    positions: Variable  # (capacity,): each row's place in its sequence; 0 for a spare row
    max_length: int

    @staticmethod
    def from_lengths(
        lengths: Any,
        *,
        capacity: int | None = None,
        max_sequences: int | None = None,
        max_length: int | None = None,
    ) -> Sequences:
        """Sequences on the CPU. A bound that is left out is as tight as can be."""
        lengths = np.asarray(lengths)
        if lengths.ndim != 1 or (
            lengths.size and (lengths.dtype.kind not in "iu" or lengths.min() < 0)
        ):
            raise ArgumentError("Sequences: lengths must be a list of whole numbers, none negative")
        lengths = lengths.astype(np.int64)
        count, ends = len(lengths), lengths.cumsum()
        total = int(ends[-1]) if count else 0
        capacity = _bound("capacity", capacity, total)
        max_sequences = _bound("max_sequences", max_sequences, count)
        max_length = _bound("max_length", max_length, int(lengths.max(initial=0)))
        offsets, index, positions = (
            np.empty(n, np.int32) for n in (max_sequences + 1, capacity, capacity)
        )
        offsets[:count], offsets[count:] = ends - lengths, total
        index[:total], index[total:] = (
            np.arange(count, dtype=np.int32).repeat(lengths),
            max_sequences,
        )
        positions[:total] = np.arange(total, dtype=np.int32) - offsets[:count].repeat(lengths)
        positions[total:] = 0
        return Sequences(Variable(offsets), Variable(index), Variable(positions), max_length)

    @staticmethod
    def of_equal_length(count: int, length: int, device: DeviceLike = None) -> Sequences:
        """Made on the device itself, with no upload."""
        counting = arange(max(count + 1, length), dtype=int32, device=device)
        index = counting[:count, None].expand(count, length).flatten()
        positions = counting[:length].expand(count, length).flatten()
        return Sequences(counting[: count + 1] * length, index, positions, length)

    @property
    def capacity(self) -> int:
        return len(self.index)

    @property
    def max_sequences(self) -> int:
        return len(self.offsets) - 1

    @property
    def count(self) -> Variable:
        """The number of rows in use, as a 0-d Variable."""
        return self.offsets[-1]

    @property
    def lengths(self) -> Variable:
        return self.offsets[1:] - self.offsets[:-1]

    def to(self, device: DeviceLike) -> Sequences:
        return moved_together(self, device)


@dataclass(frozen=True, eq=False)
class Tokens:
    """A batch of token ids: packed as (capacity,), or padded as (max_sequences, max_length)."""

    ids: Variable
    sequences: Sequences

    @staticmethod
    def packed(arrays: Sequence[Any], *, fill: int = 0, **bounds: int | None) -> Tokens:
        """The arrays of ids end to end. The bounds are those of `Sequences.from_lengths`."""
        sequences = Sequences.from_lengths(list(map(len, arrays)), **bounds)
        ids = np.full(sequences.capacity, fill, np.int64)
        if total := sequences.offsets.array[-1]:
            ids[:total] = np.concatenate(arrays)
        return Tokens(Variable(ids), sequences)

    @staticmethod
    def padded(
        arrays: Sequence[Any],
        *,
        max_sequences: int | None = None,
        max_length: int | None = None,
        fill: int = 0,
    ) -> Tokens:
        """The arrays of ids, each in a row of its own."""
        lengths = list(map(len, arrays))
        rows = _bound("max_sequences", max_sequences, len(lengths))
        columns = _bound("max_length", max_length, max(lengths, default=0))
        sequences = Sequences.from_lengths(
            lengths, capacity=rows * columns, max_sequences=rows, max_length=columns
        )
        ids = np.full((rows, columns), fill, np.int64)
        if total := sum(lengths):
            places = sequences.index.array[:total], sequences.positions.array[:total]
            ids[places] = np.concatenate(arrays)
        return Tokens(Variable(ids), sequences)

    @property
    def positions(self) -> Variable:
        """Each token's place in its sequence, in a shape that broadcasts with `ids`."""
        if self.ids.ndim == 1:
            return self.sequences.positions
        return arange(self.ids.shape[1], device=self.ids.device)

    def to(self, device: DeviceLike) -> Tokens:
        return moved_together(self, device)


@dataclass(frozen=True, eq=False)
class Mask:
    """The queries of sequence b attend to the keys of sequence b; if causal, to no later one."""

    queries: Sequences
    keys: Sequences
    causal: bool = False

    def __post_init__(self) -> None:
        if self.queries.max_sequences != self.keys.max_sequences:
            raise ArgumentError(
                f"Mask: there are {self.queries.max_sequences} sequences of queries, "
                f"but {self.keys.max_sequences} of keys"
            )

    def dense(self) -> Variable:
        """(B, T, S) booleans for padded batches: true where a real query may attend to a key."""
        device = self.keys.offsets.device
        query = arange(self.queries.max_length, device=device).unsqueeze(1)
        key = arange(self.keys.max_length, device=device)
        real_query = query < self.queries.lengths[:, None, None]
        allowed = real_query & (key < self.keys.lengths[:, None, None])
        return allowed & (key <= query) if self.causal else allowed


def _bound(name: str, given: int | None, needed: int) -> int:
    if given is not None and given < needed:
        raise ArgumentError(f"Sequences: {name} is {given}, but these sequences need {needed}")
    return needed if given is None else int(given)


def moved_together(record: Any, device: DeviceLike) -> Any:
    """A nesting of integer Variables on `device`. As each upload is slow to start, there is one."""
    leaves = variables_in(record)
    if as_device(device) == CPU or any(x.is_cuda for x in leaves):
        return map_leaves(lambda x: x.to(device=device) if isinstance(x, Variable) else x, record)
    arrays = {x: np.asarray(x.array, order="C") for x in leaves}
    sizes = [-(-x.nbytes // 16) * 16 for x in arrays.values()]  # Kernels want them aligned.
    starts = dict(zip(arrays, accumulate(sizes, initial=0), strict=False))

    def place(buffer: Array, x: Variable) -> Array:
        like = arrays[x]
        return view_of(buffer, starts[x], like.shape, like.strides, like.dtype)

    staged = np.empty(sum(sizes), np.uint8)
    for x, array in arrays.items():
        place(staged, x)[...] = array
    uploaded = moved(wrap(staged), as_device(device)).array
    return map_leaves(lambda x: wrap(place(uploaded, x)) if isinstance(x, Variable) else x, record)
