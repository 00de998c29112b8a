"""scripts/setup.sh, in a copy of the files that it reads."""

import os
import subprocess
import sys

import pytest

from tests.support import ROOT

# Stands for a Python of another version, and notes any command but `-c`.
OTHER_PYTHON = """#!{python}
import sys
sys.version_info = {version}
if sys.argv[1] == "-c":
    exec(sys.argv[2])
sys.exit("asked for " + " ".join(sys.argv[1:]))
"""


@pytest.mark.parametrize(
    ("version", "last_line"),
    [
        ((3, 10, 13), "needs Python 3.11 to 3.14"),
        ((3, 11, 0), "asked for -m venv .venv"),
        ((3, 14, 8), "asked for -m venv .venv"),
        ((3, 15, 0), "needs Python 3.11 to 3.14"),
    ],
)
def test_only_a_python_that_can_take_the_pins_makes_an_environment(write, tmp_path, version, last_line):
    for name in ("scripts/setup.sh", "pyproject.toml", "constraints.txt", "fairseq_syntax_compat.pth"):
        write(name, (ROOT / name).read_bytes())
    python = write("python", OTHER_PYTHON.format(python=sys.executable, version=version))
    python.chmod(0o755)
    environment = os.environ | {"PYTHON": str(python)}
    done = subprocess.run(
        ["bash", tmp_path / "scripts/setup.sh"], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert last_line in done.stderr.splitlines()[-1]
