"""Monte Carlo policy evaluation: the return of each action, if the current policy takes the steps after it.

Flying the network itself would take 6,724 renders for each sample. So the roll-outs fly a stand-in, which predicts the
network's map from the clearances ahead, and start from every fourth bin. `benchmarks/hallway_rollouts.py` measures what
that costs. A state is x, y, z, and the cosine and sine of the heading.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from gateseg.core.jit import inlined, kernel
from gateseg.geometry.pose import Vector, along, vector_at
from gateseg.hallway.clearance import Field, glance, look_up
from gateseg.hallway.maps import GRID, STEP_METRES
from gateseg.hallway.scenes.building import ROOMY

RADIUS = 0.2  # of the drone, in metres
HORIZON, DISCOUNT = 5, 0.8
STRIDE = 2
"""Flight steps in each of a roll-out's. With one, the next step undoes any action, and all are worth the same."""
STRAIGHTNESS = 0.02  # of a map's worth, for a right angle: it settles ties
ROOTS, ACTIONS, PROBES = np.s_[::4, ::4], np.s_[::10, ::5], np.s_[8::12, 2::6]  # bins
PROBE_METRES = 0.3, 0.7, 1.1, 1.6
State = tuple[float, float, float, float, float]


class StandIn(NamedTuple):
    """A policy that feels the geometry instead of seeing it."""

    probes: np.ndarray
    actions: np.ndarray
    """Each (N, 3): directions in the drone's axes."""
    weights: np.ndarray
    """From what it `feel`s to each action's `preference`."""

    @classmethod
    def straight(cls, directions: np.ndarray) -> "StandIn":
        """Return the one that flies straight on, given the camera's `bin_directions`."""
        probes, actions = (np.ascontiguousarray(directions[bins].reshape(-1, 3)) for bins in (PROBES, ACTIONS))
        weights = np.zeros((len(probes) * len(PROBE_METRES) + 1, len(actions)), np.float32)
        weights[-1] = actions[:, 0]
        return cls(probes, actions, weights)

    def feel(self, field: Field, state: State) -> np.ndarray:
        """Return the least reward so far at each distance along each probe, and a one."""
        felt = np.ones(len(self.weights), np.float32)
        _feel(field, state, self.probes, felt)
        return felt

    def fitted(self, felt: np.ndarray, preferences: np.ndarray) -> "StandIn":
        """Return the stand-in that best predicts a network's preferences, (N, GRID, GRID), from what it felt there."""
        wanted = np.array([grid[ACTIONS].ravel() for grid in preferences], float)
        wanted -= wanted.mean(1, keepdims=True)
        ridge = felt.T.astype(float) @ felt + np.eye(felt.shape[1])
        return self._replace(weights=np.linalg.solve(ridge, felt.T @ wanted).astype(np.float32, order="C"))


def preference(scores: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return what the greedy policy takes the greatest of."""
    return scores + STRAIGHTNESS * directions[..., 0]


@kernel
def reward(clearance: float) -> float:
    """Return the paper's reward: 0 where the drone touches something, rising to 1 at `ROOMY`."""
    return min(max((clearance - RADIUS) * (1 / (ROOMY - RADIUS)), 0.0), 1.0)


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
def _feel(field: Field, state: State, probes: np.ndarray, felt: np.ndarray) -> None:
    for i in range(len(probes)):
        way, least = _in_world(state, vector_at(probes[i], 0)), 1.0
        for k in range(len(PROBE_METRES)):
            least = min(least, reward(glance(field, along(state[:3], way, PROBE_METRES[k]))))
            felt[i * len(PROBE_METRES) + k] = least


@kernel
def _act(field: Field, state: State, policy: StandIn, felt: np.ndarray, scores: np.ndarray) -> Vector:
    _feel(field, state, policy.probes, felt)
    scores[:] = 0
    for i in range(len(felt)):
        for k in range(len(scores)):
            scores[k] += felt[i] * policy.weights[i, k]
    return vector_at(policy.actions[scores.argmax()], 0)


@kernel
def fly(field: Field, state: State, policy: StandIn, steps: int, turns: np.ndarray) -> State:
    """Fly the stand-in for some steps and then in some directions, (N, 3), stopping short of a collision."""
    felt, scores = np.ones(len(policy.weights), np.float32), np.empty(len(policy.actions), np.float32)
    for step in range(steps + len(turns)):
        way = _act(field, state, policy, felt, scores) if step < steps else vector_at(turns[step - steps], 0)
        following = advance(state, way, 1)
        if look_up(field, following[:3]) < RADIUS + 0.05:
            break
        state = following
    return state


@kernel
def returns(field: Field, state: State, policy: StandIn, directions: np.ndarray) -> np.ndarray:
    """Return the discounted reward of starting in each direction, (N, 3), as a share of the most there can be."""
    felt, scores = np.ones(len(policy.weights), np.float32), np.empty(len(policy.actions), np.float32)
    totals = np.zeros(len(directions), np.float32)
    for i in range(len(directions)):
        here, way = state, vector_at(directions[i], 0)
        for step in range(HORIZON):
            earned = 1.0
            for part in range(STRIDE):  # the least on the way, so that no wall is stepped over
                earned = min(earned, reward(look_up(field, advance(here, way, part + 1)[:3])))
            totals[i] += DISCOUNT**step * earned
            if earned == 0 or step == HORIZON - 1:
                break
            here = advance(here, way, STRIDE)
            way = _act(field, here, policy, felt, scores)
    return totals * np.float32((1 - DISCOUNT) / (1 - DISCOUNT**HORIZON))


def action_values(field: Field, state: State, policy: StandIn, directions: np.ndarray) -> np.ndarray:
    """Return every bin's return, (GRID, GRID), between those of the bins that are rolled out."""
    roots = directions[ROOTS]
    values = returns(field, state, policy, np.ascontiguousarray(roots.reshape(-1, 3))).reshape(roots.shape[:2])
    spread = np.eye(2, 3) * (GRID - 1) / (len(roots) - 1)
    return cv2.warpAffine(values, spread, (GRID, GRID), borderMode=cv2.BORDER_REPLICATE)
