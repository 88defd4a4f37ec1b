"""One row for each use of an operation. test_table.py runs every check on every row.

A row's function takes the library first, so that the same line runs in minigrad and in PyTorch.
Inputs are arrays, or shapes to fill with random normal numbers.
"""

import zlib
from math import inf

import numpy as np

import minigrad as mg

ROWS = []
REFUSALS = []


class Row:
    def __init__(self, name, function, inputs, torch):
        self.name, self.function, self.in_torch = name, function, torch
        rng = np.random.default_rng(zlib.crc32(name.encode()))
        self.inputs = [_filled(x, rng) for x in inputs]


def _filled(x, rng):
    if isinstance(x, tuple):
        return np.asarray(rng.normal(size=x))
    return np.asarray(x(rng) if callable(x) else x)


def row(name, function, *inputs, torch=True):
    """`torch` is a function to compare with where PyTorch has another name, or None."""
    ROWS.append(Row(name, function, inputs, function if torch is True else torch))


def refuses(name, error, words, function, *inputs):
    REFUSALS.append((Row(name, function, inputs, None), error, words))


def positive(*shape):
    return lambda rng: rng.uniform(0.5, 2, shape)


def distinct(*shape):
    """Values that stay apart in 16 bits, so that every type picks the same winners."""
    return lambda rng: (rng.permutation(int(np.prod(shape))).reshape(shape) - 5.25) / 4


def labels(high, *shape):
    return lambda rng: rng.integers(high, size=shape)


def flags(*shape):
    return lambda rng: rng.random(shape) < 0.6


def call(name, *args, **options):
    return lambda F, *inputs: getattr(F, name)(*inputs, *args, **options)


# Elementwise
UNARY = ["neg", "abs", "exp", "sin", "cos", "tanh", "sigmoid", "relu", "square", "clone"]
for shape in [(2, 3), (), (0, 2)]:
    for name in [*UNARY, "isnan", "isfinite"]:
        row(f"{name} {shape}", call(name), shape)
    for name in ["log", "sqrt", "rsqrt"]:
        row(f"{name} {shape}", call(name), positive(*shape))
for a, b in [((2, 1, 3), (2, 1)), ((), ()), ((0, 2), (2,))]:
    for name in ["add", "sub", "mul", "maximum", "minimum", "eq", "ne", "lt", "le", "gt", "ge"]:
        row(f"{name} {a} {b}", call(name), a, b)
    for name in ["div", "pow"]:
        row(f"{name} {a} {b}", call(name), positive(*a), positive(*b))
    row(f"where {a} {b}", call("where"), flags(*b), a, b)
    row(
        f"masked_fill {a} {b}",
        lambda F, x, m: F.masked_fill(x, m, 3),
        a,
        flags(*b[:-1], 1) if b else flags(),
    )
    for name in ["bitwise_and", "bitwise_or"]:
        row(f"{name} {a} {b}", call(name), flags(*a), flags(*b))
row("bitwise_not", call("bitwise_not"), flags(5))
row("add alpha", lambda F, a, b: (F.add(a, b, alpha=2), F.sub(a, b, alpha=3)), (3,), (3,))
row("numbers on the left", lambda F, x: (2 + x, 2 - x, 2 * x, 2 / x, 2**x), positive(3))
row("numbers on the right", lambda F, x: (x + 2, x - 2, x * 2, x / 2, x**3, x**0), (3,))
row(
    "clamp",
    lambda F, x: (F.clamp(x, -0.5, 0.5), F.clamp(x, 0.0), F.clamp(x, max=0.0)),
    distinct(12),
)
refuses("add", ValueError, r"add: shapes \(2,\) and \(3,\)", call("add"), (2,), (3,))
refuses("mul", TypeError, "mul: expected a Variable, but got str", lambda F, x: x * "2", (2,))
refuses("where", TypeError, "booleans", call("where"), (2,), (2,), (2,))
refuses("clamp", ValueError, "min, max or both", call("clamp"), (2,))
refuses("relu", NotImplementedError, "inplace", call("relu", inplace=True), (2,))

