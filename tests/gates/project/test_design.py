"""Photos are rendered from known gates, and must give those gates back."""

from itertools import permutations

import cv2
import numpy as np
import pytest

from gateseg.gates.project.choices import Choices
from gateseg.gates.project.design import design_gate
from gateseg.gates.project.marks import Marks, split_marks
from gateseg.gates.project.photo import Photo
from gateseg.geometry.gates import to_rgb
from gateseg.geometry.outlines import OUTLINES
from gateseg.io.images import save_image

PIPE = {"frame": "pipe", "border": 0.12, "depth": 0.12}
RED, GREEN, BLUE = range(3)


def design(shot, outer=None, inner=None, opening=None, **choices):
    outer, inner = shot.outer if outer is None else outer, shot.inner if inner is None else inner
    marks = Marks(outer, inner, shot.gate.shape, shot.gate.rows, shot.gate.columns)
    return design_gate(Photo(shot.pixels), marks, Choices(**choices), opening)


def grown(corners, factor):
    return corners.mean(0) + factor * (corners - corners.mean(0))


def wall_share(made):
    """Of a blue gate's picture, before a brown wall."""
    return (made.face.picture[..., RED] > 50).mean()


def hue(name):
    return np.argmax(to_rgb(name))


@pytest.fixture
def quarters(tmp_path):
    """A print that is red at the top left, green at the top right, and blue below."""
    picture = np.full((64, 64, 3), (0, 0, 200), np.uint8)
    picture[:32, :32], picture[:32, 32:] = (200, 0, 0), (0, 200, 0)
    save_image(tmp_path / "print.png", picture)
    return tmp_path / "print.png"


@pytest.mark.parametrize("shape", OUTLINES)
def test_every_shape_gives_its_size_and_a_face_with_no_wall(photograph, shape):
    height = 1 if shape == "round" else 0.8
    made = design(photograph({"shape": shape, "opening": (1, height)}, bearing=0.5))
    assert (made.gate.shape, made.gate.frame) == (shape, "panel")
    assert np.array(made.gate.opening + made.gate.border) / 1.5 == pytest.approx((1, height, *[0.2] * 4), abs=0.02)
    assert wall_share(made) == 0


def test_a_rings_print_is_upright_wherever_it_was_marked(photograph, quarters):
    shot = photograph({"shape": "round", "front": quarters}, bearing=0)
    turn = cv2.getRotationMatrix2D(shot.inner.mean(0).tolist(), 35, 1)
    picture = design(shot, cv2.transform(shot.outer[None], turn)[0]).face.picture
    assert picture[[30, 30, 226, 286], [226, 286, 30, 30]].argmax(1).tolist() == [RED, GREEN, RED, BLUE]


@pytest.mark.parametrize("shape", ["rectangle", "round"])
def test_wall_inside_loose_marks_is_removed(photograph, shape):
    shot = photograph({"shape": shape})
    assert wall_share(design(shot, grown(shot.outer, 1.13))) == 0
    assert wall_share(design(shot, inner=grown(shot.inner, 0.82))) == 0


def test_print_in_the_walls_colour_stays(photograph, tmp_path):
    squares = np.kron(np.indices((16, 16)).sum(0) % 2, np.ones((8, 8)))[..., None]
    save_image(tmp_path / "squares.png", (squares * (0, 0, 255)).astype(np.uint8))
    shot = photograph({"front": tmp_path / "squares.png"}, wall=(0, 0, 0), seed=0)
    made = design(shot)
    assert made.gate.frame == "panel"
    dark = made.face.picture[48, 16::32, BLUE] < 80
    assert dark.tolist() == [False, True] * 8
    assert (made.face.picture[20, 48:480:32, BLUE] < 80).tolist() == [False, True] * 7  # where it meets the wall


@pytest.mark.parametrize("width", [0.05, 0.12, 0.2])
def test_round_pipe_is_told_from_flat_bars_of_the_same_width(photograph, width):
    keys = {"border": width, "color": "teal"}
    pipe, flat = design(photograph(keys | {"frame": "pipe", "depth": width}, seed=3)), design(photograph(keys))
    assert (pipe.gate.frame, flat.gate.frame) == ("pipe", "tube" if width < 0.1 else "panel")
    assert pipe.gate.depth == pytest.approx(1.5 * width, rel=0.05)


