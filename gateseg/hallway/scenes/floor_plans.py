"""Random floor plans: corridors on an uneven grid, with turns, junctions, loops, dead ends and side rooms."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, product
from random import Random

import numpy as np

from gateseg.core.jit import kernel
from gateseg.geometry.pose import Pose, rotation

THICKNESS = 0.12  # of a room's walls, in metres
CORRIDOR, BLOCK, CEILING = (1.8, 3.2), (3.5, 7.0), (2.5, 3.3)  # ranges of width, length and height, in metres
SIGHT_LINES = 512  # rays around the eye, for occlusion culling
_SIDES = (-1, 0), (0, -1), (1, 0), (0, 1)  # the wall on the nth of these faces n quarter turns from +x
Cell = tuple[int, int]


@dataclass(frozen=True)
class Wall:
    """One side of an area."""

    pose: Pose
    """The middle of its foot, with +x pointing into the area."""
    length: float
    doorway: tuple[float, float, float] | None = None
    """The least and the greatest y of its opening, and the opening's height."""

    def spans(self) -> list[tuple[float, float]]:
        """Return the stretches of y that are wall from floor to ceiling."""
        half = self.length / 2
        return [(-half, self.doorway[0]), (self.doorway[1], half)] if self.doorway else [(-half, half)]


@dataclass(frozen=True)
class Area:
    """A rectangle of floor: a junction, the corridor between two, or a room."""

    low: np.ndarray
    size: np.ndarray
    is_room: bool
    walls: list[Wall]
    onward: np.ndarray
    """(N, 2): the middles of the areas that the corridor goes on to."""


