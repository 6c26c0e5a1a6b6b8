import base64
import math
import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import dropwhile, groupby, islice
from threading import Event
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from drill import CAUSES, Drill, read_log
from pymavlink import mavutil
from pymavlink.dialects.v20 import common
from scipy.spatial.transform import Rotation
from standins import DRONE, Running, diff_all, free_port, picture, wait_for

from gateseg.flight import log as flight_log
from gateseg.flight import mocap
from gateseg.flight.mocap import read_pose
from gateseg.io.images import decode_image
from gateseg.io.video.files import video_writer

LINKS = ["px4", "sbus", "msp"]
# Far longer than the defaults, so that a busy machine trips nothing. The benchmark keeps to the defaults.
PATIENT = "--timeout", "1", "--no-gate-timeout", "1.5"


def every_cause(folder, policy, kind):
    with Drill(folder, policy, kind, *PATIENT, link_timeout=10) as drill:
        reasons, relapses = {}, []
        for cause in CAUSES:
            drill.engage()
            start = time.monotonic()
            reasons[cause], _ = drill.provoke(cause)
            drill.make_ready()
            # By order, not by time: the last commands and the first safe one may arrive in one read.
            once_safe = dropwhile(lambda heard: heard.kind == "policy", drill.since(start))
            relapses += [heard for heard in once_safe if heard.kind == "policy"]
        drill.engage()
        drill.video.size, shown = (256, 144), drill.video.index
        wait_for(lambda: drill.video.index > shown + 40)  # longer than the timeout
        resized = drill.lines[-1]
        drill.interrupt({"px4": signal.SIGINT, "sbus": signal.SIGTERM, "msp": signal.SIGHUP}[kind])
        code, result = drill.result()
    heard, log = drill.controller.heard, read_log(folder / "log.mcap")
    return SimpleNamespace(**locals())


def unplugged(folder, policy, kind):
    with Drill(
        folder, policy, kind.replace("px4", "ardupilot"), "--timeout", "10", serial=True, link_timeout=10
    ) as drill:
        drill.engage()
        drill.cable.close()
        return drill.result()


@pytest.fixture(scope="module")
def drills(tmp_path_factory, policy_file):
    """All at once, since they mostly wait."""
    with ThreadPoolExecutor(6) as pool:
        return {
            (drill, kind): pool.submit(drill, tmp_path_factory.mktemp(kind), policy_file, kind)
            for drill in (every_cause, unplugged)
            for kind in LINKS
        }


@pytest.mark.parametrize("kind", LINKS)
def test_a_real_process_goes_safe_for_every_cause_and_flies_again_when_told(drills, kind):
    flight = drills[every_cause, kind].result()
    assert all(CAUSES[cause] in reason for cause, reason in flight.reasons.items()), flight.reasons
    assert not flight.relapses and flight.resized.startswith("FLYING") and flight.heard[-1].kind != "policy"
    assert flight.code == {"px4": 1, "sbus": 143, "msp": 129}[kind] and flight.result["ending"] == "a signal ended it"
    assert len(flight.result["failsafes"]) == len(CAUSES) - 1  # the operator's stop is none


@pytest.mark.parametrize("kind", LINKS)
def test_what_a_real_process_sends_is_what_its_policy_asked_for(drills, kind):
    flight = drills[every_cause, kind].result()
    sent = np.array([heard.values[:4] for heard in flight.heard if heard.kind == "policy"])
    if kind == "px4":
        rates, throttle = sent[:, :3] * [1, -1, -1], sent[:, 3]
    else:
        sticks, throttle = (sent[:, [0, 1, 3]] - 1500) / [500, 500, -500], (sent[:, 2] - 1050) / 950
        rates = np.radians(70 * sticks + 600 * sticks * abs(sticks))
    flown = np.column_stack([np.interp(throttle, *np.array(DRONE["thrust_map"]).T), rates])
    asked = np.array([[command["thrust"], *command["body_rates"]] for command in flight.log["/command"]])
    assert len(flown) > 50 and np.ptp(flown, axis=0).min() > 0.2
    assert abs(flown[:, None] - asked).max(2).min(1).max() < 0.03
    assert ("/link" in flight.log) == (flight.result["ack_ms"]["p50"] is not None) == (kind == "msp")


@pytest.mark.parametrize("kind", LINKS)
def test_an_unplugged_port_ends_a_real_process(drills, kind):
    code, result = drills[unplugged, kind].result()
    assert code == 1 and "the port failed" in result["failsafes"][0]


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    with video_writer(path := tmp_path_factory.mktemp("clip") / "clip.mp4", 10) as write:
        for index in range(12):
            write(picture(index))
    return path


