"""From a hallway model's maps to a direction."""

import math
from random import Random

import cv2
import numpy as np

from gateseg.hallway.maps import FREE, GRID, RANGE, STEP_METRES, VALUE, to_metres

ENOUGH, SLACK = 0.73, 0.05  # a bin is safe if it is worth this much, or this little less than the best
CAUTION = 2.5  # the weight of a safe bin's worth, beside the cosine of its angle to the goal
SHYNESS, SHY_BINS = 0.25, 8  # worth lost to what is within a metre, and how widely: that map shows small things best
MEMORY = 0.7  # of a bin's shortfall from the best, kept over a step: what has just left the view is still there
TIGHT, RESOLVE = 0.4, 0.1  # with nothing worth this, turning on the same way gains this, or it dithers into corners
LURE_METRES = 3.0  # wandering draws a bearing by the square of its depth, up to this,
HOLD_METRES = 1.5, 4.0  # keeps to it for so far,
LIFT = 0.35  # and aims upward by this slope, since most furniture is low


class Steering:
    """Chooses, among the bins that are safe enough, the one nearest to a goal."""

    def __init__(self, directions: np.ndarray, seed: int = 0) -> None:
        """Take the `bin_directions` of the model's camera."""
        self.directions, self.seed = directions.reshape(-1, 3).astype(np.float32), seed
        self.bearings = np.arctan2(directions[GRID // 2, :, 1], directions[GRID // 2, :, 0]).tolist()
        self.reset()

    def reset(self) -> None:
        """Forget the flight so far."""
        self.shortfall = np.zeros(GRID * GRID, np.float32)
        self.rng, self.aim, self.held, self.turning = Random(self.seed), 0.0, 0.0, 0.0

    def choose(self, maps: np.ndarray, goal: np.ndarray | None = None, metres: float = STEP_METRES) -> np.ndarray:
        """Return the unit direction to fly in for the next `metres`. Without a `goal` direction, it wanders.

        The caller turns toward it by its bearing for each `STEP_METRES` flown. Directions are forward, left and up.
        """
        steps, goal = metres / STEP_METRES, self._wander(maps[RANGE]) if goal is None else goal
        worth = self._weigh(maps, steps)
        safe = worth >= min(ENOUGH, worth.max() - SLACK)
        direction = self.directions[np.where(safe, self.directions @ goal + CAUTION * worth, -np.inf).argmax()]
        bearing = math.atan2(direction[1], direction[0])
        self.aim, self.held = self.aim - bearing * steps, self.held - metres
        self.turning += (bearing - self.turning) * min(steps, 1)
        return direction.astype(float)

    def _weigh(self, maps: np.ndarray, steps: float) -> np.ndarray:
        """Return each bin's worth, in the light of the last few frames."""
        near = cv2.GaussianBlur(1 - maps[FREE], (0, 0), SHY_BINS, borderType=cv2.BORDER_REPLICATE)
        worth = (maps[VALUE] - SHYNESS * near).ravel()
        self.shortfall = np.maximum(worth.max() - worth, MEMORY**steps * self.shortfall)
        worth = worth.max() - self.shortfall
        return worth + RESOLVE * self.turning * self.directions[:, 1] if worth.max() < TIGHT else worth

    def _wander(self, ranges: np.ndarray) -> np.ndarray:
        """Return a direction toward some opening. Always taking the best would fly one loop for ever."""
        if self.held <= 0 or abs(self.aim) > max(self.bearings) + 0.3:
            depths = to_metres(ranges[GRID // 2 - 3 : GRID // 2 + 4].mean(0)) / np.cos(self.bearings)
            self.aim = self.rng.choices(self.bearings, (depths.clip(0.1, LURE_METRES) ** 2).tolist())[0]
            self.held = self.rng.uniform(*HOLD_METRES)
        return np.array([math.cos(self.aim), math.sin(self.aim), LIFT], np.float32)
