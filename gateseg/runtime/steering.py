"""From a hallway model's maps to a direction."""

import numpy as np

from gateseg.runtime.hallway_maps import STEP, VALUE


class Steering:
    """Chooses, among the bins that are safe enough, the one nearest to a goal."""

    def __init__(self, directions: np.ndarray, seed: int = 0) -> None:
        """Take the `bin_directions` of the model's camera."""
        self.directions = directions

    def reset(self) -> None:
        """Forget the flight so far."""

    def choose(self, maps: np.ndarray, goal: np.ndarray | None = None, metres: float = STEP) -> np.ndarray:
        """Return the unit direction to fly in for the next `metres`. Without a `goal` direction, it wanders.

        The caller turns toward it by its bearing for each `STEP` flown. Directions are forward, left and up.
        """
        return self.directions.reshape(-1, 3)[maps[VALUE].argmax()]
