"""minigrad's cells for a training step: the shipped models under the trainer's own Updater."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import minigrad as mg
import minigrad.functional as F
from benchmarks.workloads import (
    CLASSES,
    DROPOUT,
    LABEL_SMOOTHING,
    Images,
    Job,
    Stage,
    Text,
    gib,
    seconds,
    sentence_lengths,
    speed,
)
from minigrad import Variable, nn, optim
from minigrad.data.batching import Integers, PackedBatcher
from minigrad.data.pairs import PairBatch, Pairs
from minigrad.data.tokenizers import RESERVED
from minigrad.models.resnet import ResNet
from minigrad.models.transformer import Transformer
from minigrad.pytorch.places import max_memory_reserved
from minigrad.tasks.images.base import on_device
from minigrad.tasks.images.classification import Inputs, Labelled, Standardize
from minigrad.tasks.translation.task import Translation
from minigrad.training.step import Updater

MEAN, DEVIATION = 0.5, 0.25  # of the pixels, where white is 1

Batch = tuple[Callable[[], Any], int]  # what gathers and uploads it, and its number of labels


class Training:
    """A model, and different batches for each step of a pass."""

    def __init__(
        self,
        job: Job,
        model: nn.Module,
        loss_of: Callable[[Any], Variable],
        optimizer: optim.Optimizer,
        batches: list[Batch],
    ) -> None:
        self.model, self.loss_of, self.optimizer, self.batches = model, loss_of, optimizer, batches
        self.arithmetic = mg.autocast(mg.bfloat16, job.bfloat16)
        compiled = "eager" not in job.options
        self._updater = Updater(
            model, loss_of, optimizer, self.arithmetic, clip_norm=1.0, compiled=compiled
        )

    def run(self, batches: Sequence[Batch]) -> float:
        """Learn from each batch, and only then wait for the device. Return the last loss."""
        for make, _ in batches:
            loss, norm = self._updater.update([(make(), 1.0)])
        if not norm.isfinite().item():
            raise FloatingPointError("the gradients are not finite, so updates are being skipped")
        return loss.item()


def build(job: Job) -> Training:
    if isinstance(job.load, Images):
        return resnet(job, job.load)
    random = np.random.default_rng(0)
    sources, targets = (
        # BOS or EOS makes up the length.
        [random.integers(RESERVED, job.load.vocabulary_size, n - 1).tolist() for n in side]
        for side in sentence_lengths(job.load).T
    )
    return transformer(job, Pairs(sources, targets))


def model_arguments(load: Text) -> dict[str, Any]:
    return {
        "width": load.width,
        "hidden_width": load.hidden_width,
        "heads": load.heads,
        "encoder_layers": load.layers,
        "decoder_layers": load.layers,
        "dropout": DROPOUT,
        "attention_dropout": DROPOUT,
        "norm_first": True,
    }


def transformer(job: Job, pairs: Pairs) -> Training:
    load, device = job.text, mg.device(job.device)
    batcher = PackedBatcher(pairs.lengths, load.batch_tokens, False, one_shape=job.gpu or job.toy)

    def make(rows: Integers) -> PairBatch:
        return pairs.batch(rows, batcher)[0].to(device)

    plan = batcher.plan(np.random.default_rng(0))[: job.steps]
    batches: list[Batch] = [(partial(make, r), int(pairs.lengths[r, 1].sum())) for r in plan]
    mg.manual_seed(0)
    model = Transformer(load.vocabulary_size, **model_arguments(load)).to(device)
    loss_of = partial(Translation.loss, model, label_smoothing=LABEL_SMOOTHING)
    return Training(job, model, loss_of, optim.AdamW(model.parameters(), lr=1e-4), batches)


def resnet(job: Job, load: Images) -> Training:
    """As in the classification task, images go up as bytes and are standardised in the step."""
    device, random, count = mg.device(job.device), np.random.default_rng(0), 4 * load.batch_size
    pixels = random.integers(256, size=(count, load.side, load.side, 3), dtype=np.uint8)
    labels = random.integers(CLASSES, size=count)
    standardize = Standardize(Inputs([], pixels.shape[1:3], [MEAN] * 3, [DEVIATION] * 3), device)

    def make(rows: Integers) -> Labelled:
        return on_device(pixels[rows], device), on_device(labels[rows], device)

    def loss_of(batch: Labelled) -> Variable:
        return F.cross_entropy(model(standardize(batch[0])), batch[1])

    plan = [random.permutation(count)[: load.batch_size] for _ in range(job.steps)]
    batches: list[Batch] = [(partial(make, rows), len(rows)) for rows in plan]
    mg.manual_seed(0)
    model = ResNet(3, CLASSES, blocks=load.blocks, bottleneck=True).to(device)
    optimizer = optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    return Training(job, model, loss_of, optimizer, batches)


def first_step(job: Job) -> Stage:
    """The cell's first process, which finds the kernel cache empty."""
    training = build(job)
    training.run(training.batches[:1])
    yield {"cold_start_s": job.age()}


def measure(job: Job) -> Stage:
    training = build(job)
    batches = training.batches
    first = seconds(partial(training.run, batches[:1]))
    figures = {"warm_start_s": job.age()}
    training.run(batches[1:2])
    yield figures | {"warm_up_s": round(first + seconds(partial(training.run, batches)), 1)}

    figures = speed(partial(training.run, batches), sum(n for _, n in batches), len(batches))
    yield figures | ({"reserved_gib": gib(max_memory_reserved())} if job.gpu else {})
