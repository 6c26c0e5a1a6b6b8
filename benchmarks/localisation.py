"""How well the localiser and the tracker do on rendered races and, if one is given, on a real flight."""

import argparse
import json
import time
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.stats import chi2

from gateseg import Camera, Detection, Detector, Localizer, Tracker
from gateseg.data.recordings.stills import Images
from gateseg.gates.localisation.simulation import MOUNT, RaceFlight, surveyed
from gateseg.geometry.tracks import Track
from gateseg.io.pose_log import read_pose_file
from gateseg.racing.policy.closed_loop import EXPOSURE, RAYS_PER_PIXEL, READOUT
from gateseg.racing.policy.race_hall import RaceHall
from gateseg.render.raycast.tracer import render

RACES = {"figure8": (4.5, 3), "split-s": (9.0, 2)}  # seconds a lap, as the policies fly them, and laps
FRAME_RATE, FRAME_SIZE = 50, (456, 256)
LATENCY, CLOCK_ERROR = 0.04, 0.005  # s until a frame arrives, and the standard deviation of its clock's offset
SAME_GATE = 0.5  # a detection is the gate whose corners are nearest to it, if within this share of the side
START_ERROR = 0.2  # m, along each axis, of the track's `start`
RECOVERED_METRES = 0.25
REGION = chi2.ppf(0.95, 3)


@dataclass
class Film:
    """A rendered race, after the detector."""

    track: Track
    flight: RaceFlight
    camera: Camera
    detections: list[Detection]
    truth: list[list[int | None]]
    black: Detection


def true_gates(track: Track, flight: RaceFlight, camera: Camera, detection: Detection) -> list[int | None]:
    """Return which gate each detection is, by its corners in the picture, or None for a false one."""
    pose, truth = flight.body(detection.time) @ MOUNT, []
    points = np.concatenate([gate.nearest_corners(pose.position) for gate in track.placed()])
    quads = camera.project(pose.inverse().apply(points))[0].reshape(-1, 4, 2)
    turns = np.array([np.roll(quads, turn, 1) for turn in range(4)])
    for gate in detection.gates:
        side = np.linalg.norm(gate.corners - np.roll(gate.corners, 1, 0), axis=1).mean()
        seen = gate.visible if gate.visible.any() else ~gate.visible
        misses = np.nan_to_num(np.linalg.norm(turns - gate.corners, axis=3)[..., seen].mean(2), nan=np.inf).min(0)
        truth.append(int(misses.argmin()) if misses.min() < SAME_GATE * side else None)
    return truth


def film(name: str, model: str | None, hall: int) -> Film:
    track, camera = Track.load(name), Camera.load("fpv").resized(FRAME_SIZE)
    flight, detector = RaceFlight(track, *RACES[name]), Detector(model, camera, track.gate.opening, threads=1)
    scene, detections = RaceHall(track.placed(), hall).scene(track.placed()), []
    for moment in np.arange(0.05, flight.times[-1] - 0.05, 1 / FRAME_RATE):
        frame = render(scene, flight.shot(camera, moment, EXPOSURE, READOUT), RAYS_PER_PIXEL)
        detections.append(replace(detector(frame, moment), mask=np.empty((0, 0))))
    truth = [true_gates(track, flight, camera, detection) for detection in detections]
    return Film(track, flight, camera, detections, truth, detector(np.zeros_like(frame)))


