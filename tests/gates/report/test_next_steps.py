import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from typer.main import get_command

from gateseg.cli.main import app
from gateseg.gates.report.next_steps import BuildCommand, next_steps
from gateseg.gates.report.verdict import Check, Verdict

pytestmark = pytest.mark.skipif(not shutil.which("sh"), reason="needs a POSIX shell")


def parsed_steps(build, accurate=None, to_label=(), corners=True):
    """Return each step's command and parameters, as a shell and then gateseg would read them."""
    verdict = Verdict("unknown", "", [Check("Latency", "", "", True, "")], accurate, corners, False)
    found = []
    for step in next_steps(build, build.out / "detector.onnx", to_label, verdict, {"composites": 1700, "labelled": 0}):
        script = f"gateseg() {{ printf '%s\\0' \"$@\"; }}; {step.command}"
        name, *words = subprocess.check_output(["sh", "-c", script], text=True).split("\0")[:-1]
        found.append((name, get_command(app).commands[name].make_context(name, words).params))
    return found


@pytest.mark.parametrize("name", ['it\'s $HOME & `id` "x"; *', "-dash", "portes: #1 é 🏁"])
def test_any_name_reaches_gateseg_as_it_was(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    out, footage = Path(name), Path(f"{name}.mp4")
    footage.touch()
    Path(f"{name}-2").mkdir()
    build = BuildCommand(out, (f"{name}.yaml", ["train.size=[128, 128]"]), 2.5, footage)
    steps = parsed_steps(build, to_label=[out / "to-label" / "a.jpg"] * 10)
    assert [name for name, _ in steps] == ["predict", "eval", "build", "predict", "eval", "predict", "bench"]
    draft, score, again, _, _, watch, bench = (parameters for _, parameters in steps)
    labelled = Path(draft["out"], "prelabels")
    assert (Path(draft["source"]), Path(score["data"]), Path(watch["source"])) == (out / "to-label", labelled, footage)
    assert Path(bench["model"]) == out / "detector.onnx"
    assert [Path(again[key]) for key in ("recipe", "out", "eval_data")] == [
        *map(Path, (f"{name}.yaml", f"{name}-3", footage))
    ]
    kept, added = again["settings"]
    key, _, source = added.partition("=")
    assert (kept, key, again["minutes"]) == ("train.size=[128, 128]", "sources.labelled-2", 2.5)
    expected = {"kind": "recordings", "inputs": [str(labelled)], "labels": str(labelled), "count": 10, "weight": 30}
    assert yaml.safe_load(source) == expected


def test_later_commands_keep_the_labels_options():
    labelling = {"labels": Path("l.json"), "masks": None, "category": "big gate", "rest_negative": True}
    build = BuildCommand(Path("run"), ("quickstart", ()), 10, Path("frames"), 5, labelling)
    (_, again), (_, robustness), *_ = parsed_steps(build, accurate=False)
    assert (again["recipe"], again["minutes"], robustness["robustness"]) == ("quickstart", 30, True)
    for parameters in again, robustness:
        assert (Path(parameters["labels"]), parameters["category"]) == (Path("l.json"), "big gate")
        assert (parameters["rest_negative"], parameters["tolerance"], parameters["masks"]) == (True, 5, None)


def test_no_step_is_given_that_would_be_refused_or_needless():
    """Boxes cannot be scored for robustness, and a recipe made in Python has no name."""
    named, unnamed = (BuildCommand(Path("run"), recipe, 10, Path("frames")) for recipe in (("quickstart", ()), None))
    for build, accurate in (named, True), (unnamed, False):
        assert [name for name, _ in parsed_steps(build, accurate, corners=False)] == ["predict", "bench"]
