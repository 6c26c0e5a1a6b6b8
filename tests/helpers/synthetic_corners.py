"""Detections that are computed from geometry, with errors like a network's, so that a test depends on no model."""

import numpy as np

from gateseg.gates.detector import Detection
from gateseg.gates.outputs import CONFIDENCE, CORNERS, SHAPE, SHAPES, VISIBLE
from gateseg.geometry.camera import Camera

CAMERA = Camera.load("fpv").resized((640, 360))


def corners_of(gate, camera_pose):
    return CAMERA.project(camera_pose.inverse().apply(gate.nearest_corners(camera_pose.position)))[0]


def noise(corners, draws, share=0.03):
    """Turn 11 normal draws into errors of each corner, and of the whole gate's place and size."""
    side = np.linalg.norm(corners - np.roll(corners, 1, 0), axis=1).mean()
    common = 0.7 * draws[8:10] + 1.3 * draws[10] * (corners - corners.mean(0)) / side
    return share * np.hypot(side, 50) * (draws[:8].reshape(4, 2) + common)


def detection(
    quads, time, shape="rectangle", visible=(True,) * 4, opening=None, gravity=None, size=CAMERA.size, confidence=0.9
):
    outputs = {
        CORNERS: (np.reshape(quads, (1, -1, 4, 2)) + 0.5) / CAMERA.size,
        CONFIDENCE: np.full((1, len(quads)), confidence),
        VISIBLE: np.tile(np.array(visible, float), (1, len(quads), 1)),
        SHAPE: np.eye(len(SHAPES))[None, [SHAPES.index(shape)] * len(quads)],
    }
    return Detection(np.zeros((1, 1), np.float32), time, size, set(), CAMERA, opening, outputs, gravity)


def film(flight, track, rng, rate=50, share=0.03, delay=0.0, **more):
    """Yield a flight's detections and each one's gate, or None for a false one. `delay` makes their times late.

    Errors last for some frames. One gate in ten is missed, one in thirty has a wild corner, and false gates appear.
    """
    gates = track.placed()
    draws, kept = rng.normal(size=(len(gates), 11)), np.exp(-1 / rate / 0.1)
    for time in np.arange(0.05, flight.times[-1] - 0.05, 1 / rate):
        draws = kept * draws + np.sqrt(1 - kept**2) * rng.normal(size=draws.shape)
        pose, quads, truth = flight.shot(CAMERA, time).pose, [], []
        for number, gate in enumerate(gates):
            corners, sight = corners_of(gate, pose), gate.pose.position - pose.position
            inside = ((corners > 0) & (corners < CAMERA.size)).all(1).sum()
            facing = abs(sight @ gate.pose.rotation[:, 0]) / np.linalg.norm(sight)
            if inside >= 2 and np.isfinite(corners).all() and facing > 0.35 and rng.random() > 0.1:
                corners = corners + noise(corners, 0.8 * draws[number] + 0.6 * rng.normal(size=11), share)
                corners[rng.integers(4)] += (rng.random() < 1 / 30) * rng.normal(0, 0.25, 2) * np.ptp(corners, axis=0)
                quads, truth = [*quads, corners], [*truth, number]
        if rng.random() < 0.1:
            square = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * rng.uniform(10, 50, 2)
            quads, truth = [*quads, square + rng.uniform(0.2, 0.8, 2) * CAMERA.size], [*truth, None]
        yield detection(quads, time + delay, **more), truth
