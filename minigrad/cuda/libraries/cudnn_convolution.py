"""A plan for one shape of convolution, or of one of its gradients, in cuDNN.

A plan takes the first deterministic engine that the library suggests, so its bits repeat. Its
workspace is at most 128 MiB more than its largest array.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import cupy

from minigrad.backend import dtypes
from minigrad.backend.devices import Array, report
from minigrad.backend.dtypes import DType
from minigrad.backend.layouts import Ints
from minigrad.cuda.libraries.loading import load, load_from_wheel

DATA_TYPES = {
    dtypes.float64: "DOUBLE",
    dtypes.float32: "FLOAT",
    dtypes.float16: "HALF",
    dtypes.bfloat16: "BFLOAT16",
}


class Plan(NamedTuple):
    graph: Any
    tensors: list[Any]  # the two operands, and the result
    workspace_bytes: int

    def run(self, *arrays: Array) -> None:
        cudnn, handle = frontend()
        cudnn.set_stream(handle, cupy.cuda.get_current_stream().ptr)
        workspace = cupy.cuda.alloc(self.workspace_bytes)
        pointers = {t: x.data.ptr for t, x in zip(self.tensors, arrays, strict=True)}
        report("launch")
        self.graph.execute(pointers, workspace.ptr, handle)


@cache  # never evicted: a graph that recorded a plan runs its code
def plan(
    operation: str,
    shapes: tuple[Ints, Ints, Ints],
    dtype: DType,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
) -> Plan | None:
    """cuDNN's `operation` on dense channels-last arrays, or None if no engine can run it."""
    if len(stride) == 1:  # a signal is an image of height 1
        a, b, c = ((n, 1, length, channels) for n, length, channels in shapes)
        return plan(operation, (a, b, c), dtype, (1, *stride), (0, *padding), (1, *dilation))
    cudnn, handle = frontend()
    own, wide = (getattr(cudnn.data_type, DATA_TYPES[t]) for t in (dtype, dtypes.widened(dtype)))
    graph = cudnn.pygraph(
        io_data_type=own, intermediate_data_type=wide, compute_data_type=wide, handle=handle
    )
    operands = [graph.tensor(*_layout(shape)) for shape in shapes[:2]]
    output = getattr(graph, operation)(
        *operands, padding=list(padding), stride=list(stride), dilation=list(dilation)
    )
    sizes, strides = _layout(shapes[2])
    output.set_output(True).set_data_type(own).set_dim(sizes).set_stride(strides)
    note = cudnn.numerical_note
    unwanted = [note.NONDETERMINISTIC, note.DOWN_CONVERT_INPUTS]
    if dtype == dtypes.float32:
        unwanted.append(note.TENSOR_CORE)  # which would round to TF32
    try:
        graph.validate()
        graph.build_operation_graph()
        graph.create_execution_plans([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
        graph.deselect_numeric_notes(unwanted)
        graph.deselect_workspace_greater_than(2**27 + dtype.itemsize * max(map(math.prod, shapes)))
        graph.check_support()
        graph.build_plans()
    except cudnn.cudnnGraphNotSupportedError:
        return None
    return Plan(graph, [*operands, output], graph.get_workspace_size())


def _layout(shape: Ints) -> tuple[list[int], list[int]]:
    """The sizes and strides of (N, *size, C), listed in cuDNN's order (N, C, *size)."""
    order = 0, len(shape) - 1, *range(1, len(shape) - 1)
    return [shape[axis] for axis in order], [math.prod(shape[axis + 1 :]) for axis in order]


@cache
def frontend() -> tuple[Any, Any]:
    """The frontend, which is slow to load, and its handle."""
    # The frontend opens both by their bare names, unless cuDNN is in the main site-packages.
    load("cudart")
    load_from_wheel("cudnn")
    import cudnn

    return cudnn, cudnn.create_handle()
