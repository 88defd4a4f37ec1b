"""Translate with the CTranslate2 model in this folder, which minigrad exported.

    python translate.py < source.txt > output.txt

It needs the packages ctranslate2 and sentencepiece, and for some T5 models tokenizers. In Python,
`Translator(folder).translate(lines)` does the same. The settings are in translate.json.
"""

import argparse
import json
import os
import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import ctranslate2
import sentencepiece

BYTE = re.compile(r"<0x([0-9A-F]{2})>")


class Tokenizer:
    """One side's text to the names of its tokens, and back."""

    def __init__(self, folder: Path, side: str, settings: dict[str, Any]) -> None:
        self._rules, self._whole = settings[side], settings["whole_tokens"]
        self._kind = self._rules["kind"]
        files = (folder / f"{name}_vocabulary.json" for name in (side, "shared"))
        self._known = set(json.loads(next(filter(Path.exists, files)).read_bytes()))
        self._config = json.loads((folder / "config.json").read_bytes())
        self.end = self._config["eos_token"]
        if self._kind == "sentencepiece":
            saved = (folder / self._rules["file"]).read_bytes()
            self._model: Any = sentencepiece.SentencePieceProcessor(model_proto=saved)
        elif self._kind == "tokenizers":
            import tokenizers

            model = tokenizers.Tokenizer.from_file(str(folder / self._rules["file"]))
            self._model = model.compile() if hasattr(model, "compile") else model

    def encode(self, line: str) -> list[str]:
        tokens = [token for piece in self._split(line) for token in self._spelt(piece)]
        return tokens if self._config["add_source_eos"] else [*tokens, self.end]

    def decode(self, tokens: list[str]) -> str:
        tokens = ["<unk>" if token == self._config["unk_token"] else token for token in tokens]
        if self._kind == "tokenizers" or "whole_tokens" in self._rules:  # a published model's
            return "".join(self._unspelt(tokens)).replace("▁", " ").strip()
        if self._kind == "sentencepiece":
            return self._model.decode_pieces(list(self._unspelt(tokens)))
        if self._kind == "character":
            return "".join(self._unspelt(tokens))
        return " ".join(self._unspelt(tokens))

    def _split(self, line: str) -> list[str]:
        if self._kind == "tokenizers":
            (encoding,) = self._model.encode_batch([line], add_special_tokens=False)
            return [self._model.id_to_token(i) for i in encoding.ids]
        if self._kind == "sentencepiece":
            parts = re.split(f"({self._rules.get('whole_tokens', '(?!)')})", line)
            split = self._model.encode_as_pieces
            return [p for n, part in enumerate(parts) for p in ([part] if n % 2 else split(part))]
        line = unicodedata.normalize("NFC", line) if self._rules["composes"] else line
        pattern = r"[^ \t]+" if self._kind == "whitespace" else f"{self._whole}|."
        return re.findall(pattern, line, re.DOTALL)

    def _spelt(self, piece: str) -> list[str]:
        """A piece that the vocabulary lacks is spelt in bytes, if it has those."""
        if piece in self._known and piece != self.end:
            return [piece]
        if "<0x00>" not in self._known:
            return [self._config["unk_token"]]
        if self._kind == "sentencepiece":
            piece = piece.replace("▁", " ")
        text = f"{piece} " if self._kind == "whitespace" else piece
        return [f"<0x{byte:02X}>" for byte in text.encode()]

    def _unspelt(self, tokens: list[str]) -> Iterator[str]:
        for are_bytes, run in groupby(tokens, lambda token: bool(BYTE.fullmatch(token))):
            if not are_bytes:
                yield from run
                continue
            text = bytes(int(token[3:5], 16) for token in run).decode(errors="replace")
            yield from re.findall(r"[^ \t]+", text) if self._kind == "whitespace" else text


