"""Finding the drone in a track whose gates look alike: a filter for each gate that a detection may be."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gateseg.gates.localisation.correction import SEEN
from gateseg.gates.localisation.filter import Course, Filter
from gateseg.gates.localisation.gate_pose import solve_pose
from gateseg.geometry.camera import Camera
from gateseg.geometry.pose import Pose, rotation

MAX_HYPOTHESES = 20
MIN_SEED_CORNERS = 3
SEED_SECONDS = 0.1  # the least between two frames that hypotheses are started from
SEED_TURN, SEED_SHIFT = 0.4, 0.3  # a new one's error: rad about its gate, and a share of the range
# Scores are log probabilities.
NEW_SCORE, DROP_SCORE, MIN_LEAD = -3.0, -12.0, 4.0  # against the best one; and the best one's over the rest
EVIDENCE_SECONDS = 0.1  # frames that are closer than this repeat each other's errors, and count for less
BACK_SCORE, WRONG_WAY_RATE = -1.5, -3.0  # for starting behind a gate, and for each second of facing a gate's back
TILT_SPREAD = 0.6  # rad, of the thrust from the vertical
ELSEWHERE = 0.05  # the probability that the drone is not where it was expected
FLOOR_SCORE = -4.0  # for a pose below the floor
MIN_DETECTIONS = 3  # that a hypothesis must have named
SAME_ATTITUDE = 0.35  # rad between two hypotheses that name the same gates, and so are one
_QUARTER_TURNS = np.array([rotation(roll=turn * math.pi / 2) for turn in range(4)])
_ABOUT_FACE = np.diag([-1.0, -1.0, 1.0])


class Expectation(NamedTuple):
    """Where the drone probably is."""

    pose: Pose
    metres: float
    radians: float


@dataclass
class Hypothesis:
    """A filter, and the evidence for it."""

    filter: Filter
    score: float
    named: list[int] = field(default_factory=list)
    """In the last frame."""
    detections: int = 0
    gates: set[int] = field(default_factory=set)


class Search:
    """The hypotheses, the best first."""

    def __init__(self, course: Course, camera: Camera) -> None:
        self.course, self.camera = course, camera
        self.hypotheses: list[Hypothesis] = []
        self._seeded = -math.inf
        extent = np.ptp(course.landmarks["centre"], axis=0) + course.side * np.array([8, 8, 3])
        self._volume = float(extent.prod())

    def update(
        self, detections: np.ndarray, time: float, interval: float, samples: np.ndarray, expected: Expectation | None
    ) -> Hypothesis | None:
        """Take in a frame, `interval` seconds after the last. Return a hypothesis once it leads all others."""
        sizes = np.linalg.norm(detections[:, 0, :3] - detections[:, 2, :3], axis=1)
        sizes = np.nan_to_num(sizes) * (detections[..., SEEN].sum(1) >= MIN_SEED_CORNERS)
        lead = int(sizes.argmax()) if sizes.any() else None
        weight = min(interval / EVIDENCE_SECONDS, 1)
        for hypothesis in self.hypotheses:
            self._advance(hypothesis, detections, time, samples, weight)
            if lead is not None and hypothesis.named[lead] >= 0:
                gate = self.course.openings[hypothesis.named[lead]]
                hypothesis.score += (
                    gate.shows_back(hypothesis.filter.pose.position) * WRONG_WAY_RATE * min(interval, 0.3)
                )
        best = max(self.hypotheses, key=lambda one: one.score, default=None)
        if lead is not None and (not best or best.named[lead] < 0) and abs(time - self._seeded) >= SEED_SECONDS:
            self._seeded = time
            seeds = self._seeds(detections[lead], time, samples, expected)
            for seed in seeds:
                self._advance(seed, detections, time, samples, weight)
            top = max((seed.score for seed in seeds), default=0.0)
            for seed in seeds:
                seed.score += (best.score + NEW_SCORE if best else 0) - top
            self.hypotheses += [seed for seed in seeds if seed.detections]
        self._prune()
        if not self.hypotheses:
            return None
        best, *others = self.hypotheses
        leads = not others or others[0].score <= -MIN_LEAD
        return best if leads and best.detections >= MIN_DETECTIONS and max(best.named, default=-1) >= 0 else None

    def _advance(
        self, one: Hypothesis, detections: np.ndarray, time: float, samples: np.ndarray, weight: float
    ) -> None:
        one.filter.propagate(samples, time + one.filter.time_offset)
        one.named, odds = one.filter.correct(detections, time)
        found = [number for number in one.named if number >= 0]
        one.score, one.detections = one.score + weight * odds, one.detections + len(found)
        one.gates.update(found)

    def _prune(self) -> None:
        """Drop the unlikely, those that have drifted off the track, and those that repeat a better one."""
        reach = self._volume ** (1 / 3)
        ranked = sorted(
            (one for one in self.hypotheses if one.filter.deviations()[0] < reach), key=lambda one: -one.score
        )
        top, self.hypotheses = ranked[0].score if ranked else 0.0, []
        for one in ranked[:MAX_HYPOTHESES]:
            one.score -= top
            twins = (other for other in self.hypotheses if other.named == one.named and max(one.named, default=-1) >= 0)
            if one.score > DROP_SCORE and not any(
                _angle(other.filter.pose.rotation, one.filter.pose.rotation) < SAME_ATTITUDE for other in twins
            ):
                self.hypotheses.append(one)

    def _seeds(
        self, corners: np.ndarray, time: float, samples: np.ndarray, expected: Expectation | None
    ) -> list[Hypothesis]:
        """Return the likeliest poses from which a detection is one of the gates, from either side and at any bank."""
        course, pixels = self.course, self.camera.project(corners[:, :3])[0]
        designs: dict[tuple[str, tuple[float, float]], list[Pose]] = {}
        for one in course.openings:
            designs.setdefault((one.gate.shape, one.gate.opening), []).append(one.pose)
        blocks = []
        for (shape, (width, height)), poses in designs.items():
            centres = np.repeat([pose.position for pose in poses], 2, 0)
            faces = np.array([face for pose in poses for face in (pose.rotation, pose.rotation @ _ABOUT_FACE)])
            for turn in range(4):
                opening = (height, width) if turn % 2 else (width, height)
                if found := solve_pose(self.camera, pixels, [opening], shape, corners[:, SEEN] > 0):
                    for seen in found, *found.alternatives:
                        body = (course.mount @ Pose(seen.position, seen.rotation @ _QUARTER_TURNS[turn])).inverse()
                        backs = np.arange(len(faces)) % 2
                        blocks.append((centres + faces @ body.position, faces @ body.rotation, centres, backs))
        if not blocks:
            return []
        positions, attitudes, centres, backs = map(np.concatenate, zip(*blocks, strict=True))
        recent = samples[np.abs(samples[:, 0] - time) < SEED_SECONDS, 4:]
        force = recent.mean(0) if recent.any() else course.rig["thrust"][0]
        tilts = np.arccos((attitudes[:, 2] @ force / np.linalg.norm(force)).clip(-1, 1))
        ranges = np.linalg.norm(positions - centres, axis=1)
        scores = (
            BACK_SCORE * backs - (tilts / TILT_SPREAD) ** 2 / 2 + FLOOR_SCORE * (positions[:, 2] < -SEED_SHIFT * ranges)
        )
        if expected:
            near = _density(
                np.linalg.norm(positions - expected.pose.position, axis=1),
                np.hypot(expected.metres, SEED_SHIFT * ranges),
            )
            alike = _density(_angle(attitudes, expected.pose.rotation), np.hypot(expected.radians, SEED_TURN))
            scores += np.log(ELSEWHERE + near * self._volume * np.maximum(alike * 8 * math.pi**2, ELSEWHERE))
        return [
            Hypothesis(
                Filter(
                    course,
                    time,
                    Pose(positions[n], attitudes[n]),
                    SEED_SHIFT * ranges[n],
                    SEED_TURN,
                    centres[n],
                    len(recent) > 0,
                ),
                float(scores[n]),
            )
            for n in np.argsort(-scores)[:MAX_HYPOTHESES]
            if scores[n] > scores.max() + DROP_SCORE
        ]


def _angle(these: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the angle between rotation matrices."""
    return np.arccos((((these * other).sum((-2, -1)) - 1) / 2).clip(-1, 1))


def _density(distance: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """Return an isotropic normal distribution's density in three dimensions."""
    return np.exp(-((distance / deviation) ** 2) / 2) / (math.tau * deviation**2) ** 1.5
