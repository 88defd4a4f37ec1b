"""Models, written with minigrad's public API only."""

import importlib
from types import ModuleType


def __getattr__(name: str) -> ModuleType:
    if name in ("gcn", "gpt", "resnet", "transformer", "unet"):  # each loads when it is wanted
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
