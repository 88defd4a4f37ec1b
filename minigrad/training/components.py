"""The device, model, optimizer and schedule that a config names."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from minigrad import nn, optim
from minigrad.autograd.modes import autocast, using
from minigrad.backend.devices import CPU, Device, as_device, count_gpus, namespace
from minigrad.backend.dtypes import bfloat16
from minigrad.data.errors import InputError
from minigrad.optim import lr_scheduler
from minigrad.training.config import Config, ModelSettings, Precision

MODELS = {"transformer": "minigrad.models.transformer:Transformer"}
OPTIMIZERS: dict[str, type[optim.Optimizer]] = {
    "adamw": optim.AdamW,
    "adam": optim.Adam,
    "sgd": optim.SGD,
}


def choose_device(name: str) -> Device:
    if name == "auto":
        name = "cuda" if count_gpus() else "cpu"
    try:
        return as_device(name)
    except (ValueError, RuntimeError) as error:
        raise InputError(f"device: {error}") from None


def arithmetic(precision: Precision, device: Device) -> using:
    """The context for forward passes. "auto" is bfloat16 on a GPU that has it: Ampere or later."""
    if precision == "auto" and device != CPU:
        return autocast(bfloat16, int(namespace(device).cuda.Device().compute_capability) >= 80)
    return autocast(bfloat16, precision == "bfloat16")


def find_model_class(settings: ModelSettings) -> type[nn.Module]:
    place, _, class_name = MODELS.get(settings.name, settings.name).rpartition(":")
    if not place or not (settings.file or place[0].isidentifier()):
        raise InputError(
            f"model.name: there is no model {settings.name!r}. "
            f"Write {', '.join(MODELS)}, my_file.py:MyModel or package.module:MyModel."
        )
    try:
        module = _import_file(settings.file) if settings.file else importlib.import_module(place)
    except (ImportError, OSError, SyntaxError) as error:
        raise InputError(f"model.name: cannot import {place}: {error}") from None
    found = getattr(module, class_name, None)
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise InputError(f"model.name: {place} has no subclass of nn.Module called {class_name}.")
    return found


def build_model(settings: ModelSettings, device: Device, **arguments: Any) -> nn.Module:
    model_class = find_model_class(settings)
    try:
        model = model_class(**arguments, **settings.arguments)
    except (ValueError, NotImplementedError) as error:
        raise InputError(f"model: {error}") from None
    return model.to(device)


def build_optimizer(config: Config, model: nn.Module) -> optim.Optimizer:
    try:
        return OPTIMIZERS[config.optimizer.name](model.parameters(), **config.optimizer.arguments)
    except (ValueError, NotImplementedError) as error:
        raise InputError(f"optimizer: {error}") from None


def build_schedule(config: Config, optimizer: optim.Optimizer) -> lr_scheduler.LambdaLR:
    warmup_steps = config.schedule.warmup_steps
    if config.schedule.name == "cosine":
        return lr_scheduler.CosineLR(optimizer, warmup_steps, config.training.steps)
    if config.schedule.name == "inverse_sqrt":
        return lr_scheduler.InverseSqrtLR(optimizer, warmup_steps)
    return lr_scheduler.LambdaLR(optimizer, lambda step: min((step + 1) / max(warmup_steps, 1), 1))


def _import_file(path: Path) -> ModuleType:
    """Run a user's file once, under a name that no installed module has."""
    name = f"<{path}>"
    if name not in sys.modules:
        specification = importlib.util.spec_from_file_location(name, path)
        assert specification is not None and specification.loader is not None
        # Dataclasses look their module up by name while the file runs.
        sys.modules[name] = module = importlib.util.module_from_spec(specification)
        try:
            specification.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
