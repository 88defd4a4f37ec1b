"""PyTorch's global switches.

Most only permit a faster way that is less exact or does not repeat. minigrad takes no such way, so
they may be set to anything.
"""

import enum
import importlib
import os
from typing import Any

import numpy as np

from minigrad import cuda
from minigrad.pytorch.markers import always, never, nothing, plain_block

SDPBackend = enum.Enum(
    "SDPBackend", "MATH FLASH_ATTENTION EFFICIENT_ATTENTION CUDNN_ATTENTION OVERRIDEABLE", start=0
)


def set_num_threads(count: int) -> None:
    from threadpoolctl import threadpool_limits

    threadpool_limits(count)


def get_num_threads() -> int:
    from threadpoolctl import threadpool_info

    return max((pool["num_threads"] for pool in threadpool_info()), default=os.cpu_count() or 1)


def set_printoptions(
    precision: int | None = None,
    *,
    sci_mode: bool | None = None,
    profile: str | None = None,
    **options: Any,
) -> None:
    """Variables print as NumPy's arrays do, so this sets NumPy's options."""
    thresholds = {"full": 2**62, "default": 1000, "short": 1000}
    defaults: dict[str, Any] = {"threshold": thresholds[profile]} if profile else {}
    np.set_printoptions(
        precision, suppress=None if sci_mode is None else not sci_mode, **defaults | options
    )


def cudnn_version() -> int | None:
    """As in 91002 for 9.10.2, or None without a GPU."""
    if not cuda.is_available():
        return None
    cudnn, _ = importlib.import_module("minigrad.cuda.libraries.cudnn_convolution").frontend()
    return int(cudnn.backend_version())


_KERNELS = "flash", "mem_efficient", "math", "cudnn"

NAMES: dict[str, dict[str, Any]] = {
    "": {
        "are_deterministic_algorithms_enabled": always,
        "get_float32_matmul_precision": lambda: "highest",
        "get_num_threads": get_num_threads,
        "is_deterministic_algorithms_warn_only_enabled": never,
        "set_float32_matmul_precision": nothing,
        "set_num_interop_threads": nothing,
        "set_num_threads": set_num_threads,
        "set_printoptions": set_printoptions,
        "use_deterministic_algorithms": nothing,
    },
    "__config__": {"show": lambda: "minigrad, on NumPy and CuPy"},
    "backends.cpu": {"get_cpu_capability": lambda: "DEFAULT"},
    "backends.cuda": {"sdp_kernel": plain_block} | {f"enable_{x}_sdp": nothing for x in _KERNELS},
    "backends.cuda.matmul": {"allow_tf32": False, "fp32_precision": "ieee"},
    "backends.cudnn": {
        "allow_tf32": False,
        "benchmark": False,
        "deterministic": True,
        "enabled": True,
        "flags": plain_block,
        "is_available": cuda.is_available,
        "version": cudnn_version,
    },
    "backends.cudnn.conv": {"fp32_precision": "ieee"},
    "backends.mkldnn": {"is_available": never},
    "nn.attention": {"SDPBackend": SDPBackend, "sdpa_kernel": plain_block},
}
