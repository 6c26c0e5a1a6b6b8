"""The policy's small mask, drawn from a pose without rendering: each rim in straight segments, as in Geles et al."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gateseg.core.jit import inlined, kernel
from gateseg.geometry.camera import Camera
from gateseg.geometry.edges import is_occluded
from gateseg.geometry.faces import ORIGIN, OUTLINE, PLANE_SIZE, Face, U, V, as_faces, to_planes
from gateseg.geometry.gates import PlacedGate
from gateseg.geometry.lens import project_point
from gateseg.geometry.outlines import MAX_VERTICES
from gateseg.geometry.polylines import closed
from gateseg.geometry.pose import (
    CAMERA_IN_BODY,
    Axes,
    Pose,
    Vector,
    along,
    dot,
    minus,
    rotation,
    to_local,
)
from gateseg.geometry.pose import vector_at as at
from gateseg.geometry.raster import draw_segment
from gateseg.geometry.tracks import Obstacle
from gateseg.racing.sim.collisions import GATE_INSTANCE, as_mapped, crosses_box, pack_boxes, turned

SEGMENTS = 16  # five points on each side of a rectangle
LONGEST_LINE = 16  # pixels, over which no lens bends a line visibly
LINE_WIDTH = 1.75  # pixels: that of the detector's lines, once its mask is shrunk to the policy's
MAX_FACES = 6 * MAX_VERTICES + 18  # four triangles and two walls for each side, and two legs with their plates
BOX_MARGIN = 1e-3  # metres around bounding boxes, so that rounding never culls a hit

PART = np.dtype(
    [
        ("first", "i8"),  # its faces are the gate's `planes[first:end]`
        ("end", "i8"),
        ("low", "f8", 3),  # its bounding box, in the gate's axes
        ("high", "f8", 3),
        ("gap_low", "f8", 2),  # a range of (y, z) that is free of faces: in the opening, or between the legs
        ("gap_high", "f8", 2),
    ]
)
"""A gate's frame or its stand, with the bounds by which rays skip its faces."""
GATE = np.dtype(
    [
        ("centre", "f8", 3),
        ("axes", "f8", 9),
        ("self_hiding", "f8"),  # how near to its plane an eye must be for it to hide its own near rim
        ("half_extent", "f8"),  # along x, of the frame and the stand together
        ("rim_radius", "f8"),  # of the sphere about the centre that holds the rims
        ("frame_radius", "f8"),  # of the one that holds the frame
        ("radius", "f8"),  # of the one that holds the frame and the stand
        ("rims", "f8", (2, SEGMENTS + 1, 3)),  # on the front and the back
        ("vertex_bits", "i8", 2),  # for each rim, a bit for each point at which it turns
        ("parts", PART, 2),
        ("planes", "f4", (MAX_FACES, PLANE_SIZE)),  # the solid faces, as labels use them
    ]
)


def camera_mount(tilt: float) -> np.ndarray:
    """Return the rotation from the axes of a camera that is tilted up by `tilt` to the body's."""
    return rotation(pitch=-tilt) @ CAMERA_IN_BODY


def with_focal_error(camera: Camera, factor: float) -> Camera:
    """Return a camera whose focal length is this many times another's."""
    return replace(camera, fx=camera.fx * factor, fy=camera.fy * factor)


def half_view(camera: Camera) -> float:
    """Return the half angle of a cone that holds a camera's view, with a margin for the lines' width."""
    return float(np.arccos(np.nanmin(camera.rays()[..., 2]))) + 2 / min(camera.fx, camera.fy)


