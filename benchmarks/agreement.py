"""Whether a loss and its gradients agree with a float32 reference."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.workloads import Figures


class Outcome(NamedTuple):
    loss: float
    gradients: dict[str, NDArray[Any]]


def compare(
    found: Outcome, reference: Outcome, bfloat16: bool, peer: Outcome | None = None
) -> Figures:
    """The relative error of the loss and the worst gradient, and "failed" if one is too large.

    Where rounding alone takes a gradient past the limit, `peer` in the same type shows how far.
    """
    loss_limit, gradient_limit = (0.005, 0.25) if bfloat16 else (1e-4, 0.01)
    errors = _errors(found, reference)
    usual = _errors(peer, reference) if peer else np.zeros_like(errors)
    excess = errors / np.maximum(gradient_limit, 1.5 * usual)
    worst = np.argmax(excess)  # NaN counts as the largest
    loss_error = abs(found.loss / reference.loss - 1)
    figures: Figures = {
        "loss_error": float(f"{loss_error:.2g}"),
        "gradient_error": float(f"{errors.max():.2g}"),
    }
    if peer:
        figures["peer_gradient_error"] = float(f"{usual.max():.2g}")
    if not loss_error <= loss_limit:
        figures["failed"] = f"the loss is {found.loss:.5g}, and not {reference.loss:.5g}"
    elif not excess[worst] <= 1:
        name = list(reference.gradients)[worst]
        figures["failed"] = f"the gradient of {name} is off by {errors[worst]:.0%}"
    return figures


def _errors(found: Outcome, reference: Outcome) -> NDArray[Any]:
    pairs = ((found.gradients[name], right) for name, right in reference.gradients.items())
    return np.array([np.linalg.norm(x - right) / np.linalg.norm(right) for x, right in pairs])
