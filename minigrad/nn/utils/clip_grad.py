"""Gradient clipping."""

from collections.abc import Iterable, Iterator, Sequence

import minigrad.functional as F
from minigrad.autograd.modes import no_grad
from minigrad.autograd.replaceable import replaceable
from minigrad.autograd.variable import Variable
from minigrad.functional.casting import widen
from minigrad.nn.parameter import USED_UP, listed


@no_grad()
def get_total_norm(
    tensors: Variable | Iterable[Variable],
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Variable:
    """The norm of all the Variables' elements taken together."""
    tensors = [x for x in listed("get_total_norm", tensors) if x.numel()]
    if not tensors:
        return F.zeros(())
    if (norm_type := float(norm_type)) == 2:  # It may be given as "inf".
        norm = sum_of_squares(tensors).sqrt()
    else:
        norm = F.stack([widen(x).norm(norm_type) for x in tensors]).norm(norm_type)
    if error_if_nonfinite and not norm.isfinite():
        raise RuntimeError(f"the total norm is {norm.item()}, so it cannot be clipped")
    return norm


def clip_coefficient(total_norm: Variable, max_norm: float) -> Variable:
    """The factor, at most 1, that brings a norm down to `max_norm`.

    `optimizer.step(scale=...)` applies it without a pass of its own over the gradients.
    """
    if not max_norm >= 0:
        raise ValueError(f"max_norm must not be negative, but is {max_norm}")
    return F.minimum(max_norm / (total_norm + 1e-6), 1.0)


@no_grad()
def clip_grad_norm_(
    parameters: Variable | Iterable[Variable],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Variable:
    """Scale the gradients in place to a total norm of at most `max_norm`. Returns the old norm."""
    grads = _gradients("clip_grad_norm_", parameters)
    norm = get_total_norm(grads, norm_type, error_if_nonfinite)
    _clip(grads, max_norm, norm)
    return norm


@no_grad()
def clip_grads_with_norm_(
    parameters: Variable | Iterable[Variable],
    max_norm: float,
    total_norm: Variable,
    foreach: bool | None = None,
) -> None:
    """`clip_grad_norm_`, where the gradients' norm is known already."""
    _clip(_gradients("clip_grads_with_norm_", parameters), max_norm, total_norm)


def _clip(grads: list[Variable], max_norm: float, total_norm: Variable) -> None:
    if grads:
        scale_all(grads, clip_coefficient(total_norm, max_norm))


@no_grad()
def clip_grad_value_(
    parameters: Variable | Iterable[Variable], clip_value: float, foreach: bool | None = None
) -> None:
    """Bring each element of the gradients into [-clip_value, clip_value], in place."""
    if not clip_value >= 0:
        raise ValueError(f"clip_value must not be negative, but is {clip_value}")
    for grad in _gradients("clip_grad_value_", parameters):
        grad.clamp_(-clip_value, clip_value)


@replaceable
def sum_of_squares(tensors: Sequence[Variable]) -> Variable:
    return F.stack([widen(x).square().sum() for x in tensors]).sum()


@replaceable(edits="tensors")
def scale_all(tensors: Sequence[Variable], factor: Variable) -> None:
    for x in tensors:
        x.array = x * factor


def _gradients(name: str, parameters: Variable | Iterable[Variable]) -> list[Variable]:
    given = listed(name, parameters)
    if not given and isinstance(parameters, Iterator):  # such as a used-up `filter` or `chain`
        raise ValueError(f"{name}: {USED_UP}")
    return [grad for x in given if (grad := x.grad) is not None]
