"""A quadrotor under body-rate control: equation 5 of Geles et al.

A state is 17 numbers: position, attitude quaternion (x, y, z, w), velocity, body rates and rotor speeds.
Rotors run front left, front right, rear right, rear left, and the first turns clockwise seen from above.
"""

import math
from typing import Any

import numpy as np

from gateseg.core.jit import inlined, kernel
from gateseg.flight.commands import GRAVITY
from gateseg.geometry.pose import Axes, Vector, along, cross, minus, norm, scaled, times, to_local, to_world, vector_at
from gateseg.racing.sim.airframe import Airframe
from gateseg.racing.sim.blades import AIR_DENSITY, BLADES, pack_blades, rotor_loads

POSITION, ATTITUDE, VELOCITY, RATES, ROTORS, STATE_SIZE = 0, 3, 7, 10, 13, 17
LAYOUT = ((1.0, 1.0, 1.0), (1.0, -1.0, -1.0), (-1.0, -1.0, 1.0), (-1.0, 1.0, -1.0))  # forward, left, yaw torque
TERMS = 9  # the most in one axis of the residual
Four = tuple[float, float, float, float]

MODEL = np.dtype(
    [
        *[(name, "f8") for name in ("mass", "motor_time_constant", "thrust_coefficient", "torque_to_thrust")],
        *[(name, "f8") for name in ("max_motor_thrust", "idle_speed")],
        *[(name, "f8", 3) for name in ("inertia", "drag_areas", "rate_gains")],
        ("rotor_offset", "f8", 2),
        ("blades", BLADES),
        ("residual", "f8", (6, TERMS)),
        ("bem", "?"),
        ("longest_step", "f8"),
    ],
    align=True,
)
VARIATION = np.dtype([("mass", "f8"), ("thrust", "f8"), ("drag", "f8"), ("inertia", "f8", 3)])
"""One drone's factors on the airframe's figures. Its controller knows nothing of them."""


def pack_model(airframe: Airframe, residual: Any = 0.0, bem: bool = False) -> np.void:
    """Return a `MODEL` record: quadratic thrust with a residual's weights, or blade-element momentum theory."""
    model = np.zeros(1, MODEL)[0]
    for name in set(MODEL.names or ()) & set(Airframe.model_fields):
        model[name] = getattr(airframe, name)
    model["blades"], model["residual"], model["bem"] = pack_blades(airframe), residual, bem
    model["longest_step"] = 0.55 * min(airframe.motor_time_constant, 1 / max(airframe.rate_gains))
    return model


@inlined
def four_at(values: np.ndarray, offset: int) -> Four:
    """Read four packed numbers."""
    return values[offset], values[offset + 1], values[offset + 2], values[offset + 3]


@inlined
def axes_of(quaternion: Four) -> Axes:
    """Return the body's axes. The quaternion need not have unit length."""
    x, y, z, w = quaternion
    s = 2 / (x * x + y * y + z * z + w * w)
    return (
        (1 - s * (y * y + z * z), s * (x * y + z * w), s * (x * z - y * w)),
        (s * (x * y - z * w), 1 - s * (x * x + z * z), s * (y * z + x * w)),
        (s * (x * z + y * w), s * (y * z - x * w), 1 - s * (x * x + y * y)),
    )


@inlined
def control(model: Any, rates: Vector, command: Four) -> Four:
    """Return the rotor speeds to aim for. Where motors saturate, the collective thrust gives way before the torque."""
    inertia, error = vector_at(model.inertia, 0), minus(command[1:], rates)
    torque = along(times(inertia, times(vector_at(model.rate_gains, 0), error)), cross(rates, times(inertia, rates)), 1)
    roll, pitch = torque[0] / (4 * model.rotor_offset[1]), -torque[1] / (4 * model.rotor_offset[0])
    yaw = torque[2] / (4 * model.torque_to_thrust)
    a, b, c, d = pitch + roll + yaw, pitch - roll - yaw, -pitch - roll + yaw, -pitch + roll - yaw
    least, low, high = model.thrust_coefficient * model.idle_speed**2, min(a, b, c, d), max(a, b, c, d)
    scale = (model.max_motor_thrust - least) / max(high - low, model.max_motor_thrust - least)
    mean = min(max(command[0] * model.mass / 4, least - scale * low), model.max_motor_thrust - scale * high)
    gain = 1 / model.thrust_coefficient
    return (
        math.sqrt((mean + scale * a) * gain),
        math.sqrt((mean + scale * b) * gain),
        math.sqrt((mean + scale * c) * gain),
        math.sqrt((mean + scale * d) * gain),
    )


@inlined
def quadratic_loads(model: Any, rotors: Four) -> tuple[float, Vector]:
    """Return the rotors' thrust and torque in still air."""
    k = model.thrust_coefficient
    a, b, c, d = k * rotors[0] ** 2, k * rotors[1] ** 2, k * rotors[2] ** 2, k * rotors[3] ** 2
    forward, left = model.rotor_offset[0], model.rotor_offset[1]
    return a + b + c + d, (left * (a - b - c + d), forward * (c + d - a - b), model.torque_to_thrust * (a - b + c - d))


@inlined
def body_drag(model: Any, air: Vector) -> Vector:
    """Return the drag on the frame, for a velocity in body axes."""
    return scaled(times(vector_at(model.drag_areas, 0), air), -AIR_DENSITY / 2 * norm(air))


