"""Labels from a survey. Each frame's camera is corrected by what the frame shows, and then the gates are projected."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from gateseg.core.images import size_of
from gateseg.gates.detector import Detector
from gateseg.gates.survey.adjustment import Noise, correct_frames
from gateseg.gates.survey.estimate import POSITION, Estimate, corrected, project
from gateseg.gates.survey.matching import Matches, corner_errors, is_close, match
from gateseg.gates.survey.measurements import joined, linearise
from gateseg.gates.survey.picture_edges import measure_edges, reach
from gateseg.gates.survey.sightings import Found, Sightings, found_in
from gateseg.gates.survey.unsupervised import doubtful_pixels, undecoded
from gateseg.geometry.camera import Camera
from gateseg.geometry.edges import Labels, project_gates
from gateseg.geometry.outlines import Outline
from gateseg.geometry.polylines import in_frame
from gateseg.geometry.pose import Pose, Shot
from gateseg.io.pose_log import Motion

RIM_POINTS = 32
EDGE_SEARCHES = (2.5, 1.0)  # the width of each, over the usual
MAX_ERROR_WIDTH_SHARE, MAX_ERROR_SIDE_SHARE = 0.012, 0.05  # a label's expected error may be the larger of the two
MARGIN_SIGMAS = 4.0  # around a gate that may be elsewhere, in which nothing is supervised
MIN_ARCS, MIN_ARC_SHARE = 4, 0.75  # that must have an edge in place, to confirm a gate that was not detected
MAX_EDGE_SIGMAS = 3.0


@lru_cache(1)
def load_detector(model: Path) -> Detector:
    """Return a detector that lasts for this process."""
    return Detector(model, threads=1)


@dataclass(frozen=True)
class Surveyed:
    """What the frames of one flight share."""

    camera: Camera
    readout: float
    estimate: Estimate
    noise: Noise
    gate_covariances: np.ndarray
    occluders: np.ndarray
    model: Path


@dataclass(frozen=True)
class RefinedLabeller:
    """Labels one frame, if it confirms the log."""

    survey: Surveyed
    motion: Motion
    """Of the camera at this frame alone, by the log."""
    found: Found | None = None
    """The frame's detections, if the survey has them already."""

    def label(self, image: np.ndarray) -> tuple[Labels | None, np.ndarray | None]:
        """Return the labels and their valid pixels. A gate whose place in the frame is in doubt is not among them."""
        survey, size = self.survey, size_of(image)
        found = found_in(load_detector(survey.model)(image), survey.camera) if self.found is None else self.found
        seen = Sightings.collect({0: found}, survey.camera)
        matches, correction, covariance = self._match(seen)
        motion, covariance, confirmed = self._onto_edges(image, matches, correction, covariance)
        rims, errors, sides = self._rims(motion, covariance, matches.gate)
        certain = errors <= np.maximum(MAX_ERROR_WIDTH_SHARE * survey.camera.width, MAX_ERROR_SIDE_SHARE * sides)

        camera, pose = survey.camera.resized(size), Pose(motion.positions[0], motion.rotations[0])
        shot = Shot(camera, pose, motion.velocities[0], motion.spins[0], readout=survey.readout)
        gates = [gate for gate, known in zip(survey.estimate.gates, certain, strict=True) if known]
        labels = project_gates(gates, survey.occluders, shot)
        others = seen.corners[np.setdiff1d(np.flatnonzero(seen.confident), matches.sighting)]
        doubts = [*zip(rims[~certain], MARGIN_SIGMAS * errors[~certain], strict=True)]
        doubtful = doubtful_pixels(doubts, others, rims[certain & confirmed], survey.camera.size, size)
        if not (confirmed & certain).any() and (len(labels.corners) or doubtful.any()):
            return None, None
        valid = ~(doubtful | undecoded(image))
        valid = valid if camera.calibrated is None else valid & camera.calibrated
        return (labels, None if valid.all() else valid) if valid.any() else (None, None)

    def _match(self, seen: Sightings) -> tuple[Matches, np.ndarray, np.ndarray]:
        """Return the detections that one correction of the camera puts on their gates, with it and its covariance."""
        survey, estimate = self.survey, self.survey.estimate
        matches = match(
            survey.camera, survey.readout, seen, estimate, self.motion, survey.noise, survey.gate_covariances
        )
        while len(matches.gate):
            correction, covariance = correct_frames(estimate, self.motion, matches.rows, survey.noise)
            errors = corner_errors(seen, matches, estimate, corrected(self.motion, correction))
            if (close := is_close(survey.camera, seen[matches.sighting], errors)).all():
                return matches, correction, covariance[0]
            worst = np.where(close, 0, np.nanmean(errors, 1)).argmax()
            matches = matches.take(np.delete(np.arange(len(close)), worst))
        return matches, np.zeros((1, 6)), np.diag(survey.noise.pose**2)

    def _onto_edges(
        self, image: np.ndarray, matches: Matches, correction: np.ndarray, covariance: np.ndarray
    ) -> tuple[Motion, np.ndarray, np.ndarray]:
        """Correct the camera further by the picture's edges. Also return which gates the frame confirms."""
        survey, estimate, motion = self.survey, self.survey.estimate, corrected(self.motion, correction)
        confirmed = np.isin(np.arange(len(estimate.gates)), matches.gate)
        in_place, searched = np.zeros((2, len(confirmed)), int)
        for widen in EDGE_SEARCHES:
            _, errors, sides = self._rims(motion, covariance, matches.gate)
            # Further from its place than the search reaches, a gate would be drawn to the edges of other things.
            gates = np.flatnonzero((confirmed | (errors < reach(sides))) & (sides > 0))
            if not (edges := measure_edges(image, survey.camera, survey.readout, estimate, motion, 0, gates, widen)):
                continue
            (rows, searched), noise = edges, survey.noise.widened(widen)
            both = joined([matches.rows, rows])
            correction, (covariance,) = correct_frames(estimate, self.motion, both, noise, correction)
            motion = corrected(self.motion, correction)
            close = np.abs(linearise(estimate, motion, rows).residuals) < MAX_EDGE_SIGMAS * noise.pixels(rows)
            in_place = np.bincount(rows.gate[close], minlength=len(searched))
        return motion, covariance, confirmed | (in_place >= np.maximum(MIN_ARCS, MIN_ARC_SHARE * searched))

    def _rims(self, motion: Motion, covariance: np.ndarray, detected: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return each gate's rim in the frame, (G, points, 2), its expected error, and its side, all in pixels.

        A rim is NaN where it is far outside the frame.
        """
        survey, estimate, camera = self.survey, self.survey.estimate, self.survey.camera
        numbers = np.arange(len(estimate.gates))
        points = np.array([np.pad(_rim(gate.gate.outline), ((0, 0), (1, 0))) for gate in estimate.gates])
        world = estimate.in_world(numbers, points)
        moved = corrected(motion.take([0] * 7), np.vstack([np.zeros(6), np.linalg.cholesky(covariance).T]))
        pixels = project(camera, 0, moved, np.arange(7), np.tile(world.reshape(1, -1, 3), (7, 1, 1)))
        pixels = pixels.reshape(7, len(numbers), -1, 2)
        variances = np.nan_to_num((pixels[1:] - pixels[0]) ** 2).sum((0, 3))
        # A detected gate's own error is taken up by the correction.
        own = np.trace(survey.gate_covariances[:, POSITION, POSITION], axis1=1, axis2=2) * 2 / 3
        own[detected] = 0
        variances += own[:, None] / (((world - motion.positions[0]) * camera.pixel_angle) ** 2).sum(2)
        near = (np.abs(pixels[0] / camera.size - 0.5) < 1).all(2)
        inside = in_frame(pixels[0], camera.size)
        counted = np.where(inside.any(1, keepdims=True), inside, near)
        errors = np.sqrt((variances * counted).sum(1) / np.maximum(counted.sum(1), 1))
        rims = np.where(near[..., None], pixels[0], np.nan)
        return rims, errors, np.nansum(np.linalg.norm(rims - np.roll(rims, 1, 1), axis=2), 1) / 4


@lru_cache(32)
def _rim(outline: Outline) -> np.ndarray:
    return outline.resampled(RIM_POINTS)[0]
