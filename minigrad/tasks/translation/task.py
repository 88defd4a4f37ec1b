"""The translation task: parallel text in, an encoder-decoder's loss, and scores of its output."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

import minigrad.functional as F
from minigrad import nn
from minigrad.autograd import Variable
from minigrad.backend.devices import CPU, Device
from minigrad.data.batching import Batcher, Integers, Mixture, PackedBatcher, PaddedBatcher
from minigrad.data.filters import Filters
from minigrad.data.pairs import PairBatch, Pairs
from minigrad.data.text import joined
from minigrad.data.tokenizers import Subwords
from minigrad.functional.losses.r_drop import r_drop_loss
from minigrad.tasks import scores
from minigrad.tasks.translation.automatic import choose_settings
from minigrad.tasks.translation.config import DataSettings, TokenizerSettings, TranslationConfig
from minigrad.tasks.translation.data import TrainingCorpora, open_corpus, tokenise_validation
from minigrad.tasks.translation.lengths import PUBLISHED_LENGTHS, LengthStatistics
from minigrad.tasks.translation.overlap import Overlap
from minigrad.tasks.translation.published import explained, family_of
from minigrad.tasks.translation.translator import Translator
from minigrad.tasks.translation.vocabulary import Vocabulary
from minigrad.training.components import build_model, choose_device, find_model_class
from minigrad.training.config.schema import ModelSettings
from minigrad.training.fine_tuning import check_same_tokenizer, source_run
from minigrad.training.limits import parameters_limited
from minigrad.training.reporting.printable import printable
from minigrad.training.storage.folder import RunFolder, digest
from minigrad.training.task import Task

log = logging.getLogger(__name__)

PUBLISHED_MAX_LENGTH = 512  # tokens: the longest source that T5 and OPUS-MT were trained on


class Translation(Task):
    config_type = TranslationConfig
    model_argument_names = ("vocabulary_size",)
    unit = "tokens"

    def __init__(self, config: TranslationConfig, device: Device, resumed: Path | None) -> None:
        super().__init__(config, device, resumed)
        data, settings = config.data, config.tokenizer
        vocabulary = _existing_vocabulary(config, resumed)
        held_out = {
            name: open_corpus(split, f"data.{name}")
            for name, split in data.splits.items()
            if name != "train"
        }
        self._held_out = {name: joined(corpus) for name, corpus in held_out.items()}
        self._overlap = Overlap(self._held_out)
        # A run from before lengths were stored learnt from blank lines too, and must go on so.
        is_old = resumed is not None and not (resumed / LengthStatistics.FILE).exists()
        filters = Filters(data.max_length, data.min_length, data.max_ratio, not is_old)
        corpora = TrainingCorpora(data, filters, self._overlap.look_in)
        if corpora.held_out:
            held_out["valid"] = corpora.held_out
            self._held_out = {"valid": joined(corpora.held_out)} | self._held_out
        for name in filter(self._overlap.count, held_out):
            log.warning(f"data.{name}: {self._overlap.describe(name)}.")
        vocabulary = vocabulary or Vocabulary.for_corpora(settings, [*corpora], data.source_prefix)
        self._vocabulary = vocabulary

        self.model_arguments = {"vocabulary_size": vocabulary.target.size}
        self.files = dict(vocabulary.files)
        self.digests = corpora.digests
        if settings.model and not config.model.pretrained:  # The file may move, or go.
            given = Vocabulary.of_model(settings) if settings.model.exists() else vocabulary
            self.digests["tokenizer.model"] = digest(given.files[Subwords.FILE].hex())

        def refuse_other_data() -> None:
            if resumed:  # The trainer would, but only after the run's cache had been replaced.
                RunFolder(resumed).check_same_files(config, self.digests)

        self._splits = {}
        if "valid" in held_out:
            valid = tokenise_validation(held_out["valid"], vocabulary, data.source_prefix, filters)
            self._splits["valid"] = valid, self._batcher(valid, None)
        cache = RunFolder(config.output).tokenised
        train, mixture, measured = corpora.tokenised(vocabulary, cache, refuse_other_data)
        self._splits["train"] = train, self._batcher(train, mixture)
        self._lengths = _length_statistics(config, resumed, measured)
        if not is_old:
            self.files |= self._lengths.to_files()

    @staticmethod
    def choose_settings(config: TranslationConfig) -> dict[str, Any]:
        return choose_settings(config, choose_device(config.device)) if config.automatic else {}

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

    def training_loss(self, model: Any, batch: PairBatch) -> Variable:
        settings = self.config.training
        if not settings.r_drop:
            return super().training_loss(model, batch)
        first, second = (model(batch.source, batch.target) for _ in range(2))
        total = partial(
            r_drop_loss, first, second, batch.labels, label_smoothing=settings.label_smoothing
        )
        count = batch.target.sequences.count
        if self._has_plain_loss(model):
            return total(settings.r_drop) / count
        return super().training_loss(model, batch) + (total(settings.r_drop) - total(0.0)) / count

    def _has_plain_loss(self, model: Any) -> bool:
        """Whether it is surely the cross-entropy of the logits. A user's `loss` may be more."""
        loss = getattr(type(model), "loss", None)
        is_shipped = loss is None or loss.__module__.startswith("minigrad.models.")
        return is_shipped and type(self).loss is Translation.loss

    def validation_bleu(self, model: nn.Module) -> float:
        _, outputs, references = self._translated_validation(model)
        return scores.bleu(outputs, references, self.config.scoring.bleu_tokenizer)[0]["bleu"]

    def validation_score(self, model: nn.Module) -> float:
        if self.config.scoring.metric == "bleu":
            return self.validation_bleu(model)
        return -scores.phoneme_error_rate(*self._translated_validation(model))[0]["per"]

    def report(self, model: nn.Module) -> dict[str, Any]:
        translator = self._translator(model)
        settings = self.config.scoring
        figures, lines, examples = {}, [], []
        for name, (sources, references) in self._held_out.items():
            outputs = translator.translate(sources, name=f"data.{name}")
            if settings.metric == "bleu":
                figures[name], line = scores.bleu(outputs, references, settings.bleu_tokenizer)
            else:
                figures[name], line = scores.phoneme_error_rate(sources, outputs, references)
            if count := self._overlap.count(name):
                figures[name]["lines_in_training_data"] = count
                log.warning(
                    f"data.{name}: {self._overlap.describe(name)}, which flatters its score."
                )
            lines.append(f"{name}: {line}")
            shown = min(settings.examples, len(sources))
            examples = [
                f"{printable(sources[row])}\n"
                f"  output:    {printable(outputs[row])}\n"
                f"  reference: {printable(references[row])}"
                for row in ((2 * i + 1) * len(sources) // (2 * shown) for i in range(shown))
            ]
        for line in examples + lines:
            print(line)
        return figures

    @staticmethod
    def load(config: TranslationConfig, folder: Path, device: Device) -> Translator:
        vocabulary = Vocabulary.load(config.tokenizer, folder)
        model = build_model(config.model, device, vocabulary_size=vocabulary.target.size)
        return Translator(model, config, vocabulary, LengthStatistics.load(folder), device)

    @staticmethod
    def load_published(name: str, device: Device) -> Translator:
        """A published model as it is, with the settings that a run would have by default."""
        settings, tokenizer = (
            ModelSettings(name=family_of(name)),
            TokenizerSettings(name="pretrained"),
        )
        data = DataSettings.model_construct(train=[], max_length=PUBLISHED_MAX_LENGTH)
        config = TranslationConfig.model_construct(
            output=Path(), model=settings, tokenizer=tokenizer, data=data
        )
        vocabulary = Vocabulary.published(tokenizer, name)
        with explained(), parameters_limited():
            model = import_module(f"minigrad.models.{settings.name}").from_pretrained(name)
        return Translator(model.to(device), config, vocabulary, PUBLISHED_LENGTHS, device)

    def _translator(self, model: nn.Module) -> Translator:
        return Translator(model, self.config, self._vocabulary, self._lengths, self.device)

    def _translated_validation(self, model: nn.Module) -> tuple[list[str], list[str], list[str]]:
        """The sources, their translations and their references."""
        sources, references = self._held_out["valid"]
        outputs = [output.text for output in self._translator(model).outputs(sources)]
        return sources, outputs, references

    def _batcher(self, pairs: Pairs, mixture: Mixture | None) -> Batcher:
        data, one_shape = self.config.data, self.device != CPU
        if not getattr(find_model_class(self.config.model), "takes_packed", False):
            return PaddedBatcher(pairs.lengths, data.batch_tokens, mixture)
        return PackedBatcher(
            pairs.lengths, data.batch_tokens, data.group_by_length, one_shape, mixture
        )

    def _batches(
        self, split: str, random: np.random.Generator, skip: int
    ) -> Iterator[tuple[Callable[[], PairBatch], int]]:
        pairs, batcher = self._splits[split]

        def make(rows: Integers) -> PairBatch:
            return pairs.batch(rows, batcher)[0].to(self.device)

        for rows in batcher.plan(random)[skip:]:
            yield partial(make, rows), int(pairs.lengths[rows, 1].sum())


def _existing_vocabulary(config: TranslationConfig, resumed: Path | None) -> Vocabulary | None:
    """That of this run, of the run or model that it fine-tunes, or of `tokenizer.model`."""
    settings = config.tokenizer
    if resumed:
        return Vocabulary.load(settings, resumed)
    if not (run := source_run(config.model)):
        if settings.name == "pretrained":
            return Vocabulary.published(settings, config.model.pretrained or "")
        return Vocabulary.of_model(settings) if settings.model else None
    check_same_tokenizer(settings, run)
    return Vocabulary.load(settings, run.path)


def _length_statistics(
    config: TranslationConfig, resumed: Path | None, measured: LengthStatistics
) -> LengthStatistics:
    """A fine-tuned model also knows the lengths that its parent learnt from."""
    if resumed:
        return LengthStatistics.load(resumed)
    if parent := source_run(config.model):
        return measured | LengthStatistics.load(parent.path)
    return measured | PUBLISHED_LENGTHS if config.tokenizer.name == "pretrained" else measured
