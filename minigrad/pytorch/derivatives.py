"""`autograd.functional` and `func`: derivatives of functions, made of ordinary backward passes."""

from collections.abc import Callable, Sequence
from typing import Any

import minigrad.functional as F
from minigrad.autograd import Variable, grad
from minigrad.autograd.function import edge_of
from minigrad.autograd.modes import enable_grad, mode
from minigrad.functional.arguments import refuse
from minigrad.nn import Module
from minigrad.pytorch.pytree import tree_flatten, tree_leaves, tree_map, tree_unflatten

Variables = tuple[Variable, ...]


def _tupled(x: Any) -> Variables:
    return x if isinstance(x, tuple) else (x,)


def _shaped_like(given: Any, values: Sequence[Any]) -> Any:
    return tuple(values) if isinstance(given, tuple) else values[0]


def _tracked(x: Variable, create_graph: bool) -> Variable:
    """A new place in the graph with x's values, so that a Variable passed twice counts twice."""
    return x[...] if create_graph and x.requires_grad else x.detach().requires_grad_()


def _finished(results: Any, create_graph: bool) -> Any:
    return results if create_graph else tree_map(Variable.detach, results)


def _needs_graph(results: Any, tracked: Sequence[Variable]) -> bool:
    """Whether the results depend on a leaf other than those that `_tracked` has just made."""
    if not mode.grad_enabled:
        return False
    seen: set[Any] = set(tracked)
    waiting = [edge_of(y) for y in tree_leaves(results) if isinstance(y, Variable)]
    while waiting:
        if (edge := waiting.pop()) and edge.target not in seen:
            if isinstance(edge.target, Variable):
                return True
            seen.add(edge.target)
            waiting += edge.target.node_edges
    return False


def _settled(results: Any, tracked: Sequence[Variable]) -> Any:
    """A transform of `func` leaves a graph only if something outside it wants a gradient."""
    return _finished(results, _needs_graph(results, tracked))


def _pulled(ys: Variables, xs: Variables, dys: Any, create_graph: bool, strict: bool) -> Variables:
    """The gradients of xs. Those that no output depends on are zeros, or with `strict` an error."""
    live = [(y, dy) for y, dy in zip(ys, dys, strict=True) if y.requires_grad]
    dxs: Sequence[Variable | None] = [None] * len(xs)
    if live:
        outputs, given = zip(*live, strict=True)
        dxs = grad(outputs, xs, given, True, create_graph, allow_unused=True)
    if strict and any(dx is None for dx in dxs):
        raise RuntimeError("an output does not depend on an input, and strict=True")
    return tuple(F.zeros_like(x) if dx is None else dx for x, dx in zip(xs, dxs, strict=True))


def _vectors(v: Any, like: Variables) -> Variables:
    if v is None and (len(like) != 1 or like[0].numel() != 1):
        raise RuntimeError("v may be left out only where it would be a single number")
    return (F.ones_like(like[0]),) if v is None else _tupled(v)


