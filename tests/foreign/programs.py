"""Other people's models, optimizers and training loops, chosen for their popularity.

Each program is a function that returns a Case. It is run once by PyTorch and once by minigrad, so
its data come from NumPy, and its sizes are small and its dropout off.
"""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pkgutil import resolve_name as found

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

STEPS = 6
PROGRAMS = {}


@dataclass
class Case:
    model: nn.Module
    batch: Callable  # from NumPy's generator to the arguments of `forward`
    forward: Callable = lambda model, *batch: model(*batch)
    optimizer: Callable = lambda parameters: torch.optim.SGD(parameters, 0.01, momentum=0.9)
    after_step: Callable = lambda model, optimizer: lambda: None  # makes what follows each update
    asks_if_compiled: bool = False  # and then calculates in another way, with other rounding
    loop: Callable | None = None  # (model, batches): a library's own loop, in place of ours


def program(function):
    PROGRAMS[function.__name__] = function
    return function


def floats(*shape):
    return lambda rng: [torch.tensor(rng.standard_normal(shape, np.float32))]


def tokens(*shape):
    return lambda rng: [torch.tensor(rng.integers(3, 50, shape))]


def both(*makers):
    return lambda rng: [x for make in makers for x in make(rng)]


def padding(rng):
    return [torch.tensor((np.arange(8) < [[8], [rng.integers(4, 8)]]).astype(np.int64))]


def without_dropout(model):
    for module in model.modules():
        if isinstance(module, nn.Dropout):
            module.p = 0.0
    return model


# transformers

SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
SMALL |= {"intermediate_size": 48}
TEXT = SMALL | {"vocab_size": 50, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}


def pretrained(name, **settings):
    kind = found(f"transformers.{name}")
    return without_dropout(kind(kind.config_class(**settings)))


def with_labels(model, ids, mask):
    output = model(input_ids=ids, attention_mask=mask, labels=ids)
    return output.logits, output.loss


def language_model(name, **settings):
    return lambda: Case(pretrained(name, **settings), both(tokens(2, 8), padding), with_labels)


PROGRAMS |= {
    "transformers_bert": language_model("BertForMaskedLM", **TEXT),
    "transformers_gpt2": language_model("GPT2LMHeadModel", **TEXT),
    "transformers_llama": language_model("LlamaForCausalLM", **TEXT, num_key_value_heads=2),
    "transformers_qwen3": language_model("Qwen3ForCausalLM", **TEXT, num_key_value_heads=2),
    "transformers_t5": language_model(
        "T5ForConditionalGeneration",
        vocab_size=50,
        d_model=32,
        d_kv=8,
        d_ff=48,
        num_layers=2,
        num_heads=4,
        dropout_rate=0.0,
        decoder_start_token_id=0,
    ),
}


@program
def transformers_vit():
    model = pretrained("ViTForImageClassification", **SMALL, image_size=16, patch_size=4)
    return Case(model, floats(2, 3, 16, 16), lambda model, x: model(x).logits)


@program
def transformers_clip():
    vision = SMALL | {"image_size": 16, "patch_size": 4}
    model = pretrained("CLIPModel", text_config=TEXT, vision_config=vision, projection_dim=8)
    batch = both(tokens(2, 8), floats(2, 3, 16, 16))
    return Case(model, batch, lambda model, *batch: model(*batch).logits_per_image / 10)


@program
def transformers_whisper():
    sides = {"layers": 2, "attention_heads": 4, "ffn_dim": 48}
    sizes = {f"{side}_{key}": sides[key] for side in ("encoder", "decoder") for key in sides}
    ids = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0, "decoder_start_token_id": 1}
    model = pretrained(
        "WhisperForConditionalGeneration",
        vocab_size=50,
        d_model=32,
        num_mel_bins=8,
        max_source_positions=10,
        **sizes,
        **ids,
    )
    batch = both(floats(2, 8, 20), tokens(2, 8))
    return Case(model, batch, lambda model, x, ids: model(x, decoder_input_ids=ids).logits)


@program
def transformers_from_pretrained():
    model = pretrained("GPT2LMHeadModel", **TEXT)
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        model = without_dropout(type(model).from_pretrained(folder)).train()
    return Case(model, both(tokens(2, 8), padding), with_labels)


@program
def peft():
    settings = found("peft.LoraConfig")(r=2, task_type="CAUSAL_LM")
    model = found("peft.get_peft_model")(pretrained("LlamaForCausalLM", **TEXT), settings)
    return Case(model, both(tokens(2, 8), padding), with_labels)


# timm and torchvision


