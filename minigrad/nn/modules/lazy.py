"""Layers that take the size of their input from their first call."""

from typing import Any

from minigrad.autograd.modes import no_grad, on_host
from minigrad.autograd.variable import Variable
from minigrad.nn.modules import batchnorm, conv, linear
from minigrad.nn.modules.batchnorm import _BatchNorm
from minigrad.nn.modules.module import Module
from minigrad.nn.parameter import UninitializedBuffer, UninitializedParameter, is_lazy


class LazyModuleMixin(Module):
    """Write `initialize_parameters`, which gets the arguments of the first call.

    After that call, the Module's class is `cls_to_become`, if that is set.
    """

    cls_to_become: Any = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._load_hook = self.register_load_state_dict_pre_hook(_take_shapes)
        self._initialize_hook = self.register_forward_pre_hook(_initialize, with_kwargs=True)

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError(f"{type(self).__name__} needs a method initialize_parameters")

    def has_uninitialized_params(self) -> bool:
        return bool(_waiting(self))

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        destination.update({prefix + name: x for name, x in _waiting(self).items()})


def _waiting(module: Module) -> dict[str, Any]:
    return {name: x for name, x in vars(module).items() if is_lazy(x)}


def _take_shapes(module: Module, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:
    for name, x in _waiting(module).items():
        if (saved := state_dict.get(prefix + name)) is not None and not is_lazy(saved):
            x.materialize(saved.shape)


def _initialize(module: LazyModuleMixin, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    on_host("a lazy layer takes its size")
    module.initialize_parameters(*args, **kwargs)
    if module.has_uninitialized_params():
        raise RuntimeError(f"{type(module).__name__}: initialize_parameters has left some out")
    for name in "_load_hook", "_initialize_hook":
        vars(module).pop(name).remove()
    module.__class__ = module.cls_to_become or type(module)


class _LazyLayer(LazyModuleMixin):
    """It takes all the arguments of `cls_to_become` but the first, which is the input's size."""

    _size_name: str  # the attribute that holds that size

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(0, *args, **kwargs)
        self._arguments = args, kwargs
        for members, kind in [
            (self._parameters, UninitializedParameter),
            (self._buffers, UninitializedBuffer),
        ]:
            for name, x in list(members.items()):
                if x is not None and x.ndim:
                    members[name] = kind(x.requires_grad, x.device, x.dtype)

    def _size_of(self, input: Variable) -> int:
        return input.shape[1]

    @no_grad()
    def initialize_parameters(self, input: Variable, *others: Any, **options: Any) -> None:
        (args, kwargs), size = self._arguments, self._size_of(input)
        sized = self.cls_to_become(size, *args, **kwargs)
        for name, x in _waiting(self).items():
            x.materialize(getattr(sized, name).shape)
            x.copy_(getattr(sized, name))
        setattr(self, self._size_name, size)
        del self._arguments


class LazyLinear(_LazyLayer, linear.Linear):
    cls_to_become, _size_name = linear.Linear, "in_features"

    def _size_of(self, input: Variable) -> int:
        return input.shape[-1]


class _LazyConv(_LazyLayer):
    _size_name = "in_channels"
    _rank: int

    def _size_of(self, input: Variable) -> int:
        return input.shape[-1 - self._rank]


class _LazyBatchNorm(_LazyLayer, _BatchNorm):
    _size_name = "num_features"


def _lazy(base: type, layer: type) -> Any:
    namespace = {"cls_to_become": layer, "__module__": __name__}
    bases = (base, layer) if base is _LazyConv else (base,)  # as in PyTorch
    return type(f"Lazy{layer.__name__}", bases, namespace)


LazyConv1d = _lazy(_LazyConv, conv.Conv1d)
LazyConv2d = _lazy(_LazyConv, conv.Conv2d)
LazyConv3d = _lazy(_LazyConv, conv.Conv3d)
LazyConvTranspose1d = _lazy(_LazyConv, conv.ConvTranspose1d)
LazyConvTranspose2d = _lazy(_LazyConv, conv.ConvTranspose2d)
LazyConvTranspose3d = _lazy(_LazyConv, conv.ConvTranspose3d)
LazyBatchNorm1d = _lazy(_LazyBatchNorm, batchnorm.BatchNorm1d)
LazyBatchNorm2d = _lazy(_LazyBatchNorm, batchnorm.BatchNorm2d)
LazyBatchNorm3d = _lazy(_LazyBatchNorm, batchnorm.BatchNorm3d)
