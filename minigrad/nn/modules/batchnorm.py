"""Batch norm: each channel is normalised by its statistics over the whole batch."""

import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import minigrad.functional as F
from minigrad.autograd.variable import Variable
from minigrad.backend.devices import DeviceLike
from minigrad.backend.dtypes import DType, int64
from minigrad.nn import init
from minigrad.nn.modules.module import Module
from minigrad.nn.modules.normalization import Affine


class _NormBase(Affine):
    """What batch norm and instance norm share: a scale, a shift and running statistics."""

    _version = 2
    _first_saved_in: Mapping[str, int] = {"num_batches_tracked": 2}
    _dimensions: tuple[int, ...]  # how many axes an input may have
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
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        self._add_affine(num_features, device, dtype, weight=affine, bias=affine and bias)
        ones = F.ones(num_features, device=device, dtype=dtype)
        for name, start in [
            ("running_mean", F.zeros_like(ones)),
            ("running_var", ones),
            ("num_batches_tracked", ones.new_zeros((), dtype=int64)),
        ]:
            self.register_buffer(name, start if track_running_stats else None)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        starts = (self.running_mean, 0), (self.running_var, 1), (self.num_batches_tracked, 0)
        for buffer, start in starts:
            if buffer is not None:
                init.constant_(buffer, start)

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        super().reset_parameters()

    def _check_input_dim(self, input: Variable) -> None:
        if input.ndim not in self._dimensions:
            raise ValueError(
                f"{type(self).__name__}: the input has shape {input.shape}, but must have "
                f"{' or '.join(map(str, self._dimensions))} axes"
            )

    def extra_repr(self) -> str:
        return f"{self.num_features}, eps={self.eps}, momentum={self.momentum}"


class _BatchNorm(_NormBase):
    """With `momentum=None` the running statistics are the plain average over all batches."""

    def forward(self, input: Variable) -> Variable:
        return self._normalize(F.batch_norm, input)

    def _normalize(self, operation: Callable[..., Variable], x: Variable) -> Variable:
        self._check_input_dim(x)
        if self.weight is not None and x.shape[1] != len(self.weight):
            raise ValueError(
                f"{type(self).__name__}: the input has shape {x.shape}, but must have "
                f"{len(self.weight)} channels"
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
        count.add_(1)
        return y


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


class SyncBatchNorm(_BatchNorm):
    """Batch norm of (N, C, ...). Ranks share no statistics, so training on several raises."""

    _dimensions = 2, 3, 4, 5

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: Any = None,
        device: DeviceLike = None,
        dtype: DType | None = None,
        *,
        bias: bool = True,
    ) -> None:
        settings = num_features, eps, momentum, affine, track_running_stats
        super().__init__(*settings, device, dtype, bias=bias)
        self.process_group = process_group

    @classmethod
    def convert_sync_batchnorm(cls, module: Module, process_group: Any = None) -> Module:
        """The model, with one of these in place of each batch norm."""
        if isinstance(module, _BatchNorm) and type(module).forward is _BatchNorm.forward:
            converted = cls.__new__(cls)
            vars(converted).update(vars(module), process_group=process_group)
            return converted
        for name, child in list(module.named_children()):
            module.add_module(name, cls.convert_sync_batchnorm(child, process_group))
        return module

    def forward(self, input: Variable) -> Variable:
        # That package lies above this one. If nobody has imported it, there is only one rank.
        ranks = sys.modules.get("minigrad.distributed.ranks")
        if self.training and ranks is not None and ranks.world.size > 1:
            raise NotImplementedError("SyncBatchNorm cannot train on several ranks. Use GroupNorm.")
        return super().forward(input)
