"""Time models as users write them, under minigrad and PyTorch.

The modes are `step`, where the whole step is one CUDA graph; `module`, where only the model is
compiled; and `eager`. A ratio above 1 is in our favour.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import product
from pathlib import Path
from statistics import geometric_mean
from typing import Any

SIX = ["seq2seq", "gpt2", "llama", "vit", "resnet18", "lstm"]
MODELS = [*SIX, "encoder", "convnext", "diffusion", "mixture"]


def measure(
    models: list[str], frameworks: list[str], device: str
) -> dict[tuple[str, str], dict[str, float]]:
    with tempfile.TemporaryDirectory() as folder:

        def start(name: str, framework: str) -> subprocess.Popen[bytes]:
            settings = {"PLAIN_FRAMEWORK": framework, "PLAIN_DEVICE": device}
            return subprocess.Popen(
                [sys.executable, "-m", "benchmarks.plain.cell", name, folder],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | settings | {"CUPY_CACHE_DIR": str(Path(folder, name))},
            )

        cells: dict[tuple[str, str], subprocess.Popen[bytes]] = {}
        for kind in frameworks:  # A framework's models compile side by side, with an empty cache.
            cells |= {(name, kind): start(name, kind) for name in models}
            for name in models:
                wait_for(cells[name, kind], Path(folder, f"{kind}-{name}"))
        # A second start of each of ours, which finds its kernels in the cache.
        warm = {key: start(*key) for key in cells if key[1] == "minigrad"}
        again = {key: json.loads(cell.communicate()[0] or b"{}") for key, cell in warm.items()}
        figures = {}
        for name in models:
            take_turns([cells[name, kind] for kind in frameworks], 13 if name == "mixture" else 4)
            for key in product([name], frameworks):
                figures[key] = json.loads(cells[key].communicate()[0] or b"{}")
                if figures[key] and again.get(key):
                    figures[key]["warm_first_steps_s"] = again[key]["first_steps_s"]
                print(*key, json.dumps(figures[key] or "failed"), flush=True)
        return figures


def wait_for(cell: subprocess.Popen[bytes], sign: Path) -> None:
    while cell.poll() is None and not sign.exists():
        time.sleep(0.2)


def take_turns(cells: list[Any], rounds: int) -> None:
    """The host's pace varies from minute to minute, so the frameworks' rounds alternate."""
    for _, cell in product(range(rounds), cells):
        with suppress(BrokenPipeError):  # It has failed, and will give no figures.
            cell.stdin.write(b"\n")
            while cell.stdout.readline().strip():  # A library may print something first.
                pass


def ratios(ours: dict[str, float], theirs: dict[str, float]) -> dict[str, float]:
    best = min(value for key, value in theirs.items() if key.endswith("_ms"))
    shared = [key for key in ("module_ms", "eager_ms", "peak_gib") if theirs.get(key)]
    return {"best": best / ours["step_ms"]} | {key: theirs[key] / ours[key] for key in shared}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help=", ".join(MODELS))
    parser.add_argument("--only", choices=["minigrad", "torch"])
    parser.add_argument("--device", default="cuda", help="on the CPU, the models are toys")
    options = parser.parse_args()
    frameworks = [options.only] if options.only else ["minigrad", "torch"]
    figures = measure(options.models, frameworks, options.device)
    found = {
        name: ratios(ours, theirs)
        for name in options.models
        if (ours := figures.get((name, "minigrad"))) and (theirs := figures.get((name, "torch")))
    }
    if set(SIX) <= found.keys():
        found["the six"] = {k: geometric_mean(found[n][k] for n in SIX) for k in found[SIX[0]]}
    for name, own in found.items():
        print(
            f"{name:10}", *[f"{key.partition('_')[0]} {value:.2f}x " for key, value in own.items()]
        )
    return not all(figures.values())


if __name__ == "__main__":
    sys.exit(main())
