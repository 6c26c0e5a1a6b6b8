"""Gates as obstacles and as goals, and boxes. The tests are swept along a step, so nothing tunnels at any speed."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gateseg.core.jit import inlined, kernel
from gateseg.geometry.faces import ELLIPSE, ORIGIN, TRIANGLE, U, V
from gateseg.geometry.gates import PlacedGate
from gateseg.geometry.outlines import MAX_VERTICES
from gateseg.geometry.pose import Vector, along, minus, norm, to_local, vector_at
from gateseg.geometry.sphere_tracing import sphere_tracer
from gateseg.geometry.tracks import SAME_PLACE, Obstacle, Track
from gateseg.racing.sim.progress import find_walls

GATE_INSTANCE = np.dtype(
    [
        ("shift", "f8", 3),  # m
        ("sine", "f8"),  # of the angle by which it is turned about the vertical through its centre
        ("versine", "f8"),  # 1 - the cosine, so that a record of zeros is a gate as mapped
        ("strength", "f8"),  # its brightness in the mask, from 0 to 1
        ("in_view", "i8"),  # a flag for `draw_gates`
    ]
)
"""A gate as it stands, and looks, in one drone's episode."""
BOX = np.dtype([("centre", "f8", 3), ("half", "f8", 3), ("cos", "f8"), ("sin", "f8"), ("radius", "f8")])
"""An obstacle: its half size, its yaw, and the sphere that holds it."""
SOLID = np.dtype(
    [
        ("centre", "f8", 3),
        ("axes", "f8", 9),
        ("opening", "f8", 2),  # half its width and height
        ("outer_box", "f8", 4),  # around the outer edge: its centre (y, z), and half its width and height
        ("depth", "f8"),  # half
        ("face_kind", "i8"),  # the outline's. Rectangles and ellipses need no vertices
        ("first", "i8"),  # the first gate in this place: a lap may go through one gate twice
        ("structure", "i8"),  # the first opening of the same double gate or ladder, with which it moves
        ("flown", "i8"),  # how many of the track's solids are flown. Unused openings follow them
        ("legs", "i8"),
        ("leg_boxes", "f8", (2, 6)),  # centre and half size
        ("radius", "f8"),  # of the sphere that holds it all
        ("wall", "f8", 4),  # how far to the left, top, right and bottom a drone must go to pass outside it
        ("wall_number", "i8"),  # the same for gates that are stacked or side by side
        ("vertex_count", "i8"),
        ("inner", "f8", (MAX_VERTICES, 2)),  # a polygon's inner edge: (y, z), clockwise from the front
        ("outer", "f8", (MAX_VERTICES, 2)),
    ],
    align=True,
)


def pack_solids(gates: Sequence[PlacedGate], radius: float) -> np.ndarray:
    """Return a `SOLID` record for each gate, for a drone of this radius."""
    solids = np.zeros(len(gates), SOLID)
    for solid, placed in zip(solids, gates, strict=True):
        gate, (left, top, right, bottom) = placed.gate, placed.gate.bounds
        solid["centre"], solid["axes"] = placed.pose.position, placed.pose.rotation.T.ravel()
        solid["opening"], solid["depth"] = np.array(gate.opening) / 2, gate.depth / 2
        solid["face_kind"] = gate.outline.face_kind
        if gate.outline.face_kind == TRIANGLE:
            solid["vertex_count"] = count = len(gate.outline.vertices)
            solid["inner"][:count] = gate.outline.inner(gate.opening)
            solid["outer"][:count] = gate.outline.outer(gate.opening, gate.border)
        solid["outer_box"] = (left + right) / 2, (top + bottom) / 2, (left - right) / 2, (top - bottom) / 2
        legs = gate.legs(placed.stand_height)
        if legs and gate.support == "tripod":  # one box holds its struts
            struts = np.array(gate.bases(placed.stand_height))
            ends = np.vstack([struts[:, ORIGIN:U], struts[:, ORIGIN:U] + struts[:, U:V]])
            legs.append((ends.min(0), ends.max(0)))
        solid["legs"] = len(legs)
        for i, (low, high) in enumerate(np.array(legs)):
            solid["leg_boxes"][i] = *(low + high) / 2, *(high - low) / 2
        corners = [(gate.depth / 2, left, top), (0, right, bottom), *(corner for leg in legs for corner in leg)]
        solid["radius"] = np.linalg.norm(np.abs(corners).max(0))
    solids["first"] = solids["structure"] = _first_in_place(solids["centre"])
    solids["flown"] = len(solids)
    find_walls(solids, radius)
    return solids


