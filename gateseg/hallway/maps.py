"""What a hallway model gives: a few maps of 0 to 1 over a grid of bins, each of which is a direction to fly in."""

import numpy as np

from gateseg.geometry.camera import Camera
from gateseg.geometry.pose import CAMERA_IN_BODY

GRID = 41
STEP_METRES = 0.2
"""Metres that an action flies, after which the drone faces the way that it went."""

MAPS = 4
VALUE = 0
"""The action value Q: the discounted clearance reward of the next five steps, from 0 (a collision) to 1."""
FREE = 1
"""The probability that a ray is free for `FREE_METRES`."""
RANGE = 2
"""Depth along the optical axis: see `to_metres`."""
TRAIL = 3
"""The probability that the corridor goes on in this third of the frame, for the left-right-straight baseline."""

FREE_METRES = 1.0
HALF_RANGE_METRES = 3.0  # the depth at which the range map is 0.5; the map's logit is log(depth / this)
MAX_DEPTH_METRES = 60.0


def to_metres(shares: np.ndarray) -> np.ndarray:
    """Return the depths that a range map stands for."""
    return HALF_RANGE_METRES * shares / np.maximum(1 - shares, HALF_RANGE_METRES * shares / MAX_DEPTH_METRES)


def from_metres(metres: np.ndarray) -> np.ndarray:
    """Return the range map of some depths."""
    return metres / (metres + HALF_RANGE_METRES)


def pack_maps(known: np.ndarray) -> np.ndarray:
    """Return maps as a sample's uint8 target: stacked vertically, from 1 to 255, with 0 for unknown."""
    return np.nan_to_num(known * 254 + 1.5).astype(np.uint8).reshape(-1, GRID)


def unpack_maps(target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a target's maps, and where they are known."""
    stacked = target.reshape(MAPS, GRID, GRID).astype(np.float32)
    return (stacked - 1).clip(0) / 254, (stacked > 0).astype(np.float32)


def bin_directions(camera: Camera) -> np.ndarray:
    """Return each bin's unit direction, (GRID, GRID, 3), in the forward, left and up axes of a level camera."""
    return camera.resized((GRID, GRID)).rays() @ CAMERA_IN_BODY.T
