"""One update: forward, backward, clipping and the optimizer, in forms that mg.compile captures."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import minigrad.functional as F
from minigrad import compiler, nn, optim
from minigrad.autograd import Variable
from minigrad.autograd.modes import no_grad, using
from minigrad.backend.devices import Device
from minigrad.distributed import DistributedDataParallel
from minigrad.distributed.capture import CapturesDiffer, agree_on_capture
from minigrad.distributed.collectives import summer
from minigrad.distributed.ranks import gather, world
from minigrad.functional.complex_pairs import parts_of

# A batch (or a function that makes it), and the fraction of the update's labels that it holds.
Part = tuple[Any, float]


class LossScale:
    """Multiplies the loss, so that float16's small gradients do not round to zero."""

    # The factor halves at each overflow, and doubles after this many steps without one.
    PATIENCE = 2000

    def __init__(self, device: Device, factor: float = 2.0**16, streak: float = 0.0) -> None:
        self.factor, self._streak = (Variable(x, device=device) for x in (factor, streak))

    def adapt(self, overflowed: Variable) -> None:
        streak = (self._streak + 1).masked_fill(overflowed, 0)
        grows = streak >= self.PATIENCE
        factor = F.where(overflowed, self.factor / 2, F.where(grows, self.factor * 2, self.factor))
        self.factor.array = factor.clamp(1, 2.0**32)
        self._streak.array = streak.masked_fill(grows, 0)

    def state(self) -> list[float]:
        return [self.factor.item(), self._streak.item()]


class Updater:
    """Updates the weights without waiting for the device, and skips gradients that are not finite.

    If each rank has one batch, the whole update is one compiled function. With more batches, one
    function adds each batch's gradients to a sum and another applies that sum, so that memory holds
    the activations of only one batch at a time.
    """

    def __init__(
        self,
        model: nn.Module,
        loss_of: Callable[[Any], Variable],
        optimizer: optim.Optimizer,
        arithmetic: using,
        clip_norm: float | None,
        compiled: bool = True,
        loss_scale: LossScale | None = None,
    ) -> None:
        self._loss_of, self._optimizer, self._arithmetic = loss_of, optimizer, arithmetic
        self._clip_norm, self._loss_scale = clip_norm, loss_scale
        self._parameters = [x for group in optimizer.param_groups for x in group["params"]]
        self._device = self._parameters[0].device
        self._averager = DistributedDataParallel(model).averager if world.comm is not None else None
        self._in_one_graph = not self._averager or summer(self._device).capturable
        self._sums: list[Variable] = []
        # A forward pass may put NaN into running statistics, which a skipped update must undo.
        self._buffers = {x: x.detach().clone() for x in parts_of(model.buffers())}
        prepare: Any = compiler.compile if compiled else lambda function: function
        self._whole, self._add, self._apply_sums = map(
            prepare, (self._whole_update, self._add_to_sums, self._update_from_sums)
        )

    def update(self, parts: Sequence[Part]) -> tuple[Variable, Variable]:
        """Learn from this rank's batches. Return its share of the loss, and the gradient's norm."""
        (batch, share), *others = parts
        parts = [(batch := _made(batch), share), *others]
        if self._averager and self._in_one_graph:
            self._in_one_graph = not any(gather(bool(others)))
        if self._in_one_graph and not others:
            try:
                return self._whole(batch, self._on_device(share))
            except CapturesDiffer:
                # The ranks could not all record or all replay, and none has begun the update.
                # From now on, they sum their gradients outside the compiled functions.
                self._in_one_graph = False
                del self._whole  # to free the memory of its graphs

        self._sums = self._sums or [F.zeros_like(x) for x in self._parameters]
        with self._averager.paused() if self._averager else nullcontext():
            results = [self._add(_made(batch), self._on_device(share)) for batch, share in parts]
        used = {number for _, numbers in results for number in numbers}
        for number, x in enumerate(self._parameters):
            x.grad = self._sums[number] if number in used else None
        if self._averager:
            self._averager.finish()
        return F.stack([loss for loss, _ in results]).sum(), self._apply_sums()

    def _on_device(self, share: float) -> Variable | float:
        """A share that changes from step to step is a Variable, so one recording serves all."""
        return 1.0 if share == 1 else Variable(share, device=self._device)

    def _whole_update(self, batch: Any, share: Variable | float) -> tuple[Variable, Variable]:
        if self._averager:
            agree_on_capture("an update")
        loss, norm = self._backward(batch, share), self._apply()
        self._optimizer.zero_grad()  # Then a replay does not have to hand the gradients out.
        return loss, norm

    def _add_to_sums(self, batch: Any, share: Variable | float) -> tuple[Variable, list[int]]:
        loss, used = self._backward(batch, share), []
        for number, x in enumerate(self._parameters):
            if x.grad is not None:
                self._sums[number].add_(x.grad)
                used.append(number)
        self._optimizer.zero_grad()
        return loss, used

    def _update_from_sums(self) -> Variable:
        norm = self._apply()
        for total in self._sums:
            total.zero_()
        return norm

    def _backward(self, batch: Any, share: Variable | float) -> Variable:
        self._optimizer.zero_grad()
        with self._arithmetic:
            loss = self._loss_of(batch)
        weight = share * world.size  # Averaging over the ranks will divide by their number.
        if self._loss_scale:
            weight = weight * self._loss_scale.factor
        # `loss * 0` is NaN if the loss is not finite. That makes the gradients NaN, and as they are
        # summed over the ranks, every rank then skips the update.
        loss.backward(loss.detach() * 0 + weight)
        return loss.detach() * share

    @no_grad()
    def _apply(self) -> Variable:
        norm = nn.utils.get_total_norm([x.grad for x in self._parameters if x.grad is not None])
        skip, scale = ~norm.isfinite(), None
        if self._loss_scale:
            scale = 1 / self._loss_scale.factor
            norm = norm * scale
            self._loss_scale.adapt(skip)
        if self._clip_norm:
            clip = nn.utils.clip_coefficient(norm, self._clip_norm)
            scale = clip if scale is None else clip * scale
        self._optimizer.step(scale=scale, skip=skip)
        for buffer, before in self._buffers.items():
            buffer.array = before.array = F.where(skip, before, buffer)
        return norm


def _made(batch: Any) -> Any:
    return batch() if callable(batch) else batch
