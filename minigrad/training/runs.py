"""A whole run: from a config to a folder, and from that folder back to a model."""

import inspect
import logging
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import minigrad.functional as F
from minigrad.backend.devices import Device
from minigrad.data.errors import InputError
from minigrad.training import components
from minigrad.training.checkpoints import load_weights
from minigrad.training.classes import find_class, with_classes, with_files_anchored
from minigrad.training.classification import Classification
from minigrad.training.config import Config
from minigrad.training.denoising import Denoising
from minigrad.training.documents import CommandLineText, Document, read_document, with_override
from minigrad.training.files import read_arrays, write_json
from minigrad.training.folder import RunFolder
from minigrad.training.language_model import LanguageModel
from minigrad.training.loop import Trainer
from minigrad.training.node_classification import NodeClassification
from minigrad.training.pretrained import copy_weights, load_pretrained
from minigrad.training.sections import checked_arguments, validate
from minigrad.training.task import Task
from minigrad.training.translation import Translation

log = logging.getLogger(__name__)

TASKS: dict[str, type[Task]] = {
    "translation": Translation,
    "language_model": LanguageModel,
    "classification": Classification,
    "denoising": Denoising,
    "node_classification": NodeClassification,
}


def train(recipe: str | Path, overrides: Sequence[str] = ()) -> Path:
    """Train or resume from a YAML file or a shipped recipe's name. Return the run's folder."""
    config = load_config(recipe, overrides)
    device = components.choose_device(config.device)
    folder = RunFolder(config.output)
    trainer = (_resume if folder.can_resume() else _begin)(config, device, folder)
    folder.write_config(config)

    size = sum(parameter.numel() for parameter in trainer.model.parameters())
    log.info(f"Training {size:,} parameters on {device}, into {folder.path}")
    trainer.run()
    trainer.export()
    write_json(folder.scores, trainer.task.report(trainer.model.eval()))
    return folder.path


def load_run(folder: str | Path, device: str = "auto") -> Any:
    """A finished run's model, ready to use, as in `load_run(folder).translate(lines, beam=5)`.

    A run with a user's own model or task imports its code.
    """
    run = RunFolder(Path(folder))
    run.read_manifest()
    if not run.weights.exists():
        raise InputError(f"{folder} has no {run.weights.name} yet. Let its training finish.")
    config = _stored_config(run)
    loaded = find_task(config.task).load(config, run.path, components.choose_device(device))
    load_weights(loaded.model, read_arrays(run.weights)[0], run.weights)
    loaded.model.eval()
    return loaded


def load_config(recipe: str | Path, overrides: Sequence[str] = ()) -> Config:
    file = _find_recipe(recipe)
    document = {"output": CommandLineText(Path("runs", file.stem))} | read_document(file)
    for override in overrides:
        document = with_override(document, override)
    config = _validated(with_files_anchored(document, file.absolute().parent), file)
    given = dict(config.model.arguments)
    _check_arguments(config, file)
    if config.model.pretrained:  # Its architecture comes before the class's defaults.
        for key in config.model.arguments.keys() - given.keys():
            del config.model.arguments[key]
    return config


def _begin(config: Config, device: Device, folder: RunFolder) -> Trainer:
    F.manual_seed(config.seed)  # for a user's task, and a pretrained model's new layers
    task = find_task(config.task)(config, device, None)
    source = None
    if config.model.pretrained:
        source = load_pretrained(config.model, task.model_arguments)
        _inherit(config, getattr(source, "architecture", {}), folder.config)
    trainer = Trainer(config, task, device, folder)
    if source is not None:
        copy_weights(source, trainer.model)
    folder.create(config, task.digests, task.files)
    return trainer


def _resume(config: Config, device: Device, folder: RunFolder) -> Trainer:
    stored = _stored_config(folder)
    if config.model.pretrained and stored.model.pretrained:
        _inherit(config, stored.model.arguments, folder.config)
    folder.check_same_settings(stored, config)
    F.manual_seed(config.seed)
    task = find_task(config.task)(config, device, folder.path)
    trainer = Trainer(config, task, device, folder)
    folder.check_same_files(config, task.digests)
    trainer.restore()
    return trainer


def _inherit(config: Config, arguments: Document, file: Path) -> None:
    """Give the model those of these arguments that the config leaves open."""
    config.model.arguments.update(arguments | config.model.arguments)
    _check_arguments(config, file)


def _find_recipe(recipe: str | Path) -> Path:
    if Path(recipe).is_file():
        return Path(recipe)
    shipped = {p.stem: p for p in Path(str(resources.files("minigrad.configs"))).glob("*.yaml")}
    if str(recipe) not in shipped:
        raise InputError(
            f"{recipe} is no file, nor a shipped recipe: {', '.join(sorted(shipped))}."
        )
    return shipped[str(recipe)]


def find_task(name: str) -> type[Task]:
    if name in TASKS:
        return TASKS[name]
    if ":" not in name:
        raise InputError(
            f"task: there is no task {name!r}. Write {', '.join(TASKS)} or my_file.py:MyTask."
        )
    found = find_class(name, "task", Task, "subclass of Task")
    if inspect.isabstract(found):
        raise InputError(f"task: {name} lacks {' and '.join(sorted(found.__abstractmethods__))}.")
    return found


def _stored_config(folder: RunFolder) -> Config:
    config = _validated(folder.read_config(), folder.config)
    _check_arguments(config, folder.config)
    return config


def _validated(document: Document, file: Path) -> Config:
    task = str(document.get("task", Config.model_fields["task"].default))
    return validate(find_task(task).config_type, document, file)


def _check_arguments(config: Config, file: Path) -> None:
    """Defaults are filled in, so that a run stays the same if a later release changes one."""
    model_class = components.find_model_class(config.model)
    optimizer_class = components.OPTIMIZERS[config.optimizer.name]
    for section, settings, target, skip in [
        ("model.", config.model, model_class, find_task(config.task).model_argument_names),
        ("optimizer.", config.optimizer, optimizer_class, ("params",)),
    ]:
        given = with_classes(target, settings.arguments, section)
        checked = checked_arguments(target, given, skip, file, section)
        # A class stays in the config as its name.
        settings.arguments.update({k: v for k, v in checked.items() if not isinstance(v, type)})
