"""T5 (Raffel et al., 2020), with the gated feed-forward network of T5 1.1 and FLAN-T5.

It is a pre-norm Transformer with RMS norms and no biases. Tokens carry no positions: instead, each
head adds a learnt number to a score, which depends on how far the key is from the query.
"""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

import minigrad as mg
import minigrad.functional as F
from minigrad import Mask, Tokens, Variable, nn
from minigrad.decoding import Cache, Decoding, attention
from minigrad.models._pretrained import Names, copy_published, first_of, load_json, load_weights

__all__ = ["T5", "from_pretrained"]

Activation = Literal["relu", "gated-relu", "gated-gelu", "gated-silu"]
ACTIVATIONS: dict[str, Callable[[Variable], Variable]] = {
    "relu": F.relu,
    "gelu": partial(F.gelu, approximate="tanh"),
    "silu": F.silu,
}


class PositionBias(nn.Module):
    """What each head adds to a score: query positions (T,), key positions (S,) -> (H, T, S).

    Short distances have a bucket each, and longer ones share buckets that widen up to
    `max_distance`. The encoder gives half of its buckets to the keys after the query.
    """

    def __init__(self, heads: int, buckets: int, max_distance: int, causal: bool) -> None:
        super().__init__()
        self.max_distance, self.causal = max_distance, causal
        self.weight = nn.Parameter(mg.randn(buckets, heads) * 0.1)

    def forward(self, queries: Variable, keys: Variable) -> Variable:
        behind, count = queries.unsqueeze(1) - keys, len(self.weight)
        if self.causal:
            buckets = self.bucket(behind.clamp(min=0), count)
        else:
            buckets = self.bucket(behind.abs(), count // 2) + (behind < 0) * (count // 2)
        return F.embedding(buckets, self.weight).permute(2, 0, 1)

    def bucket(self, distance: Variable, count: int) -> Variable:
        exact = count // 2
        share = (distance.clamp(min=exact).double() / exact).log()
        share = share / math.log(self.max_distance / exact)
        # The small addend keeps a distance on a boundary from being rounded to the bucket below.
        wide = exact + (share * (count - exact) + 1e-9).long()
        return F.where(distance < exact, distance, wide.clamp(max=count - 1))


class Attention(nn.Module):
    """What self- and cross-attention share. T5 does not scale its scores."""

    def __init__(self, width: int, heads: int, head_width: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.query = linear(width, heads * head_width, gain=head_width**-0.5)
        self.key_value = linear(width, 2 * heads * head_width)
        self.output = linear(heads * head_width, width)

    def queries(self, x: Variable) -> Variable:
        """(..., D) -> (..., H, W)"""
        return self.query(x).unflatten(-1, (self.heads, -1))

    def keys_and_values(self, x: Variable) -> tuple[Variable, Variable]:
        k, v = self.key_value(x).unflatten(-1, (2 * self.heads, -1)).chunk(2, -2)
        return k, v

    def attend(self, q: Variable, k: Variable, v: Variable, mask: Variable) -> Variable:
        """(B, T, H, W), (B, S, H, W), (B, S, H, W) -> (B, T, D)"""
        dropout = self.dropout if self.training else 0.0
        return self.output(attention(q, k, v, mask, dropout, scale=1.0).flatten(2))


class SelfAttention(Attention):
    def forward(self, x: Variable, bias: Variable, cache: Cache | None) -> Variable:
        k, v = self.keys_and_values(x)
        if cache is not None:
            k, v = cache.target_keys(self, k, v)
        return self.attend(self.queries(x), k, v, bias)


class CrossAttention(Attention):
    def forward(
        self, x: Variable, memory: Variable, mask: Variable, cache: Cache | None
    ) -> Variable:
        q, project = self.queries(x), partial(self.keys_and_values, memory)
        k, v = project() if cache is None else cache.source_keys(self, project)
        return self.attend(q, k, v, mask)


class FeedForward(nn.Module):
    """narrow(activation(widen(x))), where a gated one first multiplies by gate(x)."""

    def __init__(self, width: int, hidden_width: int, activation: str, dropout: float) -> None:
        super().__init__()
        self.activation = activation.removeprefix("gated-")
        self.widen = linear(width, hidden_width)
        self.gate = linear(width, hidden_width) if activation.startswith("gated-") else None
        self.dropout = nn.Dropout(dropout)
        self.narrow = linear(hidden_width, width)

    def forward(self, x: Variable) -> Variable:
        hidden = ACTIVATIONS[self.activation](self.widen(x))
        if self.gate is not None:
            hidden = hidden * self.gate(x)
        return self.narrow(self.dropout(hidden))


class Residual(nn.Module):
    """x + dropout(sublayer(norm(x)))"""

    def __init__(self, sublayer: nn.Module, width: int, eps: float, dropout: float) -> None:
        super().__init__()
        self.norm = nn.RMSNorm(width, eps)
        self.sublayer = sublayer
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Variable, *context: object) -> Variable:
        return x + self.dropout(self.sublayer(self.norm(x), *context))


class Layer(nn.Module):
    def __init__(
        self, self_attention: Residual, cross_attention: Residual | None, feed_forward: Residual
    ) -> None:
        super().__init__()
        self.self_attention, self.cross_attention = self_attention, cross_attention
        self.feed_forward = feed_forward

    def forward(
        self,
        x: Variable,
        bias: Variable,
        memory: Variable | None = None,
        memory_mask: Variable | None = None,
        cache: Cache | None = None,
    ) -> Variable:
        x = self.self_attention(x, bias, cache)
        if self.cross_attention is not None:
            x = self.cross_attention(x, memory, memory_mask, cache)
        return self.feed_forward(x)


class Stack(nn.Module):
    """The encoder or the decoder. All its layers share one position bias."""

    def __init__(
        self, layers: list[Layer], bias: PositionBias, width: int, eps: float, dropout: float
    ) -> None:
        super().__init__()
        self.position_bias = bias
        self.layers = nn.ModuleList(layers)
        self.norm = nn.RMSNorm(width, eps)
        self.dropout = nn.Dropout(dropout)

    def forward(
        self, embedded: Variable, positions: Variable, mask: Variable, *context: object
    ) -> Variable:
        """`embedded` (B, T, D) is at `positions` (T,), and sees the keys in `mask` (B, T, S)."""
        keys = mg.arange(mask.shape[2], device=mask.device)
        # Scores are not scaled, and can be so large that no finite number would hide a key.
        bias = F.where(mask.unsqueeze(1), self.position_bias(positions, keys), -math.inf)
        x = self.dropout(embedded)
        for layer in self.layers:
            x = layer(x, bias, *context)
        return self.dropout(self.norm(x))


class T5(nn.Module):
    """Padded source and target `Tokens` -> logits (B, T, V) for each next token.

    The defaults are those of t5-small. One matrix embeds both sides, and with `tie_embeddings` it
    also gives the logits. `scale_output` divides those by the square root of the width.
    """

    def __init__(
        self,
        vocabulary_size: int,
        *,
        width: int = 512,
        hidden_width: int = 2048,
        heads: int = 8,
        head_width: int = 64,
        encoder_layers: int = 6,
        decoder_layers: int = 6,
        activation: Activation = "relu",
        buckets: int = 32,
        max_distance: int = 128,
        eps: float = 1e-6,
        dropout: float = 0.1,
        tie_embeddings: bool = True,
        scale_output: bool = True,
    ) -> None:
        super().__init__()
        counts = heads, encoder_layers, decoder_layers
        if min(vocabulary_size, width, hidden_width, head_width, *counts) < 1:
            raise ValueError("T5: every size and count must be at least 1")
        if not 2 <= buckets // 2 < max_distance:
            raise ValueError("T5: there must be 4 or more buckets, and under twice max_distance")
        if activation.removeprefix("gated-") not in ACTIVATIONS or activation in ("gelu", "silu"):
            raise ValueError(f"T5: there is no activation {activation!r}")

        def residual(sublayer: nn.Module) -> Residual:
            return Residual(sublayer, width, eps, dropout)

        def layer(decoder: bool) -> Layer:
            sizes = width, heads, head_width, dropout
            return Layer(
                residual(SelfAttention(*sizes)),
                residual(CrossAttention(*sizes)) if decoder else None,
                residual(FeedForward(width, hidden_width, activation, dropout)),
            )

        def stack(depth: int, decoder: bool) -> Stack:
            bias = PositionBias(heads, buckets, max_distance, causal=decoder)
            return Stack([layer(decoder) for _ in range(depth)], bias, width, eps, dropout)

        self.output_scale = width**-0.5 if scale_output else 1.0
        self.embedding = self.output_embedding = nn.Parameter(mg.randn(vocabulary_size, width))
        if not tie_embeddings:
            deviation = width**-0.5 / self.output_scale
            self.output_embedding = nn.Parameter(mg.randn(vocabulary_size, width) * deviation)
        self.encoder = stack(encoder_layers, decoder=False)
        self.decoder = stack(decoder_layers, decoder=True)

    def forward(self, source: Tokens, target: Tokens) -> Variable:
        return F.linear(self.decode(source, target), self.output_embedding)

    def loss(
        self, source: Tokens, target: Tokens, labels: Variable, label_smoothing: float = 0.0
    ) -> Variable:
        """The cross-entropy summed over the labels (B, T). Padding must have the label -100."""
        x, table = self.decode(source, target), self.output_embedding
        return F.linear_cross_entropy(
            x, table, labels, reduction="sum", label_smoothing=label_smoothing
        )

    def start_decoding(self, source: Tokens) -> Decoding:
        """Encode the source sentences, to be translated one token at a time."""
        memory = self.encode(source)
        real = source.positions < source.sequences.lengths.unsqueeze(1)
        return Decoding(self.predict, memory, real)

    def encode(self, source: Tokens) -> Variable:
        if source.ids.ndim != 2:
            raise ValueError("T5: it takes its sentences as Tokens.padded")
        mask = Mask(source.sequences, source.sequences).dense()
        return self.encoder(F.embedding(source.ids, self.embedding), source.positions, mask)

    def decode(self, source: Tokens, target: Tokens) -> Variable:
        memory, x = self.encode(source), F.embedding(target.ids, self.embedding)
        own = Mask(target.sequences, target.sequences, causal=True).dense()
        cross = Mask(target.sequences, source.sequences).dense().unsqueeze(1)
        return self.decoder(x, target.positions, own, memory, cross) * self.output_scale

    def predict(
        self, memory: Variable, cache: Cache, ids: Variable, position: Variable
    ) -> Variable:
        """One step of decoding: each row's newest token (R,) -> the logits (R, V) of its next."""
        source, target, _ = cache.places
        own, cross = (target[:1] >= 0).unsqueeze(1), (source >= 0)[:, None, None]
        x = F.embedding(ids.unsqueeze(1), self.embedding)
        x = self.decoder(x, position, own, memory, cross, cache)
        return F.linear(x.squeeze(1) * self.output_scale, self.output_embedding)

    def published_names(self) -> Names:
        """What Hugging Face calls each parameter."""
        is_tied = self.output_embedding is self.embedding
        names = {
            "embedding": ["shared.weight"],
            "output_embedding": ["shared.weight" if is_tied else "lm_head.weight"],
        }

        def name(ours: str, *theirs: str) -> None:
            names[f"{ours}.weight"] = [f"{part}.weight" for part in theirs]

        def name_attention(ours: str, theirs: str, kind: str) -> None:
            name(f"{ours}.norm", f"{theirs}.layer_norm")
            name(f"{ours}.sublayer.query", f"{theirs}.{kind}.q")
            name(f"{ours}.sublayer.key_value", f"{theirs}.{kind}.k", f"{theirs}.{kind}.v")
            name(f"{ours}.sublayer.output", f"{theirs}.{kind}.o")

        for side, stack in [("encoder", self.encoder), ("decoder", self.decoder)]:
            first = f"{side}.block.0.layer.0.SelfAttention"
            name(f"{side}.position_bias", f"{first}.relative_attention_bias")
            name(f"{side}.norm", f"{side}.final_layer_norm")
            for n, layer in enumerate(stack.layers):
                ours, theirs = f"{side}.layers.{n}", f"{side}.block.{n}.layer"
                name_attention(f"{ours}.self_attention", f"{theirs}.0", "SelfAttention")
                if side == "decoder":
                    name_attention(f"{ours}.cross_attention", f"{theirs}.1", "EncDecAttention")
                ours, theirs = f"{ours}.feed_forward", f"{theirs}.{2 if side == 'decoder' else 1}"
                name(f"{ours}.norm", f"{theirs}.layer_norm")
                is_gated = layer.feed_forward.sublayer.gate is not None
                parts = {"widen": "wi_0", "gate": "wi_1"} if is_gated else {"widen": "wi"}
                for part, their_part in (parts | {"narrow": "wo"}).items():
                    name(f"{ours}.sublayer.{part}", f"{theirs}.DenseReluDense.{their_part}")
        return names


def linear(inputs: int, outputs: int, gain: float = 1.0) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.normal_(layer.weight, std=gain * inputs**-0.5)
    return layer


def from_pretrained(name: str | Path) -> T5:
    """A T5 in evaluation mode, such as "google-t5/t5-small" or "google/flan-t5-base".

    `name` is a Hugging Face name, or a folder with config.json and model.safetensors. The model
    takes the published token ids: a source ends with 1, and a target starts with 0.
    """
    config = load_json(name)
    if config.get("model_type") != "t5":
        raise ValueError(f"{name} is not a T5: its model_type is {config.get('model_type')!r}")
    weights = load_weights(name)
    try:
        copies = "encoder.embed_tokens.weight", "decoder.embed_tokens.weight", "lm_head.weight"
        table = weights["shared.weight"] = first_of(weights, "shared.weight", *copies)
        is_tied = np.array_equal(weights.get("lm_head.weight", table), table)
        architecture: dict[str, Any] = architecture_of(config) | {"tie_embeddings": is_tied}
        model = T5(config["vocab_size"], **architecture)
        copy_published(weights, model)
    except KeyError as missing:
        raise ValueError(f"{name} is not a whole T5: it has no {missing}") from None
    except TypeError as error:
        raise ValueError(f"the config.json of {name} has a wrong value: {error}") from None
    model.architecture = architecture  # what a fine-tuning run rebuilds it from
    return model.eval()


def architecture_of(config: dict[str, Any]) -> dict[str, Any]:
    # Before version 5, transformers scaled the output exactly if the embeddings were tied.
    scales = config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True))
    return {
        "width": config["d_model"],
        "hidden_width": config["d_ff"],
        "heads": config["num_heads"],
        "head_width": config["d_kv"],
        "encoder_layers": config["num_layers"],
        "decoder_layers": config.get("num_decoder_layers") or config["num_layers"],
        "activation": str(config.get("feed_forward_proj", "relu")),
        "buckets": config.get("relative_attention_num_buckets", 32),
        "max_distance": config.get("relative_attention_max_distance", 128),
        "eps": config.get("layer_norm_epsilon", 1e-6),
        "dropout": config.get("dropout_rate", 0.1),
        "scale_output": scales,
    }
