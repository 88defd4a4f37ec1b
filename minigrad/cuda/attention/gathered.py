"""Attention of one query to the keys that it lists: a step of decoding."""

import math

from minigrad.backend.devices import Array
from minigrad.backend.dtypes import int64, widened
from minigrad.backend.replacements import Unneeded, replaces, require
from minigrad.cuda.copies import dense, with_dense_rows
from minigrad.cuda.launching import (
    Program,
    Struct,
    as_matrix,
    by_value,
    empty,
    pack_size,
    program,
)


@replaces("attend")
def attend(q: Array, k: Array, v: Array, rows: Array, bias: Array | None, scale: float) -> Array:
    queries, heads, width = q.shape
    require(
        0 < width <= 32 * pack_size(width),
        "a head's width must be up to 32, or up to 256 in steps of 8",
    )
    require(max(queries * heads, rows.shape[1]) < 2**30, "there are too many queries or keys")
    y = empty(q.shape, q.dtype)
    q, k, v = map(_readable, (q, k, v))
    numbers = queries, heads, len(k), rows.shape[1], scale
    bias = dense(bias, widened(q.dtype))
    arrays = *map(as_matrix, (q, k, v)), dense(rows, int64), _as_bias(bias), y
    _kernels(q).each("attend", 32 * queries * heads, *arrays, *numbers)
    return y


@replaces("store_pair")
def store_pair(keys: Array, values: Array, rows: Array, k: Array, v: Array) -> None:
    is_alike = keys.shape == values.shape and k.shape == v.shape == (len(rows), *keys.shape[1:])
    is_alike &= k.ndim == 3 and keys.dtype == values.dtype == k.dtype == v.dtype
    if not (is_alike and dense(keys) is keys and dense(values) is values):
        raise Unneeded("CuPy's own assignment is nearly as quick")
    k, v, packs = _readable(k), _readable(v), math.prod(k.shape[1:]) // pack_size(k.shape[2])
    arguments = (
        keys,
        values,
        dense(rows, int64),
        as_matrix(k),
        as_matrix(v),
        len(k),
        len(keys),
        packs,
    )
    _kernels(k).each("store_pair", len(k) * packs, *arguments)


def _kernels(x: Array) -> Program:
    width = x.shape[2]
    team = min(32, 1 << (width // pack_size(width) - 1).bit_length())
    constants = {"WIDTH": width, "PACK": pack_size(width), "TEAM": team}
    return program("attention/gathered", T=x.dtype, Real=widened(x.dtype), **constants)


def _readable(x: Array) -> Array:
    return with_dense_rows(x, min(pack_size(x.shape[2]) * x.itemsize, 16))


def _as_bias(x: Array | None) -> Struct:
    """The kernel's `Bias`. An axis of length 1 is broadcast."""
    if x is None:
        return by_value("4q", 0, 0, 0, 0)
    steps = [step // x.itemsize * (n > 1) for n, step in zip(x.shape, x.strides, strict=True)]
    return by_value("4q", x.data.ptr, *steps)
