import cv2
import dscamera
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateseg import Camera, InputError

SIZE, INTRINSICS = (640, 480), (400.0, 410.0, 322.0, 236.0)
MATRIX = np.array([[400.0, 0, 322], [0, 410, 236], [0, 0, 1]])
ZERO = np.zeros(3)


def directions(degrees, count=2000):
    rng = np.random.default_rng(0)
    off, around = rng.uniform(0, np.radians(degrees), count), rng.uniform(0, 2 * np.pi, count)
    rays = np.column_stack([np.sin(off) * np.cos(around), np.sin(off) * np.sin(around), np.cos(off)])
    return rays * rng.uniform(0.5, 20, (count, 1))


def agrees(camera, points, expected):
    pixels, valid = camera.project(points)
    assert valid.all()
    assert np.abs(pixels - expected.reshape(-1, 2)).max() < 1e-3
    rays, valid = camera.unproject(expected.reshape(-1, 2))
    assert valid.all()
    assert np.abs(rays - points / np.linalg.norm(points, axis=1, keepdims=True)).max() * camera.fx < 1e-3


@pytest.mark.parametrize(
    "distortion", [(), (-0.26, 0.07, 1e-3, -2e-3, -0.01), (0.5, 0.1, 1e-3, 0, 0.01, 0.8, 0.2, 0.03)]
)
def test_pinhole_agrees_with_opencv(distortion):
    points = directions(50)
    expected = cv2.projectPoints(points, ZERO, ZERO, MATRIX, np.array(distortion))[0]
    agrees(Camera("pinhole", *SIZE, *INTRINSICS, distortion=distortion), points, expected)


def test_equidistant_agrees_with_opencv():
    points, distortion = directions(88), (-0.0137, 0.0207, -0.0128, 0.0025)
    expected = cv2.fisheye.projectPoints(points[None], ZERO, ZERO, MATRIX, np.array(distortion))[0]
    agrees(Camera("equidistant", *SIZE, *INTRINSICS, distortion=distortion), points, expected)


@pytest.mark.parametrize(("xi", "alpha"), [(-0.24, 0.567), (0.3, 0.45), (0.0, 0.7)])
def test_double_sphere_agrees_with_dscamera(xi, alpha):
    intrinsic = dict(zip(["fx", "fy", "cx", "cy"], INTRINSICS, strict=True), xi=xi, alpha=alpha)
    theirs = dscamera.DSCamera(img_size=SIZE[::-1], intrinsic=intrinsic, fov=360)
    camera, points = Camera("double-sphere", *SIZE, *INTRINSICS, xi, alpha), directions(110)
    agrees(camera, points, theirs.world2cam(points)[0])
    around = directions(180)
    around /= np.linalg.norm(around, axis=1, keepdims=True)
    w1 = min(alpha / (1 - alpha), (1 - alpha) / alpha)  # the model's paper; dscamera misplaces a bracket in it
    assert (camera.project(around)[1] == (around[:, 2] > -(w1 + xi) / np.sqrt(2 * w1 * xi + xi**2 + 1))).all()
    pixels = np.random.default_rng(0).uniform(-1500, 2000, (2000, 2))
    assert (camera.unproject(pixels)[1] == theirs.cam2world(list(pixels.T))[1]).all()


def test_omni_is_a_sphere_seen_by_opencvs_pinhole():
    points, xi, distortion = directions(95), 1.79, (-0.06, 0.17, 7e-4, 6e-4)
    shifted = points / np.linalg.norm(points, axis=1, keepdims=True) + [0, 0, xi]
    expected = cv2.projectPoints(shifted, ZERO, ZERO, MATRIX, np.array(distortion))[0]
    agrees(Camera("omni", *SIZE, *INTRINSICS, xi, distortion=distortion), points, expected)


def test_eucm_is_dscameras_unified_model_on_stretched_points():
    points, alpha, beta = directions(100), 0.59, 1.13
    intrinsic = {"fx": 400 / beta**0.5, "fy": 410 / beta**0.5, "cx": 322, "cy": 236, "xi": 0, "alpha": alpha}
    expected = dscamera.DSCamera(img_size=SIZE[::-1], intrinsic=intrinsic).world2cam(
        points * [beta**0.5, beta**0.5, 1]
    )[0]
    agrees(Camera("eucm", *SIZE, *INTRINSICS, alpha=alpha, beta=beta), points, expected)


def test_a_polynomial_that_folds_back_leaves_no_ghost():
    camera = Camera("pinhole", *SIZE, *INTRINSICS, distortion=(-0.3,))  # it folds at a radius of 1 / sqrt(0.9)
    assert camera.project([[1.0, 0, 1], [1.1, 0, 1], [1.7, 0, 1], [0, 0, -1], [0, 0, 0]])[1].tolist() == [1, 0, 0, 0, 0]
    assert camera.unproject([[322 + 400 * 0.69, 236], [322 + 400 * 0.71, 236]])[1].tolist() == [True, False]


def between(low, high):
    return st.floats(low, high).map(lambda value: round(value, 3))


RADTAN = st.tuples(between(-0.4, 0.2), between(-0.2, 0.2), between(-0.005, 0.005), between(-0.005, 0.005))
PARAMETERS = {
    "double-sphere": {"xi": between(-0.4, 0.6), "alpha": between(0.1, 0.8)},
    "eucm": {"alpha": between(0, 0.8), "beta": between(0.7, 1.5)},
    "omni": {"xi": between(0, 2), "distortion": RADTAN},
    "pinhole": {"distortion": RADTAN},
    "realsense": {"distortion": RADTAN},
    "equidistant": {"distortion": st.tuples(*[between(-0.02, 0.02)] * 4)},
}


@pytest.mark.parametrize("model", PARAMETERS)
@given(data=st.data())
def test_whatever_projects_into_the_image_comes_back(model, data):
    camera = Camera(model, *SIZE, *INTRINSICS, **data.draw(st.fixed_dictionaries(PARAMETERS[model])))
    points = directions(180, 300)
    pixels, valid = camera.project(points)
    assert np.isnan(pixels[~valid]).all()
    shown = valid & (np.abs(pixels - [320, 240]) < [320, 240]).all(1)
    rays, valid = camera.unproject(pixels[shown])
    assert valid.all() and shown.any()
    assert np.abs(rays - points[shown] / np.linalg.norm(points[shown], axis=1, keepdims=True)).max() < 1e-5


def test_an_unknown_model_is_not_taken_for_a_pinhole():
    with pytest.raises(InputError, match="must be one of double-sphere"):
        Camera("fisheye", 640, 480, 300, 300, 320, 240)


def test_a_frame_of_another_shape_is_refused():
    camera = Camera.load("fpv")
    camera.check_frame((640, 360))
    with pytest.raises(InputError, match="aspect ratio"):
        camera.check_frame((640, 480))
