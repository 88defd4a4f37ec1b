"""A run's folder: the names of its files, and how it is laid out, locked and read."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from minigrad.data.errors import InputError
from minigrad.data.text import read_bytes, read_text
from minigrad.training.config.classes import file_of, moved
from minigrad.training.config.schema import Config
from minigrad.training.config.yaml_files import (
    Document,
    leaves,
    map_values,
    read_document,
    to_yaml,
    values_in,
)
from minigrad.training.storage import resuming
from minigrad.training.storage.checkpoints import Checkpoints
from minigrad.training.storage.files import stored_checksum, write_atomically, write_json
from minigrad.training.storage.lock import exclusive
from minigrad.training.storage.manifest import FORMAT, Manifest, Result, file_digest, read_manifest
from minigrad.training.storage.paths import with_paths_found, with_paths_hidden

CONFIG_HEADER = "# A path that starts with <...> is relative to this folder, or to where it was.\n"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest = path / "run.json"
        self.config = path / "config.yaml"
        self.metrics = path / "metrics.jsonl"
        self.scores = path / "scores.json"
        self.weights = path / "model.safetensors"
        self.previous_weights = path / "model.previous.safetensors"
        self.curves = path / "curves.png"
        self.events = path / "tensorboard"
        self.profile = path / "profile.txt"
        self.tokenised = path / "tokenised"
        self.checkpoints = Checkpoints(path / "checkpoints", lambda: self.read_manifest().identity)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other trainers out. A run that never began leaves nothing behind."""
        self.can_resume()  # Put no lock among someone else's files.
        new = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
        self.path.mkdir(parents=True, exist_ok=True)
        with exclusive(self.path):
            had_cache = self.tokenised.exists()
            try:
                yield
            finally:
                began = self.manifest.exists()
                if not had_cache and (not began or self.is_finished()):
                    self.remove_cache()
                if not began:
                    with suppress(OSError):  # A folder that holds anything else stays.
                        (self.path / "run.lock").unlink()
                        for folder in new:
                            folder.rmdir()

    def remove_cache(self) -> None:
        """The cache spells out the training text, so a finished run does not keep it."""
        shutil.rmtree(self.tokenised, ignore_errors=True)

    def read_manifest(self) -> Manifest:
        if not self.manifest.exists():
            raise InputError(f"{self.path} is not a run's folder: it has no {self.manifest.name}.")
        return read_manifest(self.manifest)

    def write_manifest(self, manifest: Manifest) -> None:
        write_json(self.manifest, manifest.model_dump())

    def read_result(self) -> Result:
        """What the final weights are, or an error if they are not this run's."""
        checksum = stored_checksum(self.weights)
        if (result := self.read_manifest().results.get(checksum)) is None:
            raise InputError(
                f"{self.weights} does not fit the model: it is damaged, or does not belong to "
                "this run."
            )
        return result

    def is_finished(self) -> bool:
        """Whether there is a final model, and training has not gone on since it was written."""
        with suppress(InputError):
            return self.read_result().trained_to >= max(self.checkpoints.steps(), default=0)
        return False

    def can_resume(self) -> bool:
        """False if a new run may start here. An error if that would destroy something."""
        if self.manifest.exists():
            self.read_manifest()
            if self.checkpoints.steps():
                return True
            if self.weights.exists():
                raise InputError(
                    f"{self.path} has a model but no checkpoint to resume. Choose another output."
                )
        elif self.path.is_file() or any(map(_is_a_runs_name, self.path.glob("*"))):
            raise InputError(
                f"{self.path} is not a run's folder, and a run would overwrite files in it. "
                "Choose another output."
            )
        return False

    def create(
        self, config: Config, digests: Mapping[str, str], files: Mapping[str, bytes]
    ) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        manifest = Manifest(format=FORMAT, digests={**digests, **_code_digests(config)})
        manifest.files = {name: file_digest(content) for name, content in files.items()}
        manifest.identity = _identity(config, manifest)
        self.write_manifest(manifest)
        for file, key in _user_files(config.to_document()).items():
            self._copy_of(key).parent.mkdir(exist_ok=True)
            write_atomically(self._copy_of(key), file.read_bytes())
        for name, content in files.items():
            (self.path / name).parent.mkdir(exist_ok=True)
            write_atomically(self.path / name, content)

    def upgrade(self, config: Config, files: Mapping[str, bytes]) -> None:
        """Bring a resumed folder to today's format. `files` names what the task keeps in it."""
        manifest = self.read_manifest()
        if manifest.format < FORMAT:
            present = [name for name in files if (self.path / name).exists()]
            manifest.files = {name: file_digest(read_bytes(self.path / name)) for name in present}
            manifest.format, manifest.identity = FORMAT, _identity(config, manifest)
            self.write_manifest(manifest)

    def read_config(self) -> Document:
        """The stored settings, with absolute paths and the run's own copies of the user's files.

        Nothing is imported here. See `trust.require` before using a class that they name.
        """
        document = read_document(self.config)
        model = document.get("model")
        is_plain = all(isinstance(x, str | int | float | None) for _, x in values_in(document))
        if not (is_plain and "task" in document and isinstance(model, dict) and "name" in model):
            raise InputError(f"{self.config} is damaged.")
        keys = _user_files(document)

        def copied(value: object) -> object:
            file = file_of(value)
            return moved(str(value), self._copy_of(keys[file])) if file and file in keys else value

        return with_paths_found(map_values(copied, document), self.path)

    def write_config(self, config: Config) -> None:
        paths = {str(x) for _, x in values_in(config.model_dump()) if isinstance(x, Path)}
        paths.add(config.model.pretrained or "")
        document = with_paths_hidden(config.to_document() | {"output": "."}, paths, self.path)
        write_atomically(self.config, (CONFIG_HEADER + to_yaml(document)).encode())

    def check_own_files(self) -> None:
        """Refuse a tokenizer, or another of the task's files, that the run did not write."""
        for name, expected in self.read_manifest().files.items():
            path = self.path / name
            if not path.is_file():
                raise InputError(f"cannot read {path}: it is missing.")
            if file_digest(path.read_bytes()) != expected:
                raise InputError(f"{path} is damaged, or does not belong to this run.")

    def check_same_settings(self, before: Config, now: Config) -> None:
        as_before = f" `minigrad train {self.config}` resumes it with the settings that it has."
        self._refuse(resuming.changed_settings(before, now), as_before)

    def check_same_files(self, config: Config, digests: Mapping[str, str]) -> None:
        now = {**digests, **_code_digests(config)}
        self._refuse(resuming.changed_content(self.read_manifest().digests, now))

    def _copy_of(self, key: str) -> Path:
        return self.path / ("model.py" if key == "model.name" else f"code/{key}.py")

    def _refuse(self, differences: list[str], advice: str = "") -> None:
        if differences:
            raise InputError(
                f"cannot resume {self.path}: {'; '.join(differences)}. "
                f"Undo that, or add output=NEW_FOLDER to start a new run.{advice}"
            )


def digest(text: str) -> str:
    return file_digest(text.encode())


def _identity(config: Config, manifest: Manifest) -> str:
    """Equal runs get equal identities, so that they write equal files."""
    parts = [resuming.fixed_settings(config), manifest.digests, manifest.files]
    return digest(json.dumps(parts))[:16]


def _user_files(document: Document) -> dict[Path, str]:
    """The files of classes that using a run takes, each with the first key that names it."""
    files: dict[Path, str] = {}
    for key, value in sorted(leaves(document), key=lambda leaf: (leaf[0] != "model.name", leaf[0])):
        if (file := file_of(value)) and not key.startswith("data."):
            files.setdefault(file, key)
    return files


def _code_digests(config: Config) -> dict[str, str]:
    return {
        "the model's file" if key == "model.name" else f"the file of {key}": digest(read_text(file))
        for file, key in _user_files(config.to_document()).items()
    }


def _is_a_runs_name(path: Path) -> bool:
    settings = ("config", "inputs", "tokenizer", "code")
    reports = ("metrics", "scores", "curves", "tensorboard", "profile", "denoised")
    return path.stem in (*settings, *reports, "model", "model.previous", "checkpoints")
