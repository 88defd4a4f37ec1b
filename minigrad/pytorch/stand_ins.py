"""Let a library name things that minigrad lacks. To use one of them raises.

A large library imports, subclasses and checks for much that a given program never calls. So under
`minigrad run`, it gets a stand-in for a missing name. A test for the name, with `try` or `hasattr`,
still finds it missing, and so does the program's own file.
"""

import dis
import inspect
import sys
from functools import cache
from types import CodeType
from typing import Any, NoReturn

from minigrad.pytorch import missing

_MACHINERY = {"minigrad", "importlib", "_frozen_importlib", "sitecustomize"}


class MissingError(NotImplementedError, AttributeError):
    """A stand-in was used. A caller that expects the name to be missing catches this too."""


def is_needed() -> bool:
    """Whether the code that is asking for a name is a library's, and would fail without it."""
    frame = inspect.currentframe()
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in _MACHINERY:
        frame = frame.f_back
    if frame is None or sys.modules.get("torch") is not sys.modules["minigrad"]:
        return False
    return frame.f_globals.get("__name__") != "__main__" and _demands(frame.f_code, frame.f_lasti)


@cache
def _demands(code: CodeType, offset: int) -> bool:
    """Whether this instruction takes a name for granted. An import in a function may be a test."""
    tries = vars(dis.Bytecode(code))["exception_entries"]
    if any(entry.start <= offset < entry.end for entry in tries):
        return False
    instruction = dis.opname[code.co_code[offset]]
    if instruction in ("IMPORT_NAME", "IMPORT_FROM"):
        return not code.co_flags & inspect.CO_OPTIMIZED
    return instruction in ("LOAD_ATTR", "LOAD_METHOD")


def looked_up(module: str, name: str) -> Any:
    """For a name that the module, or the stand-in at that path, does not have."""
    if name.startswith("__") or not is_needed():
        raise missing.attribute(module, name)
    return (lambda: False) if name == "is_available" else _stand_in(module, name)


class _StandIn(type):
    """A class with no instances. It may be a base class, an annotation or an item of a table."""

    _complaint: str
    _path: str

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise MissingError(cls._complaint)

    def __bool__(cls) -> bool:
        """A missing switch must not count as on. A library's subclass is true, like any class."""
        return "_path" not in vars(cls) or cls()

    def __getattr__(cls, name: str) -> Any:
        return looked_up(cls._path, name)

    def __getitem__(cls, parameters: Any) -> type:
        return cls


@cache
def _stand_in(module: str, name: str) -> type:
    namespace = {"_complaint": missing.message(module, name), "_path": f"{module}.{name}"}
    return _StandIn(name, (), namespace | {"__module__": module})
