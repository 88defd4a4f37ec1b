"""Attention on cuDNN, which is quicker than our kernels once sequences are long and equal."""

from functools import cache
from itertools import product
from operator import lt
from typing import Any, NamedTuple

from minigrad.backend.devices import Array
from minigrad.backend.dtypes import DType, float32
from minigrad.cuda.launching import empty
from minigrad.cuda.libraries.cudnn_convolution import DATA_TYPES, Plan, frontend

SHORTEST = 512  # at half this length, our kernels are as quick and need no plan


# To repeat its bits, cuDNN's backward pass stores all the scores of the heads that it works on. So
# it gets a few heads at a time, and a head that is too long for that goes to our own kernels.
MOST_SCORES = 2**28


class Problem(NamedTuple):
    dtype: DType
    batch: int
    heads: int
    group: int  # of query heads, which share a head of keys and values
    queries: int
    keys: int
    width: int
    causal: bool
    scale: float


def problem_for(q: Array, k: Array, v: Array, bias: Array | None, how: Any) -> Problem | None:
    """The problem in cuDNN's terms, if it should take it. Dropout's masks must be our own.

    Each row of q, k and v must be dense, and aligned to 16 bytes.
    """
    queries, keys = how.mask.queries.max_length, how.mask.keys.max_length
    plain = how.equal_lengths and how.bits is None and bias is None and q.shape[2] % 8 == 0
    if not plain or min(queries, keys) < SHORTEST:
        return None
    (_, heads, width), group = q.shape, q.shape[1] // k.shape[1]
    sizes = len(q) // queries, heads, group, queries, keys, width
    problem, rows = Problem(q.dtype, *sizes, how.mask.causal, how.scale), _rows(q, k, v)
    tight = heads * width, *[k.shape[1] * width] * 2
    if group * queries * keys > MOST_SCORES or any(map(lt, rows, tight)):
        return None
    both = (problem, (*rows, tight[0])), (_piece(problem), (*rows, tight[0], tight[0], *tight))
    return problem if all(_plan(*x) for x in both) else None


def forward(problem: Problem, q: Array, k: Array, v: Array) -> tuple[Array, Array]:
    y = empty(q.shape, q.dtype)
    statistics = empty((problem.batch, problem.heads, problem.queries), float32)
    _plan(problem, _rows(q, k, v, y)).run(q, k, v, y, statistics)
    return y, statistics


def backward(problem: Problem, arrays: list[Array], statistics: Array) -> None:
    """The arrays are q, k, v, y, dy, and the places for the gradients of the first three."""
    piece = _piece(problem)
    plan = _plan(piece, _rows(*arrays))
    for first, head in product(
        range(0, problem.batch, piece.batch), range(0, problem.heads, piece.heads)
    ):
        parts = [
            x[len(x) // problem.batch * first :, head * x.shape[1] // problem.heads :]
            for x in arrays
        ]
        plan.run(*parts[:5], statistics[first, head], *parts[5:])


@cache
def _piece(problem: Problem) -> Problem:
    """The largest equal share, of the sequences or of one sequence's heads, that fits."""
    heads = MOST_SCORES // (problem.queries * problem.keys)
    if heads >= problem.heads:
        return problem._replace(batch=_divisor(problem.batch, heads // problem.heads))
    groups = _divisor(problem.heads // problem.group, heads // problem.group)
    return problem._replace(batch=1, heads=groups * problem.group)


def _divisor(count: int, most: int) -> int:
    return next(n for n in range(min(count, most), 0, -1) if count % n == 0)


def _rows(*arrays: Array) -> tuple[int, ...]:
    """The elements from one row to the next."""
    return tuple([x.strides[0] // x.itemsize for x in arrays])


@cache
def _plan(problem: Problem, rows: tuple[int, ...]) -> Any:
    """The forward pass for the rows of four arrays, and the backward pass for those of eight."""
    cudnn, handle = frontend()
    dtype, batch, heads, group, queries, keys, width, causal, scale = problem
    wide = cudnn.data_type.FLOAT
    graph = cudnn.pygraph(
        io_data_type=getattr(cudnn.data_type, DATA_TYPES[dtype]),
        intermediate_data_type=wide,
        compute_data_type=wide,
        handle=handle,
    )

    def layout(side: tuple[int, int], row: int) -> tuple[list[int], list[int]]:
        """(B, H, T, W) for a side's (H, T), lying in memory as (B, T, H, W)."""
        return [batch, *side, width], [side[1] * row, width, row, 1]

    def output(tensor: Any, sizes: list[int], strides: list[int]) -> Any:
        return tensor.set_output(True).set_dim(sizes).set_stride(strides)

    by_query = [batch, heads, queries, 1], [heads * queries, queries, 1, 1]
    options = {"attn_scale": scale, "diagonal_band_right_bound": 0 if causal else None}
    q, k = (heads, queries), (heads // group, keys)
    layouts = list(map(layout, (q, k, k, q, q, q, k, k), rows))
    if len(rows) == 8:
        tensors = [graph.tensor(*own) for own in layouts[:5]]
        tensors.append(graph.tensor(*by_query, data_type=wide))
        gradients = graph.sdpa_backward(*tensors, use_deterministic_algorithm=True, **options)
        tensors += [output(x, *own) for x, own in zip(gradients, layouts[5:], strict=True)]
    else:
        tensors = [graph.tensor(*own) for own in layouts[:3]]
        y, statistics = graph.sdpa(*tensors, generate_stats=True, **options)
        tensors += [output(y, *layouts[3]), output(statistics, *by_query).set_data_type(wide)]
    try:
        graph.build([cudnn.heur_mode.A])
    except cudnn.cudnnGraphNotSupportedError:
        return None
    return Plan(graph, tensors, graph.get_workspace_size())
