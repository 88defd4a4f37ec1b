"""The arrays of the device "meta", which have a shape and a dtype but no values.

They are NumPy's arrays on memory that is never written, so it costs nothing and reads as zeros.
Elementwise work is skipped. Other work is done on those zeros, to find the shape of its result.
"""

import math
import mmap
from typing import Any

import numpy as np
from numpy import ndarray

NO_VALUES = (
    "a Variable on the device 'meta' has no values. Give a Module some with to_empty(device=...), "
    "or with load_state_dict(..., assign=True)."
)
MAP_NORESERVE = 0x4000  # Linux then maps more than it has. Python names it only from 3.13.


class MetaArray(ndarray[Any, Any]):
    """Whatever NumPy computes from one of these is one too."""

    def __new__(cls, shape: Any, dtype: Any) -> "MetaArray":
        size = math.prod(np.broadcast_shapes(shape)) * np.dtype(dtype).itemsize
        memory = mmap.mmap(-1, size or 1, mmap.MAP_PRIVATE | MAP_NORESERVE)
        return super().__new__(cls, shape, dtype, memory)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **options: Any) -> Any:
        if outputs := options.get("out"):
            if not isinstance(outputs[0], MetaArray):
                raise RuntimeError(NO_VALUES)
            return outputs[0]
        plain = [x.view(ndarray) if isinstance(x, MetaArray) else x for x in args]
        return without_values(getattr(ufunc, method)(*plain, **options))

    def __array_function__(self, function: Any, *args: Any) -> Any:
        return without_values(super().__array_function__(function, *args))

    def __getitem__(self, index: Any) -> Any:
        return without_values(super().__getitem__(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        pass

    def argmax(self, *args: Any, **options: Any) -> Any:
        return without_values(super().argmax(*args, **options))

    def argmin(self, *args: Any, **options: Any) -> Any:
        return self.argmax(*args, **options)

    def copy(self, order: Any = "C") -> "MetaArray":
        return MetaArray(self.shape, self.dtype)


def without_values(result: Any) -> Any:
    """A result of NumPy's, with a MetaArray in place of each array."""
    if isinstance(result, ndarray | np.generic) and not isinstance(result, MetaArray):
        return MetaArray(result.shape, result.dtype)
    return type(result)(map(without_values, result)) if type(result) in (tuple, list) else result


class _Namespace:
    """Stands for the module `numpy`, and makes MetaArrays."""

    ndarray = MetaArray

    def __getattr__(self, name: str) -> Any:
        if isinstance(found := getattr(np, name), type | np.ufunc) or not callable(found):
            return found
        return lambda *args, **options: without_values(found(*args, **options))


namespace = _Namespace()
