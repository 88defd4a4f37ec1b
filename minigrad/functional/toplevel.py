"""The operations that are also `mg.*` names, as PyTorch's are `torch.*`. Each takes `out=`."""

# ruff: noqa: F403

import inspect
from typing import TYPE_CHECKING

from minigrad.functional import keywords
from minigrad.functional.arithmetic import *
from minigrad.functional.arranging import *
from minigrad.functional.batches import Batch as Batch
from minigrad.functional.casting import clone as clone
from minigrad.functional.chains import *
from minigrad.functional.comparisons import *
from minigrad.functional.contractions import *
from minigrad.functional.creation import *
from minigrad.functional.distances import cdist as cdist
from minigrad.functional.division import *
from minigrad.functional.exchange import *
from minigrad.functional.indexing import *
from minigrad.functional.joining import *
from minigrad.functional.matrices import *
from minigrad.functional.merging import *
from minigrad.functional.probabilities import log_softmax as log_softmax
from minigrad.functional.probabilities import softmax as softmax
from minigrad.functional.products import matmul as matmul
from minigrad.functional.random import *
from minigrad.functional.reductions import *
from minigrad.functional.sampling import *
from minigrad.functional.scans import *
from minigrad.functional.scattering import *
from minigrad.functional.searching import *
from minigrad.functional.sequences import Mask as Mask
from minigrad.functional.sequences import Sequences as Sequences
from minigrad.functional.sequences import Tokens as Tokens
from minigrad.functional.sorting import *
from minigrad.functional.statistics import *
from minigrad.functional.unary import *
from minigrad.functional.views import *

if not TYPE_CHECKING:  # type checkers follow the imports instead
    __all__ = sorted(name for name, value in globals().items() if callable(value))
    for _name in __all__:
        if inspect.isfunction(globals()[_name]):
            _wrapper = globals()[_name] = keywords.with_out(globals()[_name])
            _wrapper.__module__, _wrapper.__qualname__ = __name__, _name  # for multiprocessing
