"""How far a point is from the nearest face: exactly, or from a distance field, which is faster for roll-outs."""

import math
from typing import Any, NamedTuple

import numpy as np

from gateseg.core.jit import inlined, kernel
from gateseg.geometry.faces import ELLIPSE, ORIGIN, OUTLINE, U, V
from gateseg.geometry.pose import Vector, along, cross, dot, minus, norm, scaled, vector_at

VOXEL = 0.1  # metres


class DistanceField(NamedTuple):
    """A truncated distance field: clearances on a grid of `VOXEL` metres."""

    low: np.ndarray
    """The position of the grid's first point."""
    metres: np.ndarray


@inlined
def _load(faces: np.ndarray, i: int) -> Any:
    """Return a face's centre, its three unit axes, half of its sides, and whether it is a disc."""
    row, half, one = faces[i], np.float32(0.5), np.float32(1)
    u, v = vector_at(row, U), vector_at(row, V)
    centre, a, b = along(along(vector_at(row, ORIGIN), u, half), v, half), np.float32(norm(u)), np.float32(norm(v))
    u, v = scaled(u, one / a), scaled(v, one / b)
    return centre, u, v, cross(u, v), half * a, half * b, row[OUTLINE] == ELLIPSE


@inlined
def _squared(face: Any, point: Vector) -> float:
    """Return the squared distance to a rectangle or a disc."""
    centre, u, v, normal, half_u, half_v, is_disc = face
    offset, zero = minus(point, centre), np.float32(0)
    a, b, off_plane = abs(dot(offset, u)), abs(dot(offset, v)), dot(offset, normal)
    beyond_u, beyond_v = max(a - half_u, zero), max(b - half_v, zero)
    if is_disc:
        beyond_u, beyond_v = max(np.sqrt(a * a + b * b) - half_u, zero), zero
    return beyond_u * beyond_u + beyond_v * beyond_v + off_plane * off_plane


@kernel
def clearance(faces: np.ndarray, point: np.ndarray) -> float:
    """Return the distance to the nearest of some faces, which are rectangles and discs without holes."""
    least = np.inf
    for i in range(len(faces)):
        least = min(least, _squared(_load(faces, i), vector_at(point, 0)))
    return math.sqrt(least)


def tabulate(faces: np.ndarray, low: np.ndarray, high: np.ndarray, reach: float) -> DistanceField:
    """Return the `clearance` on a grid over a box, truncated at `reach` metres."""
    squares = np.full(np.ceil((high - low) / VOXEL).astype(int) + 2, reach**2, np.float32)
    _tabulate(faces, low.astype(np.float32), reach, squares)
    return DistanceField(low.astype(float), np.sqrt(squares, out=squares))


@kernel
def _tabulate(faces: np.ndarray, low: np.ndarray, reach: float, squares: np.ndarray) -> None:
    first, end, voxel = np.empty(3, np.int64), np.empty(3, np.int64), np.float32(VOXEL)
    heights = (low[2] + VOXEL * np.arange(squares.shape[2])).astype(np.float32)
    for i in range(len(faces)):
        face = _load(faces, i)
        for k in range(2):
            half = (abs(faces[i, U + k]) + abs(faces[i, V + k])) / 2 + reach
            first[k] = int((face[0][k] - half - low[k]) / VOXEL) + 1 if face[0][k] - half > low[k] else 0
            end[k] = min(int((face[0][k] + half - low[k]) / VOXEL) + 1, squares.shape[k])
        for a in range(first[0], end[0]):
            for b in range(first[1], end[1]):
                x, y, column = low[0] + voxel * np.float32(a), low[1] + voxel * np.float32(b), squares[a, b]
                for c in range(len(heights)):  # whole columns vectorise, and so cost less than their parts
                    column[c] = np.fmin(column[c], _squared(face, (x, y, heights[c])))


@inlined
def _cell(field: DistanceField, point: Vector, k: int) -> tuple[np.uint64, float]:
    at = min(max((point[k] - field.low[k]) * (1 / VOXEL), 0.0), field.metres.shape[k] - 1.001)
    return np.uint64(at), at - int(at)


@inlined
def look_up(field: DistanceField, point: Vector) -> float:
    """Interpolate a point's clearance."""
    (a, x), (b, y), (c, z), one = _cell(field, point, 0), _cell(field, point, 1), _cell(field, point, 2), np.uint64(1)
    table, total = field.metres, 0.0
    for i, share_x in (a, 1 - x), (a + one, x):
        for j, share_y in (b, 1 - y), (b + one, y):
            total += share_x * share_y * (table[i, j, c] * (1 - z) + table[i, j, c + one] * z)
    return total


@inlined
def look_up_nearest(field: DistanceField, point: Vector) -> float:
    """Return the clearance at the grid's nearest point, which is several times quicker than `look_up`."""
    point = along(point, (1.0, 1.0, 1.0), VOXEL / 2)
    return field.metres[_cell(field, point, 0)[0], _cell(field, point, 1)[0], _cell(field, point, 2)[0]]
