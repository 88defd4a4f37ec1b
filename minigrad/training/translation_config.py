"""The translation task's own sections of a config."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from minigrad.data.tokenizers import RESERVED, Unit
from minigrad.training.config import Config
from minigrad.training.sections import PathSetting, Section
from minigrad.training.splits import DATA_PLACES, Dataset, Splits


class ParallelFiles(Section):
    source: PathSetting
    target: PathSetting


class DataSettings(Splits):
    files_type = ParallelFiles

    train: ParallelFiles | Dataset
    valid: ParallelFiles | Dataset | None = None
    test: ParallelFiles | Dataset | None = None
    batch_tokens: PositiveInt = 4096
    max_length: PositiveInt = 256
    group_by_length: bool = False


class TokenizerSettings(Section):
    name: Literal["sentencepiece", "whitespace", "character"] = "sentencepiece"
    source: Unit | None = None  # how to split the source, if not as the target
    vocabulary_size: Annotated[int, Field(gt=RESERVED, lt=2**31)] | None = None
    lowercase_source: bool = False
    split_by_script: bool = True

    @model_validator(mode="after")
    def _refuse_what_would_be_ignored(self) -> Self:
        if self.name == "sentencepiece":
            self.vocabulary_size = self.vocabulary_size or 8000
            if self.source:
                raise ValueError("source goes with the name whitespace or character")
        elif not self.split_by_script:
            raise ValueError("split_by_script goes with the name sentencepiece")
        return self


class DecodingSettings(Section):
    beam: PositiveInt = 5
    length_ratio: PositiveFloat = 2.0  # an output has at most ratio * source + margin tokens
    length_margin: PositiveInt = 20


class ScoringSettings(Section):
    metric: Literal["bleu", "phoneme_error_rate"] = "bleu"
    bleu_tokenizer: Literal["13a", "intl", "zh", "char", "none"] = "13a"
    examples: NonNegativeInt = 3


class TranslationConfig(Config):
    changeable = (*Config.changeable, *DATA_PLACES, "decoding", "scoring")

    data: DataSettings
    tokenizer: TokenizerSettings = Field(default={}, validate_default=True)
    decoding: DecodingSettings = Field(default_factory=DecodingSettings)
    scoring: ScoringSettings = Field(default_factory=ScoringSettings)
