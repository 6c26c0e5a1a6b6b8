"""Applying each effect to its share of a batch.

Parameters are drawn on the host, so a seed gives the same images on every device, and nothing waits for the device.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import ArrayLike
from torch import Tensor

from gateseg.training.photometric.planar import CHUNK, to_interleaved, to_planar, workspace

Effect = Callable[[Tensor, Generator], Tensor | None]
"""Changes planar (N, 3, H, W) images in place. It may return where it hid the scene, (N, 1, H, W), from 0 to 1."""


class Step(NamedTuple):
    """An effect, and the share of the samples that get it."""

    effect: Effect
    share: float
    group: str
    """The recipe's switch for it."""


class ColourStep(NamedTuple):
    """An affine map of colours. Consecutive ones are multiplied together, and take one pass over the pixels."""

    matrices: Callable[[int, Generator], np.ndarray]
    """Draws this many homogeneous 4x4 matrices."""
    share: float
    group: str


def like(image: Tensor, values: ArrayLike) -> Tensor:
    """Return values on an image's device, with axes added at the end so that they broadcast over it."""
    array = np.asarray(values, np.float32)
    return torch.from_numpy(array.reshape(array.shape + (1,) * (image.ndim - array.ndim))).to(image, non_blocking=True)


def _count(total: int, share: float, rng: Generator) -> int:
    return int(total * share + rng.random())  # rounded at random, so that small batches get their share too


def _runs(total: int, share: float, rng: Generator) -> Iterator[slice]:
    """Choose a random cyclic run of samples. A batch is already shuffled, and slices of it need no copy."""
    if count := _count(total, share, rng):
        start = int(rng.integers(total)) if count < total else 0
        yield slice(start, min(start + count, total))
        if start + count > total:
            yield slice(0, start + count - total)


def _recolour(image: Tensor, steps: Sequence[ColourStep], rng: Generator) -> None:
    matrices = np.tile(np.eye(4), (len(image), 1, 1))
    for step in steps:
        for run in _runs(len(image), step.share, rng):
            matrices[run] = step.matrices(run.stop - run.start, rng) @ matrices[run]
    flat = image.flatten(2)
    for pixels, affine in zip(flat.split(CHUNK), like(flat, matrices[:, :3]).split(CHUNK), strict=True):
        torch.clamp(torch.baddbmm(affine[..., 3:], affine[..., :3], pixels), 0, 1, out=pixels)


@dataclass(frozen=True)
class Pipeline:
    """A task's photometric augmentation."""

    steps: Sequence[Step | ColourStep] = ()
    clean: float = 0
    """The share of samples that skip every step. The steps' shares are of the rest."""
    jpeg: float = 0
    """The share of samples that the loader compresses. Its switch is `compression`."""

    def without(self, groups: Collection[str]) -> "Pipeline":
        """Return the pipeline with these groups switched off."""
        steps = [step for step in self.steps if step.group not in groups]
        return replace(self, steps=steps, jpeg=0 if "compression" in groups else self.jpeg)

    def __call__(self, batch: Mapping[str, Tensor], seed: Sequence[int]) -> None:
        """Augment a batch's `image`, (B, H, W, 3) uint8, in place. `valid` becomes 0 where a `target` gets hidden."""
        rng, (size, height, width, _) = np.random.default_rng(seed), batch["image"].shape
        if not self.steps or not (count := _count(size, 1 - self.clean, rng)):
            return
        pixels = batch["image"][:count]
        image = workspace(size, height, width, pixels.device)[:count]
        to_planar(pixels, image)
        self._apply(image, batch["target"][:count], batch["valid"][:count], rng)
        to_interleaved(image, pixels)

    def _apply(self, image: Tensor, target: Tensor, valid: Tensor, rng: Generator) -> None:
        for _, group in groupby(self.steps, type):
            steps = list(group)
            if colours := [step for step in steps if isinstance(step, ColourStep)]:
                _recolour(image, colours, rng)
            for step in (step for step in steps if isinstance(step, Step)):
                for run in _runs(len(image), step.share, rng):
                    if (cover := step.effect(image[run], rng)) is not None:
                        # Only hidden edges are ignored: the border of what hides them is still taught as no edge.
                        stride = image.shape[-1] // valid.shape[-1]
                        valid[run].masked_fill_((cover[..., ::stride, ::stride] > 0.9) & (target[run] > 0), 0)
