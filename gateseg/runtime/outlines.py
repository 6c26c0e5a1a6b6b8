"""From strokes to the outlines of gates, also where they overlap or leave the frame.

Stroke s has the ends 2s and 2s + 1, and `end ^ 1` is the other one. Lengths are in mask cells.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from gateseg.core.jit import kernel
from gateseg.runtime.strokes import WEIGHT, fit_stroke, stroke_ends

MOST_STROKES = 48  # the strongest, which bounds the search on a mask full of noise
TIGHT = 4.5  # a corner this near to both its strokes' ends was seen, not inferred
OVERSHOOT = 2.5
WHISKER = 0.5  # the share of a stroke that may run on past its corner, as a network's lines do
GAP_COST = 0.5  # of a cell of outline that the mask does not show, against 1 for a cell that it does
WHISKER_COST = 0.7
PARALLEL = 12.0  # the pull between opposite sides, which halves the angle between two that are 7 cells long
SQUARE = 0.95  # a side whose end is not seen is at least this long, against its neighbour


class Outline(NamedTuple):
    """One gate, in mask cells."""

    corners: np.ndarray
    """(4, 2), in order around it."""
    seen: np.ndarray
    """(4,): which corners the mask shows."""
    confidence: float
    whole: bool
    """Whether every side was found, so that no corner is a guess."""
    lines: list[np.ndarray]
    """The ridge points of each part that was seen."""


def find_outlines(points: np.ndarray, strokes: np.ndarray, shapes: set[str]) -> list[Outline]:
    """Group strokes into gates of these shapes, the best supported first."""
    outlines, strokes = [], strokes.copy()
    if "round" in shapes:
        outlines += _take_ellipses(points, strokes)
    if "rectangle" not in shapes or not (strokes >= 0).any():
        return outlines
    ranks = np.argsort(np.argsort(-np.bincount(strokes[strokes >= 0]), kind="stable"))
    strokes = np.where((strokes >= 0) & (ranks[strokes] < MOST_STROKES), ranks[strokes], -1)
    ends, mass = _join(points, strokes, int(strokes.max()) + 1)
    links = _links(ends, mass)
    while (chain := _best_chain(ends, mass, links))[0] >= 0:
        chain = chain[chain >= 0]
        _make_parallel(chain, points, strokes, ends, mass)
        lines = [points[strokes == end // 2, :2] for end in chain]
        corners, seen, confidence = _corners(chain, ends, mass)
        outlines.append(Outline(corners, seen, confidence, len(chain) == 4, lines))
        mass[chain // 2] = 0
    return outlines


def _take_ellipses(points: np.ndarray, strokes: np.ndarray) -> list[Outline]:
    """Find connected lines that are most of an ellipse, and take their points out of the strokes."""
    if len(points) < 12:
        return []
    cells = points[:, :2].round().astype(int)
    canvas = np.zeros(cells.max(0)[::-1] + 1, np.uint8)
    canvas[cells[:, 1], cells[:, 0]] = 1
    parts = cv2.connectedComponents(cv2.dilate(canvas, np.ones((2, 2), np.uint8)))[1][cells[:, 1], cells[:, 0]].astype(
        int
    )
    outlines = []
    for part in np.flatnonzero(np.bincount(parts) >= 12):
        own = points[parts == part]
        centre, axes, degrees = cv2.fitEllipseDirect(own[:, :2].astype(np.float32))
        if not 4 < min(axes) <= max(axes) < 4 * min(axes):
            continue
        turn = cv2.getRotationMatrix2D((0, 0), -degrees, 1)[:, :2]
        stretch = turn @ np.diag(axes) @ turn.T / 2  # takes the unit circle to the ellipse
        x, y = np.linalg.solve(stretch, (own[:, :2] - centre).T)
        covered = len(np.unique((np.arctan2(y, x) * 6 / np.pi) // 1)) / 12
        if np.std(np.hypot(x, y)) < 0.035 and covered > 0.6:
            diagonals = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * math.sqrt(0.5)
            seen = (diagonals @ [x, y]).max(1) > 0.95
            confidence = float(own[:, WEIGHT].mean() * covered)
            outlines.append(Outline(diagonals @ stretch + centre, seen, confidence, True, [own[:, :2]]))
            strokes[parts == part] = -1
    return outlines


@kernel
def _meeting(ends: np.ndarray, a: int, b: int) -> tuple[float, float]:
    """Return how far each of two ends must be drawn on to meet the other."""
    dx, dy = ends[b, 0] - ends[a, 0], ends[b, 1] - ends[a, 1]
    sine = ends[a, 2] * ends[b, 3] - ends[a, 3] * ends[b, 2]
    return (dx * ends[b, 3] - dy * ends[b, 2]) / sine, (dx * ends[a, 3] - dy * ends[a, 2]) / sine


@kernel
def _links(ends: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """Return how far end a must be drawn on to meet end b in a corner, at [a, b]; infinity where they make none."""
    links = np.full((len(ends), len(ends)), np.inf)
    for a in range(len(ends)):
        for b in range(a):
            sine = ends[a, 2] * ends[b, 3] - ends[a, 3] * ends[b, 2]
            if a // 2 == b // 2 or abs(sine) < 0.45 or mass[a // 2] * mass[b // 2] == 0:
                continue
            along_a, along_b = _meeting(ends, a, b)
            if (
                along_a > -max(OVERSHOOT, WHISKER * mass[a // 2])
                and along_b > -max(OVERSHOOT, WHISKER * mass[b // 2])
                and max(along_a, along_b) < TIGHT + max(mass[a // 2], mass[b // 2])
            ):
                links[a, b], links[b, a] = along_a, along_b
    return links


@kernel
def _join(points: np.ndarray, strokes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Merge strokes that continue one another across a gap, unless either already turns a corner there."""
    while True:
        ends, mass = stroke_ends(points, strokes, count)
        links = _links(ends, mass)
        turns = np.zeros(len(ends), np.bool_)
        for a in range(len(ends)):
            for b in range(len(ends)):
                turns[a] |= max(abs(links[a, b]), abs(links[b, a])) < TIGHT and mass[b // 2] > 3
        nearest, keep, drop = np.inf, -1, -1
        for a in range(len(ends)):
            for b in range(a):
                facing = -(ends[a, 2] * ends[b, 2] + ends[a, 3] * ends[b, 3])
                if a // 2 == b // 2 or facing < 0.88 or mass[a // 2] * mass[b // 2] == 0:
                    continue
                dx, dy = ends[b, 0] - ends[a, 0], ends[b, 1] - ends[a, 1]
                lead = a if mass[a // 2] > mass[b // 2] else b
                gap = (dx * (ends[a, 2] - ends[b, 2]) + dy * (ends[a, 3] - ends[b, 3])) / 2
                aside = abs(dx * ends[lead, 3] - dy * ends[lead, 2])
                reach = 2.5 if turns[a] or turns[b] else 4 + 0.6 * (mass[a // 2] + mass[b // 2])
                if -OVERSHOOT < gap < min(reach, nearest) and aside < 1.5 + 0.12 * abs(gap):
                    nearest, keep, drop = gap, a // 2, b // 2
        if keep < 0:
            return ends, mass
        for i in range(len(strokes)):
            if strokes[i] == drop:
                strokes[i] = keep


@kernel
def _turn(ends: np.ndarray, a: int, b: int) -> bool:
    """Tell whether leaving by end a and entering by end b turns clockwise. A convex outline does at every corner."""
    return ends[a, 2] * ends[b, 3] - ends[a, 3] * ends[b, 2] < 0


@kernel
def _cost(gap: float) -> float:
    """Return what it counts against an outline that a stroke stops this far short of its corner, or runs past it."""
    return GAP_COST * max(gap - 3, 0) + WHISKER_COST * max(-gap - 1, 0)


@kernel
def _finite(values: np.ndarray) -> np.ndarray:
    return np.flatnonzero(values < np.inf)


@kernel
def _best_chain(ends: np.ndarray, mass: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Return the best run of two to four strokes around a gate, each by the end that it is entered at; -1 pads it."""
    costs = np.full(links.shape, np.inf)
    for a in range(len(ends)):
        for b in range(len(ends)):
            if links[a, b] < np.inf and mass[a // 2] * mass[b // 2] > 0 and _turn(ends, a, b):
                costs[a, b] = _cost(links[a, b]) + _cost(links[b, a])
    best = 7.0  # anything weaker is a stray mark
    chain = (-1, -1, -1, -1)
    for a in range(len(ends)):
        for b in _finite(costs[a ^ 1]):
            two = mass[a // 2] + mass[b // 2] - costs[a ^ 1, b]
            if costs[a ^ 1, b] < 1 and min(mass[a // 2], mass[b // 2]) > 2.5 and 0.7 * two > best:
                best, chain = 0.7 * two, (a, b, -1, -1)
            for c in _finite(costs[b ^ 1]):
                if c // 2 == a // 2:
                    continue
                three = two + mass[c // 2] - costs[b ^ 1, c]
                opposite = ends[a, 2] * ends[c ^ 1, 2] + ends[a, 3] * ends[c ^ 1, 3] > 0.6
                if opposite and costs[a ^ 1, b] + costs[b ^ 1, c] < 0.3 * three and 0.95 * three > best:
                    best, chain = 0.95 * three, (a, b, c, -1)
                for d in _finite(costs[c ^ 1]):
                    four = three + mass[d // 2] - costs[c ^ 1, d] - costs[d ^ 1, a]
                    if four > best and b // 2 != d // 2:
                        best, chain = four, (a, b, c, d)
    return np.array(chain)


@kernel
def _make_parallel(
    chain: np.ndarray, points: np.ndarray, strokes: np.ndarray, ends: np.ndarray, mass: np.ndarray
) -> None:
    """Fit opposite sides again, each drawn towards the other's direction, since a short one tells its own poorly."""
    headings = [math.atan2(ends[a, 3] - ends[a ^ 1, 3], ends[a, 2] - ends[a ^ 1, 2]) for a in chain]
    for k, a in enumerate(chain):
        if (k ^ 2) < len(chain):
            doubt = 20 / mass[chain[k ^ 2] // 2] ** 3  # in the other's slope
            fit_stroke(points, strokes, a // 2, ends, headings[k ^ 2], 1 / (1 / PARALLEL + doubt))


@kernel
def _corners(chain: np.ndarray, ends: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Return a chain's corners, which of them were seen, and its confidence. Side k runs from corner k to the next."""
    corners, seen, sides = np.empty(4, np.complex128), np.zeros(4, np.bool_), len(chain)
    for k in range(0 if sides == 4 else 1, sides):
        leaving = chain[k - 1] ^ 1
        gaps = _meeting(ends, leaving, chain[k])
        corners[k], seen[k] = _place(ends, leaving) + gaps[0] * _way(ends, leaving), max(gaps) < TIGHT
    if sides < 4:
        # The missing sides are hidden or off the frame. Take the gate to be about square, and no smaller than it shows.
        start, stop = chain[0], chain[-1] ^ 1
        first, last = abs(_place(ends, start) - corners[1]) + 1.5, abs(_place(ends, stop) - corners[sides - 1]) + 1.5
        if sides == 3:
            first = last = max(first, last, SQUARE * abs(corners[1] - corners[2]))
        else:
            first, last = max(first, SQUARE * last), max(last, SQUARE * first)
        corners[0] = corners[1] + first * _way(ends, start)
        corners[sides] = corners[sides - 1] + last * _way(ends, stop)
        if sides == 2:
            corners[3] = corners[0] + corners[2] - corners[1]
    shown = perimeter = 0.0
    for k in range(4):
        perimeter += abs(corners[k] - corners[k - 1])
        shown += mass[chain[k] // 2] if k < sides else 0
    return corners.view(np.float64).reshape(4, 2), seen, min(shown / max(perimeter - 6, 1), 1.0)


@kernel
def _place(ends: np.ndarray, a: int) -> complex:
    return complex(ends[a, 0], ends[a, 1])


@kernel
def _way(ends: np.ndarray, a: int) -> complex:
    return complex(ends[a, 2], ends[a, 3])
