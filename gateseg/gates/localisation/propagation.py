"""The filter's prediction step: by an IMU's samples or, without them, by a model of a multirotor."""

import math
from typing import Any

import numpy as np

from gateseg.core.jit import kernel
from gateseg.flight.commands import GRAVITY
from gateseg.gates.localisation.algebra import product, put, rotated_axes, transposed
from gateseg.gates.localisation.state import (
    ACCEL_BIAS,
    ACCEL_SCALE,
    GYRO_BIAS,
    GYRO_SCALE,
    MOTION,
    POSITION,
    TURN,
    VELOCITY,
    axes_at,
    forget,
    put_axes,
    put_cross,
)
from gateseg.geometry.pose import Axes, Vector, along, cross, dot, minus, norm, scaled, times, to_world, vector_at

TIME, GYRO, ACCEL = 0, 1, 4  # columns of the samples
# Of the gyro in rad/s, and of the accelerometer in m/s². Their white noise is measured from the samples.
BIAS_PRIOR, BIAS_DRIFT, NOISE_FLOOR = (0.03, 0.3), (0.001, 0.02), (0.001, 0.02)  # the last two for one second
SCALE_PRIOR, CROSS_AXIS_ERROR = 0.01, 0.0015  # shares of either reading; the second is averaged over a second
MAX_SAMPLE_GAP = 0.1  # s from the nearest sample, beyond which there is no IMU
HOLD_ERROR = 30.0, 100.0  # rad/s² and m/s³: how fast the truth leaves a reading that is held
# With no IMU, the bias states hold how far the body rates and the specific force are from a hover's. Both are
# Gauss-Markov processes, whose standard deviations are a constant plus a multiple of the speed.
RATE_SPREAD, THRUST_SPREAD, DRAG_SPREAD = (0.6, 0.17), (2.0, 0.8), (1.5, 0.25)
MANOEUVRE_SECONDS, MAX_SPEED = 0.4, 30.0
MAX_STEP, COVARIANCE_STEP = 0.01, 0.009  # s


@kernel
def _manoeuvre_variance(rig: Any, speed: float, i: int) -> float:
    """Return the variance of the body rate about axis i or, from 3 on, of the specific force along it."""
    constant, slope = RATE_SPREAD if i < 3 else THRUST_SPREAD if abs(rig.thrust[i - 3]) > 0.5 else DRAG_SPREAD
    return (constant + slope * min(speed, MAX_SPEED)) ** 2


@kernel
def _reading(samples: np.ndarray, after: int, time: float, column: int) -> tuple[Vector, float]:
    """Interpolate a sensor before the sample `after`. Also return its noise's variance times the sampling interval."""
    last = len(samples) - 1
    a, b = samples[max(after - 1, 0)], samples[min(after, last)]
    share = (time - a[TIME]) / (b[TIME] - a[TIME]) if b[TIME] > a[TIME] else 0.0
    value = along(vector_at(a, column), minus(vector_at(b, column), vector_at(a, column)), share)
    k = min(max(after, 2), last)
    if k < 2:
        return value, 0.0
    # Motion is smooth, so the second difference is noise: six times its variance, on each of three axes.
    bend = along(vector_at(samples[k], column), vector_at(samples[k - 1], column), -2.0)
    bend = along(bend, vector_at(samples[k - 2], column), 1.0)
    return value, dot(bend, bend) / 18 * min(samples[k, TIME] - samples[k - 1, TIME], MAX_SAMPLE_GAP)


