"""A decoded video frame as a player shows it: deinterlaced, with square pixels, and upright."""

from fractions import Fraction

import av
import cv2
import numpy as np

from gateseg.core.images import Image, Size, same_shape
from gateseg.io.video.planes import LUMA_WEIGHTS, PLANAR_FORMATS, Planes, planes_of

ANALOGUE_HEIGHTS = 480, 486, 576  # NTSC and PAL, whose recorders and capture devices seldom flag interlacing
COMB_LEVELS, COMB_ROWS = 10, 8  # combing is rows that alternate by this much, for this many in a run
COMB_SHARE = 0.0005  # of the picture
MATCH_LEVELS = 10  # within which two samples show the same surface
MAX_PIXEL_ASPECT = 4  # a ratio beyond this is a fault in the header


def displayed(picture: av.VideoFrame, pixel_aspect: Fraction | None = None) -> np.ndarray:
    """Return a frame as RGB. Pixels that are not square change its width."""
    turns = round(picture.rotation / 90)
    rgb: np.ndarray | None = None if picture.interlaced_frame else picture.to_ndarray(format="rgb24")
    if rgb is None or (picture.height in ANALOGUE_HEIGHTS and is_combed(rgb)):
        rgb = _top_field(picture)
    if size := _stretched_size(picture, pixel_aspect):
        rgb = cv2.resize(rgb, size)
    return np.ascontiguousarray(np.rot90(rgb, turns))


def displayed_lazily(picture: av.VideoFrame, pixel_aspect: Fraction | None = None) -> Image:
    """Return what `displayed` does. A frame that needs nothing but its colours converted stays in its planes."""
    progressive = not picture.interlaced_frame and picture.height not in ANALOGUE_HEIGHTS
    as_stored = progressive and not picture.rotation and not _stretched_size(picture, pixel_aspect)
    if as_stored and picture.format.name in PLANAR_FORMATS and picture.colorspace in LUMA_WEIGHTS:
        return Planes(picture)
    return displayed(picture, pixel_aspect)


def _stretched_size(picture: av.VideoFrame, pixel_aspect: Fraction | None) -> Size | None:
    """Return the size with square pixels, if that is another shape."""
    if not pixel_aspect or not 1 / MAX_PIXEL_ASPECT <= pixel_aspect <= MAX_PIXEL_ASPECT:
        return None
    size = max(1, round(picture.width * pixel_aspect)), picture.height
    return None if same_shape(size, (picture.width, picture.height)) else size


def _top_field(picture: av.VideoFrame) -> np.ndarray:
    if picture.format.name not in ("yuv420p", "yuvj420p"):
        _keep_top_field(rgb := picture.to_ndarray(format="rgb24").copy())
        return rgb
    # In 4:2:0, conversion would first spread each field's colour over the other's rows.
    picture.make_writable()  # the decoder may still predict from it
    luma, *chroma = planes_of(picture)
    _restore_top_chroma(luma[:-1:2, ::2], luma[1::2, ::2], chroma)
    for plane in luma, *chroma:
        _keep_top_field(plane)
    return picture.to_ndarray(format="rgb24")


def _restore_top_chroma(top: np.ndarray, bottom: np.ndarray, chroma: list[np.ndarray]) -> None:
    """Restore the top field's chroma, where an encoder has averaged that of both fields.

    A moving edge leaves a run of pixels in which each field has the luma of one side of the edge, and the chroma is the
    mean of both sides. Such a run gets the chroma of the side that the top field shows.
    """
    differs = cv2.dilate((cv2.absdiff(top, bottom) > MATCH_LEVELS).view(np.uint8), np.ones((1, 3), np.uint8))
    differs[:, [0, -1]] = 0
    bounds = np.flatnonzero(np.diff(differs.ravel().view(bool)))
    (rows, left), right = np.divmod(bounds[::2], top.shape[1]), bounds[1::2] % top.shape[1] + 1
    middle = (left + right) // 2

    def near(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.abs(a.astype(np.float32) - b) <= MATCH_LEVELS

    from_left = near(top[rows, middle], top[rows, left])
    own, other = np.where(from_left, left, right), np.where(from_left, right, left)
    mixed = near(top[rows, middle], top[rows, own]) & near(bottom[rows, middle], bottom[rows, other])
    for plane in chroma:
        mixed &= near(plane[rows, middle], plane[rows, left] / 2 + plane[rows, right] / 2)
    lengths = (right - left - 1) * mixed
    columns = np.arange(lengths.sum()) + np.repeat(left + 1 + lengths - lengths.cumsum(), lengths)
    for plane in chroma:
        plane[np.repeat(rows, lengths), columns] = np.repeat(plane[rows, own], lengths)


def _keep_top_field(rows: np.ndarray) -> None:
    """Interpolate the odd rows from the even ones, so that nothing moves."""
    if len(rows) > 2:
        rows[1:-1:2] = cv2.addWeighted(rows[:-2:2], 0.5, rows[2::2], 0.5, 0)
    if len(rows) % 2 == 0:
        rows[-1] = rows[-2]


def is_combed(rgb: np.ndarray) -> bool:
    """Tell whether a picture is two fields of different moments: rows differ from the next, but not from the second."""
    grey = cv2.cvtColor(cv2.resize(rgb, (max(1, rgb.shape[1] // 4), len(rgb))), cv2.COLOR_RGB2GRAY)
    across, within = cv2.absdiff(grey[:-2], grey[1:-1]), cv2.absdiff(grey[:-2], grey[2:])
    runs = cv2.erode(cv2.addWeighted(across, 1, within, -2, 0), np.ones((COMB_ROWS - 2, 1), np.uint8))
    return bool(np.count_nonzero(runs > COMB_LEVELS) > COMB_SHARE * runs.size)
