"""Let a ReLU's product hand one bit for each of its results to the product with its gradient.

That one then need not read the results themselves. This follows `epilogues`, which makes both.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from minigrad.autograd.replaceable import on_arrays
from minigrad.backend.dtypes import int32
from minigrad.backend.kernels import Buffer, View
from minigrad.backend.layouts import contiguous_strides
from minigrad.compiler.passes.epilogues import MASK, RELU, SUMS
from minigrad.compiler.tape import Call, Operation


def with_signs(operations: Sequence[Operation]) -> list[Operation]:
    calls = [op for op in operations if isinstance(op, Call)]
    relus = {
        op.results[0]: op for op in calls if op.primitive is RELU and op.results[0].buffer.on_gpu
    }
    changed: dict[Operation, Call] = {}
    for op in calls:
        if op.primitive not in (MASK, SUMS) or not (relu := relus.get(op.inputs[2])):
            continue
        from minigrad.cuda.products import feed_forward as kernels  # loads CuPy

        x, weight = relu.inputs[:2]
        if not kernels.suits_hidden_forward(x.shape[0], x.shape[1], weight.shape[0], x.dtype):
            continue
        if relu not in changed:
            shape = kernels.shape_of_signs(x.shape[0], weight.shape[0])
            buffer = Buffer(4 * math.prod(shape), True)
            signs = View(buffer, 0, shape, contiguous_strides(shape, 4), int32)
            both = RELU._replace(
                name=f"{RELU.name} and its signs", run=on_arrays(kernels.hidden_and_signs)
            )
            changed[relu] = replace(relu, primitive=both, results=relu.results | {1: signs})
        by_signs = op.primitive._replace(run=on_arrays(kernels.hidden_backward_by_signs))
        inputs = *op.inputs[:2], changed[relu].results[1]
        changed[op] = replace(op, primitive=by_signs, inputs=inputs)
    return [changed.get(op, op) for op in operations]
