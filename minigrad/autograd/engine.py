"""The backward pass: visit the graph's nodes from newest to oldest, summing gradients."""

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, Protocol, TypeAlias
from weakref import WeakKeyDictionary

from numpy import ndarray

from minigrad.autograd.function import Addend, Context, Edge, edge_of
from minigrad.autograd.modes import mode, using
from minigrad.autograd.primitives import assign, filled
from minigrad.autograd.storage import Storage, clock
from minigrad.autograd.variable import ACCUMULATED, Variable, describe, wrap
from minigrad.backend.devices import as_device
from minigrad.backend.dtypes import HALVES
from minigrad.backend.quiet import quietly

Variables: TypeAlias = Variable | Sequence[Variable]
Gradients: TypeAlias = Variable | Sequence[Variable | None] | None
# A place that receives a gradient: a node and the number of one of its outputs, or a leaf and 0.
Slot: TypeAlias = tuple[Context | Variable, int]


class Arrived(dict[int, Variable]):
    """The sum of the gradients that have reached each output of a node, or a leaf, so far."""

    private: int | None = None  # the `born` of a sum that an Addend left, and nobody else holds


Sums: TypeAlias = dict[Context | Variable, Arrived]


class Listener(Protocol):
    """Is told of each finished gradient, so that ranks can sum it while others are computed."""

    def gradient_is_ready(self, leaf: Variable) -> None: ...

    def backward_has_ended(self) -> None: ...


listeners: WeakKeyDictionary[Listener, None] = WeakKeyDictionary()  # a set that keeps its order
_summing = threading.RLock()  # Passes on several threads may add to the same `grad`.


def backward(
    tensors: Variables,
    grad_tensors: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Variables | None = None,
) -> None:
    """Add the gradient of `tensors` to the `grad` of every leaf, or of `inputs` alone."""
    began = next(clock)
    owners = None if inputs is None else {_slot(x): x for x in as_list(inputs)}
    taken: set[Storage] = set()
    audience = list(listeners)
    hooked: list[Variable] = []

    def deliver(slot: Slot, gradient: Variable) -> None:
        x: Any = slot[0] if owners is None else owners[slot]
        # Skip x if it was frozen after the forward pass, or if retain_grad's hook sets its `grad`.
        if not x._requires_grad or x._keepers():
            return
        with _summing:
            if (total := x.grad) is None:
                # People edit `grad` in place, so it must share its memory with nothing else.
                # A gradient that this pass made, and gave to no other Variable, needs no copy.
                storage = gradient.raw_storage
                private = storage.born > began and storage not in taken
                x.grad = gradient if private and gradient.is_contiguous() else gradient._copy()
                taken.add(storage)
            elif create_graph or total.requires_grad:
                x.grad = total + gradient
            else:
                assign(total, _sum(total, gradient))
        for listener in audience:
            listener.gradient_is_ready(x)
        if x.raw_hooks:
            hooked.append(x)

    def deliver_all(sums: dict[Slot, Variable]) -> None:
        for slot, gradient in sums.items():
            deliver(slot, gradient)

    early = deliver if audience and owners is None else None
    sums = _propagate(tensors, grad_tensors, owners, retain_graph, create_graph, early)
    using(grad_enabled=create_graph).call(quietly, deliver_all, sums)
    for listener in audience:
        listener.backward_has_ended()
    if hooked:
        using(grad_enabled=create_graph).call(_call_hooks_on_accumulated, hooked)


def grad(
    outputs: Variables,
    inputs: Variables,
    grad_outputs: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,  # PyTorch ignores it too
    allow_unused: bool = False,
) -> tuple[Any, ...]:
    """The gradients of `outputs` with respect to `inputs`. No `grad` attribute changes."""
    slots = [_slot(x) for x in as_list(inputs)]
    sums = _propagate(outputs, grad_outputs, set(slots), retain_graph, create_graph)
    for index, slot in enumerate(slots):
        if slot not in sums and not allow_unused:
            raise RuntimeError(
                f"grad: the outputs do not depend on input {index}. "
                "Pass allow_unused=True to get None for it."
            )
    return tuple(sums.get(slot) for slot in slots)


def _propagate(
    outputs: Variables,
    seeds: Gradients,
    wanted: Collection[Slot] | None,
    retain_graph: bool | None,
    create_graph: bool,
    deliver: Callable[[Slot, Variable], None] | None = None,
) -> dict[Slot, Variable]:
    """Return the gradient that reaches each slot in `wanted`, or each leaf if that is None.

    If `deliver` is given, it is called with each leaf's gradient as soon as that is complete, and
    the gradient is left out of the result.
    """
    retain = create_graph if retain_graph is None else retain_graph
    arguments = as_list(outputs), seeds, wanted, retain, deliver
    sums = using(grad_enabled=create_graph, autocast=None).call(quietly, _run, *arguments)
    found = {(target, output): dx for target, own in sums.items() for output, dx in own.items()}
    return found if wanted is None else {slot: found[slot] for slot in wanted if slot in found}


