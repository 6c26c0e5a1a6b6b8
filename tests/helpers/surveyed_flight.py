"""A flight with a noisy, late log, its detections and its pictures, so that tests of the survey depend on no model."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from gateseg.data.recordings.base import Entry
from gateseg.gates.detector import Detection
from gateseg.gates.outputs import CONFIDENCE, CORNERS, SHAPE, SHAPES, VISIBLE
from gateseg.gates.sources.pose_labels import Mount, occluders_of
from gateseg.gates.survey.estimate import Flight
from gateseg.gates.survey.fit import Given, fit_flight
from gateseg.gates.survey.sightings import Sightings, found_in
from gateseg.geometry.camera import Camera
from gateseg.geometry.edges import project_gates
from gateseg.geometry.gates import Gate
from gateseg.geometry.pose import Pose, Shot, rotation
from gateseg.geometry.tracks import Track
from gateseg.io.pose_log import PoseLog

CAMERA = Camera("pinhole", 320, 240, 170, 170, 162, 118)
MOUNT = Mount(position=(0.06, 0, 0.02), tilt_deg=12, yaw_deg=2, roll_deg=-1.5)
LATE = 0.12  # seconds
TIMES = 1.003 + np.arange(110) / 10
GATE = Gate(opening=(1.2, 1.0), border=0.2, depth=0.01, support="none")
LAP_RATE = 0.7  # rad/s


def _place(angle):
    return np.array([5 * np.cos(angle), 3.5 * np.sin(angle), 1.6 + 0.3 * np.sin(2 * angle + 1)])


def _heading(angle):
    return np.arctan2(3.5 * np.cos(angle), -5 * np.sin(angle))


TRACK = Track(
    gate=GATE, gates=[{"position": _place(a), "yaw_deg": np.degrees(_heading(a))} for a in (1.7, 3.2, 4.8, 6.4)]
)
CENTRES = np.array([gate.position for gate in TRACK.gates])


def body(t):
    angle = LAP_RATE * t
    angles = _heading(angle) + 0.4 + 0.25 * np.sin(2.3 * t), 0.2 + 0.15 * np.sin(3.1 * t), 0.4 * np.sin(1.9 * t)
    return Pose(_place(angle), rotation(*angles))


@cache
def pose_rows():
    """The log, in TUM's columns."""
    rng, times = np.random.default_rng(0), np.arange(0, 22, 0.02)
    poses = [body(t) for t in times]
    positions = np.array([pose.position for pose in poses]) + rng.normal(0, 0.01, (len(times), 3))
    turns = Rotation.from_rotvec(rng.normal(0, 0.005, (len(times), 3)))
    attitudes = turns * Rotation.from_matrix([pose.rotation for pose in poses])
    return np.column_stack([times + LATE, positions, attitudes.as_quat()])


def flight(rows=None):
    return Flight(PoseLog.from_rows(pose_rows() if rows is None else rows, "log"), TIMES, CAMERA)


@cache
def true_labels(frame):
    gates = TRACK.openings()
    return project_gates(gates, occluders_of(gates), Shot(CAMERA, body(TIMES[frame]) @ MOUNT.pose))


@cache
def picture(frame):
    """Bright gates on a dark ground. The frame's number is in the first pixel."""
    world, big = (body(TIMES[frame]) @ MOUNT.pose).inverse(), CAMERA.resized((1280, 960))
    image = np.zeros((960, 1280), np.uint8)
    for gate in TRACK.placed():
        inner, outer = (
            world.apply(gate.pose.apply(GATE.rim() * (0, a, b))) for a, b in ((1, 1), (1.6 / 1.2, 1.4 / 1.0))
        )
        for a, b in zip(range(4), (1, 2, 3, 0), strict=True):
            if (bar := np.array([inner[a], inner[b], outer[b], outer[a]]))[:, 2].min() > 0.05:
                cv2.fillConvexPoly(image, (big.project(bar)[0] * 16).round().astype(np.int32), 200, shift=4)
    image = np.repeat(cv2.resize(image, CAMERA.size, interpolation=cv2.INTER_AREA)[..., None] + 20, 3, 2)
    image[0, 0] = frame
    return image


def read(frames):
    return ((frame, picture(frame)) for frame in frames)


def detection(frame, missed=False):
    """Corners that are noisy and 4% too far in, some outliers, and in every fourth frame a false gate."""
    rng, labels = np.random.default_rng(frame), true_labels(frame)
    quads = [] if missed else [quad for quad, seen in zip(labels.corners, labels.visible, strict=True) if seen.all()]
    rows = []
    for quad in quads:
        error = np.ptp(quad, axis=0).mean() * (0.15 if rng.random() < 0.08 else 0.015)
        rows.append((quad - 0.04 * (quad - quad.mean(0)) + rng.normal(0, error, (4, 2)), 0.9))
    square = np.array([[0, 0], [30, 0], [30, 30], [0, 30]]) + rng.uniform(0, 200, 2)
    rows.append((square, 0.8 if frame % 4 == 0 else 0.0))
    outputs = {
        CORNERS: (np.array([[corners for corners, _ in rows]]) + 0.5) / CAMERA.size,
        CONFIDENCE: np.array([[confidence for _, confidence in rows]]),
        VISIBLE: np.ones((1, len(rows), 4)),
        SHAPE: np.eye(len(SHAPES))[None, [0] * len(rows)],
    }
    return Detection(np.zeros((8, 8), np.float32), 0, CAMERA.size, set(), None, None, outputs)


@cache
def sightings():
    return Sightings.collect({frame: found_in(detection(frame), CAMERA) for frame in range(len(TIMES))}, CAMERA)


@cache
def small_survey():
    """What `Survey.fit` returns."""
    entries = [Entry(str(frame), Path(str(frame)), "") for frame in range(len(TIMES))]
    return fit_flight(flight(), sightings(), Given(TRACK, MOUNT.pose)), entries
