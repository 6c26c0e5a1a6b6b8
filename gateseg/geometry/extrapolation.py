"""Extrapolating a lens model that folds back inside the frame, where the real lens goes on.

A polynomial that was fitted to the middle of the frame often turns round before the corners. It flattens as it nears
the turn, which no lens does, so the extrapolation starts a little earlier, and is linear in the angle off the axis.
"""

import math

import numpy as np

from gateseg.geometry import lens as kernels
from gateseg.geometry.lens import CX, CY, FX, FY, GROWTH, HEIGHT, JOIN_ANGLE, JOIN_COSINE, MIN_COSINE, WIDTH

MIN_SLOPE = 0.6  # d(radius) / d(angle), over radius / angle. An orthographic fisheye has this at 60 degrees
KEPT_RADIUS = 0.95  # as a share of the radius at the fold, within which the model is kept however flat it is
WIDEST = math.radians(110)  # off the axis: the most for the corner of a frame that the picture fills
NARROWEST_CIRCLE = math.radians(80)  # off the axis: the least for the rim of a fisheye's image circle
MARGIN = math.radians(30)  # past the frame's corners, so that lines which leave the frame are drawn to its edge


def extrapolated(lens: np.ndarray) -> np.ndarray:
    """Return a lens with a ray for every pixel, or the same one if it has them or ends at a fisheye's image circle."""
    focal, centre = lens[[FX, FY]], lens[[CX, CY]]
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * (lens[[WIDTH, HEIGHT]] - 1)
    if kernels.unproject(lens, corners)[1].all():
        return lens
    angles, turns = np.linspace(0, math.pi, 1441)[1:], np.linspace(0, math.tau, 16, endpoint=False)
    off, around = np.meshgrid(angles, turns)
    rays = np.stack([np.sin(off) * np.cos(around), np.sin(off) * np.sin(around), np.cos(off)], -1)
    pixels = kernels.project(lens, rays.reshape(-1, 3))[0].reshape(*off.shape, 2)
    radii = np.linalg.norm((pixels - centre) / focal, axis=-1)
    if (radii == 0).any():  # absurd intrinsics put rays on the principal point, which leaves no slope to continue
        return lens
    slopes = (np.diff(radii, prepend=0) / angles[0] * angles / radii).min(0)
    fold = max(int(np.append(slopes > 0, False).argmin()), 1)
    kept = (slopes >= MIN_SLOPE) | (radii <= KEPT_RADIUS * radii[:, fold - 1, None]).any(0)
    join = np.flatnonzero(kept[:fold]).max(initial=0)
    angle, reach = angles[join], np.linalg.norm((corners - centre) / focal, axis=1).max() / radii[:, join].min()
    if angles[fold - 1] >= NARROWEST_CIRCLE and angle * reach > WIDEST:
        return lens
    growth = max(MIN_SLOPE / angle, (reach - 1) / max(WIDEST - angle, 0.1))
    end = angle + max(reach - 1, 0) / growth + MARGIN
    lens = lens.copy()
    lens[[JOIN_ANGLE, JOIN_COSINE, GROWTH, MIN_COSINE]] = angle, math.cos(angle), growth, math.cos(end)
    return lens
