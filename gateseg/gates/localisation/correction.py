"""The filter's measurement step: which gate each detection is, and the iterated update by its corners' rays."""

import math
from typing import Any

import numpy as np

from gateseg.core.jit import kernel
from gateseg.gates.localisation.algebra import (
    angle_between,
    invert,
    product,
    put,
    rotated,
    rotated_axes,
    tangents,
    transposed,
    unit,
)
from gateseg.gates.localisation.corner_noise import apparent_side, error_correlation, error_unit
from gateseg.gates.localisation.propagation import motion_covariance
from gateseg.gates.localisation.state import (
    CORNER_ERRORS,
    CORNER_SLOTS,
    GATE_ERRORS,
    MOUNT_TURN,
    POSITION,
    READOUT,
    SIDE_BIAS,
    SIZE_BIAS,
    TIME_OFFSET,
    TURN,
    VELOCITY,
    add_error,
    axes_at,
    corrected,
    forget,
)
from gateseg.geometry.pose import Axes, Vector, along, cross, dot, minus, norm, scaled, to_local, to_world, vector_at

ROW, SEEN, CORNER_COLUMNS = 3, 4, 5  # after a corner's ray: its row, from -0.5 to 0.5, and whether it was seen
MIN_CORNERS = 2
LASTING_SHARE, LASTING_SECONDS = 0.6, 0.4  # of the corner errors' variance at first, and that part's correlation time
TAIL = 6.0  # degrees of freedom of the Student's t that errors follow
MAX_DISTANCE = 8.0  # squared Mahalanobis distance for each coordinate, beyond which a detection is not that gate
FALSE_GATE_LOG_DENSITY = -2.0  # of false gates against true ones, per steradian
MIN_MARGIN = 2.0  # log likelihood by which a detection's gate must beat any other
ROLL_ERROR = 0.5  # rad: a round gate's corners may lie anywhere on its rim
SEARCH_DEVIATIONS, SIZE_TOLERANCE = 4.0, 0.7  # which gates are tried: by direction, and by the logarithm of their size
MAX_ITERATIONS, LINEAR_ERROR = 6, 0.5  # iterating ends once the model is linear to this share of the noise
ERROR_RATE, ERROR_RANGE, ERROR_CLIP = 0.02, (0.01, 0.15), 6.0  # of the running estimate of the corner error
SHARE_RATE, SHARE_RANGE, SHARE_LAG = (
    0.05,
    (0.2, 0.8),
    0.1,
)  # of the lasting share's, and the seconds it is measured over


@kernel
def _slot_of(owners: np.ndarray, count: int, landmark: int) -> int:
    for slot in range(count):
        if owners[slot] == landmark:
            return slot
    return -1


@kernel
def _oldest(times: np.ndarray, start: int, count: int) -> int:
    oldest = 0
    for slot in range(count):
        if times[start + slot] < times[start + oldest]:
            oldest = slot
    return oldest


@kernel
def _spread(corners: np.ndarray, side: float) -> np.ndarray:
    """Return each coordinate's offset from the detection's centre, as a share of its side."""
    spread, centre = np.zeros(8), _mean_ray(corners)
    for corner in range(4):
        if corners[corner, SEEN]:
            right, down = tangents(vector_at(corners[corner], 0))
            spread[2 * corner], spread[2 * corner + 1] = -dot(centre, right) / side, -dot(centre, down) / side
    return spread


@kernel
def _mean_ray(corners: np.ndarray) -> Vector:
    total = 0.0, 0.0, 0.0
    for corner in range(4):
        if not math.isnan(corners[corner, 0]):
            total = along(total, vector_at(corners[corner], 0), 1.0)
    return unit(total)


@kernel
def _in_camera(state: np.ndarray, axes: Axes, rig: Any, point: Vector) -> Vector:
    in_body = minus(to_local(axes, minus(point, vector_at(state, POSITION))), vector_at(rig.position, 0))
    return to_local(axes_at(rig.axes), in_body)


