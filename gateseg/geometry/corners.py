"""Gates given as four corners in a picture."""

import math

import numpy as np

from gateseg.core.images import Size
from gateseg.geometry.camera import Camera
from gateseg.geometry.edges import STEP_PIXELS, Labels
from gateseg.geometry.polylines import closed, in_frame, join

BORDER = 3.0  # pixels from the frame's limit, within which a point counts as clipped to it


def corner_order(corners: np.ndarray) -> np.ndarray:
    """Return the indices that put four corners in the labels' order. If one is unknown (NaN), none moves."""
    xs, ys = corners.T.tolist()  # NumPy is ten times slower on so few numbers
    x, y = sum(xs) / 4, sum(ys) / 4
    if math.isnan(x + y):
        return np.arange(4)
    ring = sorted(range(4), key=lambda corner: math.atan2(ys[corner] - y, xs[corner] - x))
    top = min(range(4), key=lambda side: ys[ring[side]] + ys[ring[(side + 1) % 4]])
    return np.array(ring[top:] + ring[:top])


def sort_corners(corners: np.ndarray) -> np.ndarray:
    """Put four corners, given in any order, in the labels' order: top left, top right, bottom right, bottom left."""
    return corners[corner_order(corners)]


def along_border(line: np.ndarray, size: Size) -> np.ndarray:
    """Return which pieces of a line, (N, 2), have both ends at or beyond one side of the frame, (N - 1,)."""
    beyond = np.hstack([line <= BORDER - 0.5, line >= np.array(size) - 0.5 - BORDER])
    return np.any(beyond[:-1] & beyond[1:], axis=1)


def without_border(line: np.ndarray, size: Size) -> np.ndarray:
    """Break a line where it follows the frame's border, since a label that is clipped there marks no edge."""
    return np.insert(line.astype(float), np.flatnonzero(along_border(line, size)) + 1, np.nan, 0)


def _as_seen(side: np.ndarray, camera: Camera) -> np.ndarray:
    """Return the curve, between two pixels, that a straight line in space makes through a lens."""
    (start, end), valid = camera.unproject(side)
    if not valid.all():
        return side
    count = int(np.linalg.norm(end - start) / camera.pixel_angle / STEP_PIXELS) + 2
    return camera.project(np.linspace(start, end, count))[0]


def labels_from_corners(
    quads: list[np.ndarray], size: Size, clipped: bool = False, camera: Camera | None = None
) -> Labels:
    """Label a frame from each gate's four corners. The sides that meet at an unknown corner (NaN) are left out.

    With `clipped`, a side along the frame's border is no edge. Sides are straight, or bend as `camera` bends them.
    """
    if not quads:
        return Labels()
    corners = np.array([sort_corners(quad) for quad in quads], np.float32)
    visible, lines = in_frame(corners, size), []
    for gate, ring in enumerate(map(closed, corners)):
        if clipped:
            cut = along_border(ring, size)
            visible[gate] &= ~(cut | np.roll(cut, 1))
            ring = without_border(ring, size)
        lines += [_as_seen(ring[i : i + 2], camera) for i in range(len(ring) - 1)] if camera else [ring]
    return Labels(join(lines), corners, visible, np.full((len(corners), 3, 4), np.nan, np.float32))
