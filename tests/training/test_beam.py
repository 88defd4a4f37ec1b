import itertools

import numpy as np
import pytest
from scipy.special import log_softmax

import minigrad as mg
from minigrad.data.tokenizers import BOS, EOS, PAD, UNKNOWN
from minigrad.decoding.beam import Settings
from minigrad.decoding.decoders import Recomputing, start_decoding
from minigrad.decoding.search import Batch, Request, search_eagerly
from minigrad.models.transformer import CrossAttention, SelfAttention, Transformer

WORDS = [4, 5, 6]


def logits_after(prefix):
    """A random language model. A prefix starts with its sentence's number."""
    return np.random.default_rng(prefix).normal(0, 2, 7).astype(np.float32)


class RandomDecoder:
    def __init__(self, sentences):
        self.prefixes = [[sentence] for sentence in sentences]

    def step(self, ids):
        self.prefixes = [[*p, i] for p, i in zip(self.prefixes, ids.tolist(), strict=True)]
        return mg.Variable(np.stack([logits_after(p) for p in self.prefixes]), device=ids.device)

    def select(self, rows):
        self.prefixes = [self.prefixes[row] for row in rows.tolist()]


def search(beam, device="cpu"):
    settings, device = Settings(beam, BOS, EOS, (PAD, UNKNOWN, BOS)), mg.device(device)
    return lambda decoder, limits: search_eagerly(
        decoder, Batch(list(map(Request, limits)), settings, device)
    )


def assert_same(found, expected):
    assert [ids for ids, _ in found] == [ids for ids, _ in expected]
    np.testing.assert_allclose([s for _, s in found], [s for _, s in expected], atol=1e-4)


def test_a_beam_wider_than_the_language_ranks_every_output(device):
    def score(ids):
        ids = [0, BOS, *ids, EOS]
        return np.mean([log_softmax(logits_after(ids[:i]))[ids[i]] for i in range(2, len(ids))])

    outputs = [list(ids) for n in (1, 2, 3) for ids in itertools.product(WORDS, repeat=n)]
    expected = sorted(((ids, score(ids)) for ids in outputs), key=lambda pair: -pair[1])
    assert_same(search(60, device)(RandomDecoder([0]), [3])[0], expected)


@pytest.mark.parametrize("sentence", range(5))
def test_a_beam_of_one_is_greedy(sentence):
    ids = []
    while len(ids) < 6:
        logits = logits_after([sentence, BOS, *ids])
        best = max([*WORDS, EOS] if ids else WORDS, key=logits.__getitem__)
        if best == EOS:
            break
        ids.append(best)
    assert [found.ids for found in search(1)(RandomDecoder([sentence]), [6])[0]] == [ids]


class Counting:
    """The first word is likely and the end is second, until the end is certain after ten words."""

    steps = 0

    def step(self, ids):
        self.steps += 1
        chances = np.full(7, 0.008)
        chances[[WORDS[0], EOS]] = (0.9, 0.06) if self.steps <= 10 else (0.008, 0.952)
        return mg.Variable(np.log(np.tile(chances, (len(ids), 1))).astype(np.float32))

    def select(self, rows):
        pass


@pytest.mark.parametrize("beam", [1, 2, 5])
def test_the_search_goes_on_while_its_best_prefix_is_open(beam):
    decoder = Counting()
    assert search(beam)(decoder, [50])[0][0].ids == [WORDS[0]] * 10
    assert decoder.steps == 11


def test_sentences_stop_and_reach_their_limits_alone():
    limits = [1, 9, 3, 20, 2, 5]
    together = search(3)(RandomDecoder(range(6)), limits)
    for sentence, limit in enumerate(limits):
        assert_same(together[sentence], search(3)(RandomDecoder([sentence]), [limit])[0])
        assert all(1 <= len(found.ids) <= limit for found in together[sentence])


def test_a_transformer_finds_the_same_alone_in_company_and_without_its_cache(device):
    mg.manual_seed(0)
    model = Transformer(16, width=32, hidden_width=32, heads=2, encoder_layers=1, decoder_layers=2)
    model.to(device).eval()
    short, long = np.array([4, 9, EOS]), np.array([*range(4, 16)] * 3 + [EOS])
    with mg.no_grad():
        alone = search(3, device)(start_decoding(model, [short], device), [4])[0]
        for decoder in (
            start_decoding(model, [long, short], device),
            Recomputing(model, [long, short]),
        ):
            assert_same(search(3, device)(decoder, [12, 4])[1], alone)
    assert len(alone) == 3


def sharpened(attention):
    class Sharp(attention):
        def attend(self, q, k, v, mask):
            return super().attend(3 * q, k, v, mask)

    return Sharp


class Forgetful(CrossAttention):
    def forward(self, x, memory, place, cache):
        first = mg.arange(memory.shape[1], device=x.device) == 0
        return super().forward(x, memory, place._replace(mask=first[None, None, None]), cache)


class OneHeadOfKeys(SelfAttention):
    def project(self, x, positions):
        q, k, v = super().project(x, positions)
        return q, k[..., :1, :], v[..., :1, :]


@pytest.mark.parametrize(
    "classes",
    [
        {},
        {"self_attention": sharpened(SelfAttention)},
        {"cross_attention": sharpened(CrossAttention)},
        {"cross_attention": Forgetful},
        {"self_attention": OneHeadOfKeys},
    ],
    ids=["shipped", "own self-attention", "own cross-attention", "own mask", "own heads"],
)
@mg.no_grad()
def test_cached_decoding_follows_rows_that_grow_shrink_and_outrun_the_source(device, classes):
    sizes = {"width": 16, "hidden_width": 16, "heads": 2, "encoder_layers": 1, "decoder_layers": 2}
    model = Transformer(16, **sizes, **classes).to(device).eval()
    model.takes_packed = False
    sources = [np.array([4, 9, EOS]), np.array([5, EOS])]
    decoders = start_decoding(model, sources, device), Recomputing(model, sources)
    before = 2
    for count in [3, 4, 4, 4, 2, 7, *[5] * 32, 1]:
        rows, ids = (mg.randint(0, n, (count,), device=device) for n in (before, 16))
        for decoder in decoders:
            decoder.select(rows)
        found, expected = (decoder.step(ids).numpy() for decoder in decoders)
        np.testing.assert_allclose(found, expected, atol=1e-4)
        before = count
