"""Kernels that fit a flat gate's pose to the rays of its corners: both minima of planar PnP, with covariances."""

import math

import numpy as np

from gateseg.core.jit import kernel
from gateseg.gates.localisation.algebra import angle_between, invert, put, rotated, rotated_axes, tangents, unit
from gateseg.gates.localisation.corner_noise import (
    CORNER_ERROR,
    SHIFT_ERROR,
    SIZE_ERROR,
    UNSEEN_ERROR,
    apparent_side,
    error_unit,
)
from gateseg.geometry.lens import project_point
from gateseg.geometry.pose import Axes, Vector, along, cross, dot, minus, norm, scaled, to_world, vector_at

POSITION, ROTATION, COVARIANCE, COST, PIXEL_ERROR, COLUMNS = 0, 3, 12, 48, 49, 50  # offsets in a solution's row
MIN_CORNER_COSINE = 0.05  # of the angle from a gate's centre to a corner, as the camera sees it: about 87 degrees
MAX_REPROJECTION_ERROR = 0.14  # of the seen corners, as a share of the side
UPRIGHT_ERROR = math.radians(3)  # of a gate's vertical against the gravity that is given
MAX_UPRIGHT_COST = 14.0  # chi-squared that being upright may add. A gate that costs more is tilted, as a dive gate is.
MAX_TILT_ERROR = 0.5  # rad. Head-on, tilt moves the corners only to second order, and its linear error is unbounded.
MAX_PARTIAL_ERROR = 0.25  # of the position that two corners give, as a share of the range
SAME_MINIMUM = math.radians(10)  # between two solutions' normals
MAX_ITERATIONS, CONVERGED_COST = 30, 1e-4


@kernel
def _weak_perspective(rays: np.ndarray, model: np.ndarray, sign: float) -> tuple[Vector, Axes]:
    """Return one of the two poses that fit the corners' affine map, in a camera that is turned towards them.

    Such a camera sees a gate whole, even past 90 degrees off a fisheye's axis.
    """
    forward = 0.0, 0.0, 0.0
    for corner in range(4):
        forward = along(forward, vector_at(rays[corner], 0), 1.0)
    forward = unit(forward)
    y, z, centre, yy, zz = (0.0, 0.0, 0.0), (0.0, 0.0, 0.0), (0.0, 0.0, 0.0), 0.0, 0.0
    middle = (model[0, 2] + model[1, 2] + model[2, 2] + model[3, 2]) / 4
    for corner in range(4):
        ray, left, up = vector_at(rays[corner], 0), model[corner, 1], model[corner, 2] - middle
        cosine = dot(ray, forward)
        point = along(scaled(ray, 1 / cosine if cosine >= MIN_CORNER_COSINE else np.nan), forward, -1.0)
        y, z, centre = along(y, point, left), along(z, point, up), along(centre, point, 0.25)
        yy, zz = yy + left * left, zz + up * up
    y, z = scaled(y, 1 / yy), scaled(z, 1 / zz)
    a, b, c = dot(y, y), dot(y, z), dot(z, z)
    largest = (a + c) / 2 + math.hypot((a - c) / 2, b)  # the squared scale: no tilt shortens that direction
    y = unit(along(y, forward, sign * math.sqrt(max(largest - a, 0.0))))
    z = unit(along(z, forward, -sign * math.copysign(math.sqrt(max(largest - c, 0.0)), b)))
    return along(scaled(along(forward, centre, 1.0), largest**-0.5), z, -middle), (cross(y, z), y, z)


@kernel
def _add_row(system: np.ndarray, by_position: Vector, by_turn: Vector, residual: float, weight: float) -> None:
    row = by_position + by_turn + (residual,)
    for i in range(7):
        for j in range(7):
            system[i, j] += weight * row[i] * row[j]


