"""Published T5 and Marian models, against transformers, with no run and fine-tuned."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import minigrad as mg
from minigrad.cli.main import main
from minigrad.data import InputError
from minigrad.decoding.decoders import Recomputing, start_decoding
from minigrad.models import _pretrained as pretrained
from minigrad.models import marian, t5
from minigrad.runs import train
from published_models import ENGLISH, GERMAN, KINDS, load

torch = pytest.importorskip("torch")
every_kind = pytest.mark.parametrize("kind", KINDS)


def from_pretrained(kind, folder):
    return (marian if "marian" in kind else t5).from_pretrained(folder)


def generated(folder, lines, banned, length, **options):
    """transformers' greedy ids, by the rules that minigrad always follows."""
    model, tokenizer = load(folder)
    rules = {"suppress_tokens": banned, "min_new_tokens": 1, "forced_eos_token_id": None}
    for line in lines:
        inputs = tokenizer(line, return_tensors="pt")
        ids = model.generate(**inputs, max_new_tokens=length, **rules, **options)[0, 1:].tolist()
        yield [i for i in ids if i != model.config.eos_token_id]


@every_kind
def test_logits_and_gradients_agree_with_transformers(published, kind, device):
    (theirs, _), ours = load(published(kind)), from_pretrained(kind, published(kind)).to(device)
    random = np.random.default_rng(0)  # Distances reach the last bucket.
    sources, targets = ([random.integers(2, 20, n) for n in ns] for ns in [(3, 150), (140, 5)])
    source, target = (mg.Tokens.padded(side).to(device) for side in (sources, targets))
    labels = mg.Tokens.padded([ids[::-1] for ids in targets], fill=-100).ids
    as_torch = (torch.tensor(x.numpy()) for x in (source.ids, target.ids, labels))
    ids, target_ids, their_labels = as_torch
    expected = theirs(ids, ids != 0, target_ids).logits
    is_real = labels.numpy() != -100
    found, wanted = ours(source, target).numpy()[is_real], expected.detach().numpy()[is_real]
    assert np.abs(found - wanted).max() <= 1e-4 * np.abs(wanted).max()

    ours.loss(source, target, labels.to(device)).backward()
    loss = torch.nn.functional.cross_entropy
    loss(expected.flatten(0, 1), their_labels.flatten(), reduction="sum").backward()
    their_parameters = dict(theirs.named_parameters(remove_duplicate=False))
    for name, parameter in ours.named_parameters():
        if name != "output_bias":  # transformers does not train it.
            parts = [their_parameters[part].grad for part in ours.published_names()[name]]
            wanted = torch.cat(parts).numpy()
            atol = 1e-3 * np.abs(wanted).max()
            np.testing.assert_allclose(parameter.grad.numpy(), wanted, atol=atol, err_msg=name)


@every_kind
@mg.no_grad()
def test_cached_decoding_gives_the_logits_of_the_whole_prefix(published, kind, device):
    model = from_pretrained(kind, published(kind)).to(device)
    sources = [np.array([4, 9, 1]), np.array([5, 1])]
    decoders = start_decoding(model, sources, device), Recomputing(model, sources)
    before = 2
    for count in [3, 4, 4, 2, 6, *[3] * 18, 1]:
        rows, ids = (mg.randint(0, n, (count,), device=device) for n in (before, 16))
        for decoder in decoders:
            decoder.select(rows)
        found, expected = (decoder.step(ids).numpy() for decoder in decoders)
        np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())
        before = count


@every_kind
def test_tokens_and_greedy_outputs_equal_those_of_transformers(published, kind):
    translator, (_, tokenizer) = mg.load_run(published(kind), "cpu"), load(published(kind))
    vocabulary, prefix = translator._vocabulary, ">>deu<< " if "marian" in kind else "sing: "
    lines = [*ENGLISH, "a  cat\u00a0ﬁ ☃ sat", "the <extra_id_1> cat"]
    prefixed = [prefix + line for line in lines]
    expected = [ids[:-1] for ids in tokenizer(prefixed).input_ids]
    assert vocabulary.encode_sources(lines, prefix) == expected
    expected = [ids[:-1] for ids in tokenizer(text_target=GERMAN).input_ids]
    assert vocabulary.target.encode(GERMAN) == expected
    assert list(map(vocabulary.target.decode, expected)) == GERMAN

    banned = vocabulary.target.unwritable
    for ours, theirs in [
        ({}, {}),
        ({"repetition_penalty": 1.5}, {"repetition_penalty": 1.5}),
        ({"no_repeat_ngram": 2}, {"no_repeat_ngram_size": 2}),
    ]:
        expected = list(generated(published(kind), prefixed[:3], banned, 10, **theirs))
        found = translator.translate(ENGLISH, 1, prefix=prefix, max_length=10, **ours)
        assert found == list(map(vocabulary.target.decode, expected))
    assert len(set(found)) > 1


@every_kind
def test_the_name_of_a_mark_is_text(published, kind):
    vocabulary = mg.load_run(published(kind), "cpu")._vocabulary
    (ids,) = vocabulary.encode_sources(["the </s> cat <pad></s>"])
    assert not {"</s>", "<pad>"} & {vocabulary.source.names[i] for i in ids}


def test_a_t5_may_have_either_kind_of_tokenizer_file(published, tmp_path):
    found = []
    for spare in ("spiece.model", "tokenizer.json"):
        folder = shutil.copytree(published("t5"), tmp_path / spare)
        (folder / spare).unlink()
        vocabulary = mg.load_run(folder, "cpu")._vocabulary
        found.append((vocabulary.target.names, vocabulary.encode_sources(["a <extra_id_0> cat"])))
    assert found[0] == found[1]


