"""Call a model for a task, and hold it to the shape that the task needs."""

from typing import Any

from minigrad.autograd import Variable
from minigrad.data.errors import InputError


def output_of(model: Any, *inputs: Any, shape: tuple[int, ...]) -> Variable:
    """Another shape might broadcast, or name a class that does not exist, and so go unnoticed."""
    try:
        output = model(*inputs)
    except ValueError as error:
        if not type(model).__module__.startswith("minigrad.models."):
            raise  # A traceback helps with one's own code.
        raise InputError(f"model: {error}") from None
    found = output.shape if isinstance(output, Variable) else type(output).__name__
    if found != shape:
        name = type(model).__name__
        raise InputError(f"model: {name} must return a Variable of shape {shape}, not {found}.")
    return output
