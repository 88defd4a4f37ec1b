"""The activations of `minigrad.functional` as Modules."""

from collections.abc import Callable
from typing import Any

import minigrad.functional as F
from minigrad.autograd.variable import Variable
from minigrad.functional.inplace import edit
from minigrad.nn.module import Module


class Activation(Module):
    """A function with its settings. `inplace` is honoured, but saves neither time nor memory."""

    def __init__(
        self, function: Callable[..., Variable], inplace: bool = False, **settings: Any
    ) -> None:
        super().__init__()
        self._function, self._names, self.inplace = function, tuple(settings), inplace
        vars(self).update(settings)

    def forward(self, input: Variable) -> Variable:
        settings = {name: getattr(self, name) for name in self._names}
        if self.inplace:
            return edit(input, self._function, **settings)
        return self._function(input, **settings)

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in self._names)


class ReLU(Activation):
    def __init__(self, inplace: bool = False) -> None:
        super().__init__(F.relu, inplace)
