"""Each kernel against its formula, at sizes that reach every specialisation and every edge."""

import numpy as np
import pytest

import minigrad as mg
import minigrad.functional as F
from minigrad.autograd.modes import using
from minigrad.backend import random, replacements
from minigrad.functional.indexing.sorting import likeliest
from minigrad.functional.losses import linear_cross_entropy
from minigrad.functional.losses.r_drop import r_drop_loss
from minigrad.testing import TOLERANCES

pytestmark = pytest.mark.gpu

FLOATS = [mg.bfloat16, mg.float16, mg.float32, mg.float64]


def randn(*shape, dtype=mg.float32):
    return mg.randn(*shape, dtype=dtype, device="cuda", requires_grad=True)


def integers(high, *shape):
    return mg.tensor(np.random.default_rng(0).integers(high, size=shape), device="cuda")


def poison_free_memory():
    """Whatever is allocated next holds NaN in every float type."""
    import cupy

    cupy.get_default_memory_pool().free_all_blocks()
    cupy.full(2**28, 255, np.uint8)


def results(function, inputs):
    mg.manual_seed(1)
    poison_free_memory()
    outputs = function(*inputs)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    rng = np.random.default_rng(0)
    upstream = [mg.tensor(rng.normal(size=y.shape)).to(mg.bfloat16).to(y) for y in outputs]
    return [y.numpy() for y in (*outputs, *mg.grad(outputs, inputs, upstream))]


@pytest.fixture
def agree(same_masks):
    def check(function, *inputs):
        with replacements.observe() as calls:
            actual = results(function, inputs)
        assert {call.formula for call in calls if call.declined} <= {
            "random_bits",
            "hidden_backward",
        }
        for a, again in zip(actual, results(function, inputs), strict=True):
            assert a.tobytes() == again.tobytes()
        with using(kernels_enabled=False):
            expected = results(function, [x.detach().double().requires_grad_() for x in inputs])
        tolerance = max(TOLERANCES[a.dtype] for a in actual)
        for a, b in zip(actual, expected, strict=True):
            assert np.isfinite(b).all()
            np.testing.assert_allclose(a.astype(float), b, 0, tolerance * np.abs(b).max(initial=0))

    return check


def packing(lengths, spare_rows=21):
    bounds = {"capacity": sum(lengths) + spare_rows, "max_sequences": len(lengths) + 3}
    return mg.Sequences.from_lengths(lengths, **bounds).to("cuda")


def with_nan_in_spare_rows(sequences, *shape, dtype):
    x = randn(sequences.capacity, *shape, dtype=dtype).detach()
    x[sequences.count.item() :] = float("nan")
    return x.requires_grad_()


@pytest.mark.parametrize("kind", ["self", "causal", "cross"])
@pytest.mark.parametrize(
    ("width", "dtype", "dropout"),
    [
        (12, mg.bfloat16, 0.2),
        (16, mg.bfloat16, 0.0),
        (124, mg.float16, 0.0),
        (24, mg.float16, 0.2),
        (32, mg.bfloat16, 0.0),
        (64, mg.bfloat16, 0.2),
        (80, mg.float16, 0.0),
        (128, mg.bfloat16, 0.2),
    ],
)
def test_attention(agree, kind, width, dtype, dropout):
    queries = packing([1, 16, 0, 33, 5, 2, 130, 15, 0, 64, 7])
    keys = packing([9, 1, 40, 0, 17, 3, 70, 32, 0, 1, 97]) if kind == "cross" else queries
    mask = mg.Mask(queries, keys, causal=kind == "causal")
    inputs = [with_nan_in_spare_rows(s, 3, width, dtype=dtype) for s in (queries, keys, keys)]
    agree(lambda q, k, v: F.packed_attention(q, k, v, mask, dropout), *inputs)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("width", [64, 128])
def test_attention_with_dropout_over_many_stages(agree, causal, width):
    queries, keys = packing([3, 401, 0, 77, 290, 64]), packing([260, 333, 9, 45, 500, 0])
    mask = mg.Mask(queries, keys, causal)
    inputs = [with_nan_in_spare_rows(s, 2, width, dtype=mg.float16) for s in (queries, keys, keys)]
    agree(lambda q, k, v: F.packed_attention(q, k, v, mask, 0.3), *inputs)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("width", [3, 24, 64, 256])
