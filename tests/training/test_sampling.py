import numpy as np
import pytest

import minigrad as mg
from minigrad.decoding.sampling import Sampler, stepper

LOGITS = np.log([0.15, 0.5, 0.05, 0.3])


@pytest.mark.parametrize(
    ("sampler", "weights"),
    [
        (Sampler(), [15, 50, 5, 30]),
        (Sampler(temperature=0.5), [15**2, 50**2, 5**2, 30**2]),
        (Sampler(temperature=0), [0, 1, 0, 0]),
        (Sampler(temperature=1e-320), [0, 1, 0, 0]),
        (Sampler(top_k=2), [0, 5, 0, 3]),
        (Sampler(top_k=99), [15, 50, 5, 30]),
        (Sampler(top_p=0.81), [15, 50, 0, 30]),
        (Sampler(top_p=1e-9), [0, 1, 0, 0]),
        (Sampler(top_k=2, top_p=0.6), [0, 1, 0, 0]),
    ],
)
def test_probabilities(sampler, weights):
    np.testing.assert_allclose(sampler.probabilities(LOGITS), np.divide(weights, sum(weights)))


def test_a_model_without_a_cache_reads_its_window():
    step = stepper(lambda ids: ids.cumsum(1).unsqueeze(2), window=3)
    assert [step(mg.tensor([ids])).item() for ids in ([1, 2], [4], [8])] == [3, 7, 14]
