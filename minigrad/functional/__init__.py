"""Every operation, from `torch` and `torch.nn.functional` alike. Import it as `F`."""

# ruff: noqa: F403

from typing import TYPE_CHECKING

from minigrad.functional import methods  # noqa: F401  (completes Variable)
from minigrad.functional.activations import *
from minigrad.functional.arranging import pad as pad
from minigrad.functional.attention import (
    scaled_dot_product_attention as scaled_dot_product_attention,
)
from minigrad.functional.batches import *
from minigrad.functional.distances import *
from minigrad.functional.dropping import dropout as dropout
from minigrad.functional.dropping import dropout_with_mask as dropout_with_mask
from minigrad.functional.entropy import cross_entropy as cross_entropy
from minigrad.functional.entropy import linear_cross_entropy as linear_cross_entropy
from minigrad.functional.gathered import gathered_attention as gathered_attention
from minigrad.functional.hidden import feed_forward as feed_forward
from minigrad.functional.images import *
from minigrad.functional.labels import *
from minigrad.functional.linalg import lstsq as lstsq
from minigrad.functional.linalg import solve as solve
from minigrad.functional.losses import *
from minigrad.functional.normalization import add_layer_norm as add_layer_norm
from minigrad.functional.normalization import layer_norm as layer_norm
from minigrad.functional.packed import packed_attention as packed_attention
from minigrad.functional.products import linear as linear
from minigrad.functional.products import linear_relu as linear_relu
from minigrad.functional.rows import embedding as embedding
from minigrad.functional.sampling import gumbel_softmax as gumbel_softmax
from minigrad.functional.scaling import *
from minigrad.functional.scattering import one_hot as one_hot
from minigrad.functional.toplevel import *

if not TYPE_CHECKING:  # type checkers follow the imports instead
    __all__ = sorted(name for name, value in globals().items() if callable(value))
