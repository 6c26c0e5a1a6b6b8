"""Whole gates as training targets."""

import math

import cv2
import numpy as np

from gateseg.core.images import Size
from gateseg.gates.outputs import OTHER_SHAPE, SHAPES
from gateseg.gates.training.quads import SQUARE
from gateseg.geometry.corners import corner_order
from gateseg.geometry.edges import Labels
from gateseg.geometry.polylines import in_frame

MAX_GATES = 12  # in one picture. The largest are kept
UNUSED, IGNORED, WANTED = 0, 1, 2
"""A row's role. An ignored gate shows too little to be found, and it is no mistake to find it."""
UNKNOWN_SHAPE = -1
MIN_WIDTH_PIXELS, MIN_LENGTH_PIXELS, MAX_ASPECT = 5, 8, 6  # of a wanted gate's bounding box
MIN_SHARE_IN_FRAME = 0.45  # of that box


def gate_targets(labels: Labels, corners: np.ndarray, size: Size) -> dict[str, np.ndarray]:
    """Return a picture's gates, padded to `MAX_GATES`. `corners` are those of the labels, moved into its pixels."""
    quads = np.tile(SQUARE, (MAX_GATES, 1, 1))
    seen = np.zeros((MAX_GATES, 4), np.float32)
    roles, shapes = np.full(MAX_GATES, UNUSED), np.full(MAX_GATES, UNKNOWN_SHAPE)
    low, high = corners.min(1), corners.max(1)
    areas = (high.clip(0, size) - low.clip(0, size)).prod(1)  # NaN for a gate with an unknown corner
    for row, gate in enumerate([gate for gate in np.argsort(-areas) if areas[gate] > 0][:MAX_GATES]):
        order = corner_order(corners[gate])
        quad, shape = corners[gate, order], str(labels.shapes[gate]) if len(labels.shapes) else ""
        seen[row] = labels.visible[gate, order] & in_frame(quad, size)
        width, length = sorted(high[gate] - low[gate])
        # People clip a gate's corners to the picture, or guess them, so only geometry is trusted with unseen ones.
        needed = 4 if np.isnan(labels.poses[gate]).any() else 1 if in_frame(quad, size).all() else 2
        wanted = seen[row].sum() >= needed and areas[gate] >= MIN_SHARE_IN_FRAME * width * length
        wanted = wanted and width >= max(MIN_WIDTH_PIXELS, length / MAX_ASPECT) and length >= MIN_LENGTH_PIXELS
        if wanted and shape == "round":
            quad = level_corners(quad)
            seen[row] *= in_frame(quad, size)
        quads[row], roles[row] = quad + 0.5, WANTED if wanted else IGNORED
        if shape:
            shapes[row] = SHAPES.index(shape if shape in SHAPES else OTHER_SHAPE)
    return {"quads": quads, "seen": seen, "roles": roles, "shapes": shapes}


def has_every_gate(labels: Labels) -> bool:
    """Tell whether every labelled edge belongs to a gate with corners. A line that was drawn alone has none."""
    if len(labels.poses) and np.isfinite(labels.poses).all():
        return True
    points = labels.edges[np.isfinite(labels.edges).all(1), None]
    low, high = labels.corners.min(1), labels.corners.max(1)
    return bool((np.abs(points - (low + high) / 2) <= high - low).all(2).any(1).all())


def level_corners(quad: np.ndarray) -> np.ndarray:
    """Turn a ring's four corners along its rim until they are level in the picture: its roll cannot be seen."""
    (right_x, down_x), (right_y, down_y) = quad.T @ SQUARE
    angle = math.atan2(right_y - down_x, right_x + down_y)
    cos, sin = math.cos(angle), math.sin(angle)
    turned = SQUARE @ np.array([[cos, -sin], [sin, cos]], np.float32)
    level = cv2.perspectiveTransform(turned[None], cv2.getPerspectiveTransform(SQUARE, quad.astype(np.float32)))[0]
    # A ring that passes beside the camera has no such points in the picture's plane.
    return level if np.abs(level - quad).max() <= np.ptp(quad, axis=0).max() else quad
