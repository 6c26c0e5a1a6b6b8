import re
import shutil
import subprocess
import sys

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


@pytest.fixture
def unreported(built, tmp_path):
    """A copy of the build, as if it had been killed after training."""
    shutil.copytree(built.out, tmp_path / "run", ignore=shutil.ignore_patterns("*.html", "*.onnx"))
    return tmp_path / "run"


def test_a_build_learns_and_says_that_its_score_is_on_generated_images(built):
    [score] = built.result["scores"]
    assert (score["name"], score["kind"]) == ("composites (validation)", "generated")
    assert score["edge_f1"] > 0.5
    body = (built.out / "report.html").read_text().partition("<body>")[2]
    assert re.sub("<.*?>", "", body).lstrip().startswith("No real labelled images were scored")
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
    assert (unreported / "detector.ckpt").read_bytes() == built.checkpoint.read_bytes()
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((unreported / "report.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [(unreported / "report.html").as_uri()]
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) > 40 and all(widths)
    assert page.locator(".warning").count() == page.locator("figcaption b").count() == 0
    assert "<b>frame & " in page.inner_text("body")


def test_a_build_keeps_its_inputs_and_adopts_no_other_run(built, cli, unreported):
    command = "build", built.recipe, "--out", unreported
    assert "is an input" in cli(*command, "--overwrite", "--set", f"train.weights={unreported / 'detector.ckpt'}").err
    assert "other settings" in cli(*command, "--set", "train.batch_size=7").err
    assert (unreported / "detector.ckpt").read_bytes() == built.checkpoint.read_bytes()


def test_an_unlabelled_video_is_shown_and_not_scored(built, cli, unreported, footage):
    result = cli("build", built.recipe, "--out", unreported, "--eval", footage / "flight.mp4", "--json")
    assert [score["kind"] for score in result.json["scores"]] == ["generated"]
    report = (unreported / "report.html").read_text()
    assert "flight_000003" in report and "No real labelled images" in report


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
