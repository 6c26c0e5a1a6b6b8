"""LEDs on gates, and their bloom in the camera."""

from random import Random
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from gateseg.core.images import Size
from gateseg.core.jit import kernel
from gateseg.gates.scenes.pipes import centre_line, in_turn, mitred, sides_around
from gateseg.geometry.faces import FACE_SIZE, ORIGIN, OUTLINE, U, V, prisms
from gateseg.geometry.gates import Gate, PlacedGate, to_rgb
from gateseg.render.scene import Scene, material
from gateseg.render.textures.atlas import WHITE
from gateseg.render.textures.library import TextureLibrary
from gateseg.render.textures.patterns import log_uniform, scaled

BLOOM_LEVEL = 1.5  # times white, above which a light blooms
MOST_EXCESS = 9.0
DARK_SHARE = 0.55  # of halls with LEDs, in which the lights are down or the camera exposes for the LEDs
STRIP_LIFT = 0.0005  # metres between a face and the strip on it
_DOT: WeakKeyDictionary[TextureLibrary, int] = WeakKeyDictionary()


def _dot(library: TextureLibrary) -> int:
    """Return a texture that is lit for a short part of each repeat along s."""
    if library not in _DOT:
        _DOT[library] = library.atlas.add(np.tile(255 * (np.abs(np.arange(16) - 7.5) < 2), (16, 1)).astype(np.uint8))
    return _DOT[library]


def _strips(rng: Random, gate: Gate) -> np.ndarray:
    """Return a narrow strip around the opening on both faces, (pieces, 2, FACE_SIZE)."""
    inner, outer = gate.outline.sections(gate.opening, gate.border)
    share = min(gate.opening[0] * rng.uniform(0.012, 0.035) / max(gate.border), 0.8)
    line = inner + (outer - inner) * rng.choice([0.08, rng.uniform(0.08, 0.95 - share)])
    way, across = np.roll(line, -1, 0) - line, (outer - inner) * share
    normal = way[:, ::-1] * (1, -1) / np.linalg.norm(way, axis=1, keepdims=True)
    faces = np.zeros((len(line), 2, FACE_SIZE))
    faces[..., ORIGIN] = np.array([-1, 1]) * (gate.depth / 2 + STRIP_LIFT)
    faces[..., ORIGIN + 1 : U], faces[..., U + 1 : V] = line[:, None], way[:, None]
    faces[..., V + 1 : OUTLINE] = (normal * (normal * across).sum(1, keepdims=True))[:, None]
    return faces


def add_leds(rng: Random, scene: Scene, library: TextureLibrary, placed: PlacedGate) -> None:
    """Add a gate's LEDs: a pipe's whole frame, or a strip on any other."""
    gate = placed.gate
    if gate.frame == "pipe":
        starts, ends, radii = centre_line(gate)
        faces = prisms(*mitred(starts, ends, radii), radii, sides_around(len(starts)))
    else:
        faces = _strips(rng, gate)
    dots = gate.leds == "dots"
    power, white = log_uniform(rng, 2, 9), rng.choice([rng.uniform(0.1, 1), rng.uniform(0.8, 1.4)])
    pitch = max(gate.opening[0] * log_uniform(rng, 0.04, 0.14), 2 * min(gate.border[0], 0.05 * gate.opening[0]))
    between = rng.uniform(0.05, 0.5)  # how much of a dot's light the diffuser spreads
    colours = in_turn([to_rgb(name) for name in gate.led_colors or [gate.color]], len(faces))
    materials, travelled = [], 0.0
    for colour, repeats in zip(colours, (np.linalg.norm(faces[:, 0, U:V], axis=1) / pitch).tolist(), strict=True):
        hue = scaled(colour, 1 / max(*colour, 0.01))
        light = [power * channel**2 + white for channel in hue]  # clips to white, and only the bloom has its colour
        base = scaled(hue, between) if dots else (0, 0, 0)
        lit = material(_dot(library) if dots else WHITE, light, base, (repeats, 0, travelled, 0, 0.1, 0), emissive=True)
        materials += [lit] * faces.shape[1]
        travelled += repeats
    scene.add(faces.reshape(-1, FACE_SIZE), materials, placed.pose)


class Bloom:
    """The halo that a camera puts around a scene's LEDs, and around its other bright lights."""

    def __init__(self, rng: Random, scene: Scene, size: Size) -> None:
        materials = scene.materials
        brightness = (materials["tint"] + materials["base"]) * (materials["emissive"][:, None] > 0)
        self._excess = np.clip(brightness - BLOOM_LEVEL, 0, MOST_EXCESS)
        self._strength, self._sigma = log_uniform(rng, 0.15, 0.6), rng.uniform(0.0015, 0.005) * size[0]
        self.hits = np.empty((size[1], size[0], 2), np.float32)
        """For `render` to fill in, before each call of `around`."""
        darkest = 0.15 if all(placed.gate.leds != "none" for placed in scene.gates) else 0.55  # or others would vanish
        self.dimming = log_uniform(rng, darkest, 0.7) if rng.random() < DARK_SHARE else 1.0
        """What all else is multiplied by. The scene's lighting already is."""
        for term in "at_origin", "per_u", "per_v":
            scene.lighting[term][~self._excess.any(1)] *= self.dimming

    def around(self, frame: np.ndarray) -> np.ndarray:
        """Return a frame with a narrow halo and a wide, faint one."""
        near = cv2.GaussianBlur(_overexposed(frame, self.hits, self._excess), (0, 0), self._sigma)
        small = cv2.resize(near, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
        far = cv2.resize(cv2.GaussianBlur(small, (0, 0), self._sigma), near.shape[1::-1])
        halo = self._strength * (near + far)
        return cv2.add(frame, cv2.resize(cv2.convertScaleAbs(halo / (1 + halo), alpha=255), frame.shape[1::-1]))


def random_bloom(rng: Random, scene: Scene, size: Size) -> Bloom | None:
    """Return the bloom of a finished scene, whose lights it may turn down, or None if no gate has LEDs."""
    return Bloom(rng, scene, size) if any(placed.gate.leds != "none" for placed in scene.gates) else None


@kernel
def _overexposed(frame: np.ndarray, hits: np.ndarray, excess: np.ndarray) -> np.ndarray:
    """Return, at half size, the light that the frame's bright pixels could not hold."""
    height, width = frame.shape[:2]
    light = np.zeros(((height + 1) // 2, (width + 1) // 2, 3), np.float32)
    for y in range(height):
        for x in range(width):
            brightest = max(frame[y, x, 0], frame[y, x, 1], frame[y, x, 2])
            if brightest > 200 and hits[y, x, 1] >= 0:
                for k in range(3):
                    light[y // 2, x // 2, k] += excess[int(hits[y, x, 1]), k] / 4
    return light
