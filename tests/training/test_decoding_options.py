"""The options of `translate`, scores of given pairs, ensembles, and input that is streamed."""

import io
import math
import os
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import minigrad as mg
from minigrad.cli.main import main
from minigrad.data import InputError, windows
from minigrad.decoding import constraints
from minigrad.decoding.sampling import Sampler
from minigrad.runs import load_config, train
from minigrad.training.reporting.printable import printable
from runs_compared import FIXTURES
from test_translator import copying

LINES = ["c a f", "", "b d", "a b c d e", "f e"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A run that writes its source in capitals."""
    return shutil.copytree(FIXTURES / "format-1", tmp_path_factory.mktemp("runs") / "capitals")


@pytest.fixture
def capitals(folder, device):
    translator = mg.load_run(folder, device)
    translator.config.precision = "float32"
    return translator


@pytest.fixture
def command(monkeypatch, capsys):
    def command(*arguments, text=""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        status = main([*map(str, arguments), "--device", "cpu"])
        printed = capsys.readouterr()
        return printed.out.split("\n")[:-1] if status == 0 else (status, printed.err)

    return command


def shown(lines):
    return [printable(line, keep="\t") for line in lines]


def test_a_repeated_token_is_penalised_once(device):
    logits = mg.tensor([[2.0, -2.0, 4.0, -4.0]], device=device)
    written = mg.tensor([[0, 1, 0]], device=device)
    assert constraints.penalise_repeats(logits, written, 2).tolist() == [[1, -4, 4, -4]]


@pytest.mark.parametrize("n", [1, 2, 3, 12])
def test_exactly_the_repeated_ngrams_are_blocked(n, device):
    written = np.random.default_rng(n).integers(0, 3, (40, 12))
    found = constraints.block_ngrams(mg.ones(40, 4).to(device), mg.tensor(written).to(device), n)
    for row, logits in zip(written.tolist(), found.tolist(), strict=True):
        seen = [row[i : i + n] for i in range(len(row) - n + 1)]
        assert logits == [-math.inf if [*row, i][-n:] in seen else 1 for i in range(4)]


@pytest.mark.parametrize(
    "sampler", [Sampler(), Sampler(0), Sampler(0.5, top_k=3), Sampler(2, top_p=0.7)]
)
def test_evenly_spread_draws_give_each_token_its_share(sampler, device):
    logits, count = np.array([-np.inf, 1, 0, 2, -1, -np.inf], np.float32), 1000
    rows, draws = np.tile(logits, (count, 1)), np.arange(1, count + 1) / count
    found = constraints.sample(mg.tensor(rows).to(device), sampler, mg.tensor(draws).to(device))
    shares, expected = (
        np.bincount(found.numpy(), minlength=6) / count,
        sampler.probabilities(logits),
    )
    np.testing.assert_allclose(shares, expected, atol=1.01 / count)
    assert not shares[expected == 0].any()


def test_a_sample_depends_on_the_seed_and_the_lines_number_alone(capitals):
    def sample(lines, **options):
        return capitals.translate(lines, temperature=3, **options)

    drawn = sample(["c a f"] * 12)
    assert len(set(drawn)) > 6
    assert drawn == sample(["c a f"] * 12, batch_size=5)
    assert drawn != sample(["c a f"] * 12, seed=1)
    assert drawn[3] == sample(["", "a b c d e", "b", "c a f"])[3]
    assert drawn[7:9] == sample(["c a f"] * 2, first_line=8)
    assert capitals.translate(LINES, top_k=1) == capitals.translate(LINES, beam=1)


def test_scores_are_those_of_the_search_under_any_length_penalty(capitals):
    for penalty in (0, 1, 2):
        found = capitals.n_best(["c a f"], 4, length_penalty=penalty, no_repeat_ngram=2)[0]
        assert [score for _, score in found] == sorted((score for _, score in found), reverse=True)
        text, score = found[0]
        ((total, mean),) = capitals.score(["c a f"], [text])
        assert score == pytest.approx(total / (total / mean) ** penalty, abs=1e-4)


def test_an_output_begins_with_its_forced_start(capitals):
    for beam in (1, 3):
        found = capitals.translate(LINES, beam, start="E E", no_repeat_ngram=1)
        assert [line[:3] for line in found] == ["E E", "", "E E", "E E", "E E"]
    found = capitals.translate(["c a f", "b d", "f e"], start=["C", "", "A B C D E F A B"])
    assert found[:2] == ["C A F", "B D"] and found[2].startswith("A B C D E F A B")
    ((text, score), *_) = capitals.n_best(["c a f"], 2, start="D")[0]
    assert score == pytest.approx(capitals.score(["c a f"], [text])[0].mean, abs=1e-4)


def test_blocking_follows_each_beam(capitals):
    for text, _ in capitals.n_best(["a a a a a"], 5, no_repeat_ngram=1)[0]:
        assert max(Counter(text.split()).values()) == 1


def test_a_pair_is_scored_alike_in_any_batch_and_a_long_one_keeps_its_line(capitals, caplog):
    sources, targets = ["c a f", "c a f", "", "a " * 999, "b d"], ["C A F", "B", "A", "A", ""]
    scores = capitals.score(sources, targets)
    assert scores[0].total > -1 > max(scores[1].total, scores[4].total)
    assert scores[3] == (-math.inf, -math.inf) and "line 4: over the limit" in caplog.text
    np.testing.assert_allclose(scores, capitals.score(sources, targets, batch_size=1), atol=1e-4)
    with pytest.raises(InputError, match="2 sources, but 1 targets"):
        capitals.score(["a", "b"], ["A"])


class Constant(mg.nn.Module):
    """It has only `forward`, takes padded batches, and finds every token as likely."""

    def __init__(self, size):
        super().__init__()
        self.size = size

    def forward(self, source, target):
        return mg.zeros(*target.ids.shape, self.size, device=target.ids.device)


def test_an_ensemble_takes_the_mean_of_the_probabilities(capitals):
    size = capitals._vocabulary.target.size
    both = capitals.ensemble(replace(capitals, model=Constant(size)))
    assert both.translate(LINES) == capitals.translate(LINES)
    alone, together = (each.score(["b d"], [""])[0].total for each in (capitals, both))
    assert math.exp(together) == pytest.approx((math.exp(alone) + 1 / size) / 2, rel=1e-3)
    ((text, score),) = both.n_best(["b d"], 1)[0]
    assert score == pytest.approx(both.score(["b d"], [text])[0].mean, abs=1e-4)


def test_the_commands_pass_their_options_on(folder, command, config):
    capitals, text = mg.load_run(folder, "cpu"), "\n".join(LINES)
    found = command("translate", folder, "--temperature=3", "--seed=4", "--start=B", text=text)
    assert found == shown(capitals.translate(LINES, temperature=3, seed=4, start="B"))
    assert command("translate", folder, folder, "--prefix=f ", text="a b") == ["F A B"]
    status, message = command("translate", folder, "--beam=2", "valid.src")
    assert status == 2 and "To translate it, write `< valid.src`." in message
    scores = command("score", folder, "--source=valid.src", "--target=valid.tgt")
    texts = (Path(f"valid.{side}").read_text().splitlines() for side in ("src", "tgt"))
    assert scores == [f"{total:.4f}\t{mean:.4f}" for total, mean in capitals.score(*texts)]
    status, message = command("score", folder, "--source=valid.src", "--target=train.tgt")
    assert status == 2 and "has 8 lines" in message
    status, message = command("translate", folder, "--beam=2", train(config), text=text)
    assert status == 2 and "model 2 of the ensemble has another vocabulary" in message


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--length-penalty=nan", "length_penalty: should be a finite number"),
        ("--repetition-penalty=0", "repetition_penalty: should be greater than or equal to 1"),
        ("--batch-size=0", "batch_size: should be greater than 0"),
        ("--top-p=2", "top_p: should be less than or equal to 1"),
        ("--seed=-1", "seed: should be greater than or equal to 0"),
        ("--sample --beam=2", "takes no beam"),
        ("--sample --n-best=2", "takes no beam"),
        ("--prefix=caf\udce9", "prefix: should be UTF-8"),
        ("--prefix=" + "ab" * 999, "the prefix leaves no room"),
    ],
    ids=range(9),
)
def test_a_wrong_option_is_refused_before_any_input(folder, command, options, message):
    status, printed = command("translate", folder, *options.split())
    assert status == 2 and message in printed


def test_a_misspelt_option_is_an_error(folder):
    with pytest.raises(TypeError, match="Did you mean length_penalty"):
        mg.load_run(folder, "cpu").translate(LINES, lenght_penalty=1)


def test_lines_keep_their_order_and_numbers_across_windows(folder, command, monkeypatch):
    text, options = "\n".join(LINES), [["--temperature=3"], ["--n-best=1"]]
    whole = [command("translate", folder, *each, text=text) for each in options]
    monkeypatch.setattr(windows, "WINDOW_LINES", 2)
    assert [command("translate", folder, *each, text=text) for each in options] == whole
    assert shown(mg.load_run(folder, "cpu").translate(LINES, temperature=3)) == whole[0]


def test_a_window_ends_when_a_pipe_pauses():
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as pipe, os.fdopen(writing, "wb", buffering=0) as writer:
        found = windows.windows_of(pipe, "the pipe")
        writer.write(b"\xef\xbb\xbfone\r\n\ntw\xc3")
        assert next(found) == ["one", ""]
        writer.write(b"\xb6\n")
        assert next(found) == ["twö"]
        writer.write(b"\xff")
        writer.close()
        with pytest.raises(InputError, match="the pipe, line 4: byte 0xff"):
            next(found)


def test_an_endless_input_is_read_a_window_at_a_time():
    assert len(next(windows.windows(iter(str, None)))) == windows.WINDOW_LINES
    assert len(next(windows.windows(iter(lambda: "a" * 2**20, None)))) == 4


@pytest.mark.parametrize("name", ["sentencepiece", "whitespace", "character"])
def test_tags_and_placeholders_stay_single_tokens(config, name):
    tokenizer = f"{{name: {name}, lowercase_source: true, language_tags: ['<2DE>'],"
    tokenizer += """ placeholders: ['{Name}', '"%1,s']}"""
    run = train(config, [f"tokenizer={tokenizer}", "training.steps=1"])
    vocabulary = mg.load_run(run, "cpu")._vocabulary
    (ids,) = vocabulary.encode_sources(['<2DE> A {Name} "%1,s'])
    assert {"<2DE>", "{Name}", '"%1,s'} <= {vocabulary.source.names[i] for i in ids}
    assert vocabulary.source.decode(ids) == '<2DE> a {Name} "%1,s'


def test_the_prefix_and_a_lines_tags_go_before_each_of_its_parts(config):
    settings = ["data.source_prefix=to: ", "tokenizer.language_tags=[<de>]", "data.max_length=8"]
    run = copying(config, *settings, "tokenizer.byte_fallback=true", "decoding.length_margin=9")
    assert run.translate(["a b", "", "<de> a b c ! d e f a"]) == [
        "to: a b",
        "",
        "to: <de> a b c ! to: <de> d e f a",
    ]
    assert run.translate(["a b"], prefix="") == ["a b"]
    with pytest.raises(InputError, match="source_prefix was to: "):
        train(config, [*settings[1:], "tokenizer.byte_fallback=true"])


@pytest.mark.parametrize("token", ["'a b'", "''", "</s>", "<0x41>"])
def test_a_token_that_cannot_stay_whole_is_refused(config, token):
    with pytest.raises(InputError, match=r"tokenizer\.placeholders\.0: should"):
        load_config(config, [f"tokenizer.placeholders=[{token}]"])
