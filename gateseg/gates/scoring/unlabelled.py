"""What unlabelled footage can tell: where gates are detected, and which frames are most worth labelling."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gateseg.gates.detected import DetectedGate
from gateseg.gates.outputs import CONFIDENCE, CORNERS
from gateseg.gates.scoring.cases import Case, DiverseCases
from gateseg.gates.scoring.gate_f1 import MIN_SIDE, OPTIONAL_IOU
from gateseg.gates.scoring.whole_gates import iou

TO_LABEL, OVERVIEW = 10, 12  # frames
UNSURE = 0.2, 0.8  # confidences between which a proposal is called unsure
MIN_WEIGHT = 0.01  # so that frames without any doubt are still chosen for their variety


class Doubt(NamedTuple):
    """The reasons to label a frame."""

    proposals: np.ndarray
    """(N, 4, 2): the corners of all that the detector considered, whatever its confidence."""
    confidences: np.ndarray
    overlooked: list[DetectedGate]
    """The baseline's gates that the detector does not report."""

    @property
    def unsure(self) -> np.ndarray:
        """Which proposals could go either way."""
        return (self.confidences > UNSURE[0]) & (self.confidences < UNSURE[1])

    @property
    def weight(self) -> float:
        """A proposal adds 1 at a confidence of 0.5, and nothing at 0 or 1. An overlooked gate adds its confidence."""
        uncertainty = (4 * self.confidences * (1 - self.confidences)) ** 2  # squared, or many faint ones would win
        return MIN_WEIGHT + float(uncertainty.sum()) + sum(gate.confidence for gate in self.overlooked)


def doubt(case: Case) -> Doubt:
    """Return what is uncertain in a frame, leaving out gates too small to be scored."""
    detection = case.result.detection

    def large(corners: np.ndarray) -> np.ndarray:
        return np.ptp(corners.clip(0, case.size), axis=-2).min(-1) >= MIN_SIDE * max(case.size)

    proposals, confidences = np.empty((0, 4, 2)), np.empty(0)
    if CORNERS in detection.outputs:  # a model of gateseg 0.1 gives only a mask
        proposals, confidences = detection.outputs[CORNERS][0] * case.size - 0.5, detection.outputs[CONFIDENCE][0]
    others: Sequence[DetectedGate] = case.baseline.detection.gates if case.baseline else ()
    overlooked = [
        other
        for other in others
        if large(other.corners) and all(iou(other.corners, gate.corners) < OPTIONAL_IOU for gate in detection.gates)
    ]
    return Doubt(proposals[large(proposals)], confidences[large(proposals)], overlooked)


class FootageReview:
    """Counts over the unlabelled frames of a set of about `total`, and the frames to show."""

    def __init__(self, total: int) -> None:
        self.frames = self.with_gates = self.baseline_with_gates = self.doubtful = 0
        self._total, self._overview, self._to_label = total, dict[int, Case](), DiverseCases(TO_LABEL, total)

    def add(self, case: Case) -> None:
        """Take the next frame."""
        found = doubt(case)
        self.frames += 1
        self.with_gates += bool(case.result.detection.gates)
        self.baseline_with_gates += bool(case.baseline and case.baseline.detection.gates)
        self.doubtful += bool(found.unsure.any() or found.overlooked)
        self._overview.setdefault(case.number * OVERVIEW // self._total, case)
        self._to_label.add(case, found.weight)

    @property
    def overview(self) -> list[Case]:
        """Frames evenly spaced, whatever they show."""
        return list(self._overview.values())

    @property
    def to_label(self) -> list[Case]:
        """Frames that are uncertain and unlike each other, the most uncertain first."""
        return self._to_label.chosen()
