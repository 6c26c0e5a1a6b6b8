"""What a label file says of one frame, and how that becomes `Labels`."""

import unicodedata
from collections import Counter
from collections.abc import Callable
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
from gateseg.geometry.regions import MIN_PIXELS, Meaning, fit_quad, trace

UNIT: Size = (1, 1)
"""The size that coordinates from 0 to 1 refer to."""
IGNORE_BAND_SHARE = 0.025  # of the frame's longer side: the band around an uncertain line, which carries no loss
MAX_OUTER_POLYGONS = 16  # only so many of a shape's largest polygons are searched for holes
MAX_COORDINATE = 1e6  # pixels
# Video whose pixels are seldom square. CVAT and FFmpeg give its frames at this size, and we at a player's width.
ANAMORPHIC_SIZES = {(width, rows) for width in (704, 720) for rows in (480, 486, 576)} | {(960, 720), (1440, 1080)}
UNKNOWN_BOX = np.array([[-MAX_COORDINATE] * 2, [MAX_COORDINATE] * 2])
"""The box of a gate whose place is not given."""


@dataclass
class Annotation:
    """One frame's entry. Coordinates have whole numbers at pixel centres. An empty one says that there is no gate."""

    size: Size | None = None
    """The size of the image that was labelled, if the file says."""
    quads: list[np.ndarray] = field(default_factory=list)
    """Each (4, 3): x, y, and whether it is seen. An unknown corner is NaN."""
    outlines: list[np.ndarray] = field(default_factory=list)
    """The outlines of openings that are not given as four corners."""
    lines: list[np.ndarray] = field(default_factory=list)
    masks: list[tuple[Callable[[Size], np.ndarray], Meaning]] = field(default_factory=list)
    """Functions from the frame's size to a mask, (H, W) bool, each with what its mask covers."""
    boxes: list[np.ndarray] = field(default_factory=list)
    """Ignore regions, each (2, 2): the boxes of gates whose edges are not all given."""
    gate_boxes: list[np.ndarray] = field(default_factory=list)
    """Those of them that are all that is given of a gate. They can be scored on, but not trained on."""
    valid: Callable[[Size], np.ndarray] | None = None
    """A function from the frame's size to the pixels on which the labels are valid, if the files say."""
    has_shapes: bool = False
    """Whether the entry holds anything, of use or not. Such an entry is never a negative."""
    has_gates: bool = False
    """Whether any of that is of the gate's class."""

    @property
    def usable(self) -> bool:
        """Whether it gives a gate's edges, or says that there is none."""
        return bool(self.quads or self.outlines or self.lines or self.masks or not self.has_shapes)

    def add_box(self, box: np.ndarray) -> None:
        """Add a gate whose edges are not given."""
        self.has_shapes = self.has_gates = True
        self.boxes.append(box)
        if box is not UNKNOWN_BOX:
            self.gate_boxes.append(box)

    def box_labels(self, size: Size) -> tuple[np.ndarray, np.ndarray]:
        """Return the gates' boxes, (G, 2, 2), in a frame of this size, and the pixels outside other ignore regions."""
        if self.size and self.size != UNIT:
            check_shape(self.size, size, "its labels are")
        valid = np.ones(size[::-1], bool)
        for box in self.boxes:
            if not any(box is own for own in self.gate_boxes):
                corners = rescale_points(box, self.size or size, size).clip(0, MAX_COORDINATE).astype(int)
                valid[corners[0, 1] : corners[1, 1] + 1, corners[0, 0] : corners[1, 0] + 1] = False
        return rescale_points(np.array(self.gate_boxes), self.size or size, size), valid

    def add_corners(self, corners: np.ndarray, seen: np.ndarray | None = None) -> None:
        """Add a gate's four corners, (4, 2)."""
        self.quads.append(np.column_stack([corners, np.ones(4) if seen is None else seen]))

    def add_keypoints(self, points: np.ndarray, box: np.ndarray) -> None:
        """Add four COCO keypoints, (4, 3), whose flag is 0 for unknown, 1 for hidden and 2 for seen."""
        known = points[:, 2] > 0
        if not known.all():
            self.boxes.append(box)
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
        """Return the labels of a frame of this size, and the pixels on which they are valid."""
        if self.size and self.size != UNIT:
            check_shape(self.size, size, "its labels are")

        def scaled(points: np.ndarray) -> np.ndarray:
            return rescale_points(points[:, :2], self.size or size, size).clip(-MAX_COORDINATE, MAX_COORDINATE)

        quads = [scaled(quad) for quad in self.quads]
        lines = [labels_from_corners(quads, size, True, camera).edges]
        lines += [without_border(scaled(line), size) for line in (*self.lines, *map(closed, self.outlines))]
        quads += [fit_quad(scaled(outline)) for outline in self.outlines]
        boxes = [scaled(box) for box in self.boxes]
        uncertain: list[np.ndarray] = []
        for draw, meaning in self.masks:
            mask = draw(size)
            traced = trace(mask, meaning)
            lines, quads, uncertain = lines + traced.lines, quads + traced.quads, uncertain + traced.uncertain
            if not any(traced) and mask.any():  # too small to trace
                boxes.append(np.cumsum(np.reshape(cv2.boundingRect(mask.astype(np.uint8)), (2, 2)), 0))
        labels = replace(labels_from_corners(quads, size, True), edges=join(lines))
        for visible, quad in zip(labels.visible, self.quads, strict=False):
            visible &= quad[corner_order(scaled(quad)), 2] > 0
        if not len(labels.edges) and (uncertain or boxes or (self.has_shapes and not quads)):
            return None, None
        if not (uncertain or boxes or self.valid):
            return labels, None
        width = IGNORE_BAND_SHARE * max(size)
        unsure = rasterise(join(uncertain), size, width) > 0
        for box in boxes:
            (left, top), (right, bottom) = (box + np.array([[-width], [width]]) / 2).clip(0).astype(int)
            unsure[top : bottom + 1, left : right + 1] = True
        valid = ~unsure | (rasterise(labels.edges, size, width + 4) > 0)
        if self.valid:
            valid &= self.valid(size)
        return (labels, None if valid.all() else valid) if valid.any() else (None, None)