@pytest.mark.parametrize("bias", [None, (3, 45), (37, 1, 45)])
def test_gathered_attention(dtype, width, bias):
    q = randn(37, 3, width, dtype=dtype).detach()
    k, v = randn(90, 2, 3, width, dtype=dtype).detach().unbind(1)
    rows = (integers(120, 37, 45) - 30).clamp(min=-1)
    rows[5] = -1
    if bias:
        bias = randn(*bias, dtype=dtype).detach()
        bias[..., 3] = bias[1] = -np.inf
    poison_free_memory()
    with replacements.observe() as calls:
        actual = F.gathered_attention(q, k, v, rows, bias=bias).double().numpy()
    assert replacements.Call("attend", None) in calls
    q, k, v, bias = (x if x is None else x.double().cpu() for x in (q, k, v, bias))
    expected = F.gathered_attention(q, k, v, rows.cpu(), bias=bias).numpy()
    np.testing.assert_allclose(actual, expected, 0, TOLERANCES[dtype])


def test_attention_with_a_bias(agree):
    queries, keys = packing([20, 3, 40]), packing([7, 35, 18])
    inputs = [with_nan_in_spare_rows(s, 2, 32, dtype=mg.bfloat16) for s in (queries, keys, keys)]
    mask, bias = mg.Mask(queries, keys), randn(2, 40, 35).detach()
    agree(lambda q, k, v: F.packed_attention(q, k, v, mask, bias=bias), *inputs)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("queries", "keys"), [(50, 50), (1, 19), (640, 640)])
def test_attention_without_a_mask(agree, causal, queries, keys):
    inputs = [randn(3, 2, n, 64, dtype=mg.bfloat16) for n in (queries, keys, keys)]
    with replacements.observe() as calls:
        agree(lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=causal), *inputs)
    assert any("attention_backward" in call.formula for call in calls)


def test_long_attention_reads_a_fused_projection_where_it_lies(agree, monkeypatch):
    from minigrad.cuda.attention import cudnn_attention

    def attend(x):
        q, k, v = (piece.transpose(1, 2) for piece in x.unbind(2))
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)

    def noted(problem, *arrays, forward=cudnn_attention.forward):
        strides.add(cudnn_attention._rows(*arrays))
        return forward(problem, *arrays)

    strides = set()
    monkeypatch.setattr(cudnn_attention, "forward", noted)
    agree(attend, randn(3, 520, 3, 2, 64, dtype=mg.bfloat16))
    assert strides == {(3 * 2 * 64,) * 3}


@pytest.mark.parametrize("heads_first", [False, True])
def test_attention_writes_the_gradient_of_a_fused_projection_in_one_piece(
    agree, monkeypatch, heads_first
):
    sequences = packing([20, 3, 40])
    x = with_nan_in_spare_rows(sequences, 3 * 2 * 32, dtype=mg.bfloat16)

    def attend(x):
        pieces = (x.unflatten(1, (6, 32)) if heads_first else x).chunk(3, 1)
        q, k, v = (piece.reshape(-1, 2, 32) for piece in pieces)
        return F.packed_attention(q, k, v, mg.Mask(sequences, sequences))

    agree(attend, x)
    monkeypatch.delattr("cupy.concatenate")
    assert np.isfinite(results(attend, [x])[1].astype(float)).all()


@pytest.mark.parametrize(
    ("rows", "width", "dtype"),
    [
        (5001, 128, mg.bfloat16),
        (2500, 512, mg.bfloat16),
        (1203, 1024, mg.float16),
        (77, 1, mg.float32),
        (33, 1501, mg.float32),
        (9, 8192, mg.float32),
        (300, 100, mg.float64),
    ],
)
def test_layer_norms(agree, rows, width, dtype):
    x, residual = randn(rows, width, dtype=dtype), randn(rows, width, dtype=dtype)
    weight, bias, shift = (randn(width, dtype=dtype) for _ in range(3))
    agree(lambda x, w, b: F.layer_norm(x, width, w, b), x, weight, bias)
    agree(
        lambda x, r, w, b, s: F.add_layer_norm(x, r, width, w, b, input_bias=s, dropout_p=0.3),
        *(x, residual, weight, bias, shift),
    )


