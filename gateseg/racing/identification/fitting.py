"""Fitting an airframe to a blackbox log: its motors to the accelerometer, and its inertia to the gyro."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.optimize import least_squares
from scipy.signal import butter, lfilter

from gateseg.core.errors import InputError
from gateseg.racing.identification.blackbox import INTERVAL, Flight
from gateseg.racing.sim.airframe import Airframe
from gateseg.racing.sim.betaflight import pack_loop, rate_response, speed_share
from gateseg.racing.sim.quadrotor import hover_speed, make_state, nominal, pack_model

LIFT_NOISE, GYRO_NOISE = 0.5, np.radians(3)  # m/s² and rad/s, beyond which an error counts as a gust or a knock
SLOW_SECONDS, SLOW_WEIGHT = 0.5, 0.2  # thrust errors that last longer than this have this weight
INDEPENDENT_SECONDS = 0.2  # between samples whose errors are unrelated, which weighs a log against the estimates
PRIOR_SPREAD = 0.5  # of the logarithm of an estimate
LEAST_CORRELATION = 0.5  # of the fitted thrust with the accelerometer
LEAST_RATE = np.radians(60)  # that an axis's setpoint must reach, for the log to tell its inertia


def _rotor_speeds(airframe: Airframe, throttle: np.ndarray) -> np.ndarray:
    """Return the steady speeds for the mixer's throttle, which Betaflight lowers to make up for `thrust_linear`."""
    linear = airframe.betaflight.thrust_linear / 100 if airframe.betaflight else 0.0
    output = np.clip(throttle / (1 + (linear - linear**2 / 2) * (1 - throttle) ** 2), 0, 1)
    share = speed_share(output, linear, airframe.motor_curve)
    return airframe.idle_speed + (airframe.top_speed - airframe.idle_speed) * share


def _thrust(airframe: Airframe, speeds: np.ndarray) -> np.ndarray:
    return 4 * airframe.thrust_coefficient * speeds**2 / airframe.mass


def steady_thrust(airframe: Airframe, throttle: np.ndarray) -> np.ndarray:
    """Return the thrust in m/s² that each throttle settles at, on a full battery."""
    return _thrust(airframe, _rotor_speeds(airframe, throttle))


def predict_lift(airframe: Airframe, flight: Flight) -> np.ndarray:
    """Return what the accelerometer's z would read, behind the motors' lag and the firmware's own filter."""
    keep = np.exp(-INTERVAL / airframe.motor_time_constant)
    lift = _thrust(airframe, lfilter([1 - keep], [1, -keep], _rotor_speeds(airframe, flight.throttle)))
    lift *= np.exp(-airframe.sag * np.arange(len(lift)) * INTERVAL / 60)
    hundredths = flight.header.get("acc_lpf_hz", "")
    cutoff = int(hundredths) / 100 if hundredths.isdecimal() else 0
    return lfilter(*butter(2, cutoff, fs=1 / INTERVAL), lift) if 0 < cutoff < 0.4 / INTERVAL else lift


def predict_gyro(airframe: Airframe, flight: Flight) -> np.ndarray:
    """Return the simulator's body rates, (N, 3), for a log's setpoints and throttle. It is never shown the gyro."""
    loop = pack_loop(airframe)
    loop["smoothing_lags"] = loop["throttle_boost"] = 0  # the log's are past both
    commands = np.column_stack([steady_thrust(airframe, flight.throttle), flight.setpoints])
    start = make_state(0, (0, 0, 0, 1), 0, hover_speed(airframe))
    return rate_response(pack_model(airframe), nominal(), loop, start, commands, INTERVAL)


def gyro_error(predicted: np.ndarray, flight: Flight) -> list[float]:
    """Return the RMS error about each axis, in deg/s."""
    return np.degrees(np.sqrt(((predicted - flight.gyro)[flight.usable] ** 2).mean(0))).tolist()