def _run(
    roots: list[Variable],
    seeds: Gradients,
    wanted: Collection[Slot] | None,
    retain: bool,
    deliver: Callable[[Slot, Variable], None] | None,
) -> Sums:
    """Seed the roots, and visit each node once all the nodes that use its outputs have run."""
    sums: Sums = defaultdict(Arrived)
    for y, dy in zip(roots, _seeds(roots, seeds), strict=True):
        if (edge := edge_of(y)) is None:
            raise RuntimeError(
                "backward: this Variable has no graph. Nothing that it came from requires a "
                "gradient, or it was made under no_grad."
            )
        send(sums, edge, dy, None)
    nodes = _nodes_oldest_first(roots, wanted)
    if mode.trace and nodes:
        mode.trace.starting_backward(nodes[0].node_born)
    visited = {node for node in nodes if node.raw_hooks}
    completed_by = _last_uses(nodes) if deliver else {}
    while nodes:
        node = nodes.pop()
        arrived = visit(node, sums, retain)
        if wanted and arrived and (kept := {n: arrived[n] for n in arrived if (node, n) in wanted}):
            sums[node] = Arrived(kept)
        arrived = None  # This frees the gradients before the next node makes more.
        for leaf in completed_by.get(node, ()):
            if deliver and leaf in sums:
                _call_hooks(leaf, sums[leaf])
                deliver((leaf, 0), sums.pop(leaf)[0])
    for target, gradients in sums.items():
        if target.raw_hooks and target not in visited:
            _call_hooks(target, gradients)
    return sums


def visit(node: Context, sums: Sums, retain: bool) -> dict[int, Variable] | None:
    """Pass on the gradients that have arrived at the node's outputs, and return them."""
    if arrived := sums.pop(node, None):
        if node.raw_hooks:
            _call_hooks(node, arrived)
        if node.node_subgraph:
            node.node_subgraph(node, arrived, sums, retain)
        else:
            node.node_is_retained = retain
            _step(node, arrived, sums)
    if node.node_saved and not retain:
        node.node_saved = None
    return arrived


def nodes_since(began: float, outputs: Sequence[Variable]) -> list[Context]:
    """The nodes that the outputs depend on and that are newer than `began`, oldest first."""
    stack = [y._node for y in outputs if y._node is not None and y._node.node_born > began]
    found = set(stack)
    while stack:
        for edge in stack.pop().node_edges:
            node = None if edge is None else edge.target
            if type(node) is Context and node not in found and node.node_born > began:
                found.add(node)
                stack.append(node)
    return sorted(found, key=attrgetter("node_born"))


def _call_hooks(owner: Context | Variable, gradients: dict[int, Variable]) -> None:
    for output, hooks in (owner.raw_hooks or {}).items():
        for hook in list(hooks) if output in gradients else ():
            gradient = gradients[output].clone()  # The hook may edit its argument.
            result = hook(gradient)
            if result is not None and describe(result) != describe(gradient):
                raise ValueError(f"a hook must return None or a {describe(gradient)}")
            # Copy it again: the hook may keep the Variable, and a `grad` must not be shared.
            gradients[output] = (gradient if result is None else result).clone()


def _call_hooks_on_accumulated(leaves: list[Variable]) -> None:
    """The newest leaf comes first, so the order is the same for a compiled graph."""
    for x in sorted(leaves, key=attrgetter("raw_storage.born"), reverse=True):
        for hook in list((x.raw_hooks or {}).get(ACCUMULATED, ())):
            if hook(x) is not None:
                raise RuntimeError("a hook on an accumulated gradient must return None")


def _step(node: Context, arrived: dict[int, Variable], sums: Sums) -> None:
    """Run one node's backward, and send the results along its edges."""
    upstream = [arrived[0]] if len(node.node_outputs) == 1 else _filled_in(node, arrived)
    if mode.monitor:
        returned = mode.monitor.derivative(
            node, partial(node.node_function.backward, node), upstream
        )
    else:
        returned = node.node_function.backward(node, *upstream)
    gradients = returned if isinstance(returned, tuple) else (returned,)
    if len(gradients) != len(node.node_edges) and not _has_spare_nones(node, gradients):
        raise RuntimeError(
            f"{node.node_name}.backward returned {len(gradients)} gradient(s) for "
            f"{len(node.node_edges)} argument(s). Return None for each that has no gradient."
        )
    for argument, edge in enumerate(node.node_edges):
        if edge is not None and gradients[argument] is not None:
            send(sums, edge, gradients[argument], node)


