"""Python imports this as it starts. It makes `torch` mean minigrad, once something asks for it."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from importlib.metadata import Distribution, DistributionFinder
from pathlib import Path
from types import ModuleType
from typing import Any

VERSION = "2.13.0+minigrad"  # as in versions.py, which this file must not import


class TorchDistribution(Distribution):
    """Libraries ask the installed packages for PyTorch's version before they import it."""

    def read_text(self, filename: str) -> str | None:
        files = {"METADATA": f"Name: torch\nVersion: {VERSION}\n", "top_level.txt": "torch\n"}
        return files.get(filename)

    def locate_file(self, path: Any) -> Any:
        return Path(__file__).parent / path


class TorchFinder(DistributionFinder):
    """Gives `torch.x` the very module that is `minigrad.x`."""

    def find_distributions(self, context: Any = None) -> list[Distribution]:
        return [TorchDistribution()] if getattr(context, "name", None) in (None, "torch") else []

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name.partition(".")[0] != "torch":
            return None
        if name != "torch":
            importlib.import_module(_ours(name))  # which raises if there is none
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        importlib.import_module(_ours(module.__name__))
        if module.__name__ == "torch":
            sys.modules["minigrad.pytorch.dtypes"].split_names_as_pytorch()
        sys.modules["minigrad.pytorch.paths"].complete_inner_modules()
        # Python binds a module that it loads to its parent, where it could hide a function of the
        # same name. So all that are loaded already get their second name at once.
        for name, ours in list(sys.modules.items()):
            if name.partition(".")[0] == "minigrad":
                sys.modules["torch" + name.removeprefix("minigrad")] = ours


def _ours(name: str) -> str:
    return "minigrad" + name.removeprefix("torch")


def _run_hidden_sitecustomize() -> None:
    """This file hides any other of its name, such as a Linux distribution's."""
    sys.path[:] = [folder for folder in sys.path if Path(folder) != Path(__file__).parent]
    this = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ModuleNotFoundError as error:
        sys.modules[__name__] = this
        if error.name != __name__:
            raise


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, TorchFinder())
    _run_hidden_sitecustomize()
