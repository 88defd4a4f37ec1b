"""Devices and the GPU's memory, as PyTorch's programs ask about them."""

import importlib
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from minigrad import cuda
from minigrad.autograd.modes import on_host
from minigrad.backend.defaults import Defaults, defaults
from minigrad.backend.devices import CPU, Device, DeviceLike, as_device, count_gpus, namespace
from minigrad.pytorch.markers import always, nothing

OTHER_TYPES = "mps", "xpu", "mtia", "xla", "hpu"


class _MakesDevices(type):
    def __call__(cls, type: DeviceLike, index: int | None = None) -> Device:
        """A device that is not here can be named and compared. To use it raises."""
        name = f"cuda:{type}" if isinstance(type, int) else str(type or "cpu")
        name = name if index is None else f"{name}:{index}"
        kind, _, number = name.partition(":")
        if kind in OTHER_TYPES or (kind == "cuda" and not count_gpus()):
            return Device(kind, int(number) if number else None)
        return as_device(name)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, Device)


if TYPE_CHECKING:
    device = as_device
else:

    class device(metaclass=_MakesDevices):
        """`device("cpu")`, `device("cuda")`, `device("cuda:1")` or `device("cuda", 1)`."""


def get_default_device() -> Device:
    return defaults.device or CPU


def set_default_device(device: DeviceLike) -> None:
    """Where new Variables and layers are made if they name no device."""
    on_host("the default device is set")
    Defaults.device = None if device is None else as_device(device)


def _cupy(device: DeviceLike = None) -> Any:
    return namespace(as_device("cuda" if device is None else device))


def get_device_properties(device: DeviceLike = None) -> SimpleNamespace:
    gpu = as_device("cuda" if device is None else device)
    found = _cupy(gpu).cuda.runtime.getDeviceProperties(gpu.index)
    return SimpleNamespace(
        name=found["name"].decode(),
        major=found["major"],
        minor=found["minor"],
        total_memory=found["totalGlobalMem"],
        multi_processor_count=found["multiProcessorCount"],
    )


def get_device_capability(device: DeviceLike = None) -> tuple[int, int]:
    properties = get_device_properties(device)
    return properties.major, properties.minor


def memory_allocated(device: DeviceLike = None) -> int:
    return _of_memory("allocated_bytes", device) or 0


def memory_reserved(device: DeviceLike = None) -> int:
    return _of_memory("reserved_bytes", device) or 0


def max_memory_reserved(device: DeviceLike = None) -> int:
    return _of_memory("peak_bytes", device) or 0


def reset_peak_memory_stats(device: DeviceLike = None) -> None:
    _of_memory("reset_peak", device)


def empty_cache() -> None:
    _of_memory("empty_cache", None)


def _of_memory(function: str, device: DeviceLike) -> Any:
    """Call a function of `cuda.memory`, if there is a GPU."""
    if not count_gpus():
        return None
    _cupy(device)
    return getattr(importlib.import_module("minigrad.cuda.memory"), function)()


@contextmanager
def on_gpu(device: DeviceLike) -> Iterator[None]:
    """A process has one GPU, so this only checks that it is the one named."""
    if device != -1:
        as_device(device)
    yield


def set_device(device: DeviceLike) -> None:
    """Choose the process's one GPU."""
    as_device(device)


def get_device_module(device: DeviceLike = None) -> Any:
    """`mg.cuda` or `mg.cpu`."""
    kind = str(device or ("cuda" if count_gpus() else "cpu")).partition(":")[0]
    return importlib.import_module(f"minigrad.{kind}")


class Event:
    """A moment in the GPU's work. To record one waits for the work before it."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False) -> None:
        self._time: float | None = None

    def record(self, stream: None = None) -> None:
        cuda.synchronize()
        self._time = time.perf_counter()

    def synchronize(self) -> None:
        pass

    def elapsed_time(self, end_event: "Event") -> float:
        """In milliseconds."""
        if self._time is None or end_event._time is None:
            raise RuntimeError("elapsed_time: record both events first")
        return 1000 * (end_event._time - self._time)


_ABSENT = {"is_available": lambda: False, "device_count": lambda: 0}

NAMES: dict[str, dict[str, Any]] = {
    "cuda": {
        "Event": Event,
        "OutOfMemoryError": MemoryError,
        "current_device": lambda: as_device("cuda").index,
        "device": on_gpu,
        "empty_cache": empty_cache,
        "get_device_capability": get_device_capability,
        "get_device_name": lambda device=None: get_device_properties(device).name,
        "get_device_properties": get_device_properties,
        "is_bf16_supported": lambda including_emulation=True: cuda.is_available(),
        "is_current_stream_capturing": lambda: False,  # No Python runs while we capture a graph.
        "is_initialized": lambda: "cupy" in sys.modules and cuda.is_available(),
        # The pool keeps what is freed, so its size is at least the peak since it was last emptied.
        "max_memory_allocated": max_memory_reserved,
        "max_memory_reserved": max_memory_reserved,
        "reset_max_memory_allocated": reset_peak_memory_stats,
        "reset_peak_memory_stats": reset_peak_memory_stats,
        "mem_get_info": lambda device=None: _cupy(device).cuda.runtime.memGetInfo(),
        "memory_allocated": memory_allocated,
        "memory_reserved": memory_reserved,
        "set_device": set_device,
    },
    "": {"OutOfMemoryError": MemoryError, "get_device_module": get_device_module},
    "cpu": {"device_count": lambda: 1, "is_available": always, "synchronize": nothing},
    "accelerator": {
        "current_accelerator": lambda check_available=False: (
            as_device("cuda") if count_gpus() else None
        ),
        "device_count": cuda.device_count,
        "is_available": cuda.is_available,
        "synchronize": cuda.synchronize,
    },
    "backends.mps": {"is_available": lambda: False, "is_built": lambda: False},
    "mps": _ABSENT,
    "xpu": _ABSENT,
    "version": {"cuda": None, "hip": None},  # of the toolkit that it was compiled with
}
