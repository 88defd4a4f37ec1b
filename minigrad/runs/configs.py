"""From a recipe, or a run's folder, to a checked config and the task that it names."""

import inspect
from collections.abc import Collection, Iterator, Sequence
from importlib import resources
from pathlib import Path

from minigrad.data.errors import InputError
from minigrad.tasks.graphs.node_classification import NodeClassification
from minigrad.tasks.images.classification import Classification
from minigrad.tasks.images.denoising import Denoising
from minigrad.tasks.language_model.task import LanguageModel
from minigrad.tasks.translation.task import Translation
from minigrad.training import components
from minigrad.training.config.classes import find_class, with_classes, with_files_anchored
from minigrad.training.config.schema import Config, ModelSettings
from minigrad.training.config.validation import (
    MUST_BE_GIVEN,
    checked_arguments,
    known_keys,
    validate,
)
from minigrad.training.config.yaml_files import (
    CommandLineText,
    Document,
    read_document,
    with_override,
    with_value,
)
from minigrad.training.limits import check_sizes
from minigrad.training.storage import trust
from minigrad.training.storage.folder import RunFolder
from minigrad.training.storage.paths import with_paths_found
from minigrad.training.task import Task

TASKS: dict[str, type[Task]] = {
    "translation": Translation,
    "language_model": LanguageModel,
    "classification": Classification,
    "denoising": Denoising,
    "node_classification": NodeClassification,
}


def load_config(recipe: str | Path, overrides: Sequence[str] = ()) -> Config:
    file = _find_recipe(recipe)
    document = {"output": CommandLineText(Path("runs", file.stem))} | _read_recipe(file)
    for override in overrides:
        document = with_override(document, override)
    document = _without_needless_files(document)
    document = with_files_anchored(document, file.absolute().parent)
    config = _validated(document, file)
    if chosen := find_task(config.task).choose_settings(config):
        for key, value in chosen.items():
            section, name = key.split(".")
            document[section] = {name: value} | document.get(section, {})
        config = _validated(document, file)
    given = dict(config.model.arguments)
    _check_arguments(config, file)
    if config.model.pretrained:  # Its architecture comes before the class's defaults.
        for key in config.model.arguments.keys() - given.keys():
            del config.model.arguments[key]
    return config


def stored_config(folder: RunFolder, running: Collection[str] = ()) -> Config:
    """Checking a config imports its classes, so they must be trusted, or `running` already."""
    document = folder.read_config()
    trust.require(trust.code_in(document), folder.path, running)
    config = _validated(document, folder.config)
    _check_arguments(config, folder.config)
    return config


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


def inherit_arguments(config: Config, arguments: Document, file: Path) -> None:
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


def _read_recipe(file: Path) -> Document:
    """A run's config.yaml serves as a recipe, and so does a copy of it."""
    run = RunFolder(file.parent)
    if file == run.config and run.manifest.exists():
        return run.read_config()
    return with_paths_found(read_document(file), file.parent)


def _without_needless_files(document: Document) -> Document:
    """A recipe may ask for two training files, and be given a corpus of another kind."""
    train = data.get("train") if isinstance(data := document.get("data"), dict) else None
    if not (isinstance(train, dict) and train.keys() & {"tsv", "dataset"}):
        return document
    asked = {key for key in ("source", "target") if train.get(key) == MUST_BE_GIVEN}
    return with_value(document, "data.train", {k: v for k, v in train.items() if k not in asked})


def _validated(document: Document, file: Path) -> Config:
    task = str(document.get("task", Config.model_fields["task"].default))
    schema = find_task(task).config_type
    return validate(schema, document, file, other_keys=_usual_keys(schema))


def _usual_keys(schema: type[Config]) -> Iterator[str]:
    """What a misplaced key may be meant for, with the default model's and optimizer's arguments."""
    yield from known_keys(schema)
    model_class = components.find_model_class(ModelSettings(name=schema.default_model))
    for section, target in [("model", model_class), ("optimizer", components.OPTIMIZERS["adamw"])]:
        for name, parameter in inspect.signature(target).parameters.items():
            if parameter.default is not parameter.empty:
                yield f"{section}.{name}"


def _check_arguments(config: Config, file: Path) -> None:
    """Defaults are filled in, so that a run stays the same if a later release changes one."""
    model_class = components.find_model_class(config.model)
    from_task = find_task(config.task).model_argument_names
    try:
        inspect.signature(model_class).bind_partial(**dict.fromkeys(from_task))
    except TypeError:
        raise InputError(
            f"model.name: {model_class.__name__}.__init__ must take {' and '.join(from_task)}, "
            f"which the task {config.task} gives its model."
        ) from None
    optimizer_class = components.OPTIMIZERS[config.optimizer.name]
    for section, settings, target, skip in [
        ("model.", config.model, model_class, from_task),
        ("optimizer.", config.optimizer, optimizer_class, ("params",)),
    ]:
        given = with_classes(target, settings.arguments, section)
        others = (key for key in _usual_keys(type(config)) if not key.startswith(section))
        checked = checked_arguments(target, given, skip, file, section, others)
        # A class stays in the config as its name.
        settings.arguments.update({k: v for k, v in checked.items() if not isinstance(v, type)})
    check_sizes(model_class, config.model.arguments)
