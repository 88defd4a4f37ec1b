"""Other paths and other spellings of things that minigrad has."""

import importlib
import itertools
import math
import os
import re
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial, wraps
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import numpy as np

import minigrad.functional as F
from minigrad.autograd import Context, Variable, modes
from minigrad.autograd.size import Size
from minigrad.backend.defaults import defaults
from minigrad.backend.devices import Device, DeviceLike
from minigrad.backend.dtypes import DType, float16, float64
from minigrad.debugging import detect_anomaly
from minigrad.functional.arguments import check_values
from minigrad.functional.casting import destination
from minigrad.nn.utils import activation_checkpointing
from minigrad.optim.grad_scaler import GradScaler
from minigrad.pytorch.pytree import tree_map_only


def check(condition: Any, message: Any = "a check has failed", kind: Any = RuntimeError) -> None:
    if not condition:
        raise kind(message() if callable(message) else message)


def frombuffer(buffer: Any, *, dtype: DType, count: int = -1, offset: int = 0) -> Variable:
    return Variable(np.frombuffer(buffer, dtype, count, offset))


def parse_to(
    *targets: Any, non_blocking: bool = False, memory_format: Any = None, **options: Any
) -> Any:
    return *destination(*targets, **options), non_blocking, memory_format


def torch_home() -> str:
    """Where libraries keep what they download."""
    cache = os.environ.get("XDG_CACHE_HOME", "~/.cache")
    return str(Path(os.environ.get("TORCH_HOME", f"{cache}/torch")).expanduser())


def progress_bar(*args: Any, **options: Any) -> Any:
    from tqdm import tqdm

    return tqdm(*args, **options)


def scalar_tensor(s: float, *, dtype: DType | None = None, device: DeviceLike = None) -> Variable:
    return F.full((), s, dtype=defaults.dtype if dtype is None else dtype, device=device)


def logspace(
    start: float, end: float, steps: int, base: float = 10.0, *, dtype: Any = None, **options: Any
) -> Variable:
    powers = base ** F.linspace(start, end, steps, dtype=float64, **options)
    return powers.to(defaults.dtype if dtype is None else dtype)


def skip_init(module_cls: Any, *args: Any, device: DeviceLike = "cpu", **kwargs: Any) -> Any:
    """A layer whose parameters have not been given their first values."""
    return module_cls(*args, device="meta", **kwargs).to_empty(device=device)


def sample_dirichlet(concentration: Variable) -> Variable:
    return importlib.import_module("minigrad.distributions").Dirichlet(concentration).sample()


class RemovableHandle:
    """For a library's own dict of hooks, in which it stores one under `id`."""

    _ids = itertools.count()

    def __init__(self, hooks_dict: dict[int, Any]) -> None:
        self.id, self._hooks = next(self._ids), hooks_dict

    def remove(self) -> None:
        self._hooks.pop(self.id, None)


def set_detect_anomaly(mode: bool) -> ExitStack:
    """`detect_anomaly` from now on, or until the end of a `with` block. False ends it."""
    _detecting.close()
    if mode:
        _detecting.enter_context(detect_anomaly())
    return _detecting


_detecting = ExitStack()


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    return device_type in modes.DEFAULT_HALVES and modes.is_autocast_enabled(device_type)


class CudaAutocast(modes.autocast):
    def __init__(self, enabled: bool = True, dtype: DType = float16, cache_enabled: bool = True):
        super().__init__("cuda", dtype, enabled)


class CudaGradScaler(GradScaler):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__("cuda", *args, **options)


def custom_fwd(fwd: Any = None, *, device_type: str, cast_inputs: DType | None = None) -> Any:
    """For a Function's `forward`. `cast_inputs` ends autocast, and converts the floats."""
    if fwd is None:
        return partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)

    def converted(x: Variable) -> Variable:
        eligible = x.is_floating_point() and x.dtype.itemsize < 8 and x.device.type == device_type
        return x.to(cast_inputs) if eligible else x

    @wraps(fwd)
    def forward(ctx: Context, *args: Any) -> Any:
        enabled, dtype = (
            modes.is_autocast_enabled(device_type),
            modes.get_autocast_dtype(device_type),
        )
        if enabled and cast_inputs is not None:
            enabled, args = False, tree_map_only(Variable, converted, args)
        ctx.autocast = modes.autocast(device_type, dtype, enabled)
        return ctx.autocast.call(fwd, ctx, *args)

    return forward


def custom_bwd(bwd: Any = None, *, device_type: str) -> Any:
    """For a Function's `backward`, which then runs under the autocast that `custom_fwd` had."""
    if bwd is None:
        return partial(custom_bwd, device_type=device_type)
    return wraps(bwd)(lambda ctx, *gradients: ctx.autocast.call(bwd, ctx, *gradients))


