"""The recipe that needs only two files, held-out pairs, and what a run reports as it goes."""

import itertools
import json
import logging
from pathlib import Path

import pytest

import minigrad as mg
from minigrad.cli.main import main
from minigrad.data import InputError
from minigrad.data.corpora import Corpus, hold_out
from minigrad.runs import load_config, train
from minigrad.tasks.translation import automatic
from minigrad.training.reporting import forecast, metrics

FILES = ["data.train.source=train.src", "data.train.target=train.tgt", "device=cpu"]
SMALL = ["model.width=16", "model.hidden_width=16", "decoding.max_length=3"]


def test_two_files_are_enough_and_a_resumed_run_keeps_its_choices(config, monkeypatch, capsys):
    run = train("translation", [*FILES, *SMALL, "training.steps=2"])
    chosen = mg.load_run(run, "cpu").config
    assert (chosen.data.hold_out, chosen.training.patience) == (0.05, automatic.PATIENCE)
    assert (chosen.model.arguments["width"], chosen.model.arguments["encoder_layers"]) == (16, 2)
    length = json.loads((run / "scores.json").read_text())["valid"]["reference_length"]
    capsys.readouterr()
    assert main(["evaluate", str(run), "--device=cpu"]) == 0
    assert f"ref_len = {length})" in capsys.readouterr().out

    monkeypatch.setattr(automatic, "ON_CPU", automatic.ON_GPU[1_000_000])
    train("translation", [*FILES, *SMALL, "training.steps=3"])
    assert mg.load_run(run, "cpu").config.model == chosen.model


def test_one_tabbed_file_may_take_the_place_of_the_two(config):
    Path("a.tsv").write_text("a b\tA B\nc\tC\n")
    chosen = load_config("translation", ["data.train.tsv=a.tsv", "device=cpu"])
    assert (chosen.data.train.tsv, chosen.data.hold_out) == (Path("a.tsv").absolute(), 0.05)


def test_a_run_from_before_a_key_existed_goes_on_without_it(config, monkeypatch):
    monkeypatch.setattr(automatic, "ON_CPU", automatic.ON_CPU._replace(muon=None))
    run = train("translation", [*FILES, *SMALL, "training.steps=1"])
    lines = (run / "config.yaml").read_text().splitlines(keepends=True)
    (run / "config.yaml").write_text("".join(line for line in lines if "r_drop" not in line))
    monkeypatch.setattr(automatic, "ON_CPU", automatic.ON_GPU[1_000_000])
    chosen = mg.load_run(train("translation", [*FILES, *SMALL, "training.steps=2"]), "cpu").config
    assert (chosen.training.r_drop, chosen.optimizer.name) == (0, "adamw")


@pytest.mark.parametrize(
    ("setting", "name", "lr", "r_drop"),
    [
        ("seed=1", "muon", 0.012, 3),
        ("data.batch_tokens=2048", "muon", 0.006, 3),
        ("optimizer.name=adam", "adam", 0.002, 3),
        ("model.dropout=0", "muon", 0.012, 0),
        ("model.name=t5", "adamw", 0.002, 0),
    ],
)
def test_the_rate_and_r_drop_follow_the_users_settings(config, setting, name, lr, r_drop):
    given = load_config("translation", [*FILES, "automatic=false", setting])
    chosen = automatic.settings_for(given, automatic.Size(20_000, 4e5, 100), "a GPU")
    keys = "optimizer.name", "optimizer.lr", "training.r_drop"
    assert [chosen[key] for key in keys] == [name, lr, r_drop]


def test_a_run_stops_when_validation_stops_improving(config, caplog):
    caplog.set_level(logging.INFO, "minigrad")
    train("translation", [*FILES, *SMALL, "optimizer.lr=0", "training.validate_every=1"])
    assert "Stopped early: no validation since step 1" in caplog.text


@pytest.mark.parametrize(
    "setting",
    [
        "data.valid={source: valid.src, target: valid.tgt}",
        "data.hold_out=0",
        "tokenizer.name=character",
        "optimizer.name=sgd",
        "optimizer.name=adafactor",
        "training.average_last=3",
        "schedule.name=constant",
        "model.name=t5",
    ],
)
def test_the_choices_give_way_to_the_users(config, setting):
    chosen = load_config("translation", [*FILES, setting])
    assert bool(chosen.data.hold_out) != setting.startswith("data.")
    assert bool(chosen.training.patience) != ("hold_out" in setting or "average" in setting)
    assert bool(chosen.tokenizer.vocabulary_size) != setting.startswith("tokenizer.")
    assert (chosen.schedule.name == "cosine") != setting.startswith("schedule.")


