"""Sizes of images, and the one way that a frame is brought to a network's size."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

MAX_PIXELS = 120_000_000
Size = tuple[int, int]
"""Width and height."""
Resizer = Callable[[np.ndarray, Size], np.ndarray]
_ONE_THREAD_PIXELS = 2**16  # OpenCV gives a resize one thread for each so many pixels of its result


class LazyImage(ABC):
    """An RGB uint8 frame in another form, such as a decoder's, that is cheaper to shrink before it is converted."""

    shape: tuple[int, int, int]

    @abstractmethod
    def resized(self, size: Size, resizer: Resizer) -> np.ndarray:
        """Return it as RGB at another size."""

    @abstractmethod
    def __array__(self, *args: Any, **kwargs: Any) -> np.ndarray:
        """Return it whole, as RGB."""


Image = np.ndarray | LazyImage


def size_of(image: Image) -> Size:
    """Return an image's width and height."""
    return image.shape[1], image.shape[0]


def same_shape(size: Size, other: Size) -> bool:
    """Tell whether two sizes have the same aspect ratio, but for rounding."""
    return abs(size[0] * other[1] / (size[1] * other[0]) - 1) <= 0.01


def resize(image: Image, size: Size, resizer: Resizer | None = None) -> np.ndarray:
    """Resize, by default by halving and then bilinearly. That keeps thin lines, far faster than area averaging."""
    resizer = resizer or _halve_and_interpolate
    return image.resized(size, resizer) if isinstance(image, LazyImage) else resizer(image, size)


def _halve_and_interpolate(image: np.ndarray, size: Size) -> np.ndarray:
    if image.shape[2:] == (3,) and image.strides[2] == -1:  # `bgr[..., ::-1]`, which OpenCV would copy slowly
        return cv2.cvtColor(_halve_and_interpolate(image[..., ::-1], size), cv2.COLOR_BGR2RGB)
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        image = _halved(image)
    return image if size_of(image) == tuple(size) else cv2.resize(image, size)


def _halved(image: np.ndarray) -> np.ndarray:
    """Halve in bands that each take one thread: a second one that is preempted would hold up the frame."""
    height, width = image.shape[0] // 2, image.shape[1] // 2
    if image.shape[0] % 2 or image.shape[2:] == (1,):  # no band has the whole image's scale, or its shape
        return cv2.resize(image, (width, height))
    half, rows = np.empty((height, width, *image.shape[2:]), image.dtype), max(1, _ONE_THREAD_PIXELS // width)
    for top in range(0, height, rows):
        band = half[top : top + rows]
        cv2.resize(image[2 * top : 2 * (top + rows)], size_of(band), band)
    return half


def rescale_points(points: np.ndarray, old: Size, new: Size) -> np.ndarray:
    """Carry pixel coordinates, (..., 2), through a resize. Pixel centres are whole numbers."""
    return (points + 0.5) * (np.array(new) / np.array(old)) - 0.5


def to_bytes(mask: np.ndarray) -> np.ndarray:
    """Return a mask of 0 to 1 as uint8."""
    return cv2.convertScaleAbs(mask, alpha=255)
