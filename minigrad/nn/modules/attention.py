"""Multi-head attention with PyTorch's arguments. Its boolean masks are true for "do not attend"."""

import minigrad.functional as F
from minigrad.autograd.variable import Variable
from minigrad.backend.devices import DeviceLike
from minigrad.backend.dtypes import DType
from minigrad.functional.arguments import check_probability
from minigrad.functional.attention.multi_head import Heads, project
from minigrad.nn import init
from minigrad.nn.modules.linear import Linear
from minigrad.nn.modules.module import Module
from minigrad.nn.parameter import Parameter

NAME = "MultiheadAttention"


class MultiheadAttention(Module):
    """Query (T, B, D), key (S, B, kdim), value (S, B, vdim) -> output (T, B, D), weights (B, T, S).

    B comes first with `batch_first`, and may be absent. `key_padding_mask` is (B, S), and
    `attn_mask` is (T, S) or (B H, T, S); a float mask is added to the scores. A query with no key
    to attend to has zero weights. `need_weights=False` allows the fused kernels.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: DeviceLike = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        if min(embed_dim, num_heads) < 1 or embed_dim % num_heads:
            raise ValueError(f"{NAME}: cannot share embed_dim {embed_dim} among {num_heads} heads")
        check_probability(NAME, "dropout", dropout)
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first

        def zeros(*shape: int) -> Variable:
            return F.zeros(shape, device=device, dtype=dtype)

        def projection(outputs: int, inputs: int) -> Parameter:
            return Parameter(init.xavier_uniform_(zeros(outputs, inputs)))

        def extra_position() -> Parameter | None:
            return Parameter(init.xavier_normal_(zeros(1, 1, embed_dim))) if add_bias_kv else None

        joint = self._qkv_same_embed_dim = self.kdim == self.vdim == embed_dim
        self.in_proj_weight = projection(3 * embed_dim, embed_dim) if joint else None
        if not joint:
            self.q_proj_weight = projection(embed_dim, embed_dim)
            self.k_proj_weight = projection(embed_dim, self.kdim)
            self.v_proj_weight = projection(embed_dim, self.vdim)
        self.in_proj_bias = Parameter(zeros(3 * embed_dim)) if bias else None
        self.bias_k, self.bias_v = extra_position(), extra_position()
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        if self.out_proj.bias is not None:
            init.zeros_(self.out_proj.bias)

    def forward(
        self,
        query: Variable,
        key: Variable,
        value: Variable,
        key_padding_mask: Variable | None = None,
        need_weights: bool = True,
        attn_mask: Variable | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Variable, Variable | None]:
        """`is_causal` promises that `attn_mask` is the causal mask, which may then be left out."""
        weights: Variable | list[Variable] | None = self.in_proj_weight
        if weights is None:
            weights = [self.q_proj_weight, self.k_proj_weight, self.v_proj_weight]
        extras = self.bias_k, self.bias_v, self.add_zero_attn
        dropout = self.dropout if self.training else 0.0
        heads = Heads(NAME, self.num_heads, *extras, dropout, self.batch_first)
        q, k, v = map(heads.split, project(NAME, (query, key, value), weights, self.in_proj_bias))
        options = key_padding_mask, need_weights, attn_mask, average_attn_weights, is_causal
        y, attention = heads.attend((q, k, v), query.ndim == 3, *options)
        return self.out_proj(y), attention

    def extra_repr(self) -> str:
        return f"{self.embed_dim}, {self.num_heads}, dropout={self.dropout}"
