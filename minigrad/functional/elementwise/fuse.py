"""mg.fuse: one GPU kernel for an elementwise formula, and one for its gradient.

The formula is run on Symbols, which note down its steps. Its gradient is noted down the same
way, by running the ordinary backward pass on them.
"""

import inspect
from collections.abc import Callable, Hashable, Sequence
from functools import cache, lru_cache, partial, wraps
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from minigrad.autograd.engine import grad
from minigrad.autograd.function import Context, Function
from minigrad.autograd.modes import mode, using
from minigrad.autograd.replaceable import report_fallback
from minigrad.autograd.variable import Variable, wrap
from minigrad.backend.dtypes import FLOATS, DType, widened
from minigrad.backend.errors import ArgumentTypeError
from minigrad.backend.symbols import Expression, NotElementwise, Symbol
from minigrad.functional.arguments import check_variables
from minigrad.functional.elementwise.pointwise import evaluate
from minigrad.functional.elementwise.promotion import check_broadcast, result_type

Formula = TypeVar("Formula", bound=Callable[..., Variable])


class Argument(NamedTuple):
    """What a kernel depends on about one argument."""

    dtype: DType | None  # None for a constant
    constant: Any = None
    gradient: DType | None = None


class Kernels(NamedTuple):
    forward: Expression
    backward: Expression


def fuse(formula: Formula) -> Formula:
    """Make an elementwise formula of Variables one GPU kernel, and its gradient another.

    The Variables broadcast. Those that hold floats are brought to one type, or to float32 if that
    has 16 bits, and a float result is rounded to their common type once, at the end. Arguments
    that are Python floats may change from call to call; other values each get kernels of their own.
    A formula that is not elementwise runs step by step, with a warning.
    """
    signature, name = inspect.signature(formula), formula.__qualname__
    # A user's formula may read a number that changes, such as a global. Ours read none.
    is_ours = formula.__module__.startswith("minigrad.")
    trace = _trace_once if is_ours else _trace

    @wraps(formula)
    def fused(*args: Any, **kwargs: Any) -> Variable:
        call: Callable[..., Variable] = formula
        if kwargs:
            bound = signature.bind(*args, **kwargs)
            args, call = bound.args, _with_keywords(formula, tuple(bound.kwargs.items()))
        elif is_ours and len(args) == 1 and _is_float_on_gpu(x := args[0]):  # as most activations
            wanted = mode.grad_enabled and x.requires_grad
            if found := _of_one(formula, x.raw_array.dtype, wanted):
                return Fused.apply(*found, x)
        args = tuple([x.item() if isinstance(x, np.generic) else x for x in args])
        variables = [x for x in args if isinstance(x, Variable)]
        floats = [x for x in variables if x.is_floating_point()]
        if not floats:
            return call(*args)
        dtype = floats[0].dtype
        if len(variables) > 1:
            check_variables(name, *variables)
            dtype = result_type(*floats)
        if _is_worth_fusing(floats[0]):
            if len(variables) > 1:
                check_broadcast(name, *variables)
            kernels = trace(call, tuple(_described(x, variables, dtype) for x in args), dtype)
            if isinstance(kernels, Kernels):
                return Fused.apply(kernels, partial(_step_by_step, call, dtype), *args)
            report_fallback(name, kernels)
        return _step_by_step(call, dtype, *args)

    return cast(Formula, fused)


def _is_float_on_gpu(x: Any) -> bool:
    return isinstance(x, Variable) and x.raw_array.dtype in FLOATS and _is_worth_fusing(x)


@cache
def _of_one(formula: Any, dtype: DType, wanted: bool) -> tuple[Kernels, Any] | None:
    """The first arguments of `Fused`, for a formula of one Variable."""
    kernels = _trace(formula, (Argument(dtype, gradient=dtype if wanted else None),), dtype)
    plain = partial(_step_by_step, formula, dtype)
    return (kernels, plain) if isinstance(kernels, Kernels) else None


def on_symbols() -> using:
    """The mode in which a formula and its backward pass are noted down, unseen by any tool."""
    unseen = dict.fromkeys(["trace", "call_module", "monitor"])
    return using(grad_enabled=True, kernels_enabled=False, compiling=False, **unseen)


def _is_worth_fusing(x: Variable) -> bool:
    return x.is_cuda and mode.kernels_enabled and not isinstance(x.raw_array, Symbol)


