"""R-Drop (Liang and others, 2021): two passes with different dropout learn to agree."""

from minigrad.autograd.function import Context, Function
from minigrad.autograd.modes import mode
from minigrad.autograd.replaceable import replaceable
from minigrad.autograd.variable import Variable
from minigrad.backend.dtypes import int64
from minigrad.functional.arguments import check_shape
from minigrad.functional.casting import cast, widen
from minigrad.functional.creation import arange
from minigrad.functional.elementwise.arithmetic import where
from minigrad.functional.indexing.embedding import check_range
from minigrad.functional.losses.cross_entropy import Labelling, loss_and_slope
from minigrad.functional.shape.cat_split import stack
from minigrad.functional.shape.views import as_rows


def r_drop_loss(
    first: Variable,
    second: Variable,
    target: Variable,
    weight: float,
    *,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
) -> Variable:
    """The sum over the labels of (CE(p) + CE(q) + weight (KL(p, q) + KL(q, p)) / 2) / 2.

    p and q are the softmaxes of the logits `first` and `second`, (..., V), and `target` is (...).
    This is half of the paper's loss, so that it compares with the cross-entropy of a single pass.
    """
    check_shape("r_drop_loss", "second", second, first.shape)
    check_shape("r_drop_loss", "target", target, first.shape[:-1])
    labels, classes = cast(target, int64).flatten(), first.shape[-1]
    check_range(labels, 0, classes, ignore_index, "r_drop_loss: label")
    labelling = Labelling(ignore_index, label_smoothing, classes)
    return RDrop.apply(as_rows(first), as_rows(second), labels, labelling, weight).sum()


class RDrop(Function):
    @staticmethod
    def forward(
        ctx: Context,
        a: Variable,
        b: Variable,
        labels: Variable,
        labelling: Labelling,
        weight: float,
    ) -> Variable:
        losses, summary = r_drop_forward(a, b, labels, labelling, weight)
        ctx.save_for_backward(a, b, labels, labelling, weight, summary)
        return losses

    @staticmethod
    def backward(ctx: Context, dlosses: Variable) -> tuple[Variable | None, ...]:
        a, b, labels, labelling, weight, summary = ctx.saved_tensors
        arguments = a, b, labels, labelling, weight
        if mode.grad_enabled:  # The saved summary is outside the graph.
            _, summary = r_drop_forward(*arguments)
        return *r_drop_backward(*arguments, summary, dlosses), None, None, None


@replaceable
def r_drop_forward(
    a: Variable, b: Variable, labels: Variable, labelling: Labelling, weight: float
) -> tuple[Variable, Variable]:
    """Each row's loss, and a summary (N, 4) that makes the backward pass elementwise.

    The summary is the logsumexp of a and of b, and the mean of a - b under p and under q. The
    difference of those two means is KL(p, q) + KL(q, p).
    """
    both = widen(a), widen(b)
    gap = both[0] - both[1]
    totals = [x.logsumexp(1) for x in both]
    means = [(x.softmax(1) * gap).sum(1) for x in both]
    first, second = (loss_and_slope(x, labels, labelling, False)[0] for x in both)
    losses = (first + second + weight / 2 * (means[0] - means[1])) / 2
    counted = labels != labelling.ignore_index
    return where(counted, losses, 0), where(counted[:, None], stack(totals + means, 1), 0)


@replaceable
def r_drop_backward(
    a: Variable,
    b: Variable,
    labels: Variable,
    labelling: Labelling,
    weight: float,
    summary: Variable,
    dlosses: Variable,
) -> tuple[Variable, Variable]:
    ignore_index, smoothing, classes = labelling
    counted = (labels != ignore_index)[:, None]
    x, y = (where(counted, widen(logits), 0) for logits in (a, b))
    total_x, total_y, mean_p, mean_q = summary.split(1, 1)
    p, q, gap = (x - total_x).exp(), (y - total_y).exp(), x - y
    is_label = labels[:, None] == arange(classes, device=labels.device)
    target = cast(is_label, p.dtype) * (1 - smoothing) + smoothing / classes
    dx = p - target + weight / 2 * (p * (gap - mean_p) + p - q)
    dy = q - target + weight / 2 * (q * (mean_q - gap) + q - p)
    scale = where(counted, dlosses[:, None] / 2, 0)
    return cast(dx * scale, a.dtype), cast(dy * scale, b.dtype)
