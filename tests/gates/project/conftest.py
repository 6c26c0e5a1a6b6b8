from random import Random
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from gateseg import Camera
from gateseg.gates.detected import DetectedGate
from gateseg.gates.project import proposals
from gateseg.gates.scenes.gate_materials import add_gate
from gateseg.gates.scenes.leds import random_bloom
from gateseg.geometry.faces import face
from gateseg.geometry.gates import Gate, PlacedGate
from gateseg.geometry.pose import CAMERA_IN_BODY, Pose, Shot, rotation
from gateseg.io.images import save_image
from gateseg.render.raycast.tracer import render
from gateseg.render.scene import Scene, material
from gateseg.render.textures.library import TextureLibrary

PHONE = Camera("pinhole", 640, 480, 560, 560, 319.5, 239.5)
CENTRE = np.array([0, 0, 2.0])


@pytest.fixture(scope="session")
def library():
    return TextureLibrary(Random(0), [np.zeros((8, 8, 3), np.uint8)])


def take_photo(library, gate, camera=PHONE, distance=2.2, bearing=0.25, aim=(0, 0), wall=(0.45, 0.4, 0.35), seed=1):
    """Render a gate before a wall. The result has `pixels`, and each opening's true `outer` and `inner` corners."""
    scene, placed = Scene(library.atlas), PlacedGate(gate, Pose(CENTRE))
    add_gate(Random(seed), scene, library, placed)
    scene.add([face((3, 90, 90), (0, -180, 0), (0, 0, -180))], material(tint=wall))
    turn = rotation(bearing + aim[0], aim[1]) @ CAMERA_IN_BODY
    shot = Shot(camera, Pose(CENTRE - distance * rotation(bearing)[:, 0], turn))
    bloom = random_bloom(Random(seed), scene, camera.size)
    pixels = bloom.around(render(scene, shot, hits=bloom.hits)) if bloom else render(scene, shot)
    left, top, right, bottom = gate.bounds
    outer = gate.outline.corners * (left - right, top - bottom) / 2 + ((left + right) / 2, (top + bottom) / 2)
    rings = outer, gate.outline.corners * gate.opening / 2
    x = np.full((4, 1), 0 if gate.frame == "pipe" else -gate.depth / 2)
    seen = [
        [camera.project((one.pose.apply(np.hstack([x, ring])) - shot.pose.position) @ turn)[0] for ring in rings]
        for one in placed.openings()
    ]
    return SimpleNamespace(pixels=pixels, outer=seen[0][0], inner=seen[0][1], openings=seen, gate=gate)


@pytest.fixture
def photograph(library):
    """Return a function from a gate's keys, and how to view it, to its photo."""
    usual = {"opening": 1, "border": 0.2, "depth": 0.01, "support": "none", "color": "blue"}
    return lambda keys, **view: take_photo(library, Gate(**usual | keys), **view)


@pytest.fixture
def detected(monkeypatch):
    """Return a function that sets the openings, as (corners, shape), that the detector finds in any view of them."""

    def set_to(*openings):
        def look(photo, centre, sides):
            gates = [DetectedGate(corners, np.ones(4, bool), 0.9, shape=shape) for corners, shape in openings]
            return [gate for gate in gates if (np.abs(gate.corners - centre) < sides / 2).all()]

        monkeypatch.setattr(proposals, "_look", look)

    set_to()
    return set_to


@pytest.fixture
def blue_gate(tmp_path):
    """A blue gate with a lit white rim, in a red room, seen at an angle: `path`, `outer` and `inner`.

    Its opening is 2 x 1 m, and its borders are 0.25, 0.5, 0.25 and 0.25 m.
    """
    outer = np.float32([[0, 0], [2.5, 0], [2.5, 1.75], [0, 1.75]])
    inner = np.float32([[0.25, 0.5], [2.25, 0.5], [2.25, 1.5], [0.25, 1.5]])
    view = cv2.getPerspectiveTransform(outer, np.float32([[100, 60], [520, 110], [500, 400], [90, 420]]))
    corners = [cv2.perspectiveTransform(ring[None], view)[0] for ring in (outer, inner)]
    image = np.full((480, 640, 3), (255, 0, 0), np.uint8)
    rings = [ring.round().astype(np.int32) for ring in corners]
    cv2.fillPoly(image, rings, (0, 0, 200))
    cv2.polylines(image, rings[1:], True, (255, 255, 255), 2)
    save_image(path := tmp_path / "my <b>gate é.png", image)
    return SimpleNamespace(path=path, outer=corners[0], inner=corners[1])
