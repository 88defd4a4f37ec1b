"""minigrad: a small, exactly repeatable autograd framework. Import it as `mg`.

This file gathers the public names. It loads no GPU library, and nothing of the trainer or of
`distributed`, until they are used. docs/architecture.md lists the packages as layers, each of which
may import only those below it.
"""

import importlib
from math import inf, nan, pi
from typing import TYPE_CHECKING, Any

from minigrad import autograd, cuda, functional, nn, optim, sparse
from minigrad.autograd import (
    Context,
    Function,
    GradcheckError,
    Variable,
    gradcheck,
    gradgradcheck,
    once_differentiable,
)
from minigrad.autograd.modes import (
    autocast,
    enable_grad,
    get_autocast_dtype,
    inference_mode,
    is_grad_enabled,
    no_grad,
    set_grad_enabled,
)
from minigrad.autograd.replaceable import replaceable
from minigrad.autograd.size import Size
from minigrad.backend.dtypes import (
    bfloat16,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
)
from minigrad.backend.dtypes import bool_ as bool
from minigrad.backend.dtypes import float16 as half
from minigrad.backend.dtypes import float32 as float
from minigrad.backend.dtypes import float64 as double
from minigrad.backend.dtypes import int32 as int
from minigrad.backend.dtypes import int64 as long
from minigrad.compiler import compile, compile_report
from minigrad.debugging import detect_anomaly, profile, to_graphviz
from minigrad.functional import linalg, special, toplevel
from minigrad.functional.elementwise.fuse import fuse
from minigrad.functional.random.generator import Generator
from minigrad.functional.toplevel import *  # noqa: F403
from minigrad.optim.grad_scaler import GradScaler
from minigrad.pytorch import paths, stand_ins
from minigrad.pytorch.dtypes import dtype, finfo, get_default_dtype, iinfo, set_default_dtype
from minigrad.pytorch.graph import grad
from minigrad.pytorch.places import device, get_default_device, set_default_device
from minigrad.pytorch.tensor_types import Tensor
from minigrad.serialization import load, save
from minigrad.sparse import sparse_coo_tensor, spmm

if TYPE_CHECKING:
    from minigrad import distributed, distributions, utils

__all__ = [
    "Context",
    "Function",
    "Generator",
    "GradScaler",
    "GradcheckError",
    "Size",
    "Tensor",
    "Variable",
    "autocast",
    "autograd",
    "bfloat16",
    "bool",
    "compile",
    "compile_report",
    "cuda",
    "detect_anomaly",
    "device",
    "distributed",
    "distributions",
    "double",
    "dtype",
    "enable_grad",
    "finfo",
    "float",
    "float16",
    "float32",
    "float64",
    "functional",
    "fuse",
    "get_autocast_dtype",
    "get_default_device",
    "get_default_dtype",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "half",
    "iinfo",
    "inf",
    "inference_mode",
    "int",
    "int8",
    "int16",
    "int32",
    "int64",
    "is_grad_enabled",
    "linalg",
    "load",
    "long",
    "nan",
    "nn",
    "no_grad",
    "once_differentiable",
    "optim",
    "pi",
    "profile",
    "replaceable",
    "save",
    "set_default_device",
    "set_default_dtype",
    "set_grad_enabled",
    "sparse",
    "sparse_coo_tensor",
    "special",
    "spmm",
    "to_graphviz",
    "uint8",
    "utils",
]
__all__ += vars(toplevel)["__all__"]


def __getattr__(name: str) -> Any:
    if name in paths.LATE:
        return importlib.import_module(f"minigrad.{name}")
    if name == "load_run":  # the trainer's libraries load only when it is wanted
        return importlib.import_module("minigrad.runs").load_run
    return stand_ins.looked_up(__name__, name)


paths.install()