@enable_grad()
def vjp(
    func: Any, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> Any:
    """The function's outputs, and v times its Jacobian."""
    xs = tuple(_tracked(x, create_graph) for x in _tupled(inputs))
    ys = _tupled(outputs := func(*xs))
    dxs = _pulled(ys, xs, _vectors(v, ys), create_graph, strict)
    return _finished((outputs, _shaped_like(inputs, dxs)), create_graph)


@enable_grad()
def jvp(
    func: Any, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> Any:
    """The function's outputs, and its Jacobian times v: the derivative of a linear `vjp`."""
    xs = tuple(_tracked(x, create_graph) for x in _tupled(inputs))
    ys = _tupled(outputs := func(*xs))
    probes = tuple(F.zeros_like(y).requires_grad_() for y in ys)
    dxs = _pulled(ys, xs, probes, True, strict)
    dys = _pulled(dxs, probes, _vectors(v, xs), create_graph, strict)
    return _finished((outputs, _shaped_like(outputs, dys)), create_graph)


@enable_grad()
def jacobian(
    func: Any,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """For each output and input, a block of shape (*output.shape, *input.shape).

    It takes a backward pass for each element, whatever `vectorize` and `strategy` say.
    """
    xs = tuple(_tracked(x, create_graph) for x in _tupled(inputs))
    blocks = []
    for y in _tupled(outputs := func(*xs)):
        rows = [_pulled((one,), xs, [None], create_graph, strict) for one in y.reshape(-1)]
        own = [
            F.stack([row[i] for row in rows]).reshape(y.shape + x.shape) for i, x in enumerate(xs)
        ]
        blocks.append(_shaped_like(inputs, own))
    return _finished(_shaped_like(outputs, blocks), create_graph)


def _gradient_of(func: Any, inputs: Any, strict: bool) -> Callable[..., Any]:
    return lambda *xs: vjp(func, _shaped_like(inputs, xs), None, True, strict)[1]


def hessian(
    func: Any,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    return jacobian(_gradient_of(func, inputs, strict), inputs, create_graph, strict)


@enable_grad()
def vhp(
    func: Any, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> Any:
    """The function's one number, and v times its Hessian, which is symmetric."""
    xs = tuple(_tracked(x, create_graph) for x in _tupled(inputs))
    first = _pulled((y := func(*xs),), xs, [None], True, strict)
    second = _pulled(first, xs, _vectors(v, xs), create_graph, strict)
    return _finished((y, _shaped_like(inputs, second)), create_graph)


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: Any,
    args: Any = (),
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Call the module with these Variables in place of its own of the same names."""
    dicts = parameter_and_buffer_dicts
    given = dicts if isinstance(dicts, dict) else {k: x for own in dicts for k, x in own.items()}
    own: dict[str, Variable] = dict(module.named_parameters(remove_duplicate=False))
    own |= module.named_buffers(remove_duplicate=False)
    if tie_weights:
        tied = {id(own[name]): x for name, x in given.items() if name in own}
        given = {name: tied[id(x)] for name, x in own.items() if id(x) in tied} | given
    if strict and given.keys() != own.keys():
        raise RuntimeError(f"functional_call: {sorted(given.keys() ^ own.keys())} do not match")

    def put(values: dict[str, Variable]) -> None:
        for name in given.keys() & own.keys():
            path, _, last = name.rpartition(".")
            vars(module.get_submodule(path))[last] = values[name]

    try:
        put(given)
        return module(*_tupled(args), **kwargs or {})
    finally:
        put(own)


def grad_and_value(func: Any, argnums: Any = 0, has_aux: bool = False) -> Callable[..., Any]:
    """A function that gives the gradient for the arguments at `argnums`, and `func`'s result."""

    def call(*args: Any, **kwargs: Any) -> Any:
        create_graph, changed = mode.grad_enabled, list(args)
        with enable_grad():
            for place in _tupled(argnums):
                changed[place] = tree_map(lambda x: _tracked(x, create_graph), args[place])
            xs, spec = tree_flatten(_shaped_like(argnums, [changed[i] for i in _tupled(argnums)]))
            result = func(*changed, **kwargs)
            y = result[0] if has_aux else result
            dxs = _pulled((y,), tuple(xs), [None], create_graph, False)
        return _settled((tree_unflatten(dxs, spec), result), xs)

    return call


def gradient(func: Any, argnums: Any = 0, has_aux: bool = False) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        found, result = grad_and_value(func, argnums, has_aux)(*args, **kwargs)
        return (found, result[1]) if has_aux else found

    return call


def with_pullback(func: Any, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`func.vjp`: the outputs, and a function from their gradients to those of the arguments."""
    create_graph = mode.grad_enabled
    with enable_grad():
        tracked = tree_map(lambda x: _tracked(x, create_graph), primals)
        outputs, *aux = func(*tracked) if has_aux else [func(*tracked)]
    xs, spec = tree_flatten(tracked)

    def pullback(cotangents: Any) -> Any:
        ys, dys = tuple(tree_leaves(outputs)), tree_leaves(cotangents)
        dxs = _pulled(ys, tuple(xs), dys, mode.grad_enabled, False)
        return _settled(tree_unflatten(dxs, spec), xs)

    return _settled(outputs, xs), pullback, *_settled(aux, xs)


class _OfLeaves:
    """A function of a tree, as one from the tree's leaves to those of its result."""

    def __init__(self, func: Any, tree: Any, has_aux: bool) -> None:
        self._func, self._has_aux = func, has_aux
        self.aux: list[Any] = []
        leaves, self.inputs_spec = tree_flatten(tree)
        self.inputs = tuple(_tracked(x, mode.grad_enabled) for x in leaves)

    def __call__(self, *leaves: Variable) -> Variables:
        result = self._func(tree_unflatten(leaves, self.inputs_spec))
        result, *self.aux = result if self._has_aux else [result]
        outputs, self.outputs_spec = tree_flatten(result)
        return tuple(outputs)


def jacrev(func: Any, argnums: Any = 0, has_aux: bool = False) -> Callable[..., Any]:
    """A function that gives, for each output, its Jacobian for the arguments at `argnums`."""

    def call(*args: Any) -> Any:
        def of_chosen(chosen: Any) -> Any:
            several = isinstance(argnums, tuple)
            changed = dict(zip(argnums, chosen, strict=True)) if several else {argnums: chosen}
            return func(*[changed.get(place, x) for place, x in enumerate(args)])

        f = _OfLeaves(
            of_chosen, _shaped_like(argnums, [args[i] for i in _tupled(argnums)]), has_aux
        )
        blocks = jacobian(f, f.inputs, mode.grad_enabled)
        found = tree_unflatten([tree_unflatten(x, f.inputs_spec) for x in blocks], f.outputs_spec)
        return _settled((found, *f.aux) if has_aux else found, f.inputs)

    return call


def with_tangents(func: Any, primals: Any, tangents: Any, *, has_aux: bool = False) -> Any:
    """`func.jvp`: the outputs, and how they change as the arguments move along `tangents`."""
    f = _OfLeaves(lambda args: func(*args), primals, has_aux)
    ys, dys = jvp(f, f.inputs, tuple(tree_leaves(tangents)), mode.grad_enabled)
    found = *[tree_unflatten(x, f.outputs_spec) for x in (ys, dys)], *f.aux
    return _finished(found, _needs_graph((ys, tangents, f.aux), f.inputs))


def stack_module_state(models: Sequence[Module]) -> tuple[Any, Any]:
    """The models' parameters, and their buffers, each name stacked along a new first axis."""

    def stacked(*xs: Variable) -> Variable:
        return F.stack(xs).detach().requires_grad_(xs[0].requires_grad)

    states = [(dict(x.named_parameters()), dict(x.named_buffers())) for x in models]
    return tree_map(stacked, *states)


def vmap(
    func: Any,
    in_dims: Any = 0,
    out_dims: int = 0,
    randomness: str = "error",
    chunk_size: Any = None,
) -> Callable[..., Any]:
    """A function that calls `func` on each slice of its arguments, and stacks the results."""
    refuse("vmap", randomness=randomness == "same")

    def call(*args: Any, **kwargs: Any) -> Any:
        dims = in_dims if isinstance(in_dims, tuple | list) else [in_dims] * len(args)
        pairs = list(zip(args, dims, strict=True))
        sizes = {x.size(dim) for own, dim in pairs if dim is not None for x in tree_leaves(own)}
        if len(sizes) != 1:
            raise ValueError(f"vmap: the mapped axes must have one size, not {sorted(sizes)}")
        results = [func(*[_slice(x, dim, i) for x, dim in pairs], **kwargs) for i in range(*sizes)]
        return tree_map(lambda *ys: F.stack(ys, out_dims), *results)

    return call


def _slice(tree: Any, dim: int | None, index: int) -> Any:
    return tree if dim is None else tree_map(lambda x: x.select(dim, index), tree)


NAMES: dict[str, dict[str, Any]] = {
    "": {"vmap": vmap},
    "nn.utils.stateless": {"functional_call": functional_call},
    "autograd.functional": {x.__name__: x for x in (hessian, jacobian, jvp, vhp, vjp)}
    | {"hvp": vhp},
    "func": {x.__name__: x for x in (functional_call, grad_and_value, stack_module_state, vmap)}
    | {"grad": gradient, "vjp": with_pullback, "jvp": with_tangents}
    | {"jacrev": jacrev, "jacfwd": jacrev}
    | {"hessian": lambda func, argnums=0: jacrev(jacrev(func, argnums), argnums)},
}
