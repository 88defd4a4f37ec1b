"""Models of text. None may use a name that PyTorch lacks."""

import math

from benchmarks.plain.framework import DEVICE, TOY, Batch, F, Tensor, nn, tokens, torch


class Seq2Seq(nn.Module):
    """nn.Transformer on padded sentences, with the masks of PyTorch's own tutorial."""

    def __init__(self, vocabulary: int = 32768, width: int = 512) -> None:
        super().__init__()
        self.embed, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(64, width)
        layers = 1 if TOY else 6
        self.body = nn.Transformer(width, 8, layers, layers, 2048, 0.1, batch_first=True)
        self.output = nn.Linear(width, vocabulary)

    def forward(self, source: Tensor, target: Tensor, labels: Tensor) -> Tensor:
        places = torch.arange(source.shape[1], device=source.device)
        source_in, target_in = (
            self.embed(ids) * math.sqrt(512) + self.positions(places) for ids in (source, target)
        )
        hidden = self.body(
            source_in,
            target_in,
            tgt_mask=places[None] > places[:, None],
            src_key_padding_mask=source == 0,
            tgt_key_padding_mask=target == 0,
            memory_key_padding_mask=source == 0,
            tgt_is_causal=True,
        )
        logits = self.output(hidden).flatten(0, 1)
        return F.cross_entropy(logits, labels.flatten(), ignore_index=0, label_smoothing=0.1)

    def batch(self) -> Batch:
        rows = 2 if TOY else 256
        real = torch.arange(32, device=DEVICE) < torch.randint(24, 33, (rows, 1), device=DEVICE)
        return [tokens(32768, rows, 32) * real for _ in range(3)]


class GPTBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm_1, self.norm_2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.output = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor, causal: bool = True) -> Tensor:
        rows, length, width = x.shape
        parts = self.qkv(self.norm_1(x)).split(width, 2)
        q, k, v = (part.view(rows, length, self.heads, -1).transpose(1, 2) for part in parts)
        y = F.scaled_dot_product_attention(q, k, v, is_causal=causal)
        x = x + self.output(y.transpose(1, 2).contiguous().view(rows, length, width))
        return x + self.mlp(self.norm_2(x))


class LanguageModel(nn.Module):
    def batch(self) -> Batch:
        shape = (2, 16) if TOY else (8, 1024)
        return [tokens(self.embed.num_embeddings, *shape) for _ in range(2)]


class GPT2(LanguageModel):
    def __init__(self, vocabulary: int = 50304, width: int = 768) -> None:
        super().__init__()
        self.embed, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(1024, width)
        self.blocks = nn.Sequential(*(GPTBlock(width, 12) for _ in range(1 if TOY else 12)))
        self.norm, self.output = nn.LayerNorm(width), nn.Linear(width, vocabulary, bias=False)
        self.embed.weight = self.output.weight

    def forward(self, ids: Tensor, labels: Tensor) -> Tensor:
        x = self.embed(ids) + self.positions(torch.arange(ids.shape[1], device=ids.device))
        return F.cross_entropy(
            self.output(self.norm(self.blocks(x))).flatten(0, 1), labels.view(-1)
        )


class RMSNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        wide = x.float()
        return self.weight * (
            wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-5)
        ).type_as(x)


