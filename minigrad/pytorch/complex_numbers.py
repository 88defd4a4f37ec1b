"""Complex arrays, each a pair of real Variables. They serve rotary positions and spectra."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import minigrad.functional as F
from minigrad.autograd.variable import Variable
from minigrad.backend.dtypes import float32, float64
from minigrad.functional.arguments import check_floats
from minigrad.pytorch import overrides

# These treat the real and the imaginary part alike, and each on its own.
LINEAR = (
    "__getitem__ __neg__ clone contiguous cpu cuda detach expand flatten flip mean narrow neg "
    "permute repeat reshape roll squeeze sum transpose unflatten unsqueeze view"
)
PARTS = {np.dtype("complex64"): float32, np.dtype("complex128"): float64}


class Complex:
    """It is no Variable, so a Module cannot own one. Gradients flow through its two parts."""

    def __init__(self, real: Variable, imag: Variable) -> None:
        check_floats("complex", real, imag)
        if real.dtype != imag.dtype or real.dtype not in PARTS.values():
            raise TypeError("complex: both parts must be float32, or both float64")
        self.real, self.imag = F.broadcast_tensors(real, imag)
        overrides.make_functions_ask()

    shape = property(lambda z: z.real.shape)
    ndim = property(lambda z: z.real.ndim)
    device = property(lambda z: z.real.device)
    requires_grad = property(lambda z: z.real.requires_grad or z.imag.requires_grad)
    dtype = property(lambda z: np.result_type(z.real.dtype, np.complex64))

    def size(self, dim: int | None = None) -> Any:
        return self.real.size(dim)

    def dim(self) -> int:
        return self.real.ndim

    def is_complex(self) -> bool:
        return True

    def to(self, device: Any) -> "Complex":
        """On a device, or in a complex dtype."""
        if isinstance(device, np.dtype | Variable) and device not in PARTS:
            raise TypeError("to: complex values cannot become real; take their real part or abs()")
        return self.map(lambda x: x.to(PARTS.get(device, device)))

    def numpy(self) -> Any:
        return view_as_real(self).numpy().view(self.dtype)[..., 0]

    def map(self, linear: Callable[[Variable], Variable]) -> "Complex":
        return Complex(linear(self.real), linear(self.imag))

    def conj(self) -> "Complex":
        return Complex(self.real, -self.imag)

    def abs(self) -> Variable:
        return view_as_real(self).norm(dim=-1)

    def angle(self) -> Variable:
        return F.atan2(self.imag, self.real)

    def exp(self) -> "Complex":
        return polar(self.real.exp(), self.imag)

    def __add__(self, other: Any) -> "Complex":
        if isinstance(other, Complex | complex):
            return Complex(self.real + other.real, self.imag + other.imag)
        real = self.real + other
        return Complex(real, self.imag.to(real.dtype))

    def __mul__(self, other: Any) -> "Complex":
        if not isinstance(other, Complex | complex):
            return self.map(lambda x: x * other)
        (a, b), (c, d) = (self.real, self.imag), (other.real, other.imag)
        return Complex(a * c - b * d, a * d + b * c)

    def __sub__(self, other: Any) -> "Complex":
        return self + -other

    def __truediv__(self, other: Any) -> "Complex":
        if not isinstance(other, Complex):
            return self * (1 / other)
        return self * other.conj() / (other.real.square() + other.imag.square())

    __radd__, __rmul__, __abs__ = __add__, __mul__, abs

    def __repr__(self) -> str:
        return f"Complex({self.real!r}, {self.imag!r})"

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        name, (first, *rest) = func.__name__, args
        if name in ("cat", "stack") and all(isinstance(z, Complex) for z in first):
            parts = (map(operator.attrgetter(part), first) for part in ("real", "imag"))
            return Complex(*[func(list(part), *rest, **kwargs) for part in parts])
        if isinstance(first, Complex) and hasattr(Complex, name):
            return getattr(first, name)(*rest, **kwargs)
        raise NotImplementedError(f"{name} takes no complex values. Use view_as_real.")


def _on_parts(name: str) -> Callable[..., Complex]:
    return lambda z, *args, **options: z.map(operator.methodcaller(name, *args, **options))


for _name in LINEAR.split():
    setattr(Complex, _name, _on_parts(_name))


def as_complex(x: Variable | Complex) -> Complex:
    if isinstance(x, Complex):
        return x
    x = x if x.dtype == float64 else x.float()
    return Complex(x, F.zeros_like(x))


def polar(abs: Variable, angle: Variable) -> Complex:
    return Complex(abs * angle.cos(), abs * angle.sin())


def view_as_complex(input: Variable) -> Complex:
    if input.shape[-1:] != (2,):
        raise ValueError(f"view_as_complex: the last axis of {input.shape} must have size 2")
    return Complex(*input.unbind(-1))


def view_as_real(input: Complex) -> Variable:
    """A copy, with the real and the imaginary part along a new last axis."""
    return F.stack([input.real, input.imag], -1)


NAMES: dict[str, dict[str, Any]] = {
    "": {
        "angle": lambda input: as_complex(input).angle(),
        "complex": Complex,
        "conj": lambda input: input.conj() if isinstance(input, Complex) else input,
        "imag": lambda input: input.imag,
        "is_complex": lambda input: input.is_complex(),
        "polar": polar,
        "real": lambda input: input.real if isinstance(input, Complex) else input,
        "view_as_complex": view_as_complex,
        "view_as_real": view_as_real,
    }
}
