"""A line that is too long for the model is translated in parts, which are then joined."""

from functools import partial

from minigrad.data.normalization import is_blank
from minigrad.data.sentences import join_sentences, split_sentences, split_to_fit
from minigrad.data.tokenizers import any_of
from minigrad.tasks.translation.vocabulary import Vocabulary


def split_line(
    line: str, prefix: str, vocabulary: Vocabulary, limit: int, usual: int
) -> list[list[int]]:
    """The ids of each sentence, after the prefix and the line's language tags.

    A sentence that is still over `limit` tokens is cut to the length that was `usual` in training.
    """
    tags = vocabulary.leading_tags(line)
    if len(vocabulary.source.encode([prefix + tags])[0]) >= limit:
        tags = ""  # So many tags would leave no room, and are taken as text.
    (lead,) = vocabulary.source.encode([prefix + tags])
    encode = partial(vocabulary.encode_sources, prefix=prefix + tags)
    wanted = min(limit, max(usual, 2 * len(lead)))
    whole = any_of(vocabulary.settings.whole_tokens)
    sentences, parts = split_sentences(line.removeprefix(tags)), []
    for sentence, ids in zip(sentences, encode(sentences), strict=True):
        if len(ids) <= limit:
            parts.append(sentence)
        else:
            parts += split_to_fit(sentence, lambda part: len(encode([part])[0]) <= wanted, whole)
    return encode([part for part in parts if not is_blank(part)])


def join_parts(parts: list[str], vocabulary: Vocabulary) -> str:
    if len(parts) == 1:
        return parts[0]
    if vocabulary.settings.name == "whitespace":  # Its words have spaces in any script.
        return " ".join(parts)
    return join_sentences(parts)
