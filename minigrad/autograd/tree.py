"""Reach the values inside nested tuples, lists, dicts and dataclasses."""

import dataclasses
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from minigrad.autograd.variable import Variable


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same nesting, with `function` applied to everything that is not a container."""
    if not is_container(tree.__class__):
        return function(tree)
    return rebuilt(tree, lambda items: [map_leaves(function, item) for item in items])


@cache
def is_container(kind: type) -> bool:
    return bool(_fields(kind)) or issubclass(kind, tuple | list | dict)


def rebuilt(container: Any, change: Callable[[Iterable[Any]], list[Any]]) -> Any:
    """A container of the same kind, with the items that `change` makes of this one's."""
    if (kind := type(container)) is tuple or kind is list:  # the commonest, and quicker so
        return kind(change(container))
    return maker_of(container)(change(parts_of(container)))


def parts_of(container: Any) -> Iterable[Any]:
    if isinstance(container, (tuple, list)):
        return container
    if isinstance(container, dict):
        return container.values()
    return [getattr(container, name) for name in _fields(container.__class__)]


def maker_of(container: Any) -> Callable[[list[Any]], Any]:
    """A function that builds a container like this one from new parts. It holds no old part."""
    kind = container.__class__
    if isinstance(container, (tuple, list)):
        return getattr(kind, "_make", kind)
    names = list(container) if isinstance(container, dict) else _fields(kind)
    if isinstance(container, dict):
        return lambda parts: dict(zip(names, parts, strict=True))
    return lambda parts: kind(**dict(zip(names, parts, strict=True)))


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
    found = []
    for x in parts_of(tree) if is_container(tree.__class__) else [tree]:
        if isinstance(x, Variable):
            found.append(x)
        elif is_container(x.__class__):
            found += variables_in(x)
    return found


@cache
def _fields(kind: type) -> tuple[str, ...]:
    """The names of the fields that a dataclass's constructor takes. Other classes have none."""
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    return tuple(field.name for field in fields if field.init)
