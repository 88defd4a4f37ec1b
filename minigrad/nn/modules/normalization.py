"""Layers that normalise each example by its own statistics."""

from collections.abc import Sequence

import minigrad.functional as F
from minigrad.autograd.variable import Variable
from minigrad.backend.devices import DeviceLike
from minigrad.backend.dtypes import DType
from minigrad.functional.arguments import check_probability, shape_of
from minigrad.nn import init
from minigrad.nn.modules.module import Module
from minigrad.nn.modules.operation import Operation
from minigrad.nn.parameter import Parameter


class Affine(Module):
    """A norm's scale and shift, either of which may be None."""

    weight: Parameter | None
    bias: Parameter | None

    def _add_affine(
        self, shape: int | Sequence[int], device: DeviceLike, dtype: DType | None, **wanted: bool
    ) -> None:
        for name, present in wanted.items():
            values = F.zeros(shape, device=device, dtype=dtype)
            self.register_parameter(name, Parameter(values) if present else None)

    def reset_parameters(self) -> None:
        if self.weight is not None:
            init.ones_(self.weight)
        if self._parameters.get("bias") is not None:
            init.zeros_(self._parameters["bias"])


class LayerNorm(Affine):
    """Bring the trailing axes to mean 0 and variance 1, then scale and shift them."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        self.normalized_shape, self.eps = shape_of([normalized_shape]), eps
        self.elementwise_affine = affine = elementwise_affine
        self._add_affine(self.normalized_shape, device, dtype, weight=affine, bias=affine and bias)
        self.reset_parameters()

    def forward(self, input: Variable) -> Variable:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, eps={self.eps}"


class RMSNorm(Affine):
    """Divide the trailing axes by the root of their mean square, then scale them."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: DeviceLike = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        self.normalized_shape, self.eps = shape_of([normalized_shape]), eps
        self.elementwise_affine = elementwise_affine
        self._add_affine(self.normalized_shape, device, dtype, weight=elementwise_affine)
        self.reset_parameters()

    def forward(self, input: Variable) -> Variable:
        return F.rms_norm(input, self.normalized_shape, self.weight, self.eps)

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, eps={self.eps}"


class GroupNorm(Affine):
    """Bring each channel group of (N, C, ...) to mean 0 and variance 1, then scale and shift."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: DeviceLike = None,
        dtype: DType | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(
                f"GroupNorm: {num_channels} channels make no {num_groups} equal groups"
            )
        self.num_groups, self.num_channels, self.eps = num_groups, num_channels, eps
        self.affine = affine
        self._add_affine(num_channels, device, dtype, weight=affine, bias=affine and bias)
        self.reset_parameters()

    def forward(self, input: Variable) -> Variable:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return f"{self.num_groups}, {self.num_channels}, eps={self.eps}"


class AddLayerNorm(Affine):
    """The end of a residual branch: total = residual + dropout(input), and total's layer norm.

    With `input_bias` it also holds the bias of the branch's last Linear, which costs nothing here.
    """

    input_bias: Parameter | None

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        *,
        bias: bool = True,
        dropout: float = 0.0,
        input_bias: bool = False,
        device: DeviceLike = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        check_probability("AddLayerNorm", "dropout", dropout)
        self.normalized_shape, self.eps, self.dropout = shape_of([normalized_shape]), eps, dropout
        shape = self.normalized_shape
        self._add_affine(shape, device, dtype, weight=True, bias=bias, input_bias=input_bias)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        if self.input_bias is not None:
            init.zeros_(self.input_bias)

    def forward(self, input: Variable, residual: Variable) -> tuple[Variable, Variable]:
        return F.add_layer_norm(
            input,
            residual,
            self.normalized_shape,
            self.weight,
            self.bias,
            self.eps,
            input_bias=self.input_bias,
            dropout_p=self.dropout if self.training else 0.0,
        )

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, eps={self.eps}, dropout={self.dropout}"


class LocalResponseNorm(Operation):
    """Divide each value by a power of the mean square of its `size` nearest channels."""

    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        super().__init__(F.local_response_norm, size=size, alpha=alpha, beta=beta, k=k)
