"""A Transformer, Marian or T5 as a CTranslate2 model, with its tokenizer and a script."""

import json
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from minigrad.autograd import Variable
from minigrad.data.errors import InputError
from minigrad.data.normalization import BLANK_CATEGORIES, INVISIBLE
from minigrad.data.published_tokenizers import Pieces, Unigram
from minigrad.data.tokenizers import RESERVED, Subwords, Symbols, any_of
from minigrad.models.marian import Marian
from minigrad.models.t5 import T5
from minigrad.models.transformer import sinusoids
from minigrad.tasks.translation.translator import Translator
from minigrad.tasks.translation.vocabulary import Side, Vocabulary

RULED_OUT = -1e4  # added to the logit of a token that no output may hold; it fits in float16
FEWEST_POSITIONS, MOST_POSITIONS = 1024, 16_384  # in the table of sinusoids


def write(translator: Translator, folder: Path, quantization: str | None) -> None:
    try:
        from ctranslate2 import specs
    except ImportError:
        raise InputError(
            "this format takes the ctranslate2 extra: "
            "in minigrad's checkout, run pip install -e '.[ctranslate2]'"
        ) from None
    model, vocabulary, config = translator.model, translator.vocabulary, translator.config
    # The most tokens in the output, for each length that a source may have.
    lengths = range(min(config.data.max_length + 1, MOST_POSITIONS))
    limits = [min(translator.output_limit(n), MOST_POSITIONS - 1) for n in lengths]
    positions = max(FEWEST_POSITIONS, len(limits), limits[-1] + 1)
    spec = _t5(specs, model) if isinstance(model, T5) else _transformer(specs, model, positions)

    bias = np.zeros(vocabulary.target.size, np.float32)
    bias[vocabulary.target.unwritable] = RULED_OUT
    spec.decoder.projection.bias = bias + (
        _array(model.output_bias) if isinstance(model, Marian) else 0
    )
    source, target = _names(vocabulary.source), _names(vocabulary.target)
    spec.register_source_vocabulary(source)
    spec.register_target_vocabulary(target)
    start, end, unknown = (target[mark] for mark in vocabulary.marks)
    spec.config.bos_token = spec.config.decoder_start_token = start
    spec.config.eos_token, spec.config.unk_token = end, unknown
    # Those who know a published model use it with a tokenizer that adds the end itself.
    spec.config.add_source_eos = config.tokenizer.name != "pretrained"
    spec.validate()
    spec.optimize(quantization)
    spec.save(str(folder))

    for name, content in vocabulary.files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    settings = {
        "source": _side(vocabulary, "source"),
        "target": _side(vocabulary, "target"),
        "prefix": config.data.source_prefix,
        "lowercase_source": config.tokenizer.lowercase_source,
        "whole_tokens": any_of(config.tokenizer.whole_tokens),
        "invisible": INVISIBLE.pattern,
        "blank_categories": sorted(BLANK_CATEGORIES),
        "decoding": config.decoding.model_dump(
            exclude={"length_ratio", "length_margin", "max_length"}
        ),
        "output_limits": limits,
    }
    if isinstance(vocabulary.source, Unigram):  # In this copy, a literal </s> is text.
        (folder / "tokenizer.json").write_bytes(vocabulary.source.content)
    (folder / "translate.json").write_text(json.dumps(settings, indent=2) + "\n", "utf-8")
    script = resources.files("minigrad.export") / "standalone.py"
    (folder / "translate.py").write_bytes(script.read_bytes())


def _transformer(specs: Any, model: Any, positions: int) -> Any:
    """Marian has the same layers."""
    first, is_marian = model.encoder.layers[0], isinstance(model, Marian)
    norm_first = first.after_self_attention.norm_first
    activation = first.feed_forward.activation if is_marian else "relu"
    spec = specs.TransformerSpec.from_config(
        (len(model.encoder.layers), len(model.decoder.layers)),
        first.self_attention.heads,
        pre_norm=norm_first,
        activation=specs.Activation[{"relu": "RELU", "silu": "SWISH", "gelu": "GELU"}[activation]],
    )
    waves = _array(sinusoids(positions, model.source_embedding))
    has_positions = is_marian or model.sinusoidal_positions
    for theirs, ours in [(spec.encoder, model.encoder), (spec.decoder, model.decoder)]:
        theirs.position_encodings.encodings = waves if has_positions else np.zeros_like(waves)
        theirs.scale_embeddings = not is_marian or model.embedding_scale != 1
        _copy_stack(theirs, ours, norm_first)
    spec.encoder.embeddings[0].weight = _array(model.source_embedding)
    spec.decoder.embeddings.weight = _array(model.target_embedding)
    spec.decoder.projection.weight = _array(model.output_embedding)
    return spec


