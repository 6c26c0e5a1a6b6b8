"""A race with known truth, on which to measure the localiser: the drone's motion, its IMU and a wrong survey."""

import math

import numpy as np
from scipy.interpolate import CubicSpline, make_interp_spline
from scipy.spatial.transform import Rotation

from gateseg.flight.commands import GRAVITY
from gateseg.geometry.camera import Camera
from gateseg.geometry.pose import CAMERA_IN_BODY, Pose, Shot, rotation
from gateseg.geometry.tracks import Track

IMU_RATE = 500  # Hz
HOVER_SECONDS, LAUNCH_SECONDS = 0.5, 1.5
RUN_UP = 4.0  # metres from the start to the first gate
LOOK_AHEAD_SECONDS = 0.5
DRAG = 0.4  # deceleration over speed, per second
MOUNT = Pose(np.array([0.08, 0.0, 0.03]), rotation(pitch=-math.radians(30)) @ CAMERA_IN_BODY)
# A flight controller's IMU with the motors running, in rad/s and m/s²: each sample's noise, the bias and its drift
GYRO_NOISE, GYRO_BIAS, GYRO_DRIFT = 0.05, 0.02, 0.001
ACCEL_NOISE, ACCEL_BIAS, ACCEL_DRIFT = 1.0, 0.2, 0.01
SCALE_ERROR = 0.005  # of each axis of both


class RaceFlight:
    """Laps of a cyclic track from a hover, on a spline through its gates, leaning as a quadrotor must."""

    def __init__(self, track: Track, lap_seconds: float, laps: float) -> None:
        line = _racing_line(track, lap_seconds)
        before = np.linspace(0, -lap_seconds / 2, 500)
        start = before[np.argmax(np.linalg.norm(line(before) - line(0), axis=1) > RUN_UP)]
        self.times = np.arange(0, HOVER_SECONDS + LAUNCH_SECONDS / 2 + laps * lap_seconds, 1 / IMU_RATE)
        launch = ((self.times - HOVER_SECONDS) / LAUNCH_SECONDS).clip(0, 1)
        progress = start + np.cumsum(launch**3 * (10 - 15 * launch + 6 * launch**2)) / IMU_RATE
        self.path = CubicSpline(self.times, line(progress))
        force = self.path(self.times, 2) + np.array([0, 0, GRAVITY])
        up = _unit(force + DRAG * self.path(self.times, 1))
        left = _unit(np.cross(up, line(progress + LOOK_AHEAD_SECONDS) - line(progress)))
        attitudes = Rotation.from_matrix(np.stack([np.cross(left, up), left, up], 2))
        self._attitude = CubicSpline(self.times, _unflipped(attitudes.as_quat()))
        steps = (attitudes[:-1].inv() * attitudes[1:]).as_rotvec() * IMU_RATE
        self.rates = (np.vstack([steps[:1], steps]) + np.vstack([steps, steps[-1:]])) / 2
        self.forces = attitudes.inv().apply(force)

    def body(self, time: float) -> Pose:
        """Return the drone's pose."""
        return Pose(self.path(time), Rotation.from_quat(self._attitude(time)).as_matrix())

    def shot(self, camera: Camera, time: float, exposure: float = 0.0, readout: float = 0.0) -> Shot:
        """Return the camera on `MOUNT` during a frame."""
        body = self.body(time)
        spin = body.rotation @ self.rates[round(time * IMU_RATE)]
        velocity = self.path(time, 1) + np.cross(spin, body.rotation @ MOUNT.position)
        return Shot(camera, body @ MOUNT, velocity, spin, exposure, readout)

    def imu(self, rng: np.random.Generator) -> np.ndarray:
        """Return rows of a time, and a noisy and biased gyro's and accelerometer's readings, (N, 7)."""

        def read(truth: np.ndarray, noise: float, bias: float, drift: float) -> np.ndarray:
            walk = np.cumsum(rng.normal(0, drift / math.sqrt(IMU_RATE), truth.shape), 0)
            return truth * rng.normal(1, SCALE_ERROR, 3) + rng.normal(rng.normal(0, bias, 3) + walk, noise)

        gyro = read(self.rates, GYRO_NOISE, GYRO_BIAS, GYRO_DRIFT)
        return np.column_stack([self.times, gyro, read(self.forces, ACCEL_NOISE, ACCEL_BIAS, ACCEL_DRIFT)])


def surveyed(track: Track, rng: np.random.Generator, metres: float = 0.1, yaw_deg: float = 2.0) -> Track:
    """Return a track with each gate `metres` off in a random direction, and turned with that standard deviation."""
    gates = []
    for gate in track.gates:
        position = tuple((gate.position + metres * _unit(rng.normal(size=3))).tolist())
        gates.append(gate.model_copy(update={"position": position, "yaw_deg": rng.normal(gate.yaw_deg, yaw_deg)}))
    return track.model_copy(update={"gates": gates})


def _racing_line(track: Track, lap_seconds: float) -> CubicSpline:
    poses, points = [gate.pose for gate in track.placed()], []
    for this, following in zip(poses, poses[1:] + poses[:1], strict=True):
        points.append(this.position)
        way = following.position - this.position
        if abs(way[2]) > np.linalg.norm(way[:2]):  # one above the other: a half loop
            points.append(this.position + way / 2 + this.rotation[:, 0] * np.linalg.norm(way) / 2)
    loop = np.array([*points, points[0]])
    times = np.append(0, np.cumsum(np.linalg.norm(np.diff(loop, axis=0), axis=1) ** 0.6))
    return make_interp_spline(times * lap_seconds / times[-1], loop, 5, bc_type="periodic")


def _unflipped(quaternions: np.ndarray) -> np.ndarray:
    signs = np.cumprod(np.sign((quaternions[1:] * quaternions[:-1]).sum(1)))
    return quaternions * np.append(1, signs)[:, None]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
