"""Complex arrays, each a pair of real Variables. They serve rotary positions and spectra."""

import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import numpy as np

import minigrad.functional as F
from minigrad.autograd.variable import Variable
from minigrad.backend.dtypes import float32, float64
from minigrad.functional.arguments import check_floats

# These treat the real and the imaginary part alike, and each on its own.
LINEAR = (
    "__getitem__ __neg__ clone contiguous cpu cuda expand flatten flip index_select mean "
    "narrow neg permute repeat repeat_interleave reshape roll squeeze sum transpose unflatten "
    "unsqueeze view"
)
PARTS = {np.dtype("complex64"): float32, np.dtype("complex128"): float64}


class Complex:
    """It is no Variable, but a Module takes one as a buffer. Gradients flow through its parts."""

    grad = None
    # The `pytorch` package sets this, to have functions such as `cat` look for complex operands.
    on_creation: Callable[[], None] = staticmethod(lambda: None)

    def __init__(self, real: Variable, imag: Variable) -> None:
        check_floats("complex", real, imag)
        if real.dtype != imag.dtype or real.dtype not in PARTS.values():
            raise TypeError("complex: both parts must be float32, or both float64")
        self.real, self.imag = F.broadcast_tensors(real, imag)
        Complex.on_creation()

    shape = property(lambda z: z.real.shape)
    ndim = property(lambda z: z.real.ndim)
    device = property(lambda z: z.real.device)
    is_cuda = property(lambda z: z.real.is_cuda)
    requires_grad = property(lambda z: z.real.requires_grad or z.imag.requires_grad)
    dtype = property(lambda z: np.result_type(z.real.dtype, np.complex64))

    @property
    def data(self) -> "Complex":
        return self.map(operator.attrgetter("data"))

    @data.setter
    def data(self, value: "Complex") -> None:
        if not isinstance(value, Complex):
            raise TypeError("data: complex values cannot become real")
        self.real.data, self.imag.data = value.real, value.imag

    def size(self, dim: int | None = None) -> Any:
        return self.real.size(dim)

    def dim(self) -> int:
        return self.real.ndim

    def numel(self) -> int:
        return self.real.numel()

    def __len__(self) -> int:
        return len(self.real)

    def element_size(self) -> int:
        return self.dtype.itemsize

    def is_complex(self) -> bool:
        return True

    def is_floating_point(self) -> bool:
        return False

    def to(
        self, *targets: Any, device: Any = None, dtype: Any = None, non_blocking: bool = False
    ) -> "Complex":
        """On a device, in a complex dtype, or like another complex array."""
        for target in targets:
            if isinstance(target, Complex | Variable):
                device, dtype = target.device, target.dtype
            elif isinstance(target, np.dtype):
                dtype = target
            elif not isinstance(target, bool | None):
                device = target
        if dtype is not None and dtype not in PARTS:
            raise TypeError("to: complex values cannot become real; take their real part or abs()")
        moved = self.map(lambda x: x.to(device=device, dtype=PARTS.get(dtype)))
        return self if (moved.device, moved.dtype) == (self.device, self.dtype) else moved

    def new_empty(self, size: Any, *, device: Any = None) -> "Complex":
        return self.map(lambda x: x.new_empty(size, device=device))

    def copy_(self, src: Any, non_blocking: bool = False) -> Self:
        source = as_complex(src)
        self.real.copy_(source.real)
        self.imag.copy_(source.imag)
        return self

    def detach(self) -> "Complex":
        return self.map(Variable.detach)

    def numpy(self) -> Any:
        return view_as_real(self).numpy().view(self.dtype)[..., 0]

    def map(self, linear: Callable[[Variable], Variable]) -> "Complex":
        return Complex(linear(self.real), linear(self.imag))

    def conj(self) -> "Complex":
        return Complex(self.real.clone(), -self.imag)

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
        return from_copies(real, self.imag.to(real.dtype))

    def __mul__(self, other: Any) -> "Complex":
        if not isinstance(other, Complex | complex):
            return self.map(lambda x: x * other)
        (a, b), (c, d) = (self.real, self.imag), (other.real, other.imag)
        return Complex(a * c - b * d, a * d + b * c)

    def __sub__(self, other: Any) -> "Complex":
        return self + -other

    def __rsub__(self, other: Any) -> "Complex":
        return self.map(operator.neg) + other

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, Complex | Variable | int | float | complex):
            return NotImplemented
        real, imag = (other, 0) if isinstance(other, Variable) else (other.real, other.imag)
        return (self.real == real) & (self.imag == imag)

    def __ne__(self, other: Any) -> Any:
        return same if (same := self.__eq__(other)) is NotImplemented else ~same

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __setitem__(self, index: Any, value: Any) -> None:
        source = as_complex(value)
        self.real[index], self.imag[index] = source.real, source.imag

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


def _in_place(name: str) -> Callable[..., Complex]:
    def edit(z: Any, other: Any) -> Complex:
        old = z.clone()  # which the backward pass may need
        return z.copy_(getattr(operator, name)(old, old if other is z else other))

    return edit


for _name in "add", "sub", "mul", "truediv":
    setattr(Complex, f"__i{_name}__", _in_place(_name))
for _name in LINEAR.split():
    setattr(Complex, _name, _on_parts(_name))


def from_copies(real: Variable, imag: Variable) -> Complex:
    """Complex values that share no memory with their parts."""
    return Complex(real, imag).map(F.clone)


def as_complex(x: Any) -> Complex:
    """From a Variable, or from an array of NumPy's or of another library."""
    if isinstance(x, Complex):
        return x
    if not isinstance(x, Variable):
        array = np.asarray(x)
        array = array.astype(np.result_type(array, np.complex64))
        return Complex(F.tensor(array.real), F.tensor(array.imag))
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


def parts_of(values: Iterable[Variable | Complex]) -> Iterator[Variable]:
    """The Variables that hold these values: two for each complex one."""
    for x in values:
        yield from (x.real, x.imag) if isinstance(x, Complex) else (x,)
