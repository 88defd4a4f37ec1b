"""Linear systems, through NumPy and CuPy.

Their solvers report to the host, so only `solve_triangular` is replayed under `mg.compile`.
"""

from typing import NamedTuple

import numpy as np

from minigrad.autograd.function import Context, Function
from minigrad.autograd.modes import using
from minigrad.autograd.variable import Variable, wrap
from minigrad.backend.devices import namespace
from minigrad.backend.errors import ArgumentError, ArgumentTypeError
from minigrad.functional.arguments import check_floats
from minigrad.functional.casting import cast, widen
from minigrad.functional.creation import eye
from minigrad.functional.elementwise.arithmetic import where
from minigrad.functional.shape.cat_split import cat


class LeastSquares(NamedTuple):
    solution: Variable
    residuals: Variable  # the sum of squared errors of each right-hand side
    rank: Variable
    singular_values: Variable


class Solve(Function):
    """x with a x = b, for (..., N, N) and (..., N, K) with the same leading sizes."""

    @staticmethod
    def forward(ctx: Context, a: Variable, b: Variable, name: str) -> Variable:
        singular = np.linalg.LinAlgError(f"{name}: the matrix is singular")
        try:
            x = wrap(
                namespace(a.array).linalg.solve(a.array, b.array) if b.numel() else b.array.copy()
            )
        except np.linalg.LinAlgError:
            raise singular from None
        # CuPy does not raise: it divides by the zero pivot.
        if not x.isfinite().all() and a.isfinite().all() and b.isfinite().all():
            raise singular
        ctx.save_for_backward(a, x, name)
        return x

    @staticmethod
    def backward(ctx: Context, dx: Variable) -> tuple[Variable, Variable, None]:
        a, x, name = ctx.saved_tensors
        db = Solve.apply(a.mT, dx, name)
        return -db @ x.mT, db, None


class SolveTriangular(Function):
    """`Solve` for one triangle of a. With `unit`, its diagonal counts as ones."""

    @staticmethod
    def forward(ctx: Context, a: Variable, b: Variable, upper: bool, unit: bool) -> Variable:
        x = _substituted(a, b, upper, unit)
        ctx.save_for_backward(a, x, upper, unit)
        return x

    @staticmethod
    @using(autocast=None)
    def backward(ctx: Context, dx: Variable) -> tuple[Variable, Variable, None, None]:
        a, x, upper, unit = ctx.saved_tensors
        db = SolveTriangular.apply(a.mT, dx, not upper, unit)
        da = -db @ x.mT
        return da.triu(int(unit)) if upper else da.tril(-int(unit)), db, None, None


