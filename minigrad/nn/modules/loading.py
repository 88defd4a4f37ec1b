"""Loading a state dict into a tree of Modules, so that an error leaves the tree as it was."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from minigrad.autograd.variable import Variable
from minigrad.backend.devices import META, is_array
from minigrad.backend.meta import NO_VALUES
from minigrad.functional.complex_pairs import Complex, as_complex, parts_of
from minigrad.functional.interop import from_dlpack
from minigrad.nn.modules.hooks import hooks_for
from minigrad.nn.parameter import Parameter, is_lazy

if TYPE_CHECKING:
    from minigrad.nn.modules.module import Module


class UnmatchedKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


class StateDictError(RuntimeError, ValueError):
    """A state dict does not fit the Module."""


class Copier:
    """Copies the values of one load into their Variables: at once, or all together in `finish`."""

    def __init__(self, at_once: bool) -> None:
        self._at_once = at_once
        self._values: dict[Variable, tuple[str, Variable]] = {}

    def copy(self, x: Variable, key: str, value: Variable) -> None:
        first, earlier = self._values.setdefault(x, (key, value))
        if first != key and not np.array_equal(earlier, value, equal_nan=True):
            raise ValueError(f"{first} and {key} are tied, but differ")
        if self._at_once:
            x.array = value

    def finish(self) -> None:
        if not self._at_once:
            for x, (_, value) in self._values.items():
                x.array = value


def load_tree(
    root: Module, state_dict: Mapping[str, Any], strict: bool, assign: bool, customised: bool
) -> UnmatchedKeys:
    """Give each Module its part of `state_dict`.

    Usually every value is checked before any is copied. But in a `customised` tree, the user's
    code runs during the load and may read what has been loaded so far. Then each value is copied
    at once, and an error is undone from a backup.
    """
    if not isinstance(state_dict, Mapping):
        raise TypeError(f"load_state_dict: expected a dict, not {type(state_dict).__name__}")
    versions = getattr(state_dict, "_metadata", {})
    unmatched, errors = UnmatchedKeys([], []), list[str]()
    copier = Copier(at_once=customised or assign)

    def load(module: Module, part: dict[str, Any], prefix: str) -> None:
        metadata = dict(versions.get(prefix[:-1], {}))
        metadata |= {"assign_to_params_buffers": assign, "copier": copier}
        module._load_from_state_dict(part, prefix, metadata, True, *unmatched, errors)
        for name, child in module._modules.items():
            if child is not None:
                start = f"{prefix}{name}."
                load(child, {key: x for key, x in part.items() if key.startswith(start)}, start)
        for hook in hooks_for(module, "load_post"):
            hook.function(module, unmatched)

    with _undone_on_error(root) if customised or assign else nullcontext():
        load(root, OrderedDict(state_dict), "")
        if strict and any(unmatched):
            errors.insert(0, "missing {}, unexpected {}".format(*unmatched))
        if errors:
            raise StateDictError(f"load_state_dict: {'; '.join(errors)}")
    copier.finish()
    return unmatched


def load_variable(
    module: Module, name: str, key: str, value: Any, metadata: Mapping[str, Any]
) -> None:
    """Load one parameter or buffer, or raise a ValueError that says why it does not fit."""
    x, assign = vars(module)[name], metadata.get("assign_to_params_buffers")
    if is_lazy(value):
        if is_lazy(x):
            return
        raise ValueError(f"{key} comes from a lazy layer that had not been called")
    if isinstance(x, Complex):
        _load_complex(module, name, key, value, metadata)
        return
    given = from_dlpack(value) if _is_foreign(value) else value
    try:
        loaded = Variable(given, dtype=None if assign else x.dtype)
    except (TypeError, ValueError):
        raise ValueError(f"{key} must be a Variable, not {type(value).__name__}") from None
    if given is None:  # NumPy would read it as NaN
        raise ValueError(f"{key} must be a Variable, not None")
    if (loaded.shape, x.shape) == ((1,), ()):  # as old versions of PyTorch stored a scalar
        loaded = loaded[0]
    if loaded.shape != x.shape:
        raise ValueError(f"{key} has shape {x.shape}, not {loaded.shape}")
    if not assign:
        _check_devices(key, x, loaded)
        metadata.get("copier", Copier(at_once=True)).copy(x, key, loaded)
    elif name in module._parameters:
        parameter = value if isinstance(value, Parameter) else Parameter(loaded, False)
        setattr(module, name, parameter.requires_grad_(x.requires_grad))
    else:
        setattr(module, name, loaded)


def _load_complex(
    module: Module, name: str, key: str, value: Any, metadata: Mapping[str, Any]
) -> None:
    if not hasattr(value, "shape"):
        raise ValueError(f"{key} must be a complex array, not {type(value).__name__}")
    x, loaded = vars(module)[name], as_complex(value).detach()
    if loaded.shape != x.shape:
        raise ValueError(f"{key} has shape {x.shape}, not {loaded.shape}")
    if metadata.get("assign_to_params_buffers"):
        setattr(module, name, loaded)
        return
    _check_devices(key, x.real, loaded.real)
    for own, part in (x.real, loaded.real), (x.imag, loaded.imag):
        metadata.get("copier", Copier(at_once=True)).copy(own, key, part)


def _check_devices(key: str, x: Variable, loaded: Variable) -> None:
    if (x.device is META) != (loaded.device is META):
        raise ValueError(f"{key} cannot be copied from {loaded.device} to {x.device}: {NO_VALUES}")


def _is_foreign(value: Any) -> bool:
    return hasattr(value, "__dlpack__") and not (isinstance(value, Variable) or is_array(value))


def _backup(x: Variable) -> Variable:
    return x.cpu() if x.is_cuda else x.clone()


@contextmanager
def _undone_on_error(root: Module) -> Iterator[None]:
    """If the block raises, put back every Module's attributes and every Variable's values."""
    attributes = [(module, dict(vars(module))) for module in root.modules()]
    owned = parts_of([*root.parameters(), *root.buffers()])
    variables = [(x, x.data, _backup(x.data)) for x in owned]
    try:
        yield
    except BaseException:
        for module, before in attributes:
            vars(module).clear()
            vars(module).update(before)
        for x, memory, values in variables:
            x.data = memory
            x.detach().copy_(values)
        raise
