import gzip
import sys
import tempfile
import unicodedata

import pytest
import sentencepiece

from minigrad.data import InputError, running_text
from minigrad.data.sentences import join_sentences, split_sentences, split_to_fit
from minigrad.data.text import BLOCK, LONGEST_LINE, read_parallel, read_text
from minigrad.data.tokenizers import BOS, EOS, PAD, UNKNOWN, Subwords
from minigrad.tasks.translation.config import TokenizerSettings
from minigrad.tasks.translation.vocabulary import Vocabulary

NOT_LINE_ENDS = ["\r", "\u2028", "\x85", "\f"]
TOKENIZERS = ["sentencepiece", "whitespace", "character"]


def lines_in(path):
    return read_parallel(path, path)[0]


@pytest.mark.parametrize(
    "text",
    [
        "the cat\nsat\n",
        "the cat\nsat",
        "the cat\r\nsat\r\n",
        "\ufeffthe cat\nsat\n",
        "\ufeffthe cat\n\ufeffsat\n\ufeff",
        " the cat \t\nsat\n",
    ],
)
@pytest.mark.parametrize("name", ["text", "text.gz"])
def test_files_as_people_save_them(tmp_path, text, name):
    content = gzip.compress(text.encode()) if name.endswith(".gz") else text.encode()
    (tmp_path / name).write_bytes(content)
    assert lines_in(tmp_path / name) == ["the cat", "sat"]


@pytest.mark.parametrize("character", NOT_LINE_ENDS)
def test_only_a_line_feed_ends_a_line(tmp_path, character):
    (tmp_path / "text").write_bytes(f"a{character}b\n\nc\n".encode())
    assert lines_in(tmp_path / "text") == [f"a{character}b", "", "c"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("text", b"fine\ncaf\xe9\n", r"text, line 2: byte 0xe9 is not UTF-8"),
        ("text.gz", b"plain", r"cannot read .*text\.gz"),
        ("text.gz", gzip.compress(b"cut short" * 9, mtime=0)[:-9], r"cannot read .*text\.gz"),
    ],
)
def test_unreadable_files_are_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_text(tmp_path / name)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a\rb\r", "line 1: it has carriage returns"),
        ("a\nb".encode("utf-16-le"), "line 1: byte 0x00 is not text"),
        (b"a\n" * BLOCK + b"\xe9", f"line {BLOCK + 1}: byte 0xe9"),
        (b"a\n" + b"b" * (LONGEST_LINE + 1) + b"\nc", "line 2: it is over the limit of 1,000,000"),
    ],
    ids=["CR", "UTF-16", "far", "long"],
)
def test_a_faulty_line_is_named(tmp_path, content, message):
    (tmp_path / "text").write_bytes(content)
    with pytest.raises(InputError, match=f"text, {message}"):
        lines_in(tmp_path / "text")


