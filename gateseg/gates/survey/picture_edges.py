"""The picture's own edges near a gate's expected rim. They place a side more finely than a detector's corners do."""

from functools import lru_cache

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from gateseg.core.images import rescale_points, size_of
from gateseg.gates.survey.estimate import Estimate, project, row_delays
from gateseg.gates.survey.measurements import EDGE, Measurements, error_scale, gradients
from gateseg.gates.survey.sightings import unit
from gateseg.geometry.camera import Camera
from gateseg.geometry.outlines import Outline
from gateseg.geometry.polylines import in_frame
from gateseg.io.pose_log import Motion

ARCS, ARC_POINTS = 8, 16  # a rim is cut into arcs, and each gives one measurement
STEPS = 25  # of the search across an arc
REACH_SHARE, MIN_REACH_PX = 0.04, 2.5  # of the search to each side: a share of the gate's side, and its least
MIN_SIDE_PX = 16.0  # in a smaller gate, the search would reach the frame's outer edge
MIN_FACING_COSINE = 0.3  # a gate that is seen more nearly edge-on is not measured
MIN_CONTRAST = 8.0  # grey levels across an edge
MIN_OPPOSED_SHARE = 0.35  # of the strongest gradient, for one of the other sign to be the inner edge of the same bar
MIN_OPPOSED_COSINE = 0.95  # between the two changes of colour
MIN_BAR_SHARE = 0.5  # of a gate's arcs that must show both edges
MIN_PROMINENCE = 1.5  # an edge's gradient over the median of its search


def reach(sides: np.ndarray) -> np.ndarray:
    """Return how many pixels to each side of its rim a gate's edge is searched for."""
    return np.maximum(REACH_SHARE * sides, MIN_REACH_PX)


@lru_cache(32)
def _rim(outline: Outline) -> tuple[np.ndarray, np.ndarray]:
    """Return the ends of the rim's pieces, each (ARCS * ARC_POINTS, 2)."""
    points = outline.resampled(ARCS * ARC_POINTS)[0]
    return points, np.roll(points, -1, 0)


def _silhouettes(estimate: Estimate, gate: np.ndarray, eye: np.ndarray) -> np.ndarray:
    """Return the ends of the pieces that border the background, (G, pieces, 2, 3), in half extents.

    Where the camera sees the inner wall of a gate, that is the rim of the far face.
    """
    ends = np.array([np.stack(_rim(estimate.gates[number].gate.outline), 1) for number in gate])
    eyes = np.einsum("gij,gi->gj", estimate.axes[gate], eye - estimate.centres[gate])
    along, to_eye = (
        ends[:, :, 1] - ends[:, :, 0],
        (2 * eyes[:, 1:] / estimate.extents[gate, 1:])[:, None] - ends[:, :, 0],
    )
    sees_wall = along[..., 0] * to_eye[..., 1] > along[..., 1] * to_eye[..., 0]
    faces = np.sign(eyes[:, :1]) * np.where(sees_wall, -1, 1)
    return np.concatenate([np.broadcast_to(faces[..., None, None], (*faces.shape, 2, 1)), ends], 3)


