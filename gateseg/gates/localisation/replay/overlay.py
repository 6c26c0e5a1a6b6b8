"""Identities, ranges and a map with the drone's path, drawn on a frame."""

import math
from collections import deque

import cv2
import numpy as np

from gateseg.gates.localisation.localizer import Estimate
from gateseg.gates.localisation.tracker import TrackedGate
from gateseg.geometry.tracks import Track

TEXT_COLOUR, GATE_COLOUR, NAMED_COLOUR = (255, 255, 255), (170, 170, 170), (255, 230, 0)
PATH_COLOUR, LOST_COLOUR = (0, 220, 255), (255, 70, 70)
MAP_SHARE, MAP_MARGIN = 0.3, 2.0  # of the frame's width; gate widths around the track
PATH_POINTS = 600
_FONT = cv2.FONT_HERSHEY_SIMPLEX


class TrackMap:
    """The track from above, with x to the right, and where the drone has lately been."""

    def __init__(self, track: Track) -> None:
        gates = track.placed()
        self.rims = [gate.pose.apply(gate.gate.rim())[:, :2] for gate in gates]
        margin = MAP_MARGIN * max(gate.gate.opening[0] for gate in gates)
        self.low, self.high = np.vstack(self.rims).min(0) - margin, np.vstack(self.rims).max(0) + margin
        self._path: deque[np.ndarray] = deque(maxlen=PATH_POINTS)

    def add(self, estimate: Estimate) -> None:
        """Extend the path, or break it while the drone is lost."""
        self._path.append(estimate.pose.position[:2] if estimate.pose and not estimate.lost else np.full(2, np.nan))

    def draw(self, picture: np.ndarray, estimate: Estimate) -> None:
        """Draw it in a picture's bottom right corner, in place."""
        extent = self.high - self.low
        scale = min(MAP_SHARE * picture.shape[1] / extent[0], picture.shape[0] / 2 / extent[1])
        width, height = (extent * scale).astype(int).clip(1)
        inset, size = picture[-height:, -width:] // 4, _text_size(picture)
        line = max(1, round(2 * size))

        def pixels(points: np.ndarray) -> np.ndarray:
            shifted = (points - (self.low[0], self.high[1])) * (scale, -scale)
            return shifted.clip(-(2**14), 2**14).round().astype(np.int32)

        path = np.reshape(self._path, (-1, 2))
        steps = np.stack([path[:-1], path[1:]], 1)
        cv2.polylines(inset, list(pixels(steps[np.isfinite(steps).all((1, 2))])), False, PATH_COLOUR, 1, cv2.LINE_AA)
        labels: dict[tuple[int, ...], list[str]] = {}  # gates above each other share a place
        for number, rim in enumerate(self.rims):
            colour = NAMED_COLOUR if number in estimate.gates else GATE_COLOUR
            cv2.polylines(inset, [pixels(rim)], True, colour, line + 1, cv2.LINE_AA)
            labels.setdefault(tuple(pixels(rim.mean(0)).tolist()), []).append(str(number + 1))
        for (x, y), numbers in labels.items():
            _write(inset, ",".join(numbers), (x + 3, y - 3), 0.7 * size, TEXT_COLOUR)
        if estimate.pose and not estimate.lost:
            here, nose = pixels(estimate.pose.position[:2]), estimate.pose.rotation[:2, 0] * (1, -1)
            cv2.circle(inset, here.tolist(), 2 * line + 1, PATH_COLOUR, -1, cv2.LINE_AA)
            cv2.line(
                inset, here.tolist(), (here + 9 * line * nose).astype(int).tolist(), TEXT_COLOUR, line, cv2.LINE_AA
            )
        picture[-height:, -width:] = inset


def draw_localisation(picture: np.ndarray, gates: list[TrackedGate], estimate: Estimate, plan: TrackMap) -> np.ndarray:
    """Label each gate, draw the map, and say where the drone is, in place."""
    size = _text_size(picture)
    plan.draw(picture, estimate)
    for tracked, number, metres in zip(gates, estimate.gates, estimate.ranges, strict=True):
        text = f"id {tracked.id}" if number is None else f"gate {number + 1}, {metres:.1f} m, id {tracked.id}"
        x, y = tracked.gate.corners.min(0).clip(-(2**14), 2**14).astype(int).tolist()
        _write(picture, text, (x, y - 6), size, TEXT_COLOUR if number is None else NAMED_COLOUR)
    if estimate.lost or not estimate.pose or estimate.velocity is None or estimate.covariance is None:
        _write(picture, "lost", (4, 0), size, LOST_COLOUR)
    else:
        place, error = (
            " ".join(f"{x:.1f}" for x in estimate.pose.position),
            math.sqrt(estimate.covariance[:3, :3].trace()),
        )
        _write(picture, f"{place} m +-{error:.2f}, {math.hypot(*estimate.velocity):.1f} m/s", (4, 0), size, PATH_COLOUR)
    return picture


def _text_size(picture: np.ndarray) -> float:
    return max(0.4, picture.shape[1] / 1600)


def _write(picture: np.ndarray, text: str, place: tuple[int, int], size: float, colour: tuple[int, int, int]) -> None:
    """Write on a dark box, as near to a place as fits."""
    (width, height), below = cv2.getTextSize(text, _FONT, size, 1)
    x = max(min(place[0], picture.shape[1] - width), 0)
    y = max(min(place[1], picture.shape[0] - below), height + 2)
    picture[y - height - 1 : y + below, x : x + width] //= 3
    cv2.putText(picture, text, (x, y), _FONT, size, colour, 1, cv2.LINE_AA)