class Observer:
    """Draws a track's inner edges as a drone's camera sees them."""

    def __init__(
        self,
        gates: Sequence[PlacedGate],
        camera: Camera,
        tilt: float,
        side: int,
        offset: Vector = (0.0, 0.0, 0.0),
        obstacles: Sequence[Obstacle] = (),
    ) -> None:
        small, self.offset, self.boxes = camera.resized((side, side)), np.array(offset), pack_boxes(obstacles)
        self.side, self.lens, self.mount = side, small.lens, camera_mount(tilt)
        self.half_view = half_view(small)
        self.gates = np.zeros(len(gates), GATE)
        for entry, placed in zip(self.gates, gates, strict=True):
            _pack_gate(entry, placed)

    def draw(self, pose: Pose) -> np.ndarray:
        """Return the uint8 mask, (side, side), for a pose of the body."""
        mask, gate_instances = np.zeros((self.side, self.side), np.uint8), np.zeros(len(self.gates), GATE_INSTANCE)
        gate_instances["strength"] = 1
        eye, axes = tuple(map(float, pose.apply(self.offset))), tuple(map(tuple, (pose.rotation @ self.mount).T))
        gates, boxes = self.gates, self.boxes
        draw_gates(mask, gates, gate_instances, boxes, self.lens, self.half_view, eye, axes, LINE_WIDTH, 0.0, None)
        return mask


def _pack_gate(entry: Any, placed: PlacedGate) -> None:
    """Fill in a `GATE` record."""
    gate, pose = placed.gate, placed.pose
    entry["centre"], entry["axes"] = pose.position, pose.rotation.T.ravel()
    stands_out = any(high[0] > gate.depth / 2 for _, high in gate.legs(placed.stand_height))
    entry["self_hiding"] = math.inf if stands_out else gate.depth / 2
    entry["rim_radius"] = np.linalg.norm(gate.rim(), axis=1).max()
    entry["frame_radius"] = math.hypot(gate.depth / 2, *np.abs(gate.bounds).reshape(2, 2).max(0))
    for side, back in enumerate((False, True)):
        points, is_vertex = gate.outline_from(back).resampled(SEGMENTS)
        entry["rims"][side] = pose.apply(gate.on_face(closed(points), back))
        entry["vertex_bits"][side] = (1 << np.flatnonzero(is_vertex)).sum()
    planes, (frame, stand) = to_planes(placed.faces()), entry["parts"]
    entry["planes"][: len(planes)] = planes
    corners = _pack_part(frame, gate.frame_faces(), 0)
    half_gap = gate.outline.clear * np.array(gate.opening) / 2 - BOX_MARGIN
    frame["gap_low"], frame["gap_high"] = -half_gap, half_gap
    if faces := gate.stand(placed.stand_height):
        legs = _pack_part(stand, faces, frame["end"])
        right, left = legs[..., 1].min(1), legs[..., 1].max(1)  # of each face. One that spans y = 0 leaves no gap
        stand["gap_low"] = left[right < 0].max() + BOX_MARGIN, -math.inf
        stand["gap_high"] = right[left > 0].min() - BOX_MARGIN, math.inf
        corners = np.concatenate([corners, legs])
    entry["half_extent"] = entry["parts"]["high"][:, 0].max()
    entry["radius"] = np.linalg.norm(corners, axis=-1).max()


def _pack_part(part: Any, faces: list[Face], first: int) -> np.ndarray:
    """Fill in a `PART` record but for its gap, from faces in the gate's axes. Return their corners, (N, 4, 3)."""
    rows = as_faces(faces).astype(float)
    origin, u, v = rows[:, ORIGIN:U], rows[:, U:V], rows[:, V:OUTLINE]
    corners = np.stack([origin, origin + u, origin + v, origin + u + v], 1)
    low, high = corners.min((0, 1)) - BOX_MARGIN, corners.max((0, 1)) + BOX_MARGIN
    part["first"], part["end"], part["low"], part["high"] = first, first + len(faces), low, high
    return corners


