import shlex
import shutil

import numpy as np
import pytest

from gateseg import Camera
from gateseg.data.recipe import Recipe
from gateseg.gates.project.marks import format_corners as typed
from gateseg.geometry.gates import Gate
from gateseg.io.images import load_image, save_image


@pytest.fixture
def photo(blue_gate):
    return blue_gate


def options(photo, outer=None, inner=None):
    outer, inner = photo.outer if outer is None else outer, photo.inner if inner is None else inner
    return "--gate-photo", photo.path, "--outer", typed(outer), "--inner", typed(inner)


def test_a_photo_becomes_a_measured_gate_with_a_clean_face(cli, tmp_path, photo):
    shuffled = options(photo, photo.outer[[2, 0, 3, 1]], photo.inner[::-1])
    assert cli("init", tmp_path / "project", *shuffled, "--opening", "2x1").code == 0
    recipe = Recipe.load(tmp_path / "project/recipe.yaml")
    [gate] = recipe.gates
    assert (gate.opening, gate.measured, recipe.camera) == ((2, 1), True, None)
    assert gate.border == pytest.approx((0.25, 0.5, 0.25, 0.25), abs=0.005)
    assert np.abs(load_image(gate.front).astype(int) - (0, 0, 200)).max() < 10  # no sliver of rim or room
    assert load_image(tmp_path / "project/preview.jpg").std() > 20


def test_several_photos_a_back_and_a_camera(cli, tmp_path, photo):
    back = "--back-photo", photo.path, "--back-outer", typed(photo.outer), "--back-inner", typed(photo.inner)
    (tmp_path / "rooms").mkdir()
    shutil.copy(photo.path, tmp_path / "rooms")
    others = "--camera", "fpv", "--backgrounds", tmp_path, "--rooms", tmp_path / "rooms", "--support", "hanging"
    frames = "--frame", "auto", "--frame", "cloth"
    assert cli("init", tmp_path / "p", *options(photo), *options(photo), *back, *others, *frames).code == 0
    shutil.move(tmp_path / "p", tmp_path / "moved")
    recipe = Recipe.load(tmp_path / "moved/recipe.yaml")
    assert [(bool(gate.back), gate.measured) for gate in recipe.gates] == [(True, False), (False, False)]
    assert [(gate.frame, gate.support) for gate in recipe.gates] == [("panel", "hanging"), ("cloth", "hanging")]
    assert recipe.camera == Camera.load("fpv")
    composites = recipe.sources["composites"]
    assert (composites.backgrounds, composites.rooms) == (tmp_path, tmp_path / "rooms")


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


def test_bad_input_gets_one_message_and_writes_nothing(cli, tmp_path, photo, detected):
    (tmp_path / "text.jpg").write_text("not a picture")
    save_image(tmp_path / "tiny.png", np.zeros((50, 80, 3), np.uint8))
    for arguments, cause in [
        (("--gate-photo", tmp_path / "gone.jpg"), "gone.jpg: no such file"),
        (("--gate-photo", tmp_path / "text.jpg"), "text.jpg: cannot be read as an image"),
        (("--gate-photo", tmp_path / "tiny.png"), "only 80x50 pixels, too small"),
        (options(photo, photo.outer / 6, photo.inner / 6), "pixels across, and 64 is the least"),
        (options(photo, photo.outer, photo.outer + np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]])), "too thin"),
        (options(photo, photo.outer, photo.inner + np.array([60, 0])), "must lie inside the outer one"),
        (options(photo, photo.outer, np.vstack([[85, 170], photo.inner[1:]])), "must lie inside the outer one"),
        (options(photo, photo.outer + 350, photo.inner + 350), "outside the 640x480 photo"),
        (options(photo, np.ones((4, 2)), np.ones((4, 2))), "do not surround a gate"),
        (("--gate-photo", photo.path, "--yes"), "no gate was found"),
        ((*options(photo), "--frame", "wood"), "frame: Input should be 'panel'"),
        ((*options(photo), "--shape", "star"), "'star' is no shape"),
        ((*options(photo), "--rows", 2, "--rows", 3), "give --rows once"),
        ((*options(photo), "--columns", 2, "--support", "posts"), "next column's opening"),
        ((*options(photo), "--frame", "pipe", "--back-photo", photo.path), "no flat back"),
        ((*options(photo), "--through-camera"), "Give it with --camera"),
        ((*options(photo), "--through-camera", "--camera", "fpv"), "another aspect ratio"),
        (("--gate-photo", photo.path, "--opening", "0x1"), "opening.0: Input should be greater"),
        (("--rooms", tmp_path / "nowhere"), "nowhere"),
        (options(photo, photo.outer[:3]), "expected four corners"),
        (options(photo)[:4], "once for each photo"),
        (("--color", "ornage"), "'ornage' is no colour"),
        (("--opening", "big"), "WxH"),
    ]:
        result = cli("init", tmp_path / "project", *arguments)
        assert (result.code, result.err.count("\n")) == (2, 1)
        assert cause in result.err
    assert not (tmp_path / "project").exists()


def test_a_proposal_is_named_and_its_printed_options_give_the_same_gate(cli, tmp_path, photograph, detected):
    shot = photograph({"shape": "round", "frame": "pipe", "border": 0.08, "depth": 0.08, "color": "lime"})
    save_image(tmp_path / "hoop.png", shot.pixels)
    detected((shot.inner + 3, "round"))
    first = cli("init", tmp_path / "a", "--gate-photo", tmp_path / "hoop.png", "--yes")
    assert "shape round, frame pipe (round pipe: its bars are 8% of the opening" in first.err
    again = shlex.split(first.err.partition("give: ")[2])
    assert cli("init", tmp_path / "b", "--gate-photo", tmp_path / "hoop.png", *again).code == 0
    gate = Gate.load(tmp_path / "a/gate.yaml")
    assert gate == Gate.load(tmp_path / "b/gate.yaml") and gate.front is None and np.argmax(gate.rgb) == 1


def test_a_frame_of_the_camera_is_undistorted_and_another_photo_is_not(cli, tmp_path, photograph):
    shot = photograph({}, camera=Camera.load("fpv"), distance=1.1, aim=(0.25, 0))
    shot.path, errors = tmp_path / "frame.png", {}
    save_image(shot.path, shot.pixels)
    for name, more in {"fisheye": [], "pinhole": ["--not-through-camera"]}.items():
        result = cli("init", tmp_path / name, *options(shot), "--camera", "fpv", *more)
        assert ("taken to be a frame of --camera" in result.err) == (name == "fisheye")
        gate = Gate.load(tmp_path / name / "gate.yaml")
        errors[name] = np.abs(np.array(gate.opening + gate.border) - (1.5, 1.5, *[0.3] * 4)).max()
        assert name == "pinhole" or load_image(gate.front)[..., 0].max() < 50
    assert errors["fisheye"] < 0.01 and errors["pinhole"] > 0.1
