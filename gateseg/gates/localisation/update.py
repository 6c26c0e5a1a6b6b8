"""The iterated update of a filter by one detection of a known gate."""

import math
from typing import Any

import numpy as np

from gateseg.core.jit import kernel
from gateseg.gates.localisation.algebra import (
    invert,
    product,
    transposed,
)
from gateseg.gates.localisation.corner_noise import apparent_side, error_correlation
from gateseg.gates.localisation.measurement import (
    Pair,
    coordinates,
    corner_spread,
    measure,
    slot_of,
)
from gateseg.gates.localisation.state import (
    CORNER_ERRORS,
    CORNER_SLOTS,
    GATE_ERRORS,
    add_error,
    axes_at,
    corrected,
    forget,
)

LASTING_SECONDS = 0.4  # the correlation time of the corner errors that last
TAIL = 6.0  # degrees of freedom of the Student's t that errors follow
MAX_ITERATIONS, LINEAR_ERROR = 6, 0.5  # iterating ends once the model is linear to this share of the noise


@kernel
def fit(
    state: np.ndarray,
    covariance: np.ndarray,
    nominal: Any,
    rig: Any,
    gate: Any,
    pair: Pair,
    corners: np.ndarray,
    lag: float,
    inflation: float,
) -> tuple[float, float, np.ndarray, np.ndarray, np.ndarray]:
    """Iterate the update by one detection, with its noise multiplied by `inflation`, and change nothing.

    Return the squared Mahalanobis distance, the log determinant and inverse of the innovation's covariance, the
    state's error, and the Jacobian times the covariance.
    """
    axes, error, innovation, weights = axes_at(nominal.axes), np.zeros(len(state)), np.zeros(8), np.zeros((1, 8))
    residual, jacobian, noise = measure(state, axes, nominal, rig, gate, pair, corners, lag)
    distance, log_determinant, inverse, cross_covariance = np.nan, np.nan, noise, jacobian
    for iteration in range(MAX_ITERATIONS):
        cross_covariance = product(jacobian, covariance)
        inverse, distance = product(jacobian, transposed(cross_covariance)), 0.0
        for i in range(8):
            innovation[i] = residual[i]
            for k in range(len(state)):
                innovation[i] += jacobian[i, k] * error[k]
            for j in range(8):
                inverse[i, j] += inflation * noise[i, j]
        log_determinant = invert(inverse)
        for i in range(8):
            weights[0, i] = 0.0
            for j in range(8):
                weights[0, i] += inverse[i, j] * innovation[j]
            distance += weights[0, i] * innovation[i]
        error = product(weights, cross_covariance)[0]
        if math.isnan(distance + log_determinant) or iteration == MAX_ITERATIONS - 1:
            break
        moved, turned = corrected(state, axes, error)
        residual, next_jacobian, noise = measure(moved, turned, nominal, rig, gate, pair, corners, lag)
        linear = True
        for i in range(8):
            miss = residual[i] - innovation[i]
            for k in range(len(state)):
                miss += jacobian[i, k] * error[k]
            linear = linear and miss * miss < LINEAR_ERROR**2 * noise[i, i]
        if linear:
            break
        jacobian = next_jacobian
    return distance, log_determinant, inverse, error, cross_covariance


@kernel
def _oldest(times: np.ndarray, start: int, count: int) -> int:
    oldest = 0
    for slot in range(count):
        if times[start + slot] < times[start + oldest]:
            oldest = slot
    return oldest


@kernel
def refresh_slots(
    state: np.ndarray, covariance: np.ndarray, nominal: Any, rig: Any, number: int, corners: np.ndarray, shift: int
) -> None:
    """Give a landmark its slots, in place of those seen longest ago, and age its corner errors to this frame."""
    count = (len(state) - GATE_ERRORS) // 4
    slot = slot_of(nominal.gate_owners, count, number)
    if slot < 0:
        slot = _oldest(nominal.last_seen, CORNER_SLOTS, count)
        nominal.gate_owners[slot], start = number, GATE_ERRORS + 4 * slot
        forget(state, covariance, start, 4)
        for i in range(4):
            covariance[start + i, start + i] = (rig.position_error if i < 3 else rig.yaw_error) ** 2
    nominal.last_seen[CORNER_SLOTS + slot] = nominal.time
    slot = slot_of(nominal.corner_owners, CORNER_SLOTS, number)
    if slot < 0:
        slot = _oldest(nominal.last_seen, 0, CORNER_SLOTS)
        nominal.corner_owners[slot], nominal.last_seen[slot] = number, -np.inf
        nominal.misfit_times[slot] = -np.inf
    kept, start = math.exp((nominal.last_seen[slot] - nominal.time) / LASTING_SECONDS), CORNER_ERRORS + 8 * slot
    nominal.last_seen[slot] = nominal.time
    for i in range(start, start + 8):
        state[i] *= kept
        for j in range(len(state)):
            covariance[i, j] *= kept
            covariance[j, i] *= kept
    variance = (1 - kept * kept) * nominal.lasting_share * nominal.corner_error**2
    spread = corner_spread(corners, apparent_side(corners))
    for i in range(8):
        for j in range(8):
            added = variance * error_correlation(i, j, spread)
            covariance[start + (i + 2 * shift) % 8, start + (j + 2 * shift) % 8] += added


@kernel
def _subtract_symmetric(covariance: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    """Subtract a' b, which is symmetric but for rounding."""
    for i in range(len(covariance)):
        row = covariance[i]
        for k in range(len(a)):
            factor, other = a[k, i], b[k]
            for j in range(i + 1):
                row[j] -= factor * other[j]
        for j in range(i):
            covariance[j, i] = row[j]


@kernel
def update(
    state: np.ndarray,
    covariance: np.ndarray,
    nominals: np.ndarray,
    rig: Any,
    gate: Any,
    pair: Pair,
    corners: np.ndarray,
    lag: float,
    distance: float,
) -> bool:
    """Correct a filter in place by one detection, and say whether that worked. It counts for less at a `distance`."""
    inflation = max((TAIL + distance) / (TAIL + coordinates(corners)), 1.0) ** 2
    distance, check, inverse, error, rows = fit(
        state, covariance, nominals[0], rig, gate, pair, corners, lag, inflation
    )
    if math.isnan(distance + check):
        return False
    add_error(state, nominals, error)
    _subtract_symmetric(covariance, rows, product(inverse, rows))
    return True
