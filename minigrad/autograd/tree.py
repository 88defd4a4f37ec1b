"""Reach the values inside nested tuples, lists, dicts and dataclasses."""

import dataclasses
from collections.abc import Callable
from functools import cache
from typing import Any

from minigrad.autograd.variable import Variable

_PLAIN = {type(None), bool, int, float}


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same nesting, with `function` applied to everything that is not a container."""
    if isinstance(tree, Variable) or type(tree) in _PLAIN:
        return function(tree)
    if isinstance(tree, (tuple, list)):
        items = [map_leaves(function, item) for item in tree]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    if isinstance(tree, dict):
        return {key: map_leaves(function, item) for key, item in tree.items()}
    if names := _fields(tree.__class__):
        return type(tree)(**{name: map_leaves(function, getattr(tree, name)) for name in names})
    return function(tree)


def flatten(tree: Any, leaves: list[Any]) -> Any:
    """Append the leaves in `map_leaves` order, and return a hashable description of the nesting."""
    if isinstance(tree, (tuple, list)):
        return type(tree), *[flatten(item, leaves) for item in tree]
    if isinstance(tree, dict):
        return dict, *[(key, flatten(item, leaves)) for key, item in tree.items()]
    if names := _fields(tree.__class__):
        return type(tree), *[flatten(getattr(tree, name), leaves) for name in names]
    leaves.append(tree)
    return None


def variables_in(tree: Any) -> list[Variable]:
    flatten(tree, leaves := list[Any]())
    return [x for x in leaves if isinstance(x, Variable)]


@cache
def _fields(kind: type) -> tuple[str, ...]:
    """What a dataclass is made from; nothing for another class."""
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    return tuple(field.name for field in fields if field.init)
