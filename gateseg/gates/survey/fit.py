"""The survey's fit: align the log, find or place the gates, then match and adjust in turn, and finish on edges."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation

from gateseg.core.errors import InputError
from gateseg.gates.survey import diagnosis
from gateseg.gates.survey.adjustment import Noise, Prior, Solution, adjust
from gateseg.gates.survey.alignment import Alignment, find_pairs
from gateseg.gates.survey.discovery import MIN_SIGHTINGS, discover, supported
from gateseg.gates.survey.estimate import DEPTH, GATE_SIZE, INSETS, RIG_SIZE, Estimate, Flight, corrected
from gateseg.gates.survey.matching import Matches, corner_errors, is_close, match
from gateseg.gates.survey.measurements import joined
from gateseg.gates.survey.picture_edges import measure_edges
from gateseg.gates.survey.sightings import Sightings
from gateseg.gates.survey.smoothing import smoothed
from gateseg.geometry.gates import Gate, PlacedGate
from gateseg.geometry.pose import CAMERA_IN_BODY, Pose
from gateseg.geometry.tracks import Track

ROUNDS, ITERATIONS, EDGE_ITERATIONS = 4, 5, 6
EDGE_SEARCHES = (3.0, 3.0, 2.0, 1.5, 1.0, 1.0)  # the width of each, over the usual
CORNER_WEIGHT = 0.1  # beside edges: a detector errs alike in frame after frame, which no number of them averages out
MAX_PRECISE_NOISE = math.radians(0.6)  # of a log's attitudes, for it to place a gate within the search for its edges
MIN_EXPLAINED, WELL_EXPLAINED = 0.3, 0.75  # shares of the clear sightings
MAX_CONSISTENT_NOISE = 0.25, math.radians(5)  # in the units of `START_NOISE`
MIN_SIGHTINGS_TO_JUDGE = 30  # with fewer, a poor share says nothing about the log
MIN_TRACK_REACH = 0.7  # metres by which a track's gate may be off, or its own size if that is more

# Standard deviations of what is given
OFFSET_SIGMA = 0.1  # seconds, around the alignment's offset
MOUNT_POSITION_SIGMA, UNKNOWN_MOUNT_POSITION_SIGMA = 0.02, 0.05  # metres
MOUNT_ROTATION_SIGMA = math.radians(5)
INSET_SIGMA = 1.0  # pixels
TRACK_POSITION_SIGMA = 0.25  # metres
GATE_ROTATION_SIGMAS = np.radians([4, 4, 15])  # roll, pitch and yaw
OPENING_SIGMA, UNKNOWN_OPENING_SIGMA, MEASURED_OPENING_SIGMA = 0.1, 0.25, 0.001  # shares of the opening
UNKNOWN_DEPTH_SIGMA = 0.02  # a share of the opening
FOUND_POSITION_SIGMA = 0.5  # likewise
HELD = 1e-6
START_NOISE = 0.08, math.radians(3)  # of the log's positions, as a share of the opening, and of its attitudes

Reader = Callable[[Sequence[int]], Iterable[tuple[int, np.ndarray]]]
"""Yields the pictures of frames, with their numbers. It leaves out those that cannot be read."""


@dataclass(frozen=True)
class Given:
    """What the user knows, roughly."""

    track: Track | None = None
    mount: Pose | None = None
    design: Gate | None = None
    """Of the gates, if there is no track."""

    @property
    def camera_pose(self) -> Pose:
        """The mount, or else a camera at the body's origin that looks straight ahead."""
        return self.mount or Pose(np.zeros(3), CAMERA_IN_BODY)

    @property
    def opening(self) -> float | None:
        """A typical gate's longer side."""
        designs = [gate.gate for gate in self.track.placed()] if self.track else [self.design] if self.design else []
        return float(np.median([max(design.opening) for design in designs])) if designs else None


