"""From fitted gates to a track: their order and direction, by how the drone flew."""

from typing import NamedTuple

import numpy as np

from gateseg.gates.survey.fit import Fit
from gateseg.geometry.gates import Gate, PlacedGate
from gateseg.geometry.pose import Pose
from gateseg.geometry.tracks import Track, TrackGate, euler_deg

PASS_MARGIN = 1.5  # times the opening, within which a crossing of a gate's plane is a pass through it
STACK_SHARE = 0.5  # of a gate's width: one that is this near another, seen from above, stands over it


class Route(NamedTuple):
    """A track, and which of the fit's gates its openings are."""

    track: Track
    openings: list[list[int]]
    """For each gate of the track."""
    guessed: list[int]
    """The places in the track of gates that were not flown through, so that their order and direction are guesses."""


def flown_path(fit: Fit) -> np.ndarray:
    """Return the logged positions from the first frame to the last."""
    log, times = fit.flight.log, fit.flight.times + fit.solution.estimate.offset
    first, last = np.searchsorted(log.times, [times.min(), times.max()])
    return log.positions[max(first - 1, 0) : last + 1]


def route(fit: Fit) -> Route:
    """Return the given track with its gates moved, or else the gates in the order that they were flown."""
    return _moved(fit, fit.given.track) if fit.given.track else _as_flown(fit)


def _entry(placed: PlacedGate) -> TrackGate:
    yaw, pitch, roll = (round(angle, 2) + 0.0 for angle in euler_deg(placed.pose.rotation))
    opening = tuple(round(side, 3) for side in placed.gate.opening)
    design = placed.gate.model_copy(update={"opening": opening, "depth": round(placed.gate.depth, 4)})
    position = tuple(placed.pose.position.round(4).tolist())
    return TrackGate(position=position, yaw_deg=yaw, pitch_deg=pitch, roll_deg=roll, gate=design)


def _moved(fit: Fit, track: Track) -> Route:
    """A gate with several openings takes its pose and size from the one that was seen most."""
    gates = fit.solution.estimate.gates
    counts, entries, openings = np.bincount(fit.matches.gate, minlength=len(gates)), [], list[list[int]]()
    for placed in track.placed():
        first = openings[-1][-1] + 1 if openings else 0
        openings.append(list(range(first, first + len(placed.openings()))))
        best = int(counts[openings[-1]].argmax())
        design = placed.gate.model_copy(update={"opening": gates[first + best].gate.opening})
        within = PlacedGate(design, Pose()).openings()[best].pose
        entries.append(_entry(PlacedGate(design, gates[first + best].pose @ within.inverse())))
    return Route(track.model_copy(update={"gates": entries}), openings, [])


def _passes(gate: PlacedGate, path: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the steps of the path that go through a gate, and whether each goes along its x."""
    local = gate.pose.inverse().apply(path)
    steps = np.flatnonzero((local[:-1, 0] < 0) != (local[1:, 0] < 0))
    before, after = local[steps], local[steps + 1]
    crossings = before + (after - before) * before[:, :1] / (before[:, :1] - after[:, :1])
    through = (np.abs(crossings[:, 1:]) < PASS_MARGIN * np.array(gate.gate.opening) / 2).all(1)
    return steps[through], before[through, 0] < 0


def _as_flown(fit: Fit) -> Route:
    estimate, path = fit.solution.estimate, flown_path(fit)
    eyes = fit.flight.motion(estimate.offset, estimate.mount).positions[fit.seen.frame[fit.matches.sighting]]
    placed, passes, firsts = [], [], []
    for number, gate in enumerate(estimate.gates):
        steps, forwards = _passes(gate, path)
        if len(steps):
            forward, first = forwards[0], steps[0]
        else:  # away from where it was mostly seen, at the closest approach
            forward = np.median(gate.pose.inverse().apply(eyes[fit.matches.gate == number])[:, 0]) < 0
            first = np.linalg.norm(path - gate.pose.position, axis=1).argmin()
        axes = gate.pose.rotation * (1 if forward else np.array([-1, -1, 1]))
        placed.append(PlacedGate(_unstacked(gate, estimate.centres), Pose(gate.pose.position, axes)))
        passes.append(steps[forwards == forward])
        firsts.append(first)
    order = np.argsort(firsts, kind="stable").tolist()
    cyclic = len(order) > 1 and bool((passes[order[0]] > firsts[order[-1]]).any())
    entries = [_entry(placed[number]) for number in order]
    track = Track(gate=fit.given.design or entries[0].gate or placed[0].gate, gates=entries, cyclic=cyclic)
    return Route(track, [[number] for number in order], [n for n, gate in enumerate(order) if not len(passes[gate])])


def _unstacked(gate: PlacedGate, centres: np.ndarray) -> Gate:
    """Return a gate's design, without the stand that would cross a gate below it."""
    offsets = centres - gate.pose.position
    below = (np.linalg.norm(offsets[:, :2], axis=1) < STACK_SHARE * gate.gate.opening[0]) & (offsets[:, 2] < 0)
    return gate.gate.model_copy(update={"support": "none"}) if below.any() else gate.gate
