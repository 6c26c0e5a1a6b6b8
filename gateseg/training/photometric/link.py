"""What a video link does to a picture. Each function is an `Effect`."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from gateseg.training.photometric.camera import noise_bank, random_crop
from gateseg.training.photometric.pipeline import like


def interlace(image: Tensor, rng: Generator) -> None:
    """Two fields of a moving picture, displaced in opposite directions so that the labels lie midway between them.

    Shrinking a frame mixes its fields: into a comb, a beat between the two row pitches, or an even double image.
    """
    count, _, height, width = image.shape
    right, down = int(rng.choice([1, 1, 1, 1, 2, 2, 3])), int(rng.choice([0, 0, 0, 0, 1, -1]))
    padded = F.pad(image, (right, right, abs(down), abs(down)), "replicate")
    first, second = (
        padded[..., abs(down) + sign * down :, right + sign * right :][..., :height, :width] for sign in (1, -1)
    )
    cycles = np.where(rng.random((count, 1)) < 0.4, 0.5, rng.uniform(0.1, 0.5, (count, 1)))  # in a row
    comb = rng.uniform(0, 1.5, (count, 1)).clip(0, 1) * rng.choice([-1, 1], (count, 1))
    weight = 0.5 + 0.5 * comb * np.cos(2 * np.pi * cycles * np.arange(height))
    torch.lerp(first, second, like(image, weight[:, None]), out=image)


def lost_rows(image: Tensor, rng: Generator) -> Tensor:
    """A few bands of rows that did not arrive: black, static, or the last good row repeated."""
    count, _, height, width = image.shape
    lost = np.zeros((count, 1, height))
    for sample, rows in zip(image.split(1), lost, strict=True):
        kind = rng.choice(["black", "static", "repeated"])
        for _ in range(rng.integers(1, 4)):
            top = int(rng.integers(1, height))
            band = slice(top, top + 1 + int(0.06 * height * rng.random() ** 2))
            rows[:, band] = 1
            if kind == "repeated":
                sample[:, :, band] = sample[:, :, top - 1 : top].clone()
            else:
                sample[:, :, band] = rng.uniform(0.2, 0.6) if kind == "static" else 0
            if kind == "static":
                sample[:, :, band].add_(
                    random_crop(noise_bank(height, width, image.device), sample[:, :, band], rng), alpha=0.2
                )
    return like(image, lost).expand(-1, -1, -1, width)