def test_a_pipe_keeps_its_sides_elbows_and_tape(photograph):
    gate = design(photograph(PIPE | {"side_colors": ["red", "lime"], "elbow_color": "blue"}), frame="pipe").gate
    assert ([*map(hue, gate.side_colors)], hue(gate.elbow_color), gate.tape_color) == ([RED, GREEN] * 2, BLUE, None)
    gate = design(photograph(PIPE | {"shape": "round", "tape_color": "red"}), frame="pipe").gate
    assert (hue(gate.color), hue(gate.tape_color), gate.side_colors, gate.elbow_color) == (BLUE, RED, (), None)


@pytest.mark.parametrize("leds", ["strip", "dots"])
def test_leds_get_their_kind_and_the_colour_of_their_halo(photograph, leds):
    keys = {"shape": "round", "frame": "pipe", "border": 0.03, "depth": 0.03, "leds": leds, "color": "lime"}
    gate = design(photograph(keys, seed=2)).gate
    assert (gate.frame, gate.leds, [*map(hue, gate.led_colors)]) == ("pipe", leds, [GREEN])
    assert min(to_rgb(gate.led_colors[0])) < 0.5


def test_a_white_frame_in_the_dark_is_no_light(photograph):
    shot = photograph({"border": 0.05, "color": "white"}, wall=(0.05,) * 3)
    shot.pixels = cv2.convertScaleAbs(shot.pixels, alpha=3)
    assert design(shot).gate.leds == "none"


def test_an_arch_with_no_bottom_bar_stands_on_the_floor(photograph):
    shot = photograph({"shape": "arch", "border": (0.2, 0.2, 0.2, 0.001)})
    made = design(shot, inner=shot.inner + np.array([[0, 0], [0, 0], [0, 3], [0, 3]]))  # marked a little too low
    assert (made.gate.frame, made.gate.support, wall_share(made)) == ("cloth", "none", 0)
    assert made.gate.border == pytest.approx((0.3, 0.3, 0.3, 0), abs=0.02)


@pytest.mark.parametrize("opening", [0, 1])
def test_a_double_gate_may_be_marked_around_both_openings(photograph, opening):
    shot = photograph({"rows": 2}, distance=4, aim=(0, -0.14))
    (lower, _), (upper, _) = shot.openings
    made = design(shot, np.vstack([upper[:2], lower[2:]]), shot.openings[opening][1], opening=(1, 1))
    assert (made.gate.rows, wall_share(made)) == (2, 0) and made.gate.border == pytest.approx([0.2] * 4, abs=0.01)


@pytest.mark.parametrize("kept_rows", [385, 330], ids=["bar", "opening"])
@pytest.mark.parametrize("marked", ["beyond the photo", "along its edge"])
def test_a_cropped_foot_is_made_like_the_top(photograph, quarters, kept_rows, marked):
    shot = photograph({"front": quarters}, bearing=0.1)
    shot.pixels = shot.pixels[:kept_rows]
    limit = kept_rows - 1 if marked == "along its edge" else np.inf
    made = design(shot, *(np.minimum(corners, [np.inf, limit]) for corners in (shot.outer, shot.inner)))
    assert made.gate.opening + made.gate.border == pytest.approx((1.5, 1.5, *[0.3] * 4), abs=0.02)
    assert made.face.picture[490, [200, 312]].argmax(1).tolist() == [RED, GREEN]


def test_artwork_cut_to_the_gate_keeps_its_unequal_borders():
    outer, inner = (
        np.array([[0.0, 0], [299, 0], [299, 299], [0, 299]]),
        np.array([[50.0, 80], [250, 80], [250, 280], [50, 280]]),
    )
    gate = design_gate(Photo(np.full((300, 300, 3), 99, np.uint8)), Marks(outer, inner), Choices(), (2, 2)).gate
    assert gate.border == pytest.approx((0.5, 0.8, 0.5, 0.2), abs=0.015)


def test_marks_come_in_any_order(blue_gate):
    pairs = np.stack([blue_gate.outer, blue_gate.inner])
    interleaved = [pairs[:, list(order)].transpose(1, 0, 2) for order in permutations(range(4))]
    for points in pairs, pairs[::-1, ::-1], *interleaved:
        assert np.array_equal(split_marks(points.reshape(8, 2)), pairs)
