from dataclasses import replace
from random import Random

import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from gateseg import Camera
from gateseg.gates.scenes.scenery import Scenery, random_scenery
from gateseg.gates.scenes.views import random_camera, random_shot
from gateseg.geometry.faces import box, face
from gateseg.geometry.gates import Gate, PlacedGate
from gateseg.geometry.pose import CAMERA_IN_BODY, Pose, Shot, rotation
from gateseg.render.fixtures import RoomTextures
from gateseg.render.raycast.tracer import render
from gateseg.render.scene import Scene, material
from gateseg.render.textures.atlas import Atlas

FPV = Camera.load("fpv").resized((256, 256))
AHEAD = Pose(rotation=CAMERA_IN_BODY)


def white_gate(shape="rectangle"):
    scene = Scene(Atlas())
    placed = PlacedGate(
        Gate(shape=shape, opening=1.5, border=0.7, depth=0.001, support="none"), Pose(np.array([2.0, 0, 0]))
    )
    scene.add(placed.faces(), material())
    scene.gates.append(placed)
    return scene


def edge_offsets(image, edges):
    """Return how far the half-bright line lies from each stretch of the label, by the light across it."""
    points = edges[:-1]
    tangents = np.diff(points, axis=0) / np.linalg.norm(np.diff(points, axis=0), axis=1, keepdims=True)
    turning = np.flatnonzero((tangents * np.roll(tangents, 1, 0)).sum(1) < 0.9)
    clear = np.array([np.linalg.norm(point - points[turning], axis=1).min(initial=99) > 12 for point in points[:-1]])
    across, along = np.linspace(-8, 8, 65)[:, None, None], np.linspace(-1.5, 1.5, 5)[:, None]
    offsets = []
    for point, tangent in zip(points[:-1][clear], tangents[clear], strict=True):
        places = point + across * [tangent[1], -tangent[0]] + along * tangent
        light = map_coordinates(image[..., 0] / 255, [places[..., 1], places[..., 0]], order=1)
        offsets.append(16.25 * (light.mean() - 0.5))
    assert len(offsets) > 20
    return np.abs(offsets)


@pytest.mark.parametrize("shape", ["rectangle", "round"])
@pytest.mark.parametrize("spin", [(0, 0, 8), (0, 8, 0), (8, 0, 0), (4, -5, 5)])
def test_labels_lie_on_the_rendered_edge_under_fast_rotation(shape, spin):
    scene = white_gate(shape)
    shot = Shot(
        FPV,
        Pose(rotation=rotation(0.2, 0.1, 0.3) @ CAMERA_IN_BODY),
        np.array([16.0, 2, 0]),
        np.array(spin, float),
        0.006,
        0.03,
    )
    image = render(scene, shot)
    assert edge_offsets(image, scene.labels(shot).edges).max() < 0.5
    assert edge_offsets(image, scene.labels(replace(shot, readout=0)).edges).max() > 1  # the shutter matters


def test_blur_is_as_long_as_the_motion():
    camera = Camera("pinhole", 128, 128, 100, 100, 63.5, 63.5)
    scene = Scene(Atlas())
    scene.add([face((2, 0, 5), (0, -5, 0), (0, 0, -10))], material())
    for shot in (
        Shot(camera, AHEAD, spin=np.array([0, 0, 10.0]), exposure=0.02),
        Shot(camera, AHEAD, np.array([0, 20.0, 0]), exposure=0.02),
    ):
        ramp = render(scene, shot)[48:80, :, 0].mean(0) / 255  # either way the edge sweeps over 20 pixels
        assert ramp == pytest.approx(((np.arange(128) - 63.5) / 20 + 0.5).clip(0, 1), abs=0.04)


def test_a_texture_lands_upright_and_tinted():
    scene = Scene(Atlas())
    picture = np.zeros((64, 64, 3), np.uint8)
    picture[:32, :32], picture[:32, 32:], picture[32:, :32] = (200, 0, 0), (0, 200, 0), (0, 0, 200)
    scene.add([face((1, 1, 1), (0, -2, 0), (0, 0, -2))], material(scene.atlas.add(picture), tint=(1, 0.5, 1)))
    image = render(scene, Shot(Camera("pinhole", 50, 50, 25, 25, 24.5, 24.5), AHEAD))
    assert image[[12, 12, 37, 37], [12, 37, 12, 37]].tolist() == [[200, 0, 0], [0, 100, 0], [0, 0, 200], [0, 0, 0]]


def test_pixels_without_a_ray_are_black_and_no_other():
    camera, scene = Camera("double-sphere", 100, 90, 20, 20, 49.5, 44.5, alpha=0.65), Scene(Atlas())
    scene.add(box((-3, -3, -3), (3, 3, 3)), material())
    image = render(scene, Shot(camera, AHEAD))
    assert (image[..., 0] == 255 * np.isfinite(camera.rays()[..., 0])).all()
    assert image[0, 0, 0] == 0


def test_labels_survive_whatever_a_random_hall_holds():
    """With gates white and all else black, every labelled point has a gate beside it."""
    rng = Random(0)
    library, checked = RoomTextures(rng), 0
    for _ in range(12):
        hall = random_scenery(rng, library, [Gate.load("square"), Gate.load("ring")], Scenery(), backdrop=False)
        shot = random_shot(rng, hall, random_camera(rng, (128, 128)), (0, 0), (0.02, 0.02))
        plain = Scene(Atlas())
        for gate in hall.scene.gates:
            plain.add(gate.faces(), material())
        lit = render(plain, shot)[..., 0]
        points = hall.scene.labels(shot).edges
        for x, y in points[~np.isnan(points[:, 0])].round().astype(int):
            assert lit[max(y - 2, 0) : y + 3, max(x - 2, 0) : x + 3].any()
            checked += 1
    assert checked > 200
