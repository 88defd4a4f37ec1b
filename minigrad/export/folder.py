"""Check that a run can be exported, and write its folder whole or not at all."""

from pathlib import Path
from tempfile import TemporaryDirectory

from minigrad.data.errors import InputError
from minigrad.export import to_ctranslate2, to_transformers
from minigrad.models import marian, t5, transformer
from minigrad.runs import load_run
from minigrad.tasks.translation.translator import Translator

FORMATS = ("ctranslate2", "transformers")
QUANTIZATIONS = ("int8", "float16")


def export(
    run: str | Path,
    folder: str | Path,
    to: str,
    quantization: str | None = None,
    trust_code: bool = False,
) -> None:
    """Write a translation run, or a published model, into a folder that is new or empty."""
    if to not in FORMATS:
        raise InputError(f"there is no format {to!r}. Write {' or '.join(FORMATS)}.")
    if quantization and (to != "ctranslate2" or quantization not in QUANTIZATIONS):
        raise InputError(f"a quantization goes with ctranslate2: {' or '.join(QUANTIZATIONS)}.")
    folder = Path(folder).resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists, and is not an empty folder. Choose another.")
    translator = load_run(run, "cpu", trust_code)
    if not isinstance(translator, Translator):
        raise InputError(f"{run} is not a translation run, and only those can be exported.")
    _check_parts(translator, to)

    try:
        _write(translator, folder, to, quantization)
    except OSError as error:
        raise InputError(f"cannot write {folder}: {error.strerror or error}") from None


def _write(translator: Translator, folder: Path, to: str, quantization: str | None) -> None:
    # A folder that exists may be on another disk than its parent, or in one that is read-only.
    nearest = folder if folder.exists() else folder.parent
    nearest.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".export-", dir=nearest) as temporary:
        (written := Path(temporary, "model")).mkdir()
        if to == "ctranslate2":
            to_ctranslate2.write(translator, written, quantization)
        else:
            to_transformers.write(translator, written)
        if folder.exists():  # It may be someone's working directory, so it stays.
            for path in written.iterdir():
                path.rename(folder / path.name)
        else:
            written.rename(folder)


def _check_parts(translator: Translator, to: str) -> None:
    """The other library knows the shipped formulas, and a class of the user's may have any."""
    model = translator.model
    if type(model) not in (transformer.Transformer, marian.Marian, t5.T5):
        raise InputError(
            f"{to} cannot express the model {type(model).__name__}. "
            "The models that can be exported are transformer, marian and t5."
        )
    usual = {
        "self_attention": transformer.SelfAttention,
        "cross_attention": transformer.CrossAttention,
        "feed_forward": transformer.FeedForward,
    }
    for name, part in model.named_modules() if type(model) is transformer.Transformer else ():
        if type(part) is not usual.get(name.rpartition(".")[2], type(part)):
            raise InputError(f"{to} cannot express {name}, which is a {type(part).__name__}.")
