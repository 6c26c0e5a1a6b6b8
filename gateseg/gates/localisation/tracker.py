"""Identities for detected gates, from their motion in the picture alone."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from gateseg.core.errors import InputError
from gateseg.gates.detected import DetectedGate
from gateseg.gates.detector import Detection

# Lengths are in frame widths. A gate's size is the mean length of its sides.
CENTRE_ERROR, MIN_CENTRE_ERROR = 0.1, 0.004  # of a detection: a share of its size, and a length
SIZE_ERROR = 0.15  # of the logarithm of its size
START_SPEED, ACCELERATION = 0.8, 2.5  # a new gate's, per second; the change in speed over one second
GROWTH_ERROR = 2.0  # of the logarithm of the size, per second
MAX_DISTANCE = 16.0  # squared Mahalanobis distance, beyond which a detection is another gate
MAX_TRACKS = 64
_FORBIDDEN = 1e6


@dataclass(frozen=True)
class TrackedGate:
    """A detected gate, and which one it is."""

    id: int
    """The same in every frame. It is never given to another gate."""
    gate: DetectedGate
    frames: int
    """In how many it has been detected."""
    velocity: tuple[float, float]
    """Of its centre, in pixels a second."""


@dataclass
class _Track:
    """A Kalman filter at constant velocity. Points are complex numbers, and x and y share one covariance."""

    id: int
    centre: complex
    velocity: complex
    size: float
    seen: float
    variance: float
    covariance: float = 0.0
    speed_variance: float = START_SPEED**2
    frames: int = 1

    def predict(self, dt: float) -> None:
        noise = ACCELERATION**2 * dt
        self.centre += self.velocity * dt
        self.variance += dt * (2 * self.covariance + dt * (self.speed_variance + noise / 3))
        self.covariance += dt * (self.speed_variance + noise / 2)
        self.speed_variance += noise

    def cost(self, centre: complex, size: float, time: float) -> float:
        """Return twice the negative log likelihood of a detection."""
        spread, growth = self.variance + _variance(size), 2 * SIZE_ERROR**2 + (GROWTH_ERROR * (time - self.seen)) ** 2
        distance = abs(centre - self.centre) ** 2 / spread + math.log(size / self.size) ** 2 / growth
        return distance + math.log(spread * spread * growth) if distance < MAX_DISTANCE else _FORBIDDEN

    def correct(self, centre: complex, size: float, time: float) -> None:
        miss, spread = centre - self.centre, self.variance + _variance(size)
        gain, speed_gain = self.variance / spread, self.covariance / spread
        self.centre, self.velocity = self.centre + gain * miss, self.velocity + speed_gain * miss
        self.speed_variance -= speed_gain * self.covariance
        self.variance, self.covariance = (1 - gain) * self.variance, (1 - gain) * self.covariance
        self.size, self.seen, self.frames = size, time, self.frames + 1


def _variance(size: float) -> float:
    return (CENTRE_ERROR * size) ** 2 + MIN_CENTRE_ERROR**2


class Tracker:
    """Gives each gate an identity that lasts across frames, and across gaps of up to `max_gap` seconds."""

    def __init__(self, max_gap: float = 0.4) -> None:
        if not 0 < max_gap < math.inf:
            raise InputError(f"max_gap must be a number of seconds above 0, not {max_gap}.")
        self.max_gap, self._next = max_gap, 0
        self.reset()

    def reset(self) -> None:
        """Forget every gate."""
        self._tracks: list[_Track] = []
        self._time = -math.inf

    def update(self, detection: Detection) -> list[TrackedGate]:
        """Return the detection's gates, in its order."""
        time, width = detection.time, detection.frame_size[0]
        if not math.isfinite(time):
            raise InputError(f"a frame's time must be a number of seconds, not {time}.")
        tracks = [track for track in self._tracks[-MAX_TRACKS:] if abs(time - track.seen) <= self.max_gap]
        for track in tracks:
            track.predict(max(time - self._time, 0.0))
        # A gate that has left the picture is not the next one to enter it.
        tracks = [
            track for track in tracks if _in_view(track, detection.frame_size[1] / width) or track.seen == self._time
        ]
        found = [_centre_and_size(gate, width) for gate in detection.gates]
        matched: dict[int, _Track] = {}
        if tracks and found:
            costs = np.array([[track.cost(*one, time) for track in tracks] for one in found])
            pairs = zip(*(indices.tolist() for indices in linear_sum_assignment(costs)), strict=True)
            matched = {row: tracks[column] for row, column in pairs if costs[row, column] < _FORBIDDEN}
        shift = speed = push = 0j
        for row, track in matched.items():
            centre, velocity = track.centre, track.velocity
            track.correct(*found[row], time)
            shift, push = (
                shift + (track.centre - centre) / len(matched),
                push + (track.velocity - velocity) / len(matched),
            )
            speed += track.velocity / len(matched)
        for track in tracks:
            if track.seen != time:  # most motion is the camera's turning, which moves a missed gate as it does the rest
                track.centre, track.velocity = track.centre + shift, track.velocity + push
        for row, (centre, size) in enumerate(found):
            if row not in matched:
                matched[row] = _Track(self._next, centre, speed, size, time, _variance(size))
                tracks.append(matched[row])
                self._next += 1
        self._tracks, self._time = tracks, time
        return [
            TrackedGate(
                track.id, detection.gates[row], track.frames, (track.velocity.real * width, track.velocity.imag * width)
            )
            for row, track in sorted(matched.items())
        ]

    __call__ = update


def _centre_and_size(gate: DetectedGate, width: int) -> tuple[complex, float]:
    a, b, c, d = (complex(x, y) / width for x, y in gate.corners.tolist())
    return (a + b + c + d) / 4, max((abs(a - b) + abs(b - c) + abs(c - d) + abs(d - a)) / 4, MIN_CENTRE_ERROR)


def _in_view(track: _Track, height: float) -> bool:
    reach = track.size / 2
    return -reach < track.centre.real < 1 + reach and -reach < track.centre.imag < height + reach
