"""A survey's figures, with their uncertainties, and what the flight could not determine."""

import math
from typing import Any

import numpy as np

from gateseg.gates.sources.pose_labels import mount_fields
from gateseg.gates.survey.discovery import MIN_SIGHTINGS, discover
from gateseg.gates.survey.estimate import (
    DEPTH,
    GATE_SIZE,
    MOUNT_POSITION,
    MOUNT_ROTATION,
    OFFSET,
    OPENING,
    POSITION,
    RIG_SIZE,
    ROTATION,
)
from gateseg.gates.survey.fit import Fit
from gateseg.gates.survey.matching import corner_errors
from gateseg.gates.survey.results.route import Route

CORRELATION_SECONDS = 0.5  # frames closer than this share their errors, so they count as one
UNDETERMINED = 0.7  # a figure that keeps this share of its prior's deviation was not determined by the flight
MAX_POSITION_SIGMA = 0.15  # of a gate's size
MAX_OFFSET_SIGMA = 0.03  # seconds
MAX_MOUNT_SIGMA = math.radians(1.5)
MIN_UNLISTED_SIGHTINGS = 2 * MIN_SIGHTINGS


def sigmas(fit: Fit) -> np.ndarray:
    """Return the parameters' standard deviations, allowing for errors that neighbouring frames share."""
    times = fit.flight.times[np.unique(fit.seen.frame[fit.matches.sighting])]
    sharing = len(times) / max(len(np.unique(times // CORRELATION_SECONDS)), 1)
    return np.minimum(np.sqrt(np.diag(fit.solution.covariance) * max(sharing, 1)), fit.prior.sigmas)


def errors_by_log(fit: Fit) -> np.ndarray:
    """Return the matched corners' errors before each frame's correction, as `Fit.errors` has them after it."""
    estimate = fit.solution.estimate
    return corner_errors(fit.seen, fit.matches, estimate, fit.flight.motion(estimate.offset, estimate.mount))


def summarise(fit: Fit, route: Route, given_offset: float) -> dict[str, Any]:
    """Return the figures of `survey.json`. Gates are numbered from 1, in the track's order."""
    estimate, noise, spread = fit.solution.estimate, fit.solution.noise, sigmas(fit)
    per_gate, gates = spread[RIG_SIZE:].reshape(-1, GATE_SIZE), []
    for entry, openings in zip(route.track.gates, route.openings, strict=True):
        rows = np.isin(fit.matches.gate, openings)
        gates.append(
            {
                "position": entry.position,
                "yaw_deg": entry.yaw_deg,
                "opening": (entry.gate or route.track.gate).opening,
                "position_sigma": _rounded(np.linalg.norm(per_gate[openings, POSITION], axis=1).min()),
                "yaw_sigma_deg": _rounded(np.degrees(per_gate[openings, ROTATION][:, 2].min())),
                "opening_sigma": _rounded(per_gate[openings, OPENING].min(0)),
                "sightings": int(rows.sum()),
                "residual_px": _rounded(np.nanmedian(fit.errors[rows])) if rows.any() else None,
            }
        )
    return {
        "frames": len(fit.flight.times),
        "time_offset": round(given_offset + estimate.offset, 5),
        "time_offset_sigma": round(float(spread[OFFSET]), 5),
        "mount": {name: _rounded(value) for name, value in mount_fields(estimate.mount).items()},
        "mount_position_sigma": _rounded(spread[MOUNT_POSITION]),
        "mount_rotation_sigma_deg": _rounded(np.degrees(spread[MOUNT_ROTATION])),
        "gates": gates,
        "sightings": len(fit.matches.gate),
        "unexplained": len(fit.unexplained),
        "residual_px": {"by_log": _quantiles(errors_by_log(fit)), "corrected": _quantiles(fit.errors)},
        "log_noise": {"position": _rounded(noise.position), "rotation_deg": _rounded(math.degrees(noise.rotation))},
        "undetermined": _undetermined(fit, route, spread),
        "unlisted_gates": _unlisted(fit),
    }


def _rounded(values: Any) -> Any:
    return np.round(values, 4).tolist()


def _quantiles(errors: np.ndarray) -> dict[str, float]:
    return dict(zip(("median", "p90"), _rounded(np.nanquantile(errors, [0.5, 0.9])), strict=True))


def _undetermined(fit: Fit, route: Route, spread: np.ndarray) -> list[str]:
    notes, loose = [], spread > UNDETERMINED * fit.prior.sigmas
    if spread[OFFSET] > MAX_OFFSET_SIGMA:
        notes.append(f"the time offset (±{1000 * spread[OFFSET]:.0f} ms): turn faster, with a gate in view")
    if (turn := spread[MOUNT_ROTATION].max()) > MAX_MOUNT_SIGMA:
        notes.append(f"the mount's rotation (±{math.degrees(turn):.1f}°): see the gates from more places")
    if axes := [axis for axis, unknown in zip("xyz", loose[MOUNT_POSITION], strict=True) if unknown]:
        notes.append(f"the mount's position along {', '.join(axes)}, which moves the gates too: measure it (--mount)")
    per_gate, loose = spread[RIG_SIZE:].reshape(-1, GATE_SIZE), loose[RIG_SIZE:].reshape(-1, GATE_SIZE)
    for number, openings in enumerate(route.openings):
        best = min(openings, key=lambda opening: per_gate[opening, POSITION].max())
        design, place = fit.solution.estimate.gates[best].gate, per_gate[best, POSITION].max()
        if not np.isin(fit.matches.gate, openings).any():
            notes.append(f"gate {number + 1}: it was never detected, and stays as given")
            continue
        unknown = {
            f"position (±{place:.2f} m)": place > MAX_POSITION_SIGMA * max(design.opening),
            "yaw": loose[best, ROTATION][2],
            "size": loose[best, OPENING].any() and not design.measured,
            "depth": loose[best, DEPTH] and not (fit.given.track or fit.given.design),
            "order and direction, since it was not flown through": number in route.guessed,
        }
        if names := [name for name, holds in unknown.items() if holds]:
            notes.append(f"gate {number + 1}: its {', '.join(names)}")
    if not fit.given.track and not fit.given.design:
        notes.append("the gates' borders, stands and colours, which are placeholders: give their design with --gate")
    return notes


def _unlisted(fit: Fit) -> list[list[float]]:
    """Return the places of what looks like a gate, but is not in the given track."""
    left, estimate, size = fit.unexplained, fit.solution.estimate, fit.given.opening
    if not fit.given.track or not size:
        return []
    found = discover(left, fit.flight.motion(estimate.offset, estimate.mount), size, None, MIN_UNLISTED_SIGHTINGS)
    places = [gate.pose.position for gate in found]
    return [
        place.round(2).tolist() for place in places if np.linalg.norm(estimate.centres - place, axis=1).min() > size
    ]
