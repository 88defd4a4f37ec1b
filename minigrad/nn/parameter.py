"""The kinds of Variable that a Module takes as its own when they are assigned to it."""

from collections.abc import Iterable
from inspect import GEN_CLOSED, getgeneratorstate, isgenerator
from typing import Any, NoReturn

from minigrad.autograd.variable import Variable
from minigrad.backend.devices import DeviceLike
from minigrad.backend.dtypes import DType
from minigrad.functional.creation import zeros

__all__ = ["Buffer", "Parameter", "UninitializedBuffer", "UninitializedParameter", "is_lazy"]

USED_UP = (
    "it was given an iterator with nothing left in it. model.parameters() can be read only once: "
    "call it again, or keep a list."
)


class Parameter(Variable):
    """A Variable that its Module lists for training. It takes attributes of any name."""

    def __init__(self, data: Any = None, requires_grad: bool = True) -> None:
        super().__init__([] if data is None else data, requires_grad)

    def __getstate__(self) -> Any:
        attributes, slots = super().__getstate__()
        return attributes, slots | {"raw_grad": None}


class Buffer(Variable):
    """A Variable that its Module moves and, if it is `persistent`, saves, but does not train."""

    def __init__(self, data: Any = None, *, persistent: bool = True) -> None:
        requires_grad = isinstance(data, Variable) and data.requires_grad
        super().__init__([] if data is None else data, requires_grad)
        self.persistent = persistent


class UninitializedTensorMixin(Variable):
    """A member of a lazy layer, which has a device and a dtype but no shape yet."""

    cls_to_become: type

    def __init__(self, requires_grad: bool, device: DeviceLike, dtype: DType | None) -> None:
        Variable.__init__(self, zeros(0, device=device, dtype=dtype), requires_grad)

    def materialize(
        self, shape: Any, device: DeviceLike = None, dtype: DType | None = None
    ) -> None:
        """Become an ordinary member, filled with zeros. It stays the same object."""
        self.data = self.data.new_zeros(shape, device=device, dtype=dtype)
        self.__class__ = self.cls_to_become

    def numel(self) -> NoReturn:
        raise ValueError("a lazy layer has no size until its first call. Call the model first.")

    shape = property(numel)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class UninitializedParameter(UninitializedTensorMixin, Parameter):
    cls_to_become = Parameter

    def __init__(
        self, requires_grad: bool = True, device: DeviceLike = None, dtype: DType | None = None
    ) -> None:
        super().__init__(requires_grad, device, dtype)


class UninitializedBuffer(UninitializedTensorMixin):
    cls_to_become = Variable

    def __init__(
        self, requires_grad: bool = False, device: DeviceLike = None, dtype: DType | None = None
    ) -> None:
        super().__init__(requires_grad, device, dtype)


def is_lazy(param: Any) -> bool:
    return isinstance(param, UninitializedTensorMixin)


def listed(name: str, parameters: Variable | Iterable[Any]) -> list[Any]:
    """One parameter or many as a list, for the function `name`. A used-up generator raises."""
    if isgenerator(parameters) and getgeneratorstate(parameters) == GEN_CLOSED:
        raise ValueError(f"{name}: {USED_UP}")
    return [parameters] if isinstance(parameters, Variable) else list(parameters)
