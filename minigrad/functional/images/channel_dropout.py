"""Dropout of whole channels."""

from collections.abc import Callable

from minigrad.autograd.variable import Variable
from minigrad.backend.errors import ArgumentError
from minigrad.functional.arguments import check_floats, check_probability
from minigrad.functional.images.layout import arranged_like, channels_last, named
from minigrad.functional.inplace import edit
from minigrad.functional.random.dropout import dropout


def _channel_dropout(name: str, rank: int) -> Callable[..., Variable]:
    @named(name)
    def drop(
        input: Variable, p: float = 0.5, training: bool = True, inplace: bool = False
    ) -> Variable:
        """Zero each channel of (N, C, *size) with probability p. Scale the rest by 1 / (1 - p)."""
        check_floats(name, input)
        check_probability(name, "p", p)
        if input.ndim == rank + 1:
            # PyTorch reads these as one example, but for dropout2d as a batch of signals.
            axis = -1 if rank == 2 else 0
            y = drop(input.unsqueeze(axis), p, training, inplace)
            return input if inplace else y.squeeze(axis)
        if input.ndim != rank + 2:
            raise ArgumentError(
                f"{name}: the input must have shape (N, C) and {rank} more axes, not {input.shape}"
            )
        if not training or p == 0:
            return input
        if inplace:
            return edit(input, drop, p)
        scales = dropout(input.new_ones(len(input), *[1] * rank, input.shape[1]), p)
        return arranged_like(input, channels_last(input) * scales)

    return drop


dropout1d = _channel_dropout("dropout1d", 1)
dropout2d = _channel_dropout("dropout2d", 2)
dropout3d = _channel_dropout("dropout3d", 3)
