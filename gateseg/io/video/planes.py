"""A decoded frame that is shrunk in its YUV planes, so that only the small picture is converted to RGB."""

from functools import cache, cached_property
from typing import Any, cast

import av
import cv2
import numpy as np

from gateseg.core.images import LazyImage, Resizer, Size

PLANAR_FORMATS = frozenset(f"yuv{full}{chroma}p" for full in ("", "j") for chroma in (420, 422, 444))
_FULL_RANGE = 2  # FFmpeg's AVCOL_RANGE_JPEG
_BT601, _BT709 = (0.299, 0.114), (0.2126, 0.0722)
LUMA_WEIGHTS = {1: _BT709, 2: _BT601, 5: _BT601, 6: _BT601}
"""Of red and blue, by FFmpeg's AVColorSpace. It takes 2, unspecified, for BT.601."""


def planes_of(picture: av.VideoFrame) -> list[np.ndarray]:
    """Return views of an 8-bit planar frame's planes."""
    return [np.frombuffer(cast(bytes, p), np.uint8).reshape(p.height, -1)[:, : p.width] for p in picture.planes]


@cache
def _to_rgb(colourspace: int, full_range: bool) -> np.ndarray:
    """Return the 3x4 affine transform from YUV."""
    red, blue = LUMA_WEIGHTS[colourspace]
    luma = np.array([red, 1 - red - blue, blue])
    to_yuv = np.array([luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)])
    gains, black = (1, 0) if full_range else (255 / np.array([219, 224, 224]), 16)
    linear = np.linalg.inv(to_yuv) * gains
    return np.column_stack([linear, -linear @ [black, 128, 128]])


class Planes(LazyImage):
    """A frame in one of `PLANAR_FORMATS`, with a colour space in `LUMA_WEIGHTS`."""

    def __init__(self, picture: av.VideoFrame) -> None:
        self.picture, self.shape = picture, (picture.height, picture.width, 3)

    def resized(self, size: Size, resizer: Resizer) -> np.ndarray:
        picture = self.picture
        full_range = picture.color_range == _FULL_RANGE or picture.format.name.startswith("yuvj")
        small = cv2.merge([resizer(plane, size) for plane in planes_of(picture)])
        return cv2.transform(small, _to_rgb(picture.colorspace, full_range))

    @cached_property
    def _rgb(self) -> np.ndarray:
        return np.ascontiguousarray(self.picture.to_ndarray(format="rgb24"))

    def __array__(self, *args: Any, **kwargs: Any) -> np.ndarray:
        return np.array(self._rgb, *args, **kwargs)
