"""`torch.multiprocessing`, which is Python's. A Variable that is sent to a process is copied."""

import importlib
from typing import Any

from minigrad.pytorch.markers import nothing
from minigrad.pytorch.missing import unsupported


def _from_python(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(importlib.import_module("multiprocessing"), name)


NAMES: dict[str, dict[str, Any]] = {
    "multiprocessing": {"__getattr__": _from_python, "set_sharing_strategy": nothing}
    | unsupported("multiprocessing", "ProcessContext spawn start_processes")
}
