"""Subscripts, assignment, scattering and searching."""

from math import nan

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose

import minigrad as mg
import minigrad.functional as F


def test_sums_by_index_and_running_sums_repeat_bit_for_bit(device):
    x, index = mg.randn(200_000, device=device), mg.randint(7, (200_000,), device=device)
    first, *others = [
        mg.cat([x.cumsum(0), x.new_zeros(7).scatter_add(0, index, x)]) for _ in range(4)
    ]
    assert all(map(first.equal, others))
    expected = [*np.cumsum(x.numpy(), dtype=float), *np.bincount(index.numpy(), x.numpy())]
    assert_allclose(first.numpy(), expected, atol=0.01)


def test_the_last_of_two_scattered_writes_wins_and_takes_the_gradient(leaf, device):
    v = leaf([5, 7])
    y = v.new_zeros(2).scatter(0, mg.tensor([0, 0], device=device), v)
    assert (y.tolist(), mg.grad(y.sum(), v)[0].tolist()) == ([7, 0], [0, 1])


def test_assignment_cuts_the_gradient_and_the_last_write_wins(leaf):
    x, v = leaf([1, 2]), leaf([5, 7])
    h, y = x * 2, x.new_zeros(2)
    h[0] = 0
    y[[0, 0]] = v
    (h + y).sum().backward()
    assert (y.tolist(), x.grad.tolist(), v.grad.tolist()) == ([7, 0], [0, 2], [0, 1])


@given(st.data(), arrays.array_shapes(min_dims=0, min_side=0, max_side=4))
def test_basic_indexing_is_numpys(data, shape):
    array = np.arange(float(np.prod(shape))).reshape(shape)
    index = data.draw(arrays.basic_indices(shape, allow_newaxis=True))
    x, chosen = mg.tensor(array, requires_grad=True), np.zeros(shape)
    chosen[index] = 1
    x[index].sum().backward()
    assert np.array_equal(x[index].numpy(), array[index])
    assert np.array_equal(x.grad.numpy(), chosen)


def random_index(rng, shape):
    """An index with at least one array, and the flat places that it names."""
    count = rng.integers(1, len(shape) + 1)
    if rng.random() < 0.2:
        mask = rng.random(shape[:count]) < 0.5
        return mask, np.arange(np.prod(shape)).reshape(shape)[mask]
    items, chosen = [], rng.integers(count)
    for axis, size in enumerate(shape[:count]):
        array = rng.integers(-size, size, [(5,), (5,), (2, 1)][rng.integers(3)])
        kinds = [array, array, int(array.flat[0]), slice(None), slice(1, None)]
        items += [None] * (rng.random() < 0.2) + [kinds[0 if axis == chosen else rng.integers(5)]]
    items += [[], [], [None], [...]][rng.integers(4)]
    # As in PyTorch, the integers go first, and so do not stand between arrays.
    numbers = [x if x is None or x is ... or type(x) is int else slice(None) for x in items]
    others = [slice(None) if x is None else x for x in items if type(x) is not int]
    return tuple(items), np.arange(np.prod(shape)).reshape(shape)[*numbers][*others]


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("seed", range(40))
def test_reads_and_writes_through_arrays(seed, compiled, device):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.choice([1, 3, 4, 8], rng.integers(1, 5)).tolist())
    index, places = random_index(rng, shape)
    index = index if type(index) is tuple else [index]
    index = [mg.tensor(x, device=device) if type(x) is np.ndarray else x for x in index]
    index = index[0] if len(index) == 1 else tuple(index)
    start, slope = rng.integers(-9, 9, (2, *shape)).astype(np.float32)
    values = rng.integers(-9, 9, places.shape).astype(np.float32)

    def run(x, v, dy):
        source = x.mT.contiguous().mT if x.ndim > 1 and seed % 3 == 0 else x
        read, written, direct = source[index], source.clone(), source.detach().clone()
        written[index] = v
        direct[index] = v.detach()
        slopes = mg.grad(read, x, v.detach(), True) + mg.grad(written, [x, v], dy)
        return read.detach(), written.detach(), direct, *slopes

    written, sums, kept = start.flatten(), np.zeros(start.size), slope.flatten()
    writers = np.zeros(start.size, int)
    for number, (place, value) in enumerate(zip(places.flat, values.flat, strict=True)):
        written[place], kept[place], writers[place] = value, 0, number
        sums[place] += value
    lasted = writers[places] == np.arange(places.size).reshape(places.shape)
    expected = start.flat[places], written, written, sums, kept, slope.flat[places] * lasted
    inputs = [mg.tensor(x, device=device, requires_grad=True) for x in (start, values)]
    run = mg.compile(run) if compiled else run
    for _ in range(2):
        results = run(*inputs, mg.tensor(slope, device=device))
        assert results[0].shape == places.shape
        assert [x.flatten().tolist() for x in results] == [x.flatten().tolist() for x in expected]


