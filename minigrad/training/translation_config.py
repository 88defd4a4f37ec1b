"""The translation task's own sections of a config."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    model_validator,
)

from minigrad.data.tokenizers import RESERVED, Unit
from minigrad.training.config import Config, config_folder
from minigrad.training.sections import PathSetting, Section


class ParallelFiles(Section):
    source: PathSetting
    target: PathSetting


class DataSettings(Section):
    folder: PathSetting = Path()  # where the names of the files start
    train: ParallelFiles
    valid: ParallelFiles | None = None
    test: ParallelFiles | None = None
    batch_tokens: PositiveInt = 4096
    max_length: PositiveInt = 256
    group_by_length: bool = False

    @property
    def splits(self) -> dict[str, ParallelFiles]:
        splits = {"train": self.train, "valid": self.valid, "test": self.test}
        return {name: files for name, files in splits.items() if files}

    @model_validator(mode="after")
    def _anchor_files(self, info: ValidationInfo) -> Self:
        self.folder = config_folder(info) / self.folder
        for files in self.splits.values():
            files.source, files.target = self.folder / files.source, self.folder / files.target
        return self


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
    # The training files may move, as their content is compared.
    changeable = (
        *Config.changeable,
        *("data.folder", "data.train", "data.valid", "data.test", "decoding", "scoring"),
    )

    data: DataSettings
    tokenizer: TokenizerSettings = Field(default={}, validate_default=True)
    decoding: DecodingSettings = Field(default_factory=DecodingSettings)
    scoring: ScoringSettings = Field(default_factory=ScoringSettings)
