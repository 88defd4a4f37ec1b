"""Decode a token at a time. Keys and values stay where they were written, however a search
reorders its rows: each row has a list of the places of its own."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import minigrad.functional as F
from minigrad import nn
from minigrad.autograd import Variable
from minigrad.autograd.modes import no_grad
from minigrad.backend.dtypes import bool_
from minigrad.functional.attention.gathered import attend_in_range, store_pair
from minigrad.functional.indexing.embedding import take_rows

Pair = tuple[Variable, Variable]  # keys and values, (N, H, W)
Pairs = dict[nn.Module, Pair]


class Places(NamedTuple):
    """Where each of R rows has its keys. A list is padded with -1."""

    source: Variable  # (R, S)
    target: Variable  # (R, T)
    newest: Variable  # (R,)


class Cache(dict[nn.Module, tuple[Variable, ...]]):
    """What the layers keep from step to step.

    A layer may put Variables here that have R rows, which then follow the search. The shipped
    layers use `source_keys` and `target_keys`, which is quicker.
    """

    def __init__(self, sources: Pairs, targets: Pairs, places: Places) -> None:
        self.sources, self.targets, self.places = sources, targets, places
        self.has_copied = False  # whether a layer has read the values of a Gathered

    def source_keys(self, layer: nn.Module, project: Callable[[], Any]) -> list["Gathered"]:
        """Each row's keys and values (R, S, H, W), which `project` gives at the first step."""
        if layer not in self.sources:
            k, v = (x.flatten(0, 1) for x in project())
            self.sources[layer] = k, v
        return [Gathered(x, self.places.source, self) for x in self.sources[layer]]

    def target_keys(self, layer: nn.Module, k: Variable, v: Variable) -> list["Gathered"]:
        """The newest token's keys and values (R, 1, H, W) -> all those so far (R, T, H, W)."""
        stored = self.extend(layer, k.squeeze(1), v.squeeze(1))
        return [Gathered(x, self.places.target, self) for x in stored]

    def extend(self, layer: nn.Module, k: Variable, v: Variable) -> Pair:
        """Store the newest token's keys and values (R, H, W) among the layer's others."""
        if layer in self.targets:
            store_pair(*self.targets[layer], self.places.newest, k, v)
        return self.targets.setdefault(layer, (k, v))


class Gathered(Variable):
    """`stored[places]`, which is copied only if it is used: `attention` reads it where it lies."""

    def __init__(self, stored: Variable, places: Variable, cache: Cache) -> None:
        self.stored, self.places, self.cache = stored, places, cache
        self.is_copied = False

    def __getattr__(self, name: str) -> Any:
        """The fields of Variable are not set, so every use of the values comes here."""
        if name not in Variable.__slots__:
            raise AttributeError(name)
        return getattr(self.gathered, name)

    @cached_property
    def gathered(self) -> Variable:
        self.is_copied = self.cache.has_copied = True
        return take_rows(self.stored, self.places.clamp(min=0))


def attention(
    q: Variable,
    k: Variable,
    v: Variable,
    mask: Variable | None,
    dropout: float,
    scale: float | None = None,
) -> Variable:
    """`F.scaled_dot_product_attention` with the heads after the positions: (B, T, H, W)."""
    if isinstance(k, Gathered) and isinstance(v, Gathered) and not (k.is_copied or v.is_copied):
        alike = k.places is v.places and k.stored.shape == v.stored.shape
        if alike and not dropout and q.shape == (len(k.places), 1, *k.stored.shape[1:]):
            bias = None if mask is None else _as_bias(mask)
            y = attend_in_range(q[:, 0], k.stored, v.stored, k.places, bias, scale)
            return y.unsqueeze(1)
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))  # (B, H, T, W)
    return F.scaled_dot_product_attention(q, k, v, mask, dropout, scale=scale).transpose(1, 2)


def _as_bias(mask: Variable) -> Variable:
    """A mask for one query in each row (..., 1, T) -> what to add to its scores (..., T)."""
    mask = mask.squeeze(-2) if mask.ndim > 1 else mask
    return F.where(mask, 0.0, -math.inf) if mask.dtype == bool_ else mask


# (memory, cache, ids, position) -> logits
Predict = Callable[[Variable, Cache, Variable, Variable], Variable]


class Decoding:
    """Translations in progress, one to a row. `real` (R, S) marks the memory's tokens."""

    def __init__(self, predict: Predict, memory: Variable, real: Variable) -> None:
        self.predict, self.memory = predict, memory
        self.source = _numbered(real)
        self.target = self.source[:, :0]
        self.cache = Cache({}, {}, Places(self.source, self.target, self.source[:, 0]))
        self._used = self._room = 0  # places for the target's keys

    @no_grad()
    def step(self, ids: Variable) -> Variable:
        """Take each row's newest token (R,), and give the logits (R, V) of its next."""
        (count, length), cache, memory = self.target.shape, self.cache, self.memory
        if length:
            memory = Gathered(memory.flatten(0, 1), self.source, cache)
            self._make_room(count, length)
        newest = F.arange(self._used, self._used + count, device=ids.device)
        self._used += count
        self.target = F.cat([self.target, newest.unsqueeze(1)], 1)
        cache.places = Places(self.source, self.target, newest)
        return self.predict(memory, cache, ids, F.full(1, length, device=ids.device))

    def select(self, rows: Variable) -> None:
        """Go on with these rows, in this order. They may repeat."""
        self.source, self.target = (x.index_select(0, rows) for x in (self.source, self.target))
        if not self._used:  # Later, the rows find the source's keys by their places.
            self.memory = self.memory.index_select(0, rows)
            self.source = _numbered(self.source >= 0)
        for layer, kept in self.cache.items():
            self.cache[layer] = tuple(x.index_select(0, rows) for x in kept)

    @property
    def can_be_fixed(self) -> bool:
        """Whether the layers have used the cache only in ways that padding cannot change."""
        return not self.cache and not self.cache.has_copied

    def _make_room(self, count: int, length: int) -> None:
        """Few outputs are much longer than the longest source."""
        if self._used + count > self._room:
            steps = max(self.source.shape[1] + 8 - length, 16, length // 4)
            self._room = self._used + count * steps
            resize(self.cache.targets, self._room, self._used)


def resize(pairs: Pairs, size: int, used: int) -> None:
    """Give each layer `size` places, of which the first `used` keep their keys and values."""
    for layer, pair in pairs.items():
        k, v = (x.new_empty(size, *x.shape[1:]) for x in pair)
        k[:used], v[:used] = (x[:used] for x in pair)
        pairs[layer] = k, v


def _numbered(real: Variable) -> Variable:
    """Each real cell's place in the flattened matrix, and -1 for the others."""
    return F.where(real, F.arange(real.numel(), device=real.device).reshape(real.shape), -1)
