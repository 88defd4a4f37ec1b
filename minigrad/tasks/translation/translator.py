"""Lines in, translated lines out."""

import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from minigrad import nn
from minigrad.backend.devices import Device
from minigrad.data.errors import InputError
from minigrad.data.normalization import is_blank
from minigrad.data.text import check_encodable, trim
from minigrad.data.tokenizers import UNKNOWN, Subwords, Symbols
from minigrad.data.windows import windows
from minigrad.decoding.beam import WIDEST_BEAM
from minigrad.decoding.ensemble import Ensemble
from minigrad.decoding.replayed import ReplayedSearch
from minigrad.decoding.search import Hypothesis
from minigrad.tasks.translation.config import TranslationConfig
from minigrad.tasks.translation.cross_attention import cross_attention
from minigrad.tasks.translation.heatmaps import save_heatmaps
from minigrad.tasks.translation.lengths import LengthStatistics
from minigrad.tasks.translation.long_lines import join_parts, split_line
from minigrad.tasks.translation.options import Options
from minigrad.tasks.translation.search import Source, score_pairs, search
from minigrad.tasks.translation.vocabulary import Side, Vocabulary
from minigrad.training.components import evaluating

log = logging.getLogger(__name__)

LINES_NAMED = 20  # in one warning
HAS_UNKNOWN = "some of the text is not in the vocabulary, and was read as <unk>."
IS_CUT = (
    "the output met its length limit, and may be cut short or repeat itself. "
    "decoding.max_length, or --max-length, sets another limit."
)


class Candidate(NamedTuple):
    text: str
    score: (
        float  # the log-probability of its tokens and its end, over their count ** length_penalty
    )


class Score(NamedTuple):
    total: float  # the log-probability of the target's tokens and its end
    mean: float  # that over their count


class Output(NamedTuple):
    text: str
    is_split: bool  # The line was over data.max_length, and was translated in parts.
    is_cut: bool  # The output, or that of a part, met the limit on its length.
    has_unknown: bool  # The line has a word or character that the vocabulary lacks.


