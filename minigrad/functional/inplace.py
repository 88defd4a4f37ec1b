"""Edits in place. Each computes its result apart, copies it in, and takes over its graph."""

from collections.abc import Callable
from typing import Any

from minigrad.autograd.function import edge_of
from minigrad.autograd.modes import mode, on_host, using
from minigrad.autograd.primitives import assign, copied
from minigrad.autograd.variable import Variable, take_place_of, wrap
from minigrad.backend import dtypes
from minigrad.backend.devices import address
from minigrad.backend.errors import ArgumentError, ArgumentTypeError
from minigrad.backend.layouts import allocation_of, memory_order, repeats
from minigrad.functional.arguments import Shape
from minigrad.functional.casting import cast, clone, contiguous_copy
from minigrad.functional.elementwise.arithmetic import masked_fill, where
from minigrad.functional.indexing.assignment import fitted, with_places, with_values, write_rows
from minigrad.functional.indexing.embedding import take_rows
from minigrad.functional.indexing.subscripts import Slice, parse
from minigrad.functional.mirrors import Layout, Mirror
from minigrad.functional.shape.strides import places_by, steps_of
from minigrad.functional.shape.views import reshaped


def edit(x: Variable, operation: Callable[..., Variable], *args: Any, **options: Any) -> Variable:
    """Replace the values of x by `operation(x, ...)`."""
    _edit(x, operation, args, options)
    return x


def edit_unsaved(
    x: Variable, operation: Callable[..., Variable], *args: Any, **options: Any
) -> Variable:
    """`edit` for an operation that does not save x for backward, and so needs no copy of it."""
    _edit(x, operation, args, options, is_saved=False)
    return x


def _edit(
    x: Variable,
    operation: Callable[..., Variable],
    args: tuple[Any, ...],
    options: dict[str, Any],
    origin: Mirror | None = None,
    is_saved: bool = True,
) -> None:
    array = x.raw_array
    if array.size and repeats(array.shape, array.strides):
        raise RuntimeError("an expanded Variable cannot be edited in place. Edit a clone().")
    base = x.view_of[0] if x.view_of else x
    recorded = _is_recorded(x, base, *args, *options.values())
    if recorded and base.is_leaf and base.requires_grad:
        raise RuntimeError(
            "a leaf that requires a gradient cannot be edited in place, nor can a view of it. "
            "Make the edit under mg.no_grad(), or on a clone()."
        )
    if recorded and base.requires_grad and not x.requires_grad:
        rejoin(x)
    if recorded and (is_saved or id(x) in map(id, args)):
        old = clone(x)
        result = operation(old, *[old if arg is x else arg for arg in args], **options)
    else:
        result = operation(x, *args, **options)
    if result.raw_array.shape != array.shape:
        raise ArgumentError(f"a result of shape {result.shape} does not fit in place of {x.shape}")
    if result.dtype != x.dtype:
        if dtypes.kind(result.dtype) > dtypes.kind(x.dtype):
            raise ArgumentTypeError(
                f"a {result.dtype} result does not fit in place of {x.dtype} values"
            )
        result = cast(result, x.dtype)
    if recorded and base is not x:
        take_place_of(base, _base_with(base, x, result))
        x.view_of = base, base.grad_fn
    overwrite(x, result)
    if recorded:
        take_place_of(x, result)
    if x.raw_storage.layout is not None:
        using(grad_enabled=recorded).call(_update_mirrors, x.raw_storage.layout, origin)


def reform(x: Variable, view: Callable[..., Variable], *args: Any, **options: Any) -> Variable:
    """Make x itself the view `view(x, ...)`, as `squeeze_` does."""
    if _is_recorded(x) and x.is_leaf:
        raise RuntimeError("a leaf that requires a gradient cannot change its shape in place")
    on_host("a Variable changes its shape in place")
    old = wrap(x.raw_array, x.raw_storage)
    if recorded := _is_recorded(x):
        if x.view_of and x.view_of[0].grad_fn is not x.view_of[1]:
            rejoin(x)
        take_place_of(old, x)
    result = view(old, *args, **options)
    x.raw_array = result.raw_array
    x.raw_storage.count_edit()  # a backward pass that has saved x needs its old shape
    if recorded:
        take_place_of(x, result)
    return x


