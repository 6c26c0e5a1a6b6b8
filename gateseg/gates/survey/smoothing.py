"""Taking the white noise out of a fast pose log.

Noise in the log is noise in the adjustment's derivatives too, which biases what a lap barely determines: the mount's
position against the gates'. It also wastes the poses between frames.
"""

from dataclasses import replace

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.spatial.transform import Rotation

from gateseg.io.pose_log import PoseLog

DEGREE = 4  # of the polynomial that is fitted around each pose
REACHES = (4, 6, 9, 13, 19, 28, 42, 63)  # poses to each side, among which cross-validation chooses
MAX_REACH_SECONDS = 0.35  # over longer, a drone's own motion could pass for noise
MAX_STRETCH = 1.5  # of a window's usual duration: beyond it, the window has a gap
MAX_RESIDUAL = 4.0  # times the median: beyond it, the log jumps or the drone hit something
TRIALS, CHUNK = 400, 4096  # poses that choose the reach, and that are fitted at once


def smoothed(log: PoseLog) -> PoseLog:
    """Return the log without its white noise. A slow or clean one stays as it is, as do gaps and jumps."""
    reaches = [n for n in REACHES if n * log.period <= MAX_REACH_SECONDS and 4 * n < len(log.times)]
    if len(reaches) < 2:
        return log
    quaternions = log.rotations.as_quat()
    quaternions[1:] *= np.cumprod(np.where((quaternions[1:] * quaternions[:-1]).sum(1) < 0, -1, 1))[:, None]
    positions, quaternions = (_smooth(log, values, reaches) for values in (log.positions, quaternions))
    return replace(log, positions=positions, rotations=Rotation.from_quat(quaternions))


def _smooth(log: PoseLog, values: np.ndarray, reaches: list[int]) -> np.ndarray:
    times, last = log.times, len(values) - 1
    trials = np.unique(np.linspace(reaches[-1], last - reaches[-1], TRIALS).astype(int))
    misses = np.array([_local_fit(times, values, trials, n, leave_out=True) - values[trials] for n in reaches])
    squares = (misses**2).sum(2)
    reach = reaches[int(squares.clip(max=np.percentile(squares[0], 99)).mean(1).argmin())]
    if reach == reaches[0]:  # wider windows predict worse, so the motion outweighs the noise
        return values
    rows = np.arange(reach, last + 1 - reach)
    rows = rows[times[rows + reach] - times[rows - reach] < MAX_STRETCH * 2 * reach * log.period]
    if not len(rows):
        return values
    fitted = values.copy()
    for chunk in np.array_split(rows, len(rows) // CHUNK + 1):
        fitted[chunk] = _local_fit(times, values, chunk, reach)
    residuals = np.linalg.norm(fitted - values, axis=1)
    rough = maximum_filter1d(residuals, 2 * reach + 1) > MAX_RESIDUAL * np.median(residuals[rows])
    return np.where(rough[:, None], values, fitted)


def _local_fit(
    times: np.ndarray, values: np.ndarray, rows: np.ndarray, reach: int, leave_out: bool = False
) -> np.ndarray:
    """Return, for each of `rows`, the value there of a polynomial that is fitted to it and its neighbours."""
    steps = np.arange(-reach, reach + 1)
    window = rows[:, None] + (steps[steps != 0] if leave_out else steps)
    lags = times[window] - times[rows, None]
    powers = np.polynomial.polynomial.polyvander(lags / np.abs(lags).max(1, keepdims=True), DEGREE)
    normal = powers.transpose(0, 2, 1) @ powers + 1e-9 * np.eye(DEGREE + 1)  # stamps may come in bursts
    weights = np.einsum("nwd,nd->nw", powers, np.linalg.inv(normal)[:, 0])
    return values[rows] + np.einsum("nw,nwc->nc", weights, values[window] - values[rows, None])