@kernel
def _paired_arms(
    state: np.ndarray, axes: Axes, rig: Any, gate: Any, corners: np.ndarray
) -> tuple[np.ndarray, int, float]:
    """Return the gate's corner for each detected one, (4, 3), the places that they are turned, and its expected side.

    A banked camera's top left corner may be any of the gate's.
    """
    centre, middle, scores = vector_at(gate.centre, 0), _mean_ray(corners), np.zeros(4)
    face = 12 * (dot(minus(vector_at(state, POSITION), centre), vector_at(gate.normal, 0)) > 0)
    sight = unit(_in_camera(state, axes, rig, centre))
    rays = np.empty((4, 3))
    for own in range(4):
        ray = unit(_in_camera(state, axes, rig, along(centre, vector_at(gate.corners, face + 3 * own), 1.0)))
        put(rays[own], 0, ray)
        offset = minus(ray, sight)
        for corner in range(4):
            if not math.isnan(corners[corner, 0]):
                scores[(own - corner) % 4] += dot(offset, minus(vector_at(corners[corner], 0), middle))
    shift, roll, arms = 0, 0.0, np.empty((4, 3))
    for other in range(4):
        shift = other if scores[other] > scores[shift] else shift
    if gate.circle:
        shift, roll = 0, math.atan2(scores[1] - scores[3], scores[0] - scores[2])
    for corner in range(4):
        this = vector_at(gate.corners, face + 3 * ((corner + shift) % 4))
        put(arms[corner], 0, rotated(this, scaled(vector_at(gate.normal, 0), -roll if face else roll)))
    return arms, shift, apparent_side(rays)