@dataclass(frozen=True)
class Translator:
    """`options` are the fields of `Options`. `first_line` is the number of the first of `lines`,
    which a caller who gives a text piece by piece sets for messages and for sampling.
    """

    model: nn.Module
    config: TranslationConfig
    _vocabulary: Vocabulary
    _lengths: LengthStatistics
    _device: Device

    @property
    def vocabulary(self) -> Vocabulary:
        return self._vocabulary

    def output_limit(self, source_tokens: int) -> int:
        """The most tokens that an output may have, by the run's settings."""
        return self._lengths.output_limit(source_tokens, self.config.decoding)

    def translate(
        self,
        lines: Iterable[str],
        beam: int | None = None,
        *,
        name: str = "",
        first_line: int = 1,
        **options: Any,
    ) -> list[str]:
        """One line out for each line in; a blank one gives "". `beam` defaults to the run's.

        A line over `data.max_length` is translated in parts. Warnings give the numbers of such
        lines, of those with unknown tokens, and of those whose output met its limit. They start
        with the `name` of the input.
        """
        outputs = self.outputs(lines, beam, first_line=first_line, **options)
        numbered, limit = list(enumerate(outputs, first_line)), self.config.data.max_length
        is_split = f"over the limit of {limit} tokens, so translated in parts."
        _warn([line for line, output in numbered if output.is_split], is_split, name)
        _warn([line for line, output in numbered if output.has_unknown], HAS_UNKNOWN, name)
        _warn([line for line, output in numbered if output.is_cut], IS_CUT, name)
        return [output.text for output in outputs]

    def outputs(
        self, lines: Iterable[str], beam: int | None = None, *, first_line: int = 1, **options: Any
    ) -> list[Output]:
        """What `translate` finds, with no warnings."""
        chosen, texts = self._options(options, beam), _cleaned(lines, first_line)
        starts = self._starts(chosen, len(texts), first_line)
        outputs: list[Output] = []
        for window in windows(texts):  # as the command has them, so that the batches are the same
            done = len(outputs)
            own_starts = starts[done : done + len(window)]
            outputs += self._translate_window(window, own_starts, first_line + done, chosen)
        return outputs

    def n_best(
        self,
        lines: Iterable[str],
        n: int,
        beam: int | None = None,
        *,
        first_line: int = 1,
        **options: Any,
    ) -> list[list[Candidate]]:
        """For each line, 1 to `n` different translations as (text, score), best first.

        `beam` defaults to the run's, or to `n` if that is more. A blank line gives ("", 0.0).
        """
        chosen, texts = self._options(options, beam, n), _cleaned(lines, first_line)
        sources = self._whole(texts, first_line, chosen, "an n-best list")
        lists, cut_lines = [[Candidate("", 0.0)] for _ in texts], set()
        for source, hypotheses in zip(sources, self._search(sources, chosen, None), strict=True):
            scores: dict[str, float] = {}
            for ids, score in hypotheses:  # Different subwords may spell the same text.
                if len(scores) < n:
                    scores.setdefault(self._vocabulary.target.decode(ids), score)
                    if len(ids) >= source.limit:
                        cut_lines.add(source.line)
            lists[source.line - first_line] = [Candidate(*item) for item in scores.items()]
        unknown = self._vocabulary.marks.unknown
        _warn([source.line for source in sources if unknown in source.ids], HAS_UNKNOWN)
        _warn(sorted(cut_lines), IS_CUT)
        return lists

    def score(
        self,
        sources: Iterable[str],
        targets: Iterable[str],
        *,
        prefix: str | None = None,
        batch_size: int | None = None,
        first_line: int = 1,
    ) -> list[Score]:
        """How likely each target is, given its source. A side over `data.max_length` gives -inf."""
        chosen = self._options({"prefix": prefix, "batch_size": batch_size}, None)
        vocabulary, limit = self._vocabulary, self.config.data.max_length
        read = vocabulary.encode_sources(_cleaned(sources, first_line), chosen.prefix)
        written = vocabulary.target.encode(_cleaned(targets, first_line))
        if len(read) != len(written):
            raise InputError(f"there are {len(read):,} sources, but {len(written):,} targets.")
        pairs = list(zip(read, written, strict=True))
        rows = [row for row, pair in enumerate(pairs) if max(map(len, pair)) <= limit]
        with evaluating(self.config.precision, self._device):
            fitting = [pairs[row] for row in rows]
            found = score_pairs(self.model, fitting, vocabulary.marks, batch_size, self._device)
        totals = dict(zip(rows, found, strict=True))
        unscored = [first_line + row for row in range(len(pairs)) if row not in totals]
        _warn(unscored, f"over the limit of {limit} tokens, so scored as -inf.")
        unknown = vocabulary.marks.unknown
        _warn([first_line + row for row in rows if unknown in chain(*pairs[row])], HAS_UNKNOWN)
        scores = (totals.get(row, -math.inf) for row in range(len(pairs)))
        return [Score(x, x / (len(ids) + 1)) for x, ids in zip(scores, written, strict=True)]

    def ensemble(self, *others: "Translator") -> "Translator":
        """A translator that takes the mean of its own and the others' probabilities.

        They must have one vocabulary and one source prefix. The other settings are this one's.
        """
        for number, other in enumerate(others, 2):
            if not self._vocabulary.has_same_ids(other._vocabulary):
                raise InputError(
                    f"model {number} of the ensemble has another vocabulary than the first. "
                    "Train them on the same text, or give them one tokenizer.model."
                )
            if other.config.data.source_prefix != self.config.data.source_prefix:
                raise InputError(f"model {number} of the ensemble has another data.source_prefix.")
            if other._device != self._device:
                raise InputError(f"model {number} of the ensemble is on another device.")
        return replace(self, model=Ensemble.of(each.model for each in (self, *others)))

    def plot_attention(
        self,
        line: str,
        file: str | Path,
        beam: int | None = None,
        *,
        first_line: int = 1,
        **options: Any,
    ) -> None:
        """Save a picture of where each token of the line's translation looks in the line."""
        if isinstance(self.model, Ensemble):
            raise InputError("a picture of attention is of one model, not of an ensemble.")
        chosen, vocabulary = self._options(options, beam), self._vocabulary
        sources = self._whole(
            _cleaned([line], first_line), first_line, chosen, "a picture of attention"
        )
        if not sources:
            raise InputError("there is no text to plot the attention of.")
        ((best, *_),) = self._search(sources, chosen)
        source, (start, end, _) = sources[0].ids, vocabulary.marks
        with evaluating(self.config.precision, self._device):
            layers = cross_attention(self.model, [*source, end], [start, *best.ids], self._device)
        labels = _labels(vocabulary.source, source), _labels(vocabulary.target, best.ids)
        save_heatmaps(Path(file), layers, *labels)

    def choose_beam(self, beam: int | None, n: int = 1) -> int:
        """The beam for a list of the `n` best: the one given, or else the run's, or at least n."""
        if not 1 <= n <= WIDEST_BEAM:
            raise InputError(
                f"an n-best list must have 1 or more entries, and at most {WIDEST_BEAM:,}, not {n}."
            )
        if beam is not None and not n <= beam <= WIDEST_BEAM:
            raise InputError(
                f"the beam must be {n} or more, and at most {WIDEST_BEAM:,}, but is {beam}."
            )
        return beam or max(self.config.decoding.beam, n)

    @cached_property
    def _kept(self) -> ReplayedSearch:
        return ReplayedSearch(self.model, self.config.data.max_length + 1)

    def _options(self, given: dict[str, Any], beam: int | None, n: int = 1) -> Options:
        chosen = self.choose_beam(beam, n)
        options = Options.of(self.config, given | {"beam": chosen if beam or n > 1 else None})
        limit = self.config.data.max_length
        if options.prefix and len(self._vocabulary.source.encode([options.prefix])[0]) >= limit:
            raise InputError(f"the prefix leaves no room in a source of at most {limit:,} tokens.")
        return options

    def _starts(self, options: Options, count: int, first_line: int) -> list[list[int]]:
        """The ids with which the output of each of `count` lines must begin."""
        if options.start == "":
            return [[]] * count
        is_one = isinstance(options.start, str)
        texts = [options.start] if isinstance(options.start, str) else options.start
        if not is_one and len(texts) != count:
            raise InputError(f"there are {count:,} lines, but {len(texts):,} starts.")
        starts = self._vocabulary.target.encode(_cleaned(texts, first_line))
        for text, ids in zip(texts, starts, strict=True):
            if self._vocabulary.marks.unknown in ids:
                raise InputError(
                    f"no output can start with {text!r}: the vocabulary lacks some of it."
                )
        return starts * count if is_one else starts

    def _translate_window(
        self, texts: list[str], starts: list[list[int]], first_line: int, options: Options
    ) -> list[Output]:
        vocabulary, limit = self._vocabulary, self.config.data.max_length
        encoded, sources = vocabulary.encode_sources(texts, options.prefix), []
        for row, (text, ids) in enumerate(zip(texts, encoded, strict=True)):
            parts = [ids]
            if len(ids) > limit:
                parts = split_line(
                    text, options.prefix, vocabulary, limit, self._lengths.usual_source
                )
            for n, part in enumerate(filter(None, parts)):
                start = [] if n else starts[row]
                sources.append(self._source(first_line + row, n, part, start, options))
        written: list[list[str]] = [[] for _ in texts]
        cut_rows = set()
        for source, (best, *_) in zip(sources, self._search(sources, options), strict=True):
            written[source.line - first_line].append(vocabulary.target.decode(best.ids))
            if len(best.ids) >= source.limit:
                cut_rows.add(source.line - first_line)
        unknown, joined = vocabulary.marks.unknown, [join_parts(x, vocabulary) for x in written]
        return [
            Output(joined[row], len(ids) > limit, row in cut_rows, unknown in ids)
            for row, ids in enumerate(encoded)
        ]

    def _search(
        self, sources: list[Source], options: Options, wanted: int | None = 1
    ) -> list[list[Hypothesis]]:
        return search(
            self._kept, sources, options, wanted, self._vocabulary, self.config, self._device
        )

    def _source(
        self, line: int, part: int, ids: list[int], start: list[int], options: Options
    ) -> Source:
        limit = len(start) + self._lengths.output_limit(len(ids), options)
        return Source(line, part, ids, start, limit)

    def _whole(
        self, texts: list[str], first_line: int, options: Options, purpose: str
    ) -> list[Source]:
        """The lines that have tokens, for a purpose that cannot work on parts."""
        encoded = self._vocabulary.encode_sources(texts, options.prefix)
        starts, limit = self._starts(options, len(texts), first_line), self.config.data.max_length
        sources = []
        for line, (ids, start) in enumerate(zip(encoded, starts, strict=True), first_line):
            if len(ids) > limit:
                raise InputError(
                    f"line {line} has {len(ids):,} tokens, but {purpose} takes at most "
                    f"{limit:,}, the run's data.max_length. Put one sentence on each line."
                )
            if ids:
                sources.append(self._source(line, 0, ids, start, options))
        return sources


