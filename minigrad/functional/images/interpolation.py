"""Resize signals, images and volumes."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from minigrad.autograd.variable import Variable
from minigrad.backend.devices import Array
from minigrad.backend.dtypes import uint8
from minigrad.backend.errors import ArgumentError
from minigrad.functional.arguments import Shape, check_floats, check_variables
from minigrad.functional.images.layout import Sizes, arranged_like, as_batch, per_axis
from minigrad.functional.images.pooling import covering_taps
from minigrad.functional.images.resampling import Resample, Taps

SMOOTH_RANKS = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}
MODES = ["nearest", "nearest-exact", "area", *SMOOTH_RANKS]


def interpolate(
    input: Variable,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Variable:
    """Resize the one to three axes after (N, C), to `size` or by `scale_factor`.

    The modes are "nearest", "nearest-exact", "area", "linear", "bilinear", "bicubic" and
    "trilinear". The last four line up the outer edges of input and output, or with `align_corners`
    the centres of their corner pixels. `antialias` widens their filter when shrinking.
    """
    _check_mode(input, mode, align_corners)
    if antialias and mode not in ("bilinear", "bicubic"):
        raise ArgumentError(f"interpolate: antialias is for 'bilinear' and 'bicubic', not {mode!r}")
    x, old = input.float() if input.dtype == uint8 else input, input.shape[2:]
    x = as_batch("interpolate", x, x.ndim - 2)
    new, factors = _new_size(old, size, scale_factor)
    if factors is None or recompute_scale_factor:
        steps = [n / count for n, count in zip(old, new, strict=True)]
    else:
        steps = [1 / factor for factor in factors]
    taps = _smoothed_taps if antialias else _taps
    axes = [taps(*axis, mode, bool(align_corners)) for axis in zip(old, new, steps, strict=True)]
    resample = _resampled_bytes if input.dtype == uint8 else Resample.apply
    return arranged_like(input, resample(x, axes))


def _resampled_bytes(x: Variable, axes: Sequence[Taps]) -> Variable:
    """As Pillow does, go from the last axis to the first, and round to bytes after each."""
    for axis, taps in reversed(list(enumerate(axes, start=1))):
        y = Resample.apply(x.flatten(0, axis - 1).flatten(2), [taps])
        y = y.reshape(*x.shape[:axis], -1, *x.shape[axis + 1 :])
        x = (y + 0.5).floor().clamp(0, 255)
    return x.to(uint8)


def _check_mode(input: Variable, mode: str, align_corners: bool | None) -> None:
    check_variables("interpolate", input)
    if input.dtype != uint8:
        check_floats("interpolate", input)
    if mode not in MODES:
        raise ArgumentError(f"interpolate: mode must be one of {MODES}, not {mode!r}")
    ranks = [SMOOTH_RANKS[mode]] if mode in SMOOTH_RANKS else [1, 2, 3]
    if input.ndim - 2 not in ranks:
        raise ArgumentError(
            f"interpolate: mode {mode!r} takes {' or '.join(map(str, ranks))} axes after (N, C), "
            f"but the input has shape {input.shape}"
        )
    if align_corners is not None and mode not in SMOOTH_RANKS:
        raise ArgumentError(
            f"interpolate: align_corners is for the linear and cubic modes, not {mode!r}"
        )


def _new_size(
    old: Shape, size: Sizes | None, factor: float | Sequence[float] | None
) -> tuple[Shape, Sequence[float] | None]:
    """The output's size, and the factor of each axis if that is how it was given."""
    if factor is None and size is not None:
        return per_axis("interpolate", "size", size, len(old)), None
    if factor is None or size is not None:
        raise ArgumentError("interpolate: give either size or scale_factor")
    factors = factor if isinstance(factor, Sequence) else [factor] * len(old)
    new = tuple(math.floor(n * f) for n, f in zip(old, factors, strict=False))
    if len(factors) != len(old) or min(new) < 1:
        raise ArgumentError(f"interpolate: cannot scale an input of size {old} by {factor}")
    return new, factors


@cache
def _taps(size: int, count: int, step: float, mode: str, align_corners: bool) -> Taps:
    """`step` is how many inputs lie between one output and the next."""
    if mode == "area" or (count == size and "linear" in mode):
        return covering_taps(size, count)
    outputs = np.arange(count)[:, None]
    if mode not in SMOOTH_RANKS:
        # PyTorch's rounding, in float32, decides the outputs that fall on a boundary.
        places = np.float32(step) * (outputs + 0.5 * (mode == "nearest-exact")).astype(np.float32)
        return Taps(size, np.minimum(places.astype(int), size - 1))
    if align_corners:
        places = outputs * (size - 1) / max(count - 1, 1)
    else:
        places = (outputs + 0.5) * step - 0.5
    if mode == "bicubic":
        index = np.floor(places).astype(int) + np.arange(-1, 3)
        return Taps(size, index.clip(0, size - 1), _cubic(abs(index - places), -0.75))
    left, share = np.divmod(places.clip(0, size - 1), 1)
    return Taps(size, left.astype(int) + np.arange(2), np.hstack([1 - share, share]))


@cache
def _smoothed_taps(size: int, count: int, step: float, mode: str, align_corners: bool) -> Taps:
    """Pillow's filters: each is as wide as an output pixel, and cut off at the image's edges."""
    if count == size:
        return covering_taps(size, count)
    if align_corners:
        step = (size - 1) / (count - 1) if count > 1 else 0
    centres, width = (np.arange(count)[:, None] + 0.5) * step, max(step, 1)
    reach = math.ceil(width * (2 if mode == "bicubic" else 1))
    index = centres.astype(int) + np.arange(-reach, reach + 1)
    gaps = abs(index + 0.5 - centres) / width
    weights = _cubic(gaps, -0.5) if mode == "bicubic" else np.maximum(1 - gaps, 0)
    weights[(index < 0) | (index >= size)] = 0
    return Taps(size, np.where(weights == 0, -1, index), weights / weights.sum(1, keepdims=True))


def _cubic(gap: Array, a: float) -> Array:
    """Keys's cubic filter, whose slope at a gap of 1 is `a`."""
    near, far = ((a + 2) * gap - (a + 3)) * gap * gap + 1, a * (((gap - 5) * gap + 8) * gap - 4)
    return np.where(gap < 1, near, np.where(gap < 2, far, 0))


upsample = interpolate  # PyTorch's older name
