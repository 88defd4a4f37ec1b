"""Modules that hold other Modules by number."""

from collections.abc import Iterable, Iterator
from typing import Any, Self

from minigrad.nn.module import Module


class ModuleList(Module):
    """A list whose Modules are found, which those in a plain list are not."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(modules or ())

    def append(self, module: Module) -> Self:
        self._put(len(self), module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        for module in modules:
            self.append(module)
        return self

    def _put(self, index: int, module: Module) -> None:
        if not isinstance(module, Module):
            raise TypeError(f"{type(self).__name__} holds Modules, not {type(module).__name__}")
        self.add_module(str(index), module)

    def _items(self) -> list[Any]:
        self._watch()
        return [module for name, module in self._attributes(Module) if name.isdigit()]

    def __len__(self) -> int:
        return len(self._items())

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items())

    def __getitem__(self, index: int | slice) -> Any:
        chosen = self._items()[index]
        return type(self)().extend(chosen) if isinstance(index, slice) else chosen

    def __setitem__(self, index: int, module: Module) -> None:
        self._put(range(len(self))[index], module)


class Sequential(ModuleList):
    """Each Module takes the output of the one before."""

    def __init__(self, *modules: Module) -> None:
        super().__init__(modules)

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input
