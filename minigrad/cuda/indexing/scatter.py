"""Writes through an index, at a cost that follows their number and not the size of the array."""

from minigrad.backend.devices import Array
from minigrad.backend.dtypes import bool_, int32
from minigrad.backend.replacements import replaces
from minigrad.cuda.copies import dense
from minigrad.cuda.launching import empty, program


@replaces("put_values")
def put_values(x: Array, places: Array, values: Array) -> Array:
    count, kernels = len(places), program("indexing/scatter", T=x.dtype)
    arguments, lasted = (dense(places), empty(x.size, int32), count, x.size), empty(count, bool_)
    kernels.each("clear_writers", count, *arguments)
    kernels.each("choose_writers", count, *arguments)
    kernels.each("put_values", count, *arguments, x, dense(values), lasted)
    return lasted
