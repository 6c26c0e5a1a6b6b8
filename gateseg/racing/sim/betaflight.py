"""A quadrotor behind Betaflight's rate loop: RC smoothing, PID with feedforward, and the airmode mixer.

It follows 4.5's `rc.c`, `pid.c` and `mixer.c`. Motor outputs run from 0 at idle to 1, and rates are in rad/s.
"""

import math
from typing import Any

import numpy as np

from gateseg.core.jit import inlined, kernel
from gateseg.racing.sim.airframe import Airframe, Tune
from gateseg.racing.sim.quadrotor import ROTOR_SIGNS, STATE, Four, advance, euler_step, four_at, motion, normalise

LONGEST_STEP = 0.0025  # s. The firmware's loop is faster, but its filters are slower than this
P, I, D, F = range(4)  # noqa: E741
PID_SCALES = 0.032029, 0.244381, 0.000529, 0.013754 / 100  # from a gain to the PID sum, for errors in deg/s
MIXER_SCALE = 1000  # the PID sum that spans a motor's range
YAW_I_FACTOR = 2.5
PT3_CORRECTION = 1.961459  # each of three equal stages has this much more bandwidth than the whole
D_FILTER_LAG = 0.0032  # s: the stock D-term filters, of 75 and 150 Hz, as one
BOOST_LAG = 1 / (math.tau * 15)  # s: the stock `throttle_boost_cutoff`
RELAX_THRESHOLD = math.radians(40)  # the high-passed setpoint at which I-term relax stops the integration
WINDUP_POINT = 0.85  # of the mixer's range, past which the integration fades out

LOOP = np.dtype(
    [
        ("enabled", "i8"),  # otherwise the ideal loop of `quadrotor.control` flies
        ("gains", "f8", (3, 4)),  # P, I, D and F for each axis, in motor output
        ("smoothing_lags", "f8", 4),  # s, of each of three stages: the throttle, then the axes
        ("relax_lags", "f8", 3),  # s
        ("sum_limits", "f8", 3),
        *[(name, "f8") for name in ("iterm_limit", "throttle_boost", "thrust_linear")],
        *[(name, "f8") for name in ("motor_curve", "rotor_inertia", "speed_range")],
        # Its state
        ("smoothed", "f8", (4, 3)),  # each channel's three stages
        ("slow_throttle", "f8"),
        ("slow_setpoints", "f8", 3),
        ("integrals", "f8", 3),
        ("accelerations", "f8", 3),  # rad/s², filtered
    ]
)
"""One flight controller's settings and state."""


def _lag(cutoff_hz: float) -> float:
    return 1 / (math.tau * cutoff_hz) if cutoff_hz else 0.0


def pack_loop(airframe: Airframe) -> np.void:
    """Return a `LOOP` record. For an airframe without a tune it holds the stock one, and is not enabled."""
    tune, loop = airframe.betaflight or Tune(), np.zeros(1, LOOP)[0]
    loop["enabled"] = airframe.betaflight is not None
    loop["gains"] = np.degrees(np.array([tune.roll, tune.pitch, tune.yaw]) * PID_SCALES) / MIXER_SCALE
    loop["gains"][2, I] *= YAW_I_FACTOR
    loop["smoothing_lags"] = [
        _lag(PT3_CORRECTION * hz) for hz in (tune.throttle_smoothing_hz, *[tune.smoothing_hz] * 3)
    ]
    loop["relax_lags"] = [_lag(hz) for hz in tune.iterm_relax_hz]
    loop["sum_limits"] = np.array([tune.pidsum_limit, tune.pidsum_limit, tune.pidsum_limit_yaw]) / MIXER_SCALE
    loop["iterm_limit"], loop["throttle_boost"] = tune.iterm_limit / MIXER_SCALE, tune.throttle_boost / 10
    loop["thrust_linear"], loop["motor_curve"] = tune.thrust_linear / 100, airframe.motor_curve
    loop["rotor_inertia"] = airframe.rotor_inertia or airframe.propeller.typical_inertia
    loop["speed_range"] = airframe.top_speed - airframe.idle_speed
    return loop


@kernel
def speed_share(output: Any, thrust_linear: float, motor_curve: float) -> Any:
    """Return a rotor's steady speed, from 0 at idle to 1, for the mixer's output: a number or an array."""
    duty = output * (1 + thrust_linear * (1 - output) ** 2)
    return duty * (1 + motor_curve * (1 - duty))


@inlined
def _throttle(model: Any, loop: Any, thrust: float) -> float:
    """Return the mixer's output that gives a thrust in m/s², as a link finds it from a true thrust map."""
    speed = math.sqrt(max(thrust, 0.0) * model.mass / 4 / model.thrust_coefficient)
    share, curve = min(max((speed - model.idle_speed) / loop.speed_range, 0.0), 1.0), loop.motor_curve
    output = duty = 2 * share / (1 + curve + math.sqrt((1 + curve) ** 2 - 4 * curve * share))
    for _ in range(4 if loop.thrust_linear else 0):  # Newton's method
        rest = 1 - output
        output -= (output * (1 + loop.thrust_linear * rest**2) - duty) / (
            1 + loop.thrust_linear * rest * (1 - 3 * output)
        )
    return output


