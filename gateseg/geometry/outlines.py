"""Gate shapes. To add one, add its convex polygon to `OUTLINES`, at the end of this file.

A gate stretches its shape's outline to its opening and puts its border around that. Rendering, labels, occlusion, legs,
the policy's mask, collision and passing all follow from the result. Lengths are in metres, and (y, z) is left and up.
"""

from functools import cache, cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike

from gateseg.geometry.faces import ELLIPSE, RECTANGLE, TRIANGLE, Face, face

MAX_VERTICES = 64  # of a polygon, since the simulator's records have a fixed size
ROUND_WALLS = 20  # flat walls between a round gate's two faces
ROUND_SECTIONS = 24  # straight pieces of a round pipe or strip
ROUND_RIM = 96  # straight pieces of its rim, which then strays by 0.05% of the radius at most

Opening = tuple[float, float]
"""Width and height."""
Sides = tuple[float, float, float, float]
"""A length at the left, top, right and bottom, seen from the front."""


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def _edges(vertices: np.ndarray) -> np.ndarray:
    """Return the vector from each vertex to the next."""
    return np.roll(vertices, -1, 0) - vertices


class Outline:
    """The shape of a gate's opening. `polygon` makes one."""

    face_kind = TRIANGLE
    """The kind of face that its front and back are made of."""

    def __init__(self, vertices: np.ndarray) -> None:
        self.vertices = vertices
        """(N, 2): y and z, each from -1 to 1, clockwise as seen from the front."""

    @cached_property
    def from_behind(self) -> "Outline":
        """Its mirror image."""
        return Outline(self.vertices[::-1] * [-1, 1])

    @cached_property
    def corners(self) -> np.ndarray:
        """(4, 2): where the diagonals of its bounding box cross it: top left, top right, bottom right, bottom left."""
        diagonals, edges = np.array([[1.0, 1], [-1, 1], [-1, -1], [1, -1]]), _edges(self.vertices)
        return diagonals / (_cross(diagonals[:, None], edges) / _cross(self.vertices, edges)).max(1, keepdims=True)

    @property
    def clear(self) -> float:
        """The share of its width and height that a centred rectangle can have and stay inside it."""
        return float(np.abs(self.corners).min())

    def resampled(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return `count` points along it, (count, 2), and which of them are vertices. It keeps the sharpest ones."""
        vertices = self.vertices
        while len(vertices) > count:  # drop the one that cuts off the least area
            edges = _edges(vertices)
            vertices = np.delete(vertices, np.argmin(np.abs(_cross(np.roll(edges, 1, 0), edges))), 0)
        edges, pieces = _edges(vertices), np.ones(len(vertices), int)
        for _ in range(count - len(vertices)):
            pieces[np.argmax(np.linalg.norm(edges, axis=1) / pieces)] += 1
        edge, shares = np.repeat(np.arange(len(pieces)), pieces), np.concatenate([np.arange(n) / n for n in pieces])
        return vertices[edge] + shares[:, None] * edges[edge], shares == 0

    def inner(self, opening: Opening) -> np.ndarray:
        """Return the vertices of a frame's inner edge, (N, 2)."""
        return self.vertices * opening / 2

    def outer(self, opening: Opening, border: Sides) -> np.ndarray:
        """Return those of its outer edge. Each side moves out by the border, blended where the side is slanted."""
        return _outer(self, opening, border)

    def sections(self, opening: Opening, border: Sides) -> tuple[np.ndarray, np.ndarray]:
        """Return where the frame's straight pieces meet: on its inner edge and on its outer edge, each (N, 2)."""
        return self.inner(opening), self.outer(opening, border)

    def bounds(self, opening: Opening, border: Sides) -> Sides:
        """Return the outer edge's bounding box: y at the left, z at the top, y at the right, z at the bottom."""
        outer = self.outer(opening, border)
        (left, top), (right, bottom) = outer.max(0).tolist(), outer.min(0).tolist()
        return left, top, right, bottom

    def panel(self, opening: Opening, border: Sides, x: float) -> list[Face]:
        """Return the faces that fill the frame's cross-section at x."""
        inner, outer = self.inner(opening), self.outer(opening, border)
        next_inner, next_outer = np.roll(inner, -1, 0), np.roll(outer, -1, 0)
        a, b, c = np.vstack([outer, next_inner]), np.vstack([next_outer, inner]), np.vstack([inner, next_outer])
        triangles = np.hstack([a, b - a, c - a]).tolist()
        return [face((x, y, z), (0, uy, uz), (0, vy, vz), TRIANGLE) for y, z, uy, uz, vy, vz in triangles]

    def wall_vertices(self, opening: Opening, border: Sides, inner: bool) -> list[list[float]]:
        """Return the (y, z) at which the flat walls around the opening, or around the outside, meet."""
        return (self.inner(opening) if inner else self.outer(opening, border)).tolist()

    def leg_top(self, opening: Opening, border: Sides, y: float, radius: float) -> float:
        """Return the z at which a leg from below, at y, has met the frame with its whole width."""
        outer = self.outer(opening, border)
        edges = _edges(outer)
        below = edges[:, 0] > 1e-9  # clockwise, the underside runs leftwards
        starts, slopes = outer[below], edges[below, 1] / edges[below, 0]
        return float((starts[:, 1] + slopes * (y - starts[:, 0]) + np.abs(slopes) * radius).max())


@lru_cache(256)
def _outer(outline: Outline, opening: Opening, border: Sides) -> np.ndarray:
    inner = outline.inner(opening)
    normals = _edges(inner)[:, ::-1] * [1, -1]
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    widths = np.linalg.norm(normals * np.where(normals > 0, border[:2], border[2:]), axis=1)
    meeting = np.stack([np.roll(normals, 1, 0), normals], 1)  # the two sides at each vertex
    outer = inner + np.linalg.solve(meeting, np.stack([np.roll(widths, 1), widths], 1)[..., None])[..., 0]
    outer.flags.writeable = False
    return outer


class _Sagging(Outline):
    """A rectangle of cloth, held at its corners: the top hangs in a parabola, and the sides bow inwards."""

    def __init__(self, droop: float) -> None:
        along, self._clear = np.linspace(1, -1, 7), 1 - 2 * droop
        top = np.column_stack([along, 1 - 2 * droop * (1 - along**2)])
        side = np.array([(1 - droop / 2, 1 / 3), (1 - droop / 2, -1 / 3), (1, -1)])
        super().__init__(np.vstack([top, side * (-1, 1), side[::-1]]))

    @cached_property
    def from_behind(self) -> Outline:
        return self

    @cached_property
    def corners(self) -> np.ndarray:
        return OUTLINES["rectangle"].corners

    @property
    def clear(self) -> float:
        return self._clear

    def leg_top(self, opening: Opening, border: Sides, y: float, radius: float) -> float:
        return self.bounds(opening, border)[3]


@lru_cache(256)
def sagging(droop: float) -> Outline:
    """Return a rectangle whose top hangs, at its middle, by this share of its height."""
    return _Sagging(droop)


class _Rectangle(Outline):
    """Its front is one face with a hole, which renders faster than triangles."""

    face_kind = RECTANGLE

    @cached_property
    def from_behind(self) -> Outline:
        return self

    @cached_property
    def corners(self) -> np.ndarray:
        return self.vertices[:: len(self.vertices) // 4]

    def bounds(self, opening: Opening, border: Sides) -> Sides:
        (width, height), (left, top, right, bottom) = opening, border
        return width / 2 + left, height / 2 + top, -width / 2 - right, -height / 2 - bottom

    def panel(self, opening: Opening, border: Sides, x: float) -> list[Face]:
        left, top, right, bottom = self.bounds(opening, border)
        width, height = left - right, top - bottom
        hole = left / width, top / height, opening[0] / 2 / width, opening[1] / 2 / height
        return [face((x, left, top), (0, -width, 0), (0, 0, -height), self.face_kind, hole)]

    def wall_vertices(self, opening: Opening, border: Sides, inner: bool) -> list[list[float]]:
        left, top, right, bottom = self.bounds(opening, (0, 0, 0, 0) if inner else border)
        return [[left, top], [right, top], [right, bottom], [left, bottom]]

    def leg_top(self, opening: Opening, border: Sides, y: float, radius: float) -> float:
        return self.bounds(opening, border)[3]


class _Ellipse(_Rectangle):
    """Its inner and outer edges are the ellipses inscribed in a rectangular frame's."""

    face_kind = ELLIPSE

    def resampled(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        return _circle(count, np.pi / 4), np.ones(count, bool)

    def sections(self, opening: Opening, border: Sides) -> tuple[np.ndarray, np.ndarray]:
        left, top, right, bottom = self.bounds(opening, border)
        ring = _circle(ROUND_SECTIONS, 0.0) / (1 + np.cos(np.pi / ROUND_SECTIONS))  # strays as far in as out
        return ring * opening, ring * (left - right, top - bottom) + ((left + right) / 2, (top + bottom) / 2)

    def wall_vertices(self, opening: Opening, border: Sides, inner: bool) -> list[list[float]]:
        left, top, right, bottom = self.bounds(opening, (0, 0, 0, 0) if inner else border)
        scale = 0.5 / np.cos(np.pi / ROUND_WALLS) if inner else 0.5  # neither wall may stick out of the faces
        radii = scale * (left - right), scale * (top - bottom)
        return (_circle(ROUND_WALLS, 0.0) * radii + ((left + right) / 2, (top + bottom) / 2)).tolist()

    def leg_top(self, opening: Opening, border: Sides, y: float, radius: float) -> float:
        # The frame curves away above legs at its sides, so those run up to its widest point.
        return 0.0 if y else self.bounds(opening, border)[3]


@cache
def _circle(count: int, first_angle: float) -> np.ndarray:
    angles = first_angle + np.arange(count) * (2 * np.pi / count)
    return np.column_stack([np.cos(angles), np.sin(angles)])


def polygon(points: ArrayLike) -> Outline:
    """Return the outline through a convex polygon's vertices: (right, up) seen from the front, in order, at any scale.

    The centre of its bounding box becomes the gate's position, which drones aim at.
    """
    vertices = np.array(points, float) * [-1, 1]
    if not 3 <= len(vertices) <= MAX_VERTICES or not np.ptp(vertices, axis=0).all():
        raise ValueError(f"an outline needs from 3 to {MAX_VERTICES} vertices, with some width and height")
    vertices = 2 * (vertices - vertices.min(0)) / np.ptp(vertices, axis=0) - 1
    if _cross(vertices, _edges(vertices)).sum() < 0:
        vertices = vertices[::-1]
    edges = _edges(vertices)
    # Each edge has its own two ends on its line, and every other vertex on its inner side.
    if ((_cross(edges[:, None], vertices - vertices[:, None]) > 1e-9).sum(1) != len(vertices) - 2).any():
        raise ValueError("an outline must be convex, with its vertices in order, none twice and no three in a line")
    if _cross(vertices, edges).min() < 1e-9:
        raise ValueError("an outline must surround the centre of its bounding box, which drones aim at")
    return Outline(vertices)


def _arc(centre: tuple[float, float], radii: tuple[float, float], start: float, end: float, pieces: int) -> np.ndarray:
    """Return points along an ellipse, between two angles in degrees."""
    angles = np.radians(np.linspace(start, end, pieces + 1))
    return centre + np.column_stack([np.cos(angles), np.sin(angles)]) * radii


_ROUNDED_CORNERS = [
    _arc((0.6 * right, 0.6 * up), (0.4, 0.4), 90 * quarter, 90 * quarter + 90, 4)
    for quarter, (right, up) in enumerate([(1, 1), (-1, 1), (-1, -1), (1, -1)])
]

OUTLINES: dict[str, Outline] = {
    "rectangle": _Rectangle(np.array([[1.0, 1], [-1, 1], [-1, -1], [1, -1]])),
    "round": _Ellipse(_circle(ROUND_RIM, np.pi / 4)),
    "rounded": polygon(np.vstack(_ROUNDED_CORNERS)),
    "octagon": polygon(_circle(8, np.pi / 8)),
    "hexagon": polygon(_circle(6, 0.0)),
    "arch": polygon([(-1, -1), (1, -1), *_arc((0, -0.3), (1, 1.3), 0, 180, 14)]),
}
"""Every shape, by the lower-case name that a gate file gives. A new one is `"name": polygon([(right, up), ...])`."""
