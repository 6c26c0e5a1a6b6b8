"""The mask observation: delayed, with displaced segments, and with a real detector's misses and false positives.

The noise model's parameters were measured on the bundled detector, along flights through rendered halls.
"""

import math
from typing import Any

import cv2
import numpy as np

from gateseg.core.jit import inlined, kernel
from gateseg.geometry.lens import project_point
from gateseg.geometry.pose import Axes, Vector, dot, minus, norm, to_local, vector_at
from gateseg.geometry.raster import draw_segment
from gateseg.racing.sim.collisions import flown, turned
from gateseg.racing.sim.episode import DT, gate_centre, uniform
from gateseg.racing.sim.observations import camera_at, frame_age, refocus
from gateseg.racing.sim.observer import LINE_WIDTH, draw_gates

SMALLEST_GATE = (0.06, 0.16)  # radians across the opening, at which half of the gates are found
MAX_FALSE_POSITIVES = 2

FALSE_POSITIVE = np.dtype(
    [
        ("corners", "f8", 12),  # four points in the world
        ("peak", "f8"),  # of 255
        ("sides", "i8"),  # a bit for each side that is drawn
        ("until", "i8"),  # the step at which it is replaced
    ]
)
"""A false outline, such as a window's, which stays in its place in the hall for some frames."""
SENSOR = np.dtype(
    [
        ("line_width", "f8"),  # px
        ("gain", "f8"),  # on every gate's confidence
        ("smallest_gate", "f8"),  # rad, from SMALLEST_GATE
        ("moved", "f8"),  # the share of segments that are drawn at a random place
        ("false_positive_rate", "f8"),
        ("blank_share", "f8"),  # of the leg to `blank_gate`, that is left to fly when the video drops out
        ("blank_until", "f8"),  # the step at which it returns
        ("flight", "i8"),  # the episode that these were drawn for
        ("blank_gate", "i8"),
        ("false_positives", FALSE_POSITIVE, MAX_FALSE_POSITIVES),
    ]
)
"""The noise parameters of one episode's video link and detector."""


def picture(mask: np.ndarray, side: int) -> np.ndarray:
    """Return a mask as an RGB picture of this side, with its pixels kept square."""
    return cv2.cvtColor(cv2.resize(mask, (side, side), interpolation=cv2.INTER_NEAREST_EXACT), cv2.COLOR_GRAY2RGB)


@kernel
def draw(rules: Any, solids: np.ndarray, batch: Any, which: np.ndarray, view: Any, out: np.ndarray, rng: Any) -> None:
    """Draw the masks of the drones numbered in `which` into `out`, uint8 (len(which), 1, S, S).

    For N drones and G gates, `batch` holds (N,) DRONE, (N, G) gate_instances, (N,) SENSOR and (N, G) confidence noise.
    `view` holds the `Observer`'s gates, boxes, lens and half angle of view.
    """
    drones, gate_instances, sensors, confidence_noise = batch
    gates, boxes, nominal_lens, half_view = view
    lens = nominal_lens.copy()
    for row, n in enumerate(which):
        drone, seen, sensor, mask = drones[n], gate_instances[n], sensors[n], out[row, 0]
        mask.fill(0)
        if sensor.flight != drone.flight:
            _sample_sensor(rules, sensor, drone.flight, rng)
        if rules.blank_seconds[1] and _is_blank(rules, solids, drone, seen, sensor, rng):
            continue
        camera, axes = camera_at(drone, frame_age(drone, rng))
        refocus(lens, nominal_lens, drone)
        for g in range(len(gates)):
            seen[g].strength = 1.0
            if rules.imperfect_detector:
                # AR(1) noise of unit variance, so that a missed gate stays missed for a few frames
                confidence_noise[n, g] = noise = 0.8 * confidence_noise[n, g] + 0.6 * rng.standard_normal()
                seen[g].strength = sensor.gain * _confidence(solids[g], seen[g], camera, sensor.smallest_gate, noise)
        draw_gates(mask, gates, seen, boxes, lens, half_view, camera, axes, sensor.line_width, sensor.moved, rng)
        for k in range(MAX_FALSE_POSITIVES if rules.imperfect_detector else 0):
            outline = sensor.false_positives[k]
            if drone.steps >= outline.until:
                _sample_false_positive(outline, camera, axes[2], sensor.false_positive_rate, rng)
                outline.until = drone.steps + 3 + int(15 * rng.random())
            if outline.sides:
                _draw_false_positive(mask, outline, lens, camera, axes, sensor.line_width)


