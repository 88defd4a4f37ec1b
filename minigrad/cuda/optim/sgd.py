"""SGD over all parameters in a few launches."""

from collections.abc import Sequence
from typing import Any

from minigrad.backend.devices import Array
from minigrad.backend.dtypes import bool_, int64, widened
from minigrad.backend.replacements import replaces, require
from minigrad.cuda.copies import dense
from minigrad.cuda.launching import THREADS
from minigrad.cuda.optim.multi_tensor import are_all, kernels_for, launches_for


@replaces("sgd_update")
def sgd_update(
    params: Sequence[Array],
    grads: Sequence[Array],
    steps: Sequence[Array],
    buffers: Sequence[Array],
    controls: Any,
    nesterov: bool,
) -> None:
    kernels, real = kernels_for("optim/sgd", params, *grads, *buffers), widened(params[0].dtype)
    require(are_all(real, buffers), "the momentum must be float32, or float64 for float64")
    require(are_all(int64, steps), "the step counts must be int64")
    scale, skip = dense(controls.scale, real), dense(controls.skip, bool_)
    for table, tensors, blocks in launches_for(params, grads, steps, buffers):
        if steps:
            kernels.launch("count_steps", 1, tensors, table, skip)
        kernels.launch("sgd", blocks, THREADS, table, controls.settings, scale, skip, nesterov)
