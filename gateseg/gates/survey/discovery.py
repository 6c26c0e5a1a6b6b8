"""Gates from sightings alone: places on which many lines of sight and ranges agree."""

import math
from collections import Counter
from itertools import product

import numpy as np

from gateseg.gates.survey.adjustment import Solution
from gateseg.gates.survey.estimate import POSITION, Flight, project
from gateseg.gates.survey.matching import Matches, best_rotation
from gateseg.gates.survey.sightings import Sightings, side_lengths, unit
from gateseg.geometry.gates import Gate, PlacedGate
from gateseg.geometry.outlines import OUTLINES
from gateseg.geometry.polylines import in_frame
from gateseg.geometry.pose import Pose, rotation
from gateseg.io.pose_log import Motion

MIN_SIGHTINGS = 5  # of a gate
MAX_SEEDS = 200
SIZE_FACTORS = (0.5, 0.7, 0.85, 1.0, 1.2, 1.5, 2.0)  # of the typical size
BEARING_TOLERANCE, SIZE_TOLERANCE = 0.04, 0.25  # a sighting may miss by these shares of the range and of the size
RANGE_TOLERANCE = 0.3  # of the range
SIZE_PRIOR_WEIGHT = 0.3  # of the typical size, against one sighting
MAX_SHAPE_SIGHTINGS = 30
PITCHED_COST = 1.5  # a gate is upright unless a pitch fits this many times better
MIN_DETECTION_RATE = 0.3  # in the frames that see a place from where a gate was detected there
MAX_POSITION_SIGMA = 0.35  # of a gate's size: a place that is less sure was not seen from far enough apart
MIN_SEPARATION = 0.6  # of a gate's size: two that are closer are one
BORDER_SHARE, DEPTH_SHARE = 0.1, 0.04  # of the opening, for a gate whose design is not given
_ORIENTATIONS = np.array(
    [rotation(*np.radians(angles)) for angles in product(range(0, 180, 15), (0, -45, 45, 90))]  # yaw and pitch
)
_ASPECTS = np.array([(0.5, 1), (0.75, 1), (1, 1), (1, 0.75), (1, 0.5)])


def discover(
    seen: Sightings, motion: Motion, size: float, design: Gate | None, least: int = MIN_SIGHTINGS
) -> list[PlacedGate]:
    """Return the gates of about this size that explain at `least` so many sightings each, the most often seen first."""
    eyes, cameras = motion.positions[seen.frame], motion.rotations[seen.frame]
    sights = np.einsum("sij,sj->si", cameras, seen.centres)
    left, gates = np.arange(len(seen)), []
    while len(left) >= least:
        seeds = left[:: math.ceil(len(left) / MAX_SEEDS)]
        sizes = np.repeat(size * np.array(SIZE_FACTORS), len(seeds))
        seeds = np.tile(seeds, len(SIZE_FACTORS))
        centres = eyes[seeds] + sizes[:, None] * sights[seeds]
        votes = _agreement(eyes[left], sights[left], centres, sizes)
        best = votes.sum(1).argmax()
        weights = votes[best]
        for _ in range(4):
            centre, side = _triangulate(eyes[left], sights[left], weights, size)
            weights = _agreement(eyes[left], sights[left], centre[None], np.array([side]))[0]
        if np.count_nonzero(votes[best]) < least:
            break
        if len(members := left[weights > 0]) >= least:
            members = members[:: math.ceil(len(members) / MAX_SHAPE_SIGHTINGS)]
            rays = seen.rays[members] @ cameras[members].transpose(0, 2, 1)
            shape = design.shape if design else Counter(seen.shape[members]).most_common(1)[0][0]
            shape = shape if shape in OUTLINES else "rectangle"
            axes, opening = _orient(rays, centre - eyes[members], side, shape)
            gates.append(PlacedGate(design or _plain_gate(shape, opening), Pose(centre, axes)))
        left = left[(weights == 0) & (votes[best] == 0)]
    return gates


