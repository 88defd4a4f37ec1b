"""Variable's operators and methods, which are the operations of this package under other names.

The operations need Variable, so Variable cannot import them. They are listed here and attached
when this module loads: the one place where a lower layer is completed from above.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from minigrad.autograd import engine
from minigrad.autograd.variable import Variable
from minigrad.backend import dtypes
from minigrad.functional import (
    arithmetic,
    casting,
    comparisons,
    creation,
    indexing,
    inplace,
    joining,
    products,
    reductions,
    sorting,
    unary,
    views,
)
from minigrad.functional.probabilities import log_softmax, softmax

Method = Callable[..., Variable]


def _reflected(operation: Method) -> Method:
    return lambda x, other: operation(other, x)


def _in_place(operation: Method) -> Method:
    return lambda x, *args, **options: inplace.edit(x, operation, *args, **options)


def _converter(target: Any) -> Method:
    return lambda x: casting.to(x, target)


def _equality(operation: Method) -> Callable[..., Any]:
    """`x == None` and `x in ["a"]` are false, not errors."""
    return lambda x, other: (
        NotImplemented if other is None or isinstance(other, str) else operation(x, other)
    )


class Methods:
    __slots__ = ()

    add = __add__ = arithmetic.add
    sub = __sub__ = arithmetic.sub
    mul = __mul__ = arithmetic.mul
    div = __truediv__ = arithmetic.div
    pow = __pow__ = arithmetic.pow
    matmul = __matmul__ = products.matmul
    __radd__ = _reflected(arithmetic.add)
    __rsub__ = _reflected(arithmetic.sub)
    __rmul__ = _reflected(arithmetic.mul)
    __rtruediv__ = _reflected(arithmetic.div)
    __rpow__ = _reflected(arithmetic.pow)
    maximum = arithmetic.maximum
    minimum = arithmetic.minimum
    clamp = arithmetic.clamp
    masked_fill = arithmetic.masked_fill

    neg = __neg__ = unary.neg
    abs = __abs__ = unary.abs
    exp = unary.exp
    log = unary.log
    sqrt = unary.sqrt
    rsqrt = unary.rsqrt
    square = unary.square
    sin = unary.sin
    cos = unary.cos
    tanh = unary.tanh
    sigmoid = unary.sigmoid
    relu = unary.relu
    softmax = softmax
    log_softmax = log_softmax

    eq = comparisons.eq
    ne = comparisons.ne
    __eq__ = _equality(comparisons.eq)
    __ne__ = _equality(comparisons.ne)
    lt = __lt__ = comparisons.lt
    le = __le__ = comparisons.le
    gt = __gt__ = comparisons.gt
    ge = __ge__ = comparisons.ge
    __and__ = __rand__ = comparisons.bitwise_and
    __or__ = __ror__ = comparisons.bitwise_or
    __invert__ = comparisons.bitwise_not
    isnan = comparisons.isnan
    isfinite = comparisons.isfinite

    sum = reductions.sum
    sum_to_size = reductions.sum_to_size
    mean = reductions.mean
    norm = reductions.norm
    amax = reductions.amax
    amin = reductions.amin
    argmax = reductions.argmax
    argmin = reductions.argmin
    max = reductions.max
    min = reductions.min
    any = reductions.any
    all = reductions.all
    topk = sorting.topk

    reshape = views.reshape
    view = views.view
    flatten = views.flatten
    unflatten = views.unflatten
    squeeze = views.squeeze
    unsqueeze = views.unsqueeze
    permute = views.permute
    transpose = views.transpose
    expand = views.expand
    split = joining.split
    chunk = joining.chunk
    unbind = joining.unbind
    gather = indexing.gather
    index_select = indexing.index_select
    __getitem__ = indexing.getitem

    __setitem__ = inplace.setitem
    copy_ = inplace.copy_
    fill_ = inplace.fill_
    add_ = __iadd__ = _in_place(arithmetic.add)
    sub_ = __isub__ = _in_place(arithmetic.sub)
    mul_ = __imul__ = _in_place(arithmetic.mul)
    div_ = __itruediv__ = _in_place(arithmetic.div)
    pow_ = __ipow__ = _in_place(arithmetic.pow)
    clamp_ = _in_place(arithmetic.clamp)
    masked_fill_ = _in_place(arithmetic.masked_fill)

    new_full = creation.new_full
    new_zeros = creation.new_zeros
    new_ones = creation.new_ones
    clone = casting.clone
    contiguous = casting.contiguous
    to = casting.to

    def zero_(self: Any) -> Variable:
        return inplace.fill_(self, 0)

    @property
    def T(self: Any) -> Variable:
        return views.permute(self, *reversed(range(self.ndim)))

    @property
    def mT(self: Any) -> Variable:
        return views.transpose(self, -2, -1)

    def __iter__(self: Any) -> Iterator[Variable]:
        return iter(joining.unbind(self))

    def backward(
        self: Any,
        gradient: Variable | None = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: engine.Variables | None = None,
    ) -> None:
        """Add this Variable's gradient to the `grad` of every leaf that it came from."""
        engine.backward(self, gradient, retain_graph, create_graph, inputs)

    cpu = _converter("cpu")
    cuda = _converter("cuda")
    double = _converter(dtypes.float64)
    float = _converter(dtypes.float32)
    half = _converter(dtypes.float16)
    bfloat16 = _converter(dtypes.bfloat16)
    long = _converter(dtypes.int64)
    int = _converter(dtypes.int32)
    bool = _converter(dtypes.bool_)


if not TYPE_CHECKING:
    for _name, _method in vars(Methods).items():
        if isinstance(_method, property) or callable(_method):
            setattr(Variable, _name, _method)
