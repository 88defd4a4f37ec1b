"""Every operation, from `torch` and `torch.nn.functional` alike. Import it as `F`.

Each folder holds the formulas of one subject, and the files beside them what several subjects
share. `methods.py` makes operations into Variable's methods, and `toplevel.py` into `mg.*` names.
The subjects may import one another, `autograd` and `backend`. They reach GPU kernels through
`@replaceable`, and do not import them.
"""

# ruff: noqa: F403

from typing import TYPE_CHECKING

from minigrad.functional import methods  # noqa: F401  (completes Variable)
from minigrad.functional.attention.gathered import gathered_attention as gathered_attention
from minigrad.functional.attention.multi_head import (
    multi_head_attention_forward as multi_head_attention_forward,
)
from minigrad.functional.attention.packed import packed_attention as packed_attention
from minigrad.functional.attention.scaled_dot_product import (
    scaled_dot_product_attention as scaled_dot_product_attention,
)
from minigrad.functional.elementwise.activations import *
from minigrad.functional.images import *
from minigrad.functional.indexing.embedding import embedding as embedding
from minigrad.functional.indexing.embedding_bag import embedding_bag as embedding_bag
from minigrad.functional.indexing.scatter import one_hot as one_hot
from minigrad.functional.linalg import lstsq as lstsq
from minigrad.functional.linalg import solve as solve
from minigrad.functional.losses import r_drop  # noqa: F401  (The GPU's routines need its formulas.)
from minigrad.functional.losses.cross_entropy import cross_entropy as cross_entropy
from minigrad.functional.losses.ctc import ctc_loss as ctc_loss
from minigrad.functional.losses.distances import *
from minigrad.functional.losses.elementwise import *
from minigrad.functional.losses.likelihoods import *
from minigrad.functional.losses.linear_cross_entropy import (
    linear_cross_entropy as linear_cross_entropy,
)
from minigrad.functional.losses.nll import *
from minigrad.functional.normalization.group_norm import *
from minigrad.functional.normalization.layer_norm import add_layer_norm as add_layer_norm
from minigrad.functional.normalization.layer_norm import layer_norm as layer_norm
from minigrad.functional.normalization.local_response import (
    local_response_norm as local_response_norm,
)
from minigrad.functional.normalization.rms_norm import *
from minigrad.functional.products.contractions import bilinear as bilinear
from minigrad.functional.products.feed_forward import feed_forward as feed_forward
from minigrad.functional.products.matmul import linear as linear
from minigrad.functional.products.matmul import linear_relu as linear_relu
from minigrad.functional.random.distributions import gumbel_softmax as gumbel_softmax
from minigrad.functional.random.distributions import rrelu as rrelu
from minigrad.functional.random.dropout import alpha_dropout as alpha_dropout
from minigrad.functional.random.dropout import dropout as dropout
from minigrad.functional.random.dropout import dropout_with_mask as dropout_with_mask
from minigrad.functional.sequences.batch import *
from minigrad.functional.shape.rearranging import pad as pad
from minigrad.functional.toplevel import *

if not TYPE_CHECKING:  # type checkers follow the imports instead
    __all__ = sorted(name for name, value in globals().items() if callable(value))
