"""Sizes of images, and the one way that a frame is brought to a network's size."""

import cv2
import numpy as np

MAX_PIXELS = 120_000_000
Size = tuple[int, int]
"""Width and height."""


def size_of(image: np.ndarray) -> Size:
    """Return an image's width and height."""
    return image.shape[1], image.shape[0]


def same_shape(size: Size, other: Size) -> bool:
    """Tell whether two sizes have the same aspect ratio, but for rounding."""
    return abs(size[0] * other[1] / (size[1] * other[0]) - 1) <= 0.01


def resize(image: np.ndarray, size: Size) -> np.ndarray:
    """Resize by halving and then bilinearly, which keeps thin lines at a fraction of the cost of area averaging."""
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return image if size_of(image) == tuple(size) else cv2.resize(image, size)


def rescale_points(points: np.ndarray, old: Size, new: Size) -> np.ndarray:
    """Carry pixel coordinates, (..., 2), through a resize. Pixel centres are whole numbers."""
    return (points + 0.5) * (np.array(new) / np.array(old)) - 0.5


def to_bytes(mask: np.ndarray) -> np.ndarray:
    """Return a mask of 0 to 1 as uint8."""
    return cv2.convertScaleAbs(mask, alpha=255)
