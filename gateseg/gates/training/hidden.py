"""Where labels made from corners may draw an edge that the picture does not show."""

import cv2
import numpy as np

from gateseg.core.images import Size, rescale_points
from gateseg.geometry.edges import Labels
from gateseg.geometry.polylines import closed, join
from gateseg.geometry.raster import rasterise

MAX_BORDER_SHARE = 0.3  # the width of a gate's frame, over that of its opening
LINE_WIDTH_PIXELS = 9  # a target's line, and a labeller's error on each side of it


def maybe_hidden(labels: Labels, frame: Size, size: Size) -> np.ndarray:
    """Return where a gate's sides pass behind the frame of a larger one, as (H, W) bool at `size`.

    People label all four corners of a half-hidden gate. A network that must draw such lines over another gate's print
    learns to draw them over any clutter. Gates with poses are left alone, since their labels come from geometry.
    """
    hidden = np.zeros(size[::-1], bool)
    by_corners = np.isnan(labels.poses).any((1, 2)) & np.isfinite(labels.corners).all((1, 2))
    quads = sorted(rescale_points(labels.corners[by_corners], frame, size).astype(np.float32), key=cv2.contourArea)
    for number, near in enumerate(quads[1:], 1):
        outer = near + 2 * MAX_BORDER_SHARE * (near - near.mean(0))
        border = cv2.fillPoly(
            np.zeros(size[::-1], np.uint8), list(np.array([outer, near]).round().astype(np.int32)), (1,)
        )
        behind = rasterise(join(map(closed, quads[:number])), size, LINE_WIDTH_PIXELS) > 0
        hidden |= (border > 0) & behind & (rasterise(closed(near), size, LINE_WIDTH_PIXELS / 2) == 0)
    return hidden
