"""Self-training: real frames, labelled by a detector and cleaned by what is known of a gate's shape."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import BeforeValidator, ValidationInfo

from gateseg.core.bundled import locate
from gateseg.core.config import base_folder
from gateseg.core.files import checksum
from gateseg.data.sample import Sample
from gateseg.data.sources import Context, Job
from gateseg.gates.detector import Detection, Detector
from gateseg.gates.sources.recordings import Recordings
from gateseg.geometry.corners import labels_from_corners
from gateseg.geometry.edges import Labels
from gateseg.geometry.polylines import join
from gateseg.geometry.raster import rasterise

SURE = 0.6  # the confidence of a gate that is taken as a label
BAND_WIDTH = 0.04  # of the frame's width: around a gate's edge, where it is taught or, if it is doubtful, left out


def _locate_model(name: str | Path, info: ValidationInfo) -> Path:
    return locate("model", str(name), base_folder(info)).resolve()


class SelfLabelled(Recordings):
    """A `self-labelled` section of a recipe: a `recordings` section whose unlabelled frames a detector labels."""

    kind: Literal["self-labelled"] = "self-labelled"  # type: ignore[assignment]
    model: Annotated[Path, BeforeValidator(_locate_model)] | None = None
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
    """Return the sure gates as labels, and the pixels that they hold for, or None if there is no sure gate.

    A gate that the detector missed may be anywhere, so the labels hold only in a band along each sure gate's edge.
    """
    size = detection.frame_size
    sure = [gate for gate in detection.gates if gate.confidence >= SURE and gate.visible.all()]
    if not sure:
        return None
    doubtful = [gate.corners for gate in detection.gates if not any(gate is other for other in sure)]
    # The mask's own crest, where there is one, follows a lens's curves better than straight sides do.
    labels = labels_from_corners([gate.corners for gate in sure], size)
    labels = replace(labels, edges=join(gate.outline() for gate in sure))
    taught, left_out = (
        rasterise(edges, size, BAND_WIDTH * size[0]) > 0
        for edges in (labels.edges, labels_from_corners(doubtful, size).edges)
    )
    return labels, taught & ~left_out