def test_the_commands_take_a_published_model(published, tmp_path, monkeypatch, capsys):
    folder, options = published("flan"), ["--prefix", "sing: ", "--device", "cpu"]
    expected = mg.load_run(folder, "cpu").translate([f"sing: {ENGLISH[0]}"])[0]
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(f"{ENGLISH[0]}\n\n".encode())))
    assert main(["translate", str(folder), *options]) == 0
    assert capsys.readouterr().out == f"{expected}\n\n"
    (source := tmp_path / "source").write_text(ENGLISH[0])
    (reference := tmp_path / "reference").write_text(expected, "utf-8")
    files = ["--source", str(source), "--reference", str(reference)]
    assert main(["evaluate", str(folder), *files, *options]) == 0
    assert capsys.readouterr().out.endswith("= 100.00\n")


@pytest.mark.parametrize("kind", ["flan", "marian-apart"])
def test_a_fine_tuned_run_learns_and_needs_only_its_folder(published, kind, tmp_path, device):
    shutil.copytree(published(kind), tmp_path / "model")
    (tmp_path / "pairs.tsv").write_text("the cat\tdie Katze\na dog\tein Hund\n")
    (config := tmp_path / "tune.yaml").write_text(
        "{output: run, data: {train: {tsv: pairs.tsv}, batch_tokens: 32}, precision: float32,\n"
        " model: {pretrained: model, dropout: 0}, optimizer: {lr: 2e-2},\n"
        " schedule: {warmup_steps: 10}, training: {steps: 2}}"
    )
    settings = [f"device={device}", "data.source_prefix=sing: "]
    train(config, settings)
    shutil.rmtree(tmp_path / "model")
    run = train(config, [*settings, "training.steps=50"])
    translator = mg.load_run(shutil.move(run, tmp_path / "moved"), device)
    assert translator.translate(["the cat", "a dog"]) == ["die Katze", "ein Hund"]

    again = train(config, [f"device={device}", f"model.pretrained={tmp_path / 'moved'}"])
    assert mg.load_run(again, device).config.data.source_prefix == "sing: "


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("tokenizer.name=character", "brings its own"),
        ("tokenizer.vocabulary_size=500", "takes no vocabulary_size"),
        ("tokenizer.placeholders=[NAME]", "'NAME' is not one token"),
        ("model.heads=4", "model.heads is 4"),
        ("precision=float16", "overflow float16"),
    ],
)
def test_a_setting_that_does_not_suit_the_model_is_refused(published, config, setting, message):
    Path("tune.yaml").write_text("data: {train: {source: train.src, target: train.tgt}}")
    with pytest.raises(InputError, match=message):
        train("tune.yaml", ["device=cpu", f"model.pretrained={published('t5')}", setting])


def test_pickled_weights_are_refused_with_a_conversion_that_works(published, tmp_path, monkeypatch):
    folder = shutil.copytree(published("marian"), tmp_path / "model")
    torch.save(load(folder)[0].state_dict(), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    with pytest.raises(InputError, match="only pickled weights") as refusal:
        mg.load_run(folder, "cpu")
    assert pretrained.CONVERSION in str(refusal.value)
    monkeypatch.chdir(folder)
    exec(pretrained.CONVERSION, {})
    found, expected = (
        mg.load_run(f, "cpu").translate(ENGLISH) for f in (folder, published("marian"))
    )
    assert found == expected


def test_sharded_weights_in_bfloat16_load(published, tmp_path):
    model, _ = load(published("t5"))
    model.to(torch.bfloat16).save_pretrained(tmp_path, max_shard_size="8KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    found = t5.from_pretrained(tmp_path).embedding.numpy()
    np.testing.assert_array_equal(found, model.shared.weight.detach().float().numpy())


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("config.json", {"model_type": "bart"}, "model_type 'bart'"),
        ("config.json", {"num_layers": 3}, "it has no 'encoder.block.2"),
        ("config.json", {"d_ff": "wide"}, "wrong value"),
        ("config.json", {"d_ff": 8}, r"do not fit: \S+wi.weight has shape \(24, 16\), not \(8,"),
        ("config.json", {"feed_forward_proj": "tanh"}, "no activation 'tanh'"),
        ("config.json", {"vocab_size": 8}, "the model has only 8"),
        ("config.json", None, "cannot read"),
        ("tokenizer.json", None, "cannot read the tokenizer"),
        ("model.safetensors", None, "cannot read"),
    ],
)
def test_a_faulty_folder_is_explained(published, tmp_path, file, change, message):
    path = shutil.copytree(published("t5"), tmp_path / "model") / file
    path.write_text(json.dumps(json.loads(path.read_bytes()) | change) if change else "damaged")
    with pytest.raises(InputError, match=message):
        mg.load_run(path.parent, "cpu")


def test_a_slip_in_a_runs_name_is_not_taken_for_a_published_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine").mkdir()
    for name in ("runs/nmae", "mine/nmae", "nmae", "./a/b"):
        with pytest.raises(InputError, match="is not a run's folder"):
            mg.load_run(name)


@pytest.mark.parametrize(
    ("name", "advice"),
    [("t5-small", r"its owner, as in \S+small\.$"), ("mine/t5", "The folder mine here hides")],
)
def test_a_name_that_is_not_looked_for_on_the_hub_is_explained(config, name, advice):
    Path("mine").mkdir()
    with pytest.raises(InputError, match=advice):
        mg.load_run(name)
    with pytest.raises(InputError, match=advice):
        train(config, [f"model.pretrained={name}"])
