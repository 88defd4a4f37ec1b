"""The device, model, optimizer and schedule that a config names."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from minigrad import nn, optim
from minigrad.autograd import Variable
from minigrad.autograd.modes import autocast, no_grad, using
from minigrad.backend.devices import CPU, Device, as_device, compute_capability, count_gpus
from minigrad.backend.dtypes import bfloat16, float16
from minigrad.data.errors import InputError
from minigrad.distributed.ranks import local_device, world
from minigrad.optim import lr_scheduler
from minigrad.training.config.classes import find_class, with_classes
from minigrad.training.config.schema import Config, ModelSettings, Precision
from minigrad.training.limits import parameters_limited
from minigrad.training.muon import MuonWithAdamW, hidden_matrices

MODELS = {
    "transformer": "minigrad.models.transformer:Transformer",
    "marian": "minigrad.models.marian:Marian",
    "t5": "minigrad.models.t5:T5",
    "gpt": "minigrad.models.gpt:GPT",
    "resnet": "minigrad.models.resnet:ResNet",
    "unet": "minigrad.models.unet:UNet",
    "gcn": "minigrad.models.gcn:GCN",
}
# Our optimizers take these so that PyTorch's programs run. None is of use in a config.
NOT_SETTINGS = ("foreach", "fused", "capturable", "differentiable")


def _with_settings_only(optimizer: type[optim.Optimizer]) -> Callable[..., optim.Optimizer]:
    """Its constructor, with the signature that a config is checked against and filled in from."""
    signature = inspect.signature(optimizer, eval_str=True)
    kept = [p for p in signature.parameters.values() if p.name not in NOT_SETTINGS]
    build = partial(optimizer)
    vars(build)["__signature__"] = signature.replace(parameters=kept)
    return build


OPTIMIZERS: dict[str, Any] = {
    "adamw": _with_settings_only(optim.AdamW),
    "adam": _with_settings_only(optim.Adam),
    "adadelta": _with_settings_only(optim.Adadelta),
    "adafactor": _with_settings_only(optim.Adafactor),
    "adagrad": _with_settings_only(optim.Adagrad),
    "adamax": _with_settings_only(optim.Adamax),
    "nadam": _with_settings_only(optim.NAdam),
    "radam": _with_settings_only(optim.RAdam),
    "rmsprop": _with_settings_only(optim.RMSprop),
    "sgd": _with_settings_only(optim.SGD),
    "muon": _with_settings_only(MuonWithAdamW),
}


def choose_device(name: str) -> Device:
    try:
        if name in ("auto", "cuda") and count_gpus():
            return local_device() if world.size > 1 else as_device("cuda")
        return as_device("cpu" if name == "auto" else name)
    except (ValueError, RuntimeError) as error:
        raise InputError(f"device: {error}") from None


def arithmetic(precision: Precision, device: Device) -> using:
    """The context for forward passes. "auto" is bfloat16 on a GPU that has it: Ampere or later."""
    if precision == "auto" and device != CPU:
        return autocast(bfloat16, compute_capability() >= 80)
    return autocast(float16 if precision == "float16" else bfloat16, precision.endswith("16"))


@contextmanager
def evaluating(precision: Precision, device: Device) -> Iterator[None]:
    with no_grad(), arithmetic(precision, device):
        yield


def find_model_class(settings: ModelSettings) -> type[nn.Module]:
    name = MODELS.get(settings.name, settings.name)
    if ":" not in name:
        raise InputError(
            f"model.name: there is no model {name!r}. "
            f"Write {', '.join(MODELS)}, my_file.py:MyModel or package.module:MyModel."
        )
    return find_class(name, "model.name", nn.Module, "subclass of nn.Module")


def build_model(settings: ModelSettings, device: Device, **arguments: Any) -> nn.Module:
    """The config's model, with these arguments besides the config's."""
    model_class = find_model_class(settings)
    given = with_classes(model_class, settings.arguments, "model.")
    try:
        with parameters_limited():
            model = model_class(**arguments, **given)
    except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
        raise InputError(f"model: {error}") from error
    if not hasattr(model, "forward"):
        raise InputError(f"model.name: {model_class.__name__} has no method forward.")
    return model.to(device)


def build_optimizer(config: Config, model: nn.Module) -> optim.Optimizer:
    groups = _parameter_groups(model, config.optimizer.decayed)
    if config.optimizer.name == "muon":
        groups = _with_hidden_apart(groups, hidden_matrices(model))
    try:
        return OPTIMIZERS[config.optimizer.name](groups, **config.optimizer.arguments)
    except (ValueError, NotImplementedError) as error:
        raise InputError(f"optimizer: {error}") from None


def build_schedule(config: Config, optimizer: optim.Optimizer) -> lr_scheduler.LambdaLR:
    warmup_steps = config.schedule.warmup_steps
    if config.schedule.name == "cosine":
        steps, floor = config.training.steps, config.schedule.floor
        return lr_scheduler.CosineLR(optimizer, warmup_steps, steps, floor)
    if config.schedule.name == "inverse_sqrt":
        return lr_scheduler.InverseSqrtLR(optimizer, warmup_steps)
    return lr_scheduler.LambdaLR(optimizer, lambda step: min((step + 1) / max(warmup_steps, 1), 1))


def _parameter_groups(model: nn.Module, decayed: str) -> list[dict[str, Any]]:
    """The parameters that weight decay acts on, and then any others."""
    chosen: list[nn.Parameter] = []
    others: list[nn.Parameter] = []
    for name, parameter in model.named_parameters():
        is_named = decayed == "all" or f"{name}.".startswith(f"{decayed}.")
        is_chosen = parameter.ndim >= 2 if decayed == "matrices" else is_named
        (chosen if is_chosen else others).append(parameter)
    if others and not chosen:
        raise InputError(f"optimizer.decayed: no parameter of the model matches {decayed!r}.")
    return [{"params": chosen}, *([{"params": others, "weight_decay": 0.0}] if others else [])]


def _with_hidden_apart(groups: list[dict[str, Any]], hidden: set[Variable]) -> list[dict[str, Any]]:
    parts = [
        group | {"params": [x for x in group["params"] if (x in hidden) == mark], "hidden": mark}
        for group in groups
        for mark in (True, False)
    ]
    return [part for part in parts if part["params"]]
