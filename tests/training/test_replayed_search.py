"""The search of a GPU, whose state outlasts a call. The CPU runs it here with smaller sizes."""

import copy
import re
import shutil

import numpy as np
import pytest

import minigrad as mg
import minigrad.functional as F
from minigrad import nn
from minigrad.backend.downloads import start_download
from minigrad.data.tokenizers import BOS, EOS, PAD, UNKNOWN
from minigrad.decoding import replayed
from minigrad.decoding.beam import Settings
from minigrad.decoding.constraints import Rules
from minigrad.decoding.decoders import Recomputing, Together, members_of
from minigrad.decoding.ensemble import Ensemble
from minigrad.decoding.sampling import Sampler
from minigrad.decoding.search import Batch, Request, search_eagerly
from minigrad.models import _decoding
from minigrad.models.marian import Marian
from minigrad.models.t5 import T5
from minigrad.models.transformer import SelfAttention, Transformer
from minigrad.tasks.translation import search
from minigrad.tasks.translation.batch_limits import BatchLimits
from minigrad.tasks.translation.options import Options
from runs_compared import FIXTURES
from test_beam import Forgetful, OneHeadOfKeys, assert_same, sharpened

TOKENS = 20
SIZES = {"width": 16, "hidden_width": 16, "heads": 2, "encoder_layers": 1, "decoder_layers": 1}


@pytest.fixture(autouse=True)
def _small_sizes(monkeypatch):
    for name, size in {"FEW_SENTENCES": 1, "FEW_ROWS": 6, "LEAST_WIDTH": 8}.items():
        monkeypatch.setattr(replayed, name, size)
    monkeypatch.setattr(replayed, "LEAST_PLACES", 16)
    with mg.no_grad():
        yield


def build(device, kind=Transformer, **options):
    """In float64, where no rounding changes an output. It ends some outputs early."""
    model = kind(TOKENS, **SIZES, tie_embeddings=False, **options).double()
    model.output_embedding[EOS] *= 2
    return model.to(device).eval()


def check(kept, device, limits, beam=3, rules=None, start=(), places=2048):
    """The replayed search must find what the whole model does without a cache."""
    random = np.random.default_rng(limits)
    sources = [
        np.array([*random.integers(4, TOKENS, (n + 2) % 7), EOS]) for n in range(len(limits))
    ]
    requests = [Request(limit, start[: n % 3], (n,)) for n, limit in enumerate(limits)]
    settings = Settings(beam, BOS, EOS, (PAD, UNKNOWN, BOS), 0.8, rules or Rules())
    batch = Batch(requests, settings, mg.device(device))
    found = kept.search(sources, batch, places)
    whole = Together.of([Recomputing(model, sources) for model in members_of(kept.model)])
    for ours, expected in zip(found, search_eagerly(whole, batch), strict=True):
        assert_same(ours, expected)
    return found


def counts(compiled):
    """Its replays and recordings."""
    report = mg.compile_report(compiled)
    assert "Its Python runs" not in report, report
    return tuple(map(int, re.search(r"(\d+) replay\(s\) of (\d+)", report).groups()))


@pytest.mark.parametrize("kind", [Transformer, Marian, T5])
def test_a_batch_shrinks_and_widens_and_a_second_one_records_nothing(device, kind):
    kept, limits = replayed.ReplayedSearch(build(device, kind)), [2, 3, 14, 3, 1, 2, 11]
    check(kept, device, limits)
    replays, recordings = counts(kept.step)
    check(kept, device, limits)
    assert counts(kept.step) == (2 * replays + recordings, recordings)


@pytest.mark.parametrize(
    "options",
    [
        {"rules": Rules(repetition_penalty=1.5, no_repeat_ngram=2), "start": [5, 5]},
        {"rules": Rules(sampler=Sampler(0.7)), "beam": 1},
        {"rules": Rules(sampler=Sampler(top_k=9, top_p=0.9)), "beam": 1},
        {"beam": 25},
    ],
    ids=["rules", "sampling", "nucleus", "wide"],
)
def test_the_options_are_replayed(device, options):
    kept = replayed.ReplayedSearch(build(device))
    check(kept, device, [12, 3, 12], **options)
    assert counts(kept.step)[0] >= 3


def test_an_ensemble_is_replayed(device):
    kept = replayed.ReplayedSearch(Ensemble([build(device), build(device, T5)]))
    check(kept, device, [6, 3])
    assert counts(kept.step)[0] >= 3


def test_the_stores_grow_for_outputs_that_outrun_the_plan(device):
    model = build(device)
    model.output_embedding[EOS] = 0
    found = check(replayed.ReplayedSearch(model), device, [11, 2], places=1)
    assert len(found[0][0].ids) == 11