class Translator:
    """`options` go to ctranslate2.Translator, as in device="cuda"."""

    def __init__(self, folder: str | Path = Path(__file__).parent, **options: Any) -> None:
        self.settings = settings = json.loads(Path(folder, "translate.json").read_bytes())
        self.source = Tokenizer(Path(folder), "source", settings)
        self.target = Tokenizer(Path(folder), "target", settings)
        self.engine = ctranslate2.Translator(str(folder), **options)

    def translate(
        self,
        lines: list[str],
        beam: int | None = None,
        prefix: str | None = None,
        first_line: int = 1,
    ) -> list[str]:
        """One line out for each line in. A line that is too long raises a ValueError."""
        if beam is not None and beam < 1:
            raise ValueError(f"the beam must be 1 or more, but is {beam}.")
        decoding, limits = self.settings["decoding"], self.settings["output_limits"]
        longest = len(limits) - 1
        prefix = self.settings["prefix"] if prefix is None else prefix
        groups: dict[int, dict[int, list[str]]] = defaultdict(dict)  # by their limit on outputs
        for row, line in enumerate(lines):
            if not self._is_blank(line):
                text = line.lstrip("\ufeff").strip(" \t\r\n")
                tokens = self.source.encode(prefix + self._cased(text))
                length = len(tokens) - (tokens[-1:] == [self.source.end])
                if length > longest:
                    raise ValueError(
                        f"line {first_line + row} has {length} tokens, but the limit is {longest}. "
                        "Put one sentence on each line."
                    )
                groups[limits[length]][row] = tokens
        outputs = [""] * len(lines)
        for limit, sources in groups.items():
            results = self.engine.translate_batch(
                list(sources.values()),
                max_batch_size=decoding["batch_size"] or 64,
                beam_size=beam or decoding["beam"],
                length_penalty=decoding["length_penalty"],
                repetition_penalty=decoding["repetition_penalty"],
                no_repeat_ngram_size=decoding["no_repeat_ngram"],
                max_input_length=0,
                max_decoding_length=limit,
            )
            for row, result in zip(sources, results, strict=True):
                outputs[row] = self.target.decode(result.hypotheses[0])
                if len(result.hypotheses[0]) >= limit:
                    warning = f"line {first_line + row}: the output met its length limit."
                    print(f"warning: {warning}", file=sys.stderr)
        return outputs

    def _is_blank(self, line: str) -> bool:
        shown = re.sub(self.settings["invisible"], "", line)
        return all(unicodedata.category(c) in self.settings["blank_categories"] for c in shown)

    def _cased(self, line: str) -> str:
        if not self.settings["lowercase_source"]:
            return line
        parts = re.split(f"({self.settings['whole_tokens']})", line)
        return "".join(part if n % 2 else part.lower() for n, part in enumerate(parts))


def read_lines() -> Iterator[str]:
    for number, line in enumerate(sys.stdin.buffer, 1):
        try:
            yield line.decode()
        except UnicodeDecodeError:
            raise ValueError(f"line {number} is not UTF-8. Save the text as UTF-8.") from None


def main() -> None:
    parser = argparse.ArgumentParser(description="Translate the lines of standard input.")
    parser.add_argument("--beam", type=int, help="1 is greedy")
    parser.add_argument("--prefix", help="text that goes before each source")
    parser.add_argument("--device", default="auto", choices=["auto", "cpu", "cuda"])
    options = parser.parse_args()
    source, window, done = read_lines(), 1 if sys.stdin.isatty() else 10_000, 0
    try:
        translator = Translator(device=options.device)
        while lines := list(islice(source, window)):
            outputs = translator.translate(lines, options.beam, options.prefix, done + 1)
            sys.stdout.buffer.write("".join(f"{line}\n" for line in outputs).encode())
            sys.stdout.flush()
            done += len(lines)
    except BrokenPipeError:  # The reader has had enough. A normal exit would try to write again.
        os._exit(141)
    except (OSError, RuntimeError, ValueError) as error:
        parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    main()
