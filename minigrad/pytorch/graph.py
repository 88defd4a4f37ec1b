"""PyTorch's further ways to define a Function, to ask for gradients and to look at the graph."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any
from weakref import WeakValueDictionary

import minigrad.functional as F
from minigrad import autograd
from minigrad.autograd import Context, Function, Variable, engine
from minigrad.autograd.engine import Gradients, Variables, as_list
from minigrad.autograd.function import Edge
from minigrad.autograd.modes import on_host, using


def grad(
    outputs: Variables,
    inputs: Variables,
    grad_outputs: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,  # PyTorch ignores it too
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """The gradients of `outputs` with respect to `inputs`. No `grad` attribute changes.

    With `materialize_grads`, an input that was not used gets zeros. With `is_grads_batched`, there
    is a backward pass for each row of `grad_outputs`, and the results are stacked.
    """
    if materialize_grads and allow_unused is False:
        raise ValueError("grad: materialize_grads=True does not go with allow_unused=False")
    ys, xs = as_list(outputs), as_list(inputs)

    def one_pass(seeds: Gradients, retain: bool | None) -> tuple[Any, ...]:
        allowed = bool(allow_unused or materialize_grads)
        return engine.grad(ys, xs, seeds, retain, create_graph, allow_unused=allowed)

    if is_grads_batched:
        with using(grad_enabled=create_graph):
            *first, last = _rows(grad_outputs)
            rows = [*[one_pass(row, True) for row in first], one_pass(last, retain_graph)]
            found = [None if dxs[0] is None else F.stack(dxs) for dxs in zip(*rows, strict=True)]
    else:
        found = list(one_pass(grad_outputs, retain_graph))
    return tuple(
        F.zeros_like(x).requires_grad_(create_graph) if dx is None and materialize_grads else dx
        for x, dx in zip(xs, found, strict=True)
    )


def _rows(batches: Gradients) -> list[list[Variable]]:
    given: list[Any] = [None] if batches is None else as_list(batches)
    sizes = {0 if dy is None or not dy.ndim else len(dy) for dy in given}
    if len(sizes) != 1 or 0 in sizes:
        raise RuntimeError("grad: batched grad_outputs need a first axis of one size, above 0")
    return [[dy[row] for dy in given] for row in range(*sizes)]


def _adapt_subclass(cls: Any) -> None:
    """A Function that has `setup_context` has a `forward` without ctx, so give it the usual one."""
    if not hasattr(cls, "setup_context") or hasattr(cls.forward, "without_context"):
        return
    cls.forward = staticmethod(_with_context(cls.forward))
    if cls.apply.__func__ is vars(Function)["apply"].__func__:
        cls.apply = classmethod(_apply_with_defaults)


def _with_context(plain: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(plain)
    def forward(*args: Any, **kwargs: Any) -> Any:
        if not args or type(args[0]) is not Context:  # The user's own code calls it.
            return plain(*args, **kwargs)
        ctx, inputs = args[0], args[1:]
        output = plain(*inputs)
        function: Any = ctx.node_function
        function.setup_context(ctx, inputs, output)
        return output

    parameters = inspect.signature(plain).parameters.values()
    vars(forward)["without_context"] = [
        (x.name, () if x.default is x.empty else (x.default,))
        for x in parameters
        if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)
    ]
    return forward


def _apply_with_defaults(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`setup_context` and `backward` see all of `forward`'s arguments, in order."""
    for name, default in cls.forward.without_context[len(args) :]:
        if name not in kwargs and not default:
            raise TypeError(f"{cls.__name__}.apply: the argument {name} is missing")
        args += (kwargs.pop(name),) if name in kwargs else default
    if kwargs:
        raise TypeError(f"{cls.__name__}.apply: unexpected argument {min(kwargs)}")
    return vars(Function)["apply"].__func__(cls, *args)


class AccumulateGrad:
    """Stands for a leaf among a node's `next_functions`."""

    next_functions = ()

    def __init__(self, variable: Variable) -> None:
        self.variable = variable

    def name(self) -> str:
        return "torch::autograd::AccumulateGrad"


_leaves: WeakValueDictionary[int, AccumulateGrad] = WeakValueDictionary()  # by the leaf's id


def _far_end(edge: Edge | None) -> tuple[Context | AccumulateGrad | None, int]:
    if edge is None:
        return None, 0
    if isinstance(edge.target, Variable):
        return _leaves.setdefault(id(edge.target), AccumulateGrad(edge.target)), 0
    return edge.target, edge.output


def _next_functions(node: Context) -> tuple[Any, ...]:
    on_host("code looks at the graph")
    return tuple(map(_far_end, node.node_edges))


def _name(node: Context) -> str:
    on_host("code looks at the graph")
    return f"{node.node_name}Backward"


def attach() -> None:
    vars(autograd)["grad"] = grad
    type.__setattr__(Function, "__init_subclass__", classmethod(_adapt_subclass))
    type.__setattr__(Context, "name", _name)
    type.__setattr__(Context, "next_functions", property(_next_functions))
