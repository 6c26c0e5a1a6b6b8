"""What the networks are told about a drone."""

import math
from typing import Any

import numpy as np

from gateseg.core.jit import inlined, kernel
from gateseg.geometry.observer import LINE_WIDTH, draw_gates
from gateseg.geometry.pose import Axes, Vector, along, dot, minus, norm, scaled, times, to_local, to_world, vector_at
from gateseg.sim.episode import FLYING, STEP, between, gate_centre
from gateseg.sim.quadrotor import ATTITUDE, POSITION, RATES, ROTORS, VELOCITY, axes_of, four_at, quadratic_loads

FRAME_JITTER = 0.008  # frames do not arrive in step with commands, so a frame's age varies by this much
SMALLEST_GATE = (0.06, 0.2)  # radians across the opening, at which a detector finds half of the gates
PRIVILEGED_SIZE = 30
# Parts of the privileged vector
NEXT_GATE, UP, BODY_VELOCITY, LIFT = slice(0, 3), slice(12, 15), slice(15, 18), slice(26, 27)


@inlined
def camera_at(rules: Any, drone: Any, age: float) -> tuple[Vector, Axes]:
    """Return where the camera was, and its axes, some seconds ago."""
    newer = int(age / STEP)
    a, b, share = drone.poses[newer], drone.poses[newer + 1], age / STEP - newer
    eye = along(vector_at(a, POSITION), minus(vector_at(b, POSITION), vector_at(a, POSITION)), share)
    x, y, z = along(vector_at(a, ATTITUDE), minus(vector_at(b, ATTITUDE), vector_at(a, ATTITUDE)), share)
    body, mount = axes_of((x, y, z, a[ATTITUDE + 3] + share * (b[ATTITUDE + 3] - a[ATTITUDE + 3]))), rules.mount
    return eye, (
        to_world(body, vector_at(mount, 0)),
        to_world(body, vector_at(mount, 3)),
        to_world(body, vector_at(mount, 6)),
    )


@kernel
def masks(
    rules: Any,
    solids: np.ndarray,
    drones: np.ndarray,
    sightings: np.ndarray,
    moods: np.ndarray,
    view: Any,
    out: np.ndarray,
    rng: Any,
) -> None:
    """Draw each drone's delayed mask into `out`, (N, 1, S, S). `moods`, (N, G), is the detector's luck with each gate."""
    gates, lens, half_view = view
    for n in range(len(drones)):
        drone, seen, mask = drones[n], sightings[n], out[n, 0]
        mask.fill(0)
        if drone.outcome == FLYING and drone.steps == 0:
            drone.moved, drone.line_width = between(rng, rules.moved_segments), LINE_WIDTH
            if rules.imperfect_detector:
                drone.line_width *= rng.uniform(0.8, 1.3)
                drone.smallest_gate = between(rng, SMALLEST_GATE)
                moods[n] = rng.standard_normal(len(gates))
        if _is_blank(rules, solids, drone, seen, rng):
            continue
        eye, axes = camera_at(rules, drone, max(drone.video_delay + FRAME_JITTER * (rng.random() - 0.5), 0.0))
        for g in range(len(gates)):
            seen[g].strength = 1.0
            if rules.imperfect_detector:
                moods[n, g] = mood = 0.8 * moods[n, g] + 0.6 * rng.standard_normal()  # luck lasts a few frames
                seen[g].strength = _confidence(solids[g], eye, drone.smallest_gate, mood)
        draw_gates(mask, gates, seen, lens, half_view, eye, axes, drone.line_width, drone.moved, rng)


@inlined
def _confidence(solid: Any, eye: Vector, smallest: float, mood: float) -> float:
    """Return how strongly a detector draws a gate. It loses small and edge-on ones, and now and then any."""
    offset = minus(vector_at(solid.centre, 0), eye)
    distance = norm(offset)
    facing = max(abs(dot(offset, vector_at(solid.axes, 0))), 0.3) / distance
    span = 2 * math.sqrt(solid.opening[0] * solid.opening[1] * facing) / distance
    return min(max(min(2.5 * (span / smallest - 1), 1.6) + 0.5 + 0.7 * mood, 0.0), min(0.9 + 0.08 * mood, 1.0))