@kernel
def _step_covariance(
    state: np.ndarray, axes: Axes, block: np.ndarray, noise: np.ndarray, swept: np.ndarray, seconds: float, kept: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the transition matrix, and the motion's covariance after it.

    `noise`, (12,), is the variance that was added to the angle, the velocity and the two biases, in the body's axes.
    `swept`, (6,), is the integral of the IMU's readings.
    """
    transition, inputs = np.zeros((MOTION, MOTION)), np.zeros((MOTION, 6))
    velocity, position = vector_at(state, VELOCITY), vector_at(state, POSITION)
    for j in range(3):
        for i in range(3):
            inputs[TURN + i, j], inputs[VELOCITY + i, 3 + j] = axes[j][i], axes[j][i]
            inputs[VELOCITY + i, j] = cross(velocity, axes[j])[i]
            inputs[POSITION + i, j], inputs[POSITION + i, 3 + j] = cross(position, axes[j])[i], axes[j][i] * seconds / 2
        transition[POSITION + j, VELOCITY + j] = seconds
    put_cross(transition, VELOCITY, TURN, (0.0, 0.0, -GRAVITY), seconds)
    put_cross(transition, POSITION, TURN, (0.0, 0.0, -GRAVITY), seconds * seconds / 2)
    for i in range(MOTION):
        transition[i, i] = kept if GYRO_BIAS <= i < GYRO_SCALE else 1.0
        for j in range(6):
            transition[i, GYRO_BIAS + j] -= seconds * inputs[i, j]
            transition[i, GYRO_SCALE + j] -= swept[j] * inputs[i, j]
    block = product(transition, transposed(product(transition, block)))
    for k in range(6):
        block[GYRO_BIAS + k, GYRO_BIAS + k] += noise[6 + k]
        for i in range(GYRO_BIAS):
            for j in range(GYRO_BIAS):
                block[i, j] += inputs[i, k] * noise[k] * inputs[j, k]
    return transition, block


@kernel
def _restart_biases(state: np.ndarray, covariance: np.ndarray, rig: Any, inertial: bool) -> None:
    forget(state, covariance, GYRO_BIAS, MOTION - GYRO_BIAS)
    for i in range(6):
        covariance[GYRO_SCALE + i, GYRO_SCALE + i] = inertial * SCALE_PRIOR**2
        variance = _manoeuvre_variance(rig, norm(vector_at(state, VELOCITY)), i)
        covariance[GYRO_BIAS + i, GYRO_BIAS + i] = BIAS_PRIOR[i // 3] ** 2 if inertial else variance


@kernel
def _gap(samples: np.ndarray, after: int, time: float) -> float:
    """Return the seconds to the nearest sample."""
    if not len(samples):
        return np.inf
    return min(abs(samples[max(after - 1, 0), TIME] - time), abs(samples[min(after, len(samples) - 1), TIME] - time))


@kernel
def _advance(
    state: np.ndarray, covariance: np.ndarray, nominal: Any, rig: Any, samples: np.ndarray, end: float
) -> None:
    """Move on towards `end`, for as long as there is an IMU or for as long as there is none."""
    after, high = 0, len(samples)
    while after < high:
        middle = (after + high) // 2
        after, high = (middle + 1, high) if samples[middle, TIME] <= nominal.time else (after, middle)
    inertial = _gap(samples, after, nominal.time) < MAX_SAMPLE_GAP
    if nominal.inertial != inertial:
        _restart_biases(state, covariance, rig, inertial)
        nominal.inertial = inertial
    axes, noise, swept, pending = axes_at(nominal.axes), np.zeros(12), np.zeros(6), 0.0
    block, total = np.empty((MOTION, MOTION)), np.zeros((MOTION, MOTION))
    for i in range(MOTION):
        total[i, i] = 1.0
        for j in range(MOTION):
            block[i, j] = covariance[i, j]
    done = nominal.time >= end
    while not done:
        until = min(end, nominal.time + MAX_STEP, samples[after, TIME] if after < len(samples) else end)
        dt, velocity = until - nominal.time, vector_at(state, VELOCITY)
        gyro, accel = (0.0, 0.0, 0.0), scaled(vector_at(rig.thrust, 0), GRAVITY)
        if inertial:
            gyro, gyro_noise = _reading(samples, after, until - dt / 2, GYRO)
            accel, accel_noise = _reading(samples, after, until - dt / 2, ACCEL)
            put(swept, 0, along(vector_at(swept, 0), gyro, dt))
            put(swept, 3, along(vector_at(swept, 3), accel, dt))
            gyro = minus(gyro, times(gyro, vector_at(state, GYRO_SCALE)))
            accel = minus(accel, times(accel, vector_at(state, ACCEL_SCALE)))
            held = _gap(samples, after, until - dt / 2)
            for i in range(6):
                white, size = (gyro_noise, norm(gyro)) if i < 3 else (accel_noise, norm(accel))
                density = white + NOISE_FLOOR[i // 3] ** 2 + (CROSS_AXIS_ERROR * size) ** 2
                noise[i] += dt * (density + HOLD_ERROR[i // 3] ** 2 * held**3)
                noise[6 + i] += dt * BIAS_DRIFT[i // 3] ** 2
        else:
            for i in range(6):
                noise[6 + i] += 2 * dt / MANOEUVRE_SECONDS * _manoeuvre_variance(rig, norm(velocity), i)
                state[GYRO_BIAS + i] *= math.exp(-dt / MANOEUVRE_SECONDS)
        rate = minus(gyro, vector_at(state, GYRO_BIAS))
        half_turn = scaled(to_world(axes, rate), dt / 2)
        axes = rotated_axes(axes, half_turn)
        push = along(to_world(axes, minus(accel, vector_at(state, ACCEL_BIAS))), (0.0, 0.0, -GRAVITY), 1.0)
        axes = rotated_axes(axes, half_turn)
        put(state, POSITION, along(along(vector_at(state, POSITION), velocity, dt), push, dt * dt / 2))
        put(state, VELOCITY, along(velocity, push, dt))
        put(nominal.rate, 0, rate)
        nominal.time, pending = until, pending + dt
        while after < len(samples) and samples[after, TIME] <= until:
            after += 1
        done = until >= end or inertial != (_gap(samples, after, until) < MAX_SAMPLE_GAP)
        if done or pending >= COVARIANCE_STEP:
            kept = 1.0 if inertial else math.exp(-pending / MANOEUVRE_SECONDS)
            transition, block = _step_covariance(state, axes, block, noise, swept, pending, kept)
            total, pending = product(transition, total), 0.0
            noise.fill(0.0)
            swept.fill(0.0)
    put_axes(nominal.axes, axes)
    rows = product(total, covariance)  # it reads only the motion's rows
    for i in range(MOTION):
        for j in range(len(state)):
            covariance[i, j] = covariance[j, i] = (block[i, j] + block[j, i]) / 2 if j < MOTION else rows[i, j]


@kernel
def propagate(
    state: np.ndarray, covariance: np.ndarray, nominals: np.ndarray, rigs: np.ndarray, samples: np.ndarray, end: float
) -> None:
    """Move a filter on to the time `end`, in place. `samples` are the IMU's, (N, 7), and may be none.

    `nominals` and `rigs` each hold one record, since numba takes an array much sooner than a record.
    """
    while True:
        _advance(state, covariance, nominals[0], rigs[0], samples, end)
        if nominals[0].time >= end:
            break


@kernel
def motion_covariance(state: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Return the covariance of the plain errors of position, attitude and velocity, in that order, (9, 9)."""
    jacobian = np.zeros((9, 9))
    for i in range(3):
        jacobian[i, POSITION + i] = jacobian[3 + i, TURN + i] = jacobian[6 + i, VELOCITY + i] = 1.0
    put_cross(jacobian, 0, TURN, vector_at(state, POSITION), -1.0)
    put_cross(jacobian, 6, TURN, vector_at(state, VELOCITY), -1.0)
    return product(jacobian, transposed(product(jacobian, covariance)))
