import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest


def test_a_cell_is_checked_and_ends_with_a_json_line(torch, device):
    command = f"-m benchmarks tiny --toy --only minigrad --device {device}".split()
    root = Path(__file__).parent.parent
    done = subprocess.run([sys.executable, *command], cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    line = json.loads(done.stdout.splitlines()[-1])
    assert line["items_per_s"] * line["ms_per_step"] / 1000 == pytest.approx(256, rel=0.05)
    assert 0 < line["gradient_error"] < 0.25


@pytest.mark.parametrize(
    ("error", "peers_error", "fails"),
    [(0.2, 0, False), (0.3, 0.1, True), (0.4, 0.3, False), (0.5, 0.3, True), (np.nan, 0.3, True)],
)
def test_a_gradient_may_be_off_by_little_more_than_the_peers(
    monkeypatch, error, peers_error, fails
):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent)
    from benchmarks.agreement import Outcome, compare

    found, right, peer = (Outcome(1, {"w": np.array([1 + e])}) for e in (error, 0, peers_error))
    assert ("failed" in compare(found, right, True, peer)) == fails
