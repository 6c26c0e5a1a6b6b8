"""From strokes to the outlines of gates, also where they overlap or leave the frame.

Stroke s has the ends 2s and 2s + 1, and `end ^ 1` is the other one. Lengths are in mask cells.
"""

import cmath
import math
from typing import NamedTuple

import cv2
import numpy as np

from gateseg.core.jit import inlined, kernel
from gateseg.gates.fitting.strokes import WEIGHT, fit_stroke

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
    sizes = np.bincount(strokes[strokes >= 0])
    parts = [points[strokes == stroke] for stroke in np.argsort(-sizes, kind="stable")[:MOST_STROKES] if sizes[stroke]]
    ends, mass, links = _join(parts)
    while chain := [end for end in _best_chain(ends, mass, links) if end >= 0]:
        _make_parallel(chain, parts, ends, mass)
        lines = [parts[end // 2][:, :2] for end in chain]
        outlines.append(Outline(*_corners(chain, ends, mass), len(chain) == 4, lines))
        mass[[end // 2 for end in chain]] = 0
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


@inlined
def _sine(ends: np.ndarray, a: int, b: int) -> float:
    """Return the sine from one end's way to another's. It is negative at each corner, going clockwise round a gate."""
    return ends[a, 2] * ends[b, 3] - ends[a, 3] * ends[b, 2]


@kernel
def _find_links(ends: np.ndarray, mass: np.ndarray, links: np.ndarray) -> None:
    """Fill in how far end a must be drawn on to meet end b in a corner, at [a, b]; infinity where they make none."""
    for a in range(len(ends)):
        for b in range(a + 1):
            links[a, b] = links[b, a] = np.inf
            sine = _sine(ends, a, b)
            if a // 2 == b // 2 or abs(sine) < 0.45 or mass[a // 2] * mass[b // 2] == 0:
                continue
            along_a, along_b = _meeting(ends, a, b)
            if (
                along_a > -max(OVERSHOOT, WHISKER * mass[a // 2])
                and along_b > -max(OVERSHOOT, WHISKER * mass[b // 2])
                and max(along_a, along_b) < TIGHT + max(mass[a // 2], mass[b // 2])
            ):
                links[a, b], links[b, a] = along_a, along_b


@kernel
def _meeting(ends: np.ndarray, a: int, b: int) -> tuple[float, float]:
    """Return how far each of two ends must be drawn on to meet the other."""
    dx, dy, sine = ends[b, 0] - ends[a, 0], ends[b, 1] - ends[a, 1], _sine(ends, a, b)
    return (dx * ends[b, 3] - dy * ends[b, 2]) / sine, (dx * ends[a, 3] - dy * ends[a, 2]) / sine


def _join(parts: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Merge strokes that continue one another across a gap. Return their ends, confident lengths and links."""
    ends, links = np.zeros((2 * len(parts), 4)), np.empty((2 * len(parts), 2 * len(parts)))
    pairs = ends.reshape(-1, 2, 4)
    mass = np.array([fit_stroke(part, pair, 0.0, 0.0) for part, pair in zip(parts, pairs, strict=True)])
    while True:
        _find_links(ends, mass, links)
        keep, drop = _nearest_gap(ends, mass, links)
        if keep < 0:
            return ends, mass, links
        parts[keep], pairs[keep] = np.concatenate([parts[keep], parts[drop]]), 0
        mass[keep], mass[drop] = fit_stroke(parts[keep], pairs[keep], 0.0, 0.0), 0


@kernel
def _nearest_gap(ends: np.ndarray, mass: np.ndarray, links: np.ndarray) -> tuple[int, int]:
    """Return the two strokes that best continue one another, or -1. One that turns a corner reaches less far."""
    turns = np.empty(len(ends))
    for a in range(len(ends)):
        turns[a] = 0
        for b in range(len(ends)):
            turns[a] += max(abs(links[a, b]), abs(links[b, a])) < TIGHT and mass[b // 2] > 3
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
    return keep, drop


@inlined
def _cost(gap: float) -> float:
    """Return what it counts against an outline that a stroke stops this far short of its corner, or runs past it."""
    return GAP_COST * max(gap - 3, 0.0) + WHISKER_COST * max(-gap - 1, 0.0)


@kernel
def _best_chain(ends: np.ndarray, mass: np.ndarray, links: np.ndarray) -> tuple[int, int, int, int]:
    """Return the best run of two to four strokes around a gate, each by the end that it is entered at; -1 pads it."""
    costs = np.empty(links.shape)
    for a in range(len(ends)):
        for b in range(len(ends)):
            corner = links[a, b] < np.inf and mass[a // 2] * mass[b // 2] > 0 and _sine(ends, a, b) < 0
            costs[a, b] = _cost(links[a, b]) + _cost(links[b, a]) if corner else np.inf
    best = 7.0  # anything weaker is a stray mark
    chain = (-1, -1, -1, -1)
    for a in range(len(ends)):
        for b in range(len(ends)):
            if costs[a ^ 1, b] == np.inf:
                continue
            two = mass[a // 2] + mass[b // 2] - costs[a ^ 1, b]
            if costs[a ^ 1, b] < 1 and min(mass[a // 2], mass[b // 2]) > 2.5 and 0.7 * two > best:
                best, chain = 0.7 * two, (a, b, -1, -1)
            for c in range(len(ends)):
                if costs[b ^ 1, c] == np.inf or c // 2 == a // 2:
                    continue
                three = two + mass[c // 2] - costs[b ^ 1, c]
                opposite = ends[a, 2] * ends[c ^ 1, 2] + ends[a, 3] * ends[c ^ 1, 3] > 0.6
                if opposite and costs[a ^ 1, b] + costs[b ^ 1, c] < 0.3 * three and 0.95 * three > best:
                    best, chain = 0.95 * three, (a, b, c, -1)
                for d in range(len(ends)):
                    four = three + mass[d // 2] - costs[c ^ 1, d] - costs[d ^ 1, a]
                    if four > best and b // 2 != d // 2:
                        best, chain = four, (a, b, c, d)
    return chain


def _make_parallel(chain: list[int], parts: list[np.ndarray], ends: np.ndarray, mass: np.ndarray) -> None:
    """Fit opposite sides again, each drawn towards the other's direction, since a short one tells its own poorly."""
    ways = ends.view(complex)[:, 1]
    headings = [cmath.phase(ways[a] - ways[a ^ 1]) for a in chain]
    for k, a in enumerate(chain):
        if (k ^ 2) < len(chain):
            doubt = 20 / mass[chain[k ^ 2] // 2] ** 3  # in the other's slope
            fit_stroke(parts[a // 2], ends.reshape(-1, 2, 4)[a // 2], headings[k ^ 2], 1 / (1 / PARALLEL + doubt))


def _corners(chain: list[int], ends: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Return a chain's corners, which of them were seen, and its confidence. Side k runs from corner k to the next."""
    places, ways = ends.view(complex).T.tolist()
    corners, seen, sides = [0j] * 4, np.zeros(4, bool), len(chain)
    for k in range(0 if sides == 4 else 1, sides):
        leaving = chain[k - 1] ^ 1
        gaps = _meeting(ends, leaving, chain[k])
        corners[k], seen[k] = places[leaving] + gaps[0] * ways[leaving], max(gaps) < TIGHT
    if sides < 4:
        # The missing sides are hidden or off the frame. Take the gate to be about square, and no smaller than it shows.
        start, stop = chain[0], chain[-1] ^ 1
        first, last = abs(places[start] - corners[1]) + 1.5, abs(places[stop] - corners[sides - 1]) + 1.5
        if sides == 3:
            first = last = max(first, last, SQUARE * abs(corners[1] - corners[2]))
        else:
            first, last = max(first, SQUARE * last), max(last, SQUARE * first)
        corners[0] = corners[1] + first * ways[start]
        corners[sides] = corners[sides - 1] + last * ways[stop]
        if sides == 2:
            corners[3] = corners[0] + corners[2] - corners[1]
    perimeter = sum(abs(corners[k] - corners[k - 1]) for k in range(4))
    shown = float(sum(mass[end // 2] for end in chain))
    return np.array(corners).view(float).reshape(4, 2), seen, min(shown / max(perimeter - 6, 1), 1.0)
