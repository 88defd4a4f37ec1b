"""The Transformer under the trainer's own batching and step, on random text of news lengths."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import minigrad as mg
from minigrad import cuda, optim
from minigrad.backend.devices import CPU
from minigrad.data.batching import Integers, PackedBatcher
from minigrad.data.pairs import Pairs
from minigrad.data.tokenizers import RESERVED
from minigrad.training.components import arithmetic, build_model, choose_device
from minigrad.training.config import ModelSettings
from minigrad.training.step import make_step
from minigrad.training.translation import Translation


@dataclass(frozen=True)
class Workload:
    layers: int
    width: int
    hidden_width: int
    heads: int
    vocabulary_size: int
    batch_tokens: int
    median_length: int


WORKLOADS = {
    "tiny": Workload(4, 128, 256, 4, 10240, 4096, 14),
    "base": Workload(6, 512, 2048, 8, 32768, 16384, 26),
    "big": Workload(6, 1024, 4096, 16, 32768, 16384, 26),
}


def sentence_lengths(load: Workload, count: int = 40_000) -> Integers:
    """(count, 2) source and target lengths, spread like subword news text."""
    random = np.random.default_rng(0)
    source = random.lognormal(math.log(load.median_length), 0.5, count)
    target = source * random.normal(1.05, 0.15, count)
    return np.stack([source, target], 1).round().clip(3, 128).astype(int)


def build(
    name: str, device_name: str = "auto", compiled: bool = True
) -> tuple[Callable[[Integers], int], list[Integers]]:
    """A step and the batches to call it on.

    The step gathers and uploads the batch's sentences, updates the model without waiting for the
    device, and returns its number of real target tokens.
    """
    load, device, random = WORKLOADS[name], choose_device(device_name), np.random.default_rng(0)
    sources, targets = (
        # BOS or EOS makes up the length.
        [random.integers(RESERVED, load.vocabulary_size, n - 1).tolist() for n in side]
        for side in sentence_lengths(load).T
    )
    pairs = Pairs(sources, targets)
    batcher = PackedBatcher(pairs.lengths, load.batch_tokens, False, one_shape=device != CPU)

    mg.manual_seed(0)
    model = build_model(
        ModelSettings(name="transformer"),
        device,
        vocabulary_size=load.vocabulary_size,
        width=load.width,
        hidden_width=load.hidden_width,
        heads=load.heads,
        encoder_layers=load.layers,
        decoder_layers=load.layers,
        dropout=0.1,
        attention_dropout=0.1,
        norm_first=True,
    )
    loss_of = partial(Translation.loss, model, label_smoothing=0.1)
    optimizer = optim.AdamW(model.parameters(), lr=1e-4)
    update = make_step(loss_of, optimizer, arithmetic("auto", device), clip_norm=1.0)
    update = mg.compile(update) if compiled else update

    def step(rows: Integers) -> int:
        batch, tokens = pairs.batch(rows, batcher)
        update(batch.to(device))
        return tokens

    return step, batcher.plan(random)[:48]


def measure(name: str, device_name: str, compiled: bool, steps: int) -> dict[str, Any]:
    """The median of three passes over `steps` batches, after one pass to warm up."""
    step, batches = build(name, device_name, compiled)
    batches, on_gpu = batches[:steps], choose_device(device_name) != CPU
    seconds = []
    for _ in range(4):
        began = time.perf_counter()
        tokens = sum(step(rows) for rows in batches)
        if on_gpu:
            cuda.synchronize()
        seconds.append(time.perf_counter() - began)
    median = sorted(seconds[1:])[1]
    return {
        "workload": name,
        "mode": "graph" if compiled and on_gpu else "eager",
        "items_per_s": round(tokens / median),
        "ms_per_step": round(1e3 * median / len(batches), 2),
        "warm_up_s": round(seconds[0], 1),
    }
