import re
import subprocess
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
tomllib = pytest.importorskip("tomllib")
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
RUNTIME = {line for line in (ROOT / "export/runtime-requirements.txt").read_text().splitlines() if line[0] != "#"}


def test_its_requirements_are_the_projects_own():
    assert set(PROJECT["optional-dependencies"]["flight"]) < RUNTIME
    assert RUNTIME.issubset(PROJECT["dependencies"] + PROJECT["optional-dependencies"]["flight"])


def test_without_the_rest_a_model_is_exported_and_training_says_what_to_install(tmp_path):
    left_out = {re.split(r"[\[>=]", line)[0] for line in set(PROJECT["dependencies"]) - RUNTIME}
    modules = [module for module, packages in packages_distributions().items() if left_out.intersection(packages)]
    code = f"import sys; sys.modules.update(dict.fromkeys({modules})); from gateseg.cli.main import main; main()"

    def run(*args):
        return subprocess.run([sys.executable, "-c", code, *args], capture_output=True, text=True, cwd=tmp_path)

    assert "torch" in modules and run("export", "general", "--out", "cpu").returncode == 0
    refused = run("train")
    assert refused.returncode == 2 and refused.stderr.endswith("run: pip install .\n")
