"""Every kernel compiles with NVRTC for each architecture. This needs no GPU."""

import re
from importlib.resources import files

import pytest

from minigrad.cuda.codegen.source import specialised
from specialisations import OLDEST, SPECIALISATIONS


def test_every_file_is_listed():
    paths = files("minigrad.cuda").rglob("*.cu")
    assert {f"{path.parent.name}/{path.stem}" for path in paths} == set(SPECIALISATIONS)


@pytest.mark.parametrize(
    ("file", "architecture"),
    [(file, n) for file in SPECIALISATIONS for n in (75, 80, 90) if n >= OLDEST.get(file, 0)],
)
def test_compiles_without_warnings(file, architecture, compile_cuda):
    for constants in SPECIALISATIONS[file]:
        assert compile_cuda(specialised(file, **constants), architecture)[0] == "", constants


@pytest.mark.parametrize("file", [file for file in SPECIALISATIONS if "generated" not in file])
def test_no_kernel_touches_memory_before_its_turn(file, compile_cuda):
    text = specialised(file, **SPECIALISATIONS[file][0])
    _, ptx = compile_cuda(text, 90)
    for kernel in ptx.split(".entry ")[1:]:
        before, _ = kernel.split("griddepcontrol.wait")
        assert ".global." not in before.replace("cvta.to.global.", "") or "__restrict__" in text
    assert "ld.global.nc" not in ptx or re.search("__restrict__|__ldg", text)


@pytest.mark.parametrize(
    ("file", "kernel"),
    [
        ("attention/packed", "attention_forward"),
        ("attention/packed", "attention_backward"),
        ("products/feed_forward", "hidden_forward"),
        ("products/feed_forward", "hidden_backward"),
        ("products/feed_forward", "hidden_backward_by_signs"),
        ("normalization/layer_norm", "layer_norm_forward"),
    ],
)
def test_results_are_stored_16_bytes_at_a_time(file, kernel, compile_cuda):
    _, ptx = compile_cuda(specialised(file, **SPECIALISATIONS[file][0]), 90)
    body = ptx.split(f".entry {kernel}(")[1].split(".entry")[0]
    assert set(re.findall(r"st\.global\.(\w+)", body)) == {"v4"}
    assert not re.findall(r"ld\.shared\.\w8", body)
