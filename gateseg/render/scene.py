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
from gateseg.render.textures.sampling import face_samplers

MATERIAL = np.dtype(
    [
        ("texture", "f4"),  # its number in the atlas
        ("mapping", "f4", 6),
        ("tint", "f4", 3),
        ("base", "f4", 3),
        ("cutout", "f4"),
        ("emissive", "f4"),
    ],
    align=True,
)
Material = tuple[float, ...]
"""One `MATERIAL` as a flat row, which is quicker to make than a record."""
_COLUMNS = {name: field[1] // 4 for name, field in (MATERIAL.fields or {}).items()}
TEXTURE, MAPPING, TINT = _COLUMNS["texture"], _COLUMNS["mapping"], _COLUMNS["tint"]
"""Where these fields start in that row."""

LIGHT = np.dtype([("position", "f8", 3), ("colour", "f8", 3), ("reach", "f8")], align=True)
LIGHTING = np.dtype([("at_origin", "f4", 3), ("per_u", "f4", 3), ("per_v", "f4", 3)], align=True)
"""The RGB light on a face, as a linear function of its (u, v)."""


def material(
    texture: int = WHITE,
    tint: Triple = (1, 1, 1),
    base: Triple = (0, 0, 0),
    mapping: Sequence[float] = (1, 0, 0, 0, 1, 0),
    cutout: bool = False,
    emissive: bool = False,
) -> Material:
    """Return a material's row. Its colour is `base + tint * texel`, where 1 is white and more is overexposed.

    `mapping` is a 2x3 matrix from a face's (u, v, 1) to texture coordinates. A `cutout` lets rays through by its
    texture's alpha and never hides a label. An emissive material ignores the lights.
    """
    return (texture, *mapping, *tint, *base, cutout, emissive)


def as_materials(rows: Sequence[Material]) -> np.ndarray:
    """Return rows as a new (N,) array of `MATERIAL`."""
    return np.array(rows, np.float32).ravel().view(MATERIAL)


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
        self, faces: Sequence[Face] | np.ndarray, materials: Material | list[Material], pose: Pose | None = None
    ) -> None:
        """Add faces, given in a pose's frame, with one material for all or one each."""
        self._faces.append(place(faces, pose) if pose else as_faces(faces))
        self._materials += materials if isinstance(materials, list) else [materials] * len(faces)

    def light(self, position: Triple, colour: Triple, reach: float) -> None:
        """Add a point light that casts no shadow, and is half as bright `reach` metres away."""
        self.lights.append((*position, *colour, reach))

    @cached_property
    def faces(self) -> np.ndarray:
        """Every face, (N, FACE_SIZE)."""
        return np.concatenate([as_faces([]), *self._faces])

    @cached_property
    def materials(self) -> np.ndarray:
        """Each face's material, (N,) of `MATERIAL`."""
        return as_materials(self._materials)

    @cached_property
    def planes(self) -> np.ndarray:
        """The faces, ready for intersection."""
        return to_planes(self.faces)

    @cached_property
    def point_lights(self) -> np.ndarray:
        """The lights, (L,) of `LIGHT`."""
        return np.array(self.lights, float).ravel().view(LIGHT)

    @cached_property
    def samplers(self) -> np.ndarray:
        """How each face reads its texture, (N,) of `SAMPLER`."""
        return face_samplers(self.materials, self.planes, self.atlas)

    @cached_property
    def lighting(self) -> np.ndarray:
        """The light on each face, (N,) of `LIGHTING`."""
        return _light_faces(self.faces, self.materials, np.array(self.ambient, float), self.point_lights)

    def labels(self, shot: Shot) -> Labels:
        """Return what a shot shows of the gates, from geometry alone."""
        return project_gates(self.gates, self.planes[self.materials["cutout"] == 0], shot)


@kernel
def _light_faces(faces: np.ndarray, materials: np.ndarray, ambient: np.ndarray, lights: np.ndarray) -> np.ndarray:
    lighting = np.zeros(len(faces), LIGHTING)
    corners = np.empty((4, 3))
    for i in range(len(faces)):
        lit = lighting[i]
        if materials[i].emissive:
            for k in range(3):
                lit.at_origin[k] = 1
            continue
        origin, u, v = vector_at(faces[i], ORIGIN), vector_at(faces[i], U), vector_at(faces[i], V)
        normal = cross(u, v)
        for corner in range(4):
            point = along(along(origin, u, float(corner & 1)), v, float(corner >> 1))
            for k in range(3):
                corners[corner, k] = ambient[k]
            for light in lights:
                ray = minus(vector_at(light.position, 0), point)
                facing = abs(dot(ray, normal)) / np.sqrt(dot(ray, ray) * dot(normal, normal) + 1e-20)
                for k in range(3):
                    corners[corner, k] += light.colour[k] * facing / (1 + dot(ray, ray) / light.reach**2)
        for k in range(3):  # the plane that best fits the four corners
            a, b, c, d = corners[0, k], corners[1, k], corners[2, k], corners[3, k]
            lit.at_origin[k] = (3 * a + b + c - d) / 4
            lit.per_u[k], lit.per_v[k] = (b + d - a - c) / 2, (c + d - a - b) / 2
    return lighting