def measure_edges(
    image: np.ndarray,
    camera: Camera,
    readout: float,
    estimate: Estimate,
    motion: Motion,
    frame: int,
    gates: np.ndarray,
    widen: float = 1.0,
) -> tuple[Measurements, np.ndarray] | None:
    """Return the edges of these gates in a frame, and how many arcs of each gate were searched, if any were."""
    eye = motion.positions[frame]
    facing = np.abs((unit(estimate.centres - eye) * estimate.axes[:, :, 0]).sum(1)) > MIN_FACING_COSINE
    if not len(gate := gates[facing[gates]]):
        return None
    ends = _silhouettes(estimate, gate, eye)
    world = estimate.in_world(gate, ends.reshape(len(gate), -1, 3))
    pixels = project(camera, readout, motion, np.full(len(gate), frame), world).reshape(-1, ARC_POINTS, 2, 2)
    middles, tangents = pixels.mean(2), pixels[:, :, 1] - pixels[:, :, 0]
    lengths = np.nan_to_num(np.linalg.norm(tangents, axis=2)).clip(0, camera.width / ARC_POINTS)
    sides = np.repeat(lengths.reshape(len(gate), -1).sum(1) / 4, ARCS)
    reaches, normals = widen * reach(sides), unit(tangents[..., ::-1] * [-1, 1])
    backs = ((eye - estimate.centres[gate]) * estimate.axes[gate, :, 0]).sum(1) > 0
    normals *= np.repeat(np.where(backs, 1, -1), ARCS)[:, None, None]  # outwards
    middles -= estimate.insets[EDGE] * normals
    steps = np.linspace(-1, 1, STEPS)
    samples = middles[:, :, None] + normals[:, :, None] * (reaches[:, None] * steps)[:, None, :, None]
    arcs = np.flatnonzero(in_frame(samples, camera.size).all((1, 2)) & (sides >= MIN_SIDE_PX))
    if not len(arcs):
        return None
    searched = np.bincount(gate[arcs // ARCS], minlength=len(estimate.gates))
    shifts, found = _strongest_edges(image, rescale_points(samples[arcs], camera.size, size_of(image)), arcs // ARCS)
    arcs, shifts, middle = arcs[found], shifts[found], ARC_POINTS // 2
    measured = middles[arcs, middle] + normals[arcs, middle] * (shifts * reaches[arcs])[:, None]
    rows = Measurements(
        np.full(len(arcs), frame),
        gate[arcs // ARCS],
        ends.reshape(-1, ARC_POINTS, 2, 3)[arcs, middle].mean(1),
        gradients(camera, measured, normals[arcs, middle]),
        np.ones(len(arcs)),
        row_delays(camera, readout, measured),
        error_scale(camera, sides[arcs]),
        np.full(len(arcs), EDGE),
    )
    return rows, searched


def _strongest_edges(image: np.ndarray, samples: np.ndarray, gate: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where each arc's edge is in its search, (A, points, STEPS, 2), from -1 to 1, and whether it has one."""
    grid = samples.reshape(-1, STEPS, 2).astype(np.float32)
    smooth = cv2.GaussianBlur(image, (3, 3), 0)  # which also removes the pattern of a raw Bayer frame
    colours = cv2.remap(smooth, grid[..., 0], grid[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    # The mean along an arc keeps the edge that follows it, and cancels the texture behind.
    means = colours.reshape(*samples.shape[:3], -1).mean(1)
    changes = gaussian_filter1d(np.diff(means, axis=1), 1.0, axis=1, mode="nearest") / np.sqrt(3)
    profiles = np.linalg.norm(changes, axis=2)
    places, rows = np.linspace(-1, 1, 2 * STEPS - 1)[1::2], np.arange(len(profiles))
    peaks = (profiles[:, 1:-1] > profiles[:, :-2]) & (profiles[:, 1:-1] >= profiles[:, 2:])
    best = 1 + (peaks * profiles[:, 1:-1] * np.exp(-(places[1:-1] ** 2))).argmax(1)  # of two edges, the nearer
    # A thin bar has two edges of opposite sign, and the opening ends at the inner one.
    opposed = -np.einsum("asc,ac->as", changes[:, 1:-1], unit(changes[rows, best]))
    opposed *= peaks & (opposed > MIN_OPPOSED_COSINE * profiles[:, 1:-1])
    bars = opposed.max(1) > MIN_OPPOSED_SHARE * profiles[rows, best]
    # The background has such pairs too, but not all the way round a gate.
    thin = (np.bincount(gate, bars) >= MIN_BAR_SHARE * np.bincount(gate))[gate]
    opposed *= thin[:, None] & (places[1:-1] < places[best, None])
    best = np.where(opposed.max(1) > MIN_OPPOSED_SHARE * profiles[rows, best], 1 + opposed.argmax(1), best)
    before, peak, after = (profiles[rows, best + side] for side in (-1, 0, 1))
    shifts = places[best] + (places[1] - places[0]) * (after - before) / np.maximum(
        2 * (2 * peak - before - after), 1e-6
    )
    found = (
        peaks.any(1) & (profiles.sum(1) >= MIN_CONTRAST) & (profiles.max(1) >= MIN_PROMINENCE * np.median(profiles, 1))
    )
    return shifts, found
