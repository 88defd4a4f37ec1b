"""The activations of `minigrad.functional` as Modules."""

from collections.abc import Callable
from typing import Any

import minigrad.functional as F
from minigrad.autograd.variable import Variable
from minigrad.backend.devices import DeviceLike
from minigrad.backend.dtypes import DType
from minigrad.functional.inplace import edit
from minigrad.nn.modules.module import Module
from minigrad.nn.modules.operation import Operation
from minigrad.nn.parameter import Parameter


class Activation(Operation):
    """`inplace` is honoured, but saves neither time nor memory."""

    def __init__(
        self, function: Callable[..., Variable], inplace: bool = False, **settings: Any
    ) -> None:
        super().__init__(function, **settings)
        self.inplace = inplace

    def forward(self, input: Variable) -> Variable:  # type: ignore[override]
        if self.inplace:
            return edit(input, self._function, **self._settings())
        return self._function(input, **self._settings())


class ReLU(Activation):
    def __init__(self, inplace: bool = False) -> None:
        super().__init__(F.relu, inplace)

    def forward(self, input: Variable) -> Variable:  # type: ignore[override]
        return F.relu(input, self.inplace)  # In place, it needs no copy of the input.


class LeakyReLU(Activation):
    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__(F.leaky_relu, inplace, negative_slope=negative_slope)


class RReLU(Activation):
    def __init__(self, lower: float = 1 / 8, upper: float = 1 / 3, inplace: bool = False) -> None:
        super().__init__(F.rrelu, inplace, lower=lower, upper=upper)

    def forward(self, input: Variable) -> Variable:  # type: ignore[override]
        return F.rrelu(input, **self._settings(), training=self.training, inplace=self.inplace)


class ELU(Activation):
    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(F.elu, inplace, alpha=alpha)


class CELU(Activation):
    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(F.celu, inplace, alpha=alpha)


class SELU(Activation):
    def __init__(self, inplace: bool = False) -> None:
        super().__init__(F.selu, inplace)


class GELU(Activation):
    def __init__(self, approximate: str = "none") -> None:
        super().__init__(F.gelu, approximate=approximate)


class SiLU(Activation):
    def __init__(self, inplace: bool = False) -> None:
        super().__init__(F.silu, inplace)


class Mish(Activation):
    def __init__(self, inplace: bool = False) -> None:
        super().__init__(F.mish, inplace)


class GLU(Activation):
    def __init__(self, dim: int = -1) -> None:
        super().__init__(F.glu, dim=dim)


class Sigmoid(Activation):
    def __init__(self) -> None:
        super().__init__(F.sigmoid)


class LogSigmoid(Activation):
    def __init__(self) -> None:
        super().__init__(F.logsigmoid)


class Tanh(Activation):
    def __init__(self) -> None:
        super().__init__(F.tanh)


class Hardtanh(Activation):
    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        super().__init__(F.hardtanh, inplace, min_val=min_val, max_val=max_val)


class ReLU6(Hardtanh):
    def __init__(self, inplace: bool = False) -> None:
        super().__init__(0.0, 6.0, inplace)


class Hardsigmoid(Activation):
    def __init__(self, inplace: bool = False) -> None:
        super().__init__(F.hardsigmoid, inplace)


class Hardswish(Activation):
    def __init__(self, inplace: bool = False) -> None:
        super().__init__(F.hardswish, inplace)


class Threshold(Activation):
    def __init__(self, threshold: float, value: float, inplace: bool = False) -> None:
        super().__init__(F.threshold, inplace, threshold=threshold, value=value)


class Softplus(Activation):
    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__(F.softplus, beta=beta, threshold=threshold)


class Softsign(Activation):
    def __init__(self) -> None:
        super().__init__(F.softsign)


class Hardshrink(Activation):
    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__(F.hardshrink, lambd=lambd)


class Softshrink(Activation):
    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__(F.softshrink, lambd=lambd)


class Tanhshrink(Activation):
    def __init__(self) -> None:
        super().__init__(F.tanhshrink)


class _AlongAxis(Activation):
    """Without `dim`, it goes along the second axis, or the first if there are 1 or 3."""

    dim: int | None

    def forward(self, input: Variable) -> Variable:  # type: ignore[override]
        guess = 0 if input.ndim in (0, 1, 3) else 1
        return self._function(input, guess if self.dim is None else self.dim)


class Softmax(_AlongAxis):
    def __init__(self, dim: int | None = None) -> None:
        super().__init__(F.softmax, dim=dim)


class LogSoftmax(_AlongAxis):
    def __init__(self, dim: int | None = None) -> None:
        super().__init__(F.log_softmax, dim=dim)


class Softmin(_AlongAxis):
    def __init__(self, dim: int | None = None) -> None:
        super().__init__(F.softmin, dim=dim)


class Softmax2d(Activation):
    """Over the channels of (N, C, H, W) or (C, H, W)."""

    def __init__(self) -> None:
        super().__init__(F.softmax, dim=-3)


class PReLU(Module):
    """A leaky ReLU that learns its slope: one in all, or one for each channel of (N, C, ...)."""

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        device: DeviceLike = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        self.num_parameters, self.init = num_parameters, init
        self.weight = Parameter(F.zeros(num_parameters, device=device, dtype=dtype))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        self.weight.detach().fill_(self.init)

    def forward(self, input: Variable) -> Variable:
        return F.prelu(input, self.weight)