def test_one_sentence_is_replayed_whole_and_sees_every_change_to_the_model(device):
    model = build(device)
    kept, layer = replayed.ReplayedSearch(model), model.decoder.layers[0]
    found = [check(kept, device, [12])]
    model.output_embedding.array[4:] *= -1
    model.source_embedding.mul_(2)
    found.append(check(kept, device, [12]))
    assert counts(kept.begin) == (1, 1)
    layer.cross_attention.query.register_forward_hook(lambda layer, inputs, y: -y)
    found.append(check(kept, device, [12]))
    layer.self_attention.output = nn.Linear(16, 16).double().to(device)
    found.append(check(kept, device, [12]))
    layer.self_attention = SelfAttention(16, 4, 0).double().to(device).eval()
    found.append(check(kept, device, [12]))
    assert len({best.score for ((best, *_),) in found}) == 5


def test_a_hook_with_an_effect_sees_every_step(device):
    model, rows = build(device), []
    layer = model.decoder.layers[0].feed_forward
    layer.register_forward_hook(lambda layer, inputs, y: rows.append(y.shape[:2]))
    model.output_embedding[EOS] = 0
    check(replayed.ReplayedSearch(model), device, [7, 7])
    assert rows.count((6, 1)) >= 8


class Biased(SelfAttention):
    def attend(self, q, k, v, mask):
        return super().attend(q, k, v, mask) + 1 / k.shape[1]


@pytest.mark.parametrize(
    "classes",
    [{"self_attention": Biased}, {"self_attention": OneHeadOfKeys}, {"cross_attention": Forgetful}],
)
def test_a_layer_that_could_see_padding_is_not_given_any(device, classes):
    kept = replayed.ReplayedSearch(build(device, **classes))
    assert kept.bytes_per_place(np.array([4, EOS]), BOS, device) is None


def test_a_layer_that_hands_its_keys_on_is_replayed(device):
    kept = replayed.ReplayedSearch(build(device, self_attention=sharpened(SelfAttention)))
    check(kept, device, [6, 3])
    assert counts(kept.step)[0] >= 3


class AsStored(SelfAttention):
    """It uses the cache as the copies of transformer.py in run folders of format 1 do."""

    def forward(self, x, place, cache):
        if not isinstance(cache, _decoding.Cache):
            return super().forward(x, place, cache)
        q, k, v = (part.squeeze(1) for part in self.project(x, place.positions))
        y = F.gathered_attention(q, *cache.extend(self, k, v), cache.places.target)
        return self.output(y.flatten(1).unsqueeze(1))


def test_a_stored_copy_of_the_transformer_is_replayed(device):
    assert {"Cache", "Decoding", "Pair"} <= set(vars(_decoding))
    kept = replayed.ReplayedSearch(build(device, self_attention=AsStored))
    check(kept, device, [6, 3])
    assert counts(kept.step)[0] >= 3


def test_the_kept_states_are_bounded(device, monkeypatch):
    monkeypatch.setattr(replayed, "MOST_STATES", 1)
    kept = replayed.ReplayedSearch(build(device))
    for beam in (3, 4, 5):
        check(kept, device, [2], beam)
    assert counts(kept.step)[1] == 1


def test_a_translator_keeps_its_recordings_and_can_be_copied(device, tmp_path, monkeypatch):
    translator = mg.load_run(shutil.copytree(FIXTURES / "format-1", tmp_path / "run"), device)
    translator.config.training.compile = True
    monkeypatch.setattr(search, "card_memory", lambda device: 2**26)
    recordings = []
    for _ in range(2):
        assert translator.translate(["c a f", "", "b d"]) == ["C A F", "", "B D"]
        recordings.append(counts(translator._kept.step)[1])
    assert recordings[0] == recordings[1] > 0
    assert copy.deepcopy(translator).translate(["b d"]) == ["B D"]


@pytest.mark.parametrize("gib", [4, 8, 80])
@pytest.mark.parametrize("source", [5, 30, 200])
def test_a_batch_takes_a_small_part_of_the_card(gib, source):
    base, card = 6 * 2 * 512 * 2, gib * 2**30
    limits = BatchLimits.of(Options(), 32768, base, card)
    each = limits.places_for(source, 2 * source + 20)
    assert limits.sentences(each) >= 2 * gib // 3
    assert limits.reserved(limits.sentences(each) * each) * base <= card / 16


def test_a_download_gives_the_values_from_its_start(device):
    x = mg.arange(6.0, device=device).reshape(2, 3)
    download = start_download(x.T.array)
    x.zero_()
    assert download().tolist() == [[0, 3], [1, 4], [2, 5]]
