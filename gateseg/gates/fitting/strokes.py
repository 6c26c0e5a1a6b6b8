"""From a mask to strokes: the nearly straight pieces of its lines, to a fraction of a pixel.

A user's first frame waits for these kernels to compile, so they leave sorting and allocating to NumPy where they can.
"""

import math

import cv2
import numpy as np

from gateseg.core.jit import kernel

MIN_RIDGE_CONFIDENCE = 0.35
SMOOTHING = 0.7  # cells, the mask's pixels: the sigma of the blur before derivatives are taken
MIN_CURVATURE = 0.02  # of the confidence across a ridge, per cell squared
MAX_SHIFT = 0.6  # cells, along x or y, from a cell's centre to the ridge that it stands for
STRAIGHT_COS2 = 0.8  # neighbours whose directions agree by more than this (18 degrees) make a point a better seed
MIN_STROKE_COS2 = math.cos(2 * math.radians(22.5))  # between a point's direction and its stroke's
MIN_STROKE_POINTS = 3
END_WEIGHT, END_TAPER = 0.1, 3  # a point's weight in the fit at a stroke's end, and the cells over which it grows by 1
MAX_LENGTH_PER_POINT = 1.5  # cells, so that the gap in a merged stroke adds little to its support
STIFFNESS = 2e5  # cells^4: the prior against bending, which halves the bend of a stroke 32 cells long

X, Y, WEIGHT, COS2, SIN2 = range(5)  # columns of a ridge point. Its direction has no sign, so the angle is doubled
END = np.dtype([("x", "f8"), ("y", "f8"), ("dx", "f8"), ("dy", "f8")], align=True)
"""One end of a stroke: its position, and its unit direction outward."""