def _cleaned(lines: Iterable[str], first_line: int) -> list[str]:
    """The lines, trimmed, with "" for each that shows nothing."""
    if isinstance(lines, str):
        raise TypeError("expected a list of lines, not one string")
    texts = []
    for number, line in enumerate(lines, first_line):
        if not isinstance(line, str):
            raise TypeError(f"line {number} should be a string, but is {type(line).__name__}")
        check_encodable(line, f"line {number}")
        texts.append("" if is_blank(line) else trim(line))
    return texts


def _warn(numbers: list[int], problem: str, name: str = "") -> None:
    if numbers:
        lines = ", ".join(f"line {number}" for number in numbers[:LINES_NAMED])
        more = f" and {len(numbers) - LINES_NAMED:,} more" if len(numbers) > LINES_NAMED else ""
        log.warning(f"{name}, {lines}{more}: {problem}" if name else f"{lines}{more}: {problem}")


def _labels(tokenizer: Side, ids: list[int]) -> list[str]:
    """Each token's text, and the end mark."""
    if not isinstance(tokenizer, Subwords | Symbols):
        return [*(tokenizer.names[i] for i in ids), "</s>"]
    # The space with which a subword starts a word shows only after another token.
    lead = [UNKNOWN] if isinstance(tokenizer, Subwords) else []
    texts = [tokenizer.decode([*lead, i]).removeprefix(tokenizer.decode(lead)) for i in ids]
    return [*(text.replace(" ", "▁") for text in texts), "</s>"]
