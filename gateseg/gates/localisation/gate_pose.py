"""One gate's pose from one frame, with its uncertainty."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from gateseg.gates.localisation import pnp
from gateseg.geometry.camera import Camera
from gateseg.geometry.outlines import OUTLINES
from gateseg.geometry.pose import Pose, Vector

AMBIGUOUS_COST = 6.0  # chi-squared above the best, within which another pose is at least a twentieth as likely
_ALL_SEEN = np.ones(4, bool)

Opening = tuple[float, float]


@dataclass(frozen=True)
class GatePose(Pose):
    """A gate's pose in camera axes, and how far to trust it."""

    covariance: np.ndarray = field(default_factory=lambda: np.zeros((6, 6)), repr=False)
    """(6, 6): of the position in metres, then of a small rotation in radians about the camera's axes."""
    reprojection_error: float = 0.0
    """RMS over the corners that were seen, in the frame's pixels."""
    opening: Opening = (0.0, 0.0)
    """The size that it was solved for."""
    alternatives: "tuple[GatePose, ...]" = field(default=(), repr=False)
    """Other poses that fit nearly as well, the best first: the gate tilted the other way, or one of another size."""

    @property
    def ambiguous(self) -> bool:
        """Whether there is an alternative. The covariance is of this pose alone."""
        return bool(self.alternatives)

    def to_dict(self) -> dict[str, Any]:
        """Return it as `gates.jsonl` has it."""
        return {
            "position": self.position.round(4).tolist(),
            "rotation": self.rotation.round(4).tolist(),
            "covariance": self.covariance.round(9).tolist(),
            "reprojection_error": round(self.reprojection_error, 2),
            "opening": list(self.opening),
            "ambiguous": self.ambiguous,
        }


def solve_pose(
    camera: Camera,
    corners: np.ndarray,
    openings: Sequence[Opening],
    shape: str = "rectangle",
    visible: np.ndarray = _ALL_SEEN,
    gravity: Vector | None = None,
    pixel_scale: float = 1.0,
) -> GatePose | None:
    """Return the pose that puts the corners of one of `openings` at these pixels, or None if they determine none.

    `gravity` is a unit vector in camera axes. `pixel_scale` is the frame's width over the camera's.
    """
    up = (-gravity[0], -gravity[1], -gravity[2]) if gravity else (0.0, 0.0, 0.0)
    rays, found = camera.unproject(corners)[0], []
    for opening in openings:
        is_circle = shape == "round" and opening[0] == opening[1]
        rows = pnp.solve(camera.lens, corners, rays, visible, _model_corners(shape, *opening), up, is_circle)
        found += [(cost, rows[n], opening) for n, cost in enumerate(rows[:, pnp.COST].tolist()) if cost < math.inf]
    if not found:
        return None
    (least, row, opening), *others = sorted(found, key=lambda solution: solution[0])
    close = [_pose(other, size, pixel_scale) for cost, other, size in others if cost < least + AMBIGUOUS_COST]
    return _pose(row, opening, pixel_scale, tuple(close))


def _pose(row: np.ndarray, opening: Opening, pixel_scale: float, alternatives: tuple[GatePose, ...] = ()) -> GatePose:
    return GatePose(
        row[pnp.POSITION : pnp.ROTATION],
        row[pnp.ROTATION : pnp.COVARIANCE].reshape(3, 3),
        row[pnp.COVARIANCE : pnp.COST].reshape(6, 6),
        float(row[pnp.PIXEL_ERROR]) * pixel_scale,
        opening,
        alternatives,
    )


@lru_cache(64)
def _model_corners(shape: str, width: float, height: float) -> np.ndarray:
    return np.column_stack([np.zeros(4), OUTLINES[shape].corners * (width / 2, height / 2)])


@lru_cache(16)
def load_pose_kernels(camera: Camera) -> None:
    """Compile or load all that a pose needs."""
    solve_pose(camera, (camera.cx, camera.cy) - 10 * OUTLINES["rectangle"].corners, [(1.0, 1.0)])
