"""Frames that are kept to be shown, and choosing a few that are both important and unlike each other."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from gateseg.core.images import Size, rescale_points, resize, size_of
from gateseg.gates.detector import Detection
from gateseg.gates.scoring.edges import EdgeCounts
from gateseg.gates.scoring.gate_f1 import GateMatch
from gateseg.geometry.edges import Labels
from gateseg.io.drawing import annotate, fit

KEPT_PIXELS = 1280  # the longer side of a frame that is kept
THUMBNAIL = 8, 8
DISTINCT_LEVELS = 25  # frames whose thumbnails differ by this much on average count as wholly different
CANDIDATES = 3  # held for each frame that is finally chosen


def shrunk(image: np.ndarray, longest: int = KEPT_PIXELS) -> np.ndarray:
    """Return a picture whose longer side is no more than this."""
    return resize(image, fit(size_of(image), longest)) if max(size_of(image)) > longest else image


class Result(NamedTuple):
    """What one detector made of a frame. An unlabelled frame has no `match`."""

    detection: Detection
    match: GateMatch | None = None
    edges: EdgeCounts = EdgeCounts()


@dataclass(frozen=True)
class Case:
    """A frame, with its labels and results."""

    name: str
    number: int
    """Its place in its set."""
    time: float | None
    picture: np.ndarray
    size: Size
    """The frame's own, which labels and gates refer to. The picture may be smaller."""
    labels: Labels | None
    result: Result
    baseline: Result | None = None

    @cached_property
    def appearance(self) -> np.ndarray:
        """A thumbnail, less its mean, so that a change of exposure does not make a new view."""
        thumbnail = resize(self.picture, THUMBNAIL).astype(float).ravel()
        return thumbnail - thumbnail.mean()

    def annotated(self) -> np.ndarray:
        """Return a small picture with the mask and the labels drawn on."""
        labels = self.labels and replace(
            self.labels, edges=rescale_points(self.labels.edges, self.size, size_of(self.picture))
        )
        return annotate(self.picture, labels, self.result.detection.mask)


class DiverseCases:
    """Chooses `count` of a stream of about `total` frames, in constant memory.

    A frame's value is its weight times its distance, from 0 to 1, to the nearest frame of greater weight. Frames are
    close if they look alike, or are neighbours in the stream. The candidate of least value is the one dropped.
    """

    def __init__(self, count: int, total: int) -> None:
        self._count, self._neighbourhood = count, max(1, total / max(1, 2 * count))
        self._candidates: list[tuple[float, Case]] = []

    def add(self, case: Case, weight: float) -> None:
        """Offer a frame. Weights are above 0."""
        self._candidates.append((weight, case))
        self._candidates.sort(key=lambda candidate: -candidate[0])
        self._candidates = self._reduced(CANDIDATES * self._count)

    def chosen(self) -> list[Case]:
        """Return the frames, the greatest weight first."""
        return [case for _, case in self._reduced(self._count)]

    def _reduced(self, count: int) -> list[tuple[float, Case]]:
        kept = self._candidates.copy()
        while len(kept) > count:
            looks, numbers = np.array([case.appearance for _, case in kept]), np.array([c.number for _, c in kept])
            # The 1 keeps neighbours apart in footage that never changes.
            unlike = (1 + cdist(looks, looks, "cityblock") / looks.shape[1]) / DISTINCT_LEVELS
            apart = np.abs(numbers[:, None] - numbers) / self._neighbourhood
            distances = unlike.clip(max=1) * apart.clip(max=1) ** 2
            nearest = distances.min(1, where=np.tri(len(kept), k=-1, dtype=bool), initial=1)
            del kept[int(np.argmin(nearest * [weight for weight, _ in kept]))]
        return kept
