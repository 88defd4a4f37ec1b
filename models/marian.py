"""Marian (Junczys-Dowmunt et al., 2018), the architecture of the OPUS-MT translators.

It is the post-norm Transformer, with a choice of activation and a bias on the logits.
"""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import numpy as np

import minigrad as mg
import minigrad.functional as F
from minigrad import Tokens, Variable, nn
from minigrad.decoding import Cache, Decoding
from minigrad.models._pretrained import Names, copy_published, first_of, load_json, load_weights
from minigrad.models.transformer import (
    CrossAttention,
    Join,
    Layer,
    Place,
    SelfAttention,
    Stack,
    linear,
    place_of,
    sinusoids,
)

__all__ = ["Marian", "from_pretrained"]

ACTIVATIONS: dict[str, Callable[[Variable], Variable]] = {
    "silu": F.silu,
    "relu": F.relu,
    "gelu": F.gelu,
}


class FeedForward(nn.Module):
    """Widen each position, apply the activation, narrow it again. The `Join` adds the last bias."""

    def __init__(self, width: int, hidden_width: int, activation: str, dropout: float) -> None:
        super().__init__()
        self.activation = activation
        self.widen = linear(width, hidden_width)
        self.dropout = nn.Dropout(dropout)
        self.narrow = linear(hidden_width, width, bias=False)

    def forward(self, x: Variable) -> Variable:
        return self.narrow(self.dropout(ACTIVATIONS[self.activation](self.widen(x))))


class Marian(nn.Module):
    """Source and target `Tokens`, both packed or both padded -> logits for each next token.

    The defaults are those of most OPUS-MT models. With a `source_vocabulary_size`, the source has
    embeddings of its own. With `tie_embeddings`, the target's embeddings also give the logits.
    """

    takes_packed = True

    def __init__(
        self,
        vocabulary_size: int,
        *,
        source_vocabulary_size: int | None = None,
        width: int = 512,
        hidden_width: int = 2048,
        heads: int = 8,
        encoder_layers: int = 6,
        decoder_layers: int = 6,
        activation: Literal["silu", "relu", "gelu"] = "silu",
        dropout: float = 0.1,
        attention_dropout: float = 0.0,
        activation_dropout: float = 0.0,
        scale_embeddings: bool = True,
        tie_embeddings: bool = True,
    ) -> None:
        super().__init__()
        if min(vocabulary_size, width, hidden_width, heads, encoder_layers, decoder_layers) < 1:
            raise ValueError("Marian: every size and count must be at least 1")
        if width % heads or width % 2:
            raise ValueError(f"Marian: width {width} must be even and divide by {heads} heads")
        if activation not in ACTIVATIONS:
            raise ValueError(f"Marian: there is no activation {activation!r}")

        def table(size: int) -> nn.Parameter:
            return nn.Parameter(mg.randn(size, width) * width**-0.5)

        def layer(decoder: bool) -> Layer:
            return Layer(
                SelfAttention(width, heads, attention_dropout),
                CrossAttention(width, heads, attention_dropout) if decoder else None,
                FeedForward(width, hidden_width, activation, activation_dropout),
                lambda: Join(width, dropout, norm_first=False),
            )

        def stack(depth: int, decoder: bool) -> Stack:
            return Stack([layer(decoder) for _ in range(depth)], width, dropout, norm_first=False)

        self.embedding_scale = math.sqrt(width) if scale_embeddings else 1.0
        self.target_embedding = shared = table(vocabulary_size)
        self.source_embedding = table(source_vocabulary_size) if source_vocabulary_size else shared
        self.output_embedding = shared if tie_embeddings else table(vocabulary_size)
        self.output_bias = nn.Parameter(mg.zeros(vocabulary_size))
        self.encoder = stack(encoder_layers, decoder=False)
        self.decoder = stack(decoder_layers, decoder=True)

    def forward(self, source: Tokens, target: Tokens) -> Variable:
        return F.linear(self.decode(source, target), self.output_embedding, self.output_bias)

    def loss(
        self, source: Tokens, target: Tokens, labels: Variable, label_smoothing: float = 0.0
    ) -> Variable:
        """The cross-entropy summed over the labels. Spare rows and padding have the label -100."""
        return F.linear_cross_entropy(
            self.decode(source, target),
            self.output_embedding,
            labels,
            linear_bias=self.output_bias,
            reduction="sum",
            label_smoothing=label_smoothing,
        )

    def start_decoding(self, source: Tokens) -> Decoding:
        """Encode padded source sentences, to be translated one token at a time."""
        if source.ids.ndim != 2:
            raise ValueError("Marian: decoding takes its source as Tokens.padded")
        real = source.positions < source.sequences.lengths.unsqueeze(1)
        return Decoding(self.predict, self.encode(source), real)

    def encode(self, source: Tokens) -> Variable:
        own = place_of(source, source)
        x = self.embed(self.source_embedding, source.ids, own, source.sequences.max_length)
        return self.encoder(x, own)

    def decode(self, source: Tokens, target: Tokens) -> Variable:
        own, cross = place_of(target, target, causal=True), place_of(target, source)
        x = self.embed(self.target_embedding, target.ids, own, target.sequences.max_length)
        return self.decoder(x, own, self.encode(source), cross)

    def predict(
        self, memory: Variable, cache: Cache, ids: Variable, position: Variable
    ) -> Variable:
        """One step of decoding: each row's newest token (R,) -> the logits (R, V) of its next."""
        source, target, _ = cache.places
        own, cross = Place(position, None), Place(position, (source >= 0)[:, None, None])
        x = self.embed(self.target_embedding, ids.unsqueeze(1), own, target.shape[1])
        x = self.decoder(x, own, memory, cross, cache)
        return F.linear(x.squeeze(1), self.output_embedding, self.output_bias)

    def embed(self, table: Variable, ids: Variable, place: Place, max_length: int) -> Variable:
        waves = F.embedding(place.positions, sinusoids(max(max_length, 1), table))
        x = F.embedding(ids, table) * self.embedding_scale + waves
        return x.to(mg.get_autocast_dtype() or x.dtype)  # The layer norms read half as much.

    def published_names(self) -> Names:
        """What Hugging Face calls each parameter."""
        source, target = (f"model.{side}.embed_tokens.weight" for side in ("encoder", "decoder"))
        if self.source_embedding is self.target_embedding:
            source = target = "model.shared.weight"
        is_tied = self.output_embedding is self.target_embedding
        names = {
            "source_embedding": [source],
            "target_embedding": [target],
            "output_embedding": [target if is_tied else "lm_head.weight"],
            "output_bias": ["final_logits_bias"],
        }
        for side, stack in [("encoder", self.encoder), ("decoder", self.decoder)]:
            for n in range(len(stack.layers)):
                for ours, theirs in LAYER_NAMES.items():
                    if side == "decoder" or "cross" not in ours:
                        at = f"{side}.layers.{n}"
                        names[f"{at}.{ours}"] = [f"model.{at}.{name}" for name in theirs]
        return names


