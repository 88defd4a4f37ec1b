"""Where an array lives: NumPy holds the CPU's arrays, and CuPy those of the process's one GPU."""

import os
import re
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import Any, TypeAlias

import numpy as np
from numpy import ndarray

from minigrad.backend import meta
from minigrad.backend.defaults import defaults
from minigrad.backend.errors import ArgumentError
from minigrad.backend.uploads import release, upload

Array: TypeAlias = Any  # numpy.ndarray or cupy.ndarray


@dataclass(frozen=True)
class Device:
    """The CPU, one CUDA GPU, or "meta". `mg.device(name)` makes one.

    Inside `with device:`, new Variables are made there.
    """

    type: str
    index: int | None = None

    def __enter__(self) -> "Device":
        outer, defaults.device = defaults.device, as_device(self)
        _thread.outer_defaults += (outer,)
        return self

    def __exit__(self, *exception: object) -> None:
        *rest, defaults.device = _thread.outer_defaults
        _thread.outer_defaults = tuple(rest)
        if not rest:
            del defaults.device

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"


DeviceLike: TypeAlias = Device | str | int | None

CPU, META = Device("cpu"), Device("meta")
CUDA_ERROR_NO_DEVICE = 100


class _Thread(threading.local):
    uses_gpu = False
    outer_defaults: tuple[Device | None, ...] = ()


_gpu: Device | None = None
_thread = _Thread()

# Called once the host has waited for the GPU, to free uploads and to raise kernels' errors.
after_waiting: list[Callable[[], None]] = [release]

# Told of each "launch" and each "transfer", while a profile is being taken.
witnesses: list[Callable[[str], None]] = []


def waited() -> None:
    for check in after_waiting:
        check()


def report(event: str) -> None:
    for witness in witnesses:
        witness(event)


def as_device(name: DeviceLike) -> Device:
    """The device called "cpu", "cuda" or "cuda:N", or GPU number N. None is the default one."""
    if name is None:
        return defaults.device or CPU
    if isinstance(name, Device) and (name is CPU or name is _gpu):
        return name
    name = f"cuda:{name}" if isinstance(name, int) else str(name)
    if name in ("cpu", "cpu:0"):
        return CPU
    if name == "meta":
        return META
    match = re.fullmatch(r"cuda(?::(\d+))?", name)
    if match is None:
        raise ArgumentError(f"unknown device {name!r}: use 'cpu', 'cuda' or 'cuda:N'")
    return _claim_gpu(int(match[1]) if match[1] else None)


@cache
def count_gpus() -> int:
    """How many GPUs CuPy can reach: 0 without CuPy, a driver or a card. Any other fault raises."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not find_spec("cupy"):
        return 0
    try:
        import cupy

        # With no driver at all, counting would report one that is too old.
        return cupy.cuda.runtime.getDeviceCount() if cupy.cuda.runtime.driverGetVersion() else 0
    except (ImportError, RuntimeError) as error:
        if getattr(error, "status", None) == CUDA_ERROR_NO_DEVICE:
            return 0
        raise RuntimeError(
            f"CUDA is installed but does not work: {error}. `minigrad check` says what to install. "
            "To use the CPU, ask for it by name or set CUDA_VISIBLE_DEVICES=-1."
        ) from error


@cache
def compute_capability() -> int:
    """Of the process's GPU, as 90 for Hopper."""
    return int(sys.modules["cupy"].cuda.Device().compute_capability)


def _claim_gpu(index: int | None) -> Device:
    """The first GPU named becomes the process's own, so no operation has to switch devices."""
    global _gpu
    if _gpu is None:
        count = count_gpus()
        if count == 0:
            raise RuntimeError(
                "no CUDA GPU is usable. It takes an NVIDIA driver and the cuda12 or cuda13 "
                "extra: `minigrad check` says what to install."
            )
        if (index or 0) >= count:
            raise ValueError(f"there is no cuda:{index}: this machine has {count} GPU(s)")
        _gpu = Device("cuda", index or 0)
        if index:
            _use_gpu_in_new_threads()
    if index not in (None, _gpu.index):
        raise NotImplementedError(f"a process uses one GPU, and this one has {_gpu} already")
    if not _thread.uses_gpu:
        _use_gpu(_gpu)
    return _gpu


def _use_gpu(gpu: Device) -> None:
    """CUDA keeps a current device for each thread, which is cuda:0 until it is told otherwise."""
    sys.modules["cupy"].cuda.Device(gpu.index).use()
    _thread.uses_gpu = True


def _use_gpu_in_new_threads() -> None:
    """Python calls a profiler as a thread starts. This one runs once, so operations pay nothing."""
    profiler, process = threading.getprofile(), os.getpid()

    def start(*event: Any) -> None:
        sys.setprofile(profiler)
        if os.getpid() == process:  # A forked child cannot use CUDA.
            _claim_gpu(None)

    threading.setprofile(start)


def is_array(value: object) -> bool:
    cupy = sys.modules.get("cupy")
    return (cupy is not None and isinstance(value, cupy.ndarray)) or isinstance(value, ndarray)


def device_of(array: Array) -> Device:
    if isinstance(array, ndarray):
        return META if type(array) is meta.MetaArray else CPU
    return _claim_gpu(array.device.id)


def namespace(place: Array | Device) -> Any:
    """`numpy` or `cupy`, whichever serves this array or device."""
    if isinstance(place, ndarray):
        return meta.namespace if type(place) is meta.MetaArray else np
    if isinstance(place, Device) and place.type != "cuda":
        return np if place.type == "cpu" else meta.namespace
    return sys.modules["cupy"]


def address(array: Array) -> int:
    """Where the array's first element is in its device's memory."""
    return array.ctypes.data if isinstance(array, ndarray) else array.data.ptr


def assign(target: Array, source: Array) -> None:
    """target[...] = source, for one shape and dtype. CuPy's own way takes the host longer."""
    dense = target.flags.c_contiguous and source.flags.c_contiguous
    if isinstance(target, ndarray) or not dense:
        target[...] = source
    else:
        target.data.copy_from_device_async(source.data, source.nbytes)


def transfer(array: Array, device: Device) -> Array:
    """The array on `device`: itself if it is there already. An upload does not wait for the GPU."""
    if device_of(array) == device:
        return array
    if type(array) is meta.MetaArray:
        raise NotImplementedError(meta.NO_VALUES)
    if device is META:
        return meta.MetaArray(array.shape, array.dtype)
    report("transfer")
    if device != CPU:
        _claim_gpu(device.index)
        return upload(array)
    copy = array.get()
    waited()
    return copy
