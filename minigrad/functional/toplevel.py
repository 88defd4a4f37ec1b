"""The operations that are also `mg.*` names, as PyTorch's are `torch.*`. Each takes `out=`."""

# ruff: noqa: F403

import inspect
from typing import TYPE_CHECKING

from minigrad.functional import keywords
from minigrad.functional.casting import clone as clone
from minigrad.functional.creation import *
from minigrad.functional.elementwise.arithmetic import *
from minigrad.functional.elementwise.comparisons import *
from minigrad.functional.elementwise.compound import *
from minigrad.functional.elementwise.division import *
from minigrad.functional.elementwise.gamma import *
from minigrad.functional.elementwise.unary import *
from minigrad.functional.indexing.counting import *
from minigrad.functional.indexing.scatter import *
from minigrad.functional.indexing.scatter_reduce import *
from minigrad.functional.indexing.searching import *
from minigrad.functional.indexing.sorting import *
from minigrad.functional.indexing.subscripts import *
from minigrad.functional.interop import *
from minigrad.functional.losses.distances import cdist as cdist
from minigrad.functional.losses.distances import cosine_similarity as cosine_similarity
from minigrad.functional.normalization.softmax import log_softmax as log_softmax
from minigrad.functional.normalization.softmax import softmax as softmax
from minigrad.functional.products.contractions import *
from minigrad.functional.products.decompositions import det as det
from minigrad.functional.products.decompositions import logdet as logdet
from minigrad.functional.products.decompositions import slogdet as slogdet
from minigrad.functional.products.matmul import matmul as matmul
from minigrad.functional.random.distributions import *
from minigrad.functional.random.generator import *
from minigrad.functional.reductions.cumulative import *
from minigrad.functional.reductions.statistics import *
from minigrad.functional.reductions.sums_extremes import *
from minigrad.functional.sequences.batch import Batch as Batch
from minigrad.functional.sequences.lengths import Mask as Mask
from minigrad.functional.sequences.lengths import Sequences as Sequences
from minigrad.functional.sequences.lengths import Tokens as Tokens
from minigrad.functional.shape.cat_split import *
from minigrad.functional.shape.diagonals import *
from minigrad.functional.shape.rearranging import *
from minigrad.functional.shape.strides import *
from minigrad.functional.shape.views import *
from minigrad.functional.synonyms import *
from minigrad.functional.windows import *

if not TYPE_CHECKING:  # type checkers follow the imports instead
    __all__ = sorted(name for name, value in globals().items() if callable(value))
    for _name in keywords.ARITHMETIC.split():
        globals()[_name] = keywords.with_two_numbers(globals()[_name])
    for _name in __all__:
        if inspect.isfunction(globals()[_name]):
            _wrapper = globals()[_name] = keywords.with_out(globals()[_name])
            _wrapper.__module__, _wrapper.__qualname__ = __name__, _name  # for multiprocessing
