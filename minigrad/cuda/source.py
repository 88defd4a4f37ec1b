"""The text that NVRTC compiles: a .cu file, specialised by types and constants. Needs no GPU."""

from importlib.resources import files

import numpy as np

from minigrad.backend import dtypes
from minigrad.backend.dtypes import DType

OPTIONS = ("-std=c++17",)

C_TYPES = {
    dtypes.float64: "double",
    dtypes.float32: "float",
    dtypes.float16: "f16",
    dtypes.bfloat16: "bf16",
    dtypes.int64: "i64",
    dtypes.int32: "int",
    dtypes.int16: "short",
    dtypes.int8: "signed char",
    dtypes.uint8: "unsigned char",
    dtypes.bool_: "bool",
}


def specialised(file: str, **constants: DType | int) -> str:
    """`file`.cu, after common.cuh and a definition of each dtype as a type and each int."""
    definitions = [
        f"using {name} = {C_TYPES[value]};"
        if isinstance(value, np.dtype)
        else f"constexpr int {name} = {int(value)};"
        for name, value in constants.items()
    ]
    common, body = (files(__package__) / name for name in ("common.cuh", f"{file}.cu"))
    parts = common.read_text("utf-8"), *definitions, f'#line 1 "{file}.cu"', body.read_text("utf-8")
    return "\n".join(parts)
