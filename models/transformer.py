"""The Transformer encoder-decoder of Vaswani et al. (2017), pre- or post-norm.

Activations are (N, D) for a packed batch and (B, T, D) for a padded one. Only attention has to
know which: packed rows come with a `Mask`, and padded ones with its dense form.
"""

import math

import minigrad as mg
import minigrad.functional as F
from minigrad import Mask, Tokens, Variable, nn

__all__ = ["Transformer"]

AnyMask = Mask | Variable | None
Cache = dict[nn.Module, tuple[Variable, ...]]  # each attention layer's keys and values so far


class Attention(nn.Module):
    """What self- and cross-attention share: the heads, and the projection that joins them."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.output = linear(width, width, bias=False)

    def attend(self, q: Variable, k: Variable, v: Variable, mask: AnyMask) -> Variable:
        dropout = self.dropout if self.training else 0.0
        q, k, v = (x.unflatten(-1, (self.heads, -1)) for x in (q, k, v))  # (..., H, W)
        if isinstance(mask, Mask):
            y = F.packed_attention(q, k, v, mask, dropout)
        else:
            q, k, v = (x.transpose(1, 2) for x in (q, k, v))  # (B, H, T, W)
            y = F.scaled_dot_product_attention(q, k, v, mask, dropout).transpose(1, 2)
        return self.output(y.flatten(-2))


class SelfAttention(Attention):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__(width, heads, dropout)
        self.query_key_value = linear(width, 3 * width)

    def forward(self, x: Variable, mask: AnyMask, cache: Cache | None) -> Variable:
        q, k, v = self.query_key_value(x).chunk(3, -1)
        if cache is not None:
            if self in cache:
                k, v = (F.cat(pair, 1) for pair in zip(cache[self], (k, v), strict=True))
            cache[self] = k, v
        return self.attend(q, k, v, mask)


class CrossAttention(Attention):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__(width, heads, dropout)
        self.query = linear(width, width, gain=math.sqrt(1 / 2))
        self.key_value = linear(width, 2 * width, gain=math.sqrt(3 / 4))

    def forward(
        self, x: Variable, memory: Variable, mask: AnyMask, cache: Cache | None
    ) -> Variable:
        cache = {} if cache is None else cache
        if self not in cache:
            cache[self] = self.key_value(memory).chunk(2, -1)
        k, v = cache[self]
        return self.attend(self.query(x), k, v, mask)


class FeedForward(nn.Module):
    """Widen each position, apply ReLU, narrow it again."""

    def __init__(self, width: int, hidden_width: int) -> None:
        super().__init__()
        self.widen = linear(width, hidden_width)
        self.narrow = linear(hidden_width, width, bias=False)

    def forward(self, x: Variable) -> Variable:
        return self.narrow(F.linear_relu(x, self.widen.weight, self.widen.bias))


class Join(nn.AddLayerNorm):
    """Ends a sublayer with its bias, dropout and residual sum, and normalises for the next one.

    Pre- and post-norm differ only in which of the two values is carried on as the residual.
    """

    def __init__(self, width: int, dropout: float, norm_first: bool) -> None:
        super().__init__(width, dropout=dropout, input_bias=True)
        self.norm_first = norm_first

    def forward(self, input: Variable, residual: Variable) -> tuple[Variable, Variable]:
        total, normed = super().forward(input, residual)
        return total if self.norm_first else normed, normed


class Layer(nn.Module):
    """Self-attention, in a decoder also attention to the source, and a feed-forward network."""

    def __init__(
        self,
        width: int,
        hidden_width: int,
        heads: int,
        dropout: float,
        attention_dropout: float,
        norm_first: bool,
        decoder: bool,
    ) -> None:
        super().__init__()
        self.self_attention = SelfAttention(width, heads, attention_dropout)
        self.after_self_attention = Join(width, dropout, norm_first)
        if decoder:
            self.cross_attention = CrossAttention(width, heads, attention_dropout)
            self.after_cross_attention = Join(width, dropout, norm_first)
        self.feed_forward = FeedForward(width, hidden_width)
        self.after_feed_forward = Join(width, dropout, norm_first)

    def forward(
        self,
        residual: Variable,
        x: Variable,
        mask: AnyMask,
        memory: Variable | None = None,
        memory_mask: AnyMask = None,
        cache: Cache | None = None,
    ) -> tuple[Variable, Variable]:
        residual, x = self.after_self_attention(self.self_attention(x, mask, cache), residual)
        if memory is not None:
            attended = self.cross_attention(x, memory, memory_mask, cache)
            residual, x = self.after_cross_attention(attended, residual)
        return self.after_feed_forward(self.feed_forward(x), residual)


class Stack(nn.Module):
    """The encoder or the decoder. Its output is normalised, whichever way round the layers are."""

    def __init__(self, layers: list[Layer], width: int, dropout: float, norm_first: bool) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.norm = nn.LayerNorm(width) if norm_first else nn.Identity()
        self.layers = nn.ModuleList(layers)

    def forward(self, embedded: Variable, *context: object) -> Variable:
        residual = self.dropout(embedded)
        x = self.norm(residual)
        for layer in self.layers:
            residual, x = layer(residual, x, *context)
        return x


class Transformer(nn.Module):
    """Source and target `Tokens`, both packed or both padded -> logits for each next token.

    With `tie_embeddings`, one matrix embeds the source and the target, and gives the logits.
    `dropout` acts on the embeddings and on each sublayer's output.
    """

    takes_packed = True

    def __init__(
        self,
        vocabulary_size: int,
        *,
        width: int = 512,
        hidden_width: int = 2048,
        heads: int = 8,
        encoder_layers: int = 6,
        decoder_layers: int = 6,
        dropout: float = 0.1,
        attention_dropout: float = 0.0,
        norm_first: bool = True,
        tie_embeddings: bool = True,
    ) -> None:
        super().__init__()
        if min(vocabulary_size, width, hidden_width, heads, encoder_layers, decoder_layers) < 1:
            raise ValueError("Transformer: every size and count must be at least 1")
        if width % heads or width % 2:
            raise ValueError(f"Transformer: width {width} must be even and divide by {heads} heads")
        if not (0 <= dropout < 1 and 0 <= attention_dropout < 1):
            raise ValueError("Transformer: dropout and attention_dropout must be in [0, 1)")

        def table() -> nn.Parameter:
            return nn.Parameter(mg.randn(vocabulary_size, width) * width**-0.5)

        def stack(depth: int, decoder: bool) -> Stack:
            settings = width, hidden_width, heads, dropout, attention_dropout, norm_first, decoder
            return Stack([Layer(*settings) for _ in range(depth)], width, dropout, norm_first)

        self.source_embedding = table()
        self.target_embedding = self.source_embedding if tie_embeddings else table()
        self.output_embedding = self.source_embedding if tie_embeddings else table()
        self.encoder = stack(encoder_layers, decoder=False)
        self.decoder = stack(decoder_layers, decoder=True)

    def forward(self, source: Tokens, target: Tokens) -> Variable:
        return F.linear(self._decode(source, target), self.output_embedding)

    def loss(
        self, source: Tokens, target: Tokens, labels: Variable, label_smoothing: float = 0.0
    ) -> Variable:
        """The cross-entropy summed over the labels, which are shaped like `target.ids`.

        Spare rows and padding must have the label -100.
        """
        return F.linear_cross_entropy(
            self._decode(source, target),
            self.output_embedding,
            labels,
            reduction="sum",
            label_smoothing=label_smoothing,
        )

    def start_decoding(self, source: Tokens) -> "Decoding":
        """Encode padded source sentences, to be translated one token at a time."""
        if source.ids.ndim != 2:
            raise ValueError("Transformer: decoding takes its source as Tokens.padded")
        return Decoding(self, source)

    def _encode(self, source: Tokens) -> Variable:
        return self.encoder(embed(self.source_embedding, source), mask_for(source, source))

    def _decode(self, source: Tokens, target: Tokens) -> Variable:
        if source.ids.ndim != target.ids.ndim:
            raise ValueError("Transformer: source and target must be both packed or both padded")
        memory = self._encode(source)
        own, cross = mask_for(target, target, causal=True), mask_for(target, source)
        return self.decoder(embed(self.target_embedding, target), own, memory, cross)


class Decoding:
    """Translations in progress, one to a row, with their keys and values so far."""

    def __init__(self, model: Transformer, source: Tokens) -> None:
        self._model = model
        self._memory = model._encode(source)
        real = source.positions < source.sequences.lengths.unsqueeze(1)
        self._memory_mask = real[:, None, None]  # (R, 1, 1, S)
        self._cache: Cache = {}
        self._length = 0

    def step(self, ids: Variable) -> Variable:
        """Take each row's newest token (R,), and give the logits (R, V) of its next."""
        model, position = self._model, mg.full(1, self._length, device=ids.device)
        x = scaled(model.target_embedding, ids.unsqueeze(1))
        x = lowered(x + sinusoids(position, x))
        x = model.decoder(x, None, self._memory, self._memory_mask, self._cache)
        self._length += 1
        return F.linear(x.squeeze(1), model.output_embedding)

    def select(self, rows: Variable) -> None:
        """Go on with these rows, in this order. They may repeat."""
        self._memory_mask = self._memory_mask.index_select(0, rows)
        if not self._cache:  # later, the cache holds all that is needed of the memory
            self._memory = self._memory.index_select(0, rows)
        for layer, pair in self._cache.items():
            self._cache[layer] = tuple(x.index_select(0, rows) for x in pair)


