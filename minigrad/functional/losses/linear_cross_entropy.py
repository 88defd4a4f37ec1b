"""Cross-entropy from the hidden states that the logits are a product of."""

import math
from typing import Any, TypeAlias

from minigrad.autograd.engine import grad
from minigrad.autograd.function import Context, Function
from minigrad.autograd.modes import mode
from minigrad.autograd.replaceable import replaceable
from minigrad.autograd.variable import Variable
from minigrad.backend.dtypes import bfloat16, widened
from minigrad.backend.kernels import MOST_TERMS, can_tile
from minigrad.functional.arguments import check_variables
from minigrad.functional.casting import cast, lower
from minigrad.functional.elementwise.arithmetic import where
from minigrad.functional.losses.cross_entropy import (
    CrossEntropy,
    Labelling,
    check_options,
    checked_labels,
    loss_and_slope,
)
from minigrad.functional.products.matmul import (
    Linear,
    bias_backward,
    check_linear,
    lowered_parameters,
    needs_padding,
    padded_operands,
    product_forward,
)
from minigrad.functional.reductions.sums_extremes import reduced
from minigrad.functional.shape.cat_split import cat
from minigrad.functional.shape.views import as_rows

LOGITS_AT_ONCE = 2**27  # few enough to take little memory, and enough for efficient products
LOGITS_ON_A_CPU = 2**21  # larger temporaries would each be fetched from the system, page by page
FEWEST_LOGITS = 2**25  # for a pass over them to take longer than the launches that spare it

# The summed loss, and the gradients of x, the weight and the bias that are needed.
Results: TypeAlias = tuple[Variable, Variable | None, Variable | None, Variable | None]


class LinearCrossEntropy(Function):
    """The summed loss of the logits x W^T + bias, taken some rows at a time.

    Forward turns each block of logits into gradients at once, so that none has to be kept.
    """

    @staticmethod
    def forward(
        ctx: Context,
        x: Variable,
        weight: Variable,
        bias: Variable | None,
        labels: Variable,
        labelling: Labelling,
    ) -> Variable:
        needs = ctx.needs_input_grad[:3]
        lowered, shift = lowered_parameters(weight, bias, x.dtype)
        if bias is None and _has_kernel(x, weight):
            loss, *gradients = _from_exponentials(x, lowered, labels, labelling, needs)
        else:
            loss, *gradients = _from_logits(x, lowered, shift, labels, labelling, needs)
        ctx.save_for_backward(x, weight, bias, labels, labelling, *gradients)
        return loss

    @staticmethod
    def backward(ctx: Context, dloss: Variable) -> tuple[Variable | None, ...]:
        x, weight, bias, labels, labelling, *gradients = ctx.saved_tensors
        if mode.grad_enabled:  # the saved gradients are outside the graph
            inputs: list[Any] = [None if v is None else v.clone() for v in (x, weight, bias)]
            loss = CrossEntropy.apply(Linear.apply(*inputs, False), labels, labelling).sum()
            gradients = [
                None if g is None else grad(loss, v, create_graph=True)[0]
                for v, g in zip(inputs, gradients, strict=True)
            ]
        dloss = where((labels != labelling.ignore_index).any(), dloss, 0)
        return *[None if g is None else g * dloss for g in gradients], None, None


def _from_logits(
    x: Variable,
    weight: Variable,
    bias: Variable | None,
    labels: Variable,
    labelling: Labelling,
    needs: tuple[bool, ...],
) -> Results:
    rows = _rows_at_once(weight)
    losses, dxs, dweight, dbias = [], [], None, None
    for block, its_labels in zip(x.split(rows), labels.split(rows), strict=True):
        logits = product_forward(block, weight.mT, x.dtype, bias, False)
        loss, slope = loss_and_slope(logits, its_labels, labelling, any(needs))
        losses.append(loss)
        if slope is None:
            continue
        if needs[0]:
            dxs.append(product_forward(slope, weight, x.dtype, None, False))
        if needs[1]:
            dweight = product_forward(slope.mT, block, widened(x.dtype), dweight, False)
        if needs[2]:
            dbias = bias_backward(slope) + (0 if dbias is None else dbias)
    return cat(losses).sum(), cat(dxs) if needs[0] else None, dweight, dbias


