"""Whether a loss and its gradients agree with a float32 reference."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.workloads import Figures


class Outcome(NamedTuple):
    loss: float
    gradients: dict[str, NDArray[Any]]


def compare(found: Outcome, reference: Outcome, bfloat16: bool) -> Figures:
    """The relative error of the loss and the worst gradient, and "failed" if one is too large."""
    loss_limit, gradient_limit = (0.005, 0.25) if bfloat16 else (1e-4, 0.01)
    errors = {
        name: float(np.linalg.norm(found.gradients[name] - right) / np.linalg.norm(right))
        for name, right in reference.gradients.items()
    }
    worst = list(errors)[np.argmax(list(errors.values()))]  # NaN counts as the largest
    loss_error = abs(found.loss / reference.loss - 1)
    figures: Figures = {
        "loss_error": float(f"{loss_error:.2g}"),
        "gradient_error": float(f"{errors[worst]:.2g}"),
    }
    if not loss_error <= loss_limit:
        figures["failed"] = f"the loss is {found.loss:.5g}, and not {reference.loss:.5g}"
    elif not errors[worst] <= gradient_limit:
        figures["failed"] = f"the gradient of {worst} is off by {errors[worst]:.0%}"
    return figures
