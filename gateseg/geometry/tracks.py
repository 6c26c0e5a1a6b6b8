"""Race tracks: gates in the order that they are flown."""

import math
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from gateseg.core.config import Settings, load_settings
from gateseg.geometry.gates import GateReference, PlacedGate
from gateseg.geometry.pose import Pose, rotation

SAME_PLACE = 0.1  # metres, within which two entries of a track are one gate
MAX_OBSTACLES = 64


def euler_deg(axes: np.ndarray) -> tuple[float, float, float]:
    """Return the yaw, pitch and roll of a rotation, even in gimbal lock: a dive gate's, or a downward camera's."""
    yaw, pitch = math.atan2(axes[1, 0], axes[0, 0]), -math.atan2(axes[2, 0], math.hypot(axes[0, 0], axes[1, 0]))
    rest = rotation(yaw, pitch).T @ axes
    return math.degrees(yaw), math.degrees(pitch), math.degrees(math.atan2(rest[2, 1], rest[1, 1]))


class _Section(Settings):
    _stored_if_given: ClassVar[tuple[str, ...]] = ()

    @model_serializer(mode="wrap")
    def _without_unused_keys(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Leave out the parts that it lacks, so that a plain track still equals its record in a dataset or a policy."""
        unused = [key for key in self._stored_if_given if getattr(self, key) in (None, ())]
        return {key: value for key, value in dump(self).items() if key not in unused}


class Hall(Settings):
    """The walls, or nets, and the ceiling that a race must stay within."""

    x: tuple[float, float]
    y: tuple[float, float]
    height: PositiveFloat

    @model_validator(mode="after")
    def _check_order(self) -> "Hall":
        if self.x[0] >= self.x[1] or self.y[0] >= self.y[1]:
            raise ValueError("x and y are each [low, high]")
        return self


class Obstacle(Settings):
    """An upright box."""

    position: tuple[float, float, float]
    """Of its centre."""
    size: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    yaw_deg: float = 0.0

    @property
    def pose(self) -> Pose:
        """Its centre and axes."""
        return Pose(np.array(self.position), rotation(math.radians(self.yaw_deg)))


class Course(NamedTuple):
    """A track as single openings: first those that are flown, in order, and then the unused ones of double gates."""

    gates: list[PlacedGate]
    flown: int
    entries: list[int]
    """For each, the index of its entry in the track."""


class TrackGate(_Section):
    """One gate's place. At a yaw of 0 it is flown through along +x."""

    position: tuple[float, float, float]
    """Of the opening's centre."""
    yaw_deg: float = 0.0
    pitch_deg: float = 0.0
    roll_deg: float = 0.0
    gate: GateReference | None = None
    """Its design, where that is not the track's."""
    openings: tuple[int, ...] = ()
    """Of a double gate or ladder, in the order flown: 1 is the lowest on the left, and -1 is that one backwards."""
    _stored_if_given = ("openings",)


def _reversed(placed: PlacedGate) -> PlacedGate:
    """Return the same frame, to be flown the other way."""
    left, top, right, bottom = placed.gate.border
    gate = placed.gate.model_copy(update={"border": (right, top, left, bottom)})
    return PlacedGate(gate, placed.pose @ Pose(rotation=rotation(math.pi)))


class Track(_Section):
    """A track, in metres, with z up from the floor."""

    gate: GateReference
    gates: Annotated[list[TrackGate], Field(min_length=1, max_length=1000)]
    cyclic: bool = True
    """Whether the first gate follows the last."""
    start: tuple[float, float, float] | None = None
    """Where the drone hovers before the race, facing the first gate. By default, 3.5 m straight in front of it."""
    podium: NonNegativeFloat | None = None
    """For a standing start: the height of the surface under `start`. The floor's is 0."""
    hall: Hall | None = None
    obstacles: Annotated[tuple[Obstacle, ...], Field(max_length=MAX_OBSTACLES)] = ()
    _stored_if_given = "podium", "hall", "obstacles"

    @model_validator(mode="after")
    def _check_openings(self) -> "Track":
        for number, entry in enumerate(self.gates, 1):
            design = entry.gate or self.gate
            if not all(1 <= abs(opening) <= design.rows * design.columns for opening in entry.openings):
                raise ValueError(f"the openings of gate {number} are numbered from 1 to {design.rows * design.columns}")
        return self

    @classmethod
    def load(cls, name: str | Path) -> "Track":
        """Read a track file or a bundled name."""
        return load_settings(cls, "track", name)

    def starting_point(self) -> np.ndarray:
        """Return the start, as given or by default."""
        return np.array(self.start) if self.start else self.course().gates[0].pose.apply(np.array([-3.5, 0, 0]))

    def length(self) -> float:
        """Return the straight distance from gate to gate, around a lap or from the start to the finish."""
        course = self.course()
        places = [gate.pose.position for gate in course.gates[: course.flown]]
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

    def course(self) -> Course:
        """Return the openings as a race meets them. An entry that names none is flown through its first."""
        openings, gates, entries = [placed.openings() for placed in self.placed()], [], []
        for index, entry in enumerate(self.gates):
            for number in entry.openings or (1,):
                one = openings[index][abs(number) - 1]
                gates.append(one if number > 0 else _reversed(one))
                entries.append(index)
        flown = len(gates)
        for index, several in enumerate(openings):
            for one in several if len(several) > 1 else ():
                if all(math.dist(one.pose.position, other.pose.position) >= SAME_PLACE for other in gates):
                    gates.append(one)
                    entries.append(index)
        return Course(gates, flown, entries)
