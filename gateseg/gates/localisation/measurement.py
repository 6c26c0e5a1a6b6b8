"""The filter's measurement model: the rays of a gate's corners, their residuals and their noise."""

import math
from typing import Any, NamedTuple

import numpy as np

from gateseg.core.jit import kernel
from gateseg.gates.localisation.algebra import (
    put,
    rotated,
    rotated_axes,
    tangents,
    unit,
)
from gateseg.gates.localisation.corner_noise import apparent_side, error_correlation, error_unit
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
    axes_at,
)
from gateseg.geometry.pose import Axes, Vector, along, cross, dot, minus, scaled, to_local, to_world, vector_at

# After a corner's ray: its row, from -0.5 to 0.5, whether it was seen, and its detection's error over the usual one
ROW, SEEN, ERROR_SCALE, CORNER_COLUMNS = 3, 4, 5, 6
ROLL_ERROR = 0.5  # rad: a round gate's corners may lie anywhere on its rim
OBLIQUE_COSINES = 0.1, 0.5  # of the angle from a gate's axis: between these, errors grow as the gate narrows


class Pair(NamedTuple):
    """A detection that is taken for one landmark."""

    arms: np.ndarray
    """(4, 3): the gate's corner for each detected one, from its centre."""
    shift: int
    """The places by which those are turned."""
    side: float
    """As expected, in radians."""
    scale: float
    """The angle that its corners' errors are shares of."""
    lasting: int | np.int64
    """Where its lasting corner errors are in the state, or -1."""
    survey: int
    """Likewise, the gate's survey errors."""


@kernel
def slot_of(owners: np.ndarray, count: int, landmark: int) -> int:
    """Return where a landmark is among the first `count` owners, or -1."""
    for slot in range(count):
        if owners[slot] == landmark:
            return slot
    return -1


@kernel
def coordinates(corners: np.ndarray) -> float:
    """Return how many coordinates of a detection were seen."""
    return 2 * (corners[0, SEEN] + corners[1, SEEN] + corners[2, SEEN] + corners[3, SEEN])


@kernel
def corner_spread(corners: np.ndarray, side: float) -> np.ndarray:
    """Return each coordinate's offset from the detection's centre, as a share of its side."""
    spread, centre = np.zeros(8), mean_ray(corners)
    for corner in range(4):
        if corners[corner, SEEN]:
            right, down = tangents(vector_at(corners[corner], 0))
            spread[2 * corner], spread[2 * corner + 1] = -dot(centre, right) / side, -dot(centre, down) / side
    return spread


@kernel
def mean_ray(corners: np.ndarray) -> Vector:
    """Return the direction of a detection's centre."""
    total = 0.0, 0.0, 0.0
    for corner in range(4):
        if not math.isnan(corners[corner, 0]):
            total = along(total, vector_at(corners[corner], 0), 1.0)
    return unit(total)


@kernel
def in_camera(state: np.ndarray, axes: Axes, rig: Any, point: Vector) -> Vector:
    """Return a point of the track in the camera's axes."""
    in_body = minus(to_local(axes, minus(point, vector_at(state, POSITION))), vector_at(rig.position, 0))
    return to_local(axes_at(rig.axes), in_body)


@kernel
def _paired_arms(
    state: np.ndarray, axes: Axes, rig: Any, gate: Any, corners: np.ndarray
) -> tuple[np.ndarray, int, float]:
    """Return the gate's corner for each detected one, (4, 3), the places that they are turned, and its expected side.

    A banked camera's top left corner may be any of the gate's.
    """
    centre, middle, scores = vector_at(gate.centre, 0), mean_ray(corners), np.zeros(4)
    face = 12 * (dot(minus(vector_at(state, POSITION), centre), vector_at(gate.normal, 0)) > 0)
    sight = unit(in_camera(state, axes, rig, centre))
    rays = np.empty((4, 3))
    for own in range(4):
        ray = unit(in_camera(state, axes, rig, along(centre, vector_at(gate.corners, face + 3 * own), 1.0)))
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
def pair_up(state: np.ndarray, nominal: Any, rig: Any, gates: np.ndarray, number: int, corners: np.ndarray) -> Pair:
    """Take a detection for a landmark."""
    gate = gates[number]
    arms, shift, side = _paired_arms(state, axes_at(nominal.axes), rig, gate, corners)
    sight = unit(minus(vector_at(gate.centre, 0), vector_at(state, POSITION)))
    facing = min(max(abs(dot(sight, vector_at(gate.normal, 0))), OBLIQUE_COSINES[0]), OBLIQUE_COSINES[1])
    lasting = slot_of(nominal.corner_owners, CORNER_SLOTS, number)
    survey = slot_of(nominal.gate_owners, (len(state) - GATE_ERRORS) // 4, number)
    return Pair(
        arms,
        shift,
        side,
        error_unit(side) * corners[0, ERROR_SCALE] * OBLIQUE_COSINES[1] / facing,
        CORNER_ERRORS + 8 * lasting if lasting >= 0 else -1,
        GATE_ERRORS + 4 * survey if survey >= 0 else -1,
    )


@kernel
def measure(
    state: np.ndarray, axes: Axes, nominal: Any, rig: Any, gate: Any, pair: Pair, corners: np.ndarray, lag: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the eight residuals in radians, their Jacobian, and their covariance beyond what the state holds.

    The expected side and rows are used, since the detected ones share the residuals' errors and would bias the fit.
    """
    arms, shift, side, scale, lasting, survey = pair
    residual, jacobian, noise = np.zeros(8), np.zeros((8, len(state))), np.zeros((8, 8))
    nuisance = np.zeros((8, 5))
    rate, velocity = vector_at(nominal.rate, 0), vector_at(state, VELOCITY)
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
    spread = corner_spread(corners, apparent_side(corners))
    for i in range(8):
        for j in range(8):
            if corners[i // 2, SEEN] and corners[j // 2, SEEN]:
                noise[i, j] = variance * error_correlation(i, j, spread)
                for k in range(5):
                    noise[i, j] += nuisance[i, k] * nuisance[j, k]
        if not corners[i // 2, SEEN]:
            noise[i, i] = 1.0
    return residual, jacobian, noise
