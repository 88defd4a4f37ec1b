"""The optimizer that a config calls `muon`: Muon for hidden matrices, and AdamW for the rest."""

from typing import Any

from minigrad import nn, optim
from minigrad.autograd import Variable
from minigrad.optim.fused import Controls
from minigrad.optim.muon import COEFFICIENTS, muon_update

MUON: dict[str, Any] = {
    "nesterov": True,
    "ns_coefficients": COEFFICIENTS,
    "ns_steps": 5,
    "eps": 1e-7,
    "adjust_lr_fn": "match_rms_adamw",
}


class MuonWithAdamW(optim.AdamW):
    """AdamW, except in the groups that are marked "hidden", which hold only matrices.

    Those take Muon's steps: Nesterov momentum, with all its singular values brought close to 1.
    A step is scaled to the size of AdamW's, so one rate and one weight decay serve both.
    """

    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        momentum: float = 0.95,
    ) -> None:
        if not 0 <= momentum < 1:
            raise ValueError(f"momentum must be in [0, 1), not {momentum}")
        super().__init__(params, lr, betas, eps, weight_decay)
        self._muon = MUON | {"momentum": momentum}

    def _update(self, group: dict[str, Any], params: list[Variable], controls: Controls) -> None:
        if not group.get("hidden"):
            super()._update(group, params, controls)
            return
        lr, _, weight_decay, *_ = controls.settings
        means = {x: self._state_of(x, "momentum_buffer") for x in params}
        muon_update(means, self._muon | {"lr": lr, "weight_decay": weight_decay}, controls)


def hidden_matrices(model: nn.Module) -> set[Variable]:
    """The weights of the linear layers, but for those that an embedding shares."""

    def weights(kind: type[nn.Linear | nn.Embedding]) -> set[Variable]:
        return {layer.weight for layer in model.modules() if isinstance(layer, kind)}

    return weights(nn.Linear) - weights(nn.Embedding)
