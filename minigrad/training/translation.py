"""The translation task: parallel text in, an encoder-decoder's loss, and scores of its output."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import minigrad.functional as F
from minigrad import nn
from minigrad.autograd import Variable
from minigrad.backend.devices import CPU, Device
from minigrad.data.batching import Batcher, Integers, PackedBatcher, PaddedBatcher
from minigrad.data.errors import InputError
from minigrad.data.pairs import PairBatch, Pairs
from minigrad.data.text import read_parallel, trim
from minigrad.training import scores
from minigrad.training.components import build_model, find_model_class
from minigrad.training.folder import digest
from minigrad.training.splits import Dataset
from minigrad.training.task import Task
from minigrad.training.translation_config import ParallelFiles, TranslationConfig
from minigrad.training.translator import Translator
from minigrad.training.vocabulary import Vocabulary

log = logging.getLogger(__name__)


class Translation(Task):
    config_type = TranslationConfig
    model_argument_names = ("vocabulary_size",)
    unit = "tokens"

    def __init__(self, config: TranslationConfig, device: Device, resumed: Path | None) -> None:
        super().__init__(config, device, resumed)
        texts = {name: _read(split, f"data.{name}") for name, split in config.data.splits.items()}
        sources, targets = texts["train"]
        if resumed:
            self._vocabulary = Vocabulary.load(config.tokenizer, resumed)
        else:
            self._vocabulary = Vocabulary.learn(config.tokenizer, sources, targets)
        self._splits = {name: self._prepare(name, *texts[name]) for name in texts if name != "test"}
        self._held_out = {name: text for name, text in texts.items() if name != "train"}

        self.model_arguments = {"vocabulary_size": self._vocabulary.target.size}
        self.files = self._vocabulary.to_files()
        self.digests = {
            "data.train.source": digest("\n".join(sources)),
            "data.train.target": digest("\n".join(targets)),
        }

    def training_batches(
        self, random: np.random.Generator, skip: int
    ) -> Iterator[tuple[Callable[[], PairBatch], int]]:
        return self._batches("train", random, skip)

    def validation_batches(self) -> Iterator[tuple[PairBatch, int]]:
        if "valid" in self._splits:
            for make, labels in self._batches("valid", np.random.default_rng(0), 0):
                yield make(), labels

    @staticmethod
    def loss(model: Any, batch: PairBatch, label_smoothing: float) -> Variable:
        if hasattr(model, "loss"):
            total = model.loss(batch.source, batch.target, batch.labels, label_smoothing)
        else:
            logits = model(batch.source, batch.target)
            total = F.cross_entropy(
                logits.reshape(-1, logits.shape[-1]),
                batch.labels.reshape(-1),
                reduction="sum",
                label_smoothing=label_smoothing,
            )
        return total / batch.target.sequences.count  # Never 0: every target has its EOS.

    def validation_bleu(self, model: nn.Module) -> float:
        sources, references = self._held_out["valid"]
        outputs = Translator(model, self._vocabulary, self.config, self.device).translate(sources)
        return scores.bleu(outputs, references, self.config.scoring.bleu_tokenizer)[0]["bleu"]

    def report(self, model: nn.Module) -> dict[str, Any]:
        translator = Translator(model, self._vocabulary, self.config, self.device)
        settings = self.config.scoring
        figures, lines, examples = {}, [], []
        for name, (sources, references) in self._held_out.items():
            outputs = translator.translate(sources)
            if settings.metric == "bleu":
                figures[name], line = scores.bleu(outputs, references, settings.bleu_tokenizer)
            else:
                figures[name], line = scores.phoneme_error_rate(sources, outputs, references)
            lines.append(f"{name}: {line}")
            shown = min(settings.examples, len(sources))
            examples = [
                f"{sources[row]}\n  output:    {outputs[row]}\n  reference: {references[row]}"
                for row in ((2 * i + 1) * len(sources) // (2 * shown) for i in range(shown))
            ]
        for line in examples + lines:
            print(line)
        return figures

    @staticmethod
    def load(config: TranslationConfig, folder: Path, device: Device) -> Translator:
        vocabulary = Vocabulary.load(config.tokenizer, folder)
        model = build_model(config.model, device, vocabulary_size=vocabulary.target.size)
        return Translator(model, vocabulary, config, device)

    def _prepare(self, name: str, sources: list[str], targets: list[str]) -> tuple[Pairs, Batcher]:
        data = self.config.data
        sides = self._vocabulary.encode_sources(sources), self._vocabulary.target.encode(targets)
        kept = _usable_rows(sides, data.max_length, f"data.{name}")
        pairs = Pairs(*([side[row] for row in kept] for side in sides))
        log.info(f"data.{name}: {len(kept):,} pairs, {pairs.lengths[:, 1].sum():,} target tokens")
        if not getattr(find_model_class(self.config.model), "takes_packed", False):
            return pairs, PaddedBatcher(pairs.lengths, data.batch_tokens)
        one_shape = self.device != CPU
        return pairs, PackedBatcher(
            pairs.lengths, data.batch_tokens, data.group_by_length, one_shape
        )

    def _batches(
        self, split: str, random: np.random.Generator, skip: int
    ) -> Iterator[tuple[Callable[[], PairBatch], int]]:
        pairs, batcher = self._splits[split]

        def make(rows: Integers) -> PairBatch:
            return pairs.batch(rows, batcher)[0].to(self.device)

        for rows in batcher.plan(random)[skip:]:
            yield partial(make, rows), int(pairs.lengths[rows, 1].sum())


def _read(split: ParallelFiles | Dataset, key: str) -> tuple[list[str], list[str]]:
    if isinstance(split, ParallelFiles):
        return read_parallel(split.source, split.target)
    pairs = split.read(key)
    for pair in pairs:
        if not (
            isinstance(pair, tuple | list) and [isinstance(s, str) for s in pair] == [True] * 2
        ):
            raise InputError(f"{key}.dataset: an example must be two strings, not {pair!r}.")
    return [trim(source) for source, _ in pairs], [trim(target) for _, target in pairs]


def _usable_rows(sides: tuple[list[list[int]], ...], max_length: int, name: str) -> list[int]:
    """The pairs with 1 to `max_length` tokens on both sides. Warn about the others."""
    lengths = np.array([[len(ids) for ids in side] for side in sides])
    empty, long = lengths.min(0) == 0, lengths.max(0) > max_length
    if (empty | long).all():
        raise InputError(f"{name}: every pair is longer than data.max_length, {max_length} tokens.")
    for unusable, fault in [(empty, "an empty side"), (long, f"over {max_length} tokens")]:
        if unusable.any():
            count, line = unusable.sum(), unusable.argmax() + 1
            log.warning(f"{name}: left out {count} pair(s) with {fault}, the first on line {line}.")
    return np.flatnonzero(~(empty | long)).tolist()
