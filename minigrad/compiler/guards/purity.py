"""Which code and objects a replay can do without, although it cannot see inside them."""

import re
import sys
import threading
import types
from functools import cache, lru_cache
from typing import Any

import numpy as np

from minigrad.autograd.modes import Mode
from minigrad.backend.defaults import Defaults
from minigrad.backend.devices import Device

# These packages tell `mode.trace` of all that they do, so their Python is not followed.
_CORE = {"autograd", "backend", "compiler", "cuda", "debugging", "functional", "sparse"}
# So do these files, which hold no state that could change a result.
_CORE_FILES = {
    f"pytorch.{name}"
    for name in (
        "dtypes",
        "foreach",
        "methods",
        "missing",
        "overrides",
        "paths",
        "stand_ins",
        "tensor_types",
    )
}
_ARRAY_LIBRARIES = {"numpy", "scipy", "cupy", "cupyx", "ml_dtypes"}
# Their functions in C depend on nothing but their arguments.
_PURE_MODULES = {
    *("builtins", "math", "cmath", "operator", "_operator", "itertools", "functools", "_functools"),
    *("collections", "_collections", "_abc", "_bisect", "_heapq", "_sre", "re", "_weakref"),
    *("weakref", "types", "typing", "_typing", "unicodedata"),
}
_IMPURE_BUILTINS = {"print", "input", "open", "exec", "eval", "breakpoint", "globals", "__import__"}
_PURE_IN_SYS = sys.getrecursionlimit, sys.intern
_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9  # flags of a class

# Values that hold no state, or none that could change a result.
INERT = (
    *(type(None), type(...), type(NotImplemented), bool, int, float, complex, str, bytes, range),
    *(np.generic, np.dtype, np.ufunc, type(np.prod), np.finfo, np.iinfo, Device, re.Pattern),
    *(types.CodeType, types.GenericAlias, types.UnionType, type(threading.Lock())),
    *(types.MemberDescriptorType, types.GetSetDescriptorType, types.WrapperDescriptorType),
    *(types.MethodDescriptorType, types.ClassMethodDescriptorType, type(threading.RLock())),
    *(type(sys.version_info), Mode, Defaults),  # Each recording is for one mode.
)
PURE_CLASSES = np.finfo, np.iinfo, type(np.dtype)  # NumPy's, which only describe dtypes
_STATE_SEEN = np.ndarray, BaseException, threading.local  # Their instances are checked one by one.


@cache
def is_core(module: Any) -> bool:
    package, _, rest = str(module).partition(".")
    return package == "minigrad" and (rest.partition(".")[0] in _CORE or rest in _CORE_FILES)


@cache
def is_array_library(module: Any) -> bool:
    return str(module).partition(".")[0] in _ARRAY_LIBRARIES


@cache
def is_standard(module: Any) -> bool:
    return str(module).partition(".")[0] in sys.stdlib_module_names


def is_ours(module: Any) -> bool:
    return str(module).partition(".")[0] == "minigrad"


def is_foreign(module: Any) -> bool:
    """Whether code is neither minigrad's nor Python's own."""
    return not is_ours(module) and not is_standard(module)


def is_pure(function: Any) -> bool:
    """For a function or a class that is written in C."""
    if isinstance(function, type) and issubclass(function, (*INERT, *_STATE_SEEN)):
        return True
    if function in _PURE_IN_SYS:
        return True
    return function.__module__ in _PURE_MODULES and function.__name__ not in _IMPURE_BUILTINS


@lru_cache(maxsize=1024)
def is_written_in_c(kind: type) -> bool:
    """A class statement adds no fields but its slots, a dict and a list of weak references."""
    if kind.__flags__ & _IMMUTABLE_TYPE or not kind.__flags__ & _HEAP_TYPE:
        return True
    slots = sum(isinstance(x, types.MemberDescriptorType) for x in vars(kind).values())
    return kind.__basicsize__ - (kind.__base__ or object).__basicsize__ > 8 * (slots + 2)
