"""Function: an operation and its derivative. Context: one call of it, as a node of the graph."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeAlias

from numpy import ndarray

from minigrad.autograd.modes import enable_grad, mode, no_grad
from minigrad.autograd.storage import clock
from minigrad.autograd.variable import Hook, Variable, wrap
from minigrad.backend.dtypes import FLOATS, DType
from minigrad.backend.quiet import is_quiet, quietly

OutputSpec: TypeAlias = tuple[tuple[int, ...], DType, bool]  # shape, dtype and is_cuda


@dataclass(slots=True)
class Edge:
    """Where the gradient of a Variable goes, and the shape and dtype it must arrive in."""

    target: Context | Variable  # the node that made the Variable, or the leaf itself
    output: int
    shape: tuple[int, ...]
    dtype: DType


def edge_of(x: Variable) -> Edge | None:
    """The edge along which x's gradient is sent, or None if x needs no gradient."""
    # If x is a view whose base has been edited in place since, x must join the base's new graph.
    if x.view_of is not None and x.view_of[0]._node is not x.view_of[1]:
        with enable_grad():
            x._rejoin()
    if not x._requires_grad:
        return None
    return Edge(x._node or x, x._output, x.raw_array.shape, x.raw_array.dtype)


class Context:
    """What `forward` leaves for `backward`.

    Keep Variables with `save_for_backward`, and anything else as an attribute. A Context is also a
    node of the graph. The members named `node_*` serve that role, for minigrad's own code.
    """

    node_edges: Sequence[Edge | None] = ()  # one for each argument
    node_outputs: Sequence[OutputSpec | None] = ()
    node_saved: Sequence[Any] | None = ()  # None once a backward pass has freed them
    node_saved_at: float = 0  # the clock's reading when they were saved
    node_is_retained = True  # False during the backward pass that will free them
    # For each output that was also saved: its index in `node_saved`, and its number as an output.
    _saved_outputs: tuple[tuple[int, int], ...] = ()
    _constants: Collection[Variable] = ()  # the outputs that were marked as not differentiable
    raw_hooks: dict[int, list[Hook]] | None = None  # the hooks on each output, by its number
    _materialize = True
    # The node of a compiled call stands for a whole graph. The engine calls this function for it,
    # in place of `backward`.
    node_subgraph: Callable[..., None] | None = None

    def __init__(self, function: type[Function], needs_input_grad: tuple[bool, ...]) -> None:
        self.node_function = function
        self.node_born: float = next(clock)
        self.needs_input_grad = needs_input_grad

    @property
    def node_name(self) -> str:
        return self.node_function.__name__

    def has_hooks(self) -> bool:
        return bool(self.raw_hooks)

    def save_for_backward(self, *values: Any) -> None:
        """Keep Variables until backward has used them. Other values pass through unchanged."""
        self.node_saved, self.node_saved_at = values, next(clock)

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        if self.node_saved is None:
            raise RuntimeError(
                f"{self.node_name}: an earlier backward pass has freed the values that it saved. "
                "Give that pass retain_graph=True to go through the graph twice."
            )
        saved = list(self.node_saved)
        for x in saved:
            if isinstance(x, Variable) and x.raw_storage.version > self.node_saved_at:
                raise RuntimeError(
                    f"{self.node_name}: a Variable of shape {x.shape} that it saved for backward "
                    "was changed in place. Edit a clone(), or make the edit after backward."
                )
        # A saved output does not point to this node, because that would be a reference cycle. It is
        # attached here, so that a second derivative can go through it.
        for place, output in self._saved_outputs:
            saved[place] = self.attach_output(
                wrap(saved[place].raw_array, saved[place].raw_storage), output
            )
        return tuple(saved)

    def mark_non_differentiable(self, *outputs: Variable) -> None:
        self._constants = set(outputs)

    def set_materialize_grads(self, value: bool) -> None:
        """With False, an output that nobody used has the gradient None instead of zeros."""
        self._materialize = value

    def attach_output(self, y: Variable, output: int) -> Variable:
        y._node, y._output, y._requires_grad = self, output, True
        return y

    def _record(self, y: Any, result: Any, output: int = 0) -> OutputSpec | None:
        """Make this node the origin of `result`, and return the output's shape, dtype and device.

        `y` is what `forward` returned. `result` is a new Variable on its memory, for the caller.
        """
        if not isinstance(y, Variable):
            return None
        array = y.raw_array
        if array.dtype in FLOATS and y not in self._constants:
            self.attach_output(result, output)
            if self.node_saved and not y._requires_grad:
                for place, saved in enumerate(self.node_saved):
                    if saved is y:
                        self._saved_outputs += ((place, output),)
        return array.shape, array.dtype, not isinstance(array, ndarray)

    def _record_all(self, outputs: Sequence[Any], results: Sequence[Any]) -> None:
        self.node_outputs = tuple(map(self._record, outputs, results, range(len(outputs))))
        self._constants = ()

    def __repr__(self) -> str:
        return f"<{self.node_name}>"

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

        def __setattr__(self, name: str, value: Any) -> None: ...


class Addend:
    """A gradient that is mostly zeros, which one of our own Functions may return unbuilt."""

    def added_to(self, total: Variable | None, in_place: bool) -> Variable:
        """The sum, in the argument's shape and dtype, and in memory that nobody else holds."""
        raise NotImplementedError


