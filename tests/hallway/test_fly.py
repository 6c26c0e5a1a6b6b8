"""Flying a hallway model: its goal, and whole flights."""

import base64
import math
import time
from contextlib import closing
from itertools import groupby
from types import SimpleNamespace

import numpy as np
import pytest
from drill import read_log
from pymavlink import mavutil
from standins import Cable, Px4, Running, free_port, picture

from gateseg import Navigator
from gateseg.flight.links.drone import Drone
from gateseg.flight.links.mavlink import VelocityLink
from gateseg.hallway.course import BearingFollower
from gateseg.inference.backends import OnnxBackend
from gateseg.io.images import decode_image
from gateseg.io.video.files import video_writer

LEVEL = Drone(camera_tilt_deg=0)
MAPS = np.zeros((4, 41, 41), np.float32)


def test_the_goal_stays_put_while_the_drone_turns(colour_model, greedy):
    link = VelocityLink(far := Px4(), LEVEL)
    course = BearingFollower(Navigator(colour_model), link, math.radians(90))

    def goal_at(compass_deg):
        far.yaw, far.reported = math.radians(compass_deg), -math.inf
        link.poll(time.monotonic())
        course.act(MAPS)
        return greedy[-1][0]

    goal_at(-170)
    course.reset()
    assert goal_at(-170) == pytest.approx([0, 1, 0], abs=1e-6)
    assert goal_at(100) == pytest.approx([1, 0, 0], abs=1e-6)  # a quarter turn to the left, through south
    assert goal_at(10) == pytest.approx([0, -1, 0], abs=1e-6)


def record(path, frames, size=(128, 96), moving=None):
    """A swaying picture with a red spot up and to the left, that stands still after `moving` frames."""
    with video_writer(path, 25) as write:
        for index in range(frames):
            rgb = picture(min(index, moving or frames), size, gate=False)
            rgb[20:28, 28:36] = 255, 0, 0
            write(rgb)
    return path


def own_camera(folder):
    """The colour model's."""
    lens = "camera_model: pinhole, intrinsics: [320, 320, 319.5, 239.5], distortion_model: none, distortion_coeffs: []"
    (folder / "camera.yaml").write_text(f"cam0: {{{lens}, resolution: [640, 480]}}")
    return folder / "camera.yaml"


class SafetyPilot(Running):
    """Engages once the autopilot is being held at rest, and calls `then` once it has been flown."""

    def __init__(self, far, states, then):
        self.far, self.states, self.then = far, states, then
        self.start()

    def turn(self):
        time.sleep(0.01)
        self.far.switch |= ("ready", "") in self.states and len(self.far.heard) > 2
        if sum(heard.kind == "policy" for heard in self.far.heard) > 5:
            self.then()


@pytest.fixture
def flight(cli, colour_model, greedy, tmp_path, monkeypatch):
    from gateseg.flight.loop import Flight

    states, tell = [], Flight._tell
    monkeypatch.setattr(Flight, "_tell", lambda self, *state: (states.append(state), tell(self, *state)))
    # Long limits, so that a busy machine trips nothing.
    (tmp_path / "drone.yaml").write_text("camera_tilt_deg: 0\nlink_timeout: 10")

    def fly(kind, clip, *options, then=lambda far: None):
        options += (
            "--camera",
            own_camera(tmp_path),
            "--timeout",
            1,
            "--drone",
            tmp_path / "drone.yaml",
            "--log",
            tmp_path / "a.mcap",
            "--json",
        )
        with closing(Cable(kind)) as cable:
            far = cable.controller
            far.parameters["ATC_SLEW_YAW"] = 9000.0
            with closing(SafetyPilot(far, states, lambda: then(far))):
                run = cli("fly", "--video", clip, "--model", colour_model, "--link", cable.url, *options)
        kinds = [kind for kind, _ in groupby(heard.kind for heard in far.heard)]
        assert kinds == ["standby", "policy", "standby"], run
        return SimpleNamespace(**vars(run), heard=far.heard, log=read_log(tmp_path / "a.mcap"))

    return fly


@pytest.mark.parametrize("kind", ["px4", "ardupilot"])
def test_a_flight_goes_to_the_best_bin_with_no_gate_in_view_and_ends_at_rest(flight, greedy, tmp_path, kind):
    clip = record(tmp_path / "clip.mp4", 50)
    run = flight(
        kind,
        clip,
        "--speed",
        0.5,
        "--goal",
        -30,
        "--max-yaw-rate",
        90,
        then=lambda far: setattr(far, "yaw", 1 + math.pi / 6),
    )
    assert (run.code, run.json["ending"], run.json["failsafes"]) == (0, "the video ended", [])
    sent = np.array([heard.values for heard in run.heard if heard.kind == "policy"])
    ray = np.array([1, -0.5, -0.375])
    assert abs(sent[:, :3] - 0.5 * ray / np.linalg.norm(ray)).max() < 0.03
    assert sent[:, 3] == pytest.approx(np.arctan2(sent[:, 1], sent[:, 0]) * 0.5 / 0.2)
    goals = [goal for goal, _ in greedy if goal is not None]
    assert goals[0] == pytest.approx([math.sqrt(0.75), -0.5, 0]) and goals[-1] == pytest.approx([1, 0, 0], abs=1e-6)
    logged = np.array([[*row["velocity"], row["yaw_rate"]] for row in run.log["/command"]]) * [1, -1, -1, -1]
    assert abs(sent[:, None] - logged).max(2).min(1).max() < 1e-6
    values = decode_image(base64.b64decode(run.log["/mask"][0]["data"]))
    assert values.shape == (41, 41) and values[10, 10] > 200 > values[30, 30]


