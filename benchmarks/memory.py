"""Train a config, and print the process's memory as a JSON line at each logged step (Linux)."""

import argparse
import json
import resource
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import minigrad as mg
from minigrad.pytorch.places import memory_reserved
from minigrad.runs.training import train
from minigrad.training.reporting.metrics import Metrics


def write(metrics: Metrics, record: dict[str, Any], original: Any = Metrics.write) -> None:
    original(metrics, record)
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    sizes = {"host_mb": pages * resource.getpagesize()}
    if mg.cuda.is_available():
        sizes["gpu_mb"] = memory_reserved()
    figures = {key: round(size / 1e6, 1) for key, size in sizes.items()}
    print(json.dumps({"step": record["step"], **figures}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.memory", description=__doc__)
    parser.add_argument("config")
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(Metrics, "write", write):
        settings = [f"output={folder}/run", "training.steps=10000", "training.log_every=1000"]
        train(arguments.config, [*settings, *arguments.overrides])


if __name__ == "__main__":
    main()
