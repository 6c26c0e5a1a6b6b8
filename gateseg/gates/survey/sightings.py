"""What the detector saw in a flight, as arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from gateseg.core.images import rescale_points
from gateseg.gates.detector import Detection
from gateseg.gates.outputs import CONFIDENCE, CORNERS, MIN_CONFIDENCE, SHAPE, SHAPES, VISIBLE
from gateseg.geometry.camera import Camera
from gateseg.geometry.corners import corner_order
from gateseg.geometry.polylines import in_frame

MIN_USABLE_CONFIDENCE = 0.2  # a doubtful detection counts where the log expects a gate, and nowhere else
MIN_SEEN_CORNERS, MIN_CLEAR_CORNERS = 2, 3
MIN_SIDE_PX = 4.0

Found = list[tuple[np.ndarray, np.ndarray, float, str]]
"""A frame's gates: each one's corners in the calibration's pixels, which were seen, its confidence and its shape."""


def found_in(detection: Detection, camera: Camera) -> Found:
    """Return a detection's usable gates, the doubtful ones included."""
    outputs, found = detection.outputs, []
    if CORNERS in outputs:
        rows = zip(*(outputs[name][0] for name in (CORNERS, VISIBLE, CONFIDENCE, SHAPE)), strict=True)
        gates = [(c * camera.size - 0.5, v >= 0.5, float(p), SHAPES[s.argmax()]) for c, v, p, s in rows]
    else:
        size = detection.frame_size
        gates = [
            (rescale_points(g.corners, size, camera.size), g.visible, g.confidence, g.shape) for g in detection.gates
        ]
    for corners, visible, confidence, shape in gates:
        if confidence >= MIN_USABLE_CONFIDENCE and side_lengths(corners) >= MIN_SIDE_PX:
            order, visible = corner_order(corners), visible & in_frame(corners, camera.size)
            if visible.sum() >= MIN_SEEN_CORNERS and camera.unproject(corners, extrapolate=True)[1].all():
                found.append((corners[order], visible[order], confidence, shape))
    return found


def side_lengths(corners: np.ndarray) -> np.ndarray:
    """Return the mean side of each quadrilateral, (..., 4, D)."""
    return np.linalg.norm(corners - np.roll(corners, 1, -2), axis=-1).mean(-1)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale vectors, (..., 3), to length 1."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


@dataclass(frozen=True)
class Sightings:
    """A row for each detected gate, in the order of the frames."""

    frame: np.ndarray
    corners: np.ndarray
    """(S, 4, 2), clockwise."""
    rays: np.ndarray
    """(S, 4, 3): the corners' directions in camera axes."""
    visible: np.ndarray
    confidence: np.ndarray
    shape: np.ndarray

    @classmethod
    def collect(cls, frames: Mapping[int, Found], camera: Camera) -> "Sightings":
        """Join the gates of frames, which are given by their numbers."""
        rows = [(number, *gate) for number in sorted(frames) for gate in frames[number]]
        frame, corners, visible, confidence, shape = ([row[column] for row in rows] for column in range(5))
        pixels = np.array(corners, float).reshape(-1, 4, 2)
        rays = camera.unproject(pixels.reshape(-1, 2), extrapolate=True)[0].reshape(-1, 4, 3)
        seen = np.array(visible, bool).reshape(-1, 4)
        return cls(np.array(frame, int), pixels, rays, seen, np.array(confidence, float), np.array(shape, object))

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, rows: np.ndarray) -> "Sightings":
        return Sightings(*(getattr(self, column.name)[rows] for column in fields(self)))

    @cached_property
    def confident(self) -> np.ndarray:
        """Which of them the detector reports as gates."""
        return self.confidence >= MIN_CONFIDENCE

    @cached_property
    def clear(self) -> np.ndarray:
        """Which are confident, and show all four sides. Only those can start a fit or add a gate."""
        return self.confident & (self.visible.sum(1) >= MIN_CLEAR_CORNERS)

    @cached_property
    def centres(self) -> np.ndarray:
        """(S, 3): roughly where each gate's centre is in camera axes, in units of the gate's size.

        The range comes from the longer pair of sides, since a slanted view shortens the other pair.
        """
        a, b, c, d = self.rays.transpose(1, 0, 2)
        direction = unit(np.cross(np.cross(a, c), np.cross(b, d)))  # where the diagonals cross
        direction *= np.sign((direction * (a + c)).sum(1, keepdims=True))
        chords = np.linalg.norm(self.rays - np.roll(self.rays, 1, 1), axis=2)
        corner_range = 2 / np.maximum(chords[:, :2] + chords[:, 2:], 1e-6).max(1)
        return direction * (corner_range * np.einsum("sck,sk->s", self.rays, direction) / 4)[:, None]