class Function:
    """An operation with its derivative, as `torch.autograd.Function`. Call it through `apply`.

    `backward` gets a gradient for each output and returns one for each argument, or None. The
    engine undoes broadcasting and restores dtypes. Written in Variable operations, `backward` can
    itself be differentiated.
    """

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("a Function needs a static method forward(ctx, ...)")

    @staticmethod
    def backward(*args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{args[0].node_name} needs a static method backward(ctx, ...)")

    @classmethod
    def apply(cls, *args: Any) -> Any:
        call = _recorded if mode.grad_enabled else _unrecorded
        if is_quiet():
            return call(cls, args)
        if mode.monitor:
            return mode.monitor.operation(cls.__name__, cls.apply, args)
        return quietly(call, cls, args)


class ViewFunction(Function):
    """A Function that only gives its argument's array other strides, as `view` says.

    Its `backward` finds that argument's shape in `ctx.shape`, and the second one in `ctx.how`.
    """

    @staticmethod
    def view(x: Variable, how: Any) -> Variable:
        raise NotImplementedError

    @classmethod
    def apply(cls, *args: Any) -> Any:
        """Views are frequent, so they skip what only a `forward` needs."""
        if mode.monitor and not is_quiet():
            return mode.monitor.operation(cls.__name__, cls.apply, args)
        x, how = args
        edge = edge_of(x) if mode.grad_enabled else None
        y = cls.view(x, how)
        if y.raw_storage is x.raw_storage:
            y.view_of = x.view_of or (x, x._node)
        if edge is not None:
            ctx = Context(cls, (True, False))
            ctx.node_edges, ctx.shape, ctx.how = (edge, None), edge.shape, how
            ctx.node_outputs = (ctx._record(y, y),)
        return y


def needs_no_node() -> bool:
    """True within an operation or a plain backward pass, where the commonest skip their `apply`."""
    return not mode.grad_enabled and is_quiet()


def _unrecorded(function: type[Function], args: tuple[Any, ...]) -> Any:
    """Run `forward` while gradients are off, so that the graph gets no node."""
    ctx = Context(function, (False,) * len(args))
    y = function.forward(ctx, *args)
    # Memory that forward has just made belongs to no argument, so y can be handed out as it is.
    fresh = type(y) is Variable and y.raw_storage.born > ctx.node_born
    return y if fresh and not (y.view_of or y._requires_grad) else _handed_out(function, y, args)


def _recorded(function: type[Function], args: tuple[Any, ...]) -> Any:
    """Run `forward`, and add a node to the graph if any argument needs a gradient."""
    edges, needs = [], []  # One loop fills both for speed, as every operation runs through here.
    for x in args:
        edges.append(edge := edge_of(x) if isinstance(x, Variable) else None)
        needs.append(edge is not None)
    ctx = Context(function, tuple(needs))
    try:
        mode.grad_enabled = False
        y = function.forward(ctx, *args)
    finally:
        mode.grad_enabled = True
    # Memory that forward has just made belongs to no argument, so the result is not a view.
    fresh = type(y) is Variable and y.raw_storage.born > ctx.node_born
    result = wrap(y.raw_array, y.raw_storage) if fresh else _handed_out(function, y, args)
    if True in needs:
        ctx.node_edges = edges
        if type(result) is tuple:
            ctx._record_all(y, result)
        else:
            ctx.node_outputs = (ctx._record(y, result),)
        if mode.trace is not None:
            mode.trace.joined(ctx)
    return result


def _handed_out(function: type[Function], returned: Any, args: tuple[Any, ...]) -> Any:
    """The Variables that the caller gets for those that `forward` returned.

    They are new objects on the same memory, so that joining the graph changes nothing that
    `forward` was given or has saved. One that shares an argument's memory is marked as its view.
    """
    if isinstance(returned, Variable):
        storage = returned.raw_storage
        y = wrap(returned.raw_array, storage)
        for x in args:
            if isinstance(x, Variable) and x.raw_storage is storage:
                y.view_of = x.view_of or (x, x._node)
        return y
    if not isinstance(returned, tuple):
        raise TypeError(
            f"{function.__name__}.forward returned {type(returned).__name__}; "
            "it must return a Variable or a tuple"
        )
    return tuple(
        [_handed_out(function, y, args) if isinstance(y, Variable) else y for y in returned]
    )


class _NoSecondDerivative(Function):
    @staticmethod
    def backward(ctx: Context, *gradients: Variable) -> None:
        raise RuntimeError(f"{ctx.culprit} is once_differentiable: it has no second derivative")


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a `backward` that cannot be differentiated, so that a second derivative raises."""

    @wraps(backward)
    def guarded(ctx: Context, *gradients: Variable | None) -> Any:
        with no_grad():
            returned = backward(ctx, *gradients)
        if not mode.grad_enabled:
            return returned
        outputs = returned if isinstance(returned, tuple) else (returned,)
        results = tuple(y.detach() if isinstance(y, Variable) else y for y in outputs)
        # A node that raises is put on every path that a true second derivative would take.
        trap = Context(_NoSecondDerivative, ())
        trap.culprit = ctx.node_name
        upstream = [edge_of(dy) for dy in gradients if dy is not None and dy.requires_grad]
        trap.node_edges = [*ctx.node_edges, *upstream]
        trap._record_all(outputs, results)
        return results

    return guarded
