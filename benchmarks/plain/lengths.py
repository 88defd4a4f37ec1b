"""Train on padded batches of many lengths, with only the model compiled and warm-up included.

`python -m benchmarks.plain.lengths` runs it under minigrad and then under PyTorch.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from typing import Any

from benchmarks.plain.cell import OURS, make_optimizer, memory, release, update
from benchmarks.plain.framework import DEVICE, NAME, TOY, torch
from benchmarks.plain.text import Encoder

LENGTHS = range(29, 229)
LAYERS, ROWS = 4, 32


def train(lengths: Sequence[int]) -> tuple[float, int]:
    """The seconds that it takes, and the most memory."""
    torch.manual_seed(0)
    model = Encoder(layers=LAYERS).to(DEVICE)
    batches = {n: model.batch(n, ROWS) for n in set(lengths)}
    compiled = torch.compile(model) if OURS or not TOY else model
    optimizer, began = make_optimizer(model), time.perf_counter()
    for length in lengths:
        loss = update(model, optimizer, compiled, *batches[length])
    loss.item()
    return time.perf_counter() - began, memory()


def measure(count: int) -> dict[str, Any]:
    seconds, peak = train(random.Random(0).choices(LENGTHS, k=count))
    figures = {"seconds": round(seconds, 1), "peak_gib": round(peak / 2**30, 2)}
    if OURS:
        release()
        torch.cuda.reset_peak_memory_stats()
        figures["longest_alone_gib"] = round(train([max(LENGTHS)] * 4)[1] / 2**30, 2)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, default=5000)
    options = parser.parse_args()
    if "PLAIN_FRAMEWORK" in os.environ:
        print(NAME, json.dumps(measure(options.batches)), flush=True)
        return
    for framework in ("minigrad", "torch"):
        with tempfile.TemporaryDirectory() as empty:
            caches = {"CUPY_CACHE_DIR": empty, "TORCHINDUCTOR_CACHE_DIR": empty}
            environment = os.environ | caches | {"PLAIN_FRAMEWORK": framework}
            command = [sys.executable, "-m", "benchmarks.plain.lengths", *sys.argv[1:]]
            subprocess.run(command, env=environment, check=True)


if __name__ == "__main__":
    main()
