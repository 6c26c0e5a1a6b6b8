"""From a hallway model's maps to a direction."""

import math
from random import Random

import numpy as np

from gateseg.runtime.hallway_maps import GRID, RANGE, STEP, VALUE, to_metres

ENOUGH = 0.75  # a bin is safe enough if it is worth this much,
SLACK = 0.02  # or nearly as much as the best one
CAUTION = 3.0  # the weight of a safe bin's worth, beside the cosine of its angle to the goal
RESOLVE = 0.1  # worth that turning on the same way gains when nothing is safe, or it would dither into a corner
LURE_METRES, LURE_POWER = 4.0, 3  # wandering draws a bearing by its depth, up to this, to this power
HOLD_METRES = 1.0, 3.0  # and keeps to it for so far


class Steering:
    """Chooses, among the bins that are safe enough, the one nearest to a goal."""

    def __init__(self, directions: np.ndarray, seed: int = 0, follows: int = VALUE) -> None:
        """Take the `bin_directions` of the model's camera. `follows` is the map that says what is safe."""
        self.directions, self.seed, self.follows = directions.reshape(-1, 3).astype(np.float32), seed, follows
        self.bearings = np.arctan2(directions[GRID // 2, :, 1], directions[GRID // 2, :, 0]).tolist()
        self.reset()

    def reset(self) -> None:
        """Forget the flight so far."""
        self.rng, self.aim, self.held, self.turning = Random(self.seed), 0.0, 0.0, 0.0

    def choose(self, maps: np.ndarray, goal: np.ndarray | None = None, metres: float = STEP) -> np.ndarray:
        """Return the unit direction to fly in for the next `metres`. Without a `goal` direction, it wanders.

        The caller turns toward it by its bearing for each `STEP` flown. Directions are forward, left and up.
        """
        if goal is None:
            goal = self._wander(maps[RANGE])
        worth = maps[self.follows].ravel()
        if (best := worth.max()) < ENOUGH:
            worth = worth + RESOLVE * self.turning * self.directions[:, 1]
            best = worth.max()
        scores = np.where(worth >= min(ENOUGH, best - SLACK), self.directions @ goal + CAUTION * worth, -np.inf)
        direction = self.directions[scores.argmax()]
        bearing, share = math.atan2(direction[1], direction[0]), metres / STEP
        self.aim, self.held = self.aim - bearing * share, self.held - metres
        self.turning += (bearing - self.turning) * min(share, 1)
        return direction.astype(float)

    def _wander(self, ranges: np.ndarray) -> np.ndarray:
        """Return a level direction toward some opening. Always taking the best would fly one loop for ever."""
        if self.held <= 0 or abs(self.aim) > max(self.bearings) + 0.3:
            depths = to_metres(ranges[GRID // 2 - 3 : GRID // 2 + 4].mean(0)) / np.cos(self.bearings)
            self.aim = self.rng.choices(self.bearings, (depths.clip(0.1, LURE_METRES) ** LURE_POWER).tolist())[0]
            self.held = self.rng.uniform(*HOLD_METRES)
        return np.array([math.cos(self.aim), math.sin(self.aim), 0], np.float32)
