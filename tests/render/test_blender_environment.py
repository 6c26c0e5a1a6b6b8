import subprocess
import sys
from pathlib import Path

import pytest

from gateseg.core.errors import InputError
from gateseg.core.progress import log
from gateseg.render.blender.environment import FOLDER_VARIABLE, blender_python, environment_folder


@pytest.fixture
def uv(tmp_path, monkeypatch):
    """Stands in for uv. It lists the commands run and the notices given, and fails while `broken` is among them."""
    events = []

    def run(command, **options):
        events.append(command[1])
        if command[1] == "venv":
            for name in "bin/python", "Scripts/python.exe":
                Path(command[-1], name).parent.mkdir(parents=True, exist_ok=True)
                Path(command[-1], name).touch()
        return subprocess.CompletedProcess(command, command[1] == "pip" and "broken" in events, "", "no space left")

    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path / "elsewhere"))
    monkeypatch.setattr(subprocess, "run", run)
    monkeypatch.setattr(log, "warning", lambda *message: events.append("notice"))
    return events


def test_the_environment_is_announced_and_made_once(uv, tmp_path):
    assert blender_python() == blender_python()
    assert blender_python().is_relative_to(tmp_path / "elsewhere")
    assert uv == ["notice", "venv", "pip"]


def test_a_failed_install_is_explained_and_not_taken_for_whole(uv):
    uv.append("broken")
    with pytest.raises(ChildProcessError, match="no space left"):
        blender_python()
    uv.clear()
    blender_python()
    assert "pip" in uv


def test_it_lives_in_the_users_cache(monkeypatch, tmp_path):
    monkeypatch.delenv(FOLDER_VARIABLE, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert environment_folder().parent == tmp_path / "gateseg"


def test_a_missing_extra_gives_its_install_command(uv, monkeypatch):
    monkeypatch.setitem(sys.modules, "uv", None)
    with pytest.raises(InputError, match=r"pip install '\.\[blender\]'"):
        blender_python()
