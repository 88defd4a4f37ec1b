"""Every GPU routine has its formula. This needs no GPU."""

import re
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest

import minigrad as mg


def test_every_routine_of_ours_names_a_formula():
    source = "".join(path.read_text() for path in files("minigrad.cuda").rglob("*.py"))
    names = re.findall(r'@replaces\("(.*)"\)', source)
    assert "layer_norm_forward" in names
    assert len(set(names)) == len(names)
    # In a new process, as the other tests import more than a user's program may.
    script = "from minigrad.backend.replacements import formulas; print(*formulas)"
    assert set(names) <= set(
        subprocess.check_output([sys.executable, "-c", script], text=True).split()
    )


@pytest.mark.parametrize("formula", ["no_such_formula", lambda x: x])
def test_a_routine_without_a_formula_is_refused(formula):
    with pytest.raises(ValueError, match="would never run"):
        mg.cuda.replaces(formula)


def test_two_of_our_formulas_cannot_share_a_name():
    def twin(x):
        return x

    twin.__module__, twin.__qualname__ = "minigrad.elsewhere", "layer_norm_forward"
    with pytest.raises(ValueError, match="has a replaceable layer_norm_forward already"):
        mg.replaceable(twin)


def test_no_module_made_for_pytorchs_paths_hides_a_file_of_ours():
    root = Path(mg.__file__).parent
    for name, module in list(sys.modules.items()):
        path = root.parent.joinpath(*name.split("."))
        files = path / "__init__.py", path.with_suffix(".py")
        if name.startswith("minigrad.") and any(file.is_file() for file in files):
            assert "__file__" in vars(module), name


@pytest.mark.parametrize("name", ["gelu", "silu", "mish", "softplus", "elu", "hardswish"])
def test_an_activation_can_be_written_as_one_kernel(name, monkeypatch):
    def on_arrays(x):
        return isinstance(x.raw_array, np.ndarray)

    monkeypatch.setattr(sys.modules[mg.fuse.__module__], "_is_worth_fusing", on_arrays)
    assert repr(getattr(mg.functional, name)(mg.randn(4, requires_grad=True)).grad_fn) == "<Fused>"


def test_a_fused_formula_follows_a_number_outside_it(monkeypatch):
    module, factor = sys.modules[mg.fuse.__module__], 2.0
    monkeypatch.setattr(module, "_is_worth_fusing", lambda x: isinstance(x.raw_array, np.ndarray))
    scaled, x = mg.fuse(lambda x: x * factor), mg.ones(1, requires_grad=True)
    first, second = scaled(x), scaled(x)
    assert first.grad_fn.saved_tensors[0] is second.grad_fn.saved_tensors[0]  # the same kernels
    factor = 3.0
    assert (first.item(), scaled(x).item(), mg.grad(scaled(x), x)[0].item()) == (2, 3, 3)
