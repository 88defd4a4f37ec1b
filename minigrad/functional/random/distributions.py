"""Draws from distributions other than the standard uniform and normal. Noise has no gradient."""

import math
from typing import Any

import numpy as np

from minigrad.autograd.variable import Variable, wrap
from minigrad.backend.devices import DeviceLike, as_device
from minigrad.backend.dtypes import INTEGERS, DType, float64, int64, widened
from minigrad.backend.errors import ArgumentError, ArgumentTypeError
from minigrad.functional.arguments import Shape, check_floats, check_values, shape_of
from minigrad.functional.casting import cast, widen
from minigrad.functional.creation import like
from minigrad.functional.elementwise.arithmetic import minimum, where
from minigrad.functional.elementwise.promotion import Operand
from minigrad.functional.indexing.searching import searchsorted
from minigrad.functional.indexing.sorting import argsort
from minigrad.functional.inplace import edit
from minigrad.functional.random.dropout import LEVELS, random_bits
from minigrad.functional.random.generator import Generator, rand, randn, state_of
from minigrad.functional.reductions.cumulative import cumsum
from minigrad.functional.shape.views import broadcast_tensors

__all__ = ["bernoulli", "multinomial", "normal", "randint", "randint_like", "randperm"]


def randint(
    low: int = 0,
    high: Any = None,
    size: Any = None,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Variable:
    """Whole numbers from `low` up to but without `high`. `randint(high, size)` starts at 0."""
    if size is None:
        low, high, size = 0, low, high
    elif high is None:
        low, high = 0, low
    dtype = int64 if dtype is None else np.dtype(dtype)
    if not 0 < high - low < 2**63:
        raise ArgumentError(f"randint: cannot draw from {low} up to {high}")
    if dtype in INTEGERS and not np.iinfo(dtype).min <= low < high <= np.iinfo(dtype).max + 1:
        raise ArgumentError(f"randint: {dtype} cannot hold every number from {low} up to {high}")
    draws = _random_integers(shape_of([size]), device, generator)
    return cast(draws % (high - low) + low, dtype).requires_grad_(requires_grad)


def randint_like(
    input: Variable, low: int = 0, high: int | None = None, **options: Any
) -> Variable:
    return randint(low, high, input.shape, **like(input, options))


def randperm(
    n: int,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike = None,
) -> Variable:
    """0 to n - 1 in a random order."""
    if n < 0:
        raise ArgumentError(f"randperm: n must not be negative, but is {n}")
    return argsort(_random_integers((n,), device, generator)).to(dtype=dtype)


def normal(mean: Operand = 0.0, std: Operand = 1.0, size: Any = None, **options: Any) -> Variable:
    """Normal draws in the shape of `mean` and `std`, or of `size` if both are numbers."""
    variables = [x for x in (mean, std) if isinstance(x, Variable)]
    if bool(variables) == (size is not None):
        raise ArgumentTypeError(
            "normal: give a size if, and only if, mean and std are both numbers"
        )
    check_values("normal: std must not be negative", std >= 0)
    if variables:
        size, options = broadcast_tensors(*variables)[0].shape, like(variables[0], options)
    requires_grad = options.pop("requires_grad", False)
    return (randn(size, **options) * std + mean).detach().requires_grad_(requires_grad)


def bernoulli(
    input: Variable, p: Operand | None = None, *, generator: Generator | None = None
) -> Variable:
    """1 with the probability `p`, and otherwise 0. By default `input` holds the probabilities."""
    p = input if p is None else p
    check_values("bernoulli: probabilities must be between 0 and 1", (p >= 0) & (p <= 1))
    return cast(rand(input.shape, generator=generator, device=input.device) < p, input.dtype)


def multinomial(
    input: Variable,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
) -> Variable:
    """Places drawn in proportion to weights: (V,) or (B, V) -> (samples,) or (B, samples)."""
    check_floats("multinomial", input)
    needed = 1 if replacement else num_samples
    if input.ndim not in (1, 2) or num_samples < 1 or needed > input.shape[-1]:
        raise ArgumentError(f"multinomial: cannot draw {num_samples} from shape {input.shape}")
    weights = cast(input.detach(), float64)
    sound = ((weights >= 0) & weights.isfinite()).all(-1) & ((weights > 0).sum(-1) >= needed)
    check_values(
        f"multinomial: weights must be finite, none negative, with {needed} or more above 0", sound
    )
    if needed > 1:  # a race, in which each place takes an exponential time at its own rate
        times = where(
            weights > 0, exponential_like(weights, generator=generator) / weights, math.inf
        )
        return argsort(times)[..., :num_samples].contiguous()
    totals = cumsum(weights, -1)
    shape = *input.shape[:-1], num_samples
    points = _random_fractions(shape, input.device, generator) * totals[..., -1:]
    return minimum(searchsorted(totals, points, right=True), input.shape[-1] - 1)


def gumbel_softmax(
    logits: Variable, tau: float = 1, hard: bool = False, *, dim: int = -1
) -> Variable:
    """softmax((logits + Gumbel noise) / tau). With `hard` it is one-hot, with that gradient."""
    check_floats("gumbel_softmax", logits)
    check_values(f"gumbel_softmax: tau must be above 0, not {tau}", tau > 0)
    x = widen(logits)
    noise = -exponential_like(x).clamp(1e-30).log()
    y = ((x + cast(noise, x.dtype)) / tau).softmax(dim)
    if hard:
        y = y.new_zeros(y.shape).scatter(dim, y.argmax(dim, True), 1.0) + (y - y.detach())
    return cast(y, logits.dtype)


def rrelu(
    input: Variable,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
) -> Variable:
    """`leaky_relu` with a uniform random slope for each element in training, and else the mean."""
    check_floats("rrelu", input)
    if lower > upper:
        raise ArgumentError(f"rrelu: lower is {lower}, which is above upper, {upper}")
    if inplace:
        return edit(input, rrelu, lower, upper, training)
    x = widen(input)
    slope = uniform_like(x, lower, upper) if training else (lower + upper) / 2
    return cast(where(x > 0, x, x * slope), input.dtype)


def normal_like(
    input: Variable, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None
) -> Variable:
    check_floats("normal_", input)
    dtype = widened(input.dtype)
    return normal(mean, std, input.shape, generator=generator, dtype=dtype, device=input.device)


def uniform_like(
    input: Variable, a: float = 0.0, b: float = 1.0, *, generator: Generator | None = None
) -> Variable:
    check_floats("uniform_", input)
    check_values(f"uniform_: cannot draw from {a} up to {b}", a <= b)
    return widen(rand(input.shape, generator=generator, **like(input, {}))) * (b - a) + a


def exponential_like(
    input: Variable, lambd: float = 1.0, *, generator: Generator | None = None
) -> Variable:
    check_floats("exponential_", input)
    check_values(f"exponential_: lambd must be above 0, not {lambd}", lambd > 0)
    return -(1 - _random_fractions(input.shape, input.device, generator)).log() / lambd


def _random_integers(
    shape: Shape, device: DeviceLike, generator: Generator | None = None
) -> Variable:
    """63 random bits for each element."""
    bits = random_bits(state_of(as_device(device), generator), 2 * math.prod(shape), LEVELS // 2)
    return wrap(bits.raw_array.view(int64).reshape(shape), bits.raw_storage) & (2**63 - 1)


def _random_fractions(
    shape: Shape, device: DeviceLike, generator: Generator | None = None
) -> Variable:
    """Uniform on [0, 1) with float64's precision, so that rare places get their share."""
    return cast(_random_integers(shape, device, generator) >> 10, float64) / 2**53
