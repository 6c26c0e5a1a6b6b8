"""A goal that stays put in the world while the drone turns."""

import math

import numpy as np

from gateseg.flight.commands import Velocity
from gateseg.flight.links.base import Link
from gateseg.hallway.navigator import Navigator


class BearingFollower:
    """Steers a navigator toward a fixed bearing: `goal` radians left of the link's heading at the last reset."""

    def __init__(self, navigator: Navigator, link: Link, goal: float | None) -> None:
        self.navigator, self.link, self.goal, self.rate_hz = navigator, link, goal, navigator.rate_hz
        self.reset()

    def reset(self) -> None:
        """Forget the flight so far, and measure the goal from where the drone faces now."""
        self.navigator.reset()
        self._start = self.link.heading or 0.0

    def act(self, maps: np.ndarray) -> Velocity:
        """Steer by a frame's maps."""
        if self.goal is None:
            return self.navigator.act(maps)
        bearing = self.goal + self._start - (self.link.heading or 0.0)
        return self.navigator.act(maps, (math.cos(bearing), math.sin(bearing), 0.0))
