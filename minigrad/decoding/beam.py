"""A step of beam search, as operations on the device whose shapes do not depend on any value.

Each sentence stops on its own, so its neighbours cannot change it. There are B sentences, each
with K prefixes, and row b * K + k of the logits continues one of them.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import minigrad.functional as F
from minigrad.autograd import Variable
from minigrad.backend.dtypes import bool_, float32
from minigrad.decoding.constraints import NO_TOKEN, Rules, constrained
from minigrad.functional.indexing.embedding import take_rows
from minigrad.functional.indexing.sorting import likeliest, top_places

WIDEST_BEAM = 1000


@dataclass(frozen=True)
class Settings:
    beam: int
    bos: int
    eos: int
    banned: tuple[int, ...]
    length_penalty: float = 1.0
    rules: Rules = Rules()  # noqa: RUF009  (It is frozen.)


class Goals(NamedTuple):
    """What is asked of each sentence, from the next token on."""

    limits: Variable  # (B, 1): the most tokens in its output; 0 for a spare sentence
    forced: Variable  # (B, W): the tokens that it must write, then -1; (B, 0) if none must
    draws: Variable  # (B, W): the numbers that choose its tokens; (B, 0) unless they are sampled


class Beams(NamedTuple):
    """A search in progress. Tokens end in the last of W columns, and have -1 before them."""

    lengths: Variable  # (B, 1): of the prefixes, with the token that is chosen next
    totals: Variable  # (B, K): the prefixes' log-probabilities; -inf once the sentence is settled
    prefixes: Variable  # (B, K, W)
    scores: Variable  # (B, K): of the best outputs that have ended, best first; -inf for none
    outputs: Variable  # (B, K, W)
    likeliest_has_ended: Variable  # (B, 1)
    limits: Variable
    forced: Variable
    draws: Variable

    @staticmethod
    def starting(goals: Goals, beam: int, width: int) -> "Beams":
        """Each sentence has one prefix, which is empty."""
        limits, count = goals.limits, len(goals.limits)
        is_live = (limits > 0) & (F.arange(beam, device=limits.device) == 0)
        nothing = limits.new_full((count, beam), -math.inf, dtype=float32)
        prefixes, outputs = (limits.new_full((count, beam, width), NO_TOKEN) for _ in range(2))
        lengths, never = limits.new_ones(count, 1), limits.new_zeros(count, 1, dtype=bool_)
        totals = F.where(is_live, 0, nothing)
        return Beams(lengths, totals, prefixes, nothing, outputs, never, *goals)

    @property
    def newest(self) -> Variable:
        """Each row's last token (B * K,)."""
        return self.prefixes[:, :, -1].flatten()

    def of(self, sentences: Variable, goals: Goals, width: int) -> "Beams":
        """Those of these sentences, with room for `width` tokens."""
        lengths, totals, prefixes, scores, outputs, has_ended = (
            take_rows(x, sentences) for x in self[: -len(goals)]
        )
        if more := width - prefixes.shape[2]:
            prefixes, outputs = (F.pad(x, (more, 0), value=NO_TOKEN) for x in (prefixes, outputs))
        totals = F.where(goals.limits > 0, totals, -math.inf)
        return Beams(lengths, totals, prefixes, scores, outputs, has_ended, *goals)


def advance(
    beams: Beams, logits: Variable, banned: Variable, settings: Settings
) -> tuple[Beams, Variable]:
    """The beams a token later, and for each of their rows the one that it continues (B * K,).

    A sentence is settled when K outputs have ended, one of them as the likeliest continuation of
    its step, and no open prefix has a better score than the best of them.
    """
    (count, beam), eos = beams.totals.shape, settings.eos
    gains, ids = _continuations(beams, logits, banned, settings)  # (B, K, C)
    candidates, choices = (beams.totals.unsqueeze(2) + gains).flatten(1), ids.shape[2]
    ends, prefixes = (ids == eos).flatten(1), beams.prefixes.flatten(0, 1)
    divisors = beams.lengths.float() ** settings.length_penalty
    sentences = F.arange(count, device=logits.device).unsqueeze(1)

    def best(x: Variable) -> tuple[Variable, Variable]:
        """Each sentence's K largest values, and their places in the flattened matrix."""
        cells = top_places(x, beam, True) + sentences * x.shape[1]
        return take_rows(x.flatten(), cells), cells

    # An output ends if that is among the K best continuations.
    totals, cells = best(candidates)
    has_ended = take_rows(ends.flatten(), cells)
    scores = F.cat([beams.scores, F.where(has_ended, totals / divisors, -math.inf)], 1)
    outputs = F.cat([beams.outputs, take_rows(prefixes, cells // choices)], 1)
    scores, kept = best(scores)
    outputs = take_rows(outputs.flatten(0, 1), kept)
    likeliest_has_ended = beams.likeliest_has_ended | has_ended[:, :1]

    # The K best of the others go on.
    totals, cells = best(F.where(ends, -math.inf, candidates))
    parents, newest = cells // choices, take_rows(ids.flatten(), cells).unsqueeze(2)
    prefixes = F.cat([take_rows(prefixes, parents)[:, :, 1:], newest], 2)
    has_enough = likeliest_has_ended & (scores[:, -1:] > -math.inf)
    totals = F.where(has_enough & (totals[:, :1] / divisors <= scores[:, :1]), -math.inf, totals)

    ahead = (x.roll(-1, 1) if x.numel() else x for x in (beams.forced, beams.draws))
    state = beams.lengths + 1, totals, prefixes, scores, outputs, likeliest_has_ended
    return Beams(*state, beams.limits, *ahead), parents.reshape(count * beam)


def _continuations(
    beams: Beams, logits: Variable, banned: Variable, settings: Settings
) -> tuple[Variable, Variable]:
    """The log-probabilities and ids of each prefix's C best next tokens.

    A token that is ruled out keeps its share, so the others' are still the model's.
    """
    allowed, rows = logits, beams.totals.shape
    if settings.rules != Rules() or beams.forced.numel():
        forced, draws = (
            x[:, :1].expand(rows).flatten() if x.numel() else None
            for x in (beams.forced, beams.draws)
        )
        possible, written = F.where(banned, -math.inf, logits), beams.prefixes.flatten(0, 1)
        allowed = constrained(possible, settings.rules, written, forced, draws)
    # One of a row's best may be EOS, and the row could still fill the whole beam.
    choices = 1 if settings.rules.sampler else min(settings.beam + 1, logits.shape[1])
    best, ids, normalisers = likeliest(logits, allowed, banned, choices)

    must_end = (beams.lengths > beams.limits).expand(rows).reshape(-1, 1)
    is_first = F.arange(choices, device=logits.device) == 0
    ending = F.where(is_first, logits[:, settings.eos, None].to(best.dtype), -math.inf)
    gains = (F.where(must_end, ending, best) - normalisers).float()
    gains = F.where(gains.isnan(), -math.inf, gains)  # where no token is possible
    return gains.unflatten(0, rows), F.where(must_end, settings.eos, ids).unflatten(0, rows)
