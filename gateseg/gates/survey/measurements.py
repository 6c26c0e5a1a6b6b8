"""Measurements in the frames, their residuals and their derivatives.

Each is one number: how far a point of a gate lies from a pixel along one direction. A corner gives two, and a piece of
an edge one. Residuals are taken between rays and scaled to pixels, so every lens model works, even past its field.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gateseg.gates.survey.estimate import Estimate, offsets_at, row_delays
from gateseg.gates.survey.sightings import Sightings, side_lengths, unit
from gateseg.geometry.camera import Camera
from gateseg.io.pose_log import Motion

CORNER, EDGE = 0, 1
CORNER_ROWS = 8  # for each sighting
SIDE_FLOOR = 0.1  # of the frame's width: errors grow with a gate's side in pixels, plus this
UNSEEN_CORNER_ERROR = 5.0  # times that of a corner that was seen
MIN_CORNER_SINE = 0.5  # an inset moves a sharper corner no further than one of this angle
DOUBTFUL_ERROR = 2.0  # times that of a confident detection


class Measurements(NamedTuple):
    """A row for each."""

    frame: np.ndarray
    gate: np.ndarray
    point: np.ndarray
    """(N, 3), in the gate's axes and half extents."""
    gradient: np.ndarray
    """(N, 3): its product with a unit ray is that ray's distance from the measured pixel, along the direction."""
    outward: np.ndarray
    """How far the point moves along the direction when every side moves outwards by a pixel."""
    delay: np.ndarray
    scale: np.ndarray
    """Pixels, in proportion to the expected error among those of its kind."""
    kind: np.ndarray

    def take(self, rows: np.ndarray) -> "Measurements":
        """Return some rows."""
        return Measurements(*(column[rows] for column in self))


class Linearised(NamedTuple):
    """Residuals in pixels, and their derivatives."""

    residuals: np.ndarray
    by_frame: np.ndarray
    """(N, 6): by the correction of the frame's camera."""
    by_rig: np.ndarray
    by_gate: np.ndarray


def joined(parts: Sequence[Measurements]) -> Measurements:
    """Return the rows of all."""
    return Measurements(*map(np.concatenate, zip(*parts, strict=True)))


def gradients(camera: Camera, pixels: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return `Measurements.gradient` for pixels and unit directions in the picture, each (N, 2). 0 if there is none."""
    step, across = 0.01, directions[:, ::-1] * [-1, 1]
    ray, ahead, beside = (camera.unproject(pixels + step * way, extrapolate=True)[0] for way in (0, directions, across))
    normal = np.cross(ray, beside)
    return np.nan_to_num(step * normal / (normal * ahead).sum(1, keepdims=True))


def error_scale(camera: Camera, sides: np.ndarray) -> np.ndarray:
    """Return `Measurements.scale` for gates of these sides in pixels."""
    return sides + SIDE_FLOOR * camera.width


def corner_measurements(
    camera: Camera, readout: float, seen: Sightings, gate: np.ndarray, points: np.ndarray
) -> Measurements:
    """Measure the corners of sightings against their gates' `points`, (S, 4, 3)."""
    pixels, count = np.repeat(seen.corners.reshape(-1, 2), 2, 0), CORNER_ROWS * len(seen)
    scales = error_scale(camera, side_lengths(seen.corners)) * np.where(seen.confident, 1, DOUBTFUL_ERROR)
    ahead, behind = (unit(seen.corners - np.roll(seen.corners, step, 1)) for step in (-1, 1))
    sines = ahead[..., 0] * behind[..., 1] - ahead[..., 1] * behind[..., 0]
    return Measurements(
        np.repeat(seen.frame, CORNER_ROWS),
        np.repeat(gate, CORNER_ROWS),
        np.repeat(points.reshape(-1, 3), 2, 0),
        gradients(camera, pixels, np.tile(np.eye(2), (count // 2, 1))),
        np.ravel((ahead + behind) / np.maximum(np.abs(sines), MIN_CORNER_SINE)[..., None]),
        row_delays(camera, readout, pixels),
        np.repeat(scales[:, None] * np.where(seen.visible, 1, UNSEEN_CORNER_ERROR), 2),
        np.full(count, CORNER),
    )


def linearise(estimate: Estimate, motion: Motion, rows: Measurements) -> Linearised:
    """Compare measurements with an estimate, as seen by a camera with this motion."""
    axes, cameras = estimate.axes[rows.gate], motion.rotations[rows.frame]
    local = rows.point * estimate.extents[rows.gate] / 2
    points = np.einsum("nij,nj->ni", axes, local) + estimate.centres[rows.gate]
    offsets = offsets_at(motion, rows.frame, points, rows.delay)
    ranges = np.maximum(np.linalg.norm(offsets, axis=1, keepdims=True), 1e-6)
    gradient = np.einsum("nij,nj->ni", cameras, rows.gradient)
    residuals = (gradient * offsets / ranges).sum(1)
    by_point = (gradient - residuals[:, None] * offsets / ranges) / ranges
    by_frame = np.hstack([-by_point, np.cross(by_point, offsets)])
    by_time = (by_frame * np.hstack([motion.velocities, motion.spins])[rows.frame]).sum(1)
    by_mount = (by_frame.reshape(-1, 2, 3) @ cameras @ estimate.mount.rotation.T).reshape(-1, 6)
    by_local = np.einsum("nij,ni->nj", axes, by_point)
    by_gate = np.hstack([by_point, np.cross(local, by_local), np.roll(by_local * rows.point / 2, -1, 1)])
    by_inset = -rows.outward[:, None] * np.eye(2)[rows.kind]
    by_rig = np.column_stack([by_time, by_mount, by_inset])
    return Linearised(residuals + by_inset @ estimate.insets, by_frame, by_rig, by_gate)
