"""A Module's `_parameters`, `_buffers` and `_modules`, the dicts that PyTorch keeps them in.

Our Modules keep their members as ordinary attributes, which are much quicker to read. So these
three are views: reading or writing one reads or writes the attributes.
"""

from collections.abc import ItemsView, Iterator, KeysView, Mapping, MutableMapping, ValuesView
from typing import Any, Literal, TypeAlias

Role: TypeAlias = Literal["parameter", "buffer", "module"]


def members_of(role: Role, module: Any) -> list[tuple[str, Any]]:
    """The names and values of a Module's attributes that have this role."""
    attributes, found = vars(module), []
    for name, own in module._member_roles.items():
        if own == role:
            found.append((name, attributes[name]))
    return found


class Members(MutableMapping[str, Any]):
    """The attributes of one Module that have one role, by name. A value may be None."""

    def __init__(self, module: Any, role: Role) -> None:
        self._module, self._role = module, role

    def copy(self) -> dict[str, Any]:
        return dict(members_of(self._role, self._module))

    def __getitem__(self, name: str) -> Any:
        if self._module._member_roles.get(name) != self._role:
            raise KeyError(name)
        return vars(self._module)[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._module._set_attribute(name, value, self._role)

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        delattr(self._module, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.copy())

    def __reversed__(self) -> Iterator[str]:
        return reversed(self.copy())

    def __len__(self) -> int:
        return len(self.copy())

    def keys(self) -> KeysView[str]:
        return self.copy().keys()

    def values(self) -> ValuesView[Any]:
        return self.copy().values()

    def items(self) -> ItemsView[str, Any]:
        return self.copy().items()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.copy(),)  # A copy of the view is a plain dict, apart from the Module.

    def __repr__(self) -> str:
        return repr(self.copy())


class MembersOf:
    """The class attribute that gives each Module its `Members` of one role."""

    def __init__(self, role: Role) -> None:
        self._role = role

    def __get__(self, module: Any, owner: type | None = None) -> Members:
        return self if module is None else Members(module, self._role)  # type: ignore[return-value]

    def __set__(self, module: Any, members: Mapping[str, Any]) -> None:
        view, members = Members(module, self._role), dict(members)
        view.clear()
        view.update(members)
