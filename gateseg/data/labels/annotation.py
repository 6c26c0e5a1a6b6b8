"""What a label file says of one frame, and how that becomes `Labels`."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from gateseg.core.errors import InputError
from gateseg.core.images import Size, rescale_points, same_shape
from gateseg.geometry.camera import Camera
from gateseg.geometry.corners import corner_order, labels_from_corners, without_border
from gateseg.geometry.edges import Labels
from gateseg.geometry.polylines import closed, join
from gateseg.geometry.raster import rasterise
from gateseg.geometry.regions import Meaning, fit_quad, trace

UNIT: Size = (1, 1)
"""The size that coordinates from 0 to 1 refer to."""
DOUBT_WIDTH = 0.025  # of the frame's longer side: the band around a doubtful line that carries no loss
FARTHEST = 1e6  # pixels


@dataclass
class Annotation:
    """One frame's entry. Coordinates have whole numbers at pixel centres. An empty one says that there is no gate."""

    size: Size | None = None
    """Of the picture that was labelled, if the file says."""
    quads: list[np.ndarray] = field(default_factory=list)
    """Each (4, 3): x, y, and whether it is seen. An unknown corner is NaN."""
    outlines: list[np.ndarray] = field(default_factory=list)
    """Of openings that are not four corners."""
    lines: list[np.ndarray] = field(default_factory=list)
    masks: list[tuple[Callable[[Size], np.ndarray], Meaning]] = field(default_factory=list)
    """Each draws itself, (H, W) bool, given the frame's size."""
    boxes: list[np.ndarray] = field(default_factory=list)
    """Each (2, 2): where a gate is whose edges are not all given."""

    @property
    def usable(self) -> bool:
        """Whether it tells more than that a gate is somewhere."""
        return bool(self.quads or self.outlines or self.lines or self.masks or not self.boxes)

    def add_corners(self, corners: np.ndarray, seen: np.ndarray | None = None) -> None:
        """Add a gate's four corners, (4, 2)."""
        self.quads.append(np.column_stack([corners, np.ones(4) if seen is None else seen]))

    def add_keypoints(self, points: np.ndarray, box: np.ndarray | None) -> None:
        """Add four COCO keypoints, (4, 3), whose flag is 0 for unknown, 1 for hidden and 2 for seen."""
        known = points[:, 2] > 0
        if not known.all():
            self.boxes.append(np.array([[-FARTHEST] * 2, [FARTHEST] * 2]) if box is None else box)
        if known.any():
            self.add_corners(np.where(known[:, None], points[:, :2], np.nan), points[:, 2] != 1)

    def add_polygons(self, polygons: list[np.ndarray], meaning: Meaning | None, origin: str | Path) -> None:
        """Add the polygons of one gate. Unless the user says otherwise, four points are its opening's corners."""
        if len(polygons) == 1:
            ring = polygons[0][:-1] if (polygons[0][0] == polygons[0][-1]).all() else polygons[0]
            if len(ring) == 4 and meaning != "frame":
                return self.add_corners(ring)
            if meaning == "opening":
                return self.outlines.append(ring)
        self.masks.append((partial(_filled, polygons, self.size), required(meaning, origin)))

    def label(self, size: Size, camera: Camera | None) -> tuple[Labels | None, np.ndarray | None]:
        """Return the labels of a frame of this size, and the pixels that they hold for."""
        if self.size and self.size != UNIT:
            check_shape(self.size, size, "its labels are")

        def scaled(points: np.ndarray) -> np.ndarray:
            return rescale_points(points[:, :2], self.size or size, size).clip(-FARTHEST, FARTHEST)

        quads = [scaled(quad) for quad in self.quads]
        lines = [labels_from_corners(quads, size, True, camera).edges, *map(scaled, self.lines)]
        lines += [without_border(closed(scaled(outline)), size) for outline in self.outlines]
        quads += [fit_quad(scaled(outline)) for outline in self.outlines]
        doubts: list[np.ndarray] = []
        for draw, meaning in self.masks:
            traced = trace(draw(size), meaning)
            lines, quads, doubts = lines + traced.lines, quads + traced.quads, doubts + traced.doubts
        labels = replace(labels_from_corners(quads, size, True), edges=join(lines))
        for visible, quad in zip(labels.visible, self.quads, strict=False):
            visible &= quad[corner_order(scaled(quad)), 2] > 0
        if not doubts and not self.boxes:
            return labels, None
        if not len(labels.edges):
            return None, None
        width = DOUBT_WIDTH * max(size)
        unsure = rasterise(join(doubts), size, width) > 0
        for box in self.boxes:
            (left, top), (right, bottom) = (scaled(box) + np.array([[-width], [width]]) / 2).clip(0).astype(int)
            unsure[top : bottom + 1, left : right + 1] = True
        valid = ~unsure | (rasterise(labels.edges, size, width + 4) > 0)
        return labels, None if valid.all() else valid


