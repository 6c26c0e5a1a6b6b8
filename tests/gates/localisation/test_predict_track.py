"""`predict --track`, with a detector that gives each frame's synthetic corners."""

import json
from dataclasses import replace

import numpy as np
import pytest
from rosbags.rosbag1 import Writer
from rosbags.typesys import Stores, get_typestore
from synthetic_corners import CAMERA

from gateseg.gates.detector import Detector
from gateseg.gates.localisation.replay.imu_check import GyroCheck
from gateseg.gates.localisation.replay.overlay import PATH_COLOUR
from gateseg.gates.localisation.simulation import MOUNT
from gateseg.gates.localisation.tracker import Tracker
from gateseg.io.images import load_image, save_image
from gateseg.io.pose_log import read_pose_file
from gateseg.io.video.files import video_writer

FRAMES, EPOCH = 130, 1_700_000_000
BLANK = np.zeros((90, 160, 3), np.uint8)
OPTIONS = "--track", "figure8", "--camera", "fpv", "--mount", "0.08,0,0.03,30"


@pytest.fixture
def predict(cli, race, monkeypatch, tmp_path):
    def run(source, *options):
        frames = (found for found, _ in race.frames)

        def detect(self, rgb, time):
            return replace(next(frames), time=time, frame_size=rgb.shape[1::-1])

        monkeypatch.setattr(Detector, "__call__", detect)
        return cli("predict", source, "--out", tmp_path / "out", "--overwrite", *options)

    return run


@pytest.fixture(scope="module")
def video(race, tmp_path_factory):
    folder = tmp_path_factory.mktemp("video")
    with video_writer(folder / "race.mp4", 50) as write:
        for _ in range(FRAMES):
            write(BLANK)
    np.savetxt(folder / "imu.csv", race.imu[:1500] + np.eye(7)[0] * 100, delimiter=",")
    return folder


def check_results(race, out, clock):
    last = json.loads((out / "gates.jsonl").read_text().splitlines()[-1])
    truth, log = race.frames[FRAMES - 1][1], read_pose_file(out / "poses.txt")
    assert [gate["track_gate"] for gate in last["gates"]] == truth and len({g["id"] for g in last["gates"]}) == len(
        truth
    )
    place = race.flight.path(last["drone"]["time"] - clock)
    assert last["drone"]["position"] == pytest.approx(place, abs=0.3) == log.positions[-1]
    assert last["gates"][0]["range"] == pytest.approx(
        np.linalg.norm(race.track.gates[truth[0]].position - place), abs=0.3
    )


def test_a_video_and_a_table(predict, race, video, tmp_path):
    result = predict(video / "race.mp4", *OPTIONS, "--imu", video / "imu.csv", "--time-offset", 100.05, "--json")
    assert result.json["localised"] > 30 and result.json["time_offset"] == pytest.approx(100.05, abs=0.02)
    assert "does not match" not in result.err and "found in only" not in result.err
    check_results(race, tmp_path / "out", 100)


def test_a_bag_with_its_imu_topic(predict, race, tmp_path):
    store = get_typestore(Stores.ROS1_NOETIC)

    def make(kind, *fields):
        return store.types[kind.replace("/", "/msg/")](*fields)

    def header(time):
        return make(
            "std_msgs/Header", 0, make("builtin_interfaces/Time", *divmod(EPOCH * 10**9 + round(time * 1e9), 10**9)), ""
        )

    with Writer(tmp_path / "race.bag") as bag:
        topics = {
            kind: bag.add_connection(f"/{kind.lower()}", f"sensor_msgs/msg/{kind}", typestore=store)
            for kind in ("Image", "Imu")
        }

        def write(kind, time, *fields):
            message = make(f"sensor_msgs/{kind}", header(time), *fields)
            bag.write(
                topics[kind], EPOCH * 10**9 + round(time * 1e9), store.serialize_ros1(message, message.__msgtype__)
            )

        for found, _ in race.frames[:FRAMES]:
            write("Image", found.time, 90, 160, "rgb8", 0, 480, BLANK.ravel())
        for time, *values in race.imu[:1500].tolist():
            gyro, accel = (make("geometry_msgs/Vector3", *values[n : n + 3]) for n in (0, 3))
            unknown = np.zeros(9)
            write("Imu", time, make("geometry_msgs/Quaternion", 0, 0, 0, 1), unknown, gyro, unknown, accel, unknown)
    assert predict(tmp_path / "race.bag", *OPTIONS, "--imu-topic", "imu").code == 0
    check_results(race, tmp_path / "out", EPOCH)
    assert (tmp_path / "out/overlay.mp4").exists()
    assert "Did you mean '/imu'" in predict(tmp_path / "race.bag", *OPTIONS, "--imu-topic", "/imu0").err


def test_pictures_are_timed_by_their_names_and_the_overlay_has_the_map(predict, race, tmp_path):
    for found, _ in race.frames[:FRAMES]:
        save_image(tmp_path / f"in/{EPOCH + found.time:.3f}.png", np.zeros((180, 320, 3), np.uint8))
    assert predict(tmp_path / "in", *OPTIONS).code == 0
    first, *_, last = (load_image(path) for path in sorted((tmp_path / "out/overlays").iterdir()))

    def path_pixels(picture):
        return (np.abs(picture[120:, 224:].astype(int) - PATH_COLOUR).max(2) < 90).sum()

    assert path_pixels(first) == 0 and path_pixels(last) > 10


def test_what_is_missing_or_wrong_is_named(predict, video, tmp_path):
    save_image(tmp_path / "in/frame.png", BLANK)
    for source, options, cause in [
        (
            video / "race.mp4",
            (*OPTIONS, "--imu", video / "imu.csv"),
            "different clocks. If both began together, give --time-offset 100.000",
        ),
        (video / "race.mp4", OPTIONS[:2], "--track needs a calibration"),
        (video / "race.mp4", ("--imu", video / "imu.csv"), "need --track"),
        (video / "race.mp4", (*OPTIONS, "--imu-topic", "/imu"), "not a bag"),
        (video / "race.mp4", (*OPTIONS, "--model", "hallway"), "--track is for gate models"),
        (tmp_path / "in", OPTIONS, "Give --fps"),
    ]:
        result = predict(source, *options)
        assert result.code == 2 and cause in result.err
    assert predict(tmp_path / "in", *OPTIONS, "--fps", 30).code == 0


def test_a_gyro_that_does_not_match_the_pictures_gets_its_cause(race):
    check, tracker = GyroCheck(CAMERA, MOUNT), Tracker()
    for found, _ in race.frames:
        check.add(found, tracker(found), found.time)
    assert check.fault(race.imu) is None
    late = check.fault(race.imu + np.eye(7)[0] * 0.4)
    assert "clock" in late and float(late.split()[3]) == pytest.approx(0.4, abs=0.04)
    assert "are its x, -y, -z" in check.fault(race.imu * [1, 1, -1, -1, 1, -1, -1])
    assert "degrees" in check.fault(race.imu * [1, 57.3, 57.3, 57.3, 1, 1, 1])