@kernel
def _measure(
    state: np.ndarray, axes: Axes, nominal: Any, rig: Any, gate: Any, pair: Any, corners: np.ndarray, lag: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the eight residuals in radians, their Jacobian, and their covariance beyond what the state holds.

    `pair` has the results of `_paired_arms`, then where the gate's corner and survey errors are in the state, or -1.
    The expected side and rows are used, since the detected ones share the residuals' errors and would bias the fit.
    """
    arms, shift, side, lasting, survey = pair
    residual, jacobian, noise = np.zeros(8), np.zeros((8, len(state))), np.zeros((8, 8))
    nuisance = np.zeros((8, 5))
    scale, rate, velocity = error_unit(side), vector_at(nominal.rate, 0), vector_at(state, VELOCITY)
    mount, centre, yaw = rotated_axes(axes_at(rig.axes), vector_at(state, MOUNT_TURN)), vector_at(gate.centre, 0), 0.0
    if survey >= 0:
        centre, yaw = along(centre, vector_at(state, survey), 1.0), state[survey + 3]
    for corner in range(4):
        if not corners[corner, SEEN]:
            continue
        ray, arm = vector_at(corners[corner], 0), rotated(vector_at(arms[corner], 0), (0.0, 0.0, yaw))
        point = along(centre, arm, 1 + state[SIZE_BIAS] + state[SIDE_BIAS] / side)
        delay = lag + state[TIME_OFFSET] + state[READOUT] * corners[corner, ROW]
        body = rotated_axes(axes, scaled(to_world(axes, rate), delay))
        from_body = to_local(body, minus(point, along(vector_at(state, POSITION), velocity, delay)))
        from_camera = minus(from_body, vector_at(rig.position, 0))
        flow, seen_at = minus(cross(from_body, rate), to_local(body, velocity)), to_local(mount, from_camera)
        depth = dot(seen_at, ray) if dot(seen_at, ray) > 0 else np.nan
        line = corners[corner, ROW] + dot(seen_at, tangents(ray)[1]) / depth / rig.frame_height
        for axis in range(2):
            row, across = 2 * corner + axis, tangents(ray)[axis]
            offset, slope = dot(seen_at, across) / depth, jacobian[2 * corner + axis]
            in_body = to_world(mount, scaled(along(across, ray, -offset), 1 / depth))
            in_world = to_world(body, in_body)
            residual[row] = -offset
            put(slope, TURN, cross(in_world, point))
            put(slope, VELOCITY, scaled(in_world, -delay))
            put(slope, POSITION, scaled(in_world, -1.0))
            put(slope, MOUNT_TURN, cross(in_body, from_camera))
            slope[TIME_OFFSET], slope[READOUT] = dot(in_body, flow), dot(in_body, flow) * line
            slope[SIZE_BIAS], slope[SIDE_BIAS] = dot(in_world, arm), dot(in_world, arm) / side
            swing = cross(arm, in_world)
            if survey >= 0:
                put(slope, survey, in_world)
                slope[survey + 3] = swing[2]
            else:
                put(nuisance[row], 0, scaled(in_world, rig.position_error))
                nuisance[row, 3] = swing[2] * rig.yaw_error
            nuisance[row, 4] = gate.circle * ROLL_ERROR * dot(swing, vector_at(gate.normal, 0))
            if lasting >= 0:
                column = lasting + (row + 2 * shift) % 8
                residual[row], slope[column] = -offset - scale * state[column], scale
    variance = (nominal.corner_error * scale) ** 2 * (1 - nominal.lasting_share * (lasting >= 0))
    spread = _spread(corners, apparent_side(corners))
    for i in range(8):
        for j in range(8):
            if corners[i // 2, SEEN] and corners[j // 2, SEEN]:
                noise[i, j] = variance * error_correlation(i, j, spread)
                for k in range(5):
                    noise[i, j] += nuisance[i, k] * nuisance[j, k]
        if not corners[i // 2, SEEN]:
            noise[i, i] = 1.0
    return residual, jacobian, noise


@kernel
def _fit(
    state: np.ndarray,
    covariance: np.ndarray,
    nominal: Any,
    rig: Any,
    gate: Any,
    pair: Any,
    corners: np.ndarray,
    lag: float,
    inflation: float,
) -> tuple[float, float, np.ndarray, np.ndarray, np.ndarray]:
    """Iterate the update by one detection, with its noise multiplied by `inflation`, and change nothing.

    Return the squared Mahalanobis distance, the log determinant and inverse of the innovation's covariance, the
    state's error, and the Jacobian times the covariance.
    """
    axes, error, innovation, weights = axes_at(nominal.axes), np.zeros(len(state)), np.zeros(8), np.zeros((1, 8))
    residual, jacobian, noise = _measure(state, axes, nominal, rig, gate, pair, corners, lag)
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
        residual, next_jacobian, noise = _measure(moved, turned, nominal, rig, gate, pair, corners, lag)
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
def _pair(state: np.ndarray, nominal: Any, rig: Any, gates: np.ndarray, number: int, corners: np.ndarray) -> Any:
    arms, shift, side = _paired_arms(state, axes_at(nominal.axes), rig, gates[number], corners)
    lasting = _slot_of(nominal.corner_owners, CORNER_SLOTS, number)
    survey = _slot_of(nominal.gate_owners, (len(state) - GATE_ERRORS) // 4, number)
    return (
        arms,
        shift,
        side,
        CORNER_ERRORS + 8 * lasting if lasting >= 0 else -1,
        GATE_ERRORS + 4 * survey if survey >= 0 else -1,
    )


@kernel
def _coordinates(corners: np.ndarray) -> float:
    return 2 * (corners[0, SEEN] + corners[1, SEEN] + corners[2, SEEN] + corners[3, SEEN])


@kernel
def _refresh_slots(
    state: np.ndarray, covariance: np.ndarray, nominal: Any, rig: Any, number: int, corners: np.ndarray, shift: int
) -> None:
    """Give a landmark its slots, in place of those seen longest ago, and age its corner errors to this frame."""
    count = (len(state) - GATE_ERRORS) // 4
    slot = _slot_of(nominal.gate_owners, count, number)
    if slot < 0:
        slot = _oldest(nominal.last_seen, CORNER_SLOTS, count)
        nominal.gate_owners[slot], start = number, GATE_ERRORS + 4 * slot
        forget(state, covariance, start, 4)
        for i in range(4):
            covariance[start + i, start + i] = (rig.position_error if i < 3 else rig.yaw_error) ** 2
    nominal.last_seen[CORNER_SLOTS + slot] = nominal.time
    slot = _slot_of(nominal.corner_owners, CORNER_SLOTS, number)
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
    spread = _spread(corners, apparent_side(corners))
    for i in range(8):
        for j in range(8):
            added = variance * error_correlation(i, j, spread)
            covariance[start + (i + 2 * shift) % 8, start + (j + 2 * shift) % 8] += added


@kernel
def _score(
    state: np.ndarray,
    covariance: np.ndarray,
    nominal: Any,
    rig: Any,
    gates: np.ndarray,
    corners: np.ndarray,
    lag: float,
) -> tuple[int, float, float, float]:
    """Return a detection's likeliest landmark or -1, its log odds against a false gate, distance and margin."""
    best, odds, nearest, second = -1, 0.0, 0.0, -np.inf
    side, middle, count = apparent_side(corners), _mean_ray(corners), _coordinates(corners)
    if count < 2 * MIN_CORNERS or not side > 0:
        return best, odds, nearest, 0.0
    motion, axes = motion_covariance(state, covariance), axes_at(nominal.axes)
    metres = math.sqrt(motion[0, 0] + motion[1, 1] + motion[2, 2] + 3 * rig.position_error**2)
    radians = math.sqrt(motion[3, 3] + motion[4, 4] + motion[5, 5] + covariance[MOUNT_TURN, MOUNT_TURN])
    radians += norm(vector_at(nominal.rate, 0)) * math.sqrt(covariance[TIME_OFFSET, TIME_OFFSET])
    for number in range(len(gates)):
        sight = _in_camera(state, axes, rig, vector_at(gates[number].centre, 0))
        reach, expected = metres / norm(sight), 2 * math.atan2(gates[number].side / 2, norm(sight))
        if angle_between(sight, middle) > side + SEARCH_DEVIATIONS * (radians + reach):
            continue
        if abs(math.log(side / expected)) > SIZE_TOLERANCE + SEARCH_DEVIATIONS * reach:
            continue
        arms, shift, expected, _, survey = _pair(state, nominal, rig, gates, number, corners)
        # The lasting errors are counted as noise here, so that no gate gains by having been named before.
        pair = arms, shift, expected, np.int64(-1), survey
        distance, log_determinant = _fit(state, covariance, nominal, rig, gates[number], pair, corners, lag, 1.0)[:2]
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
def _adapt_error(
    state: np.ndarray, nominal: Any, rig: Any, gate: Any, pair: Any, corners: np.ndarray, lag: float
) -> None:
    """Move the corner error towards this gate's misfit in shape, which no error of the drone's position explains."""
    bare = pair[0], pair[1], pair[2], np.int64(-1), pair[4]
    residual = _measure(state, axes_at(nominal.axes), nominal, rig, gate, bare, corners, lag)[0]
    misfit, total = np.empty(8), 0.0
    for i in range(8):
        mean = (residual[i % 2] + residual[i % 2 + 2] + residual[i % 2 + 4] + residual[i % 2 + 6]) / 4
        value = misfit[(i + 2 * pair[1]) % 8] = (residual[i] - mean) / error_unit(pair[2])
        total += value * value
    if total > 0:
        variance = nominal.corner_error**2
        variance += ERROR_RATE * (min(total / (6 - gate.circle), ERROR_CLIP * variance) - variance)
        nominal.corner_error = min(max(math.sqrt(variance), ERROR_RANGE[0]), ERROR_RANGE[1])
        _adapt_lasting_share(nominal, (pair[3] - CORNER_ERRORS) // 8, misfit)


@kernel
def _adapt_lasting_share(nominal: Any, slot: int, misfit: np.ndarray) -> None:
    """Move the lasting share towards what explains a misfit's correlation with an earlier one of the same gate."""
    age, shared, power = nominal.time - nominal.misfit_times[slot], 0.0, 0.0
    if age < SHARE_LAG:
        return
    for i in range(8):
        before = nominal.misfits[8 * slot + i]
        shared, power = shared + 2 * before * misfit[i], power + before**2 + misfit[i] ** 2
        nominal.misfits[8 * slot + i] = misfit[i]
    nominal.misfit_times[slot] = nominal.time
    if age < 2 * SHARE_LAG:
        change = SHARE_RATE * (shared / power * math.exp(age / LASTING_SECONDS) - nominal.lasting_share)
        nominal.lasting_share = min(max(nominal.lasting_share + change, SHARE_RANGE[0]), SHARE_RANGE[1])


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
def correct(
    state: np.ndarray,
    covariance: np.ndarray,
    nominals: np.ndarray,
    rigs: np.ndarray,
    gates: np.ndarray,
    detections: np.ndarray,
    time: float,
) -> tuple[np.ndarray, float]:
    """Update a filter in place by a frame's detections, (N, 4, CORNER_COLUMNS), the surest pairing first.

    `time` is the frame's, on the camera's clock. Return each detection's landmark or -1, and the log odds of them all.
    """
    nominal, rig, named, total = nominals[0], rigs[0], np.full(len(detections), -1), 0.0
    lag, untried = time - nominal.time, np.ones(len(detections), np.bool_)
    while True:
        chosen, number, odds, distance = -1, -1, 0.0, 0.0
        for index in range(len(detections)):
            if untried[index]:
                found = _score(state, covariance, nominal, rig, gates, detections[index], lag)
                untried[index] = found[0] >= 0 and _slot_of(named, len(named), found[0]) < 0
                if untried[index] and found[1] > odds and found[3] >= MIN_MARGIN:
                    chosen, number, odds, distance = index, found[0], found[1], found[2]
        if chosen < 0:
            return named, total
        corners, gate, untried[chosen] = detections[chosen], gates[number], False
        _refresh_slots(
            state, covariance, nominal, rig, number, corners, _pair(state, nominal, rig, gates, number, corners)[1]
        )
        pair = _pair(state, nominal, rig, gates, number, corners)
        inflation = max((TAIL + distance) / (TAIL + _coordinates(corners)), 1.0) ** 2
        distance, check, inverse, error, rows = _fit(
            state, covariance, nominal, rig, gate, pair, corners, lag, inflation
        )
        if math.isnan(distance + check):
            continue
        add_error(state, nominals, error)
        _subtract_symmetric(covariance, rows, product(inverse, rows))
        named[chosen], total = number, total + odds
        if _coordinates(corners) == 8:
            _adapt_error(state, nominal, rig, gate, pair, corners, lag)
