"""Detected gates: from a model's outputs to corners in the frame and, with a camera and a size, poses."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from gateseg.core.images import Size
from gateseg.gates.localisation.gate_pose import GatePose, Opening, solve_pose
from gateseg.gates.outputs import CONFIDENCE, CORNERS, MIN_CONFIDENCE, OTHER_SHAPE, SHAPE, SHAPES, VISIBLE
from gateseg.geometry.camera import Camera
from gateseg.geometry.corners import corner_order
from gateseg.geometry.outlines import OUTLINES
from gateseg.geometry.pose import Vector

MIN_POSE_CORNERS = 3  # that were seen, so that all four sides were
MIN_UPRIGHT_POSE_CORNERS = 2  # when gravity is known

Sizes = Opening | Mapping[str, Sequence[Opening]]
"""The opening of every gate, or those that a gate of each shape may have."""


@dataclass(frozen=True)
class DetectedGate:
    """One gate in a frame."""

    corners: np.ndarray
    """(4, 2), in the frame's pixels: top left, top right, bottom right, bottom left."""
    visible: np.ndarray
    """(4,): which corners were seen. The others are inferred, and may be off the frame."""
    confidence: float
    """The probability that it is a gate, and well placed."""
    pose: GatePose | None = None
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
        corners = self.corners.round(2).tolist()
        return {
            "corners": corners,
            "visible": self.visible.tolist(),
            "confidence": round(self.confidence, 3),
            "shape": self.shape,
            "pose": self.pose and self.pose.to_dict(),
        }


def read_gates(
    outputs: Mapping[str, np.ndarray],
    size: Size,
    shapes: Collection[str] = (),
    camera: Camera | None = None,
    opening: Sizes | None = None,
    gravity: Vector | None = None,
    least: float = MIN_CONFIDENCE,
) -> list[DetectedGate]:
    """Return the gates in a model's outputs, of at `least` this confidence. `shapes` are those it was built for."""
    # On so few numbers, lists are several times as fast as NumPy.
    gates = []
    for row, confidence in enumerate(outputs[CONFIDENCE][0].tolist()):
        if not confidence >= least:
            continue
        shares, seen = outputs[CORNERS][0, row].tolist(), outputs[VISIBLE][0, row].tolist()
        order = corner_order(_in_pixels(shares, size)).tolist()
        shares, shape, pose = [shares[i] for i in order], _likeliest_shape(outputs[SHAPE][0, row], shapes), None
        visible = [seen[i] >= 0.5 and 0 <= x <= 1 and 0 <= y <= 1 for i, (x, y) in zip(order, shares, strict=True)]
        corners, mask = _in_pixels(shares, size), np.array(visible)
        if camera and opening and sum(visible) >= (MIN_UPRIGHT_POSE_CORNERS if gravity else MIN_POSE_CORNERS):
            pixels = corners if size == camera.size else _in_pixels(shares, camera.size)
            pose = solve_pose(camera, pixels, openings_of(opening, shape), shape, mask, gravity, size[0] / camera.width)
        gates.append(DetectedGate(corners, mask, confidence, pose, shape))
    return gates


def _in_pixels(shares: list[list[float]], size: Size) -> np.ndarray:
    return np.array([(x * size[0] - 0.5, y * size[1] - 0.5) for x, y in shares])


def _likeliest_shape(chances: np.ndarray, shapes: Collection[str]) -> str:
    """Choose among the shapes that the model was built for, if any. Those that users added share one column."""
    by_name = dict(zip(SHAPES, chances.tolist(), strict=True))
    shape = max(sorted(shapes) or SHAPES, key=lambda name: by_name.get(name, by_name[OTHER_SHAPE]))
    return shape if shape in SHAPES or len({*shapes} - {*SHAPES}) == 1 else OTHER_SHAPE


def openings_of(sizes: Sizes, shape: str) -> Sequence[Opening]:
    """Return the sizes that a gate of this shape may have. One of an unknown shape has none."""
    if shape not in OUTLINES:
        return ()
    return sizes.get(shape, ()) if isinstance(sizes, Mapping) else [sizes]
