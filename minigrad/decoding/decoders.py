"""What a search asks of a model, and how a model with only `forward` answers it."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

import minigrad.functional as F
from minigrad.autograd import Variable
from minigrad.decoding.ensemble import Ensemble, log_mean_probabilities
from minigrad.functional import Tokens

Sentences: TypeAlias = list[np.ndarray[Any, Any]]  # the ids of each


class Decoder(Protocol):
    """R unfinished outputs, at first one for each source sentence."""

    def step(self, ids: Variable) -> Variable:
        """Append one token to each row, and return the next one's logits: (R,) -> (R, V)."""

    def select(self, rows: Variable) -> None:
        """Go on with these rows, which may repeat, in this order."""


def start_decoding(model: Any, sources: Sentences, device: Any) -> Decoder:
    """The model's own cached decoder if it has one."""
    if isinstance(model, Ensemble):
        return Together([start_decoding(member, sources, device) for member in model])
    if not hasattr(model, "start_decoding"):
        return Recomputing(model, sources)
    return model.start_decoding(_padded(sources).to(device))


def members_of(model: Any) -> list[Any]:
    return list(model) if isinstance(model, Ensemble) else [model]


def log_probabilities(
    model: Any, sources: Sentences, targets: Sentences, device: Any
) -> list[float]:
    """That of each target given its source. A target has both its marks, and the first is given."""
    labels = Variable(np.concatenate([ids[1:] for ids in targets]), device=device)
    logits = _logits(model, sources, [ids[:-1] for ids in targets], device)
    losses = F.cross_entropy(logits.float(), labels, reduction="none").numpy()
    starts = np.cumsum([0, *(len(ids) - 1 for ids in targets[:-1])])
    return (-np.add.reduceat(losses.astype(np.float64), starts)).tolist()


class Together:
    """The decoders of an ensemble's members."""

    def __init__(self, members: Sequence[Decoder]) -> None:
        self._members = members

    @staticmethod
    def of(members: Sequence[Decoder]) -> Decoder:
        return Together(members) if len(members) > 1 else members[0]

    def step(self, ids: Variable) -> Variable:
        return log_mean_probabilities([member.step(ids) for member in self._members])

    def select(self, rows: Variable) -> None:
        for member in self._members:
            member.select(rows)


class Recomputing:
    """Runs the whole model on the whole prefix at every step."""

    def __init__(self, model: Callable[..., Variable], sources: Sentences) -> None:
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


def _logits(model: Any, sources: Sentences, targets: Sentences, device: Any) -> Variable:
    """The logits after each token of the targets, end to end: (N, V)."""
    if isinstance(model, Ensemble):
        return log_mean_probabilities([_logits(m, sources, targets, device) for m in model])
    if getattr(model, "takes_packed", False):
        return model(_packed(sources).to(device), _packed(targets).to(device))
    logits = model(_padded(sources).to(device), _padded(targets).to(device))
    is_real = np.arange(logits.shape[1]) < np.array(list(map(len, targets)))[:, None]
    return logits.flatten(0, 1).index_select(0, Variable(np.flatnonzero(is_real), device=device))


def _padded(arrays: Sentences) -> Tokens:
    return Tokens.padded(arrays, max_sequences=len(arrays), max_length=max(map(len, arrays)))


def _packed(arrays: Sentences) -> Tokens:
    lengths = [len(array) for array in arrays]
    return Tokens.packed(
        arrays, capacity=sum(lengths), max_sequences=len(arrays), max_length=max(lengths)
    )
