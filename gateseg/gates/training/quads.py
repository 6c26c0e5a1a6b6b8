"""Batched geometry of quadrilaterals, (..., 4, 2), in the input's pixels, measured from its top left edge."""

import numpy as np
import torch
from torch import Tensor

SQUARE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]], np.float32)
"""A quad's corners in its own coordinates: top left, top right, bottom right, bottom left."""
_SHIFTS = [[(corner + shift) % 4 for corner in range(4)] for shift in range(4)]


def bilinear_weights(points: np.ndarray) -> Tensor:
    """Return what `points_on` needs for points, (P, 2), in a quad's own coordinates: one matrix for x and y."""
    return torch.from_numpy(np.kron((1 + points[:, None] * SQUARE).prod(-1).T / 4, np.eye(2))).float()


def points_on(quads: Tensor, weights: Tensor) -> Tensor:
    """Map the same points onto each quad: (B, K, 4, 2) to (B, K, P, 2)."""
    with torch.autocast(quads.device.type, enabled=False):  # bf16 would round to whole pixels
        return (quads.flatten(2).to(weights.dtype) @ weights).float().unflatten(2, (-1, 2))


def moved(quads: Tensor, offsets: Tensor) -> Tensor:
    """Move each corner by an offset, (B, K, 4, 2), in its quad's own coordinates."""
    top_left, top_right, bottom_right, bottom_left = (quads / 4).split(1, 2)
    falling, rising = bottom_right - top_left, top_right - bottom_left
    return quads + offsets[..., :1] * (falling + rising) + offsets[..., 1:] * (falling - rising)


def extents(quads: Tensor) -> Tensor:
    """Return the width and height of each bounding box, (..., 2)."""
    return quads.amax(-2) - quads.amin(-2)


def take(values: Tensor, indices: Tensor) -> Tensor:
    """Return rows of each picture's values: (B, N, C) and (B, K) to (B, K, C)."""
    return values.gather(1, indices[..., None].expand(-1, -1, values.shape[2]))


def excess_overlap(quads: Tensor, iou: float) -> Tensor:
    """Return a number for each pair of quads, (B, K, K), that is positive if their bounding boxes' IoU is over this."""
    low, high = quads.amin(2), quads.amax(2)
    shared = (torch.minimum(high[:, None], high[:, :, None]) - torch.maximum(low[:, None], low[:, :, None])).relu()
    sides = high - low
    common, areas = shared[..., 0] * shared[..., 1], sides[..., 0] * sides[..., 1]
    return common * (1 + 1 / iou) - areas[:, None] - areas[:, :, None]


def duplicates(quads: Tensor, max_iou: float) -> Tensor:
    """Return which quads, given best first, overlap a better one's bounding box by more than this: Fast NMS."""
    ranks = torch.arange(quads.shape[1], device=quads.device)
    return (excess_overlap(quads, max_iou) * (ranks < ranks[:, None]).float()).amax(2) > 0


def corner_errors(quads: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Return the corners' mean distance from a label's, in sides of its bounding box, and the label's closest order.

    Which corner is the top left one is arbitrary at a roll of 45 degrees, so every cyclic order is tried.
    """
    shifts = torch.tensor(_SHIFTS, device=quads.device)
    offsets = (quads[..., None, :, :] - labels[..., shifts, :]) / extents(labels).clamp(min=1)[..., None, None, :]
    errors, best = (offsets.square().sum(-1) + 1e-6).sqrt().mean(-1).min(-1)
    return errors, shifts[best]
