"""The parts of a labelled frame that carry no loss."""

from collections.abc import Iterable

import cv2
import numpy as np

from gateseg.core.images import Size, rescale_points
from gateseg.gates.scoring.whole_gates import iou

MARGIN_SHARE = 0.15  # of an outline's side: kept clear around a confirmed gate, or left out around a stray detection
MIN_SAME_GATE_IOU = 0.4  # of a stray detection with a confirmed gate, for it to be a poor detection of that gate
UNDECODED_GREY, UNDECODED_TOLERANCE, MIN_UNDECODED_PX = 128, 2, 4  # what a decoder makes of a JPEG's missing end


def doubtful_pixels(
    doubts: Iterable[tuple[np.ndarray, float]], strays: np.ndarray, confirmed: np.ndarray, size: Size, target: Size
) -> np.ndarray:
    """Return where a frame of the `target` size may show a gate that has no label.

    `doubts` are the rims of gates that may be off by some margin, `strays` are detections of no gate, and `confirmed`
    are the rims of labelled gates. All are in the pixels of `size`, and may hold NaN.
    """

    def hulls(outlines: Iterable[np.ndarray]) -> list[np.ndarray]:
        known = (rescale_points(outline[np.isfinite(outline[:, 0])], size, target) for outline in outlines)
        return [cv2.convexHull(points.astype(np.float32)) for points in known if len(points)]

    def side(hull: np.ndarray) -> float:
        return cv2.arcLength(hull, True) / 4

    sure = hulls(confirmed)
    unknown = [hull for hull in hulls(strays) if all(iou(hull, other) < MIN_SAME_GATE_IOU for other in sure)]
    areas = [(hull, MARGIN_SHARE * side(hull), value) for value, group in enumerate((sure, unknown)) for hull in group]
    areas += [(hull, min(margin / size[0], 1) * target[0], 1) for rim, margin in doubts for hull in hulls([rim])]
    mask = np.zeros(target[::-1], np.uint8)
    # The smaller come later, since a far gate is often seen through a near one.
    for hull, margin, value in sorted(areas, key=lambda area: -side(area[0]) - 2 * area[1]):
        cv2.fillConvexPoly(mask, polygon := hull.round().astype(np.int32), (value,))
        cv2.polylines(mask, [polygon], True, (value,), round(2 * margin) + 1)
    return mask > 0


def undecoded(image: np.ndarray) -> np.ndarray:
    """Return the flat grey end of a frame that arrived incomplete, (H, W)."""

    def grey(pixels: np.ndarray) -> np.ndarray:
        return np.abs(pixels.astype(np.int16) - UNDECODED_GREY).max(2) <= UNDECODED_TOLERANCE

    if not grey(image[-MIN_UNDECODED_PX:, -4 * MIN_UNDECODED_PX :]).all():
        return np.zeros(image.shape[:2], bool)
    return np.logical_and.accumulate(grey(image)[::-1])[::-1]
