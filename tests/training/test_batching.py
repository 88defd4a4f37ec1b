import numpy as np
import pytest

from minigrad.autograd.tree import map_leaves
from minigrad.data.batching import PackedBatcher, PaddedBatcher
from minigrad.data.pairs import IGNORED, Pairs
from minigrad.data.tokenizers import BOS, EOS, PAD

BATCHERS = {
    "packed": lambda lengths, tokens: PackedBatcher(lengths, tokens, False, one_shape=True),
    "grouped": lambda lengths, tokens: PackedBatcher(lengths, tokens, True, one_shape=True),
    "padded": PaddedBatcher,
}


@pytest.fixture(scope="module")
def pairs():
    random = np.random.default_rng(0)
    return Pairs(*([[7] * n for n in random.integers(1, 30, 300)] for _ in range(2)))


def plan(batcher, seed):
    return [rows.tolist() for rows in batcher.plan(np.random.default_rng(seed))]


@pytest.mark.parametrize("kind", BATCHERS)
def test_an_epoch_holds_each_pair_once_and_depends_on_its_seed_alone(pairs, kind):
    batcher = BATCHERS[kind](pairs.lengths, 128)
    first, other, again = plan(batcher, 1), plan(batcher, 2), plan(batcher, 1)
    assert first == again != other
    assert sorted(row for rows in first for row in rows) == list(range(300))
    assert max(pairs.lengths[rows].sum(0).max() for rows in first) <= 128


@pytest.mark.parametrize(("kind", "count"), [("packed", 1), ("grouped", 1), ("padded", 3)])
@pytest.mark.parametrize("batch_tokens", [4, 128])  # 4 is less than most sentences
def test_batches_have_few_shapes_and_count_their_labels(pairs, kind, count, batch_tokens):
    batcher, shapes = BATCHERS[kind](pairs.lengths, batch_tokens), set()
    for rows in batcher.plan(np.random.default_rng(0)):
        batch, labels = pairs.batch(rows, batcher)
        assert (
            labels == (batch.labels.numpy() != IGNORED).sum() == int(batch.target.sequences.count)
        )
        shapes.add(repr(map_leaves(lambda leaf: getattr(leaf, "shape", leaf), batch)))
    assert len(shapes) == count


def test_packed_batches_are_nearly_full(pairs):
    batches = plan(BATCHERS["packed"](pairs.lengths, 512), 0)[:-1]
    assert min(pairs.lengths[rows].sum(0).max() for rows in batches) > 512 - 30


def test_a_padded_batch_has_a_sentence_a_row():
    pairs = Pairs([[10, 11], [12]], [[20], [21, 22, 23]])
    batch, _ = pairs.batch(np.array([1, 0]), PaddedBatcher(pairs.lengths, 16))
    assert batch.source.ids.tolist() == [[12, EOS] + [PAD] * 6, [10, 11, EOS] + [PAD] * 5]
    assert batch.labels.tolist() == [[21, 22, 23, EOS] + [IGNORED] * 4, [20, EOS] + [IGNORED] * 6]


def test_labels_are_the_target_one_step_on():
    pairs = Pairs([[10, 11], [12]], [[20], [21, 22, 23]])
    batch, labels = pairs.batch(np.array([1, 0]), BATCHERS["packed"](pairs.lengths, 7))
    assert batch.source.ids.tolist() == [12, EOS, 10, 11, EOS, PAD, PAD]
    assert batch.target.ids.tolist() == [BOS, 21, 22, 23, BOS, 20, PAD]
    assert batch.labels.tolist() == [21, 22, 23, EOS, 20, EOS, IGNORED]
    assert labels == 6
