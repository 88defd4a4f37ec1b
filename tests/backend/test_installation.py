"""Finding NVIDIA's libraries, and the advice on installing them."""

import _ctypes
import shutil
import sys

import pytest

from minigrad.cli.checking import installed
from minigrad.cuda.libraries import loading


@pytest.mark.skipif(sys.platform != "linux", reason="names a library as Linux does")
def test_a_wheel_is_found_anywhere_on_the_path(tmp_path, monkeypatch):
    pathfinder = pytest.importorskip("cuda.pathfinder")

    def find_nothing(name):
        raise pathfinder.DynamicLibNotFoundError(name)

    monkeypatch.setattr(pathfinder, "load_nvidia_dynamic_lib", find_nothing)
    (folder := tmp_path / "nvidia" / "example" / "lib").mkdir(parents=True)
    library = shutil.copy(_ctypes.__file__, folder / "libexample.so.9")
    with pytest.raises(RuntimeError, match="example"):
        loading.load("example")
    monkeypatch.syspath_prepend(tmp_path)
    assert loading.load("example")._name == str(library)


@pytest.mark.parametrize(("cards", "cuda"), [([70], 12), ([90, 61], 12), ([75], 13), ([], 13)])
def test_cuda_13_is_not_advised_for_a_card_that_it_has_dropped(cards, cuda, monkeypatch):
    def lack_cupy():
        raise ImportError

    monkeypatch.setattr(installed, "_driver", lambda: (13, 0))
    monkeypatch.setattr(installed, "_capabilities", lambda: cards)
    monkeypatch.setattr(installed, "_has", lambda name: name == "cupy-cuda13x")
    monkeypatch.setattr(installed, "_cupy", lack_cupy)
    advice = "\n".join(installed.describe_installation())
    assert f"[cuda{cuda}]" in advice
    assert ("uninstall cupy-cuda13x" in advice) == ("cudnn-cu12<9.11" in advice) == (cuda == 12)


@pytest.mark.gpu
def test_the_driver_tells_the_compute_capability():
    from minigrad.backend.devices import as_device, compute_capability

    as_device("cuda")
    assert compute_capability() in installed._capabilities()
