"""Two linear layers as one operation, so that the ReLU between them needs no pass of its own."""

from minigrad.autograd.function import Context, Function
from minigrad.autograd.modes import mode
from minigrad.autograd.replaceable import replaceable
from minigrad.autograd.variable import Variable
from minigrad.functional.casting import cast, lower
from minigrad.functional.elementwise.unary import relu_backward
from minigrad.functional.products.matmul import (
    Linear,
    Product,
    bias_backward,
    check_linear,
    lowered_parameters,
    product_forward,
)
from minigrad.functional.shape.views import as_rows


class FeedForward(Function):
    """hidden = relu(x W1^T + bias1), and y = hidden W2^T + bias2, for a matrix x."""

    @staticmethod
    def forward(
        ctx: Context,
        x: Variable,
        weight1: Variable,
        bias1: Variable | None,
        weight2: Variable,
        bias2: Variable | None,
    ) -> Variable:
        first, shift = lowered_parameters(weight1, bias1, x.dtype)
        hidden = product_forward(x, first.mT, x.dtype, shift, True)
        second, shift = lowered_parameters(weight2, bias2, x.dtype)
        ctx.save_for_backward(x, weight1, bias1, weight2, first, second, hidden)
        return product_forward(hidden, second.mT, x.dtype, shift, False)

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Variable | None, ...]:
        x, weight1, bias1, weight2, first, second, hidden = ctx.saved_tensors
        needs_x, needs_weight1, needs_bias1, needs_weight2, needs_bias2 = ctx.needs_input_grad
        if mode.grad_enabled:  # what forward made is outside the graph
            first, second = cast(weight1, x.dtype), cast(weight2, x.dtype)
            hidden = Linear.apply(x, weight1, bias1, True)
        dbias2 = bias_backward(dy) if needs_bias2 else None
        dweight2 = Product.apply(dy.mT, hidden, weight2.dtype) if needs_weight2 else None
        if not (needs_x or needs_weight1 or needs_bias1):
            return None, None, None, dweight2, dbias2
        dz, terms = hidden_backward(dy, second, hidden)
        dbias1 = bias_backward(terms) if needs_bias1 else None
        dweight1 = Product.apply(dz.mT, x, weight1.dtype) if needs_weight1 else None
        dx = Product.apply(dz, first, x.dtype) if needs_x else None
        return dx, dweight1, dbias1, dweight2, dbias2


@replaceable
def hidden_backward(dy: Variable, weight: Variable, hidden: Variable) -> tuple[Variable, Variable]:
    """The gradient before the ReLU that made `hidden`, and rows with the same sum."""
    dz = relu_backward(Product.apply(dy, weight, dy.dtype), hidden)
    return dz, dz


def feed_forward(
    input: Variable,
    weight1: Variable,
    bias1: Variable | None,
    weight2: Variable,
    bias2: Variable | None = None,
) -> Variable:
    """linear(linear_relu(input, weight1, bias1), weight2, bias2), with a quicker gradient."""
    check_linear("feed_forward, first layer", input, weight1, bias1)
    check_linear("feed_forward, second layer", input, weight2, bias2, features=len(weight1))
    y = FeedForward.apply(as_rows(lower(input)), weight1, bias1, weight2, bias2)
    return y.reshape(*input.shape[:-1], len(weight2))
