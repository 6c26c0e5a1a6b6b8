"""Augmentation of single samples, in the loader: a random affine crop, and JPEG. The rest is in `photometric`."""

import math
import os
from random import Random

os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")  # or importing it contacts the network

import albumentations as A
import numpy as np

from gateseg.core.images import Size
from gateseg.geometry.polylines import split

_JPEG = A.ImageCompression(quality_range=(25, 90), p=1)


def random_window(rng: Random, edges: np.ndarray, frame: Size, window: Size) -> np.ndarray:
    """Return a random 2x3 affine transform from a frame to a crop of size `window`, usually on a labelled edge."""
    zoom, angle = math.exp(rng.uniform(-0.27, 0.25)), rng.gauss(0, 0.05)
    cos, sin = zoom * math.cos(angle), zoom * math.sin(angle)
    linear = np.array([[cos, -sin], [sin, cos]]) * [rng.choice([-1, 1]), 1]
    half = np.array(window) / 2
    points = rng.choice(split(edges) or [edges])  # a line first, so that small gates come as often as large ones
    if len(points) and rng.random() < 0.65:
        centre = points[rng.randrange(len(points))] + half * [rng.uniform(-0.6, 0.6), rng.uniform(-0.6, 0.6)] / zoom
    else:
        centre = np.array([rng.random(), rng.random()]) * frame
    margin = np.minimum(half / zoom, np.array(frame) / 2)
    centre = centre.clip(margin, frame - margin) - 0.5
    return np.column_stack([linear, half - 0.5 - linear @ centre])


def random_jpeg(image: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Compress this share of images. It is not batched, since kornia's JPEG takes several times as long on a CPU."""
    rng = Random(f"jpeg {seed}")  # independent of the crop's draws
    if rng.random() >= share:
        return image
    _JPEG.set_random_state(np.random.default_rng(seed), rng)  # or each epoch's workers would repeat their draws
    return _JPEG(image=image)["image"]
