"""Flat faces: the primitive that is rendered, and that occludes labels.

A face is a row of floats: the points `origin + u * U + v * V` for (u, v) inside an outline in the unit square,
less an optional hole of the same kind, given by its centre and half-size in (u, v).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gateseg.core.jit import inlined, kernel
from gateseg.geometry.pose import Pose, Vector, along, cross, dot, minus, vector_at

ORIGIN, U, V, OUTLINE, HOLE = 0, 3, 6, 9, 10
FACE_SIZE, PLANE_SIZE = 14, 17  # floats in a face's row, and in a row of `to_planes`
RECTANGLE, ELLIPSE, TRIANGLE = 0, 1, 2
Triple = Sequence[float]
Face = tuple[float, ...]


def face(origin: Triple, u: Triple, v: Triple, outline: int = RECTANGLE, hole: Sequence[float] = (0, 0, 0, 0)) -> Face:
    """Return one face's row."""
    return (*origin, *u, *v, outline, *hole)


def box(low: Triple, high: Triple) -> list[Face]:
    """Return the six faces of an axis-aligned box: four sides with v pointing down, then top and bottom."""
    (x0, y0, z0), (x1, y1, z1) = low, high
    x, y, down = (x1 - x0, 0, 0), (0, y1 - y0, 0), (0, 0, z0 - z1)
    sides = [((x0, y0, z1), x), ((x0, y1, z1), x), ((x0, y0, z1), y), ((x1, y0, z1), y)]
    return [face(origin, u, down) for origin, u in sides] + [face((x0, y0, z), x, y) for z in (z1, z0)]


def prisms(starts: np.ndarray, ends: np.ndarray, radii: np.ndarray, sides: int) -> np.ndarray:
    """Return open tubes between points, (N, 3), as (N, sides, FACE_SIZE). u runs along each, and v around it.

    A tube at right angles to x has its full width as seen along x. None may run along x.
    """
    lengths = ends - starts
    across = lengths[:, [0, 2, 1]] * (0, 1, -1)
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    third = lengths[:, [1, 2, 0]] * across[:, [2, 0, 1]] - lengths[:, [2, 0, 1]] * across[:, [1, 2, 0]]
    third /= np.linalg.norm(third, axis=1, keepdims=True)
    angles = np.arange(sides + 1)[:, None] * (2 * np.pi / sides)
    spokes = radii[:, None, None] * (np.cos(angles) * across[:, None] + np.sin(angles) * third[:, None])
    faces = np.zeros((len(starts), sides, FACE_SIZE))
    faces[..., ORIGIN:U], faces[..., U:V] = starts[:, None] + spokes[:, :-1], lengths[:, None]
    faces[..., V:OUTLINE] = spokes[:, 1:] - spokes[:, :-1]
    return faces


def as_faces(rows: Sequence[Face] | np.ndarray) -> np.ndarray:
    """Return rows as a new (N, FACE_SIZE) array."""
    return np.array(rows, np.float32).reshape(-1, FACE_SIZE)


def place(faces: Sequence[Face] | np.ndarray, pose: Pose) -> np.ndarray:
    """Transform faces from a pose's frame to the world."""
    placed = as_faces(faces)
    placed[:, :OUTLINE] = (placed[:, :OUTLINE].reshape(-1, 3) @ pose.rotation.T).reshape(-1, OUTLINE)
    placed[:, :U] += pose.position
    return placed


@kernel
def to_planes(faces: np.ndarray) -> np.ndarray:
    """Prepare faces for `intersect`: origin, unit normal, the gradients of u and v, outline and hole."""
    planes = np.zeros((len(faces), PLANE_SIZE), np.float32)
    for i in range(len(faces)):
        row = faces[i].astype(np.float64)
        u, v = vector_at(row, U), vector_at(row, V)
        normal = cross(u, v)
        area2 = dot(normal, normal)
        if area2 < 1e-24:  # a zero normal is never hit
            continue
        to_u, to_v = cross(v, normal), cross(normal, u)
        for k in range(3):
            planes[i, k], planes[i, 3 + k] = row[ORIGIN + k], normal[k] / np.sqrt(area2)
            planes[i, 6 + k], planes[i, 9 + k] = to_u[k] / area2, to_v[k] / area2
        planes[i, 12], planes[i, 13], planes[i, 14] = row[OUTLINE], row[HOLE], row[HOLE + 1]
        if row[HOLE + 2] > 0:
            planes[i, 15], planes[i, 16] = 1 / row[HOLE + 2], 1 / row[HOLE + 3]
    return planes


@inlined
def load_plane(planes: np.ndarray, i: int) -> Any:
    """Read a row of `to_planes` into a tuple, so that a loop over rays keeps it in registers."""
    return (
        (planes[i, 0], planes[i, 1], planes[i, 2]),
        (planes[i, 3], planes[i, 4], planes[i, 5]),
        (planes[i, 6], planes[i, 7], planes[i, 8]),
        (planes[i, 9], planes[i, 10], planes[i, 11]),
        (planes[i, 12], planes[i, 13], planes[i, 14], planes[i, 15], planes[i, 16]),
    )


@inlined
def intersect(plane: Any, start: Vector, direction: Vector) -> tuple[bool, float, float, float]:
    """Return whether a ray hits a face, how many times `direction` away, and at which (u, v). It has no branches."""
    origin, normal, to_u, to_v, (outline, hole_u, hole_v, hole_gain_u, hole_gain_v) = plane
    zero, half, one = np.float32(0), np.float32(0.5), np.float32(1)
    offset = minus(start, origin)
    distance = -dot(offset, normal) / dot(direction, normal)
    point = along(offset, direction, distance)
    u, v = dot(point, to_u), dot(point, to_v)
    a, b = u - half, v - half
    p, q = (u - hole_u) * hole_gain_u, (v - hole_v) * hole_gain_v
    curved = outline == np.float32(ELLIPSE)
    inside = (abs(a) <= np.float32(0.50001)) & (abs(b) <= np.float32(0.50001))  # no cracks between neighbours
    inside &= (not curved) | (a * a + b * b <= half * half)
    inside &= (outline != np.float32(TRIANGLE)) | (u + v <= np.float32(1.00001))
    in_hole = (hole_gain_u > zero) & (abs(p) < one) & (abs(q) < one) & ((not curved) | (p * p + q * q < one))
    return inside & (not in_hole) & (distance > zero), distance, u, v