@kernel
def draw_gates(
    mask: np.ndarray,
    gates: np.ndarray,
    gate_instances: np.ndarray,
    boxes: np.ndarray,
    lens: np.ndarray,
    half_view: float,
    eye: Vector,
    axes: Axes,
    width: float,
    moved: float,
    rng: Any,
) -> None:
    """Draw into a uint8 mask. A share `moved` of the segments is drawn at a random place, as corruption."""
    cos, sin = math.cos(half_view), math.sin(half_view)
    for g in range(len(gates)):
        offset = minus(along(at(gates[g].centre, 0), at(gate_instances[g].shift, 0), 1.0), eye)
        gate_instances[g].in_view = _in_cone(offset, gates[g].radius, axes[2], cos, sin)
    limit = mask.shape[0] + width
    for g in range(len(gates)):
        # The camera is moved against the gate's displacement, so that the gate's points need not be.
        gate, instance = gates[g], gate_instances[g]
        peak, origin, forward = 255 * instance.strength, as_mapped(gate, instance, eye), turned(instance, axes[2], -1.0)
        offset = minus(at(gate.centre, 0), origin)
        if peak < 16 or not _in_cone(offset, gate.frame_radius, forward, cos, sin):
            continue
        view = turned(instance, axes[0], -1.0), turned(instance, axes[1], -1.0), forward
        face = int(dot(offset, at(gate.axes, 0)) < 0)
        hidden, vertex_bits = _occluded_segments(gates, gate_instances, g, face, eye), gate.vertex_bits[face]
        for b in range(len(boxes)):
            hidden |= _behind_box(boxes[b], gate, instance, face, eye)
        u0, v0, valid0 = 0.0, 0.0, False
        run_u = run_v = math.nan  # where the line that is not yet drawn begins
        for k in range(SEGMENTS + 1):
            x, y, z = to_local(view, minus(_rim_point(gate, face, k), origin))
            u, v, valid = project_point(lens, x, y, z)
            in_frame = (max(u, u0) > -width) & (min(u, u0) < limit) & (max(v, v0) > -width) & (min(v, v0) < limit)
            in_place = valid & valid0 & in_frame & (not hidden >> k & 1)
            if in_place and rng is not None and rng.random() < moved:
                du, dv = rng.random() * mask.shape[1] - (u + u0) / 2, rng.random() * mask.shape[0] - (v + v0) / 2
                draw_segment(mask, u0 + du, v0 + dv, u + du, v + dv, width, peak)
                in_place = False
            # The short segments of one side are drawn as one line, which is the same picture for half the work.
            if not in_place or (vertex_bits << 1) >> k & 1 or abs(u - run_u) + abs(v - run_v) > LONGEST_LINE:
                draw_segment(mask, run_u, run_v, u0, v0, width, peak)
                run_u, run_v = (u0, v0) if in_place else (math.nan, math.nan)
            elif math.isnan(run_u):
                run_u, run_v = u0, v0
            u0, v0, valid0 = u, v, valid
        draw_segment(mask, run_u, run_v, u0, v0, width, peak)


@inlined
def _rim_point(gate: Any, face: int, k: int) -> Vector:
    return gate.rims[face, k, 0], gate.rims[face, k, 1], gate.rims[face, k, 2]


@inlined
def _segment_ray(gate: Any, instance: Any, face: int, k: int, origin: Vector) -> Vector:
    """Return the world's vector to the middle of a rim's segment, from an eye that is at `origin` as mapped."""
    end = _rim_point(gate, face, k)
    return turned(instance, minus(along(end, minus(_rim_point(gate, face, k - 1), end), 0.5), origin), 1.0)


@kernel
def _behind_box(box: Any, gate: Any, instance: Any, face: int, eye: Vector) -> int:
    """Return a bit for each segment of a gate's rim whose middle an obstacle hides."""
    origin, hidden = as_mapped(gate, instance, eye), 0
    ray, to_box = turned(instance, minus(at(gate.centre, 0), origin), 1.0), minus(at(box.centre, 0), eye)
    miss = along(to_box, ray, -min(max(dot(to_box, ray) / dot(ray, ray), 0.0), 1.0))
    if dot(miss, miss) < (box.radius + gate.rim_radius) ** 2:
        for k in range(1, SEGMENTS + 1):
            hidden |= int(crosses_box(box, eye, _segment_ray(gate, instance, face, k, origin))) << k
    return hidden


