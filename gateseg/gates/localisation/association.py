"""Data association: which gate each of a frame's detections is, with the filter updated by each in turn."""

import math
from typing import Any

import numpy as np

from gateseg.core.jit import kernel
from gateseg.gates.localisation.adaptation import adapt_error
from gateseg.gates.localisation.algebra import (
    angle_between,
)
from gateseg.gates.localisation.corner_noise import apparent_side, error_unit
from gateseg.gates.localisation.measurement import (
    Pair,
    coordinates,
    in_camera,
    mean_ray,
    pair_up,
    slot_of,
)
from gateseg.gates.localisation.propagation import motion_covariance
from gateseg.gates.localisation.state import (
    MOUNT_TURN,
    TIME_OFFSET,
    axes_at,
)
from gateseg.gates.localisation.update import TAIL, fit, refresh_slots, update
from gateseg.geometry.pose import norm, vector_at

MIN_CORNERS = 2
MAX_DISTANCE = 8.0  # squared Mahalanobis distance for each coordinate, beyond which a detection is not that gate
FALSE_GATE_LOG_DENSITY = -2.0  # of false gates against true ones, per steradian
MIN_MARGIN = 2.0  # log likelihood by which a detection's gate must beat any other
SEARCH_DEVIATIONS, SIZE_TOLERANCE = 4.0, 0.7  # which gates are tried: by direction, and by the logarithm of their size


@kernel
def _score(
    state: np.ndarray,
    covariance: np.ndarray,
    nominal: Any,
    rig: Any,
    gates: np.ndarray,
    corners: np.ndarray,
    lag: float,
    given: int,
) -> tuple[int, float, float, float]:
    """Return a detection's likeliest landmark or -1, its log odds against a false gate, distance and margin.

    Only the landmark `given` is tried, unless that is -1.
    """
    best, odds, nearest, second = -1, 0.0, 0.0, -np.inf
    side, middle, count = apparent_side(corners), mean_ray(corners), coordinates(corners)
    if count < 2 * MIN_CORNERS or not side > 0:
        return best, odds, nearest, 0.0
    motion, axes = motion_covariance(state, covariance), axes_at(nominal.axes)
    metres = math.sqrt(motion[0, 0] + motion[1, 1] + motion[2, 2] + 3 * rig.position_error**2)
    radians = math.sqrt(motion[3, 3] + motion[4, 4] + motion[5, 5] + covariance[MOUNT_TURN, MOUNT_TURN])
    radians += norm(vector_at(nominal.rate, 0)) * math.sqrt(covariance[TIME_OFFSET, TIME_OFFSET])
    for number in range(max(given, 0), given + 1 if given >= 0 else len(gates)):
        sight = in_camera(state, axes, rig, vector_at(gates[number].centre, 0))
        reach, expected = metres / norm(sight), 2 * math.atan2(gates[number].side / 2, norm(sight))
        if angle_between(sight, middle) > side + SEARCH_DEVIATIONS * (radians + reach):
            continue
        if abs(math.log(side / expected)) > SIZE_TOLERANCE + SEARCH_DEVIATIONS * reach:
            continue
        # The noise is the usual one, or a doubtful detection would fit any edge-on gate. It includes the lasting
        # errors, so that no gate gains by having been named before.
        arms, shift, expected, _, _, survey = pair_up(state, nominal, rig, gates, number, corners)
        pair = Pair(arms, shift, expected, error_unit(expected), np.int64(-1), survey)
        distance, log_determinant = fit(state, covariance, nominal, rig, gates[number], pair, corners, lag, 1.0)[:2]
        if not distance < MAX_DISTANCE * count:
            continue
        likelihood = -((TAIL + count) * math.log1p(distance / TAIL) + log_determinant + count * math.log(math.tau)) / 2
        likelihood += math.lgamma((TAIL + count) / 2) - math.lgamma(TAIL / 2) - count / 2 * math.log(TAIL / 2)
        # A false gate is anywhere, and each further coordinate is spread over about its side.
        this = likelihood - FALSE_GATE_LOG_DENSITY + (count - 2) * math.log(side)
        if this > odds:
            best, odds, nearest, second = number, this, distance, odds if best >= 0 else second
        elif this > second:
            second = this
    return best, odds, nearest, odds - second


@kernel
def correct(
    state: np.ndarray,
    covariance: np.ndarray,
    nominals: np.ndarray,
    rigs: np.ndarray,
    gates: np.ndarray,
    detections: np.ndarray,
    time: float,
    first: int,
    given: int,
) -> tuple[np.ndarray, float]:
    """Update a filter in place by a frame's detections, (N, 4, CORNER_COLUMNS), the surest pairing first.

    `time` is the frame's, on the camera's clock. Return each detection's landmark or -1, and the log odds of them all.
    Unless `first` is -1, that detection is taken first, for the landmark `given`. If it does not fit, none is named.
    """
    nominal, rig, named, total = nominals[0], rigs[0], np.full(len(detections), -1), 0.0
    lag, untried = time - nominal.time, np.ones(len(detections), np.bool_)
    while True:
        chosen, number, odds, distance = -1, -1, 0.0, 0.0
        for index in range(len(detections)):
            if untried[index] and (first < 0 or first == index):
                only = given if first >= 0 else -1
                found = _score(state, covariance, nominal, rig, gates, detections[index], lag, only)
                untried[index] = found[0] >= 0 and slot_of(named, len(named), found[0]) < 0
                if untried[index] and found[1] > odds and found[3] >= MIN_MARGIN:
                    chosen, number, odds, distance = index, found[0], found[1], found[2]
        if chosen < 0:
            return named, total
        corners, gate, untried[chosen] = detections[chosen], gates[number], False
        shift = pair_up(state, nominal, rig, gates, number, corners).shift
        refresh_slots(state, covariance, nominal, rig, number, corners, shift)
        pair = pair_up(state, nominal, rig, gates, number, corners)
        if update(state, covariance, nominals, rig, gate, pair, corners, lag, distance):
            named[chosen], total, first = number, total + odds, -1
            if coordinates(corners) == 8:
                adapt_error(state, nominal, rig, gate, pair, corners, lag)
