"""Pruning: a layer keeps NAME_orig and NAME_mask, and NAME is their product at each call.

An `amount` is a count if it is an integer, and otherwise a fraction of what is not yet pruned.
"""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import minigrad.functional as F
from minigrad.autograd.variable import Variable
from minigrad.nn.modules.module import Module
from minigrad.nn.utils.parametrize import AnyModule


class BasePruningMethod:
    """A subclass defines `compute_mask`. An instance is the hook that applies the mask.

    When a layer is pruned again, `PRUNING_TYPE` says what `compute_mask` is shown: the remaining
    elements ("unstructured"), the remaining slices along `dim` ("structured") or all ("global").
    """

    PRUNING_TYPE: str
    _tensor_name: str

    def compute_mask(self, t: Variable, default_mask: Variable) -> Variable:
        """`default_mask` with further zeros, chosen by the scores t."""
        raise NotImplementedError(f"{type(self).__name__} needs a method compute_mask")

    @classmethod
    def apply(
        cls,
        module: Module,
        name: str,
        *args: Any,
        importance_scores: Variable | None = None,
        **kwargs: Any,
    ) -> "BasePruningMethod":
        method, weight = cls(*args, **kwargs), getattr(module, name)
        method._tensor_name, scores = name, _scores(weight, importance_scores)
        if (key := _key_of_hook(module, name)) is None:
            if name not in module._parameters:
                raise TypeError(f"prune: {name} is not a parameter of this {type(module).__name__}")
            mask = method.compute_mask(scores, F.ones_like(weight))
            module.register_parameter(f"{name}_orig", module._parameters.pop(name))
        else:
            mask = method._further(scores, getattr(module, f"{name}_mask"))
            del module._forward_pre_hooks[key]
        module.register_buffer(f"{name}_mask", mask)
        method(module, ())
        module.register_forward_pre_hook(method)
        return method

    def _further(self, t: Variable, mask: Variable) -> Variable:
        """The mask with more of its remaining part pruned."""
        part: Any = ...
        if self.PRUNING_TYPE == "unstructured":
            part = mask == 1
        elif self.PRUNING_TYPE == "structured":
            dim = vars(self)["dim"] % t.ndim
            part = (*[slice(None)] * dim, _slices(mask, dim).sum(1) != 0)
        elif self.PRUNING_TYPE != "global":
            raise ValueError(f"prune: there is no PRUNING_TYPE {self.PRUNING_TYPE!r}")
        mask = mask.clone()
        mask[part] = self.compute_mask(t[part], mask[part]).to(mask.dtype)
        return mask

    def prune(
        self,
        t: Variable,
        default_mask: Variable | None = None,
        importance_scores: Variable | None = None,
    ) -> Variable:
        mask = F.ones_like(t) if default_mask is None else default_mask
        return t * self.compute_mask(_scores(t, importance_scores), mask)

    def apply_mask(self, module: Module) -> Variable:
        weight, mask = (getattr(module, f"{self._tensor_name}_{x}") for x in ("orig", "mask"))
        return weight * mask.to(weight.dtype)

    def __call__(self, module: Module, args: Any) -> None:
        setattr(module, self._tensor_name, self.apply_mask(module))


class Identity(BasePruningMethod):
    PRUNING_TYPE = "global"

    def compute_mask(self, t: Variable, default_mask: Variable) -> Variable:
        return default_mask


class CustomFromMask(BasePruningMethod):
    PRUNING_TYPE = "global"

    def __init__(self, mask: Variable) -> None:
        self.mask = mask

    def compute_mask(self, t: Variable, default_mask: Variable) -> Variable:
        if self.mask.shape != t.shape:
            raise ValueError(f"prune: the mask has shape {self.mask.shape}, not {t.shape}")
        return default_mask * self.mask.to(default_mask.dtype)


class L1Unstructured(BasePruningMethod):
    PRUNING_TYPE = "unstructured"

    def __init__(self, amount: float) -> None:
        self.amount = amount

    def compute_mask(self, t: Variable, default_mask: Variable) -> Variable:
        return default_mask * _kept(t.abs().flatten(), self.amount).reshape(t.shape)


class RandomUnstructured(L1Unstructured):
    def compute_mask(self, t: Variable, default_mask: Variable) -> Variable:
        return super().compute_mask(F.rand(t.shape, device=t.device), default_mask)


