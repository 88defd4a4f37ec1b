"""Names and habits that PyTorch has moved on from, but that its tutorials have spread."""

import math
from functools import partial
from typing import Any

import minigrad.functional as F
from minigrad import nn
from minigrad.autograd.modes import mode
from minigrad.autograd.variable import Variable
from minigrad.backend.devices import as_device, count_gpus
from minigrad.functional.arguments import shape_of
from minigrad.nn.modules.rnn import Network
from minigrad.nn.modules.rnn_cells import Cell
from minigrad.pytorch.pytree import tree_map_only


class DataParallel(nn.Module):
    """As in PyTorch with one GPU, the Module and its arguments go there. Without one, they stay."""

    def __init__(
        self, module: nn.Module, device_ids: Any = None, output_device: Any = None, dim: int = 0
    ) -> None:
        super().__init__()
        if count_gpus() and len(device_ids or ()) > 1:
            raise NotImplementedError(
                "DataParallel: a process uses one GPU. "
                "For several, use mg.distributed.DistributedDataParallel."
            )
        self._gpu = as_device((device_ids or ["cuda"])[0]) if count_gpus() else None
        self.device_ids = [self._gpu.index] if self._gpu else []
        self.module = module.to(self._gpu)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = tree_map_only(Variable, lambda x: x.to(self._gpu), (args, kwargs))
        return self.module(*args, **kwargs)


def resize_(x: Variable, *sizes: Any) -> Variable:
    """Keep the first values, and add zeros if there are too few."""
    if x.requires_grad and mode.grad_enabled:
        raise RuntimeError("resize_: this Variable requires a gradient; use view or reshape")
    if (shape := shape_of(sizes)) != x.shape:
        if not x.is_contiguous():
            raise RuntimeError("resize_: this Variable is not contiguous; use reshape")
        values, count = x.detach().flatten(), math.prod(shape)
        values = F.pad(values, (0, count - len(values))) if count > len(values) else values[:count]
        x.data = values.view(shape)
    return x


NAMES: dict[str, dict[str, Any]] = {
    "nn": {"DataParallel": DataParallel, "RNNBase": Network, "RNNCellBase": Cell},
    "nn.functional": {
        "elu_": partial(F.elu, inplace=True),
        "upsample_bilinear": partial(F.interpolate, mode="bilinear", align_corners=True),
        "upsample_nearest": F.interpolate,
    },
    "nn.modules.rnn": {"RNNBase": Network, "RNNCellBase": Cell},
    "nn.parallel": {"DataParallel": DataParallel},
    "nn.parallel.data_parallel": {"DataParallel": DataParallel},
    "nn.utils": {"clip_grad_norm": nn.utils.clip_grad_norm_},
}
