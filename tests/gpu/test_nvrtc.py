"""Every kernel compiles with NVRTC for each architecture. This needs no GPU."""

from importlib.resources import files

import pytest

from minigrad.cuda.source import specialised
from specialisations import OLDEST, SPECIALISATIONS


def test_every_file_is_listed():
    names = [path.name for path in files("minigrad.cuda").iterdir()]
    assert {name[:-3] for name in names if name.endswith(".cu")} == set(SPECIALISATIONS)


@pytest.mark.parametrize(
    ("file", "architecture"),
    [(file, n) for file in SPECIALISATIONS for n in (75, 80, 90) if n >= OLDEST.get(file, 0)],
)
def test_compiles_without_warnings(file, architecture, compile_cuda):
    for constants in SPECIALISATIONS[file]:
        assert compile_cuda(specialised(file, **constants), architecture) == "", constants
