"""A Block's guests leave before the result whose place they take is written."""

from itertools import combinations

import pytest

import minigrad as mg
from minigrad import nn
from minigrad.compiler.passes.grouping import reads_of, writes_of
from minigrad.compiler.passes.placing import Placing
from minigrad.compiler.passes.streams import Lane


def training_step(device, rows, width):
    layers = [x for _ in range(6) for x in (nn.Linear(width, width), nn.Tanh())]
    model = nn.Sequential(*layers).to(device)

    def step(x):
        model.zero_grad()
        model(x).square().sum().backward()
        return [weight.grad + 0 for weight in model.parameters()]

    return step, mg.randn(rows, width, device=device)


def test_no_two_values_that_are_alive_together_share_memory():
    step, x = training_step("cpu", 16, 32)
    (compiled := mg.compile(step))(x)
    (recording,) = compiled._compiled.recordings()
    (program,), results = recording.programs, dict.fromkeys(recording.results)
    steps, lanes = program.steps, [Lane.MAIN] * len(program.steps)
    placing = Placing({}, results, steps, lanes, program.kept)

    def life(buffer):
        uses = [n for n, step in enumerate(steps) if buffer in reads_of(step) | writes_of(step)]
        return uses[0], len(steps) if buffer in results else uses[-1]

    assert len(placing.guests) >= 4
    places = placing.starts | placing.guests
    assert max(start + x.size for x, start in places.items()) <= placing.size
    for a, b in combinations(places, 2):
        if places[a] < places[b] + b.size and places[b] < places[a] + a.size:
            assert life(a)[1] < life(b)[0] or life(b)[1] < life(a)[0]


@pytest.mark.gpu
def test_guests_change_no_bit():
    step, x = training_step("cuda", 2048, 2048)
    compiled, expected = mg.compile(step), step(x)
    for _ in range(3):
        assert all(map(mg.equal, compiled(x), expected))
    assert next(compiled._compiled.recordings()).player._placing.guests
