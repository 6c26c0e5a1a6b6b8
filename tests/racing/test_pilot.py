import json
import subprocess
import sys
from dataclasses import asdict, replace

import cv2
import numpy as np
import onnx
import pytest

from gateseg import Camera, Detector, InputError, Pilot
from gateseg.core.bundled import locate
from gateseg.racing.policy_file import Policy

FPV = Camera.load("fpv")
WIDE = replace(FPV, width=640, height=480, fx=200, fy=200, cx=330, cy=230)
NARROW = replace(FPV, fx=600, fy=600)
FRAME = np.random.default_rng(0).integers(0, 256, (720, 1280, 3), np.uint8)


@pytest.fixture
def relabelled(tmp_path):
    """Return a function that writes the bundled detector with other metadata."""

    def write(**changes):
        model = onnx.load(locate("model", "general"))
        model.metadata_props[0].value = json.dumps(json.loads(model.metadata_props[0].value) | changes)
        onnx.save(model, tmp_path / "detector.onnx")
        return tmp_path / "detector.onnx"

    return write


def test_commands_are_scaled_and_fed_back_newest_first(policy_file):
    pilot, policy = Pilot(policy=policy_file), Policy(policy_file)
    masks = np.random.default_rng(1).integers(0, 256, (5, 84, 84), np.uint8)
    history = [np.array([9.81 / 12.5 - 1, 0, 0, 0], np.float32)] * 3
    commands = []
    for mask in masks:
        action = policy({"mask": mask[None, None], "actions": np.concatenate(history[:3])[None]})[0]
        history.insert(0, action)
        commands.append(pilot.act(mask))
        assert commands[-1].thrust == pytest.approx(12.5 * (action[0] + 1), abs=1e-5)
        assert commands[-1].body_rates == pytest.approx(action[1:] * [10, 10, 4], abs=1e-5)
    assert pilot.act(masks[0]).thrust != commands[0].thrust
    pilot.reset()
    assert pilot.act(masks[0]).thrust == commands[0].thrust


@pytest.mark.parametrize("name", ["clone", "twin"])
def test_a_clone_has_a_memory_of_its_own(policy_file, name):
    pilot, mask = Pilot(policy=policy_file), np.full((84, 84), 9, np.uint8)
    first, second = pilot.act(mask).thrust, pilot.act(mask).thrust
    pilot.reset()
    pilot.act(mask)
    assert (getattr(pilot, name)().act(mask).thrust, pilot.act(mask).thrust) == (first, second)


def test_the_mask_is_the_detectors_averaged_over_the_whole_frame(policy_file):
    pilot, frame = Pilot("general", policy_file), np.full((720, 1280, 3), 90, np.uint8)
    cv2.rectangle(frame, (700, 150), (1000, 450), (255, 120, 0), 60)
    mask, confidence = pilot.see(frame), pilot.detector(frame).mask
    exact = confidence.repeat(21, 0).repeat(21, 1).reshape(84, 32, 84, 32).mean((1, 3)) * 255
    assert mask.dtype == np.uint8 and mask.max() > 150 and np.abs(mask - exact).max() <= 0.51
    assert pilot.step(frame).thrust == Pilot(policy=policy_file).act(mask).thrust


def test_a_wider_camera_is_reprojected(policy_file):
    pilot = Pilot(Detector(camera=WIDE), policy_file)
    for point in (0.0, 0.0, 1.0), (1.2, -0.5, 1.0), (-0.9, 0.4, 1.0):
        offsets = np.indices((128, 128)).T - WIDE.resized((128, 128)).project(point)[0]
        mask = pilot.reduce(np.exp(-(offsets**2).sum(-1) / 3).astype(np.float32))
        centre = np.average(np.indices((84, 84)).T.reshape(-1, 2), 0, mask.ravel())
        assert centre == pytest.approx(FPV.resized((84, 84)).project(point)[0][0], abs=0.15)
    assert np.isfinite(pilot.step(FRAME[:480, :640]).thrust)


def test_the_same_lens_at_another_resolution_is_left_alone(policy_file, relabelled):
    small = Pilot(Detector(relabelled(camera=asdict(FPV)), FPV.resized((640, 360))), policy_file)
    confidence = np.random.default_rng(0).random((128, 128), np.float32)
    assert (small.reduce(confidence) == Pilot(policy=policy_file).reduce(confidence)).all()


@pytest.mark.parametrize(
    ("metadata", "options", "cause"),
    [
        ({}, {"camera": NARROW}, r"misses \d+\.\d% of that one's view"),
        ({"camera": asdict(NARROW)}, {}, "misses"),
        ({"camera": asdict(NARROW)}, {"camera": FPV}, "another lens"),
        ({"gates": [{"shape": "round", "opening": [1.5, 1.5]}]}, {}, "1.5 x 1.5 m rectangular gate.* for round ones"),
        ({"gates": [{"shape": "rectangle", "opening": [1.2, 1.2], "measured": True}]}, {}, "1.2 x 1.2 m"),
        ({}, {"opening": (1.5, 1.0)}, "1.5 x 1 m"),
    ],
)
def test_a_mismatched_detector_and_policy_are_refused(policy_file, relabelled, metadata, options, cause):
    with pytest.raises(InputError, match=cause):
        Pilot(Detector(relabelled(**metadata), **options), policy_file)


@pytest.mark.parametrize("gate", [{"opening": [1.0, 1.0]}, {"opening": [1.52, 1.52], "measured": True}])
def test_a_gate_that_is_unmeasured_or_near_enough_is_taken(policy_file, relabelled, gate):
    assert 0 < Pilot(relabelled(gates=[{"shape": "rectangle"} | gate]), policy_file).step(FRAME).thrust < 25


def test_a_state_based_policy_and_bad_arrays_are_refused(policy_file, write_policy, tmp_path):
    with pytest.raises(InputError, match="state-based"):
        Pilot(policy=write_policy(tmp_path / "teacher.onnx", sight="state"))
    pilot = Pilot(policy=policy_file)
    with pytest.raises(InputError, match="960x720 frame has another aspect ratio than the 1280x720"):
        pilot.step(FRAME[:, :960])
    with pytest.raises(InputError, match="not float32"):
        pilot.act(np.zeros((84, 84), np.float32))


def test_no_output_that_is_not_finite_gets_through(write_policy, tmp_path):
    pilot = Pilot(policy=write_policy(tmp_path / "broken.onnx", bias=[0, 0, np.nan, 0]))
    with pytest.raises(FloatingPointError, match="policy's output"):
        pilot.step(FRAME)
    confidence = np.zeros((128, 128), np.float32)
    confidence[77, 3] = np.nan
    with pytest.raises(FloatingPointError, match="detector's output"):
        pilot.reduce(confidence)


def test_the_first_command_waits_for_nothing_heavy(policy_file, relabelled):
    code = (
        "import sys, gateseg, numpy;"
        "gateseg.Pilot(*sys.argv[1:]).step(numpy.zeros((720, 1280, 3), 'uint8'));"
        "print(*{'torch', 'numba', 'scipy', 'av', 'pydantic', 'onnx'} & set(sys.modules))"
    )
    run = subprocess.run([sys.executable, "-c", code, relabelled(camera=asdict(FPV)), policy_file], capture_output=True)
    assert (run.returncode, run.stdout.strip()) == (0, b""), run.stderr