@inlined
def residual_terms(model: Any, air: Vector, rates: Vector, rotors: Four) -> Any:
    """Return the terms whose weighted sums correct the three forces and the three torques."""
    (u, v, w), (thrust, torque) = air, quadratic_loads(model, rotors)
    speed, edgewise = (rotors[0] + rotors[1] + rotors[2] + rotors[3]) / 4, math.sqrt(u * u + v * v)
    return (
        (u * speed, u, u * edgewise, u * w),
        (v * speed, v, v * edgewise, v * w),
        (thrust, w * speed, w, w * abs(w), w * w, edgewise * speed, edgewise**2, edgewise * w, edgewise**2 * w),
        (torque[0], torque[0] * w, rates[0] * speed, v * speed),
        (torque[1], torque[1] * w, rates[1] * speed, u * speed),
        (torque[2], torque[2] * w, rates[2] * speed, torque[2] * edgewise),
    )


@inlined
def _weighed(model: Any, axis: int, terms: Any) -> float:
    total = 0.0
    for i in range(len(terms)):
        total += model.residual[axis, i] * terms[i]
    return total


@inlined
def _augmented_loads(model: Any, air: Vector, rates: Vector, rotors: Four) -> tuple[Vector, Vector]:
    thrust, torque = quadratic_loads(model, rotors)
    x, y, z, roll, pitch, yaw = residual_terms(model, air, rates, rotors)
    force = _weighed(model, 0, x), _weighed(model, 1, y), thrust + _weighed(model, 2, z)
    return force, along(torque, (_weighed(model, 3, roll), _weighed(model, 4, pitch), _weighed(model, 5, yaw)), 1)


@kernel
def _bem_loads(model: Any, air: Vector, rates: Vector, rotors: Four) -> tuple[Vector, Vector]:
    force = torque = (0.0, 0.0, 0.0)
    for i in range(4):
        forward, left, spin = LAYOUT[i]
        arm = forward * model.rotor_offset[0], left * model.rotor_offset[1], 0.0
        u, v, climb = along(air, cross(rates, arm), 1)
        edgewise = max(math.sqrt(u * u + v * v), 1e-9)
        thrust, drag, shaft, roll = rotor_loads(model.blades, rotors[i], edgewise, climb)
        load = -drag * u / edgewise, -drag * v / edgewise, thrust
        force = along(force, load, 1)
        torque = along(along(torque, cross(arm, load), 1), (roll * u / edgewise, roll * v / edgewise, shaft), spin)
    return force, torque


@kernel
def derivative(model: Any, variation: Any, state: np.ndarray, command: Four, out: np.ndarray) -> None:
    """Write a state's rate of change. A command is the collective thrust in m/s² and three body rates."""
    x, y, z, w = attitude = four_at(state, ATTITUDE)
    velocity, rates, rotors = vector_at(state, VELOCITY), vector_at(state, RATES), four_at(state, ROTORS)
    axes = axes_of(attitude)
    air = to_local(axes, velocity)
    force, torque = _bem_loads(model, air, rates, rotors) if model.bem else _augmented_loads(model, air, rates, rotors)
    force = to_world(axes, along(scaled(force, variation.thrust), body_drag(model, air), variation.drag))
    inertia = times(vector_at(model.inertia, 0), vector_at(variation.inertia, 0))
    gyroscopic, turning = cross(rates, times(inertia, rates)), along(cross((x, y, z), rates), rates, w)
    aims = control(model, rates, command)
    for i in range(3):
        out[POSITION + i], out[ATTITUDE + i] = velocity[i], turning[i] / 2
        out[VELOCITY + i] = force[i] / (model.mass * variation.mass)
        out[RATES + i] = (variation.thrust * torque[i] - gyroscopic[i]) / inertia[i]
    out[VELOCITY + 2] -= GRAVITY
    out[ATTITUDE + 3] = -(x * rates[0] + y * rates[1] + z * rates[2]) / 2
    for i in range(4):
        out[ROTORS + i] = (aims[i] - rotors[i]) / model.motor_time_constant


@kernel
def advance(model: Any, variation: Any, state: np.ndarray, command: Four, duration: float, work: np.ndarray) -> None:
    """Fly one command for a while, by fourth-order Runge-Kutta. `work` is (3, 17) of scratch space."""
    steps = math.ceil(duration / model.longest_step)
    probe, slope, total = work[0], work[1], work[2]
    for _ in range(steps):
        step = duration / steps
        for i in range(STATE_SIZE):
            probe[i] = total[i] = state[i]
        for weight, lead in (1 / 6, 0.5), (1 / 3, 0.5), (1 / 3, 1.0), (1 / 6, 0.0):
            derivative(model, variation, probe, command, slope)
            for i in range(STATE_SIZE):
                total[i] += weight * step * slope[i]
                probe[i] = state[i] + lead * step * slope[i]
        x, y, z, w = four_at(total, ATTITUDE)
        length = math.sqrt(x * x + y * y + z * z + w * w)
        for i in range(STATE_SIZE):
            state[i] = total[i] / length if ATTITUDE <= i < VELOCITY else total[i]


@kernel
def roll_out(model: Any, variation: Any, start: np.ndarray, commands: np.ndarray, interval: float) -> np.ndarray:
    """Return the states, (N + 1, 17), of a flight in which each of (N, 4) commands is held for `interval`."""
    states, work = np.empty((len(commands) + 1, STATE_SIZE)), np.empty((3, STATE_SIZE))
    states[0] = start
    for i in range(len(commands)):
        states[i + 1] = states[i]
        advance(model, variation, states[i + 1], four_at(commands[i], 0), interval, work)
    return states


def nominal() -> np.void:
    """Return the `VARIATION` of a drone that is just as its airframe says."""
    return np.ones(1, VARIATION)[0]


def hover_speed(airframe: Airframe) -> float:
    """Return the rotor speed that holds the weight in still air."""
    return math.sqrt(airframe.mass * GRAVITY / 4 / airframe.thrust_coefficient)
