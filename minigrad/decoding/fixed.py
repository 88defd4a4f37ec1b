"""The shipped models' decoding in shapes that never change, so that its steps can be replayed."""

import math
from typing import Any

import minigrad.functional as F
from minigrad.autograd import Variable
from minigrad.backend.devices import Device
from minigrad.backend.dtypes import int64
from minigrad.decoding.cache import Cache, Decoding, Pairs, Places, resize
from minigrad.functional.indexing.embedding import take_rows


class Store:
    """One model's keys and values, which serve batch after batch. `like` has taken a step."""

    def __init__(self, like: Decoding) -> None:
        self.predict, self._layout = like.predict, _layout(like)
        self.no_memory = like.memory[:0].clone()  # The layers have all that they need of it.
        self.sources, self.targets = dict(like.cache.sources), dict(like.cache.targets)
        self.reserve(0, 0, 0, 0)

    @property
    def bytes_per_place(self) -> int:
        """Those of one target token's keys and values."""
        stored = (x for pair in self.targets.values() for x in pair)
        return max(1, sum(math.prod(x.shape[1:]) * x.element_size() for x in stored))

    def reserve(self, sources: int, targets: int, used_sources: int, used_targets: int) -> None:
        """Have room for so many tokens' keys, and keep those that are in use."""
        resize(self.sources, sources, used_sources)
        resize(self.targets, targets, used_targets)

    def fill(self, first: Decoding) -> bool:
        """Take the keys of a batch's first step, unless the model has changed its layers."""
        if not first.can_be_fixed or _layout(first) != self._layout:
            return False
        for own, new in [(self.sources, first.cache.sources), (self.targets, first.cache.targets)]:
            for layer, pair in new.items():
                for stored, x in zip(own[layer], pair, strict=True):
                    stored[: len(x)] = x
        return True


class FixedDecoding:
    """A `Decoder` of R rows, whose lists of places are W long. Each row keeps its source."""

    def __init__(self, store: Store, rows: int, width: int, device: Device) -> None:
        self.store = store
        self.source, self.target = (F.full((rows, width), -1, device=device) for _ in range(2))
        self._newest = F.zeros(rows, dtype=int64, device=device)
        self._position, self._stride = (F.zeros(1, dtype=int64, device=device) for _ in range(2))

    def follow(
        self, other: "Decoding | FixedDecoding", rows: Variable, position: int, used: int, real: int
    ) -> None:
        """Go on with these rows of the other, which has taken `used` of the store's places.

        The first `real` rows get new places at each step. The others write where those will next.
        """
        for own, places in [(self.source, other.source), (self.target, other.target)]:
            spare = own.shape[1] - places.shape[1]
            own.copy_(F.pad(take_rows(places, rows), (0, spare), value=-1))
        self._newest.copy_(F.arange(used, used + len(rows), device=rows.device))
        self._position.fill_(position)
        self._stride.fill_(real)

    def step(self, ids: Variable) -> Variable:
        store, columns = self.store, F.arange(self.target.shape[1], device=ids.device)
        self.target.copy_(F.where(columns == self._position, self._newest[:, None], self.target))
        cache = Cache(store.sources, store.targets, Places(self.source, self.target, self._newest))
        logits = store.predict(store.no_memory, cache, ids, self._position)
        if cache or cache.has_copied:
            raise RuntimeError(
                "a layer of the model uses its cache in a way that it did not at its first steps. "
                "Set training.compile to false to decode with it."
            )
        self._position.add_(1)
        self._newest.add_(self._stride)
        return logits

    def select(self, rows: Variable) -> None:
        self.target.copy_(take_rows(self.target, rows))


def _layout(decoding: Decoding) -> list[Any]:
    """What must be the same about two batches, for one Store to serve both."""

    def of(pairs: Pairs) -> list[Any]:
        return [(layer, x.shape[1:], x.dtype) for layer, pair in pairs.items() for x in pair]

    return [decoding.predict, of(decoding.cache.sources), of(decoding.cache.targets)]
