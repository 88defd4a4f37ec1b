"""R-Drop's loss and its gradients, each in one pass over the logits."""

from typing import Any

from minigrad.backend.devices import Array
from minigrad.backend.dtypes import widened
from minigrad.backend.replacements import replaces, require
from minigrad.cuda.copies import dense
from minigrad.cuda.launching import empty, pack_size, program


@replaces("r_drop_forward")
def r_drop_forward(
    a: Array, b: Array, labels: Array, labelling: Any, weight: float
) -> tuple[Array, Array]:
    losses, summary = (empty(shape, widened(a.dtype)) for shape in (len(a), (len(a), 4)))
    _launch("r_drop_forward", a, b, labels, labelling, weight, losses, summary)
    return losses, summary


@replaces("r_drop_backward")
def r_drop_backward(
    a: Array, b: Array, labels: Array, labelling: Any, weight: float, summary: Array, dlosses: Array
) -> tuple[Array, Array]:
    da, db = empty(a.shape, a.dtype), empty(b.shape, b.dtype)
    given = dense(summary), dense(dlosses, widened(a.dtype))
    _launch("r_drop_backward", a, b, labels, labelling, weight, *given, da, db)
    return da, db


def _launch(
    kernel: str, a: Array, b: Array, labels: Array, labelling: Any, weight: float, *others: Array
) -> None:
    rows, classes = a.shape
    require(max(rows, classes) < 2**30, "there must be fewer than 2**30 rows and classes")
    require(a.dtype == b.dtype, "both logits must have one dtype")
    team, types = 32 if classes <= 1024 else 128, {"T": a.dtype, "Real": widened(a.dtype)}
    kernels = program("losses/r_drop", **types, PACK=pack_size(classes), TEAM=team)
    numbers = classes, int(labelling.ignore_index), float(labelling.smoothing), float(weight)
    kernels.launch(kernel, rows, team, dense(a), dense(b), dense(labels), *others, *numbers)