def of_late_module(root: str) -> dict[str, Any]:
    """The names to add to one of the modules that `import minigrad` does not load."""
    if root == "testing":
        return {"assert_close": importlib.import_module("minigrad.pytorch.closeness").assert_close}
    if root == "distributed":
        from minigrad.distributed.launchers import count_launched
        from minigrad.distributed.ranks import world

        return {
            "is_available": lambda: world.comm is not None or count_launched() > 1,
            "is_initialized": lambda: world.comm is not None,
        }
    return {}


def _edit(name: str) -> Any:
    """`torch.clamp_(x, ...)` is `x.clamp_(...)`."""
    return lambda input, *args, **options: getattr(input, name)(*args, **options)


# Operations of F that PyTorch also has at its top, with the same arguments.
_LAYERS = """adaptive_avg_pool1d avg_pool1d bilinear celu channel_shuffle conv1d conv2d conv3d
    conv_transpose1d conv_transpose2d conv_transpose3d group_norm hardshrink layer_norm max_pool1d
    max_pool2d max_pool3d pairwise_distance pdist pixel_shuffle pixel_unshuffle prelu rms_norm rrelu
    selu threshold"""
_EDITS = """abs ceil clamp clamp_max clamp_min clip cos detach erf exp expm1 fill floor frac
    index_put log log10 log1p log2 logit nan_to_num neg reciprocal round rsqrt sigmoid sin sqrt
    square tanh trunc zero"""
_GRAD_MODES = {
    name: getattr(modes, name)
    for name in ("enable_grad", "inference_mode", "no_grad", "set_grad_enabled")
}
_AMP: dict[str, Any] = {"GradScaler": GradScaler, "autocast": modes.autocast}
_AMP |= {"custom_bwd": custom_bwd, "custom_fwd": custom_fwd}
_AMP |= {"is_autocast_available": lambda device_type: device_type in modes.DEFAULT_HALVES}
_CUDA_AMP: dict[str, Any] = {"GradScaler": CudaGradScaler, "autocast": CudaAutocast}
_CUDA_AMP |= {x.__name__: partial(x, device_type="cuda") for x in (custom_bwd, custom_fwd)}

NAMES: dict[str, dict[str, Any]] = {
    "": {
        "_assert": partial(check, kind=AssertionError),
        "_assert_async": lambda x, message="a check has failed": check_values(message, x.bool()),
        "_check": check,
        "_check_with": lambda kind, condition, message: check(condition, message, kind),
        "_sample_dirichlet": sample_dirichlet,
        "_shape_as_tensor": lambda input: F.tensor(input.shape),
        "detach": Variable.detach,
        "e": math.e,
        "frombuffer": frombuffer,
        "get_autocast_cpu_dtype": partial(modes.get_autocast_dtype, "cpu"),
        "get_autocast_gpu_dtype": partial(modes.get_autocast_dtype, "cuda"),
        "is_autocast_cpu_enabled": partial(modes.is_autocast_enabled, "cpu"),
        "is_autocast_enabled": is_autocast_enabled,
        "logspace": logspace,
        "newaxis": None,
        "scalar_tensor": scalar_tensor,
        "dropout": lambda input, p, train: F.dropout(input, p, train),
    }
    | {name: getattr(F, name) for name in _LAYERS.split()}
    | {f"{name}_": _edit(f"{name}_") for name in _EDITS.split()},
    "_C._nn": {"_parse_to": parse_to},
    "amp": _AMP,
    "amp.autocast_mode": _AMP,
    "amp.grad_scaler": _AMP,
    "autograd": _GRAD_MODES
    | {"detect_anomaly": detect_anomaly, "set_detect_anomaly": set_detect_anomaly},
    "autograd.function": {"FunctionCtx": Context},
    "autograd.grad_mode": _GRAD_MODES,
    "cpu.amp": {"autocast": lambda enabled=True, dtype=None: modes.autocast("cpu", dtype, enabled)},
    "cuda.amp": _CUDA_AMP,
    "cuda.amp.autocast_mode": _CUDA_AMP,
    "cuda.amp.grad_scaler": _CUDA_AMP,
    "hub": {
        "_get_torch_home": torch_home,
        "HASH_REGEX": re.compile(r"-([a-f0-9]*)\."),
        "urlparse": urlparse,
        "get_dir": lambda: f"{torch_home()}/hub",
    },
    "nn.utils": {"skip_init": skip_init},
    "utils.dlpack": {"from_dlpack": F.from_dlpack},
    "utils.hooks": {"RemovableHandle": RemovableHandle},
    "utils.model_zoo": {"tqdm": progress_bar},
    "types": {
        "Device": DeviceLike,
        "Number": int | float | bool,
        "_device": Device,
        "_dtype": np.dtype,
        "_size": Size | Sequence[int],
    },
    "utils.checkpoint": {
        "checkpoint": activation_checkpointing.checkpoint,
        "checkpoint_sequential": activation_checkpointing.checkpoint_sequential,
    },
}
