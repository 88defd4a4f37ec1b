"""One update: forward, backward, clipping and the optimizer, in a form that mg.compile captures."""

from collections.abc import Callable
from typing import Any

from minigrad import nn, optim
from minigrad.autograd import Variable
from minigrad.autograd.modes import using


def make_step(
    loss_of: Callable[[Any], Variable],
    optimizer: optim.Optimizer,
    arithmetic: using,
    clip_norm: float | None,
) -> Callable[[Any], tuple[Variable, Variable]]:
    """A function from a batch to its loss and gradient norm, which stay on the device."""
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]

    def step(batch: Any) -> tuple[Variable, Variable]:
        optimizer.zero_grad()
        with arithmetic:
            loss = loss_of(batch)
        loss.backward()
        norm = nn.utils.get_total_norm([p.grad for p in parameters if p.grad is not None])
        optimizer.step(scale=nn.utils.clip_coefficient(norm, clip_norm) if clip_norm else None)
        return loss.detach(), norm

    return step
