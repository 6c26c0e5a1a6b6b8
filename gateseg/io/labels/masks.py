"""Masks, as picture files and as run lengths."""

import re
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from gateseg.core.errors import InputError
from gateseg.core.images import MAX_PIXELS, Size, size_of
from gateseg.geometry.regions import Meaning
from gateseg.io.images import open_image
from gateseg.io.labels.annotation import Annotation, LabelSet, check_shape

VALID_MASKS = "valid-masks"  # the folder in which an export says on which pixels its masks are valid
MAX_INSTANCES = 16  # a mask with more levels than this is soft, or a JPEG


class Patch(NamedTuple):
    """A mask of a box in the picture."""

    runs: np.ndarray
    """Row by row, starting with pixels that are not in the mask."""
    left: int
    top: int
    width: int


def is_mask(path: Path, root: Path) -> bool:
    """Return whether a picture's name or folder says that it is a mask."""
    return bool(re.search(r"(?<![a-z])masks?(?![a-z])", path.relative_to(root).as_posix().lower()))


def read_masks(paths: list[Path], meaning: Meaning) -> LabelSet:
    """Take each picture as one frame's mask. None is opened until its frame is."""
    labels = LabelSet(files=list(paths), masks=True)
    for path in paths:
        labels.frames[str(path)] = annotation = Annotation(masks=[(partial(_load, path), meaning)])
        if (valid := path.parent.parent / VALID_MASKS / path.name).is_file():
            annotation.valid = partial(_load, valid)
            labels.files.append(valid)
    return labels


def _load(path: Path, size: Size) -> np.ndarray:
    """Read a mask at its own bit depth: the image loader would round a 16-bit mask of 0 and 1 to nothing."""
    with open_image(path) as image:
        levels = np.asarray(image.convert("RGBA") if image.mode[0] not in "IF" else image)
    if levels.ndim == 3:
        colour, alpha = levels[..., :3].max(2), levels[..., 3]
        # Painted on a transparent layer, a mask may be black, and what was erased keeps its colour.
        levels = alpha if alpha.min() == 0 and alpha.any() else colour
    soft = len(np.unique(levels)) > MAX_INSTANCES
    return to_frame(levels > (levels.max() / 2 if soft else 0), size)


def to_runs(mask: np.ndarray) -> np.ndarray:
    """Return a mask's run lengths, row by row."""
    return np.diff(np.flatnonzero(np.diff(mask.ravel(), prepend=False)), prepend=0, append=mask.size).astype(np.int32)


def from_runs(runs: np.ndarray) -> np.ndarray:
    """Return the pixels that run lengths stand for, in one row."""
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs)


def paste(patch: Patch, labelled: Size | None, size: Size) -> np.ndarray:
    """Return a patch of a picture of the size `labelled` as a mask of the frame."""
    width, height = labelled or size
    if width * height > MAX_PIXELS:
        raise InputError(f"its mask is larger than the limit of {MAX_PIXELS // 10**6} megapixels.")
    canvas = np.zeros((height, width), bool)
    part = from_runs(patch.runs).reshape(-1, patch.width)[max(-patch.top, 0) :, max(-patch.left, 0) :]
    place = canvas[max(patch.top, 0) :, max(patch.left, 0) :][: part.shape[0], : part.shape[1]]
    place[:] = part[: place.shape[0], : place.shape[1]]
    return to_frame(canvas, size)


def to_frame(mask: np.ndarray, size: Size) -> np.ndarray:
    """Bring a mask to its frame's size."""
    check_shape(size_of(mask), size, "its mask is")
    return cv2.resize(mask.astype(np.uint8) * 255, size) > 127
