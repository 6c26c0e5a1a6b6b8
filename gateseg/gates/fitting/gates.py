"""Gates from a mask: their corners and, with a camera and a size, their poses."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from gateseg.core.images import Size, rescale_points, size_of
from gateseg.core.progress import log
from gateseg.gates.fitting.grouping import find_candidates
from gateseg.gates.fitting.strokes import find_ridges
from gateseg.geometry.camera import Camera
from gateseg.geometry.corners import sort_corners
from gateseg.geometry.polylines import in_frame
from gateseg.geometry.pose import Pose, rotation

FITTED_SHAPES = {"rectangle", "round"}
MIN_CONFIDENCE = 0.2
MIN_CORNER_COSINE = 0.05  # of the angle from a gate's centre to a corner, as the camera sees it: about 87 degrees
MAX_REPROJECTION_ERROR = 0.2  # of a pose's corners, as a share of their mean distance from the gate's centre
_CORNERS = np.array([[0, 1, 1], [0, -1, 1], [0, -1, -1], [0, 1, -1]]) / 2  # of a unit opening, in a gate's axes


@dataclass(frozen=True)
class DetectedGate:
    """One gate in a frame."""

    corners: np.ndarray
    """(4, 2), in the frame's pixels: top left, top right, bottom right, bottom left."""
    visible: np.ndarray
    """(4,): which corners were seen. The others are inferred, and may be off the frame."""
    confidence: float
    """The mask's mean confidence around the whole outline, so a half-hidden gate has 0.5 at most."""
    pose: Pose | None = None
    """Of the opening's centre on the near face, in camera axes: x through the gate, y left, z up."""
    lines: list[np.ndarray] = field(default_factory=list, repr=False)
    """Points of the edges that were seen, (N, 2) for each."""

    def contour(self) -> np.ndarray:
        """Return the edges that were seen as one closed line, (N, 2), through the corners if it has any."""
        points = np.concatenate([*self.lines, *[self.corners] * (len(self.lines) > 1)])
        x, y = (points - self.corners.mean(0)).T
        order = np.argsort(np.arctan2(y, x))
        return points[[*order, order[0]]]

    def to_dict(self) -> dict[str, Any]:
        """Return it as `gates.jsonl` has it."""
        pose = self.pose and {key: getattr(self.pose, key).round(4).tolist() for key in ("position", "rotation")}
        corners = self.corners.round(2).tolist()
        return {
            "corners": corners,
            "visible": self.visible.tolist(),
            "confidence": round(self.confidence, 3),
            "pose": pose,
        }


@lru_cache(16)
def load_kernels(camera: Camera | None) -> None:
    """Compile or load all that `find_gates` can need. A frame with no gate reaches only the first few kernels."""
    mask = np.zeros((32, 64), np.float32)
    cv2.rectangle(mask, (6, 6), (26, 26), (1.0,))
    cv2.circle(mask, (48, 16), 11, (1.0,))
    find_candidates(*find_ridges(mask), FITTED_SHAPES)
    if camera:
        solve_pose(camera, (camera.cx, camera.cy) + 20 * _CORNERS[:, 1:], (1.0, 1.0))


@lru_cache(16)
def _warn_once(shapes: str) -> None:
    log.warning(
        "this model's masks show %s gates, but only rectangular and round ones can be fitted to a mask. "
        "Others are missed or taken for those, so no gate gets a pose. The masks are not affected.",
        shapes,
    )


def find_gates(
    mask: np.ndarray,
    size: Size,
    shapes: set[str],
    camera: Camera | None = None,
    opening: tuple[float, float] | None = None,
) -> list[DetectedGate]:
    """Return the gates in the mask of a frame of this size, the most confident first.

    If any of `shapes` is not in `FITTED_SHAPES`, none has a pose: an arch fitted as a rectangle would get a wrong one.
    """
    if unknown := shapes - FITTED_SHAPES:
        _warn_once(" and ".join(sorted(unknown)))
        opening = None
    load_kernels(camera if opening else None)
    # Any other kind of array would compile the kernels anew.
    points, strokes = find_ridges(np.require(mask, np.float32, ["C", "A", "W"]))
    # Undo the frame's stretch, so that a square gate is square again; a cell keeps its area.
    stretch = np.array(size) / size_of(mask)
    stretch /= np.sqrt(stretch.prod())
    points[:, :2] *= stretch
    gates = []
    for candidate in find_candidates(points, strokes, shapes):
        if candidate.confidence < MIN_CONFIDENCE:
            continue
        around, *lines = (
            rescale_points(part / stretch, size_of(mask), size) for part in (candidate.corners, *candidate.lines)
        )
        corners = sort_corners(around)
        visible = candidate.seen[np.abs(corners[:, None] - around).sum(-1).argmin(1)]
        visible &= in_frame(corners, size)
        pose = None
        if camera and opening and candidate.complete:
            pose = solve_pose(camera, rescale_points(corners, size, camera.size), opening, is_round=len(lines) == 1)
        gates.append(DetectedGate(corners, visible, candidate.confidence, pose, lines))
    return sorted(gates, key=lambda gate: -gate.confidence)


def solve_pose(
    camera: Camera, corners: np.ndarray, opening: tuple[float, float], is_round: bool = False
) -> Pose | None:
    """Return the pose that puts an opening's corners at these pixels, or None if none does."""
    rays, valid = camera.unproject(corners)
    if not valid.all():
        return None
    # A pinhole camera turned towards the gate sees it whole, even past 90 degrees off a fisheye's axis.
    x, y, z = rays.mean(0)
    facing = rotation(pitch=np.arctan2(x, z), roll=-np.arctan2(y, np.hypot(x, z)))
    rays = rays @ facing
    if (rays[:, 2] < MIN_CORNER_COSINE).any():
        return None
    # A round gate's corners are the four diagonal points of its rim.
    model = _CORNERS * [0, *opening] * (np.sqrt(0.5) if is_round else 1)
    seen = rays[:, :2] / rays[:, 2:]
    try:
        _, turn, position = cv2.solvePnP(model, seen, np.eye(3), np.zeros(4), flags=cv2.SOLVEPNP_SQPNP)
    except cv2.error:  # the corners are in a line
        return None
    pose = Pose(position.ravel(), cv2.Rodrigues(turn)[0])
    placed = pose.apply(model)
    error = np.linalg.norm(placed[:, :2] / placed[:, 2:] - seen, axis=1).mean() / np.linalg.norm(seen, axis=1).mean()
    return Pose(rotation=facing) @ pose if error < MAX_REPROJECTION_ERROR else None
