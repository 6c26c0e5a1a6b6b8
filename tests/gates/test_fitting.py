import cv2
import numpy as np
import pytest

from gateseg import Camera
from gateseg.core.images import rescale_points
from gateseg.gates.fitting.gates import find_gates
from gateseg.geometry.edges import project_gates
from gateseg.geometry.faces import to_planes
from gateseg.geometry.gates import Gate, PlacedGate
from gateseg.geometry.pose import CAMERA_IN_BODY, Pose, Shot, rotation
from gateseg.geometry.raster import rasterise

CAMERA, BOTH = Camera.load("fpv"), {"rectangle", "round"}
CELL = 1280 / 128  # pixels


def seen(*places, shape="rectangle", roll=0.0, yaw=0.0, camera=CAMERA, opening=(1.5, 1.5)):
    """Return the labels of gates at these places, and the gates found in their perfect mask."""
    gate = Gate(shape=shape, opening=1.5, border=0.2, depth=0.001, support="none")
    gates = [PlacedGate(gate, Pose(np.array(place, float), rotation(yaw))) for place in places]
    shot = Shot(CAMERA, Pose(rotation=rotation(roll=roll) @ CAMERA_IN_BODY))
    labels = project_gates(gates, to_planes(np.concatenate([placed.faces() for placed in gates])), shot)
    mask = rasterise(rescale_points(labels.edges, CAMERA.size, (128, 128)), (128, 128))
    return labels, find_gates(mask, CAMERA.size, BOTH, camera, opening)


@pytest.mark.parametrize(
    ("place", "roll", "yaw"),
    [((3, 0, 0), 0, 0), ((2, 1.2, 0.2), 0.3, 0.4), ((6, -2, 1), -0.5, -0.3), ((1.6, 0, 0), 0, 0.2)],
)
def test_corners_are_within_a_fraction_of_a_cell_and_give_the_pose(place, roll, yaw):
    labels, [gate] = seen(place, roll=roll, yaw=yaw)
    assert np.abs(gate.corners - labels.corners[0]).max() < 0.4 * CELL
    assert gate.visible.all() and gate.confidence > 0.85
    assert np.linalg.norm(gate.pose.position - labels.poses[0, :, 3]) < 0.03 * np.linalg.norm(place)
    assert np.abs(gate.pose.rotation - labels.poses[0, :, :3]).max() < 0.15


@pytest.mark.parametrize("missing", [{"camera": None}, {"opening": None}])
def test_no_pose_without_both_a_camera_and_a_size(missing):
    assert seen((3, 0, 0), **missing)[1][0].pose is None


def test_a_gate_seen_through_another():
    labels, found = seen((2, 0, 0), (6, 0.5, 0.2))
    found.sort(key=lambda gate: gate.corners[0, 0])
    assert np.abs(np.array([gate.corners for gate in found]) - labels.corners).max() < 0.4 * CELL


def test_a_gate_cut_in_two_by_another_is_one_gate():
    labels, found = seen((2.5, 0, 0), (4, -1.4, 0))
    assert len(found) == 2
    assert np.abs(max(found, key=lambda gate: gate.corners[0, 0]).corners - labels.corners[1]).max() < 0.5 * CELL


def test_gates_side_by_side_stay_apart():
    labels, found = seen((4, 1, 0), (4, -1, 0))
    found.sort(key=lambda gate: gate.corners[0, 0])
    assert np.abs(np.array([gate.corners for gate in found]) - labels.corners).max() < 0.4 * CELL


def test_a_gate_that_leaves_the_frame_says_which_corners_are_guesses():
    labels, [gate] = seen((2.5, 0, 1.5))
    assert gate.visible.tolist() == labels.visible[0].tolist() == [False, False, True, True]
    assert np.abs(gate.corners[2:] - labels.corners[0, 2:]).max() < 0.4 * CELL
    assert gate.pose is None and gate.confidence < 0.7


def test_a_round_gate():
    labels, [gate] = seen((3, 0.5, 0), shape="round")
    assert np.abs(gate.corners - labels.corners[0]).max() < 0.5 * CELL
    assert np.linalg.norm(gate.pose.position - labels.poses[0, :, 3]) < 0.1


def test_an_empty_mask_and_a_lone_line_hold_no_gate():
    for mask in np.zeros((64, 64)), np.ones((64, 64)), rasterise(np.array([[5.0, 9], [60, 30]]), (64, 64)):
        assert find_gates(mask, (640, 480), BOTH) == []


def test_a_line_with_a_stub_is_no_flat_gate():
    edges = np.array([[10.0, 30], [100, 30], [100, 34], [np.nan, np.nan]])
    assert all(
        cv2.contourArea(gate.corners.astype(np.float32)) > 50
        for gate in find_gates(rasterise(edges, (128, 128)), (128, 128), BOTH)
    )


def test_sides_that_run_past_their_corners_do_not_move_them():
    gap = [np.nan, np.nan]
    edges = np.array([[40.0, 34], [40, 60], [60, 60], [60, 34], gap, [40, 40], [60, 40], gap])
    [gate] = find_gates(rasterise(edges, (128, 128)), (128, 128), BOTH)
    assert np.abs(gate.corners - [[40, 40], [60, 40], [60, 60], [40, 60]]).max() < 0.5 and gate.visible.all()


def test_a_stub_of_a_side_takes_its_direction_from_the_side_opposite():
    edges = np.array([[45.0, 41.5], [40, 40], [40, 60], [54, 60]])  # as drawn, the stub would end 6 cells too low
    [gate] = find_gates(rasterise(edges, (128, 128)), (128, 128), BOTH)
    assert np.abs(gate.corners - [[40, 40], [60, 40], [60, 60], [40, 60]]).max() < 2.5


def test_any_mask_gives_finite_gates():
    rng = np.random.default_rng(0)
    for count in range(2, 120, 3):
        mask = rasterise(rng.uniform(0, 128, (count, 2)), (128, 128))
        for gate in find_gates(mask, CAMERA.size, BOTH, CAMERA, (1.5, 1.5)):
            assert np.isfinite(gate.corners).all() and 0 < gate.confidence <= 1
