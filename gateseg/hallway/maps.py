"""What a hallway model gives: a few maps of 0 to 1 over a grid of bins, each of which is a direction to fly in."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from gateseg.geometry.camera import Camera

GRID = 41
STEP_METRES = 0.2
"""Metres that an action flies, after which the drone faces the way that it went."""

MAPS = 4
VALUE = 0
"""The discounted clearance to expect over the next five steps, where 1 is the most and 0 a collision."""
FREE = 1
"""The chance that a ray is free for `FREE_METRES`."""
RANGE = 2
"""Depth along the optical axis: see `to_metres`."""
TRAIL = 3
"""The chance that the corridor goes on in this third of the frame, for the left-right-straight baseline."""

FREE_METRES = 1.0
HALF_RANGE = 3.0  # metres at which the range map is a half, so that its logit is the logarithm of depth
MOST_METRES = 60.0


def to_metres(shares: np.ndarray) -> np.ndarray:
    """Return the depths that a range map stands for."""
    return HALF_RANGE * shares / np.maximum(1 - shares, HALF_RANGE * shares / MOST_METRES)


def from_metres(metres: np.ndarray) -> np.ndarray:
    """Return the range map of some depths."""
    return metres / (metres + HALF_RANGE)


def pack_maps(known: np.ndarray) -> np.ndarray:
    """Return maps as a sample's target: one under the other, from 1 to 255, with 0 for unknown."""
    return np.nan_to_num(known * 254 + 1.5).astype(np.uint8).reshape(-1, GRID)


def unpack_maps(target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a target's maps, and where they are known."""
    stacked = target.reshape(MAPS, GRID, GRID).astype(np.float32)
    return (stacked - 1).clip(0) / 254, (stacked > 0).astype(np.float32)


def bin_directions(camera: "Camera") -> np.ndarray:
    """Return each bin's unit direction, (GRID, GRID, 3), in the forward, left and up axes of a level camera."""
    from gateseg.geometry.pose import CAMERA_IN_BODY

    return camera.resized((GRID, GRID)).rays() @ CAMERA_IN_BODY.T
