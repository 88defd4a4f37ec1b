"""Exported models give minigrad's outputs in the other library."""

import io
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import numpy as np
import pytest

import minigrad as mg
from minigrad.cli.main import main
from minigrad.data import InputError
from minigrad.export import export
from minigrad.runs import train
from published_models import ENGLISH, KINDS, load
from runs_compared import FIXTURES

LINES = ["c a f", "", "B d", "a b c d e", "f é ☃ zebra", "<s> a </s> <2x>"]
LINES += ["\u200b \u2800", "\ufeff a\u3000 ", "\xa0b"]  # Only the first is blank.


def exported(run, folder, **options):
    pytest.importorskip("ctranslate2")
    export(run, folder, "ctranslate2", **options)
    return runpy.run_path(str(Path(folder, "translate.py")))["Translator"]()


@pytest.mark.parametrize(
    "settings",
    [
        ["data.source_prefix=to: ", "tokenizer.lowercase_source=true"],
        ["model.norm_first=false", "model.tie_embeddings=false", "tokenizer.byte_fallback=true"],
        ["model.sinusoidal_positions=false", "tokenizer={name: character, placeholders: [<2x>]}"],
        [
            "model.encoder_layers=2",
            "tokenizer={vocabulary_size: 300}",
            "decoding.no_repeat_ngram=2",
        ],
    ],
    ids=["pre-norm words", "post-norm bytes", "characters", "subwords"],
)
def test_ctranslate2_gives_a_runs_greedy_outputs(config, settings):
    for side, text in [("src", "<s> a </s>\n"), ("tgt", "<s> A </s>\n")]:
        Path(f"train.{side}").write_text(Path(f"train.{side}").read_text() + text * 5)
    run = train(config, ["training.steps=30", "data.valid=null", *settings])
    expected = mg.load_run(run, "cpu").translate(LINES, beam=1)
    assert exported(run, "out").translate(LINES, beam=1) == expected
    assert len(set(expected)) > 2


@pytest.mark.parametrize("kind", [*KINDS, "t5 with spiece.model"])
def test_ctranslate2_gives_a_published_models_greedy_outputs(published, kind, tmp_path):
    folder = shutil.copytree(published(kind.split()[0]), tmp_path / "model")
    if "spiece" in kind:
        (folder / "tokenizer.json").unlink()
    lines = [*ENGLISH, ">>deu<< a </s> ☃ <extra_id_1>"]
    expected = mg.load_run(folder, "cpu").translate(lines, beam=1)
    assert exported(folder, tmp_path / "out").translate(lines, beam=1) == expected


def test_a_quantized_model_is_smaller_and_its_script_translates(tmp_path, monkeypatch, capsys):
    run = shutil.copytree(FIXTURES / "format-1", tmp_path / "run")
    exported(run, whole := tmp_path / "whole")
    (small := tmp_path / "small").mkdir()
    assert main(["export", str(run), str(small), "--to=ctranslate2", "--quantization=int8"]) == 0
    assert (small / "model.bin").stat().st_size < (whole / "model.bin").stat().st_size
    with pytest.raises(InputError, match="is a CTranslate2 model"):
        mg.load_run(small)
    assert "import minigrad" not in (small / "translate.py").read_text("utf-8")
    monkeypatch.setattr("sys.argv", ["translate.py", "--device=cpu"])
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"c a f\r\n\nb d")))
    script = runpy.run_path(str(small / "translate.py"), run_name="__main__")
    assert capsys.readouterr().out == "C A F\n\nB D\n"
    with pytest.raises(ValueError, match="line 2 has 999 tokens"):
        script["Translator"]().translate(["a", "a " * 999])
    with pytest.raises(ValueError, match="the beam must be 1 or more, but is 0"):
        script["Translator"]().translate(["a"], beam=0)


def test_the_script_names_bad_input_and_ends_quietly_at_a_closed_pipe(tmp_path):
    exported(shutil.copytree(FIXTURES / "format-1", tmp_path / "run"), tmp_path / "out")
    command = [sys.executable, tmp_path / "out/translate.py", "--device=cpu"]
    refused = subprocess.run(command, input=b"a\n\xe9\n", capture_output=True, check=False)
    assert refused.returncode == 2
    assert refused.stderr.splitlines() == [b"error: line 2 is not UTF-8. Save the text as UTF-8."]
    if sys.platform != "win32":
        with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE) as process:
            process.stdout.close()
            assert (process.communicate(b"a\n")[1], process.returncode) == (b"", 141)


@pytest.mark.parametrize("kind", KINDS)
def test_a_fine_tuned_model_goes_back_to_transformers(published, kind, config):
    Path("tune.yaml").write_text("data: {train: {source: train.src, target: train.tgt}}")
    settings = ["device=cpu", "training.steps=1", "schedule.warmup_steps=0", "optimizer.lr=0.05"]
    run = train("tune.yaml", [*settings, f"model.pretrained={published(kind)}"])
    export(run, "out", "transformers")

    def total(folder):
        model, tokenizer = load(folder)
        batch = tokenizer(["the cat"], text_target=["die Katze"], return_tensors="pt")
        return -model(**batch).loss.item() * batch["labels"].numel()

    ((ours, _),) = mg.load_run(run, "cpu").score(["the cat"], ["die Katze"])
    np.testing.assert_allclose(total("out"), ours, rtol=1e-4)
    assert abs(total(published(kind)) - ours) > 0.1


def test_what_cannot_be_exported_is_named_and_nothing_is_left(config):
    Path("own.py").write_text(
        "from minigrad.models.transformer import FeedForward\nclass Mine(FeedForward): pass"
    )
    own = train(config, ["output=own", "training.steps=1", "model.feed_forward=own.py:Mine"])
    run, before = train(config, ["training.steps=1"]), set(Path().iterdir())
    with pytest.raises(InputError, match=r"encoder\.layers\.0\.feed_forward, which is a Mine"):
        export(own, "out", "ctranslate2")
    with pytest.raises(InputError, match="only a run that fine-tunes a published"):
        export(run, "out", "transformers")
    with pytest.raises(InputError, match="a quantization goes with ctranslate2"):
        export(run, "out", "transformers", "int8")
    with pytest.raises(InputError, match="is not an empty folder"):
        export(run, run, "ctranslate2")
    with pytest.raises(InputError, match=r"cannot write .*train\.src.out: "):
        export(run, "train.src/out", "ctranslate2")
    assert set(Path().iterdir()) == before
