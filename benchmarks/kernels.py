"""The check of minigrad's step, and its time by kernel, in a process that is never timed.

PyTorch is here for its reference model and for its profiler, which sees a replayed graph's kernels.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import torch

from benchmarks import floors, reference, steps
from benchmarks.workloads import Figures, Job, Stage, seconds

PARTS = {  # A kernel belongs to the first part that matches its name.
    "attention": "attention|sdpa",
    "norms": "layer_norm|batch_norm|^(sum|finish)_(statistics|gradients)",
    "update": "^(adam|sgd|count_steps|sum_squares)",
    "products": "hidden|exponentials|nvjet|gemm|cutlass|cublas|cudnn|xmma|splitK|[wd]grad|fprop"
    "|convolve",
    "other": "",
}


def inspect(job: Job) -> Stage:
    training = steps.build(job)
    yield reference.check(job, training)

    work, batches = list(floors.of_step(job, training)), training.batches[:5]
    training.run(batches)
    flops, bandwidth = _ceilings(job)
    with torch.profiler.profile() as profile:
        training.run(batches)
    events = (e for e in profile.events() if e.device_type == torch.autograd.DeviceType.CUDA)
    launches = own_times([(e.name, e.time_range.start, e.time_range.end) for e in events])
    yield {
        "hardware": torch.cuda.get_device_name() if job.gpu else "CPU",
        "ceilings": {"TFLOP/s": round(flops / 1e12, 2), "TB/s": round(bandwidth / 1e12, 3)},
        **split(launches, len(batches), work, flops, bandwidth),
    }


def own_times(spans: list[tuple[str, float, float]]) -> list[tuple[str, float]]:
    """From each launch's start and end in microseconds, the milliseconds that it adds to the step.

    Kernels overlap, on side streams or as they wait their turn. The earlier one gets that time.
    """
    launches, covered = [], -math.inf
    for name, start, end in sorted(spans, key=lambda span: span[1]):
        launches.append((name, max(end - max(start, covered), 0) / 1e3))
        covered = max(covered, end)
    return launches


def split(
    launches: list[tuple[str, float]],
    steps: int,
    work: Iterable[floors.Work],
    flops: float,
    bandwidth: float,
) -> Figures:
    """From each launch's kernel and milliseconds, a step's time by part and by kernel."""
    parts = {part: {"ms": 0.0, "floor_ms": 0.0} for part in PARTS}
    for piece in work:
        parts[piece.part]["floor_ms"] += 1e3 * max(piece.flops / flops, piece.bytes / bandwidth)
    kernels = []
    for name, count in Counter(name for name, _ in launches).items():
        part = next(part for part, pattern in PARTS.items() if re.search(pattern, name))
        ms = sum(ms for kernel, ms in launches if kernel == name) / steps
        parts[part]["ms"] += ms
        kernels.append((ms, count / steps, part, name))
    return {
        "parts": {p: {k: round(float(ms), 3) for k, ms in x.items()} for p, x in parts.items()},
        "kernels": sorted(kernels, reverse=True),
    }


def _ceilings(job: Job) -> tuple[float, float]:
    """FLOP/s of a large product, and bytes read and written a second by a large copy."""
    side, dtype = (8192, torch.bfloat16) if job.gpu else (512, torch.float32)
    a, b = torch.randn(2, side, side, dtype=dtype, device=job.device)
    source, copy = torch.randn(2, 2**28 if job.gpu else 2**23, device=job.device)

    def rate(amount: int, operation: Callable[[], Any]) -> float:
        def run() -> None:
            for _ in range(10):
                result = operation()
            result.flatten()[0].item()  # waits for the device

        return 10 * amount / seconds(run, passes=3)

    return rate(2 * side**3, lambda: a @ b), rate(2 * source.nbytes, lambda: copy.copy_(source))
