"""Calibrations read from recordings, against librealsense's own projection."""

import time

import numpy as np
import pytest

from gateseg.data.recordings.bags import Bag
from gateseg.data.store import Dataset
from gateseg.geometry.camera import Camera
from gateseg.geometry.reprojection import Reprojection, aim

rs = pytest.importorskip("pyrealsense2")

BROWN = [0.15, -0.4, 0.01, -0.008, 0.3]
FISHEYE = [-0.006, 0.04, -0.04, 0.007, 0]


def intrinsics(model, coefficients):
    lens = rs.intrinsics()
    lens.width, lens.height, lens.fx, lens.fy, lens.ppx, lens.ppy = 640, 480, 613.25, 612.5, 319.75, 239.125
    lens.model, lens.coeffs = getattr(rs.distortion, model), coefficients
    return lens


def disagreement(camera, lens):
    """Return the most that the source pixel behind any pixel of a reprojection differs from librealsense's."""
    target, turn = Camera.load("fpv").resized((160, 90)), aim((20, -5, 10))
    warp = Reprojection(camera, target, turn)
    assert warp.seen.sum() > 2000
    theirs = [rs.rs2_project_point_to_pixel(lens, ray) for ray in (target.rays()[warp.seen] @ turn).tolist()]
    worst = np.linalg.norm(warp.lookup[warp.seen] - theirs, axis=1).max()
    # Labels go the other way: from librealsense's pixel back to the target's, measured here at full size
    back = 8 * np.linalg.norm(warp.points(np.array(theirs)) - np.argwhere(warp.seen)[:, ::-1], axis=1).max()
    print(f"{lens.model}: pixels {worst:.5f} px, labels {back:.5f} px")
    return max(worst, back)


@pytest.mark.parametrize(
    ("recorded", "model", "coefficients"),
    [
        ("Brown Conrady", "brown_conrady", BROWN),
        ("plumb_bob", "brown_conrady", BROWN),
        ("Inverse Brown Conrady", "inverse_brown_conrady", BROWN),
        ("Modified Brown Conrady", "modified_brown_conrady", BROWN),
        ("Kannala Brandt4", "kannala_brandt4", FISHEYE),
        ("None", "none", BROWN),
    ],
)
def test_distortion_as_a_bag_names_it(ros1, tmp_path, recorded, model, coefficients):
    lens, stream = intrinsics(model, coefficients), "/device_0/sensor_1/Color_0"
    info = ros1.info((640, 480), (lens.fx, lens.fy, lens.ppx, lens.ppy), recorded, coefficients)
    frame = ros1.image(np.zeros((3, 4, 3), np.uint8))
    path = ros1.write(tmp_path, [(f"{stream}/info/camera_info", 1, info), (f"{stream}/image/data", 2, frame)])
    assert disagreement(Bag.open(path).camera(), lens) < 0.01


def test_a_recording_by_the_sdk_itself(tmp_path):
    """It also writes a CameraInfo that says plumb_bob, which for this lens is 0.1 px off."""
    lens, device, stream = intrinsics("inverse_brown_conrady", BROWN), rs.software_device(), rs.video_stream()
    stream.type, stream.fmt, stream.bpp, stream.fps, stream.uid = rs.stream.color, rs.format.rgb8, 3, 30, 1
    stream.width, stream.height, stream.intrinsics = 640, 480, lens
    sensor, path = device.add_sensor("RGB Camera"), tmp_path / "take.db3"
    profile = sensor.add_video_stream(stream)
    recorder = rs.recorder(str(path), device)
    sensor.open(profile)
    sensor.start(lambda frame: None)
    frame = rs.software_video_frame()
    frame.pixels, frame.stride, frame.bpp = np.full((480, 640, 3), (200, 100, 30), np.uint8), 1920, 3
    frame.profile, frame.frame_number, frame.timestamp = profile.as_video_stream_profile(), 1, 1000.0
    sensor.on_video_frame(frame)
    time.sleep(0.3)  # the recorder writes from a thread of its own
    sensor.stop()
    sensor.close()
    del recorder
    bag = Bag.open(path)
    assert disagreement(bag.camera(), lens) < 0.01
    assert (next(bag.read(bag.entries([]), []))[1].image == (200, 100, 30)).all()


def test_the_real_bag(real_data, tmp_path, cli):
    path = real_data / "recordings" / "realsense-640x480.bag"
    device = rs.context().load_device(str(path))
    profiles = [profile for sensor in device.sensors for profile in sensor.profiles]
    lens = next(p for p in profiles if p.stream_type() == rs.stream.color).as_video_stream_profile().intrinsics
    bag = Bag.open(path)
    assert disagreement(bag.camera(), lens) < 0.01

    assert cli("data", "import", path, "--out", tmp_path, "--to-camera", "fpv", "--json").json["frames"] == 1
    source, stored = next(bag.read(bag.entries([]), []))[1].image, Dataset(tmp_path)[0]
    rows, columns = np.argwhere(stored.valid)[::97].T
    rays = Camera.load("fpv").unproject(np.column_stack([columns, rows]))[0]
    x, y = np.round([rs.rs2_project_point_to_pixel(lens, ray) for ray in rays.tolist()]).astype(int).T
    assert np.abs(stored.image[rows, columns].astype(int) - source[y, x]).mean() < 2.5
