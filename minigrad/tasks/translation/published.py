"""Published translation models: which family one is of, and the files of its tokenizer."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from minigrad.data.errors import InputError
from minigrad.data.published_tokenizers import Sides, marian_tokenizer, t5_tokenizer
from minigrad.models._pretrained import fetch, find, load_json
from minigrad.training.storage.folder import RunFolder


class Family(NamedTuple):
    tokenizer: Callable[[Mapping[str, bytes]], Sides]
    needed: tuple[str, ...]  # its files
    optional: tuple[str, ...]


# By config.json's model_type, which is also their `model.name`.
FAMILIES = {
    "t5": Family(t5_tokenizer, (), ("tokenizer.json", "spiece.model", "tokenizer_config.json")),
    "marian": Family(
        marian_tokenizer,
        ("source.spm", "target.spm", "vocab.json", "tokenizer_config.json"),
        ("target_vocab.json",),
    ),
}
# Only transformers reads these. They are kept so that a fine-tuned model can go back whole.
KEPT = ("generation_config.json", "special_tokens_map.json", "added_tokens.json")


def is_published(name: str | Path) -> bool:
    """A slip in the name of a run, such as runs/nmae, is not taken to the hub."""
    folder = Path(name)
    if folder.exists():
        return (folder / "config.json").exists() and not RunFolder(folder).manifest.exists()
    return _may_be_hub_name(name) and not folder.parent.exists()


def advice_on_name(name: str | Path) -> str:
    """Why a name that is nothing on the disk was not looked for on the hub, if that may help."""
    if _may_be_hub_name(name):
        return f" The folder {Path(name).parent} here hides any Hugging Face name that starts so."
    if len(Path(name).parts) == 1:
        return " A Hugging Face name starts with its owner, as in google-t5/t5-small."
    return ""


def _may_be_hub_name(name: str | Path) -> bool:
    return isinstance(name, str) and bool(re.fullmatch(r"(?!runs/)\w[\w.-]*/\w[\w.-]*", name))


def family_of(name: str | Path) -> str:
    with explained():
        found = load_json(name).get("model_type")
    if found is None and Path(name, "model.bin").exists():
        raise InputError(
            f"{name} is a CTranslate2 model, which minigrad cannot read. "
            "One that minigrad exported has a translate.py that runs it."
        )
    if not isinstance(found, str) or found not in FAMILIES:
        raise InputError(
            f"{name} has the model_type {found!r}, but the published translators that minigrad "
            f"loads are {' and '.join(FAMILIES)}."
        )
    return found


def read_tokenizer(name: str | Path) -> tuple[Sides, dict[str, bytes]]:
    """The model's tokenizer, and its files other than weights."""
    family = FAMILIES[family_of(name)]
    with explained():
        paths = fetch(name, "config.json", *family.needed)
        paths += filter(None, (find(name, file) for file in (*family.optional, *KEPT)))
        files = {path.name: path.read_bytes() for path in paths}
    try:
        return family.tokenizer(files), files
    except KeyError as missing:
        raise InputError(f"cannot read the tokenizer of {name}: it has no {missing}.") from None
    except Exception as error:  # `tokenizers` raises plain Exceptions.
        raise InputError(f"cannot read the tokenizer of {name}: {error}") from None


@contextmanager
def explained() -> Iterator[None]:
    """Raise what is wrong with a model's files as an InputError."""
    try:
        yield
    except (OSError, ValueError) as error:
        raise InputError(str(error)) from None
