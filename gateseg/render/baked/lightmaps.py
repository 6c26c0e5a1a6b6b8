"""Lightmaps: the points at which Blender measures a scene's light, and the smoothed grids that keep it."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from gateseg.geometry.faces import ELLIPSE, ORIGIN, OUTLINE, TRIANGLE, U, V
from gateseg.render.bvh import free_distances
from gateseg.render.pbr_scene import PbrScene

CLOSEST = 0.04  # the least spacing of points, in metres
LIFT = 0.002  # metres from a face to its points, along its normal
SMOOTHING = (0.55, 1.0, 1.8, 3.2)  # the Gaussian sigmas to choose among, in grid cells
COVERED = 0.06  # a point with another face this many metres in front of it is taken to be hidden
BURIED = 0.04  # share of a face's median light, below which a point is taken to lie inside or behind something

CHART = np.dtype([("first", "i4"), ("columns", "i4"), ("rows", "i4")], align=True)
"""One grid: its first row in `Lightmaps.light`, and its size."""

Measure = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From points and normals to the radiance of matt white there."""


class Lightmaps(NamedTuple):
    """The light on both sides of every face, as a grid over its (u, v). Side 2 i + 1 is the back of face i."""

    charts: np.ndarray
    """(2 N,) of `CHART`."""
    light: np.ndarray
    """(P, 3): linear RGB, grid after grid."""

    @classmethod
    def even(cls, faces: int) -> "Lightmaps":
        """Return the same light for every face."""
        return cls(np.array([(0, 1, 1)], CHART).repeat(2 * faces), np.ones((1, 3), np.float32))


