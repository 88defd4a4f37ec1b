"""The workloads as PyTorch modules, from a batch to its loss."""

from collections.abc import Iterable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.agreement import Outcome
from benchmarks.workloads import CLASSES, DROPOUT, LABEL_SMOOTHING, Images, Text

PAD = 0

Part = tuple[Sequence[Tensor], float]  # some of a batch, and its share of the labels


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, load: Text, decoder: bool) -> None:
        super().__init__()
        d = load.width
        self.heads, self.decoder, self.dropout = load.heads, decoder, nn.Dropout(DROPOUT)
        self.own_norm, self.qkv, self.out = nn.LayerNorm(d), nn.Linear(d, 3 * d), nn.Linear(d, d)
        if decoder:
            self.cross_norm = nn.LayerNorm(d)
            self.q, self.kv, self.cross_out = nn.Linear(d, d), nn.Linear(d, 2 * d), nn.Linear(d, d)
        self.up_norm = nn.LayerNorm(d)
        self.up, self.down = nn.Linear(d, load.hidden_width), nn.Linear(load.hidden_width, d)

    def attend(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool) -> Tensor:
        q, k, v = (t.unflatten(-1, (self.heads, -1)).transpose(1, 2) for t in (q, k, v))
        y = F.scaled_dot_product_attention(q, k, v, mask, DROPOUT if self.training else 0.0, causal)
        return y.transpose(1, 2).flatten(2)

    def forward(self, x: Tensor, mask: Tensor | None, memory: Tensor | None = None) -> Tensor:
        q, k, v = self.qkv(self.own_norm(x)).chunk(3, -1)
        own = self.attend(q, k, v, None if self.decoder else mask, self.decoder)
        x = x + self.dropout(self.out(own))
        if self.decoder:
            k, v = self.kv(memory).chunk(2, -1)
            cross = self.attend(self.q(self.cross_norm(x)), k, v, mask, False)
            x = x + self.dropout(self.cross_out(cross))
        return x + self.dropout(self.down(F.relu(self.up(self.up_norm(x)))))


class TranslationLoss(nn.Module):  # type: ignore[misc]
    """Source (B, S) and target (B, T + 1). `stream` is the dtype of the residual stream."""

    def __init__(self, load: Text, masked: bool, stream: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.masked, self.stream, self.scale = masked, stream, load.width**0.5
        self.table = nn.Parameter(torch.randn(load.vocabulary_size, load.width) / self.scale)
        self.positions = nn.Buffer(torch.randn(2 * load.longest, load.width))
        self.dropout = nn.Dropout(DROPOUT)
        self.encoder = nn.ModuleList(Block(load, False) for _ in range(load.layers))
        self.encoder_norm = nn.LayerNorm(load.width)
        self.decoder = nn.ModuleList(Block(load, True) for _ in range(load.layers))
        self.decoder_norm = nn.LayerNorm(load.width)

    def embed(self, ids: Tensor) -> Tensor:
        x = F.embedding(ids, self.table) * self.scale + self.positions[: ids.shape[1]]
        return self.dropout(x.to(self.stream))

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        mask = (source != PAD)[:, None, None] if self.masked else None
        memory, x = self.embed(source), self.embed(target[:, :-1])
        for block in self.encoder:
            memory = block(memory, mask)
        memory = self.encoder_norm(memory)
        for block in self.decoder:
            x = block(x, mask, memory)
        logits = F.linear(self.decoder_norm(x), self.table).flatten(0, 1)
        labels = target[:, 1:].flatten()
        return F.cross_entropy(logits, labels, ignore_index=PAD, label_smoothing=LABEL_SMOOTHING)


class ImageLoss(nn.Module):  # type: ignore[misc]
    def __init__(self, load: Images) -> None:
        super().__init__()
        from torchvision.models.resnet import Bottleneck, ResNet

        self.net = ResNet(Bottleneck, load.blocks, CLASSES).to(memory_format=torch.channels_last)

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(self.net(images), labels)


def outcome(model: nn.Module, parts: Iterable[Part], device: str, bfloat16: bool) -> Outcome:
    model.to(device).zero_grad()
    total = 0.0
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        for batch, share in parts:
            with torch.autocast(device, torch.bfloat16, enabled=bfloat16):
                loss = model(*(x.to(device) for x in batch)) * share
            loss.backward()
            total += loss.item()
    return Outcome(total, {name: x.grad.cpu().numpy() for name, x in model.named_parameters()})
