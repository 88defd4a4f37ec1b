"""`mg.fft` and `mg.stft`, as formulas of matrix products, so that they need no kernel."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import minigrad.functional as F
from minigrad.autograd.modes import using
from minigrad.autograd.variable import Variable
from minigrad.backend.defaults import defaults
from minigrad.functional.complex_pairs import Complex, as_complex, polar, view_as_real

LONGEST_PRODUCT = 64  # A longer transform is split in two, unless its length is prime.
NORMS = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}  # the power of n that divides it

Signal = Variable | Complex


def _roots(rows: int, columns: int, n: int, like: Variable) -> Complex:
    """exp(-2 pi i j k / n), for row j and column k."""
    j, k = (F.arange(size, device=like.device) for size in (rows, columns))
    angles = (j[:, None] * k).double()
    angles = (angles - (angles / n).floor() * n) * (-2 * math.pi / n)
    return polar(F.ones_like(angles), angles).map(lambda x: x.to(like.dtype))


@using(autocast=None)
def _transformed(z: Any) -> Any:
    """The transform of the last axis. Cooley and Tukey's way makes that axis a matrix."""
    n = z.shape[-1]
    rows = max(size for size in range(1, math.isqrt(n) + 1) if n % size == 0)
    if n <= LONGEST_PRODUCT or rows == 1:
        w = _roots(n, n, n, z.real)
        return Complex(z.real @ w.real - z.imag @ w.imag, z.real @ w.imag + z.imag @ w.real)
    columns = _transformed(z.unflatten(-1, (rows, n // rows)).transpose(-2, -1))
    turned = columns.transpose(-2, -1) * _roots(rows, n // rows, n, z.real)
    return _transformed(turned).transpose(-2, -1).flatten(-2)


def _resized(x: Signal, n: int | None, dim: int) -> Any:
    """The axis `dim` goes last, and is cut or filled with zeros to the length n."""
    n = x.shape[dim] if n is None else n
    if n < 1:
        raise ValueError(f"fft: cannot transform {n} points")
    return as_complex(x).map(lambda x: F.pad(x.transpose(dim, -1), (0, n - x.shape[dim])))


def _power(norm: str | None) -> float:
    if norm not in NORMS:
        raise ValueError(f"fft: norm must be 'backward', 'ortho' or 'forward', not {norm!r}")
    return NORMS[norm]


def fft(input: Signal, n: int | None = None, dim: int = -1, norm: str | None = None) -> Any:
    z = _resized(input, n, dim)
    return (_transformed(z) / z.shape[-1] ** _power(norm)).transpose(dim, -1)


def ifft(input: Signal, n: int | None = None, dim: int = -1, norm: str | None = None) -> Any:
    z = _resized(input, n, dim).conj()
    return (_transformed(z).conj() / z.shape[-1] ** (1 - _power(norm))).transpose(dim, -1)


def rfft(input: Variable, n: int | None = None, dim: int = -1, norm: str | None = None) -> Any:
    """The frequencies from 0 up. Those below 0 are their conjugates."""
    if isinstance(input, Complex):
        raise TypeError("rfft: expected real values; use fft")
    z = fft(input, n, dim, norm)
    return z.narrow(dim, 0, z.shape[dim] // 2 + 1)


def irfft(input: Signal, n: int | None = None, dim: int = -1, norm: str | None = None) -> Any:
    n = 2 * (input.shape[dim] - 1) if n is None else n
    half = _resized(input, n // 2 + 1, dim)
    # Each frequency that has a conjugate counts twice, and the imaginary parts then cancel.
    k = F.arange(n // 2 + 1, device=half.device)
    return ifft(half * F.where((k == 0) | (2 * k == n), 1, 2), n, -1, norm).real.transpose(dim, -1)


def _over_axes(
    last: Callable[..., Any],
    others: Callable[..., Any],
    default: Sequence[int] | None,
    input: Signal,
    s: Sequence[int] | None = None,
    dim: int | Sequence[int] | None = None,
    norm: str | None = None,
) -> Any:
    """A transform of several axes. `last` is that of the last one, and `others` of the rest."""
    if dim is None:
        dim = default or range(-len(input.shape if s is None else s), 0)
    axes = [dim] if isinstance(dim, int) else list(dim)
    sizes = [None if n == -1 else n for n in s or [-1] * len(axes)]
    steps = list(zip([*[others] * (len(axes) - 1), last], sizes, axes, strict=True))
    for transform, n, axis in reversed(steps) if last is rfft else steps:
        input = transform(input, n, axis, norm)
    return input


def _shifted(sign: int, input: Any, dim: int | Sequence[int] | None = None) -> Any:
    axes = [dim] if isinstance(dim, int) else list(range(input.ndim) if dim is None else dim)
    return input.roll([sign * (input.shape[axis] // 2) for axis in axes], axes)


def fftfreq(n: int, d: float = 1.0, *, dtype: Any = None, device: Any = None) -> Variable:
    counts = _shifted(-1, F.arange(n, device=device) - n // 2)
    return counts.to(defaults.dtype if dtype is None else dtype) / (n * d)


def rfftfreq(n: int, d: float = 1.0, **options: Any) -> Variable:
    return fftfreq(n, d, **options)[: n // 2 + 1].abs()


def stft(
    input: Variable,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Variable | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
) -> Signal:
    """The spectra of windows: (..., time) -> (..., frequencies, windows)."""
    if return_complex is None:
        raise ValueError("stft: give return_complex")
    if window is None:
        window = input.new_ones(win_length or n_fft)
    if window.shape != (win_length or n_fft,) or (spare := n_fft - len(window)) < 0:
        raise ValueError("stft: the window must have win_length values, and at most n_fft")
    if center:
        input = F.pad(input.unsqueeze(-2), (n_fft // 2, n_fft // 2), pad_mode).squeeze(-2)
    frames = input.unfold(-1, n_fft, hop_length or n_fft // 4)
    frames = frames * F.pad(window, (spare // 2, spare - spare // 2))
    transform = fft if onesided is False else rfft
    spectra = transform(frames, norm="ortho" if normalized else None).transpose(-2, -1)
    return spectra if return_complex else view_as_real(spectra)


_TRANSFORMS = {fft: fft, ifft: ifft, rfft: fft, irfft: ifft}  # each with that of the other axes

NAMES: dict[str, dict[str, Any]] = {
    "": {"stft": stft},
    "fft": {x.__name__: x for x in (*_TRANSFORMS, fftfreq, rfftfreq)}
    | {"fftshift": partial(_shifted, 1), "ifftshift": partial(_shifted, -1)}
    | {
        last.__name__ + ending: partial(_over_axes, last, others, default)
        for last, others in _TRANSFORMS.items()
        for ending, default in [("2", (-2, -1)), ("n", None)]
    },
}
