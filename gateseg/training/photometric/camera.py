"""What a lens, a sensor and a camera's processing do to a picture. Each function is an `Effect`."""

from functools import lru_cache

import numpy as np
import torch
from kornia.color import rgb_to_grayscale
from kornia.filters import gaussian_blur2d
from numpy.random import Generator
from torch import Tensor

from gateseg.training.photometric.pipeline import like
from gateseg.training.photometric.planar import CHUNK

BLOOM_STRIDE = 8
NOISE_MARGIN = 96  # how much larger than an image the pre-drawn noise is


@lru_cache(64)
def _resampling(before: int, after: int, sigma: float, device: torch.device) -> Tensor:
    """Return the (after, before) matrix that resamples an axis: by a Gaussian of `sigma` coarse pixels, or linearly."""
    centres = ((torch.arange(after) + 0.5) / after).clamp(0.5 / before, 1 - 0.5 / before)
    distance = (centres[:, None] - (torch.arange(before) + 0.5) / before).abs() * min(before, after)
    # Far weights are cut off, since denormal numbers are slow
    weights = (-0.5 * (distance / sigma) ** 2).exp() * (distance < 4 * sigma) if sigma else (1 - distance).clamp(0)
    return (weights / weights.sum(1, keepdim=True)).to(device)


def _resample(image: Tensor, height: int, width: int, sigma: float = 0) -> Tensor:
    """Blur and resize to or from a small size. On a CPU, two matrix products beat `interpolate` several times over."""
    rows = _resampling(image.shape[2], height, sigma, image.device)
    columns = _resampling(image.shape[3], width, sigma, image.device).T
    return rows @ (image @ columns) if width < image.shape[3] else (rows @ image) @ columns


def _brightness(image: Tensor) -> Tensor:
    return image[..., ::8, ::8].mean((1, 2, 3), keepdim=True) + 1e-3


def exposure(image: Tensor, rng: Generator, brightest: float = np.inf) -> None:
    """Gain and white balance. Like auto-exposure, it does not raise the mean past `brightest`."""
    count = len(image)
    ceiling = np.where(
        rng.random(count) < 0.2, rng.uniform(1.2, 2, count), 1
    )  # exposed for a dark one, the floor burns
    gain = like(image, np.exp(rng.normal(0.1, 0.4, count)) * ceiling).minimum(
        (brightest / _brightness(image)).clamp_(1)
    )
    image.mul_(gain * like(image, np.exp(rng.normal(0, 0.1, (count, 3))))).clamp_(0, 1)


def uneven_lighting(image: Tensor, rng: Generator) -> None:
    """Low-frequency random gain and offset: patches of light and shade, and specular highlights."""
    noise = rng.standard_normal((2, len(image), 1, rng.integers(2, 7), rng.integers(2, 9)))
    fields = np.concatenate([np.exp(0.3 * noise[0]), (35 * noise[1] - 25) / 255], 1)
    gain, shine = _resample(like(image, fields), *image.shape[2:]).split(1, 1)
    torch.addcmul(shine.clamp_(0), image, gain, out=image).clamp_(0, 1)


def vignette(image: Tensor, rng: Generator) -> None:
    """Light falling off away from the lens's axis, which a crop puts off centre."""
    falloff, centres = rng.uniform(0.6, 2.8, (len(image), 1)), rng.uniform(0.35, 0.65, (2, len(image), 1))
    down, across = (
        np.exp(-falloff * (np.linspace(0, 1, side) - centre) ** 2)
        for side, centre in zip(image.shape[2:], centres, strict=True)
    )
    image.mul_(like(image, down[:, None]) * like(image, across[:, None, None]))


