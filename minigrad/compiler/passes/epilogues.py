"""Let a matrix product apply the ReLU that follows it, or the mask of that ReLU's gradient; and let
that product, or attention, sum the gradient that it makes for a bias.

A product that does more is another kernel than eager code's, and may add its terms in another
order. So it is first tried on random values of the same shapes, and must give the same bits.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeGuard

from minigrad.autograd.engine import as_list
from minigrad.autograd.modes import no_grad
from minigrad.autograd.primitives import Primitive
from minigrad.autograd.variable import Variable
from minigrad.backend import replacements
from minigrad.backend.dtypes import HALVES, DType, float32
from minigrad.backend.kernels import (
    BAND,
    FEWEST_IN_BANDS,
    MOST_TERMS,
    Buffer,
    Map,
    Number,
    Reduce,
    View,
)
from minigrad.backend.layouts import Ints, contiguous_strides
from minigrad.compiler.passes.uses import Uses
from minigrad.compiler.tape import Call, Operation, views_read
from minigrad.functional.elementwise.pointwise import one_step
from minigrad.functional.elementwise.unary import relu_backward, relu_mask
from minigrad.functional.products.feed_forward import hidden_backward
from minigrad.functional.products.matmul import band_sums, product_forward
from minigrad.functional.random.generator import Generator, randn

FEWEST_RESULTS = 2**18  # Among fewer, rounding to 16 bits might hide another order from the trial.


def _with_relu(a: Variable, transposed: Variable, *bias: Variable) -> Variable:
    return product_forward(a, transposed.mT, a.dtype, bias[0] if bias else None, True)


def _then_relu(a: Variable, transposed: Variable, *bias: Variable) -> Variable:
    return product_forward(a, transposed.mT, a.dtype, bias[0] if bias else None, False).relu()


def _with_mask(a: Variable, b: Variable, hidden: Variable) -> Variable:
    return hidden_backward(a, b, hidden)[0]


def _then_mask(a: Variable, b: Variable, hidden: Variable) -> Variable:
    return relu_backward(product_forward(a, b, a.dtype, None, False), hidden)


def _then_mask_and_sums(a: Variable, b: Variable, hidden: Variable) -> tuple[Variable, Variable]:
    return (y := _then_mask(a, b, hidden)), band_sums(y)


RELU = Primitive("product with ReLU", no_grad(_with_relu), ())
MASK = Primitive("product with ReLU's gradient", no_grad(_with_mask), ())
SUMS = Primitive("product with ReLU's gradient and its sums", no_grad(hidden_backward), ())
_IN_TURN: dict[Primitive, Any] = {RELU: _then_relu, MASK: _then_mask, SUMS: _then_mask_and_sums}


def with_epilogues(
    operations: Sequence[Operation], numbers: Sequence[Any], kept: Collection[Buffer]
) -> list[Operation]:
    uses, changed = Uses(operations, kept), dict[Operation, Call | None]()
    for place, product in enumerate(operations):
        if _is_ours(product, "attention_backward"):
            changed |= _attention_with_sums(product, operations, uses)
        if not _is_ours(product, "product_forward") or len(product.results) != 1:
            continue
        (y,) = product.results.values()
        readers = uses.readers[y.buffer]
        if len(readers) != 1 or y.buffer in kept or len(uses.writers[y.buffer]) != 1:
            continue
        later = readers[0][0]
        call = (
            _fused(product, reader, numbers) if uses.defines(reader := operations[later]) else None
        )
        # The fused call takes the product's place, so what it reads must be ready by then.
        if call and all(uses.next_write(x.buffer, place) > later for x in call.inputs[2:]):
            changed |= {product: call, operations[later]: None}
            sums = call.primitive is MASK and _band_sums_of(call.results[0], operations, uses)
            if sums and _pays(SUMS, list(call.inputs), y):
                both = replace(call, primitive=SUMS, results=call.results | {1: sums.output})
                changed |= {product: both, sums: None}
    return [new for op in operations if (new := changed.get(op, op))]


def _fused(product: Call, reader: Map, numbers: Sequence[Any]) -> Call | None:
    """One Call that does the work of both, if there is one."""
    a, b, _, bias, has_relu = product.arguments(iter(product.inputs))
    (y,), (first, *rest) = product.results.values(), reader.inputs
    in_order = not any(reader.path_to(x) for x in views_read(reader))
    if has_relu or len(y.shape) != 2 or reader.count != math.prod(y.shape) or not in_order:
        return None
    relu, mask = one_step("maximum", y.dtype, 0, y.dtype, None), relu_mask(y.dtype)
    operands: list[View]
    if reader.expression is relu.parts[0][0] and (bias is None or len(bias.shape) == 1):
        if not isinstance(rest[0], Number) or repr(numbers[rest[0].slot]) != "0":
            return None
        turned = b._replace(shape=b.shape[::-1], strides=b.strides[::-1])
        fused, operands = RELU, [a, turned, *([bias] if bias else [])]
    elif reader.expression is mask.parts[0][0] and bias is None and a.shape[1] <= MOST_TERMS:
        if not isinstance(first, View) or first.buffer is y.buffer:
            return None
        fused, operands = MASK, [a, b, y._replace(buffer=first.buffer)]
    else:
        return None
    if all(x.dtype == y.dtype and _is_dense(x) for x in operands) and _pays(fused, operands, y):
        return Call(fused, tuple, tuple(operands), [], {0: y._replace(buffer=reader.output.buffer)})
    return None


def _band_sums_of(y: View, operations: Sequence[Operation], uses: Uses) -> Reduce | None:
    """The first step of a bias's gradient, for y and any columns that lie to the right of it."""
    columns = y.strides[0] // y.dtype.itemsize
    for place, x in uses.readers[y.buffer]:
        if isinstance(op := operations[place], Reduce) and op.function == "sum":
            is_banded = x.shape[1:] == (BAND, columns) and op.count == y.shape[0] * columns
            is_alone = len(uses.writers[op.output.buffer]) == len(uses.writers[y.buffer]) == 1
            is_same = (x.offset, x.dtype, op.output.dtype) == (y.offset, y.dtype, float32)
            if is_banded and is_alone and is_same:
                return op
    return None