@kernel
def settle(model: Any, loop: Any, command: Four) -> None:
    """Fill the filters as if a command had long been held, and empty the integrators."""
    loop.slow_throttle = _throttle(model, loop, command[0])
    for i in range(3):
        loop.smoothed[0, i], loop.slow_setpoints[i] = loop.slow_throttle, command[i + 1]
        loop.integrals[i] = loop.accelerations[i] = 0.0
        for stage in range(3):
            loop.smoothed[i + 1, stage] = command[i + 1]


@inlined
def _smooth(loop: Any, channel: int, value: float, step: float) -> tuple[float, float]:
    """Advance a channel's third-order low-pass filter. Return its output, and that output's rate of change."""
    per_second, slope = 1 / (loop.smoothing_lags[channel] + step), 0.0
    for stage in range(3):
        slope = (value - loop.smoothed[channel, stage]) * per_second
        loop.smoothed[channel, stage] = value = loop.smoothed[channel, stage] + step * slope
    return value, slope


@inlined
def _pid(loop: Any, axis: int, wanted: float, rate: float, step: float) -> tuple[float, float]:
    """Return an axis's PID sum, and what its integrator gains in this step unless the mixer saturates."""
    setpoint, slope = _smooth(loop, axis + 1, wanted, step)
    loop.slow_setpoints[axis] += (setpoint - loop.slow_setpoints[axis]) * step / (loop.relax_lags[axis] + step)
    error, relax = setpoint - rate, max(1 - abs(setpoint - loop.slow_setpoints[axis]) / RELAX_THRESHOLD, 0.0)
    total = loop.gains[axis, P] * error + loop.integrals[axis] + loop.gains[axis, F] * slope
    total -= loop.gains[axis, D] * loop.accelerations[axis]
    return min(max(total, -loop.sum_limits[axis]), loop.sum_limits[axis]), loop.gains[axis, I] * error * relax * step


@inlined
def _mix(loop: Any, throttle: float, command: Four, rates: np.ndarray, step: float) -> Four:
    """Run the loop once, and return the four outputs. As in airmode, the throttle gives way before the torque."""
    throttle = _smooth(loop, 0, throttle, step)[0]
    loop.slow_throttle += (throttle - loop.slow_throttle) * step / (BOOST_LAG + step)
    throttle += loop.throttle_boost * (throttle - loop.slow_throttle)
    roll, roll_gain = _pid(loop, 0, command[1], rates[0], step)
    pitch, pitch_gain = _pid(loop, 1, command[2], rates[1], step)
    yaw, yaw_gain = _pid(loop, 2, command[3], rates[2], step)
    a, b, c, d = roll - pitch + yaw, -roll - pitch - yaw, -roll + pitch + yaw, roll + pitch - yaw
    low, high = min(a, b, c, d), max(a, b, c, d)
    room = min(max((1 - (high - low)) / (1 - WINDUP_POINT), 0.0), 1.0)
    for axis, gain in enumerate((roll_gain, pitch_gain, yaw_gain)):
        loop.integrals[axis] = min(max(loop.integrals[axis] + room * gain, -loop.iterm_limit), loop.iterm_limit)
    scale = 1 / max(high - low, 1.0)
    mean = min(max(throttle, -scale * low), 1 - scale * high)
    return mean + scale * a, mean + scale * b, mean + scale * c, mean + scale * d


@kernel
def follow(model: Any, variation: Any, loop: Any, state: Any, command: Four, duration: float, work: np.ndarray) -> None:
    """Fly a `STATE` in place under one command, by Betaflight's loop or the ideal one. `work` is (3,) STATE."""
    if not loop.enabled:
        advance(model, variation, state, command, duration, work)
        return
    steps, slope, throttle = math.ceil(duration / LONGEST_STEP), work[0], _throttle(model, loop, command[0])
    for i in range(4):
        slope.rotor_speeds[i] = 0.0  # they move first, so that the loop's own step adds no delay
    for _ in range(steps):
        step = duration / steps
        outputs, spin_up = _mix(loop, throttle, command, state.body_rates, step), 0.0
        per_second = 1 / (model.motor_time_constant * variation.motor_lag + step / 2)
        for i in range(4):
            target = model.idle_speed + loop.speed_range * speed_share(outputs[i], loop.thrust_linear, loop.motor_curve)
            acceleration = (target - state.rotor_speeds[i]) * per_second
            state.rotor_speeds[i] += step * acceleration
            spin_up += ROTOR_SIGNS[i][2] * acceleration
        motion(model, variation, state, slope)
        # The reaction to the rotors' acceleration leads their drag torque. Without it, stock yaw gains oscillate.
        slope.body_rates[2] += loop.rotor_inertia * spin_up / (model.inertia[2] * variation.inertia[2])
        for i in range(3):
            loop.accelerations[i] += (slope.body_rates[i] - loop.accelerations[i]) * step / (D_FILTER_LAG + step)
        euler_step(state, state, slope, step)
    normalise(state)


@kernel
def rate_response(
    model: Any, variation: Any, loop: Any, start: Any, commands: np.ndarray, interval: float
) -> np.ndarray:
    """Return the body rates, (N, 3), at the start of each of (N, 4) commands, for a drone on a gimbal in still air."""
    rates, work = np.empty((len(commands), 3)), np.empty(4, STATE)
    work[3] = start
    state = work[3]
    settle(model, loop, four_at(commands[0], 0))
    for n in range(len(commands)):
        for i in range(3):
            rates[n, i], state.velocity[i] = state.body_rates[i], 0.0
        follow(model, variation, loop, state, four_at(commands[n], 0), interval, work)
    return rates
