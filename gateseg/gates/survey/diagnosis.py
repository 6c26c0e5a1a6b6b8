"""Why a pose log does not fit its recording. Each likely mistake is undone in turn, to see if the log then fits."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from gateseg.core.errors import InputError
from gateseg.gates.survey.alignment import NEAR_OFFSETS, Alignment, Pairs, align, align_any_axes, stillness_cost
from gateseg.gates.survey.estimate import Flight
from gateseg.io.pose_log import Motion, PoseLog

GOOD_COST = 0.25  # of an alignment: below it, nothing is in doubt
MAX_COST = 0.75  # above it, the log does not explain how the gates move in the frames
REMEDY_COST = 0.6  # the share of the cost that undoing a mistake must get below
MIN_IMAGE_MOTION = 0.3  # the `stillness_cost` below which the gates stand still in the frames
MIN_TRAVEL = 0.05  # metres
MAX_CLOCK_ERROR, CLOCK_STEP = 60.0, 0.2  # seconds
OPENING_RANGE = (0.1, 6.0)  # metres that a real gate measures
MAX_SCALE_ERROR = 2.0  # between the gates' size by the log, and as given
MIN_UP_COSINE = 0.3  # between the world's z and the top of the picture, on average
_LENGTH_UNITS = {"millimetres": 1000, "centimetres": 100, "inches": 39.37, "feet": 3.281}


def travel(flight: Flight) -> float:
    """Return how far the body moves during the frames, in the log's units."""
    return float(np.linalg.norm(np.ptp(flight.log.at(flight.times)[0], axis=0)))


def shows_motion(pairs: Pairs | None) -> bool:
    """Tell whether the gates move in the frames."""
    return pairs is not None and stillness_cost(pairs) > MIN_IMAGE_MOTION


def checked_alignment(flight: Flight, pairs: Pairs, mount: np.ndarray, opening: float | None) -> Alignment | None:
    """Align the log, or name its fault. Return None if it does not fit, and no known mistake explains that."""
    if travel(flight) < MIN_TRAVEL:
        raise InputError(
            f"the log shows no motion ({travel(flight):.3f} m), but the gates move in the frames. It may be of "
            "another body, or frozen, or of the time before take-off. Check the log and --time-offset."
        )
    found = align_any_axes(flight.log, pairs, mount)
    if found.cost > GOOD_COST:
        cost, cause = min(_remedies(flight, pairs, mount))
        if cost < REMEDY_COST * min(found.cost, 1):
            raise InputError(cause)
    if found.cost > MAX_COST:
        return None
    _check_scale(found.size, opening)
    return found


def _remedies(flight: Flight, pairs: Pairs, mount: np.ndarray) -> Iterator[tuple[float, str]]:
    """Yield the cost of the log with each mistake undone, and the message for that mistake."""
    log, quaternions = flight.log, flight.log.rotations.as_quat()
    changed: dict[str, PoseLog] = {
        "the log's quaternions are in the order w x y z, not x y z w. Give it a header that names its columns": replace(
            log, rotations=Rotation.from_quat(np.roll(quaternions, -1, 1))
        ),
        "the log's attitudes turn the world into the body. Invert them, so that they turn the body into the world": (
            replace(log, rotations=log.rotations.inv())
        ),
        "the log's positions and attitudes are in different axes: its y is mirrored. Give both in one frame": replace(
            log, positions=log.positions * [1, -1, 1]
        ),
    }
    for cause, other in changed.items():
        yield align(other, pairs, mount).cost, f"{cause}."

    few = Pairs(pairs.times[::4], pairs.centres[::4])
    middle = float(np.median(pairs.times))
    around = np.arange(-MAX_CLOCK_ERROR, MAX_CLOCK_ERROR, CLOCK_STEP)
    offsets = around[(log.times[0] < middle + around) & (middle + around < log.times[-1])]
    rough = align(log, few, mount, np.append(offsets, 0)).offset
    if abs(rough) > NEAR_OFFSETS[-1]:
        shifted = align(log, pairs, mount, rough + NEAR_OFFSETS / 4)
        yield (
            shifted.cost,
            f"the log's clock is {shifted.offset:+.2f} s from the frames'. Add {shifted.offset:.2f} to --time-offset.",
        )


def _check_scale(size: float, opening: float | None) -> None:
    low, high = (opening / MAX_SCALE_ERROR, opening * MAX_SCALE_ERROR) if opening else OPENING_RANGE
    if low <= size <= high:
        return
    errors = {name: abs(np.log(size / (opening or 1) / factor)) for name, factor in _LENGTH_UNITS.items()}
    likeliest = min(errors, key=errors.__getitem__)
    guess = f" They look like {likeliest}." if opening and errors[likeliest] < np.log(1.4) else ""
    raise InputError(
        f"the log's positions are not in metres{', or the given gates have the wrong size' if opening else ''}: by the "
        f"log, the gates are {size:.3g} m across{f', not {opening:.3g}' if opening else ''}.{guess} "
        "Convert them, or name the columns x_mm, ... or x_cm, ..."
    )


def check_up(motion: Motion) -> None:
    """Refuse a world whose z is not up. A track could not be written in it."""
    up = -motion.rotations[:, :, 1].mean(0)
    if up[2] < MIN_UP_COSINE * np.linalg.norm(up):
        axis = ("x", "y", "z", "-x", "-y", "-z")[np.append(up, -up).argmax()]
        raise InputError(
            f"the log's z does not point up: the top of the frames points along {axis}. "
            "Convert the log to a world with z up or, if the camera is on its side or upside down, give --track."
        )
