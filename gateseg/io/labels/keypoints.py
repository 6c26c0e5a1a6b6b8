"""Which of a pose label's keypoints are the corners of the opening."""

import re
from collections import Counter
from collections.abc import Sequence

import cv2
import numpy as np

from gateseg.geometry.corners import corner_order

Columns = tuple[int, ...]
"""Where the opening's corners are among a gate's keypoints, in the order that goes round it."""
MIN_BORDER_SHARE = 0.005  # of the gate's width


def opening_columns(gates: Sequence[np.ndarray], names: Sequence[str]) -> list[Columns] | None:
    """Return the columns of each gate, (4, 3) or (8, 3), or None if 8 keypoints are not outer and inner corners.

    The keypoints' names decide if they can. Otherwise a fully labelled gate's geometry does, and a gate with unknown
    points takes the most common layout.
    """
    count = len(gates[0])
    named, ordered = _by_name(names) if len(names) == count else (None, False)
    if named and ordered:
        return [named] * len(gates)
    whole = {number: gate[:, :2] for number, gate in enumerate(gates) if gate[:, 2].all()}
    shown = {}
    for number, points in whole.items():
        if columns := named or ((0, 1, 2, 3) if count == 4 else inner_points(points)):
            shown[number] = tuple(columns[place] for place in corner_order(points[list(columns)]))
    if 2 * len(shown) < len(whole):
        return None
    votes = Counter(shown.values() or filter(None, (named or _by_spread(gate) for gate in gates)))
    if not votes:
        return None
    usual = votes.most_common(1)[0][0]
    return [shown.get(number, usual) for number in range(len(gates))]


def inner_points(points: np.ndarray) -> Columns | None:
    """Return the four of eight points that lie inside the others, if four do."""
    hull = cv2.convexHull(points.astype(np.float32))
    least = MIN_BORDER_SHARE * np.sqrt(cv2.contourArea(hull))
    inside = [number for number, point in enumerate(points.tolist()) if cv2.pointPolygonTest(hull, point, True) > least]
    return tuple(inside) if len(inside) == 4 else None


def _by_name(names: Sequence[str]) -> tuple[Columns | None, bool]:
    """Return the columns that names such as inner_top_left or tl give, and whether they give the order too."""
    names = [name.lower() for name in names]
    columns = list(range(len(names)))
    if len(names) == 8:
        inner = [number for number in columns if re.search("inner|inside|opening", names[number])]
        columns = inner or [number for number in columns if not re.search("outer|outside", names[number])]
    if len(columns) != 4:
        return None, False
    initials = {"top|upper": "t", "bottom|lower": "b", "left": "l", "right": "r"}
    for word, initial in (initials | {"corner|inner|inside|opening|gate|[^a-z]": ""}).items():
        names = [re.sub(word, initial, name) for name in names]
    found = {frozenset(names[number]): number for number in columns}
    ours = [frozenset(name) for name in ("tl", "tr", "br", "bl")]
    return (tuple(found[name] for name in ours), True) if found.keys() == set(ours) else (tuple(columns), False)


def _by_spread(gate: np.ndarray) -> Columns | None:
    """Tell the inner corners of a gate that is partly known: each is beside its outer one, and nearer to the rest."""
    if len(gate) == 4:
        return 0, 1, 2, 3
    layouts = []
    for rings in np.arange(8).reshape(2, 4), np.arange(8).reshape(4, 2).T:  # ring by ring, or corner by corner
        pairs = gate[rings][:, gate[rings, 2].all(0), :2]
        if pairs.shape[1] > 1:
            inner = rings[pairs.var(1).sum(1).argmin()]
            layouts.append((np.linalg.norm(pairs[0] - pairs[1], axis=1).mean(), tuple(inner.tolist())))
    return min(layouts)[1] if layouts else None