@lru_cache(maxsize=1024, typed=True)
def _with_keywords(formula: Formula, keywords: tuple[tuple[str, Any], ...]) -> Callable[..., Any]:
    return partial(formula, **dict(keywords)) if keywords else formula


def _step_by_step(formula: Callable[..., Variable], dtype: DType, *args: Any) -> Variable:
    def is_float(x: Any) -> bool:
        return isinstance(x, Variable) and x.is_floating_point()

    y = formula(*[x.to(widened(dtype)) if is_float(x) else x for x in args])
    if not isinstance(y, Variable):
        raise ArgumentTypeError(
            f"fuse: a formula must return one Variable, not a {type(y).__name__}"
        )
    return y.to(dtype) if y.is_floating_point() else y


def _described(x: Any, variables: Sequence[Variable], dtype: DType) -> Argument:
    if not isinstance(x, Variable):
        return Argument(widened(dtype)) if isinstance(x, float) else Argument(None, (type(x), x))
    if not (x.requires_grad and mode.grad_enabled):
        return Argument(x.dtype)
    # A gradient that has yet to be summed is not rounded first.
    whole = len(variables) == 1 or x.shape == np.broadcast_shapes(*[v.shape for v in variables])
    return Argument(x.dtype, gradient=x.dtype if whole else widened(x.dtype))


def _trace(
    formula: Callable[..., Variable], arguments: tuple[Argument, ...], dtype: DType
) -> Kernels | str:
    """The kernels, or the reason why there are none."""
    args, inputs, leaves = [], [], []
    for argument in arguments:
        if argument.dtype is None:
            args.append(argument.constant[1])
            continue
        inputs.append(Symbol(argument.dtype))
        x = wrap(inputs[-1].astype(widened(dtype)) if argument.dtype in FLOATS else inputs[-1])
        args.append(x)
        if argument.gradient is not None:
            leaves.append((x.requires_grad_(), argument.gradient))
    try:
        with on_symbols():
            y = _step_by_step(formula, dtype, *args)
            if not isinstance(y.raw_array, Symbol):
                raise NotElementwise("its result does not come from its arguments")
            dy, dxs = Symbol(y.dtype), [None] * len(leaves)
            if y.requires_grad:
                dxs = list(grad(y, [x for x, _ in leaves], wrap(dy), allow_unused=True))
    except (NotElementwise, TypeError, ValueError, IndexError) as reason:
        return str(reason)  # if it is the formula's own fault, the plain call will raise it
    zero = Symbol(widened(dtype), "astype", [widened(dtype).type(0)])
    gradients = [
        (zero if dx is None else dx.raw_array).astype(wanted)
        for dx, (_, wanted) in zip(dxs, leaves, strict=True)
    ]
    kernels = Kernels(Expression(inputs, [y.raw_array]), Expression([*inputs, dy], gradients))
    return _known(kernels.forward.spelled(), kernels.backward.spelled()).setdefault(0, kernels)


_trace_once = lru_cache(maxsize=1024)(_trace)


@lru_cache(maxsize=1024)
def _known(*spellings: Hashable) -> dict[int, Kernels]:
    """A place for the first Kernels with these steps, which have been compiled already."""
    return {}


class Fused(Function):
    @staticmethod
    def forward(ctx: Context, kernels: Kernels, plain: Callable[..., Any], *args: Any) -> Variable:
        ctx.save_for_backward(kernels, plain, *args)
        return evaluate(kernels.forward, _operands(args))[0]

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Variable | None, ...]:
        kernels, plain, *args = ctx.saved_tensors
        needs = ctx.needs_input_grad[2:]
        if mode.grad_enabled:  # the kernel's results are outside the graph
            args = [x.clone() if need else x for x, need in zip(args, needs, strict=True)]
            leaves, y = [x for x, need in zip(args, needs, strict=True) if need], plain(*args)
            dxs = list(grad(y, leaves, dy, create_graph=True, allow_unused=True))
        else:
            dxs = evaluate(kernels.backward, [*_operands(args), dy])
        return None, None, *[dxs.pop(0) if need else None for need in needs]


def _operands(args: Sequence[Any]) -> list[Any]:
    return [x for x in args if isinstance(x, (Variable, float))]
