"""The gates that the ONNX file gives."""

import json
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from small_training import stored

from gateseg import Camera, Detector
from gateseg.core.images import resize
from gateseg.data.recipe import Recipe
from gateseg.data.sample import Sample
from gateseg.data.store import Dataset
from gateseg.gates.detected import read_gates
from gateseg.gates.outputs import SHAPES, gate_difference
from gateseg.gates.prelabels import prelabel_writer
from gateseg.gates.scoring.gate_f1 import GateCounts, count_gates
from gateseg.geometry.edges import project_gates
from gateseg.geometry.faces import as_faces, to_planes
from gateseg.geometry.gates import Gate, PlacedGate
from gateseg.geometry.outlines import OUTLINES
from gateseg.geometry.pose import CAMERA_IN_BODY, Pose, Shot
from gateseg.training.module import Segmenter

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
    detector, apart = Detector(model), []
    network = cv2.dnn.readNet(str(detector.path))
    for sample in unseen[:24:2]:
        network.setInput(resize(sample.image, detector.model.size)[None])
        corners, confidence = network.forward(["corners", "confidence"])
        theirs = corners[0, confidence[0] >= 0.5] * 256 - 0.5
        for gate in [gate for gate in detector(sample.image).gates if gate.confidence > 0.8]:
            apart.append(np.linalg.norm(theirs[:, :, None] - gate.corners, axis=3).min(2).max(1).min())
    # In pixels. Two runtimes round int8 differently, and may then refine a gate from a neighbouring anchor.
    assert len(apart) > 3 and np.median(apart) < (2 if detector.info.precision == "int8" else 0.01)


@pytest.mark.parametrize("shape", SHAPES[1:-1])
def test_a_shape_keeps_its_outline_through_prelabels_and_export(shape, cli, tmp_path):
    [gate] = read_gates(outputs(shape), CAMERA.size)
    folder = tmp_path / "prelabels"
    with prelabel_writer(folder) as write:
        frame = SimpleNamespace(name="a", rgb=np.zeros((480, 640, 3), np.uint8))
        write(frame, SimpleNamespace(fields={"gates": [gate.to_dict()]}))
    area = cv2.contourArea(gate.outline().astype(np.float32))
    for number, labels in enumerate([folder, folder / "cvat.xml"]):
        assert cli("data", "import", folder, "--labels", labels, "--out", tmp_path / str(number)).code == 0
        edges = Dataset(tmp_path / str(number))[0].labels.edges
        assert cv2.contourArea(edges[np.isfinite(edges).all(1)]) == pytest.approx(area, rel=0.04)
    design = Gate(shape=shape, opening=(2, 1.6), border=0.1, depth=0.01)
    shot = Shot(CAMERA, Pose(np.array([-4.0, 0, 0]), CAMERA_IN_BODY))
    labels = project_gates([PlacedGate(design, Pose())], to_planes(as_faces([])), shot)
    dataset = stored(tmp_path / "rendered", [Sample(frame.rgb, labels)])
    assert cli("data", "export", dataset.folder, "--format", "coco", "--out", tmp_path / "coco").code == 0
    [found] = json.loads((tmp_path / "coco/annotations.json").read_text())["annotations"]
    assert found["bbox"][2:] == pytest.approx([200, 160], abs=1)
    assert cv2.contourArea(np.float32(found["segmentation"]).reshape(-1, 2)) == pytest.approx(area, rel=0.02)


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_the_large_model_becomes_an_engine(precision, cli, tmp_path):
    pytest.importorskip("tensorrt_rtx")
    run = cli("export", "general-large", "--target", "rtx3090", "--precision", precision, "--out", tmp_path, "--json")
    assert run.code == 0 and run.json["precision"] == precision, run.err


def test_an_exported_model_teaches_what_it_sees(unseen):
    teacher = Segmenter("compact", "random", (64, 64), 0.003, "general-large").teacher
    frame = resize(unseen[0].image, teacher.size)
    image, expected = torch.from_numpy(frame[None]).permute(0, 3, 1, 2) / 255, Detector("general-large")(frame).mask
    np.testing.assert_allclose(teacher.soft_targets(image, expected.shape)[0, 0], expected, atol=1e-4)
