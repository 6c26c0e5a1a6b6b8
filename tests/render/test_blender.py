"""Real BlenderProc, held to gateseg's own geometry and light."""

from dataclasses import replace
from random import Random

import cv2
import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from gateseg.gates.scenes.flight_lines import FlightRanges, racing_shot
from gateseg.gates.scenes.twin import Twin, bake_lighting, build_twin_scene
from gateseg.geometry.camera import Camera
from gateseg.geometry.gates import Gate, PlacedGate
from gateseg.geometry.pose import CAMERA_IN_BODY, Pose, Shot, rotation
from gateseg.render.baked.tracer import BakedRenderer
from gateseg.render.blender.client import start_blender
from gateseg.render.film import auto_exposure, camera_response
from gateseg.render.pbr_scene import PbrScene
from gateseg.render.props import disc
from gateseg.render.scene import Scene, material
from gateseg.render.textures.atlas import Atlas
from gateseg.render.textures.library import TextureLibrary

WHITE_LIGHT = material(emissive=True)
LENSES = [
    Camera("double-sphere", 160, 90, 38, 41, 83.2, 42.1, xi=-0.2, alpha=0.58),
    Camera("eucm", 160, 90, 55, 55, 79.5, 44.5, alpha=0.62, beta=1.1),
    Camera("omni", 160, 90, 140, 141, 78, 46, xi=1.4, distortion=(-0.1, 0.05, 0.004, -0.003)),
    Camera("pinhole", 160, 90, 100, 99, 77, 47, distortion=(-0.28, 0.08, 0.01, -0.01, 0.002, 0.01)),
    Camera("realsense", 160, 90, 100, 100, 81, 44, distortion=(0.2, -0.05, 0.02, 0.015, 0.01)),
    Camera("equidistant", 120, 120, 40, 40, 60, 58, distortion=(-0.02, 0.02, -0.01, 0.001)),
    Camera("pinhole", 160, 90, 80, 81, 78, 46, distortion=(-0.45, 0, 0.01, -0.005)),  # these two fold inside the frame
    Camera("equidistant", 160, 90, 52, 50, 81, 44, distortion=(0.09, -0.4, 0.54, -0.25)),
]


def test_blenders_lens_is_our_camera():
    pose, spots, scene = Pose(np.zeros(3), rotation(0.7, -0.4, 0.3)), [], Scene(Atlas())
    for number, camera in enumerate(LENSES):  # each lens has its own dots, out of the others' sight
        place = Pose(np.array([0, 0, 100.0 * number]), pose.rotation)
        pixels = np.array([[x, y] for x in (0.12, 0.5, 0.88) for y in (0.15, 0.5, 0.85)]) * camera.size + 0.3
        for ray in camera.unproject(pixels, extrapolate=True)[0]:
            scene.add([disc(ray, 2 * camera.pixel_angle, ray)], WHITE_LIGHT, place)
        spots.append((place, pixels))
    with start_blender() as blender:
        blender.add(PbrScene.from_scene(scene))
        for camera, (place, pixels) in zip(LENSES, spots, strict=True):
            picture = blender.trace(Shot(camera, place), 24, denoise=False)[..., 0]
            for x, y in pixels:
                left, top = int(x) - 7, int(y) - 7
                moments = cv2.moments(picture[top : top + 15, left : left + 15].copy())
                centre = left + moments["m10"] / moments["m00"], top + moments["m01"] / moments["m00"]
                assert centre == pytest.approx((x, y), abs=0.08), camera.model


def edge_errors(picture, edges, corners):
    """Return how far the middle of a white gate's blurred inner edge is from its label, every 15 px along it."""
    points, along = edges[1:-1], edges[2:] - edges[:-2]
    keep = np.isfinite(along[:, 0]) & (np.linalg.norm(points[:, None] - corners, axis=2).min(1) > 25)
    points, along = points[keep], along[keep] / np.linalg.norm(along[keep], axis=1, keepdims=True)
    across = points[:, None] + np.linspace(-10, 10, 81)[:, None] * (along[:, ::-1] * [1, -1])[:, None]
    profiles = map_coordinates(picture, [across[..., 1], across[..., 0]], order=1)
    offsets = np.trapezoid(profiles, dx=0.25) - 10
    return np.abs(offsets[: len(offsets) // 5 * 5].reshape(-1, 5).mean(1))


@pytest.mark.parametrize("renderer", ["traced", "baked"])
def test_labels_lie_on_the_rendered_edge_under_fast_rotation(renderer):
    gate = PlacedGate(Gate(opening=1.5, border=0.8, depth=0.002, support="none"), Pose(np.array([1.7, 0, 0])))
    scene = Scene(Atlas(), gates=[gate])
    scene.add(gate.faces(), WHITE_LIGHT)
    pbr, pose = PbrScene.from_scene(scene), Pose(np.zeros(3), rotation(0.15, 0.05, 0.3) @ CAMERA_IN_BODY)
    spin = np.array([5.0, -3.0, 8.0])  # 9.9 rad/s
    shot = Shot(Camera.load("fpv").resized((640, 360)), pose, np.array([15.0, 5, 2]), spin, 0.004, 0.025)
    if renderer == "baked":
        picture = BakedRenderer(pbr).draw(shot)[..., 0]
    else:
        with start_blender() as blender:
            blender.add(pbr)
            picture = blender.trace(shot, 8, denoise=False)[..., 0]
    labels, shutterless = pbr.labels(shot), pbr.labels(replace(shot, readout=0))
    errors = edge_errors(picture, labels.edges, labels.corners[0])
    print(f"{renderer}: worst {errors.max():.2f} px, mean {errors.mean():.2f} px, at {len(errors)} places")
    assert len(errors) > 25
    assert errors.max() < 0.5
    assert edge_errors(picture, shutterless.edges, shutterless.corners[0]).max() > 5


def test_light_under_a_round_lamp_is_the_textbook_value():
    scene = Scene(Atlas())
    scene.add([disc((0, 0, 2), 1.0)], WHITE_LIGHT)
    points, normals = np.array([[0, 0, 0.0], [0, 0, 1], [0, 0, 1]]), np.array([[0, 0, 1.0], [0, 0, 1], [0, 0, -1]])
    with start_blender() as blender:
        blender.add(PbrScene.from_scene(scene))
        light = blender.measure(points, normals, 1024)
    assert light[:, 1] == pytest.approx([1 / 5, 1 / 2, 0], abs=0.01)  # r^2 / (r^2 + h^2)


def test_a_baked_hall_looks_like_its_path_traced_self():
    rng, camera = Random(3), Camera.load("fpv").resized((96, 54))
    with start_blender() as blender:
        pbr = build_twin_scene(rng, blender, TextureLibrary(rng), Twin.load("mocap-lab"), [Gate.load("ring")])
        shot = racing_shot(rng, pbr, camera, FlightRanges(True, (8, 8), (0.01, 0.01), (0.02, 0.02)))
        baked, traced = bake_lighting(blender, pbr, [shot], 16).draw(shot), blender.trace(shot, 32)
    gain = auto_exposure(traced)
    assert camera_response(traced, gain).std() > 20
    assert (
        cv2.PSNR(camera_response(baked, gain), camera_response(traced, gain)) > 28
    )  # both are noisy with so few samples
