"""Detected gates: from a model's outputs to corners in the frame and, with a camera and a size, poses."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from gateseg.core.images import Size, rescale_points
from gateseg.gates.outputs import CONFIDENCE, CORNERS, MIN_CONFIDENCE, OTHER_SHAPE, SHAPE, SHAPES, VISIBLE
from gateseg.geometry.camera import Camera
from gateseg.geometry.corners import corner_order
from gateseg.geometry.outlines import OUTLINES
from gateseg.geometry.polylines import in_frame
from gateseg.geometry.pose import Pose, rotation

MIN_POSE_CORNERS = 3  # that were seen, so that all four sides were
MIN_CORNER_COSINE = 0.05  # of the angle from a gate's centre to a corner, as the camera sees it: about 87 degrees
MAX_REPROJECTION_ERROR = 0.2  # of a pose's corners, as a share of their mean distance from the gate's centre


@dataclass(frozen=True)
class DetectedGate:
    """One gate in a frame."""

    corners: np.ndarray
    """(4, 2), in the frame's pixels: top left, top right, bottom right, bottom left."""
    visible: np.ndarray
    """(4,): which corners were seen. The others are inferred, and may be off the frame."""
    confidence: float
    """The probability that it is a gate, and well placed."""
    pose: Pose | None = None
    """Of the opening's centre on the near face, in camera axes: x through the gate, y left, z up."""
    shape: str = "rectangle"
    """A name in `outlines.OUTLINES`, or `other`."""

    def outline(self, count: int = 64) -> np.ndarray:
        """Return points round the opening's edge, (count, 2): its shape, in the perspective of its corners."""
        shape = OUTLINES.get(self.shape, OUTLINES["rectangle"])
        homography = cv2.getPerspectiveTransform(shape.corners.astype(np.float32), self.corners.astype(np.float32))
        return cv2.perspectiveTransform(shape.resampled(count)[0][None], homography)[0]

    def to_dict(self) -> dict[str, Any]:
        """Return it as `gates.jsonl` has it."""
        pose = self.pose and {key: getattr(self.pose, key).round(4).tolist() for key in ("position", "rotation")}
        corners = self.corners.round(2).tolist()
        return {
            "corners": corners,
            "visible": self.visible.tolist(),
            "confidence": round(self.confidence, 3),
            "shape": self.shape,
            "pose": pose,
        }


def read_gates(
    outputs: Mapping[str, np.ndarray],
    size: Size,
    shapes: Collection[str] = (),
    camera: Camera | None = None,
    opening: tuple[float, float] | None = None,
) -> list[DetectedGate]:
    """Return the confident gates in a model's outputs for a frame. `shapes` are those that it was built for."""
    gates = []
    for row in np.flatnonzero(outputs[CONFIDENCE][0] >= MIN_CONFIDENCE):
        corners = outputs[CORNERS][0, row].astype(float) * size - 0.5
        order = corner_order(corners)
        corners, shape = corners[order], _likeliest_shape(outputs[SHAPE][0, row], shapes)
        visible = (outputs[VISIBLE][0, row, order] >= 0.5) & in_frame(corners, size)
        pose = None
        if camera and opening and shape in OUTLINES and visible.sum() >= MIN_POSE_CORNERS:
            pose = solve_pose(camera, rescale_points(corners, size, camera.size), opening, shape)
        gates.append(DetectedGate(corners, visible, float(outputs[CONFIDENCE][0, row]), pose, shape))
    return gates


def _likeliest_shape(chances: np.ndarray, shapes: Collection[str]) -> str:
    """Choose among the shapes that the model was built for, if any. Those that users added share one column."""
    by_name = dict(zip(SHAPES, chances.tolist(), strict=True))
    shape = max(sorted(shapes) or SHAPES, key=lambda name: by_name.get(name, by_name[OTHER_SHAPE]))
    return shape if shape in SHAPES or len({*shapes} - {*SHAPES}) == 1 else OTHER_SHAPE


@lru_cache(16)
def load_pose_kernels(camera: Camera) -> None:
    """Compile or load all that a pose needs."""
    solve_pose(camera, (camera.cx, camera.cy) + 10 * OUTLINES["rectangle"].corners, (1.0, 1.0))


def solve_pose(
    camera: Camera, corners: np.ndarray, opening: tuple[float, float], shape: str = "rectangle"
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
    model = np.column_stack([np.zeros(4), OUTLINES[shape].corners * opening / 2])
    seen = rays[:, :2] / rays[:, 2:]
    try:
        _, turn, position = cv2.solvePnP(model, seen, np.eye(3), np.zeros(4), flags=cv2.SOLVEPNP_SQPNP)
    except cv2.error:  # the corners are in a line
        return None
    pose = Pose(position.ravel(), cv2.Rodrigues(turn)[0])
    placed = pose.apply(model)
    error = np.linalg.norm(placed[:, :2] / placed[:, 2:] - seen, axis=1).mean() / np.linalg.norm(seen, axis=1).mean()
    return Pose(rotation=facing) @ pose if error < MAX_REPROJECTION_ERROR else None
