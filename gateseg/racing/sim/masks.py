"""The mask that a policy gets: late, partly corrupted, and with the faults of a real detector.

The faults' figures were measured on the bundled detector, along flights through rendered halls.
"""

import math
from typing import Any

import cv2
import numpy as np

from gateseg.core.jit import inlined, kernel
from gateseg.geometry.lens import project_point
from gateseg.geometry.pose import Axes, Vector, dot, minus, norm, to_local, vector_at
from gateseg.geometry.raster import draw_segment
from gateseg.racing.sim.episode import STEP, between, gate_centre
from gateseg.racing.sim.observations import camera_at, frame_age
from gateseg.racing.sim.observer import LINE_WIDTH, draw_gates
from gateseg.racing.sim.quadrotor import POSITION

SMALLEST_GATE = (0.06, 0.16)  # radians across the opening, at which half of the gates are found
PHANTOMS = 2

PHANTOM = np.dtype([("corners", "f8", 12), ("peak", "f8"), ("sides", "i8"), ("until", "i8")])
"""A false outline, such as a window's, which stays in its place in the hall for some frames."""
FEED = np.dtype(
    [
        *[(name, "f8") for name in ("line_width", "gain", "smallest_gate", "moved", "clutter")],
        *[(name, "f8") for name in ("blank_share", "blank_until")],
        *[(name, "i8") for name in ("flight", "blank_gate")],
        ("phantoms", PHANTOM, PHANTOMS),
    ]
)
"""One flight's video link and detector."""


def picture(mask: np.ndarray, side: int) -> np.ndarray:
    """Return a mask as an RGB picture of this side, with its pixels kept square."""
    return cv2.cvtColor(cv2.resize(mask, (side, side), interpolation=cv2.INTER_NEAREST_EXACT), cv2.COLOR_GRAY2RGB)


@kernel
def draw(rules: Any, solids: np.ndarray, fleet: Any, which: np.ndarray, view: Any, out: np.ndarray, rng: Any) -> None:
    """Draw the masks of the drones with these numbers into `out`, (len(which), 1, S, S)."""
    drones, sightings, feeds, moods = fleet  # a mood is the detector's luck with one gate
    gates, lens, half_view = view
    for row, n in enumerate(which):
        drone, seen, feed, mask = drones[n], sightings[n], feeds[n], out[row, 0]
        mask.fill(0)
        if feed.flight != drone.flight:
            _begin(rules, feed, drone.flight, rng)
        if rules.blank_seconds[1] and _is_blank(rules, solids, drone, seen, feed, rng):
            continue
        eye, axes = camera_at(rules, drone, frame_age(drone, rng))
        for g in range(len(gates)):
            seen[g].strength = 1.0
            if rules.imperfect_detector:
                moods[n, g] = mood = 0.8 * moods[n, g] + 0.6 * rng.standard_normal()  # luck lasts a few frames
                seen[g].strength = feed.gain * _confidence(solids[g], eye, feed.smallest_gate, mood)
        draw_gates(mask, gates, seen, lens, half_view, eye, axes, feed.line_width, feed.moved, rng)
        for k in range(PHANTOMS if rules.imperfect_detector else 0):
            phantom = feed.phantoms[k]
            if drone.steps >= phantom.until:
                _conjure(phantom, eye, axes[2], feed.clutter, rng)
                phantom.until = drone.steps + 3 + int(15 * rng.random())
            if phantom.sides:
                _draw_phantom(mask, phantom, lens, eye, axes, feed.line_width)


@inlined
def _begin(rules: Any, feed: Any, flight: int, rng: Any) -> None:
    feed.flight, feed.moved, feed.line_width = flight, between(rng, rules.moved_segments), LINE_WIDTH
    feed.blank_gate, feed.blank_share, feed.blank_until = -1, 0.0, 0.0
    if rules.imperfect_detector:
        feed.line_width *= between(rng, (0.85, 1.15))
        feed.gain, feed.smallest_gate, feed.clutter = (
            between(rng, (0.82, 1.0)),
            between(rng, SMALLEST_GATE),
            0.7 * rng.random(),
        )
        for k in range(PHANTOMS):
            feed.phantoms[k].until = 0


@inlined
def _confidence(solid: Any, eye: Vector, smallest: float, mood: float) -> float:
    """Return how strongly a detector draws a gate. It loses small and edge-on ones, and now and then any."""
    offset = minus(vector_at(solid.centre, 0), eye)
    distance = norm(offset)
    facing = abs(dot(offset, vector_at(solid.axes, 0))) / distance
    span = 2 * math.sqrt(solid.opening[0] * solid.opening[1]) / distance
    ease = min(2.5 * (span / smallest - 1), 5 * (facing - 0.3), 1.3)
    return min(max(ease + 0.5 + 0.7 * mood, 0.0), 0.96 + 0.04 * mood, 1.0)


@inlined
def _conjure(phantom: Any, eye: Vector, view: Vector, chance: float, rng: Any) -> None:
    """Perhaps stand an upright rectangle far ahead."""
    phantom.sides = int(16 * rng.random()) | int(16 * rng.random()) if rng.random() < chance else 0
    bearing, distance = math.atan2(view[1], view[0]) + between(rng, (-1.1, 1.1)), between(rng, (8.0, 20.0))
    x, y, z = eye[0] + distance * math.cos(bearing), eye[1] + distance * math.sin(bearing), between(rng, (0.0, 5.0))
    heading, width, height = bearing + between(rng, (0.8, 2.3)), between(rng, (1.0, 5.0)), between(rng, (1.0, 4.0))
    for k, (across, up) in enumerate(((-0.5, 0.0), (0.5, 0.0), (0.5, 1.0), (-0.5, 1.0))):
        phantom.corners[3 * k] = x + across * width * math.cos(heading)
        phantom.corners[3 * k + 1] = y + across * width * math.sin(heading)
        phantom.corners[3 * k + 2] = z + up * height
    phantom.peak = 70 + 160 * rng.random() ** 2


@inlined
def _draw_phantom(mask: np.ndarray, phantom: Any, lens: np.ndarray, eye: Vector, axes: Axes, width: float) -> None:
    u0, v0, valid0 = 0.0, 0.0, False
    for k in range(5):
        x, y, z = to_local(axes, minus(vector_at(phantom.corners, 3 * (k % 4)), eye))
        u, v, valid = project_point(lens, x, y, z)
        if valid and valid0 and phantom.sides >> (k - 1) & 1:
            draw_segment(mask, u0, v0, u, v, width, phantom.peak)
        u0, v0, valid0 = u, v, valid


@inlined
def _is_blank(rules: Any, solids: np.ndarray, drone: Any, sightings: np.ndarray, feed: Any, rng: Any) -> bool:
    """Tell whether the picture is out. That begins once a lap, with a random share of a random leg left to fly."""
    lap = drone.gate // len(solids) * len(solids)
    if feed.blank_gate < lap and feed.blank_share == 0:
        feed.blank_gate = drone.gate + int(rng.random() * (lap + len(solids) - drone.gate))
        feed.blank_share = 1 - rng.random()
    left = norm(minus(gate_centre(solids, sightings, drone.gate), vector_at(drone.state, POSITION))) / drone.leg
    due = drone.gate > feed.blank_gate or (drone.gate == feed.blank_gate and left < feed.blank_share)
    if feed.blank_share > 0 and due:
        feed.blank_until, feed.blank_share = drone.steps + between(rng, rules.blank_seconds) / STEP, 0.0
    return drone.steps + 0.5 < feed.blank_until
