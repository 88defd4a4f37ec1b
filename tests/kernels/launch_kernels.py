"""Launch our kernels at small, ragged sizes, as a subject for compute-sanitizer.

    compute-sanitizer --tool racecheck python tests/kernels/launch_kernels.py

It ends by naming the formulas whose kernels ran. With the argument `cpu`, none does.
"""

import sys

import minigrad as mg
import minigrad.functional as F
from minigrad import nn, optim
from minigrad.backend import replacements
from minigrad.functional.indexing.sorting import likeliest
from minigrad.functional.losses.r_drop import r_drop_loss
from minigrad.models.transformer import Transformer

DEVICE = sys.argv[1] if sys.argv[1:] else "cuda"


def randn(*shape, dtype=mg.bfloat16):
    return mg.randn(*shape, device=DEVICE).to(dtype).requires_grad_()


def weights(*shape):
    return randn(*shape, dtype=mg.float32)


def backward(y):
    y.backward(mg.ones_like(y))


def attention():
    queries, others = (
        mg.Sequences.from_lengths(lengths, capacity=200, max_sequences=11).to(DEVICE)
        for lengths in ([1, 16, 0, 33, 5, 2, 70, 15], [9, 1, 40, 0, 17, 3, 70, 32])
    )
    for width, dropout in [(32, 0.0), (64, 0.2), (128, 0.2)]:
        for mask in (mg.Mask(queries, queries, causal=True), mg.Mask(queries, others)):
            backward(F.packed_attention(*[randn(200, 2, width) for _ in "qkv"], mask, dropout))
        listed = mg.randint(-1, 200, (200, 11), device=DEVICE)
        F.gathered_attention(*[randn(200, 2, width).detach() for _ in "qkv"], listed)


def rows():
    for count, width in [(301, 128), (70, 512), (9, 1501)]:
        x, residual, gain = randn(count, width), randn(count, width), weights(width)
        joined = F.add_layer_norm(x, residual, width, gain, gain, input_bias=gain, dropout_p=0.3)
        backward(sum(joined) + F.layer_norm(x, width))
        backward(x.softmax(1) + x.log_softmax(1) + F.dropout(x, 0.25))
        x.detach().topk(5, 1)
        likeliest(x.detach(), x.detach(), x[0] > 1, 5)
    for count in (70, 20_001):
        backward(F.feed_forward(randn(count, 8), randn(136, 8), randn(136), randn(392, 136)))
    for classes in (1000, 32768, 50_257):
        labels = mg.randint(0, classes, (20,), device=DEVICE)
        backward(F.cross_entropy(randn(20, classes), labels, label_smoothing=0.1))
        backward(r_drop_loss(randn(20, classes), randn(20, classes), labels, 3.0))
    backward(F.linear_relu(randn(2100, 8), randn(2056, 8), randn(2056)))
    labels = mg.randint(0, 33_000, (1030,), device=DEVICE)
    backward(F.linear_cross_entropy(randn(1030, 8) * 9, randn(33_000, 8), labels))
    backward(F.embedding(mg.randint(0, 300, (5001,), device=DEVICE), randn(300, 64)))


def indices():
    x, places = randn(301, 24), mg.randint(-301, 301, (5001,), device=DEVICE)
    backward(x[places] + x[places, places % 24, None])
    backward(x.index_add(0, places[:999].abs() % 301, randn(999, 24)))
    backward(x.clone().index_add_(0, places[:999].abs() % 301, randn(999, 24)))
    backward(x.scatter(1, mg.randint(24, (301, 7), device=DEVICE), randn(301, 7)))
    written = x.clone()
    written[places] = x[places, 3, None]
    backward(written)
    (mg.randn(3, 100_001, device=DEVICE) > 1).nonzero()


def generated():
    """Each frame of the generator, eager and fused."""

    def gradients(x, gain):
        y = mg.cat([x.tanh()[:, 1:], x.T.T * gain], 1).float()
        y = y * (y.square().mean(1, True) + 1).rsqrt() - y.amax(0)
        return mg.grad(y.sum(), [x, gain])

    compiled = mg.compile(gradients)
    for count, width in [(301, 129), (5001, 256), (3, 9001)]:
        x, gain = randn(count, width), weights(width)
        for _ in range(2):
            compiled(x, gain)


def images():
    x, residual = randn(9, 24, 9, 9), randn(9, 24, 9, 9)
    y = F.batch_norm_relu(x, None, None, weights(24), weights(24), True, residual=residual)
    y = F.avg_pool2d(F.max_pool2d(y, 3, 2, 1), 2)
    backward(F.interpolate(y, scale_factor=2, mode="bilinear"))


def sparse():
    matrix = mg.sparse.from_dense((mg.rand(40, 50, device=DEVICE) > 0.8).float())
    backward(matrix.with_values(weights(matrix.nnz)) @ weights(50, 33))


def updates():
    model = Transformer(300, width=128, heads=2, encoder_layers=1, decoder_layers=1).to(DEVICE)
    tokens = mg.Tokens.packed([range(4, 4 + n) for n in (5, 33, 17, 2)], capacity=64).to(DEVICE)
    for optimizer in (optim.AdamW(model.parameters()), optim.SGD(model.parameters(), 0.1, 0.9)):
        with mg.autocast():
            loss = model.loss(tokens, tokens, tokens.ids.long(), 0.1)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()


if __name__ == "__main__":
    with replacements.observe() as calls:
        for part in (attention, rows, indices, generated, images, sparse, updates):
            print(part.__name__, flush=True)
            part()
    mg.ones(1, device=DEVICE).item()  # waits for the device
    print(*sorted({call.formula for call in calls if not call.declined}), sep="\n")
