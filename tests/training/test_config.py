from pathlib import Path

import pytest

from minigrad.data import InputError
from minigrad.data.text import read_parallel
from minigrad.runs import load_config
from minigrad.training.config.yaml_files import DEEPEST, LARGEST, read_document

MINIMAL = "data:\n  train: {source: a, target: b}\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Load settings/mine.yaml from the folder above it."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "settings").mkdir()

    def load(text, *overrides):
        Path("settings/mine.yaml").write_bytes(text.encode())
        return load_config("settings/mine.yaml", overrides)

    return load


def test_the_documented_example(load):
    manual = (Path(__file__).parents[2] / "docs/training.md").read_text(encoding="utf-8")
    config = load(manual.split("```yaml\n")[1].split("```")[0])
    assert config.optimizer.arguments["lr"] == 0.005
    assert config.model.arguments["dropout"] == 0.3
    assert config.model.arguments["width"] == 512
    assert (config.training.steps, config.data.batch_tokens) == (8000, 8192)


def test_numbers_are_numbers_and_words_are_text(load):
    config = load(MINIMAL + "optimizer: {lr: 1e-3}\ntraining: {steps: 1.0e3}\n")
    assert (config.optimizer.arguments["lr"], repr(config.training.steps)) == (0.001, "1000")
    Path("words.yaml").write_text("lang: no\nday: 2024-01-01\n")
    assert read_document(Path("words.yaml")) == {"lang": "no", "day": "2024-01-01"}


def test_a_config_saved_on_windows(load):
    assert load("\ufeff" + MINIMAL.replace("\n", "\r\n")) == load(MINIMAL)


def test_empty_lines_other_scripts_and_stray_tabs_change_nothing(load):
    untidy = f"\n# 設定 Größe\n{MINIMAL}\t\n\ufeffoutput: запуск\t\n\n"
    assert load(untidy) == load(MINIMAL, "output=settings/запуск")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_is_named(tmp_path, encoding):
    (tmp_path / "mine.yaml").write_bytes(f"output: läuft\n{MINIMAL}".encode(encoding))
    with pytest.raises(InputError, match=r"mine\.yaml, line 1: .* as UTF-8"):
        load_config(tmp_path / "mine.yaml")


def test_size_and_depth_are_limited(load):
    full = MINIMAL.ljust(LARGEST, "#")
    assert load(full) == load(MINIMAL)
    aliases = "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(20))
    for text, message in [
        (full + "#", "over the limit of 100,000 bytes"),
        (f"a0: &a0 x\n{aliases}", "with aliases written out, it is over the limit"),
        ("a: &a [*a]", f"limit of {DEEPEST} deep"),
        ("a: " + "[" * 50_000, f"limit of {DEEPEST} deep"),
        ("- " * 5000, f"limit of {DEEPEST} deep"),
    ]:
        with pytest.raises(InputError, match=message):
            load(text)


def test_each_mistake_has_its_line_unless_an_override_made_it(load):
    with pytest.raises(InputError) as error:
        load(MINIMAL + "seed: 1\n\ntraining:\n  stpes: 5\n", "seed=x")
    file, seed, steps = str(error.value).split("\n  ")
    assert (Path(file), seed[:12]) == (Path("settings/mine.yaml:"), "seed: should")
    assert steps == "line 6: training.stpes: unknown key. Did you mean training.steps?"


def test_an_override_reaches_one_of_several_corpora(load, tmp_path):
    text = "data:\n  train:\n  - {tsv: a, weight: 1}\n  - {tsv: b, weight: 1}\n"
    data = load(text, "data.train.1.weight=3").data
    assert (data.weights, data.train[1].tsv) == ([1, 3], tmp_path / "settings/b")
    with pytest.raises(InputError, match="numbered from 0"):
        load(text, "data.train.2.weight=3")
    with pytest.raises(InputError, match=r"line 5: .* Did you mean data\.train\.2\.weight\?"):
        load(text + "  - {tsv: c, wieght: 1}")


def test_overrides_replace_single_keys(load):
    text = MINIMAL + "optimizer: {name: adam, lr: 1}\n"
    config = load(text, "optimizer.betas=[0.5, 0.75]", "seed=3", "training.clip_norm=null")
    assert (config.optimizer.name, config.seed, config.training.clip_norm) == ("adam", 3, None)
    assert config.optimizer.arguments["betas"] == (0.5, 0.75)
    assert config.optimizer.arguments["lr"] == 1