def test_add_layer_norm_of_a_16_bit_branch_and_a_float32_residual(agree):
    inputs = randn(70, 256, dtype=mg.bfloat16), randn(70, 256), randn(256), randn(256)
    agree(lambda x, r, w, b: F.add_layer_norm(x, r, 256, w, b), *inputs)


@pytest.mark.parametrize("dtype", FLOATS)
def test_linear(agree, dtype):
    for rows, inputs, outputs in [(3000, 64, 264), (1500, 33, 7)]:
        x, w, b = (randn(*s, dtype=dtype) for s in [(rows, inputs), (outputs, inputs), (outputs,)])
        agree(F.linear, x, w, b)
        # Whole numbers, so that no type rounds a sum to the other side of zero.
        agree(F.linear_relu, *[(v.detach() * 2).long().to(v).requires_grad_() for v in (x, w, b)])


@pytest.mark.parametrize("dtype", [mg.bfloat16, mg.float16, mg.float32])
@pytest.mark.parametrize(
    ("rows", "hidden", "outputs"),
    [
        (1, 8, 8),
        (301, 248, 72),
        (70, 30, 8),
        (5001, 2056, 392),
        (129, 17_000, 64),
        (300, 17_000, 8),
    ],
)
def test_feed_forward(agree, rows, hidden, outputs, dtype):
    first = [(randn(*s).detach() * 2).long() for s in [(rows, 16), (hidden, 16), (hidden,)]]
    first = [(x / 8).to(dtype).requires_grad_() for x in first]  # sums that round to no other sign
    agree(F.feed_forward, *first, randn(outputs, hidden, dtype=dtype), randn(outputs, dtype=dtype))


@pytest.mark.parametrize(("inputs", "outputs"), [(512, 512), (512, 2048)])
def test_linear_at_sizes_for_which_a_tile_is_preferred(agree, inputs, outputs):
    shapes = (8192, inputs), (outputs, inputs), (outputs,)
    agree(F.linear, *[randn(*shape, dtype=mg.bfloat16) for shape in shapes])


@pytest.mark.parametrize("dtype", FLOATS)
def test_softmax_and_dropout(agree, dtype):
    for shape in [(1001, 37), (5, 3001)]:
        x = randn(*shape, dtype=dtype)
        agree(lambda x: (x.softmax(1), x.log_softmax(1), F.dropout(x, 0.25)), x)


@pytest.mark.parametrize(
    ("classes", "dtype"),
    [
        (7, mg.float64),
        (1000, mg.float16),
        (9713, mg.float32),
        (32768, mg.bfloat16),
        (50_257, mg.bfloat16),
        (40_000, mg.float16),
    ],
)
def test_cross_entropies(agree, classes, dtype, monkeypatch):
    labels = integers(classes, 70)
    labels[::5] = -100
    options = {"label_smoothing": 0.1, "reduction": "sum"}
    agree(lambda x: F.cross_entropy(x, labels, **options), randn(70, classes, dtype=dtype))
    monkeypatch.setattr(linear_cross_entropy, "LOGITS_AT_ONCE", 32 * classes)
    agree(
        lambda x, w, b: F.linear_cross_entropy(x, w / 4, labels, linear_bias=b, **options),
        *[randn(*shape, dtype=dtype) for shape in [(70, 16), (classes, 16), (classes,)]],
    )


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
@pytest.mark.parametrize(("offset", "spread"), [(0, 3), (150, 3), (-150, 3), (0, 30)])
@pytest.mark.parametrize(
    ("rows", "width", "classes"), [(1, 8, 8), (700, 101, 1003), (301, 136, 33_000), (5000, 64, 264)]
)
def test_cross_entropy_from_exponentials(
    agree, rows, width, classes, offset, spread, smoothing, monkeypatch
):
    monkeypatch.setattr(linear_cross_entropy, "FEWEST_LOGITS", 0)
    monkeypatch.setattr(linear_cross_entropy, "LOGITS_AT_ONCE", 2048 * classes)
    x, weight = randn(rows, width).detach(), randn(classes, width).detach() * spread / width**0.5
    x[:, 0], weight[:, 0] = 0, 1
    x[::3, 0] = offset  # too far out for exp
    labels = integers(classes, rows)
    labels[4::5] = -100

    def loss(x, weight):
        x = mg.cat([x[:, :1].detach(), x[:, 1:]], 1)  # whose gradient would dwarf the others
        weight = mg.cat([weight[:, :1].detach(), weight[:, 1:]], 1)
        return F.linear_cross_entropy(x, weight, labels, label_smoothing=smoothing)

    with replacements.observe() as calls:
        agree(loss, *(inputs := [v.bfloat16().requires_grad_() for v in (x, weight)]))
    assert mg.no_grad(loss)(*inputs).item() == loss(*inputs).item()
    is_hopper = mg.cuda.get_device_capability() == (9, 0)
    assert (replacements.Call("loss_and_factored_slope", None) in calls) == is_hopper