def bloom(image: Tensor, rng: Generator) -> None:
    """Light spilling from the highlights."""
    count, _, height, width = image.shape
    threshold = rng.uniform(0.6, 0.92, count)
    bright = (image[..., ::2, ::2] - like(image, threshold)).clamp_(0)
    small = _resample(bright, -(-height // BLOOM_STRIDE), -(-width // BLOOM_STRIDE), 0.45)
    small.mul_(like(image, rng.uniform(0.15, 0.8, count) / (1 - threshold)))
    sigma = torch.from_numpy(rng.uniform(0.4, 1.6, (count, 1)).repeat(2, 1))
    glow = _resample(gaussian_blur2d(small, 5, sigma, "constant", separable=False), height // 2, width)
    image.unflatten(2, (-1, 2)).add_(glow[:, :, :, None]).clamp_(0, 1)  # it is smooth, so two rows share a value


def gamma(image: Tensor, rng: Generator) -> None:
    """A tone curve. Schlick's rational one stands in for a power, which takes several times as long on a CPU."""
    odds = like(image, 2 ** np.exp(rng.normal(-0.05, 0.25, len(image))) - 1)  # mid-grey goes where the power takes it
    for part, odd in zip(image.split(CHUNK), odds.split(CHUNK), strict=True):
        part.div_(part.mul(1 - odd).add_(odd))


@lru_cache(4)
def noise_bank(height: int, width: int, device: torch.device) -> Tensor:
    """Return unit noise of several kinds: fine and coarse, grey and coloured, and an analogue link's streaks."""
    rng, shape = torch.Generator().manual_seed(0), (height + NOISE_MARGIN, width + NOISE_MARGIN)
    kinds = []
    for tall, wide, colour in (
        (1, 1, 1),
        (1, 1, 0.7),
        (1, 1, 0.2),
        (1.5, 1.5, 0.6),
        (2, 2, 0.3),
        (1, 3, 0.5),
        (1, 12, 0.3),
    ):
        white = torch.randn(1, 4, int(shape[0] / tall), int(shape[1] / wide), generator=rng)
        noise = torch.nn.functional.interpolate(white[:, :1].lerp(white[:, 1:], colour), shape, mode="bilinear")[0]
        kinds.append(noise / noise.std())
    return torch.stack(kinds).to(device)


def random_crop(bank: Tensor, image: Tensor, rng: Generator) -> Tensor:
    """Return a view of a random entry of a pre-drawn bank, of the height and width of `image`."""
    height, width = image.shape[-2:]
    index, top, left = rng.integers([len(bank), bank.shape[2] - height + 1, bank.shape[3] - width + 1]).tolist()
    return bank[index, :, top : top + height, left : left + width]


def noise(image: Tensor, rng: Generator, sigma: tuple[float, float] = (0.003, 0.035)) -> None:
    """Sensor noise. It is drawn once, because fresh noise costs more than all the other effects together."""
    bank = noise_bank(*image.shape[2:], image.device)
    for sample in image:
        sample.add_(random_crop(bank, sample, rng), alpha=rng.uniform(*sigma))


def low_light(image: Tensor, rng: Generator) -> None:
    """An underexposed, noisy picture. Its gain depends on its brightness, so that a dark scene does not vanish."""
    image.mul_((like(image, rng.uniform(0.09, 0.24, len(image))) / _brightness(image)).clamp_(0.25, 1))
    noise(image, rng, (0.003, 0.016))


def blur(image: Tensor, rng: Generator, sigma: tuple[float, float] = (0.35, 1.0)) -> None:
    """Defocus, or a low resolution, by three-tap passes. kornia's Gaussian takes several times as long on a CPU."""
    variance = rng.uniform(*sigma, len(image)) ** 2
    passes = int(np.ceil(2 * variance.max()))
    weight = like(image, 0.5 - np.sqrt(0.25 - variance / passes / 2))  # a pass adds 2 w (1 - w) to the variance
    for axis in [2, 3] * passes:
        side = image.shape[axis]
        between = image.narrow(axis, 0, side - 1).lerp(image.narrow(axis, 1, side - 1), weight)
        later, earlier = between.narrow(axis, 1, side - 2), between.narrow(axis, 0, side - 2)
        torch.lerp(later, earlier, weight, out=image.narrow(axis, 1, side - 2))


def sharpen(image: Tensor, rng: Generator) -> None:
    """An FPV camera's unsharp mask of the luma, with halos."""
    luma = rgb_to_grayscale(image)
    soft = luma.clone()
    blur(soft, rng, (0.6, 1.4))
    image.add_(luma.sub_(soft).mul_(like(image, rng.uniform(0.2, 2, len(image)))))


def chroma_blur(image: Tensor, rng: Generator) -> None:
    """Colour smeared along the rows, and trailing the brightness, as analogue video has it."""
    width, step = image.shape[3], int(rng.integers(1, 3))
    luma = rgb_to_grayscale(image)
    for shift, weight in (step, rng.uniform(0.3, 0.5)), (2 * step, rng.uniform(0.1, 0.4)):
        image[..., shift:] = image[..., shift:].lerp(image[..., : width - shift], weight)
    image[..., :-step] = image[..., :-step].lerp(image[..., step:], 0.5)
    image.add_(luma.sub_(rgb_to_grayscale(image)))
