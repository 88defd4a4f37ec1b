"""Cross-entropy and its gradient in one kernel."""

from typing import Any

from minigrad.backend.devices import Array
from minigrad.backend.dtypes import widened
from minigrad.backend.replacements import replaces, require
from minigrad.cuda.copies import dense
from minigrad.cuda.launching import ceil_div, empty, in_place_of, pack_size, program


@replaces("loss_and_slope")
def loss_and_slope(
    logits: Array, labels: Array, labelling: Any, with_slope: bool
) -> tuple[Array, Array | None]:
    logits = dense(logits)
    slope = in_place_of(logits) if with_slope else None
    return _run(logits, labels, labelling, None, slope), slope


@replaces("cross_entropy_backward")
def cross_entropy_backward(
    logits: Array, labels: Array, labelling: Any, dlosses: Array, is_spare: bool
) -> Array:
    logits, scales = dense(logits), dense(dlosses, widened(logits.dtype))
    slope = logits if is_spare else in_place_of(logits)
    _run(logits, labels, labelling, scales, slope)
    return slope


def _run(
    logits: Array, labels: Array, labelling: Any, scales: Array | None, slope: Array | None
) -> Array:
    rows, classes = logits.shape
    require(max(rows, classes) < 2**30, "there must be fewer than 2**30 rows and classes")
    losses = empty(rows, widened(logits.dtype))
    team, pack = 32 if classes <= 1024 else 256, pack_size(classes)
    held = min(ceil_div(classes, team * pack), 16, 256 // (pack * logits.itemsize))  # 64 registers
    types = {"T": logits.dtype, "Real": losses.dtype}
    kernels = program(
        "losses/cross_entropy",
        **types,
        PACK=pack,
        TEAM=team,
        HELD=held,
        PADDED=labelling.classes < classes,
    )
    numbers = classes, labelling.classes, int(labelling.ignore_index), float(labelling.smoothing)
    arrays = logits, dense(labels), scales, losses, slope
    kernels.launch("loss_and_slope", rows, team, *arrays, *numbers)
    return losses