def image_model(path, *args, size=64, **settings):
    def build():
        model = without_dropout(found(path)(*args, **settings))
        # In float32, rounding puts the odd ReLU on the other side of zero. Batch norm over a few
        # pixels then spreads that through all gradients, so those models are compared in float64.
        has_norms = any(isinstance(module, nn.BatchNorm2d) for module in model.modules())
        dtype, slow = (
            torch.float64 if has_norms else torch.float32,
            partial(torch.optim.SGD, lr=1e-3),
        )
        return Case(
            model.to(dtype), floats(4, 3, size, size), lambda model, x: model(x.to(dtype)), slow
        )

    return build


timm = partial(image_model, "timm.create_model", num_classes=10)
PROGRAMS |= {
    "timm_vit": timm("vit_tiny_patch16_224", img_size=64, depth=2),
    "timm_convnext": timm("convnext_atto"),
    "timm_efficientnet": timm("efficientnet_b0"),
    "timm_swin": timm(
        "swin_tiny_patch4_window7_224",
        img_size=56,
        size=56,
        embed_dim=24,
        depths=(2, 2),
        num_heads=(2, 4),
        drop_path_rate=0.0,
    ),
    "torchvision_resnet": image_model("torchvision.models.resnet18", num_classes=10),
    "torchvision_mobilenet": image_model("torchvision.models.mobilenet_v3_small", num_classes=10),
    "torchvision_densenet": image_model("torchvision.models.DenseNet", 8, (2, 2), 16),
    "torchvision_vit": image_model("torchvision.models.VisionTransformer", 64, 16, 2, 4, 32, 48),
    # Models of other authors
    "vit_pytorch": image_model(
        "vit_pytorch.ViT",
        image_size=64,
        patch_size=16,
        num_classes=10,
        dim=32,
        depth=2,
        heads=2,
        mlp_dim=48,
    ),
    "efficientnet_pytorch": image_model(
        "efficientnet_pytorch.EfficientNet.from_name",
        "efficientnet-b0",
        num_classes=10,
        image_size=64,
        drop_connect_rate=0.0,
    ),
    "segmentation_models_unet": image_model(
        "segmentation_models_pytorch.Unet", "resnet18", encoder_weights=None
    ),
    "pytorch_tcn": lambda: Case(found("pytorch_tcn.TCN")(4, [8, 8], dropout=0.0), floats(2, 4, 16)),
}


@program
def torchvision_transforms():
    v2 = found("torchvision.transforms.v2")
    steps = v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Resize(12), v2.CenterCrop(8)
    transform = v2.Compose([*steps, v2.RandomRotation((20, 20)), v2.Normalize([0.5], [0.2])])

    def batch(rng):
        return [
            torch.stack([transform(x) for x in rng.integers(256, size=(2, 20, 30, 3), dtype="B")])
        ]

    return Case(nn.Conv2d(3, 2, 3), batch)


@program
def diffusers_unet():
    model = found("diffusers.UNet2DModel")(
        block_out_channels=(32, 32),
        layers_per_block=1,
        down_block_types=("DownBlock2D", "AttnDownBlock2D"),
        up_block_types=("AttnUpBlock2D", "UpBlock2D"),
    )
    return Case(model, both(floats(2, 3, 8, 8), tokens(2)), lambda model, *xs: model(*xs).sample)


@program
def torch_geometric_sage():
    edges = torch.tensor([[0, 1, 1, 2, 3], [1, 0, 2, 1, 2]])
    model = found("torch_geometric.nn.GraphSAGE")(4, 8, 2)
    return Case(model, floats(4, 4), lambda model, x: model(x, edges))


@program
def x_transformers():
    layers = found("x_transformers.Decoder")(dim=32, depth=2, heads=2, rotary_pos_emb=True)
    wrapper = found("x_transformers.TransformerWrapper")
    return Case(wrapper(num_tokens=50, max_seq_len=8, attn_layers=layers), tokens(2, 8))


@program
def mambapy():
    config = found("mambapy.mamba.MambaConfig")(d_model=16, n_layers=2)
    return Case(found("mambapy.mamba.Mamba")(config), floats(2, 8, 16))


@program
def ncps():
    return Case(found("ncps.torch.CfC")(4, 8), floats(2, 5, 4), lambda model, x: model(x)[0])


@program
def pytorch_crf():
    model = found("torchcrf.CRF")(50, batch_first=True)
    batch = both(floats(2, 8, 50), tokens(2, 8))
    return Case(model, batch, lambda model, *batch: model(*batch, reduction="token_mean"))


@program
def torchdiffeq():
    odeint = found("torchdiffeq.odeint")

    def forward(model, x):
        times = torch.linspace(0, 1, 4)
        return odeint(lambda t, y: model(y), x, times, method="rk4")

    return Case(nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 4)), floats(2, 4), forward)


@program
def pytorch_msssim():
    similarity = found("pytorch_msssim.SSIM")(data_range=1.0)
    model = nn.Conv2d(3, 3, 3, padding=1)
    return Case(model, floats(2, 3, 16, 16), lambda model, x: similarity(model(x), x))


