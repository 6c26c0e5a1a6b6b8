"""Robust bundle adjustment, in which each frame's camera may differ from the log's by a small correction.

It is Gauss-Newton on the Schur complement, so its cost is linear in the frames. It is written out because SciPy's
least squares neither eliminates the corrections nor gives their covariances, from which the noise is estimated.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gateseg.gates.survey.estimate import DEPTH, GATE_SIZE, MIN_LENGTH, RIG_SIZE, Estimate, Flight, corrected
from gateseg.gates.survey.measurements import CORNER, EDGE, Linearised, Measurements, linearise
from gateseg.io.pose_log import Motion

STUDENT_DOF = 4.0  # of the distribution of errors, whose heavy tails discount outliers
MIN_NOISE_ROWS = 48  # from fewer measurements, the noise is not estimated
MAX_STEP_SIGMAS = 2.0  # how far one iteration may move a parameter, in standard deviations of its prior
FRAME_ITERATIONS = 6
WIDE_EDGE_NOISE = 0.01  # as `Noise.edge`, for each unit by which a search for edges is wider than usual


class Noise(NamedTuple):
    """Standard deviations."""

    position: float
    """Of a logged position, in metres."""
    rotation: float
    """Of a logged attitude, in radians."""
    corner: float = 0.02
    """Of a detected corner, as a share of its `scale`."""
    edge: float = 0.005

    @property
    def pose(self) -> np.ndarray:
        """(6,): those of a frame's correction."""
        return np.repeat([self.position, self.rotation], 3)

    def widened(self, widen: float) -> "Noise":
        """Return it for a wider search, in which the edges of a gate that is out of place must not all be outliers."""
        return self._replace(edge=max(self.edge, (widen - 1) * WIDE_EDGE_NOISE))

    def pixels(self, rows: Measurements) -> np.ndarray:
        """Return those of measurements."""
        return rows.scale * np.where(rows.kind == CORNER, self.corner, self.edge)


MIN_NOISE = Noise(0.001, math.radians(0.05), 0.002, 0.0005)
MAX_NOISE = Noise(1.0, math.radians(8), 0.06, 0.03)


class Prior(NamedTuple):
    """What is known before the frames are looked at."""

    mean: Estimate
    sigmas: np.ndarray


@dataclass(frozen=True)
class Solution:
    """An estimate, and how well it is known."""

    estimate: Estimate
    noise: Noise
    corrections: np.ndarray
    """(frames, 6)."""
    covariance: np.ndarray
    """Of the parameters, if the errors of different frames were independent."""

    def gate_covariances(self) -> np.ndarray:
        """Return each gate's block of the covariance."""
        count = len(self.estimate.gates)
        blocks = self.covariance[RIG_SIZE:, RIG_SIZE:].reshape(count, GATE_SIZE, count, GATE_SIZE)
        return blocks[np.arange(count), :, np.arange(count)]


def _robust(squares: np.ndarray, dimensions: int = 1) -> np.ndarray:
    """Return the weights of errors with these squared Mahalanobis lengths."""
    return (STUDENT_DOF + dimensions) / (STUDENT_DOF + squares)


class _Frames(NamedTuple):
    """The normal equations of the frames' corrections."""

    weights: np.ndarray
    """Of the measurements."""
    priors: np.ndarray
    """(frames, 6): the weights that hold the corrections at 0."""
    covariances: np.ndarray
    gradient: np.ndarray


def _frame_equations(
    rows: Measurements, linear: Linearised, corrections: np.ndarray, noise: Noise, corner_weight: float = 1.0
) -> _Frames:
    sigmas = noise.pixels(rows)
    weights = _robust((linear.residuals / sigmas) ** 2) / sigmas**2 * np.where(rows.kind == CORNER, corner_weight, 1)
    priors = _robust(((corrections / noise.pose) ** 2).sum(1, keepdims=True), 6) / noise.pose**2
    weighted = linear.by_frame * weights[:, None]
    hessians, gradient = priors[:, None] * np.eye(6), priors * corrections
    np.add.at(hessians, rows.frame, weighted[:, :, None] * linear.by_frame[:, None])
    np.add.at(gradient, rows.frame, weighted * linear.residuals[:, None])
    return _Frames(weights, priors, np.linalg.inv(hessians), gradient)


