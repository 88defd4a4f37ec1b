"""Layers against PyTorch's, with copied weights: keys, values, and every gradient."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import minigrad as mg
from minigrad import nn, optim
from minigrad.autograd.tree import flatten, map_leaves

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.normal(size=shape)


def hidden(*shape):
    """A mask that leaves every query its first key."""
    return (RNG.random(shape) < 0.4) & (np.arange(shape[-1]) > 0)


def future(size):
    return np.triu(np.ones((size, size), bool), 1)


def leaves(tree):
    flatten(tree, found := [])
    return [x for x in found if x is not None]


@pytest.fixture
def compare(torch, device):
    def run(module, tensor, args, kwargs):
        made = {}  # an array given twice is one Variable, as in self-attention

        def convert(x):
            return made.setdefault(id(x), tensor(x)) if isinstance(x, np.ndarray) else x

        inputs = [x.requires_grad_() for x in leaves(map_leaves(convert, args)) if floats(x)]
        outputs = leaves(module(*map_leaves(convert, args), **map_leaves(convert, kwargs)))
        rng = np.random.default_rng(1)
        sum((y * tensor(rng.normal(size=y.shape))).sum() for y in outputs).backward()
        parameters = [x for _, x in sorted(module.named_parameters())]
        return [y.detach().cpu().numpy() for y in outputs + [x.grad for x in inputs + parameters]]

    def floats(x):
        return x.is_floating_point()

    def compare(build, *args, **kwargs):
        ours, theirs = build(nn).double().to(device), build(torch.nn).double()
        assert list(ours.state_dict()) == list(theirs.state_dict())
        for x in theirs.parameters():
            x.data = torch.tensor(normal(*x.shape) / 2)
        ours.load_state_dict({name: x.numpy() for name, x in theirs.state_dict().items()})
        actual = run(ours, lambda x: mg.tensor(x, device=device), args, kwargs)
        for a, b in zip(actual, run(theirs, torch.tensor, args, kwargs), strict=True):
            # PyTorch keeps some constants, such as Hardsigmoid's 1 / 6, in float32.
            assert_allclose(a, b, 1e-7, 1e-9, strict=True)

    return compare


PLAIN = "ReLU ReLU6 LeakyReLU ELU CELU SELU GELU SiLU Mish GLU Sigmoid LogSigmoid Tanh Hardtanh"
PLAIN += " Hardsigmoid Hardswish Softplus Softsign PReLU Flatten"
SET = [
    ("LeakyReLU", 0.3),
    ("RReLU", 0.25, 0.25),
    ("ELU", 2.0),
    ("CELU", 2.0),
    ("GELU", "tanh"),
    ("GLU", 1),
    ("Hardtanh", -0.5, 2),
    ("Threshold", 0.5, 3),
    ("Softplus", 2, 3),
    ("Softmax", 1),
    ("LogSoftmax", 0),
    ("Softmin", -1),
    ("PReLU", 4),
    ("Flatten", 0, 1),
    ("Unflatten", 2, (2, -1)),
    ("GroupNorm", 2, 4),
    ("GroupNorm", 4, 4, 0.1, False),
    ("RMSNorm", 6),
    ("RMSNorm", (4, 6), 0.1, False),
    ("InstanceNorm1d", 4, 0.1, 0.1, True),
    ("InstanceNorm2d", 3),
    ("ConstantPad1d", (1, 2), 0.5),
    ("ConstantPad2d", 1, 0.5),
    ("ZeroPad1d", 2),
    ("ZeroPad2d", (1, 0, -1, 2)),
    ("ReflectionPad1d", (1, 2)),
    ("ReflectionPad2d", 2),
    ("ReplicationPad1d", 2),
    ("ReplicationPad2d", (1, 0, 2, 1)),
    ("PixelUnshuffle", 2),
    ("Unfold", 2, 1, 1, 2),
    ("Fold", (3, 4), 2),
    ("Hardshrink", 1),
    ("Softshrink", 2),
    ("Tanhshrink",),
    ("LocalResponseNorm", 3, 0.5),
    ("ChannelShuffle", 2),
    ("Identity", 3, "unused"),
]


@pytest.mark.parametrize("layer", [(name,) for name in PLAIN.split()] + SET, ids=str)
def test_layers_of_one_input(layer, compare):
    compare(lambda nn: getattr(nn, layer[0])(*layer[1:]), 3 * normal(3, 4, 6))


@pytest.mark.parametrize(
    ("name", "settings", "inputs"),
    [
        ("PixelShuffle", (2,), [normal(2, 8, 2, 3)]),
        ("InstanceNorm3d", (2,), [normal(2, 2, 2, 3, 2)]),
        ("CosineSimilarity", (0,), [*normal(2, 3, 4)]),
        ("PairwiseDistance", (3, 0.1, True), [*normal(2, 3, 4)]),
        ("TripletMarginLoss", (2, 1, 0.1, True), [*normal(3, 5, 4)]),
        ("MaxUnpool1d", (2,), [normal(1, 1, 2), np.array([[[1, 2]]])]),
        ("MaxUnpool2d", (2,), [normal(1, 1, 1, 2), np.array([[[[5, 3]]]])]),
        ("HingeEmbeddingLoss", (), [normal(3), np.array([1, -1, -1])]),
        ("SoftMarginLoss", (False,), [normal(3), np.array([1, -1, -1])]),
        ("MultiLabelSoftMarginLoss", (), [normal(1, 3), np.array([[1, 0, 1]])]),
        ("PoissonNLLLoss", (False, True, None, 0.1), [*normal(2, 6) ** 2]),
        ("GaussianNLLLoss", (), [*normal(3, 6) ** 2]),
        ("MarginRankingLoss", (0.5,), [*normal(2, 3), np.array([1, -1, 1])]),
        ("CosineEmbeddingLoss", (-0.5,), [*normal(2, 3, 4), np.array([1, -1, -1])]),
    ],
)
def test_layers_of_other_inputs(name, settings, inputs, compare):
    compare(lambda nn: getattr(nn, name)(*settings), *inputs)


@pytest.mark.parametrize(
    "build",
    [
        lambda: nn.LayerNorm(4),
        lambda: nn.AddLayerNorm(4, input_bias=True),
        lambda: nn.RMSNorm(4),
        lambda: nn.GroupNorm(2, 4),
        lambda: nn.BatchNorm1d(4),
        lambda: nn.InstanceNorm1d(4, affine=True),
    ],
)
def test_a_norm_resets_to_its_first_parameters(build):
    layer = build()
    for x in layer.parameters():
        nn.init.normal_(x)
    layer.reset_parameters()
    assert [x.tolist() for x in layer.parameters()] == [x.tolist() for x in build().parameters()]


def test_an_embedding_from_a_pretrained_table(device):
    table, ids = mg.randn(3, 2, device=device), mg.tensor([2, 0], device=device)
    frozen = nn.Embedding.from_pretrained(table)
    assert frozen(ids).equal(table[ids]) and not frozen.weight.requires_grad
    trained = nn.Embedding.from_pretrained(table, freeze=False, padding_idx=-1)
    trained(ids).sum().backward()
    assert (trained.embedding_dim, trained.padding_idx) == (2, 2) and trained.weight.equal(table)
    assert trained.weight.grad.tolist() == [[1, 1], [0, 0], [0, 0]]
    with pytest.raises(IndexError, match="padding_idx 3"):
        nn.Embedding.from_pretrained(table, padding_idx=3)


@pytest.mark.parametrize("name", ["ReLU", "SiLU", "Dropout", "Dropout2d"])
def test_in_place_layers_edit_their_input_and_keep_the_gradient(name, device):
    def results(inplace):
        mg.manual_seed(0)
        x = mg.randn(2, 5, 2, 1, device=device, requires_grad=True)
        y = getattr(nn, name)(inplace=inplace)(h := x * 2)
        assert (y is h) == inplace
        return y.tolist(), mg.grad(y.sum(), x)[0].tolist()

    assert results(True) == results(False)


WEIGHTS, CLASSES, CHANCES = RNG.random(4), np.array([0, 3, 1]), RNG.random((2, 3, 4))


@pytest.mark.parametrize(
    ("name", "options", "target"),
    [
        ("MSELoss", {}, CHANCES[0]),
        ("L1Loss", {"reduction": "sum"}, CHANCES[0]),
        ("SmoothL1Loss", {"beta": 0.2}, CHANCES[0]),
        ("HuberLoss", {"delta": 0.2, "reduction": "none"}, CHANCES[0]),
        ("CrossEntropyLoss", {"ignore_index": 3, "label_smoothing": 0.1}, CLASSES),
        ("NLLLoss", {"weight": WEIGHTS, "ignore_index": 3}, CLASSES),
        ("BCELoss", {"weight": WEIGHTS}, CHANCES[0]),
        ("BCEWithLogitsLoss", {"weight": WEIGHTS, "pos_weight": 1 + WEIGHTS}, CHANCES[0]),
        ("KLDivLoss", {"reduction": "batchmean", "log_target": True}, CHANCES[0]),
    ],
)
def test_losses(name, options, target, compare, torch):
    def build(library):
        tensor = mg.tensor if library is nn else torch.tensor
        settings = {k: tensor(x) if isinstance(x, np.ndarray) else x for k, x in options.items()}
        return getattr(library, name)(**settings)

    compare(build, CHANCES[1], target)


@pytest.mark.filterwarnings("ignore:Support for mismatched")
@pytest.mark.parametrize("need_weights", [True, False])
@pytest.mark.parametrize(
    "masks",
    [
        {},
        {"attn_mask": hidden(4, 5), "key_padding_mask": hidden(3, 5)},
        {"attn_mask": normal(6, 4, 5), "key_padding_mask": hidden(3, 5)},
        {"key_padding_mask": normal(3, 5), "average_attn_weights": False},
    ],
)
@pytest.mark.parametrize(
    "options",
    [{}, {"kdim": 3, "vdim": 7, "bias": False}, {"add_bias_kv": True, "add_zero_attn": True}],
)
def test_attention(options, masks, need_weights, compare):
    key, value = (normal(5, 3, options.get(width, 8)) for width in ("kdim", "vdim"))
    inputs = normal(4, 3, 8), key, value
    compare(
        lambda nn: nn.MultiheadAttention(8, 2, **options),
        *inputs,
        need_weights=need_weights,
        **masks,
    )


@pytest.mark.parametrize("need_weights", [True, False])
@pytest.mark.parametrize("batch", [(), (3,)])
@pytest.mark.parametrize("padded", [False, True])
def test_causal_self_attention(batch, padded, need_weights, compare):
    x, options = normal(*batch, 4, 8), {"need_weights": need_weights, "is_causal": True}
    options |= {"attn_mask": future(4), "key_padding_mask": hidden(*batch, 4) if padded else None}
    compare(lambda nn: nn.MultiheadAttention(8, 2, batch_first=True), x, x, x, **options)


@pytest.mark.parametrize("need_weights", [True, False])
def test_is_causal_needs_no_mask(need_weights, device):
    layer, x = nn.MultiheadAttention(8, 2).to(device), mg.randn(4, 3, 8, device=device)
    mask = nn.Transformer.generate_square_subsequent_mask(4, device)
    assert_array_equal(mask, np.where(future(4), -np.inf, 0))
    causal = layer(x, x, x, need_weights=need_weights, is_causal=True)[0]
    assert_allclose(causal, layer(x, x, x, attn_mask=mask)[0], atol=1e-5)


@pytest.mark.parametrize("need_weights", [True, False])
@pytest.mark.parametrize("blocked", [True, -np.inf])
@pytest.mark.parametrize("autocast", [False, True])
def test_a_query_with_no_key_gives_zeros(blocked, need_weights, autocast, device):
    layer = nn.MultiheadAttention(32, 2, batch_first=True).to(device)
    x, free = mg.randn(2, 3, 32, device=device, requires_grad=True), type(blocked)(0)
    padding = mg.tensor([[blocked] * 3, [free, free, blocked]], device=device)
    with mg.autocast(enabled=autocast):
        y, weights = layer(x, x, x, padding, need_weights)
    y.sum().backward()
    assert not y[0].any() and y[1].any()
    assert weights is None or (not weights[0].any() and not weights[1, :, 2].any())
    assert all(leaf.grad.isfinite().all() for leaf in (x, *layer.parameters()))


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize(
    "options", [{}, {"norm_first": True, "activation": "gelu", "bias": False, "batch_first": True}]
)
def test_transformer(options, compare):
    source, target = (normal(3, n, 8) if options else normal(n, 3, 8) for n in (5, 4))
    masks = {"src_mask": hidden(5, 5), "tgt_mask": future(4), "memory_mask": hidden(4, 5)}
    lengths = {"src": 5, "tgt": 4, "memory": 5}
    masks |= {f"{name}_key_padding_mask": hidden(3, n) for name, n in lengths.items()}
    compare(lambda nn: nn.Transformer(8, 2, 2, 2, 6, 0, **options), source, target, **masks)


@pytest.mark.parametrize("name", ["RNN", "LSTM", "GRU"])
@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize("given_state", [False, True])
@pytest.mark.parametrize(
    "options", [{"bias": False}, {"num_layers": 2, "bidirectional": True, "batch_first": True}]
)
def test_recurrent_networks(name, options, batch, given_state, compare):
    x = normal(*batch, 5, 3) if "batch_first" in options else normal(5, *batch, 3)
    h, c = normal(2, options.get("num_layers", 1) ** 2, *batch, 4)
    state = [(h, c) if name == "LSTM" else h] * given_state
    compare(lambda nn: getattr(nn, name)(3, 4, **options), x, *state)


def test_recurrent_options(compare):
    compare(lambda nn: nn.LSTM(3, 4, 2, bidirectional=True, proj_size=2), normal(3, 2, 3))
    compare(lambda nn: nn.RNN(3, 4, 2, "relu", False), normal(3, 2, 3))
    compare(lambda nn: nn.GRU(3, 4, 2, dropout=1.0), normal(3, 2, 3))
    compare(lambda nn: nn.GRU(3, 4, 2, dropout=0.5).eval(), normal(3, 2, 3))


def over_packed(library, network, lengths, ordered):
    """A Module that packs its input, runs the network and pads its output."""
    utils = getattr(library.utils, "rnn", library.utils)

    class Model(library.Module):
        def forward(self, x, *state):
            packed = utils.pack_padded_sequence(x, lengths, True, ordered)
            y, last = self.network(packed, *state)
            padded, found = utils.pad_packed_sequence(y, True, 0.5, total_length=6)
            assert found.tolist() == lengths
            return y.data, padded, last

    model = Model()
    model.network = network
    return model


@pytest.mark.parametrize("name", ["RNN", "LSTM", "GRU"])
@pytest.mark.parametrize("lengths", [[5, 3, 3], [2, 1, 4]])
def test_recurrent_networks_over_packed_sequences(name, lengths, compare):
    def build(nn):
        network = getattr(nn, name)(3, 4, 2, bidirectional=True)
        network.flatten_parameters()
        return over_packed(nn, network, lengths, ordered=lengths[0] == 5)

    h, c = normal(2, 4, 3, 4)
    compare(build, normal(3, 5, 3))
    compare(build, normal(3, 5, 3), (h, c) if name == "LSTM" else h)


def test_padding_and_packing_a_list(device):
    rows = [mg.tensor(x, device=device) for x in ([1], [2, 3, 4], [5, 6])]
    assert nn.utils.pad_sequence(rows).tolist() == [[1, 2, 5], [0, 3, 6], [0, 4, 0]]
    assert nn.utils.pad_sequence(rows[1:], True, -1, "left").tolist() == [[2, 3, 4], [-1, 5, 6]]
    packed = nn.utils.pack_sequence(rows, enforce_sorted=False)
    assert [x.tolist() for x in packed] == [[2, 5, 1, 3, 6, 4], [3, 2, 1], [1, 2, 0], [2, 0, 1]]


def test_packing_refuses_what_it_cannot_do():
    x, pack = mg.zeros(3, 2, 4), nn.utils.pack_padded_sequence
    for words, call in {
        "longest sequences first": lambda: pack(x, [1, 2]),
        "2 lengths from 1 to 3": lambda: pack(x, [4, 0]),
        "do not fit in 2": lambda: nn.utils.pad_packed_sequence(pack(x, [3, 1]), total_length=2),
        "one or more sequences": lambda: nn.utils.pad_sequence([]),
    }.items():
        with pytest.raises(ValueError, match=words):
            call()
    layer = nn.GRU(4, 2)
    run = mg.compile(lambda x: layer(pack(x, [2, 1]))[1])
    assert [run(x).tolist() for _ in range(3)] == [layer(pack(x, [2, 1]))[1].tolist()] * 3


@pytest.mark.parametrize("name", ["RNNCell", "LSTMCell", "GRUCell"])
@pytest.mark.parametrize("batch", [(), (2,), (0,)])
def test_cells(name, batch, compare):
    x, (h, c) = normal(*batch, 3), normal(2, *batch, 4)
    compare(lambda nn: getattr(nn, name)(3, 4), x)
    compare(lambda nn: getattr(nn, name)(3, 4, False), x, (h, c) if name == "LSTMCell" else h)


@pytest.mark.parametrize(
    "build",
    [
        lambda: nn.LSTM(32, 32, 2, dropout=0.2, bidirectional=True, proj_size=16),
        lambda: nn.GRU(32, 32),
        lambda: nn.TransformerEncoder(nn.TransformerEncoderLayer(32, 2, 16), 2),
    ],
)
@pytest.mark.parametrize("autocast", [False, True])
def test_compiled_training_equals_eager_training(build, autocast, device):
    def losses(prepare):
        mg.manual_seed(0)
        model, x = build().to(device), mg.randn(4, 2, 32, device=device)
        optimizer = optim.SGD(model.parameters(), 0.5)

        @prepare
        def step(x):
            optimizer.zero_grad()
            with mg.autocast(enabled=autocast):
                loss = (leaves(model(x))[0].float() - 1).square().mean()
            loss.backward()
            optimizer.step()
            return loss

        return [step(x).item() for _ in range(4)]

    compiled = losses(mg.compile)
    assert compiled[-1] < compiled[0]
    assert compiled == losses(lambda step: step)


def test_wrong_shapes_are_named():
    attention, x = nn.MultiheadAttention(8, 2), mg.zeros(4, 3, 8)
    for words, call in {
        "among 3 heads": lambda: nn.MultiheadAttention(8, 3),
        "do not fit together": lambda: attention(x, x[:, :1], x[:, :1]),
        r"key_padding_mask has shape \(4, 3\)": lambda: attention(x, x, x, mg.zeros(4, 3)),
        r"attn_mask has shape \(3, 4, 4\)": lambda: attention(x, x, x, attn_mask=mg.zeros(3, 4, 4)),
        r"LSTM: the input has shape \(4, 3, 8\)": lambda: nn.LSTM(7, 2)(x),
        r"GRU: hx has shape \(3, 2\)": lambda: nn.GRU(8, 2)(x, mg.zeros(3, 2)),
        "has no steps": lambda: nn.GRU(8, 2)(x[:0]),
    }.items():
        with pytest.raises(ValueError, match=words):
            call()


@pytest.mark.parametrize("option", ["add_bias_kv", "add_zero_attn"])
def test_causal_attention_sees_added_keys_whether_or_not_weights_are_wanted(option):
    layer, x = nn.MultiheadAttention(8, 2, **{option: True}), mg.randn(4, 1, 8)
    y, weights = layer(x, x, x, is_causal=True)
    assert (weights[..., -1] > 0).all()
    without, _ = layer(x, x, x, is_causal=True, need_weights=False)
    np.testing.assert_allclose(without.numpy(), y.numpy(), atol=1e-6)


@pytest.mark.filterwarnings("ignore:Implicit dimension")
@pytest.mark.parametrize(
    ("name", "arguments", "shape"),
    [
        *[
            (f"{kind}Pad3d", [(1, 2, 0, 1, 2, 1)], (1, 2, 3, 3, 4))
            for kind in ("Zero", "Reflection", "Replication", "Circular")
        ],
        ("ConstantPad3d", [1, 0.5], (2, 2, 2)),
        ("CircularPad1d", [2], (2, 2, 3)),
        ("CircularPad2d", [1], (2, 2, 3, 3)),
        ("UpsamplingNearest2d", [None, 2], (1, 2, 3, 3)),
        ("UpsamplingBilinear2d", [(4, 5)], (1, 2, 3, 3)),
        ("Softmax2d", [], (2, 3, 2, 2)),
        ("Softmax", [], (2, 3, 2)),
        ("LogSoftmax", [], (2, 3)),
    ],
)
def test_layers_that_rearrange_or_guess_an_axis(name, arguments, shape, compare):
    compare(lambda nn: getattr(nn, name)(*arguments), normal(*shape))


def test_bilinear(compare):
    compare(lambda nn: nn.Bilinear(2, 3, 4), normal(5, 2, 2), normal(5, 2, 3))


def test_instance_norm_keeps_running_statistics(device, torch):
    x, ours = normal(3, 2, 5), nn.InstanceNorm1d(2, affine=True, track_running_stats=True)
    theirs = torch.nn.InstanceNorm1d(2, affine=True, track_running_stats=True).double()
    for training, batch in (True, x), (True, x[0]), (False, x):
        y = ours.to(device, mg.float64).train(training)(mg.tensor(batch, device=device))
        assert_allclose(y.numpy(), theirs.train(training)(torch.tensor(batch)).detach(), 1e-9)
    for key, value in theirs.state_dict().items():
        assert_allclose(ours.state_dict()[key].numpy(), value, 1e-9)


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("padding_idx", [None, 2])
def test_embedding_bag(mode, padding_idx, compare):
    def bag(**options):
        return lambda nn: nn.EmbeddingBag(6, 3, mode=mode, padding_idx=padding_idx, **options)

    ids = np.array([1, 2, 1, 2, 5, 0, 3, 3])
    compare(bag(), ids.reshape(2, 4))
    compare(bag(), ids, np.array([0, 3, 3, 4, 8]))
    compare(bag(include_last_offset=True), ids, np.array([0, 0, 5, 8]))
    if mode == "sum":
        compare(bag(), ids, np.array([0, 3]), normal(8))


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize(
    ("shape", "targets", "steps", "counts"),
    [
        ((6, 4, 4), [[1, 1, 2], [2, 0, -1], [0, 0, 0], [1, 1, 1]], [6, 4, 3, 4], [3, 2, 0, 3]),
        ((5, 3, 4), [1, 0, 1, 2, 2], [5, 0, 3], [3, 0, 2]),
        ((5, 4), [0, 2], 4, 2),
    ],
)
def test_ctc_loss(reduction, shape, targets, steps, counts, compare):
    def build(nn):
        loss = nn.CTCLoss(3, reduction, zero_infinity=True)
        loss.register_forward_pre_hook(lambda _, args: (args[0].log_softmax(-1), *args[1:]))
        return loss

    compare(build, normal(*shape), *map(np.array, (targets, steps, counts)))


def test_ctc_loss_of_what_cannot_be_spelt_or_does_not_fit():
    scores, loss = mg.zeros(2, 1, 3).log_softmax(-1), nn.CTCLoss()
    assert loss(scores, mg.tensor([[1, 1]]), [2], [2]).item() == np.inf
    for steps, count in (3, 1), (2, 3):
        with pytest.raises(IndexError):
            loss(scores, mg.tensor([[1, 1]]), [steps], [count])


@pytest.mark.parametrize("transpose", [False, True])
def test_a_fused_batch_norm_computes_the_same(transpose):
    conv = (nn.ConvTranspose1d if transpose else nn.Conv1d)(2, 3, 2, bias=transpose)
    model, x = nn.Sequential(conv, nn.BatchNorm1d(3)).double(), mg.tensor(normal(4, 2, 5))
    for values in model[1].state_dict().values():
        values += 2
    fused = nn.utils.fuse_conv_bn_eval(*model.eval(), transpose)
    assert_allclose(fused(x).numpy(), model(x).numpy(), 1e-9)
