"""The Transformer encoder-decoder of Vaswani et al. (2017), pre- or post-norm.

Activations are (N, D) for a packed batch and (B, T, D) for a padded one. Only attention has to
know which: packed rows come with a `Mask`, and padded ones with its dense form.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import minigrad as mg
import minigrad.functional as F
from minigrad import Mask, Tokens, Variable, nn
from minigrad.decoding import Cache, Decoding, attention

__all__ = ["CrossAttention", "FeedForward", "Place", "SelfAttention", "Transformer"]
__all__ += ["Join", "Layer", "Stack", "linear", "place_of", "sinusoids"]


class Place(NamedTuple):
    """Where the queries stand."""

    positions: Variable  # each row's place in its sentence; broadcasts with x.shape[:-1]
    mask: Mask | Variable | None  # the keys that each query sees; None for all


class Attention(nn.Module):
    """What self- and cross-attention share: the heads, and the projection that joins them.

    That projection has no bias, as the `Join` after every sublayer adds one.
    """

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.output = linear(width, width, bias=False)

    def split_heads(self, x: Variable, parts: int) -> tuple[Variable, ...]:
        """(..., parts * D) -> that many views (..., H, W)."""
        return x.unflatten(-1, (parts * self.heads, -1)).chunk(parts, -2)

    def attend(
        self, q: Variable, k: Variable, v: Variable, mask: Mask | Variable | None
    ) -> Variable:
        """(..., H, W) -> (..., D)"""
        dropout = self.dropout if self.training else 0.0
        if isinstance(mask, Mask):
            y = F.packed_attention(q, k, v, mask, dropout)
        else:
            y = attention(q, k, v, mask, dropout)
        return self.output(y.flatten(-2))


class SelfAttention(Attention):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__(width, heads, dropout)
        self.query_key_value = linear(width, 3 * width)

    def project(self, x: Variable, positions: Variable) -> tuple[Variable, ...]:
        """The queries, keys and values (..., H, W). Override this to make them know positions."""
        return self.split_heads(self.query_key_value(x), 3)

    def forward(self, x: Variable, place: Place, cache: Cache | None) -> Variable:
        q, k, v = self.project(x, place.positions)
        if cache is not None:
            k, v = cache.target_keys(self, k, v)
        return self.attend(q, k, v, place.mask)


class CrossAttention(Attention):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__(width, heads, dropout)
        self.query = linear(width, width, gain=math.sqrt(1 / 2))
        self.key_value = linear(width, 2 * width, gain=math.sqrt(3 / 4))

    def forward(self, x: Variable, memory: Variable, place: Place, cache: Cache | None) -> Variable:
        def project() -> tuple[Variable, ...]:
            return self.split_heads(self.key_value(memory), 2)

        q = self.query(x).unflatten(-1, (self.heads, -1))
        k, v = project() if cache is None else cache.source_keys(self, project)
        return self.attend(q, k, v, place.mask)


class FeedForward(nn.Module):
    """Widen each position, apply ReLU, narrow it again."""

    def __init__(self, width: int, hidden_width: int) -> None:
        super().__init__()
        self.widen = linear(width, hidden_width)
        self.narrow = linear(hidden_width, width, bias=False)

    def forward(self, x: Variable) -> Variable:
        return self.narrow(self.widen(x).relu())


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
        self_attention: nn.Module,
        cross_attention: nn.Module | None,
        feed_forward: nn.Module,
        join: Callable[[], Join],
    ) -> None:
        super().__init__()
        self.self_attention, self.after_self_attention = self_attention, join()
        if cross_attention is not None:
            self.cross_attention, self.after_cross_attention = cross_attention, join()
        self.feed_forward, self.after_feed_forward = feed_forward, join()

    def forward(
        self,
        residual: Variable,
        x: Variable,
        own: Place,
        memory: Variable | None = None,
        cross: Place | None = None,
        cache: Cache | None = None,
    ) -> tuple[Variable, Variable]:
        residual, x = self.after_self_attention(self.self_attention(x, own, cache), residual)
        if memory is not None:
            attended = self.cross_attention(x, memory, cross, cache)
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
    `dropout` acts on the embeddings and on each sublayer's output. The last three arguments
    put classes with the same signatures in the place of the sublayers.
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
        sinusoidal_positions: bool = True,
        self_attention: type[nn.Module] = SelfAttention,
        cross_attention: type[nn.Module] = CrossAttention,
        feed_forward: type[nn.Module] = FeedForward,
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

        def layer(decoder: bool) -> Layer:
            settings: list[Any] = [width, heads, attention_dropout]
            sizes: list[Any] = [width, hidden_width]
            return Layer(
                self_attention(*settings),
                cross_attention(*settings) if decoder else None,
                feed_forward(*sizes),
                lambda: Join(width, dropout, norm_first),
            )

        def stack(depth: int, decoder: bool) -> Stack:
            return Stack([layer(decoder) for _ in range(depth)], width, dropout, norm_first)

        self.sinusoidal_positions = sinusoidal_positions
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

    def start_decoding(self, source: Tokens) -> Decoding:
        """Encode padded source sentences, to be translated one token at a time."""
        if source.ids.ndim != 2:
            raise ValueError("Transformer: decoding takes its source as Tokens.padded")
        real = source.positions < source.sequences.lengths.unsqueeze(1)
        return Decoding(self._predict, self._encode(source), real)

    def _predict(
        self, memory: Variable, cache: Cache, ids: Variable, position: Variable
    ) -> Variable:
        source, target, _ = cache.places
        own, cross = Place(position, None), Place(position, (source >= 0)[:, None, None])
        x = self._embed(self.target_embedding, ids.unsqueeze(1), own, target.shape[1])
        x = self.decoder(x, own, memory, cross, cache)
        return F.linear(x.squeeze(1), self.output_embedding)

    def _encode(self, source: Tokens) -> Variable:
        own = place_of(source, source)
        x = self._embed(self.source_embedding, source.ids, own, source.sequences.max_length)
        return self.encoder(x, own)

    def _decode(self, source: Tokens, target: Tokens) -> Variable:
        if source.ids.ndim != target.ids.ndim:
            raise ValueError("Transformer: source and target must be both packed or both padded")
        memory = self._encode(source)
        own, cross = place_of(target, target, causal=True), place_of(target, source)
        x = self._embed(self.target_embedding, target.ids, own, target.sequences.max_length)
        return self.decoder(x, own, memory, cross)

    def _embed(self, table: Variable, ids: Variable, place: Place, max_length: int) -> Variable:
        x = F.embedding(ids, table)
        # Under autocast the residual stream is 16-bit too, which halves what the norms read.
        dtype = mg.get_autocast_dtype()
        dtype = x.dtype if dtype is None or x.dtype == mg.float64 else dtype
        if dtype == mg.bfloat16:  # In float16, the gradient could overflow as it is scaled.
            x = x.to(dtype)
        waves: Variable | float = 0.0
        if self.sinusoidal_positions:
            waves = F.embedding(place.positions, sinusoids(max(max_length, 1), x))
        return scale_and_add(x, math.sqrt(table.shape[1]), waves).to(dtype)


def linear(inputs: int, outputs: int, bias: bool = True, gain: float = 1.0) -> nn.Linear:
    """Xavier-uniform. The attention layers' gains give every Q, K and V the same variance."""
    layer = nn.Linear(inputs, outputs, bias)
    nn.init.xavier_uniform_(layer.weight, gain)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


def place_of(queries: Tokens, keys: Tokens, causal: bool = False) -> Place:
    mask = Mask(queries.sequences, keys.sequences, causal)
    packed = queries.ids.ndim == 1
    return Place(queries.positions, mask if packed else mask.dense().unsqueeze(1))  # (B, 1, T, S)


@mg.fuse
def scale_and_add(x: Variable, scale: float, y: Variable | float) -> Variable:
    return x * scale + y


def sinusoids(count: int, like: Variable) -> Variable:
    """(count, D): sines, then cosines, at wavelengths from 2 pi to 10000 * 2 pi."""
    width = like.shape[-1]
    rows, columns = (mg.arange(n, dtype=mg.float64, device=like.device) for n in (count, width))
    return wave(rows.unsqueeze(1), columns, width / 2).to(like.dtype)


@mg.fuse
def wave(position: Variable, column: Variable, half: float) -> Variable:
    angle = position * 10000 ** (F.where(column < half, column, column - half) / -half)
    return F.where(column < half, angle.sin(), angle.cos())
