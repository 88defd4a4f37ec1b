"""How a section of a config is checked, and how its mistakes are told."""

import difflib
import inspect
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

import pydantic
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from minigrad.autograd.tree import flatten
from minigrad.data.errors import InputError
from minigrad.training.documents import CommandLineText, Document, leaves

MUST_BE_GIVEN = "???"


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True)

    @pydantic.field_validator("*", mode="wrap")
    @classmethod
    def _refuse_true_as_number(cls, given: Any, convert: Callable[[Any], Any]) -> Any:
        value = convert(given)
        if not isinstance(value, Section) and _count_bools(value) < _count_bools(given):
            raise ValueError("should be a number, not true or false")
        return value


def _count_bools(value: Any) -> int:
    found: list[Any] = []
    flatten(value, found)
    return sum(isinstance(leaf, bool) for leaf in found)


def as_path(text: Any) -> Path:
    """Absolute if it came from the command line. One from a file is anchored by its section."""
    if not isinstance(text, str) or not text:
        raise ValueError("should be a path (put ./ before a name that reads as a number)")
    path = Path(text).expanduser()
    return path.absolute() if isinstance(text, CommandLineText) else path


PathSetting = Annotated[Path, BeforeValidator(as_path)]
SectionType = TypeVar("SectionType", bound=Section)


def validate(
    schema: type[SectionType], document: Document, file: Path, within: str = ""
) -> SectionType:
    """The typed section, or an InputError that lists every mistake in it."""
    problems = [
        f"{key}: has no value yet. Add {key}=... to the command."
        for key, value in leaves(document, within)
        if value == MUST_BE_GIVEN
    ]
    if not problems:
        try:
            return schema.model_validate(document, context=file.absolute().parent)
        except ValidationError as error:
            keys = [within + key for key in _known_keys(schema)]
            problems = [_explain(details, within, keys) for details in error.errors()]
    raise InputError(f"{file}:" + (" " if len(problems) == 1 else "\n  ") + "\n  ".join(problems))


def checked_arguments(
    function: Callable[..., Any], given: Document, skip: Iterable[str], file: Path, within: str
) -> Document:
    """`given` checked against a signature, with the defaults that YAML can hold filled in."""
    signature = inspect.signature(function, eval_str=True)
    parameters = [p for p in signature.parameters.values() if p.name not in skip]
    named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    # Aliases, because an argument may have the name of one of BaseModel's methods.
    fields: dict[str, Any] = {
        f"argument_{p.name}": (
            Any if p.annotation is p.empty else p.annotation,
            Field(... if p.default is p.empty else p.default, alias=p.name),
        )
        for p in named
    }
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
    schema = pydantic.create_model(
        "Arguments",
        __base__=Section,
        __cls_kwargs__={"extra": "allow" if takes_any else "forbid"},
        **fields,
    )
    section = validate(schema, given, file, within)
    values = {p.name: getattr(section, f"argument_{p.name}") for p in named}
    values |= section.model_extra or {}
    return {key: value for key, value in values.items() if key in given or _is_plain(value)}


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known key nearest to `name`, or else its section's keys."""
    known = list(known)
    section, _, last = name.rpartition(".")
    siblings = {key.rpartition(".")[2]: key for key in known if key.rpartition(".")[0] == section}
    elsewhere = [key for key in known if key.rpartition(".")[2] == last]
    nearest = elsewhere or [siblings[key] for key in difflib.get_close_matches(last, siblings, 1)]
    if nearest:
        return f"Did you mean {' or '.join(nearest)}?"
    return f"Choose from: {', '.join(siblings)}."


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, str) or _is_finite_float(value)


def _is_finite_float(value: Any) -> bool:
    return type(value) is float and abs(value) < float("inf")


def _known_keys(schema: type[Section]) -> Iterator[str]:
    for name, field in schema.model_fields.items():
        yield field.alias or name
        for inner in (field.annotation, *get_args(field.annotation)):
            if isinstance(inner, type) and issubclass(inner, Section):
                yield from (f"{name}.{key}" for key in _known_keys(inner))


def _explain(details: ErrorDetails, within: str, known: list[str]) -> str:
    key = within + ".".join(map(str, details["loc"]))
    if details["type"] == "extra_forbidden":
        return f"{key}: unknown key. {suggestion(key, known)}"
    if details["type"] == "missing":
        return f"{key}: is required."
    problem = details["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if details["type"] == "model_type":
        problem = "should be a section of `key: value` lines"
    if isinstance(details["input"], dict):
        return f"{key}: {problem}." if key else f"{problem}."
    return f"{key}: {problem}, but is {details['input']!r}."
