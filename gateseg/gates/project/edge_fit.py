"""Fitting a gate's inner and outer outlines to a photo's edges, from a rough outline of its opening.

The photo is unwrapped around the opening, by angle and by the logarithm of scale. An outline is then nearly a straight
line in each quarter, and a Hough transform scores every such line by the share of it that lies on an edge.
"""

from collections.abc import Collection
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter, maximum_filter, maximum_filter1d, uniform_filter1d
from scipy.optimize import approx_fprime, least_squares

from gateseg.gates.project.photo import Photo, Plane, directions, radii, to_lab
from gateseg.geometry.outlines import OUTLINES, Outline
from gateseg.geometry.polylines import in_frame

STEP = 0.006  # between the unwrapped rows, in log scale: 0.3% of the opening's width. Offsets below are in rows
STATIONS = 48  # angles in each quarter
REACH = 20  # how far the opening's edge may be from the rough outline
INSIDE, OUTSIDE = 50, 30  # how much is unwrapped within the rough outline, and compared beyond the frame
SNAP_REACH = 4  # how far the last adjustment looks
THINNEST, WIDEST = 5, 200  # of the frame: from 1.5% to 116% of the opening
TILTS, BOWS = np.linspace(-15, 15, 21), np.linspace(-6, 6, 5)  # of a line, at its ends
EDGE_CONTRAST = 2.0  # the slope, in CIELAB units a row, that counts as half an edge
UNSEEN_SUPPORT = 0.1  # of a line beyond the photo, about the best that clutter gives
UNEQUAL_COST = 0.3  # in support, of a rectangle's side that is far from as wide as the others
NO_BAR_SHARE = 0.35  # of the other sides' distinctness in colour, under which the bottom has no bar
SHAPE_MARGIN = 0.08  # of support, by which another shape must beat the given one
COLOUR_WEIGHT = 0.6  # of a frame's colours being unlike its surroundings, against an edge's support

_ALONG = (np.arange(STATIONS) + 0.5) / STATIONS * 2 - 1
_ANGLES = np.pi + np.arange(4)[:, None] * np.pi / 2 + np.arctan(_ALONG)  # left, top, right and bottom
_LINES = (TILTS[:, None, None] * _ALONG + BOWS[:, None] * (_ALONG**2 - 1 / 3)).round().astype(int)
_LEVELS = np.array([12, 15, 15])  # of L, a and b in a histogram
_PAD = int(np.abs(_LINES).max())
_OFFSETS = np.arange(-REACH, REACH + 1)
_STRAYING = 0.3 * (_OFFSETS / REACH) ** 2 + 0.1 * (TILTS[:, None, None] / 15) ** 2 + 0.06 * (BOWS[:, None] / 6) ** 2


@dataclass(frozen=True)
class FittedFrame:
    """The corners of both outlines, each (4, 2), in the photo's pixels."""

    shape: str
    outer: np.ndarray
    inner: np.ndarray


def fit_frame(plane: Plane, shape: str, shapes: Collection[str] = OUTLINES) -> FittedFrame:
    """Fit both outlines, given the plane on which the opening is roughly this shape.

    Another of `shapes` replaces that one, if it fits clearly better.
    """
    corners = plane.pixels(-OUTLINES[shape].corners)
    planes = {name: Plane.through(plane.photo, OUTLINES[name], corners) for name in shapes}
    shape = max(planes, key=lambda name: _rim_support(planes[name], OUTLINES[name]) + SHAPE_MARGIN * (name == shape))
    outline, plane = OUTLINES[shape], planes[shape]
    for _ in range(2):  # the first pass corrects the perspective, in which the second finds a wide frame's edge
        *lines, open_below = _find_lines(plane, outline)
        inner, outer = (plane.pixels(_corners(outline, rows)) for rows in lines)
        plane = Plane.through(plane.photo, outline, inner)
    outer, inner = (_snapped(plane.photo, outline, corners) for corners in (outer, inner))
    if open_below:  # both outlines end on one line
        plane = Plane.through(plane.photo, outline, inner)
        outer[2:] = plane.pixels(plane.locate(outer[2:]) * (1, 0) + (0, 1))
    return FittedFrame(shape, outer, inner)


