"""Attention of one query to the keys that it lists: a step of decoding."""

from minigrad.backend.devices import Array
from minigrad.backend.dtypes import int64, widened
from minigrad.backend.replacements import replaces, require
from minigrad.cuda.copies import dense, with_dense_rows
from minigrad.cuda.launching import as_matrix, by_value, empty, pack_size, program


@replaces("attend")
def attend(q: Array, k: Array, v: Array, rows: Array, bias: Array | None, scale: float) -> Array:
    queries, heads, width = q.shape
    pack = pack_size(width)
    require(0 < width <= 32 * pack, "a head's width must be up to 32, or up to 256 in steps of 8")
    team = 1 << (width // pack - 1).bit_length()
    kernels = program(
        "attention/gathered", T=q.dtype, Real=widened(q.dtype), WIDTH=width, PACK=pack, TEAM=team
    )
    y = empty(q.shape, q.dtype)
    q, k, v = (with_dense_rows(x, min(pack * x.itemsize, 16)) for x in (q, k, v))
    numbers = queries, heads, len(k), rows.shape[1], scale
    bias = dense(bias, widened(q.dtype))
    arrays = *map(as_matrix, (q, k, v)), dense(rows, int64), _as_bias(bias), y
    kernels.each("attend", 32 * queries * heads, *arrays, *numbers)
    return y


def _as_bias(x: Array | None) -> Array:
    """The kernel's `Bias`. An axis of length 1 is broadcast."""
    if x is None:
        return by_value("4q", 0, 0, 0, 0)
    steps = [step // x.itemsize * (n > 1) for n, step in zip(x.shape, x.strides, strict=True)]
    return by_value("4q", x.data.ptr, *steps)
