"""Scoring a detector, alone or beside a baseline, and finding its best and worst frames."""

from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gateseg.core.errors import InputError
from gateseg.core.images import Size, size_of
from gateseg.core.outputs import output_folder
from gateseg.core.progress import track
from gateseg.data.sample import Sample
from gateseg.gates.detector import Detection, Detector
from gateseg.gates.scoring.cases import Case, DiverseCases, Result, shrunk
from gateseg.gates.scoring.edges import TOLERANCE, EdgeCounts, count_edges, labelled_lines
from gateseg.gates.scoring.frame_sets import FrameSet, open_sets
from gateseg.gates.scoring.gate_f1 import GateCounts, box_corners, match_gates
from gateseg.gates.scoring.robustness import robustness
from gateseg.gates.scoring.unlabelled import FootageReview
from gateseg.gates.scoring.whole_gates import GateScore
from gateseg.geometry.corners import labels_from_corners
from gateseg.geometry.edges import Labels
from gateseg.io.drawing import contact_sheet
from gateseg.io.images import save_image

SHOWN = 8
EDGE_WEIGHT = 0.01  # the most that a frame's edges add to its rank, in gates: they only break ties


@dataclass
class Score:
    """How a detector did on a set. Unlabelled frames are shown, and not counted."""

    name: str
    real: bool
    tolerance: float
    gate_counts: GateCounts = field(default_factory=GateCounts)
    counts: EdgeCounts = field(default_factory=EdgeCounts)
    gates: GateScore = field(default_factory=GateScore)
    baseline: "Score | None" = None
    """How `general` did on the same frames."""
    best: list[Case] = field(default_factory=list)
    worst: list[Case] = field(default_factory=list)
    footage: FootageReview | None = None
    """What the unlabelled frames showed, if there were any."""

    @property
    def images(self) -> int:
        """The frames that were scored. Those with only boxes count for gates, and not for edges."""
        return self.gate_counts.images

    def add(self, sample: Sample, labels: Labels | None, lines: np.ndarray | None, detection: Detection) -> Result:
        """Count one frame, if it has `labels`. `lines` are its `labelled_lines`, or None if the labels are boxes."""
        if labels is None:
            return Result(detection)
        detected, edges = [gate.corners for gate in detection.gates], EdgeCounts()
        match = match_gates(detected, labels.corners, size_of(sample.image), lines is None, sample.valid)
        if lines is not None:
            self.gates.add(labels, detected, sample.valid)
            edges = count_edges(detection.mask, lines, self.tolerance, sample.valid)
        self.gate_counts, self.counts = self.gate_counts.plus(match.counts), self.counts.plus(edges)
        return Result(detection, match, edges)

    def figures(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        scores = {key: round(value, 4) for key, value in self.counts.figures().items()} if self.counts.images else {}
        kind = "real" if self.real else "generated"
        return {
            "name": self.name,
            "kind": kind,
            "images": self.images,
            **self.gate_counts.figures(),
            "tolerance": self.tolerance,
            **scores,
            **self.gates.figures(),
            **({"general": self.baseline.figures()} if self.baseline else {}),
        }


def evaluate(
    detector: Detector,
    frames: FrameSet,
    tolerance: float = TOLERANCE,
    quiet: bool = False,
    baseline: Detector | None = None,
    shown: int = 0,
) -> Score:
    """Score a detector on a set, with `tolerance` in the frames' own pixels, and any `baseline` in the same pass.

    It keeps the `shown` best and worst frames. If any are to be shown, unlabelled frames are reviewed too.
    """
    score, other = (Score(frames.name, frames.real, tolerance) for _ in range(2))
    best, worst, footage = DiverseCases(shown, frames.count), DiverseCases(shown, frames.count), None
    samples = frames.samples() if quiet else track(frames.samples(), f"scoring {frames.name}", frames.count)
    for number, sample in enumerate(samples):
        size = size_of(sample.image)
        labels = sample.labels if sample.boxes is None or sample.labels else _as_labels(sample.boxes, size)
        if labels is None and not shown:
            continue
        lines = labelled_lines(sample.labels.edges, size) if sample.labels else None
        result = score.add(sample, labels, lines, detector(sample.image))
        compared = other.add(sample, labels, lines, baseline(sample.image)) if baseline else None
        if not shown:
            continue
        time = frames.times.get(sample.name)
        case = Case(sample.name, number, time, shrunk(sample.image), size, labels, result, compared)
        if result.match is None:
            footage = footage or FootageReview(frames.count)
            footage.add(case)
            continue
        gates, edges = result.match.counts, result.edges
        wrong = (edges.errors + 1) / (edges.errors + edges.found + 2)
        best.add(case, max(gates.found - gates.errors, 0) + EDGE_WEIGHT * (1 - wrong))
        worst.add(case, gates.errors + EDGE_WEIGHT * wrong)
    score.best, score.worst, score.footage = best.chosen(), worst.chosen(), footage
    score.baseline = other if baseline else None
    return score


def _as_labels(boxes: np.ndarray, size: Size) -> Labels:
    return labels_from_corners(list(box_corners(boxes)), size)


def evaluate_path(
    detector: Detector,
    path: Path,
    tolerance: float = TOLERANCE,
    out: Path | None = None,
    overwrite: bool = False,
    robust: bool = False,
    **labelling: Any,
) -> dict[str, Any]:
    """Score a detector on a path's frames, pooled and by set. Write `worst.jpg` and `best.jpg` to `out`.

    `labelling` is as for `open_sets`.
    """
    sets = open_sets(path, detector.info.provenance.get("dataset_digest"), **labelling)
    with output_folder(out, "eval") if out else nullcontext() as folder:
        if folder:
            folder.claim(["worst.jpg", "best.jpg"], overwrite)
        scores = [evaluate(detector, frames, tolerance, shown=SHOWN if out else 0) for frames in sets]
        if folder and any(score.images for score in scores):
            for kind in "worst", "best":
                pictures = [case.annotated() for score in scores for case in getattr(score, kind)]
                save_image(folder.path / f"{kind}.jpg", contact_sheet(pictures))
    pooled = Score(path.resolve().name, all(score.real for score in scores), tolerance)
    for score in scores:
        pooled.counts, pooled.gates = pooled.counts.plus(score.counts), pooled.gates.plus(score.gates)
        pooled.gate_counts = pooled.gate_counts.plus(score.gate_counts)
    if not pooled.images:
        raise InputError(
            f"{path}: no labelled frames to score. Give a corners.csv, a boxes.csv or --labels, "
            "or look at `gateseg predict`'s overlays."
        )
    result = pooled.figures() | {"sets": [score.figures() for score in scores if score.images]}
    result["skipped"] = [message for frames in sets for message in frames.skipped()]
    if robust and not pooled.counts.images:
        raise InputError(f"{path}: --robustness scores edges, and boxes give none. Leave it out.")
    return result | {"robustness": robustness(detector, sets, tolerance)} if robust else result