def _solve(errors: Callable[[np.ndarray], np.ndarray], bounds: Any) -> np.ndarray:
    """Return the parameters that minimise a robust loss of errors in units of their noise, with a prior about 0."""

    def residuals(x: np.ndarray) -> np.ndarray:
        error = errors(x).ravel()
        robust = np.sign(error) * np.sqrt(2 * (np.sqrt(1 + error**2) - 1))  # squared, this is the pseudo-Huber loss
        return np.concatenate([robust * np.sqrt(INTERVAL / INDEPENDENT_SECONDS), x / PRIOR_SPREAD])

    # Away from 0, since the first trust region is as wide as the start is far from it.
    start = np.clip(0.1, *bounds)
    return least_squares(residuals, start, bounds=bounds, diff_step=1e-3, ftol=1e-4, max_nfev=30).x


def fit_thrust(airframe: Airframe, flight: Flight) -> Airframe:
    """Return the airframe with its top thrust, idle, motor curve, motor lag and sag fitted to the accelerometer."""
    assert flight.lift is not None
    lift, lag, curve = flight.lift[flight.usable], airframe.motor_time_constant, airframe.motor_curve

    def changed(x: np.ndarray) -> Airframe:
        thrust, idle, bend, slowness, sag = x
        motors = {
            "max_motor_thrust": airframe.max_motor_thrust * np.exp(thrust),
            "idle_speed": airframe.idle_speed * np.exp(thrust / 2 + idle),
            "motor_curve": curve + bend,
            "motor_time_constant": lag * np.exp(slowness),
            "sag": sag,
        }
        return airframe.model_copy(update={name: float(value) for name, value in motors.items()})

    def errors(x: np.ndarray) -> np.ndarray:
        # The unlogged airspeed changes the thrust too, but slowly, so slow errors count for less.
        error = predict_lift(changed(x), flight)[flight.usable] - lift
        return (error - (1 - SLOW_WEIGHT) * uniform_filter1d(error, round(SLOW_SECONDS / INTERVAL))) / LIFT_NOISE

    bounds = [-2, -0.7, -0.5 - curve, np.log(0.01 / lag), 0], [2, 0.7, 0.9 - curve, np.log(0.099 / lag), 1]
    fitted = changed(_solve(errors, bounds))
    predicted = predict_lift(fitted, flight)[flight.usable]
    if not np.cov(predicted, lift)[0, 1] > LEAST_CORRELATION * predicted.std() * max(lift.std(), LIFT_NOISE):
        raise InputError(
            f"{flight.source}: its accelerometer does not follow its throttle, as on a bench or in a steady hover. "
            "Log a flight with some climbs and drops, and check the board's alignment."
        )
    return fitted


def excited_axes(flight: Flight) -> np.ndarray:
    """Tell for each axis whether the pilot turned about it fast enough to show its response."""
    return np.abs(flight.setpoints[flight.usable]).max(0, initial=0) > LEAST_RATE


def fit_rates(airframe: Airframe, flight: Flight) -> Airframe:
    """Return the airframe with the inertia and yaw torque with which its tune best predicts the gyro."""
    free, gyro = excited_axes(flight), flight.gyro[flight.usable]
    rotor = airframe.rotor_inertia or airframe.propeller.typical_inertia

    def changed(x: np.ndarray) -> Airframe:
        roll, pitch, torque, spin_up = np.exp(x * free[[0, 1, 2, 2]]).tolist()
        roll, pitch = roll * airframe.inertia[0], pitch * airframe.inertia[1]
        # The gyro shows only torque over inertia. A flat body's yaw inertia follows from the other two.
        growth = (roll + pitch) / sum(airframe.inertia[:2])
        fields = {
            "inertia": (roll, pitch, growth * airframe.inertia[2]),
            "torque_to_thrust": airframe.torque_to_thrust * growth * torque,
            "rotor_inertia": rotor * growth * spin_up,
        }
        return airframe.model_copy(update=fields)

    bounds = [-1.5] * 4, [1.5] * 4
    return changed(_solve(lambda x: (predict_gyro(changed(x), flight)[flight.usable] - gyro) / GYRO_NOISE, bounds))
