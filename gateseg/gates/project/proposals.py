"""Proposing a photo's gates: `general-large` finds the openings, and the photo's edges give the frames."""

from contextlib import suppress
from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from gateseg.core.errors import InputError
from gateseg.gates.detected import DetectedGate
from gateseg.gates.detector import Detector
from gateseg.gates.project.edge_fit import fit_frame
from gateseg.gates.project.marks import Marks
from gateseg.gates.project.photo import Photo, Plane
from gateseg.geometry.gates import MOST_OPENINGS
from gateseg.geometry.outlines import OUTLINES
from gateseg.geometry.polylines import in_frame

MODEL = "general-large"
MOST_PROPOSALS = 4
VIEW_SIDE = 512  # pixels of each view that the detector is given
CLOSE_VIEWS = 1.7, 2.3, 3.2  # the sides of the views that place an opening, over its own size
SAME_GATE = 0.2  # the most that two detections' corners differ, on average, as a share of the opening


@cache
def _detector() -> Detector:
    return Detector(MODEL)


def detect(image: np.ndarray) -> list[DetectedGate]:
    """Return the gates in an RGB picture."""
    return _detector()(image).gates


def propose(photo: Photo, shape: str | None = None, most: int = MOST_PROPOSALS) -> list[Marks]:
    """Return marks for the gates in a photo, the likeliest subject first. `shape` is theirs, if it is known."""
    size = np.array(photo.size, float)
    # A gate that fills the photo is found in a wider view, and a small or thin one in a closer view.
    views = [(size / 2, size), (size / 2, np.full(2, 1.4 * size.max()))]
    views += [(size * (x, y), 0.6 * size) for x, y in [(0.5, 0.5), (0.3, 0.3), (0.7, 0.3), (0.3, 0.7), (0.7, 0.7)]]
    found = [gate for centre, sides in views for gate in _look(photo, centre, sides)]
    gates: list[DetectedGate] = []
    for gate in sorted(found, key=lambda gate: -gate.confidence):
        if not any(_same(gate, other) for other in gates):
            gates.append(gate)
    gates.sort(key=lambda gate: -_prominence(photo, gate))
    gates = sorted((_placed(photo, gate) for gate in gates[: 2 * MOST_PROPOSALS]), key=lambda g: -_prominence(photo, g))
    proposals = []
    for gate in gates[:most]:
        likely = gate.shape if gate.shape in OUTLINES else "rectangle"
        with suppress(InputError):  # its corners are no gate's
            frame = fit_frame(
                Plane.through(photo, OUTLINES[likely], gate.corners), likely, [shape] if shape else OUTLINES
            )
            marks = Marks(frame.outer.round(1), frame.inner.round(1), frame.shape)
            proposals.append(_with_neighbours(photo, marks, gates))
    return proposals


def _look(photo: Photo, centre: np.ndarray, sides: np.ndarray) -> list[DetectedGate]:
    """Detect in a part of the photo. What lies beyond the photo is black."""
    first, step = centre - sides / 2, sides / VIEW_SIDE
    grid = first + step * np.indices((VIEW_SIDE, VIEW_SIDE))[::-1].transpose(1, 2, 0)
    colours, seen = photo.sample(grid, step.min())
    return [replace(gate, corners=first + step * gate.corners) for gate in detect(colours * seen[..., None])]


def _side(gate: DetectedGate) -> float:
    return float(np.sqrt(cv2.contourArea(gate.corners.astype(np.float32))))


def _same(gate: DetectedGate, other: DetectedGate) -> bool:
    return bool(np.linalg.norm(gate.corners - other.corners, axis=1).mean() < SAME_GATE * _side(gate))


def _prominence(photo: Photo, gate: DetectedGate) -> float:
    """Score how likely a gate is to be what the photo was taken of: sure, large and whole."""
    return gate.confidence**3 * _side(gate) * float(in_frame(gate.corners, photo.size).mean())


def _placed(photo: Photo, gate: DetectedGate) -> DetectedGate:
    """Detect a gate again in views centred on it, and average them. A view that misses it lowers its confidence."""
    centre, extent = gate.corners.mean(0), np.full(2, np.ptp(gate.corners, axis=0).max())
    again = [gate]
    for scale in CLOSE_VIEWS:
        again += [other for other in _look(photo, centre, scale * extent) if _same(gate, other)][:1]
    shapes = [one.shape for one in again]
    return replace(
        gate,
        corners=np.median([one.corners for one in again], axis=0),
        confidence=sum(one.confidence for one in again) / (len(CLOSE_VIEWS) + 1),
        shape=max(shapes, key=shapes.count),
    )


def _with_neighbours(photo: Photo, marks: Marks, gates: list[DetectedGate]) -> Marks:
    """Count the openings of a double gate or ladder: those of the same size, on its plane, one shared bar apart."""
    outline = OUTLINES[marks.shape]
    plane = Plane.through(photo, outline, marks.inner)
    borders = np.abs(plane.locate(marks.outer) + outline.corners) / np.abs(outline.corners)
    pitch = 2 + np.median(borders)
    others = np.array([plane.locate(gate.corners) + outline.corners for gate in gates])
    counts = [1, 1]
    for axis, sign in (0, 1), (0, -1), (1, 1), (1, -1):
        step, steps = sign * pitch * np.eye(2)[axis], 1
        while (np.linalg.norm(others - steps * step, axis=2).mean(1) < SAME_GATE * (1 + steps)).any():
            steps += 1
        counts[axis] += steps - 1
    return replace(marks, columns=min(counts[0], MOST_OPENINGS), rows=min(counts[1], MOST_OPENINGS))
