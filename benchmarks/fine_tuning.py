"""Fine-tune a published T5 from English to German, and print one JSON line.

`bleu` scores the model on validation pairs before and after. `speed` times the trainer's step and
that of transformers under PyTorch, on the same batches. It reads no weights, only the model's
sizes and tokenizer.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import minigrad as mg
from minigrad.data.batching import Integers, PaddedBatcher
from minigrad.data.pairs import Pairs, pack
from minigrad.data.text import read_parallel
from minigrad.models import t5
from minigrad.models._pretrained import load_json
from minigrad.runs import train
from minigrad.tasks import scores
from minigrad.tasks.translation.config import TokenizerSettings
from minigrad.tasks.translation.task import Translation
from minigrad.tasks.translation.vocabulary import Vocabulary
from minigrad.training.components import arithmetic, choose_device
from minigrad.training.step import Updater

PREFIX, RATE, PASSES = "translate English to German: ", 3e-4, 3

Step = Callable[[Integers], Any]  # from the rows of a batch to its loss


def measure_bleu(options: argparse.Namespace) -> dict[str, Any]:
    folder = options.folder.absolute()
    pairs = read_parallel(folder / "val.en.gz", folder / "val.de.gz")
    sources, references = (side[: options.lines] for side in pairs)

    def bleu(run: str | Path) -> float:
        translator = mg.load_run(run, device=options.device)
        outputs = translator.translate(sources, options.beam, prefix=PREFIX)
        return round(scores.bleu(outputs, references, "13a")[0]["bleu"], 2)

    files = {"source": str(folder / "train.en.gz"), "target": str(folder / "train.de.gz")}
    with tempfile.TemporaryDirectory() as scratch:
        config = {
            "output": "run",
            "device": options.device,
            "data": {"train": files, "source_prefix": PREFIX, "batch_tokens": options.batch_tokens},
            "model": {"pretrained": options.model},
            "optimizer": {"lr": RATE},
            "schedule": {"name": "cosine", "warmup_steps": options.steps // 10},
            "training": {"steps": options.steps},
        }
        (recipe := Path(scratch, "recipe.yaml")).write_text(json.dumps(config))
        return {"lines": len(sources), "before": bleu(options.model), "after": bleu(train(recipe))}


def measure_speed(options: argparse.Namespace) -> dict[str, Any]:
    """Target tokens a second, over `steps` batches whose making and uploading are timed too."""
    vocabulary = Vocabulary.published(TokenizerSettings(name="pretrained"), options.model)
    sources, targets = read_parallel(options.folder / "train.en.gz", options.folder / "train.de.gz")
    encoded = vocabulary.encode_sources(sources, PREFIX), vocabulary.target.encode(targets)
    pairs = Pairs.from_packed(*pack(*encoded, vocabulary.marks))
    batcher = PaddedBatcher(pairs.lengths, options.batch_tokens)
    batches = list(islice(batcher.plan(np.random.default_rng(0)), options.steps))
    tokens = sum(int(pairs.lengths[rows, 1].sum()) for rows in batches)

    def seconds(step: Step) -> float:
        began = time.perf_counter()
        for rows in batches:
            loss = step(rows)
        if not np.isfinite(loss.item()):
            raise ArithmeticError("the loss is not finite")
        return time.perf_counter() - began

    figures = {}
    for name, build in {"minigrad": our_step, "pytorch": pytorch_step}.items():
        step = build(load_json(options.model), pairs, batcher, options.device)
        for _ in range(3):  # By its third call, a step of any one shape is replayed.
            for rows in {batcher.widths[rows[0]]: rows for rows in batches}.values():
                step(rows).item()
        figures[name] = round(tokens / statistics.median(seconds(step) for _ in range(PASSES)))
    return figures | {"ratio": round(figures["minigrad"] / figures["pytorch"], 2)}


def our_step(sizes: dict[str, Any], pairs: Pairs, batcher: PaddedBatcher, name: str) -> Step:
    device = choose_device(name)
    model = t5.T5(sizes["vocab_size"], **t5.architecture_of(sizes)).to(device)
    loss_of = partial(Translation.loss, model, label_smoothing=0.0)
    optimizer = mg.optim.AdamW(model.parameters(), RATE)
    updater = Updater(model, loss_of, optimizer, arithmetic("auto", device), clip_norm=1.0)
    return lambda rows: updater.update([(pairs.batch(rows, batcher)[0].to(device), 1.0)])[0]


def pytorch_step(sizes: dict[str, Any], pairs: Pairs, batcher: PaddedBatcher, name: str) -> Step:
    """What transformers' Trainer does with `bf16`: eager code and fused AdamW."""
    import torch
    from transformers import T5Config, T5ForConditionalGeneration

    device = choose_device(name).type
    model = T5ForConditionalGeneration(T5Config.from_dict(sizes)).to(device).train()
    optimizer = torch.optim.AdamW(model.parameters(), RATE, fused=True)
    torch.backends.cuda.enable_cudnn_sdp(False)  # It would build a plan for every new shape.

    def step(rows: Integers) -> Any:
        # Eager code needs no fixed shape, so each side is only as wide as its longest sentence.
        batch, lengths = pairs.batch(rows, batcher)[0], pairs.lengths[rows]
        source = batch.source.ids.numpy()[: len(rows), : lengths[:, 0].max()]
        labels = batch.labels.numpy()[: len(rows), : lengths[:, 1].max()]
        is_real = np.arange(source.shape[1]) < lengths[:, :1]
        arrays = {"input_ids": source, "attention_mask": is_real, "labels": labels}
        inputs = {key: torch.tensor(array, device=device) for key, array in arrays.items()}
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            loss = model(**inputs, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return step


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fine_tuning", description=__doc__)
    parser.add_argument("measure", choices=["bleu", "speed"])
    parser.add_argument("folder", type=Path, help="it has {train,val}.{en,de}.gz")
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--batch-tokens", type=int, default=4096)
    parser.add_argument("--lines", type=int, help="score only this many of the first lines")
    parser.add_argument("--beam", type=int, default=1)
    options = parser.parse_args(arguments)
    print(json.dumps((measure_bleu if options.measure == "bleu" else measure_speed)(options)))


if __name__ == "__main__":
    main()