@dataclass(frozen=True)
class FloorPlan:
    """Areas that are all joined to each other."""

    areas: list[Area]
    height: float

    @cached_property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest corner of the building."""
        corners = [corner for area in self.areas for corner in (area.low, area.low + area.size)]
        return np.append(np.min(corners, 0), 0), np.append(np.max(corners, 0), self.height)

    @cached_property
    def segments(self) -> np.ndarray:
        """The walls from above, (N, 2, 2), without their doorways."""
        walls = [wall for area in self.areas for wall in area.walls]
        ends = [wall.pose.apply(np.array([[0, a, 0], [0, b, 0]])) for wall in walls for a, b in wall.spans()]
        return np.ascontiguousarray(np.array(ends)[..., :2])

    def area_at(self, point: np.ndarray) -> Area | None:
        """Return the area that a point is over, if any."""
        x, y = point[:2]
        inside = (a for a in self.areas if 0 <= x - a.low[0] <= a.size[0] and 0 <= y - a.low[1] <= a.size[1])
        return next(inside, None)


def _corridors(rng: Random, columns: int, rows: int) -> set[Cell]:
    """Return the open cells. A junction has two odd coordinates, and a corridor has one."""
    junctions = set(product(range(1, 2 * columns, 2), range(1, 2 * rows, 2)))
    opened = {rng.choice(sorted(junctions))}
    while junctions - opened:  # a random spanning tree
        (x, y), (dx, dy) = rng.choice(sorted(opened & junctions)), rng.choice(_SIDES)
        if (x + 2 * dx, y + 2 * dy) in junctions - opened:
            opened |= {(x + dx, y + dy), (x + 2 * dx, y + 2 * dy)}
    for (x, y), (dx, dy) in product(sorted(junctions), _SIDES):  # loops inside, and dead ends around
        if rng.random() < (0.25 if (x + 2 * dx, y + 2 * dy) in junctions else 0.12):
            opened.add((x + dx, y + dy))
    return opened


def random_plan(rng: Random, columns: int, rows: int, rooms: int) -> FloorPlan:
    """Return a plan with this grid of junctions, and up to this many rooms whose doors are open."""
    opened = _corridors(rng, columns, rows)
    edges = [
        [0.0, *accumulate(rng.uniform(*(CORRIDOR if i % 2 else BLOCK)) for i in range(2 * count + 1))]
        for count in (columns, rows)
    ]

    def box(cell: Cell, inset: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        low, high = (np.array([edges[0][cell[0] + end], edges[1][cell[1] + end]]) for end in (0, 1))
        return low + inset, high - low - 2 * inset

    def beside(cell: Cell) -> list[Cell]:
        return [(cell[0] + dx, cell[1] + dy) for dx, dy in _SIDES if (cell[0] + dx, cell[1] + dy) in opened]

    blocks = [cell for cell in product(range(0, 2 * columns + 1, 2), range(0, 2 * rows + 1, 2)) if beside(cell)]
    chosen, doorways = rng.sample(blocks, min(rooms, len(blocks))), {}
    for room in chosen:
        for corridor in rng.sample(beside(room), min(rng.randint(1, 2), len(beside(room)))):
            length = box(room, THICKNESS)[1][int(room[0] != corridor[0])]
            width = min(rng.choice([rng.uniform(0.9, 1.1), rng.uniform(1.2, 1.9), rng.uniform(2, 4)]), length - 0.6)
            start, top = rng.uniform(0.3, length - width - 0.3) - length / 2, rng.uniform(2.05, 2.4)
            doorways[room, corridor] = start, start + width, top
            doorways[corridor, room] = -start - width, -start, top

    areas = []
    for cell in [*sorted(opened), *chosen]:
        (low, size), walls = box(cell, THICKNESS * (cell in chosen)), []
        for turn, side in enumerate(_SIDES):
            other = cell[0] + side[0], cell[1] + side[1]
            if cell in chosen or other not in opened:
                pose = Pose(np.append(low + size / 2 * (1 + np.array(side)), 0), rotation(turn * math.pi / 2))
                walls.append(Wall(pose, float(size[1 - turn % 2]), doorways.get((cell, other))))
        onward = [corner + extent / 2 for corner, extent in map(box, beside(cell))]
        areas.append(Area(low, size, cell in chosen, walls, np.array(onward)))
    return FloorPlan(areas, rng.uniform(*CEILING))


@kernel
def in_sight(segments: np.ndarray, boxes: np.ndarray, eye: np.ndarray) -> np.ndarray:
    """Return which boxes are not wholly behind the walls, in plan view. `boxes` is (N, 4): centre and half-size."""
    angles, scale = np.arange(SIGHT_LINES) * (math.tau / SIGHT_LINES), SIGHT_LINES / math.tau
    cosines, sines = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
    reach = np.full(SIGHT_LINES, 1e3, np.float32)
    for i in range(len(segments)):
        x, y = np.float32(segments[i, 0, 0] - eye[0]), np.float32(segments[i, 0, 1] - eye[1])
        dx, dy = np.float32(segments[i, 1, 0] - segments[i, 0, 0]), np.float32(segments[i, 1, 1] - segments[i, 0, 1])
        for k in range(SIGHT_LINES):
            inverse = np.float32(1) / (cosines[k] * dy - sines[k] * dx)
            distance, place = (x * dy - y * dx) * inverse, (x * sines[k] - y * cosines[k]) * inverse
            hit = (distance > 0) & (place >= 0) & (place <= 1)
            reach[k] = np.fmin(reach[k], distance if hit else np.float32(1e3))
    seen, furthest = np.zeros(len(boxes), np.bool_), reach.max()
    for i in range(len(boxes)):
        x, y, half_x, half_y = boxes[i, 0] - eye[0], boxes[i, 1] - eye[1], boxes[i, 2], boxes[i, 3]
        nearest = math.sqrt(max(abs(x) - half_x, 0) ** 2 + max(abs(y) - half_y, 0) ** 2) - 0.05
        if nearest < furthest:
            radius2, distance2 = half_x**2 + half_y**2, x * x + y * y
            half = min(math.sqrt(radius2 / max(distance2 - radius2, 1e-9)), math.pi) * scale + 1
            middle = math.atan2(y, x) * scale + 2 * SIGHT_LINES
            for k in range(int(middle - half), int(middle + half) + 1):
                if nearest < reach[k % SIGHT_LINES]:
                    seen[i] = True
                    break
    return seen
