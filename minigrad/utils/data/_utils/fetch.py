"""Make one batch, in whichever process has been asked for it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from minigrad.utils.data._utils.collate import Allocator, collate, default_collate
from minigrad.utils.data.dataset import IterableDataset, Subset, TensorDataset
from minigrad.utils.data.sampler import batched


class Exhausted:
    """This class itself stands in the place of a batch, once there are no more."""


@dataclass
class Fetcher:
    dataset: Any
    collate_fn: Callable[[Any], Any]
    batches: bool  # If not, each sample is passed on by itself.
    batch_size: int | None
    drop_last: bool
    stream: Iterator[Any] | None = None  # of an IterableDataset

    def begin_epoch(self) -> None:
        if isinstance(self.dataset, IterableDataset):
            self.stream = iter(self.dataset)
            if self.batch_size is not None:
                self.stream = batched(self.stream, self.batch_size, self.drop_last)

    def fetch(self, indices: Any, empty: Allocator = np.empty) -> Any:
        try:
            return self._fetch(indices, empty)
        except StopIteration as error:  # It would end the caller's loop, as if the epoch were over.
            raise RuntimeError("the dataset or the collate_fn raised StopIteration") from error

    def _fetch(self, indices: Any, empty: Allocator) -> Any:
        by_default = self.collate_fn is default_collate
        if self.stream is not None:
            samples: Any = next(self.stream, Exhausted)
            if samples is Exhausted:
                return Exhausted
        elif not self.batches:
            samples = self.dataset[indices]
        else:
            dataset, indices = _behind_subsets(self.dataset, indices)
            if by_default and type(dataset) is TensorDataset and _are_whole_numbers(indices):
                rows = np.array(indices, np.int64)
                return list(dataset[rows])  # One gather does the work of the whole batch.
            get_all = getattr(dataset, "__getitems__", None)
            samples = get_all(indices) if get_all else [dataset[index] for index in indices]
        # The memory from `empty` is used again, so it is not for a function that might keep it.
        return collate(samples, empty) if by_default else self.collate_fn(samples)


def _are_whole_numbers(indices: Any) -> bool:
    return set(map(type, indices)) <= {int, np.int64}


def _behind_subsets(dataset: Any, indices: Any) -> tuple[Any, Any]:
    while type(dataset) is Subset and not any(isinstance(index, list) for index in indices):
        dataset, indices = dataset.dataset, [dataset.indices[index] for index in indices]
    return dataset, indices
