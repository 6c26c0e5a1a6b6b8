"""What the networks are told about a drone."""

import math
from typing import Any

import numpy as np

from gateseg.core.jit import inlined, kernel
from gateseg.geometry.lens import FX, HEIGHT, WIDTH, XI, project_point
from gateseg.geometry.pose import Axes, Vector, along, dot, minus, norm, scaled, times, to_local, to_world, vector_at
from gateseg.racing.sim.episode import STEP, gate_centre
from gateseg.racing.sim.quadrotor import ATTITUDE, POSITION, RATES, ROTORS, VELOCITY, axes_of, four_at, quadratic_loads

FRAME_JITTER = 0.008  # frames do not arrive in step with commands, so a frame's age varies by this much
PRIVILEGED_SIZE = 40
# Parts of the privileged vector
NEXT_GATE, UP, BODY_VELOCITY, LIFT = slice(0, 3), slice(12, 15), slice(15, 18), slice(26, 27)


@inlined
def frame_age(drone: Any, rng: Any) -> float:
    """Draw the age of the newest frame."""
    return max(drone.video_delay + FRAME_JITTER * (rng.random() - 0.5), 0.0)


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


@inlined
def _write(out: np.ndarray, offset: int, values: Any) -> None:
    for i in range(len(values)):
        out[offset + i] = values[i]


@inlined
def _gate_index(drone: Any, distance: float, gates: int) -> tuple[float, float]:
    """Return equations 1 and 2: the count of gates passed, which rises smoothly into each one, as a phase."""
    index = drone.gate + 2 / (1 + math.exp(5 * distance))
    return math.exp(-index) + math.cos(math.tau * index / gates), math.exp(-index) + math.sin(math.tau * index / gates)


@inlined
def _line_up(axes: Axes, ahead: Vector, normal: Vector, velocity: Vector) -> tuple[float, ...]:
    """Return the way to a gate's axis, the drift across it, the way to the gate, and how far ahead its plane is.

    The lengths level off, or the metres of a long leg would drown the centimetres that decide a pass.
    """
    depth = dot(ahead, normal)
    aside, drift = along(ahead, normal, -depth), along(velocity, normal, -dot(velocity, normal))
    across = to_local(axes, scaled(aside, 2 / (1 + norm(aside)))) + to_local(axes, scaled(drift, 0.3))
    x, y, z = to_local(axes, scaled(ahead, 2 / (2 + norm(ahead))))
    onward = x, y, z, 2 * depth / (2 + abs(depth))
    return across + onward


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
    """Return a teacher's view, (N, 40), each value about 1 in size. Body axes make it quick to learn from.

    It holds the next two gates' places and directions, up, velocity, body rates, height, the rotors' thrust and
    torque, this drone's lift and command delay, the gate index, and how it is lined up on the next gate.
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
        _write(out[n], 30, _line_up(axes, ahead, normal, vector_at(state, VELOCITY)))
    return out


@kernel
def aims(rules: Any, solids: np.ndarray, drones: np.ndarray, sightings: np.ndarray, lens: np.ndarray) -> np.ndarray:
    """Return where the next frame will show the gate to watch, (N, 3).

    That is its centre, from -1 to 1 across the frame, and the logarithm of its width in quarters of the frame's.
    """
    out = np.empty((len(drones), 3), np.float32)
    for n in range(len(drones)):
        gate, (eye, axes) = drones[n].gate, camera_at(rules, drones[n], max(drones[n].video_delay - STEP, 0.0))
        solid = solids[gate % len(solids)]
        ahead = minus(gate_centre(solids, sightings[n], gate), eye)
        if norm(ahead) < 1.6 * solid.opening[1] and (
            rules.cyclic or gate + 1 < len(solids)
        ):  # too late to steer for it
            solid, ahead = solids[(gate + 1) % len(solids)], minus(gate_centre(solids, sightings[n], gate + 1), eye)
        x, y, z = to_local(axes, ahead)
        u, v, valid = project_point(lens, x, y, max(z, 0.1))
        u, v = ((2 * u + 1) / lens[WIDTH] - 1, (2 * v + 1) / lens[HEIGHT] - 1) if valid else (np.sign(x), np.sign(y))
        width = 2 * max(solid.opening[0], solid.opening[1]) / norm(ahead) * lens[FX] / (1 + lens[XI])
        size = min(math.log(4 * width / lens[WIDTH]), 0.7)
        out[n, 0], out[n, 1], out[n, 2] = min(max(u, -1.0), 1.0), min(max(v, -1.0), 1.0), size
    return out