# Reductions
for name in ["sum", "mean", "amax", "amin"]:
    row(f"{name} all", call(name), distinct(2, 3))
    row(f"{name} dims", call(name, (2, 0)), distinct(2, 3, 2))
    row(f"{name} keepdim", call(name, -1, keepdim=True), distinct(2, 3))
    row(f"{name} 0-d", call(name, 0), ())
    row(f"{name} empty", call(name, 1), (0, 3))
    refuses(f"{name} range", IndexError, f"{name}: dim 2 is out of range", call(name, 2), (2, 3))
    refuses(f"{name} twice", ValueError, "twice", call(name, (0, -2)), (2, 3))
for name in ["max", "min", "argmax", "argmin"]:
    row(f"{name} all", call(name), distinct(2, 3))
    row(f"{name} dim", call(name, 0), distinct(3, 4))
    row(f"{name} keepdim", call(name, -1, keepdim=True), distinct(3, 4))
    row(f"{name} 0-d", call(name, 0), ())
    row(f"{name} empty", call(name, 1), (0, 3))
    refuses(name, ValueError, "no elements", call(name, 0), (0, 3))
for name in ["any", "all"]:
    row(name, lambda F, x, f=name: (getattr(F, f)(x), getattr(F, f)(x, 1, True)), flags(6, 2))
row("sum of nothing", call("sum", 0), (0, 3))
row("sum of integers", call("sum", 0), labels(9, 4, 2))
for p in [2, 1, 3, 0.5, -1, inf, -inf]:
    row(f"norm {p}", call("norm", p, 1), distinct(3, 4))
row("norm 0-d", call("norm"), ())
row("norm empty", call("norm"), (0,))
for largest in [True, False]:
    row(f"topk {largest}", call("topk", 2, 0, largest), distinct(5, 3))
row("topk 0-d", call("topk", 1), ())
row("topk empty", call("topk", 2), (0, 3))
refuses("mean", TypeError, "expected floats", call("mean"), labels(3, 2))
refuses("topk", ValueError, "cannot take 4 of 3", call("topk", 4), (3,))

# Shapes
row("reshape", call("reshape", (3, -1)), (2, 3, 2))
row("reshape 0-d", call("reshape", (1, 1)), ())
row("reshape empty", call("reshape", (-1, 3)), (0, 2))
row("flatten", lambda F, x: (F.flatten(x), F.flatten(x, 1), F.flatten(x, 0, 1)), (2, 3, 2))
row("flatten 0-d", call("flatten"), ())
row("unflatten", call("unflatten", 1, (-1, 2)), (2, 6))
row("squeeze", lambda F, x: (F.squeeze(x), F.squeeze(x, 0), F.squeeze(x, 1)), (1, 3, 1))
row("unsqueeze", lambda F, x: (F.unsqueeze(x, -1), F.unsqueeze(x, 0)), (3,))
row("permute", call("permute", (2, 0, 1)), (2, 3, 4))
row("transpose", call("transpose", 0, -1), (2, 3, 2))
row("transpose 0-d", call("transpose", 0, -1), ())
row("expand", lambda F, x: x.expand(2, -1, 3), (2, 1))
row("cat", lambda F, *xs: F.cat(xs, 1), (2, 1), (2, 0), (2, 3))
row("stack", lambda F, *xs: F.stack(xs, -1), (2,), (2,))
row("stack 0-d", lambda F, *xs: F.stack(xs), (), ())
row("split", lambda F, x: (*F.split(x, 2, 1), *F.split(x, [1, 0, 1])), (2, 5))
row("split with a piece unused", lambda F, x: F.split(x, 2)[1], (5,))
row("chunk", call("chunk", 3, -1), (2, 5))
row("chunk empty", call("chunk", 2), (0, 2))
row("unbind", call("unbind", 1), (2, 3))
refuses("reshape", ValueError, "cannot arrange 6", call("reshape", (4, -1)), (6,))
refuses("view", ValueError, "Use reshape", lambda F, x: x.T.view(6), (2, 3))
refuses("permute", ValueError, "not an order", call("permute", (0, 0)), (2, 3))
refuses("expand", ValueError, "cannot expand", lambda F, x: x.expand(3, 3), (2, 3))
refuses("cat", ValueError, "differ in no other", lambda F, *xs: F.cat(xs), (2, 1), (2, 2))
refuses("stack", ValueError, "must be equal", lambda F, *xs: F.stack(xs), (2,), (3,))
refuses("split", ValueError, "cannot split", call("split", [1, 1]), (3,))

