"""A chain of small operations on the CPU, where the time is the framework's own overhead."""

import importlib
import time
from typing import Any

import numpy as np

SHAPE = 8, 16
LINKS = 25
OPERATIONS = 8 * LINKS + 1  # and the sum at the end


def chain(x: Any, weight: Any, bias: Any) -> Any:
    for _ in range(LINKS):
        hidden = (x * weight + bias).tanh()
        x = (hidden * 0.5 + 0.25).relu() - x / 4
    return x.sum()


def measure(framework: str, seconds: float) -> dict[str, Any]:
    """Microseconds for each operation in "minigrad" or "torch", in the best round of that time."""
    library, random = importlib.import_module(framework), np.random.default_rng(0)
    arrays = random.standard_normal((3, *SHAPE), np.float32)
    rounds: list[tuple[float, float]] = []
    deadline = time.perf_counter() + seconds
    while not rounds or time.perf_counter() < deadline:
        leaves = [library.tensor(array, requires_grad=True) for array in arrays]
        began = time.perf_counter()
        y = chain(*leaves)
        turned = time.perf_counter()
        y.backward()
        del y  # freeing the graph is part of the work
        rounds.append((turned - began, time.perf_counter() - turned))
    forward, backward = (1e6 * part / OPERATIONS for part in min(rounds, key=sum))
    return {
        "workload": "chain",
        "framework": framework,
        "us_per_operation": round(forward + backward, 2),
        "forward_us": round(forward, 2),
        "backward_us": round(backward, 2),
    }
