"""`Tensor`, `FloatTensor` and their kin: classes for annotations, `isinstance` and construction."""

from numbers import Integral
from typing import TYPE_CHECKING, Any

from numpy import ndarray

from minigrad.autograd.size import Size
from minigrad.autograd.variable import Variable
from minigrad.backend import dtypes
from minigrad.backend.defaults import defaults
from minigrad.backend.devices import CPU, META, DeviceLike
from minigrad.backend.dtypes import DType
from minigrad.functional.creation import tensor, zeros
from minigrad.pytorch import overrides
from minigrad.pytorch.dtypes import set_default_dtype
from minigrad.pytorch.places import set_default_device

PREFIXES = {
    dtypes.float64: "Double",
    dtypes.float32: "Float",
    dtypes.float16: "Half",
    dtypes.bfloat16: "BFloat16",
    dtypes.int64: "Long",
    dtypes.int32: "Int",
    dtypes.int16: "Short",
    dtypes.int8: "Char",
    dtypes.uint8: "Byte",
    dtypes.bool_: "Bool",
}


def construct(args: tuple[Any, ...], dtype: DType, device: DeviceLike) -> Variable:
    """As PyTorch's classes read their arguments: integers or a Size are a shape, and else data."""
    if all(isinstance(x, Integral) for x in args) or isinstance(args[0], Size):
        return zeros(*args or (0,), dtype=dtype, device=device)
    if len(args) > 1 or isinstance(args[0], float):
        raise TypeError("a Tensor is made from sizes, or from one list or array; use mg.tensor")
    if isinstance(args[0], Variable):
        return args[0].to(device=device, dtype=dtype)
    if isinstance(args[0], ndarray) and args[0].dtype == dtype:  # It is shared.
        return Variable(args[0], device=device or defaults.device)
    return tensor(args[0], dtype=dtype, device=device)


class _StandsForVariable(type):
    """`Tensor` equals Variable in all but construction. Its subclasses are ordinary classes."""

    def __instancecheck__(cls, x: Any) -> bool:
        return isinstance(x, Variable) if cls is Tensor else super().__instancecheck__(x)

    def __subclasscheck__(cls, kind: type) -> bool:
        return issubclass(kind, Variable) if cls is Tensor else super().__subclasscheck__(kind)

    def __eq__(cls, other: object) -> bool:
        return cls is other or (cls is Tensor and other is Variable)

    def __hash__(cls) -> int:
        return type.__hash__(Variable if cls.__base__ is Variable else cls)

    def __setattr__(cls, name: str, value: Any) -> None:
        type.__setattr__(cls, name, value)
        if cls is Tensor:
            setattr(Variable, name, value)

    def __delattr__(cls, name: str) -> None:
        type.__delattr__(cls, name)
        if cls is Tensor:
            delattr(Variable, name)


if TYPE_CHECKING:
    Tensor = Variable
else:

    class Tensor(Variable, metaclass=_StandsForVariable):
        """Every Variable is one. `Tensor(2, 3)` has that shape; `Tensor([2, 3])` has floats."""

        __slots__ = ()
        __torch_function__ = classmethod(overrides.keep_subclass)

        def __new__(cls, *args, device=None):
            dtype = args[0].dtype if args and isinstance(args[0], Variable) else defaults.dtype
            if device is None and defaults.device is META:  # PyTorch's ignores that default
                device = CPU
            return overrides.as_subclass(construct(args, dtype, device), cls)

        def __init__(self, *args, **options):
            """As in PyTorch, `__new__` has done everything."""

        def __reduce_ex__(self, protocol):
            return _blank, (type(self),), self.__getstate__()

        @staticmethod
        def _make_subclass(cls, data, require_grad=False):
            return overrides.as_subclass(data.detach(), cls).requires_grad_(require_grad)


def _blank(cls: type) -> Any:
    overrides.make_functions_ask()
    return object.__new__(cls)


class TensorType(type):
    """A class such as `LongTensor`, whose instances are the Variables of one dtype and device."""

    dtype: DType
    is_cuda: bool

    def __call__(cls, *args: Any, device: DeviceLike = None) -> Variable:
        return construct(args, cls.dtype, device or ("cuda" if cls.is_cuda else "cpu"))

    def __instancecheck__(cls, x: Any) -> bool:
        return isinstance(x, Variable) and (x.dtype, x.is_cuda) == (cls.dtype, cls.is_cuda)


def name_of(dtype: DType, is_cuda: bool) -> str:
    return f"torch.{'cuda.' * is_cuda}{PREFIXES[dtype]}Tensor"


TYPES = {
    name_of(dtype, is_cuda): TensorType(f"{prefix}Tensor", (), {"dtype": dtype, "is_cuda": is_cuda})
    for dtype, prefix in PREFIXES.items()
    for is_cuda in (False, True)
}


def set_default_tensor_type(t: Any) -> None:
    kind = TYPES.get(t, t)
    set_default_dtype(kind.dtype)
    set_default_device("cuda" if kind.is_cuda else None)


NAMES: dict[str, dict[str, Any]] = {
    "": {kind.__name__: kind for kind in TYPES.values() if not kind.is_cuda}
    | {"set_default_tensor_type": set_default_tensor_type},
    "cuda": {kind.__name__: kind for kind in TYPES.values() if kind.is_cuda},
}
