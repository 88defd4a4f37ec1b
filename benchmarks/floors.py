"""The least work that each part of a step takes: each operand read once, each result written once.

Parts are named as in kernels.py. A product is made three times: forward, and for two gradients.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

from benchmarks.steps import Training
from benchmarks.workloads import Images, Job, Text
from minigrad import Variable, nn
from minigrad.data.pairs import PairBatch


class Work(NamedTuple):
    part: str
    flops: float
    bytes: float


def of_step(job: Job, training: Training) -> Iterator[Work]:
    batch, size = training.batches[0][0](), 2 if job.bfloat16 else 4
    parameters = sum(x.numel() for x in training.model.parameters())
    # The norm reads the gradient, and the update reads it again and rewrites weight and state.
    if isinstance(job.load, Images):
        yield from _resnet(training, batch, size)
        yield Work("update", 0, 4 * parameters * (2 + 2 * 2))
    else:
        yield from _transformer(job.load, batch, size)
        yield Work("update", 0, 4 * parameters * (2 + 2 * 3))


def _transformer(load: Text, batch: PairBatch, size: int) -> Iterator[Work]:
    source, target = (x.sequences.lengths.numpy() * 1.0 for x in (batch.source, batch.target))
    S, T, D, V = source.sum(), target.sum(), load.width, load.vocabulary_size

    def product(rows: float, inputs: int, outputs: int) -> Work:
        elements = rows * inputs + inputs * outputs + rows * outputs
        return Work("products", 3 * 2 * rows * inputs * outputs, 3 * size * elements)

    def attention(queries: Any, keys: Any) -> Work:
        return Work("attention", 12 * D * queries @ keys, 6 * size * D * (queries + keys).sum())

    layer = [product(T, D, D), product(S, D, 2 * D), attention(target, source), product(T, D, D)]
    for lengths, rows, sublayers in [(source, S, 2), (target, T, 3)]:
        layer += [product(rows, D, 3 * D), attention(lengths, lengths), product(rows, D, D)]
        layer += [product(rows, D, load.hidden_width), product(rows, load.hidden_width, D)]
        # Forward reads two arrays and writes two, and backward reads three and writes two.
        layer += [Work("norms", 0, 9 * size * rows * D)] * sublayers
    yield from layer * load.layers
    yield product(T, D, V)


def _resnet(training: Training, batch: Any, size: int) -> list[Work]:
    work = []

    def count(layer: nn.Conv2d, inputs: tuple[Variable], y: Variable) -> None:
        (x,), weights = inputs, layer.weight.numel()
        times, flops = 2 + x.requires_grad, 2 * y.numel() * weights / len(layer.weight)
        work.append(
            Work("products", times * flops, times * size * (x.numel() + weights + y.numel()))
        )
        work.append(Work("norms", 0, 5 * size * y.numel()))  # x -> y, and x, dy -> dx

    with ExitStack() as hooks, training.arithmetic:
        for layer in training.model.modules():
            if isinstance(layer, nn.Conv2d):
                hooks.enter_context(layer.register_forward_hook(count))
        training.loss_of(batch)
    return work
