"""A whole model's gradients against central differences, in a few evaluations.

Each parameter moves in a random direction, scaled so that all change the loss about equally.
They move at once, and only if the loss disagrees is the group halved, to find one at fault.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest import mock

import numpy as np

from minigrad import nn
from minigrad.autograd import Variable
from minigrad.autograd.function import Context
from minigrad.autograd.modes import using
from minigrad.autograd.tree import map_leaves
from minigrad.backend.dtypes import FLOATS, DType, float64
from minigrad.cli.checking.subject import Failed, Skipped, Subject, gradients_of, repeatably
from minigrad.functional.casting import Convert

# By how much of the loss each parameter changes it. A long step may cross a kink, such as ReLU's,
# and a short one drown in rounding, so any two tries may agree. A wrong gradient fails them all.
STEPS = 1e-9, 1e-10, 1e-8, 1e-9, 1e-10, 1e-11
TOLERANCE = 1e-4  # of one parameter's part in the change
FLATTEST = 1e-3  # a gradient below this share of the loss, or of zero, moves as if it were this


def check_gradients(subject: Subject) -> str:
    (batch,), model = subject.batches(1), subject.model()
    gradients_of(model, subject.loss(model, batch))  # What fails in float32 is the model's fault.
    model, batch = model.double(), map_leaves(_widened, batch)

    def measure() -> float:
        with repeatably(model):
            return subject.loss(model, batch).item()

    with _all_in_float64():
        try:
            with repeatably(model):
                loss = subject.loss(model, batch)
                narrow = _narrow_operation(loss)
                gradients = gradients_of(model, loss)
        except TypeError as error:
            raise Skipped(f"the model does not run in float64: {error}") from None
        if narrow:
            raise Skipped(
                f"{narrow}, too coarse for finite differences. Make Variables with x.new_zeros "
                "or dtype=x.dtype"
            )
        if measure() != loss.item():
            raise Skipped("the loss differs from call to call, even with the same seed")
        comparison = Comparison(model, gradients, measure, abs(loss.item()))
        if fault := comparison.last_fault(list(gradients)):
            raise Failed(fault)
    idle = [name for name, x in model.named_parameters() if x.requires_grad and x.grad is None]
    note = f"; the loss does not use {len(idle)}, such as {idle[0]}" if idle else ""
    return f"{len(gradients)} parameters agree with finite differences{note}"


@dataclass
class Comparison:
    model: nn.Module
    gradients: dict[str, np.ndarray[Any, Any]]
    measure: Callable[[], float]
    size: float  # of the loss, which its rounding errors follow

    def __post_init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.parameters = dict(self.model.named_parameters())
        self.norms = {name: float(np.linalg.norm(g)) for name, g in self.gradients.items()}
        # A loss near zero may be the difference of larger terms.
        terms = [np.linalg.norm(g * self.parameters[n].array) for n, g in self.gradients.items()]
        self.size = max(self.size, *map(float, terms)) or 1.0

    def last_fault(self, names: list[str]) -> str | None:
        """A wrong backward spoils all that comes before it, so the last one is nearest to it."""
        agreed, worst = 0, (0.0, 0.0, 0.0)
        for step in STEPS:
            claimed, measured = self._changes(names, step)
            error = abs(claimed - measured) / (step * self.size)
            agreed += error <= TOLERANCE
            if agreed == 2:
                return None
            if not error <= worst[0]:
                worst = error, claimed, measured
        if len(names) > 1:
            half = len(names) // 2
            return self.last_fault(names[half:]) or self.last_fault(names[:half])
        _, claimed, measured = worst
        return (
            f"the gradient of {names[0]} is wrong: by backward a small step changes the loss by "
            f"{claimed:.4e}, but it changes by {measured:.4e}. Look for a wrong backward or a "
            "detach between that parameter and the loss"
        )

    def _changes(self, names: list[str], step: float) -> tuple[float, float]:
        """The change in the loss over one step, by the gradients and by measurement."""
        moves, claimed = [], 0.0
        for name in names:
            x = self.parameters[name]
            length = step / max(self.norms[name] / self.size, FLATTEST)
            move = length * self.random.standard_normal(x.shape)
            claimed += float(np.vdot(self.gradients[name], move))
            moves.append((x, x.array.copy(), move))
        losses = []
        for sign in (1, -1):
            for x, start, move in moves:
                x.array = start + sign * move
            losses.append(self.measure())
        for x, start, _ in moves:
            x.array = start
        return claimed, (losses[0] - losses[1]) / 2


@contextmanager
def _all_in_float64() -> Iterator[None]:
    """Make `x.float()` give float64, and products widen their float32 operands."""
    convert = Convert.forward

    def widening(ctx: Context, x: Variable, dtype: DType, keep_order: bool) -> Variable:
        narrows = dtype in FLOATS and dtype != x.dtype
        return convert(ctx, x, float64 if narrows else dtype, keep_order)

    with mock.patch.object(Convert, "forward", widening), using(autocast=float64):
        yield


def _widened(x: Any) -> Any:
    return x.double() if isinstance(x, Variable) and x.is_floating_point() else x


def _narrow_operation(loss: Variable) -> str | None:
    """An operation between the parameters and the loss whose result is not float64, if any is."""
    stack, seen = [loss.grad_fn] if loss.grad_fn else [], set()
    while stack:
        for edge in stack.pop().node_edges:
            if edge and isinstance(node := edge.target, Context) and node not in seen:
                if edge.dtype != float64:
                    return f"{node.node_name} gives {edge.dtype}"
                seen.add(node)
                stack.append(node)
    return None