class LnStructured(BasePruningMethod):
    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, n: float | str, dim: int = -1) -> None:
        self.amount, self.n, self.dim = amount, n, dim

    def compute_mask(self, t: Variable, default_mask: Variable) -> Variable:
        if t.ndim < 2:
            raise ValueError(f"prune: structured pruning needs two axes or more, not {t.shape}")
        kept = _kept(self._importance(_slices(t, self.dim)), self.amount)
        return default_mask * kept.reshape(-1, *[1] * (t.ndim - 1 - self.dim % t.ndim))

    def _importance(self, slices: Variable) -> Variable:
        return slices.norm(self.n, 1)


class RandomStructured(LnStructured):
    def __init__(self, amount: float, dim: int = -1) -> None:
        self.amount, self.dim = amount, dim

    def _importance(self, slices: Variable) -> Variable:
        return F.rand(len(slices), device=slices.device)


def _slices(t: Variable, dim: int) -> Variable:
    return t.movedim(dim, 0).reshape(t.shape[dim], -1)


def _kept(scores: Variable, amount: float) -> Variable:
    """False for the lowest scores."""
    is_count = isinstance(amount, Integral)
    if not 0 <= amount <= (most := len(scores) if is_count else 1):
        raise ValueError(f"prune: amount must be from 0 to {most}, not {amount}")
    return scores.argsort().argsort() >= (amount if is_count else round(amount * len(scores)))


def _scores(weight: Variable, given: Variable | None) -> Variable:
    if given is not None and given.shape != weight.shape:
        raise ValueError(f"prune: the scores have shape {given.shape}, not {weight.shape}")
    return (weight if given is None else given).detach()


def _key_of_hook(module: Module, name: str) -> Any:
    for key, hook in module._forward_pre_hooks.items():
        if isinstance(hook, BasePruningMethod) and hook._tensor_name == name:
            return key
    return None


def identity(module: AnyModule, name: str) -> AnyModule:
    Identity.apply(module, name)
    return module


def custom_from_mask(module: AnyModule, name: str, mask: Variable) -> AnyModule:
    CustomFromMask.apply(module, name, mask)
    return module


def l1_unstructured(
    module: AnyModule, name: str, amount: float, importance_scores: Variable | None = None
) -> AnyModule:
    L1Unstructured.apply(module, name, amount, importance_scores=importance_scores)
    return module


def random_unstructured(module: AnyModule, name: str, amount: float) -> AnyModule:
    RandomUnstructured.apply(module, name, amount)
    return module


def ln_structured(
    module: AnyModule,
    name: str,
    amount: float,
    n: float | str,
    dim: int,
    importance_scores: Variable | None = None,
) -> AnyModule:
    LnStructured.apply(module, name, amount, n, dim, importance_scores=importance_scores)
    return module


def random_structured(module: AnyModule, name: str, amount: float, dim: int) -> AnyModule:
    RandomStructured.apply(module, name, amount, dim)
    return module


def global_unstructured(
    parameters: Iterable[tuple[Module, str]],
    pruning_method: type[BasePruningMethod],
    importance_scores: dict[tuple[Module, str], Variable] | None = None,
    **kwargs: Any,
) -> None:
    """Prune the named parameters of several layers as if they were one vector."""
    if pruning_method.PRUNING_TYPE != "unstructured":
        raise TypeError(f"global_unstructured: {pruning_method.__name__} is not unstructured")
    weights = {(module, name): getattr(module, name) for module, name in parameters}
    scores = [_scores(x, (importance_scores or {}).get(key)) for key, x in weights.items()]
    masks = [getattr(m, f"{name}_mask", F.ones_like(x)) for (m, name), x in weights.items()]
    joined = [F.cat([x.flatten() for x in parts]) for parts in (scores, masks)]
    pieces = pruning_method(**kwargs)._further(*joined).split([x.numel() for x in masks])
    for (module, name), piece, mask in zip(weights, pieces, masks, strict=True):
        custom_from_mask(module, name, piece.reshape(mask.shape))


def remove(module: AnyModule, name: str) -> AnyModule:
    """Make the pruned values the plain parameter again. Their zeros stay."""
    if (key := _key_of_hook(module, name)) is None:
        raise ValueError(f"prune: {name} of this {type(module).__name__} has not been pruned")
    pruned = module._forward_pre_hooks.pop(key).apply_mask(module)
    weight = module._parameters.pop(f"{name}_orig")
    weight.data = pruned.detach()
    delattr(module, f"{name}_mask")
    module.register_parameter(name, weight)
    return module


def is_pruned(module: Module) -> bool:
    hooks = (hook for x in module.modules() for hook in x._forward_pre_hooks.values())
    return any(isinstance(hook, BasePruningMethod) for hook in hooks)