def _snapped(photo: Photo, outline: Outline, corners: np.ndarray) -> np.ndarray:
    """Fit an outline to the nearest edge at each angle, which places vertices that a quarter's line cannot."""
    rows = np.arange(-SNAP_REACH, SNAP_REACH + 1)
    for _ in range(3):
        plane = Plane.through(photo, outline, corners)
        near = _Unwrapped(plane, outline, SNAP_REACH).peaks()[..., INSIDE + _PAD + rows] * (1 - 0.1 * np.abs(rows))
        corners = plane.pixels(_corners(outline, rows[near.argmax(2)], near.max(2).ravel()))
    return corners


def _at(outline: Outline, rows: np.ndarray) -> np.ndarray:
    """Return the points, (4, STATIONS, R, 2), of rows, (..., R)."""
    rim = directions(_ANGLES) * radii(-outline.vertices, _ANGLES)[..., None]
    # A rectangle's sides move straight out, so that a wide border's line ends before the narrow ones beside it do.
    axes = np.tile(np.eye(2), (2, 1))[:, None, None] if outline is OUTLINES["rectangle"] else np.ones(2)
    return rim[:, :, None] * np.exp(STEP * rows[..., None] * axes)


class _Unwrapped:
    """The photo around an opening, from `INSIDE` rows within its outline to `last` rows beyond it."""

    def __init__(self, plane: Plane, outline: Outline, last: int) -> None:
        pixels = plane.pixels(_at(outline, np.arange(-INSIDE - _PAD, last + _PAD + 1)))
        self._rows_per_pixel = 2 / STEP / plane.span.mean()
        colours, seen = plane.photo.sample(pixels.reshape(4 * STATIONS, -1, 2), 1 / self._rows_per_pixel)
        self._lab, self._seen = to_lab(colours).reshape(4, STATIONS, -1, 3), seen.reshape(4, STATIONS, -1)
        self._count = INSIDE + last + 1

    def peaks(self) -> np.ndarray:
        """Return the strength, from 0 to 1, of edges thinned to one row: (4, STATIONS, rows)."""
        smoothing = max(1.0, 0.5 * self._rows_per_pixel)
        slope = np.linalg.norm(gaussian_filter(self._lab, (0, 0.7, smoothing, 0), order=(0, 0, 1, 0)), axis=3)
        return self._seen * (slope >= maximum_filter1d(slope, 3)) * slope / (slope + EDGE_CONTRAST / smoothing)

    def support(self) -> np.ndarray:
        """Return the share of each line that is on an edge, less clutter's: (4, tilts, bows, rows from -REACH)."""
        peaks = self.peaks()
        edges = np.max([peaks, 0.8 * maximum_filter1d(peaks, 3), 0.5 * maximum_filter1d(peaks, 5)], axis=0)
        edges = np.where(self._seen, edges - 0.7 * uniform_filter1d(edges, 41), np.float32(UNSEEN_SUPPORT))
        shifted = sliding_window_view(edges, self._count, axis=2)[..., INSIDE - REACH :]
        return shifted[:, np.arange(STATIONS), _LINES + _PAD].mean(3)

    def distinctness(self, side: int, rim: np.ndarray) -> np.ndarray:
        """Return how unlike its surroundings a frame of each width is, from 0 to 1, given its rim's rows on a side."""
        rows = np.arange(INSIDE - REACH + WIDEST + OUTSIDE + 1)
        at = np.arange(STATIONS)[:, None], rim[:, None] + rows + REACH + _PAD
        levels = ((self._lab[side][at] + (0, 64, 64)) / (100, 128, 128) * _LEVELS).astype(int)
        bins = np.ravel_multi_index(tuple(np.moveaxis(levels, 2, 0)), _LEVELS, mode="clip") + rows * _LEVELS.prod()
        counts = np.bincount(bins.ravel(), self._seen[side][at].ravel(), len(rows) * _LEVELS.prod())
        counts = counts.reshape(len(rows), -1)
        below = np.cumsum(counts[:, counts.any(0)], 0)
        start = INSIDE - REACH
        ends = start + np.arange(WIDEST + 1)
        frame, around = below[ends] - below[start], below[ends + OUTSIDE] - below[ends] + below[start - 2]
        # The Bhattacharyya coefficient of their colour histograms
        return 1 - np.sqrt(frame * around).sum(1) / np.sqrt(frame.sum(1) * around.sum(1)).clip(1)


def _rim_support(plane: Plane, outline: Outline) -> float:
    return float((_Unwrapped(plane, outline, REACH).support() - _STRAYING).max((1, 2, 3)).mean())


