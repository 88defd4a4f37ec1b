"""Cross-entropy from logits."""

from typing import Any, NamedTuple

from minigrad.autograd.function import Context, Function
from minigrad.autograd.modes import mode
from minigrad.autograd.replaceable import replaceable
from minigrad.autograd.variable import Variable, wrap
from minigrad.backend.dtypes import int64
from minigrad.backend.errors import ArgumentError
from minigrad.backend.layouts import is_only_view, strided
from minigrad.functional.arguments import (
    check_floats,
    check_integers,
    check_probability,
    check_shape,
    check_variables,
)
from minigrad.functional.casting import cast, widen
from minigrad.functional.creation import arange
from minigrad.functional.elementwise.arithmetic import where
from minigrad.functional.indexing.embedding import check_range
from minigrad.functional.losses.older_keywords import with_older_keywords
from minigrad.functional.shape.cat_split import cat
from minigrad.functional.shape.views import as_rows


class Labelling(NamedTuple):
    ignore_index: int
    smoothing: float
    classes: int  # Any further columns of the logits are padding.


@replaceable
def loss_and_slope(
    logits: Variable, labels: Variable, labelling: Labelling, with_slope: bool
) -> tuple[Variable, Variable | None]:
    """Each row's loss -sum(target log p), and its gradient p - target, where p = softmax(logits).

    The target is 1 - smoothing at the label, plus smoothing / V everywhere.
    """
    ignore_index, smoothing, classes = labelling
    counted, spare = labels != ignore_index, logits.shape[1] - classes
    log_p = widen(logits[:, :classes] if spare else logits).log_softmax(1)
    loss = log_p.gather(1, where(counted, labels, 0).unsqueeze(1)).squeeze(1) * (smoothing - 1)
    if smoothing:
        loss = loss - smoothing * log_p.mean(1)
    if not with_slope:
        return where(counted, loss, 0), None
    slope = log_p.exp() - smoothing / classes
    is_label = labels.unsqueeze(1) == arange(classes, device=labels.device)
    slope = where(counted.unsqueeze(1), where(is_label, slope - (1 - smoothing), slope), 0)
    slope = cat([slope, slope.new_zeros(len(slope), spare)], 1) if spare else slope
    return where(counted, loss, 0), cast(slope, logits.dtype)


@replaceable
def cross_entropy_backward(
    logits: Variable, labels: Variable, labelling: Labelling, dlosses: Variable, is_spare: bool
) -> Variable:
    """The result may take the memory of the logits if that `is_spare`."""
    _, slope = loss_and_slope(logits, labels, labelling, True)
    return _scaled(slope, labels, labelling, dlosses)


def _scaled(slope: Any, labels: Variable, labelling: Labelling, dlosses: Variable) -> Variable:
    # A mean over no labels sends 1 / 0 here, and the ignored rows must stay zero.
    return slope * where(labels == labelling.ignore_index, 0, dlosses).unsqueeze(1)


class CrossEntropy(Function):
    @staticmethod
    def forward(ctx: Context, logits: Variable, labels: Variable, labelling: Labelling) -> Variable:
        # To compute the slope again takes a GPU less time than to store it and read it back.
        keeps_slope = ctx.needs_input_grad[0] and not logits.is_cuda
        losses, slope = loss_and_slope(logits, labels, labelling, keeps_slope)
        ctx.save_for_backward(logits, labels, labelling, slope)
        return losses

    @staticmethod
    def backward(ctx: Context, dlosses: Variable) -> tuple[Variable, None, None]:
        logits, labels, labelling, slope = ctx.saved_tensors
        if slope is not None and not mode.grad_enabled:  # the saved slope is outside the graph
            return _scaled(slope, labels, labelling, dlosses), None, None
        is_spare = False
        if logits.is_cuda and not (ctx.node_is_retained or mode.grad_enabled or _is_recorded()):
            # Logits are often a step's largest array. Drop our references, and see if any is left.
            ctx.node_saved, logits = None, _bare(logits)
            is_spare = is_only_view(logits.raw_array)
        return cross_entropy_backward(logits, labels, labelling, dlosses, is_spare), None, None


