"""Random affine maps of RGB, as homogeneous 4x4 matrices."""

import numpy as np
from numpy.random import Generator

LUMA = np.array([0.299, 0.587, 0.114])
_IDENTITY = np.eye(3)


def _affine(linear: np.ndarray, offset: np.ndarray | float = 0) -> np.ndarray:
    matrices = np.zeros((len(linear), 4, 4))
    matrices[:, :3, :3], matrices[:, :3, 3], matrices[:, 3, 3] = linear, offset, 1
    return matrices


def _gain(gain: np.ndarray, offset: np.ndarray | float = 0) -> np.ndarray:
    return _affine(gain[..., None] * _IDENTITY, offset)


def _hues(count: int, rng: Generator) -> np.ndarray:
    """Return random directions away from grey, (count, 3)."""
    return np.cos(2 * np.pi * (rng.random((count, 1)) + np.arange(3) / 3))


def channel_shuffle(count: int, rng: Generator) -> np.ndarray:
    """Permute red, green and blue."""
    return _affine(_IDENTITY[rng.random((count, 3)).argsort()])


def glare(count: int, rng: Generator, most: float = 0.3) -> np.ndarray:
    """Veiling glare, which lifts the blacks."""
    veil = rng.uniform(0, most, (count, 1)) * rng.uniform(0.7, 1.2, (count, 3))
    return _gain(1 - veil, veil)


def washed_out(count: int, rng: Generator) -> np.ndarray:
    """Low contrast, between a grey black and a grey white."""
    contrast = rng.uniform(0.45, 0.8, (count, 1))
    return _gain(contrast, (1 - contrast) * rng.uniform(0.2, 0.8, (count, 1)))


def cast(count: int, rng: Generator) -> np.ndarray:
    """A strong cast of any hue, from coloured light or a wrong white balance. It may tint the blacks too."""
    hue = _hues(count, rng)
    gain = np.exp(rng.uniform(0.15, 0.7, (count, 1)) * hue)
    return _gain(gain / gain.max(1, keepdims=True) ** 0.7, rng.uniform(-0.06, 0.08, (count, 1)).clip(0) * (hue + 0.5))


def saturation(count: int, rng: Generator, spread: float = 0.3) -> np.ndarray:
    """Saturation jitter."""
    factor = np.exp(rng.normal(0, spread, (count, 1, 1)))
    return _affine(factor * _IDENTITY + (1 - factor) * LUMA)


def monochrome(count: int, rng: Generator) -> np.ndarray:
    """A grey sensor, with a random spectral response."""
    return _affine(rng.dirichlet(12 * LUMA + 1, count)[:, None].repeat(3, 1))