def test_an_override_leaves_a_section_that_shares_an_anchor(load):
    text = "data:\n  train: &files {source: a, target: b}\n  valid: *files\n"
    data = load(text, "data.valid.source=c").data
    assert (data.train.source.name, data.valid.source.name) == ("a", "c")


def test_paths_start_where_they_were_written(load, tmp_path):
    config = load(MINIMAL + "output: here\n", "data.train.target=c")
    assert config.output == tmp_path / "settings/here"
    assert config.data.train.source == tmp_path / "settings/a"
    assert config.data.train.target == tmp_path / "c"
    config = load(MINIMAL, "data.folder=corpus")
    assert config.output == tmp_path / "runs/mine"
    assert config.data.train.source == tmp_path / "corpus/a"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2\n", 'line 4: found duplicate key "seed"'),
        ("optimizer: {learing_rate: 1}", "learing_rate: unknown key. Did you mean optimizer.lr?"),
        ("optimizer: {tempo: 1}", "optimizer.tempo: unknown key. Choose from: lr,"),
        ("model: {dropuot: 0}", "model.dropuot: unknown key. Did you mean model.dropout?"),
        ("training: {step: 5}", "training.step: unknown key. Did you mean training.steps?"),
        ("steps: 5", "steps: unknown key. Did you mean training.steps?"),
        ("dropout: 0", "line 3: dropout: unknown key. Did you mean model.dropout?"),
        ("training: {learning_rate: 1}", "Did you mean optimizer.lr?"),
        ("optimizer: {warmup_steps: 1}", "Did you mean schedule.warmup_steps?"),
        ("model:\n\twidth: 8", "line 4: found character '\\t' that cannot start any token. Use sp"),
        ("seed:1\ndevice: cpu", "line 3: could not find expected ':'. Write `key: value`"),
        ('output: "C:\\data"', "Put a path with backslashes in single quotes"),
        ("model: {vocabulary_size: 8}", "model.vocabulary_size: unknown key"),
        ("training: {steps: true}", "training.steps: should be a number"),
        ("training: {steps: 1.5}", "training.steps: should be a valid integer"),
        ("training: {steps: 0}", "training.steps: should be greater than 0"),
        ("training: 5", "training: should be a section"),
        ("optimizer: {lr: .nan}", "optimizer.lr: should be a finite number"),
        ("optimizer: {betas: [true, 0.9]}", "optimizer.betas: should be a number"),
        ("optimizer: {name: lion}", "optimizer.name: should be 'adamw', 'adam', "),
        ("model: {width: wide}", "model.width: should be a valid integer"),
        ("model: {name: lstm}", "there is no model 'lstm'"),
        ("model:\n  name: missing.py:Model", "cannot import"),
        ("model:\n  name: json:loads", "json has no subclass of nn.Module called loads"),
        ("tokenizer: {source: character}", "tokenizer: source goes with"),
        ("task: poetry", "there is no task 'poetry'"),
        ("output: 007", "output: should be a path"),
        ("seed: [1", "line 3"),
        ("seed: !!python/name:os.getcwd", "line 3: could not determine a constructor"),
    ],
)
def test_mistakes_are_named(load, text, message):
    with pytest.raises(InputError) as error:
        load(MINIMAL + text)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("text", "overrides", "message"),
    [
        ("", [], "must hold YAML settings"),
        ("seed: 1", [], "data: is required"),
        (MINIMAL, ["seed"], "Write key=value"),
        (MINIMAL, ["seed=[1"], "override 'seed="),
    ],
)
def test_empty_configs_and_bad_overrides(load, text, overrides, message):
    with pytest.raises(InputError, match=message):
        load(text, *overrides)


def test_multi30k_asks_for_its_folder(tmp_path):
    with pytest.raises(InputError, match=r"Add data\.folder="):
        load_config("multi30k")
    config = load_config("multi30k", [f"data.folder={tmp_path}"])
    assert config.data.test.target == tmp_path / "test2016.de.gz"


def test_cmudict_ships_with_its_licence_and_holds_words_out():
    data = load_config("cmudict").data
    train, valid, test = (set(read_parallel(f.source, f.target)[0]) for f in data.splits.values())
    assert len(train | valid | test) == len(train) + len(valid) + len(test) > 120_000
    assert "Carnegie Mellon University" in (data.folder / "LICENSE").read_text()


def test_the_documented_corpora(load):
    manual = (Path(__file__).parents[2] / "docs/translation.md").read_text(encoding="utf-8")
    assert load(manual.split("```yaml\n")[1].split("```")[0]).data.weights == [3, 1]
