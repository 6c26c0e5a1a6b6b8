"""Several detectors, each on its own view of a frame, as one model: an ensemble with test-time augmentation."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gateseg.gates.outputs import CONFIDENCE, CORNERS, GATE_OUTPUTS, SHAPE, SHAPES, VISIBLE
from gateseg.gates.training.gate_head import GATE_IOU, GATES
from gateseg.gates.training.quads import duplicates, excess_overlap, extents, take
from gateseg.training.networks import OUTPUT_STRIDE, Network, Outputs

SAME_CORNERS = 0.4  # of a gate's longer side. Two views that differ by more have not ordered its corners alike
MIRRORED_CORNERS = [1, 0, 3, 2]


class Member(NamedTuple):
    """A network, and how it is shown the frame."""

    network: Network
    side: int
    mirrored: bool = False


class Ensemble(nn.Module):
    """From RGB uint8, (1, H, W, 3), to a detector's activated outputs, in order."""

    outputs = ("mask", *GATE_OUTPUTS)

    def __init__(self, members: Sequence[Member]) -> None:
        super().__init__()
        self.members, self.networks = members, nn.ModuleList(member.network for member in members)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        image = image.float().permute(0, 3, 1, 2) * (1 / 255)
        views = [_run(member, image) for member in self.members]
        fused = fuse_gates(views) | {"mask": torch.stack([view["mask"] for view in views]).mean(0)}
        return tuple(fused[name] for name in self.outputs)


def _resized(image: Tensor, size: Sequence[int]) -> Tensor:
    return image if tuple(image.shape[2:]) == tuple(size) else F.interpolate(image, size, mode="bilinear")


def _run(member: Member, image: Tensor) -> Outputs:
    """Return a member's activated outputs, as they are in the whole, unmirrored frame."""
    view = _resized(image, (member.side, member.side))
    outputs = member.network.decoder.activate(member.network(view.flip(3) if member.mirrored else view))
    if member.mirrored:
        corners = outputs[CORNERS][:, :, MIRRORED_CORNERS]
        outputs[CORNERS] = torch.cat([1 - corners[..., :1], corners[..., 1:]], 3)
        outputs[VISIBLE], outputs["mask"] = outputs[VISIBLE][:, :, MIRRORED_CORNERS], outputs["mask"].flip(3)
    return outputs | {"mask": _resized(outputs["mask"], [side // OUTPUT_STRIDE for side in image.shape[2:]])}


def fuse_gates(views: Sequence[Outputs]) -> Outputs:
    """Merge the views' gates. A gate's confidence is its mean over the views, and the rest is weighted by theirs."""
    quads, own, visible, shape = (torch.cat([view[name] for view in views], 1) for name in GATE_OUTPUTS)
    votes = (excess_overlap(quads, GATE_IOU) > 0).float() * own[:, None]
    confidence = votes.unflatten(2, (len(views), -1)).amax(3).mean(2)

    flat = quads.flatten(2)
    apart = (flat[:, None] - flat[:, :, None]).abs().amax(3)
    alike = (apart <= SAME_CORNERS * extents(quads).amax(2, keepdim=True)).float()
    weights = votes * alike + 1e-6 * (apart <= 0).float()  # a suppressed gate has no vote, and keeps its own values
    rows = (weights / weights.sum(2, keepdim=True)) @ torch.cat([flat, visible, shape], 2)

    # Of a gate's copies, that of the most confident view is kept.
    rows = take(torch.cat([rows, confidence[..., None]], 2), (confidence + 0.01 * own).topk(own.shape[1]).indices)
    kept = 1 - duplicates(rows[..., :8].unflatten(2, (4, 2)), GATE_IOU).float()
    confidence, order = (rows[..., -1] * kept).topk(GATES)
    corners, visible, shape, _ = take(rows, order).split([8, 4, len(SHAPES), 1], 2)
    return {CORNERS: corners.unflatten(2, (4, 2)), CONFIDENCE: confidence, VISIBLE: visible, SHAPE: shape}
