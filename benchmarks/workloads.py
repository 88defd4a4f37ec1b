"""What minigrad and its peers are all given to do, and how all of them are timed."""

import math
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Figures = dict[str, Any]
Stage = Iterator[Figures]  # yields once when it has warmed up, and once when it has measured

DROPOUT = LABEL_SMOOTHING = 0.1
BEAM = 5
CLASSES = 1000


class Text(NamedTuple):
    """A pre-norm encoder-decoder with tied embeddings, under AdamW."""

    layers: int
    width: int
    hidden_width: int
    heads: int
    vocabulary_size: int
    batch_tokens: int
    median_length: int
    spread: float = 0.5  # of the logarithm of a sentence's length
    longest: int = 128


class Images(NamedTuple):
    """A ResNet of bottleneck blocks, under SGD with momentum."""

    blocks: tuple[int, ...]
    side: int
    batch_size: int


WORKLOADS: dict[str, Text | Images] = {
    "tiny": Text(4, 128, 256, 4, 10240, 4096, 14),
    "base": Text(6, 512, 2048, 8, 32768, 16384, 26),
    "big": Text(6, 1024, 4096, 16, 32768, 16384, 26),
    "long": Text(6, 512, 2048, 8, 32768, 16384, 400, 0.1, 512),
    "odd": Text(6, 512, 2048, 8, 32771, 16384, 26),
    "resnet50": Images((3, 4, 6, 3), 224, 256),
}
TOYS: dict[type, Text | Images] = {
    Text: Text(1, 32, 64, 2, 1024, 256, 8),
    Images: Images((1, 1, 1, 1), 64, 8),
}


@dataclass(frozen=True)
class Job:
    """All that a cell's process is told."""

    load: Text | Images
    device: str
    toy: bool
    scratch: Path  # shared by the cells of a run
    data: Path | None = None
    options: frozenset[str] = frozenset()
    launched: float = 0.0  # the time at which the process was started

    def age(self) -> float:
        return round(time.time() - self.launched, 1)

    @property
    def text(self) -> Text:
        assert isinstance(self.load, Text)
        return self.load

    @property
    def gpu(self) -> bool:
        return self.device == "cuda"

    @property
    def bfloat16(self) -> bool:
        """A toy has the GPU's arithmetic on any device, so that it runs the same code."""
        return self.gpu or self.toy

    @property
    def steps(self) -> int:
        """In one timed pass."""
        return 3 if self.toy else 48 if self.gpu else 8


def sentence_lengths(load: Text, count: int = 40_000) -> NDArray[np.int64]:
    """(count, 2) source and target lengths, spread like subword news text."""
    random = np.random.default_rng(0)
    source = random.lognormal(math.log(load.median_length), load.spread, count)
    target = source * random.normal(1.05, 0.3 * load.spread, count)
    return np.stack([source, target], 1).round().clip(3, load.longest).astype(np.int64)


def one_shape(load: Text) -> tuple[int, int]:
    """The rows and length of a peer's best case, where no sentence needs padding."""
    median = load.median_length
    length = median if median % 16 == 0 else 2 ** round(math.log2(median))
    return load.batch_tokens // length, length


def seconds(run: Callable[[], object], passes: int = 1) -> float:
    """The median time of `run`, which must wait for the device."""
    times = []
    for _ in range(passes):
        began = time.perf_counter()
        run()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def speed(run: Callable[[], object], items: int, steps: int) -> Figures:
    """For a pass of `steps` steps over `items` real target tokens or images."""
    median = seconds(run, passes=3)
    return {"items_per_s": round(items / median, 1), "ms_per_step": round(1e3 * median / steps, 2)}


def gib(size: int) -> float:
    return round(size / 2**30, 2)