@dataclass(frozen=True)
class Fit:
    """A solution, and the evidence for it."""

    flight: Flight
    seen: Sightings
    given: Given
    prior: Prior
    solution: Solution
    matches: Matches
    """Those that lie close to their gates."""
    errors: np.ndarray
    """(matches, 4): of their corners in pixels, after each frame's correction. NaN where a corner was not seen."""

    @property
    def unexplained(self) -> Sightings:
        """The clear sightings that are of no gate."""
        return self.seen[np.setdiff1d(np.flatnonzero(self.seen.clear), self.matches.sighting)]

    @property
    def explained(self) -> float:
        """The share of the clear sightings that are of a gate."""
        return 1 - len(self.unexplained) / max(int(self.seen.clear.sum()), 1)

    @property
    def consistent(self) -> bool:
        """Whether many sightings agree with the log, and not only after large corrections of it."""
        noise, size = self.solution.noise, np.median(self.solution.estimate.extents[:, 1:].max(1))
        small = noise.position < MAX_CONSISTENT_NOISE[0] * size and noise.rotation < MAX_CONSISTENT_NOISE[1]
        return bool(small) and len(self.matches.gate) >= MIN_SIGHTINGS_TO_JUDGE


def fit_flight(flight: Flight, seen: Sightings, given: Given, read: Reader | None = None) -> Fit:
    """Fit the offset, the mount and the gates to sightings and, if they can be `read`, to the pictures' edges."""
    flight = replace(flight, log=smoothed(flight.log))
    fit = _with_track(flight, seen, given) if given.track else _without_track(flight, seen, given)
    if seen.clear.sum() >= MIN_SIGHTINGS_TO_JUDGE and fit.explained < MIN_EXPLAINED and not fit.consistent:
        raise InputError(
            f"the log{' and the track' if given.track else ''} can explain only {fit.explained:.0%} of "
            f"{seen.clear.sum():,} detected gates. Check that the log is of this flight, that the track is in the "
            "log's world frame, and the calibration."
        )
    if read and len(fit.matches.gate):
        for widen in EDGE_SEARCHES:
            fit = _onto_edges(fit, read, widen)
    return fit


def _without_track(flight: Flight, seen: Sightings, given: Given) -> Fit:
    pairs = find_pairs(seen[seen.clear], flight.times)
    moves, mount = diagnosis.shows_motion(pairs), given.camera_pose.rotation
    alignment = diagnosis.checked_alignment(flight, pairs, mount, given.opening) if pairs and moves else None
    if alignment is None:
        raise _no_start(flight, seen, pairs is not None, moves)
    return _from_nothing(flight, seen, given, alignment)


def _with_track(flight: Flight, seen: Sightings, given: Given) -> Fit:
    """Start from the alignment, and from the given figures if that fails: a slow flight's alignment may be poor."""
    assert given.opening
    pairs, fault = find_pairs(seen[seen.clear], flight.times), None
    starts = [Alignment(0.0, given.camera_pose.rotation, given.opening, 1.0)]
    if pairs and diagnosis.shows_motion(pairs):
        try:
            if found := diagnosis.checked_alignment(flight, pairs, starts[0].rotation, given.opening):
                starts = [found, starts[0]._replace(offset=found.offset), *starts]
        except InputError as error:
            fault = error
    fits: list[Fit] = []
    for start in starts:
        fits.append(_from_track(flight, seen, given, start))
        if fits[-1].consistent and fits[-1].explained >= WELL_EXPLAINED:
            return fits[-1]
    if fault:
        raise fault
    return max(fits, key=lambda fit: (fit.consistent, fit.explained))


def _rigs(given: Given, alignment: Alignment) -> tuple[Estimate, Estimate, Noise]:
    """Return the rig to start from, the one that the prior expects, and the noise to start from."""
    mount = given.camera_pose
    rig = Estimate(alignment.offset, Pose(mount.position, alignment.rotation), [])
    agrees = Rotation.from_matrix(alignment.rotation @ mount.rotation.T).magnitude() < 3 * MOUNT_ROTATION_SIGMA
    expected = replace(rig, mount=mount) if given.mount and agrees else rig
    return rig, expected, Noise(START_NOISE[0] * alignment.size, START_NOISE[1])


