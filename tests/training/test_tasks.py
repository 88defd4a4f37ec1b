"""The tasks besides translation, each from a config to a prediction."""

import gzip
import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import minigrad as mg
from minigrad.cli.main import main
from minigrad.runs import load_config, train
from minigrad.training.components import OPTIMIZERS

COMMON = """\
device: cpu
schedule: {name: constant, warmup_steps: 2}
optimizer: {lr: 1e-2, decayed: matrices}
training: {steps: 40, label_smoothing: 0, log_every: 10, validate_every: 10}
"""
CONFIGS = {
    "text": """\
task: language_model
data: {train: {text: text.txt}, hold_out: 0.1, window: 8, batch_size: 8}
model: {context: 8, width: 32, heads: 2, layers: 1, dropout: 0.1}
""",
    "classes": """\
task: classification
data: {train: {images: images.npz}, hold_out: 0.25, batch_size: 8}
augmentation: {crop: 1, flip: true, erase: 0.2}
model: {blocks: [1], widths: [8], small_images: true}
""",
    "noise": """\
task: denoising
data: {train: {images: images.npz}, hold_out: 0.25, batch_size: 8}
augmentation: {flip: true}
model: {widths: [8, 8]}
""",
    "nodes": """\
task: node_classification
data: {graph: graph.npz, sparse_features: true, normalize_features: true}
""",
}


def stripes(count):
    """Images whose stripes lie (label 0) or stand (label 1)."""
    labels = np.arange(count) % 2
    lying = np.tile(np.arange(8)[:, None] % 2 * 200, (1, 8))
    noise = np.random.default_rng(0).integers(10, size=(count, 8, 8))
    return (np.stack([lying, lying.T])[labels] + noise).astype(np.uint8), labels


def write_idx(path, array):
    content = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    content += array.astype(np.uint8).tobytes()
    Path(path).write_bytes(gzip.compress(content) if path.endswith(".gz") else content)


def write_folders(root, images, labels):
    for row, (image, label) in enumerate(zip(images, labels, strict=True)):
        folder = Path(root, ["lying", "standing"][label])
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{row:02}.png")