def test_a_sure_rows_tiny_loss_keeps_its_digits(monkeypatch):
    monkeypatch.setattr(linear_cross_entropy, "FEWEST_LOGITS", 0)
    if mg.cuda.get_device_capability() != (9, 0):
        pytest.skip("the kernel is Hopper's")
    weight = mg.eye(8, dtype=mg.bfloat16, device="cuda")
    x = (20 * weight[:1]).requires_grad_()
    loss = F.linear_cross_entropy(x, weight, mg.tensor([0], device="cuda"))
    assert loss.item() == pytest.approx(7 * np.exp(-20), rel=1e-4)
    assert mg.grad(loss, x)[0][0, 0].item() == pytest.approx(-7 * np.exp(-20), rel=1e-2)


@pytest.mark.parametrize("holder", ["nobody", "variable", "view", "array", "graph", "node"])
def test_eager_logits_are_overwritten_only_if_nobody_holds_them(holder):
    x, labels = randn(64, 1000), integers(1000, 64)
    expected = mg.grad(F.cross_entropy(twice := x * 2, labels), x)[0]
    logits, arrived = x * 2, []
    place = logits.raw_array.data.ptr
    loss = F.cross_entropy(Noted.apply(logits, arrived, holder == "node"), labels)
    held = {"variable": logits, "view": logits.detach()[3:], "array": logits.array[3:]}.get(holder)
    del logits
    for _ in range(2 if holder == "graph" else 1):
        assert mg.equal(mg.grad(loss, x, retain_graph=holder == "graph")[0], expected)
    assert (arrived[0] == place) == (holder == "nobody")
    assert held is None or held[-1].tolist() == twice[-1].tolist()


def test_cross_entropy_of_no_rows_has_a_gradient():
    x = randn(0, 5)
    assert mg.grad(F.cross_entropy(x * 2, integers(5, 0), reduction="sum"), x)[0].shape == (0, 5)


class Noted(mg.Function):
    """Passes x on, and notes where its gradient lies."""

    @staticmethod
    def forward(ctx, x, places, saves):
        ctx.places = places
        ctx.save_for_backward(x if saves else None)
        return x

    @staticmethod
    def backward(ctx, dy):
        ctx.places.append(dy.raw_array.data.ptr)
        return dy, None, None


@pytest.mark.parametrize(
    ("classes", "dtype"),
    [(7, mg.float64), (1000, mg.float16), (9713, mg.float32), (8000, mg.bfloat16)],
)
def test_r_drop(agree, classes, dtype):
    labels = integers(classes, 70)
    labels[::5] = -100
    agree(
        lambda a, b: r_drop_loss(a, b, labels, 5.0, label_smoothing=0.1),
        *[randn(70, classes, dtype=dtype) for _ in range(2)],
    )


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("count", "rows", "width"), [(20001, 3000, 64), (257, 2, 3), (5, 900, 10)])
def test_embedding(agree, count, rows, width, dtype):
    ids = integers(rows, count)
    ids[::3] = 1
    agree(lambda table: F.embedding(ids, table), randn(rows, width, dtype=dtype))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("columns", [10, 3000, 70_001])
