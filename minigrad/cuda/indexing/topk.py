"""The few best values of each row, as beam search wants them."""

from minigrad.backend.devices import Array
from minigrad.backend.dtypes import FLOATS, float32, float64, int64, widened
from minigrad.backend.replacements import Unneeded, replaces, require
from minigrad.cuda.copies import dense
from minigrad.cuda.launching import empty, pack_size, program

MOST = 64  # beyond this, sorting is quicker than a pass for each
SHORT = 256  # In a row of up to so many values, it is quickest to compare every pair.


@replaces("top_places")
def top_places(x: Array, k: int, largest: bool) -> Array:
    is_short = x.shape[1] <= SHORT
    require(x.dtype in FLOATS and (k <= MOST or is_short), f"it takes floats, and k up to {MOST}")
    require(max(x.shape) < 2**30, "there must be fewer than 2**30 rows and columns")
    places = empty((len(x), k), int64)
    kernels = program("indexing/topk", T=x.dtype, Real=widened(x.dtype))
    choice = x.shape[1], int(k), bool(largest)
    if is_short:
        kernels.each("places_by_counting", x.size, dense(x), places, len(x), *choice)
    else:
        kernels.launch("top_places", len(x), 256, dense(x), places, *choice)
    return places


@replaces("likeliest")
def likeliest(logits: Array, allowed: Array, banned: Array, k: int) -> tuple[Array, Array, Array]:
    rows, columns = logits.shape
    if float64 in (logits.dtype, allowed.dtype) or k > MOST or columns >= 2**30:
        raise Unneeded("the operations of its formula have their own kernels")
    best, places = empty((rows, k), float32), empty((rows, k), int64)
    normalisers = empty((rows, 1), float32)
    kernels = program(
        "indexing/likeliest", T=logits.dtype, A=allowed.dtype, PACK=pack_size(columns)
    )
    arrays = *map(dense, (logits, allowed, banned)), best, places, normalisers
    kernels.launch("likeliest", rows, 256, *arrays, columns, int(k))
    return best, places, normalisers
