"""Give views PyTorch's meaning, although our images lie channels-last in memory.

Where PyTorch's result of a convolution is contiguous, ours is not. So a reshape that is a view
there may need a copy here. That copy is a mirror: `inplace` carries each edit of it back to the
original, and each edit of the original over to it.
"""

from __future__ import annotations

from functools import cached_property, lru_cache
from typing import TypeAlias
from weakref import WeakSet, ref

from minigrad.autograd.variable import Variable, wrap
from minigrad.backend.layouts import Ints, contiguous_strides, runs

Axes: TypeAlias = tuple[tuple[int, int], ...]  # each one's (stride, PyTorch's), longest first


class Layout:
    """A Storage's `layout`: how PyTorch would lay it out, and which Mirrors it takes part in."""

    def __init__(self, base: Variable | None = None) -> None:
        """In PyTorch, `base` would be contiguous. Without one, the memory lies as it does there."""
        self.mirror: Mirror | None = None  # if this memory is a copy that stands for a view
        self.axes: Axes = (
            () if base is None else _axes(base.shape, base.raw_array.strides, base.dtype.itemsize)
        )

    @cached_property
    def copies(self) -> WeakSet[Mirror]:
        return WeakSet()


@lru_cache(maxsize=4096)
def _axes(shape: Ints, strides: Ints, itemsize: int) -> Axes:
    axes = zip(shape, strides, contiguous_strides(shape, itemsize), strict=True)
    return tuple(sorted(((own, theirs) for n, own, theirs in axes if n > 1), reverse=True))


class Mirror:
    def __init__(self, source: Variable, copy: Variable) -> None:
        self.source = source
        self._copy, self._values = ref(copy), wrap(copy.raw_array)
        layout_of(copy).mirror = self
        layout_of(source).copies.add(self)

    @property
    def copy(self) -> Variable:
        """The Variable itself while it lives, so that its place in the graph follows an edit."""
        return self._values if (copy := self._copy()) is None else copy


def layout_of(x: Variable) -> Layout:
    x.raw_storage.layout = x.raw_storage.layout or Layout()
    return x.raw_storage.layout


def pytorch_strides(x: Variable) -> Ints:
    """The strides, in bytes, that x would have in PyTorch."""
    layout = x.raw_storage.layout
    if layout is None or not layout.axes:
        return x.raw_array.strides
    return _translated(x.raw_array.strides, layout.axes)


@lru_cache(maxsize=4096)
def _translated(strides: Ints, axes: Axes) -> Ints:
    return tuple(
        next((step // own * theirs for own, theirs in axes if own <= abs(step)), 0)
        for step in strides
    )


def is_contiguous_in_pytorch(x: Variable) -> bool:
    return _is_contiguous(x.raw_array.shape, pytorch_strides(x), x.raw_array.itemsize)


@lru_cache(maxsize=4096)
def _is_contiguous(shape: Ints, strides: Ints, itemsize: int) -> bool:
    return 0 in shape or [step for _, step in runs(shape, strides)] in ([], [itemsize])


def mark_contiguous_in_pytorch(y: Variable) -> None:
    """For a new result that fills its memory."""
    y.raw_storage.layout = None if y.is_contiguous() else Layout(y)


def inherit_layout(y: Variable, x: Variable) -> None:
    """For a new result that has been laid out as its operand x is."""
    if x.raw_storage.layout is not None and is_contiguous_in_pytorch(x):
        mark_contiguous_in_pytorch(y)
