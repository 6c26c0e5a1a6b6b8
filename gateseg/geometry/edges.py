"""Labels from geometry: the inner edges and corners of gates that a moving camera sees."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gateseg.core.jit import inlined, kernel
from gateseg.geometry.faces import intersect, load_plane
from gateseg.geometry.gates import PlacedGate
from gateseg.geometry.lens import HEIGHT, WIDTH, project_point
from gateseg.geometry.pose import (
    POSITION,
    READOUT,
    ROTATION,
    SPIN,
    VELOCITY,
    Shot,
    Vector,
    along,
    cross,
    dot,
    minus,
    norm,
    row_time,
    turn,
    vector_at,
)

STEP_PIXELS = 3.0  # between the points of a projected edge
OCCLUSION_MARGIN = 0.002  # metres in front of an edge within which faces do not hide it, or its own gate's would


@dataclass(frozen=True)
class Labels:
    """What a frame shows of the gates, in its pixels. The default says that it shows none."""

    edges: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.float32))
    """Visible inner edges, (N, 2): polylines, each ended by a row of NaN."""
    corners: np.ndarray = field(default_factory=lambda: np.empty((0, 4, 2), np.float32))
    """(G, 4, 2): top left, top right, bottom right, bottom left. They may be off the frame, or NaN if the lens
    cannot project them. For other shapes than rectangles, they are where the opening's diagonals cross its rim."""
    visible: np.ndarray = field(default_factory=lambda: np.empty((0, 4), bool))
    """(G, 4): which corners are in the frame and not hidden."""
    poses: np.ndarray = field(default_factory=lambda: np.empty((0, 3, 4), np.float32))
    """(G, 3, 4): each gate's [rotation | position] in camera axes at time 0, NaN when unknown."""
    shapes: np.ndarray = field(default_factory=lambda: np.empty(0, object))
    """(G,): each gate's name in `outlines.OUTLINES`. It is empty when they are unknown."""


def project_gates(gates: Sequence[PlacedGate], occluders: np.ndarray, shot: Shot) -> Labels:
    """Label a shot. `occluders` are the solid faces, the gates' own included, as `faces.to_planes` gives them."""
    lens, world = shot.camera.lens, shot.pose.inverse()
    edges, corners, poses, shapes = [], [], [], []
    for gate in gates:
        rim = gate.nearest_rim(shot.pose.position)
        line = trace_rim(rim, occluders, lens, shot.motion, STEP_PIXELS * shot.camera.pixel_angle)
        if len(line):
            pose, points = world @ gate.pose, gate.nearest_corners(shot.pose.position)
            edges.append(line)
            corners.append(_observe_points(points, occluders, lens, shot.motion))
            poses.append(np.column_stack([pose.rotation, pose.position]))
            shapes.append(gate.gate.shape)
    if not edges:
        return Labels()
    seen = np.array(corners, np.float32)
    return Labels(
        np.concatenate(edges), seen[..., :2], seen[..., 2] > 0, np.array(poses, np.float32), np.array(shapes, object)
    )


@inlined
def is_occluded(occluders: np.ndarray, first: int, end: int, eye: Vector, offset: Vector) -> bool:
    """Tell whether any of `occluders[first:end]` hides the point at `eye + offset`."""
    limit = 1 - OCCLUSION_MARGIN / norm(offset)
    for i in range(first, end):
        hit, distance, _, _ = intersect(load_plane(occluders, i), eye, offset)
        if hit and distance < limit:
            return True
    return False


@kernel
def observe_point(
    point: Vector, occluders: np.ndarray, lens: np.ndarray, motion: np.ndarray
) -> tuple[float, float, bool]:
    """Return a world point's pixel, at the middle of its row's exposure, and whether it is visible."""
    time, u, v = 0.0, np.nan, np.nan
    for _ in range(30):  # the row depends on the time, and the time on the row
        eye = along(vector_at(motion, POSITION), vector_at(motion, VELOCITY), time)
        offset = minus(point, eye)
        a, b, c = turn(offset, vector_at(motion, SPIN), -time)
        r = ROTATION
        u, v, valid = project_point(
            lens,
            motion[r] * a + motion[r + 3] * b + motion[r + 6] * c,
            motion[r + 1] * a + motion[r + 4] * b + motion[r + 7] * c,
            motion[r + 2] * a + motion[r + 5] * b + motion[r + 8] * c,
        )
        if not valid:
            return np.nan, np.nan, False
        last, time = time, row_time(motion[READOUT], min(max(v, -0.5), lens[HEIGHT] - 0.5), lens[HEIGHT])
        if abs(time - last) < 1e-6:
            break
    if not (-0.5 <= u <= lens[WIDTH] - 0.5 and -0.5 <= v <= lens[HEIGHT] - 0.5):
        return u, v, False
    return u, v, not is_occluded(occluders, 0, len(occluders), eye, offset)


@kernel
def _observe_points(points: np.ndarray, occluders: np.ndarray, lens: np.ndarray, motion: np.ndarray) -> np.ndarray:
    seen = np.empty((len(points), 3))
    for i in range(len(points)):
        seen[i, 0], seen[i, 1], seen[i, 2] = observe_point(vector_at(points[i], 0), occluders, lens, motion)
    return seen


@kernel
def trace_rim(rim: np.ndarray, occluders: np.ndarray, lens: np.ndarray, motion: np.ndarray, step: float) -> np.ndarray:
    """Project the visible parts of a closed outline, (N, 3), with a point about every `step` radians."""
    eye = vector_at(motion, POSITION)
    line = [(0.0, 0.0)][:0]
    was_seen = False
    for i in range(len(rim)):
        start, end = vector_at(rim[i], 0), vector_at(rim[(i + 1) % len(rim)], 0)
        side, a, b = minus(end, start), minus(start, eye), minus(end, eye)
        normal = cross(a, b)
        angle = max(math.atan2(norm(normal), dot(a, b)), 1e-9)
        pieces, last = int(angle / step) + 1, 0.0
        for k in range(0 if i == 0 else 1, pieces + 1):
            # Equal steps in angle, not in length: a near gate's side is seen mostly from its near end.
            near = norm(a) * math.sin(angle * k / pieces)
            share = near / (near + norm(b) * math.sin(angle * (1 - k / pieces)))
            u, v, seen = observe_point(along(start, side, share), occluders, lens, motion)
            if seen != was_seen and k > 0:  # find where it comes into view or leaves it
                shown, hidden = (share, last) if seen else (last, share)
                for _ in range(6):
                    middle = (shown + hidden) / 2
                    if observe_point(along(start, side, middle), occluders, lens, motion)[2]:
                        shown = middle
                    else:
                        hidden = middle
                line.append(observe_point(along(start, side, shown), occluders, lens, motion)[:2])
                if not seen:
                    line.append((np.nan, np.nan))
            if seen:
                line.append((u, v))
            was_seen, last = seen, share
    if was_seen:
        line.append((np.nan, np.nan))
    points = np.empty((len(line), 2), np.float32)
    for i in range(len(line)):
        points[i, 0], points[i, 1] = line[i]
    return points
