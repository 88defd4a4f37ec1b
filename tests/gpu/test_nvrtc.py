"""Every kernel compiles with NVRTC for each architecture. This needs no GPU."""

from importlib.resources import files

import pytest

from minigrad.cuda.source import OPTIONS, specialised
from specialisations import OLDEST, SPECIALISATIONS

nvrtc = pytest.importorskip("cuda.bindings.nvrtc", reason="needs the nvrtc12 extra")


def test_every_file_is_listed():
    names = [path.name for path in files("minigrad.cuda").iterdir()]
    assert {name[:-3] for name in names if name.endswith(".cu")} == set(SPECIALISATIONS)


@pytest.mark.parametrize(
    ("file", "architecture"),
    [(file, n) for file in SPECIALISATIONS for n in (75, 80, 90) if n >= OLDEST.get(file, 0)],
)
def test_compiles_without_warnings(file, architecture):
    options = [option.encode() for option in (*OPTIONS, f"-arch=sm_{architecture}")]
    for constants in SPECIALISATIONS[file]:
        _, program = nvrtc.nvrtcCreateProgram(
            specialised(file, **constants).encode(), b"", 0, [], []
        )
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
        nvrtc.nvrtcGetProgramLog(program, log)
        nvrtc.nvrtcDestroyProgram(program)
        assert (int(status), log.decode().strip("\0 ")) == (0, ""), constants
