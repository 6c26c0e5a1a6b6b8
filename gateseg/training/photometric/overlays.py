"""What lies over the scene: an on-screen display, the drone's own parts, and black borders. Each is an `Effect`."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from gateseg.core.images import Size
from gateseg.training.photometric.camera import random_crop
from gateseg.training.photometric.layers import draw_airframe, draw_borders, draw_osd
from gateseg.training.photometric.pipeline import like

BANK_SIZE = 96
OVERSCAN = 1.12  # layers are this much larger than an image, so that each use is placed differently

Painter = Callable[[Size, Generator], np.ndarray]


@lru_cache(6)
def _bank(draw: Painter, height: int, width: int, device: torch.device) -> Tensor:
    rng, size = np.random.default_rng(0), (round(width * OVERSCAN), round(height * OVERSCAN))
    return torch.from_numpy(np.stack([draw(size, rng) for _ in range(BANK_SIZE)])).to(device)


def _overlay(image: Tensor, rng: Generator, draw: Painter, colour: np.ndarray) -> Tensor:
    """Composite a random layer over each image, with its white turned to `colour`. Return the layers' opacity."""
    bank = _bank(draw, *image.shape[2:], image.device)
    grey, alpha = (
        torch.stack([random_crop(bank, image, rng) for _ in range(len(image))]).to(image).div_(255).split(1, 1)
    )
    image.mul_(1 - alpha).addcmul_(grey, like(image, colour))
    return alpha


def osd(image: Tensor, rng: Generator) -> None:
    """A flight controller's text, crosshair and horizon. Edges behind its thin strokes are still taught."""
    _overlay(image, rng, draw_osd, rng.uniform(0.75, 1.2, len(image)))


def propellers(image: Tensor, rng: Generator) -> Tensor:
    """Propellers, ducts and motors at the edges of the view, grey or of any colour."""
    tint = rng.random((len(image), 3)) ** rng.choice([0, 1, 2], (len(image), 1))
    return _overlay(image, rng, draw_airframe, tint / tint.max(1, keepdims=True))


def black_bars(image: Tensor, rng: Generator) -> Tensor:
    """Letterboxing, pillarboxing, or the corners outside a fisheye's image circle."""
    return _overlay(image, rng, draw_borders, rng.uniform(-0.05, 0.1, len(image)).clip(0))
