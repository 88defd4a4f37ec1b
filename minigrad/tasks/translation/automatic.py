"""`automatic: true`: settings that suit the size of the corpus and the device."""

import inspect
import math
from typing import Any, NamedTuple

from minigrad.backend.devices import CPU, Device
from minigrad.data.text import Block
from minigrad.data.tokenizers import RESERVED
from minigrad.tasks.translation.config import TranslationConfig
from minigrad.tasks.translation.data import open_corpus
from minigrad.training.components import OPTIMIZERS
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
    dropout: float
    lr: float  # AdamW's
    epochs: int
    batch_tokens: int  # at most
    vocabulary_size: int  # at most
    r_drop: float = 0.0
    muon: tuple[float, float] | None = None  # its rate and weight decay, if it takes AdamW's place


# By the most tokens that a side of the corpus may have. The first is the multi30k recipe's model,
# and the last is the Transformer base.
ON_GPU = {
    1_000_000: Scale(256, 512, 4, 4, 0.3, 2e-3, 60, 8192, 8000, 3.0, (1.2e-2, 0.15)),
    4_000_000: Scale(256, 1024, 4, 6, 0.3, 2e-3, 50, 8192, 12_000, 3.0, (6e-3, 0.1)),
    20_000_000: Scale(512, 1024, 8, 6, 0.3, 1e-3, 50, 8192, 16_000),
    math.inf: Scale(512, 2048, 8, 6, 0.1, 1e-3, 20, 16_384, 32_000),
}
# A CPU has time for few updates, so it gets a shallow model with little dropout.
ON_CPU = Scale(128, 512, 4, 2, 0.15, 3e-3, 25, 2048, 4000, 0.0, (1e-2, 0.1))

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
        places = {key: key.split(".") for key in chosen}
        # A key that the run lacks is newer than the run, which goes on with that key's default.
        return {key: stored[a][b] for key, (a, b) in places.items() if b in stored.get(a, {})}
    return chosen


def settings_for(config: TranslationConfig, size: Size, device: Device) -> dict[str, Any]:
    """Each choice follows from those of the user's own settings on which it depends."""
    data, training = config.data, config.training
    scale = next(scale for most, scale in ON_GPU.items() if size.tokens <= most)
    scale = ON_CPU if device == CPU else scale
    if config.model.pretrained:
        rate = FINE_TUNING_RATES.get(config.model.name, 1e-4)
        scale = scale._replace(lr=rate, epochs=FINE_TUNING_EPOCHS, batch_tokens=FINE_TUNING_BATCH)
    if config.model.pretrained or config.model.name != "transformer":
        scale = scale._replace(r_drop=0.0, muon=None)  # These are set for the table's own models.

    # A small corpus gets small batches, so that an epoch has 16 updates or more.
    batch = min(scale.batch_tokens, 2 ** int(math.log2(max(size.tokens / 16, 256))))
    batch = data.batch_tokens if "batch_tokens" in data.model_fields_set else batch
    seen = min(scale.epochs * size.tokens, MOST_TOKENS_ON_CPU if device == CPU else math.inf)
    fewest = FEWEST_STEPS // 10 if config.model.pretrained else FEWEST_STEPS
    steps = int(round(min(max(seen / batch / (training.accumulate or 1), fewest), MOST_STEPS), -2))
    steps = training.steps if "steps" in training.model_fields_set else steps
    is_pre_norm = config.model.arguments.get("norm_first", True)
    chosen: dict[str, Any] = {
        "data.batch_tokens": batch,
        "data.group_by_length": device == CPU,
        "schedule.name": "cosine",
        "schedule.warmup_steps": min(steps // (10 if is_pre_norm else 5), 4000),
        "training.steps": steps,
        "training.validate_every": max(steps // VALIDATIONS, 1),
        "training.r_drop": 0.0 if config.model.arguments.get("dropout") == 0 else scale.r_drop,
        **_optimizer(config, scale, batch * (training.accumulate or 1)),
    }

    has_validation = bool(data.valid or data.hold_out)
    if not has_validation and "hold_out" not in data.model_fields_set:
        chosen["data.hold_out"] = float(
            f"{min(VALIDATION_PAIRS / size.pairs, VALIDATION_SHARE):.3g}"
        )
        has_validation = True
    if has_validation and training.average_last == 1:
        chosen["training.patience"] = PATIENCE
    return chosen if config.model.pretrained else chosen | _new_model(config, size, scale)


def _optimizer(config: TranslationConfig, scale: Scale, tokens: int) -> dict[str, Any]:
    """`tokens` is the size of an update. A small one is noisier, so Muon takes a lower rate."""
    name = "muon" if scale.muon else "adamw"
    name = config.optimizer.name if "name" in config.optimizer.model_fields_set else name
    lr, decay = scale.lr, 0.0
    if name == "muon" and scale.muon:
        lr, decay = scale.muon
        lr = float(f"{lr * math.sqrt(min(tokens / scale.batch_tokens, 1)):.2g}")
    chosen: dict[str, Any] = {"name": name, "lr": lr, "decayed": "matrices" if decay else "all"}
    if "betas" in inspect.signature(OPTIMIZERS[name]).parameters:
        chosen |= {"betas": [0.9, 0.98], "weight_decay": decay}
    return {f"optimizer.{key}": value for key, value in chosen.items()}


def _new_model(config: TranslationConfig, size: Size, scale: Scale) -> dict[str, Any]:
    chosen: dict[str, Any] = {}
    if config.tokenizer.name == "sentencepiece" and not config.tokenizer.model:
        # Every character and byte takes an id, and there must be some left for longer pieces.
        needed = RESERVED + 256 + len(config.tokenizer.whole_tokens) + size.characters * 3 // 2
        wanted = max(min(15 * math.sqrt(size.tokens), scale.vocabulary_size), needed)
        chosen["tokenizer.vocabulary_size"] = 8 * math.ceil(wanted / 8)
    if config.model.name == "transformer":
        for key in ("width", "hidden_width", "heads", "dropout"):
            chosen[f"model.{key}"] = getattr(scale, key)
        chosen["model.norm_first"] = True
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
