"""A finished scene of any size, lit by its own glowing faces or by Blender's lamps."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gateseg.geometry.edges import Labels, project_gates
from gateseg.geometry.gates import PlacedGate
from gateseg.geometry.pose import Shot
from gateseg.render.bvh import Bvh, build_bvh, mark_between
from gateseg.render.scene import CUTOUT, Scene
from gateseg.render.textures.atlas import Atlas

# Columns of a finish: what a material lacks for path tracing
GAIN, GLOSS, ROUGHNESS, OPACITY, HIDES = 0, 3, 4, 5, 6


@dataclass(frozen=True)
class Stage:
    """Faces and materials as in a `Scene`. A material's colour is sRGB, and is an albedo unless it glows."""

    atlas: Atlas
    faces: np.ndarray
    materials: np.ndarray
    finishes: np.ndarray
    """(N, 7): a linear RGB factor; gloss from 0 to 1, and its roughness; opacity; whether the face hides labels."""
    gates: Sequence[PlacedGate] = ()
    sky: np.ndarray = field(default_factory=lambda: np.zeros((1, 1, 3), np.float32))
    """What rays that hit nothing see: an equirectangular panorama, whose middle looks along +x."""

    @classmethod
    def of(cls, scene: Scene, gloss: float = 0.0, roughness: float = 1.0) -> "Stage":
        """Give every face of a scene the same finish."""
        finishes = np.tile(np.array([1, 1, 1, gloss, roughness, 1, 1], np.float32), (len(scene.faces), 1))
        finishes[:, HIDES] = scene.materials[:, CUTOUT] == 0
        return cls(scene.atlas, scene.faces, scene.materials, finishes, scene.gates)

    def __add__(self, other: "Stage") -> "Stage":
        """Join two stages that share an atlas, under this one's sky."""
        return replace(
            self,
            faces=np.concatenate([self.faces, other.faces]),
            materials=np.concatenate([self.materials, other.materials]),
            finishes=np.concatenate([self.finishes, other.finishes]),
            gates=[*self.gates, *other.gates],
        )

    @cached_property
    def bvh(self) -> Bvh:
        """The faces, ready for rays."""
        return build_bvh(self.faces)

    def labels(self, shot: Shot) -> Labels:
        """Return what a shot shows of the gates, from geometry alone."""
        travel, near = float(np.linalg.norm(shot.velocity)) * shot.readout / 2, np.zeros(len(self.faces), bool)
        for placed in self.gates:
            radius = float(np.linalg.norm([*placed.gate.opening, placed.gate.depth])) / 2
            mark_between(self.bvh, shot.pose.position, travel, placed.pose.position, radius, near)
        chosen = np.flatnonzero(near)
        return project_gates(self.gates, self.bvh.planes[chosen[self.finishes[chosen, HIDES] > 0]], shot)
