"""Self-training: real frames, pseudo-labelled with the gates that a detector is sure of."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from gateseg.core.files import checksum
from gateseg.core.images import rescale_points, size_of
from gateseg.data.sample import Sample
from gateseg.data.sources import Context, Job
from gateseg.gates.detected import DetectedGate
from gateseg.gates.detector import Detection, Detector
from gateseg.gates.sources.logged_footage import ModelReference
from gateseg.gates.sources.recordings import Recordings
from gateseg.geometry.corners import labels_from_corners
from gateseg.geometry.edges import Labels
from gateseg.geometry.polylines import closed, join
from gateseg.geometry.raster import rasterise

RIDGE_REACH = 0.15  # how far from an outline the mask is searched, as a share of its radius
MIN_RIDGE = 0.3  # the confidence that counts as an edge there
MIN_CONFIDENCE = 0.6  # of a gate that becomes a label
BAND_WIDTH = 0.04  # of the frame's width: the band along an edge that is supervised, or ignored if uncertain


class SelfLabelled(Recordings):
    """A `self-labelled` section of a recipe: a `recordings` section whose unlabelled frames a detector labels."""

    kind: Literal["self-labelled"] = "self-labelled"  # type: ignore[assignment]
    model: ModelReference | None = None
    """The detector: best an earlier build for the same gate, and by default the bundled one."""

    def plan(self, context: Context) -> tuple[dict[str, str], list[Job]]:
        model = Detector(self.model).path
        fingerprints, jobs = super().plan(context)
        jobs = [Job(job.count, partial(_samples, model, context.name, job.make)) for job in jobs]
        return fingerprints | {str(model): checksum(model)}, jobs


def _samples(
    model: Path, source: str, make: Callable[[list[str]], Iterable[Sample]], skipped: list[str]
) -> Iterator[Sample]:
    detector = Detector(model, threads=1)
    for sample in make(skipped):
        if sample.labels is None and (found := pseudo_labels(detector(sample.image))):
            labels, valid = found
            sample = replace(sample, labels=labels, valid=valid if sample.valid is None else valid & sample.valid)
        # One sequence is never split, so a detector's guesses are never scored as if they were the truth.
        yield replace(sample, sequence=source)


def pseudo_labels(detection: Detection) -> tuple[Labels, np.ndarray] | None:
    """Return the confident gates as labels, and their valid pixels, or None if there is no such gate.

    A gate that the detector missed may be anywhere, so only a band along each confident gate's edge is valid.
    """
    size = detection.frame_size
    confident = [gate for gate in detection.gates if gate.confidence >= MIN_CONFIDENCE and gate.visible.all()]
    if not confident:
        return None
    uncertain = [gate.corners for gate in detection.gates if not any(gate is other for other in confident)]
    # The mask's own ridge line, where there is one, follows a lens's curves better than straight sides do.
    outlines = [_on_ridge(gate, detection) for gate in confident]
    corners = [
        outline[np.linalg.norm(outline[:, None] - gate.corners, axis=2).argmin(0)]
        for gate, outline in zip(confident, outlines, strict=True)
    ]
    labels, edges = labels_from_corners(corners, size), join(map(closed, outlines))
    labels = replace(labels, edges=edges, shapes=np.array([gate.shape for gate in confident], object))
    supervised, left_out = (
        rasterise(edges, size, BAND_WIDTH * size[0]) > 0
        for edges in (labels.edges, labels_from_corners(uncertain, size).edges)
    )
    return labels, supervised & ~left_out


def _on_ridge(gate: DetectedGate, detection: Detection) -> np.ndarray:
    """Return a gate's outline, with each point moved in or out to where the mask is strongest, if it has an edge."""
    outline, centre = gate.outline(), gate.corners.mean(0)
    steps = np.linspace(-RIDGE_REACH, RIDGE_REACH, 31)
    tried = outline[:, None] + steps[:, None] * (outline - centre)[:, None]
    cells = rescale_points(tried, detection.frame_size, size_of(detection.mask)).astype(np.float32)
    strengths = cv2.remap(detection.mask, cells[..., 0], cells[..., 1], cv2.INTER_LINEAR)
    best = np.where(strengths.max(1) >= MIN_RIDGE, strengths.argmax(1), len(steps) // 2)
    return tried[np.arange(len(tried)), best]
