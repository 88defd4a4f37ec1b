"""Variable: an array, and its place in the graph."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias, cast

import numpy as np
from numpy import generic, ndarray  # Python is slow to find names in NumPy, which has a __getattr__

from minigrad.autograd.conversion import as_array
from minigrad.autograd.modes import enable_grad, mode, on_host
from minigrad.autograd.size import Size, shapes
from minigrad.autograd.storage import Storage
from minigrad.backend import dtypes
from minigrad.backend.devices import (
    CPU,
    META,
    Array,
    Device,
    DeviceLike,
    address,
    as_device,
    device_of,
    transfer,
)
from minigrad.backend.dtypes import DType
from minigrad.backend.errors import ArgumentError, ArgumentTypeError
from minigrad.backend.layouts import allocation_of, bytes_of, view_of
from minigrad.backend.quiet import is_quiet
from minigrad.backend.reporting_array import ReportingArray

if TYPE_CHECKING:
    from minigrad.autograd.function import Context

    # Operators and methods such as `sum` are Functions, and Functions need Variable. So they are
    # listed in functional/methods.py, which attaches them. Only type checkers import it from here.
    from minigrad.functional.methods import Methods
else:
    Methods = object


Hook: TypeAlias = "Callable[[Variable], Variable | None]"
ACCUMULATED = -1  # among a leaf's `raw_hooks`, the key of those that run once `grad` is set


class HookHandle(NamedTuple):
    hooks: list[Any]
    hook: Any

    @classmethod
    def of_new(cls, owner: Context | Variable, key: int, hook: Any) -> Self:
        """Add a hook. A function that is added twice gets a wrapper, so each can be removed."""
        owner.raw_hooks = owner.raw_hooks or {}
        hooks = owner.raw_hooks.setdefault(key, [])
        hooks.append(hook := partial(hook) if any(x is hook for x in hooks) else hook)
        hooks.sort(key=lambda x: isinstance(x, _Keeper))  # What is retained has passed all hooks.
        return cls(hooks, hook)

    def remove(self) -> None:
        self.hooks[:] = [hook for hook in self.hooks if hook is not self.hook]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


@dataclass(frozen=True, eq=False)
class _Keeper:
    owner: weakref.ref[Variable]

    def __call__(self, gradient: Variable) -> None:
        if (x := self.owner()) is not None:
            x.grad = gradient if x.grad is None else x.grad + gradient


class Variable(Methods):
    """An array on the CPU or the GPU that remembers the operations which made it.

    A NumPy or CuPy array is shared, not copied, and keeps its dtype. Python floats become float32.

    The members named `raw_*`, and `view_of`, are for minigrad's own operations. They tell
    `mg.compile` nothing, so they may be used to make views and to read shapes, but not values.
    """

    __slots__ = (
        "__dict__",
        "__weakref__",
        "_node",
        "_output",
        "_requires_grad",
        "raw_array",
        "raw_grad",
        "raw_hooks",
        "raw_storage",
        "view_of",
    )
    __array_priority__ = 1000  # makes `np.float64(2) * x` call our operator, not NumPy's
    __hash__ = object.__hash__

    raw_array: Array
    raw_grad: Variable | None
    raw_hooks: dict[int, list[Hook]] | None  # only on a leaf; other hooks are on the node
    _node: Context | None  # the call that made this Variable; None for a leaf
    _output: int  # which of that call's outputs it is
    _requires_grad: bool
    raw_storage: Storage
    view_of: tuple[Variable, Context | None] | None  # a view's base, and the node it had then

    def __init__(
        self,
        data: Any,
        requires_grad: bool = False,
        *,
        dtype: DType | None = None,
        device: DeviceLike = None,
    ) -> None:
        if isinstance(data, Variable):
            source = data.detach().to(device=device, dtype=dtype)
        else:
            source = _from_host(data, dtype, device)
        self.raw_array, self.raw_storage = source.raw_array, source.raw_storage
        self.raw_grad = self._node = self.view_of = self.raw_hooks = None
        self._output = 0
        self.requires_grad = requires_grad

    @property
    def array(self) -> Array:
        """The NumPy or CuPy array. Assigning to it copies in place."""
        if mode.trace is not None:
            mode.trace.interrupt("code takes a Variable's raw array")
        if not is_quiet():
            self.raw_storage.exposed = True
        return self.raw_array

    @array.setter
    def array(self, value: Array | Variable) -> None:
        if value is self.raw_array:  # `x.array -= step` has made its edit already
            self.raw_storage.count_edit()
            self._carry_edit()
            return
        if not isinstance(value, Variable) or type(value.raw_array) is not type(self.raw_array):
            value = Variable(value, dtype=self.dtype, device=self.device)
        if value.shape != self.shape:
            raise ArgumentError(f"array: cannot copy shape {value.shape} into shape {self.shape}")
        self._overwrite(value)
        self._carry_edit()

    @property
    def data(self) -> Variable:
        """The same memory, outside the graph. Unlike with `detach`, backward misses its edits."""
        return wrap(self.raw_array, self.raw_storage.alias())

    @data.setter
    def data(self, value: Variable) -> None:
        """Share the memory of `value` from now on, whatever its shape, dtype and device."""
        if not isinstance(value, Variable):
            raise ArgumentTypeError(
                f"data: expected a Variable, not {type(value).__name__}. "
                "To copy an array in, assign to x.array."
            )
        if self._requires_grad and not value.is_floating_point():
            raise ArgumentTypeError(
                f"data: this Variable has a gradient, so it cannot hold {value.dtype}"
            )
        if value.raw_array is not self.raw_array:  # `x.data -= step` assigns what it has edited
            on_host("a Variable's data is rebound")
            self.raw_array, self.raw_storage, self.view_of = (
                value.raw_array,
                value.raw_storage.alias(),
                None,
            )

    @property
    def grad(self) -> Variable | None:
        """The gradient that `backward` has summed into this leaf, if any."""
        if mode.trace is not None:
            mode.trace.reading_grad(self)
        return self.raw_grad

    @grad.setter
    def grad(self, grad: Variable | None) -> None:
        if grad is not None and _form(grad) != _form(self):
            raise ArgumentError(f"grad: expected a {describe(self)}, but got a {describe(grad)}")
        if mode.trace is not None:
            mode.trace.setting_grad(self)
        self.raw_grad = grad

    @property
    def requires_grad(self) -> bool:
        return self._requires_grad or (self.view_of is not None and self._awaits_node())

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if wanted and not self.is_floating_point():
            raise ArgumentTypeError(
                f"requires_grad: only floats have gradients, and this is {self.dtype}"
            )
        if not wanted and self._node is not None:
            raise RuntimeError("requires_grad: only a leaf can stop requiring it; use detach()")
        self._requires_grad = bool(wanted)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        self.requires_grad = requires_grad
        return self

    @property
    def grad_fn(self) -> Context | None:
        return self._node

    @property
    def is_leaf(self) -> bool:
        return self._node is None and not self._awaits_node()

    def _awaits_node(self) -> bool:
        """Whether this is a view whose base an edit has put in a new graph. Its next use joins."""
        return self.view_of is not None and self.view_of[0]._node not in (None, self.view_of[1])

    def register_hook(self, hook: Hook) -> HookHandle:
        """Call `hook` on this Variable's gradient. Its result, unless None, takes its place."""
        if not self.requires_grad:
            raise RuntimeError("register_hook: this Variable does not require a gradient")
        if self._awaits_node():
            enable_grad().call(self._rejoin)
        return HookHandle.of_new(self._node or self, self._output, hook)

    def retain_grad(self) -> None:
        """Have `grad` filled in, although this is no leaf."""
        if not self.is_leaf and not self._keepers():
            self.register_hook(_Keeper(weakref.ref(self)))

    def _keepers(self) -> list[HookHandle]:
        """The hook that `retain_grad` has set, if any."""
        if self._node is None or not self._node.raw_hooks:
            return []
        hooks = self._node.raw_hooks.get(self._output, [])
        return [HookHandle(hooks, h) for h in hooks if isinstance(h, _Keeper) and h.owner() is self]

    def detach(self) -> Variable:
        """The same memory, outside the graph."""
        return wrap(self.raw_array, self.raw_storage)

    @property
    def shape(self) -> tuple[int, ...]:
        return shapes[self.raw_array.shape]

    # Every operation reads these, and a getter in C takes half the time of a method.
    ndim = cast(int, property(attrgetter("raw_array.ndim")))
    dtype = cast(DType, property(attrgetter("raw_array.dtype")))

    @property
    def device(self) -> Device:
        return device_of(self.raw_array)

    @property
    def is_cuda(self) -> bool:
        return not isinstance(self.raw_array, ndarray)

    def size(self, dim: int | None = None) -> Any:
        return Size(self.raw_array.shape) if dim is None else self.raw_array.shape[dim]

    def dim(self) -> int:
        return self.ndim

    def numel(self) -> int:
        return self.raw_array.size

    def is_floating_point(self) -> bool:
        return self.raw_array.dtype in dtypes.FLOATS

    def is_contiguous(self) -> bool:
        return self.raw_array.flags.c_contiguous

    def numpy(self, *, force: bool = False) -> np.ndarray[Any, Any]:
        """The values on the host: the array itself on the CPU, a copy from the GPU.

        It works for any Variable, as PyTorch's does with `force`.
        """
        if self.is_cuda:
            return self._on_host()
        on_host("the host reads a Variable's values")
        self.raw_storage.exposed = True
        if self.raw_storage.layout is None:
            return self._on_host()
        array = self._on_host().view(ReportingArray)
        array.report = self.detach()._carry_edit
        return array

    def item(self) -> Any:
        if self.numel() != 1:
            raise ArgumentError(f"a Variable of shape {self.shape} is not a single number")
        return self._on_host().item()

    def tolist(self) -> Any:
        return self._on_host().tolist()

    def _on_host(self) -> np.ndarray[Any, Any]:
        if mode.trace is not None:
            mode.trace.read(self)
        return transfer(self.raw_array, CPU)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.asarray(self.numpy(), dtype, copy=copy)

    def __array_wrap__(self, array: Array, context: Any = None, scalar: bool = False) -> Variable:
        """NumPy's elementwise functions return a Variable for a Variable."""
        if self._requires_grad and mode.grad_enabled:
            raise RuntimeError("no gradient can come back through NumPy; use detach()")
        return Variable(array)

    def __bool__(self) -> bool:
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __len__(self) -> int:
        return len(self.raw_array)

    def __getstate__(self) -> Any:
        """What another process gets: the values and `grad`, as a leaf without hooks."""
        on_host("a Variable is copied as an object")
        state: Any = super().__getstate__()
        attributes, slots = state
        alone = {"raw_storage": Storage(), "view_of": None, "raw_hooks": None, "_node": None}
        return attributes, slots | alone | {"_output": 0}

    def __copy__(self) -> Self:
        return self._made_from(self.__getstate__(), raw_storage=self.raw_storage)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Variables that share memory, and are copied together, share their copy of it."""
        if self._node is not None:
            raise RuntimeError("only a leaf can be copied this way; use detach() or clone()")
        attributes, slots = self.__getstate__()
        array, owner = slots.pop("raw_array"), allocation_of(self.raw_array)
        memory = bytes_of(array)
        if (key := ~id(owner)) not in memo:  # negative, so that it is no object's own key
            memo[key] = memory.copy()
        offset = address(array) - address(memory)
        return self._made_from(
            copy.deepcopy((attributes, slots), memo),
            raw_array=view_of(memo[key], offset, array.shape, array.strides, array.dtype),
            raw_storage=copy.deepcopy(self.raw_storage, memo),
        )

    def _made_from(self, state: Any, **changed: Any) -> Self:
        attributes, slots = state
        other = object.__new__(type(self))
        for name, value in ((attributes or {}) | slots | changed).items():
            object.__setattr__(other, name, value)
        return other

    def __format__(self, specification: str) -> str:
        is_number = specification or (not self.ndim and type(self) is Variable)
        return format(self.item(), specification) if is_number else repr(self)

    def __repr__(self) -> str:
        name = type(self).__name__
        if self.device is META:
            parts = [f"..., size={tuple(self.shape)}"]
        else:
            parts = [np.array2string(self._on_host(), separator=", ", prefix=f"{name}(")]
        if self.dtype not in (dtypes.float32, dtypes.int64, dtypes.bool_):
            parts.append(f"dtype={self.dtype}")
        if self.device is not CPU:
            parts.append(f"device='{self.device}'")
        if self._requires_grad:
            parts.append(f"grad_fn={self._node}" if self._node else "requires_grad=True")
        return f"{name}({', '.join(parts)})"


_blank = partial(object.__new__, Variable)  # without the checks of __init__


def wrap(array: Array, storage: Storage | None = None) -> Variable:
    """An operation's result as a Variable, unchecked. A view passes its input's `storage`."""
    if type(array) is not ndarray and isinstance(array, generic):
        array = np.asarray(array)  # NumPy returns scalars where we want 0-d arrays.
    x = _blank()
    x.raw_array = array
    x.raw_storage = storage or Storage()
    x.raw_grad = x._node = x.view_of = x.raw_hooks = None
    x._output = 0
    x._requires_grad = False
    return x


def take_place_of(x: Variable, result: Variable) -> None:
    """After an edit in place, give x the place in the graph of the result that it now holds."""
    keepers = x._keepers()
    x._node, x._output, x._requires_grad = result._node, result._output, result._requires_grad
    for handle in keepers:  # `retain_grad` is about the Variable, and not its old value
        handle.remove()
        x.retain_grad()


def graph_state(x: Variable) -> tuple[object, ...]:
    """What decides where x's gradient goes."""
    return x._requires_grad, x._node, x.raw_hooks


