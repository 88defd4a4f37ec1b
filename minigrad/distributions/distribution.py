"""What all distributions have in common."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Self

from minigrad.autograd.modes import no_grad
from minigrad.autograd.size import Size
from minigrad.autograd.variable import Variable
from minigrad.distributions.constraints import Constraint
from minigrad.functional.arguments import Shape, check_values, check_variables


class Distribution:
    """A batch of distributions. Draws have the shape sample_shape + batch_shape + event_shape.

    A subclass sets the parameters that its `arg_constraints` name, and then calls this `__init__`.
    Unless `validate_args` is false, they are checked, and so are the values that `log_prob` gets.
    """

    arg_constraints: Mapping[str, Constraint] = {}
    has_rsample = False
    _validate_args = True

    def __init__(
        self,
        batch_shape: Sequence[int] = (),
        event_shape: Sequence[int] = (),
        validate_args: bool | None = None,
    ) -> None:
        self._batch_shape, self._event_shape = tuple(batch_shape), tuple(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        for name, value in self._parameters().items():
            self._check(name, value, self.arg_constraints[name])

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        Distribution._validate_args = value

    @property
    def batch_shape(self) -> Shape:
        return Size(self._batch_shape)

    @property
    def event_shape(self) -> Shape:
        return Size(self._event_shape)

    @property
    def support(self) -> Constraint | None:
        """Where the values lie, if that is known."""
        return None

    @property
    def mean(self) -> Variable:
        raise self._lacks("mean")

    @property
    def mode(self) -> Variable:
        raise self._lacks("mode")

    @property
    def variance(self) -> Variable:
        raise self._lacks("variance")

    @property
    def stddev(self) -> Variable:
        return self.variance.sqrt()

    def sample(self, sample_shape: Sequence[int] = ()) -> Variable:
        """Draws, outside the graph."""
        with no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Variable:
        """Draws that are functions of the parameters and of noise, and so have gradients."""
        raise self._lacks("rsample")

    def log_prob(self, value: Variable) -> Variable:
        raise self._lacks("log_prob")

    def cdf(self, value: Variable) -> Variable:
        raise self._lacks("cdf")

    def icdf(self, value: Variable) -> Variable:
        raise self._lacks("icdf")

    def entropy(self) -> Variable:
        raise self._lacks("entropy")

    def perplexity(self) -> Variable:
        return self.entropy().exp()

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        """The same distributions, broadcast to a larger batch."""
        if not (parameters := self._parameters()):
            raise self._lacks("expand")
        other = self._get_checked_instance(type(self), _instance)
        other._batch_shape = tuple(batch_shape)
        for name, x in parameters.items():
            event = x.shape[x.ndim - self.arg_constraints[name].event_dim :]
            setattr(other, name, x.expand((*batch_shape, *event)))
        return other

    def _get_checked_instance(self, cls: type, _instance: Self | None = None) -> Self:
        """The object that `expand` fills in. A subclass may have begun it already."""
        return copy.copy(self) if _instance is None else _instance

    def _parameters(self) -> dict[str, Variable]:
        return {name: vars(self)[name] for name in self.arg_constraints if name in vars(self)}

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Shape:
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _validate_sample(self, value: Any) -> None:
        if not self._validate_args:
            return
        name, event = type(self).__name__, self._event_shape
        check_variables(name, value)
        if value.ndim < len(event) or value.shape[value.ndim - len(event) :] != event:
            raise ValueError(f"{name}: a value of shape {value.shape} must end in {event}")
        if self.support is not None:
            self._check("each value", value, self.support)

    def _check(self, role: str, x: Variable, constraint: Constraint) -> None:
        if self._validate_args:
            complaint = f"{type(self).__name__}: {role} must be {constraint}"
            check_values(complaint, constraint.check(x.detach()))

    def _lacks(self, what: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no {what}")

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name}: {x.shape}" for name, x in self._parameters().items())
        return f"{type(self).__name__}({shapes})"
