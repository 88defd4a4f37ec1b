"""What a search asks of a model, and how a model with only `forward` answers it."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from minigrad.autograd import Variable
from minigrad.functional import Tokens


class Decoder(Protocol):
    """R unfinished outputs, at first one for each source sentence."""

    def step(self, ids: Variable) -> Variable:
        """Append one token to each row, and return the next one's logits: (R,) -> (R, V)."""

    def select(self, rows: Variable) -> None:
        """Go on with these rows, which may repeat, in this order."""


def start_decoding(
    model: Any, sources: list[np.ndarray[Any, Any]], device: Any, compiled: bool = False
) -> Decoder:
    """The model's own cached decoder if it has one."""
    if not hasattr(model, "start_decoding"):
        return Recomputing(model, sources)
    decoder = model.start_decoding(_padded(sources).to(device))
    if compiled and hasattr(decoder, "compile"):
        decoder.compile()
    return decoder


class Recomputing:
    """Runs the whole model on the whole prefix at every step."""

    def __init__(self, model: Callable[..., Variable], sources: list[np.ndarray[Any, Any]]) -> None:
        self._model, self._sources = model, sources
        self._prefixes = np.empty((len(sources), 0), np.int64)

    def step(self, ids: Variable) -> Variable:
        self._prefixes = np.column_stack([self._prefixes, ids.numpy()])
        lay_out = _packed if getattr(self._model, "takes_packed", False) else _padded
        source, target = lay_out(self._sources), lay_out(list(self._prefixes))
        logits = self._model(source.to(ids.device), target.to(ids.device))
        return logits.reshape(*self._prefixes.shape, -1)[:, -1]

    def select(self, rows: Variable) -> None:
        chosen = rows.tolist()
        self._sources, self._prefixes = [self._sources[i] for i in chosen], self._prefixes[chosen]


def _padded(arrays: list[np.ndarray[Any, Any]]) -> Tokens:
    return Tokens.padded(arrays, max_sequences=len(arrays), max_length=max(map(len, arrays)))


def _packed(arrays: list[np.ndarray[Any, Any]]) -> Tokens:
    lengths = [len(array) for array in arrays]
    return Tokens.packed(
        arrays, capacity=sum(lengths), max_sequences=len(arrays), max_length=max(lengths)
    )
