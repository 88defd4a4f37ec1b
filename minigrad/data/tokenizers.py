"""Text to token ids and back: by subwords, words or characters."""

import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, Protocol, Self, TypeAlias

import numpy as np
import sentencepiece

from minigrad.data.errors import InputError

# No text maps to PAD, BOS or EOS: a literal "</s>" is a word like any other.
PAD, UNKNOWN, BOS, EOS = range(4)
RESERVED = 4

Unit: TypeAlias = Literal["whitespace", "character"]


class Tokenizer(Protocol):
    size: int
    unwritable: list[int]  # the ids that a line of output must not hold

    def encode(self, lines: Sequence[str]) -> list[list[int]]: ...

    def decode(self, ids: Sequence[int]) -> str: ...

    def to_bytes(self) -> bytes: ...


class Subwords:
    """SentencePiece BPE that leaves text as it is, and spells new characters in bytes."""

    MOST_LINES_LEARNT = 2_000_000

    def __init__(self, saved: bytes) -> None:
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=saved)
        self.size: int = self._processor.vocab_size()
        self.unwritable = [PAD, UNKNOWN, BOS, self._processor.piece_to_id("<0x0A>")]

    @classmethod
    def learn(cls, lines: Sequence[str], size: int, split_by_script: bool) -> Self:
        """At most `size` pieces: a small corpus gives fewer."""
        # SentencePiece's own sampling differs from one process to the next.
        sample = np.sort(np.random.default_rng(0).permutation(len(lines))[: cls.MOST_LINES_LEARNT])
        saved = io.BytesIO()
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=(lines[row] for row in sample),
                model_writer=saved,
                model_type="bpe",  # unigram's pieces depend on the number of threads
                vocab_size=size,
                hard_vocab_limit=False,
                normalization_rule_name="identity",
                remove_extra_whitespaces=False,
                character_coverage=1.0,
                byte_fallback=True,
                split_by_unicode_script=split_by_script,
                split_by_number=split_by_script,
                pad_id=PAD,
                unk_id=UNKNOWN,
                bos_id=BOS,
                eos_id=EOS,
                minloglevel=2,
            )
        except RuntimeError as error:
            raise InputError(
                f"cannot learn {size} subwords. tokenizer.vocabulary_size must cover 260 reserved "
                f"ids and every character, and lines must be under 4,192 bytes. ({error})"
            ) from None
        return cls(saved.getvalue())

    def encode(self, lines: Sequence[str]) -> list[list[int]]:
        return self._processor.encode(list(lines))

    def decode(self, ids: Sequence[int]) -> str:
        return self._processor.decode(list(ids))

    def to_bytes(self) -> bytes:
        return self._processor.serialized_model_proto()


class Symbols:
    """One id for each listed word or character; all others are UNKNOWN."""

    def __init__(self, symbols: list[str], unit: Unit) -> None:
        self._symbols, self._unit = symbols, unit
        self._ids = {symbol: index for index, symbol in enumerate(symbols, RESERVED)}
        self._names = ["<pad>", "<unk>", "<s>", "</s>", *symbols]
        self.size = len(self._names)
        self.unwritable = [PAD, BOS]

    def encode(self, lines: Sequence[str]) -> list[list[int]]:
        return [[self._ids.get(s, UNKNOWN) for s in split(line, self._unit)] for line in lines]

    def decode(self, ids: Sequence[int]) -> str:
        return (" " if self._unit == "whitespace" else "").join(self._names[i] for i in ids)

    def to_bytes(self) -> bytes:
        return json.dumps(self._symbols, ensure_ascii=False, indent=0).encode() + b"\n"


class Published:
    """A pretrained model's tokenizer.json, in Hugging Face's format. No id is reserved."""

    def __init__(self, saved: bytes) -> None:
        try:
            import tokenizers
        except ImportError:
            raise InputError(
                "a pretrained model's tokenizer takes the hub extra: "
                "in minigrad's checkout, run pip install -e '.[hub]'"
            ) from None
        tokenizer = tokenizers.Tokenizer.from_str(saved.decode())
        tokenizer.truncation = tokenizer.padding = None
        self._saved, self._tokenizer = saved, tokenizer.compile()
        self.size: int = self._tokenizer.get_vocab_size()
        self.unwritable: list[int] = []

    def encode(self, lines: Sequence[str]) -> list[list[int]]:
        encodings = self._tokenizer.encode_batch(list(lines), add_special_tokens=False)
        return [list(encoding.ids) for encoding in encodings]

    def decode(self, ids: Sequence[int]) -> str:
        return self._tokenizer.decode(list(ids), skip_special_tokens=False)

    def to_bytes(self) -> bytes:
        return self._saved


def split(line: str, unit: Unit) -> Sequence[str]:
    return re.findall(r"[^ \t]+", line) if unit == "whitespace" else line


def commonest_symbols(texts: Iterable[tuple[Sequence[str], Unit]], size: int | None) -> list[str]:
    """The symbols of a vocabulary with at most `size` ids, or all of them."""
    counts = Counter(s for lines, unit in texts for line in lines for s in split(line, unit))
    return [symbol for symbol, _ in counts.most_common(size and size - RESERVED)]
