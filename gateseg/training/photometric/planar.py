"""Between interleaved bytes and planar floats. A CPU broadcasts over interleaved channels five times slower."""

from functools import lru_cache

import cv2
import torch
from torch import Tensor

CHUNK = 3  # samples in a temporary: a larger one leaves a CPU's cache, and its fresh pages cost more than the work


@lru_cache(1)
def workspace(batch: int, height: int, width: int, device: torch.device) -> Tensor:
    """Return memory for planar images, the same for each batch."""
    return torch.empty(batch, 3, height, width, device=device)


def to_planar(pixels: Tensor, out: Tensor) -> None:
    """Convert (N, H, W, 3) uint8 to (N, 3, H, W), from 0 to 1."""
    if not pixels.is_cpu:
        torch.mul(pixels.permute(0, 3, 1, 2), 1 / 255, out=out)
        return
    planes = torch.empty(out.shape[1:], dtype=torch.uint8)
    for source, image in zip(pixels.numpy(), out, strict=True):
        cv2.split(source, list(planes.numpy()))  # vectorised, which torch's transposing copy is not
        image.copy_(planes).mul_(1 / 255)


def to_interleaved(image: Tensor, out: Tensor) -> None:
    """Round planar images to (N, H, W, 3) uint8. `image` is overwritten."""
    for part, pixels in zip(image.split(CHUNK), out.split(CHUNK), strict=True):
        planes = part.mul_(255).add_(0.5).clamp_(0, 255).short().byte()  # on a CPU, two casts are faster than one
        if planes.is_cpu:
            for source, target in zip(planes.numpy(), pixels.numpy(), strict=True):
                cv2.merge(list(source), target)
        else:
            pixels.copy_(planes.permute(0, 2, 3, 1))