def test_without_a_link_it_sends_nothing_and_keeps_its_own_rate(cli, clip, policy_file, tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "socket", None)
    command = "fly", "--video", clip, "--policy", policy_file, "--log", tmp_path / "a.mcap", "--timeout", 5, "--json"
    result, log = cli(*command).json, read_log(tmp_path / "a.mcap")
    assert result["ending"] == "the video ended" and not result["failsafes"]
    assert len(log["/mask"]) == result["frames"] <= 12 < result["steps_flown"] <= len(log["/command"])
    assert result["rate_hz"] < 60 and len(log["/timing"]) == result["steps"]
    mask = decode_image(base64.b64decode(log["/mask"][0]["data"]))
    assert mask.shape == (84, 84) and mask[22:24, 33:50].max() > 128 > mask[35:50, 36:48].max()
    assert "--overwrite" in cli(*command).err


def test_a_plain_listener_sees_commands_that_no_autopilot_would_take(cli, clip, policy_file, tmp_path):
    (tmp_path / "drone.yaml").write_text(yaml.safe_dump(DRONE))
    options = "--video", clip, "--policy", policy_file, "--airframe", "kingfisher", "--camera", "fpv", "--timeout", 5
    options += "--drone", tmp_path / "drone.yaml", "--log", tmp_path / "a.mcap"
    with closing(mavutil.mavlink_connection(f"udpin:127.0.0.1:{(port := free_port())}")) as listener:
        assert cli("fly", "--link", f"bench:udpout:127.0.0.1:{port}", *options).code == 0
        heard = list(iter(lambda: listener.recv_match(type="SET_ATTITUDE_TARGET"), None))
    assert {(message.target_system, message.target_component) for message in heard} == {(255, 190)}
    assert [mask for mask, _ in groupby(message.type_mask for message in heard)][-2:] == [
        128,
        7,
    ]  # it may engage at once


def test_a_link_is_refused_unless_the_policy_is_for_this_drone(cli, clip, policy_file, tmp_path, monkeypatch):
    from gateseg.core.bundled import locate

    def refusal(settings=DRONE, **changes):
        (tmp_path / "drone.yaml").write_text(yaml.safe_dump(settings))
        options = {"video": clip, "policy": policy_file, "link": "crsf:/no/such/port", "drone": tmp_path / "drone.yaml"}
        options |= {"airframe": "kingfisher", "camera": "fpv", "log": tmp_path / "log.mcap"} | changes
        result = cli("fly", *(part for key, value in options.items() if value for part in (f"--{key}", value)))
        assert (result.code, result.err.count("\n")) == (2, 1) and not (tmp_path / "log.mcap").exists()
        return result.err

    assert "/no/such/port" in refusal()
    assert "Add --drone, --airframe, --camera" in refusal(drone=None, airframe=None, camera=None)
    (tmp_path / "heavy.yaml").write_text(locate("airframe", "kingfisher").read_text().replace("0.75", "0.9"))
    assert "differ in mass" in refusal(airframe=tmp_path / "heavy.yaml")
    assert "tilted up by 30" in refusal(DRONE | {"camera_tilt_deg": 45})
    assert "thrust_map ends at 20" in refusal(DRONE | {"thrust_map": [[0, 0], [1, 20]]})
    assert "not grams" in refusal(DRONE | {"thrust_map": [[0, 0], [0.5, 1100], [1, 3400]]})
    assert "near idle" in refusal(DRONE | {"thrust_map": [[0.25, 8], [0.7, 30]]})
    assert "[573, 573, 230] deg/s" in refusal(DRONE | {"betaflight": diff_all("set pitch_srate = 40")})
    limited = diff_all("set throttle_limit_type = CLIP", "set throttle_limit_percent = 60")
    assert "throttle_limit_percent" in refusal(DRONE | {"betaflight": limited})
    assert "`diff all`" in refusal(DRONE | {"betaflight": None})
    assert "with no `rates`" in refusal(DRONE | {"rates": {"center": 70, "max": 670, "expo": 0}})
    assert "either --video" in refusal(video=None)
    monkeypatch.setattr(
        "gateseg.racing.fly.bundled", lambda kind: {"figure8": shutil.copy(policy_file, tmp_path / "copy.onnx")}
    )
    assert "for simulation" in refusal()


