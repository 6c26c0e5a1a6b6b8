"""What a hallway model is trained to minimise."""

from torch import Tensor
from torch.nn import functional as F

from gateseg.hallway.maps import FREE, RANGE, TRAIL, VALUE


def map_losses(logits: Tensor, target: Tensor, known: Tensor) -> dict[str, Tensor]:
    """Return the terms of a hallway model's loss, each over the maps that are known."""

    def mean(errors: Tensor, channel: int) -> Tensor:
        return (errors * known[:, channel]).sum() / known[:, channel].sum().clamp(min=1)

    logits = logits.float()
    entropy = F.binary_cross_entropy_with_logits(logits, target, reduction="none")
    value, depth = logits[:, VALUE].sigmoid() - target[:, VALUE], logits[:, RANGE] - target[:, RANGE].logit(0.01)
    # Collisions come from the few bins whose value is much overestimated, so those weigh more.
    overestimate_weight = 0.7 + 12 * value.detach().clamp(0, 0.4)
    # Subtract each frame's mean: the policy needs only advantages, and monocular depth is ambiguous in scale.
    value, depth = value - value.mean((1, 2), keepdim=True), depth - 0.8 * depth.mean((1, 2), keepdim=True)
    return {
        "value": mean(entropy[:, VALUE] * overestimate_weight, VALUE),
        "advantage": 25 * mean(value.square() * overestimate_weight, VALUE),
        "free": 0.6 * mean(entropy[:, FREE], FREE),
        # Three times the weight in hand-held views, which have no other target.
        "range": mean(depth.abs() * (3 - 2 * known[:, FREE]), RANGE),
        "trail": 0.1 * mean(entropy[:, TRAIL], TRAIL),
    }
