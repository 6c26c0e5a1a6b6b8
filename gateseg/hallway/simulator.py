"""Flight through a building, a step at a time, until the drone touches something."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from gateseg.core.jit import kernel
from gateseg.geometry.pose import vector_at
from gateseg.geometry.sphere_tracing import sphere_tracer
from gateseg.hallway.clearance import VOXEL, clearance
from gateseg.hallway.maps import STEP_METRES
from gateseg.hallway.rollouts import DRONE_RADIUS_METRES, State, advance
from gateseg.hallway.scenes.building import Building

Cell = tuple[int, int]
"""A square metre of floor."""


@dataclass(frozen=True)
class FlightResult:
    """One flight."""

    path: np.ndarray
    """(steps + 1, 3). If it collided, that was on the way to the last point."""
    collided: bool

    @property
    def metres(self) -> float:
        """How far it flew before any collision."""
        return STEP_METRES * (len(self.path) - 1 - self.collided)


_collides = sphere_tracer(clearance)


@kernel
def touches(faces: np.ndarray, start: np.ndarray, end: np.ndarray) -> bool:
    """Tell whether the drone touches a face anywhere on a step. It uses the faces, not the distance field."""
    return _collides(faces, vector_at(start, 0), vector_at(end, 0), DRONE_RADIUS_METRES)


def fly(building: Building, state: State, pilot: Callable[[State], np.ndarray], steps: int) -> FlightResult:
    """Fly in the directions that a pilot gives, in the drone's axes."""
    path, collided = [np.array(state[:3])], False
    while len(path) <= steps and not collided:
        state = advance(state, tuple(pilot(state).tolist()))
        path.append(np.array(state[:3]))
        collided = touches(building.scene.faces, *path[-2:])
    return FlightResult(np.array(path), collided)


def cells(points: np.ndarray) -> set[Cell]:
    """Return the cells that some points are over."""
    return set(map(tuple, np.floor(points[:, :2]).astype(int).tolist()))


def reachable(building: Building, start: np.ndarray) -> set[Cell]:
    """Return every cell that the drone could reach from a point, at any height."""
    low, metres = building.field
    parts = ndimage.label(metres > DRONE_RADIUS_METRES)[0]
    own = parts[tuple(np.round((start - low) / VOXEL).astype(int))]
    return cells(low[:2] + VOXEL * np.argwhere((parts == own).any(2)))