@kernel
def _normal_equations(
    rays: np.ndarray, weights: np.ndarray, model: np.ndarray, up: Vector, round_: bool, position: Vector, axes: Axes
) -> np.ndarray:
    """Return [J r]' W [J r], (7, 7), for a step in position and rotation. The last entry is the chi-squared cost."""
    system = np.zeros((7, 7))
    for corner in range(4):
        arm = to_world(axes, vector_at(model[corner], 0))
        point, ray = along(position, arm, 1.0), vector_at(rays[corner], 0)
        depth = max(dot(point, ray), 1e-9)
        for across in tangents(ray):
            offset = dot(point, across) / depth
            slope = scaled(along(across, ray, -offset), 1 / depth)
            _add_row(system, slope, cross(arm, slope), -offset, weights[corner])
    if norm(up) > 0:  # a round gate's corners say nothing of its roll, so only its normal is held level
        for axis in range(1 if round_ else 2):
            _add_row(system, (0.0, 0.0, 0.0), cross(axes[axis], up), -dot(axes[axis], up), UPRIGHT_ERROR**-2)
    return system


@kernel
def _inverse_information(system: np.ndarray, damping: float, turn_weight: float) -> np.ndarray:
    matrix = np.empty((6, 6))
    for i in range(6):
        for j in range(6):
            matrix[i, j] = system[i, j]
        matrix[i, i] += damping * system[i, i] + turn_weight * (i >= 3)
    if math.isnan(invert(matrix)):
        matrix.fill(np.nan)
    return matrix


@kernel
def _refine(
    rays: np.ndarray, weights: np.ndarray, model: np.ndarray, up: Vector, round_: bool, position: Vector, axes: Axes
) -> tuple[Vector, Axes, np.ndarray]:
    """Run Levenberg-Marquardt. Return the pose and its normal equations."""
    system, damping, step = _normal_equations(rays, weights, model, up, round_, position, axes), 1e-3, np.empty(6)
    for _ in range(MAX_ITERATIONS):
        inverse = _inverse_information(system, damping, 0.0)
        for i in range(6):
            step[i] = 0.0
            for j in range(6):
                step[i] += inverse[i, j] * system[j, 6]
        moved, turned = along(position, vector_at(step, 0), 1.0), rotated_axes(axes, vector_at(step, 3))
        trial = _normal_equations(rays, weights, model, up, round_, moved, turned)
        gain = system[6, 6] - trial[6, 6]
        if gain > 0:
            position, axes, system, damping = moved, turned, trial, damping / 5
        else:
            damping *= 20
        if not abs(gain) > CONVERGED_COST:
            break
    return position, axes, system


@kernel
def _add_variance(covariance: np.ndarray, offset: int, direction: Vector, deviation: float) -> None:
    for i in range(3):
        for j in range(3):
            covariance[offset + i, offset + j] += deviation * deviation * direction[i] * direction[j]