def overwrite(x: Variable, source: Variable) -> None:
    """Copy values into x, outside the graph."""
    if source.raw_array is x.raw_array:
        x.raw_storage.count_edit()
        return
    shared = allocation_of(x.raw_array) is allocation_of(source.raw_array)
    assign(x, copied(source) if shared else source)


def carry_edit(x: Variable) -> None:
    """After x's array has been written to from outside, bring its mirrors up to date."""
    if x.raw_storage.layout is not None:
        using(grad_enabled=False).call(_update_mirrors, x.raw_storage.layout, None)


def _update_mirrors(layout: Layout, origin: Mirror | None) -> None:
    """Carry an edit to all that mirrors this memory, except to where it has just come from."""
    pairs = [(mirror, mirror.copy, mirror.source) for mirror in layout.copies]
    if layout.mirror is not None:
        pairs.append((layout.mirror, layout.mirror.source, layout.mirror.copy))
    for mirror, stale, edited in pairs:
        if mirror is not origin:
            _edit(stale, _replaced, (reshaped(edited, stale.shape),), {}, mirror)


def _replaced(x: Variable, source: Variable) -> Variable:
    value = fitted(source.to(x), x.shape)
    if _is_recorded(value):
        return contiguous_copy(value)
    # x stays in the graph, where its old values get a gradient of zero.
    return where(x.new_ones((), dtype=dtypes.bool_), value, x) if _is_recorded(x) else value


def setitem(x: Variable, index: Any, value: Any) -> None:
    is_mask = isinstance(index, Variable) and index.dtype == dtypes.bool_
    if isinstance(value, int | float):
        value = x.new_full((), value)
    elif not isinstance(value, Variable):
        value = Variable(value, dtype=x.dtype)
    value = value.to(x)
    if is_mask and index.shape == x.shape and value.ndim == 0:
        edit(x, masked_fill, index.to(x.device), value)
        return
    parsed, recorded = parse(x, index), _is_recorded(x, value, *(x.view_of or ()))
    if not recorded and not parsed.picks:
        copy_(Slice.apply(x, parsed.basic), value)
    elif not recorded and x.is_contiguous() and x.raw_storage.layout is None:
        write_rows(x, parsed, value)
    else:
        edit_unsaved(x, with_values, parsed, value)


def copy_(x: Variable, source: Variable, non_blocking: bool = False) -> Variable:
    """An upload never blocks."""
    return edit_unsaved(x, _replaced, source)


def fill_(x: Variable, value: float | Variable) -> Variable:
    return copy_(x, value if isinstance(value, Variable) else x.new_full((), value))


def rejoin(view: Variable) -> None:
    """Take a view's place in the graph again, after an edit has given its base a new one."""
    assert view.view_of is not None
    base = view.view_of[0]
    take_place_of(
        view, take_rows(reshaped(_as_stored(base), (base.numel(),)), _places_in(base, view))
    )
    view.view_of = base, base.grad_fn


def _is_recorded(*values: Any) -> bool:
    """A view may need a gradient only since an edit to its base, which `edge_of` tells it of."""
    if not mode.grad_enabled:
        return False
    needs = [v.requires_grad or edge_of(v) for v in values if isinstance(v, Variable)]
    return any(needs)


def _base_with(base: Variable, view: Variable, result: Variable) -> Variable:
    """The base as it will be once its view holds `result`."""
    order, stored = _memory_order(base), _as_stored(base)
    if view.numel() == base.numel() and view.permute(_memory_order(view)).is_contiguous():
        stored = contiguous_copy(result.permute(_memory_order(view))).reshape(stored.shape)
    else:
        stored = with_places(stored, _places_in(base, view), result)
    return stored.permute([order.index(axis) for axis in range(base.ndim)])


def _as_stored(base: Variable) -> Variable:
    if not (stored := base.permute(_memory_order(base))).is_contiguous():
        raise RuntimeError("autograd cannot follow an edit to this view's memory. Edit a clone().")
    return stored


def _memory_order(x: Variable) -> Shape:
    return memory_order(x.shape, x.raw_array.strides)


def _places_in(base: Variable, view: Variable) -> Variable:
    """Where each element of the view lies in the base's memory."""
    size = view.dtype.itemsize
    first = (address(view.raw_array) - address(base.raw_array)) // size
    return first + places_by(view.shape, steps_of(view), view)