def scores(run):
    return json.loads((run / "scores.json").read_text())


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in CONFIGS.items():
        Path(f"{name}.yaml").write_text(text + COMMON)
    Path("text.txt").write_text("abcdé\n" * 50, "utf-8")
    images, labels = stripes(36)
    np.savez("images.npz", images=images, labels=labels)
    # Two rings of 10 nodes, in which every other node has no features.
    nodes = np.arange(20)
    np.savez(
        "graph.npz",
        features=np.eye(2)[nodes // 10] * (nodes % 2)[:, None],
        edge_index=np.stack([nodes, nodes // 10 * 10 + (nodes + 1) % 10]),
        labels=nodes // 10,
        train_idx=[1, 11],
        val_idx=nodes[::2],
    )


@pytest.mark.parametrize("name", CONFIGS)
def test_a_resumed_run_ends_as_an_unbroken_one(name, device):
    def run(output, steps):
        settings = [f"device={device}", f"output={output}", f"training.steps={steps}"]
        return (train(f"{name}.yaml", settings) / "model.safetensors").read_bytes()

    assert run("broken", 5) != run("broken", 11) == run("whole", 11)


def test_a_language_model_learns_and_generates(device, capsys):
    run = train("text.yaml", [f"device={device}"])
    assert scores(run)["valid"]["loss"] < 0.2
    shutil.rmtree(run / "checkpoints")
    Path("text.txt").unlink()
    capsys.readouterr()
    command = f"generate {run} --device {device} --prompt bc --tokens 12 --top-k 1"
    assert main(command.split()) == 0
    assert capsys.readouterr().out == "bcdé\nabcdé\nabc\n"
    writer = mg.load_run(run, device)
    first, again, other = (writer.generate("", 30, temperature=50, seed=s) for s in (1, 1, 2))
    assert first == again != other
    assert len(first) == 30 and set(first) <= set("abcdé\n")


def test_subwords_keep_the_line_feeds():
    Path("text.txt").write_text("to be or not\n" * 50)
    run = train("text.yaml", ["tokenizer.name=sentencepiece"])
    assert "not\nto be" in mg.load_run(run, "cpu").generate("to be", 8, temperature=0)


def test_the_validation_loss_counts_every_token_once():
    run = train("text.yaml", ["training.steps=3", "data.batch_size=3"])
    symbols = json.loads((run / "tokenizer.json").read_text("utf-8"))
    ids = mg.tensor([4 + symbols.index(symbol) for symbol in "abcdé\n" * 5])
    model = mg.load_run(run, "cpu").model
    pieces = zip(ids[:-1].split(8), ids[1:].split(8), strict=True)
    total = sum(model.loss(x[None], y[None]).item() * len(y) for x, y in pieces)
    assert scores(run)["valid"]["loss"] == pytest.approx(total / 29, rel=1e-5)


def test_the_best_weights_are_kept_across_a_resume():
    Path("valid.txt").write_text("édcba\n" * 5, "utf-8")  # Learning the text makes this worse.
    settings = ["data.hold_out=0", "data.valid.text=valid.txt", "training.keep_best=true"]
    settings += ["training.validate_every=2", "training.checkpoint_every=3"]
    train("text.yaml", [*settings, "training.steps=10"])
    run = train("text.yaml", [*settings, "training.steps=20"])
    lines = (run / "metrics.jsonl").read_text().splitlines()
    losses = [json.loads(line)["valid_loss"] for line in lines]
    assert scores(run)["valid"]["loss"] == min(losses) < losses[-1]


def test_a_classifier_learns_from_folders_and_predicts(device, capsys):
    images, labels = stripes(24)
    write_folders("train", images, labels)
    write_folders("test", images[1:2], labels[1:2])  # It lacks the first class.
    Path("train/lying/notes.txt").write_text("not a picture")
    settings = [f"device={device}", "data.train.images=train", "data.test.images=test"]
    run = train("classes.yaml", settings)
    assert scores(run) == {"valid": {"accuracy": 100}, "test": {"accuracy": 100}}
    Image.fromarray(images[0].repeat(2, 0).repeat(3, 1)).convert("RGB").save("large.bmp")
    capsys.readouterr()
    assert main(["predict", str(run), "large.bmp", "test", "images.npz", "--device", device]) == 0
    lines = [line.split("\t")[:2] for line in capsys.readouterr().out.splitlines()]
    assert lines[:2] == [["large.bmp", "lying"], [str(Path("test/standing/00.png")), "standing"]]
    assert lines[2:] == [[f"images.npz:{n}", ["lying", "standing"][n % 2]] for n in range(36)]


def test_labels_mean_the_folders_of_that_number():
    images, labels = stripes(24)
    write_folders("train", images, labels)
    Path("train/lying").rename("train/2")
    Path("train/standing").rename("train/10")
    np.savez("test.npz", images=images, labels=np.array([2, 10])[labels])
    run = train("classes.yaml", ["data.train.images=train", "data.test.images=test.npz"])
    assert scores(run)["test"] == {"accuracy": 100}


def test_a_denoiser_names_pictures_that_would_overwrite_each_other(capsys):
    run = train("noise.yaml", ["training.steps=1"])
    write_folders("new", *stripes(2))
    shutil.copy("new/lying/00.png", "new/00.png")
    assert main(["predict", str(run), "new", "--device", "cpu"]) == 2
    assert f"{Path('new/00.png')} and {Path('new/lying/00.png')}" in capsys.readouterr().err


def test_predict_takes_every_picture_of_a_folder(capsys):
    run = train("classes.yaml", ["training.steps=1"])
    write_folders("new", *stripes(2))
    shutil.copy("new/lying/00.png", "new/loose.png")
    capsys.readouterr()
    assert main(["predict", str(run), "new", "--device", "cpu"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 3


WRONG_MODELS = """
from minigrad import nn

class Wide(nn.Module):
    def __init__(self, **arguments):
        self.weight = nn.Parameter([[1.0] * 99])

    def forward(self, *inputs):
        return self.weight.expand(8, -1)

class Unread(Wide):
    def __init__(self, width: "Missing" = 1, **arguments): ...
"""


@pytest.mark.parametrize(
    ("name", "model", "message"),
    [(name, "Wide", "must return a Variable of shape") for name in CONFIGS]
    + [("nodes", "Unread", "'Missing' is not")],
)
def test_a_model_that_does_not_suit_its_task_is_explained(name, model, message, capsys):
    Path("wrong.py").write_text(WRONG_MODELS)
    assert main(["train", f"{name}.yaml", f"model.name=wrong.py:{model}"]) == 2
    assert message in capsys.readouterr().err


def test_idx_and_npz_give_the_same_run():
    images, labels = stripes(36)
    write_idx("images.gz", images)
    write_idx("labels", labels)
    idx = ["output=idx", "data.train={images: images.gz, labels: labels}"]
    runs = [train("classes.yaml", ["training.steps=2", *more]) for more in ([], idx)]
    assert len({(run / "model.safetensors").read_bytes() for run in runs}) == 1


def test_a_denoiser_learns_and_writes_pictures(device):
    run = train("noise.yaml", [f"device={device}"])
    assert scores(run)["valid"]["psnr"] > scores(run)["valid"]["psnr_before"] + 3
    with Image.open(run / "denoised.png") as sheet:
        assert sheet.size == (9 * 100, 3 * 100)
    image = stripes(1)[0][0, :7, :5]
    Image.fromarray(image).save("odd.png")
    assert main(["predict", str(run), "odd.png", "--output", "out", "--device", device]) == 0
    with Image.open("out/odd-denoised.png") as clean:
        assert np.abs(np.asarray(clean, int) - image).mean() < 50


@pytest.mark.parametrize("sparse", [False, True])
def test_nodes_are_classified_by_their_neighbours(sparse, device, capsys):
    run = train("nodes.yaml", [f"device={device}", f"data.sparse_features={sparse}"])
    assert scores(run) == {"valid": {"accuracy": 100}}
    capsys.readouterr()
    assert main(["predict", str(run), "graph.npz", "--device", device]) == 0
    guesses = [line.split("\t")[1] for line in capsys.readouterr().out.splitlines()]
    assert guesses == ["0"] * 10 + ["1"] * 10


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("text.yaml data.window=9", "the model's context is 8"),
        ("text.yaml data.window=999", "no longer than data.window"),
        ("text.yaml data.hold_out=0.001", "data.valid has 1 token"),
        ("text.yaml data.valid.text=text.txt", "hold_out takes the place of valid"),
        ("text.yaml data.train.txt=a", "Did you mean data.train.text?"),
        ("text.yaml tokenizer.name=pretrained", "takes model.pretrained"),
        ("text.yaml data.hold_out=0 training.keep_best=true", "needs validation data"),
        ("text.yaml training.keep_best=true training.average_last=2", "not both"),
        ("text.yaml schedule.floor=0.1", "floor goes with the name cosine"),
        ("classes.yaml data.train.images=text.txt", "is not an IDX file"),
        ("classes.yaml data.train.images=cut", "its header asks for"),
        ("classes.yaml data.train.images=bare", "data.train has no labels"),
        ("classes.yaml data.train.images=graph.npz", "no array called images"),
        ("classes.yaml data.train.images=floats.npz", "must be uint8"),
        ("classes.yaml data.train.images=objects.npz", "cannot read"),
        ("classes.yaml data.train.images=missing.npz", "cannot read"),
        ("classes.yaml data.train.images=text.png", "cannot read"),
        ("classes.yaml data.train.labels=bare", "the labels must be 36 integers"),
        ("classes.yaml data.test.images=seven.npz", "has the label 7"),
        ("classes.yaml data.mean=[0,0]", "a number for each of 1 channel"),
        ("classes.yaml data.hold_out=0.001", "leaves a split empty"),
        ("classes.yaml data.batch_size=1 data.size=[1,1]", "Use a larger batch"),
        ("nodes.yaml data.graph=images.npz", "no array called features"),
        ("nodes.yaml optimizer.decayed=firs", "no parameter of the model matches 'firs'"),
        ("nodes.yaml model.pretrained=.", "has no from_pretrained"),
    ],
)
def test_bad_input_is_explained(command, message, capsys):
    images, _ = stripes(2)
    write_idx("bare", stripes(8)[0])
    Path("cut").write_bytes(Path("bare").read_bytes()[:-1])
    Path("text.png").write_text("no picture")
    np.savez("floats.npz", images=images / 255)
    np.savez("objects.npz", images=np.array([None]))
    np.savez("seven.npz", images=images, labels=[0, 7])
    assert main(["train", *command.split()]) == 2
    assert message in capsys.readouterr().err


def test_a_run_refuses_bad_requests(capsys):
    run = train("text.yaml", ["training.steps=1"])
    for command, message in [
        (f"translate {run}", "Use minigrad generate"),
        (f"generate {run} --top-p 0", "top-p must be over 0"),
        (f"generate {run} --top-k 0", "top-k must be 1 or more"),
        (f"generate {run} --temperature nan", "temperature must be 0 or more"),
        (f"generate {run} --seed -1", "must be 0 or more"),
    ]:
        assert main(command.split()) == 2
        assert message in capsys.readouterr().err


def test_changed_images_are_not_resumed_on(capsys):
    train("classes.yaml", ["training.steps=1"])
    images, labels = stripes(36)
    np.savez("images.npz", images=images, labels=1 - labels)
    assert main(["train", "classes.yaml"]) == 2
    assert "the content of data.train has changed" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("recipe", "overrides", "task"),
    [
        ("shakespeare", ["data.train.text=text.txt"], "language_model"),
        ("fashion_mnist", [], "classification"),
        ("fashion_denoise", [], "denoising"),
        ("cora", ["data.graph=graph.npz"], "node_classification"),
    ],
)
def test_the_recipes_are_valid(recipe, overrides, task):
    assert load_config(recipe, overrides).task == task


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("text.yaml model.layers=1e9", "model.layers: 1,000,000,000 is over the limit of 4,096"),
        ("text.yaml model.width=1e6", "over the limit of 32,768"),
        ("text.yaml model.context=1e30", "model.context"),
        ("classes.yaml model.blocks=[1e9]", "over the limit of 4,096"),
        ("noise.yaml model.widths=[8,1e9]", "over the limit of 32,768"),
        ("nodes.yaml model.hidden_width=1e12", "over the limit of 262,144"),
        ("nodes.yaml model={name:\tendless.py:Endless,n:\t1e9}", "limit of 50,000 parameter"),
        ("nodes.yaml training.accumulate=1e12", "less than or equal to 65536"),
        ("nodes.yaml training.steps=1e18", "less than or equal to 10000000000"),
        ("nodes.yaml training.average_last=1e9", "less than or equal to 10000"),
        ("classes.yaml data.batch_size=1e18", "less than or equal to 10000000"),
        ("classes.yaml data.size=[1e6,1e6]", "less than or equal to 8192"),
        ("classes.yaml augmentation.crop=1e6", "less than or equal to 1024"),
        ("classes.yaml data.train.images=huge.npz", "the limit is 1,000,000 classes"),
    ],
)
def test_absurd_sizes_are_refused(command, message, capsys):
    np.savez("huge.npz", images=stripes(8)[0], labels=[10**12] * 8)
    Path("endless.py").write_text(
        "from minigrad import nn\n"
        "class Endless(nn.Module):\n"
        "    def __init__(self, in_features, classes, n: int):\n"
        "        self.all = [nn.Parameter([0.0]) for _ in range(n)]\n"
    )
    assert main(["train", *command.split(" ")]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("images", ["images.npz", "folders"])
def test_images_that_cannot_fit_in_memory_are_refused_at_the_first(images, monkeypatch, capsys):
    write_folders("folders", *stripes(36))
    Path("folders/standing/35.png").write_text("never read")
    monkeypatch.setattr("minigrad.training.limits.most_bytes", lambda: 2**20)
    settings = [f"data.train.images={images}", "data.size=[200,200]"]
    assert main(["train", "classes.yaml", *settings]) == 2
    assert "36 images of 200 x 200 x 1 take" in capsys.readouterr().err


def test_held_out_images_and_nodes_that_are_trained_on_are_counted(caplog):
    images, labels = stripes(40)
    np.savez("test.npz", images=images[33:], labels=labels[33:])
    settings = ["training.steps=1", "data.hold_out=0", "data.test.images=test.npz"]
    train("classes.yaml", settings)
    assert "data.test: 3 of its 7 images are also in data.train" in caplog.text
    np.savez("graph.npz", **dict(np.load("graph.npz")), test_idx=[0, 1, 2])
    train("nodes.yaml", ["training.steps=1"])
    assert "test_idx: 1 of its 3 nodes are also in train_idx" in caplog.text
    assert "val_idx" not in caplog.text


@pytest.mark.parametrize("name", ["adafactor", "nadam"])
def test_optimizers_with_unusual_state_resume_exactly(name):
    settings = [f"optimizer.name={name}", "schedule.name=constant"]
    straight = train("nodes.yaml", [*settings, "training.steps=6", "output=straight"])
    train("nodes.yaml", [*settings, "training.steps=3"])
    resumed = train("nodes.yaml", [*settings, "training.steps=6"])
    ours, expected = (mg.load(run / "model.safetensors") for run in (resumed, straight))
    assert all(ours[key].equal(x) for key, x in expected.items())


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_switches_that_change_nothing_are_no_settings(optimizer, capsys):
    stored = load_config("nodes.yaml", [f"optimizer.name={optimizer}"]).optimizer.arguments
    assert "weight_decay" in stored
    assert not stored.keys() & {"foreach", "fused", "capturable", "differentiable"}
    assert main(["train", "nodes.yaml", f"optimizer.name={optimizer}", "optimizer.fused=true"]) == 2
    assert "optimizer.fused: unknown key" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "key"), [("classes", "accuracy"), ("nodes", "accuracy"), ("noise", "psnr")]
)
def test_the_tasks_own_score_chooses_the_final_model(name, key, caplog):
    caplog.set_level("INFO", "minigrad")
    settings = ["training.steps=6", "training.checkpoint_every=1", "training.average_last=6"]
    run = train(f"{name}.yaml", settings)
    compared = [float(score) for score in re.findall(r"score (\S+),", caplog.text)]
    assert len(compared) == 2
    assert scores(run)["valid"][key] == pytest.approx(max(compared), rel=1e-3)


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names of any bytes")
def test_odd_file_names_stay_in_their_column(capsys, monkeypatch):
    Path("caf\udce9").mkdir()
    monkeypatch.chdir("caf\udce9")
    write_folders("train", *stripes(8))
    Path("train/lying").rename("train/a\tb\x1b[2J\udcff")
    Path("train/standing/01.png").rename("train/standing/x\ty.png")
    shutil.copy("../classes.yaml", "\udcff.yaml")
    for steps in ("training.steps=1", "training.steps=2"):
        assert main(["train", "\udcff.yaml", "data.train.images=train", steps]) == 0
    assert "\\xff" in capsys.readouterr().err
    assert main(["predict", "runs/\udcff", "train", "--device", "cpu"]) == 0
    printed = capsys.readouterr().out
    assert [line.count("\t") for line in printed.splitlines()] == [2] * 8
    assert r"a\tb\x1b[2J\xff" in printed and r"x\ty.png" in printed


def test_a_fine_tuned_classifier_standardises_as_its_parent_did():
    parent = train("classes.yaml", ["training.steps=1", "output=parent"])
    images, labels = stripes(36)
    np.savez("images.npz", images=images // 2, labels=labels)
    run = train("classes.yaml", ["training.steps=1", "model.pretrained=parent"])
    assert (run / "inputs.json").read_text() == (parent / "inputs.json").read_text()