def _substituted(a: Variable, b: Variable, upper: bool, unit: bool) -> Variable:
    """Solve for the half of the unknowns that stands alone, and then for the other half."""
    if a.shape[-1] < 2:
        return b.clone() if unit else b / a.diagonal(0, -2, -1).unsqueeze(-1)
    halves = slice(a.shape[-1] // 2), slice(a.shape[-1] // 2, None)
    first, second = halves[::-1] if upper else halves
    known = _substituted(a[..., first, first], b[..., first, :], upper, unit)
    rest = b[..., second, :] - a[..., second, first] @ known
    rest = _substituted(a[..., second, second], rest, upper, unit)
    return cat([rest, known] if upper else [known, rest], -2)


class PseudoInverse(Function):
    """The pseudo-inverse, rank and singular values. The gradient is for a rank that stays."""

    @staticmethod
    def forward(ctx: Context, a: Variable, rtol: float) -> tuple[Variable, Variable, Variable]:
        u, s, vt = map(wrap, namespace(a.array).linalg.svd(a.array, full_matrices=False))
        kept = s > rtol * s[..., :1]
        p = (vt.mT * where(kept, 1 / s, 0).unsqueeze(-2)) @ u.mT
        ctx.save_for_backward(a, p)
        ctx.mark_non_differentiable(s)
        return p, kept.sum(-1), s

    @staticmethod
    def backward(ctx: Context, dp: Variable, *_: Variable) -> tuple[Variable, None]:
        a, p = ctx.saved_tensors
        left, right = dp.mT @ p @ p.mT, p.mT @ p @ dp.mT
        return left - a @ (p @ left) + right - right @ p @ a - p.mT @ dp @ p.mT, None


def solve(A: Variable, B: Variable) -> Variable:
    """X with A X = B, for A (..., N, N), and B (..., N, K) or (..., N)."""
    return _solve("solve", A, B)


@using(autocast=None)
def solve_triangular(
    A: Variable, B: Variable, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Variable:
    """X with A X = B, or without `left`, X A = B. Only one triangle of A is read."""
    name = "solve_triangular"
    check_square(name, A)
    check_matrices(name, B)
    if not left:
        return solve_triangular(A.mT, B.mT, upper=not upper, unitriangular=unitriangular).mT
    a, b, _ = _system(name, A, B, vectors=False)
    return cast(SolveTriangular.apply(a, b, upper, unitriangular), A.dtype)


def inv(A: Variable) -> Variable:
    check_matrices("inv", A)
    identity = eye(A.shape[-1], dtype=A.dtype, device=A.device)
    return _solve("inv", A, identity.expand(*A.shape[:-2], -1, -1))


@using(autocast=None)
def pinv(A: Variable, *, rtol: float | None = None) -> Variable:
    """Singular values below `rtol` times the largest count as 0; by default, eps * max(M, N)."""
    check_matrices("pinv", A)
    return cast(_pseudo_inverse(widen(A), rtol)[0], A.dtype)


@using(autocast=None)
def lstsq(
    A: Variable, B: Variable, rcond: float | None = None, *, driver: str | None = None
) -> LeastSquares:
    """The smallest X among those that minimise |A X - B|, for A (..., M, N) of any rank.

    B is (..., M, K) or (..., M), and `rcond` is the `rtol` of `pinv`. Every `driver` is SVD.
    """
    a, b, vectors = _system("lstsq", A, B)
    p, rank, singular_values = _pseudo_inverse(a, rcond)
    x = p @ b
    residuals = (a @ x - b).square().sum(-2)
    solution = cast(x.squeeze(-1) if vectors else x, A.dtype)
    return LeastSquares(solution, cast(residuals, A.dtype), rank, cast(singular_values, A.dtype))


def _solve(name: str, A: Variable, B: Variable) -> Variable:
    check_square(name, A)
    a, b, vectors = _system(name, A, B)
    x = Solve.apply(a, b, name)
    return cast(x.squeeze(-1) if vectors else x, A.dtype)


def _pseudo_inverse(a: Variable, rtol: float | None) -> tuple[Variable, Variable, Variable]:
    if rtol is None:
        rtol = float(np.finfo(a.dtype).eps) * max(a.shape[-2:])
    return PseudoInverse.apply(a, rtol)


def _system(
    name: str, A: Variable, B: Variable, vectors: bool = True
) -> tuple[Variable, Variable, bool]:
    """Both as matrices with the same leading sizes, and whether B held vectors, if it may."""
    check_matrices(name, A)
    check_floats(name, A, B)
    if A.dtype != B.dtype:
        raise ArgumentTypeError(
            f"{name}: A is {A.dtype}, but B is {B.dtype}. Convert one with to()."
        )
    vectors &= B.ndim == 1 or B.shape == A.shape[:-1]
    a, b = widen(A), widen(B.unsqueeze(-1) if vectors else B)
    mismatch = ValueError(f"{name}: A of shape {A.shape} does not go with B of shape {B.shape}")
    if b.shape[-2:-1] != a.shape[-2:-1]:
        raise mismatch
    try:
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    except ValueError:
        raise mismatch from None
    return a.expand(*batch, -1, -1), b.expand(*batch, -1, -1), vectors


def check_matrices(name: str, A: Variable) -> None:
    check_floats(name, A)
    if A.ndim < 2:
        raise ArgumentError(f"{name}: A must hold matrices, but has shape {A.shape}")


def check_square(name: str, A: Variable) -> None:
    check_matrices(name, A)
    if A.shape[-1] != A.shape[-2]:
        raise ArgumentError(f"{name}: A must be square, but has shape {A.shape}")
