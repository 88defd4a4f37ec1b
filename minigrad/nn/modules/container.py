"""Lists and dicts whose Modules or Parameters are found, which those in plain ones are not."""

from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self

from minigrad.autograd.variable import Variable
from minigrad.nn.modules.members import members_of
from minigrad.nn.modules.module import Module
from minigrad.nn.parameter import Parameter


class Container(Module):
    """Its items are its children, or its parameters, in order. None may hold an item's place."""

    _kind: type = Module

    def _items(self) -> dict[str, Any]:
        return dict(members_of("module" if self._kind is Module else "parameter", self))

    def _checked(self, item: Any) -> Any:
        if self._kind is Parameter and type(item) is Variable:
            return Parameter(item)
        if item is not None and not isinstance(item, self._kind):
            holder, kind = type(self).__name__, self._kind.__name__
            raise TypeError(f"{holder} holds {kind}s, not {type(item).__name__}")
        return item

    def _put(self, key: str, item: Any) -> None:
        if isinstance(key, str) and hasattr(self, key) and key not in self._member_roles:
            raise KeyError(f"{type(self).__name__}: the key {key!r} would hide an attribute")
        add = self.add_module if self._kind is Module else self.register_parameter
        add(key, self._checked(item))

    def clear(self) -> None:
        for key in self._items():
            delattr(self, key)

    def __len__(self) -> int:
        return len(self._items())


class List(Container):
    def _refill(self, items: Iterable[Any]) -> None:
        """Hold just these items, numbered from 0."""
        items = [self._checked(item) for item in items]
        Container.clear(self)
        for number, item in enumerate(items):
            self._put(str(number), item)

    def append(self, item: Any) -> Self:
        self._put(str(len(self)), item)
        return self

    def extend(self, items: Iterable[Any]) -> Self:
        for item in list(items):
            self.append(item)
        return self

    def insert(self, index: int, item: Any) -> Self:
        items = list(self)
        items.insert(index, item)
        self._refill(items)
        return self

    def pop(self, index: int | slice = -1) -> Any:
        item = self[index]
        del self[index]
        return item

    def __iadd__(self, items: Iterable[Any]) -> Self:
        return self.extend(items)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items().values())

    def __getitem__(self, index: int | slice) -> Any:
        chosen = list(self._items().values())[index]
        return type(self)().extend(chosen) if isinstance(index, slice) else chosen

    def __setitem__(self, index: int, item: Any) -> None:
        self._put(list(self._items())[index], item)

    def __delitem__(self, index: int | slice) -> None:
        items = list(self)
        del items[index]
        self._refill(items)


class Dict(Container):
    def update(self, items: Any) -> None:
        """Take the items of a mapping, or (key, item) pairs."""
        for key, item in dict(items).items():
            self[key] = item

    def pop(self, key: str) -> Any:
        item = self[key]
        delattr(self, key)
        return item

    def keys(self) -> KeysView[str]:
        return self._items().keys()

    def values(self) -> ValuesView[Any]:
        return self._items().values()

    def items(self) -> ItemsView[str, Any]:
        return self._items().items()

    def __iter__(self) -> Iterator[str]:
        return iter(self._items())

    def __reversed__(self) -> Iterator[str]:
        return reversed(self._items())

    def __getitem__(self, key: str) -> Any:
        return self._items()[key]

    def __setitem__(self, key: str, item: Any) -> None:
        self._put(key, item)

    def __delitem__(self, key: str) -> None:
        self.pop(key)


class ModuleList(List):
    """A list of Modules."""

    def __init__(self, modules: Iterable[Module | None] | None = None) -> None:
        super().__init__()
        self._refill(() if modules is None else modules)

    def __add__(self, other: Iterable[Module]) -> "ModuleList":
        return ModuleList([*self, *other])


class ModuleDict(Dict):
    """Modules by name."""

    def __init__(self, modules: Any = None) -> None:
        super().__init__()
        if modules is not None:
            self.update(modules)


class ParameterList(List):
    """A list of Parameters. A plain Variable put in it becomes one."""

    _kind = Parameter

    def __init__(self, values: Iterable[Variable | None] | None = None) -> None:
        super().__init__()
        self._refill(() if values is None else values)


class ParameterDict(Dict):
    """Parameters by name. A plain Variable put in it becomes one."""

    _kind = Parameter

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        if parameters is not None:
            self.update(parameters)

    def update(self, items: Any) -> None:
        """As in PyTorch, a plain dict's items come in the order of their keys."""
        unordered = isinstance(items, Mapping) and not isinstance(items, OrderedDict)
        super().update([(key, items[key]) for key in sorted(items)] if unordered else items)

    def get(self, key: str, default: Any = None) -> Any:
        return self._items().get(key, default)

    def setdefault(self, key: str, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def copy(self) -> "ParameterDict":
        return ParameterDict(self.items())


class Sequential(List):
    """Each Module takes the output of the one before. One dict of them gives each a name."""

    def __init__(self, *modules: Any) -> None:
        super().__init__()
        if len(modules) == 1 and isinstance(modules[0], Mapping):
            for name, module in modules[0].items():
                self._put(name, module)
        else:
            self._refill(modules)

    def append(self, item: Module) -> Self:
        if (key := str(len(self))) in self._items():  # in a slice, which keeps its old numbers
            raise KeyError(f"Sequential: the name {key!r} is taken. Use add_module with another.")
        return super().append(item)

    def __getitem__(self, index: int | slice) -> Any:
        chosen: Any = list(self._items().items())[index]
        return Sequential(dict(chosen)) if isinstance(index, slice) else chosen[1]

    def __add__(self, other: "Sequential") -> "Sequential":
        return Sequential(*self, *other)

    def __mul__(self, times: int) -> "Sequential":
        return Sequential(*list(self) * times)

    __rmul__ = __mul__

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input
