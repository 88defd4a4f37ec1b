"""`associative_scan`, which libraries call in place of their loop once they are compiled."""

from collections.abc import Callable
from itertools import accumulate
from typing import Any

import minigrad.functional as F
from minigrad.pytorch.pytree import tree_flatten, tree_map, tree_unflatten


def associative_scan(
    combine_fn: Callable[[Any, Any], Any],
    xs: Any,
    dim: int,
    reverse: bool = False,
    combine_mode: str = "pointwise",
) -> Any:
    """Each slice along `dim` combined with all those before it. It is a loop, in either mode."""
    leaves, spec = tree_flatten(xs)
    slices = [tree_unflatten(x, spec) for x in zip(*[x.unbind(dim) for x in leaves], strict=True)]
    direction = -1 if reverse else 1
    totals = list(accumulate(slices[::direction], combine_fn))[::direction]
    return tree_map(lambda *ys: F.stack(ys, dim), *totals)


NAMES: dict[str, dict[str, Any]] = {
    "_higher_order_ops.associative_scan": {"associative_scan": associative_scan}
}
