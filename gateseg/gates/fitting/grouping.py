"""Grouping strokes into rectangular and round gates, also where they overlap or leave the frame.

Lengths are in cells, the mask's pixels. A stroke's support is its length times its mean confidence, also in cells.
Ends are numbered in pairs, one pair for each stroke: see `_stroke` and `_other_end`.
"""

import cmath
import math
from typing import NamedTuple

import cv2
import numpy as np
from numba.extending import register_jitable

from gateseg.core.jit import inlined, kernel
from gateseg.gates.fitting.strokes import END, WEIGHT, fit_stroke

MAX_STROKES = 48  # the largest are kept, which bounds the search on a mask full of noise

# Ellipses
MIN_ELLIPSE_POINTS = 12
MIN_ELLIPSE_AXIS = 4  # cells
MAX_ELLIPSE_ASPECT = 4  # of the long axis to the short one
MAX_ELLIPSE_SCATTER = 0.035  # the standard deviation of the points' radii, as a share of the ellipse's
SECTORS = 12  # of equal angle, by which an ellipse's coverage is counted
MIN_COVERAGE = 0.6  # the share of the sectors that must have points
SEEN_DIAGONAL = 0.95  # a diagonal point is seen if some point lies this far towards it, as a share of the radius

# Corners between two strokes
MIN_CORNER_SINE = 0.45  # of the angle between them, which is about 27 degrees
SEEN_CORNER_GAP = 4.5  # cells: a corner this near to both its strokes' ends was seen, not inferred
MAX_OVERSHOOT = 2.5  # cells by which any stroke may run on past a corner, or overlap a stroke that continues it
MAX_OVERSHOOT_SHARE = 0.5  # of its support, by which a long one may run on, as a network's lines do

# Merging strokes that continue one another
MIN_MERGE_COSINE = 0.88  # of the angle between them, which is about 28 degrees
MERGE_GAP, MERGE_GAP_SHARE = 4, 0.6  # the longest gap: these cells, plus this share of their total support
MERGE_GAP_AT_CORNER = 2.5  # cells, where either already ends in a corner
MIN_CORNER_SUPPORT = 3  # cells, of the other stroke of such a corner
MERGE_OFFSET, MERGE_OFFSET_SHARE = 1.5, 0.12  # the largest sideways offset: these cells, plus this share of the gap

# A chain's score, in cells: its strokes' support less its corners' costs
FREE_GAP, GAP_COST = 3, 0.5  # cells that a stroke may stop short of its corner, and the cost of each further one
FREE_OVERSHOOT, OVERSHOOT_COST = 1, 0.7  # the same for running on past it
MIN_SCORE = 7.0  # anything weaker is a stray mark
TWO_SIDES_WEIGHT, THREE_SIDES_WEIGHT = 0.7, 0.95  # on the scores of incomplete gates
TWO_SIDES_MAX_COST = 1  # cells
TWO_SIDES_MIN_SUPPORT = 2.5  # cells, of each
THREE_SIDES_MAX_COST_SHARE = 0.3  # of the score
MIN_OPPOSITE_COSINE = 0.6  # of the angle between the first and third of three sides, which is about 53 degrees

# From a chain to corners
PARALLEL_PRIOR = 12.0  # cells^2: draws opposite sides parallel, and halves the angle between two that are 7 cells long
SLOPE_VARIANCE = 20  # cells: over the cube of a side's support, the uncertainty of its slope that weakens that prior
MIN_ASPECT = 0.95  # a side whose end is not seen is at least this long, against its neighbour
END_SHORTFALL = 1.5  # cells by which a stroke stops short of its side's true end
CORNER_SHORTFALL = 6  # cells of a whole perimeter that strokes miss at the corners


class Candidate(NamedTuple):
    """One possible gate, in cells."""

    corners: np.ndarray
    """(4, 2), in order around it."""
    seen: np.ndarray
    """(4,): which corners the mask shows."""
    confidence: float
    complete: bool
    """Whether every side was found, so that no corner is a guess."""
    lines: list[np.ndarray]
    """The ridge points of each part that was seen."""