def test_output_that_is_not_finite_stops_the_drone(flight, tmp_path, monkeypatch):
    def spoil(far):
        monkeypatch.setattr(OnnxBackend, "run", lambda *_: MAPS * np.nan)

    run = flight("px4", record(tmp_path / "clip.mp4", 50), then=spoil)
    assert run.code == 1 and "not finite" in run.json["failsafes"][0]
    assert np.isfinite([heard.values for heard in run.heard]).all()


def test_a_still_picture_is_given_the_time_to_fly_ten_centimetres(flight, tmp_path):
    run = flight("px4", record(tmp_path / "clip.mp4", 75, moving=25), "--speed", 0.2)
    assert run.json["failsafes"] == ["the video is frozen"]
    tripped = next(row["time"] for row in run.log["/state"] if row["state"] == "safe")
    assert tripped - run.log["/mask"][0]["time"] > 1 + 0.55 + 0.5 - 0.25  # less what the first frame may be late by


def test_a_plain_listener_needs_no_drone_and_any_video_will_do(cli, colour_model, tmp_path):
    options = "--video", record(tmp_path / "clip.mp4", 20, (160, 90)), "--model", colour_model, "--timeout", 5
    with closing(mavutil.mavlink_connection(f"udpin:127.0.0.1:{(port := free_port())}")) as listener:
        run = cli("fly", "--link", f"bench:udpout:127.0.0.1:{port}", *options, "--goal", 0, "--log", tmp_path / "a")
        heard = list(iter(lambda: listener.recv_match(type="SET_POSITION_TARGET_LOCAL_NED"), None))
    assert run.code == 0 and "Without --camera" in run.err and "No autopilot gives a heading" in run.err
    assert {(message.target_system, message.target_component) for message in heard} == {(255, 190)}
    assert [speed for speed, _ in groupby(round(math.hypot(m.vx, m.vy, m.vz), 3) for m in heard)][-2:] == [0.3, 0]


def test_options_and_links_of_the_other_task_are_refused(cli, colour_model, policy_file, tmp_path):
    clip, hallway = record(tmp_path / "clip.mp4", 5, (160, 90)), ("--model", colour_model)
    (tilted := tmp_path / "tilted.yaml").write_text("camera_tilt_deg: 30")
    for options, cause in [
        ((*hallway, "--link", "crsf:/no/such/port"), "sticks cannot carry"),
        ((*hallway, "--link", "msp:/no/such/port"), "sticks cannot carry"),
        ((*hallway, "--link", "mavlink:/no/such/port"), "Add --camera, --drone"),
        ((*hallway, "--link", "mavlink:/no/such/port", "--camera", "hallway"), "Add --drone"),
        ((*hallway, "--max-yaw-rate", 0), "yaw rate's limit"),
        ((*hallway, "--policy", "figure8"), "--policy is for gate models"),
        ((*hallway, "--no-gate-timeout", 1), "--no-gate-timeout is for gate models"),
        ((*hallway, "--drone", tilted), "tilted up by 30"),
        ((*hallway, "--speed", 0), "above 0"),
        ((*hallway, "--goal", "nan"), "--goal must be"),
        (("--goal", 0), "--goal is for hallway models"),
        (("--policy", policy_file, "--drone", tilted), "Add a thrust_map"),
    ]:
        run = cli("fly", "--video", clip, "--log", tmp_path / "a.mcap", *options)
        assert (run.code, run.err.count("\n")) == (2, 1) and cause in run.err and not (tmp_path / "a.mcap").exists()
    tilted.write_text("camera_tilt_deg: 0")
    hallway += "--drone", tilted, "--camera", own_camera(tmp_path)
    with closing(Cable("px4")) as cable:
        run = cli("fly", "--video", clip, "--log", tmp_path / "a.mcap", *hallway, "--link", cable.url)
    assert run.code == 2 and "160x90" in run.err
    assert all(heard.kind == "standby" for heard in cable.controller.heard)


def test_a_yaw_rate_above_the_autopilots_limit_is_refused(cli, colour_model, tmp_path):
    (drone := tmp_path / "drone.yaml").write_text("camera_tilt_deg: 0")
    options = "--video", record(tmp_path / "clip.mp4", 5), "--model", colour_model, "--camera", own_camera(tmp_path)
    options += "--drone", drone, "--log", tmp_path / "a.mcap", "--max-yaw-rate", 90
    with closing(Cable("ardupilot")) as cable:
        run = cli("fly", *options, "--link", cable.url)
    assert run.code == 2 and "ATC_SLEW_YAW is 6000" in run.err and "at least 9000" in run.err
    assert not cable.controller.heard
