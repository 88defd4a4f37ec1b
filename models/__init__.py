"""The shipped models, one to a file. They are installed as `minigrad.models`.

They are written as a user would write them, and may import one another and minigrad's public API.
`_pretrained.py` reads published weights. Users copy these files, and a run's folder stores its copy
and opens with it. So to rename what they import would break those runs.
"""

import importlib
from types import ModuleType


def __getattr__(name: str) -> ModuleType:
    """Each file loads when it is wanted."""
    if name in ("gcn", "gpt", "marian", "resnet", "t5", "transformer", "unet"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
