"""The page, in a real browser."""

import numpy as np
import pytest
from scripted_detector import ELSEWHERE, GATE, SIZE, frame_set, perfect, scripted

from gateseg.data.generate import generate
from gateseg.data.recipe import Recipe
from gateseg.gates.report.next_steps import Step
from gateseg.gates.report.page import write_report
from gateseg.gates.report.verdict import judge
from gateseg.gates.scoring.evaluate import evaluate

NAME = '"><b>hall</b> & ' + "long" * 30
COMMAND = f"gateseg eval '{NAME}'  --robustness"
TIMES = {"p50_ms": 2.0, "p99_ms": 3.0}
LATENCY = TIMES | {"budget_ms": 4, "within_budget": True, "frames": 9, "stages": {"gates": TIMES, "total": TIMES}}
LATENCY |= {"frame_size": [1280, 720], "input_size": [256, 256]}
LATENCY |= {"network": "compact", "precision": "fp32", "backend": "ONNX Runtime", "device": "CPU"}
flawed = scripted(lambda number: [(ELSEWHERE if number % 5 == 0 else GATE + np.array([2, 0]), 0.7)])


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """The addresses of reports on labelled and on unlabelled frames. Both are perfect on generated ones."""
    folder = tmp_path_factory.mktemp("reports")
    (folder / "recipe.yaml").write_text("gates: square\nsize: 64\nsources: {composites: {count: 4}}")
    dataset = generate(Recipe.load(folder / "recipe.yaml"), folder / "dataset", 1)
    validation = [evaluate(perfect, frame_set(60, real=False, name="composites"), quiet=True, shown=8)]
    history, addresses = [{"step": 1, "loss": 1, "gate_f1/composites": 1}], {}
    for kind in "labelled", "unlabelled":
        given = [evaluate(flawed, frame_set(60, kind == "labelled", name=NAME), quiet=True, baseline=perfect, shown=8)]
        path, steps = folder / f"{kind}.html", [Step(NAME, COMMAND)]
        write_report(path, judge(given, LATENCY), given, validation, steps, dataset, history, LATENCY, 1e-6)
        addresses[kind] = path.as_uri()
    return addresses


def test_whole_gates_come_first_beside_general_and_failures_enlarge(page, reports):
    page.goto(reports["labelled"])
    assert page.inner_text(".verdict").startswith("Not yet.")
    rows = [" ".join(text.split()) for text in page.locator(".real-score tr").all_inner_texts()]
    assert rows[:2] == ["Yours general", "Gates found 80% 100%"] and rows[2].startswith("It found 48 of the 60")
    assert rows[3] == "Near: 20 to 40% (60 gates) 80% 100%"
    assert (rows[4], rows[6]) == ("False gates a frame 0.20 0.00", "Corner error 4.0% 0.0%")

    frames, large = page.locator(".failures .frame"), page.locator("dialog .frame")
    frames.first.click()
    box = large.locator("img").first.bounding_box()
    assert box["width"] > 2 * frames.first.bounding_box()["width"]
    for kind, corners in ("missed", GATE), ("false", ELSEWHERE):
        drawn = large.locator(f".own .{kind}").evaluate("shape => shape.getBoundingClientRect().toJSON()")
        centre = [(drawn[at] + drawn[side] / 2 - box[at]) / box[side] for at, side in (("x", "width"), ("y", "height"))]
        assert centre == pytest.approx((corners.mean(0) + 0.5) / SIZE, abs=0.002)
    assert not large.locator(".baseline .found").is_visible()
    page.get_by_role("button", name="general", exact=True).click()
    assert large.locator(".baseline .found").is_visible() and not large.locator(".own .false").is_visible()
    large.click()
    assert large.locator("img").first.bounding_box()["width"] == pytest.approx(3 * box["width"], abs=1)
    page.keyboard.press("ArrowLeft")
    assert page.inner_text("dialog .name") == page.locator(".failures .name").last.inner_text()
    page.get_by_label("Close").click()
    assert not large.is_visible()


def test_without_labels_it_shows_the_footage_and_no_score(page, reports):
    page.goto(reports["unlabelled"])
    assert page.inner_text(".verdict").startswith("Not known yet.")
    assert page.locator(".checks li", has_text="not measured").count() == 3
    assert (page.locator(".overview figure").count(), page.locator(".to-label figure").count()) == (12, 10)
    assert "1 gate, unsure of 1, general sees 1 more" in page.inner_text(".to-label")
    assert "Gate F1" not in page.inner_text("body") and "Gate F1" in page.text_content("#training details")


def test_it_fits_a_phone_loads_nothing_and_keeps_text_as_text(page, reports):
    page.set_viewport_size({"width": 320, "height": 600})
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    for address in reports.values():
        page.goto(address)
        page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") == 320
        assert page.locator("b").count() == 0 and NAME in page.inner_text("h2")
        page.get_by_role("button", name="Copy").click()
        page.get_by_role("button", name="Copied").wait_for()
        assert page.evaluate("navigator.clipboard.readText()") == COMMAND
        page.locator(".frame").first.click()
        assert page.eval_on_selector("dialog", "dialog => dialog.scrollWidth") == 320
    assert [url for url in requests if not url.startswith("data:")] == list(reports.values()) and not errors