def replay(
    film: Film, seed: list[int], inertial: bool = True, blackout: bool = False, start: bool = True
) -> dict[str, list[float]]:
    """Localise with a fresh IMU, survey and clock error, and no given pose. Frames count from the first fix on."""
    rng, flight = np.random.default_rng(seed), film.flight
    samples, clock = flight.imu(rng), rng.normal(0, CLOCK_ERROR) * inertial
    track = surveyed(film.track, rng)
    hover = flight.path(0) + rng.normal(0, START_ERROR, 3) if start else np.array([1e3, 1e3, 1])
    localizer, tracker = Localizer(track.model_copy(update={"start": tuple(hover)}), film.camera, MOUNT), Tracker()
    localizer.warm_up()
    dark, fed = rng.uniform(4, flight.times[-1] - 4) if blackout else np.inf, 0
    found: dict[str, list[float]] = {"first_fix": [], "recovery": []}

    def note(**values: float) -> None:
        for name, value in values.items():
            found.setdefault(name, []).append(value)

    for detection, truth in zip(film.detections, film.truth, strict=True):
        moment = detection.time
        if dark <= moment < dark + 1:
            detection, truth = film.black, [None] * len(film.black.gates)
        late, arrived = replace(detection, time=moment + clock), np.searchsorted(samples[:, 0], moment + LATENCY)
        vars(late)["gates"], new, fed = detection.gates, samples[fed:arrived], arrived  # reading gates is not timed
        started = time.thread_time()
        if inertial:
            localizer.add_imu(new[:, 0], new[:, 1:4], new[:, 4:])
        tracker(late)
        estimate = localizer(late)
        note(ms=1000 * (time.thread_time() - started))
        if not found["first_fix"]:
            if estimate.lost:
                continue
            note(first_fix=moment)
        note(lost=estimate.lost)
        for named, true in zip(estimate.gates, truth, strict=True):
            if named is not None:
                note(right=named == true)
            if true is not None:
                note(named=named == true)
        if not estimate.pose:
            continue
        body = flight.body(estimate.time)
        error = body.position - estimate.pose.position
        note(error=np.linalg.norm(error), inside=error @ np.linalg.solve(estimate.covariance[:3, :3], error) < REGION)
        note(speed=np.linalg.norm(flight.path(estimate.time, 1) - estimate.velocity))
        note(angle=np.degrees(np.arccos(min((np.sum(body.rotation * estimate.pose.rotation) - 1) / 2, 1))))
        if moment > flight.times[-1] / 2:
            note(late_error=found["error"][-1])
        if not estimate.lost:
            note(fixed_error=found["error"][-1])
        is_back = (
            not estimate.lost and found["error"][-1] < RECOVERED_METRES and any(n is not None for n in estimate.gates)
        )
        if moment >= dark + 1 and is_back and not found["recovery"]:
            note(recovery=moment - dark - 1)
    return found | {name: found[name] or [np.inf] for name in ("first_fix", "recovery")}


def rms(values: list[float]) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def pooled(runs: list[dict[str, list[float]]], name: str) -> list[float]:
    return [value for run in runs for value in run.get(name, [])] or [np.nan]


def summary(runs: list[dict[str, list[float]]]) -> dict[str, float]:
    return {
        "rms_m": rms(pooled(runs, "error")),
        "worst_run_rms_m": max(rms(pooled([run], "error")) for run in runs),
        "second_half_rms_m": rms(pooled(runs, "late_error")),
        "rms_m_while_not_lost": rms(pooled(runs, "fixed_error")),
        "rms_deg": rms(pooled(runs, "angle")),
        "rms_m_s": rms(pooled(runs, "speed")),
        "names_right": np.mean(pooled(runs, "right")),
        "true_detections_named": np.mean(pooled(runs, "named")),
        "inside_95": np.mean(pooled(runs, "inside")),
        "lost": np.mean(pooled(runs, "lost")),
        "slowest_first_fix_s": max(pooled(runs, "first_fix")),
        "mean_ms": np.mean(pooled(runs, "ms")),
        "p99_ms": np.percentile(pooled(runs, "ms"), 99),
    }


