"""Copies from the GPU for which the host does not wait until it needs them."""

from collections.abc import Callable

import numpy as np

from minigrad.backend.devices import Array, namespace, report


def start_download(array: Array) -> Callable[[], Array]:
    """A function that gives the array's present values. It waits for no work that comes later."""
    if isinstance(array, np.ndarray):
        copy = array.copy()
        return lambda: copy
    report("transfer")
    xp = namespace(array)
    pinned = xp.cuda.alloc_pinned_memory(array.nbytes)
    values = np.frombuffer(pinned, array.dtype, array.size).reshape(array.shape)
    array.get(out=values, blocking=False)
    copied = xp.cuda.Event(disable_timing=True)
    copied.record()

    def wait() -> Array:
        copied.synchronize()
        return values

    return wait