def find_candidates(points: np.ndarray, strokes: np.ndarray, shapes: set[str]) -> list[Candidate]:
    """Group strokes into gates of these shapes, the best supported first."""
    candidates, strokes = [], strokes.copy()
    if "round" in shapes:
        candidates += _take_ellipses(points, strokes)
    if "rectangle" not in shapes or not (strokes >= 0).any():
        return candidates
    sizes = np.bincount(strokes[strokes >= 0])
    parts = [points[strokes == stroke] for stroke in np.argsort(-sizes, kind="stable")[:MAX_STROKES] if sizes[stroke]]
    ends, support, gaps = _merge_strokes(parts)
    while chain := [end for end in _best_chain(ends, support, gaps) if end >= 0]:
        _make_parallel(chain, parts, ends, support)
        used = [_stroke(end) for end in chain]
        lines = [parts[stroke][:, :2] for stroke in used]
        candidates.append(Candidate(*_corners(chain, ends, support), len(chain) == 4, lines))
        support[used] = 0
    return candidates


def _take_ellipses(points: np.ndarray, strokes: np.ndarray) -> list[Candidate]:
    """Find connected lines that are most of an ellipse, and take their points out of the strokes."""
    if len(points) < MIN_ELLIPSE_POINTS:
        return []
    cells = points[:, :2].round().astype(int)
    canvas = np.zeros(cells.max(0)[::-1] + 1, np.uint8)
    canvas[cells[:, 1], cells[:, 0]] = 1
    components = cv2.connectedComponents(cv2.dilate(canvas, np.ones((2, 2), np.uint8)))[1]
    parts = components[cells[:, 1], cells[:, 0]].astype(int)
    candidates = []
    for part in np.flatnonzero(np.bincount(parts) >= MIN_ELLIPSE_POINTS):
        own = points[parts == part]
        centre, axes, degrees = cv2.fitEllipseDirect(own[:, :2].astype(np.float32))
        if not MIN_ELLIPSE_AXIS < min(axes) <= max(axes) < MAX_ELLIPSE_ASPECT * min(axes):
            continue
        turn = cv2.getRotationMatrix2D((0, 0), -degrees, 1)[:, :2]
        stretch = turn @ np.diag(axes) @ turn.T / 2  # takes the unit circle to the ellipse
        x, y = np.linalg.solve(stretch, (own[:, :2] - centre).T)
        coverage = len(np.unique((np.arctan2(y, x) * (SECTORS / 2) / np.pi) // 1)) / SECTORS
        if np.std(np.hypot(x, y)) < MAX_ELLIPSE_SCATTER and coverage > MIN_COVERAGE:
            diagonals = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * math.sqrt(0.5)
            seen = (diagonals @ [x, y]).max(1) > SEEN_DIAGONAL
            confidence = float(own[:, WEIGHT].mean() * coverage)
            candidates.append(Candidate(diagonals @ stretch + centre, seen, confidence, True, [own[:, :2]]))
            strokes[parts == part] = -1
    return candidates


@register_jitable
def _stroke(end: int) -> int:
    """Return the number of the stroke that an end belongs to."""
    return end // 2


@register_jitable
def _other_end(end: int) -> int:
    """Return the number of the same stroke's other end."""
    return end ^ 1


@inlined
def _sine(ends: np.ndarray, a: int, b: int) -> float:
    """Return the sine from one end's direction to another's. It is negative at a gate's corners, going clockwise."""
    return ends[a].dx * ends[b].dy - ends[a].dy * ends[b].dx


@inlined
def _cosine(ends: np.ndarray, a: int, b: int) -> float:
    return ends[a].dx * ends[b].dx + ends[a].dy * ends[b].dy


@kernel
def _find_corner_gaps(ends: np.ndarray, support: np.ndarray, gaps: np.ndarray) -> None:
    """Fill in how far end a must be extended to meet end b in a corner, at [a, b]; infinity where they make none."""
    for a in range(len(ends)):
        for b in range(a + 1):
            gaps[a, b] = gaps[b, a] = np.inf
            support_a, support_b = support[_stroke(a)], support[_stroke(b)]
            if _stroke(a) == _stroke(b) or abs(_sine(ends, a, b)) < MIN_CORNER_SINE or support_a * support_b == 0:
                continue
            gap_a, gap_b = _to_intersection(ends, a, b)
            if (
                gap_a > -max(MAX_OVERSHOOT, MAX_OVERSHOOT_SHARE * support_a)
                and gap_b > -max(MAX_OVERSHOOT, MAX_OVERSHOOT_SHARE * support_b)
                and max(gap_a, gap_b) < SEEN_CORNER_GAP + max(support_a, support_b)
            ):
                gaps[a, b], gaps[b, a] = gap_a, gap_b


@kernel
def _to_intersection(ends: np.ndarray, a: int, b: int) -> tuple[float, float]:
    """Return how far each of two ends must be extended to meet the other."""
    x, y, sine = ends[b].x - ends[a].x, ends[b].y - ends[a].y, _sine(ends, a, b)
    return (x * ends[b].dy - y * ends[b].dx) / sine, (x * ends[a].dy - y * ends[a].dx) / sine


def _merge_strokes(parts: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Merge strokes that continue one another across a gap. Return their ends, supports and corner gaps."""
    ends, gaps = np.zeros(2 * len(parts), END), np.empty((2 * len(parts), 2 * len(parts)))
    pairs = ends.reshape(-1, 2)
    support = np.array([fit_stroke(part, pair, 0.0, 0.0) for part, pair in zip(parts, pairs, strict=True)])
    while True:
        _find_corner_gaps(ends, support, gaps)
        keep, drop = _best_merge(ends, support, gaps)
        if keep < 0:
            return ends, support, gaps
        parts[keep], pairs[keep] = np.concatenate([parts[keep], parts[drop]]), 0
        support[keep], support[drop] = fit_stroke(parts[keep], pairs[keep], 0.0, 0.0), 0


@kernel
def _best_merge(ends: np.ndarray, support: np.ndarray, gaps: np.ndarray) -> tuple[int, int]:
    """Return the two strokes that continue one another across the shortest gap, or -1."""
    corners = np.empty(len(ends))  # how many each end makes
    for a in range(len(ends)):
        corners[a] = 0
        for b in range(len(ends)):
            is_seen = max(abs(gaps[a, b]), abs(gaps[b, a])) < SEEN_CORNER_GAP
            corners[a] += is_seen and support[_stroke(b)] > MIN_CORNER_SUPPORT
    shortest, keep, drop = np.inf, -1, -1
    for a in range(len(ends)):
        for b in range(a):
            support_a, support_b = support[_stroke(a)], support[_stroke(b)]
            if _stroke(a) == _stroke(b) or -_cosine(ends, a, b) < MIN_MERGE_COSINE or support_a * support_b == 0:
                continue
            x, y, stronger = ends[b].x - ends[a].x, ends[b].y - ends[a].y, ends[a if support_a > support_b else b]
            gap = (x * (ends[a].dx - ends[b].dx) + y * (ends[a].dy - ends[b].dy)) / 2
            offset = abs(x * stronger.dy - y * stronger.dx)
            at_corner = corners[a] or corners[b]
            longest = MERGE_GAP_AT_CORNER if at_corner else MERGE_GAP + MERGE_GAP_SHARE * (support_a + support_b)
            if -MAX_OVERSHOOT < gap < min(longest, shortest) and offset < MERGE_OFFSET + MERGE_OFFSET_SHARE * abs(gap):
                shortest, keep, drop = gap, _stroke(a), _stroke(b)
    return keep, drop


@inlined
def _cost(gap: float) -> float:
    """Return the cost of a stroke that stops this far short of its corner, or runs past it if that is negative."""
    return GAP_COST * max(gap - FREE_GAP, 0.0) + OVERSHOOT_COST * max(-gap - FREE_OVERSHOOT, 0.0)


@kernel
def _best_chain(ends: np.ndarray, support: np.ndarray, gaps: np.ndarray) -> tuple[int, int, int, int]:
    """Return the best run of two to four strokes around a gate, each by the end that it is entered at; -1 pads it."""
    costs = np.empty(gaps.shape)  # [a, b] is of the corner from the stroke entered at a to the one entered at b
    for a in range(len(ends)):
        leaving = _other_end(a)
        for b in range(len(ends)):
            unused = support[_stroke(a)] * support[_stroke(b)] > 0
            is_corner = gaps[leaving, b] < np.inf and unused and _sine(ends, leaving, b) < 0
            costs[a, b] = _cost(gaps[leaving, b]) + _cost(gaps[b, leaving]) if is_corner else np.inf
    best, chain = MIN_SCORE, (-1, -1, -1, -1)
    for a in range(len(ends)):
        for b in range(len(ends)):
            if costs[a, b] == np.inf:
                continue
            support_a, support_b = support[_stroke(a)], support[_stroke(b)]
            two = support_a + support_b - costs[a, b]
            plausible = costs[a, b] < TWO_SIDES_MAX_COST and min(support_a, support_b) > TWO_SIDES_MIN_SUPPORT
            if plausible and TWO_SIDES_WEIGHT * two > best:
                best, chain = TWO_SIDES_WEIGHT * two, (a, b, -1, -1)
            for c in range(len(ends)):
                if costs[b, c] == np.inf or _stroke(c) == _stroke(a):
                    continue
                three = two + support[_stroke(c)] - costs[b, c]
                opposite = _cosine(ends, a, _other_end(c)) > MIN_OPPOSITE_COSINE
                plausible = opposite and costs[a, b] + costs[b, c] < THREE_SIDES_MAX_COST_SHARE * three
                if plausible and THREE_SIDES_WEIGHT * three > best:
                    best, chain = THREE_SIDES_WEIGHT * three, (a, b, c, -1)
                for d in range(len(ends)):
                    four = three + support[_stroke(d)] - costs[c, d] - costs[d, a]
                    if four > best and _stroke(b) != _stroke(d):
                        best, chain = four, (a, b, c, d)
    return chain


def _as_complex(ends: np.ndarray) -> tuple[list[complex], list[complex]]:
    """Return the ends' positions and directions, as x + iy."""
    positions, directions = ends.view(complex).reshape(-1, 2).T.tolist()
    return positions, directions


def _make_parallel(chain: list[int], parts: list[np.ndarray], ends: np.ndarray, support: np.ndarray) -> None:
    """Fit opposite sides again, each with the other's direction as a prior, since a short side's own is noisy."""
    directions, pairs = _as_complex(ends)[1], ends.reshape(-1, 2)
    headings = [cmath.phase(directions[end] - directions[_other_end(end)]) for end in chain]
    for side, stroke in enumerate(map(_stroke, chain)):
        if (opposite := (side + 2) % 4) < len(chain):
            variance = SLOPE_VARIANCE / support[_stroke(chain[opposite])] ** 3
            fit_stroke(parts[stroke], pairs[stroke], headings[opposite], 1 / (1 / PARALLEL_PRIOR + variance))


def _corners(chain: list[int], ends: np.ndarray, support: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Return a chain's corners, which of them were seen, and its confidence. Side k runs from corner k to the next."""
    positions, directions = _as_complex(ends)
    corners, seen, sides = [0j] * 4, np.zeros(4, bool), len(chain)
    for k in range(0 if sides == 4 else 1, sides):
        leaving = _other_end(chain[k - 1])
        gaps = _to_intersection(ends, leaving, chain[k])
        corners[k], seen[k] = positions[leaving] + gaps[0] * directions[leaving], max(gaps) < SEEN_CORNER_GAP
    if sides < 4:
        # The missing sides are hidden or off the frame. Take the gate to be about square, and no smaller than it shows.
        start, stop = chain[0], _other_end(chain[-1])
        first = abs(positions[start] - corners[1]) + END_SHORTFALL
        last = abs(positions[stop] - corners[sides - 1]) + END_SHORTFALL
        if sides == 3:
            first = last = max(first, last, MIN_ASPECT * abs(corners[1] - corners[2]))
        else:
            first, last = max(first, MIN_ASPECT * last), max(last, MIN_ASPECT * first)
        corners[0] = corners[1] + first * directions[start]
        corners[sides] = corners[sides - 1] + last * directions[stop]
        if sides == 2:
            corners[3] = corners[0] + corners[2] - corners[1]
    perimeter = sum(abs(corners[k] - corners[k - 1]) for k in range(4))
    shown = float(sum(support[_stroke(end)] for end in chain))
    return np.array(corners).view(float).reshape(4, 2), seen, min(shown / max(perimeter - CORNER_SHORTFALL, 1), 1.0)