def test_topk_with_ties_and_extremes(dtype, largest, columns):
    x = (mg.randn(40, columns) * 3).long().to(dtype)
    x[4, ::256] += 100  # all that one thread reads
    x[0], x[1, ::2], x[2, 5], x[3, 7:9] = -np.inf, -np.inf, np.nan, np.inf
    assert x.cuda().topk(10, 1, largest)[1].tolist() == x.topk(10, 1, largest)[1].tolist()


@pytest.mark.parametrize("dtype", [mg.float32, mg.bfloat16, mg.float16])
@pytest.mark.parametrize("columns", [10, 3000, 32768, 70_001])
def test_the_likeliest_tokens_with_ties_and_bans(dtype, columns):
    x, banned = (mg.randn(40, columns) * 3).long().to(dtype), mg.rand(columns) < 0.2
    x[4, :8] += 100  # all in one thread's pack
    x[0], x[1, ::2], x[2, 5] = -np.inf, -np.inf, np.nan
    for allowed in (x, mg.randn(40, columns)):
        expected = likeliest(x, allowed, banned, 10)
        with replacements.observe() as calls:
            found = likeliest(x.cuda(), allowed.cuda(), banned.cuda(), 10)
        assert replacements.Call("likeliest", None) in calls
        assert [y.tolist() for y in found[:2]] == [y.tolist() for y in expected[:2]]
        np.testing.assert_allclose(found[2][1:].numpy(), expected[2][1:].numpy(), 1e-5)


def test_offsets_past_2_to_the_31():
    x = mg.zeros(2**22 + 1, 512, dtype=mg.bfloat16, device="cuda")
    x[-1] = alternating = mg.tensor([0, 1] * 256)
    assert F.layer_norm(x, 512)[-1].tolist() == (alternating * 2 - 1).tolist()
    assert x[mg.tensor([2**22], device="cuda")][0].tolist() == alternating.tolist()
    assert x.softmax(1)[-1].tolist() == x[-1].softmax(0).tolist()
    assert set(F.dropout(x, 0.5)[-1].tolist()) == {0, 2}


def test_a_bad_index_is_reported_once_and_the_process_goes_on():
    table = randn(4, 8)
    F.embedding(mg.tensor([1, 10**12], device="cuda"), table).sum().backward()
    with pytest.raises(IndexError, match=f"embedding: id {10**12} is out of range for size 4"):
        mg.cuda.synchronize()
    assert table.grad.sum().item() == 8


@pytest.mark.parametrize("p", [0.001, 0.1, 0.5, 0.998])
def test_dropout_is_exact_to_16_bits_and_even_over_places(p):
    kept = (F.dropout(mg.ones(2**17, 256, device="cuda"), p) > 0).float()
    assert kept.mean().item() == pytest.approx(1 - p, abs=5e-4)
    assert (kept.mean(0) - (1 - p)).abs().max().item() < 8e-3
    for distance in (1, 32, 64, 128):
        both = (kept[:, distance:] * kept[:, :-distance]).mean().item()
        assert both == pytest.approx((1 - p) ** 2, abs=1e-3)


@pytest.mark.parametrize("count", [0, 5, 2**26])
def test_a_dropout_mask_counts_as_one_draw(count):
    x = mg.ones(count, device="cuda")
    seed, draws = random.read_state(x.device)
    F.dropout(x)
    assert random.read_state(x.device) == [seed, draws + 1]


