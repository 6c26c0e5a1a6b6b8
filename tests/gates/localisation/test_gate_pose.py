import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scipy.stats import chi2
from synthetic_corners import CAMERA, corners_of, detection, noise

from gateseg import Detector, InputError
from gateseg.gates.detector import _sizes
from gateseg.geometry.gates import Gate, PlacedGate
from gateseg.geometry.pose import CAMERA_IN_BODY, Pose, rotation


def view(place, yaw=0.0, pitch=0.0, bank=0.0, shape="rectangle", opening=1.5, roll=0.0):
    """Return a gate's corners, its pose in the camera, and gravity there."""
    camera = Pose(rotation=rotation(roll=bank) @ CAMERA_IN_BODY)
    design = Gate(shape=shape, opening=opening, border=0.1, depth=0.001)
    gate = PlacedGate(design, Pose(np.array(place, float), rotation(yaw, pitch, roll)))
    return corners_of(gate, camera), camera.inverse() @ gate.pose, tuple((-camera.rotation[2]).tolist())


def solved(corners, sizes=(1.5, 1.5), gravity=None, **more):
    return detection([corners], 0, opening=sizes, gravity=gravity, **more).gates[0].pose


def turn(pose, truth):
    return Rotation.from_matrix(truth.rotation @ pose.rotation.T).as_rotvec()


@pytest.mark.parametrize("shape", ["rectangle", "arch", "hexagon"])
@pytest.mark.parametrize(("place", "yaw"), [((1.2, 0.2, 0), 0.3), ((3, 2.5, 0.5), -0.4), ((9, -2, 1), 0.9)])
def test_exact_corners_give_the_exact_pose(place, yaw, shape):
    corners, truth, _ = view(place, yaw, 0.2, 0.3, shape)
    pose = solved(corners, shape=shape)
    assert pose.position == pytest.approx(truth.position, abs=0.01) and np.abs(turn(pose, truth)).max() < 0.01
    assert pose.reprojection_error < 0.1


@pytest.mark.parametrize("with_gravity", [False, True])
def test_the_covariance_holds_the_truth_about_as_often_as_it_says(with_gravity):
    rng, distances = np.random.default_rng(0), []
    for _ in range(400):
        ahead = rng.uniform(2.5, 9)
        corners, truth, down = view((ahead, *rng.uniform(-0.25, 0.25, 2) * ahead), rng.uniform(-0.7, 0.7))
        if pose := solved(corners + noise(corners, rng.normal(size=11)), gravity=down if with_gravity else None):
            error = truth.position - pose.position
            distances.append(error @ np.linalg.solve(pose.covariance[:3, :3], error))
    assert len(distances) > 390 and 0.88 < np.mean(np.array(distances) < chi2.ppf(0.95, 3)) < 0.995


def test_a_far_gate_is_ambiguous_and_a_near_one_is_not():
    corners, truth, _ = view((14, 0, 0), 0.6)
    far = solved(corners)
    assert far.ambiguous and far.to_dict()["ambiguous"] and abs(turn(far.alternatives[0], truth)[1]) > 1
    assert not solved(view((2, 0, 0), 0.6)[0]).ambiguous


def test_gravity_settles_the_tilt_and_which_side_is_the_top():
    corners, truth, down = view((12, 0, -6), 0.3, bank=1.3)
    assert solved(corners).ambiguous and np.linalg.norm(turn(solved(corners), truth)) > 1
    assert not (pose := solved(corners, gravity=down)).ambiguous and np.linalg.norm(turn(pose, truth)) < 0.02


def test_a_tilted_gate_is_not_forced_upright():
    corners, truth, down = view((2.5, 0, 0), pitch=0.8)
    assert np.linalg.norm(turn(solved(corners, gravity=down), truth)) < 0.02


def test_two_corners_give_a_pose_only_with_gravity_and_when_they_fix_it():
    corners, truth, down = view((2.5, 0.2, 1.9), 0.2)
    corners[:2] += (4, -5)  # inferred ones are rough
    bottom, left = [False, False, True, True], [True, False, False, True]
    assert solved(corners, visible=bottom) is None
    assert solved(corners, gravity=down, visible=bottom).position == pytest.approx(truth.position, abs=0.1)
    corners, _, down = view((2.5, 0, 0))
    assert solved(corners, gravity=down, visible=left) is None  # it could swing about that side


def test_a_round_gates_roll_is_unknown_without_gravity():
    corners, _, down = view((3, 0.5, 0), 0.5, shape="round", roll=0.4)
    truth = view((3, 0.5, 0), 0.5, shape="round")[1]
    normal, free, upright = truth.rotation[:, 0], *(solved(corners, gravity=g, shape="round") for g in (None, down))
    assert normal @ free.covariance[3:, 3:] @ normal > 3
    assert np.linalg.norm(turn(upright, truth)) < 0.02 and upright.reprojection_error < 0.1


def test_a_size_is_told_by_its_proportions_or_else_is_ambiguous():
    corners, truth, _ = view((2, 0, 0), 0.5, opening=(0.6, 1.2))
    pose = solved(corners, Detector(opening=[(1.5, 0.8), (0.6, 1.2)]).sizes)
    assert pose.opening == (0.6, 1.2) and pose.position == pytest.approx(truth.position, abs=0.01)
    pose = solved(corners, Detector(opening=[(1.2, 2.4), (0.6, 1.2)]).sizes)
    assert {one.opening for one in (pose, *pose.alternatives)} == {(1.2, 2.4), (0.6, 1.2)}


def test_a_models_measured_designs_give_each_shape_its_sizes():
    rows = ("round", 1, True), ("round", 2, True), ("rectangle", 3, True), ("arch", 4, True), ("arch", 5, False)
    designs = [{"shape": shape, "opening": [side, side], "measured": known} for shape, side, known in rows]
    assert _sizes([], designs) == {"round": [(1, 1), (2, 2)], "rectangle": [(3, 3)]}
    assert _sizes([], designs[:1]) == (1, 1) and _sizes([], designs[3:]) is None


def test_the_reprojection_error_is_in_the_frames_pixels_and_nonsense_has_no_pose():
    corners = view((2.5, 0, 0))[0]
    corners[0] += (12, -9)
    small, large = (solved(corners, size=(CAMERA.width * n, CAMERA.height * n)) for n in (1, 2))
    assert 1 < small.reprojection_error < 7.5 and large.reprojection_error == pytest.approx(
        2 * small.reprojection_error
    )
    for points in [[100, 100]] * 4, [[100, 100], [150, 100], [200, 100], [250, 100]], np.full((4, 2), np.nan):
        assert solved(np.array(points, float)) is None


@pytest.mark.parametrize("gravity", [(0, 0, 0), (0, 1), "down", (0, np.nan, 1)])
def test_wrong_gravity_is_refused(gravity):
    with pytest.raises(InputError, match="gravity must be three numbers"):
        Detector()(np.zeros((8, 8, 3), np.uint8), gravity=gravity)
