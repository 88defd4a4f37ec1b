"""Convolutions through cuDNN. All arrays are channels-last, the weight too."""

import math
from typing import Any

import cupy

from minigrad.backend.devices import Array
from minigrad.backend.dtypes import DType
from minigrad.backend.replacements import Declined, replaces, require
from minigrad.cuda.convert import convert
from minigrad.cuda.cudnn_plans import Ints, plan
from minigrad.cuda.launching import dense


@replaces("images.patches.convolve")
def convolve(x: Array, weight: Array, geometry: Any) -> Array:
    return _run("conv_fprop", x, weight, (len(x), *geometry.count, len(weight)), geometry)


@replaces("images.patches.convolve_transposed")
def convolve_transposed(y: Array, weight: Array, geometry: Any) -> Array:
    shape = len(y), *geometry.size, weight.shape[-1] * geometry.groups
    return _run("conv_dgrad", y, weight, shape, geometry)


@replaces("images.patches.weight_gradient")
def weight_gradient(x: Array, dy: Array, geometry: Any, dtype: DType) -> Array:
    shape = dy.shape[-1], *geometry.kernel, x.shape[-1] // geometry.groups
    dweight = _run("conv_wgrad", x, dy, shape, geometry)
    return dweight if dweight.dtype == dtype else convert(dweight, dtype)


def _run(operation: str, a: Array, b: Array, shape: Ints, geometry: Any) -> Array:
    if len(a) == 0:
        return cupy.zeros(shape, a.dtype)
    require(max(a.size, b.size, math.prod(shape)) < 2**31, "an array has 2^31 elements or more")
    axes = zip(*geometry[:-1], strict=True)
    require(
        all(count == (n + 2 * p - d * (k - 1) - 1) // s + 1 for n, count, k, s, p, d in axes),
        "cuDNN needs an output padding that is less than the stride",
    )
    settings = geometry.stride, geometry.padding, geometry.dilation
    chosen = plan(operation, (a.shape, b.shape, shape), a.dtype, a.dtype, *settings)
    if chosen is None:
        raise Declined("cuDNN has no deterministic engine for these types and sizes")
    result = cupy.empty(shape, a.dtype)
    chosen.run(dense(a), dense(b), result)
    return result