def correct_frames(
    estimate: Estimate, motion: Motion, rows: Measurements, noise: Noise, start: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each frame's correction and its covariance, with everything else held.

    With no `start`, the measurements' noise begins high and falls, so that they are not all taken for outliers.
    """
    corrections = np.zeros((len(motion.positions), 6)) if start is None else start
    for left in reversed(range(FRAME_ITERATIONS)):
        wide = noise._replace(corner=noise.corner * max(left - 2, 1)) if start is None else noise
        frames = _frame_equations(rows, linearise(estimate, corrected(motion, corrections), rows), corrections, wide)
        corrections = corrections - np.einsum("nij,nj->ni", frames.covariances, frames.gradient)
    return corrections, frames.covariances


def _sparse_rows(values: np.ndarray, columns: np.ndarray, width: int) -> sparse.csr_array:
    starts = np.arange(len(values) + 1) * values.shape[1]
    return sparse.csr_array((values.ravel(), columns.ravel(), starts), (len(values), width))


def adjust(
    flight: Flight, start: Solution, prior: Prior, rows: Measurements, iterations: int, corner_weight: float = 1.0
) -> Solution:
    """Fit everything to the measurements, and estimate the noise from what remains."""
    estimate, noise, corrections, covariance = start.estimate, start.noise, start.corrections, start.covariance
    count, size = len(corrections), len(prior.sigmas)
    gate_columns = RIG_SIZE + GATE_SIZE * rows.gate[:, None] + np.arange(GATE_SIZE)
    columns = np.hstack([np.tile(np.arange(RIG_SIZE), (len(rows.gate), 1)), gate_columns])
    for iteration in range(iterations):
        linear = linearise(estimate, corrected(flight.motion(estimate.offset, estimate.mount), corrections), rows)
        frames = _frame_equations(rows, linear, corrections, noise, corner_weight)
        roots = np.sqrt(frames.weights)[:, None]
        shared = _sparse_rows(np.hstack([linear.by_rig, linear.by_gate]) * roots, columns, size)
        own = _sparse_rows(linear.by_frame * roots, 6 * rows.frame[:, None] + np.arange(6), 6 * count)
        inverses = sparse.bsr_array((frames.covariances, np.arange(count), np.arange(count + 1))).tocsr()
        coupling = own.T @ shared
        response = inverses @ coupling
        hessian = (shared.T @ shared - coupling.T @ response).toarray() + np.diag(prior.sigmas**-2)
        gradient = shared.T @ (linear.residuals * roots[:, 0]) - response.T @ frames.gradient.ravel()
        covariance = np.linalg.inv(hessian)
        step = -covariance @ (gradient + estimate.minus(prior.mean) / prior.sigmas**2)
        step = _within_bounds(step, covariance, estimate)
        step /= max(np.abs(step / prior.sigmas).max() / MAX_STEP_SIGMAS, 1)
        if iteration:  # the first residuals are those of the start
            noise = _estimate_noise(rows, linear, frames, corrections, noise)
        estimate = estimate.moved(step)
        corrections = corrections - (inverses @ frames.gradient.ravel() + response @ step).reshape(-1, 6)
    return Solution(estimate, noise, corrections, covariance)


def _within_bounds(step: np.ndarray, covariance: np.ndarray, estimate: Estimate) -> np.ndarray:
    """Return the best step that leaves no gate thinner than the least. Clipping alone would bias its position."""
    room = MIN_LENGTH - np.array([placed.gate.depth for placed in estimate.gates])
    depths = np.arange(RIG_SIZE + DEPTH, len(step), GATE_SIZE)
    held, room = depths[step[depths] < room], room[step[depths] < room]
    return step + covariance[:, held] @ np.linalg.solve(covariance[np.ix_(held, held)], room - step[held])


def _estimate_noise(
    rows: Measurements, linear: Linearised, frames: _Frames, corrections: np.ndarray, noise: Noise
) -> Noise:
    """Estimate variance components: each group's weighted sum of squares over its redundancy."""
    if len(rows.frame) < MIN_NOISE_ROWS:
        return noise
    squares = (frames.priors * corrections**2).reshape(-1, 2, 3).sum((0, 2)).tolist()
    left = 1 - frames.priors * np.diagonal(frames.covariances, axis1=1, axis2=2)
    redundancies = left.reshape(-1, 2, 3).sum((0, 2)).tolist()
    spread = np.einsum("nij,nj->ni", frames.covariances[rows.frame], linear.by_frame)
    leverages = frames.weights * (spread * linear.by_frame).sum(1)
    errors = (linear.residuals / noise.pixels(rows)) ** 2
    for kind in CORNER, EDGE:
        squares.append((_robust(errors) * errors)[rows.kind == kind].sum())
        redundancies.append((1 - leverages)[rows.kind == kind].sum())
    factors = np.sqrt((np.array(squares) + 1) / (np.array(redundancies) + 1))  # the 1 holds a group with no data
    return Noise(*np.clip(factors * noise, MIN_NOISE, MAX_NOISE).tolist())
