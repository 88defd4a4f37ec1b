"""Modules stand at PyTorch's paths, and `minigrad run` makes `torch` mean minigrad."""

import importlib
import subprocess
import sys

import pytest

import minigrad as mg

PATHS = """
amp autograd.functional backends.cudnn cuda.amp fx jit linalg nn.attention nn.functional
nn.parallel nn.utils.rnn utils.checkpoint utils.data _dynamo.config _inductor.config
"""
PROGRAM = """
import importlib.metadata, multiprocessing, sys
import torch.nn.utils.weight_norm
import torch.nn.functional as F
from torch.utils.data.distributed import DistributedSampler
from torch.utils.checkpoint import checkpoint
import torch, minigrad, neighbour

def name():
    import torch
    return torch.__name__

if __name__ == "__main__":
    assert torch is minigrad and F is minigrad.functional and callable(torch.nn.utils.weight_norm)
    assert importlib.metadata.version("torch") == torch.__version__
    neighbour.check()
    assert not hasattr(torch, "absent")
    import safetensors.torch as files
    files.save_file({"x": torch.ones(2, 3).bfloat16()[1:]}, "x.safetensors")
    assert files.load_file("x.safetensors")["x"].tolist() == [[1, 1, 1]]
    assert str(torch.half).split(".")[1] == str(torch.half) == "float16"
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(name), *sys.argv[1:])
    sys.exit(3)
"""
LIBRARY = """
import torch
from torch.distributions.wishart import Wishart
from torch.nn.modules.rnn import LSTMCell, Lacking
try:
    from torch import absent
except ImportError:
    absent = None

class Own(torch.nn.Lacking):
    table = {torch.ops.aten.add.default: 1}
    def method(self, x: torch.futures.Future[int] | None): ...

def check():
    assert absent is None and LSTMCell is torch.nn.LSTMCell
    assert not isinstance(1, torch.futures.Future) and not torch.backends.lacking.is_available()
    for use in Own, Wishart, Lacking, lambda: torch.absent(1), lambda: bool(torch.backends.flag):
        try:
            use()
        except NotImplementedError as error:
            assert "minigrad has no" in str(error)
        else:
            raise AssertionError(use)
"""


@pytest.mark.parametrize("program", [["program.py"], ["-m", "program"]])
def test_a_program_and_its_children_get_minigrad_for_torch(program, tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "neighbour.py").write_text(LIBRARY)
    command = [sys.executable, "-m", "minigrad", "run", *program, "--help", "-m", "a b"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (3, "minigrad --help -m a b\n"), done.stderr


@pytest.mark.parametrize(
    "path",
    PATHS.split(),
)
def test_a_module_can_be_imported_and_is_an_attribute(path):
    module, found = importlib.import_module(f"minigrad.{path}"), mg
    for name in path.split("."):
        found = getattr(found, name)
    assert found is module


@pytest.mark.parametrize(
    ("code", "error", "words"),
    [
        ("mg.jit.save", AttributeError, "minigrad has no jit.save. The nearest .* mg.save"),
        ("mg.nn.Conv4d", AttributeError, r"no nn.Conv4d. The nearest .* minigrad.nn.Conv\dd"),
        ("from minigrad import zeroes", ImportError, "nearest that it has is minigrad.zeros"),
        ("import minigrad.utils.cpp_extension", ImportError, "mg.cuda.replaces"),
        ("mg.fx.Tracer()", NotImplementedError, "mg.compile"),
        ("mg.ones(1, dtype=mg.complex64)", TypeError, "cannot hold complex64"),
        ("mg.ones(1, device=mg.device('mps'))", RuntimeError, "unknown device"),
        ("with mg.device('mps'): pass", RuntimeError, "unknown device"),
        ("mg.ones(1, layout=mg.sparse_coo)", NotImplementedError, "layout"),
    ],
)
def test_what_is_missing_says_so(code, error, words):
    with pytest.raises(error, match=words):
        exec(code)