@dataclass
class LabelSet:
    """A label file or folder, read."""

    frames: dict[str, Annotation] = field(default_factory=dict)
    """By the picture's name or path, as the labels give it."""
    skipped: Counter[str] = field(default_factory=Counter)
    """How many shapes were left out, by reason."""
    files: list[Path] = field(default_factory=list)
    masks: bool = False
    """Whether `files` are mask images, which must not be read as frames."""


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
    if not same_shape(labelled, size) and not (labelled in ANAMORPHIC_SIZES and labelled[1] == size[1]):
        turned = labelled == size[::-1]
        fix = "Label it upright, as its EXIF rotation shows it" if turned else "Give the pictures that were labelled"
        raise InputError(f"{subject} for a {labelled[0]}x{labelled[1]} picture, but it is {size[0]}x{size[1]}. {fix}.")


def normalise_name(name: str) -> str:
    """Normalise a name for comparison: its case, its Unicode form and surrounding white space."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _filled(polygons: list[np.ndarray], labelled: Size | None, size: Size) -> np.ndarray:
    """Fill the union of polygons. If that leaves no opening, a polygon that lies inside another is one."""
    fine = 4  # OpenCV paints every pixel that an outline touches, which would grow a shape by half a pixel
    scale = fine if size[0] * size[1] <= 4e6 else 1
    canvas = np.zeros((size[1] * scale, size[0] * scale), np.uint8)
    points = [rescale_points(polygon, labelled or size, canvas.shape[::-1]) for polygon in polygons]
    rings = [polygon.clip(-MAX_COORDINATE, MAX_COORDINATE).round().astype(np.int32) for polygon in points]
    for ring in rings:  # in one call, OpenCV would leave out where two overlap
        cv2.fillPoly(canvas, [ring], (255,))
    if len(rings) > 1 and not _has_hole(canvas, MIN_PIXELS * scale**2):
        largest = sorted(rings, key=cv2.contourArea)[-MAX_OUTER_POLYGONS:]
        for ring in rings:
            if any(all(cv2.pointPolygonTest(outer, point, False) > 0 for point in ring.tolist()) for outer in largest):
                cv2.fillPoly(canvas, [ring], (0,))
    return cv2.resize(canvas, size, interpolation=cv2.INTER_AREA) > 127


def _has_hole(mask: np.ndarray, least_area: float) -> bool:
    contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return any(cv2.contourArea(contour, oriented=True) >= least_area for contour in contours)
