"""Lines of UTF-8 text from plain or gzipped files."""

import gzip
import zlib
from pathlib import Path

from minigrad.data.errors import InputError


def read_text(path: Path) -> str:
    return decode(read_bytes(path), str(path))


def read_bytes(path: Path) -> bytes:
    """The file's content. A name that ends in .gz is decompressed."""
    try:
        content = path.read_bytes()
        if path.suffix.lower() == ".gz":
            content = gzip.decompress(content)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', '') or error}") from None
    return content


def decode(content: bytes, name: str) -> str:
    try:
        return content.decode("utf-8")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{name}, line {line}: byte {content[error.start]:#04x} is not UTF-8. "
            "Save the text as UTF-8."
        ) from None


def split_lines(text: str) -> list[str]:
    """The trimmed lines. Only a line feed ends one: CR, U+2028 and their kin are text."""
    lines = text.split("\n")
    if not lines[-1].lstrip("\ufeff"):
        lines.pop()
    return [trim(line) for line in lines]


def trim(line: str) -> str:
    """Drop the blanks around a line, and the byte-order mark that joined files have on any line."""
    return line.lstrip("\ufeff").strip(" \t\r\n")


def read_parallel(source: Path, target: Path) -> tuple[list[str], list[str]]:
    """The lines of two files in which line N of one pairs with line N of the other."""
    sources, targets = split_lines(read_text(source)), split_lines(read_text(target))
    paired = min(len(sources), len(targets))
    if any(sources[paired:] + targets[paired:]):  # Spare blank lines at the end do no harm.
        raise InputError(
            f"{source} has {len(sources)} lines, but {target} has {len(targets)}. "
            "Line N of one must pair with line N of the other, and only a line feed ends a line."
        )
    sources, targets = sources[:paired], targets[:paired]
    if not any(all(pair) for pair in zip(sources, targets, strict=True)):
        raise InputError(f"{source} and {target} have no line with text on both sides.")
    return sources, targets
