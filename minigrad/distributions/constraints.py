"""The sets in which a distribution's parameters and values must lie."""

from collections.abc import Callable

from minigrad.autograd.variable import Variable
from minigrad.distributions.utils import precision
from minigrad.functional.linalg import eigvalsh


class Constraint:
    """`check` gives one boolean for each event, which is the last `event_dim` axes of a value."""

    event_dim = 0

    def check(self, value: Variable) -> Variable:
        raise NotImplementedError(f"{type(self).__name__} has no check")


class _Rule(Constraint):
    def __init__(
        self, words: str, holds: Callable[[Variable], Variable], event_dim: int = 0
    ) -> None:
        self.words, self.holds, self.event_dim = words, holds, event_dim

    def check(self, value: Variable) -> Variable:
        return self.holds(value)

    def __repr__(self) -> str:
        return self.words


def interval(lower_bound: float | Variable, upper_bound: float | Variable) -> Constraint:
    return _Rule("within its bounds", lambda x: (x >= lower_bound) & (x <= upper_bound))


def integer_interval(lower_bound: int, upper_bound: int) -> Constraint:
    words = f"a whole number from {lower_bound} to {upper_bound}"
    return _Rule(words, lambda x: (x >= lower_bound) & (x <= upper_bound) & (x == x.round()))


def greater_than(lower_bound: float | Variable) -> Constraint:
    return _Rule("above its bound", lambda x: x > lower_bound)


def less_than(upper_bound: float | Variable) -> Constraint:
    return _Rule("below its bound", lambda x: x < upper_bound)


def multinomial(upper_bound: int) -> Constraint:
    words = f"counts that add up to {upper_bound} at most"
    return _Rule(words, lambda x: (x >= 0).all(-1) & (x.sum(-1) <= upper_bound), 1)


def independent(base_constraint: Constraint, reinterpreted_batch_ndims: int) -> Constraint:
    """The constraint, for all the elements of so many more axes at once."""
    axes = tuple(range(-reinterpreted_batch_ndims, 0))
    event_dim = base_constraint.event_dim + reinterpreted_batch_ndims
    return _Rule(repr(base_constraint), lambda x: base_constraint.check(x).all(axes), event_dim)


def _sums_to_one(x: Variable) -> Variable:
    rounding = max(1e-6, 2 * precision(x)) if x.is_floating_point() else 0.5
    return (x >= 0).all(-1) & ((x.sum(-1) - 1).abs() < rounding)


real = _Rule("a number, not NaN", lambda x: x == x)
real_vector = independent(real, 1)
positive = _Rule("above 0", lambda x: x > 0)
nonnegative = _Rule("0 or above", lambda x: x >= 0)
unit_interval = _Rule("between 0 and 1", lambda x: (x >= 0) & (x <= 1))
boolean = integer_interval(0, 1)
nonnegative_integer = _Rule("a whole number from 0 on", lambda x: (x >= 0) & (x == x.round()))
simplex = _Rule("shares that add up to 1", _sums_to_one, 1)
one_hot = _Rule("one-hot", lambda x: boolean.check(x).all(-1) & (x.sum(-1) == 1), 1)
lower_cholesky = _Rule(
    "lower triangular with a positive diagonal",
    lambda x: (x.triu(1) == 0).all((-2, -1)) & (x.diagonal(0, -2, -1) > 0).all(-1),
    2,
)


def _is_positive_definite(x: Variable) -> Variable:
    symmetric = x.isclose(x.mT, atol=1e-6).all((-2, -1))
    return symmetric & (eigvalsh(x.detach().nan_to_num()) > 0).all(-1)


positive_definite = _Rule("symmetric and positive definite", _is_positive_definite, 2)
