"""Layers that treat each channel as a whole: batch norm and dropout."""

from collections.abc import Callable
from functools import partial

import minigrad.functional as F
from minigrad.autograd.variable import Variable
from minigrad.backend.devices import DeviceLike
from minigrad.backend.dtypes import DType, int64
from minigrad.functional.arguments import check_probability, refuse
from minigrad.nn import init
from minigrad.nn.module import Module, Parameter


class _BatchNorm(Module):
    """With `momentum=None` the running statistics are the plain average over all batches."""

    _dimensions: tuple[int, ...]
    running_mean: Variable | None
    running_var: Variable | None
    num_batches_tracked: Variable | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: DeviceLike = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        ones = F.ones(num_features, device=device, dtype=dtype)
        self.weight = Parameter(ones.clone()) if affine else None
        self.bias = Parameter(F.zeros_like(ones)) if affine else None
        for name, start in [
            ("running_mean", F.zeros_like(ones)),
            ("running_var", ones),
            ("num_batches_tracked", ones.new_zeros((), dtype=int64)),
        ]:
            self.register_buffer(name, start if track_running_stats else None)

    def reset_running_stats(self) -> None:
        for buffer in self.buffers():
            init.constant_(buffer, int(buffer is self.running_var))

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        for parameter in self.parameters():
            init.constant_(parameter, int(parameter is self.weight))

    def forward(self, input: Variable) -> Variable:
        return self._normalize(F.batch_norm, input)

    def _normalize(self, operation: Callable[..., Variable], x: Variable) -> Variable:
        if x.ndim not in self._dimensions or x.shape[1] != self.num_features:
            raise ValueError(
                f"{type(self).__name__}: the input has shape {x.shape}, but must have "
                f"{' or '.join(map(str, self._dimensions))} axes and {self.num_features} channels"
            )
        normalize = partial(operation, x, weight=self.weight, bias=self.bias, eps=self.eps)
        mean, variance, count = self.running_mean, self.running_var, self.num_batches_tracked
        if mean is None or variance is None or (self.training and not self.track_running_stats):
            return normalize(None, None, training=True)
        if not self.training or count is None:
            return normalize(mean, variance, training=self.training)
        if self.momentum is not None:
            y = normalize(mean, variance, training=True, momentum=self.momentum)
        else:  # the count stays on the device, where a compiled step can follow it
            latest = mean.clone(), variance.clone()
            y = normalize(*latest, training=True, momentum=1.0)
            for running, new in zip((mean, variance), latest, strict=True):
                running += (new - running) / (count + 1)
        count.data += 1
        return y

    def extra_repr(self) -> str:
        return f"{self.num_features}, eps={self.eps}, momentum={self.momentum}"


class BatchNorm1d(_BatchNorm):
    """Bring each channel of (N, C) or (N, C, L) to mean 0 and variance 1, then scale and shift."""

    _dimensions = 2, 3


class BatchNorm2d(_BatchNorm):
    """Bring each channel of (N, C, H, W) to mean 0 and variance 1, then scale and shift."""

    _dimensions = (4,)


class BatchNorm3d(_BatchNorm):
    """Bring each channel of (N, C, D, H, W) to mean 0 and variance 1, then scale and shift."""

    _dimensions = (5,)


class BatchNormReLU2d(BatchNorm2d):
    """relu(batch norm of the input + residual), at the cost of the norm alone."""

    def forward(self, input: Variable, residual: Variable | None = None) -> Variable:
        return self._normalize(partial(F.batch_norm_relu, residual=residual), input)


class Dropout2d(Module):
    """In training, zero each channel of (N, C, H, W) with probability p."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        refuse("Dropout2d", inplace=inplace)
        check_probability("Dropout2d", "p", p)
        self.p = p

    def forward(self, input: Variable) -> Variable:
        return F.dropout2d(input, self.p, self.training)

    def extra_repr(self) -> str:
        return f"p={self.p}"
