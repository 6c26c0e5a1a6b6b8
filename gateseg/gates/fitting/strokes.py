"""From a mask to strokes: the nearly straight pieces of its lines, to a fraction of a pixel.

A user's first frame waits for these kernels to compile, so they leave sorting and allocating to NumPy where they can.
"""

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
    points, cells = np.empty((mask.size, 5)), np.empty((mask.size, 2), np.int64)
    count = _crests(mask, cv2.GaussianBlur(mask, (5, 5), 0.7), points, cells)
    points, cells = points[:count].copy(), cells[:count] + 1
    owner = np.full((mask.shape[0] + 2, mask.shape[1] + 2), -1)  # padded, so that every crest has 5x5 neighbours
    owner[cells[:, 0], cells[:, 1]] = np.arange(count)
    strokes = np.full(count, -1)
    seeds = np.argsort(-_straightness(points, cells, owner), kind="stable")
    _grow(points, cells, owner, seeds, strokes, np.empty_like(strokes))
    return points, strokes


@kernel
def _crests(mask: np.ndarray, smooth: np.ndarray, points: np.ndarray, cells: np.ndarray) -> int:
    """Fill in where the mask peaks across its direction of greatest curvature (Steger's method). Return how many."""
    count = 0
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
    return count


@kernel
def _straightness(points: np.ndarray, cells: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """Return how well each point's neighbours run its way."""
    straightness = np.empty(len(points))
    for i in range(len(points)):
        straightness[i] = 0
        for k in range(25):
            j = owner[cells[i, 0] + k // 5 - 2, cells[i, 1] + k % 5 - 2]
            if j >= 0:
                straightness[i] += points[i, COS2] * points[j, COS2] + points[i, SIN2] * points[j, SIN2] - 0.8
    return straightness


@kernel
def _grow(
    points: np.ndarray,
    cells: np.ndarray,
    owner: np.ndarray,
    seeds: np.ndarray,
    strokes: np.ndarray,
    members: np.ndarray,
) -> None:
    """Gather neighbouring points that run the same way into `strokes`, starting from each seed in turn."""
    stroke = 0
    for seed in seeds:
        if strokes[seed] >= 0:
            continue
        members[0], strokes[seed], size, done = seed, stroke, 1, 0
        cos2, sin2 = points[seed, COS2], points[seed, SIN2]
        while done < size:
            i = members[done]
            done += 1
            for k in range(9):
                j = owner[cells[i, 0] + k // 3 - 1, cells[i, 1] + k % 3 - 1]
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
            for k in range(size):
                strokes[members[k]] = -1


@kernel
def fit_stroke(own: np.ndarray, ends: np.ndarray, guide: float, pull: float) -> float:
    """Fill in the `ends` of a stroke's points, (2, 4): a place and the way outward. Return its confident length.

    The line is a parabola, since a lens bends a straight side; only a long one can overcome the stiffness. `pull` draws
    its direction towards the angle `guide`. Ends that are already filled in keep their order.
    """
    centre_x = centre_y = strength = xx = xy = 0.0
    for i in range(len(own)):
        centre_x, centre_y = centre_x + own[i, X] / len(own), centre_y + own[i, Y] / len(own)
        strength += own[i, WEIGHT] / len(own)
    for i in range(len(own)):
        x, y = own[i, X] - centre_x, own[i, Y] - centre_y
        xx, xy = xx + x * x - y * y, xy + 2 * x * y
    angle = math.atan2(xy, xx) / 2
    if ends[1, 2] * math.cos(angle) + ends[1, 3] * math.sin(angle) < 0:
        angle += math.pi
    cos, sin = math.cos(angle), math.sin(angle)
    along, across, weights = np.empty(len(own)), np.empty(len(own)), np.empty(len(own))
    first, last = np.inf, -np.inf
    for i in range(len(own)):
        x, y = own[i, X] - centre_x, own[i, Y] - centre_y
        along[i], across[i] = x * cos + y * sin, y * cos - x * sin
        first, last = min(first, along[i]), max(last, along[i])
    for i in range(len(own)):  # the last point or two already curl into the corner
        weights[i] = own[i, WEIGHT] ** 2 * min(0.1 + min(along[i] - first, last - along[i]) / 3, 1)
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