@program
def loralib():
    model = nn.Sequential(
        found("loralib.Linear")(8, 8, r=2), nn.ReLU(), found("loralib.Linear")(8, 4, r=2)
    )
    found("loralib.mark_only_lora_as_trainable")(model)
    return Case(model, floats(4, 8))


@program
def rotary_embedding():
    model = nn.Sequential(nn.Linear(8, 8), found("rotary_embedding_torch.RotaryEmbedding")(4))
    return Case(
        model, floats(2, 2, 5, 8), lambda model, x: model[1].rotate_queries_or_keys(model[0](x))
    )


@program
def entmax():
    entmax15 = found("entmax.entmax15")
    return Case(nn.Linear(8, 8), floats(4, 8), lambda model, x: entmax15(model(x)))


# Optimizers


def perceptron():
    return nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 4))


def deep_perceptron():
    """Inside a step, a Module with fewer than twelve operations gets no replay of its own."""
    blocks = [nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), nn.GELU()) for _ in range(4)]
    return nn.Sequential(*blocks, perceptron())


def optimizer(path, asks_if_compiled=False, **settings):
    def make(parameters):
        made = found(path)(parameters, **settings)
        getattr(made, "train", lambda: None)()
        return made

    return lambda: Case(
        deep_perceptron(), floats(4, 8), optimizer=make, asks_if_compiled=asks_if_compiled
    )


PROGRAMS |= {
    "lion": optimizer("lion_pytorch.Lion", lr=0.01, weight_decay=0.1),
    "schedule_free": optimizer("schedulefree.AdamWScheduleFree", lr=0.01),
    "prodigy": optimizer("prodigyopt.Prodigy", d0=1e-3),
    "adabelief": optimizer("adabelief_pytorch:AdaBelief", lr=0.01, print_change_log=False),
    "madgrad": optimizer("madgrad.MADGRAD"),
    "ranger": optimizer("pytorch_ranger.Ranger", lr=0.01),
    "torch_optimizer_lamb": optimizer("torch_optimizer.Lamb", lr=0.01),
    "pytorch_optimizer_adamp": optimizer("pytorch_optimizer.AdamP", lr=0.01),
    "transformers_adafactor": optimizer("transformers.optimization.Adafactor"),
    "timm_lamb": optimizer("timm.optim.Lamb", asks_if_compiled=True, lr=0.01),
}


# Training loops and their parts


@program
def ema_pytorch():
    model = nn.ModuleDict({"online": (online := perceptron())})
    model["ema"] = found("ema_pytorch.EMA")(
        online, update_after_step=1, update_every=1, include_online_model=False
    )
    return Case(
        model,
        floats(4, 8),
        lambda model, x: model["online"](x),
        after_step=lambda model, _: model["ema"].update,
    )


@program
def pytorch_warmup():
    def after_step(model, optimizer):
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
        warmup = found("pytorch_warmup.LinearWarmup")(optimizer, 3)

        def step():
            with warmup.dampening():
                schedule.step()

        return step

    return Case(perceptron(), floats(4, 8), after_step=after_step)


@program
def ignite():
    def loop(model, batches):
        adam = torch.optim.Adam(model.parameters(), 0.01)
        trainer = found("ignite.engine.create_supervised_trainer")(model, adam, F.mse_loss)
        trainer.run(batches, max_epochs=2)

    return Case(perceptron(), both(floats(4, 8), floats(4, 4)), loop=loop)


@program
def lightning():
    def loop(model, batches):
        class Regression(found("pytorch_lightning.LightningModule")):
            def training_step(self, batch):
                return F.mse_loss(self.model(batch[0]), batch[1])

            def configure_optimizers(self):
                return torch.optim.Adam(self.parameters(), 0.01)

        module = Regression()
        module.model = model
        quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
        trainer = found("pytorch_lightning.Trainer")(accelerator="cpu", max_epochs=2, **quiet)
        trainer.fit(module, torch.utils.data.DataLoader(batches, batch_size=None))

    return Case(perceptron(), both(floats(4, 8), floats(4, 4)), loop=loop)


@program
def transformers_trainer():
    def loop(model, batches):
        rows = [{"input_ids": ids, "labels": ids} for (ids,) in batches]
        with tempfile.TemporaryDirectory() as folder:
            # One batch holds all rows, so that the order in which they are drawn does not matter.
            settings = found("transformers.TrainingArguments")(
                folder,
                per_device_train_batch_size=len(rows),
                num_train_epochs=STEPS,
                learning_rate=1e-3,
                save_strategy="no",
                report_to=[],
                use_cpu=True,
            )
            found("transformers.Trainer")(model, settings, train_dataset=rows).train()

    return Case(pretrained("LlamaForCausalLM", **TEXT), tokens(8), loop=loop)
