"""What must be the same about a call's arguments, for one recording to serve it."""

import dataclasses
from collections import OrderedDict
from collections.abc import Hashable
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, Generic

from numpy import generic

from minigrad.autograd.modes import mode
from minigrad.autograd.variable import Variable
from minigrad.compiler.guards.objects import attribute, slots_of
from minigrad.compiler.guards.purity import is_written_in_c

LARGEST_BATCH = 1024  # values in an object that counts by its contents

_VALUES = {type(None), bool, int, float, str, bytes, range}
_OPEN_BASES = {object, tuple, list, dict, OrderedDict, SimpleNamespace, Generic}
_UNSET = object()


class Arguments:
    """Variables count by their layout, and plain values by their value.

    Containers, dataclasses and batches count by their contents, and other objects by identity.
    """

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.args, self.kwargs = args, kwargs
        self.variables: list[Variable] = []
        self.objects: list[Any] = []
        self.containers: list[int] = []
        self._numbers: dict[int, int] = {}
        self._values: list[Any] = []
        self.layouts = self._key(args), self._key(kwargs), mode.key()
        self.key = self.layouts, *self._values

    @property
    def on_gpu(self) -> bool:
        return any(x.is_cuda for x in self.variables)

    @property
    def size_on_gpu(self) -> int:
        return sum(x.numel() for x in self.variables if x.is_cuda)

    def _key(self, x: Any) -> Hashable:
        kind = type(x)
        if kind is Variable:
            if id(x) in self._numbers:
                return self._numbers[id(x)]
            self._numbers[id(x)] = len(self.variables)
            self.variables.append(x)
            return (_layout_key(x), self._key(vars(x))) if x.__dict__ else _layout_key(x)
        if kind in _VALUES or isinstance(x, generic):
            self._values.append((kind, repr(x)))  # which tells 0.0 from -0.0, and lets NaN be equal
            return None
        if kind is tuple or kind is list:
            self.containers.append(id(x))
            self.objects.append(kind)
            return kind, *map(self._key, x)
        if kind is dict or _is_record(x) or _is_batch(x):
            self.containers.append(id(x))
            self.objects.append(kind)
            return kind, *[
                (name if type(name) is str else self._key(name), self._key(item))
                for name, item in _contents(x)
            ]
        self.objects.append(x)
        self._values.append(id(x))
        return None


def _layout_key(x: Variable) -> Any:
    array, layout = x.raw_array, x.raw_storage.layout
    in_pytorch = layout and layout.axes
    return array.shape, array.strides, array.dtype, type(array), x.requires_grad, in_pytorch


def _is_record(x: Any) -> bool:
    if isinstance(x, tuple):
        return hasattr(x, "_fields")
    return dataclasses.is_dataclass(x) and not callable(x)


def _is_batch(x: Any) -> bool:
    """Whether an object holds Variables, and beside them only plain values and containers.

    An object that holds anything else, or a Variable that is trained, is a part of the state.
    """
    found, has_variables = [x], False
    for item in found:
        kind: type = type(item)
        if kind is Variable:
            if item.requires_grad and item.is_leaf:
                return False
            has_variables = True
        elif kind not in _VALUES and not isinstance(item, generic):
            if callable(item) or not _is_open(kind) or _length(item) > LARGEST_BATCH:
                return False
            found += [part for _, part in _contents(item)]
        if len(found) > LARGEST_BATCH:  # as it also becomes if the object contains itself
            return False
    return has_variables


@lru_cache(maxsize=256)
def _is_open(kind: type) -> bool:
    """Whether `_contents` gives all the state of this class's instances."""
    is_plain = all(x in _OPEN_BASES or not is_written_in_c(x) for x in kind.__mro__)
    return is_plain and kind is not object and not issubclass(kind, Variable)


_slots_of = lru_cache(maxsize=256)(slots_of)


def _length(x: Any) -> int:
    return len(x) if type(x) in (tuple, list, dict) else 0


def _contents(x: Any) -> list[tuple[Any, Any]]:
    """An object's items and attributes, each with its key or its name."""
    kind: type = type(x)
    if kind is dict:
        return list(x.items())
    contents = list(attribute(x, "__dict__", {}).items())
    for name in _slots_of(kind):
        if (value := attribute(x, name, _UNSET)) is not _UNSET:
            contents.append((name, value))
    # A dot, which is in no attribute's name, parts the attributes from the items.
    if isinstance(x, dict):
        items = OrderedDict.items(x) if isinstance(x, OrderedDict) else dict.items(x)
        contents += (".", None), *items
    elif isinstance(x, tuple | list):
        values = tuple.__iter__(x) if isinstance(x, tuple) else list.__iter__(x)
        contents += [(".", value) for value in values]
    return contents