def _has_spare_nones(node: Context, gradients: tuple[Any, ...]) -> bool:
    """A `backward` may return None for arguments that this call has left to their defaults."""
    spare = gradients[len(node.node_edges) :]
    return bool(spare) and all(dx is None for dx in spare)


def _filled_in(node: Context, arrived: dict[int, Variable]) -> list[Any]:
    """A gradient for each of the node's outputs, also for those that nobody used."""
    gradients = [arrived.get(output) for output in range(len(node.node_outputs))]
    for output, form in enumerate(node.node_outputs):
        if node._materialize and output not in arrived and form is not None:
            shape, dtype, is_cuda = form
            gradients[output] = filled(shape, 0, dtype, as_device("cuda" if is_cuda else "cpu"))
    return gradients


def send(sums: Sums, edge: Edge, gradient: Variable | Addend, sender: Context | None) -> None:
    """Add a gradient to the sum at the far end of an edge."""
    own = sums[edge.target]
    total = own.get(edge.output)
    if total is not None and type(edge.target) is not Context and not total.is_contiguous():
        total = total._copy()  # A leaf's sum has one layout, wherever a compiled graph starts it.
    if isinstance(gradient, Addend):
        is_private = total is not None and total.raw_storage.born == own.private
        total = own[edge.output] = gradient.added_to(total, in_place=is_private)
        own.private = total.raw_storage.born
        return
    array = gradient.raw_array if isinstance(gradient, Variable) else None
    if array is None or array.shape != edge.shape or array.dtype is not edge.dtype:
        gradient = _fitted(gradient, edge, sender.node_name if sender else "backward")
    own[edge.output] = gradient if total is None else _sum(total, gradient)


def _sum(a: Variable, b: Variable) -> Variable:
    """a + b, which have one shape and dtype. If nothing is being recorded, NumPy adds them."""
    x, y = a.raw_array, b.raw_array
    plain = type(x) is type(y) is ndarray and x.dtype not in HALVES and x.flags.c_contiguous
    if plain and y.flags.c_contiguous and not (mode.grad_enabled or mode.trace):
        return wrap(x + y)
    return a + b


def _fitted(gradient: Variable, edge: Edge, sender: str) -> Variable:
    """The gradient with broadcasting undone, in the dtype of the Variable that it belongs to."""
    if not isinstance(gradient, Variable):
        raise TypeError(f"{sender}: a gradient must be a Variable, not {type(gradient).__name__}")
    if gradient.raw_array.shape != edge.shape:
        try:
            gradient = gradient.sum_to_size(edge.shape)
        except ValueError:
            raise RuntimeError(
                f"{sender}: got a gradient of shape {gradient.shape} "
                f"for a Variable of shape {edge.shape}"
            ) from None
    return gradient._cast(edge.dtype)


def _nodes_oldest_first(roots: list[Variable], wanted: Collection[Slot] | None) -> list[Context]:
    """The nodes that lead to a wanted slot, or all of them if `wanted` is None.

    A node is always made after its inputs, so sorting by age is a topological sort.
    """
    nodes = nodes_since(-1, roots)
    if wanted is None:
        return nodes
    useful: dict[Context, None] = {}
    for node in nodes:
        if any(
            e and (e.target in useful or (e.target, e.output) in wanted) for e in node.node_edges
        ):
            useful[node] = None
    return list(useful)


def _last_uses(nodes: list[Context]) -> dict[Context, list[Variable]]:
    """For each node, the leaves whose gradient is complete once that node has been visited."""
    oldest = {e.target: node for node in reversed(nodes) for e in node.node_edges if e}
    leaves: dict[Context, list[Variable]] = {}
    for target, node in oldest.items():
        if isinstance(target, Variable):
            leaves.setdefault(node, []).append(target)
    return leaves


def _seeds(roots: list[Variable], given: Gradients) -> list[Variable]:
    """The gradient that each root starts with: the caller's, or 1 for a single number."""
    gradients = [None] * len(roots) if given is None else as_list(given)
    if len(gradients) != len(roots):
        raise ValueError(f"backward: got {len(gradients)} gradients for {len(roots)} outputs")
    seeds = []
    for y, dy in zip(roots, gradients, strict=True):
        if dy is None and y.numel() != 1:
            raise RuntimeError(
                f"backward: the output has shape {y.shape}. "
                "Reduce it to one number, or pass a gradient of that shape."
            )
        if dy is not None and dy.shape != y.shape:
            raise ValueError(f"backward: the gradient has shape {dy.shape}, the output {y.shape}")
        seeds.append(filled(y.shape, 1, y.dtype, y.device) if dy is None else dy)
    return seeds


def _slot(x: Variable) -> Slot:
    if (edge := edge_of(x)) is None:
        raise RuntimeError("grad: every input must require a gradient")
    return edge.target, edge.output


def as_list(values: Any) -> list[Any]:
    return [values] if isinstance(values, Variable) else list(values)
