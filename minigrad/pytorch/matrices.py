"""PyTorch's further spellings of linear algebra, each a line or two of `mg.linalg`."""

from collections import namedtuple
from functools import reduce
from typing import Any

import numpy as np

import minigrad.functional as F
from minigrad.autograd.variable import Variable
from minigrad.functional import linalg

OlderSVD = namedtuple("OlderSVD", "U S V")
TriangularSolution = namedtuple("TriangularSolution", "solution cloned_coefficient")


def svd(input: Variable, some: bool = True) -> OlderSVD:
    u, s, vh = linalg.svd(input, full_matrices=not some)
    return OlderSVD(u, s, vh.mT)


def svd_lowrank(
    A: Variable, q: int | None = 6, niter: int | None = 2, M: Variable | None = None
) -> tuple[Variable, Variable, Variable]:
    """An estimate of the q largest singular triplets of A - M (Halko, Martinsson, Tropp, 2011)."""
    a = A if M is None else A - M
    is_wide = a.shape[-2] < a.shape[-1]
    a = a.mT if is_wide else a
    probes = F.randn(a.shape[-1], 6 if q is None else q, dtype=a.dtype, device=a.device)
    basis = linalg.qr(a @ probes).Q
    for _ in range(2 if niter is None else niter):
        basis = linalg.qr(a @ linalg.qr(a.mT @ basis).Q).Q
    u, s, v = svd(basis.mT @ a)
    return (v, s, basis @ u) if is_wide else (basis @ u, s, v)


def pca_lowrank(
    A: Variable, q: int | None = None, center: bool = True, niter: int = 2
) -> tuple[Variable, Variable, Variable]:
    """`svd_lowrank` of samples in rows, less their mean. The columns of V are the directions."""
    most = min(A.shape[-2:])
    if q is not None and not 0 <= q <= most:
        raise ValueError(f"pca_lowrank: q must be from 0 to {most}, not {q}")
    mean = A.mean(-2, keepdim=True) if center else None
    return svd_lowrank(A, min(6, most) if q is None else q, niter, mean)


def triangular_solve(
    b: Variable,
    A: Variable,
    upper: bool = True,
    transpose: bool = False,
    unitriangular: bool = False,
) -> TriangularSolution:
    a, upper = (A.mT, not upper) if transpose else (A, upper)
    x = linalg.solve_triangular(a, b, upper=upper, unitriangular=unitriangular)
    return TriangularSolution(x, A.clone())


def cholesky_solve(input: Variable, input2: Variable, upper: bool = False) -> Variable:
    """X with L L^T X = input, where `input2` is L, or with `upper` its transpose."""
    lower = input2.mT if upper else input2
    halfway = linalg.solve_triangular(lower, input, upper=False)
    return linalg.solve_triangular(lower.mT, halfway, upper=True)


def matrix_power(input: Variable, n: int) -> Variable:
    if n < 0:
        return matrix_power(linalg.inv(input), -n)
    if n == 0:
        return F.eye(input.shape[-1], dtype=input.dtype, device=input.device) + F.zeros_like(input)
    if n == 1:
        return input.clone()
    root = matrix_power(input, n // 2)
    return root @ root @ input if n % 2 else root @ root


def matrix_rank(A: Variable) -> Variable:
    values = linalg.svdvals(A.detach())
    rounding = float(np.finfo(A.dtype).eps) * max(A.shape[-2:])
    return (values > rounding * values[..., :1]).sum(-1)


NAMES: dict[str, dict[str, Any]] = {
    "": {x.__name__: x for x in (cholesky_solve, matrix_power, svd, triangular_solve)}
    | {"pca_lowrank": pca_lowrank, "svd_lowrank": svd_lowrank}
    | {"cholesky": lambda input, upper=False: linalg.cholesky(input, upper=upper)},
    "linalg": {
        "LinAlgError": np.linalg.LinAlgError,
        "matmul": F.matmul,
        "matrix_power": matrix_power,
        "matrix_rank": matrix_rank,
        "multi_dot": lambda tensors: reduce(F.matmul, tensors),
        "vecdot": lambda x, y, *, dim=-1: (x * y).sum(dim),
    },
}
