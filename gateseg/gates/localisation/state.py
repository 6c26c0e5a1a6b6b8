"""The layout of the filter's state, and what it knows of the track.

The filter is a right-invariant error-state Kalman filter: the true attitude, velocity and position are the estimated
ones turned about the world's origin by TURN, and then moved by VELOCITY and POSITION. One far gate leaves the drone
anywhere on an arc around it, and in these coordinates that arc is a straight line.
"""

import numpy as np

from gateseg.core.jit import inlined, kernel
from gateseg.gates.localisation.algebra import put, rotated, rotated_axes
from gateseg.geometry.gates import PlacedGate
from gateseg.geometry.pose import Axes, along, cross, norm, vector_at

# Offsets in the state and its covariance
TURN, VELOCITY, POSITION, GYRO_BIAS, ACCEL_BIAS = 0, 3, 6, 9, 12
GYRO_SCALE, ACCEL_SCALE, MOTION = 15, 18, 21  # the share by which each axis reads too much; the end of the IMU's part
TIME_OFFSET, READOUT, MOUNT_TURN = 21, 22, 23  # from the camera's clock to the IMU's; of a rolling shutter
SIZE_BIAS, SIDE_BIAS = 26, 27  # how much too large the detector draws every gate: a share, and an angle
CORNER_ERRORS, CORNER_SLOTS = 28, 4  # eight lasting errors for each of the gates that were seen last
GATE_ERRORS, MAX_GATE_SLOTS = CORNER_ERRORS + 8 * CORNER_SLOTS, 16  # the survey's error in x, y, z and yaw, likewise

NOMINAL = np.dtype(
    [
        ("axes", "f8", 9),  # the body's, in the world, one after another
        ("rate", "f8", 3),  # rad/s, in the body's axes
        ("time", "f8"),  # s, on the IMU's clock
        ("inertial", "i8"),  # whether an IMU drives it
        ("corner_error", "f8"),  # the running estimate of `corner_noise.CORNER_ERROR`
        ("lasting_share", "f8"),  # of that error's variance which lasts from frame to frame, likewise
        ("misfits", "f8", 8 * CORNER_SLOTS),  # each slot's misfit in shape some frames ago, to measure that by
        ("misfit_times", "f8", CORNER_SLOTS),
        ("corner_owners", "i8", CORNER_SLOTS),  # each slot's landmark, or -1
        ("gate_owners", "i8", MAX_GATE_SLOTS),
        ("last_seen", "f8", CORNER_SLOTS + MAX_GATE_SLOTS),  # s, for both kinds of slot
    ],
    align=True,
)
"""The part of the estimate that is not in the state vector."""
RIG = np.dtype(
    [
        ("axes", "f8", 9),  # the camera's, in the body's
        ("position", "f8", 3),
        ("thrust", "f8", 3),  # the body's direction that is up in a hover
        ("frame_height", "f8"),  # rad, at the scale of its centre
        ("position_error", "f8"),  # m: the survey's standard deviation along each axis
        ("yaw_error", "f8"),  # rad
    ],
    align=True,
)
"""What is fixed for a flight."""
LANDMARK = np.dtype(
    [
        ("centre", "f8", 3),
        ("normal", "f8", 3),
        ("corners", "f8", 24),  # from the centre: the front's and then the back's, each clockwise as seen
        ("side", "f8"),  # m: the mean distance between neighbouring corners
        ("circle", "i8"),
    ],
    align=True,
)
"""One opening of the track."""


def pack_landmarks(openings: list[PlacedGate], origin: np.ndarray) -> np.ndarray:
    """Return the `LANDMARK` records of openings, with positions from `origin`."""
    records = np.zeros(len(openings), LANDMARK)
    for record, placed in zip(records, openings, strict=True):
        gate, pose = placed.gate, placed.pose
        corners = np.vstack([gate.corners(), gate.corners(back=True)]) * (gate.frame != "pipe", 1, 1)
        record["centre"], record["normal"] = pose.position - origin, pose.rotation[:, 0]
        record["corners"] = (corners @ pose.rotation.T).ravel()
        record["side"] = np.linalg.norm(corners[:4] - np.roll(corners[:4], 1, 0), axis=1).mean()
        record["circle"] = gate.shape == "round" and gate.opening[0] == gate.opening[1]
    return records


@inlined
def axes_at(values: np.ndarray) -> Axes:
    """Read three packed axes."""
    return vector_at(values, 0), vector_at(values, 3), vector_at(values, 6)


@kernel
def put_axes(values: np.ndarray, axes: Axes) -> None:
    """Write three packed axes."""
    for axis in range(3):
        put(values, 3 * axis, axes[axis])


@kernel
def corrected(state: np.ndarray, axes: Axes, error: np.ndarray) -> tuple[np.ndarray, Axes]:
    """Return the state and the body's axes with an error added, by the exponential map of the extended poses."""
    result, turn = state.copy(), vector_at(error, TURN)
    for i in range(GYRO_BIAS, len(state)):
        result[i] += error[i]
    angle = norm(turn) + 1e-6
    for offset in VELOCITY, POSITION:
        step = vector_at(error, offset)
        swept = cross(turn, step)
        step = along(step, swept, (1 - np.cos(angle)) / angle**2)
        step = along(step, cross(turn, swept), (angle - np.sin(angle)) / angle**3)
        put(result, offset, along(rotated(vector_at(state, offset), turn), step, 1.0))
    return result, rotated_axes(axes, turn)


@kernel
def add_error(state: np.ndarray, nominals: np.ndarray, error: np.ndarray) -> None:
    """Correct a filter in place."""
    moved, axes = corrected(state, axes_at(nominals[0].axes), error)
    put_axes(nominals[0].axes, axes)
    for i in range(len(state)):
        state[i] = moved[i]


@kernel
def forget(state: np.ndarray, covariance: np.ndarray, start: int, count: int) -> None:
    """Zero some entries of the state, with their rows and columns."""
    for i in range(start, start + count):
        state[i] = 0.0
        for j in range(len(state)):
            covariance[i, j] = covariance[j, i] = 0.0


@kernel
def put_cross(matrix: np.ndarray, row: int, column: int, vector: tuple[float, float, float], scale: float) -> None:
    """Write the matrix that crosses `scale * vector` with another."""
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        matrix[row + k, column + j], matrix[row + j, column + k] = scale * vector[i], -scale * vector[i]
