"""The losses of `minigrad.functional` as Modules, which take (input, target)."""

from collections.abc import Callable
from typing import Any

import minigrad.functional as F
from minigrad.autograd.variable import Variable
from minigrad.nn.module import Module


class Loss(Module):
    """A function with its settings. Those that are Variables are buffers, and so move with it."""

    def __init__(self, function: Callable[..., Variable], **settings: Any) -> None:
        super().__init__()
        self._function, self._names = function, tuple(settings)
        for name, value in settings.items():
            if isinstance(value, Variable):
                self.register_buffer(name, value)
            else:
                setattr(self, name, value)

    def forward(self, input: Variable, target: Variable) -> Variable:
        return self._function(input, target, **{name: getattr(self, name) for name in self._names})


class MSELoss(Loss):
    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__(F.mse_loss, reduction=reduction)


class L1Loss(Loss):
    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__(F.l1_loss, reduction=reduction)


class SmoothL1Loss(Loss):
    def __init__(self, *, reduction: str = "mean", beta: float = 1.0) -> None:
        super().__init__(F.smooth_l1_loss, reduction=reduction, beta=beta)


class HuberLoss(Loss):
    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(F.huber_loss, reduction=reduction, delta=delta)


class CrossEntropyLoss(Loss):
    def __init__(
        self,
        weight: Variable | None = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(
            F.cross_entropy,
            weight=weight,
            ignore_index=ignore_index,
            reduction=reduction,
            label_smoothing=label_smoothing,
        )


class NLLLoss(Loss):
    def __init__(
        self, weight: Variable | None = None, *, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        super().__init__(F.nll_loss, weight=weight, ignore_index=ignore_index, reduction=reduction)


class BCELoss(Loss):
    def __init__(self, weight: Variable | None = None, *, reduction: str = "mean") -> None:
        super().__init__(F.binary_cross_entropy, weight=weight, reduction=reduction)


class BCEWithLogitsLoss(Loss):
    def __init__(
        self,
        weight: Variable | None = None,
        *,
        reduction: str = "mean",
        pos_weight: Variable | None = None,
    ) -> None:
        function = F.binary_cross_entropy_with_logits
        super().__init__(function, weight=weight, reduction=reduction, pos_weight=pos_weight)


class KLDivLoss(Loss):
    def __init__(self, *, reduction: str = "mean", log_target: bool = False) -> None:
        super().__init__(F.kl_div, reduction=reduction, log_target=log_target)
