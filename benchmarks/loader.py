"""Time one compiled step as our DataLoader feeds it, and as PyTorch's does, in samples a second.

`images` are cropped and flipped by workers, for ResNet-18. `bytes` are the same, but become floats
only inside the step. `table` is a TensorDataset that is read without workers, for a small MLP.
`no loader` repeats a batch that is on the device already, and so is the most that a loader can
reach. On a GPU, PyTorch's loader pins its batches and uploads them without blocking.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from typing import Any

import numpy as np
import torch

import minigrad as mg
import minigrad.functional as F
from minigrad import nn, optim
from minigrad.models.resnet import ResNet
from minigrad.utils import data

CLASSES = 100
MARGIN = 32  # by which a stored picture is larger than a crop


class Crops:
    """Pictures in memory, which each library gets as the same NumPy arrays."""

    def __init__(self, size: int, side: int, as_floats: bool) -> None:
        shape = 64, 3, side + MARGIN, side + MARGIN
        self._pictures = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
        self._size, self._side, self._as_floats = size, side, as_floats

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, index: int) -> tuple[np.ndarray, int]:
        top, left, flip = np.random.default_rng(index).integers([MARGIN, MARGIN, 2])
        crop = self._pictures[index % 64, :, top : top + self._side, left : left + self._side]
        crop = crop[..., ::-1] if flip else crop
        return crop * np.float32(1 / 255) if self._as_floats else crop.copy(), index % CLASSES


def compiled_step(model: nn.Module, device: str) -> Callable[..., mg.Variable]:
    optimizer = optim.SGD(model.to(device).parameters(), lr=0.01, momentum=0.9)

    @mg.compile
    def step(x: mg.Variable, labels: mg.Variable) -> mg.Variable:
        optimizer.zero_grad()
        with mg.autocast(mg.bfloat16, enabled=device == "cuda"):
            loss = F.cross_entropy(model(x if x.is_floating_point() else x / 255), labels)
        loss.backward()
        optimizer.step()
        return loss

    return step


def workload(name: str, toy: bool, batches: int) -> tuple[nn.Module, Any, Any, int]:
    """The model, our dataset, PyTorch's dataset and the batch size."""
    if name != "table":
        size, side = (16, 32) if toy else (128, 224)
        crops = Crops(size * batches, side, name == "images")
        model = ResNet(3, CLASSES, blocks=[1], widths=[8]) if toy else ResNet(3, CLASSES)
        return model, crops, crops, size
    size = 32 if toy else 256
    columns = mg.randn(size * batches, 784), mg.randint(CLASSES, (size * batches,))
    theirs = torch.utils.data.TensorDataset(*(torch.from_numpy(x.numpy()) for x in columns))
    layers = nn.Sequential(nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, CLASSES))
    return layers, data.TensorDataset(*columns), theirs, size


def time_epoch(step: Callable[..., Any], batches: Iterable[Any]) -> tuple[float, float]:
    """The seconds until the first step is done, and the samples a second from then on."""
    began, epoch, samples = time.perf_counter(), iter(batches), 0
    (loss := step(*next(epoch))).item()
    warm = time.perf_counter()
    for x, labels in epoch:
        loss, samples = step(x, labels), samples + len(x)
    loss.item()
    return warm - began, samples / (time.perf_counter() - warm)


def compare(name: str, arguments: argparse.Namespace) -> Iterator[dict[str, Any]]:
    device, workers = arguments.device, 0 if name == "table" else arguments.workers
    model, our_dataset, their_dataset, size = workload(name, arguments.toy, arguments.batches)
    pinned = device == "cuda" and torch.cuda.is_available()
    options: dict[str, Any] = {"shuffle": True, "num_workers": workers, "pin_memory": pinned}
    ours = data.DataLoader[Any](our_dataset, size, **options)
    theirs = torch.utils.data.DataLoader(their_dataset, size, **options)

    def upload_theirs(x: Any) -> mg.Variable:
        return mg.from_dlpack(x.cuda(non_blocking=True) if pinned else x).to(device)

    resident = [x.to(device).clone() for x in next(iter(ours))]
    feeds: dict[str, Callable[[], Iterable[Any]]] = {
        "no loader": lambda: repeat(resident, arguments.batches),
        "minigrad": lambda: ([x.to(device) for x in batch] for batch in ours),
        "pytorch": lambda: ([upload_theirs(x) for x in batch] for batch in theirs),
    }
    step = compiled_step(model, device)
    time_epoch(step, repeat(resident, 4))
    # The feeds take turns, so that a change in the machine's load reaches all of them.
    passes = [
        [time_epoch(step, feed()) for feed in feeds.values()] for _ in range(arguments.passes)
    ]
    for feed, timings in zip(feeds, zip(*passes, strict=True), strict=True):
        starts, speeds = zip(*timings, strict=True)
        yield {
            "workload": name,
            "loader": feed,
            "workers": workers,
            "samples_per_s": round(statistics.median(speeds)),
            "range": [round(min(speeds)), round(max(speeds))],
            "first_step_s": round(statistics.median(starts), 3),
        }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.loader", description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"])
    parser.add_argument("--toy", action="store_true", help="sizes for a CPU")
    parser.add_argument("--workers", type=int, default=12)
    parser.add_argument("--batches", type=int, default=500, help="in an epoch")
    parser.add_argument("--passes", type=int, default=3)
    arguments = parser.parse_args()
    arguments.device = arguments.device or ("cuda" if mg.cuda.is_available() else "cpu")
    for name in ("images", "bytes", "table"):
        for line in compare(name, arguments):
            print(json.dumps(line), flush=True)


if __name__ == "__main__":
    main()
