"""Function: an operation and its derivative. Context: one call of it, as a node of the graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from minigrad.autograd.modes import enable_grad, mode, no_grad
from minigrad.autograd.trace import clock
from minigrad.autograd.variable import Hook, Variable, wrap
from minigrad.backend.dtypes import FLOATS, DType


class Edge(NamedTuple):
    """Where the gradient of a Variable goes, and what form it must have on arrival."""

    target: Context | Variable  # the node that made the Variable, or the leaf itself
    output: int
    shape: tuple[int, ...]
    dtype: DType


def edge_of(x: Variable) -> Edge | None:
    """None if x needs no gradient."""
    if x._view_of is not None and x._view_of[0]._node is not x._view_of[1]:
        with enable_grad():
            x._rejoin()
    if not x._requires_grad:
        return None
    return Edge(x._node or x, x._output, x._array.shape, x._array.dtype)


class Context:
    """What `forward` leaves for `backward`. Set any attribute; save Variables by the method."""

    _edges: Sequence[Edge | None] = ()  # one for each argument
    _outputs: Sequence[tuple[tuple[int, ...], DType, bool] | None] = ()  # shape, dtype, is_cuda
    _saved: Sequence[Any] | None = ()  # None once a backward pass has freed them
    _versions: Sequence[int | None] = ()
    _saved_outputs: Sequence[tuple[int, int]] = ()  # (place among the saved, which output)
    _constants: Sequence[Variable] = ()
    _hooks: dict[int, list[Hook]] | None = None  # by output
    _materialize = True

    def __init__(self, function: type[Function], needs_input_grad: tuple[bool, ...]) -> None:
        self._function = function
        self._born = next(clock)
        self.needs_input_grad = needs_input_grad

    @property
    def _name(self) -> str:
        return self._function.__name__

    def save_for_backward(self, *values: Any) -> None:
        """Keep Variables until backward has used them. Other values pass through unchanged."""
        self._saved = values
        self._versions = [x._storage.version if isinstance(x, Variable) else None for x in values]

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        if self._saved is None:
            raise RuntimeError(
                f"{self._name}: an earlier backward pass has freed the values that it saved. "
                "Give that pass retain_graph=True to go through the graph twice."
            )
        for x, version in zip(self._saved, self._versions, strict=True):
            if version is not None and x._storage.version != version:
                raise RuntimeError(
                    f"{self._name}: a Variable of shape {x.shape} that it saved for backward was "
                    "changed in place. Edit a clone(), or make the edit after backward."
                )
        saved = list(self._saved)
        # Outputs are saved without their node, which would be a reference cycle.
        for place, output in self._saved_outputs:
            saved[place] = self._attach(wrap(saved[place]._array, saved[place]._storage), output)
        return tuple(saved)

    def mark_non_differentiable(self, *outputs: Variable) -> None:
        self._constants = outputs

    def set_materialize_grads(self, value: bool) -> None:
        """With False, an output that nobody used has the gradient None instead of zeros."""
        self._materialize = value

    def _attach(self, y: Variable, output: int) -> Variable:
        y._node, y._output, y._requires_grad = self, output, True
        return y

    def _record(self, outputs: Sequence[Any], results: Sequence[Any]) -> None:
        """Become the node of `results`, the caller's twins of what forward returned."""
        self._outputs = forms = []
        for index, (y, result) in enumerate(zip(outputs, results, strict=True)):
            forms.append((y.shape, y.dtype, y.is_cuda) if isinstance(y, Variable) else None)
            constant = self._constants and any(y is c for c in self._constants)
            if forms[-1] and y.dtype in FLOATS and not constant:
                self._attach(result, index)
                for place, saved in enumerate(self._saved or ()):
                    if saved is y and not y._requires_grad:
                        self._saved_outputs = [*self._saved_outputs, (place, index)]
        self._constants = ()

    def __repr__(self) -> str:
        return f"<{self._name}>"

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"ctx has no attribute {name!r}: forward did not set it")

    if TYPE_CHECKING:

        def __setattr__(self, name: str, value: Any) -> None: ...


class _Unrecorded(Context):
    """The context of a call that no backward pass will visit."""

    def __init__(self, arguments: int) -> None:
        self.needs_input_grad = (False,) * arguments

    def save_for_backward(self, *values: Any) -> None:
        pass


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
        raise NotImplementedError(f"{args[0]._name} needs a static method backward(ctx, ...)")

    @classmethod
    def apply(cls, *args: Any) -> Any:
        if not mode.quiet:
            if mode.monitor:
                return mode.monitor.operation(cls.__name__, cls.apply, args)
            return quietly(cls.apply, *args)
        if not mode.grad_enabled:
            return _results(cls, cls.forward(_Unrecorded(len(args)), *args), args)

        edges = [edge_of(x) if isinstance(x, Variable) else None for x in args]
        ctx = Context(cls, tuple([edge is not None for edge in edges]))
        mode.grad_enabled = False
        try:
            returned = cls.forward(ctx, *args)
        finally:
            mode.grad_enabled = True
        results = _results(cls, returned, args)
        if True in ctx.needs_input_grad:
            ctx._edges = edges
            if isinstance(returned, tuple):
                ctx._record(returned, results)
            else:
                ctx._record((returned,), (results,))
        return results


@np.errstate(all="ignore")
def quietly(function: Callable[..., Any], *args: Any) -> Any:
    """Call with NumPy's warnings off: infinities and NaN are values here, as on the GPU."""
    outer, mode.quiet = mode.quiet, True
    try:
        return function(*args)
    finally:
        mode.quiet = outer


def _results(function: type[Function], returned: Any, args: tuple[Any, ...]) -> Any:
    if isinstance(returned, Variable):
        return _twin(returned, args)
    if not isinstance(returned, tuple):
        raise TypeError(
            f"{function.__name__}.forward returned {type(returned).__name__}; "
            "it must return a Variable or a tuple"
        )
    return tuple([_twin(y, args) if isinstance(y, Variable) else y for y in returned])


def _twin(y: Variable, args: tuple[Any, ...]) -> Variable:
    """A new Variable on y's memory, marked as a view if that memory is an argument's."""
    storage = y._storage
    twin = wrap(y.data, storage)
    for x in args:
        if isinstance(x, Variable) and x._storage is storage:
            twin._view_of = x._view_of or (x, x._node)
    return twin


class _NoSecondDerivative(Function):
    @staticmethod
    def backward(ctx: Context, *gradients: Variable) -> None:
        raise RuntimeError(f"{ctx.culprit} is once_differentiable: it has no second derivative")


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a `backward` that leaves the graph, so that a second derivative raises."""

    @wraps(backward)
    def guarded(ctx: Context, *gradients: Variable | None) -> Any:
        with no_grad():
            returned = backward(ctx, *gradients)
        if not mode.grad_enabled:
            return returned
        outputs = returned if isinstance(returned, tuple) else (returned,)
        results = tuple(y.detach() if isinstance(y, Variable) else y for y in outputs)
        # The trap lies on every path that a true second derivative would take.
        trap = Context(_NoSecondDerivative, ())
        trap.culprit = ctx._name
        upstream = [edge_of(dy) for dy in gradients if dy is not None and dy.requires_grad]
        trap._edges = [*ctx._edges, *upstream]
        trap._record(outputs, results)
        return results

    return guarded
