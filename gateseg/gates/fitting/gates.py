"""Gates fitted to a mask, for models of format version 1, which give nothing else."""

from functools import cache, lru_cache

import cv2
import numpy as np

from gateseg.core.images import Size, rescale_points, size_of
from gateseg.core.progress import log
from gateseg.gates.detected import DetectedGate, Sizes, openings_of
from gateseg.gates.fitting.grouping import find_candidates
from gateseg.gates.fitting.strokes import find_ridges
from gateseg.gates.localisation.gate_pose import solve_pose
from gateseg.geometry.camera import Camera
from gateseg.geometry.corners import sort_corners
from gateseg.geometry.polylines import in_frame
from gateseg.geometry.pose import Vector

FITTED_SHAPES = {"rectangle", "round"}
MIN_CONFIDENCE = 0.2


@cache
def load_kernels() -> None:
    """Compile or load all that `find_gates` can need. A frame with no gate reaches only the first few kernels."""
    mask = np.zeros((32, 64), np.float32)
    cv2.rectangle(mask, (6, 6), (26, 26), (1.0,))
    cv2.circle(mask, (48, 16), 11, (1.0,))
    find_candidates(*find_ridges(mask), FITTED_SHAPES)


@lru_cache(16)
def _warn_once(shapes: str) -> None:
    log.warning(
        "this model's masks show %s gates, but only rectangular and round ones can be fitted to a mask. "
        "Others are missed or taken for those, so no gate gets a pose. The masks are not affected.",
        shapes,
    )


def find_gates(
    mask: np.ndarray,
    size: Size,
    shapes: set[str],
    camera: Camera | None = None,
    opening: Sizes | None = None,
    gravity: Vector | None = None,
) -> list[DetectedGate]:
    """Return the gates in the mask of a frame of this size, the most confident first.

    If any of `shapes` is not in `FITTED_SHAPES`, none has a pose: an arch fitted as a rectangle would get a wrong one.
    """
    if unknown := shapes - FITTED_SHAPES:
        _warn_once(" and ".join(sorted(unknown)))
        opening = None
    load_kernels()
    # Any other kind of array would compile the kernels anew.
    points, strokes = find_ridges(np.require(mask, np.float32, ["C", "A", "W"]))
    # Undo the frame's stretch, so that a square gate is square again; a cell keeps its area.
    stretch = np.array(size) / size_of(mask)
    stretch /= np.sqrt(stretch.prod())
    points[:, :2] *= stretch
    gates = []
    for candidate in find_candidates(points, strokes, shapes):
        if candidate.confidence < MIN_CONFIDENCE:
            continue
        around = rescale_points(candidate.corners / stretch, size_of(mask), size)
        corners = sort_corners(around)
        visible = candidate.seen[np.abs(corners[:, None] - around).sum(-1).argmin(1)]
        visible &= in_frame(corners, size)
        pose, shape = None, "round" if len(candidate.lines) == 1 else "rectangle"
        if camera and opening and candidate.complete:
            # All four sides were traced, so a corner is known even where it is hidden.
            pixels, openings = rescale_points(corners, size, camera.size), openings_of(opening, shape)
            pose = solve_pose(camera, pixels, openings, shape, gravity=gravity, pixel_scale=size[0] / camera.width)
        gates.append(DetectedGate(corners, visible, candidate.confidence, pose, shape))
    return sorted(gates, key=lambda gate: -gate.confidence)
