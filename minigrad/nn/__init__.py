"""Module and the layers."""

from minigrad import functional
from minigrad.nn import images, init, utils
from minigrad.nn.containers import ModuleList, Sequential
from minigrad.nn.images import *  # noqa: F403
from minigrad.nn.layers import AddLayerNorm, Dropout, Embedding, Identity, LayerNorm, Linear, ReLU
from minigrad.nn.module import Module, Parameter

__all__ = [
    "AddLayerNorm",
    "Dropout",
    "Embedding",
    "Identity",
    "LayerNorm",
    "Linear",
    "Module",
    "ModuleList",
    "Parameter",
    "ReLU",
    "Sequential",
    "functional",
    "init",
    "utils",
]
__all__ += images.__all__
