"""What the networks are trained to minimise."""

from torch import Tensor
from torch.nn import functional as F

from gateseg.runtime.hallway_maps import FREE, RANGE, TRAIL, VALUE

ENOUGH_EDGE = 60  # cells of target; a picture with fewer, but some, says nothing about presence


def edge_loss(logits: Tensor, target: Tensor, valid: Tensor, complete: Tensor | None = None) -> Tensor:
    """Return cross-entropy plus Dice over the batch's valid pixels. Dice keeps rare edges from being ignored.

    A second channel of logits, where a network gives one, is trained to say whether the picture has a gate at all.
    Only a picture whose labels are `complete` can show that it has none.
    """
    edges = logits[:, :1].float()
    entropy = F.binary_cross_entropy_with_logits(edges, target, valid, reduction="sum") / valid.sum().clamp(min=1)
    guess, target = edges.sigmoid() * valid, target * valid
    dice = (2 * (guess * target).sum() + 1) / (guess.square().sum() + target.square().sum() + 1)
    loss = 2 * entropy + 1 - dice
    if logits.shape[1] > 1:
        amount = target.sum((1, 2, 3))
        present, absent = amount > ENOUGH_EDGE, amount < 1
        clear = present | (absent if complete is None else absent & complete)
        loss = loss + 0.15 * F.binary_cross_entropy_with_logits(
            logits[:, 1, 0, 0].float(), present.float(), clear.float()
        )
    return loss


def map_losses(logits: Tensor, target: Tensor, known: Tensor) -> dict[str, Tensor]:
    """Return the terms of a hallway model's loss, each over the maps that are known."""

    def mean(errors: Tensor, channel: int) -> Tensor:
        return (errors * known[:, channel]).sum() / known[:, channel].sum().clamp(min=1)

    logits = logits.float()
    entropy = F.binary_cross_entropy_with_logits(logits, target, reduction="none")
    value, depth = logits[:, VALUE].sigmoid() - target[:, VALUE], logits[:, RANGE] - target[:, RANGE].logit(0.01)
    # Collisions come from the few bins that are thought much safer than they are.
    rashness = 0.7 + 12 * value.detach().clamp(0, 0.4)
    # A choice depends only on how the bins of one frame differ, and one frame says little of its scale.
    value, depth = value - value.mean((1, 2), keepdim=True), depth - 0.8 * depth.mean((1, 2), keepdim=True)
    return {
        "value": mean(entropy[:, VALUE] * rashness, VALUE),
        "advantage": 25 * mean(value.square() * rashness, VALUE),
        "free": 0.6 * mean(entropy[:, FREE], FREE),
        "range": mean(depth.abs() * (3 - 2 * known[:, FREE]), RANGE),  # most in hand-held views, which teach no more
        "trail": 0.1 * mean(entropy[:, TRAIL], TRAIL),
    }
