import math
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from gateseg import Camera, Detector, InputError, Navigator, Pilot
from gateseg.hallway.steering import Steering

OWN = Camera("pinhole", 640, 480, 320, 320, 319.5, 239.5)
FISHEYE = Camera("equidistant", 1280, 960, 420, 420, 639.5, 479.5)
BLACK = np.zeros((480, 640, 3), np.uint8)


def light(camera, left_deg, up_deg, tilt_deg=0):
    """A frame with a soft light in one direction from the level drone, by a camera that is tilted up."""
    left, up, tilt = np.radians([left_deg, up_deg, tilt_deg])
    x, y, z = math.cos(up) * math.cos(left), math.cos(up) * math.sin(left), math.sin(up)
    ray = -y, x * math.sin(tilt) - z * math.cos(tilt), x * math.cos(tilt) + z * math.sin(tilt)
    glow = 255 * np.exp(40 * (np.nan_to_num(camera.rays()) @ ray - 1))
    return np.repeat(glow.astype(np.uint8)[..., None], 3, 2)


def degrees(command):
    forward, left, up = command.velocity
    return np.degrees([math.atan2(left, forward), math.atan2(up, math.hypot(forward, left))])


def test_a_bin_becomes_a_velocity_through_it_and_a_turn_toward_it(colour_model, greedy):
    maps = np.zeros((4, 41, 41), np.float32)
    maps[0, 10, 5] = 1
    command = Navigator(colour_model, speed=0.5, rate_hz=25, max_yaw_rate_deg=360).act(maps, (0, 3, 4))
    ray = np.array([1, 30 / 41, 0.75 * 20 / 41])  # 15 bins left and 10 up, of 41 that span 2 by 1.5
    assert command.velocity == pytest.approx(0.5 * ray / np.linalg.norm(ray))
    assert command.yaw_rate == pytest.approx(math.atan(30 / 41) * 0.5 / 0.2)
    assert greedy[-1][0] == pytest.approx([0, 0.6, 0.8]) and greedy[-1][1] == pytest.approx(0.02)


def test_a_turn_past_the_yaw_limit_keeps_its_path_at_a_lower_speed(colour_model, greedy):
    maps = np.zeros((4, 41, 41), np.float32)
    maps[0, 20, 35] = 1
    navigator, bearing = Navigator(colour_model, speed=2, rate_hz=50), -math.atan(30 / 41)
    command = navigator.act(maps)
    speed = math.radians(60) * 0.2 / -bearing
    assert command.yaw_rate == pytest.approx(-math.radians(60))
    assert command.velocity == pytest.approx([speed * math.cos(bearing), speed * math.sin(bearing), 0], abs=1e-6)
    maps[0, 20, 20] = 2
    assert navigator.act(maps).velocity == pytest.approx([2, 0, 0], abs=1e-6)
    assert greedy[-1][1] == pytest.approx(speed / 50)


def test_it_steers_for_the_open_side(colour_model):
    frame = BLACK.copy()
    frame[:, 400:] = 230
    command = Navigator(colour_model, max_yaw_rate_deg=360).step(frame)
    assert command.velocity[1] < 0 and command.yaw_rate < 0 and np.linalg.norm(command.velocity) == pytest.approx(0.3)


@pytest.mark.parametrize(("camera", "tilt"), [(OWN, 0), (FISHEYE, 0), (FISHEYE, 20), (FISHEYE, -15)])
def test_a_direction_is_the_same_through_any_lens_and_tilt(colour_model, greedy, camera, tilt):
    navigator = Navigator(colour_model, camera, tilt_deg=tilt)
    for direction in (30, 10), (-20, -25):
        assert degrees(navigator.step(light(camera, *direction, tilt))) == pytest.approx(direction, abs=1.5)


def test_a_new_calibration_of_the_same_camera_is_not_reprojected(colour_model):
    frame = np.random.default_rng(0).integers(0, 256, BLACK.shape, np.uint8)
    again = Navigator(colour_model, replace(OWN, fx=324, fy=324, cx=322))
    assert (again.shrink(frame) == Navigator(colour_model).shrink(frame)).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"camera": replace(OWN, fx=640, fy=640)}, r"misses 75\.0% .* `gateseg hallway train --camera FILE`"),
        ({"camera": FISHEYE, "tilt_deg": 45}, "tilted up by 45 degrees, misses .* Level the camera"),
        ({"tilt_deg": 10}, "tilted up by 10"),
        ({"tilt_deg": math.nan}, "tilt must be"),
        ({"speed": 0}, "above 0"),
        ({"speed": math.nan}, "above 0"),
        ({"speed": 30}, "at most 2"),
        ({"speed": 1, "rate_hz": 2}, "5 or more"),
    ],
)
def test_what_cannot_be_flown_is_refused(colour_model, options, cause):
    with pytest.raises(InputError, match=cause):
        Navigator(colour_model, **options)


def test_frames_and_goals_are_checked(colour_model):
    navigator, wide = Navigator(colour_model), BLACK[:360]
    for refusing in navigator, Navigator(colour_model, OWN, stretch=True):
        with pytest.raises(InputError, match="640x360 frame has another aspect ratio"):
            refusing.step(wide)
    assert Navigator(colour_model, stretch=True).see(wide).shape == (4, 41, 41)
    with pytest.raises(InputError, match="RGB uint8"):
        navigator.step(BLACK / 255)
    for goal in 30, (0, 0, 0), (1, math.nan, 0), (1, 0):
        with pytest.raises(InputError, match="a goal must be"):
            navigator.step(BLACK, goal)


def test_each_task_refuses_the_others_model(colour_model, write_hallway, tmp_path):
    for kind in Detector, Pilot:
        with pytest.raises(InputError, match=r"colours\.onnx: a model for the task 'hallway'. Give a gate detector"):
            kind(colour_model)
    with pytest.raises(InputError, match="Give a hallway model"):
        Navigator("general")
    with pytest.raises(InputError, match="names its camera"):
        Navigator(write_hallway(tmp_path / "blind.onnx", camera=None))


def test_no_output_that_is_not_finite_gets_through(colour_model, write_hallway, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="not finite"):
        Navigator(write_hallway(tmp_path / "broken.onnx", gain=math.nan))
    navigator, maps = Navigator(colour_model), np.zeros((4, 41, 41), np.float32)
    for bad in math.nan, math.inf:
        with pytest.raises(FloatingPointError):
            navigator.act(np.where(np.arange(41) == 7, bad, maps))
    monkeypatch.setattr(Steering, "choose", lambda *_: np.full(3, math.nan))
    with pytest.raises(FloatingPointError):
        navigator.act(maps)


def test_it_needs_no_torch(colour_model):
    step = "gateseg.Navigator(sys.argv[1]).step(numpy.zeros((96, 128, 3), 'uint8'))"
    code = f"import sys, numpy, gateseg; {step}; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, colour_model], text=True).strip() == "False"


def test_bench_times_the_way_to_the_velocity_and_checks_every_map(cli, colour_model, write_hallway, tmp_path):
    command = "bench", "--model", colour_model, "--frames=5", "--budget-ms=1e6"
    result = cli(*command, "--json").json
    assert list(result["stages"]) == ["resize", "network", "steering", "total"] and result["frame_size"] == [1280, 960]
    assert "to the velocity command" in cli(*command).out
    assert "--policy is for gate models" in cli(*command, "--policy", "figure8").err
    assert "not timed" in cli(*command, "--reference", write_hallway(tmp_path / "dim.onnx", gain=0.9)).err
    assert "Give a hallway model" in cli(*command, "--reference", "general").err
