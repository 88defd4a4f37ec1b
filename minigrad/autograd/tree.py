"""Reach the values inside nested tuples, lists, dicts and dataclasses."""

import dataclasses
from collections.abc import Callable
from typing import Any

from minigrad.autograd.variable import Variable


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same nesting, with `function` applied to everything that is not a container."""
    if isinstance(tree, tuple | list):
        items = [map_leaves(function, item) for item in tree]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    if isinstance(tree, dict):
        return {key: map_leaves(function, item) for key, item in tree.items()}
    if _is_record(tree):
        return dataclasses.replace(tree, **map_leaves(function, _fields(tree)))
    return function(tree)


def flatten(tree: Any, leaves: list[Any]) -> Any:
    """Append the leaves in `map_leaves` order, and return a hashable description of the nesting."""
    if isinstance(tree, tuple | list):
        return type(tree), *[flatten(item, leaves) for item in tree]
    if isinstance(tree, dict):
        return dict, *[(key, flatten(item, leaves)) for key, item in tree.items()]
    if _is_record(tree):
        return type(tree), flatten(_fields(tree), leaves)
    leaves.append(tree)
    return None


def variables_in(tree: Any) -> list[Variable]:
    flatten(tree, leaves := list[Any]())
    return [x for x in leaves if isinstance(x, Variable)]


def _is_record(value: Any) -> bool:
    return hasattr(type(value), "__dataclass_fields__")


def _fields(record: Any) -> dict[str, Any]:
    return {f.name: getattr(record, f.name) for f in dataclasses.fields(record) if f.init}
