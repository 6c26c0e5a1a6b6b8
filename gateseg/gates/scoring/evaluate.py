"""Scoring a detector, and finding its best and worst frames."""

import heapq
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gateseg.core.errors import InputError
from gateseg.core.images import Size, size_of
from gateseg.core.outputs import output_folder
from gateseg.core.progress import track
from gateseg.gates.detector import Detector
from gateseg.gates.scoring.edges import TOLERANCE, EdgeCounts, count_edges, labelled_lines
from gateseg.gates.scoring.frame_sets import UNLABELLED_SHOWN, FrameSet, open_sets
from gateseg.gates.scoring.gate_f1 import GateCounts, box_corners, count_gates
from gateseg.gates.scoring.robustness import robustness
from gateseg.gates.scoring.whole_gates import GateScore
from gateseg.geometry.corners import labels_from_corners
from gateseg.geometry.edges import Labels
from gateseg.io.drawing import annotate, contact_sheet
from gateseg.io.images import save_image

SHOWN = 8


class Picture(NamedTuple):
    """A frame with its prediction and labels drawn on."""

    caption: str
    image: np.ndarray


@dataclass
class Score:
    """How a detector did on a set. Unlabelled frames are shown, and not counted."""

    name: str
    real: bool
    tolerance: float
    gate_counts: GateCounts = field(default_factory=GateCounts)
    counts: EdgeCounts = field(default_factory=EdgeCounts)
    gates: GateScore = field(default_factory=GateScore)
    best: list[Picture] = field(default_factory=list)
    worst: list[Picture] = field(default_factory=list)
    unlabelled: list[Picture] = field(default_factory=list)

    @property
    def images(self) -> int:
        """The frames that were scored. Those with only boxes count for gates, and not for edges."""
        return self.gate_counts.images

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
        }


def evaluate(detector: Detector, frames: FrameSet, tolerance: float = TOLERANCE, quiet: bool = False) -> Score:
    """Score a detector on a set, with `tolerance` in the frames' own pixels."""
    score = Score(frames.name, frames.real, tolerance)
    best: list[tuple[tuple[int, float], int, Picture]] = []
    worst: list[tuple[tuple[int, float], int, Picture]] = []
    samples = frames.samples() if quiet else track(frames.samples(), f"scoring {frames.name}", frames.count)
    for number, sample in enumerate(samples):
        if sample.labels is None and sample.boxes is None:
            if len(score.unlabelled) < UNLABELLED_SHOWN:
                score.unlabelled.append(Picture(sample.name, annotate(sample.image, None, detector(sample.image).mask)))
            continue
        detection, size = detector(sample.image), size_of(sample.image)
        mask, detected = detection.mask, [gate.corners for gate in detection.gates]
        labels = sample.labels or _as_labels(sample.boxes, size)
        gates = count_gates(detected, labels.corners, size, sample.labels is None, sample.valid)
        score.gate_counts = score.gate_counts.plus(gates)
        caption, counts = (
            f"{sample.name}: {gates.false} gates false, {gates.required - gates.found} missed",
            EdgeCounts(),
        )
        if sample.labels:
            score.gates.add(labels, detected, sample.valid)
            counts = count_edges(mask, labelled_lines(labels.edges, size), tolerance, sample.valid)
            score.counts = score.counts.plus(counts)
            caption += f"; {counts.predicted - counts.right} px false, {counts.labelled - counts.found} missed"
        # By gates first, and then by edge pixels
        ranks = (gates.found - gates.errors, counts.found / (counts.errors + 20)), (gates.errors, counts.errors)
        for heap, rank in zip((best, worst), ranks, strict=True):
            if len(heap) < SHOWN or rank > heap[0][0]:
                entry = rank, number, Picture(caption, annotate(sample.image, labels, mask))
                (heapq.heappush if len(heap) < SHOWN else heapq.heapreplace)(heap, entry)
    score.best, score.worst = ([entry[2] for entry in sorted(heap, reverse=True)] for heap in (best, worst))
    return score


def _as_labels(boxes: np.ndarray | None, size: Size) -> Labels:
    assert boxes is not None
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
        scores = [evaluate(detector, frames, tolerance) for frames in sets]
        if folder and any(score.images for score in scores):
            for kind in "worst", "best":
                pictures = [shown.image for score in scores for shown in getattr(score, kind)]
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
