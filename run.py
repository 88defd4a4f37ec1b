"""Set minigrad up in .venv, and run it or its tests. This needs nothing but Python 3.11.

python run.py train cmudict    # = minigrad train cmudict
python run.py test             # = pytest, and takes its arguments
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin") / "python"
INSTALLED = ENVIRONMENT / "installed-pyproject.toml"


def set_up() -> None:
    project = (ROOT / "pyproject.toml").read_bytes()
    if INSTALLED.exists() and INSTALLED.read_bytes() == project:
        return
    print(f"Installing minigrad in {ENVIRONMENT}", file=sys.stderr)
    venv.create(ENVIRONMENT, with_pip=True)
    install = ["-m", "pip", "install", "--quiet", "--editable", f"{ROOT}[test]"]
    subprocess.run([PYTHON, *install], stdout=sys.stderr, check=True)
    INSTALLED.write_bytes(project)


if __name__ == "__main__":
    set_up()
    if sys.argv[1:2] == ["test"]:
        sys.exit(subprocess.call([PYTHON, "-m", "pytest", "-n", "auto", *sys.argv[2:]], cwd=ROOT))
    sys.exit(subprocess.call([PYTHON, "-m", "minigrad", *sys.argv[1:]]))