def supported(flight: Flight, seen: Sightings, solution: Solution, matches: Matches) -> np.ndarray:
    """Return which gates are real. A false one is seen seldom, or from one place only, or lies in a real one."""
    estimate, frames = solution.estimate, np.arange(len(flight.times))
    motion, clear = flight.motion(estimate.offset, estimate.mount), seen.clear[matches.sighting]
    counts = np.bincount(matches.gate[clear], minlength=len(estimate.gates))
    sigmas = np.sqrt(np.linalg.eigvalsh(solution.gate_covariances()[:, POSITION, POSITION])[:, -1])
    sizes, kept = estimate.extents[:, 1:].max(1), np.zeros(len(counts), bool)
    for gate in np.argsort(-counts, kind="stable"):
        apart = np.linalg.norm(estimate.centres - estimate.centres[gate], axis=1) / np.maximum(sizes, sizes[gate])
        if counts[gate] < MIN_SIGHTINGS or sigmas[gate] > MAX_POSITION_SIGMA * sizes[gate]:
            continue
        same = np.full(len(frames), gate)
        corners = estimate.in_world(same, estimate.near_corners(same, motion.positions))
        pixels = project(flight.camera, 0, motion, frames, corners)
        detected = np.isin(frames, seen.frame[matches.sighting[clear & (matches.gate == gate)]])
        facing = unit(estimate.centres[gate] - motion.positions) @ estimate.axes[gate, :, 0]
        facing *= np.sign(np.median(facing[detected]))  # a gate of lights may be dark from behind
        sides = np.nan_to_num(side_lengths(pixels))
        alike = (sides >= np.quantile(sides[detected], 0.25)) & (facing >= np.quantile(facing[detected], 0.25))
        expected = alike & in_frame(pixels, flight.camera.size).all(1)
        often = (detected & expected).sum() >= MIN_DETECTION_RATE * max(expected.sum(), 1)
        kept[gate] = often and not (apart[kept] < MIN_SEPARATION).any()
    return kept


def _agreement(eyes: np.ndarray, sights: np.ndarray, centres: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return how well each gate, (G,), explains each sighting, (S,): (G, S), from 0 to 1."""
    bearings, ranges = unit(sights), sizes[:, None] * np.linalg.norm(sights, axis=1)
    along = centres @ bearings.T - (eyes * bearings).sum(1)
    across = (centres**2).sum(1)[:, None] - 2 * centres @ eyes.T + (eyes**2).sum(1) - along**2
    errors = across / (BEARING_TOLERANCE * ranges + SIZE_TOLERANCE * sizes[:, None]) ** 2
    return np.maximum(1 - errors - ((along / ranges - 1) / RANGE_TOLERANCE) ** 2, 0)


def _triangulate(eyes: np.ndarray, sights: np.ndarray, weights: np.ndarray, size: float) -> tuple[np.ndarray, float]:
    """Solve `centre - side * sight = eye` for both, trusting bearings more than ranges."""
    bearings = unit(sights)
    scales = np.eye(3) - 0.75 * bearings[:, :, None] * bearings[:, None]
    scales *= (np.sqrt(weights) / np.linalg.norm(sights, axis=1))[:, None, None]
    matrix = np.concatenate([scales, -scales @ sights[..., None]], 2).reshape(-1, 4)
    prior = 0.25 * SIZE_PRIOR_WEIGHT
    wanted = np.append(scales @ eyes[..., None], prior * size)
    solution = np.linalg.lstsq(np.vstack([matrix, [0, 0, 0, prior]]), wanted, rcond=None)[0]
    return solution[:3], float(np.clip(solution[3], size / 4, size * 4))


def _orient(rays: np.ndarray, offsets: np.ndarray, side: float, shape: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the axes and the opening whose corners best match these rays, (S, 4, 3), from `offsets` to the centre."""
    corners = OUTLINES[shape].corners
    openings = _ASPECTS * side / np.abs(corners).mean(0)
    spokes = np.einsum("oij,acj->oaci", _ORIENTATIONS[:, :, 1:], corners * openings[:, None] / 2)
    behind = (_ORIENTATIONS[:, :, 0] @ offsets.T < 0)[:, None, :, None, None]
    expected = unit(offsets[:, None] + np.where(behind, spokes[:, :, None, ::-1], spokes[:, :, None]))
    expected = np.take_along_axis(expected, best_rotation(rays, expected)[..., None], -2)
    expected, observed = (quads - quads.mean(-2, keepdims=True) for quads in (expected, rays))
    costs = np.sqrt(((expected - observed) ** 2).sum((-1, -2)) / (observed**2).sum((-1, -2))).mean(-1)
    costs[_ORIENTATIONS[:, 2, 2] < 0.99] *= PITCHED_COST
    orientation, aspect = np.unravel_index(costs.argmin(), costs.shape)
    return _ORIENTATIONS[orientation], openings[aspect]


def _plain_gate(shape: str, opening: np.ndarray) -> Gate:
    border, depth = (max(round(share * opening.max(), 3), 0.001) for share in (BORDER_SHARE, DEPTH_SHARE))
    return Gate(shape=shape, opening=tuple(opening.tolist()), border=(border,) * 4, depth=depth, support="none")
