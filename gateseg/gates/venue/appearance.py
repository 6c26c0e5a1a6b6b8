"""How a camera shows things in its hall, and rendered gates made to look the same."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

import cv2
import numpy as np

MIN_OVERLAY_FRAMES = 12
MAX_OVERLAY_SHARE = 0.3  # of the frame. If more is still, so was the camera
OVERLAY_SPREAD = 0.2  # of the usual pixel's spread over time
MAX_GREY_CHROMA = 2  # grey levels
RECOLOURED_SHARE = 0.7  # of the samples. The others keep the design's colours, since light differs across a hall
GAINS = 0.25, 2.0


@dataclass(frozen=True)
class Appearance:
    """What the footage says of its camera."""

    gate_colours: Sequence[np.ndarray]
    """The mean RGB of each confirmed gate's frame."""
    overlay: np.ndarray
    """What is fixed in front of the scene, (H, W) bool: on-screen text, propellers and black borders."""
    softness: float
    """The blur, in pixels, of a frame that had to be enlarged."""

    def draw(
        self, rng: Random, frame: np.ndarray, front: np.ndarray, clear: np.ndarray, lit: bool = False
    ) -> np.ndarray:
        """Return a frame with a rendering in it. `front` and `clear` are as `render_alone` gives them.

        A gate that is `lit` by its own LEDs keeps its brightness.
        """
        cover = 1 - clear[..., None] / np.float32(255)
        black, white = np.percentile(frame[::4, ::4][~self.overlay[::4, ::4]], [1, 99], axis=0)
        if lit:
            gain = 1 - black / 255
        elif self.gate_colours and rng.random() < RECOLOURED_SHARE:
            rendered = front.sum((0, 1)) / max(cover.sum(), 1)
            gain = ((rng.choice(self.gate_colours) - black + 8) / (rendered + 8)).clip(*GAINS) ** rng.uniform(0.6, 1)
        else:
            gain = (white - black) / 255 * rng.uniform(0.6, 1.1)
        layer = (front * gain + cover * black).astype(np.float32)
        noise = np.random.default_rng(rng.getrandbits(64)).standard_normal(cover.shape, np.float32)
        if np.ptp(frame[::4, ::4], axis=2).max() <= MAX_GREY_CHROMA:
            layer = cv2.cvtColor(layer, cv2.COLOR_RGB2GRAY)[..., None].repeat(3, 2)
        sigma = max(self.softness, rng.uniform(0.3, 0.75))
        layer, cover = (cv2.GaussianBlur(part, (0, 0), sigma).reshape(part.shape) for part in (layer, cover))
        image = (layer + cover * noise * noise_level(frame) + frame * (1 - cover)).round().clip(0, 255)
        return np.where(self.overlay[..., None], frame, image.astype(np.uint8))


def noise_level(frame: np.ndarray) -> float:
    """Estimate the noise's standard deviation from the median of a high-pass filter, which few edges move."""
    grey, taps = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), np.array([1, -2, 1], np.float32)
    return float(np.median(np.abs(cv2.sepFilter2D(grey, cv2.CV_32F, taps, taps)[::2, ::2]))) / (6 * 0.6745)


def find_overlay(frames: Sequence[np.ndarray]) -> np.ndarray:
    """Return the pixels that stay the same while the scene changes, (H, W) bool."""
    greys = np.array([cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames])
    low, high = np.percentile(greys, [10, 90], axis=0)
    still = high - low < OVERLAY_SPREAD * np.median(high - low)
    # A plain floor or ceiling changes as little. An overlay is black, or stands out from what is beside it.
    typical = np.median(greys, axis=0).astype(np.uint8)
    marked = cv2.morphologyEx(typical, cv2.MORPH_GRADIENT, np.ones((7, 7))) > 40
    still &= marked | (high < 20)
    return still & (len(frames) >= MIN_OVERLAY_FRAMES and still.mean() <= MAX_OVERLAY_SHARE)
