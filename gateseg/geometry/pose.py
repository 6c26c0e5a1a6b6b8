"""Poses, and the motion of a camera while it takes one frame."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gateseg.core.jit import inlined
from gateseg.geometry.camera import Camera

CAMERA_IN_BODY = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])
"""Turns camera axes (right, down, forward) into body axes (forward, left, up)."""


def rotation(yaw: float = 0.0, pitch: float = 0.0, roll: float = 0.0) -> np.ndarray:
    """Return Rz(yaw) Ry(pitch) Rx(roll). In body axes, positive pitch points the nose down."""
    # Written out because scenes need many of these, and SciPy takes twenty times as long for one.
    cy, sy, cp, sp = math.cos(yaw), math.sin(yaw), math.cos(pitch), math.sin(pitch)
    cr, sr = math.cos(roll), math.sin(roll)
    return np.array(
        [
            [cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr],
            [sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr],
            [-sp, cp * sr, cp * cr],
        ]
    )


@dataclass(frozen=True)
class Pose:
    """Where a frame's origin is and how its axes lie: `world = rotation @ local + position`."""

    position: np.ndarray = field(default_factory=lambda: np.zeros(3))
    rotation: np.ndarray = field(default_factory=lambda: np.eye(3))

    def apply(self, points: np.ndarray) -> np.ndarray:
        """Transform (..., 3) points from this frame to the world."""
        return points @ self.rotation.T + self.position

    def inverse(self) -> "Pose":
        """Return the pose of the world in this frame."""
        return Pose(-self.position @ self.rotation, self.rotation.T)

    def __matmul__(self, other: "Pose") -> "Pose":
        return Pose(self.apply(other.position), self.rotation @ other.rotation)


POSITION, VELOCITY, SPIN, ROTATION, EXPOSURE, READOUT = 0, 3, 6, 9, 18, 19  # offsets in `Shot.motion`


@dataclass(frozen=True)
class Shot:
    """A camera during one frame, at constant velocity. Time 0 is the middle of the middle row's exposure."""

    camera: Camera
    pose: Pose
    """Of the camera's axes, at time 0."""
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(3))
    spin: np.ndarray = field(default_factory=lambda: np.zeros(3))
    """Angular velocity in world axes."""
    exposure: float = 0.0
    readout: float = 0.0
    """Time from the first row to the last; 0 is a global shutter."""

    @cached_property
    def motion(self) -> np.ndarray:
        """Everything but the camera as one array for kernels, at the offsets `POSITION` to `READOUT`."""
        timing = [self.exposure, self.readout]
        return np.concatenate([self.pose.position, self.velocity, self.spin, self.pose.rotation.ravel(), timing])


Vector = tuple[float, float, float]
Axes = tuple[Vector, Vector, Vector]
"""A frame's x, y and z axes in the world: the columns of its rotation."""


@inlined
def vector_at(values: np.ndarray, offset: int) -> Vector:
    """Read three packed numbers."""
    return values[offset], values[offset + 1], values[offset + 2]


@inlined
def dot(a: Vector, b: Vector) -> float:
    """Return a . b."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def cross(a: Vector, b: Vector) -> Vector:
    """Return a x b."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def along(a: Vector, b: Vector, amount: float) -> Vector:
    """Return a + amount * b."""
    return a[0] + amount * b[0], a[1] + amount * b[1], a[2] + amount * b[2]


@inlined
def minus(a: Vector, b: Vector) -> Vector:
    """Return a - b."""
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inlined
def times(a: Vector, b: Vector) -> Vector:
    """Return the products of the components."""
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@inlined
def scaled(a: Vector, amount: float) -> Vector:
    """Return amount * a."""
    return amount * a[0], amount * a[1], amount * a[2]


@inlined
def norm(a: Vector) -> float:
    """Return |a|."""
    return math.sqrt(dot(a, a))


@inlined
def to_local(axes: Axes, vector: Vector) -> Vector:
    """Express a world vector in a frame."""
    return dot(axes[0], vector), dot(axes[1], vector), dot(axes[2], vector)


@inlined
def to_world(axes: Axes, vector: Vector) -> Vector:
    """Express a frame's vector in the world."""
    return along(along(scaled(axes[0], vector[0]), axes[1], vector[1]), axes[2], vector[2])


@inlined
def turn(vector: Vector, spin: Vector, time: float) -> Vector:
    """Rotate by `spin * time`, using a series that vectorises and is good to 1e-5 rad up to 0.6 rad."""
    a2 = dot(spin, spin) * time * time
    one = np.float32(1)  # float32 constants leave the precision to the caller
    sine = time * (one - a2 * np.float32(1 / 6) * (one - a2 * np.float32(1 / 20)))
    versine = time * time * np.float32(0.5) * (one - a2 * np.float32(1 / 12) * (one - a2 * np.float32(1 / 30)))
    swept = cross(spin, vector)
    return along(along(vector, swept, sine), cross(spin, swept), versine)


@inlined
def row_time(readout: float, row: float, height: float) -> float:
    """Return the time of the middle of a row's exposure, in seconds from the middle row's."""
    return readout * ((row + 0.5) / height - 0.5)
