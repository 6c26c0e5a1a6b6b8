"""Which gate each sighting is."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from gateseg.gates.survey.adjustment import Noise
from gateseg.gates.survey.estimate import Estimate
from gateseg.gates.survey.measurements import CORNER_ROWS, Measurements, corner_measurements, error_scale, linearise
from gateseg.gates.survey.sightings import Sightings, side_lengths, unit
from gateseg.geometry.camera import Camera
from gateseg.io.pose_log import Motion

MAX_MISMATCH = 40.0  # the squared Mahalanobis distance of a sighting's 8 coordinates from its gate's
MAX_BEARING_ERROR = 0.7  # radians
MAX_SIZE_RATIO = 1.8
MAX_CORNER_ERROR = 0.08  # the mean, as a share of the measurements' `scale`, of a sighting that confirms its gate
NOISE_MARGIN = 1.5  # errors have heavier tails than a Gaussian's, so the noise is taken as this many times larger


class Matches(NamedTuple):
    """Sightings that are of a gate."""

    sighting: np.ndarray
    gate: np.ndarray
    rows: Measurements
    """`CORNER_ROWS` for each."""

    def take(self, which: np.ndarray) -> "Matches":
        """Return those at these indices."""
        rows = (CORNER_ROWS * which[:, None] + np.arange(CORNER_ROWS)).ravel()
        return Matches(self.sighting[which], self.gate[which], self.rows.take(rows))


def best_rotation(observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Return the order of each quadrilateral's `expected` rays, (..., 4, 3), that suits the observed: (..., 4).

    A detection starts at the picture's top left, which under a rolled camera is another corner of the gate.
    """
    observed, orders = observed - observed.mean(-2, keepdims=True), (np.arange(4) + np.arange(4)[:, None]) % 4
    return orders[(observed[..., None, :, :] * expected[..., orders, :]).sum((-1, -2)).argmax(-1)]


def match(
    camera: Camera,
    readout: float,
    seen: Sightings,
    estimate: Estimate,
    motion: Motion,
    noise: Noise,
    gate_covariances: np.ndarray,
) -> Matches:
    """Match sightings to gates, one to one in each frame, allowing for the errors of the log and of the gates."""
    eyes, cameras = motion.positions[seen.frame], motion.rotations[seen.frame]
    bearings = np.einsum("sij,sj->si", cameras, unit(seen.centres))
    ahead = np.einsum("sgi,si->sg", unit(estimate.centres - eyes[:, None]), bearings) > np.cos(MAX_BEARING_ERROR)
    sighting, gate = np.nonzero(ahead)
    points = estimate.near_corners(gate, eyes[sighting])
    expected = unit(estimate.in_world(gate, points) - eyes[sighting, None]) @ cameras[sighting]
    points = np.take_along_axis(points, best_rotation(seen.rays[sighting], expected)[..., None], 1)
    pairs = Matches(sighting, gate, corner_measurements(camera, readout, seen[sighting], gate, points))
    ratios = side_lengths(expected) / side_lengths(seen.rays[sighting])
    pairs = pairs.take(np.flatnonzero((ratios < MAX_SIZE_RATIO) & (ratios > 1 / MAX_SIZE_RATIO)))
    if not len(pairs.gate):
        return pairs

    linear, shape = linearise(estimate, motion, pairs.rows), (len(pairs.gate), CORNER_ROWS, -1)
    by_frame, by_gate = (linear.by_frame * noise.pose).reshape(shape), linear.by_gate.reshape(shape)
    spread = by_frame @ by_frame.transpose(0, 2, 1) + noise.pixels(pairs.rows).reshape(shape) ** 2 * np.eye(CORNER_ROWS)
    spread = NOISE_MARGIN**2 * spread + by_gate @ gate_covariances[pairs.gate] @ by_gate.transpose(0, 2, 1)
    residuals = linear.residuals.reshape(shape)
    distances = (residuals * np.linalg.solve(spread, residuals)).sum((1, 2))
    # A doubtful detection has wide errors, which would otherwise let it take a confident one's gate.
    gains = np.maximum(MAX_MISMATCH - distances, 0) * seen.confidence[pairs.sighting]
    chosen = []
    for group in np.split(np.arange(len(gains)), np.flatnonzero(np.diff(seen.frame[pairs.sighting])) + 1):
        cells = pairs.sighting[group] - pairs.sighting[group[0]], pairs.gate[group]
        table, index = np.zeros((2, cells[0].max() + 1, cells[1].max() + 1))
        table[cells], index[cells] = gains[group], group
        best = linear_sum_assignment(table, maximize=True)
        chosen.append(index[best][table[best] > 0])
    return pairs.take(np.concatenate(chosen).astype(int))


def corner_errors(seen: Sightings, matches: Matches, estimate: Estimate, motion: Motion) -> np.ndarray:
    """Return the pixels from each matched corner to its gate's, (matches, 4), or NaN where it was not seen."""
    residuals = linearise(estimate, motion, matches.rows).residuals.reshape(-1, 4, 2)
    return np.where(seen.visible[matches.sighting], np.linalg.norm(residuals, axis=2), np.nan)


def is_close(camera: Camera, seen: Sightings, errors: np.ndarray) -> np.ndarray:
    """Return which sightings, with these corner errors, confirm their gates."""
    means = np.nansum(errors, 1) / seen.visible.sum(1)
    return means < MAX_CORNER_ERROR * error_scale(camera, side_lengths(seen.corners))
