"""Put sources into batches, and search for their translations or score given ones."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from minigrad import nn
from minigrad.backend.devices import CPU, Device
from minigrad.data.errors import InputError
from minigrad.data.tokenizers import Marks
from minigrad.decoding.beam import Settings
from minigrad.decoding.decoders import log_probabilities, members_of, start_decoding
from minigrad.decoding.replayed import ReplayedSearch
from minigrad.decoding.search import Batch, Hypothesis, Request, search_eagerly
from minigrad.tasks.translation.batch_limits import BatchLimits, card_memory
from minigrad.tasks.translation.config import TranslationConfig
from minigrad.tasks.translation.options import Options
from minigrad.tasks.translation.vocabulary import Vocabulary
from minigrad.training.components import evaluating
from minigrad.training.reporting.progress_bar import Meter

SCORED_CELLS = 2048  # in a batch of pairs, whose logits all exist at once


class Source(NamedTuple):
    """What the model translates at once: a line, or a part of one."""

    line: int  # its number in the whole input
    part: int  # of the line, from 0
    ids: list[int]
    start: list[int]  # the ids with which its output must begin
    limit: int  # the most tokens that its output may have


def search(
    kept: ReplayedSearch,
    sources: Sequence[Source],
    options: Options,
    wanted: int | None,
    vocabulary: Vocabulary,
    config: TranslationConfig,
    device: Device,
) -> list[list[Hypothesis]]:
    """The best `wanted` hypotheses of each source, or all, in order. `kept` has the model."""
    (start, end, _), banned = vocabulary.marks, tuple(vocabulary.target.unwritable)
    settings = Settings(options.beam, start, end, banned, options.length_penalty, options.rules)
    arrays = [np.array([*source.ids, end]) for source in sources]
    requests = [Request(x.limit, x.start, (x.line, x.part, options.seed)) for x in sources]
    found: list[list[Hypothesis]] = [[] for _ in sources]
    meter, card = Meter("Translated", len(sources), "sentence"), card_memory(device)
    with kept.lock, evaluating(config.precision, device), meter:
        # Fixed shapes hold some spare rows, which cost a CPU more than a replay saves.
        replays = card and config.training.compile and sources
        place_size = kept.bytes_per_place(arrays[0], start, device) if replays else None
        logits = vocabulary.target.size * len(members_of(kept.model))
        limits = BatchLimits.of(options, logits, place_size, card)
        sizes = [limits.places_for(len(source.ids) + 1, source.limit) for source in sources]
        for indices in _longest_first(sizes, limits.sentences):
            ids = [arrays[index] for index in indices]
            batch = Batch([requests[index] for index in indices], settings, device, wanted)
            places = limits.reserved(len(indices) * sizes[indices[0]])
            results = kept.search(ids, batch, places) if place_size else None
            results = results or search_eagerly(start_decoding(kept.model, ids, device), batch)
            for index, hypotheses in zip(indices, results, strict=True):
                if not hypotheses:
                    raise InputError(f"line {sources[index].line}: the model gave no finite score.")
                found[index] = hypotheses
            meter.advance(len(indices))
    return found


def score_pairs(
    model: nn.Module,
    pairs: Sequence[tuple[list[int], list[int]]],
    marks: Marks,
    batch_size: int | None,
    device: Device,
) -> list[float]:
    """The log-probability of each pair's target and its end."""
    lengths = [max(map(len, pair)) + 1 for pair in pairs]
    totals, cells = [0.0] * len(pairs), SCORED_CELLS * (1 if device == CPU else 4)
    with Meter("Scored", len(pairs), "pair") as meter:
        for batch in _longest_first(lengths, lambda longest: batch_size or cells // longest):
            sources = [np.array([*pairs[i][0], marks.end]) for i in batch]
            targets = [np.array([marks.start, *pairs[i][1], marks.end]) for i in batch]
            found = log_probabilities(model, sources, targets, device)
            for index, total in zip(batch, found, strict=True):
                totals[index] = total
            meter.advance(len(batch))
    return totals


def _longest_first(lengths: list[int], size: Callable[[int], int]) -> Iterator[list[int]]:
    """Batches of indices, with like lengths together. `size` is given a batch's longest."""
    order, start = sorted(range(len(lengths)), key=lambda index: -lengths[index]), 0
    while start < len(order):
        yield (batch := order[start : start + max(1, size(lengths[order[start]]))])
        start += len(batch)
