"""A bounding volume hierarchy, for scenes with too many faces to cull one by one. Rays go through it in packets."""

from typing import Any, NamedTuple

import numpy as np

from gateseg.core.jit import inlined, kernel
from gateseg.geometry.faces import ORIGIN, OUTLINE, TRIANGLE, U, V, intersect, load_plane, to_planes
from gateseg.geometry.pose import Vector
from gateseg.render.tiles import AREA

PACKET = AREA  # rays, one for each pixel of a tile
LEAF_FACES, BINS, MAX_DEPTH = 3, 12, 96
MOST_PIECES = 12  # that a long face is cut into, along each side
FAR, OFF = 1e30, -1.0

# One record of arrays, since only fixed offsets between them let the compiler vectorise the loops over rays.
RAY_PACKET = np.dtype(
    [
        ("start", "f4", (3, PACKET)),
        ("direction", "f4", (3, PACKET)),
        ("distance", "f4", PACKET),  # in: how far to look, or OFF for an unused ray; out: to the nearest hit
        ("face", "f4", PACKET),  # out: that hit's face, or -1
        ("inverse", "f4", (3, PACKET)),  # scratch: 1 / direction
    ],
    align=True,
)
BOX = np.dtype([("low", "f4", 3), ("high", "f4", 3)], align=True)
LINK = np.dtype(
    [
        ("first", "i4"),  # a leaf's first entry in `Bvh.order`, or an inner node's first child; the second follows it
        ("count", "i4"),  # of a leaf's entries; 0 in an inner node
        ("axis", "i4"),  # along which an inner node is split
    ],
    align=True,
)


class Bvh(NamedTuple):
    """M nodes, of which node 0 is the root."""

    boxes: np.ndarray
    """(M,) of `BOX`."""
    links: np.ndarray
    """(M,) of `LINK`."""
    order: np.ndarray
    """Face numbers, grouped by leaf."""
    planes: np.ndarray
    """Every face, ready for intersection."""


def build_bvh(faces: np.ndarray) -> Bvh:
    """Return the hierarchy over some faces."""
    # A long face goes in as several pieces, or every node above it would be as long.
    lengths = np.linalg.norm(faces[:, U:OUTLINE].reshape(-1, 2, 3), axis=2)
    longest = max(lengths.max() / MOST_PIECES, np.sqrt((lengths**2).sum() / (4 * len(faces) + 4096)), 1e-3)
    cuts = np.ceil(lengths / longest).clip(1).astype(int)
    counts = cuts.prod(1)
    face = np.repeat(np.arange(len(faces)), counts)
    row, column = np.divmod(np.arange(len(face)) - (np.cumsum(counts) - counts)[face], cuts[face, 0])
    u, v = faces[face, U:V] / cuts[face, :1], faces[face, V:OUTLINE] / cuts[face, 1:]
    origin = faces[face, ORIGIN:U] + column[:, None] * u + row[:, None] * v
    last = origin + (u + v) * ((faces[:, OUTLINE] != TRIANGLE) | (counts > 1))[face, None]
    corners = np.array([origin, origin + u, origin + v, last], np.float32)
    boxes, links, order = _build(np.hstack([corners.min(0) - 1e-4, corners.max(0) + 1e-4]).ravel().view(BOX))
    return Bvh(boxes, links, face[order], to_planes(faces))


@inlined
def _grow(box: Any, other: Any) -> None:
    for k in range(3):
        box.low[k], box.high[k] = min(box.low[k], other.low[k]), max(box.high[k], other.high[k])


@inlined
def _empty(box: Any) -> None:
    for k in range(3):
        box.low[k], box.high[k] = FAR, -FAR


@inlined
def _twice_centre(box: Any, axis: int) -> float:
    return box.low[axis] + box.high[axis]


