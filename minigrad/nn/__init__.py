"""Neural networks: Module and the layers (`modules`), first values (`init`) and tools (`utils`).

It may import `functional` and the packages below that, but nothing of `optim` or the trainer.
"""

import sys

from minigrad import functional
from minigrad.nn import init, modules, parameter, utils
from minigrad.nn.modules import *  # noqa: F403
from minigrad.nn.parameter import Buffer, Parameter, UninitializedBuffer, UninitializedParameter

sys.modules[f"{__name__}.functional"] = functional  # for `import minigrad.nn.functional as F`

__all__ = ["Buffer", "Parameter", "functional", "init", "modules", "parameter", "utils"]
__all__ += ["UninitializedBuffer", "UninitializedParameter"]
__all__ += modules.__all__
