"""The networks that find gates' inner edges, at half the input's size."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from gateseg.core.errors import InputError
from gateseg.training.encoders import DILATED_VGG
from gateseg.training.networks import CompactEncoder, Decoder, Network, Outputs, timm_network


class PresenceDecoder(Decoder):
    """Adds an image-level classifier of whether any gate is present, whose logit caps the edge logits.

    A small network mistakes many lines for parts of gates. With the cap, faint edges show only in an image that has a
    clear gate. In training the cap is left off, and `presence` is an output of its own.
    """

    margin: Tensor

    def __init__(self, channels: Sequence[int], widths: Sequence[int]) -> None:
        super().__init__(channels, widths)
        self.presence = nn.Conv2d(channels[-1], 1, 1)
        self.register_buffer("margin", torch.zeros(()))  # the presence logit below which edges are suppressed

    def forward(self, features: list[Tensor]) -> Outputs:
        edges, presence = super().forward(features)["mask"], self.presence(features[-1]).amax((2, 3), keepdim=True)
        if self.training:
            return {"mask": edges, "presence": presence.flatten()}
        return {"mask": torch.minimum(edges, 4 * (presence - self.margin))}


def build_network(name: str, size: tuple[int, int], weights: str = "random") -> Network:
    """Build `compact`, or a timm encoder under the light decoder. `weights` is `random`, `pretrained` or a file."""
    if name == "compact":
        return Network(CompactEncoder(), CompactEncoder.channels, PresenceDecoder)
    if name == DILATED_VGG:
        raise InputError(f"network '{name}' is for hallways, and too coarse for edges. Choose another.")
    return timm_network(name, size, weights)
