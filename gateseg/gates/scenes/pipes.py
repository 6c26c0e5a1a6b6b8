"""Round pipes: frames of PVC, foam or hoop, with their elbows and tape, and the legs and cords that hold a gate."""

from collections.abc import Sequence
from random import Random
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from gateseg.geometry.faces import FACE_SIZE, ORIGIN, OUTLINE, U, V, prisms
from gateseg.geometry.gates import Gate, to_rgb
from gateseg.geometry.pose import Pose
from gateseg.render.scene import MAPPING, TINT, Scene, material
from gateseg.render.textures.library import TextureLibrary
from gateseg.render.textures.patterns import Colour, scaled

FEW_SIDES = 8  # the most that a frame of straight pipes has; one with more is a bent pipe
ELBOW_WIDTH, TAPE_WIDTH = 1.22, 1.06  # in pipe diameters
_SHADINGS: WeakKeyDictionary[TextureLibrary, list[int]] = WeakKeyDictionary()


def _shadings(library: TextureLibrary) -> list[int]:
    """Return textures, matt to glossy, in which t runs from a pipe's dark side to its highlight, and s along it."""
    if library not in _SHADINGS:
        facing = np.linspace(-1.1, 1.1, 32)[:, None]
        _SHADINGS[library] = []
        for number, cloud in enumerate(library.clouds):
            gloss = 0.45 * number / len(library.clouds)
            shade = (1 - gloss) * (0.5 + 0.45 * facing.clip(-1, 1)) + gloss * (facing > 0.8)
            dirt = cv2.resize(library.atlas.image(cloud)[:4, :, 0], (32, 32)) / 255
            _SHADINGS[library].append(library.atlas.add((255 * shade * (0.7 + 0.5 * dirt)).clip(0, 255).astype("u1")))
    return _SHADINGS[library]


class Pipes:
    """Adds pipes to a scene, in one pose's axes and under one light.

    The ray caster lights a face as flat, so a texture gives each pipe its smooth shading and its highlight.
    """

    def __init__(self, rng: Random, scene: Scene, library: TextureLibrary, pose: Pose) -> None:
        self.scene, self.pose, self.texture = scene, pose, rng.choice(_shadings(library))
        light = np.array([rng.uniform(-1.3, 0.3), rng.gauss(0, 0.6), rng.uniform(0.2, 1)])
        self.light = light / np.linalg.norm(light)
        self.contrast, self.sheen = rng.uniform(0.25, 0.9), rng.choice([0.02, rng.uniform(0, 0.3)])

    def add(
        self, starts: np.ndarray, ends: np.ndarray, radii: np.ndarray, colours: Sequence[Colour], sides: int = 6
    ) -> None:
        """Add straight pipes between points, (N, 3), each with its radius and colour."""
        faces = prisms(starts, ends, radii, sides)
        scale = 0.5 / 1.1 / radii[:, None]
        rows = np.tile(np.array(material(self.texture), float), (len(starts), sides, 1))
        rows[..., MAPPING], rows[..., MAPPING + 2] = 0.4, 0.4 * np.arange(len(starts))[:, None]
        rows[..., MAPPING + 4] = faces[..., V:OUTLINE] @ self.light * scale
        rows[..., MAPPING + 5] = 0.5 + (faces[..., ORIGIN:U] - starts[:, None]) @ self.light * scale
        paint = np.array(colours)[:, None]
        rows[..., TINT : TINT + 3] = 1.5 * self.contrast * paint + self.sheen
        rows[..., TINT + 3 : TINT + 6] = (1 - self.contrast) * paint
        self.scene.add(faces.reshape(-1, FACE_SIZE), rows.reshape(-1, rows.shape[-1]).tolist(), self.pose)


def centre_line(gate: Gate) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the start and end, (N, 3), and the half width of each straight piece of a frame, at mid-depth."""
    inner, outer = gate.outline.sections(gate.opening, gate.border)
    starts = np.column_stack([np.zeros(len(inner)), (inner + outer) / 2])
    ends = np.roll(starts, -1, 0)
    way, across = ends - starts, outer - inner
    radii = np.abs(way[:, 1] * across[:, 1] - way[:, 2] * across[:, 0]) / np.linalg.norm(way, axis=1) / 2
    return starts, ends, radii


def mitred(starts: np.ndarray, ends: np.ndarray, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lengthen the pieces of a loop, so that no gap opens on the outside of a bend."""
    way = _directions(starts, ends)
    cosines = (way * np.roll(way, 1, 0)).sum(1)
    reach = np.sqrt(np.maximum(1 - cosines, 0) / (1 + cosines)).clip(0, 0.7)  # the tangent of half the bend
    before, after = reach * np.roll(radii, 1), np.roll(reach * radii, -1)
    return starts - way * before[:, None], ends + way * after[:, None]


def _directions(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    return (ends - starts) / np.linalg.norm(ends - starts, axis=1, keepdims=True)


def in_turn(colours: Sequence[Colour], pieces: int) -> list[Colour]:
    """Share colours out among a loop's pieces: one to each straight side, or equal lengths of a bent one."""
    runs = pieces if pieces <= FEW_SIDES else max(4 // len(colours), 1) * len(colours)
    return [colours[piece * runs // pieces % len(colours)] for piece in range(pieces)]


def add_pipe_frame(rng: Random, pipes: Pipes, gate: Gate, gain: float) -> None:
    """Add a gate's frame of pipes, with its elbows and tape. `gain` makes every colour lighter or darker."""
    starts, ends, radii = centre_line(gate)
    count, way = len(starts), _directions(starts, ends)
    lengths = np.linalg.norm(ends - starts, axis=1)
    colours = in_turn([scaled(to_rgb(name), gain) for name in gate.side_colors or [gate.color]], count)
    straight = count <= FEW_SIDES
    parts = [(*mitred(starts, ends, radii), radii)]
    if gate.tape_color:
        bands = rng.randint(1, 3) if count <= 4 else 1
        on = np.repeat(np.arange(0, count, 1 if straight else rng.randint(2, 4)), bands)
        middles = (np.arange(len(on)) % bands + 0.5) / bands * lengths[on]
        half = lengths[on] / bands * rng.uniform(0.06, 0.25 if straight else 0.5)
        first, last = (starts[on] + way[on] * at[:, None] for at in (middles - half, middles + half))
        parts.append((first, last, radii[on] * TAPE_WIDTH))
        colours += [scaled(to_rgb(gate.tape_color), gain)] * len(on)
    if gate.elbow_color:
        on = np.arange(count) if straight else np.array([rng.randrange(count)])  # a bent pipe has one coupling
        arm = way[on] * np.minimum(radii[on] * rng.uniform(2.5, 4.5), 0.4 * lengths[on])[:, None]
        parts.append((parts[0][0][on], starts[on] + arm, radii[on] * ELBOW_WIDTH))
        parts.append((ends[on] - arm, parts[0][1][on], radii[on] * ELBOW_WIDTH))
        colours += [scaled(to_rgb(gate.elbow_color), gain)] * (2 * len(on))
    first, last, widths = map(np.concatenate, zip(*parts, strict=True))
    pipes.add(first, last, widths, colours, sides_around(count))


def sides_around(pieces: int) -> int:
    """Return how many flat sides each pipe of a loop gets. A bent pipe has fewer, since each costs time."""
    return 6 if pieces <= FEW_SIDES else 4
