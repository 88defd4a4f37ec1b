"""Cross-entropy and its gradient in one kernel."""

from typing import Any

import cupy

from minigrad.backend.devices import Array
from minigrad.backend.dtypes import widened
from minigrad.backend.replacements import replaces, require
from minigrad.cuda.launching import dense, pack_size, program


@replaces("entropy.loss_and_slope")
def loss_and_slope(
    logits: Array, labels: Array, labelling: Any, with_slope: bool
) -> tuple[Array, Array | None]:
    rows, classes = logits.shape
    require(max(rows, classes) < 2**30, "there must be fewer than 2**30 rows and classes")
    losses = cupy.empty(rows, widened(logits.dtype))
    slope = cupy.empty(logits.shape, logits.dtype) if with_slope else None
    team = 32 if classes <= 1024 else 256 if classes <= 16384 else 1024
    kernels = program(
        "cross_entropy", T=logits.dtype, Real=losses.dtype, PACK=pack_size(classes), TEAM=team
    )
    numbers = classes, int(labelling.ignore_index), float(labelling.smoothing)
    arrays = dense(logits), dense(labels), losses, slope
    kernels.launch("loss_and_slope", rows, team, *arrays, *numbers)
    return losses, slope