def _find_lines(plane: Plane, outline: Outline) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return the rows, (4, STATIONS), of the inner and the outer edge, and whether there is no bottom bar."""
    unwrapped = _Unwrapped(plane, outline, REACH + WIDEST + OUTSIDE)
    support = unwrapped.support()[..., :-OUTSIDE]
    # The two edges are found as a pair, since either edge of a thin bar would pass for the opening's.
    leeway = 4 if outline is OUTLINES["round"] else 1  # in tilts: a ring's opening does not fix its perspective
    outer_edges = sliding_window_view(maximum_filter(support, (1, 2 * leeway + 1, 3, 1)), WIDEST + 1, axis=3)
    pairs = ((support[..., : len(_OFFSETS)] - _STRAYING)[..., None] + outer_edges).reshape(4, -1, WIDEST + 1)
    rims, scores = pairs.argmax(1), pairs.max(1)
    lines = (_LINES[:, :, None] + _OFFSETS[:, None]).reshape(-1, STATIONS)
    distinct = np.zeros(scores.shape)
    for side in range(4):
        for rim in np.unique(rims[side]):
            distinct[side] += unwrapped.distinctness(side, lines[rim]) * (rims[side] == rim)
    widths = _choose_widths(scores + COLOUR_WEIGHT * distinct, plane, outline)
    inner, outer = [], []
    for side, width in enumerate(widths):
        tilt, bow, row = np.unravel_index(rims[side, width], _STRAYING.shape)
        near = slice(max(tilt - leeway, 0), tilt + leeway + 1), slice(max(bow - 1, 0), bow + 2)
        best = support[side][near][..., row + width].argmax()
        inner.append(lines[rims[side, width]])
        outer.append(_LINES[near].reshape(-1, STATIONS)[best] + row - REACH + width)
    *others, bottom = distinct[range(4), widths]
    open_below = outline in (OUTLINES["rectangle"], OUTLINES["arch"]) and bottom < NO_BAR_SHARE * min(others)
    open_below &= in_frame(plane.pixels(np.array([0, np.exp(STEP * widths[3])])), plane.photo.size)  # or it is cropped
    if open_below:  # no edge marks that side, so it stays where the detector put it
        inner[3] = outer[3] = np.zeros(STATIONS, int)
    return np.array(inner), np.array(outer), bool(open_below)


def _choose_widths(scores: np.ndarray, plane: Plane, outline: Outline) -> np.ndarray:
    """Return the frame's width in rows on each side, from the score of each width, (4, WIDEST + 1)."""
    rows = np.arange(THINNEST, WIDEST + 1)
    usual = np.log(np.expm1(STEP * rows))
    board = outline is OUTLINES["rectangle"]  # whose sides may differ freely, as when it reaches the floor
    lengths = usual + np.log(plane.aspect if board else 1) * np.array([-0.5, 0.5, -0.5, 0.5])[:, None]
    unequal = np.abs(lengths[:, None] - usual[:, None])
    cost = np.minimum(0.6 * unequal, UNEQUAL_COST + 0.1 * unequal) if board else 0.5 * unequal
    totals = scores[:, None, THINNEST:] - cost
    return rows[totals[:, totals.max(2).sum(0).argmax()].argmax(1)]


def _corners(outline: Outline, rows: np.ndarray, weights: np.ndarray | float = 1) -> np.ndarray:
    """Return the corners, on the plane, at which an outline best runs through these rows."""
    points = _at(outline, rows[..., None]).reshape(1, -1, 2)
    left, top, right, bottom = np.exp(STEP * np.median(rows, 1))
    start = -outline.corners * [[left, top], [right, top], [right, bottom], [left, bottom]]

    def errors(moves: np.ndarray) -> np.ndarray:
        corners = start + moves.reshape(4, 2)
        homography = cv2.getPerspectiveTransform(corners.astype(np.float32), -outline.corners.astype(np.float32))
        x, y = cv2.perspectiveTransform(points, homography)[0].T
        misses = np.hypot(x, y) / radii(-outline.vertices, np.arctan2(y, x)) - 1
        # The moves cost a little, since a ring's corners could otherwise slide around it.
        return np.append(weights * misses, (0.3 if outline is OUTLINES["round"] else 0.05) * moves)

    def slopes(moves: np.ndarray) -> np.ndarray:  # with a step that OpenCV's single precision resolves
        return approx_fprime(moves, errors, 1e-3)

    return start + least_squares(errors, np.zeros(8), slopes, loss="soft_l1", f_scale=STEP, max_nfev=6).x.reshape(4, 2)