@kernel
def _best_split(bounds: np.ndarray, members: np.ndarray, bins: np.ndarray, sums: np.ndarray) -> tuple[int, float]:
    """Return the best split by the binned surface area heuristic: its axis or -1, and its `_twice_centre`.

    `bins`, (BINS + 1,) of `BOX`, and `sums`, (2, BINS), are scratch.
    """
    best, best_axis, best_cut = np.inf, -1, 0.0
    counts, costs, merged = sums[0], sums[1], bins[BINS]
    for axis in range(3):
        low, high = np.inf, -np.inf
        for f in members:
            low, high = min(low, _twice_centre(bounds[f], axis)), max(high, _twice_centre(bounds[f], axis))
        if high - low < 1e-6:
            continue
        for b in range(BINS):
            _empty(bins[b])
            counts[b] = costs[b] = 0
        for f in members:
            b = min(int((_twice_centre(bounds[f], axis) - low) / (high - low) * BINS), BINS - 1)
            _grow(bins[b], bounds[f])
            counts[b] += 1
        for way in range(2):  # the cost of the bins up to each cut, and then of those beyond it
            _empty(merged)
            count = 0.0
            for step in range(BINS - 1):
                b = BINS - 1 - step if way else step
                _grow(merged, bins[b])
                count += counts[b]
                x, y, z = merged.high[0] - merged.low[0], merged.high[1] - merged.low[1], merged.high[2] - merged.low[2]
                costs[b - way] += count * (x * y + y * z + z * x)
        for b in range(BINS - 1):
            if costs[b] < best:
                best, best_axis, best_cut = costs[b], axis, low + (high - low) * (b + 1) / BINS
    return best_axis, best_cut


