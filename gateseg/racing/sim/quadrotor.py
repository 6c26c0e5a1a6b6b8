"""A quadrotor under body-rate control: equation 5 of Geles et al.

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

ROTOR_SIGNS = ((1.0, 1.0, 1.0), (1.0, -1.0, -1.0), (-1.0, -1.0, 1.0), (-1.0, 1.0, -1.0))  # forward, left, yaw torque
TERMS = 9  # the most regressors that the residual model has for one force or torque
Four = tuple[float, float, float, float]

STATE = np.dtype(
    [
        ("position", "f8", 3),  # m, in the world
        ("attitude", "f8", 4),  # quaternion (x, y, z, w), from the body to the world
        ("velocity", "f8", 3),  # m/s, in the world
        ("body_rates", "f8", 3),  # rad/s
        ("rotor_speeds", "f8", 4),  # rad/s
    ]
)
"""A quadrotor's state, or its time derivative. `training.pt` stores these bytes, so the layout is fixed."""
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
VARIATION = np.dtype(
    [
        *[(name, "f8") for name in ("mass", "thrust", "drag", "motor_lag")],
        *[(name, "f8", 3) for name in ("inertia", "rate_gains")],
        ("linear_drag", "f8", 3),  # not a multiplier: N for each m/s along the body's axes, added to the model's
    ]
)
"""Domain randomisation: one drone's multipliers on the airframe's parameters. `control` knows only `rate_gains`."""


def pack_model(airframe: Airframe, residual: Any = 0.0, bem: bool = False) -> np.void:
    """Return a `MODEL` record: quadratic thrust with a residual's weights, or blade-element momentum theory."""
    model = np.zeros(1, MODEL)[0]
    for name in set(MODEL.names or ()) & set(Airframe.model_fields):
        model[name] = getattr(airframe, name)
    model["blades"], model["residual"], model["bem"] = pack_blades(airframe), residual, bem
    model["longest_step"] = 0.55 * min(airframe.motor_time_constant, 1 / max(airframe.rate_gains))
    return model


def make_state(position: Any, attitude: Any, velocity: Any, rotor_speed: float) -> np.void:
    """Return a `STATE` record with zero body rates, and all rotors at one speed."""
    return np.array([(position, attitude, velocity, 0.0, rotor_speed)], STATE)[0]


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
def control(model: Any, variation: Any, rates: Vector, command: Four) -> Four:
    """Return the ideal rate loop's rotor speed setpoints. Where motors saturate, torque has priority over thrust."""
    inertia, error = vector_at(model.inertia, 0), times(minus(command[1:], rates), vector_at(variation.rate_gains, 0))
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
def _weighted_sum(model: Any, axis: int, terms: Any) -> float:
    total = 0.0
    for i in range(len(terms)):
        total += model.residual[axis, i] * terms[i]
    return total


@inlined
def _augmented_loads(model: Any, air: Vector, rates: Vector, rotors: Four) -> tuple[Vector, Vector]:
    thrust, torque = quadratic_loads(model, rotors)
    x, y, z, roll, pitch, yaw = residual_terms(model, air, rates, rotors)
    force = _weighted_sum(model, 0, x), _weighted_sum(model, 1, y), thrust + _weighted_sum(model, 2, z)
    return force, along(
        torque, (_weighted_sum(model, 3, roll), _weighted_sum(model, 4, pitch), _weighted_sum(model, 5, yaw)), 1
    )


@kernel
def _bem_loads(model: Any, air: Vector, rates: Vector, rotors: Four) -> tuple[Vector, Vector]:
    force = torque = (0.0, 0.0, 0.0)
    for i in range(4):
        forward, left, spin = ROTOR_SIGNS[i]
        arm = forward * model.rotor_offset[0], left * model.rotor_offset[1], 0.0
        u, v, climb = along(air, cross(rates, arm), 1)
        edgewise = max(math.sqrt(u * u + v * v), 1e-9)
        thrust, drag, shaft, roll = rotor_loads(model.blades, rotors[i], edgewise, climb)
        load = -drag * u / edgewise, -drag * v / edgewise, thrust
        force = along(force, load, 1)
        torque = along(along(torque, cross(arm, load), 1), (roll * u / edgewise, roll * v / edgewise, shaft), spin)
    return force, torque