def keep_their_state(states: Iterable[tuple[Any, ...]]) -> bool:
    """For each (x, its array, *its `graph_state`), whether x still has those.

    The compiler asks this of every parameter before each replay, and a plain loop is quickest.
    """
    for x, array, requires_grad, node, hooks in states:
        if x.raw_array is not array or x._requires_grad is not requires_grad:
            return False
        if x._node is not node or x.raw_hooks is not hooks:
            return False
    return True


def _form(x: Variable) -> tuple[object, ...]:
    array = x.raw_array
    return array.shape, array.dtype, isinstance(array, ndarray)


def describe(x: Variable) -> str:
    return f"{x.dtype} Variable of shape {x.shape} on {x.device}"


def moved(x: Variable, device: Device) -> Variable:
    """A copy on another device, outside the graph."""
    return mode.trace.move(x, device) if mode.trace else wrap(transfer(x.raw_array, device))


def _from_host(data: Any, dtype: DType | None, device: DeviceLike) -> Variable:
    x = wrap(as_array(data, dtype))
    if x.raw_array is data:
        x.raw_storage.exposed = True
        on_host("an array becomes a Variable")
    elif mode.trace is not None:
        mode.trace.constant(x)
    elsewhere = device is not None and as_device(device) != x.device
    return moved(x, as_device(device)) if elsewhere else x
