"""What an output may say next. Each rule is an operation on the logits (R, V), on their device.

`written` (R, T) holds each row's tokens so far, which end in the last column and have -1 before.
"""

import math
from dataclasses import dataclass

import minigrad.functional as F
from minigrad.autograd import Variable
from minigrad.autograd.replaceable import on_arrays
from minigrad.backend.devices import Array, namespace
from minigrad.decoding.sampling import Sampler

NO_TOKEN = -1


@dataclass(frozen=True)
class Rules:
    repetition_penalty: float = 1.0
    no_repeat_ngram: int = 0  # the length of the n-grams that may occur only once; 0 for none
    sampler: Sampler | None = None


def constrained(
    logits: Variable,
    rules: Rules,
    written: Variable,
    forced: Variable | None,
    draws: Variable | None,
) -> Variable:
    """The logits of the next token, with -inf for those that are ruled out.

    `forced` (R,) has the token that each row must write, or -1. `draws` (R,) has the numbers in
    (0, 1] that choose the tokens, if they are sampled.
    """
    allowed = logits = logits.float()
    if rules.repetition_penalty != 1:
        allowed = penalise_repeats(allowed, written, rules.repetition_penalty)
    if 0 < rules.no_repeat_ngram <= written.shape[1]:
        allowed = block_ngrams(allowed, written, rules.no_repeat_ngram)
    if rules.sampler and draws is not None:
        allowed = only(allowed, sample(allowed, rules.sampler, draws))
    if forced is not None:
        allowed = F.where(forced.unsqueeze(1) == NO_TOKEN, allowed, only(logits, forced))
    return allowed


def penalise_repeats(logits: Variable, written: Variable, penalty: float) -> Variable:
    """Divide the logit of each written token by `penalty`, or multiply one below 0.

    This is the penalty of Keskar et al. (2019).
    """
    penalised = F.where(logits > 0, logits / penalty, logits * penalty)
    return F.where(_marked(written, logits.shape[1]), penalised, logits)


def block_ngrams(logits: Variable, written: Variable, n: int) -> Variable:
    """Rule out each token that would end an n-gram which has been written already."""
    count = written.shape[1] - n + 1  # of the n-grams
    blocked = written[:, n - 1 :]  # the last token of each
    for k in range(n - 1):
        is_same = written[:, k : k + count] == written[:, count + k, None]
        blocked = F.where(is_same, blocked, NO_TOKEN)
    return F.where(_marked(blocked, logits.shape[1]), -math.inf, logits)


def sample(logits: Variable, sampler: Sampler, draws: Variable) -> Variable:
    """Each row's token (R,): the one at which its cumulative probability reaches its draw."""
    size, ids = logits.shape[1], None
    top_k = min(sampler.top_k or size, size) if sampler.temperature else 1
    if top_k < size or sampler.top_p < 1:
        logits, ids = F.topk(logits, top_k, dim=1)
    gaps = (logits - logits.amax(1, keepdim=True)).double()
    weights = (gaps / (sampler.temperature or 1)).exp()
    totals = weights.cumsum(1)
    if sampler.top_p < 1:
        totals = F.where(totals - weights < sampler.top_p * totals[:, -1:], weights, 0).cumsum(1)
    places = (totals < draws.unsqueeze(1) * totals[:, -1:]).sum(1, keepdim=True)
    return (places if ids is None else ids.gather(1, places)).squeeze(1)


def only(logits: Variable, ids: Variable) -> Variable:
    """Rule out all but one token (R,) of each row."""
    columns = F.arange(logits.shape[1], device=logits.device)
    return F.where(columns == ids.unsqueeze(1), logits, -math.inf)


def _marked(ids: Variable, size: int) -> Variable:
    """(R, T) ids -> (R, size) booleans, which are true for the tokens that a row names."""
    return _with_spare_column(ids + 1, size + 1)[:, 1:]


@on_arrays
def _with_spare_column(ids: Array, size: int) -> Array:
    xp = namespace(ids)
    marks = xp.zeros(len(ids) * size, bool)
    marks[ids + xp.arange(len(ids))[:, None] * size] = xp.ones((), bool)
    return marks.reshape(len(ids), size)
