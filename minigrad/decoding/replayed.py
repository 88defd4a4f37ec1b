"""A search whose step is one compiled function, over state of a few sizes that outlasts a call.

A batch starts in the smallest size that holds it, and moves to smaller ones as its sentences are
settled. Only lists of places move: all sizes share the keys and values.
"""

import threading
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import minigrad.functional as F
from minigrad.autograd import Variable
from minigrad.autograd.modes import mode
from minigrad.backend.devices import Device
from minigrad.backend.downloads import start_download
from minigrad.compiler import compile
from minigrad.decoding.beam import Beams, Goals, advance
from minigrad.decoding.cache import Decoding
from minigrad.decoding.decoders import Decoder, Sentences, Together, members_of
from minigrad.decoding.fixed import FixedDecoding, Store
from minigrad.decoding.search import Batch, Hypothesis, Size, bans, finish, first_step
from minigrad.functional import Tokens

# For a batch within these, the host would take most of the time, so the encoder is replayed too.
FEW_SENTENCES, FEW_TOKENS = 4, 64
FEW_ROWS = 160  # A step of fewer is hardly quicker.
QUICK_PACE = 2  # tokens in one replay for a few sentences, whose step is quicker than its guards
LEAST_WIDTH = 256
LEAST_PLACES = 2**14
MOST_STATES = 24


class State:
    """All that the step reads and changes, in one size."""

    def __init__(self, search: "ReplayedSearch", batch: Batch, size: Size, tokens: int) -> None:
        self.model, self.settings, self.size = search.model, batch.settings, size
        rows, device = size.sentences * batch.settings.beam, batch.device
        self.pace = QUICK_PACE if size.sentences <= FEW_SENTENCES else 1
        self.members = [FixedDecoding(x, rows, size.width, device) for x in search.stores]
        self.decoder: Decoder = Together.of(self.members)
        self.banned_at_first, self.banned = bans(batch.settings, tokens, device)
        goals = Goals(*map(F.clone, batch.goals(np.arange(0), 0, size)))
        self.beams = Beams.starting(goals, batch.settings.beam, size.width)

    def set(self, beams: Beams) -> None:
        for own, new in zip(self.beams, beams, strict=True):
            if own is not new and own.numel():
                own.copy_(new)


def begin(state: State, source: Tokens, goals: Goals) -> bool:
    """Encode, and choose the first tokens. False says that the model no longer suits the state."""
    firsts = [model.start_decoding(source) for model in members_of(state.model)]
    count, settings = len(source.ids), state.settings
    logits = Together.of(firsts).step(F.full(count, settings.bos, device=source.ids.device))
    if len(firsts) != len(state.members) or logits.shape[1] != len(state.banned):
        return False
    beams, rows = first_step(logits, goals, state.banned_at_first, settings, state.size.width)
    state.set(beams)
    for member, first in zip(state.members, firsts, strict=True):
        if not _is_shipped(first, source) or not member.store.fill(first):
            return False
        member.follow(first, rows, 1, count, count * settings.beam)
    return True


def step(state: State) -> None:
    beams = state.beams
    for _ in range(state.pace):
        logits = state.decoder.step(beams.newest)
        beams, parents = advance(beams, logits, state.banned, state.settings)
        state.decoder.select(parents)
    state.set(beams)


