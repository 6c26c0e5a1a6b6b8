import shutil
import subprocess
import sys
from urllib.error import HTTPError
from urllib.parse import urljoin
from urllib.request import urlopen

import cv2
import numpy as np
import pytest

from gateseg import Camera
from gateseg.data.recipe import Recipe
from gateseg.io.images import load_image, save_image

# A 2 x 1 m opening with borders of 0.25, 0.5, 0.25 and 0.25 m, seen at an angle
OUTER = np.float32([[0, 0], [2.5, 0], [2.5, 1.75], [0, 1.75]])
INNER = np.float32([[0.25, 0.5], [2.25, 0.5], [2.25, 1.5], [0.25, 1.5]])
VIEW = cv2.getPerspectiveTransform(OUTER, np.float32([[100, 60], [520, 110], [500, 400], [90, 420]]))
CORNERS = [cv2.perspectiveTransform(ring[None], VIEW)[0] for ring in (OUTER, INNER)]


def typed(corners):
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in corners)


@pytest.fixture
def photo(tmp_path):
    """A blue gate with a lit white rim, in a red room."""
    image = np.full((480, 640, 3), (255, 0, 0), np.uint8)
    outer, inner = (ring.round().astype(np.int32) for ring in CORNERS)
    cv2.fillPoly(image, [outer, inner], (0, 0, 200))
    cv2.polylines(image, [inner], True, (255, 255, 255), 2)
    save_image(tmp_path / "my gate é.png", image)
    return tmp_path / "my gate é.png"


def options(photo, outer=CORNERS[0], inner=CORNERS[1]):
    return "--gate-photo", photo, "--outer", typed(outer), "--inner", typed(inner)


def test_a_photo_becomes_a_measured_gate_with_a_clean_face(cli, tmp_path, photo):
    shuffled = options(photo, CORNERS[0][[2, 0, 3, 1]], CORNERS[1][::-1])
    assert cli("init", tmp_path / "project", *shuffled, "--opening", "2x1").code == 0
    recipe = Recipe.load(tmp_path / "project/recipe.yaml")
    [gate] = recipe.gates
    assert (gate.opening, gate.measured, recipe.camera) == ((2, 1), True, None)
    assert gate.border == pytest.approx((0.25, 0.5, 0.25, 0.25), abs=0.005)
    assert np.abs(load_image(gate.front).astype(int) - (0, 0, 200)).max() < 10  # no sliver of rim or room
    assert load_image(tmp_path / "project/preview.jpg").std() > 20


def test_several_photos_a_back_and_a_camera(cli, tmp_path, photo):
    back = "--back-photo", photo, "--back-outer", typed(CORNERS[0]), "--back-inner", typed(CORNERS[1])
    assert (
        cli(
            "init",
            tmp_path / "p",
            *options(photo),
            *options(photo),
            *back,
            "--camera",
            "fpv",
            "--backgrounds",
            tmp_path,
        ).code
        == 0
    )
    shutil.move(tmp_path / "p", tmp_path / "moved")
    recipe = Recipe.load(tmp_path / "moved/recipe.yaml")
    assert [(bool(gate.back), gate.measured) for gate in recipe.gates] == [(True, False), (False, False)]
    assert recipe.camera == Camera.load("fpv")


def test_a_shape_and_a_colour_and_no_overwriting(cli, tmp_path):
    assert cli("init", tmp_path, "--shape", "hoop", "--color", "#ff0080").code == 0
    again = cli("init", tmp_path)
    assert again.code == 2 and "already exists" in again.err
    [gate] = Recipe.load(tmp_path / "recipe.yaml").gates
    assert (gate.shape, gate.color) == ("round", "#ff0080")


def test_a_shape_may_be_an_outline_or_a_gate_file_that_stays_measured(cli, tmp_path):
    (tmp_path / "ours.yaml").write_text("{opening: 2, measured: true, border: 0.2, depth: 0.1}")
    for name, shape, expected in ("a", "Round", ("round", False)), ("b", tmp_path / "ours.yaml", ("rectangle", True)):
        assert cli("init", tmp_path / name, "--shape", shape).code == 0
        [gate] = Recipe.load(tmp_path / name / "recipe.yaml").gates
        assert (gate.shape, gate.measured) == expected


def test_bad_input_gets_one_message_and_writes_nothing(cli, tmp_path, photo):
    (tmp_path / "text.jpg").write_text("not a picture")
    for arguments, cause in [
        (options(tmp_path / "gone.jpg"), "gone.jpg: no such file"),
        (options(tmp_path / "text.jpg"), "text.jpg: cannot be read as an image"),
        (options(photo, *CORNERS[::-1]), "not swapped"),
        (options(photo, CORNERS[0] * 2), "outside the 640x480 photo"),
        (options(photo, CORNERS[0][:3]), "expected four corners"),
        (options(photo)[:4], "once for each photo"),
        (("--color", "ornage"), "'ornage' is no colour"),
        (("--opening", "big"), "WxH"),
    ]:
        result = cli("init", tmp_path / "project", *arguments)
        assert (result.code, result.err.count("\n")) == (2, 1)
        assert cause in result.err
    assert not (tmp_path / "project").exists()


def test_corners_are_clicked_in_a_browser(tmp_path, photo, page, monkeypatch):
    monkeypatch.setenv("BROWSER", "true")  # the test's browser opens the page, not the desktop's
    command = [sys.executable, "-m", "gateseg", "init", tmp_path / "project", "--gate-photo", photo, "--opening", "2x1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(word for word in process.stderr.readline().split() if word.startswith("http"))
            assert url.startswith("http://127.0.0.1:")
            with pytest.raises(HTTPError, match="404"):
                urlopen(urljoin(url, "/photo.jpg"))
            page.set_viewport_size({"width": 500, "height": 600})  # so that the photo is shown scaled
            page.goto(url)
            page.get_by_text("outer corners").wait_for()
            box = page.locator("#photo").bounding_box()

            def click(rings):
                for x, y in (np.concatenate(rings) + 0.5).tolist():
                    page.mouse.click(box["x"] + x * box["width"] / 640, box["y"] + y * box["height"] / 480)
                page.click("#save")

            click(CORNERS[::-1])
            page.get_by_text("not swapped").wait_for()
            for _ in range(8):
                page.click("#undo")
            click(CORNERS)
            page.get_by_text("Saved").wait_for()
            assert process.wait(120) == 0
        finally:
            process.kill()
    [gate] = Recipe.load(tmp_path / "project/recipe.yaml").gates
    assert gate.border == pytest.approx((0.25, 0.5, 0.25, 0.25), abs=0.01)
