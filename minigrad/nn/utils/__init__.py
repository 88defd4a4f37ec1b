"""Tools for Modules: clipping, checkpointing, packed sequences, parametrizations, pruning.

Files here may import `nn.modules`, `nn.parameter` and the packages below `nn`. The recurrent layers
import rnn.py, so that one imports no layer.
"""

from minigrad.nn.utils import parametrizations, parametrize, prune, rnn
from minigrad.nn.utils.activation_checkpointing import checkpoint
from minigrad.nn.utils.clip_grad import (
    clip_coefficient,
    clip_grad_norm_,
    clip_grad_value_,
    clip_grads_with_norm_,
    get_total_norm,
)
from minigrad.nn.utils.convert_parameters import parameters_to_vector, vector_to_parameters
from minigrad.nn.utils.fusion import fuse_conv_bn_eval, fuse_linear_bn_eval
from minigrad.nn.utils.rnn import (
    PackedSequence,
    pack_padded_sequence,
    pack_sequence,
    pad_packed_sequence,
    pad_sequence,
    unpack_sequence,
    unpad_sequence,
)
from minigrad.nn.utils.spectral_norm import remove_spectral_norm, spectral_norm
from minigrad.nn.utils.weight_norm import remove_weight_norm, weight_norm

__all__ = [
    "PackedSequence",
    "checkpoint",
    "clip_coefficient",
    "clip_grad_norm_",
    "clip_grad_value_",
    "clip_grads_with_norm_",
    "fuse_conv_bn_eval",
    "fuse_linear_bn_eval",
    "get_total_norm",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "parameters_to_vector",
    "parametrizations",
    "parametrize",
    "prune",
    "remove_spectral_norm",
    "remove_weight_norm",
    "rnn",
    "spectral_norm",
    "unpack_sequence",
    "unpad_sequence",
    "vector_to_parameters",
    "weight_norm",
]
