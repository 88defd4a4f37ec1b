"""Layer normalisation, alone and fused with the residual sum that comes before it.

No statistics are saved: backward recomputes them from the row, which it has to read anyway.
"""

from collections.abc import Sequence

from minigrad.autograd.function import Context, Function
from minigrad.autograd.modes import mode
from minigrad.autograd.replaceable import replaceable
from minigrad.autograd.variable import Variable, wrap
from minigrad.backend.dtypes import DType, promote
from minigrad.backend.errors import ArgumentError
from minigrad.functional.arguments import Shape, check_floats, check_probability, check_shape
from minigrad.functional.casting import autocast_dtype, cast, widen
from minigrad.functional.random.dropout import apply_bits, draw_bits, survivor_scale
from minigrad.functional.reductions.sums_extremes import reduced
from minigrad.functional.shape.cat_split import cat, stack
from minigrad.functional.shape.views import as_rows, in_rows, reshaped

Optional = Variable | None


class LayerNorm(Function):
    """y = (x - mean) / sqrt(variance + eps) * weight + bias, along the last axis."""

    @staticmethod
    def forward(
        ctx: Context, x: Variable, weight: Optional, bias: Optional, eps: float, dtype: DType
    ) -> Variable:
        ctx.save_for_backward(x, weight, eps)
        return reshaped(layer_norm_forward(as_rows(x), weight, bias, eps, dtype), x.shape)

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Optional, ...]:
        x, weight, eps = ctx.saved_tensors
        dx, terms = layer_norm_backward(as_rows(dy), as_rows(x), weight, eps)
        return reshaped(dx, x.shape), *add_up(terms), None, None


def _standardise(x: Variable, eps: float) -> tuple[Variable, Variable]:
    """The rows at mean 0 and variance 1, and the factor that scaled each."""
    centred = x - x.mean(-1, keepdim=True)
    factor = (centred.square().mean(-1, keepdim=True) + eps).rsqrt()
    return centred * factor, factor


@replaceable
def layer_norm_forward(
    x: Variable, weight: Optional, bias: Optional, eps: float, dtype: DType
) -> Variable:
    y, _ = _standardise(widen(x), eps)
    y = y if weight is None else y * weight
    return cast(y if bias is None else y + bias, dtype)


@replaceable
def layer_norm_backward(
    dy: Variable, x: Variable, weight: Optional, eps: float
) -> tuple[Variable, Variable]:
    """The gradient of x, and terms (n, 2, width) that add up to those of weight and bias."""
    dy = widen(dy)
    z, factor = _standardise(widen(x), eps)
    dz = dy if weight is None else dy * weight
    dx = factor * (dz - dz.mean(-1, keepdim=True) - z * (dz * z).mean(-1, keepdim=True))
    return cast(dx, x.dtype), stack([(dy * z).sum(0, True), dy.sum(0, True)], 1)


def add_up(terms: Variable) -> Sequence[Variable]:
    """Each sum gets a Storage of its own, so that each can become a `grad` without a copy."""
    if mode.grad_enabled:
        return terms.sum(0).unbind()
    sums = reduced("sum", terms, (0,))
    return [wrap(x, sums.raw_storage.part()) for x in sums.raw_array[0]]


class AddLayerNorm(Function):
    """total = residual + dropout(x + x_bias), and y = layer_norm(total)."""

    @staticmethod
    def forward(
        ctx: Context,
        x: Variable,
        x_bias: Optional,
        residual: Variable,
        weight: Optional,
        bias: Optional,
        bits: Optional,
        scale: float,
        eps: float,
        dtype: DType,
    ) -> tuple[Variable, Variable]:
        total, y = add_layer_norm_forward(
            x, x_bias, residual, weight, bias, bits, scale, eps, dtype
        )
        ctx.save_for_backward(total, weight, bits, scale, eps, x.dtype)
        ctx.set_materialize_grads(False)
        ctx.dtype = dtype
        return total, y

    @staticmethod
    def backward(ctx: Context, dtotal: Optional, dy: Optional) -> tuple[Optional, ...]:
        total, *rest = ctx.saved_tensors
        if dy is None:
            dy = total.new_zeros(total.shape, dtype=ctx.dtype)
        dx, dresidual, terms = add_layer_norm_backward(dy, dtotal, total, *rest)
        dweight, dbias, dx_bias = add_up(terms)
        return dx, dx_bias, dresidual, dweight, dbias, None, None, None, None


