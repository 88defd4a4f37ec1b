"""The host's part of a search: take steps, collect settled sentences, and go on with the others."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

import minigrad.functional as F
from minigrad.autograd import Variable
from minigrad.backend.devices import Device
from minigrad.decoding.beam import Beams, Goals, Settings, advance
from minigrad.decoding.constraints import NO_TOKEN
from minigrad.decoding.decoders import Decoder
from minigrad.functional.indexing.embedding import take_rows
from minigrad.functional.sequences.lengths import moved_together


class Request(NamedTuple):
    """What is asked of one sentence's outputs."""

    limit: int  # the most tokens
    start: Sequence[int] = ()  # the ids with which they must begin
    seed: Sequence[int] = (0,)  # of its own stream of draws, which no other sentence can change


class Hypothesis(NamedTuple):
    ids: list[int]  # without BOS and EOS
    score: float  # the log-probability of those ids and EOS, over their count ** length_penalty


class Size(NamedTuple):
    sentences: int
    width: int  # the most tokens in a prefix


class Batch:
    """The requests, as arrays on the host from which the device is given what it has room for."""

    def __init__(
        self,
        requests: Sequence[Request],
        settings: Settings,
        device: Device,
        wanted: int | None = None,
    ) -> None:
        self.settings, self.device = settings, device
        self.wanted = wanted  # how many of each sentence's outputs are given back; None for all
        self._limits = np.array([[request.limit] for request in requests])
        self._forced = np.full((len(requests), max(len(x.start) for x in requests)), NO_TOKEN)
        for row, request in zip(self._forced, requests, strict=True):
            row[: len(request.start)] = request.start
        self._draws = np.empty((len(requests), 0))
        if settings.rules.sampler:
            streams = (np.random.default_rng(request.seed) for request in requests)
            self._draws = np.stack([1 - x.random(self._limits.max() + 1) for x in streams])

    def __len__(self) -> int:
        return len(self._limits)

    @property
    def is_forced(self) -> bool:
        return self._forced.size > 0

    def goals(self, sentences: NDArray[Any], length: int, size: Size) -> Goals:
        """Those of these sentences, once they have `length` tokens. Spare sentences follow."""

        def padded(x: NDArray[Any], start: int, width: int, fill: int) -> Variable:
            y = np.full((size.sentences, width if x.size else 0), fill, x.dtype)
            part = x[sentences, start : start + width]
            y[: len(part), : part.shape[1]] = part
            return Variable(y)

        forced = padded(self._forced, length, size.width, NO_TOKEN)
        draws = padded(self._draws, length, size.width, 1)
        return moved_together(Goals(padded(self._limits, 0, 1, 0), forced, draws), self.device)


class Run(Protocol):
    """A batch's search on the device, which has chosen each sentence's first tokens."""

    length: int  # of the prefixes

    @property
    def beams(self) -> Beams: ...

    def step(self) -> NDArray[Any]:
        """Choose more tokens, and give the beams' totals. They may be those from before."""

    def size_for(self, sentences: int) -> Size:
        """The size in which to go on with so many sentences."""

    def move(self, sentences: Variable, goals: Goals, size: Size, count: int) -> None:
        """Go on in that size with these sentences, of which only the first `count` are real."""


def finish(run: Run, batch: Batch) -> list[list[Hypothesis]]:
    """Up to `beam` outputs for each sentence, best first, of 1 to its limit of tokens."""
    found: list[list[Hypothesis]] = [[] for _ in range(len(batch))]
    sentences = np.arange(len(batch))  # those that the run holds
    while True:
        is_open = run.step()[: len(sentences), 0] > -np.inf
        beams, length = run.beams, run.length
        going, settled = np.flatnonzero(is_open), np.flatnonzero(~is_open)
        size = run.size_for(len(going)) if len(going) else None
        if size == (len(beams.totals), beams.prefixes.shape[2]):
            continue
        ended = _outputs(beams, settled, length, batch.wanted)
        for sentence, outputs in zip(sentences[settled], ended, strict=True):
            found[sentence] = outputs
        if size is None:
            return found
        sentences = sentences[going]
        chosen = Variable(np.resize(going, size.sentences), device=batch.device)
        run.move(chosen, batch.goals(sentences, length, size), size, len(going))


def _outputs(
    beams: Beams, sentences: NDArray[Any], length: int, count: int | None
) -> list[list[Hypothesis]]:
    """The best `count` of each of these sentences."""
    scores = beams.scores.numpy()[sentences, :count]
    tokens = beams.outputs[:, :count, -length:].contiguous().numpy()[sentences]
    starts = (tokens == NO_TOKEN).sum(2)
    return [
        [
            Hypothesis(ids[start:], score)
            for ids, start, score in zip(*x, strict=True)
            if score > -np.inf
        ]
        for x in zip(tokens.tolist(), starts.tolist(), scores.tolist(), strict=True)
    ]


def bans(settings: Settings, tokens: int, device: Device) -> tuple[Variable, Variable]:
    """Which tokens may not be the first of an output (V,), and which may not be a later one."""
    banned = np.zeros((2, tokens), bool)
    banned[:, list(settings.banned)] = banned[0, settings.eos] = True  # No output is empty.
    return Variable(banned[0], device=device), Variable(banned[1], device=device)


def first_step(
    logits: Variable, goals: Goals, banned: Variable, settings: Settings, width: int
) -> tuple[Beams, Variable]:
    """`advance`, from one row of logits for each real sentence."""
    rows = F.arange(len(goals.limits) * settings.beam, device=logits.device) // settings.beam
    rows = rows.clamp(max=len(logits) - 1)
    beams = Beams.starting(goals, settings.beam, width)
    return advance(beams, take_rows(logits, rows), banned, settings)[0], rows


class EagerRun:
    """It suits any decoder, and drops each sentence as soon as that is settled."""

    def __init__(self, decoder: Decoder, batch: Batch) -> None:
        self._decoder, self._settings = decoder, (settings := batch.settings)
        logits = decoder.step(F.full(len(batch), settings.bos, device=batch.device))
        at_first, self._banned = bans(settings, logits.shape[1], batch.device)
        self.length = 1
        size = self.size_for(len(batch))
        goals = batch.goals(np.arange(len(batch)), 0, size)
        self.beams, self._parents = first_step(logits, goals, at_first, settings, size.width)

    def step(self) -> NDArray[Any]:
        self._decoder.select(self._parents)
        logits = self._decoder.step(self.beams.newest)
        self.beams, self._parents = advance(self.beams, logits, self._banned, self._settings)
        self.length += 1
        return self.beams.totals.numpy()

    def size_for(self, sentences: int) -> Size:
        return Size(sentences, max(32, 1 << self.length.bit_length()))

    def move(self, sentences: Variable, goals: Goals, size: Size, count: int) -> None:
        parents = self._parents.reshape(self.beams.totals.shape)
        self._parents = take_rows(parents, sentences).flatten()
        self.beams = self.beams.of(sentences, goals, size.width)


def search_eagerly(decoder: Decoder, batch: Batch) -> list[list[Hypothesis]]:
    return finish(EagerRun(decoder, batch), batch)
