"""Lines in, translated lines out."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from minigrad import nn
from minigrad.autograd.modes import no_grad
from minigrad.backend.devices import Device
from minigrad.data.errors import InputError
from minigrad.data.text import trim
from minigrad.data.tokenizers import BOS, EOS
from minigrad.decoding.beam import BeamSearch
from minigrad.decoding.decoders import start_decoding
from minigrad.training.components import arithmetic
from minigrad.training.translation_config import TranslationConfig
from minigrad.training.vocabulary import Vocabulary

log = logging.getLogger(__name__)

# A batch's limits, counted over all its beams: rows bound the logits, and cells the cache.
BATCH_ROWS, BATCH_CELLS = 2560, 65_536


@dataclass(frozen=True)
class Translator:
    model: nn.Module
    _vocabulary: Vocabulary
    _config: TranslationConfig
    _device: Device

    def translate(self, lines: Sequence[str], beam: int | None = None) -> list[str]:
        """One line out for each line in; an empty one stays empty. `beam` defaults to the run's."""
        if isinstance(lines, str):
            raise TypeError("translate takes a list of lines, not one string")
        settings, target = self._config.decoding, self._vocabulary.target
        beam = settings.beam if beam is None else beam
        if beam < 1:
            raise InputError(f"the beam must be 1 or more, but is {beam}.")
        search = BeamSearch(beam, BOS, EOS, target.unwritable, self._device)
        sources = self._encode(lines)
        outputs = [""] * len(sources)
        bar = tqdm(total=sum(map(bool, sources)), unit="line", delay=2, leave=False, disable=None)
        with bar, no_grad(), arithmetic(self._config.precision, self._device):
            for rows in _batches([len(ids) for ids in sources], beam):
                arrays = [np.array([*sources[row], EOS]) for row in rows]
                limits = [
                    int(settings.length_ratio * len(sources[row])) + settings.length_margin
                    for row in rows
                ]
                found = search(start_decoding(self.model, arrays, self._device), limits)
                for row, hypotheses in zip(rows, found, strict=True):
                    if not hypotheses:
                        raise InputError(f"line {row + 1}: the model gave no finite score.")
                    outputs[row] = target.decode(hypotheses[0].ids)
                bar.update(len(rows))
        return outputs

    def _encode(self, lines: Sequence[str]) -> list[list[int]]:
        limit = self._config.data.max_length
        sources = self._vocabulary.encode_sources([trim(line) for line in lines])
        for number, ids in enumerate(sources, 1):
            if len(ids) > limit:
                log.warning(
                    f"Line {number} has {len(ids)} tokens: cropped to the limit of {limit}."
                )
        return [ids[:limit] for ids in sources]


def _batches(lengths: list[int], beam: int) -> Iterator[list[int]]:
    """The rows that are not empty, longest first, so that those of a batch end together."""
    rows = sorted((row for row, n in enumerate(lengths) if n), key=lambda row: -lengths[row])
    start = 0
    while start < len(rows):
        size = max(1, min(BATCH_ROWS, BATCH_CELLS // lengths[rows[start]]) // beam)
        yield rows[start : start + size]
        start += size
