"""From a photo of a gate and its corners to a head-on picture of its face, and its measurements."""

import re
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

from gateseg.core.errors import InputError
from gateseg.geometry.corners import sort_corners

FACE_SIDE = 512


def parse_corners(text: str, what: str) -> np.ndarray:
    """Read four pixels written as "x,y x,y x,y x,y", in any order, and sort them."""
    try:
        numbers = np.array([word for word in re.split(r"[\s,;()\[\]]+", text) if word], float)
    except ValueError:
        numbers = np.empty(0)
    if len(numbers) != 8 or not np.isfinite(numbers).all():
        raise InputError(f'{what}: expected four corners in pixels, as "x,y x,y x,y x,y", but got "{text[:200]}".')
    corners = sort_corners(numbers.reshape(4, 2)).astype(np.float32)
    if not cv2.isContourConvex(corners) or cv2.contourArea(corners) < 25:
        raise InputError(f'{what}: "{text}" are not the four corners of a gate. Check each against the photo.')
    return corners


@dataclass(frozen=True)
class GateFace:
    """A gate's face, cut from a photo."""

    picture: np.ndarray
    """Head-on, from outer edge to outer edge."""
    border: tuple[float, float, float, float]
    """Left, top, right and bottom, as shares of the opening's width and height."""
    aspect: float
    """The opening's height over its width, as it appears."""


def cut_face(photo: np.ndarray, outer: np.ndarray, inner: np.ndarray) -> GateFace:
    """Rectify the face between sorted outer and inner corners."""
    height, width = photo.shape[:2]
    if (outer < -1).any() or (outer > [width, height]).any():
        raise InputError(f"an outer corner lies outside the {width}x{height} photo. The whole gate must be in view")
    if any(cv2.pointPolygonTest(outer, corner.tolist(), False) <= 0 for corner in inner):
        raise InputError("an inner corner lies outside the outer corners. Check that the two sets are not swapped")
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32) * FACE_SIDE - 0.5
    homography = cv2.getPerspectiveTransform(outer, square)
    enlargement = FACE_SIDE / np.sqrt(cv2.contourArea(outer))
    if enlargement < 0.7:
        photo = cv2.GaussianBlur(photo, (0, 0), 0.4 / enlargement)
    picture = cv2.warpPerspective(photo, homography, (FACE_SIDE, FACE_SIDE), flags=cv2.INTER_CUBIC)
    hole = cv2.perspectiveTransform(inner[None], homography)[0]
    left, right = hole[[0, 3], 0].mean() + 0.5, hole[[1, 2], 0].mean() + 0.5
    top, bottom = hole[[0, 1], 1].mean() + 0.5, hole[[2, 3], 1].mean() + 0.5
    border = np.array([left, top, FACE_SIDE - right, FACE_SIDE - bottom])

    # Clicked corners are inexact, and any background left in the texture is a shortcut that the network will learn.
    # So drop a margin along both edges, and fill it with the nearest pixels of the face.
    frame = np.ones((FACE_SIDE, FACE_SIDE), np.uint8)
    cv2.fillConvexPoly(frame, hole.round().astype(np.int32), (0,))
    margin = min(max(2.5 * enlargement, 0.1 * border.min()), 0.35 * border.min())
    trusted = distance_transform_edt(np.pad(frame, 1))[1:-1, 1:-1] > margin
    rows, columns = distance_transform_edt(~trusted, return_distances=False, return_indices=True)

    sides = np.linalg.norm(inner - np.roll(inner, -1, 0), axis=1)
    a, b, c, d = (border / [right - left, bottom - top, right - left, bottom - top]).tolist()
    return GateFace(picture[rows, columns], (a, b, c, d), float(sides[1::2].sum() / sides[::2].sum()))
