"""A scene for physically based rendering: of any size, and lit by its emissive faces or by Blender's lamps."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gateseg.geometry.edges import Labels, project_gates
from gateseg.geometry.gates import PlacedGate
from gateseg.geometry.pose import Shot
from gateseg.render.bvh import Bvh, build_bvh, mark_between
from gateseg.render.scene import Scene
from gateseg.render.textures.atlas import Atlas

HEAD_ON_REFLECTANCE = 0.04  # of the clear coat, at full gloss
MAX_ALBEDO = 0.9

FINISH = np.dtype(
    [
        ("gain", "f4", 3),  # multiplies the material's colour, in linear RGB
        ("gloss", "f4"),  # the clear coat's strength, from 0 to 1
        ("roughness", "f4"),  # of the clear coat
        ("opacity", "f4"),
        ("occludes", "f4"),  # 1 if the face hides labels
    ],
    align=True,
)
"""What physically based rendering needs of a face besides its `MATERIAL`."""


@dataclass(frozen=True)
class PbrScene:
    """Faces and materials as in a `Scene`. A material's colour is sRGB, and is an albedo unless it is emissive."""

    atlas: Atlas
    faces: np.ndarray
    materials: np.ndarray
    finishes: np.ndarray
    """(N,) of `FINISH`."""
    gates: Sequence[PlacedGate] = ()
    sky: np.ndarray = field(default_factory=lambda: np.zeros((1, 1, 3), np.float32))
    """What rays that hit nothing see: an equirectangular panorama, whose middle looks along +x."""

    @classmethod
    def from_scene(cls, scene: Scene, gloss: float = 0.0, roughness: float = 1.0) -> "PbrScene":
        """Give every face of a scene the same finish."""
        finishes = np.ones(len(scene.faces), FINISH)
        finishes["gloss"], finishes["roughness"] = gloss, roughness
        finishes["occludes"] = scene.materials["cutout"] == 0
        return cls(scene.atlas, scene.faces, scene.materials, finishes, scene.gates)

    def __add__(self, other: "PbrScene") -> "PbrScene":
        """Join two scenes that share an atlas, under this one's sky."""
        return replace(
            self,
            faces=np.concatenate([self.faces, other.faces]),
            materials=np.concatenate([self.materials, other.materials]),
            finishes=np.concatenate([self.finishes, other.finishes]),
            gates=[*self.gates, *other.gates],
        )

    @cached_property
    def bvh(self) -> Bvh:
        """The bounding volume hierarchy over the faces."""
        return build_bvh(self.faces)

    def labels(self, shot: Shot) -> Labels:
        """Return what a shot shows of the gates, from geometry alone."""
        travel, near = float(np.linalg.norm(shot.velocity)) * shot.readout / 2, np.zeros(len(self.faces), bool)
        for placed in self.gates:
            radius = float(np.linalg.norm([*placed.gate.opening, placed.gate.depth])) / 2
            mark_between(self.bvh, shot.pose.position, travel, placed.pose.position, radius, near)
        chosen = np.flatnonzero(near)
        return project_gates(self.gates, self.bvh.planes[chosen[self.finishes["occludes"][chosen] > 0]], shot)
