"""Gradient clipping and Adam, over all parameters in a few launches."""

from collections.abc import Sequence
from typing import Any

from minigrad.backend.devices import Array
from minigrad.backend.dtypes import bool_, int64, widened
from minigrad.backend.replacements import replaces, require
from minigrad.cuda.copies import dense
from minigrad.cuda.generated import reduce
from minigrad.cuda.launching import THREADS, empty
from minigrad.cuda.optim.multi_tensor import are_all, kernels_for, launches_for


@replaces("sum_of_squares")
def sum_of_squares(tensors: Sequence[Array]) -> Array:
    kernels, launches = kernels_for("optim/adam", tensors), list(launches_for(tensors))
    sums = empty(sum(launch.blocks for launch in launches), widened(tensors[0].dtype))
    done = 0
    for table, _, blocks in launches:
        kernels.launch("sum_squares", blocks, THREADS, table, sums[done:])
        done += blocks
    reduce("sum", sums, total := empty((), sums.dtype), (1, len(sums), 1))
    return total


@replaces("scale_all")
def scale_all(tensors: Sequence[Array], factor: Array) -> None:
    kernels, factor = kernels_for("optim/adam", tensors), dense(factor, widened(tensors[0].dtype))
    for table, _, blocks in launches_for(tensors):
        kernels.launch("scale_all", blocks, THREADS, table, factor)


@replaces("adam_update")
def adam_update(
    params: Sequence[Array],
    grads: Sequence[Array],
    steps: Sequence[Array],
    means: Sequence[Array],
    squares: Sequence[Array],
    controls: Any,
    decoupled: bool,
) -> None:
    kernels = kernels_for("optim/adam", params, *grads, *means, *squares)
    real = widened(params[0].dtype)
    require(are_all(real, [*means, *squares]), "the means must be float32, or float64 for float64")
    require(are_all(int64, steps), "the step counts must be int64")
    scale, skip = dense(controls.scale, real), dense(controls.skip, bool_)
    for table, tensors, blocks in launches_for(params, grads, steps, means, squares):
        kernels.launch("count_steps", 1, tensors, table, skip)
        kernels.launch("adam", blocks, THREADS, table, controls.settings, scale, skip, decoupled)