def test_poses_arrive_north_east_down():
    ned = Rotation.from_euler("ZYX", [0.5, 0.2, -0.3])
    for message in (
        common.MAVLink_att_pos_mocap_message(0, np.roll(ned.as_quat(), 1).tolist(), 1, 2, -3),
        common.MAVLink_vision_position_estimate_message(0, 1, 2, -3, -0.3, 0.2, 0.5),
    ):
        pose = read_pose(message)
        assert pose.position.tolist() == [1, -2, 3]
        assert pose.rotation == pytest.approx(Rotation.from_euler("ZYX", [-0.5, -0.2, -0.3]).as_matrix())
    for q, x in ([0, 0, 0, 0], 1), ([math.nan] * 4, 1), ([1, 0, 0, 0], math.nan):
        assert read_pose(common.MAVLink_att_pos_mocap_message(0, q, x, 2, 3)) is None


def test_poses_are_as_late_as_video_and_a_freeze_or_a_gap_is_not(monkeypatch):
    clock, codec = SimpleNamespace(now=0.0), common.MAVLink(None)
    monkeypatch.setattr(mocap, "time", SimpleNamespace(monotonic=lambda: clock.now))
    arrivals = [(0.01 * number, x) for number, x in enumerate([0, 1, 2, 3, 4, 5, 5])] + [(1.0, 9)]
    waiting = iter(arrivals)

    def read():
        clock.now, x = next(waiting)
        other = codec.vision_position_estimate_encode(0, x, 0, 0, 1e-7, 0, 0)
        return codec.att_pos_mocap_encode(0, [1, 0, 0, 0], x, 0, 0).pack(codec) + other.pack(codec)

    source = mocap.Mocap(SimpleNamespace(read=read), 0.035)
    given = [(pose.position[0], when, source.is_still(pose)) for pose, when in islice(source(Event()), 8)]
    places, times, stills = np.transpose(given).tolist()
    assert places == [0, 0, 0, 0, 1, 2, 3, 9] and stills == [0, 0, 0, 0, 0, 0, 1, 0]
    assert times == [when for when, _ in arrivals]


def test_motion_capture_replaces_the_camera_until_it_loses_the_drone(cli, policy_file, tmp_path, monkeypatch):
    from gateseg.flight.loop import Flight
    from gateseg.geometry.camera import Camera
    from gateseg.geometry.pose import Pose
    from gateseg.geometry.tracks import Track
    from gateseg.racing.sim.observer import Observer

    class Tracker(Running):
        def turn(self):
            time.sleep(0.01)
            self.x += 1e-6 * ("flying" not in states)
            sender.sendto(codec.att_pos_mocap_encode(0, [1, 0, 0, 0], self.x, -3, -1).pack(codec), ("127.0.0.1", port))

    def tell(flight, state, reason):
        states[state] = reason
        if state == "safe":
            signal.raise_signal(signal.SIGINT)

    states, port, codec, tracker = {}, free_port(), common.MAVLink(None), Tracker()
    monkeypatch.setattr(Flight, "_tell", tell)
    with socket.socket(type=socket.SOCK_DGRAM) as sender, closing(tracker):
        tracker.x = 0.0
        tracker.start()
        options = "--policy", policy_file, "--log", tmp_path / "a.mcap", "--timeout", 1, "--seconds", 60
        assert cli("fly", "--mocap", f"udpin:127.0.0.1:{port}", *options).code == 0
    assert states["safe"] == "the motion capture is frozen"
    mask = decode_image(base64.b64decode(read_log(tmp_path / "a.mcap")["/mask"][0]["data"]))
    observer = Observer(Track.load("figure8").placed(), Camera.load("fpv"), math.radians(30), 84)
    assert mask.max() > 128 and abs(mask - observer.draw(Pose(np.array([0.0, 3, 1]))).astype(int)).max() <= 4


def test_a_stuck_disk_drops_messages_and_a_full_one_only_stops_the_log(tmp_path, monkeypatch):
    freed, encode = Event(), flight_log._encode
    monkeypatch.setattr(flight_log, "BACKLOG", 10)
    monkeypatch.setattr(flight_log, "_encode", lambda *args: freed.wait() and encode(*args))
    with closing(flight_log.FlightLog(tmp_path / "a.mcap", {})) as log:
        for _ in range(50):
            log.add("/state", 0, {"state": "ready", "reason": ""})
        freed.set()
    assert log.dropped >= 39 and len(read_log(tmp_path / "a.mcap")["/state"]) == 50 - log.dropped

    def full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(flight_log, "_encode", full)
    with closing(flight_log.FlightLog(tmp_path / "b.mcap", {})) as log:
        wait_for(lambda: log.add("/state", 0, {}) or log.dropped)
