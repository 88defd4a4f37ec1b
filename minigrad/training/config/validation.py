"""How a section of a config is checked, and how its mistakes are told."""

import difflib
import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args, get_origin

import pydantic
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from minigrad.autograd.tree import flatten
from minigrad.data.errors import InputError
from minigrad.training.config.yaml_files import CommandLineText, Document, Lines, expanded

MUST_BE_GIVEN = "???"
# Other trainers' names for our keys, where the spelling would not lead to them.
SYNONYMS = {
    "learning_rate": "lr",
    "src": "source",
    "tgt": "target",
    "trg": "target",
    "dev": "valid",
}

Keys = tuple[str | int, ...]  # the way to a value: keys, and indices of lists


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
    if not isinstance(text, str) or not text or "\0" in text:
        raise ValueError("should be a path (put ./ before a name that reads as a number)")
    path = expanded(text)
    return path.absolute() if isinstance(text, CommandLineText) else path


PathSetting = Annotated[Path, BeforeValidator(as_path)]
SectionType = TypeVar("SectionType", bound=Section)


def validate(
    schema: type[SectionType],
    document: Document,
    file: Path,
    within: str = "",
    other_keys: Iterable[str] = (),
) -> SectionType:
    """The typed section, or an InputError that lists every mistake in it, each with its line.

    An unknown key may be meant for one of `other_keys`, which are outside the schema.
    """
    start = _keys(within)
    problems = [
        (keys, MUST_BE_GIVEN, f"has no value yet. Add {_dotted(keys)}=... to the command.")
        for keys in _not_given(document, start)
    ]
    if not problems:
        try:
            return schema.model_validate(document, context=file.absolute().parent)
        except ValidationError as error:
            known = [*(within + key for key in known_keys(schema)), *other_keys]
            for details in error.errors():
                keys = (*start, *details["loc"])
                problems.append((keys, details["input"], _explain(details, _dotted(keys), known)))
    lines = Lines(file)
    told = [_with_place(lines, *problem) for problem in problems]
    if len(told) > 1:
        raise InputError("\n  ".join([f"{file}:", *told]))
    raise InputError(f"{file}{',' if told[0].startswith('line ') else ':'} {told[0]}")


def checked_arguments(
    function: Callable[..., Any],
    given: Document,
    skip: Iterable[str],
    file: Path,
    within: str,
    other_keys: Iterable[str] = (),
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
    section = validate(schema, given, file, within, other_keys)
    values = {p.name: getattr(section, f"argument_{p.name}") for p in named}
    values |= section.model_extra or {}
    return {key: value for key, value in values.items() if key in given or _is_plain(value)}


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known key nearest to `name`, or else its section's keys."""
    known = list(dict.fromkeys(known))
    section, _, last = name.rpartition(".")
    siblings = {key.rpartition(".")[2]: key for key in known if key.rpartition(".")[0] == section}
    last = last.lower()
    for synonym in difflib.get_close_matches(last, SYNONYMS, 1, cutoff=0.85):
        last = SYNONYMS[synonym]
    elsewhere = [key for key in known if key.rpartition(".")[2] == last]
    close = [siblings[key] for key in difflib.get_close_matches(last, siblings, 1)]
    nearest = close if last in siblings else elsewhere or close
    if nearest:
        return f"Did you mean {' or '.join(nearest)}?"
    return f"Choose from: {', '.join(siblings)}."


def known_keys(schema: type[Section]) -> Iterator[str]:
    for name, field in schema.model_fields.items():
        yield field.alias or name
        for index, section in _sections_in(field.annotation):
            yield from (f"{name}.{index}{key}" for key in known_keys(section))


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, str) or _is_finite_float(value)


def _is_finite_float(value: Any) -> bool:
    return type(value) is float and abs(value) < float("inf")


def _sections_in(annotation: Any) -> Iterator[tuple[str, type[Section]]]:
    """Each section that a field may hold, with "0." if that is in a list."""
    is_class = get_origin(annotation) is None and isinstance(annotation, type)
    if is_class and issubclass(annotation, Section):
        yield "", annotation
    for argument in get_args(annotation):
        for index, section in _sections_in(argument):
            yield "0." if get_origin(annotation) is list else index, section


def _not_given(value: Any, keys: Keys) -> Iterator[Keys]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _not_given(item, (*keys, key))
    elif isinstance(value, str) and value == MUST_BE_GIVEN:
        yield keys


def _explain(details: ErrorDetails, key: str, known: list[str]) -> str:
    if details["type"] == "extra_forbidden":
        if index := re.search(r"\.\d+\.", key):  # Offer the keys of the same item of a list.
            known = [k.replace(".0.", index[0]) for k in known]
        else:
            known = [k for k in known if ".0." not in k]
        return f"unknown key. {suggestion(key, known)}"
    if details["type"] == "missing":
        return "is required."
    problem = details["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if details["type"] == "model_type":
        problem = "should be a section of `key: value` lines"
    given = details["input"]
    if isinstance(given, dict) or (isinstance(given, list) and details["type"] == "value_error"):
        return f"{problem.removesuffix('.')}."
    return f"{problem}, but is {'empty' if given is None else repr(given):.80}."


def _with_place(lines: Lines, keys: Keys, given: Any, problem: str) -> str:
    """A value that differs from the file's came from the command line, and has no line."""
    line, written = lines.find(keys[:-1] if problem == "is required." else keys)
    is_written = isinstance(given, dict | list) or repr(given) == repr(written)
    place = [f"line {line}"] if line and is_written else []
    return ": ".join([*place, *filter(None, [_dotted(keys)]), problem])


def _keys(dotted: str) -> Keys:
    return tuple(int(key) if key.isdecimal() else key for key in dotted.split(".") if key)


def _dotted(keys: Keys) -> str:
    """A character that cannot be seen is written out."""
    return ".".join(str(key) if str(key).isprintable() else repr(key) for key in keys)
