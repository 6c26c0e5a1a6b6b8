"""Finding the drone in a track whose gates look alike: a filter for each gate that a detection may be."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gateseg.gates.localisation.association import MIN_CORNERS
from gateseg.gates.localisation.filter import Course, Filter
from gateseg.gates.localisation.gate_pose import solve_pose
from gateseg.gates.localisation.measurement import ERROR_SCALE, SEEN
from gateseg.gates.localisation.propagation import MAX_SAMPLE_GAP
from gateseg.geometry.camera import Camera
from gateseg.geometry.pose import Pose, rotation

MAX_HYPOTHESES, MAX_SEEDS = 20, 28
SEED_SECONDS = 0.1  # the least between two frames that hypotheses are started from
SEED_TURN, SEED_SHIFT = 0.4, 0.3  # a new one's error: rad about its gate, and a share of the range
# Scores are log probabilities.
DROP_SCORE, MIN_LEAD = -10.0, 5.0  # against the best one; and the best one's over the rest
EVIDENCE_SECONDS = 0.1  # frames that are closer than this repeat each other's errors, and count for less
NEW_VIEW = 0.2  # change in the logarithm of the nearest gate's size, that makes a view another
REPEAT_DECAY = 2.0  # how fast a view's weight falls with the weight that it has had
REPEAT_ODDS = 5.0  # the most for each gate of a repeated view, which says whether it fits but not how well
BACK_SCORE, WRONG_WAY_RATE = -1.5, -3.0  # for starting behind a gate, and for each second of facing a gate's back
TILT_SPREAD = 0.6  # rad, of the thrust from the vertical
ELSEWHERE = 0.03  # the probability that the drone is not where it was expected
HEIR_SHARE = 0.3  # of a hypothesis's probability, that a new one must take to count its gates as its own
FLOOR_SCORE = -4.0  # for a pose below the floor
MIN_DETECTIONS = 4  # that a hypothesis must have named, less the frames in which it named none
MAX_WITNESS_ERROR = 1.3  # the `ERROR_SCALE` of a detection that can vouch for a hypothesis: a confidence of 0.8
MAX_CONTINUED_ERROR = 2.0, 0.9  # gate sides and rad, beyond which a hypothesis's earlier gates no longer vouch for it
SAME_ATTITUDE = 0.35  # rad between two hypotheses that name the same gates, and so are one
ROTATION_VOLUME, ANY_ATTITUDE = 8 * math.pi**2, 2.5  # rad³ of all attitudes; the error in rad that leaves any as likely
_QUARTER_TURNS = np.array([rotation(roll=turn * math.pi / 2) for turn in range(4)])
_ABOUT_FACE = np.diag([-1.0, -1.0, 1.0])


class Expectation(NamedTuple):
    """Where the drone probably is."""

    pose: Pose
    metres: float
    radians: float
    score: float = 0.0
    gates: frozenset[int] = frozenset()


@dataclass
class Hypothesis:
    """A filter, and the evidence for it."""

    filter: Filter
    score: float
    gates: frozenset[int] = frozenset()
    """Those that it has named, and followed since."""
    named: list[int] = field(default_factory=list)
    """In the last frame."""
    detections: int = 0
    deviations: tuple[float, float] = (0.0, 0.0)
    """Before the last frame."""

    def expectation(self) -> Expectation:
        """Return where a new hypothesis would continue it. One that an IMU holds steady needs none to."""
        metres, radians = self.filter.deviations()
        steady = self.filter.inertial and metres < MAX_CONTINUED_ERROR[0] * self.filter.course.side
        return Expectation(self.filter.pose, math.inf if steady else metres, radians, self.score, self.gates)


class Search:
    """The hypotheses, the best first."""

    def __init__(self, course: Course, camera: Camera) -> None:
        self.course, self.camera = course, camera
        self.hypotheses: list[Hypothesis] = []
        self._seeded = -math.inf
        self._view_size, self._view_gates, self._view_weight = math.inf, 0, 0.0
        extent = np.ptp(course.landmarks["centre"], axis=0) + course.side * np.array([8, 8, 3])
        self._volume = float(extent.prod())

    def update(
        self, detections: np.ndarray, time: float, interval: float, samples: np.ndarray, start: Expectation | None
    ) -> Hypothesis | None:
        """Take in a frame, `interval` seconds after the last. Return a hypothesis once it leads all others."""
        sizes = np.linalg.norm(detections[:, 0, :3] - detections[:, 2, :3], axis=1)
        sizes = np.nan_to_num(sizes) * (detections[..., SEEN].sum(1) >= MIN_CORNERS)
        lead = int(sizes.argmax()) if sizes.any() else None
        weight = min(interval / EVIDENCE_SECONDS, 1)
        for one in self.hypotheses:
            self._propagate(one, samples, time)
        inertial = bool(len(samples)) and samples[0, 0] - MAX_SAMPLE_GAP < time < samples[-1, 0] + MAX_SAMPLE_GAP
        novelty = 1.0 if inertial or lead is None else self._novelty(sizes, weight)
        due = lead is not None and abs(time - self._seeded) >= SEED_SECONDS
        # Taken before this frame, whose evidence a parent would otherwise hand on for its heirs to count again
        parents = [one.expectation() for one in self.hypotheses] if due else []
        for one in self.hypotheses:
            self._correct(one, detections, time, weight, novelty)
        best = max(self.hypotheses, key=lambda one: one.score, default=None)
        # Without an IMU, one bad frame can end the true hypothesis. Those that are left must then not win unopposed.
        if due and lead is not None and not (best and best.named[lead] >= 0 and best.filter.inertial):
            self._seeded = time
            for seed, opening in self._seeds(detections[lead], time, samples, [*parents, start] if start else parents):
                self._propagate(seed, samples, time)
                self._correct(seed, detections, time, weight, novelty, lead, opening)
                self.hypotheses += [seed] * (seed.named[lead] >= 0)
        for one in self.hypotheses:
            if lead is not None and one.named[lead] >= 0:
                behind = self.course.openings[one.named[lead]].shows_back(one.filter.pose.position)
                one.score += behind * novelty * WRONG_WAY_RATE * min(interval, 0.3)
        self._prune()
        if not self.hypotheses:
            return None
        best, *others = self.hypotheses
        leads = not others or others[0].score <= -MIN_LEAD
        return (
            best
            if leads
            and (best.detections >= MIN_DETECTIONS or (interval > EVIDENCE_SECONDS and len(best.gates) > 1))
            and max(best.named, default=-1) >= 0
            else None
        )

    def _novelty(self, sizes: np.ndarray, weight: float) -> float:
        """Return the share of a frame's evidence that is new, from its gates' apparent sizes.

        The survey's and the detector's errors repeat with the view. Summed over a hover, they would choose between
        places that look alike, and be certain of it.
        """
        size, gates = math.log(sizes.max()), int(np.count_nonzero(sizes))
        if abs(size - self._view_size) > NEW_VIEW or gates > self._view_gates:
            self._view_size, self._view_gates, self._view_weight = size, gates, 0.0
        novelty = math.exp(-REPEAT_DECAY * self._view_weight)
        self._view_weight += novelty * weight
        return novelty

    def _propagate(self, one: Hypothesis, samples: np.ndarray, time: float) -> None:
        one.filter.propagate(samples, time + one.filter.time_offset)
        metres, radians = one.deviations = one.filter.deviations()
        if one.named and (metres > MAX_CONTINUED_ERROR[0] * self.course.side or radians > MAX_CONTINUED_ERROR[1]):
            one.gates = frozenset()

    def _correct(
        self,
        one: Hypothesis,
        detections: np.ndarray,
        time: float,
        weight: float,
        novelty: float,
        first: int = -1,
        opening: int = -1,
    ) -> None:
        before = one.named
        one.named, odds = one.filter.correct(detections, time, first, opening)
        found = [number for number in one.named if number >= 0]
        odds -= (1 - novelty) * max(odds - REPEAT_ODDS * len(found), 0)
        one.score, one.detections = one.score + weight * odds, max(one.detections + (len(found) or -1), 0)
        if not one.filter.inertial:  # a window and a gate often pass for two gates, but seldom confidently or for long
            sure = detections[:, 0, ERROR_SCALE] <= MAX_WITNESS_ERROR
            found = [n for n in np.compress(sure, one.named).tolist() if n >= 0 and (weight == 1 or n in before)]
        one.gates = one.gates.union(found)

    def _prune(self) -> None:
        """Drop the unlikely, those that have drifted off the track, and those that repeat a better one."""
        reach = self._volume ** (1 / 3)
        ranked = sorted((one for one in self.hypotheses if one.deviations[0] < reach), key=lambda one: -one.score)
        top, self.hypotheses = ranked[0].score if ranked else 0.0, []
        for one in ranked[:MAX_HYPOTHESES]:
            one.score -= top
            twins = (other for other in self.hypotheses if other.named == one.named and max(one.named, default=-1) >= 0)
            if one.score > DROP_SCORE and not any(
                _angle(other.filter.pose.rotation, one.filter.pose.rotation) < SAME_ATTITUDE for other in twins
            ):
                self.hypotheses.append(one)

    def _seeds(
        self, corners: np.ndarray, time: float, samples: np.ndarray, expected: list[Expectation]
    ) -> list[tuple[Hypothesis, int]]:
        """Return the likeliest poses from which a detection is an opening, from either side at any bank, and which."""
        course, pixels = self.course, self.camera.project(corners[:, :3])[0]
        designs: dict[tuple[str, tuple[float, float]], list[int]] = {}
        for number, one in enumerate(course.openings):
            designs.setdefault((one.gate.shape, one.gate.opening), []).append(number)
        blocks = []
        for (shape, (width, height)), numbers in designs.items():
            poses, owners = [course.openings[number].pose for number in numbers], np.repeat(numbers, 2)
            centres = np.repeat([pose.position for pose in poses], 2, 0)
            faces = np.array([face for pose in poses for face in (pose.rotation, pose.rotation @ _ABOUT_FACE)])
            for turn in range(4):
                opening = (height, width) if turn % 2 else (width, height)
                if found := solve_pose(self.camera, pixels, [opening], shape):
                    for seen in found, *found.alternatives:
                        body = (course.mount @ Pose(seen.position, seen.rotation @ _QUARTER_TURNS[turn])).inverse()
                        backs = np.arange(len(faces)) % 2
                        blocks.append((centres + faces @ body.position, faces @ body.rotation, owners, backs))
        if not blocks:
            return []
        positions, attitudes, owners, backs = map(np.concatenate, zip(*blocks, strict=True))
        centres = course.landmarks["centre"][owners] + course.origin
        recent = samples[np.abs(samples[:, 0] - time) < SEED_SECONDS, 4:]
        force = recent.mean(0) if recent.any() else course.rig["thrust"][0]
        tilts = np.arccos((attitudes[:, 2] @ force / np.linalg.norm(force)).clip(-1, 1))
        ranges = np.linalg.norm(positions - centres, axis=1)
        scores = (
            BACK_SCORE * backs - (tilts / TILT_SPREAD) ** 2 / 2 + FLOOR_SCORE * (positions[:, 2] < -SEED_SHIFT * ranges)
        )
        count, inherited = 2 * len(course.openings), [frozenset[int]()] * len(scores)
        if expected:  # each pose continues whichever hypothesis makes it likeliest
            places = np.array([one.pose.position for one in expected])
            turns = np.array([one.pose.rotation for one in expected])
            metres, radians, before = np.array([(one.metres, one.radians, one.score) for one in expected]).T
            apart = np.linalg.norm(positions[:, None] - places, axis=2)
            near = _density(apart, np.hypot(metres, SEED_SHIFT * ranges[:, None])) * self._volume
            alike = _density(_angle(attitudes[:, None], turns), np.hypot(radians, SEED_TURN)) * ROTATION_VOLUME
            # Against a uniform prior. Together, the poses can take no more than their parent's probability.
            ratios = near * np.where(radians < ANY_ATTITUDE, alike, 1)
            ratios /= np.maximum(ratios.sum(0) / count, 1)
            continued = before + np.log(ELSEWHERE + ratios)
            scores += continued.max(1)
            parents = enumerate(continued.argmax(1).tolist())
            inherited = [expected[k].gates if ratios[n, k] >= HEIR_SHARE * count else frozenset() for n, k in parents]
        seeds = []
        for n in np.argsort(-scores)[:MAX_SEEDS].tolist():
            if scores[n] > scores.max() + DROP_SCORE:
                body, metres = Pose(positions[n], attitudes[n]), SEED_SHIFT * ranges[n]
                started = Filter(course, time, body, metres, SEED_TURN, centres[n], len(recent) > 0)
                seeds.append((Hypothesis(started, float(scores[n]) - math.log(count), inherited[n]), int(owners[n])))
        return seeds


def _angle(these: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the angle between rotation matrices."""
    return np.arccos((((these * other).sum((-2, -1)) - 1) / 2).clip(-1, 1))


def _density(distance: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Return the density of an isotropic Student's t in three dimensions, whose RMS distance is `error`."""
    width = error * math.sqrt(2 / 3)  # it has four degrees of freedom
    return 15 / (8 * math.pi * width**3) * (1 + (distance / width) ** 2) ** -3.5
