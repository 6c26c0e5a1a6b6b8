"""The distance left to a gate, for the progress reward. From behind a gate, the path goes around its frame.

A wall is a gate's frame, together with the frames beside and above it that leave no gap for the drone.
"""

import math
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from gateseg.core.jit import inlined
from gateseg.geometry.pose import Vector, minus, norm

HALF_DETOUR = 2.0  # metres from a gate, at which the detour for lining up has shrunk to half
TURN_RADIUS = 1.0  # metres, of the path around the edge of a wall
MARGIN = 0.1  # metres between that path and the wall
SAME_PLANE = 0.5  # metres from a gate's plane, within which another can be part of its wall
BLOCKED = 1e3  # metres: the distance given to a wall's edge that is too near the floor to pass


def find_walls(solids: np.ndarray, radius: float) -> None:
    """Fill in each gate's `wall` and `wall_number`, for a drone of this radius."""
    axes, (y, z, width, height) = solids["axes"].reshape(-1, 3, 3), solids["outer_box"].T
    corners = np.array([[0 * y, y + a * width, z + b * height] for a in (-1, 1) for b in (-1, 1)])
    corners = solids["centre"][:, None] + corners.transpose(2, 0, 1) @ axes
    # [g, h] is the bounding box of gate h's frame, in gate g's axes
    local = (corners[None] - solids["centre"][:, None, None]) @ axes.transpose(0, 2, 1)[:, None]
    low, high, own = local.min(2), local.max(2), np.diag_indices(len(solids))
    gaps = np.maximum(low - high[own][:, None], low[own][:, None] - high)[..., 1:].max(2)
    _, walls = connected_components((np.abs(local[..., 0]).max(2) < SAME_PLANE) & (gaps < 2 * radius))
    for g, solid in enumerate(solids):
        same = walls == walls[g]
        reach = np.concatenate([high[g, same, 1:].max(0), -low[g, same, 1:].min(0)]) + radius
        heights = solid["centre"][2] + reach * np.concatenate([axes[g, 1:, 2], -axes[g, 1:, 2]])
        solid["wall"], solid["wall_number"] = np.where(heights < radius, BLOCKED, reach + MARGIN), walls[g]


@inlined
def path_around(solid: Any, place: Vector, goal: Vector) -> float:
    """Return the length of a path between two points in a gate's axes that does not go backwards through its wall.

    It is an arc about whichever edge of the wall makes it shortest. The true shortest path would graze the frame, and
    its reward would hold a drone in the opening.
    """
    straight = norm(minus(goal, place))
    if not goal[0] <= 0 < place[0]:
        return straight
    shortest, share = math.inf, place[0] / (place[0] - goal[0])
    for side in range(4):
        sign, reach = 1.0 if side < 2 else -1.0, solid.wall[side]
        out, to = (place[2], goal[2]) if side % 2 else (place[1], goal[1])
        along_edge = place[1] - goal[1] if side % 2 else place[2] - goal[2]
        if sign * (out + share * (to - out)) > reach:
            return straight
        x, y, goal_x, goal_y = place[0], sign * out - reach, -goal[0], reach - sign * to
        bend = math.atan2(abs(x * goal_y - y * goal_x), x * goal_x + y * goal_y)
        arc = math.sqrt((math.sqrt(x * x + y * y) - TURN_RADIUS) ** 2 + (TURN_RADIUS * bend) ** 2)
        across = arc + TURN_RADIUS + math.sqrt(goal_x**2 + goal_y**2)  # unfolded about the edge
        shortest = min(shortest, math.sqrt(across**2 + along_edge**2))
    return shortest


@inlined
def with_alignment_penalty(way: float, place: Vector, detour: float) -> float:
    """Add to the path length from a place in a gate's axes a penalty, in metres, for the angle off its axis."""
    return way + detour * (way + min(place[0], 0.0)) / (way + HALF_DETOUR)