def _no_start(flight: Flight, seen: Sightings, followed: bool, moves: bool) -> InputError:
    if moves:
        return InputError(
            "the log does not explain how the gates move in the frames, at any time offset within a minute. Check that "
            "it is of this flight, that its clock runs at the frames' rate (--fps), and the calibration."
        )
    if followed or diagnosis.travel(flight) < diagnosis.MIN_TRAVEL:
        return InputError(
            f"there is no motion: the drone moves {diagnosis.travel(flight):.2f} m, and the gates stand still in the "
            "frames. Gates are placed by seeing them from several places, so record a lap, or give --track."
        )
    return InputError(
        f"the detector found {seen.clear.sum():,} whole gates in {len(flight.times):,} frames, too few to follow from "
        "frame to frame. Record a longer flight, give a --model that finds these gates, or give --track."
    )


def _prior(given: Given, rig: Estimate, gates: Sequence[PlacedGate]) -> Prior:
    lever = MOUNT_POSITION_SIGMA if given.mount else UNKNOWN_MOUNT_POSITION_SIGMA
    sigmas = [OFFSET_SIGMA, *[lever] * 3, *[MOUNT_ROTATION_SIGMA] * 3, HELD, HELD]
    for placed in gates:
        size, known = max(placed.gate.opening), bool(given.track or given.design)
        share = MEASURED_OPENING_SIGMA if placed.gate.measured else OPENING_SIGMA if known else UNKNOWN_OPENING_SIGMA
        sigmas += [TRACK_POSITION_SIGMA if given.track else FOUND_POSITION_SIGMA * size] * 3
        sigmas += [*GATE_ROTATION_SIGMAS, share * size, share * size, HELD]
    return Prior(replace(rig, gates=gates), np.array(sigmas))


def _start(flight: Flight, estimate: Estimate, noise: Noise, prior: Prior) -> Solution:
    return Solution(estimate, noise, np.zeros((len(flight.times), 6)), np.diag(prior.sigmas**2))


def _round(flight: Flight, seen: Sightings, given: Given, prior: Prior, solution: Solution) -> Fit:
    """Match the sightings to the gates, and adjust."""
    estimate, camera = solution.estimate, flight.camera
    motion = flight.motion(estimate.offset, estimate.mount)
    matches = match(camera, flight.readout, seen, estimate, motion, solution.noise, solution.gate_covariances())
    if len(matches.gate):
        solution = adjust(flight, solution, prior, matches.rows, ITERATIONS)
    return _judged(flight, seen, given, prior, solution, matches)


def _judged(flight: Flight, seen: Sightings, given: Given, prior: Prior, solution: Solution, matches: Matches) -> Fit:
    estimate = solution.estimate
    motion = corrected(flight.motion(estimate.offset, estimate.mount), solution.corrections)
    errors = corner_errors(seen, matches, estimate, motion)
    close = np.flatnonzero(is_close(flight.camera, seen[matches.sighting], errors))
    return Fit(flight, seen, given, prior, solution, matches.take(close), errors[close])


def _from_track(flight: Flight, seen: Sightings, given: Given, alignment: Alignment) -> Fit:
    """Start each gate of the track where sightings put one near it, since a rough place may be too far off to match."""
    assert given.track and given.opening
    rig, expected, noise = _rigs(given, alignment)
    prior = _prior(given, expected, given.track.openings())
    found = discover(seen[seen.clear], flight.motion(rig.offset, rig.mount), given.opening, None)
    gates, reach = list(prior.mean.gates), max(MIN_TRACK_REACH, given.opening)
    distances = np.linalg.norm(prior.mean.centres[:, None] - replace(rig, gates=found).centres, axis=2)
    for ours, theirs in zip(*linear_sum_assignment(distances.clip(max=reach)), strict=True):
        if distances[ours, theirs] < reach:
            gates[ours] = replace(gates[ours], pose=Pose(found[theirs].pose.position, gates[ours].pose.rotation))
    solution = _start(flight, replace(rig, gates=gates), noise, prior)
    for _ in range(ROUNDS):
        fit = _round(flight, seen, given, prior, solution)
        solution = fit.solution
    return fit