def single_frames(films: list[Film]) -> dict[str, float]:
    """Score the tracker's identities, and each gate's own pose."""
    kept, inside, errors, ambiguous, seconds = [], [], [], [], 0.0
    for one in films:
        tracker, last, gates = Tracker(), {}, one.track.placed()
        for detection, truth in zip(one.detections, one.truth, strict=True):
            fresh, started = replace(detection), time.thread_time()
            _ = fresh.gates
            seconds += time.thread_time() - started
            camera = one.flight.body(detection.time) @ MOUNT
            for tracked, true in zip(tracker(detection), truth, strict=True):
                if true is None or truth.count(true) > 1:
                    continue
                if true in last and detection.time - last[true][0] <= tracker.max_gap:
                    kept.append(tracked.id == last[true][1])
                last[true] = detection.time, tracked.id
                if pose := tracked.gate.pose:
                    place = camera.inverse().apply(gates[true].nearest_corners(camera.position).mean(0))
                    error = place - pose.position
                    inside.append(error @ np.linalg.solve(pose.covariance[:3, :3], error) < REGION)
                    errors.append(np.linalg.norm(error) / np.linalg.norm(place))
                    ambiguous.append(pose.ambiguous)
    return {
        "frames_with_a_gate": np.mean([any(n is not None for n in truth) for one in films for truth in one.truth]),
        "identities_kept": np.mean(kept),
        "pose_median_error_of_range": np.median(errors),
        "pose_inside_95": np.mean(inside),
        "pose_ambiguous": np.mean(ambiguous),
        "ms_a_gate": 1000 * seconds / sum(len(truth) for one in films for truth in one.truth),
    }


def race(films: list[Film], draws: int, seed: int) -> dict[str, dict[str, float]]:
    def runs(count: int, **conditions: bool) -> list[dict[str, list[float]]]:
        return [replay(one, [seed, n, draw], **conditions) for n, one in enumerate(films) for draw in range(count)]

    recoveries = np.array(pooled(dark := runs(draws, blackout=True), "recovery"))
    return {
        "with an IMU": summary(runs(draws)),
        "after a second of black": {
            "runs": len(recoveries),
            "recovered": int(np.isfinite(recoveries).sum()),
            "median_s": np.median(recoveries),
            "slowest_s": recoveries.max(),
            "rms_m": rms(pooled(dark, "error")),
        },
        "start unknown": summary(runs(1, start=False)),
        "corners alone": summary(runs(1, inertial=False)),
        "single frames": single_frames(films),
    }


def detect_real(folder: Path, model: str | None) -> list[Detection]:
    recording, detector = Images(folder / "images"), Detector(model, threads=1)
    return [detector(sample.image, entry.time) for entry, sample in recording.read(recording.entries([]), [])]


def real_flight(folder: Path, detections: list[Detection]) -> dict[str, float]:
    """Compare with the pose log, of a body whose camera looks straight ahead. Neither it nor the track is corrected."""
    camera = Camera.load(folder / "camera.yaml", size=detections[0].frame_size)
    log, localizer = read_pose_file(folder / "poses.txt"), Localizer(folder / "track.yaml", camera)
    counts, errors, angles = Counter(frames=len(detections)), [], []
    for detection in detections:
        estimate = localizer(detection)
        counts.update(with_a_detection=bool(detection.gates), with_a_fix=not estimate.lost)
        if not estimate.lost:
            (position,), attitude = log.at(np.array([detection.time]))
            errors.append(np.linalg.norm(position - estimate.pose.position))
            angles.append(np.degrees((attitude.inv() * Rotation.from_matrix(estimate.pose.rotation)).magnitude()[0]))
    if not errors:
        return dict(counts)
    figures = {"median_m": np.median(errors), "rms_m": rms(errors), "over_1_m": int(np.sum(np.array(errors) > 1))}
    return dict(counts) | figures | {"median_deg": np.median(angles)}


def show(title: str, figures: dict[str, float]) -> None:
    print(f"{title}: {json.dumps({name: round(float(value), 4) for name, value in figures.items()})}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "flight", nargs="?", type=Path, help="a folder with images/, poses.txt, camera.yaml, track.yaml"
    )
    parser.add_argument("--model")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--halls", type=int, default=2, help="for each track")
    parser.add_argument("--draws", type=int, default=4, help="of the IMU's, survey's and clock's errors, in each hall")
    args = parser.parse_args()
    for name in RACES:
        films = [film(name, args.model, args.seed * args.halls + hall) for hall in range(args.halls)]
        for title, figures in race(films, args.draws, args.seed).items():
            show(f"{name}, {title}", figures)
    if args.flight:
        show("real flight, corners alone", real_flight(args.flight, detect_real(args.flight, args.model)))
    print(f"{time.process_time():.0f} CPU-seconds")


if __name__ == "__main__":
    main()
