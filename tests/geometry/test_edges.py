import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from gateseg import Camera, InputError
from gateseg.core.bundled import bundled
from gateseg.geometry.edges import project_gates
from gateseg.geometry.faces import to_planes
from gateseg.geometry.gates import Gate, PlacedGate
from gateseg.geometry.pose import CAMERA_IN_BODY, Pose, Shot, rotation
from gateseg.geometry.raster import rasterise
from gateseg.geometry.tracks import Track

CAMERA = Camera("pinhole", 401, 401, 100, 100, 200, 200)
SHOT = Shot(CAMERA, Pose(rotation=CAMERA_IN_BODY))  # at the origin, looking along x
GATE = Gate(opening=2, border=0.5, depth=1, support="none")


def labels_of(*places, gate=GATE, shot=SHOT, yaw=0.0):
    gates = [PlacedGate(gate, Pose(np.array(place, float), rotation(yaw))) for place in places]
    return project_gates(gates, to_planes(np.concatenate([placed.faces() for placed in gates])), shot)


def length(edges):
    return np.nansum(np.linalg.norm(np.diff(edges, axis=0), axis=1))


@pytest.mark.parametrize("yaw", [0, np.pi], ids=["front", "back"])
def test_the_edge_is_the_rim_on_the_nearest_face(yaw):
    labels = labels_of((2.5, 0, 0), yaw=yaw)  # that face is 2 m away
    assert labels.corners[0] == pytest.approx(np.array([[150, 150], [250, 150], [250, 250], [150, 250]]), abs=1e-3)
    assert labels.visible.all()
    assert length(labels.edges) == pytest.approx(400, abs=0.01)
    assert labels.poses[0, :, 3] == pytest.approx([0, 0, 2.5])


def test_a_round_gate_has_a_round_edge():
    edges = labels_of((2.5, 0, 0), gate=GATE.model_copy(update={"shape": "round"})).edges[:-1]
    assert np.linalg.norm(edges - 200, axis=1) == pytest.approx(50, abs=0.05)
    assert length(edges) == pytest.approx(2 * np.pi * 50, rel=1e-3)


def test_a_near_gate_hides_part_of_a_far_one():
    # The far rim spans x = 220 to 240, and the near gate's tunnel ends at x = 200 + 100 / 3.
    labels = labels_of((2.5, 0, 0), (10.5, -3, 0))
    assert labels.visible[1].tolist() == [True, False, False, True]
    assert length(labels.edges) - 400 == pytest.approx(20 + 2 * (100 / 3 - 20), abs=0.2)


def test_edges_stop_at_the_frame_and_a_gate_behind_the_camera_has_none():
    labels = labels_of((2.5, -4, 0), (-5, 0, 0))
    assert len(labels.corners) == 1
    assert np.nanmax(labels.edges[:, 0]) == pytest.approx(400.5, abs=0.2)
    assert labels.corners[0, 1] == pytest.approx([450, 150], abs=1e-3) and not labels.visible[0, 1]


def test_a_corner_is_where_its_own_row_saw_it():
    camera, velocity, spin = Camera.load("fpv"), np.array([16.0, 3, 0]), np.array([3.0, -4, 6])
    shot = Shot(camera, SHOT.pose, velocity, spin, readout=0.03)
    rim = PlacedGate(GATE, Pose(np.array([2.5, 0, 0]))).nearest_rim(np.zeros(3))
    for point, corner in zip(rim, labels_of((2.5, 0, 0), shot=shot).corners[0], strict=True):
        time = 0.03 * ((corner[1] + 0.5) / 720 - 0.5)
        then = Pose(velocity * time, Rotation.from_rotvec(spin * time).as_matrix() @ CAMERA_IN_BODY)
        assert camera.project(then.inverse().apply(point))[0][0] == pytest.approx(corner, abs=0.01)


@pytest.mark.parametrize("y", [10.0, 10.25, 10.5])
def test_a_line_keeps_its_place_and_weight_between_pixels(y):
    column = rasterise(np.array([[-1e6, y], [1e6, y]]), (30, 20), width=2)[:, 15]
    assert column.sum() == pytest.approx(2, abs=1e-3)
    assert np.average(np.arange(20), weights=column) == pytest.approx(y, abs=1e-3)


def test_polylines_are_not_joined_and_a_diagonal_is_whole():
    mask = rasterise(np.array([[0, 0], [19, 19], [np.nan, np.nan], [29, 0], [29, 2]]), (30, 20))
    assert (mask.diagonal() == 1).all()
    assert mask[10, 24] == 0


def test_bundled_gates_and_tracks_load():
    assert {Gate.load(name).shape for name in bundled("gate")} == {"rectangle", "round", "octagon", "arch"}
    assert all(Track.load(name).placed() for name in bundled("track"))
    second = Track.load("split-s").placed()[1].pose
    assert second.apply(np.array([1.0, 0, 0])) == pytest.approx([9.2 + 0.9397, 6.6 - 0.342, 1], abs=1e-3)


def test_a_misspelt_track_key_is_named(tmp_path):
    (tmp_path / "track.yaml").write_text("gate: square\ngates: [{position: [0, 0, 1], yaw: 90}]")
    with pytest.raises(InputError, match=r"track\.yaml: gates\.0: unknown key 'yaw'\. Did you mean 'yaw_deg'"):
        Track.load(tmp_path / "track.yaml")
