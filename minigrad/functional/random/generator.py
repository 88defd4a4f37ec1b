"""Random numbers. Each draw is a function of a key, which it takes from the device's state."""

import secrets
from typing import Any, Self
from weakref import WeakSet

import numpy as np

from minigrad.autograd.modes import on_host
from minigrad.autograd.replaceable import replaceable
from minigrad.autograd.variable import Variable, wrap
from minigrad.backend import random
from minigrad.backend.defaults import defaults
from minigrad.backend.devices import CPU, META, Device, DeviceLike, as_device, transfer
from minigrad.backend.dtypes import FLOATS, HALVES, DType, float16, float32, int64, uint8
from minigrad.backend.errors import ArgumentError, ArgumentTypeError
from minigrad.functional.arguments import Shape, shape_of
from minigrad.functional.casting import cast
from minigrad.functional.creation import empty, like
from minigrad.functional.elementwise.pointwise import pointwise

__all__ = ["manual_seed", "rand", "rand_like", "randn", "randn_like"]


class Generator:
    """A stream of random numbers of its own, for the `generator` argument of a draw."""

    def __init__(self, device: DeviceLike = "cpu") -> None:
        self.device = as_device(device)
        self.state = Variable([DEFAULT_SEED, 0], device=self.device)
        _generators.add(self)

    def manual_seed(self, seed: int) -> Self:
        self.state.array = Variable([int(seed) % 2**63, 0])
        return self

    def seed(self) -> int:
        """Start from a seed that nobody can predict, and return it."""
        on_host("a seed is drawn")
        return self.manual_seed(secrets.randbits(63)).initial_seed()

    def initial_seed(self) -> int:
        return self.state.tolist()[0]

    def get_state(self) -> Variable:
        """The seed and the count of draws, as bytes on the CPU."""
        return Variable(np.array(self.state.tolist(), int64).view(uint8))

    def set_state(self, new_state: Variable) -> Self:
        if (new_state.shape, new_state.dtype) != ((16,), uint8):
            raise ArgumentError("set_state: expected the 16 bytes that get_state returns")
        self.state.array = new_state.numpy().copy().view(int64)
        return self


class DefaultGenerator(Generator):
    """A device's own stream, which serves the draws that name no generator."""

    def __init__(self, device: DeviceLike = "cpu") -> None:
        self.device = as_device(device)
        self.state = wrap(random.state(self.device))


DEFAULT_SEED = 67_280_421_310_721  # PyTorch's
_generators: WeakSet[Generator] = WeakSet()


def manual_seed(seed: int) -> Generator:
    """Restart the random numbers of every device. The CPU and the GPU draw different ones."""
    on_host("the seed is set")
    random.reseed(int(seed))
    return DefaultGenerator()


def streams() -> dict[Generator | Device, Variable]:
    """The live state of each Generator, and of each device that has one so far."""
    states: dict[Generator | Device, Variable] = {own: own.state for own in _generators}
    return states | {device: wrap(random.state(device)) for device in random.devices()}


def state_of(device: Device, generator: Generator | None) -> Variable:
    """The pair (seed, draws) that a draw on this device counts up."""
    if device is META:
        return empty(2, dtype=int64, device=META)
    if generator is None:
        return wrap(random.state(device))
    if not isinstance(generator, Generator):
        raise ArgumentTypeError(
            f"generator must be an mg.Generator, not {type(generator).__name__}"
        )
    if generator.device != device:
        raise ArgumentError(f"a draw on {device} cannot use a generator on {generator.device}")
    return generator.state


def draw_key(device: Device, generator: Generator | None = None) -> Variable:
    return next_key(state_of(device, generator))


@replaceable(edits="state")
def next_key(state: Variable) -> Variable:
    key = state.array.copy()
    state.array[1:] += 1
    return wrap(key)


def generator(key: Variable) -> np.random.Generator:
    return np.random.default_rng(0 if key.device is META else transfer(key.array, CPU).tolist())


@replaceable
def uniform(key: Variable, shape: Shape) -> Variable:
    if key.device is META:
        return empty(shape, dtype=float32, device=META)
    return wrap(transfer(generator(key).random(shape, np.float32), key.device))


@replaceable
def normal(key: Variable, shape: Shape) -> Variable:
    if key.device is META:
        return empty(shape, dtype=float32, device=META)
    return wrap(transfer(generator(key).standard_normal(shape, np.float32), key.device))


def rand(
    *sizes: Any,
    size: Any = (),
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Variable:
    """Uniform on [0, 1), drawn with float32's precision."""
    dtype = _float_type("rand", dtype)
    x = uniform(draw_key(as_device(device), generator), shape_of(sizes or [size]))
    if dtype in HALVES:  # rounding to the nearest would give 1 now and then
        levels = 2**11 if dtype == float16 else 2**8
        x = pointwise("rand", "floor", x * levels) / levels
    return cast(x, dtype).requires_grad_(requires_grad)


def randn(
    *sizes: Any,
    size: Any = (),
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Variable:
    """Standard normal, drawn with float32's precision."""
    x = normal(draw_key(as_device(device), generator), shape_of(sizes or [size]))
    return cast(x, _float_type("randn", dtype)).requires_grad_(requires_grad)


def rand_like(input: Variable, **options: Any) -> Variable:
    return rand(input.shape, **like(input, options))


def randn_like(input: Variable, **options: Any) -> Variable:
    return randn(input.shape, **like(input, options))


def _float_type(name: str, dtype: DType | None) -> DType:
    dtype = defaults.dtype if dtype is None else np.dtype(dtype)
    if dtype not in FLOATS:
        raise ArgumentTypeError(f"{name}: dtype must be a float type, not {dtype}")
    return dtype
