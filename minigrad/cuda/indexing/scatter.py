"""Writes through an index, at a cost that follows their number and not the size of the array."""

from minigrad.backend.devices import Array
from minigrad.backend.dtypes import bool_, int32
from minigrad.backend.replacements import replaces
from minigrad.cuda.copies import dense, listed
from minigrad.cuda.launching import empty, pack_for, program


@replaces("put_values")
def put_values(x: Array, places: Array, values: Array) -> Array:
    count, width = values.shape
    pack = pack_for(x, width)
    kernels, size = program("indexing/scatter", T=x.dtype, PACK=pack), x.size // width
    arguments, lasted = (listed(places), empty(size, int32), count, size), empty((count, 1), bool_)
    kernels.each("clear_writers", count, *arguments)
    kernels.each("choose_writers", count, *arguments)
    packs = width // pack
    kernels.each("put_values", count * packs, *arguments, x, dense(values), lasted, packs)
    return lasted
