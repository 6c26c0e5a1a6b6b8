"""Detected gates: from a model's outputs to corners in the frame and, with a camera and a size, poses."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from gateseg.core.images import Size
from gateseg.core.jit import kernel
from gateseg.gates.outputs import CONFIDENCE, CORNERS, MIN_CONFIDENCE, OTHER_SHAPE, SHAPE, SHAPES, VISIBLE
from gateseg.geometry.camera import Camera
from gateseg.geometry.corners import corner_order
from gateseg.geometry.outlines import OUTLINES
from gateseg.geometry.pose import Pose, along, cross, norm, scaled, to_local, to_world, vector_at

MIN_POSE_CORNERS = 3  # that were seen, so that all four sides were
MIN_CORNER_COSINE = 0.05  # of the angle from a gate's centre to a corner, as the camera sees it: about 87 degrees
MAX_REPROJECTION_ERROR = 0.2  # of a pose's corners, as a share of their mean distance from the gate's centre
_UNIT_CAMERA = np.eye(3)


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
    # On so few numbers, lists are several times as fast as NumPy.
    gates = []
    for row, confidence in enumerate(outputs[CONFIDENCE][0].tolist()):
        if not confidence >= MIN_CONFIDENCE:
            continue
        shares, seen = outputs[CORNERS][0, row].tolist(), outputs[VISIBLE][0, row].tolist()
        order = corner_order(_in_pixels(shares, size)).tolist()
        shares, shape, pose = [shares[i] for i in order], _likeliest_shape(outputs[SHAPE][0, row], shapes), None
        visible = [seen[i] >= 0.5 and 0 <= x <= 1 and 0 <= y <= 1 for i, (x, y) in zip(order, shares, strict=True)]
        if camera and opening and shape in OUTLINES and sum(visible) >= MIN_POSE_CORNERS:
            pose = solve_pose(camera, _in_pixels(shares, camera.size), opening, shape)
        gates.append(DetectedGate(_in_pixels(shares, size), np.array(visible), confidence, pose, shape))
    return gates


def _in_pixels(shares: list[list[float]], size: Size) -> np.ndarray:
    return np.array([(x * size[0] - 0.5, y * size[1] - 0.5) for x, y in shares])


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
    facing, seen = _face(camera.unproject(corners)[0])
    if math.isnan(seen[0, 0]):
        return None
    model = _model_corners(shape, *opening)
    try:
        _, turn, position = cv2.solvePnP(model, seen, _UNIT_CAMERA, None, flags=cv2.SOLVEPNP_SQPNP)
    except cv2.error:  # the corners are in a line
        return None
    position, axes, error = _turn_back(facing, position, cv2.Rodrigues(turn)[0], model, seen)
    return Pose(position, axes) if error < MAX_REPROJECTION_ERROR else None


@lru_cache(64)
def _model_corners(shape: str, width: float, height: float) -> np.ndarray:
    return np.column_stack([np.zeros(4), OUTLINES[shape].corners * (width / 2, height / 2)])


@kernel
def _face(rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the axes (as rows) of a pinhole camera that is turned towards four rays, and their points in it, or NaN.

    It sees a gate whole, even past 90 degrees off a fisheye's axis.
    """
    x, y, z = rays[:, 0].sum(), rays[:, 1].sum(), rays[:, 2].sum()
    forward, yaw = scaled((x, y, z), 1 / norm((x, y, z))), math.atan2(x, z)
    right = math.cos(yaw), 0.0, -math.sin(yaw)
    axes, seen = (right, cross(forward, right), forward), np.empty((4, 2))
    for corner in range(4):
        x, y, z = to_local(axes, vector_at(rays[corner], 0))
        if not z >= MIN_CORNER_COSINE:
            seen[:] = np.nan
            break
        seen[corner, 0], seen[corner, 1] = x / z, y / z
    return np.array(axes), seen


@kernel
def _turn_back(
    facing: np.ndarray, position: np.ndarray, rotation: np.ndarray, model: np.ndarray, seen: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the position and rotation in the real camera of a pose in the turned one, and its reprojection error."""
    origin, error, extent = vector_at(position[:, 0], 0), 0.0, 0.0
    axes = vector_at(rotation[:, 0], 0), vector_at(rotation[:, 1], 0), vector_at(rotation[:, 2], 0)
    for corner in range(4):
        x, y, z = along(origin, to_world(axes, vector_at(model[corner], 0)), 1.0)
        error += math.hypot(x / z - seen[corner, 0], y / z - seen[corner, 1])
        extent += math.hypot(seen[corner, 0], seen[corner, 1])
    turned = vector_at(facing[0], 0), vector_at(facing[1], 0), vector_at(facing[2], 0)
    columns = np.array((to_world(turned, axes[0]), to_world(turned, axes[1]), to_world(turned, axes[2])))
    return np.array(to_world(turned, origin)), columns.T.copy(), error / extent
