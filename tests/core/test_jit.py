"""The kernels' cache, in a copy of the module under a package of the test's own."""

import os
import shutil
import subprocess
import sys

import pytest

from gateseg.core import jit

HELPER = "from gateseg.core.jit import inlined\nfrom gateseg import constants\n\n@inlined\ndef scaled(x):\n"
KERNEL = """from gateseg.core.jit import kernel
from gateseg.helper import scaled

@kernel
def run(x):
    return scaled(x)
"""


@pytest.fixture
def package(tmp_path):
    (tmp_path / "gateseg/core").mkdir(parents=True)
    shutil.copy(jit.__file__, tmp_path / "gateseg/core")
    files = {
        "__init__": "",
        "constants": "GAIN = 2",
        "helper": HELPER + "    return x * constants.GAIN",
        "main": KERNEL,
    }
    for name, text in files.items():
        (tmp_path / f"gateseg/{name}.py").write_text(text)
    return tmp_path / "gateseg"


def run(package, **env):
    """Return the kernel's result for 10, and whether it came from the cache."""
    script = "from gateseg.main import run; print(run(10), len(run.stats.cache_hits))"
    env = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"} | env
    result, hits = subprocess.check_output([sys.executable, "-Bc", script], cwd=package.parent, env=env).split()
    return int(result), hits == b"1"


def test_a_kernel_is_compiled_again_when_a_constant_two_files_away_changes(package):
    assert [run(package), run(package)] == [(20, False), (20, True)]
    (package / "constants.py").write_text("GAIN = 3")
    assert run(package) == (30, False)
    assert len(list(package.rglob("*.nbc"))) == 1


def test_a_kernel_runs_where_no_cache_can_be_written(package):
    (package / "__pycache__").touch()  # a file stops even root from making the folder
    assert run(package, HOME=os.devnull, XDG_CACHE_HOME=os.devnull) == (20, False)
