"""Loss scaling, which keeps float16 gradients from rounding to zero."""

from typing import Any

import minigrad.functional as F
from minigrad.autograd.modes import no_grad
from minigrad.autograd.tree import map_leaves
from minigrad.autograd.variable import Variable
from minigrad.backend.dtypes import float16, float32, int32
from minigrad.optim.fused import FusedOptimizer


class GradScaler:
    """Scales the loss, and skips each step whose gradients overflow.

    The scale shrinks after such a step, and grows after `growth_interval` good ones in a row. It
    lives on the device of the first loss, whatever `device` says. With minigrad's own optimizers
    the host never waits, so a compiled step replays.
    """

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if enabled and not 0 < backoff_factor < 1 < growth_factor:
            raise ValueError("GradScaler: needs 0 < backoff_factor < 1 < growth_factor")
        self._enabled, self._growth_interval = enabled, growth_interval
        self._growth_factor, self._backoff_factor = growth_factor, backoff_factor
        self._scale = Variable(init_scale, dtype=float32)
        self._good_steps = Variable(0, dtype=int32)
        self._overflows: dict[Any, Variable] = {}  # for each optimizer, until `update`
        self._stepped: set[Any] = set()

    def scale(self, outputs: Any) -> Any:
        """A loss, or several, times the scale."""
        return map_leaves(self._scaled, outputs) if self._enabled else outputs

    def _scaled(self, loss: Variable) -> Variable:
        if self._scale.device != loss.device:
            self._scale = self._scale.to(loss.device)
            self._good_steps = self._good_steps.to(loss.device)
        return loss * self._scale

    @no_grad()
    def unscale_(self, optimizer: Any) -> None:
        """Divide the optimizer's gradients by the scale, as before clipping them."""
        if not self._enabled:
            return
        if optimizer in self._overflows:
            raise RuntimeError("unscale_: these gradients are unscaled already; call update()")
        found = [x.grad for group in optimizer.param_groups for x in group["params"]]
        if not (gradients := [grad for grad in found if grad is not None]):
            raise RuntimeError("unscale_: there are no gradients; call scale(loss).backward()")
        if any(grad.dtype == float16 for grad in gradients):
            raise ValueError("unscale_: the gradients are float16. Keep the weights in float32.")
        inverse = self._scale.double().reciprocal().float()
        finite = [grad.mul_(inverse).isfinite().all() for grad in gradients]
        self._overflows[optimizer] = ~F.stack(finite).all()

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """`optimizer.step()`, unless a gradient is not finite."""
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if "closure" in kwargs:
            raise RuntimeError("step: a closure's gradients cannot be unscaled")
        if optimizer in self._stepped:
            raise RuntimeError("step: this optimizer has taken its step already; call update()")
        if optimizer not in self._overflows:
            self.unscale_(optimizer)
        self._stepped.add(optimizer)
        if type(optimizer).step is FusedOptimizer.step:
            return optimizer.step(*args, skip=self._overflows[optimizer], **kwargs)
        return None if self._overflows[optimizer] else optimizer.step(*args, **kwargs)

    def update(self, new_scale: float | Variable | None = None) -> None:
        """Choose the scale for the next step."""
        if not self._enabled:
            return
        if new_scale is not None:
            self._scale.fill_(F.as_tensor(new_scale).reshape(()))
        elif not self._overflows:
            raise RuntimeError("update: call step(optimizer) first")
        else:
            overflow = F.stack(list(self._overflows.values())).any()
            count = F.where(overflow, 0, self._good_steps + 1)
            due, larger = count == self._growth_interval, self._scale * self._growth_factor
            grown = F.where(due & larger.isfinite(), larger, self._scale)
            self._scale.copy_(F.where(overflow, self._scale * self._backoff_factor, grown))
            self._good_steps.copy_(F.where(due, 0, count))
        self._overflows.clear()
        self._stepped.clear()

    def get_scale(self) -> float:
        return self._scale.item() if self._enabled else 1.0

    def is_enabled(self) -> bool:
        return self._enabled

    def state_dict(self) -> dict[str, Any]:
        if not self._enabled:
            return {}
        return {
            "scale": self.get_scale(),
            "growth_factor": self._growth_factor,
            "backoff_factor": self._backoff_factor,
            "growth_interval": self._growth_interval,
            "_growth_tracker": self._good_steps.item(),
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if not self._enabled:
            return
        if not state_dict:
            raise RuntimeError("load_state_dict: this state comes from a disabled GradScaler")
        self._scale.fill_(state_dict["scale"])
        self._good_steps.fill_(state_dict["_growth_tracker"])
        self._growth_factor = state_dict["growth_factor"]
        self._backoff_factor = state_dict["backoff_factor"]
        self._growth_interval = state_dict["growth_interval"]