@dataclass
class LabelSet:
    """A label file or folder, read."""

    frames: dict[str, Annotation] = field(default_factory=dict)
    """By the picture's name or path, as the labels give it."""
    skipped: Counter[str] = field(default_factory=Counter)
    """How many shapes were left out, by reason."""
    files: list[Path] = field(default_factory=list)
    masks: bool = False
    """Whether `files` are pictures, and so no frames."""


def required(meaning: Meaning | None, origin: str | Path) -> Meaning:
    """Return what the user says that masks mean, which cannot be guessed."""
    if meaning is None:
        raise InputError(
            f"{origin}: a mask or polygon may cover a gate's frame, its opening or its edge. "
            "Say which with --masks frame, opening or edge ('masks' in a recipe)."
        )
    return meaning


def check_shape(labelled: Size, size: Size, subject: str) -> None:
    """Refuse labels that were made on anything but a scaled copy of the frame."""
    if not same_shape(labelled, size):
        turned = labelled == size[::-1]
        fix = "Label it upright, as its EXIF rotation shows it" if turned else "Give the pictures that were labelled"
        raise InputError(f"{subject} for a {labelled[0]}x{labelled[1]} picture, but it is {size[0]}x{size[1]}. {fix}.")


def folded(name: str) -> str:
    """Return a name without what differs between systems and typists: case, forms of accents and kinds of space."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def gate_classes(names: Collection[str], wanted: str | None, origin: Path) -> set[str]:
    """Return the classes that are gates: the one asked for, those with "gate" in their name, or the only one."""
    plain = {name: re.sub(r"[\s.]+", "", folded(name)) for name in (*names, wanted or "gate")}
    chosen = {name for name in names if plain[name] == plain[wanted or "gate"]}
    if not chosen and not wanted:
        only = len({plain[name] for name in names}) == 1
        chosen = {name for name in names if "gate" in plain[name] or only}
    if names and not chosen:
        listed = ", ".join(sorted(names)[:20])
        raise InputError(f"{origin}: say which class is the gate (--category, or 'category' in a recipe): {listed}.")
    return chosen


def _filled(polygons: list[np.ndarray], labelled: Size | None, size: Size) -> np.ndarray:
    """Fill polygons by the even-odd rule, so that one inside another is a hole."""
    fine = 4  # OpenCV paints every pixel that an outline touches, which would grow a shape by half a pixel
    scale = fine if size[0] * size[1] <= 4e6 else 1
    canvas = np.zeros((size[1] * scale, size[0] * scale), np.uint8)
    points = [rescale_points(polygon, labelled or size, canvas.shape[::-1]) for polygon in polygons]
    cv2.fillPoly(canvas, [polygon.clip(-FARTHEST, FARTHEST).round().astype(np.int32) for polygon in points], (255,))
    return cv2.resize(canvas, size, interpolation=cv2.INTER_AREA) > 127
