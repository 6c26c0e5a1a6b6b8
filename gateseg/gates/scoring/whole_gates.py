"""Whole gates by their size: how many are found, and their corners' error in pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from gateseg.geometry.edges import Labels

MIN_IOU = 0.5  # for a detection to match a label
MIN_OPENING_PIXELS = 25  # narrower gates are left out of the overall figures
WIDTH_BINS = (0, MIN_OPENING_PIXELS, 50, 100, 200, np.inf)


def iou(a: np.ndarray, b: np.ndarray) -> float:
    """Return the intersection over union of two sets of points' convex hulls."""
    if min(len(a), len(b)) < 3:
        return 0.0
    hulls = [cv2.convexHull(corners.astype(np.float32)) for corners in (a, b)]
    if min(map(len, hulls)) < 3:
        return 0.0
    shared = cv2.intersectConvexConvex(hulls[0], hulls[1])[0]
    return shared / max(sum(map(cv2.contourArea, hulls)) - shared, 1e-9)


def in_valid_region(corners: np.ndarray, valid: np.ndarray | None) -> bool:
    """Tell whether a gate is centred where the labels are valid."""
    if valid is None:
        return True
    x, y = corners.mean(0).round().clip(0, np.array(valid.shape[::-1]) - 1).astype(int)
    return bool(valid[y, x])


@dataclass
class GateScore:
    """Labelled gates and their matches, over a set."""

    widths: list[float] = field(default_factory=list)
    errors: list[np.ndarray | None] = field(default_factory=list)
    """For each labelled gate: the error of each corner that its label calls visible, or None if it was missed."""
    reported: int = 0

    def add(self, labels: Labels, found: Sequence[np.ndarray], valid: np.ndarray | None = None) -> None:
        """Match one frame's gates, each (4, 2), with its labels. A detection centred outside `valid` is never false."""
        known = np.isfinite(labels.corners).all((1, 2))
        truths, visible = labels.corners[known], labels.visible[known]
        overlaps = np.array([[iou(truth, gate) for gate in found] for truth in truths]).reshape(len(truths), len(found))
        pairs = zip(*linear_sum_assignment(overlaps * (overlaps >= MIN_IOU), maximize=True), strict=True)
        numbers = {i: j for i, j in pairs if overlaps[i, j] >= MIN_IOU}
        matches = {i: found[j] for i, j in numbers.items()}
        self.reported += sum(j in numbers.values() or in_valid_region(gate, valid) for j, gate in enumerate(found))
        for i, truth in enumerate(truths):
            self.widths.append(float(np.linalg.norm(truth[[1, 2]] - truth[[0, 3]], axis=1).mean()))
            # At 45 degrees of roll the top left corner is ambiguous, so take the best cyclic order.
            turns = [np.linalg.norm(np.roll(matches[i], k, 0) - truth, axis=1) for k in range(4) if i in matches]
            self.errors.append(min(turns, key=np.sum)[visible[i]] if turns else None)

    def plus(self, other: "GateScore") -> "GateScore":
        """Pool two scores."""
        return GateScore(self.widths + other.widths, self.errors + other.errors, self.reported + other.reported)

    def between(self, narrowest: float, widest: float) -> dict[str, Any]:
        """Return the figures of the gates whose opening is this wide."""
        chosen = [errors for width, errors in zip(self.widths, self.errors, strict=True) if narrowest <= width < widest]
        found = [errors for errors in chosen if errors is not None]
        corners = np.concatenate([np.empty(0), *found])
        return {
            "gates": len(chosen),
            "gates_found": round(len(found) / len(chosen), 4) if chosen else None,
            "corner_error_px": round(float(np.median(corners)), 2) if len(corners) else None,
        }

    def figures(self) -> dict[str, Any]:
        """Return the share found of gates that are not tiny, their median corner error, and the count of false ones."""
        matched = sum(errors is not None for errors in self.errors)
        return self.between(MIN_OPENING_PIXELS, np.inf) | {"false_gates": self.reported - matched}
