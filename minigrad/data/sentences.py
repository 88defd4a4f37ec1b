"""Split a line that is too long into sentences or smaller parts, and join their translations."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

CLOSERS = "\"'”’“»«)\\]」』）"  # noqa: RUF001
# The marks of Chinese and Japanese need no space after them.
SENTENCE_END = re.compile(
    rf"[.!?…؟۔।॥։።។။][{CLOSERS}]*\s+|[。！？｡][。！？｡”’」』）]*+\s*"  # noqa: RUF001
)
# A full stop that seldom ends a sentence: that of Dr., Prof., J., e.g. or 3.
ABBREVIATION = re.compile(r"(?:\b(?:[A-Z][a-z]?|Mrs|Prof|\d\d?)|\b\w\.\w)\.\Z")
CLAUSE_END = re.compile(r"[.,;:،؛]\s+|[，、；：]\s*")  # noqa: RUF001
WORD_END = re.compile(r"\s+")


def split_sentences(line: str) -> list[str]:
    ends = [
        end.end()
        for end in SENTENCE_END.finditer(line)
        if not ABBREVIATION.search(line, max(0, end.start() - 4), end.start() + 1)
    ]
    sentences = (line[start:end].strip() for start, end in pairwise([0, *ends, len(line)]))
    return list(filter(None, sentences))


def split_to_fit(text: str, fits: Callable[[str], bool], whole: str = "(?!)") -> Iterator[str]:
    """Halve the text until each part fits: between clauses, or else words, or else characters.

    What the pattern `whole` finds is never cut.
    """
    if fits(text) or not (cut := _outside(whole, text, _middle_boundary(text))):
        yield text
        return
    for half in filter(None, (text[:cut].strip(), text[cut:].strip())):
        yield from split_to_fit(half, fits, whole)


def join_sentences(sentences: Sequence[str]) -> str:
    """With a space between two, unless they are Chinese or Japanese."""
    sentences = list(filter(None, map(str.strip, sentences)))
    gaps = (
        "" if _is_unspaced(a[-1]) and _is_unspaced(b[0]) else " " for a, b in pairwise(sentences)
    )
    return "".join(gap + text for gap, text in zip(["", *gaps], sentences, strict=False))


def _middle_boundary(text: str) -> int:
    """The best place to cut. One near either end would leave a scrap with no context."""
    middle = len(text) // 2
    for boundary, margin in [(CLAUSE_END, len(text) // 4), (WORD_END, 0)]:
        ends = (found.end() for found in boundary.finditer(text))
        if places := [end for end in ends if margin < end < len(text) - margin]:
            return min(places, key=lambda place: abs(place - middle))
    # An accent or a vowel sign stays with its letter.
    later = range(max(middle, 1), len(text))
    return next((i for i in later if unicodedata.category(text[i])[0] != "M"), middle)


def _outside(whole: str, text: str, cut: int) -> int:
    """The cut, moved to an edge of the match that it would split. 0 if that is all of the text."""
    for found in re.finditer(whole, text):
        if found.start() < cut < found.end():
            return found.start() or found.end() % len(text)
    return cut


def _is_unspaced(character: str) -> bool:
    is_wide = unicodedata.east_asian_width(character) in ("W", "F")
    return is_wide and not unicodedata.name(character, "").startswith("HANGUL")
