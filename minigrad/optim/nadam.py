"""Adam with Nesterov's momentum (Dozat, 2016)."""

from minigrad.autograd.variable import Variable
from minigrad.functional.arguments import Shape
from minigrad.optim.optimizer import Group, ParamsT, check_at_least_zero, with_options
from minigrad.optim.per_parameter import (
    PerParameterOptimizer,
    Settings,
    State,
    advance_mean,
    with_weight_decay,
)


class NAdam(PerParameterOptimizer):
    """Adam that looks one step ahead, with a momentum that rises from half of beta1 to beta1."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        check_at_least_zero("NAdam", momentum_decay=momentum_decay)
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        defaults["momentum_decay"] = momentum_decay
        defaults["decoupled_weight_decay"] = decoupled_weight_decay
        super().__init__(params, with_options(defaults, maximize, differentiable))

    def _named_numbers(self, group: Group) -> dict[str, float]:
        return super()._named_numbers(group) | {"momentum_decay": group["momentum_decay"]}

    def _state_shapes(self, x: Variable) -> dict[str, Shape]:
        return {"step": (), "mu_product": (), "exp_avg": x.shape, "exp_avg_sq": x.shape}

    def _first_value(self, name: str, group: Group) -> float:
        return 1 if name == "mu_product" else 0

    def _updated(self, x: Variable, grad: Variable, state: State, settings: Settings) -> Variable:
        x, grad = with_weight_decay(x, grad, settings)
        beta1, beta2, decay = settings["beta1"], settings["beta2"], settings["momentum_decay"]
        m = advance_mean(state, "exp_avg", grad, 1 - beta1)
        v = advance_mean(state, "exp_avg_sq", grad * grad, 1 - beta2)
        step = state["step"]
        mu, next_mu = (beta1 * (1 - 0.96 ** (n * decay) / 2) for n in (step, step + 1))
        product = state["mu_product"] = state["mu_product"] * mu
        ahead = (1 - mu) / (1 - product) * grad + next_mu / (1 - product * next_mu) * m
        return x - settings["lr"] * ahead / ((v / (1 - beta2**step)).sqrt() + settings["eps"])