def _is_recorded() -> bool:
    """A replay finds its spare memory by itself."""
    return mode.trace is not None and mode.trace.is_recording()


def _bare(x: Variable) -> Variable:
    """A view that keeps the memory alive, but no Variable or array that it came from."""
    return wrap(strided(x.raw_array, x.raw_array.shape, x.raw_array.strides))


@with_older_keywords
def cross_entropy(
    input: Variable,
    target: Variable,
    weight: Variable | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Variable:
    """The loss of logits (V), (N, V) or (N, V, ...) against class labels or probabilities.

    With a `weight` for each class, the mean over labels divides by the sum of their weights. The
    result is float32 for 16-bit logits.
    """
    name = "cross_entropy"
    check_floats(name, input, weight)
    check_variables(name, input, target)
    check_options(name, reduction, label_smoothing)
    if input.ndim == 0:
        raise ArgumentError(f"{name}: the logits need an axis of classes")
    axis = min(input.ndim - 1, 1)
    logits, classes = _classes_last(input, axis), input.shape[axis]
    check_shape(name, "weight", weight, (classes,))
    if target.is_floating_point():
        check_shape(name, "a target of probabilities", target, input.shape)
        losses = _against(logits, _classes_last(target, axis), weight, label_smoothing)
        return _reduced(losses, reduction, losses.numel())
    labels = checked_labels(name, target, logits.shape[:-1], classes, ignore_index)
    if weight is not None:
        counted = target != ignore_index
        chosen = (target.unsqueeze(-1) == arange(classes, device=target.device)).to(logits.dtype)
        losses = where(counted, _against(logits, chosen, weight, label_smoothing), 0)
        return _reduced(
            losses, reduction, where(counted, (chosen * widen(weight)).sum(-1), 0).sum()
        )
    losses = CrossEntropy.apply(
        as_rows(logits), labels, Labelling(ignore_index, label_smoothing, classes)
    )
    count = (labels != ignore_index).sum() if reduction == "mean" else 1
    return _reduced(losses.reshape(target.shape), reduction, count)


def _classes_last(x: Variable, axis: int) -> Variable:
    return x.permute(*range(axis), *range(axis + 1, x.ndim), axis)


def _against(
    logits: Variable, target: Variable, weight: Variable | None, smoothing: float
) -> Variable:
    """The losses for a target of probabilities, with a weight for each class."""
    target = widen(target) * (1 - smoothing) + smoothing / logits.shape[-1]
    target = target if weight is None else target * weight
    log_p = widen(logits).log_softmax(-1)
    impossible = (target == 0) & ~log_p.isfinite() & ~log_p.isnan()  # 0 log 0 counts as 0
    return -(target * where(impossible, 0, log_p)).sum(-1)


def checked_labels(
    name: str, target: Variable, shape: tuple[int, ...], classes: int, ignore_index: int
) -> Variable:
    check_integers(name, "labels", target)
    check_shape(name, "target", target, shape)
    if classes == 0:
        raise ArgumentError(f"{name}: there must be at least one class")
    labels = cast(target, int64).flatten()
    check_range(labels, 0, classes, ignore_index, f"{name}: label")
    return labels


def check_options(name: str, reduction: str, label_smoothing: float) -> None:
    check_probability(name, "label_smoothing", label_smoothing)
    if reduction not in ("mean", "sum", "none"):
        raise ArgumentError(f"{name}: reduction must be 'mean', 'sum' or 'none', not {reduction!r}")


def _reduced(losses: Variable, reduction: str, count: Variable | int) -> Variable:
    if reduction == "none":
        return losses
    return losses.sum() if reduction == "sum" else losses.sum() / count
