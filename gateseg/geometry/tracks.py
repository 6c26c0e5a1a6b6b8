"""Race tracks: gates in the order that they are flown."""

import math
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from gateseg.core.config import Settings, load_settings
from gateseg.geometry.gates import GateReference, PlacedGate
from gateseg.geometry.pose import Pose, rotation


def euler_deg(axes: np.ndarray) -> tuple[float, float, float]:
    """Return the yaw, pitch and roll of a rotation, even in gimbal lock: a dive gate's, or a downward camera's."""
    yaw, pitch = math.atan2(axes[1, 0], axes[0, 0]), -math.atan2(axes[2, 0], math.hypot(axes[0, 0], axes[1, 0]))
    rest = rotation(yaw, pitch).T @ axes
    return math.degrees(yaw), math.degrees(pitch), math.degrees(math.atan2(rest[2, 1], rest[1, 1]))


class TrackGate(Settings):
    """One gate's place. At a yaw of 0 it is flown through along +x."""

    position: tuple[float, float, float]
    """Of the opening's centre."""
    yaw_deg: float = 0.0
    pitch_deg: float = 0.0
    roll_deg: float = 0.0
    gate: GateReference | None = None
    """Its design, where that is not the track's."""


class Track(Settings):
    """A track, in metres, with z up from the floor."""

    gate: GateReference
    gates: Annotated[list[TrackGate], Field(min_length=1, max_length=1000)]
    cyclic: bool = True
    """Whether the first gate follows the last."""
    start: tuple[float, float, float] | None = None
    """Where the drone hovers before the race, facing the first gate. By default, 3.5 m straight in front of it."""

    @classmethod
    def load(cls, name: str | Path) -> "Track":
        """Read a track file or a bundled name."""
        return load_settings(cls, "track", name)

    def starting_point(self) -> np.ndarray:
        """Return the start, as given or by default."""
        return np.array(self.start) if self.start else self.placed()[0].pose.apply(np.array([-3.5, 0, 0]))

    def length(self) -> float:
        """Return the straight distance from gate to gate, around a lap or from the start to the finish."""
        places = [gate.position for gate in self.gates]
        route = np.array([places[-1] if self.cyclic else self.starting_point(), *places])
        return float(np.linalg.norm(np.diff(route, axis=0), axis=1).sum())

    def placed(self) -> list[PlacedGate]:
        """Return the gates with their poses."""
        return [
            PlacedGate(
                entry.gate or self.gate,
                Pose(
                    np.array(entry.position),
                    rotation(*map(math.radians, (entry.yaw_deg, entry.pitch_deg, entry.roll_deg))),
                ),
            )
            for entry in self.gates
        ]

    def openings(self) -> list[PlacedGate]:
        """Return a gate for each opening, so a double gate gives two."""
        return [one for placed in self.placed() for one in placed.openings()]