def test_a_published_model_keeps_its_sizes_and_gets_a_low_rate(config, published):
    settings = [*FILES, f"model.pretrained={published('marian')}", "training.steps=1"]
    chosen = mg.load_run(train("translation", [*settings, SMALL[2]]), "cpu").config
    assert (chosen.model.arguments["width"], chosen.optimizer.arguments["lr"]) == (16, 5e-5)


def test_the_model_grows_with_the_corpus_and_a_cpu_has_a_budget(config):
    given = load_config("translation", [*FILES, "automatic=false"])

    def settings(tokens, device):
        size = automatic.Size(pairs=int(tokens / 20), tokens=tokens, characters=100)
        return automatic.settings_for(given, size, device)

    on_gpu = [settings(tokens, "a GPU") for tokens in (4e5, 3e6, 1e8)]
    assert [chosen["model.width"] for chosen in on_gpu] == [256, 256, 512]
    assert [chosen["optimizer.name"] for chosen in on_gpu] == ["muon", "muon", "adamw"]
    assert [chosen["training.r_drop"] for chosen in on_gpu] == [3, 3, 0]
    assert [chosen["tokenizer.vocabulary_size"] for chosen in on_gpu] == [8000, 12_000, 32_000]
    assert [chosen["data.hold_out"] for chosen in on_gpu] == [0.05, 0.00667, 0.0002]
    on_cpu = settings(1e8, mg.device("cpu"))
    seen = on_cpu["training.steps"] * on_cpu["data.batch_tokens"]
    assert seen == pytest.approx(automatic.MOST_TOKENS_ON_CPU, rel=0.01)


def test_the_vocabulary_has_room_for_a_large_script(config):
    text = "".join(f"{chr(0x4E00 + n)}{chr(0x6000 + n)}\n" for n in range(3000))
    for side in ("src", "tgt"):
        Path(f"train.{side}").write_text(text, "utf-8")
    assert load_config("translation", FILES).tokenizer.vocabulary_size > 6000 + 260


def test_the_same_pairs_are_held_out_in_any_order_and_blocks():
    def held(pairs, size):
        blocks = [[*map(list, zip(*pairs[n : n + size], strict=True))] for n in range(0, 100, size)]
        return hold_out([Corpus("", lambda: iter(blocks), lambda _: None)], 0.1)

    pairs = [(f"s{n % 40}", f"t{n}" if n < 90 else "") for n in range(100)]
    sources, targets = held(pairs, 100)
    assert len(set(sources)) == 10 and all(targets)
    assert held(pairs[::-1], 7) == (sources, targets)


def test_no_pair_with_a_held_out_source_is_trained_on(config, caplog):
    caplog.set_level(logging.INFO, "minigrad")
    Path("pairs.tsv").write_text("".join(f"{a}\t{b}\n" for a in "abcde" for b in "ABCD"))
    settings = ["data.train={tsv: pairs.tsv}", "data.valid=null", "training.steps=1"]
    train(config, [*settings, "data.hold_out=0.1"])
    assert "data.valid: 2 pairs" in caplog.text and "data.train: 12 of 20 pairs" in caplog.text
    with pytest.raises(InputError, match="hold_out takes them all"):
        train(config, [*settings, "data.hold_out=0.5", "output=other"])


def test_the_expected_time_follows_from_the_steps_after_the_first(monkeypatch, caplog):
    caplog.set_level(logging.INFO, "minigrad")
    clock = [0.0]
    monkeypatch.setattr(forecast.time, "monotonic", lambda: clock[0])
    expecting = forecast.Forecast(1200, True, lambda: None)
    for seconds in itertools.chain([60, 30], [0.5] * 30):
        clock[0] += seconds
        expecting.count_step()
    assert caplog.messages == [
        "Expected time: about 10 minutes for 1,200 steps, or less if validation stops improving."
    ]


def test_the_curves_are_redrawn_as_the_run_goes(fit, monkeypatch):
    drawn = []
    monkeypatch.setattr(metrics, "SECONDS_BETWEEN_PICTURES", 0)
    monkeypatch.setattr(metrics, "DRAWING_SHARE", float("inf"))
    monkeypatch.setattr(metrics, "draw_curves", lambda records: drawn.append(len(records)) or b"")
    train(fit)
    assert drawn == [1, 2, 3, 4, 5, 6, 6]
