"""Cross-entropy and its gradient, straight from the product that makes its logits."""

from typing import Any

from minigrad.backend.devices import Array
from minigrad.backend.dtypes import bfloat16, float32, int32
from minigrad.backend.kernels import can_tile
from minigrad.backend.replacements import replaces, require
from minigrad.cuda.copies import dense, listed
from minigrad.cuda.launching import by_value, ceil_div, empty, program
from minigrad.cuda.products.tiled import STAGES, TILE, launch_tiled

FILE = "losses/exponentials"


@replaces("loss_and_factored_slope")
def loss_and_factored_slope(
    x: Array, weight: Array, labels: Array, labelling: Any, with_slope: bool
) -> tuple[Array, ...]:
    rows, columns = len(x), len(weight)
    suits = x.dtype == bfloat16 and can_tile(len(x), x.shape[1], columns, x.dtype)
    require(suits, "the kernel is for bfloat16 on Hopper")
    losses, factors, picked = (empty(rows, float32) for _ in range(3))
    tops, others = empty(rows, int32), empty((ceil_div(columns, TILE), rows), float32)
    notes = by_value("3q", picked.data.ptr, tops.data.ptr, others.data.ptr)
    x, weight, labels = dense(x), dense(weight), listed(labels)
    powers = empty((rows, columns), x.dtype) if with_slope else None
    classes, ignored = labelling.classes, int(labelling.ignore_index)
    kernels = program(FILE, T=x.dtype, STAGES=STAGES)
    kernels.each("pick_logits", 32 * rows, x, weight, labels, notes, *x.shape, classes, ignored)
    for again in (0, 1):
        launch_tiled(
            FILE, "exponentials", x, weight, columns, labels, powers, notes, classes, again
        )
    numbers = rows, columns, classes, ignored, float(labelling.smoothing)
    kernels.each("finish_rows", 32 * rows, notes, labels, powers, losses, factors, *numbers)
    return losses, powers, factors.reshape(rows, 1)