def bake(scene: PbrScene, seen: np.ndarray, budget: int, measure: Measure) -> Lightmaps:
    """Measure the light at about `budget` points, closest together on the sides that are `seen` the most."""
    faces = np.repeat(scene.faces, 2, 0)
    normals = np.repeat(scene.bvh.planes[:, 3:6], 2, 0) * np.tile([[1], [-1]], (len(scene.faces), 1))
    seen = seen * np.repeat(scene.materials["emissive"] == 0, 2)
    if not seen.any():
        return Lightmaps.even(len(scene.faces))
    grids = _grids(faces, seen, budget)
    sources = _shared_sides(faces, normals, seen, grids, budget // 2)
    measured = np.flatnonzero((sources == np.arange(len(faces))) & (seen > 0))
    counts = grids[measured].prod(1)
    starts = np.full(len(faces), counts.sum())  # a side that no shot sees gets the last row, which is the mean
    starts[measured] = np.cumsum(counts) - counts

    side = np.repeat(measured, counts)
    row, column = np.divmod(np.arange(len(side)) - starts[side], grids[side, 0])
    cells, narrow = np.column_stack([column, row]), np.flatnonzero(grids[side].min(1) <= 2)
    # A narrow grid has few neighbours to smooth over, so each of its cells is measured in two more places.
    cell_of = np.concatenate([np.arange(len(side)), narrow, narrow])
    places = np.vstack([cells + 0.5, cells[narrow] + [0.2, 0.35], cells[narrow] + [0.8, 0.65]])
    owner = side[cell_of]
    points = _on_faces(faces[owner], places / grids[owner]) + LIFT * normals[owner]
    light = np.zeros((len(side), 3))
    np.add.at(light, cell_of, measure(points, normals[owner]))
    light /= np.bincount(cell_of)[:, None]
    uncovered = free_distances(scene.bvh, points[: len(side)], normals[side], 2 * COVERED) > COVERED
    light = np.vstack([light, light.mean(0)]).astype(np.float32)
    for start, (columns, rows) in zip(starts[measured[counts > 1]], grids[measured[counts > 1]], strict=True):
        chart = slice(start, start + columns * rows)
        _smooth(light[chart].reshape(rows, columns, 3), uncovered[chart].reshape(rows, columns, 1))
    return Lightmaps(np.column_stack([starts[sources], grids]).astype(np.int32).ravel().view(CHART), light)


def _on_faces(faces: np.ndarray, uv: np.ndarray) -> np.ndarray:
    """Return the point at (u, v) on each face, moved inside its outline if need be."""
    outline = faces[:, OUTLINE, None]
    uv = np.where(outline == TRIANGLE, uv / np.maximum(uv.sum(1, keepdims=True) / 0.9, 1), uv)
    radius = np.linalg.norm(uv - 0.5, axis=1, keepdims=True)
    uv = np.where(outline == ELLIPSE, 0.5 + (uv - 0.5) / np.maximum(radius / 0.49, 1), uv)
    return faces[:, ORIGIN:U] + uv[:, :1] * faces[:, U:V] + uv[:, 1:] * faces[:, V:OUTLINE]


def _grids(faces: np.ndarray, seen: np.ndarray, budget: int) -> np.ndarray:
    """Return each side's columns and rows. Its share of the points is proportional to sqrt(area * seen)."""
    lengths = np.linalg.norm(faces[:, U:OUTLINE].reshape(-1, 2, 3), axis=2)
    area = lengths.prod(1) + 1e-12
    wanted = np.sqrt(area * seen)
    per_metre = np.minimum(np.sqrt(budget * wanted / wanted.sum() / area), 1 / CLOSEST)
    return np.maximum(np.round(lengths * per_metre[:, None]), 1).astype(int)


def _shared_sides(faces: np.ndarray, normals: np.ndarray, seen: np.ndarray, grids: np.ndarray, most: int) -> np.ndarray:
    """Return the side whose light each side takes. One-point sides with like place and normal share one."""
    small = np.flatnonzero(grids.prod(1) == 1)
    small = small[np.argsort(-seen[small], kind="stable")]  # so that the most seen of a group is its first
    middles = faces[small, ORIGIN:U] + (faces[small, U:V] + faces[small, V:OUTLINE]) / 3
    facing = np.round(normals[small] * 2).astype(np.int64) @ [25, 5, 1]
    sources, cell = np.arange(len(faces)), CLOSEST
    while True:
        keys = np.floor(middles / cell).astype(np.int64) @ [2**44, 2**26, 2**8] + facing
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        if np.count_nonzero(seen[small[first]]) <= most or cell > 1:
            sources[small] = small[first][group]
            return sources
        cell *= 1.6


def _blur(grid: np.ndarray, sigma: float) -> np.ndarray:
    side = 2 * round(2.5 * sigma) + 1
    return cv2.GaussianBlur(grid, (side, side), sigma, borderType=cv2.BORDER_CONSTANT).reshape(grid.shape)


def _smooth(grid: np.ndarray, uncovered: np.ndarray) -> None:
    """Blur away a grid's noise in place, choosing sigma at each point by leave-one-out prediction error.

    Sigma is small at the edge of a shadow, and large on a plain ceiling. Covered and buried points are left out,
    or the darkness under a crate and the glare behind a screen would leak into visible cells.
    """
    grey = grid.sum(-1, keepdims=True)
    weight = np.where(uncovered & (grey > BURIED * np.median(grey)), 1, 1e-3).astype(np.float32)
    weighted, candidates, errors = np.dstack([grid * weight, weight]), [], []
    for sigma in SMOOTHING:
        blurred = _blur(weighted, sigma)
        kernel = cv2.getGaussianKernel(2 * round(2.5 * sigma) + 1, sigma)
        others = blurred - weighted * np.float32(kernel.max() ** 2)
        guess = others[..., :3].sum(-1, keepdims=True) / np.maximum(others[..., 3:], 1e-9)
        candidates.append(blurred[..., :3] / blurred[..., 3:])
        errors.append(_blur(weight * (np.sqrt(guess.clip(0)) - np.sqrt(grey.clip(0))) ** 2, 2.0) + 1e-12)
    votes = (np.min(errors, 0) / np.array(errors)) ** 8
    grid[:] = (votes * candidates).sum(0) / votes.sum(0)
