"""The policy's small mask, straight from a pose: each rim in straight segments, as Geles et al. draw it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gateseg.core.jit import inlined, kernel
from gateseg.geometry.camera import Camera
from gateseg.geometry.faces import intersect, load_plane, place, to_planes
from gateseg.geometry.gates import PlacedGate
from gateseg.geometry.lens import project_point
from gateseg.geometry.pose import CAMERA_IN_BODY, Axes, Pose, Vector, along, dot, minus, norm, rotation, to_local
from gateseg.geometry.pose import vector_at as at
from gateseg.geometry.raster import draw_segment

SEGMENTS = 16  # five points on each side of a rectangle
STRAIGHT = 16  # pixels, over which no lens bends a line visibly
LINE_WIDTH = 1.75  # the detector's line, shrunk to 84 px

GATE = np.dtype(
    [
        ("centre", "f8", 3),
        ("normal", "f8", 3),
        ("radius", "f8"),  # of the sphere that holds the frame
        ("rims", "f8", (2, SEGMENTS + 1, 3)),  # on the front and the back
        ("side_segments", "i4"),  # that lie on one straight line
        ("plane", "f4", (1, 17)),  # the frame at mid-depth, which hides what is behind it
    ]
)
SIGHTING = np.dtype([("shift", "f8", 3), ("strength", "f8"), ("distance", "f8")])
"""A gate as one drone has it: how far it is moved, how strongly it is drawn (0 to 1), and room to work in."""


def camera_mount(tilt: float) -> np.ndarray:
    """Return the rotation from the axes of a camera that is tilted up by `tilt` to the body's."""
    return rotation(pitch=-tilt) @ CAMERA_IN_BODY


class Observer:
    """Draws a track's inner edges as a camera at the drone's centre sees them."""

    def __init__(self, gates: Sequence[PlacedGate], camera: Camera, tilt: float, side: int) -> None:
        small = camera.resized((side, side))
        self.side, self.lens, self.mount = side, small.lens, camera_mount(tilt)
        self.half_view = float(np.arccos(np.nanmin(small.rays()[..., 2]))) + 2 / min(small.fx, small.fy)
        self.gates = np.zeros(len(gates), GATE)
        for entry, placed in zip(self.gates, gates, strict=True):
            gate, pose = placed.gate, placed.pose
            entry["centre"], entry["normal"] = pose.position, pose.rotation[:, 0]
            entry["radius"] = math.hypot(gate.depth / 2, *np.abs(gate.bounds).reshape(2, 2).max(0))
            entry["rims"] = [pose.apply(_divided(gate.rim(back))) for back in (False, True)]
            entry["side_segments"] = max(SEGMENTS // len(gate.rim()), 1)
            entry["plane"] = to_planes(place([gate.panel(0)], pose))

    def draw(self, pose: Pose) -> np.ndarray:
        """Return the uint8 mask, (side, side), for a pose of the body."""
        mask, sightings = np.zeros((self.side, self.side), np.uint8), np.zeros(len(self.gates), SIGHTING)
        sightings["strength"] = 1
        eye, axes = tuple(map(float, pose.position)), tuple(map(tuple, (pose.rotation @ self.mount).T))
        draw_gates(mask, self.gates, sightings, self.lens, self.half_view, eye, axes, LINE_WIDTH, 0.0, None)
        return mask


def _divided(rim: np.ndarray) -> np.ndarray:
    steps = np.linspace(0, len(rim), SEGMENTS + 1)
    return np.column_stack([np.interp(steps, np.arange(len(rim)), values, period=len(rim)) for values in rim.T])


@kernel
def draw_gates(
    mask: np.ndarray,
    gates: np.ndarray,
    sightings: np.ndarray,
    lens: np.ndarray,
    half_view: float,
    eye: Vector,
    axes: Axes,
    width: float,
    moved: float,
    rng: Any,
) -> None:
    """Draw into a uint8 mask. A share `moved` of the segments lands at a random place instead of its own."""
    cos, sin = math.cos(half_view), math.sin(half_view)
    for g in range(len(gates)):
        offset = minus(along(at(gates[g].centre, 0), at(sightings[g].shift, 0), 1.0), eye)
        distance, ahead = norm(offset), dot(offset, axes[2])
        outside = math.sqrt(max(distance**2 - ahead**2, 0.0)) * cos - ahead * sin  # of the cone of view
        sightings[g].distance = distance if outside < gates[g].radius else math.inf
    limit = mask.shape[0] + width
    for g in range(len(gates)):
        gate, peak = gates[g], 255 * sightings[g].strength
        if sightings[g].distance == math.inf or peak < 16:
            continue
        origin = minus(eye, at(sightings[g].shift, 0))
        face = int(dot(minus(origin, at(gate.centre, 0)), at(gate.normal, 0)) > 0)
        hidden = _hidden(gates, sightings, g, face, eye)
        u0, v0, valid0 = 0.0, 0.0, False
        run_u = run_v = math.nan  # where the line that is not yet drawn begins
        for k in range(SEGMENTS + 1):
            x, y, z = to_local(axes, minus(_rim_point(gate, face, k), origin))
            u, v, valid = project_point(lens, x, y, z)
            in_frame = (max(u, u0) > -width) & (min(u, u0) < limit) & (max(v, v0) > -width) & (min(v, v0) < limit)
            in_place = valid & valid0 & in_frame & (not hidden >> k & 1)
            if in_place and rng is not None and rng.random() < moved:
                du, dv = rng.random() * mask.shape[1] - (u + u0) / 2, rng.random() * mask.shape[0] - (v + v0) / 2
                draw_segment(mask, u0 + du, v0 + dv, u + du, v + dv, width, peak)
                in_place = False
            # The short segments of one side are drawn as one line, which is the same picture for half the work.
            if not in_place or (k - 1) % gate.side_segments == 0 or abs(u - run_u) + abs(v - run_v) > STRAIGHT:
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
def _hidden(gates: np.ndarray, sightings: np.ndarray, g: int, face: int, eye: Vector) -> int:
    """Return a bit for each segment of a gate, by its end's number: whether another gate hides its middle."""
    gate, far, hidden = gates[g], sightings[g].distance, 0
    origin = minus(eye, at(sightings[g].shift, 0))
    for other in range(len(gates)):
        near = sightings[other].distance
        if other == g or near > far + gate.radius + gates[other].radius:
            continue
        start = minus(eye, at(sightings[other].shift, 0))
        a, b = minus(at(gate.centre, 0), origin), minus(at(gates[other].centre, 0), start)
        sine, other_sine = gate.radius / far, gates[other].radius / near
        if max(sine, other_sine) < 1:  # most pairs do not overlap in the picture
            touching = math.sqrt((1 - sine**2) * (1 - other_sine**2)) - sine * other_sine
            if dot(a, b) < touching * near * far:
                continue
        plane = load_plane(gates[other].plane, 0)
        for k in range(1, SEGMENTS + 1):
            end = _rim_point(gate, face, k)
            middle = along(end, minus(_rim_point(gate, face, k - 1), end), 0.5)
            hit, share, _, _ = intersect(plane, start, minus(middle, origin))
            hidden |= int(hit and share < 1) << k
    return hidden