# Indexing and editing
row("slices", lambda F, x: (x[1], x[:, 1:], x[..., None, ::2], x[-1, 0, 2]), (2, 3, 4))
row("index 0-d", lambda F, x: (x[...], x[None], x[()]), ())
row("index rows", lambda F, x, i: x[i], (3, 2), [[0, 0], [-1, 2]])
row("index no rows", lambda F, x, i: x[i], (3, 2), labels(3, 0))
row("index arrays", lambda F, x, i: (x[i, :, i], x[:, i], x[0, :, i]), (3, 3, 3), [2, 0, 2])
row("index mask", lambda F, x, m: (x[m], x[..., m[0]]), (3, 2), flags(3, 2))
row("gather", lambda F, x, i: F.gather(x, 1, i), (3, 3), labels(3, 2, 5))
row("gather empty", lambda F, x, i: F.gather(x, 1, i), (3, 3), labels(3, 2, 0))
row("index_select", lambda F, x, i: F.index_select(x, 1, i), (2, 3, 2), labels(3, 4))
row("embedding", lambda F, i, w: F.embedding(i, w), labels(4, 2, 3), (5, 4))
row("embedding 0-d", lambda F, i, w: F.embedding(i, w), labels(4), (5, 3))
row("embedding empty", lambda F, i, w: F.embedding(i, w), labels(4, 0), (5, 3))
refuses("index", IndexError, "too many", lambda F, x: x[0, 0], (2,))
refuses("index range", IndexError, "index -3 is out of range", lambda F, x, i: x[i], (2,), [-3])
refuses("index floats", TypeError, "must be integers", lambda F, x, i: x[i], (2,), (1,))
refuses("gather", IndexError, "index 3 is out", lambda F, x, i: F.gather(x, 0, i), (3,), [3])
refuses(
    "embedding", IndexError, "id -1 is out of range for size 5", call("embedding"), [-1], (5, 2)
)
refuses(
    "embedding sparse", NotImplementedError, "sparse", call("embedding", sparse=True), [0], (5, 2)
)


def assign(F, x, v, i, m):
    y = x * 1
    y[1:, 0] = v
    y[i] = v
    y[m] = 2.0
    return y


def edit(F, x, v):
    y = x.contiguous() * 1
    y += v
    y[0] *= 3
    y.view(-1).sub_(1)
    y.T[1].add_(x[:, 0])
    return y


row("assignment", assign, (3, 2), (2,), [0], [[True, False], [False, False], [False, True]])
row("edits in place", edit, (3, 2), (2,))

# Products
for a, b in [
    ((3, 4), (4, 2)),
    ((4,), (4,)),
    ((4,), (2, 4, 3)),
    ((2, 3, 4), (4,)),
    ((2, 1, 2, 3), (3, 3, 2)),
    ((3, 1), (1, 2)),
    ((2, 0), (0, 3)),
    ((0, 2, 3), (3, 2)),
]:
    row(f"matmul {a} {b}", call("matmul"), a, b)
