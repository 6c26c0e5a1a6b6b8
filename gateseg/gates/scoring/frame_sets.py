"""The frames that a detector is scored on: datasets, and footage with or without labels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gateseg.core.config import validate
from gateseg.core.errors import InputError
from gateseg.core.images import size_of
from gateseg.core.progress import log
from gateseg.data.sample import Sample
from gateseg.data.store import MANIFEST, Dataset, spread
from gateseg.gates.scoring.sampling import sample_frames
from gateseg.gates.sources.footage import Footage
from gateseg.gates.sources.recordings import read_frames
from gateseg.geometry.edges import Labels
from gateseg.io.images import decode_image, warn_skipped
from gateseg.io.labels.annotation import Annotation
from gateseg.io.labels.finding import corner_table
from gateseg.io.video.files import Frames


@dataclass(frozen=True)
class FrameSet:
    """Frames to score a detector on."""

    name: str
    real: bool
    count: int
    samples: Callable[[], Iterator[Sample]]
    skipped: Callable[[], list[str]] = list
    """Gives a message for each frame that could not be read, once `samples` is exhausted."""
    times: dict[str, float] = field(default_factory=dict)
    """Seconds into an unlabelled video, by the frame's name."""


def open_sets(
    path: Path,
    trained_on: str | None = None,
    most: int | None = None,
    unlabelled: int = 0,
    rest_negative: bool = False,
    **labelling: Any,
) -> list[FrameSet]:
    """Open a dataset (a set for each source), or frames, which are labelled just as an import would label them.

    Of the dataset whose digest is `trained_on`, only the validation samples are taken, and `most` of each source.
    Of other frames that have no labels, `unlabelled` are taken at most, evenly spaced.
    `rest_negative` and `labelling` are settings of `Footage`.
    """
    has_labels = any(labelling.values()) or corner_table(path)
    if not (path / MANIFEST).exists() or (has_labels and not any(path.glob("*.arrow"))):
        if not path.exists() or not (has_labels or rest_negative):
            return [_unlabelled(path, unlabelled)]
        footage = validate(Footage, {"path": path, "rest_negative": rest_negative, **labelling}, path)
        return [_labelled(footage, unlabelled)]
    if any(labelling.values()):
        raise InputError(f"{path}: a dataset holds its own labels. Leave out --labels, --masks and --category.")
    dataset = Dataset(path)
    dataset.verify()
    split = dataset.split() if dataset.manifest.digest == trained_on else None

    def load(index: int) -> Sample:
        sample = dataset[index]
        return replace(sample, labels=Labels()) if rest_negative and sample.labels is None else sample

    sets = []
    for source, entry in dataset.manifest.sources.items():
        indices = split[source][1] if split else dataset.indices(source)
        chosen = spread(indices, most or len(indices))
        if chosen:
            name = f"{source} (validation)" if split else source
            sets.append(FrameSet(name, entry.real, len(chosen), partial(map, load, chosen)))
    return sets


def _unlabelled(path: Path, most: int) -> FrameSet:
    frames = Frames(path)
    # Read now: decoding a long video takes time that a build's budget must include.
    chosen = sample_frames(frames, most) if most else []

    def samples() -> Iterator[Sample]:
        return (Sample(decode_image(frame.jpeg), None, name=frame.name) for frame in chosen)

    times = {frame.name: frame.time for frame in chosen if frame.time is not None}
    return FrameSet(path.resolve().name, True, len(chosen), samples, frames.skipped.copy, times)


def _labelled(footage: Footage, most_unlabelled: int) -> FrameSet:
    inventory = footage.inventory
    scored = [ref.labelled or number in inventory.boxed for number, ref in enumerate(inventory.refs)]
    unlabelled = np.flatnonzero(np.logical_not(scored))
    if len(unlabelled):
        log.warning(
            "%s: %d frames are unlabelled, and are not scored. If they show no gate, add --rest-negative.",
            footage.path,
            len(unlabelled),
        )
    shown = set(spread(unlabelled, most_unlabelled))
    refs = [ref for number, ref in enumerate(inventory.refs) if scored[number] or number in shown]
    boxed = {
        (ref.entry.sequence, ref.entry.name): inventory.boxed[n]
        for n, ref in enumerate(inventory.refs)
        if n in inventory.boxed
    }
    only_boxes = bool(boxed) and not any(
        isinstance(ref.labeller, Annotation) and ref.labeller.has_shapes for ref in refs
    )
    skipped: list[str] = []

    def samples() -> Iterator[Sample]:
        skipped[:] = inventory.skipped
        for sample, _ in read_frames(refs, skipped):
            if annotation := boxed.get((sample.sequence, sample.name)):
                try:
                    boxes, valid = annotation.box_labels(size_of(sample.image))
                except InputError as error:
                    skipped.append(f"{sample.name}: {error}")
                    continue
                sample = replace(sample, boxes=boxes, valid=valid)
            elif only_boxes and sample.labels:  # a negative, to be judged as the set's other frames are
                sample = replace(sample, labels=None, boxes=np.empty((0, 2, 2)))
            yield sample
        warn_skipped(skipped)

    return FrameSet(footage.path.name, True, len(refs), samples, skipped.copy)
