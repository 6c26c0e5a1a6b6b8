"""Inner edges from masks, which may paint a gate's opening, its frame or the edge itself."""

from typing import Literal, NamedTuple

import cv2
import numpy as np
from skimage.measure import find_contours
from skimage.morphology import skeletonize

from gateseg.core.images import size_of
from gateseg.geometry.corners import without_border
from gateseg.geometry.polylines import closed, join, split

Meaning = Literal["opening", "frame", "edge"]
MIN_PIXELS = 16  # pixels in a region or along a line; fewer are noise


class Traced(NamedTuple):
    """The gates' edges and corners in a mask."""

    lines: list[np.ndarray]
    """Inner edges."""
    quads: list[np.ndarray]
    uncertain: list[np.ndarray]
    """Lines that may or may not be inner edges, which training and scoring ignore."""


def trace(mask: np.ndarray, meaning: Meaning) -> Traced:
    """Find the inner edges in a mask, (H, W) bool."""
    return {"opening": _openings, "frame": _frames, "edge": _edges}[meaning](mask)


def fit_quad(outline: np.ndarray) -> np.ndarray:
    """Return four points of an outline that span about the largest area: a rectangle's corners."""
    hull = cv2.convexHull(outline.astype(np.float32))[:, 0]
    if len(hull) < 4:
        return np.full((4, 2), np.nan)
    best = np.zeros((4, 2), np.float32)
    for angle in np.arange(4) * np.pi / 4:  # from any diagonal, the farthest points on its two sides are the other
        across = np.array([np.cos(angle), np.sin(angle)])
        quad = np.zeros((4, 2), np.float32)
        for turn in range(4):
            reach = hull @ across
            ends = quad[turn % 2 :: 2] = hull[[reach.argmin(), reach.argmax()]]
            across = (ends[1] - ends[0])[::-1] * [1, -1]
        best = max(best, quad, key=cv2.contourArea)
    return best


def _regions(mask: np.ndarray, connectivity: int) -> list[np.ndarray]:
    """Return each connected region's outer outline, closed, halfway between the pixels in it and those outside."""
    _, numbers, statistics, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8), connectivity=connectivity)
    outlines = []
    for number, (left, top, width, height, area) in enumerate(statistics):
        if number and area >= MIN_PIXELS:
            part = np.pad(numbers[top : top + height, left : left + width] == number, 1)
            contours = [contour[:, ::-1].astype(np.float32) for contour in find_contours(part, 0.5, "high")]
            outlines.append(max(contours, key=cv2.contourArea) + np.array([left - 1, top - 1], np.float32))
    return outlines


def _simplified(line: np.ndarray) -> list[np.ndarray]:
    """Return a traced line's pieces without the steps of the pixel grid."""
    pieces = []
    for piece in split(join([line])):
        piece[1:-1] = (piece[:-2] + piece[1:-1] + piece[2:]) / 3
        halves = piece[: len(piece) // 2 + 1], piece[len(piece) // 2 :]  # OpenCV would not keep a loop closed
        pieces.append(np.concatenate([cv2.approxPolyDP(half, 0.3, False)[:, 0] for half in halves]))
    return pieces


def _openings(mask: np.ndarray) -> Traced:
    outlines = _regions(mask, 8)
    lines = [piece for outline in outlines for piece in _simplified(without_border(outline, size_of(mask)))]
    return Traced(lines, [fit_quad(outline) for outline in outlines], [])


def _edges(mask: np.ndarray) -> Traced:
    contours, _ = cv2.findContours(skeletonize(mask).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    lines = [closed(contour[:, 0]) for contour in contours if cv2.arcLength(contour, True) >= MIN_PIXELS]
    holes = [contour[:, 0] for contour in contours if cv2.contourArea(contour, oriented=True) >= MIN_PIXELS]
    return Traced(lines, [fit_quad(hole) for hole in holes], [])


def _depth_in(outline: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return how far inside an outline each point is."""
    return np.array([cv2.pointPolygonTest(outline, point, True) for point in points.tolist()])


def _frames(mask: np.ndarray) -> Traced:
    """The openings are the holes. Where gates overlap or leave the picture, a mask cannot tell inner from outer."""
    traced, limit = Traced([], [], []), np.array(size_of(mask)) - 1

    def is_cut(outline: np.ndarray) -> bool:
        return bool(((outline < 0) | (outline > limit)).any())

    gaps = _regions(~mask, 4)
    for frame in _regions(mask, 8):
        holes = [gap for gap in gaps if not is_cut(gap) and _depth_in(frame, gap[:1])[0] > 0]
        if not holes or is_cut(frame):
            traced.uncertain.append(frame)
        if not holes:  # then its opening is a concavity that the picture's border closes
            hull = cv2.convexHull(frame)
            holes = [gap for gap in gaps if is_cut(gap) and (_depth_in(hull, gap[::8]) > -1.5).all()]
        for hole in holes:
            hull = cv2.convexHull(hole)[:, 0]
            convex = _depth_in(hull, hole) < 1.5 + 0.03 * np.sqrt(cv2.contourArea(hull))
            # Behind a side that is another gate's bar, the mask is far thicker than behind the rest.
            thickness = _thickness(mask, hole)
            sure = convex & (thickness <= 2 * np.percentile(thickness, 40) + 2)
            traced.lines.extend(_simplified(without_border(np.where(sure[:, None], hole, np.nan), size_of(mask))))
            traced.quads.append(fit_quad(hole))
            traced.uncertain.append(closed(hull))
    return traced


def _thickness(mask: np.ndarray, hole: np.ndarray) -> np.ndarray:
    """Return how many pixels of mask lie behind each point of a hole's outline."""
    tangents = np.roll(hole, -4, 0) - np.roll(hole, 4, 0)
    outwards = np.sign(cv2.contourArea(hole, oriented=True)) * tangents[:, ::-1] * [1, -1]
    outwards /= np.linalg.norm(outwards, axis=1, keepdims=True).clip(min=1e-6)
    steps = np.arange(1, np.ptp(hole, axis=0).max() + 2)
    x, y = np.round(hole[:, None] + outwards[:, None] * steps[:, None]).astype(int).transpose(2, 0, 1)
    padded = np.pad(mask, 1)
    return np.cumprod(padded[y.clip(-1, len(mask)) + 1, x.clip(-1, mask.shape[1]) + 1], axis=1).sum(1)