@inlined
def _sample_sensor(rules: Any, sensor: Any, flight: int, rng: Any) -> None:
    sensor.flight, sensor.moved, sensor.line_width = flight, uniform(rng, rules.moved_segments), LINE_WIDTH
    sensor.blank_gate, sensor.blank_share, sensor.blank_until = -1, 0.0, 0.0
    if rules.imperfect_detector:
        sensor.line_width *= uniform(rng, (0.85, 1.15))
        sensor.gain, sensor.smallest_gate, sensor.false_positive_rate = (
            uniform(rng, (0.82, 1.0)),
            uniform(rng, SMALLEST_GATE),
            0.7 * rng.random(),
        )
        for k in range(MAX_FALSE_POSITIVES):
            sensor.false_positives[k].until = 0


@inlined
def _confidence(solid: Any, instance: Any, camera: Vector, smallest: float, noise: float) -> float:
    """Return a detector's confidence in a gate, from 0 to 1. It falls for small and edge-on gates, and with `noise`."""
    offset = minus(vector_at(solid.centre, 0), camera)
    distance = norm(offset)
    facing = abs(dot(offset, turned(instance, vector_at(solid.axes, 0), 1.0))) / distance
    span = 2 * math.sqrt(solid.opening[0] * solid.opening[1]) / distance
    visibility = min(2.5 * (span / smallest - 1), 5 * (facing - 0.3), 1.3)
    return min(max(visibility + 0.5 + 0.7 * noise, 0.0), 0.96 + 0.04 * noise, 1.0)


@inlined
def _sample_false_positive(outline: Any, camera: Vector, view: Vector, chance: float, rng: Any) -> None:
    """With probability `chance`, place some sides of an upright rectangle 8 to 20 m ahead."""
    outline.sides = int(16 * rng.random()) | int(16 * rng.random()) if rng.random() < chance else 0
    bearing, distance = math.atan2(view[1], view[0]) + uniform(rng, (-1.1, 1.1)), uniform(rng, (8.0, 20.0))
    x, y, z = (
        camera[0] + distance * math.cos(bearing),
        camera[1] + distance * math.sin(bearing),
        uniform(rng, (0.0, 5.0)),
    )
    heading, width, height = bearing + uniform(rng, (0.8, 2.3)), uniform(rng, (1.0, 5.0)), uniform(rng, (1.0, 4.0))
    for k, (across, up) in enumerate(((-0.5, 0.0), (0.5, 0.0), (0.5, 1.0), (-0.5, 1.0))):
        outline.corners[3 * k] = x + across * width * math.cos(heading)
        outline.corners[3 * k + 1] = y + across * width * math.sin(heading)
        outline.corners[3 * k + 2] = z + up * height
    outline.peak = 70 + 160 * rng.random() ** 2


@inlined
def _draw_false_positive(
    mask: np.ndarray, outline: Any, lens: np.ndarray, camera: Vector, axes: Axes, width: float
) -> None:
    u0, v0, valid0 = 0.0, 0.0, False
    for k in range(5):
        x, y, z = to_local(axes, minus(vector_at(outline.corners, 3 * (k % 4)), camera))
        u, v, valid = project_point(lens, x, y, z)
        if valid and valid0 and outline.sides >> (k - 1) & 1:
            draw_segment(mask, u0, v0, u, v, width, outline.peak)
        u0, v0, valid0 = u, v, valid


@inlined
def _is_blank(rules: Any, solids: np.ndarray, drone: Any, gate_instances: np.ndarray, sensor: Any, rng: Any) -> bool:
    """Tell whether the video has dropped out. It does so once a lap, at a random point of a random leg."""
    lap = drone.gate // flown(solids) * flown(solids)
    if sensor.blank_gate < lap and sensor.blank_share == 0:
        sensor.blank_gate = drone.gate + int(rng.random() * (lap + flown(solids) - drone.gate))
        sensor.blank_share = 1 - rng.random()
    left = norm(minus(gate_centre(solids, gate_instances, drone.gate), vector_at(drone.state.position, 0))) / drone.leg
    due = drone.gate > sensor.blank_gate or (drone.gate == sensor.blank_gate and left < sensor.blank_share)
    if sensor.blank_share > 0 and due:
        sensor.blank_until, sensor.blank_share = drone.steps + uniform(rng, rules.blank_seconds) / DT, 0.0
    return drone.steps + 0.5 < sensor.blank_until
