import json

import numpy as np
import pytest

from gateseg import Camera, InputError
from gateseg.geometry.calibration_files.camera_yaml import save_camera

KALIBR = """%YAML:1.0
cam0: {camera_model: ds, intrinsics: [-0.2, 0.6, 300, 301, 320, 240], distortion_model: none, resolution: [640, 480]}
cam1:
  camera_model: pinhole
  intrinsics: [300, 301, 320, 240]
  distortion_model: equidistant
  distortion_coeffs: [0.01, 1e-3, 0, 0]
  resolution: [640, 480]
"""
OPENCV = """%YAML:1.0
---
camera_matrix: !!opencv-matrix
  {rows: 3, cols: 3, dt: d, data: [300., 0., 320., 0., 301., 240., 0., 0., 1.]}
dist_coeffs: !!opencv-matrix
  {rows: 1, cols: 5, dt: d, data: [-0.1, 0.01, 0., 0., 0.]}
"""
PINHOLE = (640, 480, 300, 301, 320, 240)


def written(folder, text, name="camera.yaml"):
    (folder / name).write_text(text)
    return folder / name


def test_kalibr_intrinsics_are_read_by_model_and_the_camera_used_is_named(tmp_path, cli):
    path = written(tmp_path, KALIBR)
    assert Camera.load(path) == Camera("double-sphere", *PINHOLE, xi=-0.2, alpha=0.6)
    assert Camera.load(path, "cam1") == Camera("equidistant", *PINHOLE, distortion=(0.01, 0.001, 0, 0))
    assert "using cam0" in cli("init", tmp_path / "project", "--camera", path).err
    with pytest.raises(InputError, match="no camera is named 'left'"):
        Camera.load(path, "left")


def test_a_file_without_a_size_asks_for_one(tmp_path):
    path = written(tmp_path, OPENCV)
    with pytest.raises(InputError, match="no image size"):
        Camera.load(path)
    assert Camera.load(path, size=(640, 480)) == Camera("pinhole", *PINHOLE, distortion=(-0.1, 0.01, 0, 0, 0))


def test_basalt_and_realsense_json(tmp_path):
    values = {"fx": 300, "fy": 301, "cx": 320, "cy": 240, "alpha": 0.6, "beta": 1.1}
    basalt = {
        "T_imu_cam": [],
        "intrinsics": [{"camera_type": "eucm", "intrinsics": values}],
        "resolution": [[640, 480]],
    }
    path = written(tmp_path, json.dumps({"value0": basalt}), "basalt.json")
    assert Camera.load(path) == Camera("eucm", *PINHOLE, alpha=0.6, beta=1.1)
    stream = dict(zip(["width", "height", "fx", "fy", "ppx", "ppy"], PINHOLE, strict=True), coeffs=[0.1, 0, 0, 0, 0])
    streams = {
        "depth": stream | {"model": "distortion.brown_conrady"},
        "color": stream | {"model": "Inverse Brown Conrady"},
    }
    path = written(tmp_path, json.dumps({"123": streams}), "realsense.json")
    assert Camera.load(path).name == Camera.load(path, "123").name == "123/color"
    assert [Camera.load(path, name).model for name in ("depth", "color", "123/color")] == [
        "pinhole",
        "realsense",
        "realsense",
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (KALIBR.replace("-0.2, 0.6,", "0.6,"), "intrinsics are .xi, alpha"),
        (KALIBR.replace("0.6,", "1.6,"), "alpha must be from 0 to 1"),
        (KALIBR.replace("model: none", "model: fov"), "unsupported distortion model"),
        (OPENCV.replace("0.01, 0., ", "0.01, "), "4 coefficients fit two lens models"),
        (KALIBR.replace("cam0", "#").replace("distortion_model: equidistant", ""), "fit two lens models"),
        (KALIBR.replace("640", ".inf"), "infinity"),
        (KALIBR.replace("model: ds", "model: dss"), r"Did you mean 'ds'\?$"),
        ("gates: [square]", "no camera in it"),
    ],
)
def test_a_wrong_file_names_its_fault(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"camera.yaml: .*{cause}"):
        Camera.load(written(tmp_path, text))


@pytest.mark.parametrize(
    "camera",
    [
        Camera("double-sphere", *PINHOLE, xi=-0.2, alpha=0.6),
        Camera("eucm", *PINHOLE, alpha=0.6, beta=1.1),
        Camera("omni", *PINHOLE, xi=1.5, distortion=(0.1, 0, 0, 1e-5)),
        *(Camera(model, *PINHOLE, distortion=(0.1, 0, 0, 1e-5)) for model in ("pinhole", "realsense", "equidistant")),
    ],
)
def test_a_saved_camera_loads_unchanged(tmp_path, camera):
    save_camera(camera, tmp_path / "camera.yaml")
    assert Camera.load(tmp_path / "camera.yaml") == camera


def test_every_real_calibration_loads(real_data):
    files = sorted((real_data / "calibration").iterdir())
    assert len(files) > 10
    for path in files:
        camera = Camera.load(path, size=(640, 480) if "no-size" in path.name or path.suffix == ".npz" else None)
        pixels = np.array([[0.5, 0.5], [0.3, 0.7]]) * camera.size
        assert np.abs(camera.project(camera.unproject(pixels)[0])[0] - pixels).max() < 1e-6, path
