from random import Random

import numpy as np
import pytest

from gateseg import Camera
from gateseg.gates.scenes.views import random_camera
from gateseg.geometry.calibration_files.camera_yaml import save_camera
from gateseg.geometry.gates import Gate, PlacedGate
from gateseg.geometry.polylines import in_frame
from gateseg.geometry.pose import CAMERA_IN_BODY, Pose, Shot
from gateseg.geometry.reprojection import Reprojection
from gateseg.render.raycast.tracer import render
from gateseg.render.scene import Scene, material
from gateseg.render.textures.atlas import Atlas

BARREL = Camera("pinhole", 320, 240, 200, 200, 159.5, 119.5, distortion=(-0.45,))
FOLDING = [
    BARREL,
    Camera("realsense", 320, 240, 150, 160, 150, 125, distortion=(-0.26, 0.07, 0.004, -0.003, -0.02)),
    Camera("equidistant", 320, 240, 170, 170, 163, 130, distortion=(0.09, -0.4, 0.54, -0.25)),
    Camera("double-sphere", 320, 240, 170, 170, 160, 120, xi=-0.3, alpha=0.95),
]
CIRCLE = Camera("double-sphere", 320, 320, 70, 70, 159.5, 159.5, xi=-0.2, alpha=0.6)


@pytest.mark.parametrize("camera", FOLDING)
def test_every_pixel_has_one_ray_and_no_ray_has_a_ghost(camera):
    pixels, rays = np.indices(camera.size).T.reshape(-1, 2), camera.rays().reshape(-1, 3)
    assert not camera.unproject(pixels)[1].all()
    assert np.abs(camera.project(rays, extrapolate=True)[0] - pixels).max() < 1e-6
    around = np.random.default_rng(0).normal(size=(20000, 3))
    around /= np.linalg.norm(around, axis=1, keepdims=True)
    landed = camera.project(around, extrapolate=True)[0]
    shown = in_frame(landed, camera.size)
    assert np.abs(camera.unproject(landed[shown], extrapolate=True)[0] - around[shown]).max() < 1e-6


@pytest.mark.parametrize("camera", FOLDING)
def test_the_calibrated_view_is_unchanged_and_the_rest_joins_it_smoothly(camera):
    rays, fitted = camera.rays(), camera.unproject(np.indices(camera.size).T.reshape(-1, 2))[0].reshape(240, 320, 3)
    assert np.array_equal(rays[camera.calibrated], fitted[camera.calibrated])
    assert np.isfinite(fitted[..., 0]).mean() - camera.calibrated.mean() < 0.1
    steps = np.linalg.norm(np.diff(rays, axis=1), axis=-1)
    assert np.abs(np.diff(np.log(steps), axis=1)).max() < 0.5


def test_whole_lenses_and_image_circles_are_left_alone():
    for camera in Camera.load("fpv"), CIRCLE, *(random_camera(Random(seed), (64, 64)) for seed in range(3000)):
        assert camera.calibrated is None
    assert np.isnan(CIRCLE.rays()[0, 0]).all()


@pytest.mark.parametrize(("camera", "message"), [(BARREL, "46% .* extrapolate"), (CIRCLE, "25% .* image circle")])
def test_loading_gives_the_share_with_no_ray(tmp_path, caplog, camera, message):
    save_camera(camera, tmp_path / "cam.yaml")
    Camera.load(tmp_path / "cam.yaml")
    assert all(part in caplog.text for part in ["cam.yaml", *message.split(" .* ")])


def test_a_gate_beyond_the_fold_is_rendered_where_it_is_labelled():
    ray = CAMERA_IN_BODY @ BARREL.unproject([270, 200], extrapolate=True)[0][0]
    gate = PlacedGate(Gate(opening=1, border=0.6, depth=0.002, support="none"), Pose(3 * ray))
    scene, shot = Scene(Atlas(), gates=[gate]), Shot(BARREL, Pose(rotation=CAMERA_IN_BODY))
    scene.add(gate.faces(), material(emissive=True))
    frame, labels = render(scene, shot, 8)[..., 0], scene.labels(shot)
    assert labels.visible.tolist() == [[True] * 4] and not BARREL.unproject(labels.corners[0].mean(0))[1][0]
    edges = labels.edges[np.isfinite(labels.edges[:, 0])]
    around = np.array([frame[y - 1 : y + 2, x - 1 : x + 2].ravel() for x, y in edges.round().astype(int)])
    assert (np.ptp(around, axis=1) > 0.6 * frame.max()).all()


def test_reprojection_leaves_nothing_black_and_carries_points_beyond_the_fold():
    warp = Reprojection(Camera("equidistant", 320, 320, 80, 80, 159.5, 159.5), BARREL)
    assert warp.image(np.full((320, 320, 3), 200, np.uint8)).min() == 200
    assert warp.points(warp.lookup[5, 7]) == pytest.approx(np.array([[7, 5]]))
    assert Reprojection(BARREL, BARREL.resized((160, 120))).seen.all()