@inlined
def _in_cone(centre: Vector, radius: float, axis: Vector, cos: float, sin: float) -> bool:
    """Tell whether a sphere may reach into a cone at the origin, which has this unit axis and half angle."""
    ahead = dot(centre, axis)
    return math.sqrt(max(dot(centre, centre) - ahead**2, 0.0)) * cos - ahead * sin < radius


@inlined
def _may_hit(part: Any, start: Vector, ray: Vector, spread: float) -> bool:
    """Tell whether a segment from `start` to within `spread` of `start + ray` may meet a part, in its gate's axes."""
    # The shares of its length between which it can be in the box's range of x, which is symmetric about 0
    away, closing = abs(start[0]), -ray[0] if start[0] > 0 else ray[0]
    enter = max(away - part.high[0], 0.0) / max(closing + spread, 1e-30)
    leave = min((away + part.high[0]) / max(closing - spread, 1e-30), 1.0)
    (_, y0, z0), (_, y1, z1), r0, r1 = (
        along(start, ray, enter),
        along(start, ray, leave),
        spread * enter,
        spread * leave,
    )
    y0, y1, z0, z1 = min(y0 - r0, y1 - r1), max(y0 + r0, y1 + r1), min(z0 - r0, z1 - r1), max(z0 + r0, z1 + r1)
    in_box = (enter <= leave) & (y1 > part.low[1]) & (y0 < part.high[1]) & (z1 > part.low[2]) & (z0 < part.high[2])
    in_gap = (y0 > part.gap_low[0]) & (y1 < part.gap_high[0]) & (z0 > part.gap_low[1]) & (z1 < part.gap_high[1])
    return in_box & (not in_gap)


@inlined
def _occluded_segments(gates: np.ndarray, gate_instances: np.ndarray, g: int, face: int, eye: Vector) -> int:
    """Return a bit for each segment of a gate's rim, by its end's number: whether labels count its middle as hidden."""
    gate, origin, hidden = gates[g], as_mapped(gates[g], gate_instances[g], eye), 0
    offset = minus(at(gate.centre, 0), origin)
    # A gate hides its own near rim only from between its two faces, unless its legs stand out from them.
    hides_itself = abs(dot(offset, at(gate.axes, 0))) < gate.self_hiding
    offset = turned(gate_instances[g], offset, 1.0)
    for h in range(len(gates)):
        if not gate_instances[h].in_view or (h == g and not hides_itself):
            continue
        other, start = gates[h], as_mapped(gates[h], gate_instances[h], eye)
        axes = at(other.axes, 0), at(other.axes, 3), at(other.axes, 6)
        local_start = to_local(axes, minus(start, at(other.centre, 0)))
        local_offset = to_local(axes, turned(gate_instances[h], offset, -1.0))
        closing = -local_offset[0] if local_start[0] > 0 else local_offset[0]
        if abs(local_start[0]) - other.half_extent > closing + gate.rim_radius:
            continue  # the whole rim is on the eye's side of it
        for p in range(len(other.parts)):
            part = other.parts[p]
            if part.first == part.end or not _may_hit(part, local_start, local_offset, gate.rim_radius):
                continue
            for k in range(1, SEGMENTS + 1):
                ray = turned(gate_instances[h], _segment_ray(gate, gate_instances[g], face, k, origin), -1.0)
                if _may_hit(part, local_start, to_local(axes, ray), 0.0) and not hidden >> k & 1:
                    hidden |= int(is_occluded(other.planes, part.first, part.end, start, ray)) << k
    return hidden