def test_lines_stay_whole_and_paired_across_blocks(tmp_path):
    sources = [*map(str, range(BLOCK // 4)), "b" * LONGEST_LINE, "c"]
    targets = [f"猫{line[:9]}猫" for line in sources]
    for name, lines in [("source", sources), ("target", targets)]:
        (tmp_path / name).write_bytes("\n".join(lines).encode())
    assert read_parallel(tmp_path / "source", tmp_path / "target") == (sources, targets)


def test_unequal_line_counts_are_both_given(tmp_path):
    (tmp_path / "source").write_text("a\nb\nc\n")
    (tmp_path / "target").write_text("a\nb\n")
    with pytest.raises(InputError, match=r"source has 3 lines, but .*target has 2"):
        read_parallel(tmp_path / "source", tmp_path / "target")


def test_spare_blank_lines_at_the_end_are_no_mismatch(tmp_path):
    (tmp_path / "source").write_text("a\n\n \n\n")
    (tmp_path / "target").write_text("a\nb\n")
    assert read_parallel(tmp_path / "source", tmp_path / "target") == (["a", ""], ["a", "b"])


def saved_and_loaded(folder, lines, **settings):
    settings = TokenizerSettings(**settings)
    for name, content in Vocabulary.learn(settings, lines, lines).files.items():
        (folder / name).write_bytes(content)
    return Vocabulary.load(settings, folder)


@pytest.mark.parametrize("name", TOKENIZERS)
def test_text_survives_a_saved_vocabulary(tmp_path, name):
    lines = [f"a{character}b c" for character in NOT_LINE_ENDS]
    lines += [
        "<s> a </s> b <pad> <unk>",
        "Größe 42 ½ \ufb01 猫",
        "\u2581a\u2581 \ufdd0\ufdd1\ufdd1\u2581",
    ]
    tokenizer = saved_and_loaded(tmp_path, lines * 5, name=name).target
    for line, ids in zip(lines, tokenizer.encode(lines), strict=True):
        assert tokenizer.decode(ids) == line
        assert not {PAD, UNKNOWN, BOS, EOS} & set(ids)
        assert max(ids) < tokenizer.size


@pytest.mark.parametrize("name", TOKENIZERS)
def test_composed_and_decomposed_accents_read_alike(tmp_path, name):
    composed = "café Việt 한글 が"
    decomposed = unicodedata.normalize("NFD", composed)
    tokenizer = saved_and_loaded(tmp_path, [decomposed] * 5, name=name).target
    reordered = composed.replace("ệ", "ê\u0323")
    first, *others = tokenizer.encode([composed, decomposed, reordered])
    assert others == [first, first]
    assert tokenizer.decode(first) == composed


def test_a_subword_model_holds_its_whole_rule_and_no_path():
    saved = Subwords.learn(["the cat sat"], 300, True).to_files()["tokenizer.model"]
    assert saved == Subwords.learn(["the cat sat"], 300, True).to_files()["tokenizer.model"]
    assert tempfile.gettempdir().encode() not in saved
    model = sentencepiece.SentencePieceProcessor(model_proto=saved)
    characters = (
        c for c in map(chr, range(sys.maxunicode)) if not unicodedata.is_normalized("NFD", c)
    )
    text = " ".join([*characters, "\u2581"])
    for spelling in (text, unicodedata.normalize("NFD", text)):
        assert model.decode(model.encode(spelling)) == unicodedata.normalize("NFC", text)


def test_symbols_that_were_saved_with_no_rules_take_text_as_it_is(tmp_path):
    (tmp_path / "tokenizer.json").write_text('["e\\u0301", "\\u00e9"]')
    vocabulary = Vocabulary.load(TokenizerSettings(name="whitespace"), tmp_path)
    assert vocabulary.encode_sources(["e\u0301 é"]) == [[4, 5]]
    assert list(vocabulary.files) == ["tokenizer.json"]


@pytest.mark.parametrize("word", ["paragraph ", "很长的段落"])
def test_subwords_are_learnt_from_long_lines(word):
    tokenizer = Subwords.learn(["Title", word * 1000], 300, True)
    assert len(tokenizer.encode([word * 100])[0]) < 110


@pytest.mark.parametrize("name", ["sentencepiece", "character"])
@pytest.mark.parametrize("text", ["the  cat\n\n sat on cafe\u0301 mats\n", "猫坐着\n\n垫子\n"])
def test_running_text_has_the_same_ids_in_chunks(tmp_path, monkeypatch, name, text):
    tokenizer, counts = saved_and_loaded(tmp_path, text.split("\n"), name=name).target, []
    monkeypatch.setattr(running_text, "CHUNK", 23)
    ids = running_text.encode_running(tokenizer, text * 40, counts.append)
    assert ids.tolist() == tokenizer.encode([text * 40])[0]
    assert sum(counts) == len(text) * 40 and max(counts) <= 46


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Lee paid $3.50, e.g. for tea.", '"Why?"', "Ask J. Doe!", "ok"],
        ["a b .", "c d ."],
        ["他说「好。」", "你呢\uff1f", "走吧"],
        ["यह है।", "वह है।"],
        ["좋다.", "가자."],
    ],
)
def test_sentences_are_split_and_joined(sentences):
    assert split_sentences(join_sentences(sentences)) == sentences
    assert (" " in join_sentences(sentences)) == ("走吧" not in sentences)


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("a b c, d e f g h", ["a b c,", "d e f g h"]),
        ("one two three four", ["one two", "three", "four"]),
        ("abcde\u0301fghi", ["abcde\u0301", "fghi"]),
    ],
)
def test_a_long_sentence_is_cut_at_its_best_boundary(text, parts):
    assert list(split_to_fit(text, lambda part: len(part) <= 9)) == parts


def test_a_long_sentence_is_not_cut_inside_a_placeholder():
    parts = split_to_fit("你好{name}再见", lambda part: len(part) <= 4, r"\{name\}")
    assert list(parts) == ["你好", "{name}", "再见"]


def test_a_vocabulary_file_is_readable_text(tmp_path):
    saved_and_loaded(tmp_path, ["Größe 猫"], name="whitespace")
    assert "Größe" in (tmp_path / "tokenizer.json").read_text(encoding="utf-8")


def test_subwords_spell_new_characters_and_never_write_a_line_feed(tmp_path):
    tokenizer = saved_and_loaded(tmp_path, ["the cat sat"]).target
    assert tokenizer.decode(tokenizer.encode(["the  🐈\t7"])[0]) == "the  🐈\t7"
    feeds = {index for index in range(tokenizer.size) if "\n" in tokenizer.decode([index])}
    assert feeds and feeds <= set(tokenizer.unwritable)


def test_too_few_subwords_is_an_input_error(tmp_path):
    with pytest.raises(InputError, match=r"tokenizer\.vocabulary_size"):
        saved_and_loaded(tmp_path, ["the cat sat"], vocabulary_size=100)


def test_a_limited_vocabulary_keeps_the_commonest(tmp_path):
    tokenizer = saved_and_loaded(
        tmp_path, ["a b b c c"], name="whitespace", vocabulary_size=6
    ).target
    assert tokenizer.size == 6
    assert tokenizer.decode(tokenizer.encode(["a b c"])[0]) == "<unk> b c"


def test_the_source_may_be_split_and_cased_in_its_own_way():
    settings = TokenizerSettings(name="whitespace", source="character", lowercase_source=True)
    vocabulary = Vocabulary.learn(settings, ["Cat"], ["K AE T"])
    assert vocabulary.source.decode(vocabulary.encode_sources(["ACT"])[0]) == "act"
    assert len(vocabulary.target.encode(["K AE T"])[0]) == 3