def _attention_with_sums(
    call: Call, operations: Sequence[Operation], uses: Uses
) -> dict[Operation, Call | None]:
    """The changes that have attention's backward pass sum its gradients for a bias.

    Its last argument says which of dq, dk and dv to sum, and the sums follow its four gradients.
    """
    found = {
        n: sums
        for n, y in call.results.items()
        if n < 3 and (sums := _band_sums_of(y, operations, uses)) and sums.count >= FEWEST_IN_BANDS
    }
    if not found:
        return {}
    both = replace(
        call,
        primitive=call.primitive._replace(name="attention_backward and its sums"),
        arguments=lambda values: (*call.arguments(values)[:-1], tuple(found)),
        results=call.results | {4 + n: sums.output for n, sums in enumerate(found.values())},
    )
    return {call: both, **dict.fromkeys(found.values())}


def _is_ours(op: Operation, name: str) -> TypeGuard[Call]:
    return isinstance(op, Call) and op.primitive.name == name and op.primitive.edits == []


def _is_dense(x: View) -> bool:
    aligned = x.buffer.aligned and x.offset % 16 == 0
    return aligned and x.strides == contiguous_strides(x.shape, x.dtype.itemsize)


def _pays(fused: Primitive, operands: list[View], y: View) -> bool:
    large = y.buffer.on_gpu and y.dtype in HALVES and math.prod(y.shape) >= FEWEST_RESULTS
    return large and _is_exact(fused, y.dtype, *[x.shape for x in operands])


@lru_cache(maxsize=1024)
@no_grad
def _is_exact(fused: Primitive, dtype: DType, *shapes: Ints) -> bool:
    """Whether it has a kernel on this card, and that gives the bits of the steps one by one."""
    generator = Generator("cuda").manual_seed(0)
    values = [randn(shape, dtype=dtype, device="cuda", generator=generator) for shape in shapes]
    with replacements.observe() as calls:
        results = as_list(fused.run(*values))
    pairs = zip(results, as_list(_IN_TURN[fused](*values)), strict=True)
    return all(call.declined is None for call in calls) and all((a == b).all() for a, b in pairs)
