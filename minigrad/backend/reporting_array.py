"""A NumPy array that says when it has been written to."""

from collections.abc import Callable
from typing import Any

import numpy as np

_WRITING_FUNCTIONS = np.copyto, np.fill_diagonal, np.place, np.put_along_axis, np.putmask


def _reporting(method: Callable[..., Any]) -> Any:
    def call(self: "ReportingArray", *args: Any, **options: Any) -> None:
        method(self, *args, **options)
        self.report()

    return call


class ReportingArray(np.ndarray):
    """It and its views call `report` after each write that NumPy makes. Results are plain."""

    report: Callable[[], None]

    def __array_finalize__(self, parent: Any) -> None:
        is_view = isinstance(parent, ReportingArray) and np.may_share_memory(self, parent)
        self.report = parent.report if is_view else _nothing

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        outputs = options.pop("out", ())
        given = {"out": tuple(map(_plain, outputs))} if outputs else {}
        options = {name: _plain(x) for name, x in options.items()}
        result = getattr(ufunc, method)(*map(_plain, inputs), **given, **options)
        _report(*outputs, *inputs[: method == "at"])
        return outputs[0] if len(outputs) == 1 else result

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        result = super().__array_function__(function, types, args, options)
        _report(options.get("out"), options.get("dst"), *args[: function in _WRITING_FUNCTIONS])
        return result

    __setitem__ = _reporting(np.ndarray.__setitem__)
    fill = _reporting(np.ndarray.fill)
    put = _reporting(np.ndarray.put)
    sort = _reporting(np.ndarray.sort)
    partition = _reporting(np.ndarray.partition)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _plain(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(_plain(self))


def _plain(x: Any) -> Any:
    return x.view(np.ndarray) if isinstance(x, ReportingArray) else x


def _report(*written: Any) -> None:
    for x in written:
        if isinstance(x, ReportingArray):
            x.report()


def _nothing() -> None:
    pass
