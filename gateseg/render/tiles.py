"""A camera's rays in square tiles, and their times and directions as it moves. Both renderers start from these."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gateseg.core.jit import inlined
from gateseg.geometry.camera import Camera
from gateseg.geometry.pose import EXPOSURE, READOUT, ROTATION, SPIN, Vector, along, dot, row_time, turn, vector_at

TILE, BLOCK = 8, 4  # pixels along a tile, and tiles along a block
AREA = TILE * TILE


class Tiles(NamedTuple):
    """A camera's rays, by tile. It depends on the camera alone."""

    rays: np.ndarray
    """(rows, columns, 4, AREA): each pixel's unit ray, and 1 if it has one."""
    steps: np.ndarray
    """(rows, columns, 2, 3): how a ray changes from one pixel to the next, across and down."""
    cones: np.ndarray
    """(rows, columns, 4): axis and half-angle of a cone around the tile."""
    block_cones: np.ndarray
    """(rows / BLOCK, columns / BLOCK, 4): the same around each block."""

    @property
    def padded_shape(self) -> tuple[int, int]:
        """The height and width, in pixels, of a frame that holds every tile."""
        return self.rays.shape[0] * TILE, self.rays.shape[1] * TILE


def _grouped(values: np.ndarray, side: int) -> np.ndarray:
    rows, columns = values.shape[0] // side, values.shape[1] // side
    return (
        values.reshape(rows, side, columns, side, -1).transpose(0, 2, 4, 1, 3).reshape(rows, columns, -1, side * side)
    )


def _cones(rays: np.ndarray) -> np.ndarray:
    axis = rays[:, :, :3].sum(-1)
    axis /= np.linalg.norm(axis, axis=-1, keepdims=True) + 1e-20
    cosines = np.where(rays[:, :, 3] > 0, np.einsum("rck,rckn->rcn", axis, rays[:, :, :3]), 1)
    return np.concatenate([axis, np.arccos(cosines.min(-1, keepdims=True).clip(-1, 1))], -1).astype(np.float32)


@lru_cache(maxsize=32)
def camera_tiles(camera: Camera) -> Tiles:
    """Return a camera's rays, padded to whole blocks."""
    rays = camera.rays()
    padding = [(0, -length % (TILE * BLOCK)) for length in rays.shape[:2]]
    rays = np.pad(np.dstack([np.nan_to_num(rays), np.isfinite(rays[..., :1])]), [*padding, (0, 0)])
    tiled = _grouped(rays, TILE)
    grid = tiled.reshape(*tiled.shape[:3], TILE, TILE)
    steps = []
    for a, b in (grid[..., :-1], grid[..., 1:]), (grid[..., :-1, :], grid[..., 1:, :]):
        both = a[:, :, 3:] * b[:, :, 3:]
        steps.append(((b - a)[:, :, :3] * both).sum((-1, -2)) / np.maximum(both.sum((-1, -2)), 1))
    step_array = np.stack(steps, 2).astype(np.float32)
    cones, block_cones = _cones(tiled), _cones(_grouped(rays, TILE * BLOCK))
    half_pixel = 0.5 * np.linalg.norm(step_array, axis=-1).sum(-1, keepdims=True)
    cones[..., 3:] += half_pixel
    block_cones[..., 3] += _grouped(half_pixel, BLOCK).max((-1, -2))
    return Tiles(np.ascontiguousarray(tiled, np.float32), step_array, cones, block_cones)


@inlined
def frame_pixel(row: int, column: int, i: int) -> tuple[int, int]:
    """Return the (y, x) in the frame of a tile's pixel `i`."""
    return row * TILE + i // TILE, column * TILE + i % TILE


@inlined
def pixel_angle(steps: np.ndarray) -> float:
    """Return the angle across one of a tile's pixels in radians: the geometric mean of its width and height."""
    across, down = vector_at(steps[0], 0), vector_at(steps[1], 0)
    return math.sqrt(math.sqrt(dot(across, across) * dot(down, down)))


@inlined
def load_rotation(motion: np.ndarray) -> Any:
    """Read the rows of a `Shot.motion`'s rotation into a tuple."""
    return vector_at(motion, ROTATION), vector_at(motion, ROTATION + 3), vector_at(motion, ROTATION + 6)


@inlined
def to_world(rotation: Any, spin: Vector, local: Vector, time: float) -> Vector:
    """Return a direction in the spinning camera's axes as it lies in the world at a time."""
    return turn((dot(rotation[0], local), dot(rotation[1], local), dot(rotation[2], local)), spin, time)


@inlined
def load_tile(steps: np.ndarray, motion: np.ndarray, top: int, height: int) -> Any:
    """Read what `camera_ray` needs of the tile whose first row is `top` into a tuple, which stays in registers."""
    first, row_step = np.float32(row_time(motion[READOUT], top, height)), np.float32(motion[READOUT] / height)
    across, down = (steps[0, 0], steps[0, 1], steps[0, 2]), (steps[1, 0], steps[1, 1], steps[1, 2])
    return first, row_step, motion[EXPOSURE], across, down, load_rotation(motion), vector_at(motion, SPIN)


@inlined
def camera_ray(tile: Any, pixels: np.ndarray, i: int, moment: float, x: float, y: float) -> tuple[float, Vector]:
    """Return the time of a ray through a tile's pixel `i`, and its direction in the world.

    Its `moment` in the row's exposure, and its offset `x`, `y` in the pixel, are each from -0.5 to 0.5.
    """
    first, row_step, exposure, across, down, rotation, spin = tile
    time = first + row_step * np.float32(i // TILE) + exposure * moment
    shift = along((across[0] * x, across[1] * x, across[2] * x), down, y)
    local = pixels[0, i] + shift[0], pixels[1, i] + shift[1], pixels[2, i] + shift[2]
    return time, to_world(rotation, spin, local, time)
