import json

import cv2
import numpy as np
import pytest

from gateseg import Camera, InputError

MATRIX, COEFFICIENTS = [[900.0, 0, 950], [0, 901, 530], [0, 0, 1]], [0.05, -0.02, 0.01, -0.002]
WIDE = Camera("equidistant", 1920, 1080, 900, 901, 950, 530, distortion=COEFFICIENTS)


@pytest.fixture
def load(tmp_path):
    def load(matrix=MATRIX, coefficients=COEFFICIENTS, size=None, **changes):
        profile = {
            "camera_model": "Nano",
            "calib_dimension": {"w": 1920, "h": 1080},
            "orig_dimension": {"w": 1920, "h": 1080},
            "output_dimension": {"w": 1080, "h": 1080},
            "input_horizontal_stretch": 1.0,
            "fisheye_params": {"camera_matrix": matrix, "distortion_coeffs": coefficients},
            "calib_params": {"camera_matrix": [], "distortion_coeffs": []},
            **dict.fromkeys(["distortion_model", "digital_lens", "crop", "interpolations"]),
        }
        (tmp_path / "lens.json").write_text(json.dumps(profile | changes))
        return Camera.load(tmp_path / "lens.json", size=size)

    return load


def test_a_profile_is_opencvs_fisheye_at_its_calibrated_size(load):
    camera, points, zero = load(), np.array([[[0.5, -0.3, 1.0], [-1.2, 0.4, 1.0]]]), np.zeros(3)
    assert camera == WIDE
    expected = cv2.fisheye.projectPoints(points, zero, zero, np.array(MATRIX), np.array(COEFFICIENTS))[0][0]
    assert camera.project(points[0])[0] == pytest.approx(expected)
    assert load(orig_dimension={"w": 3840, "h": 2160}, input_vertical_stretch=0.0, is_superview=False) == WIDE
    assert load([[-900, 0, 950], [0, -901, 530], [0, 0, 1]]) == WIDE
    assert load(size=(1280, 720)) == WIDE.resized((1280, 720))
    assert load(crop=0.5).fx == 1800


def test_a_project_file_holds_its_profile(load, tmp_path):
    load()
    (tmp_path / "a.gyroflow").write_text(f'{{"calibration_data": {(tmp_path / "lens.json").read_text()}}}')
    assert Camera.load(tmp_path / "a.gyroflow") == WIDE


@pytest.mark.parametrize(("name", "count"), [("opencv_standard", 4), ("poly3", 1), ("poly5", 2)])
def test_the_other_polynomials_are_pinholes(load, name, count):
    camera = load(distortion_model=name)
    assert (camera.model, camera.distortion) == ("pinhole", tuple(COEFFICIENTS[:count]))


def test_the_camera_is_that_of_the_video_before_its_stretch(load):
    assert load(input_horizontal_stretch=4 / 3) == WIDE.resized((1440, 1080))
    assert load(input_vertical_stretch=1.5) == WIDE.resized((1920, 720))
    # Set after calibrating: the matrix is of squeezed pixels, or the stretch is slight.
    assert load([[600, 0, 950], [0, 901, 530], [0, 0, 1]], input_horizontal_stretch=1.5).size == (1920, 1080)
    assert load(input_horizontal_stretch=0.965) == WIDE
    assert load(input_horizontal_stretch=4 / 3, size=(1920, 1080)) == WIDE


def test_a_stray_principal_point_is_centred_unless_the_lens_is_asymmetrical(load, caplog):
    matrix = [[2000, 0, 100], [0, 2000, 530], [0, 0, 1]]
    assert load(matrix, asymmetrical=True).cx == 100
    assert (load(matrix).cx, load(matrix).cy) == (959.5, 539.5)
    assert "far off centre" in caplog.text


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"digital_lens": "gopro_hyperview"}, "digital lens, gopro_hyperview"),
        ({"is_superview": True}, "digital lens, gopro_superview"),
        ({"distortion_model": "insta360"}, "'insta360' is not supported"),
        ({"interpolations": {"14": {}, "24": {}}}, "zoom lens"),
        ({"matrix": []}, "no 3x3 camera_matrix"),
        ({"fisheye_params": None}, "no 3x3 camera_matrix"),
        ({"calib_dimension": {"w": 0, "h": 0}}, "calib_dimension gives no image size"),
        ({"input_vertical_stretch": -1}, "must be positive"),
        ({"size": (640, 480)}, "aspect ratio"),
    ],
)
def test_what_cannot_be_read_is_refused_by_its_cause(load, changes, cause):
    with pytest.raises(InputError, match=f"lens.json: .*{cause}"):
        load(**changes)