@inlined
def _is_blank(rules: Any, solids: np.ndarray, drone: Any, sightings: np.ndarray, rng: Any) -> bool:
    """Tell whether the picture is out, which begins once a lap, on a random part of a random leg."""
    if not rules.blank_seconds[1]:
        return False
    lap = drone.gate // len(solids)
    if drone.blank_gate < lap * len(solids) and drone.blank_distance <= 0 or drone.steps == 0:
        drone.blank_gate = lap * len(solids) + int(rng.random() * len(solids))
        drone.blank_distance = 1 - rng.random()
    left = norm(minus(gate_centre(solids, sightings, drone.gate), vector_at(drone.state, POSITION))) / drone.leg
    due = drone.gate > drone.blank_gate or (drone.gate == drone.blank_gate and left < drone.blank_distance)
    if drone.blank_distance > 0 and due:
        drone.blank_until, drone.blank_distance = drone.steps + between(rng, rules.blank_seconds) / STEP, 0.0
    return drone.steps + 0.5 < drone.blank_until


@inlined
def _write(out: np.ndarray, offset: int, values: Any) -> None:
    for i in range(len(values)):
        out[offset + i] = values[i]


@inlined
def _gate_index(drone: Any, distance: float, gates: int) -> tuple[float, float]:
    """Return equations 1 and 2: the count of gates passed, which rises smoothly into each one, as a phase."""
    index = drone.gate + 2 / (1 + math.exp(5 * distance))
    return math.exp(-index) + math.cos(math.tau * index / gates), math.exp(-index) + math.sin(math.tau * index / gates)


@kernel
def states(solids: np.ndarray, drones: np.ndarray, sightings: np.ndarray) -> np.ndarray:
    """Return the paper's state, (N, 20): position, two body axes, velocity, body rates, gate index and next gate."""
    out = np.empty((len(drones), 20), np.float32)
    for n in range(len(drones)):
        state = drones[n].state
        position, axes = vector_at(state, POSITION), axes_of(four_at(state, ATTITUDE))
        ahead = minus(gate_centre(solids, sightings[n], drones[n].gate), position)
        motion = position + axes[0] + axes[1] + vector_at(state, VELOCITY) + vector_at(state, RATES)
        _write(out[n], 0, motion + _gate_index(drones[n], norm(ahead), len(solids)) + ahead)
    return out


@kernel
def privileged(model: Any, rules: Any, solids: np.ndarray, drones: np.ndarray, sightings: np.ndarray) -> np.ndarray:
    """Return a teacher's view, (N, 30), each value about 1 in size. Body axes make it quick to learn from.

    It holds the next two gates' places and directions, up, velocity, body rates, height, the rotors' thrust and
    torque, this drone's lift and command delay, and the gate index.
    """
    out = np.empty((len(drones), PRIVILEGED_SIZE), np.float32)
    for n in range(len(drones)):
        drone, state = drones[n], drones[n].state
        position, axes = vector_at(state, POSITION), axes_of(four_at(state, ATTITUDE))
        centre, normal = (
            gate_centre(solids, sightings[n], drone.gate),
            vector_at(solids[drone.gate % len(solids)].axes, 0),
        )
        after, onward = along(centre, normal, 5), normal
        if rules.cyclic or drone.gate + 1 < len(solids):
            after = gate_centre(solids, sightings[n], drone.gate + 1)
            onward = vector_at(solids[(drone.gate + 1) % len(solids)].axes, 0)
        ahead = minus(centre, position)
        _write(out[n], 0, scaled(to_local(axes, ahead), 0.5) + to_local(axes, normal))
        _write(out[n], 6, scaled(to_local(axes, minus(after, centre)), 0.25) + to_local(axes, onward))
        _write(out[n], 12, to_local(axes, (0.0, 0.0, 2.0)) + scaled(to_local(axes, vector_at(state, VELOCITY)), 0.3))
        thrust, torque = quadratic_loads(model, four_at(state, ROTORS))
        spin_up = times(torque, (0.02 / model.inertia[0], 0.02 / model.inertia[1], 0.02 / model.inertia[2]))
        _write(out[n], 18, scaled(vector_at(state, RATES), 0.3) + spin_up)
        lift = drone.variation.thrust / drone.variation.mass
        _write(out[n], 24, (position[2] - 2, thrust / model.mass / 10 - 2, 5 * (lift - 1), 20 * drone.command_delay))
        _write(out[n], 28, _gate_index(drone, norm(ahead), len(solids)))
    return out
