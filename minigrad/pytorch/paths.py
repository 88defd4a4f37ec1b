"""Put each of PyTorch's names at its path, and explain the absence of the others."""

import importlib
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from minigrad.pytorch import (
    aliases,
    compiling,
    complex_numbers,
    derivatives,
    dtypes,
    foreach,
    fourier,
    global_hooks,
    graph,
    library,
    markers,
    matrices,
    methods,
    missing,
    older,
    overrides,
    places,
    processes,
    profiler,
    pytree,
    scans,
    seeds,
    settings,
    stand_ins,
    storages,
    tensor_types,
    unavailable,
    versions,
)

TABLES = (
    aliases,
    complex_numbers,
    derivatives,
    dtypes,
    foreach,
    fourier,
    global_hooks,
    library,
    markers,
    matrices,
    methods,
    older,
    overrides,
    places,
    processes,
    profiler,
    pytree,
    scans,
    seeds,
    settings,
    storages,
    tensor_types,
    unavailable,
    versions,
)
# Our modules at PyTorch's paths that `import minigrad` does not load.
LATE = "distributed", "distributions", "testing", "utils"
# Our other modules in which programs look for PyTorch's names.
SHARED = (
    "autograd",
    "compiler",
    "cuda",
    "linalg",
    "nn",
    "nn.functional",
    "nn.init",
    "nn.utils",
    "optim",
    "optim.lr_scheduler",
    "serialization",
    "sparse",
    "special",
)
# Packages that gather their names from files which are named as PyTorch's are.
GATHERING = {
    f"minigrad.{path}"
    for path in ("distributions", "nn.modules", "nn.utils", "optim", "utils.data")
}

_names: dict[str, dict[str, Any]] = defaultdict(dict, {path: {} for path in (*SHARED, *LATE)})


def install() -> None:
    methods.attach()
    dtypes.attach()
    compiling.attach()
    complex_numbers.attach()
    graph.attach()
    for name in ("linalg", "special"):
        sys.modules[f"minigrad.{name}"] = getattr(sys.modules["minigrad"], name)
    importlib.import_module("minigrad.cuda.random")  # Our package has a path that PyTorch has too.
    for table in TABLES:
        for path, names in table.NAMES.items():
            _names[path] |= names
    for path in sorted(_names):
        if path.partition(".")[0] not in LATE:
            _complete(path)
    finder = _Finder({f"minigrad.{path}": partial(_complete_late, path) for path in LATE})
    finder.actions["einops._backends"] = _teach_einops
    for name in finder.actions.keys() & sys.modules.keys():
        finder.actions[name]()
    sys.meta_path.insert(0, finder)
    sys.meta_path.append(_Explainer())


def _complete(path: str) -> ModuleType:
    """The module at this path, with the tables' names. It is made if we have no file for it."""
    name = f"minigrad.{path}".rstrip(".")
    if (module := sys.modules.get(name)) is None:
        module = sys.modules[name] = ModuleType(name)
        module.__spec__ = ModuleSpec(name, None, is_package=True)
        parent, _, last = path.rpartition(".")
        vars(_complete(parent)).setdefault(last, module)
    own = {"__getattr__": partial(_looked_up, name), "__path__": []}
    for key, value in (own | _names.get(path, {})).items():
        vars(module).setdefault(key, value)
    return module


def _looked_up(module: str, name: str) -> Any:
    if module.startswith("minigrad.nn.parallel") and name == "DistributedDataParallel":
        return importlib.import_module("minigrad.distributed").DistributedDataParallel
    if (module, name) == ("minigrad.cuda", "_initialized"):  # a flag whose value changes
        return _names["cuda"]["is_initialized"]()
    package = module.rpartition(".")[0]
    if package in GATHERING and name in sys.modules[package].__all__:
        return getattr(sys.modules[package], name)  # We keep it in another of the package's files.
    return stand_ins.looked_up(module, name)


def complete_inner_modules() -> None:
    """For `minigrad run`: libraries also import from the files inside PyTorch's packages."""
    for name, module in list(sys.modules.items()):
        if name.rpartition(".")[0] in GATHERING:
            vars(module).setdefault("__getattr__", partial(_looked_up, name))


def _complete_late(root: str) -> None:
    _names[root] |= aliases.of_late_module(root)
    for path in sorted(_names):
        if path.partition(".")[0] == root:
            _complete(path)


def _teach_einops() -> None:
    importlib.import_module("minigrad.pytorch.einops_backend")


class _Finder:
    """Runs an action once its module has been imported."""

    def __init__(self, actions: dict[str, Callable[[], None]]) -> None:
        self.actions = actions

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self.actions or (spec := PathFinder.find_spec(name, path)) is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_act(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name:
                self.actions[name]()

        loader.exec_module = execute_and_act
        return spec


class _Explainer:
    """Python asks this last, so for one of our paths it means that the import has failed."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        parent, _, last = name.rpartition(".")
        root, _, rest = parent.partition(".")
        if root == "minigrad" and stand_ins.is_needed():
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        if root == "minigrad" and rest in _names:
            # Without the module's name, `from minigrad import x` lets this message through.
            raise ModuleNotFoundError(missing.message(parent, last))
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(_looked_up, module.__name__)
