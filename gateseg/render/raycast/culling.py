"""Which faces a narrow bundle of rays can hit."""

import math

import numpy as np

from gateseg.core.jit import kernel
from gateseg.geometry.faces import ELLIPSE, HOLE, ORIGIN, OUTLINE, U, V
from gateseg.geometry.pose import Vector, along, cross, dot, minus, norm, vector_at

# A face as seen from one place: a cone around it, the inward normals of its outline's four sides and of its hole's,
# a distance that it is no nearer than, and the angle that the eye's travel can move it by.
AXIS, RADIUS, SIDES, HOLE_SIDES, NEAREST, SLACK = 0, 3, 4, 16, 28, 29
OUTLOOK_SIZE = 30


@kernel
def _put_sides(out: np.ndarray, offset: int, corner: Vector, u: Vector, v: Vector) -> None:
    sign = 1.0 if dot(cross(u, v), corner) > 0 else -1.0
    for k in range(4):
        edge, way = (u if k % 2 == 0 else v), (1.0 if k < 2 else -1.0)
        normal = cross(corner, edge)
        scale = sign * way / math.sqrt(dot(normal, normal) + 1e-30)
        for j in range(3):
            out[offset + 3 * k + j] = normal[j] * scale
        corner = along(corner, edge, way)


@kernel
def look_at_faces(faces: np.ndarray, eye: Vector, travel: float, outlook: np.ndarray) -> None:
    """Fill `outlook` for an eye that stays within `travel` of a point."""
    for i in range(len(faces)):
        row, out = faces[i], outlook[i]
        corner = minus(vector_at(row, ORIGIN), eye)
        u, v = along((0.0, 0.0, 0.0), vector_at(row, U), 1.0), along((0.0, 0.0, 0.0), vector_at(row, V), 1.0)
        centre, normal = along(along(corner, u, 0.5), v, 0.5), cross(u, v)
        distance = norm(centre) + 1e-9
        radius = 0.5 * math.sqrt(dot(u, u) + dot(v, v) + 2 * abs(dot(u, v)))
        for j in range(3):
            out[AXIS + j] = centre[j] / distance
        out[RADIUS] = math.asin(radius / distance) if radius < distance else 4.0
        off_plane = abs(dot(corner, normal)) / math.sqrt(dot(normal, normal) + 1e-30)
        out[NEAREST] = max(off_plane, distance - radius, 1e-3)
        out[SLACK] = travel / max(out[NEAREST] - travel, 1e-3)
        _put_sides(out, SIDES, corner, u, v)
        if row[HOLE + 2] > 0:
            shrink = 0.7 if row[OUTLINE] == ELLIPSE else 1.0
            half_u, half_v = shrink * row[HOLE + 2], shrink * row[HOLE + 3]
            corner = along(along(corner, u, row[HOLE] - half_u), v, row[HOLE + 1] - half_v)
            _put_sides(
                out, HOLE_SIDES, corner, along((0.0, 0.0, 0.0), u, 2 * half_u), along((0.0, 0.0, 0.0), v, 2 * half_v)
            )
        else:
            out[HOLE_SIDES : HOLE_SIDES + 12] = 0


@kernel
def cull(outlook: np.ndarray, among: np.ndarray, count: int, axis: Vector, radius: float, kept: np.ndarray) -> int:
    """Put in `kept` those of the first `count` faces `among` that may reach into a cone, and count them."""
    found = 0
    for k in range(count):
        i = among[k]
        reach = radius + outlook[i, SLACK]
        gap = minus(axis, (outlook[i, AXIS], outlook[i, AXIS + 1], outlook[i, AXIS + 2]))
        if dot(gap, gap) > (reach + outlook[i, RADIUS]) ** 2:
            continue
        inside, in_hole = 1.0, 1.0
        for j in range(SIDES, HOLE_SIDES, 3):
            inside = min(inside, dot(axis, (outlook[i, j], outlook[i, j + 1], outlook[i, j + 2])))
            in_hole = min(in_hole, dot(axis, (outlook[i, j + 12], outlook[i, j + 13], outlook[i, j + 14])))
        if inside >= -reach and in_hole <= reach:
            kept[found] = i
            found += 1
    return found
