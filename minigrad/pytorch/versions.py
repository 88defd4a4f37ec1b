"""`__version__`, which programs compare with text or a tuple to choose what to call."""

import re
from typing import Any


class Version(str):
    """Text that is ordered by its numbers, so that 2.13 comes after 2.9."""

    __slots__ = ()

    def __lt__(self, other: Any) -> bool:
        return _numbers(self) < _numbers(other)

    def __gt__(self, other: Any) -> bool:
        return _numbers(self) > _numbers(other)

    def __le__(self, other: Any) -> bool:
        return not self > other

    def __ge__(self, other: Any) -> bool:
        return not self < other


def _numbers(version: Any) -> list[int]:
    text = ".".join(map(str, version)) if isinstance(version, tuple) else str(version)
    return [int(x) for x in (*re.findall(r"\d+", text), 0, 0, 0)[:3]]


VERSION = Version("2.13.0+minigrad")  # of the PyTorch that we follow

NAMES: dict[str, dict[str, Any]] = {
    "": {"__version__": VERSION},
    "torch_version": {"TorchVersion": Version, "__version__": VERSION},
    "version": {"__version__": VERSION},
}
