"""The GPU: a kernel generator, written kernels, NVIDIA's libraries and graph capture.

`codegen/` writes the elementwise kernels and reductions that `generated.py` and `elementwise.py`
launch. The folders named after a subject hold routines that replace formulas, each beside its
kernel. Code here works on arrays, not Variables, and may import only `backend`.

Importing this package loads no GPU library. The first operation on a GPU does that.
"""

from minigrad.backend import devices
from minigrad.backend.replacements import Declined, replaces

__all__ = ["Declined", "device_count", "is_available", "replaces", "synchronize"]


def device_count() -> int:
    return devices.count_gpus()


def is_available() -> bool:
    """Whether there is a GPU. A broken driver raises, so that no program takes the CPU unawares."""
    return device_count() > 0


def synchronize(device: devices.DeviceLike = None) -> None:
    """Wait for the GPU to finish, and raise for any index that it found out of range."""
    gpu = devices.as_device("cuda" if device is None else device)
    devices.namespace(gpu).cuda.runtime.deviceSynchronize()
    devices.waited()