@replaceable
def add_layer_norm_forward(
    x: Variable,
    x_bias: Optional,
    residual: Variable,
    weight: Optional,
    bias: Optional,
    bits: Optional,
    scale: float,
    eps: float,
    dtype: DType,
) -> tuple[Variable, Variable]:
    branch = apply_bits(widen(x) if x_bias is None else widen(x) + x_bias, bits, scale)
    total = cast(residual + branch, promote(x.dtype, residual.dtype))
    return total, layer_norm_forward(total, weight, bias, eps, dtype)


@replaceable
def add_layer_norm_backward(
    dy: Variable,
    dtotal: Optional,
    total: Variable,
    weight: Optional,
    bits: Optional,
    scale: float,
    eps: float,
    x_dtype: DType,
) -> tuple[Variable, ...]:
    """The gradients of x and residual, and terms for those of weight, bias and x_bias."""
    dresidual, terms = layer_norm_backward(dy, widen(total), weight, eps)
    if dtotal is not None:
        dresidual = dresidual + dtotal
    dx = apply_bits(dresidual, bits, scale)
    terms = cat([terms, dx.sum(0)[None, None]], 1)
    return cast(dx, x_dtype), cast(dresidual, total.dtype), terms


def layer_norm(
    input: Variable,
    normalized_shape: int | Sequence[int],
    weight: Optional = None,
    bias: Optional = None,
    eps: float = 1e-5,
) -> Variable:
    """Bring the trailing `normalized_shape` axes to mean 0 and variance 1, then scale and shift."""
    shape = _checked_shape("layer_norm", input, normalized_shape, weight=weight, bias=bias)
    x = in_rows(input) if len(shape) == 1 else as_rows(input, len(shape))
    y = LayerNorm.apply(x, _flat(weight), _flat(bias), eps, autocast_dtype(x))
    return reshaped(y, input.shape)


def add_layer_norm(
    input: Variable,
    residual: Variable,
    normalized_shape: int | Sequence[int],
    weight: Optional = None,
    bias: Optional = None,
    eps: float = 1e-5,
    *,
    input_bias: Optional = None,
    dropout_p: float = 0.0,
) -> tuple[Variable, Variable]:
    """Both `total = residual + dropout(input + input_bias)` and `layer_norm(total)`, at once."""
    name = "add_layer_norm"
    shape = _checked_shape(
        name, input, normalized_shape, weight=weight, bias=bias, input_bias=input_bias
    )
    check_floats(name, input, residual)
    check_shape(name, "residual", residual, input.shape)
    check_probability(name, "dropout_p", dropout_p)
    total, y = AddLayerNorm.apply(
        as_rows(input, len(shape)),
        _flat(input_bias),
        as_rows(residual, len(shape)),
        _flat(weight),
        _flat(bias),
        draw_bits(input.numel(), dropout_p, input.device),
        survivor_scale(dropout_p),
        eps,
        promote(autocast_dtype(input), autocast_dtype(residual)),
    )
    return total.reshape(input.shape), y.reshape(input.shape)


def _checked_shape(
    name: str, x: Variable, normalized_shape: int | Sequence[int], **vectors: Optional
) -> Shape:
    check_floats(name, x, *vectors.values())
    shape = (normalized_shape,) if isinstance(normalized_shape, int) else tuple(normalized_shape)
    if not shape or x.shape[-len(shape) :] != shape:
        raise ArgumentError(f"{name}: the input's shape {x.shape} must end in {shape}")
    for role, vector in vectors.items():
        check_shape(name, role, vector, shape)
    return shape


def _flat(x: Optional) -> Optional:
    return x if x is None or x.ndim == 1 else x.flatten()
