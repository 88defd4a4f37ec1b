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
    ("error", "fails"), [(0.2, False), (0.3, True), (0.4, True), (0.5, True), (np.nan, True)]
)
def test_a_gradient_that_is_a_quarter_off_fails_its_cell(monkeypatch, error, fails):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent)
    from benchmarks.agreement import Outcome, compare

    found, right = (Outcome(1, {"w": np.array([1 + e])}) for e in (error, 0))
    assert ("failed" in compare(found, right, True)) == fails
