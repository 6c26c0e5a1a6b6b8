"""Cone culling: which faces a narrow bundle of rays can hit."""

import math

import numpy as np

from gateseg.core.jit import kernel
from gateseg.geometry.faces import ELLIPSE, HOLE, ORIGIN, OUTLINE, U, V
from gateseg.geometry.pose import Vector, along, cross, dot, minus, norm, vector_at

FACE_BOUNDS = np.dtype(
    [
        ("axis", "f4", 3),  # of a cone from the eye that holds the face
        ("half_angle", "f4"),  # of that cone, in radians
        ("sides", "f4", (4, 3)),  # inward unit normals of the planes through the eye and the face's four edges
        ("hole_sides", "f4", (4, 3)),  # the same for a parallelogram inside its hole; zero if it has none
        ("nearest", "f4"),  # a lower bound on its distance, in metres
        ("parallax", "f4"),  # an upper bound on how far the eye's travel moves it, in radians
    ],
    align=True,
)
"""Bounds on the directions in which one eye sees a face."""


@kernel
def _put_sides(normals: np.ndarray, corner: Vector, u: Vector, v: Vector) -> None:
    sign = 1.0 if dot(cross(u, v), corner) > 0 else -1.0
    for k in range(4):
        edge, way = (u if k % 2 == 0 else v), (1.0 if k < 2 else -1.0)
        normal = cross(corner, edge)
        scale = sign * way / math.sqrt(dot(normal, normal) + 1e-30)
        for j in range(3):
            normals[k, j] = normal[j] * scale
        corner = along(corner, edge, way)


@kernel
def bound_faces(faces: np.ndarray, eye: Vector, travel: float, bounds: np.ndarray) -> None:
    """Fill `bounds`, (N,) of `FACE_BOUNDS`, for an eye that stays within `travel` metres of a point."""
    for i in range(len(faces)):
        row, out = faces[i], bounds[i]
        corner = minus(vector_at(row, ORIGIN), eye)
        u, v = along((0.0, 0.0, 0.0), vector_at(row, U), 1.0), along((0.0, 0.0, 0.0), vector_at(row, V), 1.0)
        centre, normal = along(along(corner, u, 0.5), v, 0.5), cross(u, v)
        distance = norm(centre) + 1e-9
        radius = 0.5 * math.sqrt(dot(u, u) + dot(v, v) + 2 * abs(dot(u, v)))
        for j in range(3):
            out.axis[j] = centre[j] / distance
        out.half_angle = math.asin(radius / distance) if radius < distance else 4.0  # more than pi: all round
        off_plane = abs(dot(corner, normal)) / math.sqrt(dot(normal, normal) + 1e-30)
        out.nearest = max(off_plane, distance - radius, 1e-3)
        out.parallax = travel / max(out.nearest - travel, 1e-3)
        _put_sides(out.sides, corner, u, v)
        if row[HOLE + 2] > 0:
            shrink = 0.7 if row[OUTLINE] == ELLIPSE else 1.0  # the rectangle inscribed in an ellipse
            half_u, half_v = shrink * row[HOLE + 2], shrink * row[HOLE + 3]
            corner = along(along(corner, u, row[HOLE] - half_u), v, row[HOLE + 1] - half_v)
            _put_sides(
                out.hole_sides, corner, along((0.0, 0.0, 0.0), u, 2 * half_u), along((0.0, 0.0, 0.0), v, 2 * half_v)
            )
        else:
            out.hole_sides[:] = 0


@kernel
def cull(bounds: np.ndarray, among: np.ndarray, count: int, axis: Vector, half_angle: float, kept: np.ndarray) -> int:
    """Put in `kept` those of the first `count` faces `among` that may reach into a cone, and count them."""
    found = 0
    for k in range(count):
        i = among[k]
        seen = bounds[i]
        reach = half_angle + seen.parallax
        gap = minus(axis, vector_at(seen.axis, 0))
        if dot(gap, gap) > (reach + seen.half_angle) ** 2:
            continue
        inside, in_hole, sides, hole = 1.0, 1.0, seen.sides, seen.hole_sides
        for j in range(4):
            inside = min(inside, dot(axis, (sides[j, 0], sides[j, 1], sides[j, 2])))
            in_hole = min(in_hole, dot(axis, (hole[j, 0], hole[j, 1], hole[j, 2])))
        if inside >= -reach and in_hole <= reach:
            kept[found] = i
            found += 1
    return found
