"""One estimate of the drone's motion in a track."""

import copy
import math
from dataclasses import dataclass

import numpy as np

from gateseg.gates.localisation import state as layout
from gateseg.gates.localisation.adaptation import LASTING_SHARE
from gateseg.gates.localisation.association import correct
from gateseg.gates.localisation.corner_noise import CORNER_ERROR
from gateseg.gates.localisation.propagation import motion_covariance, propagate
from gateseg.geometry.camera import Camera
from gateseg.geometry.gates import PlacedGate
from gateseg.geometry.pose import Pose
from gateseg.geometry.tracks import Track

SAME_GATE_METRES = 0.01  # between two entries of a track that are one gate, flown twice
YAW_ERROR = math.radians(3)  # of a surveyed gate
MIN_UP_COSINE = 0.15  # between the camera's up and a body's z that is up: a tilt of about 80 degrees
# Standard deviations before the first frame. The offset and the mount can be told only with an IMU.
TIME_OFFSET_ERROR, MOUNT_ERROR = 0.015, math.radians(1.5)  # s, rad
READOUT_PRIOR, READOUT_ERROR = 0.008, 0.008  # s
SIZE_BIAS_ERROR, SIDE_BIAS_ERROR = 0.03, 0.01  # a share, rad
START_SPEED = 3.0  # gate sides a second


@dataclass(frozen=True)
class Course:
    """A track and a camera's mount, as the kernels take them. Positions are from `origin`, to keep them small."""

    openings: list[PlacedGate]
    numbers: list[int]
    """Each opening's gate in the track."""
    origin: np.ndarray
    landmarks: np.ndarray
    rig: np.ndarray
    mount: Pose
    side: float
    """Of a typical gate, in metres: the scale of the track."""

    @classmethod
    def of(cls, track: Track, camera: Camera, mount: Pose, track_error: float) -> "Course":
        """List each opening once, even where a lap goes through it twice."""
        every = [(number, one) for number, gate in enumerate(track.placed()) for one in gate.openings()]
        centres = np.array([one.pose.position for _, one in every])
        first = [
            n for n, at in enumerate(centres) if np.all(np.linalg.norm(centres[:n] - at, axis=1) > SAME_GATE_METRES)
        ]
        openings, origin = [every[n][1] for n in first], centres.mean(0)
        up = -mount.rotation[:, 1]
        axis = 2 if up[2] > MIN_UP_COSINE else np.abs(up).argmax()
        thrust, height = np.eye(3)[axis] * np.sign(up[axis]), camera.height * camera.pixel_angle
        fields = mount.rotation.T.ravel(), mount.position, thrust, height, track_error, YAW_ERROR
        landmarks = layout.pack_landmarks(openings, origin)
        rig, side = np.array([fields], layout.RIG), float(np.median(landmarks["side"]))
        return cls(openings, [every[n][0] for n in first], origin, landmarks, rig, mount, side)


