import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_importing_loads_no_gpu_or_trainer_library():
    listing = "import minigrad, sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", listing], capture_output=True, check=True).stdout
    heavy = {"cudnn", "cupy", "jax", "nvmath", "pydantic", "sentencepiece", "torch", "tqdm"}
    assert b"minigrad.nn" in loaded
    assert heavy & set(loaded.decode().split()) == set()


def test_every_package_goes_into_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {path.parent.relative_to(ROOT) for path in ROOT.glob("minigrad/**/*.py")}
    assert {".".join(folder.parts) for folder in folders} <= set(listed)
