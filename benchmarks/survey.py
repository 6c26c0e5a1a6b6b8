"""Measure `gateseg survey`, and the labels that `data import` refines.

    python benchmarks/survey.py
    python benchmarks/survey.py --real flight --traced corners.csv

Rendered flights have a noisy log that is late, and are surveyed with no track, gate or mount given. --real is a folder
of images/, poses.txt, camera.yaml and a rough track.yaml, from a camera that looks straight ahead. Each --traced file
has a row for each whole gate of some of its frames: the file's name, and four corners clockwise from the top left.
"""

import argparse
import json
import math
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import flight_bag
import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation

from gateseg.core.images import size_of
from gateseg.gates.sources.footage import Footage
from gateseg.gates.sources.importing import import_footage
from gateseg.gates.survey.command import Survey
from gateseg.geometry.camera import Camera
from gateseg.geometry.pose import Pose, rotation
from gateseg.geometry.tracks import Track
from gateseg.io.images import load_image, save_image
from gateseg.render.raycast.tracer import render

FRAME_RATE, POSE_RATE, READOUT = 15, 100, 0.01
POSITION_NOISE, ROTATION_NOISE = 0.01, math.radians(0.3)  # of each logged pose, along and about each axis
FLIGHTS = {"figure8": (7.0, 0.083, 180), "ellipse": (5.0, 0.137, 120)}  # m/s, seconds by which the log is late, frames
LOST_PX = 30  # a label whose corners are further than this from a traced gate's, on average, is of another gate


def write_flight(folder: Path, track: Track, speed: float, late: float, frames: int, seed: int) -> Pose:
    """Write frames and their log, and return the true mount."""
    rng, flight = np.random.default_rng(seed), flight_bag.Flight(track, speed, flight_bag.CAMERA, READOUT)
    flight.mount = replace(flight.mount, rotation=rotation(*np.radians([2, -1, 1.5])) @ flight.mount.rotation)
    scene, times = flight_bag.hall(track, seed), 1.0037 + np.arange(frames) / FRAME_RATE * 1.001
    for t in times:
        save_image(folder / "images" / f"{t:.4f}.jpg", render(scene, flight.shot(t)))
    rows = []
    for t in np.arange(0, times[-1] + 1, 1 / POSE_RATE):
        body = flight.body(t)
        attitude = Rotation.from_rotvec(rng.normal(0, ROTATION_NOISE, 3)) * Rotation.from_matrix(body.rotation)
        rows.append([t + late, *(body.position + rng.normal(0, POSITION_NOISE, 3)), *attitude.as_quat()])
    np.savetxt(folder / "poses.txt", rows, "%.6f")
    return flight.mount


def against(track: Track, centres: np.ndarray) -> dict:
    """Return the metres from each gate of a track to the surveyed gate that is paired with it."""
    distances = np.linalg.norm(np.array([gate.position for gate in track.gates])[:, None] - centres, axis=2)
    errors = distances[linear_sum_assignment(distances)].round(4).tolist()
    return {"gates": len(track.gates), "found": len(centres), "gate_errors_m": errors}


def rendered(name: str, folder: Path, model: str, seed: int) -> dict:
    track, (speed, late, frames) = Track.load(name), FLIGHTS[name]
    mount = write_flight(folder, track, speed, late, frames, seed)
    survey = Survey(
        path=folder / "images", poses=folder / "poses.txt", camera=flight_bag.CAMERA, readout=READOUT, model=model
    )
    estimate = survey.fit()[0].solution.estimate
    turn = Rotation.from_matrix(estimate.mount.rotation @ mount.rotation.T).magnitude()
    return against(track, estimate.centres) | {
        "opening_error_m": round(float(np.abs(estimate.extents[:, 1:] - track.gate.opening).max()), 4),
        "mount_error_deg": round(math.degrees(turn), 3),
        "mount_error_m": round(float(np.linalg.norm(estimate.mount.position - mount.position)), 4),
        "offset_error_ms": round(1000 * (estimate.offset - late), 2),
    }


def label_errors(labels: dict, traced: Path) -> dict:
    """Compare labels with traced gates. A gate is kept if it has a label, and its corners carry loss."""
    rows, errors = [line.split(",") for line in traced.read_text().split()], []
    for name, *cells in rows:
        corners, (found, valid) = np.array(cells, float).reshape(4, 2), labels[Path(name).stem]
        if found is not None and len(found.corners):
            distances = np.nan_to_num(np.linalg.norm(found.corners - corners, axis=2), nan=math.inf)
            best = distances[distances.mean(1).argmin()]
            columns, lines = corners.round().astype(int).T
            supervised = valid is None or valid[lines.clip(0, len(valid) - 1), columns].mean() >= 0.5
            errors += [best] if best.mean() < LOST_PX and supervised else []
    median, p90 = np.percentile(errors, [50, 90]).round(2).tolist()
    return {"traced": len(rows), "kept": len(errors), "median_px": median, "p90_px": p90}


def real(folder: Path, traced: list[Path], model: str, scratch: Path) -> dict:
    images, track = folder / "images", Track.load(folder / "track.yaml")
    camera = Camera.load(folder / "camera.yaml", size=size_of(load_image(min(images.iterdir()))))
    inputs = {"path": images, "poses": folder / "poses.txt", "camera": camera}
    estimate = Survey(**inputs, model=model).fit()[0].solution.estimate
    result = {"survey": against(track, estimate.centres) | {"offset_s": round(estimate.offset, 3)}}
    for kind, more in {"refined": {"refine_model": model}, "as given": {"refine": False}}.items() if traced else ():
        dataset = import_footage(Footage(**inputs, track=track, mount="0,0,0,0", **more), scratch / kind, workers=1)
        labels = {name.removesuffix(".jpg"): (s.labels, s.valid) for s in dataset for name in [s.name]}
        result[kind] = {path.name: label_errors(labels, path) for path in traced}
        result[kind]["unlabelled_frames"] = sum(found is None for found, _ in labels.values())
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--real", type=Path)
    parser.add_argument("--traced", type=Path, nargs="*", default=[])
    parser.add_argument("--rendered", nargs="*", choices=FLIGHTS, default=list(FLIGHTS))
    parser.add_argument("--model", default="general-large")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for number, name in enumerate(args.rendered):
            print(name, json.dumps(rendered(name, Path(scratch, name), args.model, args.seed + number)), flush=True)
        if args.real:
            print("real", json.dumps(real(args.real, args.traced, args.model, Path(scratch))))
    print(f"{time.process_time():.0f} CPU seconds")


if __name__ == "__main__":
    main()