def find_ridges(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the ridge points of the mask's lines, (P, 5), and each one's stroke, or -1."""
    points, cells = np.empty((mask.size, 5)), np.empty((mask.size, 2), np.int64)
    count = _ridge_points(mask, cv2.GaussianBlur(mask, (5, 5), SMOOTHING), points, cells)
    points, cells = points[:count].copy(), cells[:count] + 1
    owner = np.full((mask.shape[0] + 2, mask.shape[1] + 2), -1)  # padded, so that every point has 5x5 neighbours
    owner[cells[:, 0], cells[:, 1]] = np.arange(count)
    strokes = np.full(count, -1)
    seeds = np.argsort(-_straightness(points, cells, owner), kind="stable")
    _grow(points, cells, owner, seeds, strokes, np.empty_like(strokes))
    return points, strokes


@kernel
def _ridge_points(mask: np.ndarray, smooth: np.ndarray, points: np.ndarray, cells: np.ndarray) -> int:
    """Fill in where the mask peaks across its direction of greatest curvature (Steger's method). Return how many."""
    count = 0
    for y in range(1, mask.shape[0] - 1):
        for x in range(1, mask.shape[1] - 1):
            if mask[y, x] < MIN_RIDGE_CONFIDENCE:
                continue
            s = smooth[y - 1 : y + 2, x - 1 : x + 2]
            xx, yy = s[1, 0] + s[1, 2] - 2 * s[1, 1], s[0, 1] + s[2, 1] - 2 * s[1, 1]
            xy = (s[0, 0] + s[2, 2] - s[0, 2] - s[2, 0]) / 4
            angle = math.atan2(2 * xy, xx - yy) / 2  # along the line
            nx, ny = -math.sin(angle), math.cos(angle)
            curvature = xx * nx * nx + 2 * xy * nx * ny + yy * ny * ny
            shift = -((s[1, 2] - s[1, 0]) * nx + (s[2, 1] - s[0, 1]) * ny) / 2 / curvature
            if curvature < -MIN_CURVATURE and max(abs(shift * nx), abs(shift * ny)) <= MAX_SHIFT:
                points[count, X], points[count, Y], points[count, WEIGHT] = x + shift * nx, y + shift * ny, mask[y, x]
                points[count, COS2], points[count, SIN2] = math.cos(2 * angle), math.sin(2 * angle)
                cells[count, 0], cells[count, 1] = y, x
                count += 1
    return count


@kernel
def _straightness(points: np.ndarray, cells: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """Return how well each point's direction agrees with its neighbours'."""
    straightness = np.empty(len(points))
    for i in range(len(points)):
        straightness[i] = 0
        for k in range(25):
            j = owner[cells[i, 0] + k // 5 - 2, cells[i, 1] + k % 5 - 2]
            if j >= 0:
                straightness[i] += points[i, COS2] * points[j, COS2] + points[i, SIN2] * points[j, SIN2] - STRAIGHT_COS2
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
    """Fill in `strokes` by region growing: from each seed in turn, gather neighbours of the same direction."""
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
                    and points[j, COS2] * cos2 + points[j, SIN2] * sin2 > MIN_STROKE_COS2 * math.hypot(cos2, sin2)
                ):
                    members[size], strokes[j] = j, stroke
                    size, cos2, sin2 = size + 1, cos2 + points[j, COS2], sin2 + points[j, SIN2]
        if size >= MIN_STROKE_POINTS:
            stroke += 1
        else:
            for k in range(size):
                strokes[members[k]] = -1


@kernel
def fit_stroke(own: np.ndarray, ends: np.ndarray, prior_angle: float, prior_weight: float) -> float:
    """Fit a line to a stroke's points and fill in its two `END`s. Return its support: its length times its confidence.

    The line is a parabola, since a lens bends a straight side; only a long one can overcome the stiffness. Its
    direction has a prior at `prior_angle`. Ends that are already filled in keep their order.
    """
    centre_x = centre_y = strength = xx = xy = 0.0
    for i in range(len(own)):
        centre_x, centre_y = centre_x + own[i, X] / len(own), centre_y + own[i, Y] / len(own)
        strength += own[i, WEIGHT] / len(own)
    for i in range(len(own)):
        x, y = own[i, X] - centre_x, own[i, Y] - centre_y
        xx, xy = xx + x * x - y * y, xy + 2 * x * y
    angle = math.atan2(xy, xx) / 2
    if ends[1].dx * math.cos(angle) + ends[1].dy * math.sin(angle) < 0:
        angle += math.pi
    cos, sin = math.cos(angle), math.sin(angle)
    along, across, weights = np.empty(len(own)), np.empty(len(own)), np.empty(len(own))
    first, last = np.inf, -np.inf
    for i in range(len(own)):
        x, y = own[i, X] - centre_x, own[i, Y] - centre_y
        along[i], across[i] = x * cos + y * sin, y * cos - x * sin
        first, last = min(first, along[i]), max(last, along[i])
    for i in range(len(own)):  # the last point or two already curl into the corner
        weights[i] = own[i, WEIGHT] ** 2 * min(END_WEIGHT + min(along[i] - first, last - along[i]) / END_TAPER, 1)
    prior_slope = min(max(math.tan(prior_angle - angle), -1), 1)
    offset, slope, bend = _fit_parabola(along, across, weights, prior_slope, prior_weight)
    for end, tip in enumerate((first, last)):
        aside, heading = offset + tip * (slope + tip * bend), angle + math.atan(slope + 2 * tip * bend)
        ends[end].x, ends[end].y = centre_x + tip * cos - aside * sin, centre_y + tip * sin + aside * cos
        ends[end].dx, ends[end].dy = (2 * end - 1) * math.cos(heading), (2 * end - 1) * math.sin(heading)
    return strength * min(last - first + 1, MAX_LENGTH_PER_POINT * len(own))


@kernel
def _fit_parabola(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, prior_slope: float, prior_weight: float
) -> tuple[float, float, float]:
    """Fit y = a + b x + c x^2 by least squares, with priors that hold b to `prior_slope` and c to 0."""
    total = mean_x = mean_square = mean_y = 0.0
    for k, weight in enumerate(weights):
        total, mean_y = total + weight, mean_y + weight * y[k]
        mean_x, mean_square = mean_x + weight * x[k], mean_square + weight * x[k] ** 2
    mean_x, mean_square, mean_y = mean_x / total, mean_square / total, mean_y / total
    uu, uv, vv, uy, vy = prior_weight + 1e-9, 0.0, STIFFNESS, prior_weight * prior_slope, 0.0
    for k, weight in enumerate(weights):
        u, v = x[k] - mean_x, x[k] ** 2 - mean_square
        uu, uv, vv = uu + weight * u * u, uv + weight * u * v, vv + weight * v * v
        uy, vy = uy + weight * u * y[k], vy + weight * v * y[k]
    slope, bend = (uy * vv - vy * uv) / (uu * vv - uv * uv), (vy * uu - uy * uv) / (uu * vv - uv * uv)
    return mean_y - slope * mean_x - bend * mean_square, slope, bend
