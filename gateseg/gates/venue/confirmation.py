"""Which of a detector's guesses in a clip are gates: those of the right shape that the other frames bear out."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from statistics import fmean

import cv2
import numpy as np

from gateseg.gates.detected import DetectedGate
from gateseg.gates.scoring.whole_gates import iou

# A track is confirmed by its best and its mean confidence. Its weaker detections then become labels too.
BEST_CONFIDENCE, MEAN_CONFIDENCE, LABEL_CONFIDENCE = 0.7, 0.45, 0.2
LONE_CONFIDENCE = 0.8  # in a frame that has no neighbour to be checked against
TRACK_IOU = 0.45
MIN_CORRELATION = 0.75  # between a frame and its neighbour, once aligned. Below it, they show different views
_LOOK_ALIKE = {"rectangle", "rounded"}, {"round", "octagon", "hexagon"}  # from afar


@dataclass
class Findings:
    """What is known of one frame's gates."""

    confirmed: list[DetectedGate] = field(default_factory=list)
    doubtful: list[DetectedGate] = field(default_factory=list)
    """The other guesses, and where those of the neighbouring frames would be."""


def confirm(
    frames: Sequence[np.ndarray], guesses: Sequence[Sequence[DetectedGate]], shapes: Collection[str]
) -> list[Findings]:
    """Sort each frame's guesses, given the most confident first. `shapes` are the designs', or empty for any."""
    findings, has_neighbour = [Findings() for _ in frames], [False] * len(frames)
    track_of = {(frame, n): [(frame, gate)] for frame, gates in enumerate(guesses) for n, gate in enumerate(gates)}
    greys = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames]
    for before, after in pairwise(range(len(frames))):
        if (forwards := _flow(greys[before], greys[after])) is None:
            continue
        has_neighbour[before] = has_neighbour[after] = True
        moved = [_moved(gate, forwards) for gate in guesses[before]]
        findings[after].doubtful += moved
        if (backwards := _flow(greys[after], greys[before])) is not None:
            findings[before].doubtful += [_moved(gate, backwards) for gate in guesses[after]]
        free = dict(enumerate(guesses[after]))
        for n, gate in enumerate(moved):
            overlaps = {m: iou(gate.corners, other.corners) for m, other in free.items()}
            if (m := next((m for m, overlap in overlaps.items() if overlap >= TRACK_IOU), None)) is not None:
                track_of[after, m] = track_of[before, n]
                track_of[after, m].append((after, free.pop(m)))

    for track in {id(track): track for track in track_of.values()}.values():
        confidences = [gate.confidence for _, gate in track]
        if len(track) > 1:
            sure = max(confidences) >= BEST_CONFIDENCE and fmean(confidences) >= MEAN_CONFIDENCE
        else:
            sure = confidences[0] >= LONE_CONFIDENCE and not has_neighbour[track[0][0]]
        shape = _design_shape(max((gate for _, gate in track), key=lambda gate: gate.confidence).shape, shapes)
        for frame, gate in track:
            convex = cv2.isContourConvex(gate.corners.astype(np.float32))
            if sure and shape and convex and gate.confidence >= LABEL_CONFIDENCE:
                findings[frame].confirmed.append(replace(gate, shape=shape))
            else:
                findings[frame].doubtful.append(gate)
    return findings


def _design_shape(seen: str, shapes: Collection[str]) -> str | None:
    """Return the shape of the design that a detection may be of."""
    if not shapes or seen in shapes:
        return seen
    return min((shape for group in _LOOK_ALIKE if seen in group for shape in group if shape in shapes), default=None)


def _flow(first: np.ndarray, second: np.ndarray) -> np.ndarray | None:
    """Return how each pixel moves from one grey frame to the other, (H, W, 2), unless they are unrelated."""
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST).calc(first, second, None)  # type: ignore[call-overload]
    places = (flow + np.indices(first.shape)[::-1].transpose(1, 2, 0)).astype(np.float32)
    aligned = cv2.remap(second, places[..., 0], places[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return flow if cv2.matchTemplate(first, aligned, cv2.TM_CCOEFF_NORMED)[0, 0] >= MIN_CORRELATION else None


def _moved(gate: DetectedGate, flow: np.ndarray) -> DetectedGate:
    """Move a gate as its frame moves. What shows through its opening moves otherwise."""
    centre = gate.corners.mean(0)
    points = (centre + 1.08 * (gate.outline() - centre)).astype(np.float32)
    steps = cv2.remap(flow, points[:, :1], points[:, 1:], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)[:, 0]
    motion = cv2.estimateAffinePartial2D(points, points + steps, method=cv2.LMEDS)[0]
    return gate if motion is None else replace(gate, corners=gate.corners @ motion[:, :2].T + motion[:, 2])
