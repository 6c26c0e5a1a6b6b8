"""The augmented model's residual: the forces and torques that quadratic thrust omits, fitted by ridge regression."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from gateseg.core.errors import InputError
from gateseg.core.jit import kernel
from gateseg.core.progress import log
from gateseg.flight.commands import GRAVITY
from gateseg.geometry.pose import vector_at
from gateseg.io.pose_log import ROTORS, PoseLog, read_pose_file
from gateseg.racing.policy_file import command_scale
from gateseg.racing.sim import quadrotor
from gateseg.racing.sim.airframe import Airframe
from gateseg.racing.sim.quadrotor import TERMS, body_drag, four_at, pack_model, quadratic_loads, residual_terms

INTERVAL = 0.005  # s, to which flights are resampled
SMOOTHING = 5  # samples, as a Gaussian's sigma: enough to differentiate motion capture twice
LONGEST_GAP = 0.03  # s between rows, beyond which a log is split
LEAST_SECONDS = 5
WORST_ERROR = 0.3  # RMS force error over the weight, beyond which a log cannot be of this airframe


@lru_cache
def fit_to_bem(airframe: Airframe) -> np.ndarray:
    """Return the residual's weights, (6, TERMS), from blade-element flights at racing speeds."""
    model = pack_model(airframe, bem=True)
    return fit(airframe, [bem_flight(airframe, model, np.random.default_rng(seed)) for seed in range(120)])[0]


def bem_flight(airframe: Airframe, model: Any, rng: np.random.Generator) -> PoseLog:
    """Return 0.8 s of random commands, from a random attitude and a velocity that is mostly forward and up."""
    attitude, (gain, offset) = Rotation.random(rng=rng), command_scale(airframe.record())
    velocity = attitude.apply(rng.normal((4, 0, 1), (4, 3.5, 3)))
    start = quadrotor.make_state(np.zeros(3), attitude.as_quat(), velocity, quadrotor.hover_speed(airframe))
    actions = rng.normal((0.3, 0, 0, 0), (0.6, 0.25, 0.25, 0.4), (8, 4)).clip(-1, 1).repeat(20, 0)
    states = quadrotor.roll_out(model, quadrotor.nominal(), start, gain * actions + offset, INTERVAL)
    times = np.arange(len(states)) * INTERVAL
    rows = np.column_stack([times, states["position"], states["attitude"], states["rotor_speeds"]])
    return PoseLog.from_rows(rows, "a simulated flight")


def fit_to_log(airframe: Airframe, path: Path) -> np.ndarray:
    """Return the residual's weights from a table of poses and rotor speeds."""
    flight = read_pose_file(path, ROTORS)
    lift = airframe.thrust_coefficient * np.percentile((flight.others**2).sum(1), 90) / (airframe.mass * GRAVITY)
    if not 0.7 < lift < 4 * 1.2 * airframe.max_motor_thrust / (airframe.mass * GRAVITY):
        raise InputError(
            f"{path}: its rotor speeds would lift {lift:.2g} times the airframe's weight. "
            "Give them in rad/s, or name the columns rotor1_rpm, ..."
        )
    if np.median(np.diff(flight.times)) > LONGEST_GAP:
        raise InputError(f"{path}: its rows are over {LONGEST_GAP} s apart. Log at 50 Hz or more, in seconds.")
    pieces = np.split(np.arange(len(flight.times)), np.flatnonzero(np.diff(flight.times) > LONGEST_GAP) + 1)
    flights = [PoseLog(flight.times[i], flight.positions[i], flight.rotations[i], flight.others[i]) for i in pieces]
    weights, error, seconds = fit(airframe, flights)
    if seconds < LEAST_SECONDS:
        raise InputError(f"{path}: it has {seconds:.1f} s of unbroken flight, and the fit needs {LEAST_SECONDS} s.")
    if error > WORST_ERROR * airframe.mass * GRAVITY:
        raise InputError(
            f"{path}: the forces in it stray by {error:.1f} N from any that this airframe can make. "
            "Check that it is in metres with z up, and that the attitude is of forward-left-up axes."
        )
    if min(weights[3:5, 0]) < -0.6:
        raise InputError(
            f"{path}: its rotor speeds do not explain its rolling and pitching. "
            "rotor1 to rotor4 must be front left, front right, rear right and rear left."
        )
    if weights[5, 0] < -1:  # its propellers turn the other way from ours, which flies the same
        weights[5, :4] = weights[5, :4] * (-1, -1, 1, -1) - (2, 0, 0, 0)
    log.info("Fitted the aerodynamics to %.0f s of %s, to within %.2f N.", seconds, path, error)
    return weights


