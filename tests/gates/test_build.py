import json
import re
import shlex
import shutil
import subprocess
import sys
from html import unescape
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from gateseg.data.recipe import Recipe
from gateseg.gates.build import _trains_on


@pytest.fixture
def unreported(built, tmp_path):
    """A copy of the build, as if it had been killed after training."""
    shutil.copytree(built.out, tmp_path / "run", ignore=shutil.ignore_patterns("*.html", "*.onnx"))
    return tmp_path / "run"


def test_a_build_learns_and_says_that_its_score_is_on_generated_images(built):
    [score] = built.result["scores"]
    assert (score["name"], score["kind"]) == ("composites (validation)", "generated")
    assert score["edge_f1"] > 0.5
    assert built.result["verdict"]["state"] == "unknown" and "general" not in score
    assert "No real labelled images were scored" in (built.out / "report.html").read_text().partition("</header>")[0]
    logs = EventAccumulator(str(built.out / "tensorboard")).Reload().Tags()
    assert {"loss", "edge_f1/composites"} <= set(logs["scalars"])
    assert set(logs["images"]) == {"training", "validation/composites"}


def test_a_finished_build_is_left_alone(built, cli):
    before = built.model.stat().st_mtime_ns
    result = cli("build", built.recipe, "--out", built.out)
    assert result.code == 2 and "--overwrite" in result.err
    assert built.model.stat().st_mtime_ns == before


def test_an_interrupted_build_goes_on_and_its_report_works_in_a_browser(built, cli, unreported, footage, page):
    result = cli("build", built.recipe, "--out", unreported, "--eval", footage / "labelled", "--json")
    assert [score["kind"] for score in result.json["scores"]] == ["real", "generated"]
    alone = cli("eval", footage / "labelled", "--json").json["sets"][0]
    assert result.json["scores"][0]["general"] == alone and result.json["to_label"] == []
    assert (unreported / "detector.ckpt").read_bytes() == built.checkpoint.read_bytes()
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((unreported / "report.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [(unreported / "report.html").as_uri()]
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) > 20 and all(widths)
    assert page.locator("figcaption b").count() == 0 and "<b>frame & " in page.text_content(".real-score")


def test_a_build_keeps_its_inputs_and_adopts_no_other_run(built, cli, unreported):
    command = "build", built.recipe, "--out", unreported
    assert "is an input" in cli(*command, "--overwrite", "--set", f"train.weights={unreported / 'detector.ckpt'}").err
    assert "other settings" in cli(*command, "--set", "train.batch_size=7").err
    assert (unreported / "detector.ckpt").read_bytes() == built.checkpoint.read_bytes()


def test_an_unlabelled_video_gives_frames_to_label_and_commands_that_use_them(
    built, cli, unreported, footage, monkeypatch
):
    monkeypatch.chdir(unreported.parent)
    out = unreported.rename("it's a run")
    printed = cli("build", built.recipe, "--out", out, "--eval", footage / "flight.mp4").out
    assert "Can you race with it? Not known yet." in printed and "real images" not in printed
    report, chosen = (out / "report.html").read_text(), sorted((out / "to-label").iterdir())
    assert len(chosen) == 10 and all(f"{path.stem[3:]} at 0:00." in report for path in chosen)

    draft, score, again, *_ = (shlex.split(unescape(line))[1:] for line in re.findall("<pre>(.*?)</pre>", report))
    assert cli(*draft).code == 0
    corrected = {"shapes": [{"label": "gate", "shape_type": "polygon", "points": [[9, 9], [60, 9], [60, 60], [9, 60]]}]}
    for path in chosen:
        Path(score[1], f"{path.stem}.json").write_text(json.dumps(corrected | {"imagePath": path.name}))
    assert "10 real images" in cli(*score).out
    assert again[:4] == ["build", str(built.recipe), "--out", "it's a run-2"]
    recipe = Recipe.load(again[1], again[-1:])
    assert [ref.labelled for ref in recipe.sources["labelled"].inputs[0].inventory.refs] == [True] * 10
    assert _trains_on(recipe, Path(score[1])) and not _trains_on(recipe, footage)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["quickstrat"], "Did you mean 'quickstart'"),
        (["quickstart", "--set", "train.netwrok=compact"], "unknown key 'netwrok'"),
        (["quickstart", "--set", "train.network=resnet81"], "unknown network 'resnet81'"),
        (["quickstart", "--set", "train.teacher=gone.ckpt"], "gone.ckpt: no such file"),
        (["quickstart", "--eval", "nowhere"], "nowhere: no such file"),
    ],
)
def test_bad_input_is_refused_before_any_work(cli, tmp_path, arguments, cause):
    result = cli("build", *arguments, "--out", tmp_path / "run")
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert cause in result.err
    assert not (tmp_path / "run").exists()


def test_help_imports_nothing_heavy():
    script = "import sys, gateseg.cli.main; print(sorted({'numpy', 'torch', 'cv2', 'pydantic'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
