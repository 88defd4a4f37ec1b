"""Attention on cuDNN, which is quicker than our kernels once sequences are long and equal."""

from functools import cache
from typing import Any, NamedTuple

import cupy

from minigrad.backend.devices import Array
from minigrad.backend.dtypes import DType, float32
from minigrad.cuda.cudnn_plans import DATA_TYPES, Plan, _library
from minigrad.cuda.launching import dense

SHORTEST = 256  # below this, the gain does not repay building a plan for each shape


class Problem(NamedTuple):
    dtype: DType
    batch: int
    heads: int
    queries: int
    keys: int
    width: int
    causal: bool
    scale: float


def problem_for(q: Array, bias: Array | None, how: Any) -> Problem | None:
    """The problem in cuDNN's terms, if it should take it. Dropout's masks must be our own."""
    queries, keys = how.mask.queries.max_length, how.mask.keys.max_length
    plain = how.equal_lengths and how.bits is None and bias is None and q.shape[2] % 8 == 0
    if not plain or min(queries, keys) < SHORTEST:
        return None
    _, heads, width = q.shape
    problem = Problem(
        q.dtype, len(q) // queries, heads, queries, keys, width, how.mask.causal, how.scale
    )
    return problem if _plan(problem, False) and _plan(problem, True) else None


def forward(problem: Problem, q: Array, k: Array, v: Array) -> tuple[Array, Array]:
    y, statistics = cupy.empty(q.shape, q.dtype), cupy.empty(q.shape[:2], float32)
    _plan(problem, False).run(*map(dense, (q, k, v)), y, statistics)
    return y, statistics


def backward(problem: Problem, *arrays: Array) -> list[Array]:
    """From q, k, v, y, dy and the statistics, the gradients of the first three."""
    gradients = [cupy.empty(x.shape, x.dtype) for x in arrays[:3]]
    _plan(problem, True).run(*map(dense, arrays), *gradients)
    return gradients


@cache
def _plan(problem: Problem, backward: bool) -> Any:
    cudnn, handle = _library()
    dtype, batch, heads, queries, keys, width, causal, scale = problem
    wide = cudnn.data_type.FLOAT
    graph = cudnn.pygraph(
        io_data_type=getattr(cudnn.data_type, DATA_TYPES[dtype]),
        intermediate_data_type=wide,
        compute_data_type=wide,
        handle=handle,
    )

    def layout(length: int) -> tuple[list[int], list[int]]:
        """(B, H, T, W), lying in memory as (B, T, H, W)."""
        return [batch, heads, length, width], [length * heads * width, width, heads * width, 1]

    def output(tensor: Any, sizes: list[int], strides: list[int]) -> Any:
        return tensor.set_output(True).set_dim(sizes).set_stride(strides)

    by_query = [batch, heads, queries, 1], [heads * queries, queries, 1, 1]
    options = {"attn_scale": scale, "diagonal_band_right_bound": 0 if causal else None}
    tensors = [graph.tensor(*layout(length)) for length in (queries, keys, keys)]
    if backward:
        tensors += [graph.tensor(*layout(queries)) for _ in ("y", "dy")]
        tensors.append(graph.tensor(*by_query, data_type=wide))
        gradients = graph.sdpa_backward(*tensors, use_deterministic_algorithm=True, **options)
        for gradient, length in zip(gradients, (queries, keys, keys), strict=True):
            tensors.append(output(gradient, *layout(length)))
    else:
        y, statistics = graph.sdpa(*tensors, generate_stats=True, **options)
        tensors += [output(y, *layout(queries)), output(statistics, *by_query).set_data_type(wide)]
    try:
        graph.build([cudnn.heur_mode.A])
    except cudnn.cudnnGraphNotSupportedError:
        return None
    return Plan(graph, tensors, graph.get_workspace_size())