def fit(airframe: Airframe, flights: list[PoseLog]) -> tuple[np.ndarray, float, float]:
    """Return the weights, the force's remaining RMS error, and the seconds of flight that were used."""
    model = pack_model(airframe)
    long_enough = [flight for flight in flights if np.ptp(flight.times) > 10 * SMOOTHING * INTERVAL]
    samples = np.concatenate([np.empty((0, 6, TERMS + 1)), *(_samples(airframe, model, f) for f in long_enough)])
    if not len(samples):
        return np.zeros((6, TERMS)), 0.0, 0.0
    terms, residuals = samples[..., :-1], samples[..., -1]
    # Regressors are scaled to racing flight, so the ridge shrinks the weights that a gentle log does not excite.
    racing = [8.0] * 3, [3.0] * 3, [quadrotor.hover_speed(airframe) * share for share in (1.4, 1.2, 1.1, 1.2)]
    scale = np.abs(_regressors(model, *(np.array([values]) for values in racing))[0, :, :-1]) + 1e-12
    scaled = terms / scale
    gram = np.einsum("nai,naj->aij", scaled, scaled) + 1e-5 * len(samples) * np.eye(TERMS)
    weights = np.linalg.solve(gram, np.einsum("nai,na->ai", scaled, residuals)[..., None])[..., 0] / scale
    left = (residuals - (terms * weights).sum(2))[:, :3]
    return weights, float(np.sqrt((left**2).sum(1).mean())), len(samples) * INTERVAL


def _samples(airframe: Airframe, model: Any, flight: PoseLog) -> np.ndarray:
    """Return (N, 6, TERMS + 1): each axis's terms, and last the force or torque that they must explain."""
    times = np.arange(flight.times[0], flight.times[-1], INTERVAL)
    positions, attitudes = flight.at(times)
    rotors = np.column_stack([np.interp(times, flight.times, speeds) for speeds in flight.others.T])
    velocity = np.gradient(positions, INTERVAL, axis=0)
    rates = np.pad((attitudes[:-2].inv() * attitudes[2:]).as_rotvec() / (2 * INTERVAL), ((1, 1), (0, 0)), "edge")
    force = airframe.mass * attitudes.apply(
        np.gradient(velocity, INTERVAL, axis=0) + np.array([0, 0, GRAVITY]), inverse=True
    )
    torque = airframe.inertia * np.gradient(rates, INTERVAL, axis=0) + np.cross(rates, airframe.inertia * rates)
    air = gaussian_filter1d(attitudes.apply(velocity, inverse=True), SMOOTHING / 2, axis=0)
    samples = _regressors(model, air, rates, rotors)
    samples[..., -1] = np.column_stack([force, torque]) - samples[..., -1]
    # The same linear filter on the regressors and the targets removes noise without biasing the weights.
    edge = 3 * SMOOTHING + 2
    flying = np.linalg.norm(air, axis=1) > 0.5  # on the ground, the floor pushes too
    return gaussian_filter1d(samples, SMOOTHING, axis=0, truncate=3)[edge:-edge][flying[edge:-edge]]


@kernel
def _regressors(model: Any, air: np.ndarray, rates: np.ndarray, rotors: np.ndarray) -> np.ndarray:
    """Return (N, 6, TERMS + 1): each axis's terms, and last its force or torque without any residual."""
    out = np.zeros((len(air), 6, TERMS + 1))
    for n in range(len(air)):
        x, y, z, roll, pitch, yaw = residual_terms(
            model, vector_at(air[n], 0), vector_at(rates[n], 0), four_at(rotors[n], 0)
        )
        thrust, torque = quadratic_loads(model, four_at(rotors[n], 0))
        drag = body_drag(model, vector_at(air[n], 0))
        for axis, terms in (0, x), (1, y), (3, roll), (4, pitch), (5, yaw):
            for i, term in enumerate(terms):
                out[n, axis, i] = term
        for i, term in enumerate(z):
            out[n, 2, i] = term
        for i in range(3):
            out[n, i, -1], out[n, 3 + i, -1] = drag[i] + (thrust if i == 2 else 0.0), torque[i]
    return out