def _copy_stack(stack_spec: Any, stack: Any, norm_first: bool) -> None:
    their_norms, our_norms = [], []

    def copy(spec: Any, linear_specs: list[Any], linears: list[Any], join: Any) -> None:
        for linear_spec, linear in zip(linear_specs, linears, strict=True):
            linear_spec.weight = _array(linear.weight)
            linear_spec.bias = _array(join.input_bias if linear is linears[-1] else linear.bias)
        their_norms.append(spec.layer_norm)
        our_norms.append(join)

    for spec, layer in zip(stack_spec.layer, stack.layers, strict=True):
        own, forward = layer.self_attention, layer.feed_forward
        linears = [own.query_key_value, own.output]
        copy(spec.self_attention, spec.self_attention.linear, linears, layer.after_self_attention)
        if cross := getattr(layer, "cross_attention", None):
            linears = [cross.query, cross.key_value, cross.output]
            copy(spec.attention, spec.attention.linear, linears, layer.after_cross_attention)
        linears = [forward.widen, forward.narrow]
        copy(spec.ffn, [spec.ffn.linear_0, spec.ffn.linear_1], linears, layer.after_feed_forward)
    if norm_first:  # Each of our norms ends a sublayer, and each of theirs starts the next.
        our_norms.insert(0, stack.norm)
        their_norms.append(stack_spec.layer_norm)
    for norm_spec, norm in zip(their_norms, our_norms, strict=True):
        norm_spec.gamma, norm_spec.beta = _array(norm.weight), _array(norm.bias)


def _t5(specs: Any, model: Any) -> Any:
    first = model.encoder.layers[0]
    forward, names = (
        first.feed_forward.sublayer,
        {"relu": "RELU", "silu": "SWISH", "gelu": "GELUTanh"},
    )
    spec = specs.TransformerSpec.from_config(
        (len(model.encoder.layers), len(model.decoder.layers)),
        first.self_attention.sublayer.heads,
        activation=specs.Activation[names[forward.activation]],
        ffn_glu=forward.gate is not None,
        relative_attention_bias=True,
        rms_norm=True,
    )
    spec.config.layer_norm_epsilon = model.encoder.norm.eps
    for theirs, ours in [(spec.encoder, model.encoder), (spec.decoder, model.decoder)]:
        theirs.scale_embeddings, theirs.layer_norm.gamma = False, _array(ours.norm.weight)
        for layer_spec, layer in zip(theirs.layer, ours.layers, strict=True):
            _copy_t5_layer(layer_spec, layer, ours.position_bias)
    spec.encoder.embeddings[0].weight = spec.decoder.embeddings.weight = _array(model.embedding)
    spec.decoder.projection.weight = _array(model.output_embedding)
    if model.output_scale != 1:
        spec.decoder.scale_outputs = model.output_scale
    return spec


def _copy_t5_layer(spec: Any, layer: Any, position_bias: Any) -> None:
    own, forward = layer.self_attention.sublayer, layer.feed_forward.sublayer
    spec.self_attention.relative_attention_bias = _array(position_bias.weight)
    spec.self_attention.relative_attention_max_distance = np.int32(position_bias.max_distance)
    joined, output = spec.self_attention.linear
    joined.weight = np.concatenate([_array(own.query.weight), _array(own.key_value.weight)])
    linears = [
        (output, own.output),
        (spec.ffn.linear_0, forward.widen),
        (spec.ffn.linear_1, forward.narrow),
    ]
    norms = [(spec.self_attention, layer.self_attention), (spec.ffn, layer.feed_forward)]
    spec.self_attention.queries_scale = 1.0
    if forward.gate is not None:
        linears.append((spec.ffn.linear_0_noact, forward.gate))
    if layer.cross_attention is not None:
        cross, spec.attention.queries_scale = layer.cross_attention.sublayer, 1.0
        linears += zip(
            spec.attention.linear, [cross.query, cross.key_value, cross.output], strict=True
        )
        norms.append((spec.attention, layer.cross_attention))
    for linear_spec, linear in linears:
        linear_spec.weight = _array(linear.weight)
    for sublayer_spec, residual in norms:
        sublayer_spec.layer_norm.gamma = _array(residual.norm.weight)


def _names(side: Side) -> list[str]:
    """CTranslate2 knows tokens by name, so each needs its own. No ordinary one has a space."""
    names = list(side.names)
    if isinstance(side, Subwords | Symbols):
        names[:RESERVED] = "<pad>", "<unk>", "<s>", "</s>"
    taken: set[str] = set()
    for i in reversed(range(len(names))):  # A word such as "<s>" keeps the name, not the mark.
        if not names[i] or names[i] in taken:
            names[i] = f"<id {i}>"
        taken.add(names[i])
    return names


def _side(vocabulary: Vocabulary, name: str) -> dict[str, Any]:
    """How the script splits and joins this side's text."""
    side = getattr(vocabulary, name)
    if isinstance(side, Symbols):
        return {"kind": side.unit, "composes": side.composes}
    if isinstance(side, Unigram):
        return {"kind": "tokenizers", "file": "tokenizer.json"}
    if isinstance(side, Pieces):
        files = f"tokenizer/{name}.spm", "tokenizer/spiece.model"
        file = next(file for file in files if file in vocabulary.files)
        return {"kind": "sentencepiece", "file": file, "whole_tokens": side.whole}
    return {"kind": "sentencepiece", "file": Subwords.FILE}


def _array(x: Variable) -> Any:
    return np.ascontiguousarray(x.numpy())
