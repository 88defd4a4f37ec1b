"""benchmarks/fine_tuning.py, on a small random T5."""

import gzip
import json
from pathlib import Path

import pytest

from published_models import ENGLISH, GERMAN


@pytest.fixture
def measure(published, tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    from benchmarks.fine_tuning import main

    for split in ("train", "val"):
        for language, lines in {"en": ENGLISH, "de": GERMAN}.items():
            text = "\n".join(lines).encode()
            (tmp_path / f"{split}.{language}.gz").write_bytes(gzip.compress(text))

    def measure(what, *options):
        main([what, str(tmp_path), f"--model={published('t5')}", "--device=cpu", *options])
        return json.loads(capsys.readouterr().out.splitlines()[-1])

    return measure


def test_bleu_is_taken_before_and_after(measure, monkeypatch):
    monkeypatch.setattr("benchmarks.fine_tuning.RATE", 2e-2)
    scored = []

    def bleu(outputs, references, tokenizer):
        scored.append(outputs)
        assert references == GERMAN[:2]
        return {"bleu": len(scored)}, ""

    monkeypatch.setattr("minigrad.tasks.scores.bleu", bleu)
    assert measure("bleu", "--steps=3", "--lines=2") == {"lines": 2, "before": 1, "after": 2}
    assert scored[0] != scored[1]


def test_both_frameworks_are_timed(measure):
    figures = measure("speed", "--steps=1")
    assert figures["ratio"] == pytest.approx(figures["minigrad"] / figures["pytorch"], abs=0.01)
