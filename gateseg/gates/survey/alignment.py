"""A first time offset, mount rotation and gate size, before any gate's place is known.

A gate that is followed from one frame to another has not moved. So with `q` its centre in camera axes, in units of its
size `s`, and `M` the mount: `R1 M q1 - R2 M q2 = (p2 - p1) / s`, where the log gives the body's `R` and `p`.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares, linear_sum_assignment
from scipy.spatial.transform import Rotation

from gateseg.gates.survey.estimate import exp
from gateseg.gates.survey.sightings import Sightings
from gateseg.geometry.pose import rotation
from gateseg.io.pose_log import PoseLog

MAX_LINK_SECONDS = 1.0  # between two sightings that follow each other
MAX_LINK_MOVE = 0.35  # of the gate's range: how far it may move in camera axes between them
PAIR_SECONDS = (0.25, 0.6, 1.5)  # between the two sightings of a pair
MIN_PAIRS, MAX_PAIRS = 20, 400
PAIR_ERROR = 0.05  # of the range: errors beyond it count less and less
RANGE_WEIGHT = 0.4  # a range from a gate's size is less sure than a bearing
NEAR_OFFSETS = np.linspace(-1, 1, 41)  # seconds
TILTS = np.radians(np.arange(-30, 61, 15))
OTHER_AXES_COST = 0.8  # the share of the cost that a mount in other axes than the given ones must get below


class Pairs(NamedTuple):
    """Two sightings of one gate, some time apart."""

    times: np.ndarray
    """(P, 2)."""
    centres: np.ndarray
    """(P, 2, 3)."""


class Alignment(NamedTuple):
    """How a log fits the pairs."""

    offset: float
    rotation: np.ndarray
    size: float
    """Of a typical gate's longer side, in the log's units."""
    cost: float
    """As a share of that of a camera that stands still: 0 is perfect, and 1 explains nothing."""


def find_pairs(seen: Sightings, times: np.ndarray) -> Pairs | None:
    """Follow gates from frame to frame, and return pairs along those chains, or None if there are too few."""
    when, centres = times[seen.frame], seen.centres
    chains: list[list[int]] = []
    active: list[list[int]] = []
    for group in np.split(np.arange(len(seen)), np.flatnonzero(np.diff(seen.frame)) + 1) if len(seen) else []:
        last = centres[[chain[-1] for chain in active]]
        moves = np.linalg.norm(centres[group, None] - last, axis=2) / np.linalg.norm(last, axis=1)
        links = dict(zip(*linear_sum_assignment(np.minimum(moves, MAX_LINK_MOVE)), strict=True))
        before, active = active, []
        for row, sighting in enumerate(group):
            chain = before[links[row]] if row in links and moves[row, links[row]] < MAX_LINK_MOVE else []
            if not chain or not 0 <= when[sighting] - when[chain[-1]] <= MAX_LINK_SECONDS:
                chains.append(chain := [])
            chain.append(sighting)
            active.append(chain)
    pairs: set[tuple[int, int]] = set()
    for chain in chains:
        for seconds in PAIR_SECONDS:
            later = np.searchsorted(when[chain], when[chain] + seconds)
            pairs |= {(chain[a], chain[b]) for a, b in enumerate(later) if b < len(chain)}
    if len(pairs) < MIN_PAIRS:
        return None
    chosen = np.array(sorted(pairs))[:: math.ceil(len(pairs) / MAX_PAIRS)]
    return Pairs(when[chosen], centres[chosen])


def _errors(log: PoseLog, pairs: Pairs, offset: float, mounts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each mount's errors, (M, P, 3), as shares of the range, and its best inverse size, (M,)."""
    times = (pairs.times + offset).ravel().clip(log.times[0], log.times[-1])
    positions, attitudes = log.at(times)
    ranges = np.linalg.norm(pairs.centres, axis=2).mean(1)[:, None]
    maps = (attitudes.as_matrix()[..., None] * pairs.centres.reshape(-1, 1, 1, 3)).reshape(-1, 9)
    world = (mounts.reshape(-1, 9) @ maps.T).reshape(len(mounts), -1, 2, 3)
    shifts, moves = (world[:, :, 0] - world[:, :, 1]) / ranges, (positions[1::2] - positions[::2]) / ranges
    inverse_sizes = np.maximum(np.einsum("mpi,pi->m", shifts, moves), 0) / max((moves**2).sum(), 1e-12)
    return _weighted(shifts - inverse_sizes[:, None, None] * moves, world[:, :, 0]), inverse_sizes


def _weighted(errors: np.ndarray, sight: np.ndarray) -> np.ndarray:
    along = np.einsum("...i,...i", errors, sight) / np.einsum("...i,...i", sight, sight)
    return errors - (1 - RANGE_WEIGHT) * along[..., None] * sight


def _cost(errors: np.ndarray) -> np.ndarray:
    return np.log1p(np.einsum("...i,...i", errors, errors) / PAIR_ERROR**2).mean(-1)


def stillness_cost(pairs: Pairs) -> float:
    """Return the cost of a camera that stands still, which measures how much the gates move in the frames."""
    first, second = pairs.centres.transpose(1, 0, 2)
    return float(_cost(_weighted((first - second) / np.linalg.norm(pairs.centres, axis=2).mean(1)[:, None], first)))


def _search(log: PoseLog, pairs: Pairs, offsets: np.ndarray, mounts: np.ndarray) -> Alignment:
    """Take the best of every offset and mount, and polish it."""
    costs = np.array([_cost(_errors(log, pairs, offset, mounts)[0]) for offset in offsets])
    row, column = np.unravel_index(costs.argmin(), costs.shape)

    def errors(step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _errors(log, pairs, offsets[row] + step[0], exp(step[None, 1:]) @ mounts[column])

    def residuals(step: np.ndarray) -> np.ndarray:
        return np.append(errors(step)[0], PAIR_ERROR * step)  # the last hold what the flight does not determine

    step = least_squares(residuals, np.zeros(4), loss="cauchy", f_scale=PAIR_ERROR, max_nfev=12).x
    left, inverse_size = errors(step)
    cost, size = float(_cost(left)[0]) / max(stillness_cost(pairs), 1e-9), 1 / max(float(inverse_size[0]), 1e-9)
    return Alignment(float(offsets[row] + step[0]), exp(step[1:]) @ mounts[column], size, cost)


def _tilted(mount: np.ndarray) -> np.ndarray:
    return np.array([rotation(pitch=-tilt) @ mount for tilt in TILTS])


def align(log: PoseLog, pairs: Pairs, mount: np.ndarray, offsets: np.ndarray = NEAR_OFFSETS) -> Alignment:
    """Search these offsets, and tilts of this mount rotation."""
    return _search(log, pairs, offsets, _tilted(mount))


def align_any_axes(log: PoseLog, pairs: Pairs, mount: np.ndarray) -> Alignment:
    """As `align`, but the log's body may have other axes, such as forward-right-down or the camera's own."""
    given, axes = align(log, pairs, mount), Rotation.create_group("O").as_matrix()
    other = _search(log, pairs, NEAR_OFFSETS[::2], (axes[:, None] @ _tilted(mount)[::2]).reshape(-1, 3, 3))
    return other if other.cost < OTHER_AXES_COST * given.cost else given