@kernel
def _build(bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    order = np.arange(len(bounds))
    boxes, links = np.empty(2 * len(bounds), BOX), np.zeros(2 * len(bounds), LINK)
    bins, sums = np.empty(BINS + 1, BOX), np.empty((2, BINS))
    waiting, used = [(0, 0, len(bounds), 1)], 1
    while waiting:
        node, first, end, depth = waiting.pop()
        _empty(boxes[node])
        for i in range(first, end):
            _grow(boxes[node], bounds[order[i]])
        axis, cut, middle = -1, 0.0, first
        if end - first > LEAF_FACES and depth < MAX_DEPTH:
            axis, cut = _best_split(bounds, order[first:end], bins, sums)
        for i in range(first, end if axis >= 0 else first):
            if _twice_centre(bounds[order[i]], axis) < cut:
                order[i], order[middle] = order[middle], order[i]
                middle += 1
        if first < middle < end:
            links[node].first, links[node].axis = used, axis
            waiting.append((used, first, middle, depth + 1))
            waiting.append((used + 1, middle, end, depth + 1))
            used += 2
        else:
            links[node].first, links[node].count = first, end - first
    return boxes[:used], links[:used], order


@inlined
def load_ray(rays: Any, i: int) -> tuple[Vector, Vector]:
    """Return the start and direction of a packet's ray."""
    start, way = rays.start, rays.direction
    return (start[0, i], start[1, i], start[2, i]), (way[0, i], way[1, i], way[2, i])


@inlined
def _slab(rays: Any, i: int, axis: int, low: float, high: float) -> tuple[float, float]:
    start, inverse = rays.start[axis, i], rays.inverse[axis, i]
    a, b = (low - start) * inverse, (high - start) * inverse
    return (a if a < b else b), (b if a < b else a)


@inlined
def _touches(rays: Any, box: Any) -> bool:
    x0, y0, z0, x1, y1, z1 = box.low[0], box.low[1], box.low[2], box.high[0], box.high[1], box.high[2]
    touching = False
    for i in range(PACKET):
        near, far = np.float32(0), rays.distance[i]
        a, b = _slab(rays, i, 0, x0, x1)
        near, far = (a if a > near else near), (b if b < far else far)
        a, b = _slab(rays, i, 1, y0, y1)
        near, far = (a if a > near else near), (b if b < far else far)
        a, b = _slab(rays, i, 2, z0, z1)
        near, far = (a if a > near else near), (b if b < far else far)
        touching |= near < far
    return touching


@kernel
def trace_packet(bvh: Bvh, rays: Any, stack: np.ndarray) -> None:
    """Find the nearest hit of each ray of a `RAY_PACKET`. `stack` has room for MAX_DEPTH + 1."""
    boxes, links, order, planes = bvh
    leader = 0  # the ray whose direction orders each node's children
    for i in range(PACKET):
        rays.face[i] = -1
        leader = i if rays.distance[i] > 0 else leader
    for k in range(3):
        for i in range(PACKET):
            rays.inverse[k, i] = np.float32(1) / (rays.direction[k, i] + np.float32(1e-20))
    stack[0], top = 0, 1
    while top:
        top -= 1
        node = stack[top]
        if not _touches(rays, boxes[node]):
            continue
        first, count = links[node].first, links[node].count
        if count == 0:
            backwards = rays.direction[links[node].axis, leader] < 0
            stack[top], stack[top + 1] = first + (not backwards), first + backwards  # the nearer child is taken next
            top += 2
        for k in range(first, first + count):
            plane, number = load_plane(planes, order[k]), np.float32(order[k])
            for i in range(PACKET):
                start, way = load_ray(rays, i)
                hit, distance, _, _ = intersect(plane, start, way)
                nearer = hit & (distance < rays.distance[i])
                # Arithmetic replaces `if`, which compiles to a masked store that is slow on AMD.
                rays.distance[i] = (distance if nearer else rays.distance[i]) + np.float32(1e-30)
                rays.face[i] += (number - rays.face[i]) * np.float32(nearer)


def free_distances(bvh: Bvh, starts: np.ndarray, directions: np.ndarray, most: float = FAR) -> np.ndarray:
    """Return each ray's distance to the nearest face, up to `most`, in lengths of its direction, (N, 3)."""
    count, stack = len(directions), np.empty(MAX_DEPTH + 1, np.int32)
    packets = np.empty(-(-count // PACKET), RAY_PACKET)
    rays = np.full((len(packets) * PACKET, 7), OFF, np.float32)
    rays[:count, :3], rays[:count, 3:6], rays[:count, 6] = starts, directions, most
    rows = rays.reshape(-1, PACKET, 7).transpose(0, 2, 1)
    packets["start"], packets["direction"], packets["distance"] = rows[:, :3], rows[:, 3:6], rows[:, 6]
    _trace_packets(bvh, packets, stack)
    return packets["distance"].ravel()[:count]


@kernel
def _trace_packets(bvh: Bvh, packets: np.ndarray, stack: np.ndarray) -> None:
    for packet in packets:
        trace_packet(bvh, packet, stack)


@kernel
def mark_between(bvh: Bvh, eye: np.ndarray, travel: float, target: np.ndarray, radius: float, near: np.ndarray) -> None:
    """Mark in `near` each face that may lie between two spheres: `travel` around the eye, `radius` at the target."""
    boxes, links, order, _ = bvh
    length = np.sqrt((target[0] - eye[0]) ** 2 + (target[1] - eye[1]) ** 2 + (target[2] - eye[2]) ** 2) + 1e-9
    waiting = [np.int64(0)]
    while waiting:
        node = waiting.pop()
        reach2 = gap2 = ahead = 0.0
        for k in range(3):
            offset = _twice_centre(boxes[node], k) / 2 - eye[k]
            reach2 += ((boxes[node].high[k] - boxes[node].low[k]) / 2) ** 2
            gap2, ahead = gap2 + offset**2, ahead + offset * (target[k] - eye[k]) / length
        nearest, reach = min(max(ahead, 0.0), length), np.sqrt(reach2)
        # An upper bound on the radius of the spheres' convex hull, over the stretch of it beside this node
        width = travel + radius * min(max(ahead + reach + travel + radius, 0.0) / length, 1.0)
        if gap2 - ahead**2 + (ahead - nearest) ** 2 > (reach + width) ** 2:
            continue
        first, count = np.int64(links[node].first), links[node].count
        if count == 0:
            waiting.append(first)
            waiting.append(first + 1)
        for k in range(first, first + count):
            near[order[k]] = True
