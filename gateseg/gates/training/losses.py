"""What a detector is trained to minimise."""

from torch import Tensor
from torch.nn import functional as F

MIN_EDGE_PIXELS = 60  # of the target; an image with fewer, but some, is left out of the presence loss


def edge_loss(logits: Tensor, target: Tensor, valid: Tensor) -> Tensor:
    """Return cross-entropy plus Dice over the batch's valid pixels. Dice keeps rare edges from being ignored."""
    edges = logits.float()
    entropy = F.binary_cross_entropy_with_logits(edges, target, valid, reduction="sum") / valid.sum().clamp(min=1)
    predicted, target = edges.sigmoid() * valid, target * valid
    dice = (2 * (predicted * target).sum() + 1) / (predicted.square().sum() + target.square().sum() + 1)
    return 2 * entropy + 1 - dice


def presence_loss(logits: Tensor, target: Tensor, complete: Tensor) -> Tensor:
    """Return the cross-entropy of whether each picture has a gate. Only `complete` labels can show that it has none."""
    amount = target.sum((1, 2, 3))
    present, absent = amount > MIN_EDGE_PIXELS, amount < 1
    return F.binary_cross_entropy_with_logits(logits.float(), present.float(), (present | (absent & complete)).float())