def linear(inputs: int, outputs: int, bias: bool = True, gain: float = 1.0) -> nn.Linear:
    """Xavier-uniform. The attention layers' gains give every Q, K and V the same variance."""
    layer = nn.Linear(inputs, outputs, bias)
    nn.init.xavier_uniform_(layer.weight, gain)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


def mask_for(queries: Tokens, keys: Tokens, causal: bool = False) -> AnyMask:
    mask = Mask(queries.sequences, keys.sequences, causal)
    return mask if queries.ids.ndim == 1 else mask.dense().unsqueeze(1)  # (B, 1, T, S)


def embed(table: Variable, tokens: Tokens) -> Variable:
    x = scaled(table, tokens.ids)
    positions = mg.arange(max(tokens.sequences.max_length, 1), device=x.device)
    return lowered(x + F.embedding(tokens.positions, sinusoids(positions, x)))


def scaled(table: Variable, ids: Variable) -> Variable:
    return F.embedding(ids, table) * math.sqrt(table.shape[1])


def lowered(x: Variable) -> Variable:
    """Under autocast the residual stream is 16-bit too, which halves what the norms read."""
    dtype = mg.get_autocast_dtype()
    return x if dtype is None or x.dtype == mg.float64 else x.to(dtype)


def sinusoids(positions: Variable, like: Variable) -> Variable:
    """(P,) -> (P, D): sines, then cosines, at wavelengths from 2 pi to 10000 * 2 pi."""
    half = like.shape[-1] // 2
    frequencies = 10000 ** (mg.arange(half, dtype=mg.float64, device=like.device) / -half)
    angles = positions.unsqueeze(1) * frequencies
    return F.cat([angles.sin(), angles.cos()], 1).to(like.dtype)
