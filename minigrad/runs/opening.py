"""From a run's folder to a model that is ready to use."""

from pathlib import Path
from typing import Any

from minigrad.data.errors import InputError
from minigrad.runs.configs import find_task, stored_config
from minigrad.tasks.translation.published import advice_on_name, is_published
from minigrad.tasks.translation.task import Translation
from minigrad.training import components
from minigrad.training.config.schema import Config
from minigrad.training.config.splits import Dataset, Splits
from minigrad.training.storage import trust
from minigrad.training.storage.checkpoints import load_weights
from minigrad.training.storage.folder import RunFolder
from minigrad.training.storage.weights import current_weights


def load_run(folder: str | Path, device: str = "auto", trust_code: bool = False) -> Any:
    """A run's model, ready to use, as in `load_run(folder).translate(lines, beam=5)`.

    An unfinished run gives its best weights so far. A run that holds or names code other than
    minigrad's is refused, unless this user has trained that code or once passed `trust_code=True`.

    `folder` may also be a published translation model: its folder, or its Hugging Face name.
    """
    if is_published(folder):
        return Translation.load_published(str(folder), components.choose_device(device))
    run = RunFolder(Path(folder))
    if not run.path.exists():
        raise InputError(
            f"{folder} is not a run's folder: it does not exist.{advice_on_name(folder)}"
        )
    run.check_own_files()
    weights, file = current_weights(run)
    with trust.granted(trust_code):
        config = stored_config(run)
        _block_untrusted_datasets(config, run)
    loaded = find_task(config.task).load(config, run.path, components.choose_device(device))
    load_weights(loaded.model, weights, file)
    loaded.model.eval()
    return loaded


def _block_untrusted_datasets(config: Config, run: RunFolder) -> None:
    """Using the model reads no dataset, so the refusal waits until something does."""
    data = getattr(config, "data", None)
    for split in data.splits.values() if isinstance(data, Splits) else ():
        for part in split if isinstance(split, list) else [split]:
            if isinstance(part, Dataset):
                try:
                    trust.require([part.dataset], run.path)
                except trust.UntrustedCode as refusal:
                    part.block(str(refusal))
