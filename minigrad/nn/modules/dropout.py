"""Dropout, of single values or of whole channels."""

import minigrad.functional as F
from minigrad.autograd.variable import Variable
from minigrad.functional.arguments import check_probability
from minigrad.nn.modules.module import Module


class _DropoutNd(Module):
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        check_probability(type(self).__name__, "p", p)
        self.p, self.inplace = p, inplace

    def extra_repr(self) -> str:
        return f"p={self.p}"


class Dropout(_DropoutNd):
    """In training, zero each value with probability p, and scale the others to keep the mean."""

    def forward(self, input: Variable) -> Variable:
        return F.dropout(input, self.p, self.training, self.inplace)


class AlphaDropout(_DropoutNd):
    """Dropout that keeps a mean of 0 and a variance of 1, for networks of `SELU`."""

    def forward(self, input: Variable) -> Variable:
        return F.alpha_dropout(input, self.p, self.training)


class _ChannelDropout(_DropoutNd):
    _rank: int

    def forward(self, input: Variable) -> Variable:
        drop = F.dropout1d, F.dropout2d, F.dropout3d
        return drop[self._rank - 1](input, self.p, self.training, self.inplace)


class Dropout1d(_ChannelDropout):
    """In training, zero each channel of (N, C, L) with probability p."""

    _rank = 1


class Dropout2d(_ChannelDropout):
    """In training, zero each channel of (N, C, H, W) with probability p."""

    _rank = 2


class Dropout3d(_ChannelDropout):
    """In training, zero each channel of (N, C, D, H, W) with probability p."""

    _rank = 3
