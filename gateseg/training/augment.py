"""Augmentation: a random affine crop of each sample, then the photometric effects of a camera and a video link."""

import math
import os
from random import Random
from typing import Any

os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")  # or importing it contacts the network

import albumentations as A
import cv2
import numpy as np

from gateseg.core.images import Size
from gateseg.geometry.polylines import split

_LUT_INPUT = np.arange(256, dtype=np.float32)[:, None, None] / 255


def random_window(rng: Random, edges: np.ndarray, frame: Size, window: Size) -> np.ndarray:
    """Return a random 2x3 affine transform from a frame to a crop of size `window`, usually on a labelled edge."""
    zoom, angle = math.exp(rng.uniform(-0.35, 0.2)), rng.gauss(0, 0.05)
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


class Exposure(A.ImageOnlyTransform):
    """Gain, white balance, gamma and veiling glare, as one look-up table."""

    def apply(self, img: np.ndarray, **params: Any) -> np.ndarray:
        rng = self.py_random
        gain = math.exp(rng.gauss(0.1, 0.4)) * np.exp(np.array([rng.gauss(0, 0.1) for _ in range(3)]))
        if rng.random() < 0.2:  # exposed for a dark ceiling, which burns out the floor and any white print
            gain *= rng.uniform(1.2, 2)
        glare = rng.choice([0, rng.uniform(0, 0.3)]) * np.array([rng.uniform(0.7, 1.2) for _ in range(3)])
        curve = (_LUT_INPUT * gain).clip(0, 1) ** math.exp(rng.gauss(-0.05, 0.25))
        return cv2.LUT(img, ((glare + (1 - glare) * curve) * 255 + 0.5).astype(np.uint8))


class Bloom(A.ImageOnlyTransform):
    """Light spilling from the highlights."""

    def apply(self, img: np.ndarray, **params: Any) -> np.ndarray:
        rng = self.py_random
        bright = cv2.threshold(img, rng.uniform(170, 245), 255, cv2.THRESH_TOZERO)[1]
        shrink = rng.choice([0.5, 0.25])
        glow = cv2.GaussianBlur(cv2.resize(bright, None, fx=shrink, fy=shrink), (0, 0), rng.uniform(0.5, 2.5))
        return cv2.addWeighted(img, 1, cv2.resize(glow, img.shape[1::-1]), rng.uniform(0.15, 0.8), 0)


class UnevenLighting(A.ImageOnlyTransform):
    """Low-frequency random gain and offset: patches of light and shade, and specular highlights."""

    def apply(self, img: np.ndarray, **params: Any) -> np.ndarray:
        rng, size = self.py_random, img.shape[1::-1]
        noise = self.random_generator.standard_normal((2, rng.randint(2, 6), rng.randint(2, 8), 1), np.float32)
        gain, shine = (cv2.resize(field.repeat(3, 2), size) for field in (np.exp(0.3 * noise[0]), 35 * noise[1] - 25))
        return cv2.add(cv2.multiply(img, gain, dtype=cv2.CV_8U), shine.clip(0), dtype=cv2.CV_8U)


class SensorNoise(A.ImageOnlyTransform):
    """Gaussian noise, and sometimes the streaks of a weak analogue link."""

    def __init__(self, p: float) -> None:
        super().__init__(p=p)
        self.grain = np.empty((0, 0, 3), np.int8)

    def apply(self, img: np.ndarray, **params: Any) -> np.ndarray:
        rng, (height, width) = self.py_random, img.shape[:2]
        if self.grain.shape[:2] != (2 * height, 2 * width):  # drawn once: fresh noise costs more than all the rest
            self.grain = np.random.default_rng(0).normal(0, 16, (2 * height, 2 * width, 3)).astype(np.int8)
        top, left = rng.randrange(height), rng.randrange(width)
        grain = self.grain[top : top + height, left : left + width]
        if rng.random() < 0.25:
            grain = grain[:, np.arange(width) // rng.choice([3, 8, 40])]
        return cv2.addWeighted(img, 1, grain, rng.uniform(0.05, 0.7), 0, dtype=cv2.CV_8U)


class Saturation(A.ImageOnlyTransform):
    """Saturation jitter, and now and then greyscale. It takes one pass, where `ColorJitter` takes several."""

    def apply(self, img: np.ndarray, **params: Any) -> np.ndarray:
        factor = math.exp(self.py_random.gauss(0, 0.3)) * (self.py_random.random() > 0.04)
        return cv2.transform(img, factor * np.eye(3) + (1 - factor) * np.array([0.299, 0.587, 0.114]))


def apply_chain(chain: A.Compose, image: np.ndarray, seed: int, rng: Random) -> np.ndarray:
    """Augment an image with an explicit seed: albumentations would repeat its draws in each epoch's workers."""
    chain.set_random_state(np.random.default_rng(seed), rng)
    return chain(image=image)["image"]


def jpeg_chain() -> A.Compose:
    """Return real JPEG compression. It runs in the loader: kornia's batched JPEG takes far longer on a CPU."""
    return A.Compose([A.ImageCompression(quality_range=(25, 90), p=1)])


def mild_chain() -> A.Compose:
    """Return a milder augmentation, for frames that are shrunk so far that little of a camera's artefacts is left."""
    # Rendered outlines are crisper than any print or any lens, and a network would come to rely on that.
    blur = A.GaussianBlur(blur_limit=(3, 3), sigma_limit=(0.35, 0.8), p=0.65)
    return A.Compose(
        [UnevenLighting(p=0.5), Exposure(p=0.45), Bloom(p=0.15), blur, SensorNoise(p=0.15), Saturation(p=0.5)]
    )
