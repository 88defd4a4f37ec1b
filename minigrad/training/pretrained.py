"""Fine-tuning: a model whose architecture and first weights come from `from_pretrained`."""

import inspect
import sys
from typing import Any

from minigrad import nn
from minigrad.data.errors import InputError
from minigrad.training.components import find_model_class
from minigrad.training.config import ModelSettings


def load_pretrained(settings: ModelSettings, task_arguments: dict[str, Any]) -> nn.Module:
    """Call the `from_pretrained` beside the model's class, with the task's arguments it takes."""
    module = sys.modules[find_model_class(settings).__module__]
    if not hasattr(module, "from_pretrained"):
        raise InputError(f"model.pretrained: the file of {settings.name} has no from_pretrained.")
    taken = inspect.signature(module.from_pretrained).parameters
    arguments = {name: value for name, value in task_arguments.items() if name in taken}
    try:
        return module.from_pretrained(settings.pretrained, **arguments)
    except (OSError, ValueError) as error:
        raise InputError(f"model.pretrained: {error}") from None


def copy_weights(source: nn.Module, model: nn.Module) -> None:
    try:
        model.load_state_dict(source.state_dict())
    except (RuntimeError, ValueError) as error:
        raise InputError(
            f"model.pretrained does not fit the config's data and model arguments: {error}"
        ) from None
