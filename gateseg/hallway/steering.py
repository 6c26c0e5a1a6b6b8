"""From a hallway model's maps to a direction."""

import math
from random import Random

import cv2
import numpy as np

from gateseg.hallway.maps import FREE, GRID, RANGE, STEP_METRES, VALUE, to_metres

# A bin's score is its action value, less the penalties below. It is safe if it is high, or close to the best.
SAFE_SCORE, SCORE_MARGIN = 0.73, 0.05
SCORE_WEIGHT = 2.5  # of a safe bin's score, against the cosine of its angle to the goal
# The penalty for obstacles within a metre, and the sigma of its blur. The free-space map shows small ones best.
PROXIMITY_PENALTY, PROXIMITY_SIGMA_BINS = 0.25, 8
DEFICIT_DECAY = 0.7  # per step, of a bin's deficit from the best: an obstacle that has just left the view still counts
# When no bin reaches this score, a bonus keeps a turn going the same way. Without it the drone oscillates into corners.
CORNERED_SCORE, TURN_HYSTERESIS = 0.4, 0.1
# Without a goal, it explores: it samples a bearing with a probability in proportion to its depth squared.
EXPLORE_MAX_DEPTH_METRES = 3.0  # depths are clipped to this
EXPLORE_HOLD_METRES = 1.5, 4.0  # the range of distances for which a bearing is held
EXPLORE_CLIMB_SLOPE = 0.35  # it aims upward, since most furniture is low
EXPLORE_VIEW_MARGIN_RAD = 0.3  # a bearing this far outside the view is sampled again


class Steering:
    """Chooses, among the bins that are safe enough, the one nearest to a goal."""

    def __init__(self, directions: np.ndarray, seed: int = 0) -> None:
        """Take the `bin_directions` of the model's camera."""
        self.directions, self.seed = directions.reshape(-1, 3).astype(np.float32), seed
        self.bearings = np.arctan2(directions[GRID // 2, :, 1], directions[GRID // 2, :, 0]).tolist()
        self.reset()

    def reset(self) -> None:
        """Forget the flight so far."""
        self.deficit = np.zeros(GRID * GRID, np.float32)
        self.rng, self.goal_bearing, self.metres_left, self.turning = Random(self.seed), 0.0, 0.0, 0.0

    def choose(self, maps: np.ndarray, goal: np.ndarray | None = None, metres: float = STEP_METRES) -> np.ndarray:
        """Return the unit direction to fly in for the next `metres`. Without a `goal` direction, it wanders.

        The caller turns toward it by its bearing for each `STEP_METRES` flown. Directions are forward, left and up.
        """
        steps, goal = metres / STEP_METRES, self._explore(maps[RANGE]) if goal is None else goal
        scores = self._score(maps, steps)
        safe = scores >= min(SAFE_SCORE, scores.max() - SCORE_MARGIN)
        direction = self.directions[np.where(safe, self.directions @ goal + SCORE_WEIGHT * scores, -np.inf).argmax()]
        bearing = math.atan2(direction[1], direction[0])
        self.goal_bearing, self.metres_left = self.goal_bearing - bearing * steps, self.metres_left - metres
        self.turning += (bearing - self.turning) * min(steps, 1)
        return direction.astype(float)

    def _score(self, maps: np.ndarray, steps: float) -> np.ndarray:
        """Return each bin's score, lowered where it was low in the last few frames."""
        near = cv2.GaussianBlur(1 - maps[FREE], (0, 0), PROXIMITY_SIGMA_BINS, borderType=cv2.BORDER_REPLICATE)
        scores = (maps[VALUE] - PROXIMITY_PENALTY * near).ravel()
        self.deficit = np.maximum(scores.max() - scores, DEFICIT_DECAY**steps * self.deficit)
        scores = scores.max() - self.deficit
        if scores.max() < CORNERED_SCORE:
            return scores + TURN_HYSTERESIS * self.turning * self.directions[:, 1]
        return scores

    def _explore(self, ranges: np.ndarray) -> np.ndarray:
        """Return a goal direction toward a random opening. Always taking the best would fly one loop for ever."""
        if self.metres_left <= 0 or abs(self.goal_bearing) > max(self.bearings) + EXPLORE_VIEW_MARGIN_RAD:
            depths = to_metres(ranges[GRID // 2 - 3 : GRID // 2 + 4].mean(0)) / np.cos(self.bearings)
            weights = depths.clip(0.1, EXPLORE_MAX_DEPTH_METRES) ** 2
            self.goal_bearing = self.rng.choices(self.bearings, weights.tolist())[0]
            self.metres_left = self.rng.uniform(*EXPLORE_HOLD_METRES)
        return np.array([math.cos(self.goal_bearing), math.sin(self.goal_bearing), EXPLORE_CLIMB_SLOPE], np.float32)