def layer_names() -> Names:
    """The published names within a decoder's layer. The bias of a last Linear is in its `Join`."""
    whole = {
        "self_attention.query_key_value": [f"self_attn.{x}_proj" for x in "qkv"],
        "after_self_attention": ["self_attn_layer_norm"],
        "cross_attention.query": ["encoder_attn.q_proj"],
        "cross_attention.key_value": [f"encoder_attn.{x}_proj" for x in "kv"],
        "after_cross_attention": ["encoder_attn_layer_norm"],
        "feed_forward.widen": ["fc1"],
        "after_feed_forward": ["final_layer_norm"],
    }
    names = {
        f"{ours}.{kind}": [f"{name}.{kind}" for name in theirs]
        for ours, theirs in whole.items()
        for kind in ("weight", "bias")
    }
    for sublayer, last, theirs in [
        ("self_attention", "output", "self_attn.out_proj"),
        ("cross_attention", "output", "encoder_attn.out_proj"),
        ("feed_forward", "narrow", "fc2"),
    ]:
        names[f"{sublayer}.{last}.weight"] = [f"{theirs}.weight"]
        names[f"after_{sublayer}.input_bias"] = [f"{theirs}.bias"]
    return names


LAYER_NAMES = layer_names()


def from_pretrained(name: str | Path) -> Marian:
    """An OPUS-MT model in evaluation mode.

    `name` is a Hugging Face name, or a folder with config.json and model.safetensors. The model
    takes the published token ids, and a target starts with the config's decoder_start_token_id.
    """
    config = load_json(name)
    if config.get("model_type") != "marian":
        raise ValueError(f"{name} is not a Marian: its model_type is {config.get('model_type')!r}")
    weights = load_weights(name)
    try:
        architecture = architecture_of(config)
        copies = ["model.decoder.embed_tokens.weight", "lm_head.weight"]
        if not architecture["source_vocabulary_size"]:
            copies = ["model.shared.weight", "model.encoder.embed_tokens.weight", *copies]
        table = weights[copies[0]] = first_of(weights, *copies)
        architecture["tie_embeddings"] = np.array_equal(weights.get("lm_head.weight", table), table)
        bias = weights.get("final_logits_bias", np.zeros(len(table), np.float32))
        weights["final_logits_bias"] = bias.ravel()
        model = Marian(len(table), **architecture)
        copy_published(weights, model)
    except KeyError as missing:
        raise ValueError(f"{name} is not a whole Marian: it has no {missing}") from None
    except TypeError as error:
        raise ValueError(f"the config.json of {name} has a wrong value: {error}") from None
    model.architecture = architecture  # what a fine-tuning run rebuilds it from
    return model.eval()


def architecture_of(config: dict[str, Any]) -> dict[str, Any]:
    for key in ("attention_heads", "ffn_dim"):
        if config[f"encoder_{key}"] != config[f"decoder_{key}"]:
            raise ValueError(f"Marian: encoder_{key} and decoder_{key} must be equal")
    activation = str(config.get("activation_function", "gelu"))
    is_shared = config.get("share_encoder_decoder_embeddings", True)
    return {
        "source_vocabulary_size": None if is_shared else config["vocab_size"],
        "width": config["d_model"],
        "hidden_width": config["encoder_ffn_dim"],
        "heads": config["encoder_attention_heads"],
        "encoder_layers": config["encoder_layers"],
        "decoder_layers": config["decoder_layers"],
        "activation": "silu" if activation == "swish" else activation,
        "dropout": config.get("dropout", 0.1),
        "attention_dropout": config.get("attention_dropout", 0.0),
        "activation_dropout": config.get("activation_dropout", 0.0),
        "scale_embeddings": config.get("scale_embedding", False),
    }
