"""The one edge rasteriser."""

import math

import numpy as np

from gateseg.core.images import Size
from gateseg.core.jit import inlined, kernel


def rasterise(edges: np.ndarray, size: Size, width: float = 2.0) -> np.ndarray:
    """Draw polylines, (N, 2) with rows of NaN between them, as an anti-aliased float32 mask of 0 to 1."""
    mask = np.zeros(size[::-1], np.float32)
    draw_edges(mask, np.ascontiguousarray(edges, np.float32), width)
    return mask


@kernel
def draw_edges(mask: np.ndarray, edges: np.ndarray, width: float) -> None:
    """Draw polylines into a mask."""
    for i in range(len(edges) - 1):
        draw_segment(mask, edges[i, 0], edges[i, 1], edges[i + 1, 0], edges[i + 1, 1], width, 1.0)


@inlined
def draw_segment(mask: np.ndarray, x0: float, y0: float, x1: float, y1: float, width: float, peak: float) -> None:
    """Draw a line. A pixel's value falls from `peak` to 0 over one pixel, and is half of it at `width` / 2."""
    dx, dy, reach = x1 - x0, y1 - y0, width / 2 + 0.5
    if not math.isfinite(dx + dy):
        return
    inverse = 1 / max(dx * dx + dy * dy, 1e-12)
    slope = dx / dy if abs(dy) > 1e-6 else 0.0
    # Only the part of a row that is within reach of the line, so a long diagonal costs its length.
    spread = reach * math.sqrt(1 + slope * slope) if abs(dy) > 1e-6 else math.inf
    lowest, highest = max(min(x0, x1) - reach, 0.0), min(max(x0, x1) + reach, mask.shape[1] - 1.0)
    top = math.ceil(min(max(min(y0, y1) - reach, 0.0), mask.shape[0]))
    bottom = math.floor(max(min(max(y0, y1) + reach, mask.shape[0] - 1.0), -1.0))
    for y in range(top, bottom + 1):
        middle = x0 + slope * (y - y0)
        left = math.ceil(min(max(middle - spread, lowest), mask.shape[1]))
        right = math.floor(max(min(middle + spread, highest), -1.0))
        for x in range(left, right + 1):
            share = min(max(((x - x0) * dx + (y - y0) * dy) * inverse, 0.0), 1.0)
            distance = math.sqrt((x - x0 - share * dx) ** 2 + (y - y0 - share * dy) ** 2)
            at = np.uint64(y), np.uint64(x)  # unsigned, which spares the test for an index from the end
            mask[at] = max(mask[at], peak * min(reach - distance, 1.0))