for x in [(2, 3, 4), (4,), (0, 4)]:
    row(f"linear {x}", call("linear"), x, (3, 4), (3,))
    row(
        f"linear_relu {x}",
        call("linear_relu"),
        x,
        (3, 4),
        (3,),
        torch=lambda F, *a: F.linear(*a).relu(),
    )
row("linear without bias", call("linear"), (2, 4), (3, 4))
refuses("matmul", ValueError, r"shape \(2, 3\) by shape \(2, 3\)", call("matmul"), (2, 3), (2, 3))
refuses("matmul types", TypeError, "float64 by int64", call("matmul"), (2,), labels(2, 2))
refuses("linear", ValueError, "takes 4 features", call("linear"), (2, 3), (3, 4))
refuses("linear bias", ValueError, "bias has shape", call("linear"), (2, 4), (3, 4), (4,))

# Softmax and norms
for name in ["softmax", "log_softmax"]:
    for shape, dim in [((3, 5), -1), ((2, 3, 2), 1), ((), 0), ((0, 3), 1), ((3, 0), 1)]:
        row(f"{name} {shape}", call(name, dim), shape)
    refuses(name, IndexError, "out of range", call(name, 1), (3,))


def add_layer_norm(F, x, r, w, b, xb, p=0.0):
    return F.add_layer_norm(x, r, w.shape, w, b, input_bias=xb, dropout_p=p)


def torch_add_layer_norm(F, x, r, w, b, xb):
    return r + x + xb, F.layer_norm(r + x + xb, w.shape, w, b)


for x, n in [((3, 8), (8,)), ((2, 2, 3), (2, 3)), ((5,), (5,)), ((0, 4), (4,))]:
    row(f"layer_norm {x}", lambda F, x, w, b: F.layer_norm(x, w.shape, w, b), x, n, n)
    row(f"add_layer_norm {x}", add_layer_norm, x, x, n, n, n, torch=torch_add_layer_norm)
norm_inputs = (3, 8), (3, 8), (8,), (8,), (8,)
row("layer_norm bare", call("layer_norm", (5,)), (2, 5))
row("layer_norm at weight 0", lambda F, x, w: F.layer_norm(x, (5,), w), (2, 5), np.zeros(5))
row("add_layer_norm dropout", lambda *a: add_layer_norm(*a, 0.4), *norm_inputs, torch=None)
row("add_layer_norm total only", lambda *a: add_layer_norm(*a)[0], *norm_inputs, torch=None)
row("add_layer_norm normed only", lambda *a: add_layer_norm(*a)[1], *norm_inputs, torch=None)
refuses("layer_norm", ValueError, "must end in", call("layer_norm", (4,)), (2, 5))
refuses(
    "layer_norm weight", ValueError, "weight has", lambda F, x, w: F.layer_norm(x, 5, w), (5,), (4,)
)
refuses("add_layer_norm", ValueError, "residual has shape", call("add_layer_norm", 2), (3, 2), (2,))

# Dropout
for shape in [(3, 7), (), (0,)]:
    row(f"dropout {shape}", call("dropout", 0.3), shape, torch=None)
    row(f"dropout_with_mask {shape}", call("dropout_with_mask", 0.3), shape, torch=None)
row("dropout of all or none", lambda F, x: (F.dropout(x, 1.0), F.dropout(x, 0.5, False)), (4,))
refuses("dropout", ValueError, "between 0 and 1", call("dropout", 1.5), (2,))


# Losses
def torch_linear_loss(options):
    return lambda F, x, w, y, b: F.cross_entropy(F.linear(x, w, b), y, **options)


for reduction in ["mean", "sum", "none"]:
    options = {"reduction": reduction, "label_smoothing": 0.2}
    row(f"cross_entropy {reduction}", call("cross_entropy", **options), (4, 8), [1, -100, 7, 1])
    row(
        f"linear_cross_entropy {reduction}",
        lambda F, x, w, y, b, o=options: F.linear_cross_entropy(x, w, y, linear_bias=b, **o),
        *((3, 2), (5, 2), [4, -100, 0], (5,)),
        torch=torch_linear_loss(options),
    )