def _first_in_place(places: np.ndarray) -> np.ndarray:
    return (np.linalg.norm(places[:, None] - places, axis=2) < SAME_PLACE).argmax(1)


def pack_course(track: Track, radius: float) -> np.ndarray:
    """Return a `SOLID` record for each opening of `track.course()`."""
    course = track.course()
    solids = pack_solids(course.gates, radius)
    solids["flown"] = course.flown
    solids["structure"] = _first_in_place(np.array([track.gates[entry].position for entry in course.entries]))
    return solids


def pack_boxes(obstacles: Sequence[Obstacle]) -> np.ndarray:
    """Return a `BOX` record for each obstacle."""
    rows = [
        (box.position, np.array(box.size) / 2, *box.pose.rotation[:2, 0], math.hypot(*box.size) / 2)
        for box in obstacles
    ]
    return np.array(rows, BOX)


@inlined
def flown(solids: np.ndarray) -> int:
    """Return the number of gates in a lap."""
    return solids[0].flown


@inlined
def turn_change(instance: Any, vector: Vector, sign: float) -> Vector:
    """Return what a gate's turn adds to a vector. With a `sign` of -1, the turn is undone."""
    sine, versine = sign * instance.sine, instance.versine
    return -versine * vector[0] - sine * vector[1], sine * vector[0] - versine * vector[1], 0.0


@inlined
def turned(instance: Any, vector: Vector, sign: float) -> Vector:
    """Turn a vector as a gate has been turned, or back with a `sign` of -1."""
    return along(vector, turn_change(instance, vector, sign), 1.0)


@inlined
def as_mapped(gate: Any, instance: Any, point: Vector) -> Vector:
    """Return the point that lies to a gate as mapped as this one does to the gate as it stands."""
    point = minus(point, vector_at(instance.shift, 0))
    return along(point, turn_change(instance, minus(point, vector_at(gate.centre, 0)), -1.0), 1.0)


@inlined
def in_gate_axes(solid: Any, instance: Any, point: Vector) -> Vector:
    """Express a world point in the axes of a gate as it stands."""
    axes = vector_at(solid.axes, 0), vector_at(solid.axes, 3), vector_at(solid.axes, 6)
    return to_local(axes, minus(as_mapped(solid, instance, point), vector_at(solid.centre, 0)))


@kernel
def _outside_polygon(vertices: np.ndarray, count: int, y: float, z: float) -> float:
    """Return how far a point is outside the polygon of the first `count` vertices, negative inside."""
    least, inside = math.inf, False
    for i in range(count):
        last = i - 1 if i else count - 1
        edge_y, edge_z = vertices[i, 0] - vertices[last, 0], vertices[i, 1] - vertices[last, 1]
        dy, dz = y - vertices[last, 0], z - vertices[last, 1]
        share = min(max((dy * edge_y + dz * edge_z) / (edge_y**2 + edge_z**2), 0.0), 1.0)
        least = min(least, (dy - share * edge_y) ** 2 + (dz - share * edge_z) ** 2)
        straddles = (z < vertices[last, 1]) != (z < vertices[i, 1])  # count crossings: sagging cloth is not convex
        inside ^= straddles & ((edge_y * dz > edge_z * dy) == (edge_z > 0))
    return -math.sqrt(least) if inside else math.sqrt(least)


