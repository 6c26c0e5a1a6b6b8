import re
import subprocess
import sys

EVERY_HELP = """
import contextlib, sys
from typer.main import get_command
from gateseg.cli.main import app, main

def ask(command, *words):
    with contextlib.suppress(SystemExit):
        main([*words, "--help"])
    for word, child in getattr(command, "commands", {}).items():
        ask(child, *words, word)

ask(get_command(app))
print(sorted({"numpy", "torch", "cv2", "numba", "rich", "wrapt"} & set(sys.modules)))
"""


def test_no_command_imports_anything_heavy_for_its_help():
    out = subprocess.check_output([sys.executable, "-c", EVERY_HELP], text=True)
    assert "Usage: gateseg train" in out and "Usage: gateseg data import" in out
    assert out.splitlines()[-1] == "[]"


def test_trains_short_help_names_only_real_options(cli):
    short, whole = (set(re.findall(r"--[\w.-]+", cli("train", flag).out)) for flag in ("--help", "--help-all"))
    assert short - whole == {"--help-all"}
    assert "--trainer.devices" in whole - short