def _from_nothing(flight: Flight, seen: Sightings, given: Given, alignment: Alignment) -> Fit:
    """Find gates and adjust; find them anew with that better rig; then add those among the sightings that are left."""
    rig, expected, noise = _rigs(given, alignment)
    diagnosis.check_up(flight.motion(rig.offset, rig.mount))
    gates: list[PlacedGate] = []
    left, fit = seen[seen.clear], None
    for number in range(ROUNDS):
        if number < ROUNDS - 1:
            gates += discover(left, flight.motion(rig.offset, rig.mount), alignment.size, given.design)
        if not gates:
            break
        prior = _prior(given, expected, gates)
        fit = _round(flight, seen, given, prior, _start(flight, replace(rig, gates=gates), noise, prior))
        fit = _round(flight, seen, given, prior, fit.solution)
        rig, noise = fit.solution.estimate, fit.solution.noise
        if number:
            fit = _only(fit, supported(flight, seen, fit.solution, fit.matches))
            gates, left = list(fit.solution.estimate.gates), fit.unexplained
        else:
            gates = []
    if not fit or not gates:
        raise InputError(
            f"no gate was seen {MIN_SIGHTINGS} times from places far enough apart. Fly towards and past each gate, "
            "or give --track."
        )
    return fit


def _only(fit: Fit, kept: np.ndarray) -> Fit:
    """Drop the other gates."""
    mean, estimate = fit.prior.mean, fit.solution.estimate
    mean, estimate = (
        replace(one, gates=[one.gates[n] for n in np.flatnonzero(kept).tolist()]) for one in (mean, estimate)
    )
    columns = np.append(np.ones(RIG_SIZE, bool), np.repeat(kept, GATE_SIZE))
    solution = replace(fit.solution, estimate=estimate, covariance=fit.solution.covariance[np.ix_(columns, columns)])
    rows, numbers = np.flatnonzero(kept[fit.matches.gate]), np.cumsum(kept) - 1
    sighting, gate, measured = fit.matches.take(rows)
    matches = Matches(sighting, numbers[gate], measured._replace(gate=numbers[measured.gate]))
    prior = Prior(mean, fit.prior.sigmas[columns])
    return replace(fit, prior=prior, solution=solution, matches=matches, errors=fit.errors[rows])


def _edge_prior(fit: Fit) -> Prior:
    """Free what only edges can tell: the insets and, where no design is given, each depth, around the usual one."""
    mean, sigmas, extents = fit.prior.mean, fit.prior.sigmas.copy(), fit.solution.estimate.extents
    sigmas[INSETS] = INSET_SIGMA
    if not fit.given.opening:
        depths, step = slice(RIG_SIZE + DEPTH, None, GATE_SIZE), np.zeros(len(sigmas))
        sigmas[depths] = UNKNOWN_DEPTH_SIGMA * extents[:, 1:].max(1)
        step[depths] = np.median(extents[:, 0]) - mean.extents[:, 0]
        mean = mean.moved(step)
    return Prior(mean, sigmas)


def _onto_edges(fit: Fit, read: Reader, widen: float) -> Fit:
    """Adjust again, with the picture's edges as well as the corners.

    With a precise log every frame is searched, since the near and partial views that a detector misses say the most.
    """
    flight, estimate, frames = fit.flight, fit.solution.estimate, fit.seen.frame[fit.matches.sighting]
    motion = corrected(flight.motion(estimate.offset, estimate.mount), fit.solution.corrections)
    parts = [fit.matches.rows]
    precise = fit.solution.noise.rotation < MAX_PRECISE_NOISE
    for frame, image in read(range(len(flight.times)) if precise else np.unique(frames).tolist()):
        gates = np.unique(fit.matches.gate if precise else fit.matches.gate[frames == frame])
        if edges := measure_edges(image, flight.camera, flight.readout, estimate, motion, frame, gates, widen):
            parts.append(edges[0])
    start, prior = replace(fit.solution, noise=fit.solution.noise.widened(widen)), _edge_prior(fit)
    solution = adjust(flight, start, prior, joined(parts), EDGE_ITERATIONS, CORNER_WEIGHT)
    return _judged(flight, fit.seen, fit.given, prior, solution, fit.matches)
