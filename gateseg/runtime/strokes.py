"""From a mask to strokes: the nearly straight pieces of its lines, to a fraction of a pixel."""

import math

import cv2
import numpy as np

from gateseg.core.jit import kernel

FLOOR = 0.35  # confidence under which a ridge is ignored
BEND = math.cos(2 * math.radians(22.5))  # how far a point's direction may be from its stroke's, as cos(2 * angle)
STIFFNESS = 2e5  # halves the bend of a stroke 32 cells long
X, Y, WEIGHT, COS2, SIN2 = range(5)  # a ridge point; its direction has no sign, so the angle is doubled


def find_ridges(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the crest of the mask's lines as points, (P, 5), and each one's stroke, or -1."""
    points, cells = _crests(mask, cv2.GaussianBlur(mask, (5, 5), 0.7))
    return points, _grow(points, cells, mask.shape[0], mask.shape[1])


@kernel
def _crests(mask: np.ndarray, smooth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find where the mask peaks across its direction of greatest curvature (Steger's method)."""
    points, cells, count = np.empty((mask.size, 5)), np.empty((mask.size, 2), np.int64), 0
    for y in range(1, mask.shape[0] - 1):
        for x in range(1, mask.shape[1] - 1):
            if mask[y, x] < FLOOR:
                continue
            s = smooth[y - 1 : y + 2, x - 1 : x + 2]
            xx, yy = s[1, 0] + s[1, 2] - 2 * s[1, 1], s[0, 1] + s[2, 1] - 2 * s[1, 1]
            xy = (s[0, 0] + s[2, 2] - s[0, 2] - s[2, 0]) / 4
            angle = math.atan2(2 * xy, xx - yy) / 2  # along the line
            nx, ny = -math.sin(angle), math.cos(angle)
            curvature = xx * nx * nx + 2 * xy * nx * ny + yy * ny * ny
            shift = -((s[1, 2] - s[1, 0]) * nx + (s[2, 1] - s[0, 1]) * ny) / 2 / curvature
            if curvature < -0.02 and max(abs(shift * nx), abs(shift * ny)) <= 0.6:
                points[count, X], points[count, Y], points[count, WEIGHT] = x + shift * nx, y + shift * ny, mask[y, x]
                points[count, COS2], points[count, SIN2] = math.cos(2 * angle), math.sin(2 * angle)
                cells[count, 0], cells[count, 1] = y, x
                count += 1
    return points[:count].copy(), cells[:count].copy()


@kernel
def _grow(points: np.ndarray, cells: np.ndarray, height: int, width: int) -> np.ndarray:
    """Gather neighbouring points that run the same way, starting each stroke where the line is straightest."""
    owner = np.full((height, width), -1)
    for i in range(len(points)):
        owner[cells[i, 0], cells[i, 1]] = i
    straightness = np.zeros(len(points))
    for i in range(len(points)):
        for j in owner[max(cells[i, 0] - 2, 0) : cells[i, 0] + 3, max(cells[i, 1] - 2, 0) : cells[i, 1] + 3].flat:
            if j >= 0:
                straightness[i] += points[i, COS2] * points[j, COS2] + points[i, SIN2] * points[j, SIN2] - 0.8
    strokes, members, stroke = np.full(len(points), -1), np.empty(len(points), np.int64), 0
    for seed in np.argsort(-straightness):
        if strokes[seed] >= 0:
            continue
        members[0], strokes[seed], size, done = seed, stroke, 1, 0
        cos2, sin2 = points[seed, COS2], points[seed, SIN2]
        while done < size:
            i = members[done]
            done += 1
            for j in owner[cells[i, 0] - 1 : cells[i, 0] + 2, cells[i, 1] - 1 : cells[i, 1] + 2].flat:
                if (
                    j >= 0
                    and strokes[j] < 0
                    and points[j, COS2] * cos2 + points[j, SIN2] * sin2 > BEND * math.hypot(cos2, sin2)
                ):
                    members[size], strokes[j] = j, stroke
                    size, cos2, sin2 = size + 1, cos2 + points[j, COS2], sin2 + points[j, SIN2]
        if size >= 3:
            stroke += 1
        else:
            for i in members[:size]:
                strokes[i] = -1
    return strokes


@kernel
def stroke_ends(points: np.ndarray, strokes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each stroke's two ends, (2 * count, 4): a point and the outward direction; and its confident length."""
    ends, mass = np.zeros((2 * count, 4)), np.zeros(count)
    for stroke in range(count):
        mass[stroke] = fit_stroke(points, strokes, stroke, ends, 0.0, 0.0)
    return ends, mass


@kernel
def fit_stroke(
    points: np.ndarray, strokes: np.ndarray, stroke: int, all_ends: np.ndarray, guide: float, pull: float
) -> float:
    """Fill in a stroke's two ends, and return its confident length.

    The line is a parabola, since a lens bends a straight side; only a long one can overcome the stiffness. `pull` draws
    its direction towards the angle `guide`. Ends that are already filled in keep their order.
    """
    own, ends = np.flatnonzero(strokes == stroke), all_ends[2 * stroke : 2 * stroke + 2]
    if len(own) == 0:
        return 0.0
    centre_x = centre_y = strength = xx = xy = 0.0
    for i in own:
        centre_x, centre_y = centre_x + points[i, X] / len(own), centre_y + points[i, Y] / len(own)
        strength += points[i, WEIGHT] / len(own)
    for i in own:
        x, y = points[i, X] - centre_x, points[i, Y] - centre_y
        xx, xy = xx + x * x - y * y, xy + 2 * x * y
    angle = math.atan2(xy, xx) / 2
    if ends[1, 2] * math.cos(angle) + ends[1, 3] * math.sin(angle) < 0:
        angle += math.pi
    cos, sin = math.cos(angle), math.sin(angle)
    along, across, weights = np.empty(len(own)), np.empty(len(own)), np.empty(len(own))
    first, last = np.inf, -np.inf
    for k, i in enumerate(own):
        x, y = points[i, X] - centre_x, points[i, Y] - centre_y
        along[k], across[k] = x * cos + y * sin, y * cos - x * sin
        first, last = min(first, along[k]), max(last, along[k])
    for k, i in enumerate(own):  # the last point or two already curl into the corner
        weights[k] = points[i, WEIGHT] ** 2 * min(0.1 + min(along[k] - first, last - along[k]) / 3, 1)
    offset, slope, bend = _fit_parabola(along, across, weights, min(max(math.tan(guide - angle), -1), 1), pull)
    for end, tip in enumerate((first, last)):
        aside, heading = offset + tip * (slope + tip * bend), angle + math.atan(slope + 2 * tip * bend)
        ends[end, 0], ends[end, 1] = centre_x + tip * cos - aside * sin, centre_y + tip * sin + aside * cos
        ends[end, 2], ends[end, 3] = (2 * end - 1) * math.cos(heading), (2 * end - 1) * math.sin(heading)
    return strength * min(last - first + 1, 1.5 * len(own))


@kernel
def _fit_parabola(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, guide: float, pull: float
) -> tuple[float, float, float]:
    """Fit y = a + b x + c x^2 by least squares, with `pull` holding b to `guide` and the stiffness holding c to 0."""
    total = mean_x = mean_square = mean_y = 0.0
    for k, weight in enumerate(weights):
        total, mean_y = total + weight, mean_y + weight * y[k]
        mean_x, mean_square = mean_x + weight * x[k], mean_square + weight * x[k] ** 2
    mean_x, mean_square, mean_y = mean_x / total, mean_square / total, mean_y / total
    uu, uv, vv, uy, vy = pull + 1e-9, 0.0, STIFFNESS, pull * guide, 0.0
    for k, weight in enumerate(weights):
        u, v = x[k] - mean_x, x[k] ** 2 - mean_square
        uu, uv, vv = uu + weight * u * u, uv + weight * u * v, vv + weight * v * v
        uy, vy = uy + weight * u * y[k], vy + weight * v * y[k]
    slope, bend = (uy * vv - vy * uv) / (uu * vv - uv * uv), (vy * uu - uy * uv) / (uu * vv - uv * uv)
    return mean_y - slope * mean_x - bend * mean_square, slope, bend
