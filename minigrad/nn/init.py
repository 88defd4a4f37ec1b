"""Fill Variables in place with initial values."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import minigrad.functional as F
from minigrad.autograd.variable import Variable
from minigrad.backend.devices import META
from minigrad.backend.dtypes import float64

__all__ = [
    "calculate_gain",
    "constant_",
    "dirac_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "sparse_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]


def constant_(tensor: Variable, val: float) -> Variable:
    _check(tensor)
    tensor.detach().fill_(val)
    return tensor


def zeros_(tensor: Variable) -> Variable:
    return constant_(tensor, 0)


def ones_(tensor: Variable) -> Variable:
    return constant_(tensor, 1)


def uniform_(tensor: Variable, a: float = 0.0, b: float = 1.0, generator: Any = None) -> Variable:
    _check(tensor)
    tensor.array = _stretched(
        _draw(F.rand, tensor.shape, generator, device=tensor.device), b - a, a
    )
    return tensor


def normal_(
    tensor: Variable, mean: float = 0.0, std: float = 1.0, generator: Any = None
) -> Variable:
    _check(tensor)
    tensor.array = _stretched(
        _draw(F.randn, tensor.shape, generator, device=tensor.device), std, mean
    )
    return tensor


def xavier_uniform_(tensor: Variable, gain: float = 1.0, generator: Any = None) -> Variable:
    bound = gain * math.sqrt(6 / max(sum(_fans(tensor)), 1))
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Variable, gain: float = 1.0, generator: Any = None) -> Variable:
    return normal_(tensor, 0.0, gain * math.sqrt(2 / max(sum(_fans(tensor)), 1)), generator)


def kaiming_uniform_(
    tensor: Variable,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Any = None,
) -> Variable:
    """Uniform with deviation gain / sqrt(fan). `a` is a leaky ReLU's negative slope."""
    bound = math.sqrt(3) * _kaiming_deviation(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Variable,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Any = None,
) -> Variable:
    return normal_(tensor, 0.0, _kaiming_deviation(tensor, a, mode, nonlinearity), generator)


def trunc_normal_(
    tensor: Variable,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Any = None,
) -> Variable:
    """Normal, but only between the values a and b, which are not multiples of `std`."""
    if not (a < b and std > 0):
        raise ValueError(f"trunc_normal_: needs a < b and std > 0, but got {a}, {b} and {std}")
    _check(tensor)
    if tensor.device is META:
        return tensor
    # The middle of each step of the generator, as a quantile of 0 would be the bound itself.
    quantiles = _draw(F.rand, tensor.shape, generator, dtype=float64).numpy() + 2**-25
    tensor.array = mean + std * _truncated_normal(quantiles, (a - mean) / std, (b - mean) / std)
    return tensor


def _truncated_normal(quantiles: Any, low: float, high: float) -> Any:
    from scipy.special import ndtr, ndtri

    if low < 0 < high:
        return ndtri(ndtr(low) + quantiles * (ndtr(high) - ndtr(low)))
    from scipy.stats import truncnorm  # It is slower, but keeps its digits far out in a tail.

    return truncnorm.ppf(quantiles, low, high)


def orthogonal_(tensor: Variable, gain: float = 1, generator: Any = None) -> Variable:
    """As a matrix (len(tensor), the rest), its rows or columns are orthogonal, of length `gain`."""
    _check(tensor)
    if tensor.device is META:
        return tensor
    rows, columns = len(tensor), _fans(tensor)[0]
    shape = max(rows, columns), min(rows, columns)
    q, r = np.linalg.qr(_draw(F.randn, shape, generator, dtype=float64).numpy())
    q = gain * q * np.copysign(1, r.diagonal())  # QR's own signs would bias the draw
    tensor.array = (q.T if rows < columns else q).reshape(tensor.shape)
    return tensor