def _from_exponentials(
    x: Variable, weight: Variable, labels: Variable, labelling: Labelling, needs: tuple[bool, ...]
) -> Results:
    """The same, with no pass over the logits.

    A row's factor goes on its hidden state and its gradient, which are far shorter. The part of
    the target that is spread over all classes needs only the sum of the weight's rows.
    """
    rows = _rows_for(2 * LOGITS_AT_ONCE, weight)  # Hopper has memory to spare.
    losses, factors, dxs, dweight = [], [], [], None
    for block, its_labels in zip(x.split(rows), labels.split(rows), strict=True):
        loss, unscaled, factor = loss_and_factored_slope(
            block, weight, its_labels, labelling, any(needs)
        )
        losses.append(loss)
        factors.append(factor)
        if needs[0]:
            dxs.append(product_forward(unscaled, weight, x.dtype, None, False))
        if needs[1]:
            scaled = cast(block * factor, x.dtype)
            dweight = product_forward(unscaled.mT, scaled, widened(x.dtype), dweight, False)
        del unscaled  # before the next block's is made
    loss = cat(losses).sum()
    dx = cat(dxs) * cat(factors) if needs[0] else None
    counted = (labels != labelling.ignore_index).unsqueeze(1)
    if spread := labelling.smoothing / labelling.classes:
        weight_sum = reduced("sum", weight, (0,)) * spread
        x_sum = reduced("sum", where(counted, x, 0), (0,))
        loss = loss - (x_sum * weight_sum).sum()
        dx = None if dx is None else dx - weight_sum
        dweight = None if dweight is None else dweight - x_sum * spread
    return loss, None if dx is None else cast(where(counted, dx, 0), x.dtype), dweight, None


@replaceable
def loss_and_factored_slope(
    x: Variable, weight: Variable, labels: Variable, labelling: Labelling, with_slope: bool
) -> tuple[Variable, Any, Variable]:
    """`loss_and_slope` of x W^T, as if the target lacked its smoothing / V everywhere.

    That is each row's log(sum(exp(logits))) - (1 - smoothing) logit of its label, and the gradient
    of this as a matrix (N, V) times factors (N, 1). An ignored row has loss and factor 0.
    """
    ignore_index, smoothing, classes = labelling
    logits = product_forward(x, weight.mT, widened(x.dtype), None, False)
    losses, slope = loss_and_slope(logits, labels, labelling, with_slope)
    counted = labels != ignore_index
    losses = losses + where(counted, smoothing * logits[:, :classes].mean(1), 0)
    unscaled = None if slope is None else cast(slope + smoothing / classes, x.dtype)
    return losses, unscaled, cast(counted.unsqueeze(1), logits.dtype)


def _has_kernel(x: Variable, weight: Variable) -> bool:
    is_large = len(x) * len(weight) >= FEWEST_LOGITS and x.shape[1] <= MOST_TERMS
    suits = x.is_cuda and x.dtype == bfloat16 and is_large
    return suits and can_tile(len(x), x.shape[1], len(weight), x.dtype)


def _rows_at_once(weight: Variable) -> int:
    """Each block adds to all of the weight's gradient, so none is much smaller."""
    logits = LOGITS_AT_ONCE * (2 if 8 * weight.numel() > LOGITS_AT_ONCE else 1)
    if not weight.is_cuda:
        logits = min(logits, max(LOGITS_ON_A_CPU, weight.numel()))
    return _rows_for(logits, weight)


def _rows_for(logits: int, weight: Variable) -> int:
    """The nearest power of two."""
    return 2 ** max(round(math.log2(logits / len(weight))), 0)


def linear_cross_entropy(
    input: Variable,
    linear_weight: Variable,
    target: Variable,
    *,
    linear_bias: Variable | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Variable:
    """The cross-entropy of `linear(input, linear_weight, linear_bias)`, with a label for each row.

    Shapes: input (..., D), linear_weight (V, D), target (...). Unless `reduction` is "none", the
    logits never exist all at once.
    """
    name = "linear_cross_entropy"
    check_linear(name, input, linear_weight, linear_bias)
    check_variables(name, input, target)
    check_options(name, reduction, label_smoothing)
    labels = checked_labels(name, target, input.shape[:-1], len(linear_weight), ignore_index)
    x, labelling = (
        as_rows(lower(input)),
        Labelling(ignore_index, label_smoothing, len(linear_weight)),
    )
    if needs_padding(x, linear_weight):
        x, linear_weight, linear_bias = padded_operands(x, linear_weight, linear_bias)
    if reduction == "none":
        logits = Linear.apply(x, linear_weight, linear_bias, False)
        return CrossEntropy.apply(logits, labels, labelling).reshape(target.shape)
    total = LinearCrossEntropy.apply(x, linear_weight, linear_bias, labels, labelling)
    return total if reduction == "sum" else total / (labels != ignore_index).sum()