@kernel
def _minima(rays: np.ndarray, seen: np.ndarray, model: np.ndarray, up: Vector, round_: bool) -> np.ndarray:
    """Return a row for each of the two minima, the better first. One that is none has an infinite cost."""
    side, rows, weights, count = apparent_side(rays), np.full((2, COLUMNS), np.inf), np.empty(4), 0
    error = CORNER_ERROR * error_unit(side)
    for corner in range(4):
        weights[corner], count = (error * (1 if seen[corner] else UNSEEN_ERROR)) ** -2, count + seen[corner]
    first_normal = 0.0, 0.0, 0.0
    for number in range(2):
        position, axes = _weak_perspective(rays, model, 1.0 - 2 * number)
        position, axes, system = _refine(rays, weights, model, up, round_, position, axes)
        cost, distance, miss = system[6, 6], norm(position), 0.0
        for corner in range(4):
            point = along(position, to_world(axes, vector_at(model[corner], 0)), 1.0)
            miss += seen[corner] * angle_between(point, vector_at(rays[corner], 0)) / count
        if not (miss < MAX_REPROJECTION_ERROR * side and dot(axes[0], position) > 0):
            continue
        if count < 3:  # the seen corners and gravity must fix the position without the inferred ones
            alone = _normal_equations(rays, weights * seen, model, up, round_, position, axes)
            spread = _inverse_information(alone, 1e-9, 0.0)
            if not spread[0, 0] + spread[1, 1] + spread[2, 2] < (MAX_PARTIAL_ERROR * distance) ** 2:
                continue
        covariance = _inverse_information(system, 0.0, MAX_TILT_ERROR**-2)
        sight = unit(position)
        for across in tangents(sight):
            _add_variance(covariance, 0, across, SHIFT_ERROR * error * distance)
        _add_variance(covariance, 0, sight, SIZE_ERROR * error / side * distance)
        if round_ and norm(up) > 0:
            roll = scaled(axes[0], math.atan2(-dot(up, axes[1]), dot(up, axes[2])))
            axes = axes[0], rotated(axes[1], roll), rotated(axes[2], roll)
        elif round_:
            _add_variance(covariance, 3, axes[0], math.pi / math.sqrt(3))
        place = number
        if number and angle_between(axes[0], first_normal) < SAME_MINIMUM and rows[0, COST] < np.inf:
            if cost >= rows[0, COST]:
                break
            place = 0
        elif number and cost < rows[0, COST]:
            for column in range(COLUMNS):
                rows[1, column] = rows[0, column]
            place = 0
        row, first_normal = rows[place], axes[0]
        put(row, POSITION, position)
        for i in range(3):
            put(row, ROTATION + 3 * i, (axes[0][i], axes[1][i], axes[2][i]))
        for i in range(36):  # corners that fit worse than expected are noisier than assumed
            row[COVARIANCE + i] = covariance[i // 6, i % 6] * max(1.0, cost / 4)
        row[COST] = cost
    return rows


@kernel
def solve(
    lens: np.ndarray,
    pixels: np.ndarray,
    rays: np.ndarray,
    seen: np.ndarray,
    model: np.ndarray,
    up: Vector,
    round_: bool,
) -> np.ndarray:
    """Fit `model`, (4, 3), to the corners at `pixels`, whose rays these are. Return two rows, as `_minima` does.

    `up` is a unit vector against gravity in camera axes, or zero.
    """
    rows, points = _minima(rays, seen, model, (0.0, 0.0, 0.0), round_), model
    if norm(up) > 0:
        limit = min(rows[0, COST], MAX_UPRIGHT_COST) + MAX_UPRIGHT_COST
        for shift in range(1 if round_ else 4):  # a banked camera's top left corner may be any of the gate's
            shifted = np.empty((4, 3))
            for corner in range(4):
                put(shifted[corner], 0, vector_at(model[(corner + shift) % 4], 0))
            upright = _minima(rays, seen, shifted, up, round_)
            if upright[0, COST] < limit and dot(_axes(upright[0])[2], up) > 0:
                rows, points, limit = upright, shifted, upright[0, COST]
    for row in rows:
        if row[COST] < np.inf:
            row[PIXEL_ERROR] = _pixel_error(row, lens, pixels, rays, seen, points, round_)
    return rows


@kernel
def _axes(row: np.ndarray) -> Axes:
    a, b, c = vector_at(row, ROTATION), vector_at(row, ROTATION + 3), vector_at(row, ROTATION + 6)
    return (a[0], b[0], c[0]), (a[1], b[1], c[1]), (a[2], b[2], c[2])


@kernel
def _pixel_error(
    row: np.ndarray,
    lens: np.ndarray,
    pixels: np.ndarray,
    rays: np.ndarray,
    seen: np.ndarray,
    model: np.ndarray,
    round_: bool,
) -> float:
    """Return the seen corners' RMS error. A round gate's are measured to its rim, since they may lie anywhere on it."""
    total, count, position, axes = 0.0, 0, vector_at(row, POSITION), _axes(row)
    for corner in range(4):
        if seen[corner]:
            arm, ray = to_world(axes, vector_at(model[corner], 0)), vector_at(rays[corner], 0)
            if round_:
                arm = scaled(unit(minus(scaled(ray, dot(position, axes[0]) / dot(ray, axes[0])), position)), norm(arm))
            u, v, _ = project_point(lens, position[0] + arm[0], position[1] + arm[1], position[2] + arm[2])
            total, count = total + (u - pixels[corner, 0]) ** 2 + (v - pixels[corner, 1]) ** 2, count + 1
    return math.sqrt(total / count)
