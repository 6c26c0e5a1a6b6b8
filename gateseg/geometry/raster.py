"""Drawing anti-aliased lines into masks."""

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
    # Walk along its longer extent, a, and fill the same few pixels across it, b: the loops are then easy to predict.
    steep = abs(dy) >= abs(dx)
    a0, b0, da, db = (y0, x0, dy, dx) if steep else (x0, y0, dx, dy)
    size_a, size_b = (mask.shape[0], mask.shape[1]) if steep else (mask.shape[1], mask.shape[0])
    a0, b0, da, db = (a0, b0, max(da, 1e-9), db) if da >= 0 else (a0 + da, b0 + db, -da, -db)
    length = math.sqrt(da * da + db * db)
    cos, sin, slope, spread = da / length, db / length, db / da, reach * length / da
    count = min(math.ceil(2 * spread), size_b)
    first, last = (
        math.ceil(min(max(a0 - reach, 0.0), size_a)),
        math.floor(max(min(a0 + da + reach, size_a - 1.0), -1.0)),
    )
    for a in range(first, last + 1):
        start = int(min(max(b0 + slope * (a - a0) - spread + 1, 0.0), size_b - count))
        lengthwise, across = (a - a0) * cos + (start - b0) * sin - length / 2, (start - b0) * cos - (a - a0) * sin
        for b in range(start, start + count):
            beyond = max(abs(lengthwise) - length / 2, 0.0)
            value = peak * min(max(reach - math.sqrt(beyond * beyond + across * across), 0.0), 1.0)
            at = np.uint64(a if steep else b), np.uint64(b if steep else a)  # unsigned: no test for a negative index
            mask[at] = max(mask[at], mask.dtype.type(value))
            lengthwise, across = lengthwise + sin, across + cos