def test_rows_may_be_assigned_from_the_same_memory(device):
    x = mg.arange(8.0, device=device).reshape(4, 2)
    x[mg.tensor([1, 2, 3], device=device)] = x[:3]
    assert x.tolist() == [[0, 1], [0, 1], [2, 3], [4, 5]]


@pytest.mark.parametrize("count", [3, 5000])
@pytest.mark.parametrize("wrong", [-1, 4])
def test_index_add_in_place_refuses_an_index_out_of_range(wrong, count, device):
    index = mg.tensor([1] * (count - 1) + [wrong], device=device)
    total, source = mg.zeros(4, 2, device=device), mg.ones(count, 2, device=device)
    with pytest.raises(IndexError, match=f"index_add: index {wrong} is out of range for size 4"):
        total.index_add_(0, index, source).tolist()


def test_gather_and_scatter_take_one_place_of_a_vector_by_a_0d_index(leaf, device):
    x, place = leaf([4, 5, 6]), mg.tensor(1, device=device)
    (y := x.gather(0, place)).backward()
    assert (y.tolist(), x.grad.tolist()) == (5, [0, 1, 0])
    assert x.scatter(0, place, 9).tolist() == [4, 9, 6]


def test_tied_extremes_of_scatter_reduce_share_the_gradient(leaf, device):
    x, src, index = leaf([2, 0, 0]), leaf([2, 2, 1, nan]), mg.tensor([0, 0, 1, 2], device=device)
    y = x.scatter_reduce(0, index, src, "amax")
    y[:2].sum().backward()
    assert_allclose(y.numpy(), [2, 1, nan])
    assert_allclose(mg.cat([x.grad, src.grad]).numpy(), [1 / 3, 0, 0, 1 / 3, 1 / 3, 1, 0], 1e-6)


def test_isin_finds_numbers_among_nans(leaf):
    assert mg.isin(leaf([1, 2, nan]), leaf([nan, nan, 2, nan])).tolist() == [False, True, False]


def test_embedding_shortens_the_rows_that_it_uses(leaf, device):
    weight, ids = leaf([[3, 4], [6, 8], [0.3, 0.4]]), mg.tensor([0, 2], device=device)
    compiled = mg.compile(lambda: F.embedding(ids, weight, max_norm=1).detach())
    for _ in range(3):
        with mg.no_grad():
            weight[0] *= 2
        assert_allclose(compiled().numpy(), [[0.6, 0.8], [0.3, 0.4]], 1e-6)
        assert_allclose(weight.numpy(), [[0.6, 0.8], [6, 8], [0.3, 0.4]], 1e-6)


def test_embedding_scales_gradients_by_frequency(leaf, device):
    weight = leaf([[1], [2], [3]])
    y = F.embedding(mg.tensor([0, 2, 0], device=device), weight, scale_grad_by_freq=True)
    (y * leaf([[1], [5], [2]])).sum().backward()
    assert (y.tolist(), weight.grad.tolist()) == ([[1], [3], [1]], [[1.5], [0], [5]])


@pytest.mark.parametrize("shape", [(0, 3), (1,), (1000, 7), (3, 500, 401)])
def test_nonzero_lists_the_places_in_their_order(shape, device):
    flags = np.random.default_rng(0).random(shape) < 0.3
    assert np.array_equal(mg.tensor(flags, device=device).nonzero().numpy(), np.argwhere(flags))


@pytest.mark.parametrize("count", [5, 4096, 4097, 20_000])
def test_indices_from_the_end_are_read_and_summed(count, device):
    random = np.random.default_rng(0)
    values = random.integers(9, size=(70, 9, 2)).astype(np.float32)
    rows, columns = random.integers(-70, 70, count), random.integers(-9, 9, count)
    for index in [(rows,), (rows, columns)]:
        x, expected = mg.tensor(values, device=device, requires_grad=True), np.zeros_like(values)
        y = x[tuple(mg.tensor(part, device=device) for part in index)]
        y.backward(y.detach())
        np.add.at(expected, index, values[index])
        assert np.array_equal(y.numpy(), values[index])
        assert np.array_equal(x.grad.numpy(), expected)


