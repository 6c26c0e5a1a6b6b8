"""The eight marks that place a gate in a photo: four corners on its outer edge, and four on its opening's."""

import re
from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np

from gateseg.core.errors import InputError
from gateseg.geometry.corners import sort_corners

MAX_COORDINATE = 1e6  # pixels; a mark may lie beyond the photo, but not absurdly far


@dataclass(frozen=True)
class Marks:
    """Both outlines' corners, each (4, 2), in pixels and in the labels' order.

    As in a label, the corners of another shape than a rectangle are where its bounding box's diagonals cross it.
    """

    outer: np.ndarray
    inner: np.ndarray
    shape: str = "rectangle"
    rows: int = 1
    columns: int = 1

    @property
    def points(self) -> np.ndarray:
        """All eight, (8, 2)."""
        return np.vstack([self.outer, self.inner])


def parse_corners(text: str, what: str) -> np.ndarray:
    """Read four pixels written as "x,y x,y x,y x,y"."""
    try:
        numbers = np.array([word for word in re.split(r"[\s,;()\[\]]+", text) if word], float)
    except ValueError:
        numbers = np.empty(0)
    if len(numbers) != 8 or not (np.abs(numbers) <= MAX_COORDINATE).all():
        raise InputError(f'{what}: expected four corners in pixels, as "x,y x,y x,y x,y", but got "{text[:200]}".')
    return numbers.reshape(4, 2)


def format_corners(corners: np.ndarray) -> str:
    """Write pixels as `parse_corners` reads them."""
    return " ".join(f"{x:.1f},{y:.1f}".replace(".0", "") for x, y in corners)


def split_marks(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the outer and the inner corners among eight points, (8, 2), in any order."""
    small, large = sorted((points[:4], points[4:]), key=_area)
    widest = list(max(combinations(range(8), 4), key=lambda four: _area(points[list(four)])))
    if _area(large) < 0.7 * _area(points[widest]):  # they were not given an outline at a time
        large, small = points[widest], np.delete(points, widest, 0)
    return sort_corners(large), sort_corners(small)


def _area(corners: np.ndarray) -> float:
    return cv2.contourArea(sort_corners(corners).astype(np.float32))