class Filter:
    """A state and its covariance."""

    def __init__(
        self, course: Course, time: float, body: Pose, metres: float, radians: float, pivot: np.ndarray, inertial: bool
    ) -> None:
        """Start at a pose, which may be turned by `radians` about the point `pivot`, and moved by `metres`."""
        size = layout.GATE_ERRORS + 4 * min(len(course.landmarks), layout.MAX_GATE_SLOTS)
        self.course, self.state, self.nominal = course, np.zeros(size), np.zeros(1, layout.NOMINAL)
        self.state[layout.POSITION : layout.POSITION + 3] = body.position - course.origin
        self.state[layout.READOUT] = READOUT_PRIOR
        self.nominal[0] = body.rotation.T.ravel(), 0, time, -1, CORNER_ERROR, LASTING_SHARE, 0, -np.inf, -1, -1, -np.inf
        deviations = np.zeros(size)
        deviations[: layout.GYRO_BIAS] = np.repeat([radians, START_SPEED * course.side, metres], 3)
        clock_and_mount = inertial * TIME_OFFSET_ERROR, READOUT_ERROR, *[inertial * MOUNT_ERROR] * 3
        deviations[layout.TIME_OFFSET : layout.CORNER_ERRORS] = *clock_and_mount, SIZE_BIAS_ERROR, SIDE_BIAS_ERROR
        self.covariance, lever = np.diag(deviations**2), np.eye(layout.GYRO_BIAS)
        lever[layout.POSITION :, : layout.VELOCITY] = _cross_matrix(pivot - course.origin)
        motion = self.covariance[: layout.GYRO_BIAS, : layout.GYRO_BIAS]
        motion[:] = lever @ motion @ lever.T

    def copy(self) -> "Filter":
        """Return one that goes on by itself."""
        other = copy.copy(self)
        other.state, other.covariance, other.nominal = self.state.copy(), self.covariance.copy(), self.nominal.copy()
        return other

    @property
    def time(self) -> float:
        """Seconds on the IMU's clock."""
        return float(self.nominal["time"][0])

    @property
    def time_offset(self) -> float:
        """Seconds to add to a frame's time to get the IMU's."""
        return float(self.state[layout.TIME_OFFSET])

    @property
    def inertial(self) -> bool:
        """Whether an IMU drives it."""
        return bool(self.nominal["inertial"][0] == 1)

    @property
    def gates(self) -> frozenset[int]:
        """The openings that it has named lately."""
        return frozenset(self.nominal["gate_owners"][0].tolist()) - {-1}

    @property
    def pose(self) -> Pose:
        """The body's, in the track."""
        position = self.state[layout.POSITION : layout.POSITION + 3] + self.course.origin
        return Pose(position, self.nominal["axes"].reshape(3, 3).T.copy())

    @property
    def velocity(self) -> np.ndarray:
        """In the track's axes."""
        return self.state[layout.VELOCITY : layout.VELOCITY + 3].copy()

    def motion_covariance(self) -> np.ndarray:
        """Return the covariance of the position, attitude and velocity."""
        return motion_covariance(self.state, self.covariance)

    def deviations(self) -> tuple[float, float]:
        """Return the expected error of the position in metres, and of the attitude in radians."""
        variances = self.motion_covariance().diagonal().tolist()
        return math.sqrt(abs(sum(variances[:3]))), math.sqrt(abs(sum(variances[3:6])))

    def propagate(self, samples: np.ndarray, time: float) -> None:
        """Move on to a time on the IMU's clock, unless it is past."""
        propagate(self.state, self.covariance, self.nominal, self.course.rig, samples, time)

    def observe_position(self, position: np.ndarray, deviation: float) -> None:
        """Take in a measurement of the body's position, with this error along each axis."""
        self._observe(layout.POSITION, position - self.course.origin, deviation)

    def observe_rest(self, deviation: float) -> None:
        """Take in that the body's velocity is zero, with this error along each axis."""
        self._observe(layout.VELOCITY, np.zeros(3), deviation)

    def _observe(self, offset: int, value: np.ndarray, deviation: float) -> None:
        expected, jacobian = self.state[offset : offset + 3], np.zeros((3, len(self.state)))
        jacobian[:, offset : offset + 3] = np.eye(3)
        jacobian[:, layout.TURN : layout.TURN + 3] = -_cross_matrix(expected)
        rows = jacobian @ self.covariance
        gain = np.linalg.solve(rows @ jacobian.T + deviation**2 * np.eye(3), rows).T
        self.covariance -= gain @ rows
        layout.add_error(self.state, self.nominal, gain @ (value - expected))

    def correct(
        self, detections: np.ndarray, time: float, first: int = -1, opening: int = -1
    ) -> tuple[list[int], float]:
        """Take in a frame. Return each detection's opening or -1, and their log odds against being false.

        The detection `first`, if one is given, is taken for that `opening`.
        """
        course = self.course
        named, odds = correct(
            self.state, self.covariance, self.nominal, course.rig, course.landmarks, detections, time, first, opening
        )
        return named.tolist(), odds


def _cross_matrix(vector: np.ndarray) -> np.ndarray:
    x, y, z = vector.tolist()
    return np.array([(0, -z, y), (z, 0, -x), (-y, x, 0)])
