"""The tokenizers of a translation run's two sides."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from minigrad.data.errors import InputError
from minigrad.data.tokenizers import Subwords, Symbols, Tokenizer, commonest_symbols
from minigrad.training.translation_config import TokenizerSettings


@dataclass(frozen=True)
class Vocabulary:
    """One set of ids for both sides, which may be split in different ways."""

    settings: TokenizerSettings
    source: Tokenizer
    target: Tokenizer

    @classmethod
    def learn(cls, settings: TokenizerSettings, sources: list[str], targets: list[str]) -> Self:
        sources, size = _cased(sources, settings), settings.vocabulary_size
        if settings.name == "sentencepiece":
            assert size is not None
            subwords = Subwords.learn(sources + targets, size, settings.split_by_script)
            return cls(settings, subwords, subwords)
        source_unit = settings.source or settings.name
        symbols = commonest_symbols([(sources, source_unit), (targets, settings.name)], size)
        return cls(settings, Symbols(symbols, source_unit), Symbols(symbols, settings.name))

    @classmethod
    def load(cls, settings: TokenizerSettings, folder: Path) -> Self:
        path = folder / _file_name(settings)
        try:
            if settings.name == "sentencepiece":
                subwords = Subwords(path.read_bytes())
                return cls(settings, subwords, subwords)
            symbols = json.loads(path.read_bytes())
        except (OSError, RuntimeError, ValueError) as error:
            raise InputError(f"cannot read {path}: {error}") from None
        source = Symbols(symbols, settings.source or settings.name)
        return cls(settings, source, Symbols(symbols, settings.name))

    def to_files(self) -> dict[str, bytes]:
        return {_file_name(self.settings): self.target.to_bytes()}

    def encode_sources(self, lines: Sequence[str]) -> list[list[int]]:
        return self.source.encode(_cased(lines, self.settings))


def _cased(sources: Sequence[str], settings: TokenizerSettings) -> list[str]:
    return [line.lower() for line in sources] if settings.lowercase_source else list(sources)


def _file_name(settings: TokenizerSettings) -> str:
    return "tokenizer.model" if settings.name == "sentencepiece" else "tokenizer.json"
