"""YAML files and key=value overrides as nested dicts."""

from collections.abc import Iterator
from io import StringIO
from pathlib import Path
from typing import Any, TypeAlias

from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from minigrad.autograd.tree import map_leaves
from minigrad.data.errors import InputError
from minigrad.data.text import read_text

Document: TypeAlias = dict[str, Any]


class CommandLineText(str):
    """Text from an override: as a path, it starts at the working directory."""


class _Constructor(SafeConstructor):
    """Leaves dates as text."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def read_document(path: Path) -> Document:
    document = _parse(read_text(path), str(path))
    if not isinstance(document, dict):
        raise InputError(f"{path} must hold YAML settings, as lines of `key: value`.")
    return document


def to_yaml(document: Document) -> str:
    yaml, text = YAML(), StringIO()
    yaml.width = 10_000
    yaml.dump(document, text)
    return text.getvalue()


def with_override(document: Document, override: str) -> Document:
    """A copy with one `section.key=value` applied. The value is YAML."""
    key, equals, text = override.partition("=")
    if not (key and equals):
        raise InputError(f"{override!r} is not an override. Write key=value, as in seed=2.")
    value = _parse(text, f"override {override!r}")
    value = map_leaves(lambda v: CommandLineText(v) if isinstance(v, str) else v, value)
    return with_value(document, key, value)


def with_value(document: Document, key: str, value: Any) -> Document:
    """A copy with the value of one dotted key replaced."""
    return _with_value(document, key.split("."), value)


def leaves(document: Document, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every dotted key with its value."""
    for key, value in document.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _with_value(section: Any, keys: list[str], value: Any) -> Any:
    # Copying keeps an edit from reaching other sections that share this one by a YAML anchor.
    if not keys:
        return value
    section = section if isinstance(section, dict) else {}
    return {**section, keys[0]: _with_value(section.get(keys[0]), keys[1:], value)}


def _parse(text: str, name: str) -> Any:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        return yaml.load(text)
    except MarkedYAMLError as error:
        problem = error.problem
        if isinstance(error, DuplicateKeyError):
            problem = problem.partition(" with value")[0]
        raise InputError(f"{name}, line {error.problem_mark.line + 1}: {problem}") from None
    except (YAMLError, ValueError) as error:
        raise InputError(f"{name}: {str(error).splitlines()[0]}") from None
