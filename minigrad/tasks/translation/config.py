"""The translation task's own sections of a config."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    ValidationInfo,
    model_validator,
)

from minigrad.data.batching import LARGEST_BATCH
from minigrad.data.errors import InputError
from minigrad.data.normalization import compose
from minigrad.data.text import SURROGATE
from minigrad.data.tokenizers import LARGEST_VOCABULARY, RESERVED, Unit
from minigrad.decoding.beam import WIDEST_BEAM
from minigrad.tasks.scores import BleuTokenizer
from minigrad.tasks.translation.published import FAMILIES, advice_on_name, family_of, is_published
from minigrad.training.config.classes import with_files_anchored
from minigrad.training.config.schema import Config, TrainingSettings, config_folder
from minigrad.training.config.splits import DATA_PLACES, Dataset, Splits
from minigrad.training.config.validation import PathSetting, Section, validate
from minigrad.training.fine_tuning import TextConfig
from minigrad.training.storage.folder import RunFolder

LONGEST = 10**9  # tokens: the most that a limit on length may be


def _text(text: str) -> str:
    if SURROGATE.search(text) or "\n" in text:
        raise ValueError("should be UTF-8 text on one line")
    return text


def _whole_token(text: str) -> str:
    if not re.fullmatch(r"[^\s\0▁]+", text):
        raise ValueError("should be some text without spaces")
    if re.fullmatch(r"<(pad|unk|s|/s|0x[0-9A-F]{2})>", text):
        raise ValueError("should not be the name of a reserved token")
    return compose(text)


Text: TypeAlias = Annotated[str, AfterValidator(_text)]
WholeToken: TypeAlias = Annotated[Text, AfterValidator(_whole_token)]


class ParallelFiles(Section):
    source: PathSetting
    target: PathSetting


class TabbedFile(Section):
    tsv: PathSetting
    columns: tuple[PositiveInt, PositiveInt] | None = None  # the source's and the target's
    header_lines: NonNegativeInt = 0
    quoted: bool | None = None  # whether quotation marks wrap cells, or are text


class Weighted(Section):
    """One of several training corpora."""

    weight: PositiveFloat | None = None


class WeightedFiles(Weighted, ParallelFiles):
    pass


class WeightedTabbedFile(Weighted, TabbedFile):
    pass


class WeightedDataset(Weighted, Dataset, extra="allow"):
    pass


Split: TypeAlias = ParallelFiles | TabbedFile | Dataset
WeightedSplit: TypeAlias = WeightedFiles | WeightedTabbedFile | WeightedDataset


class DataSettings(Splits):
    train: Split | list[WeightedSplit]
    valid: Split | None = None
    test: Split | None = None
    hold_out: Annotated[float, Field(ge=0, lt=1)] = 0.0  # a share of train, in place of valid
    source_prefix: Text = ""
    batch_tokens: Annotated[int, Field(gt=0, le=LARGEST_BATCH)] = 4096
    min_length: PositiveInt = 1
    max_length: Annotated[int, Field(gt=0, le=LONGEST)] = 256
    max_ratio: Annotated[float, Field(ge=1)] | None = None
    group_by_length: bool = False

    @property
    def corpora(self) -> dict[str, Split]:
        """The training corpora, by key. A list of one is the same as that one."""
        listed: list[Any] = self.train if isinstance(self.train, list) else [self.train]
        if len(listed) == 1:
            return {"data.train": listed[0]}
        return {f"data.train.{index}": split for index, split in enumerate(listed)}

    @property
    def weights(self) -> list[float]:
        """Empty if the corpora are simply joined."""
        listed = self.train if isinstance(self.train, list) and len(self.train) > 1 else []
        return [split.weight for split in listed if split.weight]

    @classmethod
    def validate_split(cls, given: Any, info: ValidationInfo) -> Any:
        if not (isinstance(given, list) and info.field_name == "train"):
            return _of_its_kind(ParallelFiles, TabbedFile, Dataset, given)
        choose = partial(_of_its_kind, WeightedFiles, WeightedTabbedFile, WeightedDataset)
        folder = config_folder(info)
        given = [with_files_anchored(x, folder) if isinstance(x, dict) else x for x in given]
        listed = TypeAdapter(list[Annotated[Any, BeforeValidator(choose)]]).validate_python(given)
        if not listed:
            raise ValueError("should list at least one corpus")
        if len({split.weight is None for split in listed}) > 1:
            raise ValueError("give a weight to every corpus, or to none")
        return listed

    @model_validator(mode="after")
    def _leave_some_length(self) -> Self:
        if self.min_length > self.max_length:
            raise ValueError("min_length is more than max_length")
        return self


def _of_its_kind(
    files: type[Section], tabbed: type[Section], dataset: type[Section], given: Any
) -> Section:
    keys = given if isinstance(given, dict) else {}
    if "dataset" not in keys and "tsv" in keys and ("source" in keys or "target" in keys):
        raise ValueError("give tsv, or source and target, but not both")
    kind = dataset if "dataset" in keys else tabbed if "tsv" in keys else files
    return kind.model_validate(given)


class TokenizerSettings(Section):
    name: Literal["sentencepiece", "whitespace", "character", "pretrained"] = "sentencepiece"
    model: PathSetting | None = None  # a SentencePiece model to use, in place of learning one
    source: Unit | None = None  # how to split the source, if not as the target
    vocabulary_size: Annotated[int, Field(gt=RESERVED, le=LARGEST_VOCABULARY)] | None = None
    byte_fallback: bool | None = None  # None is true for subwords, and false for the others
    lowercase_source: bool = False
    split_by_script: bool = True
    language_tags: list[WholeToken] = Field(default_factory=list)
    placeholders: list[WholeToken] = Field(default_factory=list)

    @property
    def whole_tokens(self) -> list[str]:
        return list(dict.fromkeys(self.language_tags + self.placeholders))

    @model_validator(mode="after")
    def _refuse_what_would_be_ignored(self) -> Self:
        if self.byte_fallback is None:
            self.byte_fallback = self.name == "sentencepiece"
        if self.name == "pretrained":
            for key in ("model", "source", "vocabulary_size", "byte_fallback"):
                if getattr(self, key):
                    raise ValueError(f"a pretrained tokenizer takes no {key}")
        if self.name != "sentencepiece":
            if self.model or not self.split_by_script:
                key = "model" if self.model else "split_by_script"
                raise ValueError(f"{key} goes with the name sentencepiece")
            if self.byte_fallback and 0 < (self.vocabulary_size or 0) <= RESERVED + 256:
                raise ValueError(f"with byte_fallback, vocabulary_size must pass {RESERVED + 256}")
        elif self.source or not self.byte_fallback:
            key = "source" if self.source else "byte_fallback: false"
            raise ValueError(f"{key} goes with the name whitespace or character")
        elif not self.model:
            self.vocabulary_size = self.vocabulary_size or 8000
        elif self.vocabulary_size or not self.split_by_script:
            raise ValueError(
                "vocabulary_size and split_by_script are for learning, not for a model"
            )
        return self


class TranslationTraining(TrainingSettings):
    # The weight of the divergence between two passes with different dropout. 0 makes one pass.
    r_drop: Annotated[float, Field(ge=0, le=1000)] = 0.0


class DecodingSettings(Section):
    beam: Annotated[int, Field(gt=0, le=WIDEST_BEAM)] = 5
    # An output has at most ratio * source + margin tokens. None follows the training pairs.
    length_ratio: Annotated[float, Field(gt=0, le=10_000)] | None = None
    length_margin: Annotated[int, Field(gt=0, le=100_000)] = 20
    max_length: Annotated[int, Field(gt=0, le=100_000)] | None = None  # replaces that limit
    # Outputs rank by their log-probability over their length to this power.
    length_penalty: Annotated[float, Field(ge=0, le=5)] = 1.0
    repetition_penalty: Annotated[float, Field(ge=1, le=100)] = 1.0
    no_repeat_ngram: NonNegativeInt = 0
    batch_size: PositiveInt | None = None  # sentences; None suits their lengths and the device


class ScoringSettings(Section):
    metric: Literal["bleu", "phoneme_error_rate"] = "bleu"
    bleu_tokenizer: BleuTokenizer = "auto"
    examples: NonNegativeInt = 3


class TranslationConfig(TextConfig):
    changeable = (*Config.changeable, *DATA_PLACES, "tokenizer.model", "decoding", "scoring")

    automatic: bool = False  # choose the settings that the config leaves open
    data: DataSettings
    tokenizer: TokenizerSettings = Field(default={}, validate_default=True)
    training: TranslationTraining = Field(default_factory=TranslationTraining)
    decoding: DecodingSettings = Field(default_factory=DecodingSettings)
    scoring: ScoringSettings = Field(default_factory=ScoringSettings)

    @model_validator(mode="after")
    def _anchor_tokenizer(self, info: ValidationInfo) -> Self:
        if self.tokenizer.model:
            self.tokenizer.model = config_folder(info) / self.tokenizer.model
        return self

    @model_validator(mode="after")
    def _inherit_from_run(self, info: ValidationInfo) -> Self:
        """A run that fine-tunes another takes from it the keys that its own config leaves open.

        Once it has a checkpoint, its own folder answers, as the other may change or go.
        """
        if self._is_stored(info) or not (run := self._earlier_run()):
            return self
        stored = run.read_config()
        for name, section in {"decoding": self.decoding, "scoring": self.scoring}.items():
            keys = stored.get(name, {}) | section.model_dump(exclude_unset=True)
            setattr(self, name, validate(type(section), keys, run.config, f"{name}."))
        if "source_prefix" not in self.data.model_fields_set:
            self.data.source_prefix = str(stored.get("data", {}).get("source_prefix", ""))
        return self

    @model_validator(mode="wrap")
    @classmethod
    def _follow_published_model(
        cls, given: Any, validate: Callable[[Any], Self], info: ValidationInfo
    ) -> Self:
        """A published model says which class it is of, and brings its tokenizer."""
        config = validate(given)
        if config.model.pretrained and not (config._is_stored(info) or config._earlier_run()):
            name = given["model"].get("name")
            if not name and is_published(config.model.pretrained):
                name = family_of(config.model.pretrained)
            is_default = not name and config.model.name == "transformer"
            if is_default and not Path(missing := config.model.pretrained).exists():
                raise InputError(
                    f"model.pretrained: {missing} is not a run's folder: it does not exist."
                    f"{advice_on_name(missing)}"
                )
            if name in FAMILIES:
                model = given["model"] | {"name": name}
                tokenizer = {"name": "pretrained"} | dict(given.get("tokenizer", {}))
                config = validate(given | {"model": model, "tokenizer": tokenizer})
                if config.tokenizer.name != "pretrained":
                    raise ValueError(
                        "tokenizer.name: model.pretrained brings its own. Leave the key out"
                    )
        if config.tokenizer.name == "pretrained" and not config.model.pretrained:
            raise ValueError("the tokenizer called pretrained takes model.pretrained")
        if config.model.name == "t5" and config.precision == "float16":
            raise ValueError(
                "precision: T5's activations overflow float16. Use bfloat16 or float32"
            )
        return config

    def _is_stored(self, info: ValidationInfo) -> bool:
        """Whether this is a run's own config.yaml, which is complete."""
        return self.output == config_folder(info) and RunFolder(self.output).manifest.exists()

    def _earlier_run(self) -> RunFolder | None:
        """The run that `model.pretrained` names, or this one if it has begun."""
        if not self.model.pretrained:
            return None
        run = RunFolder(self.output)
        if not run.checkpoints.steps():
            run = RunFolder(Path(self.model.pretrained))
        is_run = run.path.is_absolute() and run.manifest.exists() and run.config.exists()
        return run if is_run else None
