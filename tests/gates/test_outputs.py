"""The gates that the ONNX file gives."""

import cv2
import numpy as np
import pytest

from gateseg import Camera, Detector
from gateseg.core.images import resize
from gateseg.data.recipe import Recipe
from gateseg.gates.detected import read_gates
from gateseg.gates.outputs import SHAPES, gate_difference
from gateseg.gates.scoring.gate_f1 import GateCounts, count_gates
from gateseg.geometry.outlines import OUTLINES
from gateseg.geometry.pose import CAMERA_IN_BODY

CAMERA = Camera("pinhole", 640, 480, 400, 400, 319.5, 239.5)
MODELS = "general", "general-large"


def outputs(shape="rectangle", confidence=(0.9, 0.4), visible=(1, 1, 1, 1), outline=None):
    """A 2 m by 1.6 m gate 4 m ahead, and a doubtful one."""
    points = np.column_stack([np.full(4, 4), OUTLINES[outline or shape].corners * [1, 0.8]]) @ CAMERA_IN_BODY
    corners = (CAMERA.project(points)[0] + 0.5) / CAMERA.size
    chances = np.full(len(SHAPES), 0.01) + 0.9 * (np.array(SHAPES) == shape) + 0.02 * (np.array(SHAPES) == "octagon")
    rows = {
        "corners": [corners, corners / 2],
        "confidence": confidence,
        "visible": [visible] * 2,
        "shape": [chances] * 2,
    }
    return {name: np.array([values], np.float32) for name, values in rows.items()}


@pytest.mark.parametrize("shape", SHAPES[:-1])
def test_each_shape_gives_its_pose_and_its_outline(shape):
    [gate] = read_gates(outputs(shape), CAMERA.size, (), CAMERA, (2, 1.6))
    assert gate.shape == gate.to_dict()["shape"] == shape and gate.confidence == pytest.approx(0.9)
    np.testing.assert_allclose(gate.pose.position, [0, 0, 4], atol=1e-3)
    np.testing.assert_allclose(np.ptp(gate.outline(), axis=0), [200, 160], atol=1)


def test_no_pose_without_a_known_shape_or_three_corners():
    for given in outputs("other", outline="rectangle"), outputs(visible=(1, 1, 0, 0)):
        assert read_gates(given, CAMERA.size, (), CAMERA, (2, 1.6))[0].pose is None


def test_a_model_gives_only_the_shapes_that_it_was_built_for():
    assert read_gates(outputs("round"), CAMERA.size, {"rectangle", "octagon"})[0].shape == "octagon"
    other = outputs("other", outline="rectangle")
    assert read_gates(other, CAMERA.size, {"rectangle", "star"})[0].shape == "star"
    assert read_gates(other, CAMERA.size, {"heart", "star"})[0].shape == "other"


def test_two_models_gates_are_compared_as_sets():
    ours = outputs(confidence=(0.9, 0.9))
    assert gate_difference([ours], [{name: rows[:, ::-1] for name, rows in ours.items()}]) == 0
    for name in ours:
        assert gate_difference([ours], [ours | {name: ours[name] - 0.05}]) == pytest.approx(0.05, abs=1e-6)
    assert np.isnan(gate_difference([ours], [ours | {"corners": ours["corners"] * np.nan}]))


@pytest.fixture(scope="module")
def unseen():
    recipe = Recipe.load("general").adjusted(120, seed=7)
    _, (job,) = recipe.sources["composites"].plan(recipe.context("composites"))
    return list(job.make([]))


@pytest.mark.parametrize("model", MODELS)
def test_the_bundled_detectors_find_designs_that_they_never_saw(model, unseen):
    detector, counts, shapes = Detector(model), GateCounts(), []
    for sample in unseen:
        labels, gates = sample.labels, detector(sample.image).gates
        found = [gate.corners for gate in gates]
        counts = counts.plus(count_gates(found, labels.corners, (256, 256), False, wanted=labels.visible.sum(1) > 2))
        if len(gates) == len(labels.shapes) == 1:
            shapes.append(gates[0].shape == labels.shapes[0])
    assert counts.figures()["gate_f1"] > 0.75 and np.mean(shapes) > 0.75


@pytest.mark.parametrize("model", MODELS)
def test_opencv_alone_gets_the_same_gates(model, unseen):
    detector, total = Detector(model), 0
    network = cv2.dnn.readNet(str(detector.path))
    for sample in unseen[:24:3]:
        network.setInput(resize(sample.image, detector.model.size)[None])
        corners, confidence = network.forward(["corners", "confidence"])
        theirs, ours = corners[0, confidence[0] >= 0.5] * 256 - 0.5, detector(sample.image).gates
        assert len(theirs) == len(ours)
        for quad, gate in zip(theirs, ours, strict=True):
            assert np.linalg.norm(quad[:, None] - gate.corners, axis=2).min(1).max() < 0.01
        total += len(ours)
    assert total > 3
