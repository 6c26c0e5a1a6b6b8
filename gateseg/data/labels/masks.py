"""Masks as picture files."""

import re
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from gateseg.core.images import Size, open_image, size_of
from gateseg.data.labels.annotation import Annotation, LabelSet, check_shape
from gateseg.geometry.regions import Meaning

VALID_MASKS = "valid-masks"  # the folder in which an export says which pixels its masks hold for
MOST_INSTANCES = 16  # a mask with more levels than this is soft, or a JPEG


def is_mask(path: Path, root: Path) -> bool:
    """Return whether a picture's name or folder says that it is a mask."""
    return bool(re.search(r"(?<![a-z])masks?(?![a-z])", path.relative_to(root).as_posix().lower()))


def read_masks(paths: list[Path], meaning: Meaning) -> LabelSet:
    """Take each picture as one frame's mask. None is opened until its frame is."""
    frames = {str(path): Annotation(masks=[(partial(_load, path), meaning)]) for path in paths}
    return LabelSet(frames, files=paths, masks=True)


def _load(path: Path, size: Size) -> np.ndarray:
    """Read a mask at its own bit depth: the image loader would round a 16-bit mask of 0 and 1 to nothing."""
    with open_image(path) as image:
        levels = np.asarray(image.convert("RGBA") if image.mode[0] not in "IF" else image)
    if levels.ndim == 3:
        colour, alpha = levels[..., :3].max(2), levels[..., 3]
        # Painted on a transparent layer, a mask may be black, and what was erased keeps its colour.
        levels = alpha if alpha.min() == 0 and alpha.any() else colour
    soft = len(np.unique(levels)) > MOST_INSTANCES
    return to_frame(levels > (levels.max() / 2 if soft else 0), size)


def to_frame(mask: np.ndarray, size: Size) -> np.ndarray:
    """Bring a mask to its frame's size."""
    check_shape(size_of(mask), size, "its mask is")
    return cv2.resize(mask.astype(np.uint8) * 255, size) > 127
