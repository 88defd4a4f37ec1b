"""Find and read the files of a pretrained model. They are data: nothing in them is executed."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

__all__ = ["fetch", "find", "load_json", "load_weights"]

# For each of a model's parameters, the published weights that it holds, one after another.
Names = dict[str, list[str]]

CONVERSION = (
    "import torch, safetensors.torch as s; "
    "w = torch.load('pytorch_model.bin', 'cpu', weights_only=True); "
    "s.save_file({k: x.contiguous().clone() for k, x in w.items()}, 'model.safetensors')"
)


def fetch(name_or_folder: str | Path, *file_names: str) -> list[Path]:
    """The named files of a folder, or of a Hugging Face model, which are downloaded once."""
    folder = Path(name_or_folder).expanduser()
    if folder.is_dir():
        for file_name in file_names:
            if not (folder / file_name).is_file():
                raise FileNotFoundError(f"the folder {folder} has no {file_name}")
        return [folder / file_name for file_name in file_names]
    if folder.exists() or folder.is_absolute() or str(name_or_folder).startswith("."):
        raise FileNotFoundError(f"{folder} is not a folder with {' and '.join(file_names)}")
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise FileNotFoundError(
            f"{name_or_folder} is not a folder. Loading a model by its Hugging Face name takes "
            "the hub extra: in minigrad's checkout, run pip install -e '.[hub]'"
        ) from None
    try:
        return [Path(hf_hub_download(str(name_or_folder), file_name)) for file_name in file_names]
    except (OSError, ValueError) as error:
        raise FileNotFoundError(
            f"{name_or_folder} is not a folder, and loading it as a Hugging Face name failed: "
            f"{error}"
        ) from error
    except Exception as error:  # The hub lets through the errors of whichever client downloads.
        raise ConnectionError(
            f"the download of {name_or_folder} broke off: {str(error) or type(error).__name__}. "
            "Check the connection, and try again."
        ) from error


def find(name_or_folder: str | Path, file_name: str) -> Path | None:
    """A file that a model may lack."""
    try:
        return fetch(name_or_folder, file_name)[0]
    except FileNotFoundError:
        return None


def load_json(name_or_folder: str | Path, file_name: str = "config.json") -> dict[str, Any]:
    (path,) = fetch(name_or_folder, file_name)
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"cannot read {path}: {error}") from None
    if not isinstance(content, dict):
        raise ValueError(f"cannot read {path}: it holds no JSON object")
    return content


def load_weights(name_or_folder: str | Path) -> dict[str, Any]:
    weights: dict[str, Any] = {}
    for path in _weight_files(name_or_folder):
        try:
            weights |= load_file(path)
        except SafetensorError as error:
            raise ValueError(f"cannot read {path}: {error}") from None
    return weights


def copy_published(weights: dict[str, Any], model: Any) -> None:
    """Fill a model from the weights that its `published_names` gives."""
    names: Names = model.published_names()
    for ours, parameter in model.state_dict().items():
        wanted = (len(parameter) // len(names[ours]), *parameter.shape[1:])
        for name in names[ours]:
            if weights[name].shape != wanted:
                raise ValueError(
                    "the model's config.json and its weights do not fit: "
                    f"{name} has shape {weights[name].shape}, not {wanted}"
                )
    model.load_state_dict(
        {ours: np.concatenate([weights[name] for name in theirs]) for ours, theirs in names.items()}
    )


def first_of(weights: dict[str, Any], *names: str) -> Any:
    """A file holds a tied matrix once, under any one of its names."""
    return weights[next((name for name in names if name in weights), names[0])]


def _weight_files(name_or_folder: str | Path) -> list[Path]:
    """One file, or the shards of a large model."""
    try:
        return fetch(name_or_folder, "model.safetensors")
    except FileNotFoundError as error:
        if not find(name_or_folder, index := "model.safetensors.index.json"):
            raise FileNotFoundError(f"{error}{_advice_on_pickles(name_or_folder)}") from error
    shards = sorted(set(load_json(name_or_folder, index)["weight_map"].values()))
    if any(Path(shard).name != shard for shard in shards):
        raise ValueError(f"the {index} of {name_or_folder} names a file in another folder")
    return fetch(name_or_folder, *shards)


def _advice_on_pickles(name_or_folder: str | Path) -> str:
    folder = Path(name_or_folder).expanduser()
    if folder.is_dir() and (folder / "pytorch_model.bin").exists():
        start = "It has only pickled weights"
        where = "in that folder"
    elif not folder.exists() and find(name_or_folder, "config.json"):
        start = "It may have only pickled weights"
        where = f"in the folder that `hf download {name_or_folder} --local-dir FOLDER` makes"
    else:
        return ""
    return (
        f"\n{start}, which minigrad never loads, as they can run code. To convert them, "
        f'install PyTorch and run this {where}:\n  python -c "{CONVERSION}"'
    )
