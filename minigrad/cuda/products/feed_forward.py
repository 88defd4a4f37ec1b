"""A hidden layer on Hopper: each of its two products does the ReLU's work too."""

from minigrad.backend.devices import Array
from minigrad.backend.dtypes import DType, float32, int32
from minigrad.backend.kernels import BAND, MOST_TERMS, can_tile
from minigrad.backend.layouts import Ints
from minigrad.backend.replacements import Unneeded, replaces
from minigrad.cuda.copies import dense
from minigrad.cuda.launching import ceil_div, empty
from minigrad.cuda.products.tiled import TILE, launch_tiled, pairs_of_tiles

FILE = "products/feed_forward"


def suits_hidden_forward(rows: int, terms: int, columns: int, dtype: DType) -> bool:
    """With fewer results or longer sums, cuBLASLt's choice of tiles wins."""
    return rows * columns >= 2**22 and terms <= MOST_TERMS and can_tile(rows, terms, columns, dtype)


def hidden_forward(
    x: Array, weight: Array, bias: Array | None, signs: Array | None = None
) -> Array:
    hidden = empty((len(x), len(weight)), x.dtype)
    launch_tiled(FILE, "hidden_forward", x, weight, len(weight), dense(bias), hidden, signs)
    return hidden


def hidden_and_signs(x: Array, weight: Array, bias: Array | None = None) -> tuple[Array, Array]:
    signs = empty(shape_of_signs(len(x), len(weight)), int32)
    return hidden_forward(x, weight, bias, signs), signs


def shape_of_signs(rows: int, columns: int) -> Ints:
    """A bit for each value of the tiles."""
    return *pairs_of_tiles(rows, columns), 2 * TILE * TILE // 32


@replaces("hidden_backward")
def hidden_backward(dy: Array, weight: Array, hidden: Array) -> tuple[Array, Array]:
    if not can_tile(len(dy), dy.shape[1], weight.shape[1], dy.dtype):
        raise Unneeded("the kernel is for 16 bits on Hopper")
    return _backward("hidden_backward", dy, weight, dense(hidden))


def hidden_backward_by_signs(dy: Array, weight: Array, signs: Array) -> tuple[Array, Array]:
    return _backward("hidden_backward_by_signs", dy, weight, signs)


def _backward(name: str, dy: Array, weight: Array, mask: Array) -> tuple[Array, Array]:
    rows, columns = len(dy), weight.shape[1]
    dz, sums = empty((rows, columns), dy.dtype), empty((ceil_div(rows, BAND), columns), float32)
    launch_tiled(FILE, name, dy, weight, columns, mask, dz, sums)
    return dz, sums
