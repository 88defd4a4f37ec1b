"""What a run's bits depend on, besides its config and data."""

import logging
import platform
from importlib import metadata

import threadpoolctl

from minigrad.backend.devices import CPU, Device, namespace
from minigrad.distributed.ranks import world

log = logging.getLogger(__name__)

GPU_LIBRARIES = (
    *("nvidia-cublas", "nvidia-cuda-nvrtc", "nvidia-cudnn-cu13", "nvidia-nccl-cu13"),
    *("nvidia-cublas-cu12", "nvidia-cuda-nvrtc-cu12", "nvidia-cudnn-cu12", "nvidia-nccl-cu12"),
)


def describe_environment(device: Device) -> dict[str, str]:
    found = {"the number of ranks": str(world.size)}
    if device == CPU:
        blas = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
        kind = blas[0].get("architecture") if blas else None  # which decides BLAS's kernels
        found["the device"] = f"a CPU ({kind or platform.machine()})"
        found["the number of threads"] = str(max((x["num_threads"] for x in blas), default=1))
    else:
        cupy = namespace(device)
        found["the device"] = cupy.cuda.runtime.getDeviceProperties(device.index)["name"].decode()
        found |= {"CuPy": cupy.__version__, "CUDA": str(cupy.cuda.runtime.runtimeGetVersion())}
    names = "minigrad", "numpy", *(GPU_LIBRARIES if device != CPU else ())
    return found | {name: x.version for name in names for x in metadata.distributions(name=name)}


def warn_of_changes(before: dict[str, str], now: dict[str, str]) -> None:
    changed = [key for key in before if now.get(key, before[key]) != before[key]]
    if changed:
        listed = "; ".join(f"{key} was {before[key]} and is now {now[key]}" for key in changed)
        log.warning(f"Bits may differ from those of an unbroken run: {listed}.")
