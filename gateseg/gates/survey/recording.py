"""A survey of one recording: which frames it looks at, and their detections."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gateseg.core.errors import InputError
from gateseg.core.images import size_of
from gateseg.core.progress import log, track
from gateseg.data.recordings.base import Entry, Recording
from gateseg.data.recordings.stills import Imported
from gateseg.gates.sources.pose_labels import occluders_of
from gateseg.gates.survey.estimate import Flight
from gateseg.gates.survey.fit import Fit, Given, fit_flight
from gateseg.gates.survey.labelling import RefinedLabeller, Surveyed, load_detector
from gateseg.gates.survey.sightings import Found, Sightings, found_in

DEFAULT_MODEL = "general-large"
MAX_FRAMES = 900  # that are fitted to, however long the flight
MIN_FRAME_RATE = 10.0  # of those, so that a gate can be followed from one to the next
RUN_FRAMES = 15  # of a flight that is too long even so, runs of this many are taken


def choose_frames(times: np.ndarray) -> np.ndarray:
    """Return the numbers of the frames to fit to."""
    if len(times) <= MAX_FRAMES:
        return np.arange(len(times))
    most = max(int(1 / MIN_FRAME_RATE / max(float(np.median(np.diff(times))), 1e-4) + 0.05), 1)
    numbers = np.arange(0, len(times), min(math.ceil(len(times) / MAX_FRAMES), most))
    if len(numbers) <= MAX_FRAMES:
        return numbers
    starts = np.linspace(0, len(numbers) - RUN_FRAMES, MAX_FRAMES // RUN_FRAMES).astype(int)
    return numbers[np.unique(starts[:, None] + np.arange(RUN_FRAMES))]


def survey_recording(
    recording: Recording, entries: Sequence[Entry], flight: Flight, given: Given, model: Path
) -> tuple[Fit, list[Entry], dict[int, Found]]:
    """Fit to the `entries`, which have the flight's times. Also return the frames that it took, and their gates."""
    chosen = choose_frames(flight.times)
    entries, flight = [entries[number] for number in chosen], replace(flight, times=flight.times[chosen])
    numbers, skipped = {entry: number for number, entry in enumerate(entries)}, list[str]()

    def read(frames: Sequence[int]) -> Iterator[tuple[int, np.ndarray]]:
        for entry, sample in recording.read([entries[frame] for frame in frames], skipped):
            try:
                if not isinstance(recording, Imported):  # a dataset's frames may have been stretched
                    flight.camera.check_frame(size_of(sample.image))
            except InputError as error:
                skipped.append(f"{entry.path}: {error}")
            else:
                yield numbers[entry], sample.image

    detector = load_detector(model)
    pictures = track(read(range(len(entries))), f"detecting gates in {recording.path.name}", len(entries))
    found = {frame: found_in(detector(image), flight.camera) for frame, image in pictures}
    if not found:
        raise InputError(skipped[0] if skipped else f"{recording.path}: none of its frames can be read.")
    try:
        fit = fit_flight(flight, Sightings.collect(found, flight.camera), given, read)
    except InputError as error:
        raise InputError(f"{recording.path}: {error}") from None
    return fit, entries, found


def refined_labellers(
    recording: Recording, entries: Sequence[Entry], flight: Flight, given: Given, model: Path
) -> list[RefinedLabeller]:
    """Survey a recording, and return a labeller for each of the `entries`."""
    try:
        fit, fitted, found = survey_recording(recording, entries, flight, given, model)
    except InputError as error:
        raise InputError(f"{error} To take the figures as they are: --no-refine ('refine: false').") from None
    solution, estimate = fit.solution, fit.solution.estimate
    if len(fit.matches.gate):
        moves = np.linalg.norm(estimate.centres - fit.prior.mean.centres, axis=1)
        message = "%s: %d detections move the time offset by %+.3f s, and the gates by up to %.2f m."
        log.info(message, recording.path, len(fit.matches.gate), estimate.offset, moves.max())
    else:
        log.warning(
            "%s: no detection confirms the track, so frames with a gate in view stay unlabelled. Give a detector "
            "that finds these gates (--refine-model), or take the figures as they are (--no-refine).",
            recording.path,
        )
    occluders, covariances = occluders_of(estimate.gates), solution.gate_covariances()
    shared = Surveyed(flight.camera, flight.readout, estimate, solution.noise, covariances, occluders, model)
    motion = replace(flight, log=fit.flight.log).motion(estimate.offset, estimate.mount)  # by the smoothed log
    known = {fitted[n]: gates for n, gates in found.items()}
    return [RefinedLabeller(shared, motion.take([n]), known.get(entry)) for n, entry in enumerate(entries)]
