"""A whole run: from a config to a folder, and from that folder back to a model."""

import logging
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from minigrad.data.errors import InputError
from minigrad.training import components
from minigrad.training.checkpoints import load_weights
from minigrad.training.config import Config
from minigrad.training.documents import CommandLineText, Document, read_document, with_override
from minigrad.training.files import read_arrays, write_json
from minigrad.training.folder import RunFolder
from minigrad.training.loop import Trainer
from minigrad.training.sections import checked_arguments, validate
from minigrad.training.task import Task
from minigrad.training.translation import Translation

log = logging.getLogger(__name__)

TASKS: dict[str, type[Task]] = {"translation": Translation}


def train(recipe: str | Path, overrides: Sequence[str] = ()) -> Path:
    """Train or resume from a YAML file or a shipped recipe's name. Return the run's folder."""
    config = load_config(recipe, overrides)
    device = components.choose_device(config.device)
    folder = RunFolder(config.output)
    resuming = folder.can_resume()
    if resuming:
        folder.check_same_settings(_stored_config(folder), config)
    task = TASKS[config.task](config, device, folder.path if resuming else None)
    trainer = Trainer(config, task, device, folder)
    if resuming:
        folder.check_same_files(config, task.digests)
        trainer.restore()
    else:
        folder.create(config, task.digests, task.files)
    folder.write_config(config)

    size = sum(parameter.numel() for parameter in trainer.model.parameters())
    log.info(f"Training {size:,} parameters on {device}, into {folder.path}")
    trainer.run()
    trainer.export()
    write_json(folder.scores, task.report(trainer.model.eval()))
    return folder.path


def load_run(folder: str | Path, device: str = "auto") -> Any:
    """A finished run's model, ready to use: `load_run(folder).translate(lines, beam=5)`.

    A run with a user's own model imports that model's code.
    """
    run = RunFolder(Path(folder))
    run.read_manifest()
    if not run.weights.exists():
        raise InputError(f"{folder} has no {run.weights.name} yet. Let its training finish.")
    config = _stored_config(run)
    loaded = TASKS[config.task].load(config, run.path, components.choose_device(device))
    load_weights(loaded.model, read_arrays(run.weights)[0], run.weights)
    loaded.model.eval()
    return loaded


def load_config(recipe: str | Path, overrides: Sequence[str] = ()) -> Config:
    file = _find_recipe(recipe)
    document = {"output": CommandLineText(Path("runs", file.stem))} | read_document(file)
    for override in overrides:
        document = with_override(document, override)
    return _with_arguments_checked(_validated(document, file), file)


def _find_recipe(recipe: str | Path) -> Path:
    if Path(recipe).is_file():
        return Path(recipe)
    shipped = {p.stem: p for p in Path(str(resources.files("minigrad.configs"))).glob("*.yaml")}
    if str(recipe) not in shipped:
        raise InputError(
            f"{recipe} is no file, nor a shipped recipe: {', '.join(sorted(shipped))}."
        )
    return shipped[str(recipe)]


def _stored_config(folder: RunFolder) -> Config:
    config = _validated(read_document(folder.config), folder.config)
    if config.model.file:
        class_name = config.model.name.rpartition(":")[2]
        config.model.name = f"{folder.model_code.absolute()}:{class_name}"
    return _with_arguments_checked(config, folder.config)


def _validated(document: Document, file: Path) -> Config:
    task = str(document.get("task", Config.model_fields["task"].default))
    if task not in TASKS:
        raise InputError(
            f"{file}: task: there is no task {task!r}. Choose from: {', '.join(TASKS)}."
        )
    return validate(TASKS[task].config_type, document, file)


def _with_arguments_checked(config: Config, file: Path) -> Config:
    """Defaults are filled in, so that a run stays the same if a later release changes one."""
    model_class = components.find_model_class(config.model)
    optimizer_class = components.OPTIMIZERS[config.optimizer.name]
    for section, settings, target, skip in [
        ("model.", config.model, model_class, TASKS[config.task].model_argument_names),
        ("optimizer.", config.optimizer, optimizer_class, ("params",)),
    ]:
        settings.arguments.update(
            checked_arguments(target, settings.arguments, skip, file, section)
        )
    return config
