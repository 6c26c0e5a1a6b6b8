"""Finding a checkerboard's corners in a frame."""

import cv2
import numpy as np

from gateseg.calibration.lens_fit import View
from gateseg.core.images import rescale_points, resize, size_of

SEARCH_SIDE = 960  # frames are searched at up to this size, and corners are then refined at full size
MIN_CORNERS = (4, 4)


def find_board(grey: np.ndarray) -> View | None:
    """Return the inner corners of a checkerboard of any size, or of the part of it that is in view."""
    size = size_of(grey)
    shrink = min(1, SEARCH_SIDE / max(size))
    small = resize(grey, (round(size[0] * shrink), round(size[1] * shrink)))
    found, corners, grid = cv2.findChessboardCornersSBWithMeta(small, MIN_CORNERS, cv2.CALIB_CB_LARGER)
    if not found:
        return None
    corners = rescale_points(corners.reshape(*grid.shape, 2), size_of(small), size).astype(np.float32)
    # A fisheye's squares differ severalfold across one board, so each corner gets a window that fits its own.
    spacing = np.minimum(*(np.linalg.norm(np.gradient(corners, axis=axis), axis=-1) for axis in (0, 1))).ravel()
    board = np.indices(grid.shape, float).reshape(2, -1).T
    criteria = cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 40, 0.002
    kept, pixels = [], []
    for index, corner in enumerate(corners.reshape(-1, 2)):
        radius = int(np.clip(0.35 * spacing[index], 2, 9 / shrink))
        if radius + 1 <= corner.min() and (corner + radius + 2 <= size).all():
            kept.append(index)
            pixels.append(cv2.cornerSubPix(grey, corner[None].copy(), (radius, radius), (-1, -1), criteria).ravel())
    return View(board[kept], np.array(pixels, float)) if len(kept) >= 12 else None
