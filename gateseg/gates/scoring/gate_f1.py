"""Gate F1: whether each labelled gate is detected, and nothing else is. Labels are openings, or boxes round gates."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from gateseg.core.images import Size
from gateseg.gates.scoring.whole_gates import in_valid_region, iou

MIN_IOU = 0.6  # of a detection with a labelled opening
# An opening fits a box round the whole gate if, as shares of the box's sides:
MAX_CENTRE_OFFSET, MIN_SPAN, MAX_SPAN = 0.25, 0.4, 1.1
# Labellers often skip a gate that is small, oblique or cut by the border, so those are optional.
MIN_SIDE, MAX_ASPECT, BORDER = 0.05, 3, 0.01  # sides and border as shares of the frame's longer side
OPTIONAL_IOU = 0.25  # a detection that overlaps an optional label this much is not false
SIZE_BINS = (MIN_SIDE, 0.1, 0.2, 0.4, 1.0)  # of a label's shorter side, as a share of the frame's longer side


@dataclass(frozen=True)
class GateCounts:
    """Counts over a set of frames."""

    images: int = 0
    required: int = 0
    found: int = 0
    false: int = 0
    corner_errors: tuple[float, ...] = ()
    """For each opening that was found: its corners' mean error, as a share of its side."""
    found_sizes: tuple[float, ...] = ()
    missed_sizes: tuple[float, ...] = ()
    """For each required gate: its label's shorter side, as a share of the frame's longer side."""

    def plus(self, other: "GateCounts") -> "GateCounts":
        """Pool two counts."""
        return GateCounts(*(getattr(self, field.name) + getattr(other, field.name) for field in fields(self)))

    @property
    def errors(self) -> int:
        """Missed and false gates."""
        return self.required - self.found + self.false

    def figures(self) -> dict[str, Any]:
        """Return the scores. One with nothing to count is None."""

        def share(part: float, whole: int) -> float | None:
            return round(part / whole, 4) if whole else None

        found, missed = (
            np.histogram(sizes, [0, *SIZE_BINS[1:]])[0].tolist() for sizes in (self.found_sizes, self.missed_sizes)
        )
        return {
            "gate_f1": share(2 * self.found, 2 * self.found + self.errors),
            "gate_precision": share(self.found, self.found + self.false),
            "gate_recall": share(self.found, self.required),
            "required_gates": self.required,
            "false_per_frame": share(self.false, self.images),
            "corner_error": round(float(np.median(self.corner_errors)), 4) if self.corner_errors else None,
            "by_size": [
                {"from": low, "to": high, "gates": hits + misses, "found": hits}
                for (low, high), hits, misses in zip(pairwise(SIZE_BINS), found, missed, strict=True)
            ],
        }


class GateMatch(NamedTuple):
    """What became of one frame's gates. Detections and labels that are not listed count neither way."""

    counts: GateCounts
    right: list[int]
    false: list[int]
    """Indices of detections, as `right` is."""
    missed: list[int]
    """Indices of labels."""


def box_corners(boxes: np.ndarray) -> np.ndarray:
    """Return boxes, (G, 2, 2), as their corners, (G, 4, 2), clockwise from the top left."""
    return boxes.reshape(-1, 4)[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]


def match_gates(
    detected: Sequence[np.ndarray],
    labelled: np.ndarray,
    size: Size,
    boxes: bool,
    valid: np.ndarray | None = None,
    wanted: np.ndarray | bool = True,
) -> GateMatch:
    """Match one frame's detections, each (4, 2), one to one with its labels, (G, 4, 2), which may be `boxes`.

    A label that has an unknown corner, or is not `wanted`, is optional.
    A detection centred outside `valid` is never false.
    """
    longest, last_pixel = max(size), np.array(size) - 1
    sides = np.ptp(labelled, axis=1)
    clear = ((labelled > BORDER * longest) & (labelled < last_pixel - BORDER * longest)).all((1, 2))
    is_required = wanted & clear & (sides.min(1) >= MIN_SIDE * longest) & (sides.max(1) <= MAX_ASPECT * sides.min(1))
    numbers, required = np.flatnonzero(is_required).tolist(), labelled[is_required]
    optional = [label[np.isfinite(label).all(1)] for label in labelled[~is_required]]

    gains = np.zeros((len(detected), len(required)))
    for row, column in np.ndindex(gains.shape):
        overlap = iou(detected[row], required[column])
        if _fits_box(detected[row], required[column]) if boxes else overlap >= MIN_IOU:
            gains[row, column] = 1 + overlap  # the most matches first, and then the closest
    assigned = zip(*linear_sum_assignment(gains, maximize=True), strict=True)
    matches = {int(row): numbers[column] for row, column in assigned if gains[row, column]}

    def is_false(corners: np.ndarray) -> bool:
        shown = corners.clip(0, last_pixel)
        large = np.ptp(shown, axis=0).min() >= MIN_SIDE * longest * (2 if boxes else 1)  # boxes are labelled coarsely
        return large and in_valid_region(corners, valid) and all(iou(shown, label) < OPTIONAL_IOU for label in optional)

    false = [row for row, corners in enumerate(detected) if row not in matches and is_false(corners)]
    missed = [number for number in numbers if number not in matches.values()]
    errors = () if boxes else tuple(_corner_error(detected[row], labelled[number]) for row, number in matches.items())
    sizes = (tuple(float(sides[number].min()) / longest for number in group) for group in (matches.values(), missed))
    return GateMatch(GateCounts(1, len(required), len(matches), len(false), errors, *sizes), [*matches], false, missed)


def count_gates(*args: Any, **kwargs: Any) -> GateCounts:
    """Return the counts of `match_gates`, which takes the same arguments."""
    return match_gates(*args, **kwargs).counts


def _fits_box(corners: np.ndarray, box: np.ndarray) -> bool:
    sides = np.ptp(box, axis=0)
    offset, span = np.abs(corners.mean(0) - box.mean(0)) / sides, np.ptp(corners, axis=0) / sides
    return bool(offset.max() <= MAX_CENTRE_OFFSET and span.min() >= MIN_SPAN and span.max() <= MAX_SPAN)


def _corner_error(corners: np.ndarray, label: np.ndarray) -> float:
    distances = np.linalg.norm(corners[:, None] - label[None], axis=2)
    side = cv2.contourArea(cv2.convexHull(label.astype(np.float32))) ** 0.5
    return float(distances[linear_sum_assignment(distances)].mean() / side)