@pytest.mark.parametrize(("make", "before"), [(mg.tensor, ()), (np.array, ()), (np.array, (None,))])
def test_an_index_may_be_edited_before_the_backward_pass(make, before, device):
    x, index = mg.ones(3, device=device, requires_grad=True), make([0, 1])
    y = x[*before, index]
    index += 1
    y.sum().backward()
    assert x.grad.tolist() == [1, 1, 0]


@pytest.mark.parametrize("rows", [5, 20_000])
@pytest.mark.parametrize("dtype", [mg.int32, mg.int64])
def test_index_add_in_place_gives_what_the_copy_does(dtype, rows, device):
    start, source = (mg.randn(n, 3, device=device, requires_grad=True) for n in (rows, 4))
    index = mg.tensor([4, 0, 4, 1], dtype=dtype, device=device)

    def seen(add, chosen):
        total = start * 2
        earlier = total[1:]
        y = add(total, 0, index, chosen(total))
        loss = y.sin().sum() + (earlier if y is total else y[1:]).square().sum()
        return [x.tolist() for x in (y, *mg.grad(loss + source.sum(), [start, source]))]

    for chosen in (lambda total: source, lambda total: total[1:5]):  # The second overlaps the sum.
        assert seen(mg.Variable.index_add_, chosen) == seen(mg.index_add, chosen)


def test_indices_for_one_axis_or_two_may_count_from_the_end(device):
    x, index = mg.ones(3, 2, device=device, requires_grad=True), mg.tensor([-1, 1], device=device)
    loss = x[index].sum() + x[index, index, None].sum()
    index.zero_()  # The backward pass has its own.
    assert mg.grad(loss, x)[0].tolist() == [[0, 0], [1, 2], [1, 2]]


@pytest.mark.parametrize("rows", [9, 9000])
@pytest.mark.parametrize("dtype", [mg.float32, mg.bfloat16])
def test_lookups_add_to_a_gradient_in_place_with_the_bits_of_dense_sums(dtype, rows, device):
    table = mg.randn(rows, 2, 4, dtype=dtype, device=device, requires_grad=True)
    indices = [mg.randint(-3, 3, (n,), device=device) for n in (40, 5000, 0, 7, 40, 40)]

    def gradient(create_graph):  # which makes each lookup's gradient a dense one
        x = table * 1
        parts = [x[indices[0]], x[indices[1], indices[1] % 2], x[indices[2]], x * -0.0]
        parts += [x.index_select(0, indices[3].abs()), x[indices[4]], x[indices[5]], x * -0.0]
        slopes = [mg.arange(y.numel(), device=device).sin().reshape(y.shape).to(y) for y in parts]
        return mg.grad(parts, table, slopes, create_graph=create_graph)[0].detach().numpy()

    assert gradient(False).tobytes() == gradient(True).tobytes()


def test_a_lookup_adds_to_no_gradient_that_another_holds(device):
    x, index = mg.ones(3, device=device, requires_grad=True), mg.tensor([1], device=device)
    a, b = x * 1, x * 1
    early, total = a[index], a + b
    slope_of_b, slope = mg.grad(early.sum() + total[index].sum(), [b, x])
    assert (slope_of_b.tolist(), slope.tolist()) == ([0, 1, 0], [0, 3, 0])


def test_index_add_rounds_once(device):
    total = mg.full((2, 1), 256.0, dtype=mg.bfloat16, device=device)
    total.index_add_(0, mg.tensor([1] * 4, device=device), total.new_ones(4, 1))
    assert total.tolist() == [[256], [260]]


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("spread", [0, 3, 1000])
def test_a_few_of_a_long_row_are_the_first_of_its_sort(largest, spread):
    x = (mg.randn(12, 1001) * spread).round()
    x[0], x[1, ::2], x[2, 5:900:80], x[3, -3:] = -np.inf, np.nan, np.nan, np.inf
    expected = x.argsort(1, descending=largest)[:, :5]
    assert x.topk(5, 1, largest).indices.tolist() == expected.tolist()


def test_a_short_list_of_indices_has_one_for_each_axis():
    x = mg.arange(9).view(3, 3)
    assert x[[[0, 1], [1, 2]]].tolist() == [1, 5]
    assert x[[mg.tensor([0, 1]), mg.tensor([1, 2])]].tolist() == [1, 5]
    assert x[[slice(None), 1]].tolist() == [1, 4, 7]
    assert x[[2, 0]].tolist() == [[6, 7, 8], [0, 1, 2]]
    assert x[[[1]] * 32].shape == (32, 1, 3)
    x[[[0, 1], [1, 2]]] = 0
    assert x.sum().item() == 30
