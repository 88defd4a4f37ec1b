"""`automatic: true`: settings that suit the size of the corpus and the device."""

import math
from typing import Any, NamedTuple

from minigrad.backend.devices import CPU, Device
from minigrad.data.text import Block
from minigrad.data.tokenizers import RESERVED
from minigrad.tasks.translation.config import TranslationConfig
from minigrad.tasks.translation.data import open_corpus
from minigrad.training.storage.folder import RunFolder

BYTES_PER_TOKEN = 4.5  # about, for subwords
VALIDATION_PAIRS, VALIDATION_SHARE = 1000, 0.05  # the most that are held out
VALIDATIONS, PATIENCE = 25, 5
FEWEST_STEPS, MOST_STEPS = 1000, 300_000
MOST_TOKENS_ON_CPU = 15_000_000  # in a whole run


class Scale(NamedTuple):
    """A model, and how to train it."""

    width: int
    hidden_width: int
    heads: int
    layers: int  # on each side
    norm_first: bool
    dropout: float
    lr: float
    epochs: int
    batch_tokens: int  # at most
    vocabulary_size: int  # at most


# By the most tokens that a side of the corpus may have. The first is the multi30k recipe's model,
# and the last is the Transformer base.
ON_GPU = {
    1_000_000: Scale(128, 256, 4, 4, False, 0.3, 5e-3, 190, 8192, 8000),
    4_000_000: Scale(256, 1024, 4, 6, True, 0.3, 2e-3, 80, 8192, 12_000),
    20_000_000: Scale(512, 1024, 8, 6, True, 0.3, 1e-3, 50, 8192, 16_000),
    math.inf: Scale(512, 2048, 8, 6, True, 0.1, 1e-3, 20, 16_384, 32_000),
}
# A CPU has time for few updates, so it gets a shallow pre-norm model with little dropout.
ON_CPU = Scale(128, 512, 4, 2, True, 0.15, 3e-3, 25, 2048, 4000)

FINE_TUNING_EPOCHS, FINE_TUNING_BATCH = 5, 2048
FINE_TUNING_RATES = {"t5": 3e-4, "marian": 5e-5}


class Size(NamedTuple):
    pairs: int
    tokens: float  # on one side
    characters: int  # different ones


def choose_settings(config: TranslationConfig, device: Device) -> dict[str, Any]:
    """Values by their dotted keys. A run that has begun keeps its own, even on another device."""
    chosen = settings_for(config, _measure(config), device)
    run = RunFolder(config.output)
    if run.manifest.exists() and run.checkpoints.steps():
        stored = run.read_config()
        for key in chosen:
            section, name = key.split(".")
            chosen[key] = stored.get(section, {}).get(name, chosen[key])
    return chosen


def settings_for(config: TranslationConfig, size: Size, device: Device) -> dict[str, Any]:
    """Each choice follows from those of the user's own settings on which it depends."""
    data, training = config.data, config.training
    scale = next(scale for most, scale in ON_GPU.items() if size.tokens <= most)
    scale = ON_CPU if device == CPU else scale
    if config.model.pretrained:
        rate = FINE_TUNING_RATES.get(config.model.name, 1e-4)
        scale = scale._replace(lr=rate, epochs=FINE_TUNING_EPOCHS, batch_tokens=FINE_TUNING_BATCH)

    # A small corpus gets small batches, so that an epoch has 16 updates or more.
    batch = min(scale.batch_tokens, 2 ** int(math.log2(max(size.tokens / 16, 256))))
    batch = data.batch_tokens if "batch_tokens" in data.model_fields_set else batch
    seen = min(scale.epochs * size.tokens, MOST_TOKENS_ON_CPU if device == CPU else math.inf)
    fewest = FEWEST_STEPS // 10 if config.model.pretrained else FEWEST_STEPS
    steps = int(round(min(max(seen / batch / (training.accumulate or 1), fewest), MOST_STEPS), -2))
    steps = training.steps if "steps" in training.model_fields_set else steps
    chosen: dict[str, Any] = {
        "data.batch_tokens": batch,
        "data.group_by_length": device == CPU,
        "optimizer.lr": scale.lr,
        "schedule.name": "cosine",
        "schedule.warmup_steps": min(steps // (10 if scale.norm_first else 5), 4000),
        "training.steps": steps,
        "training.validate_every": max(steps // VALIDATIONS, 1),
    }
    if config.optimizer.name not in ("sgd", "adadelta", "adafactor", "adagrad", "rmsprop"):
        chosen |= {"optimizer.betas": [0.9, 0.98], "optimizer.weight_decay": 0.0}

    has_validation = bool(data.valid or data.hold_out)
    if not has_validation and "hold_out" not in data.model_fields_set:
        chosen["data.hold_out"] = float(
            f"{min(VALIDATION_PAIRS / size.pairs, VALIDATION_SHARE):.3g}"
        )
        has_validation = True
    if has_validation and training.average_last == 1:
        chosen["training.patience"] = PATIENCE
    return chosen if config.model.pretrained else chosen | _new_model(config, size, scale)


def _new_model(config: TranslationConfig, size: Size, scale: Scale) -> dict[str, Any]:
    chosen: dict[str, Any] = {}
    if config.tokenizer.name == "sentencepiece" and not config.tokenizer.model:
        # Every character and byte takes an id, and there must be some left for longer pieces.
        needed = RESERVED + 256 + len(config.tokenizer.whole_tokens) + size.characters * 3 // 2
        wanted = max(min(15 * math.sqrt(size.tokens), scale.vocabulary_size), needed)
        chosen["tokenizer.vocabulary_size"] = 8 * math.ceil(wanted / 8)
    if config.model.name == "transformer":
        for key in ("width", "hidden_width", "heads", "norm_first", "dropout"):
            chosen[f"model.{key}"] = getattr(scale, key)
        chosen["model.encoder_layers"] = chosen["model.decoder_layers"] = scale.layers
    return chosen


def _measure(config: TranslationConfig) -> Size:
    characters = set(config.data.source_prefix)

    def look(block: Block) -> None:
        characters.update(*map("".join, block))

    surveys = [open_corpus(split, key, look).survey for key, split in config.data.corpora.items()]
    bytes_per_token = 1 if config.tokenizer.name == "character" else BYTES_PER_TOKEN
    tokens = sum(survey.size for survey in surveys) / 2 / bytes_per_token
    return Size(sum(survey.pairs for survey in surveys), tokens, len(characters))