MASKS = {
    "padding": lambda: mg.arange(45) < mg.tensor([45, 7, 0]).view(3, 1, 1, 1),
    "any": lambda: mg.rand(3, 2, 37, 45) < 0.5,
    "by query": lambda: mg.rand(37, 1) < 0.8,
    "additive": lambda: mg.randn(2, 37, 45).masked_fill(mg.rand(2, 37, 45) < 0.3, -np.inf),
    "lowest": lambda: mg.zeros(37, 45).masked_fill(mg.arange(45) > 20, -3.4e38),
}


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("mask", MASKS.values(), ids=MASKS)
def test_attention_with_a_dense_mask_runs_on_the_kernels(agree, mask, causal):
    mask, inputs = mask().cuda(), [randn(3, 2, n, 32, dtype=mg.bfloat16) for n in (37, 45, 45)]

    def attend(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, mask, is_causal=causal)

    with replacements.observe() as calls:
        agree(attend, *inputs)
    assert replacements.Call("attention_backward", None) in calls


@pytest.mark.parametrize("most", [2**18, 3 * 2**18, 2**21])
def test_long_attention_goes_to_cudnn_a_few_heads_at_a_time(agree, most, monkeypatch):
    from minigrad.cuda.attention import cudnn_attention

    monkeypatch.setattr(cudnn_attention, "MOST_SCORES", most)
    cudnn_attention._piece.cache_clear()

    def attend(x):
        q, k, v = (part.unflatten(2, (4, 32)).transpose(1, 2) for part in x.chunk(3, 2))
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)

    agree(attend, randn(4, 512, 3 * 128, dtype=mg.bfloat16))
    cudnn_attention._piece.cache_clear()


@pytest.mark.parametrize("shared", [1, 2])
@pytest.mark.parametrize(
    ("length", "dropout", "most"), [(45, 0, 1), (70, 0.2, 1), (512, 0, 2**20), (512, 0, 2**28)]
)
def test_grouped_queries_share_keys_without_a_copy(shared, length, dropout, most, monkeypatch):
    from minigrad.cuda.attention import cudnn_attention

    monkeypatch.setattr(cudnn_attention, "MOST_SCORES", most)
    cudnn_attention._piece.cache_clear()
    inputs = [randn(2, length, heads, 32, dtype=mg.bfloat16) for heads in (6, shared, shared)]
    dy = mg.randn(2, 6, length, 32, dtype=mg.bfloat16, device="cuda")

    def attend(repeats):
        mg.manual_seed(0)
        q, k, v = (x.transpose(1, 2) for x in inputs)
        k, v = (x.repeat_interleave(repeats, 1) if repeats else x for x in (k, v))
        y = F.scaled_dot_product_attention(q, k, v, None, dropout, True, enable_gqa=True)
        return y, *mg.grad(y, inputs, dy)

    with replacements.observe() as calls:
        found = attend(0)
    assert replacements.Call("attention_backward", None) in calls
    for x, expected in zip(found, attend(6 // shared), strict=True):
        assert (x.float() - expected.float()).norm() <= 0.01 * expected.float().norm()
    cudnn_attention._piece.cache_clear()


def test_sizes_that_are_no_multiple_of_8_are_padded_inside(agree):
    inputs = [randn(*shape, dtype=mg.bfloat16) for shape in [(700, 101), (1003, 101), (1003,)]]
    labels = mg.randint(1003, (700,), device="cuda")
    agree(F.linear, *inputs)
    assert F.linear(*inputs).is_contiguous()

    def loss(x, weight, bias):
        return F.linear_cross_entropy(x / 8, weight, labels, linear_bias=bias, label_smoothing=0.1)

    agree(loss, *inputs)


@pytest.mark.parametrize("dtype", [mg.bfloat16, mg.float32])
@pytest.mark.parametrize(("rows", "hidden"), [(40, 48), (2100, 2056)])
def test_a_fused_relu_keeps_nan_as_the_cpu_does(dtype, rows, hidden):
    x, weight, bias = (mg.randn(shape).to(dtype) for shape in [(rows, 24), (hidden, 24), (hidden,)])
    x[3, 5], weight[7, 1], bias[9] = np.nan, np.nan, np.nan
    x[11, :2] = np.inf
    on_gpu = F.linear_relu(x.cuda(), weight.cuda(), bias.cuda())
    assert mg.equal(on_gpu.isnan().cpu(), F.linear_relu(x, weight, bias).isnan())