@kernel
def motion(model: Any, variation: Any, state: Any, out: Any) -> None:
    """Write a `STATE`'s time derivative into `out`, but for that of the rotors' speeds."""
    x, y, z, w = attitude = four_at(state.attitude, 0)
    velocity, rates = vector_at(state.velocity, 0), vector_at(state.body_rates, 0)
    rotors = four_at(state.rotor_speeds, 0)
    axes = axes_of(attitude)
    air = to_local(axes, velocity)
    force, torque = _bem_loads(model, air, rates, rotors) if model.bem else _augmented_loads(model, air, rates, rotors)
    drag = minus(body_drag(model, air), times(vector_at(variation.linear_drag, 0), air))
    force = to_world(axes, along(scaled(force, variation.thrust), drag, variation.drag))
    inertia = times(vector_at(model.inertia, 0), vector_at(variation.inertia, 0))
    gyroscopic, turning = cross(rates, times(inertia, rates)), along(cross((x, y, z), rates), rates, w)
    for i in range(3):
        out.position[i], out.attitude[i] = velocity[i], turning[i] / 2
        out.velocity[i] = force[i] / (model.mass * variation.mass)
        out.body_rates[i] = (variation.thrust * torque[i] - gyroscopic[i]) / inertia[i]
    out.velocity[2] -= GRAVITY
    out.attitude[3] = -(x * rates[0] + y * rates[1] + z * rates[2]) / 2


@inlined
def derivative(model: Any, variation: Any, state: Any, command: Four, out: Any) -> None:
    """Write a `STATE`'s time derivative into `out`. A command is the collective thrust in m/s² and three body rates."""
    motion(model, variation, state, out)
    setpoints = control(model, variation, vector_at(state.body_rates, 0), command)
    for i in range(4):
        out.rotor_speeds[i] = (setpoints[i] - state.rotor_speeds[i]) / (model.motor_time_constant * variation.motor_lag)


@inlined
def normalise(state: Any) -> None:
    """Bring a `STATE`'s quaternion back to unit length."""
    x, y, z, w = four_at(state.attitude, 0)
    length = math.sqrt(x * x + y * y + z * z + w * w)
    for i in range(4):
        state.attitude[i] /= length


@inlined
def euler_step(out: Any, state: Any, slope: Any, seconds: float) -> None:
    """Write `state + seconds * slope` into `out`. All three are `STATE` records."""
    for i in range(3):
        out.position[i] = state.position[i] + seconds * slope.position[i]
        out.velocity[i] = state.velocity[i] + seconds * slope.velocity[i]
        out.body_rates[i] = state.body_rates[i] + seconds * slope.body_rates[i]
    for i in range(4):
        out.attitude[i] = state.attitude[i] + seconds * slope.attitude[i]
        out.rotor_speeds[i] = state.rotor_speeds[i] + seconds * slope.rotor_speeds[i]


@kernel
def advance(model: Any, variation: Any, state: Any, command: Four, duration: float, work: np.ndarray) -> None:
    """Integrate a `STATE` in place for `duration` seconds, by RK4. `work` is scratch, (3,) STATE."""
    stiffness = max(1 / variation.motor_lag, max(vector_at(variation.rate_gains, 0)))
    steps = math.ceil(duration * stiffness / model.longest_step)
    start, probe, slope = work[0], work[1], work[2]
    for _ in range(steps):
        step = duration / steps
        work[0] = work[1] = state
        for weight, lead in (1 / 6, 0.5), (1 / 3, 0.5), (1 / 3, 1.0), (1 / 6, 0.0):
            derivative(model, variation, probe, command, slope)
            euler_step(state, state, slope, weight * step)
            euler_step(probe, start, slope, lead * step)
        normalise(state)


@kernel
def roll_out(model: Any, variation: Any, start: Any, commands: np.ndarray, interval: float) -> np.ndarray:
    """Return the states, (N + 1,) STATE, of a flight in which each of (N, 4) commands lasts `interval` seconds."""
    states, work = np.empty(len(commands) + 1, STATE), np.empty(3, STATE)
    states[0] = start
    for i in range(len(commands)):
        states[i + 1] = states[i]
        advance(model, variation, states[i + 1], four_at(commands[i], 0), interval, work)
    return states


def nominal() -> np.void:
    """Return the `VARIATION` of a drone with no randomisation."""
    variation = np.ones(1, VARIATION)[0]
    variation["linear_drag"] = 0
    return variation


def added_drag(airframe: Airframe, model: Any) -> np.ndarray:
    """Return the linear drag, (3,), that brings a `MODEL`'s own at a hover to the airframe's `rotor_drag`."""
    if airframe.rotor_drag is None:
        return np.zeros(3)
    speed, slopes = 0.01, np.zeros((2, 3), STATE)  # m/s, at which the body's quadratic drag is negligible
    for side, axis in np.ndindex(2, 3):
        velocity = (1 - 2 * side) * speed * np.eye(3)[axis]
        motion(model, nominal(), make_state(0, (0, 0, 0, 1), velocity, hover_speed(airframe)), slopes[side, axis])
    own = airframe.mass * np.diagonal(slopes["velocity"][1] - slopes["velocity"][0]) / (2 * speed)
    return np.array(airframe.rotor_drag) - own


def hover_speed(airframe: Airframe) -> float:
    """Return the rotor speed that holds the weight in still air."""
    return math.sqrt(airframe.mass * GRAVITY / 4 / airframe.thrust_coefficient)