row("cross_entropy ignoring a class", call("cross_entropy", ignore_index=0), (3, 3), [1, 0, 2])
row("cross_entropy of one", call("cross_entropy"), (3,), 1)
row("cross_entropy of images", call("cross_entropy", reduction="none"), (2, 3, 2), labels(3, 2, 2))
row("cross_entropy empty", call("cross_entropy", reduction="sum"), (0, 3), labels(3, 0))
row("cross_entropy soft", call("cross_entropy", label_smoothing=0.1), (2, 3), positive(2, 3))
row(
    "linear_cross_entropy empty",
    call("linear_cross_entropy", reduction="sum"),
    *((0, 2), (3, 2), labels(3, 0)),
    torch=lambda F, x, w, y: F.cross_entropy(x @ w.T, y, reduction="sum"),
)
refuses("cross_entropy", IndexError, "label 3 is out of range", call("cross_entropy"), (1, 3), [3])
refuses("cross_entropy shape", ValueError, "target has shape", call("cross_entropy"), (2, 3), [1])
refuses("reduction", ValueError, "'avg'", call("cross_entropy", reduction="avg"), (1, 3), [1])

# Attention
attention = "scaled_dot_product_attention"
qkv = (2, 3, 4), (2, 4, 4), (2, 4, 2)
row(attention, call(attention), *qkv)
row(f"{attention} causal", call(attention, is_causal=True, scale=0.3), *qkv)
row(f"{attention} boolean", call(attention), *qkv, [[True, False, True, True]] * 2 + [[False] * 4])
row(f"{attention} additive", call(attention), *qkv, (3, 4))
row(f"{attention} shared keys", call(attention), (2, 3, 4), (1, 2, 4), (1, 2, 4))
row(f"{attention} empty", call(attention), (2, 0, 4), (2, 2, 4), (2, 2, 4))
row(f"{attention} dropout", call(attention, dropout_p=0.3), *qkv, torch=None)
refuses(attention, ValueError, "do not fit", call(attention), (3, 4), (3, 2), (3, 2))


def packed(query_lengths, key_lengths, causal=False, p=0.0):
    """The function and inputs of a row, and the same a sentence at a time for PyTorch."""

    def function(F, q, k, v):
        queries = mg.Sequences.from_lengths(query_lengths, capacity=len(q)).to(q.device)
        keys = mg.Sequences.from_lengths(key_lengths, capacity=len(k)).to(q.device)
        return F.packed_attention(q, k, v, mg.Mask(queries, keys, causal), p)

    def by_sentence(F, q, k, v):
        sides = (q, query_lengths), (k, key_lengths), (v, key_lengths)
        sentences = zip(*[x[:-1].transpose(0, 1).split(n, 1) for x, n in sides], strict=True)
        ys = [F.scaled_dot_product_attention(*s, is_causal=causal) for s in sentences]
        return F.cat([F.cat(ys, 1).transpose(0, 1), q[-1:] * 0])

    shapes = [(sum(n) + 1, 2, 4) for n in (query_lengths, key_lengths, key_lengths)]
    return {"function": function, "inputs": shapes, "torch": None if p else by_sentence}


ROWS += [
    Row("packed_attention self", **packed([2, 0, 3], [2, 0, 3])),
    Row("packed_attention causal", **packed([3, 2], [3, 2], causal=True)),
    Row("packed_attention cross", **packed([1, 2, 0], [3, 0, 1])),
    Row("packed_attention dropout", **packed([3, 1], [2, 3], p=0.3)),
    Row("packed_attention empty", **packed([0], [0])),
]
refuses(
    "packed_attention", ValueError, "this mask needs", packed([1], [1])["function"], *[(2, 4)] * 3
)
