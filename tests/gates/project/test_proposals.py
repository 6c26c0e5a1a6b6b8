"""The detector's answers are set by each test, so that none depends on how good the bundled model is."""

import cv2
import numpy as np
import pytest

from gateseg import Camera
from gateseg.gates.detected import DetectedGate
from gateseg.gates.project import proposals
from gateseg.gates.project.frame import measure_frame
from gateseg.gates.project.photo import Photo, Plane
from gateseg.gates.project.proposals import propose
from gateseg.geometry.outlines import OUTLINES

ROUGH = np.array([[6, -5], [7, 4], [-5, 6], [4, 5]])  # pixels, about 3% of the opening


def cluttered(shot):
    """Return a photo with random lines all over its wall."""
    rng, lines = np.random.default_rng(0), shot.pixels.copy()
    for _ in range(60):
        start, end = rng.integers(0, lines.shape[1], (2, 2)).tolist()
        cv2.line(lines, start, end, [int(rng.integers(256))] * 3, 2, cv2.LINE_AA)
    return Photo(np.where((shot.pixels == shot.pixels[0, 0]).all(2, keepdims=True), lines, shot.pixels))


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"border": 0.03}, "rectangle"),
        ({"border": (0.3, 0.2, 0.3, 0.3)}, "rectangle"),
        ({"shape": "octagon"}, "round"),
        ({"shape": "arch"}, "arch"),
    ],
)
def test_a_rough_opening_gives_both_outlines_and_the_true_shape(photograph, detected, keys, said):
    shot = photograph(keys)
    detected((shot.inner + ROUGH, said))
    [marks] = propose(cluttered(shot))
    assert (marks.shape, marks.rows, marks.columns) == (shot.gate.shape, 1, 1)
    blue = (shot.pixels[..., 2] > shot.pixels[..., 0]).astype(np.uint8)
    off_edge = sum(cv2.distanceTransform(side, cv2.DIST_L2, 5) for side in (blue, 1 - blue))
    for found, true in (marks.outer, shot.outer), (marks.inner, shot.inner):
        outline = OUTLINES[marks.shape]
        x, y = Plane.through(Photo(shot.pixels), outline, found).pixels(-outline.resampled(64)[0]).round().astype(int).T
        assert off_edge[y, x].max() < 4 and np.abs(found - true).max() < 7  # a mark may slide along a curve


@pytest.mark.parametrize("shape", ["rectangle", "arch"])
def test_the_floor_is_not_taken_for_a_bottom_bar(photograph, detected, shape):
    shot = photograph({"shape": shape, "border": (0.2, 0.2, 0.2, 0.001)})
    detected((shot.inner + ROUGH / 2, shape))
    [marks] = propose(photo := cluttered(shot))
    assert measure_frame(photo, marks).border == pytest.approx((0.2, 0.2, 0.2, 0), abs=0.025)


def test_a_bar_below_the_photo_is_proposed_there(photograph, detected):
    shot = photograph({})
    detected((shot.inner - (0, 12), "rectangle"))
    [marks] = propose(photo := Photo(shot.pixels[:365]))
    assert marks.outer[2:, 1].min() > 380 and measure_frame(photo, marks).border[3] > 0.1


def test_through_a_fisheye(photograph, detected):
    camera = Camera.load("fpv").resized((640, 360))
    shot = photograph({}, camera=camera, distance=1.1, aim=(0.25, 0))
    detected((shot.inner + ROUGH / 2, "rectangle"))
    [marks] = propose(Photo(shot.pixels, camera))
    assert np.abs(marks.points - np.vstack([shot.outer, shot.inner])).max() < 2


def test_a_double_gate_is_counted_and_a_small_far_gate_comes_last(photograph, detected):
    shot = photograph({"rows": 2}, distance=4, aim=(0, -0.14))
    far = np.array([[20.0, 20], [60, 20], [60, 60], [20, 60]])
    detected((far, "rectangle"), *((inner + ROUGH / 2, "rectangle") for _, inner in shot.openings))
    found = propose(Photo(shot.pixels))
    assert [(marks.rows, marks.columns) for marks in found] == [(2, 1), (2, 1), (1, 1)]
    assert min(np.abs(found[0].points - np.vstack(rings)).max() for rings in shot.openings) < 2


def test_what_is_detected_in_a_view_lands_in_the_photos_pixels(photograph, monkeypatch):
    def blue_frame(image):
        blue = (image[..., 2] > image[..., 0] + 40.0).astype(np.uint8)
        contours = cv2.findContours(blue, cv2.RETR_TREE, cv2.CHAIN_APPROX_SIMPLE)[0]
        if len(contours) != 2:
            return []
        (left, top), (right, bottom) = contours[1].min((0, 1)), contours[1].max((0, 1))
        corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]], float)
        return [DetectedGate(corners, np.ones(4, bool), 0.9)]

    shot = photograph({}, distance=4, bearing=0, aim=(0.15, 0))
    monkeypatch.setattr(proposals, "detect", blue_frame)
    [marks] = propose(Photo(cv2.resize(shot.pixels, None, fx=4, fy=4)))
    assert np.abs((marks.inner - 1.5) / 4 - shot.inner).max() < 1


def test_the_bundled_model_takes_a_view(photograph):
    gates = proposals.detect(photograph({}).pixels)
    assert all(gate.corners.shape == (4, 2) for gate in gates)