@inlined
def _outside(solid: Any, y: float, z: float, half_width: float, half_height: float) -> float:
    """Return how far a point is outside a rectangle or an ellipse, negative inside. An ellipse's errs toward 0."""
    if solid.face_kind == ELLIPSE:
        return (math.sqrt((y / half_width) ** 2 + (z / half_height) ** 2) - 1) * min(half_width, half_height)
    a, b = abs(y) - half_width, abs(z) - half_height
    return math.sqrt(max(a, 0.0) ** 2 + max(b, 0.0) ** 2) + min(max(a, b), 0.0)


@inlined
def in_opening(solid: Any, y: float, z: float) -> float:
    """Return how far inside the opening a point of the gate's plane is, negative outside."""
    if solid.face_kind == TRIANGLE:
        return -_outside_polygon(solid.inner, solid.vertex_count, y, z)
    return -_outside(solid, y, z, solid.opening[0], solid.opening[1])


@kernel
def clearance(solid: Any, point: Vector) -> float:
    """Return the distance from a point, in the gate's axes, to its frame or legs."""
    x, y, z = point
    if solid.face_kind == TRIANGLE:
        beyond = _outside_polygon(solid.outer, solid.vertex_count, y, z)
    else:
        box = solid.outer_box
        beyond = _outside(solid, y - box[0], z - box[1], box[2], box[3])
    nearest = norm((max(abs(x) - solid.depth, 0.0), max(in_opening(solid, y, z), beyond, 0.0), 0.0))
    for leg in range(solid.legs):
        squared = 0.0
        for i in range(3):
            squared += max(abs(point[i] - solid.leg_boxes[leg, i]) - solid.leg_boxes[leg, 3 + i], 0.0) ** 2
        nearest = min(nearest, math.sqrt(squared))
    return nearest


_collides = sphere_tracer(clearance)


@inlined
def hits(solid: Any, start: Vector, end: Vector, radius: float) -> bool:
    """Tell whether a sphere touches a gate on its way between two points in the gate's axes."""
    within_reach = norm(start) <= solid.radius + radius + norm(minus(end, start))
    return within_reach and _collides(solid, start, end, radius)


@inlined
def in_box_axes(box: Any, vector: Vector) -> Vector:
    """Express a world vector in a box's axes."""
    return box.cos * vector[0] + box.sin * vector[1], box.cos * vector[1] - box.sin * vector[0], vector[2]


@kernel
def box_clearance(box: Any, point: Vector) -> float:
    """Return the distance from a world point to a box, which is 0 inside it."""
    x, y, z = in_box_axes(box, minus(point, vector_at(box.centre, 0)))
    return norm((max(abs(x) - box.half[0], 0.0), max(abs(y) - box.half[1], 0.0), max(abs(z) - box.half[2], 0.0)))


hits_box = sphere_tracer(box_clearance)


@inlined
def crosses_box(box: Any, start: Vector, ray: Vector) -> bool:
    """Tell whether the segment from `start` to `start + ray` meets a box."""
    start, ray, enter, leave = in_box_axes(box, minus(start, vector_at(box.centre, 0))), in_box_axes(box, ray), 0.0, 1.0
    for i in range(3):
        per_metre = 1 / (ray[i] if ray[i] else 1e-30)
        a, b = (-box.half[i] - start[i]) * per_metre, (box.half[i] - start[i]) * per_metre
        enter, leave = max(enter, min(a, b)), min(leave, max(a, b))
    return enter <= leave


@inlined
def crossing(start: Vector, end: Vector) -> tuple[int, float, float, float]:
    """Return whether a step in a gate's axes crosses its plane, how far into the step, and at which y, z.

    The first is 1 for forward, -1 for backward, and else 0.
    """
    share = start[0] / (start[0] - end[0])
    _, y, z = along(start, minus(end, start), share)
    return int(end[0] >= 0) - int(start[0] >= 0), share, y, z
