"""What a survey estimates, and where that puts the camera and the gates in each frame."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from gateseg.geometry.camera import Camera
from gateseg.geometry.gates import PlacedGate
from gateseg.geometry.pose import Pose
from gateseg.io.pose_log import Motion, PoseLog

MIN_RATE_SPAN = 0.05  # seconds over which velocities are measured, so that a log's noise does not swamp them
MIN_LENGTH = 0.001  # metres: the least that a gate file takes

# The parameters, as one vector: those of the rig, and then those of each gate
OFFSET, MOUNT_POSITION, MOUNT_ROTATION, INSETS, RIG_SIZE = 0, slice(1, 4), slice(4, 7), slice(7, 9), 9
POSITION, ROTATION, OPENING, DEPTH, GATE_SIZE = slice(0, 3), slice(3, 6), slice(6, 8), 8, 9


@dataclass(frozen=True)
class Flight:
    """The frames' times and the log."""

    log: PoseLog
    times: np.ndarray
    """Of the frames, on the log's clock as far as the user knows it."""
    camera: Camera
    readout: float = 0.0

    def motion(self, offset: float, mount: Pose) -> Motion:
        """Return the camera's motion at each frame."""
        return self.log.motion(self.times + offset, mount, max(MIN_RATE_SPAN, self.log.period))


@dataclass(frozen=True)
class Estimate:
    """The time offset, the mount, and a gate for each opening."""

    offset: float
    mount: Pose
    gates: Sequence[PlacedGate]
    insets: np.ndarray = field(default_factory=lambda: np.zeros(2))
    """Pixels by which detected sides, and the picture's edges, lie inside the rim at any range: the glow of a lit gate,
    or a detector's bias. Left out, it would shrink the gates and push far ones away."""

    @cached_property
    def centres(self) -> np.ndarray:
        """(G, 3)."""
        return np.array([gate.pose.position for gate in self.gates]).reshape(-1, 3)

    @cached_property
    def axes(self) -> np.ndarray:
        """(G, 3, 3)."""
        return np.array([gate.pose.rotation for gate in self.gates]).reshape(-1, 3, 3)

    @cached_property
    def extents(self) -> np.ndarray:
        """(G, 3): depth, width and height. A pipe's rim is at mid-depth, so its depth counts as 0."""
        designs = [placed.gate for placed in self.gates]
        return np.array([(gate.depth * (gate.frame != "pipe"), *gate.opening) for gate in designs]).reshape(-1, 3)

    @cached_property
    def _corners(self) -> np.ndarray:
        """(G, 2, 4, 3): `Gate.corners` of the front and the back, in half extents."""
        corners = [[placed.gate.corners(back) for back in (False, True)] for placed in self.gates]
        halves = [np.array([placed.gate.depth, *placed.gate.opening]) / 2 for placed in self.gates]
        return np.reshape(corners, (-1, 2, 4, 3)) / np.reshape(halves, (-1, 1, 1, 3))

    def near_corners(self, gate: np.ndarray, eyes: np.ndarray) -> np.ndarray:
        """Return these gates' corners on the face that is nearer each viewpoint, (N, 4, 3), in half extents."""
        back = ((eyes - self.centres[gate]) * self.axes[gate, :, 0]).sum(1) > 0
        return self._corners[gate, back.astype(int)]

    def in_world(self, gate: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Place points of these gates, (N, K, 3), which are in half extents."""
        return (points * self.extents[gate, None] / 2) @ self.axes[gate].transpose(0, 2, 1) + self.centres[gate, None]

    def moved(self, step: np.ndarray) -> "Estimate":
        """Add a vector of parameters. The mount turns in the body's axes, and a gate in its own."""
        rows = step[RIG_SIZE:].reshape(-1, GATE_SIZE)
        gates = []
        for placed, row, turn in zip(self.gates, rows, exp(rows[:, ROTATION]), strict=True):
            opening = tuple(np.maximum(placed.gate.opening + row[OPENING], MIN_LENGTH).tolist())
            depth = max(placed.gate.depth + float(row[DEPTH]), MIN_LENGTH)
            pose = Pose(placed.pose.position + row[POSITION], placed.pose.rotation @ turn)
            gates.append(PlacedGate(placed.gate.model_copy(update={"opening": opening, "depth": depth}), pose))
        mount = Pose(self.mount.position + step[MOUNT_POSITION], exp(step[MOUNT_ROTATION]) @ self.mount.rotation)
        return Estimate(self.offset + float(step[OFFSET]), mount, gates, self.insets + step[INSETS])

    def minus(self, other: "Estimate") -> np.ndarray:
        """Return the vector that moves `other` here."""
        turn = Rotation.from_matrix(self.mount.rotation @ other.mount.rotation.T).as_rotvec()
        turns = Rotation.from_matrix(other.axes.transpose(0, 2, 1) @ self.axes).as_rotvec()
        gates = np.hstack([self.centres - other.centres, turns, np.roll(self.extents - other.extents, -1, 1)])
        rig = [self.offset - other.offset], self.mount.position - other.mount.position, turn, self.insets - other.insets
        return np.concatenate([*rig, *gates])


def exp(rotation_vectors: np.ndarray) -> np.ndarray:
    """Return the matrices of rotation vectors."""
    return Rotation.from_rotvec(rotation_vectors).as_matrix()


def corrected(motion: Motion, corrections: np.ndarray) -> Motion:
    """Move and turn each frame's camera by its row of `corrections`, (N, 6), in world axes."""
    positions, rotations = motion.positions + corrections[:, :3], exp(corrections[:, 3:]) @ motion.rotations
    return replace(motion, positions=positions, rotations=rotations)


def offsets_at(motion: Motion, frame: np.ndarray, points: np.ndarray, delays: np.ndarray) -> np.ndarray:
    """Return world points, (N, 3), from a camera `delays` after its frame's time, less the turn that it has made."""
    offsets = points - motion.positions[frame]
    if not delays.any():
        return offsets
    offsets, turn = offsets - motion.velocities[frame] * delays[:, None], -motion.spins[frame] * delays[:, None]
    swept = np.cross(turn, offsets)
    return offsets + swept + np.cross(turn, swept) / 2


def row_delays(camera: Camera, readout: float, pixels: np.ndarray) -> np.ndarray:
    """Return the seconds from the middle row's exposure to that of each pixel, (N, 2)."""
    return readout * (np.nan_to_num((pixels[:, 1] + 0.5) / camera.height - 0.5)).clip(-0.5, 0.5)


def project(camera: Camera, readout: float, motion: Motion, frame: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the pixels of world points, (N, K, 3), in these frames, (N,). They are NaN where the lens has none."""
    frames, flat = np.repeat(frame, points.shape[1]), points.reshape(-1, 3)
    delays = np.zeros(len(flat))
    for _ in range(3 if readout else 1):  # the row depends on the time, and the time on the row
        local = np.einsum("nij,ni->nj", motion.rotations[frames], offsets_at(motion, frames, flat, delays))
        pixels = camera.project(local, extrapolate=True)[0]
        delays = row_delays(camera, readout, pixels)
    return pixels.reshape(*points.shape[:2], 2)
