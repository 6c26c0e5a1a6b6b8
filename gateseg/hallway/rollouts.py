"""Monte Carlo policy evaluation: the return of each action, if the current policy takes the steps after it.

Flying the network itself would take 6,724 renders for each sample. So the roll-outs fly a surrogate policy, a linear
model that predicts the network's map from the clearances ahead, and start from every fourth bin.
`benchmarks/hallway/rollouts.py` measures the error. A state is x, y, z, and the cosine and sine of the heading.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from gateseg.core.jit import inlined, kernel
from gateseg.geometry.pose import Vector, along, vector_at
from gateseg.hallway.clearance import DistanceField, look_up, look_up_nearest
from gateseg.hallway.maps import GRID, STEP_METRES
from gateseg.hallway.scenes.building import MAX_CLEARANCE_METRES

DRONE_RADIUS_METRES = 0.2  # of the drone, in metres
HORIZON, DISCOUNT = 5, 0.8
ACTION_REPEAT = 2
"""Flight steps for which a roll-out repeats each action. With 1, the next step undoes any action, and values tie."""
STRAIGHT_BONUS = 0.02  # the value by which straight ahead beats a right angle, to break ties
# Subsets of the grid: where roll-outs start, what the surrogate chooses among, and along which it samples clearance
START_BINS, ACTION_BINS, PROBE_BINS = np.s_[::4, ::4], np.s_[::10, ::5], np.s_[8::12, 2::6]
COLLISION_MARGIN_METRES = 0.05
PROBE_METRES = 0.3, 0.7, 1.1, 1.6
State = tuple[float, float, float, float, float]


class SurrogatePolicy(NamedTuple):
    """A linear surrogate of the network's policy. It reads the clearance field, so it needs no rendering."""

    probes: np.ndarray
    actions: np.ndarray
    """Each (N, 3): directions in the drone's axes."""
    weights: np.ndarray
    """(features, actions): from the probes' features to each action's `preference`."""

    @classmethod
    def straight(cls, directions: np.ndarray) -> "SurrogatePolicy":
        """Return the one that flies straight on, given the camera's `bin_directions`."""
        probes, actions = (np.ascontiguousarray(directions[bins].reshape(-1, 3)) for bins in (PROBE_BINS, ACTION_BINS))
        weights = np.zeros((len(probes) * len(PROBE_METRES) + 1, len(actions)), np.float32)
        weights[-1] = actions[:, 0]
        return cls(probes, actions, weights)

    def probe(self, field: DistanceField, state: State) -> np.ndarray:
        """Return the features: the reward's running minimum at each distance along each probe, then a bias of 1."""
        features = np.ones(len(self.weights), np.float32)
        _probe(field, state, self.probes, features)
        return features

    def fitted(self, features: np.ndarray, preferences: np.ndarray) -> "SurrogatePolicy":
        """Refit by ridge regression, from N states' features to the network's preferences, (N, GRID, GRID)."""
        wanted = np.array([grid[ACTION_BINS].ravel() for grid in preferences], float)
        wanted -= wanted.mean(1, keepdims=True)
        ridge = features.T.astype(float) @ features + np.eye(features.shape[1])
        return self._replace(weights=np.linalg.solve(ridge, features.T @ wanted).astype(np.float32, order="C"))


def preference(scores: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return the scores that the greedy policy maximises: a map, plus a small bonus for flying straight."""
    return scores + STRAIGHT_BONUS * directions[..., 0]


@kernel
def reward(clearance: float) -> float:
    """Return the paper's reward: 0 where the drone touches something, rising to 1 at `MAX_CLEARANCE_METRES`."""
    return min(max((clearance - DRONE_RADIUS_METRES) * (1 / (MAX_CLEARANCE_METRES - DRONE_RADIUS_METRES)), 0.0), 1.0)


@inlined
def _in_world(state: State, direction: Vector) -> Vector:
    _, _, _, cos, sin = state
    return cos * direction[0] - sin * direction[1], sin * direction[0] + cos * direction[1], direction[2]


@kernel
def advance(state: State, direction: Vector, steps: int = 1) -> State:
    """Fly in a direction of the drone's axes, and face that way."""
    way = _in_world(state, direction)
    (x, y, z), level = along(state[:3], way, steps * STEP_METRES), math.sqrt(way[0] ** 2 + way[1] ** 2)
    return x, y, z, way[0] / level, way[1] / level


@kernel
def _probe(field: DistanceField, state: State, probes: np.ndarray, features: np.ndarray) -> None:
    for i in range(len(probes)):
        way, least = _in_world(state, vector_at(probes[i], 0)), 1.0
        for k in range(len(PROBE_METRES)):
            least = min(least, reward(look_up_nearest(field, along(state[:3], way, PROBE_METRES[k]))))
            features[i * len(PROBE_METRES) + k] = least


@kernel
def _act(
    field: DistanceField, state: State, policy: SurrogatePolicy, features: np.ndarray, scores: np.ndarray
) -> Vector:
    _probe(field, state, policy.probes, features)
    scores[:] = 0
    for i in range(len(features)):
        for k in range(len(scores)):
            scores[k] += features[i] * policy.weights[i, k]
    return vector_at(policy.actions[scores.argmax()], 0)


@kernel
def fly(field: DistanceField, state: State, policy: SurrogatePolicy, steps: int, turns: np.ndarray) -> State:
    """Fly the surrogate for some steps and then in some directions, (N, 3), stopping short of a collision."""
    features, scores = np.ones(len(policy.weights), np.float32), np.empty(len(policy.actions), np.float32)
    for step in range(steps + len(turns)):
        way = _act(field, state, policy, features, scores) if step < steps else vector_at(turns[step - steps], 0)
        following = advance(state, way, 1)
        if look_up(field, following[:3]) < DRONE_RADIUS_METRES + COLLISION_MARGIN_METRES:
            break
        state = following
    return state


@kernel
def returns(field: DistanceField, state: State, policy: SurrogatePolicy, directions: np.ndarray) -> np.ndarray:
    """Return the discounted reward of starting in each direction, (N, 3), as a share of the most there can be."""
    features, scores = np.ones(len(policy.weights), np.float32), np.empty(len(policy.actions), np.float32)
    totals = np.zeros(len(directions), np.float32)
    for i in range(len(directions)):
        here, way = state, vector_at(directions[i], 0)
        for step in range(HORIZON):
            earned = 1.0
            for part in range(ACTION_REPEAT):  # the least on the way, so that no wall is stepped over
                earned = min(earned, reward(look_up(field, advance(here, way, part + 1)[:3])))
            totals[i] += DISCOUNT**step * earned
            if earned == 0 or step == HORIZON - 1:
                break
            here = advance(here, way, ACTION_REPEAT)
            way = _act(field, here, policy, features, scores)
    return totals * np.float32((1 - DISCOUNT) / (1 - DISCOUNT**HORIZON))


def action_values(field: DistanceField, state: State, policy: SurrogatePolicy, directions: np.ndarray) -> np.ndarray:
    """Return every bin's return, (GRID, GRID), interpolated between the bins that are rolled out."""
    roots = directions[START_BINS]
    values = returns(field, state, policy, np.ascontiguousarray(roots.reshape(-1, 3))).reshape(roots.shape[:2])
    spread = np.eye(2, 3) * (GRID - 1) / (len(roots) - 1)
    return cv2.warpAffine(values, spread, (GRID, GRID), borderMode=cv2.BORDER_REPLICATE)