class ReplayedSearch:
    """What one model's searches keep between calls. The weights are read afresh at every step.

    No source is padded past `longest_source`, as the model may know no more positions.
    """

    def __init__(self, model: Any, longest_source: int = FEW_TOKENS) -> None:
        self.model, self.lock = model, threading.RLock()
        self._few_tokens = min(FEW_TOKENS, LEAST_WIDTH, longest_source)
        self.stores: list[Store] = []
        self._vocabulary_size = 0
        self._tried_in: Hashable = None  # the mode in which the model was last tried
        self._places = 0, 0  # in each store, for the source's keys and for the target's
        self._states: dict[Hashable, State] = {}
        self._forget_recordings()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self._few_tokens)  # A copy keeps nothing.

    def bytes_per_place(self, source: Any, bos: int, device: Device) -> int | None:
        """None if the model cannot decode in fixed shapes. It may be tried on `source` to see."""
        if self._tried_in != mode.key():
            self._try_model(Tokens.padded([source]).to(device), bos)
            self._tried_in = mode.key()
        return sum(store.bytes_per_place for store in self.stores) or None

    def search(
        self, sources: Sentences, batch: Batch, places: int
    ) -> list[list[Hypothesis]] | None:
        """None if the model cannot decode in fixed shapes. `places` is the most to reserve."""
        for _ in range(2):  # once more if the model has changed
            if self.bytes_per_place(sources[0], batch.settings.bos, batch.device) is None:
                break
            if len(self._states) > MOST_STATES:
                self._states.clear()
                self._forget_recordings()
            if run := self._started(sources, batch, places):
                return finish(run, batch)
            self._tried_in = None
        return None

    def state(self, batch: Batch, size: Size) -> State:
        key = batch.settings, batch.is_forced, size
        if key not in self._states:
            self._states[key] = State(self, batch, size, self._vocabulary_size)
        return self._states[key]

    def reserve(self, sources: int, targets: int, used: tuple[int, int] = (0, 0)) -> None:
        """Have at least so many places in the stores, and keep the keys of those in use."""
        if sources > self._places[0] or targets > self._places[1]:
            self._forget_recordings()  # first, as they hold on to the old memory
            self._places = max(sources, self._places[0]), max(targets, self._places[1])
            for store in self.stores:
                store.reserve(*self._places, *used)

    def make_room(self, targets: int) -> None:
        """For outputs that are longer than was planned."""
        if targets > self._places[1]:
            self.reserve(0, targets + targets // 2, self._places)

    def _started(self, sources: Sentences, batch: Batch, places: int) -> "Run | None":
        beam, longest = batch.settings.beam, max(map(len, sources))
        size = Size(rounded(len(sources), beam), _width(longest))
        is_small = size.sentences <= FEW_SENTENCES and longest <= self._few_tokens
        count, length = (size.sentences, self._few_tokens) if is_small else (len(sources), longest)
        source = Tokens.padded([*sources, *sources[:1] * (count - len(sources))], max_length=length)
        targets, needed = max(places, LEAST_PLACES, count), count * length
        usual = targets // (beam + 1)  # for sources that are no longer than their outputs' limits
        self.reserve(usual if needed <= usual else 1 << needed.bit_length(), targets)
        state, goals = self.state(batch, size), batch.goals(np.arange(len(batch)), 0, size)
        if (self.begin if is_small else begin)(state, source.to(batch.device), goals):
            return Run(self, state, batch, count)
        return None

    def _try_model(self, source: Tokens, bos: int) -> None:
        self.stores, self._places, self._tried_in = [], (0, 0), None
        self._states.clear()
        self._forget_recordings()
        models = members_of(self.model)
        if not all(hasattr(model, "start_decoding") for model in models):
            return
        decoders = [model.start_decoding(source) for model in models]
        if all(_is_shipped(decoder, source) for decoder in decoders):
            for _ in range(2):  # Layers may treat the first step differently.
                logits = Together.of(decoders).step(source.ids.new_full((1,), bos))
            if all(decoder.can_be_fixed for decoder in decoders):
                self.stores, self._vocabulary_size = list(map(Store, decoders)), logits.shape[1]

    def _forget_recordings(self) -> None:
        self.begin, self.step = compile(begin), compile(step)


class Run:
    """One batch's way through the states. `count` sentences have been encoded."""

    def __init__(self, search: ReplayedSearch, state: State, batch: Batch, count: int) -> None:
        self._search, self._state, self._batch = search, state, batch
        self.length, self._used, self._real = 1, count, count * batch.settings.beam

    @property
    def beams(self) -> Beams:
        return self._state.beams

    def step(self) -> NDArray[Any]:
        """The host reads the last step's totals during this one, so that the device never idles."""
        totals_before = start_download(self.beams.totals.array)
        self.length += self._state.pace
        self._used += self._state.pace * self._real
        self._search.make_room(self._used - self._real + self.beams.totals.numel())
        self._search.step(self._state)
        return totals_before()

    def size_for(self, sentences: int) -> Size:
        beam, now = self._batch.settings.beam, self._state.size
        fewest = min(now.sentences, FEW_ROWS // beam)
        width = max(now.width, _width(self.length + QUICK_PACE))
        return Size(rounded(max(sentences, fewest), beam), width)

    def move(self, sentences: Variable, goals: Goals, size: Size, count: int) -> None:
        old, beam = self._state, self._batch.settings.beam
        self._state, self._real = self._search.state(self._batch, size), count * beam
        self._state.set(old.beams.of(sentences, goals, size.width))
        rows = (sentences.unsqueeze(1) * beam + F.arange(beam, device=sentences.device)).flatten()
        for member, before in zip(self._state.members, old.members, strict=True):
            member.follow(before, rows, self.length, self._used, self._real)


def rounded(sentences: int, beam: int) -> int:
    """The sentences in the smallest size that holds so many. Each size costs a recording."""
    if sentences <= FEW_SENTENCES < FEW_ROWS // beam:
        return FEW_SENTENCES
    rows = FEW_ROWS
    while rows // beam < sentences:
        rows *= 4 if rows == FEW_ROWS else 2
    return rows // beam


def _width(tokens: int) -> int:
    width = LEAST_WIDTH
    while width < tokens:
        width *= 4
    return width


def _is_shipped(decoder: Any, source: Tokens) -> bool:
    """Whether it is the shipped models' kind of decoder, with keys for each source token."""
    return type(decoder) is Decoding and decoder.source.shape == source.ids.shape
