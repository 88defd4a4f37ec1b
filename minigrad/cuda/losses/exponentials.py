"""The terms of a softmax, straight from the product that makes its logits."""

from typing import Any

import cupy

from minigrad.backend.devices import Array
from minigrad.backend.dtypes import bfloat16, float32
from minigrad.backend.replacements import replaces, require
from minigrad.cuda.copies import listed
from minigrad.cuda.launching import by_value, ceil_div, empty, program
from minigrad.cuda.products.tiled import STAGES, TILE, can_tile, launch_tiled

FILE = "losses/exponentials"


@replaces("softmax_terms")
def softmax_terms(x: Array, weight: Array, labels: Array, labelling: Any) -> tuple[Array, ...]:
    rows, columns = len(x), len(weight)
    suits = x.dtype == bfloat16 and can_tile(len(x), x.shape[1], columns, x.dtype)
    require(suits, "the kernel is for bfloat16 on Hopper")
    losses, factors, picked = (empty(rows, float32) for _ in range(3))
    tops, others = cupy.zeros(rows, float32), empty((ceil_div(columns, TILE), rows), float32)
    notes = by_value("3q", tops.data.ptr, picked.data.ptr, others.data.ptr)
    labels, terms, classes = listed(labels), empty((rows, columns), x.dtype), labelling.classes
    for again in (0, 1):
        launch_tiled(FILE, "exponentials", x, weight, columns, labels, terms, notes, classes, again)
    numbers = rows, columns, classes, int(labelling.ignore_index), float(labelling.smoothing)
    kernels = program(FILE, T=x.dtype, STAGES=STAGES)
    kernels.each("finish_rows", 32 * rows, notes, labels, terms, losses, factors, *numbers)
    return losses, terms, factors.reshape(rows, 1)