def sparse_(
    tensor: Variable, sparsity: float, std: float = 0.01, generator: Any = None
) -> Variable:
    """Normal, but with that fraction of each column set to zero."""
    if normal_(tensor, 0.0, std, generator).ndim != 2:
        raise ValueError(f"sparse_: expected a matrix, but got shape {tensor.shape}")
    ranks = _draw(F.rand, tensor.shape, generator, device=tensor.device).argsort(0)
    tensor.detach().masked_fill_(ranks < math.ceil(sparsity * len(tensor)), 0)
    return tensor


def eye_(tensor: Variable) -> Variable:
    _check(tensor)
    if tensor.ndim != 2:
        raise ValueError(f"eye_: expected a matrix, but got shape {tensor.shape}")
    tensor.array = np.eye(len(tensor), tensor.shape[1])
    return tensor


def dirac_(tensor: Variable, groups: int = 1) -> Variable:
    """The weight of a convolution that passes on as many channels of each group as it can."""
    _check(tensor)
    if tensor.ndim not in (3, 4, 5) or len(tensor) % groups:
        raise ValueError(f"dirac_: shape {tensor.shape} is no convolution with {groups} group(s)")
    outputs, inputs, *window = tensor.shape
    identities = F.eye(outputs // groups, inputs).repeat(groups, 1)
    tensor.detach().zero_()[:, :, *[size // 2 for size in window]].copy_(identities)
    return tensor


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a layer's weights that makes up for the nonlinearity after it."""
    slope = 0.01 if param is None else param
    gains = {"linear": 1, "sigmoid": 1, "tanh": 5 / 3, "relu": math.sqrt(2), "selu": 3 / 4}
    gains |= {f"conv{kind}{rank}d": 1 for kind in ("", "_transpose") for rank in (1, 2, 3)}
    gains["leaky_relu"] = math.sqrt(2 / (1 + slope**2))
    if nonlinearity not in gains:
        raise ValueError(f"calculate_gain: {nonlinearity!r} is not one of {', '.join(gains)}")
    return gains[nonlinearity]


def _kaiming_deviation(weight: Variable, a: float, mode: str, nonlinearity: str) -> float:
    return calculate_gain(nonlinearity, a) / math.sqrt(max(_calculate_correct_fan(weight, mode), 1))


def _calculate_correct_fan(tensor: Variable, mode: str) -> int:
    fans = dict(zip(("fan_in", "fan_out"), _fans(tensor), strict=True))
    if mode.lower() not in fans:
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', not {mode!r}")
    return fans[mode.lower()]


def _draw(
    function: Callable[..., Variable], shape: Any, generator: Any, **options: Any
) -> Variable:
    """Unless the options name a device, on the generator's or else the CPU."""
    place = "cpu" if generator is None else generator.device
    return function(shape, generator=generator, **{"device": place} | options)


def _stretched(draws: Variable, scale: float, shift: float) -> Variable:
    """In place, as fresh memory would take as long as the drawing."""
    draws.mul_(float(scale)).add_(float(shift))
    return draws


def _fans(weight: Variable) -> tuple[int, int]:
    """How many inputs feed each output, and how many outputs each input feeds."""
    if weight.ndim < 2:
        raise ValueError(f"a weight needs two or more dimensions, but has shape {weight.shape}")
    outputs, inputs, *window = weight.shape
    return inputs * math.prod(window), outputs * math.prod(window)


def _check(tensor: object) -> None:
    if not isinstance(tensor, Variable):
        raise TypeError(
            f"nn.init: expected a Variable, but got {type(tensor).__name__}. "
            "Pass the parameter itself, and not an array."
        )


# Names that PyTorch also has, and that libraries still use.
_calculate_fan_in_and_fan_out, _no_grad_trunc_normal_ = _fans, trunc_normal_
constant, uniform, normal, orthogonal = constant_, uniform_, normal_, orthogonal_
xavier_uniform, xavier_normal = xavier_uniform_, xavier_normal_
kaiming_uniform, kaiming_normal = kaiming_uniform_, kaiming_normal_
