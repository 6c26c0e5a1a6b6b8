"""Pictures for people: labels and predictions drawn on frames, and contact sheets."""

from collections.abc import Sequence

import cv2
import numpy as np

from gateseg.core.images import Size, rescale_points, resize, size_of, to_bytes
from gateseg.geometry.edges import Labels
from gateseg.geometry.raster import rasterise

LABEL_COLOUR, PREDICTION_COLOUR = (0, 255, 0), (255, 0, 200)


def paint(image: np.ndarray, mask: np.ndarray, colour: tuple[int, int, int] = PREDICTION_COLOUR) -> np.ndarray:
    """Return an image with a mask of 0 to 1, of any size, laid over it."""
    painted = image.copy()
    left, top, width, height = cv2.boundingRect((mask > 0.1).view(np.uint8))
    if width:
        # Most of a frame has no edge in it, and blending only the rest keeps video overlays cheap.
        corners = np.array([[left - 2, top - 2], [left + width + 1, top + height + 1]])
        (x0, y0), (x1, y1) = rescale_points(corners, size_of(mask), size_of(image)).clip(0).astype(int)
        part = painted[y0 : y1 + 1, x0 : x1 + 1]
        alpha = cv2.resize(to_bytes(mask), size_of(image))[y0 : y1 + 1, x0 : x1 + 1]
        weights = cv2.merge([alpha] * 3)
        ink = cv2.merge([cv2.convertScaleAbs(alpha, alpha=channel / 255) for channel in colour])
        part[:] = cv2.add(cv2.multiply(part, cv2.bitwise_not(weights), scale=1 / 255), ink)
    return painted


def fit(size: Size, longest: int) -> Size:
    """Return a size scaled so that its longer side has this length."""
    return max(1, round(size[0] * longest / max(size))), max(1, round(size[1] * longest / max(size)))


def annotate(
    image: np.ndarray, labels: Labels | None, mask: np.ndarray | None = None, longest: int = 384
) -> np.ndarray:
    """Return a small copy of a frame with a predicted mask in magenta and its labels in green."""
    size = fit(size_of(image), longest)
    shown = resize(image, size)
    if mask is not None:
        shown = paint(shown, mask)
    if labels is not None:
        shown = paint(shown, rasterise(rescale_points(labels.edges, size_of(image), size), size, 1.2), LABEL_COLOUR)
    return shown


def contact_sheet(images: Sequence[np.ndarray], columns: int = 4) -> np.ndarray:
    """Lay pictures out in a grid."""
    columns = min(columns, len(images))
    height, width = (max(image.shape[axis] for image in images) + 4 for axis in (0, 1))
    sheet = np.full((-(-len(images) // columns) * height, columns * width, 3), 32, np.uint8)
    for i, image in enumerate(images):
        top, left = i // columns * height + 2, i % columns * width + 2
        sheet[top : top + image.shape[0], left : left + image.shape[1]] = image
    return sheet


def draw_rings(picture: np.ndarray, points: list[np.ndarray], radius: int, colour: tuple[int, ...]) -> np.ndarray:
    """Draw a circle around each point, in place."""
    for point in points:
        cv2.circle(picture, point.round().astype(int).tolist(), radius, colour, max(1, radius // 3), cv2.LINE_AA)
    return picture