class LlamaBlock(nn.Module):
    def __init__(
        self, width: int, heads: int = 12, shared_heads: int = 4, hidden: int = 2048
    ) -> None:
        super().__init__()
        self.norm_1, self.norm_2, self.group = RMSNorm(width), RMSNorm(width), heads // shared_heads
        self.q, self.output = (nn.Linear(width, width, bias=False) for _ in range(2))
        self.k, self.v = (nn.Linear(width, width // self.group, bias=False) for _ in range(2))
        self.gate, self.up = (nn.Linear(width, hidden, bias=False) for _ in range(2))
        self.down = nn.Linear(hidden, width, bias=False)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        def rotate(x: Tensor) -> Tensor:
            a, b = x.chunk(2, -1)
            return (x * cos + torch.cat([-b, a], -1) * sin).type_as(x)

        normed = self.norm_1(x)
        q, k, v = (
            f(normed).unflatten(-1, (-1, 64)).transpose(1, 2) for f in (self.q, self.k, self.v)
        )
        y = F.scaled_dot_product_attention(rotate(q), rotate(k), v, is_causal=True, enable_gqa=True)
        x = x + self.output(y.transpose(1, 2).flatten(2))
        normed = self.norm_2(x)
        return x + self.down(F.silu(self.gate(normed)) * self.up(normed))


class Llama(LanguageModel):
    def __init__(self, vocabulary: int = 32000, width: int = 768) -> None:
        super().__init__()
        self.embed = nn.Embedding(vocabulary, width)
        self.blocks = nn.ModuleList(LlamaBlock(width) for _ in range(1 if TOY else 12))
        self.norm, self.output = RMSNorm(width), nn.Linear(width, vocabulary, bias=False)
        angles = torch.outer(torch.arange(1024.0), 10000 ** (torch.arange(32.0) / -32)).repeat(1, 2)
        self.register_buffer("cos", angles.cos())
        self.register_buffer("sin", angles.sin())

    def forward(self, ids: Tensor, labels: Tensor) -> Tensor:
        x, length = self.embed(ids), ids.shape[1]
        for block in self.blocks:
            x = block(x, self.cos[:length], self.sin[:length])
        return F.cross_entropy(self.output(self.norm(x)).flatten(0, 1), labels.view(-1))


class LSTM(nn.Module):
    def __init__(self, vocabulary: int = 10000, width: int = 1024) -> None:
        super().__init__()
        self.embed, self.output = nn.Embedding(vocabulary, width), nn.Linear(width, vocabulary)
        self.body = nn.LSTM(width, width, 2)

    def forward(self, ids: Tensor, labels: Tensor) -> Tensor:
        logits = self.output(self.body(self.embed(ids))[0])
        return F.cross_entropy(logits.flatten(0, 1), labels.view(-1))

    def batch(self) -> Batch:
        shape = (4, 2) if TOY else (64, 128)
        return [tokens(10000, *shape) for _ in range(2)]


class EncoderBlock(nn.Module):
    """BERT's, with separate projections and the norms after the sums."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.q, self.k, self.v, self.output = (nn.Linear(width, width) for _ in range(4))
        self.widen, self.narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.norm_1, self.norm_2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.dropout = nn.Dropout(0.1)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        q, k, v = (
            f(x).view(*x.shape[:2], -1, 64).transpose(1, 2) for f in (self.q, self.k, self.v)
        )
        y = F.scaled_dot_product_attention(q, k, v, mask, 0.1).transpose(1, 2).reshape(x.shape)
        x = self.norm_1(x + self.dropout(self.output(y)))
        return self.norm_2(x + self.dropout(self.narrow(F.gelu(self.widen(x)))))


class Encoder(nn.Module):
    """Classifies padded sentences."""

    def __init__(self, vocabulary: int = 30522, width: int = 768, layers: int = 12) -> None:
        super().__init__()
        self.embed, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(512, width)
        self.norm, self.output = nn.LayerNorm(width), nn.Linear(width, 2)
        self.blocks = nn.ModuleList(EncoderBlock(width) for _ in range(1 if TOY else layers))

    def forward(self, ids: Tensor, labels: Tensor) -> Tensor:
        x = self.norm(self.embed(ids) + self.positions(torch.arange(ids.shape[1], device=DEVICE)))
        for block in self.blocks:
            x = block(x, (ids != 0)[:, None, None])
        return F.cross_entropy(self.output(x[:, 0].tanh()), labels)

    def batch(self, length: int = 128, rows: int = 64) -> Batch:
        rows = 2 if TOY else rows
        lengths = torch.randint(length // 2 + 1, length + 1, (rows, 1), device=DEVICE)
        real = torch.arange(length, device=DEVICE) < lengths
        return [tokens(30522, rows, length) * real, tokens(3, rows) - 1]


class Experts(nn.Module):
    """Each token goes to two of eight feed-forward networks."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.router = nn.Linear(width, 8, bias=False)
        self.experts = nn.ModuleList(
            nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width))
            for _ in range(8)
        )

    def forward(self, x: Tensor) -> Tensor:
        rows = x.flatten(0, 1)
        weights, chosen = self.router(rows).float().softmax(-1).topk(2)
        total = torch.zeros_like(rows)
        for number, expert in enumerate(self.experts):
            row, rank = (chosen == number).nonzero(as_tuple=True)
            total.index_add_(0, row, (expert(rows[row]) * weights[row, rank, None]).to(total.dtype))
        return total.view_as(x)


class Mixture(GPT2):
    def __init__(self, width: int = 768) -> None:
        super().__init__(32000, width)
        self.blocks = self.blocks[:4]
        for block in self.blocks:
            block.mlp = Experts(width)
