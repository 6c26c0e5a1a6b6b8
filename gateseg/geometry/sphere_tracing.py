"""Swept collision tests by sphere tracing, so that nothing tunnels through an obstacle at any speed."""

from typing import Any

from gateseg.core.jit import Compiled, inlined
from gateseg.geometry.pose import Vector, along, minus, norm

CONTACT_DISTANCE = 1e-3  # metres, under which a gap counts as a collision


def sphere_tracer(distance: Compiled) -> Compiled:
    """Return a kernel helper that tells whether a sphere touches an obstacle on its way between two points.

    `distance(obstacle, point)` is a kernel that never overestimates the distance in metres. It is bound here, since
    numba cannot cache a kernel that passes a function as an argument.
    """

    @inlined
    def collides(obstacle: Any, start: Vector, end: Vector, radius: float) -> bool:
        path = minus(end, start)
        length, travelled = max(norm(path), 1e-12), 0.0
        while travelled <= length:
            gap = distance(obstacle, along(start, path, travelled / length)) - radius
            if gap < CONTACT_DISTANCE:
                return True
            travelled += gap  # it can go this far in any direction
        return False

    return collides
