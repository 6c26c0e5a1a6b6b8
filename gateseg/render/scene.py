"""A scene: textured faces, lights and the gates among them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gateseg.core.jit import kernel
from gateseg.geometry.edges import Labels, project_gates
from gateseg.geometry.faces import ORIGIN, Face, Triple, U, V, as_faces, place, to_planes
from gateseg.geometry.gates import PlacedGate
from gateseg.geometry.pose import Pose, Shot, along, cross, dot, minus, vector_at
from gateseg.render.textures.atlas import WHITE, Atlas

TEXTURE, MAPPING, TINT, BASE, CUTOUT, GLOWS = 0, 1, 7, 10, 13, 14
MATERIAL_SIZE = 15
Material = tuple[float, ...]


def material(
    texture: int = WHITE,
    tint: Triple = (1, 1, 1),
    base: Triple = (0, 0, 0),
    mapping: Sequence[float] = (1, 0, 0, 0, 1, 0),
    cutout: bool = False,
    glows: bool = False,
) -> Material:
    """Return a material's row. Its colour is `base + tint * texel`, where 1 is white and more is overexposed.

    `mapping` is a 2x3 matrix from a face's (u, v, 1) to texture coordinates. A `cutout` lets rays through by its
    texture's alpha and never hides a label. One that `glows` ignores the lights.
    """
    return (texture, *mapping, *tint, *base, cutout, glows)


def texture_mappings(materials: np.ndarray, planes: np.ndarray, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each face's mapping as the kernels take it, (N, 6), and its texels to the metre. `table` is an atlas's."""
    mappings = materials[:, MAPPING:TINT].reshape(-1, 2, 3).copy()
    mappings[..., 2] += np.ceil(np.abs(mappings).sum(-1))  # `fetch` rounds positive numbers only
    gradients = mappings[..., :2] @ planes[:, 6:12].reshape(-1, 2, 3)
    sides = 1 << table[materials[:, TEXTURE].astype(int), 1]
    return mappings.reshape(-1, 6), (np.sqrt(np.linalg.norm(gradients, axis=-1).prod(-1)) * sides).astype(np.float32)


@dataclass
class Scene:
    """What a renderer draws. Build it whole with `add` and `light` before drawing or labelling it."""

    atlas: Atlas
    ambient: Triple = (1.0, 1.0, 1.0)
    gates: list[PlacedGate] = field(default_factory=list)
    lights: list[tuple[float, ...]] = field(default_factory=list)
    _faces: list[np.ndarray] = field(default_factory=list)
    _materials: list[Material] = field(default_factory=list)

    def add(
        self, faces: Sequence[Face] | np.ndarray, look: Material | list[Material], pose: Pose | None = None
    ) -> None:
        """Add faces, given in a pose's frame, with one material for all or one each."""
        self._faces.append(place(faces, pose) if pose else as_faces(faces))
        self._materials += look if isinstance(look, list) else [look] * len(faces)

    def light(self, position: Triple, colour: Triple, reach: float) -> None:
        """Add a point light that casts no shadow, and is half as bright `reach` metres away."""
        self.lights.append((*position, *colour, reach))

    @cached_property
    def faces(self) -> np.ndarray:
        """Every face, (N, FACE_SIZE)."""
        return np.concatenate([as_faces([]), *self._faces])

    @cached_property
    def materials(self) -> np.ndarray:
        """Each face's material, (N, MATERIAL_SIZE)."""
        return np.array(self._materials, np.float32).reshape(-1, MATERIAL_SIZE)

    @cached_property
    def planes(self) -> np.ndarray:
        """The faces, ready for intersection."""
        return to_planes(self.faces)

    @cached_property
    def lamps(self) -> np.ndarray:
        """The lights, (N, 7): position, colour and reach."""
        return np.array(self.lights, float).reshape(-1, 7)

    @cached_property
    def paint(self) -> np.ndarray:
        """What the ray caster colours each face by: texels to the metre, mapping, tint, base and `lighting`."""
        mapping, density = texture_mappings(self.materials, self.planes, self.atlas.arrays()[1])
        colours = self.materials[:, TINT:BASE], self.materials[:, BASE:CUTOUT] * 255
        return np.column_stack([density, mapping, *colours, self.lighting]).astype(np.float32)

    @cached_property
    def lighting(self) -> np.ndarray:
        """The light on each face, (N, 9): RGB at its origin, and its change along u and along v."""
        return _light_faces(self.faces, self.materials, np.array(self.ambient, float), self.lamps)

    def labels(self, shot: Shot) -> Labels:
        """Return what a shot shows of the gates, from geometry alone."""
        return project_gates(self.gates, self.planes[self.materials[:, CUTOUT] == 0], shot)


@kernel
def _light_faces(faces: np.ndarray, materials: np.ndarray, ambient: np.ndarray, lights: np.ndarray) -> np.ndarray:
    lighting = np.zeros((len(faces), 9), np.float32)
    corners = np.empty((4, 3))
    for i in range(len(faces)):
        if materials[i, GLOWS]:
            lighting[i, :3] = 1
            continue
        origin, u, v = vector_at(faces[i], ORIGIN), vector_at(faces[i], U), vector_at(faces[i], V)
        normal = cross(u, v)
        for corner in range(4):
            point = along(along(origin, u, float(corner & 1)), v, float(corner >> 1))
            for k in range(3):
                corners[corner, k] = ambient[k]
            for light in lights:
                ray = minus(vector_at(light, 0), point)
                facing = abs(dot(ray, normal)) / np.sqrt(dot(ray, ray) * dot(normal, normal) + 1e-20)
                for k in range(3):
                    corners[corner, k] += light[3 + k] * facing / (1 + dot(ray, ray) / light[6] ** 2)
        for k in range(3):  # the plane that best fits the four corners
            a, b, c, d = corners[0, k], corners[1, k], corners[2, k], corners[3, k]
            lighting[i, k] = (3 * a + b + c - d) / 4
            lighting[i, 3 + k], lighting[i, 6 + k] = (b + d - a - c) / 2, (c + d - a - b) / 2
    return lighting
