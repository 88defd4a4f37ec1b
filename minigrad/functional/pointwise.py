"""Run an array function element by element, with PyTorch's broadcasting and type promotion."""

from typing import Any, TypeAlias

import numpy as np

from minigrad.autograd.variable import Variable, wrap
from minigrad.backend import dtypes
from minigrad.backend.devices import namespace
from minigrad.backend.dtypes import DType
from minigrad.functional.arguments import check_variables

Operand: TypeAlias = Variable | float


def result_type(*operands: Operand) -> DType:
    """The operands' common type. A number or a 0-d Variable counts only if its kind is higher."""
    ranks: dict[int, DType] = {}
    for x in operands:
        if isinstance(x, Variable):
            rank, dtype = (0 if x.ndim else 1), x.dtype
        else:
            rank, dtype = 2, dtypes.of_number(x)
        ranks[rank] = dtypes.promote(ranks[rank], dtype) if rank in ranks else dtype
    if len(ranks) == 1:
        return dtype if len(operands) == 1 else ranks[rank]
    return max((ranks[rank] for rank in sorted(ranks)), key=dtypes.kind)


def pointwise(
    name: str, function: str, *operands: Operand, floats: bool = False, given: int = 0
) -> Variable:
    """NumPy's or CuPy's `function` of the operands, for the operation called `name`.

    With `floats`, integers become float32. The first `given` operands keep their own type.
    16-bit floats are calculated in float32 and rounded once.
    """
    operands = tuple([x.item() if isinstance(x, np.generic) else x for x in operands])
    variables = [x for x in operands if not isinstance(x, int | float)]
    if not variables:
        raise TypeError(f"{name}: at least one argument must be a Variable")
    check_variables(name, *variables)
    dtype = result_type(*operands[given:])
    if floats and dtype not in dtypes.FLOATS:
        dtype = dtypes.float32
    wide = dtypes.widened(dtype)
    arrays = [_array(x, None if i < given else wide) for i, x in enumerate(operands)]
    try:
        y = getattr(namespace(variables[0].data), function)(*arrays)
    except ValueError:
        check_broadcast(name, *variables)
        raise
    return wrap(y if y.dtype == dtypes.bool_ else y.astype(dtype, copy=False))


def check_broadcast(name: str, *operands: Variable) -> None:
    shapes = [x.shape for x in operands]
    try:
        np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(map(str, shapes))
        raise ValueError(f"{name}: shapes {listed} do not broadcast together") from None


def _array(x: Operand, dtype: DType | None) -> Any:
    if not isinstance(x, Variable):
        return dtype.type(x) if dtype in dtypes.FLOATS else x
    return x.data if dtype is None or x.dtype == dtype else x.data.astype(dtype)
