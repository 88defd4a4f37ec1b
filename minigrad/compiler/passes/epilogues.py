"""Let a matrix product apply the ReLU that follows it, or the mask of that ReLU's gradient.

The kernel that does both is another than eager code's, and may add its terms in another order. So
it is first tried on random values of the same shapes, and is used only if it gives the same bits.
"""

import math
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

from minigrad.autograd.modes import no_grad
from minigrad.autograd.primitives import Primitive
from minigrad.autograd.variable import Variable
from minigrad.backend import replacements
from minigrad.backend.dtypes import HALVES, DType
from minigrad.backend.kernels import Buffer, Map, Number, View
from minigrad.backend.layouts import Ints, contiguous_strides
from minigrad.compiler.passes.uses import Uses
from minigrad.compiler.tape import Call, Operation
from minigrad.functional.elementwise.pointwise import one_step
from minigrad.functional.products.feed_forward import hidden_backward
from minigrad.functional.products.matmul import product_forward, relu_backward
from minigrad.functional.random.distributions import randn
from minigrad.functional.random.generator import Generator

FEWEST_RESULTS = 2**18  # Among fewer, rounding to 16 bits might hide another order from the trial.
MOST_TERMS = 2048  # With longer sums, cuBLASLt's lead over our kernel outweighs a pass over memory.


def _with_relu(a: Variable, transposed: Variable, *bias: Variable) -> Variable:
    return product_forward(a, transposed.mT, a.dtype, bias[0] if bias else None, True)


def _then_relu(a: Variable, transposed: Variable, *bias: Variable) -> Variable:
    return product_forward(a, transposed.mT, a.dtype, bias[0] if bias else None, False).relu()


def _with_mask(a: Variable, b: Variable, hidden: Variable) -> Variable:
    return hidden_backward(a, b, hidden)[0]


def _then_mask(a: Variable, b: Variable, hidden: Variable) -> Variable:
    return relu_backward(product_forward(a, b, a.dtype, None, False), hidden)


RELU = Primitive("product with ReLU", no_grad(_with_relu), ())
MASK = Primitive("product with ReLU's gradient", no_grad(_with_mask), ())


def with_epilogues(
    operations: Sequence[Operation], numbers: Sequence[Any], kept: Collection[Buffer]
) -> list[Operation]:
    found = _Matching(operations, numbers, kept)
    changed: dict[Operation, Call | None] = {}
    for place, op in enumerate(operations):
        if isinstance(op, Call) and _is_product(op):
            changed |= found.replacements_for(op, place)
    return [new for op in operations if (new := changed.get(op, op))]


class _Matching:
    def __init__(
        self, operations: Sequence[Operation], numbers: Sequence[Any], kept: Collection[Buffer]
    ) -> None:
        self._operations, self._numbers, self._uses = operations, numbers, Uses(operations, kept)

    def replacements_for(self, product: Call, place: int) -> dict[Operation, Call | None]:
        """A Call in the place of the product, and nothing in the place of its only reader."""
        a, b, _, bias, has_relu = product.arguments(iter(product.inputs))
        (y,), uses = product.results.values(), self._uses
        readers = uses.readers[y.buffer]
        if has_relu or len(y.shape) != 2 or len(readers) != 1 or not self._is_private(y.buffer):
            return {}
        reader = self._operations[readers[0][0]]
        if not uses.defines(reader) or reader.count != math.prod(y.shape):
            return {}
        operands: list[View]
        if self._reads(reader, "maximum", y.buffer, 0) and (bias is None or len(bias.shape) == 1):
            turned = b._replace(shape=b.shape[::-1], strides=b.strides[::-1])
            fused, operands = RELU, [a, turned, *([bias] if bias else [])]
        elif (
            bias is None and a.shape[1] <= MOST_TERMS and (hidden := self._masks(reader, y, place))
        ):
            fused, operands = MASK, [a, b, y._replace(buffer=hidden)]
        else:
            return {}
        alike = all(x.dtype == y.dtype for x in (*operands, reader.output))
        if not (alike and all(map(_is_dense, operands)) and _pays(fused, operands, y)):
            return {}
        result = y._replace(buffer=reader.output.buffer)
        return {product: Call(fused, tuple, tuple(operands), [], {0: result}), reader: None}

    def _is_private(self, buffer: Buffer) -> bool:
        return buffer not in self._uses.kept and len(self._uses.writers[buffer]) == 1

    def _masks(self, op: Map, y: View, place: int) -> Buffer | None:
        """For op = where(hidden <= 0, 0, y): hidden, if it has its values since before `place`."""
        flags = op.inputs[0]
        if not isinstance(flags, View) or not self._reads(op, "where", flags.buffer, 0, y.buffer):
            return None
        (made, *others), uses = self._uses.writers[flags.buffer] or [0], self._uses
        test = self._operations[made]
        if others or not uses.defines(test) or test.output.buffer is not flags.buffer:
            return None
        hidden = test.inputs[0]
        if not isinstance(hidden, View) or not self._reads(test, "less_equal", hidden.buffer, 0):
            return None
        unchanged = uses.next_write(hidden.buffer, min(made, place) - 1) > max(made, place)
        return hidden.buffer if unchanged and hidden.dtype == y.dtype else None

    def _reads(self, op: Map, function: str, *operands: Buffer | int) -> bool:
        """Whether op is this one function of these numbers, and of these Buffers in their order."""
        types = [x.dtype if isinstance(x, View) else None for x in op.inputs]
        given = [
            self._numbers[x.slot] if isinstance(x, Number) else None if op.path_to(x) else x.buffer
            for x in op.inputs
        ]
        if given != list(operands) or float in map(type, given):  # A float might be -0.0.
            return False
        dtype = next(own for own in reversed(types) if own is not None)
        return (
            op.expression is one_step(function, dtype, int(function == "where"), *types).parts[0][0]
        )


def _is_product(call: Call) -> bool:
    is_ours = call.primitive.edits == []
    return call.primitive.name == "product_forward" and is_ours and len(call.results) == 1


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
        y = fused.run(*values)
    in_turn = _then_relu if fused is RELU else _then_mask
    return all(call.declined is None for call in calls) and bool((y == in_turn(*values)).all())
