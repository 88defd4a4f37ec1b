"""Pooling: maxima and means over windows."""

from collections.abc import Callable
from typing import Any

import minigrad.functional as F
from minigrad.autograd.variable import Variable
from minigrad.functional.images.layout import Sizes, per_axis
from minigrad.functional.images.pooling import Counts
from minigrad.nn.modules.operation import Operation


class _Operation(Operation):
    """Layers that differ only in their operation share a constructor."""

    _operation: Callable[..., Any]

    def __init__(self, **settings: Any) -> None:
        super().__init__(type(self)._operation, **settings)


class _MaxPoolNd(_Operation):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(
            kernel_size=kernel_size,
            stride=kernel_size if stride is None else stride,
            padding=padding,
            dilation=dilation,
            return_indices=return_indices,
            ceil_mode=ceil_mode,
        )


class _AvgPoolNd(_Operation):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(
            kernel_size=kernel_size,
            stride=kernel_size if stride is None else stride,
            padding=padding,
            ceil_mode=ceil_mode,
            count_include_pad=count_include_pad,
            divisor_override=divisor_override,
        )


class _MaxUnpoolNd(_Operation):
    _rank: int

    def __init__(self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> None:
        sizes = {"kernel_size": kernel_size, "stride": stride or kernel_size, "padding": padding}
        name = type(self).__name__
        super().__init__(**{k: per_axis(name, k, x, self._rank, least=0) for k, x in sizes.items()})

    def forward(  # type: ignore[override]
        self, input: Variable, indices: Variable, output_size: Sizes | None = None
    ) -> Variable:
        return self._function(input, indices, output_size=output_size, **self._settings())


class _AdaptiveMaxPoolNd(_Operation):
    def __init__(self, output_size: Counts, return_indices: bool = False) -> None:
        super().__init__(output_size=output_size, return_indices=return_indices)


class _AdaptiveAvgPoolNd(_Operation):
    def __init__(self, output_size: Counts) -> None:
        super().__init__(output_size=output_size)


class MaxPool1d(_MaxPoolNd):
    """The largest value in each window of (N, C, L)."""

    _operation = F.max_pool1d


class MaxPool2d(_MaxPoolNd):
    """The largest value in each window of (N, C, H, W)."""

    _operation = F.max_pool2d


class MaxPool3d(_MaxPoolNd):
    """The largest value in each window of (N, C, D, H, W)."""

    _operation = F.max_pool3d


class MaxUnpool1d(_MaxUnpoolNd):
    """Undo a MaxPool1d, with zeros in place of the values that it dropped."""

    _operation, _rank = F.max_unpool1d, 1


class MaxUnpool2d(_MaxUnpoolNd):
    """Undo a MaxPool2d, with zeros in place of the values that it dropped."""

    _operation, _rank = F.max_unpool2d, 2


class MaxUnpool3d(_MaxUnpoolNd):
    """Undo a MaxPool3d, with zeros in place of the values that it dropped."""

    _operation, _rank = F.max_unpool3d, 3


class AvgPool1d(_AvgPoolNd):
    """The mean of each window of (N, C, L)."""

    _operation = F.avg_pool1d


class AvgPool2d(_AvgPoolNd):
    """The mean of each window of (N, C, H, W)."""

    _operation = F.avg_pool2d


class AvgPool3d(_AvgPoolNd):
    """The mean of each window of (N, C, D, H, W)."""

    _operation = F.avg_pool3d


class AdaptiveMaxPool1d(_AdaptiveMaxPoolNd):
    """Maxima over `output_size` windows that cover (N, C, L)."""

    _operation = F.adaptive_max_pool1d


class AdaptiveMaxPool2d(_AdaptiveMaxPoolNd):
    """Maxima over `output_size` windows that cover (N, C, H, W)."""

    _operation = F.adaptive_max_pool2d


class AdaptiveMaxPool3d(_AdaptiveMaxPoolNd):
    """Maxima over `output_size` windows that cover (N, C, D, H, W)."""

    _operation = F.adaptive_max_pool3d


class AdaptiveAvgPool1d(_AdaptiveAvgPoolNd):
    """Means over `output_size` windows that cover (N, C, L)."""

    _operation = F.adaptive_avg_pool1d


class AdaptiveAvgPool2d(_AdaptiveAvgPoolNd):
    """Means over `output_size` windows that cover (N, C, H, W)."""

    _operation = F.adaptive_avg_pool2d


class AdaptiveAvgPool3d(_AdaptiveAvgPoolNd):
    """Means over `output_size` windows that cover (N, C, D, H, W)."""

    _operation = F.adaptive_avg_pool3d
