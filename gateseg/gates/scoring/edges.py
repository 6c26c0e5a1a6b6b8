"""Edge F1, the measure of accuracy.

A mask is thresholded at 0.5 and skeletonised, and components under 5 pixels are dropped, so thick lines and dots gain
nothing. A predicted pixel is right if a labelled one lies within the tolerance (precision), and a labelled pixel is
found if a predicted one does (recall). Counts are summed over a set.
"""

from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw
from scipy.spatial import KDTree
from skimage.morphology import skeletonize

from gateseg.core.images import Size, size_of, to_bytes
from gateseg.geometry.polylines import split

TOLERANCE = 4.0  # pixels
MIN_COMPONENT_PIXELS = 5
CLEAN_SHARE = 0.05  # a frame is clean while its false lines are shorter than this share of its longer side


class EdgeCounts(NamedTuple):
    """Line pixels and frames, for one frame or summed."""

    right: int = 0
    predicted: int = 0
    found: int = 0
    labelled: int = 0
    clean: int = 0
    images: int = 0

    def plus(self, other: "EdgeCounts") -> "EdgeCounts":
        """Pool two counts."""
        return EdgeCounts(*(a + b for a, b in zip(self, other, strict=True)))

    @property
    def errors(self) -> int:
        """False and missed pixels."""
        return self.predicted - self.right + self.labelled - self.found

    def figures(self) -> dict[str, float]:
        """Return edge F1, precision, recall and the share of clean frames."""
        precision, recall = self.right / max(self.predicted, 1), self.found / max(self.labelled, 1)
        f1 = 2 * precision * recall / max(precision + recall, 1e-12)
        clean = self.clean / max(self.images, 1)
        return {"edge_f1": f1, "precision": precision, "recall": recall, "clean_frames": clean}


def labelled_lines(edges: np.ndarray, size: Size) -> np.ndarray:
    """Return polylines as lines one pixel wide, (H, W) bool."""
    canvas = Image.new("1", size)
    pen = ImageDraw.Draw(canvas)
    for line in split(edges):
        pen.line(line.round().ravel().tolist(), fill=1)
    return np.array(canvas)


def _predicted_pixels(mask: np.ndarray, size: Size) -> np.ndarray:
    """Return the rows and columns, (N, 2), of a mask of 0 to 1 as lines one pixel wide at the frame's size."""
    fine = max(mask.shape[1], size[0]), max(mask.shape[0], size[1])  # thinning comes before any shrinking
    cut = np.asarray(Image.fromarray(to_bytes(mask)).resize(fine, Image.Resampling.BILINEAR)) >= 128
    # Thinning costs by area, so of each run of empty rows or columns only one is kept. That changes no pixel.
    rows, columns = (np.flatnonzero(np.convolve(cut.any(axis), [1, 1])[:-1]) for axis in (1, 0))
    if not len(rows):
        return np.empty((0, 2), int)
    lines = skeletonize(cut[rows].take(columns, 1))
    if fine != size:
        y, x = _pixels(lines).T
        y, x = (rows[y] + 0.5) * size[1] / fine[1], (columns[x] + 0.5) * size[0] / fine[0]
        lines = np.zeros(size[::-1], bool)
        lines[y.astype(int), x.astype(int)] = True
        rows, columns = np.arange(size[1]), np.arange(size[0])
    y, x = _pixels(lines).T
    pieces = cv2.connectedComponents(lines.view(np.uint8))[1][y, x].astype(int)
    return np.column_stack([rows[y], columns[x]])[np.bincount(pieces)[pieces] >= MIN_COMPONENT_PIXELS]


def _pixels(lines: np.ndarray) -> np.ndarray:
    """Return what `np.argwhere` does, in a tenth of its time."""
    return np.column_stack(np.divmod(np.flatnonzero(lines), lines.shape[1]))


def count_edges(
    mask: np.ndarray, truth: np.ndarray, tolerance: float = TOLERANCE, valid: np.ndarray | None = None
) -> EdgeCounts:
    """Score a mask against `labelled_lines`, on the valid pixels."""
    predicted, labelled = _predicted_pixels(mask, size_of(truth)), _pixels(truth)
    if valid is not None:
        predicted, labelled = (pixels[valid[tuple(pixels.T)]] for pixels in (predicted, labelled))

    def near(points: np.ndarray, others: np.ndarray) -> int:
        if not len(points) or not len(others):
            return 0
        tree = KDTree(others, leafsize=32, balanced_tree=False, compact_nodes=False)  # quick to build, for one query
        return int((tree.query(points, distance_upper_bound=tolerance + 1)[0] <= tolerance).sum())

    right = near(predicted, labelled)
    clean = len(predicted) - right < CLEAN_SHARE * max(truth.shape)
    return EdgeCounts(right, len(predicted), near(labelled, predicted), len(labelled), int(clean), 1)
