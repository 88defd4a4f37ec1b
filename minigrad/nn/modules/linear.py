"""Linear maps, and the identity."""

from typing import Any

import minigrad.functional as F
from minigrad.autograd.variable import Variable
from minigrad.backend.devices import DeviceLike
from minigrad.backend.dtypes import DType
from minigrad.nn import init
from minigrad.nn.modules.module import Module
from minigrad.nn.parameter import Parameter


class Identity(Module):
    """It takes any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Variable) -> Variable:
        return input


class Linear(Module):
    """x W^T + bias: (..., in_features) -> (..., out_features)."""

    bias: Parameter | None

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self.weight = Parameter(F.zeros(out_features, in_features, device=device, dtype=dtype))
        self.register_parameter(
            "bias", Parameter(self.weight.new_zeros(out_features)) if bias else None
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        reset_uniformly(self.weight, self.bias, fan_in=self.weight.size(1))

    def forward(self, input: Variable) -> Variable:
        return F.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, bias={self.bias is not None}"


class Bilinear(Module):
    """y_k = x1 W_k x2 + bias_k: (..., in1_features), (..., in2_features) -> (..., out_features)."""

    bias: Parameter | None

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        shape = out_features, in1_features, in2_features
        self.out_features, self.in1_features, self.in2_features = shape
        self.weight = Parameter(F.zeros(shape, device=device, dtype=dtype))
        self.register_parameter(
            "bias", Parameter(self.weight.new_zeros(out_features)) if bias else None
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        reset_uniformly(self.weight, self.bias, fan_in=self.weight.size(1))

    def forward(self, input1: Variable, input2: Variable) -> Variable:
        return F.bilinear(input1, input2, self.weight, self.bias)


def reset_uniformly(*parameters: Variable | None, fan_in: int) -> None:
    """PyTorch's first values for a weight and its bias: uniform within 1 / sqrt(fan_in)."""
    bound = max(fan_in, 1) ** -0.5
    for x in parameters:
        if x is not None:
            init.uniform_(x, -bound, bound)
