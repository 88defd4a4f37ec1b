"""Reading and comparing runs."""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

FIXTURES = Path(__file__).parent / "fixtures"


def metrics(run):
    """Every line, without the one figure that depends on the clock."""
    lines = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    return [{k: v for k, v in line.items() if not k.endswith("per_second")} for line in lines]


def weights(run):
    return (run / "model.safetensors").read_bytes()


def saved_steps(run):
    return sorted(int(path.stem[5:]) for path in (run / "checkpoints").glob("*.safetensors"))


def assert_close(run, other, tolerance):
    theirs = load_file(other / "model.safetensors")
    for name, array in load_file(run / "model.safetensors").items():
        np.testing.assert_allclose(array, theirs[name], atol=tolerance, rtol=0, err_msg=name)


def wait_for_steps(process, count):
    for _ in range(count):
        next((line for line in process.stderr if line.startswith("step")), None)
